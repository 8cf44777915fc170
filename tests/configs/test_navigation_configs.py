import json

import jax
import pytest

import hallu_jax
from hallu_jax.cli.main import main
from hallu_jax.inference import spacy_model
from hallu_jax.io.model_folder import Component
from hallu_jax.models.airbert import FULL_SIZE
from hallu_jax.navigation.airbert import train as starting_point
from hallu_jax.navigation.airbert.train import AirbertTask
from hallu_jax.training.config import load_config
from hallu_jax.training.loop import train
from tests.navigation.scenes import BUILDING, CAPTIONS, CONNECTIVITY

pytestmark = pytest.mark.slow

SCORING_PARAMETERS = 235_747_841  # Airbert's 250 million, less its pre-training heads.


@pytest.mark.parametrize("name", ["navigation_paper", "navigation_paper_scratch"])
def test_the_papers_network_is_airbert_at_full_size(name, monkeypatch):
    monkeypatch.setattr(starting_point, "pretrained", lambda _: Component("airbert", FULL_SIZE, {}))
    network = AirbertTask(load_config(name)).network
    assert network.config == FULL_SIZE
    assert sum(leaf.size for leaf in jax.tree.leaves(network.param_shapes())) == SCORING_PARAMETERS


def test_the_smoke_model_tells_left_from_right_with_no_tagger(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(spacy_model, "is_installed", lambda: False)
    spacy_model.load_english.cache_clear()
    monkeypatch.chdir(tmp_path)
    config = load_config("navigation_smoke", ["--config.num_devices=1"])
    model = train(AirbertTask(config), config, "run")

    detector = hallu_jax.load(model, connectivity=CONNECTIVITY, observations=CAPTIONS)
    assert detector.folder.threshold.origin == "fitted for F1 on 40 labels of dev.json"
    rows = [json.loads(line) for line in (BUILDING / "check.jsonl").read_text().splitlines()]
    true, wrong = ({word.text: word.hallucinated for word in each.words} for each in detector.check(rows[:2]))
    assert (true["right"], wrong["left"]) == (False, True)

    scene = ["--connectivity", str(CONNECTIVITY), "--observations", str(CAPTIONS)]
    monkeypatch.setattr("hallu_jax.cli.probe._SYNTHETIC_PAIRS", 300)
    monkeypatch.setenv("COLUMNS", "200")
    assert main(["probe", str(BUILDING / "train.json"), "--model", str(model), *scene]) == 0
    line = next(line for line in capsys.readouterr().out.splitlines() if "direction" in line)
    right_path, wrong_path = (float(line.split()[column]) for column in (2, 5))
    assert right_path > 0.9 > 0.8 > wrong_path
