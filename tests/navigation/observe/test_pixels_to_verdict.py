"""The manual's sequence from pictures to a checked instruction, with a tiny random image encoder."""

import json
import subprocess
import sys

import pytest

pytest.importorskip("torch")
pytest.importorskip("py360convert")

import hallu_jax
from hallu_jax.cli.main import main
from tests.navigation import image_models
from tests.navigation.scenes import BUILDING

pytestmark = pytest.mark.slow


def test_the_verdict_on_a_landmark_changes_when_it_is_moved_in_the_pictures(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    image_models.resnet("encoder")
    row = json.loads((BUILDING / "check.jsonl").read_text().splitlines()[0])
    rows = [row, row | {"instruction": row["instruction"].replace("couch", "piano")}]

    def draw_and_observe(*flags):
        subprocess.run([sys.executable, BUILDING / "make_panoramas.py", "drawn", *flags], check=True)
        command = "observe drawn/panoramas --encoder encoder --output views.tsv --view-height 16"
        assert main(command.split()) == 0

    def flagged():
        detector = hallu_jax.load("run/model", connectivity="drawn", observations="views.tsv")
        return {result.words[-1].text: result.words[-1].hallucinated for result in detector.check(rows)}

    draw_and_observe()
    # This encoder's few features are learnt sooner than DINOv2's, and bear a higher rate.
    short = "--config.num_steps=1000 --config.optimizer.learning_rate=2e-3 --config.num_devices=1"
    assert main(["train", "navigation_panoramas", "--workdir", "run", *short.split()]) == 0
    assert flagged() == {"couch": False, "piano": True}
    draw_and_observe("--swap", "couch", "piano")
    assert flagged() == {"couch": True, "piano": False}
