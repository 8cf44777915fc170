"""Samples written by the release that introduced each format. They are never rewritten."""

import json
import shutil
from pathlib import Path

import pytest

import hallu_jax
from hallu_jax.training.datasets import open_split
from tests.training.toy import run

STORED = Path(__file__).parent / "fixtures/stored"
BUILDING = Path(__file__).parents[1] / "examples/building"
SCENE = {"connectivity": BUILDING / "connectivity", "observations": BUILDING / "captions"}


@pytest.mark.parametrize("sample", sorted(STORED.glob("model-v*")), ids=lambda path: path.name)
def test_a_model_folder_gives_the_score_that_it_gave(sample):
    expected = json.loads((sample / "expected.json").read_text())
    detector = hallu_jax.load(sample, **(SCENE if "path" in expected["row"] else {}))
    (result,) = detector.check([expected["row"]])
    assert result.p_hallucinated == pytest.approx(expected["p_hallucinated"], abs=1e-4)


def test_a_checkpoint_of_version_1_resumes(tmp_path):
    workdir = Path(shutil.copytree(STORED / "workdir-v1", tmp_path / "run"))
    settings = {"num_steps": 6, "optimizer__schedule_steps": 6, "dropout": 0.0}
    resumed = run(workdir, **settings)
    assert [resumed[5], resumed[6]] == pytest.approx(
        json.loads((workdir / "expected.json").read_text()), abs=1e-5
    )
    assert list(resumed) == [5, 6]


def test_a_prepared_set_of_version_1_opens():
    rows = open_split("lines:train", STORED / "datasets-v1")
    assert list(rows) == [{"text": "un café", "words": ["un", "café"], "n": 0}]
