"""A user's own task, network and detector, used as a user would."""

import json
import re
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import hallu_jax
from hallu_jax import extend
from hallu_jax.claims.gaze.train import ClassifierTask
from hallu_jax.cli.main import main
from hallu_jax.errors import HalluError
from hallu_jax.models.gaze import GazeClassifier
from hallu_jax.training.config import load_config
from tests.tiny import randomised, tiny_component
from tests.training.toy import ToyConfig, ToyNetwork, ToyTask, assert_same, exported, get_config, logged, run

pytestmark = pytest.mark.slow

EXAMPLES = Path(__file__).parents[1] / "examples"
ROW = {"claim": "The east ferry leaves at six.", "context": "The east ferry leaves at seven."}


def forget_example():
    for name in [name for name in sys.modules if name.partition(".")[0] == "own_task"]:
        del sys.modules[name]


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """A folder with a copy of the example, and the run that it made."""
    home = tmp_path_factory.mktemp("own")
    shutil.copytree(EXAMPLES / "own_task", home / "own_task")
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(home)
        flags = ["--workdir", str(home / "run"), "--config.num_devices=1"]
        assert main(["train", str(home / "own_task/config.py"), *flags]) == 0
    return home


@pytest.fixture(autouse=True)
def fresh_imports():
    forget_example()


def test_the_example_learns_and_runs_under_check(trained, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(trained)
    assert max(logged(trained / "run", "dev_roc_auc").values()) > 0.9
    output = tmp_path / "scores.jsonl"
    flags = ["--model", str(trained / "run/model"), "--output", str(output)]
    assert main(["check", str(EXAMPLES / "labelled_dev.csv"), *flags]) == 0
    rows = [json.loads(line) for line in output.read_text().splitlines()]
    assert np.mean([row["hallucinated"] == (row["input"]["label"] == "hallucinated") for row in rows]) > 0.8
    assert hallu_jax.load(trained / "run/checkpoints/100").check([ROW])[0].hallucinated


def test_the_example_uses_only_public_names():
    sources = "".join(path.read_text() for path in (EXAMPLES / "own_task").glob("*.py"))
    assert set(re.findall(r"^(?:from|import) (hallu_jax\S*)", sources, re.M)) == {
        "hallu_jax",
        "hallu_jax.extend",
    }
    assert set(re.findall(r"\bextend\.(\w+)", sources)) <= set(extend.__all__)


def test_a_folder_says_which_class_it_needs(trained):
    with pytest.raises(
        HalluError, match=r"needs the Network class own_task.network:PoolingNetwork.*PYTHONPATH"
    ):
        hallu_jax.load(trained / "run/model")


def test_no_code_is_imported_from_the_folder(trained, tmp_path, monkeypatch):
    model = shutil.copytree(trained / "run/model", tmp_path / "model")
    shutil.copytree(trained / "own_task", model / "own_task")
    monkeypatch.syspath_prepend(model)
    with pytest.raises(HalluError, match="no code is run from there"):
        hallu_jax.load(model)
    assert "own_task" not in sys.modules


def test_no_code_is_imported_from_where_a_run_says_it_started(trained, tmp_path, monkeypatch):
    assert not Path("own_task").exists()
    workdir = shutil.copytree(trained / "run", tmp_path / "run")
    (workdir / "started_in.txt").write_text(f"{trained}\n")
    monkeypatch.syspath_prepend("")  # As in a notebook.
    with pytest.raises(HalluError, match="cannot be imported"):
        hallu_jax.load(workdir / "checkpoints/100")


def test_a_downloaded_folder_gets_its_classes_only_on_request(trained, tmp_path, monkeypatch):
    model = shutil.copytree(trained / "run/model", tmp_path / "models--someone--model/snapshots/abc")
    monkeypatch.syspath_prepend(trained)
    with pytest.raises(HalluError, match=r"downloaded.*HALLU_JAX_TRUSTED_CLASSES"):
        hallu_jax.load(model)
    assert "own_task" not in sys.modules
    trusted = "own_task.network:PoolingNetwork,own_task.detector:PoolingDetector"
    monkeypatch.setenv("HALLU_JAX_TRUSTED_CLASSES", trusted)
    assert hallu_jax.load(model).check([ROW])[0].hallucinated


def test_a_class_that_is_no_network_is_refused(trained, tmp_path):
    manifest = shutil.copytree(trained / "run/model", tmp_path / "model") / "manifest.json"
    manifest.write_text(manifest.read_text().replace("own_task.network:PoolingNetwork", "builtins:dict"))
    with pytest.raises(HalluError, match="not a subclass of Network"):
        hallu_jax.load(manifest.parent)


class MaxPool(GazeClassifier):
    @nn.nowrap
    def _summarise(self, hidden, weights, mask):
        return jnp.where(mask[..., None], weights[..., None] * hidden, -1e9).max(1)


def test_a_changed_network_scores_as_it_was_trained(tmp_path):
    task = ClassifierTask(load_config("claims_smoke", ["--config.model.head=pooled"]))
    stock, task.network = task.network, MaxPool(task.network.config)
    params = randomised(task.network.param_shapes())
    task.export(params, tmp_path / "model")
    (tmp_path / "row.jsonl").write_text(json.dumps(ROW | {"label": "hallucinated"}))
    batch = task.collate([task.examples(str(tmp_path / "row.jsonl"))[0]], 32)
    changed, unchanged = (
        nn.sigmoid(jax.jit(n.run)(params, batch).logit).item() for n in (task.network, stock)
    )
    (result,) = hallu_jax.load(tmp_path / "model").check([ROW])
    assert result.p_hallucinated == pytest.approx(changed, abs=1e-5)
    assert abs(changed - unchanged) > 0.01


def test_init_from_starts_a_task_that_says_nothing_about_it(tmp_path):
    source = ToyTask(get_config())
    source.export(randomised(source.network.param_shapes()), tmp_path / "model")
    task = ToyTask(get_config(init_from=str(tmp_path / "model")))
    assert_same(task.pretrained_params(), exported(tmp_path))
    extend.save_model_folder(extend.ModelFolder("encoder", {"main": tiny_component()}), tmp_path / "other")
    with pytest.raises(HalluError, match=r"write ToyTask.pretrained_params"):
        ToyTask(get_config(init_from=str(tmp_path / "other"))).pretrained_params()


class Changed(ToyNetwork):
    scale: float = 1.0


@dataclass(frozen=True)
class WiderConfig(ToyConfig):
    width: int = 2


@pytest.mark.parametrize(
    ("network", "message"),
    [
        (Changed(ToyConfig(0), scale=2), "'scale' of Changed would be lost"),
        (Changed(WiderConfig(0)), "WiderConfig"),
    ],
)
def test_a_network_that_its_config_does_not_describe_is_not_stored(network, message):
    with pytest.raises(HalluError, match=message):
        extend.Component.of(network, {})


def with_network(network):
    def initialise(self, config):
        ToyTask.__init__(self, config)
        self.network = network

    return {"__init__": initialise}


@pytest.mark.parametrize(
    ("methods", "message"),
    [
        ({"__init__": lambda self, config: None}, r"must call super\(\)"),
        (with_network(nn.Dense(1)), "must set self.network .* it is a Dense"),
        (with_network(extend.Network(None)), "needs example_batch"),
        ({"examples": lambda self, source: iter([{}])}, "must give a list of dicts"),
        ({"examples": lambda self, source: [(1, 2)]}, "must be a dict, not a tuple"),
        ({"collate": lambda self, examples, length: {"label": [0] * len(examples)}}, "dict of NumPy arrays"),
        ({"loss": lambda self, params, batch, key: batch["label"]}, "must give a pair"),
        ({"loss": lambda self, params, batch, key: (batch["label"].mean(), {})}, "one loss for each example"),
        ({"export": lambda self, params, path: None}, "export wrote nothing"),
        (with_network(Changed(ToyConfig(0))), "trained a Changed and exported it as the stock 'toy'"),
    ],
)
def test_a_broken_contract_gets_a_sentence(tmp_path, methods, message):
    with pytest.raises(HalluError, match=message):
        run(tmp_path, type("Mine", (ToyTask,), methods), num_steps=1)
    assert not (tmp_path / "model").exists()


def test_a_detectors_own_bug_is_not_called_damage(trained, monkeypatch):
    monkeypatch.syspath_prepend(trained)
    monkeypatch.setattr("own_task.detector.Model", lambda component: {}["mine"])
    with pytest.raises(KeyError, match="mine"):
        hallu_jax.load(trained / "run/model")
