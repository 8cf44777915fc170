import json

import numpy as np
import pytest

import hallu_jax
from hallu_jax.claims.spans.combine import ReadAnswer, combine, fit_layer, score
from hallu_jax.cli.main import main
from hallu_jax.evaluation.logistic import Logistic
from hallu_jax.io.model_folder import ModelFolder, load_model_folder, save_model_folder
from tests.claims.spans.networks import tiny_folder
from tests.tiny import tiny_component

pytestmark = pytest.mark.slow

CONTEXT = "The ferry leaves at noon. The museum is closed. The river is cold."
FAITHFUL = ["The ferry leaves at noon.", "The museum is closed. The river is cold. The ferry leaves."]
WRONG = ["The train stops at nine.", "The museum is open. The hotel is red. The ferry leaves."]
ROWS = [{"claim": c, "context": CONTEXT, "label": int(c in WRONG)} for c in FAITHFUL + WRONG]
ARGUMENTS = "--model wide --close-reader close --hallucinated-label 1"


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("combine")
    save_model_folder(tiny_folder(), folder / "wide")
    close = tiny_component("deberta", labels=("entailment", "other"), max_positions=64)
    save_model_folder(ModelFolder("encoder", {"encoder": close}), folder / "close")
    for name, rows in {"a": ROWS, "b": ROWS[1:], "faithful": ROWS[:2]}.items():
        (folder / f"{name}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    return folder


def test_the_saved_detector_has_both_readers_and_scores_as_it_was_fitted(
    inputs, monkeypatch, tmp_path, capsys
):
    monkeypatch.chdir(inputs)
    assert main(["combine", "a.jsonl", "b.jsonl", *ARGUMENTS.split(), "--save", str(tmp_path / "both")]) == 0
    assert "Each set under a layer fitted on the others" in capsys.readouterr().out
    saved = load_model_folder(tmp_path / "both")
    assert set(saved.components) == {"classifier", "close_reader"}

    files = [inputs / "a.jsonl", inputs / "b.jsonl"]
    _, sets = combine(load_model_folder(inputs / "wide"), saved.component("close_reader"), files, 200, "1")
    expected = [score(answer, Logistic(**saved.settings["layer"])) for answer in sets["a"]]
    checked = [result.p_hallucinated for result in hallu_jax.load(tmp_path / "both").check(ROWS)]
    assert sorted(checked) == pytest.approx(sorted(expected), abs=1e-4)


@pytest.mark.parametrize("seed", range(3))
def test_the_layer_weighs_the_reader_that_predicts_the_labels(seed):
    rng = np.random.default_rng(seed)
    answers = [
        ReadAnswer(rng.normal(size=1), rng.normal(4 * label - 2, size=1), 3, label, "")
        for label in [False, True] * 100
    ]
    weights = fit_layer({"a": answers[:100], "b": answers[100:]}).weights
    assert weights["close"] + weights["close_per_sentence"] > 2 * abs(weights["wide"])


@pytest.mark.parametrize("seed", range(3))
def test_the_layer_flags_long_faithful_answers_about_as_seldom_as_short_ones(seed):
    rng = np.random.default_rng(seed)

    def answer(sentences, label):
        wide = rng.normal(-1, size=sentences)
        wide[0] += 2.5 * label
        return ReadAnswer(wide, np.full(sentences, np.nan), 3, label, "")

    sets = {str(count): [answer(count, label) for label in [False, True] * 400] for count in (1, 12)}
    layer = fit_layer(sets)
    short, long = (np.mean([score(each, layer) >= 0.5 for each in rows[::2]]) for rows in sets.values())
    assert long - short < 0.2


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (f"a.jsonl {ARGUMENTS}", "two or more development files"),
        (f"a.jsonl ./a.jsonl b.jsonl {ARGUMENTS}", "a name of its own"),
        (f"a.jsonl absent.jsonl {ARGUMENTS}", "absent.jsonl"),
        (f"a.jsonl faithful.jsonl {ARGUMENTS}", "needs both faithful and hallucinated rows"),
        (f"a.jsonl b.jsonl {ARGUMENTS} --model close", "is not a model of answers_default"),
        (f"a.jsonl b.jsonl {ARGUMENTS} --close-reader wide", "needs the class 'entailment'"),
        ("a.jsonl b.jsonl --model wide --close-reader close", "--hallucinated-label"),
    ],
)
def test_bad_input_is_refused_and_nothing_is_saved(inputs, monkeypatch, tmp_path, capsys, arguments, cause):
    monkeypatch.chdir(inputs)
    assert main(["combine", *arguments.split(), "--save", str(tmp_path / "both")]) == 2
    assert cause in capsys.readouterr().err
    assert not (tmp_path / "both").exists()
