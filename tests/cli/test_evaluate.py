import json
import re

import pytest

import hallu_jax
from hallu_jax import evaluating
from hallu_jax.cli.main import main
from hallu_jax.evaluation.comparison import compare
from hallu_jax.evaluation.metrics import LabelledResults, Outcome
from hallu_jax.evaluation.summary import summarise
from tests.fakes import ROUTE, SCENE, LeftIsWrong, NewWords, read_rows, run, write_rows

pytestmark = pytest.mark.slow


def labelled(*cases, document="doc"):
    """A row for each (number of new words, label). They score 0.1, 0.55, 0.7 and 0.775."""
    return [
        {
            "claim": "It rains" + " zz" * new,
            "context": f"It rains in {document} {n}.",
            "label": label,
            "new": new,
        }
        for n, (new, label) in enumerate(cases)
    ]


ROWS = labelled(
    (0, "CORRECT"), (0, "INCORRECT"), (1, "CORRECT"), (1, "CORRECT"), (2, "INCORRECT"), (3, "REFUTES")
)
DEV = labelled((1, "CORRECT"), (2, "INCORRECT"), document="other")


@pytest.fixture
def evaluate(monkeypatch, tmp_path):
    def evaluate(rows, *flags, detectors=None, status=0):
        file, output = write_rows(tmp_path / "in.jsonl", rows), tmp_path / "out.json"
        assert (
            run(monkeypatch, detectors or NewWords(), "evaluate", file, "--output", output, *flags) == status
        )
        return json.loads(output.read_text(), parse_constant=pytest.fail)

    return evaluate


def test_figures_baseline_threshold_and_error_rows(evaluate, capsys):
    figures = evaluate([*ROWS, *labelled((0, "maybe")), ROWS[0] | {"claim": ""}], status=1)
    assert figures["confusion"] == {"tp": 2, "fp": 2, "fn": 1, "tn": 1}
    assert figures["metrics"]["roc_auc"] == pytest.approx(6.5 / 9)
    assert figures["intervals"]["f1"][0] < figures["metrics"]["f1"] < figures["intervals"]["f1"][1]
    assert figures["flag_everything"]["metrics"]["f1"] == pytest.approx(2 / 3)
    assert [error["row"] for error in figures["errors"]] == [6, 7]
    assert [o["p_hallucinated"] for o in figures["outcomes"]] == pytest.approx(
        [0.1, 0.1, 0.55, 0.55, 0.7, 0.775]
    )
    shown = capsys.readouterr().out
    assert "Threshold: 0.5 (the model's own: made up)" in shown
    assert "Error rows: 2 of 8" in shown
    assert re.search(r"F1 +0.571 \[.*\] +0.667 \[", shown)


def test_the_threshold_comes_from_dev(evaluate, capsys, tmp_path):
    figures = evaluate(ROWS, "--dev", write_rows(tmp_path / "dev.jsonl", DEV))
    assert figures["threshold"] == pytest.approx(0.625)
    assert "dev.jsonl" in figures["threshold_origin"]
    assert figures["confusion"] == {"tp": 2, "fp": 0, "fn": 1, "tn": 3}
    assert "overlaps" not in capsys.readouterr().err


def test_overlap_with_dev_is_reported(evaluate, capsys, tmp_path):
    evaluate(ROWS, "--dev", write_rows(tmp_path / "dev.jsonl", [*DEV, ROWS[0], ROWS[1] | {"claim": "Hail."}]))
    assert "1 are in it and 1 more share a document" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("evaluate in.jsonl --dev in.jsonl", "every row of the scored file"),
        ("evaluate in.jsonl --dev copy.csv", "every row of the scored file"),
        ("evaluate in.jsonl --dev more.jsonl", "every row of the scored file"),
        ("evaluate in.jsonl --dev bare.json --output bare.json", "overwrite the input"),
        ("evaluate bare.json", "--hallucinated-label"),
        ("evaluate unlabelled.jsonl", "--label-column"),
        ("evaluate odd.jsonl", "no usable label"),
        ("calibrate in.jsonl --save .", "already exists"),
        ("calibrate in.jsonl --save in.jsonl/model", "not a writable folder"),
    ],
)
def test_faults_are_found_before_the_model_loads(monkeypatch, capsys, tmp_path, arguments, cause):
    monkeypatch.chdir(tmp_path)
    write_rows(tmp_path / "in.jsonl", ROWS)
    write_rows(tmp_path / "more.jsonl", DEV + ROWS)
    write_rows(tmp_path / "bare.json", labelled((0, 0), (1, 1)))
    write_rows(tmp_path / "odd.jsonl", labelled((0, "good"), (1, "bad")))
    write_rows(tmp_path / "unlabelled.jsonl", [{"claim": "a", "context": "b"}])
    lines = [f"{row['label']},{row['claim']},{row['context']}\n" for row in ROWS[::-1]]
    (tmp_path / "copy.csv").write_text("Label,Claim,Text\n" + "".join(lines))
    assert run(monkeypatch, None, *arguments.split()) == 2
    assert cause in capsys.readouterr().err


@pytest.mark.parametrize(("chosen", "auc"), [("1", 1), ("0", 0)])
def test_the_user_says_what_a_bare_label_means(evaluate, chosen, auc):
    assert evaluate(labelled((0, 0), (1, 1)), "--hallucinated-label", chosen)["metrics"]["roc_auc"] == auc


def test_one_class(evaluate, capsys, tmp_path):
    figures = evaluate(labelled((0, "CORRECT"), (1, "CORRECT")), "--report", tmp_path / "a.html")
    assert figures["metrics"]["roc_auc"] is None
    assert "every label is faithful: Balanced accuracy, Recall, ROC AUC" in capsys.readouterr().out


def test_metrics_by_a_column(evaluate):
    subsets = evaluate(ROWS, "--group-by", "new")["subsets"]
    assert subsets["new = 1"]["confusion"] == {"tp": 0, "fp": 2, "fn": 0, "tn": 0}
    assert len(subsets) == 4


SPANS = [  # The detector flags each word that the context lacks.
    {"claim": "It rains, hails, sleets", "spans": [[10, 15]], "task": "a"},  # 5 right and 8 wrong.
    {
        "claim": "It rains in Oslo",
        "spans": "[[9, 16]]",
        "label": "INCORRECT",
        "task": "a",
    },  # 4 right, 3 missed.
    {"claim": "It snows", "spans": [], "task": "b"},  # 5 wrong.
    {"claim": "It rains", "label": "CORRECT", "task": "b"},
    {"claim": "It thaws", "label": "INCORRECT", "task": "b"},  # It does not say where.
]
SPANS = [row | {"context": f"It rains in town {n}."} for n, row in enumerate(SPANS)]


def test_spans_by_character_and_by_task(evaluate, capsys):
    faulty = [SPANS[0] | {"spans": [[3, 99]]}, SPANS[0] | {"spans": "none"}]
    figures = evaluate(SPANS + faulty, "--group-by", "task", status=1)
    assert (figures["labelled_hallucinated"], figures["with_spans"], figures["error_rows"]) == (3, 4, 2)
    metrics, names = figures["metrics"], ("span_precision", "span_recall", "span_f1")
    assert [metrics[name] for name in names] == pytest.approx([9 / 22, 9 / 12, 18 / 34])
    assert figures["intervals"]["span_f1"][0] < 18 / 34 < figures["intervals"]["span_f1"][1]
    assert [figures["flag_everything"]["metrics"][name] for name in names[:2]] == pytest.approx([12 / 55, 1])
    assert metrics["false_positive_rate"] == 1 / 2
    assert figures["subsets"]["task = a"]["metrics"]["span_precision"] == pytest.approx(9 / 17)
    assert re.search(r"Span F1 +0.529 \[", capsys.readouterr().out)


@pytest.mark.parametrize("spans", [["bark"], "none", [[3, 99]], [[0, 2]]])
def test_a_label_outweighs_spans_that_mean_something_else(evaluate, capsys, spans):
    figures = evaluate([SPANS[3] | {"spans": spans}, SPANS[4]])
    assert figures["confusion"] == {"tp": 1, "fp": 0, "fn": 0, "tn": 1}
    assert "only its label is used" in capsys.readouterr().out


def test_a_file_with_spans_needs_no_labels_and_one_without_gets_no_span_figures(evaluate):
    assert evaluate([SPANS[0], SPANS[2]])["confusion"] == {"tp": 1, "fp": 1, "fn": 0, "tn": 0}
    assert "span_f1" not in evaluate(ROWS)["metrics"]


def test_saved_results_give_the_figures_of_a_run(monkeypatch, tmp_path):
    file, output = write_rows(tmp_path / "in.jsonl", SPANS), tmp_path / "out.jsonl"
    assert run(monkeypatch, NewWords(), "check", file, "--output", output) == 0
    saved = read_rows(output)
    direct = evaluating.evaluate(NewWords(), SPANS, by="task")
    assert (
        evaluating.evaluate_results(saved[::-1], SPANS, by="task").judged.outcomes == direct.judged.outcomes
    )
    assert evaluating.evaluate_results(saved, SPANS, threshold=0.6).overall.confusion.tp == 1
    for rows, cause in ((SPANS[:4], "one for each"), (SPANS[::-1], "another claim")):
        with pytest.raises(hallu_jax.HalluError, match=cause):
            evaluating.evaluate_results(saved, rows)


def test_python_callers_get_the_leakage_checks(caplog):
    detector = NewWords()
    with pytest.raises(hallu_jax.HalluError, match="every row"):
        evaluating.evaluate(detector, ROWS, dev=ROWS[::-1])
    assert evaluating.evaluate(detector, ROWS, dev=DEV).threshold == pytest.approx(0.625)
    assert detector.threshold == 0.5
    evaluating.calibrate(detector, DEV)
    evaluating.evaluate(detector, DEV)
    assert "fitted on these very rows" in caplog.text


def test_several_models_are_pooled(evaluate, capsys):
    detectors = {"a": NewWords(), "b": NewWords(scale=0.7)}
    figures = evaluate(ROWS, "--model", "a", "--model", "b", "--against", "b", detectors=detectors)
    pooled = figures["pooled"]
    assert (figures["model"], [each["model"] for each in pooled["models"]]) == ("a", ["a", "b"])
    assert pooled["each"]["recall"] == pytest.approx([2 / 3, 1 / 3])
    assert pooled["metrics"]["recall"] == pytest.approx(1 / 2)
    assert pooled["standard_deviation"]["recall"] == pytest.approx(2**0.5 / 6)
    assert pooled["difference"]["metrics"]["recall"] == pytest.approx(1 / 6)
    assert re.search(r"Recall +0.500 .* 0.236 +0.667, 0.333 +\+0.167", capsys.readouterr().out)


def test_against_another_model(evaluate, capsys):
    figures = evaluate(
        ROWS, "--against", "shy", detectors={"default": NewWords(), "shy": NewWords(scale=0.7)}
    )
    comparison = figures["comparison"]
    assert [row["row"] for row in comparison["disagreements"]] == [2, 3, 4]
    assert (comparison["only_model_right"], comparison["only_against_right"]) == (1, 2)
    assert comparison["difference"]["metrics"]["balanced_accuracy"] == pytest.approx(-1 / 6)
    # The two rank alike, so only a paired interval can be this narrow.
    assert comparison["difference"]["intervals"]["roc_auc"] == [0, 0]
    assert "McNemar's exact test: p = 1" in capsys.readouterr().out


def test_each_subset_has_the_comparison_that_its_rows_alone_would_give(evaluate, capsys):
    detectors = {"default": NewWords(), "shy": NewWords(scale=0.7)}
    rows = [row | {"system": name} for row, name in zip(ROWS, "ababab", strict=True)]
    subsets = evaluate(rows, "--against", "shy", "--group-by", "system", detectors=detectors)["comparison"][
        "subsets"
    ]
    assert "system = b: default against shy" in capsys.readouterr().out
    for name, part in {"system = a": rows[::2], "system = b": rows[1::2]}.items():
        alone = evaluate(part, "--against", "shy", detectors=detectors)["comparison"]
        assert subsets[name] == {key: alone[key] for key in subsets[name]}
    assert subsets["system = a"]["difference"] != subsets["system = b"]["difference"]


def test_a_comparison_uses_only_what_both_models_scored():
    def evaluation(scores):
        outcomes = [Outcome(row=row, score=s, hallucinated=row % 2 == 1, group=str(row)) for row, s in scores]
        return summarise(LabelledResults([], outcomes), model="", threshold=0.5, threshold_origin="")

    comparison = compare([evaluation(enumerate([0, 1, 1, 0]))], [evaluation(enumerate([0, 1]))])
    assert comparison.mean["f1"].value == comparison.against_mean["f1"].value == 1


def test_navigation_words_by_type(evaluate):
    texts = ["Turn left (0) at the fridge (1).", "Go left (1) and right (0) to the sink (-1)."]
    rows = [
        {**ROUTE, "original_instr": re.sub(r" \(.*?\)", "", text), "labeled_instr": text} for text in texts
    ]
    figures = evaluate(rows, *SCENE, detectors=LeftIsWrong())
    assert (figures["count"], figures["groups"]) == (5, 2)
    assert figures["subsets"]["direction"]["confusion"] == {"tp": 1, "fp": 1, "fn": 1, "tn": 0}
    assert figures["outcomes"][0]["span"] == {"start": 5, "end": 9, "text": "left"}


def test_calibrate_stores_the_threshold_and_remembers_its_rows(monkeypatch, capsys, tmp_path):
    dev, saved = write_rows(tmp_path / "dev.jsonl", DEV), tmp_path / "model"
    assert run(monkeypatch, NewWords(), "calibrate", dev, "--save", saved) == 0
    detector = hallu_jax.load(saved)
    assert detector.threshold == pytest.approx(0.625)
    assert "balanced accuracy on 2 labels of dev.jsonl" in detector.folder.threshold.origin
    assert detector.folder.threshold.fingerprint not in detector.folder.threshold.origin

    assert main(["evaluate", str(dev), "--model", str(saved)]) == 0
    assert "fitted on these very rows" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("claims", "labels", "reason"),
    [
        (
            ["The fee is $25.", "The fee is $90."],
            ["hallucinated", "supported"],
            "AUC is 0.00); are the labels",
        ),
        (["The fee is $90.", "The fee is $80."], ["hallucinated", "supported"], "AUC is 0.50)"),
    ],
)
def test_scores_that_do_not_separate_the_labels_give_no_threshold(tmp_path, capsys, claims, labels, reason):
    rows = [
        {"claim": c, "context": "The fee is $25.", "label": x} for c, x in zip(claims, labels, strict=True)
    ]
    dev, scored = write_rows(tmp_path / "dev.jsonl", rows), write_rows(tmp_path / "rows.jsonl", ROWS)
    assert main(["calibrate", str(dev), "--model=word-count", f"--save={tmp_path / 'model'}"]) == 2
    assert reason in capsys.readouterr().err
    assert not (tmp_path / "model").exists()

    output = tmp_path / "figures.json"
    assert main(["evaluate", str(scored), "--model=word-count", f"--dev={dev}", f"--output={output}"]) == 0
    assert "keeps its own threshold" in capsys.readouterr().err
    assert json.loads(output.read_text())["threshold"] == hallu_jax.load("word-count").threshold > 0
