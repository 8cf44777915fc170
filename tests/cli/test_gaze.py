import json

import pytest

from hallu_jax.claims.datasets.reading_times import Provo
from hallu_jax.cli.main import main
from hallu_jax.io.model_folder import Component, ModelFolder, save_model_folder
from hallu_jax.models.gaze import SaliencyConfig, SaliencyModel
from hallu_jax.training.datasets import prepare
from tests.claims.datasets.made_up import CONTEXT, trial_row, write_csv, write_lines
from tests.tiny import randomised, tiny_component


def test_analyse_prints_and_writes_every_analysis(tmp_path, capsys):
    claim, fixations = "ferry leaves <b>noon</b>", [(2, 300), (10, 200), (11, 100), (6, 50)]
    rows = [trial_row(trial, reader, claim, fixations) for trial in range(5) for reader in "AB"]
    corpus = write_lines(tmp_path / "IITB_HGC.jsonl", rows)
    encoders = [str(tmp_path / name) for name in ("first", "second")]
    for seed, folder in enumerate(encoders):
        save_model_folder(ModelFolder("text", {"text": tiny_component(seed=seed)}), folder)
    outputs = ["--output", str(tmp_path / "out.json"), "--report", str(tmp_path / "out.html")]

    assert main(["gaze", "analyse", str(corpus), "--evidence", ",".join(encoders), *outputs]) == 0

    assert "5 trials, 10 readings" in capsys.readouterr().out
    figures = json.loads((tmp_path / "out.json").read_text())
    assert figures["reading"]["time_on_top_sentence"]["value"] == pytest.approx(300 / 350)
    accuracy = figures["sentence_accuracy"]
    assert list(accuracy)[:4] == ["voting", "uniform mean", "linear regression", f"only {encoders[0]}"]
    assert (accuracy["word overlap"]["value"], accuracy["first sentence"]["value"]) == (1, 0)
    page = (tmp_path / "out.html").read_text()
    assert "&lt;b&gt;noon" in page and "<b>noon" not in page
    assert page.count('title="300 ms" style="background: rgb(240 60 30 / 0.80)">ferry<') == 5


@pytest.fixture(scope="module")
def score(tmp_path_factory):
    folder = tmp_path_factory.mktemp("score")
    rows = [[text, at + 2, word, len(word)] for text in range(20) for at, word in enumerate(CONTEXT.split())]
    prepare(Provo, write_csv(folder / "provo.csv", "sentence_id word_id word TRT", rows), folder)
    text = tiny_component()
    config = SaliencyConfig(encoder=text.config.encoder)
    component = Component(
        "saliency", config, randomised(SaliencyModel(config).param_shapes()), text.tokenizer
    )
    save_model_folder(ModelFolder("saliency", {"saliency": component}), folder / "model")
    return [
        "gaze",
        "score",
        "--model",
        str(folder / "model"),
        "--data-dir",
        str(folder),
        "--fit",
        "provo:train",
    ]


def test_score_sets_a_model_beside_the_baseline(score, tmp_path, capsys):
    assert main([*score, "provo:test", "--output", str(tmp_path / "out.json")]) == 0
    result = json.loads((tmp_path / "out.json").read_text())["spearman"]["provo:test"]
    assert (result["texts"], result["words"]) == (2, 30)
    assert result["baseline"]["value"] > 0.9 > result["model"]["value"]
    assert f"{result['model']['value']:.3f}" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("data", "message"),
    [("provo:train[:2]", "not held out"), ("zuco:test", "not prepared"), ("provo", "NAME:SPLIT")],
)
def test_score_refuses_unsuitable_data(score, capsys, data, message):
    assert main([*score, data]) == 2
    assert message in capsys.readouterr().err
