"""Samples written by the release that introduced each format. They are never rewritten."""

import json
import shutil
from pathlib import Path

import pytest

import hallu_jax
from hallu_jax.cli.main import main
from hallu_jax.inference import spacy_model
from hallu_jax.io.model_folder import load_model_folder
from hallu_jax.navigation.follower.model import FollowerModel
from hallu_jax.navigation.graph import Route
from hallu_jax.navigation.scene.formats import open_observations
from hallu_jax.training.datasets import open_split
from tests.training.toy import run

pytestmark = pytest.mark.slow

STORED = Path(__file__).parent / "fixtures/stored"
BUILDING = Path(__file__).parents[1] / "examples/building"
SCENE = {"connectivity": BUILDING / "connectivity", "observations": BUILDING / "captions"}


def expected_of(sample):
    return json.loads((sample / "expected.json").read_text())


def manifest_of(sample):
    return json.loads((sample / "manifest.json").read_text())


def samples_with(key):
    samples = [sample for sample in sorted(STORED.glob("model-v*")) if key in expected_of(sample)]
    return pytest.mark.parametrize("sample", samples, ids=lambda path: path.name)


@samples_with("row")
def test_a_model_folder_gives_the_score_that_it_gave(sample):
    expected = expected_of(sample)
    if manifest_of(sample)["kind"] == "claim_qa" and not spacy_model.is_installed():
        pytest.skip(spacy_model.MISSING)
    detector = hallu_jax.load(sample, **(SCENE if "path" in expected["row"] else {}))
    (result,) = detector.check([expected["row"]])
    assert result.p_hallucinated == pytest.approx(expected["p_hallucinated"], abs=1e-4)
    assert detector.threshold == manifest_of(sample)["thresholds"]["default"]["value"]
    if "words" in expected:
        scores = {word.text: word.p_hallucinated for word in result.words}
        assert scores == pytest.approx(dict(expected["words"]), abs=1e-4)


@samples_with("output")
def test_a_network_that_is_no_detector_gives_the_output_that_it_gave(sample):
    expected, model = expected_of(sample), hallu_jax.load_model(sample)
    ids = model.tokenizer.encode(expected["text"]).ids
    outputs = model({"input_ids": [ids], "attention_mask": [[1] * len(ids)]})
    assert getattr(outputs, expected["output"])[0].tolist() == pytest.approx(expected["values"], abs=1e-4)


def test_a_word_saliency_module_gives_the_saliency_that_it_gave():
    sample = STORED / "model-v1-word-saliency"
    expected = expected_of(sample)
    outputs = hallu_jax.load_model(sample)({"word_features": [expected["word_features"]]})
    assert outputs.saliency[0].tolist() == pytest.approx(expected["saliency"], abs=1e-4)


def test_a_speaker_writes_and_scores_as_it_did():
    sample = STORED / "model-v1-speaker"
    expected, speaker = expected_of(sample), hallu_jax.load_speaker(sample, **SCENE)
    row = expected["row"]
    route = Route(row["scan"], tuple(row["path"]), row["heading"])

    (greedy,) = speaker.describe([route], seeds=None, top_p=1.0, max_length=6)
    assert greedy.text == expected["greedy"]
    assert greedy.log_probability == pytest.approx(expected["greedy_log_probability"], abs=1e-3)

    (given,) = speaker.score([row["instruction"]], [route])
    words, probabilities = zip(*expected["word_probabilities"], strict=True)
    assert tuple(word.text for word in given.words) == words
    assert [given.probability(word) for word in given.words] == pytest.approx(probabilities, rel=1e-3, abs=0)


@samples_with("walk")
def test_a_follower_gives_a_walk_the_probability_that_it_gave(sample):
    expected, follower = expected_of(sample), FollowerModel.open(load_model_folder(sample), **SCENE)
    row = expected["walk"]
    route = Route(row["scan"], tuple(row["path"]), row["heading"])
    (found,) = follower.log_likelihoods([[row["instruction"]]], [route])
    assert found == pytest.approx([expected["log_likelihood"]], abs=1e-3)


def test_a_calibrated_folder_of_version_1_knows_its_rows(capsys):
    rows = BUILDING.parent / "labelled_dev.csv"
    assert main(["evaluate", str(rows), "--model", str(STORED / "model-v1-verbatim")]) == 0
    assert "THESE ARE THE SCORED ROWS" in " ".join(capsys.readouterr().out.split())


def test_a_checkpoint_of_version_1_resumes(tmp_path):
    workdir = Path(shutil.copytree(STORED / "workdir-v1", tmp_path / "run"))
    settings = {"num_steps": 6, "optimizer__schedule_steps": 6, "dropout": 0.0}
    resumed = run(workdir, **settings)
    assert [resumed[5], resumed[6]] == pytest.approx(
        json.loads((workdir / "expected.json").read_text()), abs=1e-5
    )
    assert list(resumed) == [5, 6]


def test_prepared_regions_of_version_1_open():
    sample = STORED / "regions-v1"
    seen = open_observations(sample).panorama("cottage", "b")
    assert {name: each.tolist() for name, each in vars(seen).items()} == expected_of(sample)


def test_a_prepared_set_of_version_1_opens():
    rows = open_split("lines:train", STORED / "datasets-v1")
    assert list(rows) == [{"text": "un café", "words": ["un", "café"], "n": 0}]
