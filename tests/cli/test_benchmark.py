import json
from pathlib import Path

import numpy as np
import pytest

from hallu_jax.benchmark.made_up import text
from hallu_jax.cli.main import main
from tests.training import toy

pytestmark = pytest.mark.slow

TOY = toy.__file__


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def written(section):
    return json.loads(Path("benchmark.json").read_text())[section]


def test_a_users_config_is_measured_at_every_setting_and_one_failure_spares_the_rest(capsys):
    assert main(["benchmark", TOY, "--devices", "2", "--lengths", "2", "12", "--steps", "3"]) != 0
    assert "no example fits a length of 2" in written("failures")[0]["error"]
    assert written("hardware")["platform"] == "cpu"
    assert "jax" in written("versions")
    inference, training = written("configs")
    assert (inference["mode"], training["mode"]) == ("inference", "training")
    assert (training["devices"], training["length"], training["steps"]) == (2, 12, 3)
    assert 3 <= training["tokens_per_second"] / training["examples_per_second"] <= 12
    work = [each["flops_per_second"] * each["step_seconds"]["median"] for each in (inference, training)]
    assert min(*work, training["peak_memory_bytes"], training["compile_seconds"]) > 0
    assert Path("benchmark.png").read_bytes().startswith(b"\x89PNG")
    low, high = training["examples_per_second_interval"]
    assert low < training["examples_per_second"] < high
    assert [best["mode"] for best in written("best")] == ["inference", "training"]
    shown = capsys.readouterr().out
    assert "Tokens/s" in shown
    assert "The only setting for training" in shown


def test_a_row_shows_the_length_that_ran(capsys):
    """The paper's flat head reads a window of one length."""
    rows = text.write_rows(text.labelled_pairs([16] * 8, np.random.default_rng(0)), Path("rows.jsonl"))
    settings = ["init_from=", f"data.train={rows}", "model.evidence=lexical", "model.saliency_from="]
    flags = ["--lengths=24", "--batch-sizes=2", "--devices=1", "--steps=1", "--fixed-batch"]
    assert main(["benchmark", "claims_gaze", *flags, *(f"--config.{each}" for each in settings)]) == 0
    assert [(each["asked_length"], each["length"]) for each in written("configs")] == [(24, 320)] * 2
    assert "2 x 320 (padded from 24)" in capsys.readouterr().out


def test_an_estimate_of_memory_holds_the_batchs_activations(capsys):
    assert main(["benchmark", TOY, "--estimate", "--batch-sizes", "800"]) == 0
    (estimate,) = written("estimates")
    activations = 800 * 16 * toy.WIDTH * 4
    assert activations < estimate["estimated_bytes_per_device"] < 20 * activations
    assert "Nothing was run" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["bert_foward"], "bert_forward"),
        (["startup", "--lengths", "64"], "--lengths is for configs"),
        (["startup", "--file", "rows.csv"], "--file is for claims_check"),
        (["startup", "--output", "results.csv"], ".json"),
        (["claims_smoke", "--rounds", "3"], "--steps"),
        (["claims_smoke", "--config.dropuot=0"], "dropout"),
        (["claims_gaze_fast", "--precisions", "float32"], "needs precision=bfloat16"),
        (["claims_gaze_fast", "--config.attention_dropout=0.1"], "needs attention_dropout=0"),
        (["claims_smoke", "--target", "h100"], "add --estimate"),
        (["claims_smoke", "--config.data.train=benchmark.json"], "would overwrite the input"),
        (["navigation_smoke", "--config.data.observations=real.lmdb"], "made-up data would replace"),
    ],
)
def test_a_mistake_is_named_and_earlier_results_are_kept(capsys, arguments, message):
    Path("benchmark.json").write_text("earlier")
    assert main(["benchmark", *arguments]) != 0
    assert message in capsys.readouterr().err
    assert Path("benchmark.json").read_text() == "earlier"
