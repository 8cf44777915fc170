"""The script that makes the one-pass tables, with the random baseline in place of a trained detector."""

import dataclasses
import json
import runpy
import shutil
from pathlib import Path

import pytest

from hallu_jax.evaluation import intervals
from hallu_jax.io.model_folder import save_model_folder
from hallu_jax.navigation.baselines.detectors import random_words
from tests.experiments.made_up import SPANS
from tests.navigation.scenes import BUILDING
from tests.navigation.speakers import SCENE_FLAGS

SCRIPT = Path(__file__).parents[2] / "launch" / "one_pass_tables.py"


@pytest.fixture
def tabulate(tmp_path, monkeypatch):
    monkeypatch.setitem(intervals.bootstrap_intervals.__kwdefaults__, "resamples", 5)
    model = dataclasses.replace(random_words(), settings={"seed": 0, "nouns": ["couch"]})
    save_model_folder(model, tmp_path / "model")
    for split in ("train", "val_unseen"):
        shutil.copy(BUILDING / "train.json", tmp_path / f"R2R_{split}.json")

    def tabulate(spans):
        (tmp_path / "spans.json").write_text(json.dumps(spans))
        flags = [f"--{name}={BUILDING}/dev.json" for name in ("dev", "words")]
        flags += [f"--{name}={tmp_path}/spans.json" for name in ("spans", "blend-labels")]
        runpy.run_path(str(SCRIPT))["main"]([f"{tmp_path}/model", f"--r2r={tmp_path}", *flags, *SCENE_FLAGS])

    return tabulate


def test_the_tables_hold_the_baselines(tabulate, capsys):
    tabulate([SPANS])
    _, spans, recall, _ = (
        {
            line.split(" | ")[0][2:]: [cell[:5] for cell in line.split(" | ")[1:]]
            for line in table.splitlines()
        }
        for table in capsys.readouterr().out.split("### ")[1:]
    )
    assert spans["Flag every word"][:3] == ["0.800", "0.667", "1.000"]
    assert spans["Path-blind, on the blend's labels"][-1] == "1.000"
    # A detector with no suggestions is left with removal.
    assert (recall["All"], recall["To be replaced"]) == (["2", "0.500", "1.000"], ["1", "0.000", "1.000"])


def test_a_row_that_cannot_be_scored_stops_the_script(tabulate, capsys):
    with pytest.raises(SystemExit):
        tabulate([SPANS, SPANS | {"path": ["nowhere"]}])
    assert "1 rows were not scored; row 1" in capsys.readouterr().err
