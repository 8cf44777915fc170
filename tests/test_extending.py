"""The code and the commands of docs/extending.md run, and have the effects that the page describes."""

import dataclasses
import re
import sys

import numpy as np
import pytest

import hallu_jax
from hallu_jax.cli.main import main
from hallu_jax.io.model_folder import load_model_folder, save_model_folder
from tests.test_manual import ROOT, code_blocks, command_lines
from tests.training.toy import logged

pytestmark = pytest.mark.slow

PAGE = ROOT / "docs/extending.md"
SHORT = ["--config.num_steps=3", "--config.log_every=1", "--config.num_devices=1"]
ROW = {"claim": "The east ferry leaves at six.", "context": "The east ferry leaves at seven."}


@pytest.fixture
def train_example(tmp_path, monkeypatch):
    """Saves the block that defines a task, runs the page's command for it, and returns the workdir."""
    monkeypatch.chdir(tmp_path)

    def train(task, *flags):
        module, name = task.split(":")
        (code,) = (block for block in code_blocks(PAGE, "python") if re.search(rf"class {name}\b", block))
        (words,) = (line for line in command_lines(PAGE) if f"--config.task={task}" in line)
        assert len(code.splitlines()) < 25
        (tmp_path / f"{module}.py").write_text(code)
        monkeypatch.syspath_prepend(tmp_path)
        monkeypatch.delitem(sys.modules, module, raising=False)
        assert main([*words, *SHORT, *flags]) == 0
        return tmp_path / words[words.index("--workdir") + 1]

    return train


def test_saliency_reaches_the_attention_in_training_and_in_check(train_example, tmp_path):
    model = train_example("salient:SalientTask", "--config.optimizer.weight_decay=0") / "model"
    folder = load_model_folder(model)
    classifier = folder.component("classifier")
    gains = classifier.params["saliency_gains"]
    assert (gains != 1).all()  # Only a gradient through the attention can have moved them.

    stronger = dataclasses.replace(classifier, params=classifier.params | {"saliency_gains": 1000 * gains})
    changed = dataclasses.replace(folder, components=folder.components | {"classifier": stronger})
    save_model_folder(changed, tmp_path / "stronger")
    before, after = (hallu_jax.load(path).check([ROW])[0] for path in (model, tmp_path / "stronger"))
    assert abs(after.p_hallucinated - before.p_hallucinated) > 1e-6


def test_the_penalty_is_in_the_loss_and_in_the_log(train_example):
    flags = ["--config.data.synthetic_pairs=32", "--config.data.labels="]
    workdir = train_example("penalised:PenalisedTask", *flags)
    penalties = logged(workdir, "penalty")
    assert list(penalties) == [1, 2, 3]
    assert all(penalty > 0 for penalty in penalties.values())

    assert main(["train", "navigation_smoke", "--workdir=plain", *SHORT, *flags, "--config.num_steps=1"]) == 0
    plain = logged(workdir.parents[1] / "plain")[1]  # Both runs start from the same weights and batch.
    np.testing.assert_allclose(logged(workdir)[1] - plain, penalties[1], rtol=0.05)
