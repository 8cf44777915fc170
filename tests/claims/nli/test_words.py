"""Which words are wrong: their features, their place in a result, the labelled sets and the figures."""

import csv
import dataclasses
import json

import numpy as np
import pytest

from hallu_jax.claims.nli.detector import default_recipe
from hallu_jax.claims.nli.development_sets import (
    XSUMFAITH_ARTICLES,
    XSUMFAITH_SPANS,
    LabelledWords,
    read_word_set,
)
from hallu_jax.claims.nli.model import TokenFeatures
from hallu_jax.claims.nli.word_figures import word_figures
from hallu_jax.claims.nli.words import WordModel, sentence_words
from hallu_jax.claims.rows import Case
from hallu_jax.claims.text.lexical import word_spans
from hallu_jax.results import Span
from tests.fakes import CONTEXT, NewWords, run, write_rows

SHIPPED = WordModel(**default_recipe()["settings"]["words"])


def wrong_words(claim):
    return [word.text for word in word_spans(claim.case.claim) if word.start in claim.wrong]


def test_a_word_is_what_a_reader_sees():
    text = "Cafe\u0301's 12,000.5 isn\u2019t at 9:30,late-ish. 😀 1, 2"
    expected = ["Cafe\u0301's", "12,000.5", "isn\u2019t", "at", "9:30", "late", "ish", "1", "2"]
    assert [word.text for word in word_spans(text)] == expected


def test_tokens_find_their_words_though_the_model_read_single_spaces():
    statement = Span(5, 25, "Three \n  ferries sank")
    offsets = np.array([[0, 5], [5, 9], [9, 13], [13, 18]])  # In "Three ferries sank".
    readings = [
        TokenFeatures(offsets, np.outer(values, [0, 1, 0])) for values in ([1, 2, 6, 3], [1, 4, 0, 5])
    ]
    measured = sentence_words(statement, "3 ferries left.", {"ferri"}, readings)
    assert [(word.start, word.text) for word in measured.spans] == [
        (5, "Three"),
        (14, "ferries"),
        (22, "sank"),
    ]
    assert measured.features["mismatch"].tolist() == [1, 5, 4]
    assert measured.features["absent"].tolist() == pytest.approx([0, 0, 1 / 3])
    assert sentence_words(Span(0, 3, "- -"), "Ferries left.", set(), readings) is None


def test_a_flagged_sentence_always_points_at_its_worst_word():
    silent = TokenFeatures(np.zeros((0, 2)), np.zeros((0, 3)))
    measured = sentence_words(Span(0, 17, "Ferries to Zadar."), "Ferries to Split.", {"ferri"}, [silent])
    for threshold, expected in ((0, ["Ferries", "to", "Zadar"]), (1, ["Zadar"])):
        flagged_words = dataclasses.replace(SHIPPED, threshold=threshold).flagged_words(measured)
        assert [word.text for word in flagged_words] == expected


def test_a_correction_marks_what_it_replaces_and_not_what_it_moves(tmp_path):
    def row(correction):
        summary = "On Monday ferries left Split at noon."
        feedback = {"summary": correction}
        return {"candidate": summary, "article": CONTEXT, "has_error": bool(correction), "feedback": feedback}

    path = write_rows(tmp_path / "set.jsonl", [row("Ferries left Split at nine, Monday."), row("")])
    claims = read_word_set("defacto", str(path), rows=None, held_out=())
    assert sorted(map(wrong_words, claims)) == [[], ["On", "noon"]]


def test_xsumfaith_takes_the_majority_and_finds_spans_by_their_text(tmp_path):
    summary = "it\\'s noon and the ferry left at noon"
    spans = [
        ("a", "left at noon\\n", 0),
        ("a", "\\nit\\'s", 0),
        ("b", "noon", 30),
        ("b", "it\\'s", 9),
        ("c", "NULL", -1),
    ]
    with (tmp_path / XSUMFAITH_SPANS).open("w") as stream:
        names = "bbcid system summary hallucination_type worker_id hallucinated_span hallucinated_span_start"
        rows = [
            [article, "s", summary, "NULL" if span[0] == "c" else "extrinsic", *span]
            for article in (7, 8)
            for span in spans
        ]
        csv.writer(stream).writerows([names.split(), *rows])
    (tmp_path / XSUMFAITH_ARTICLES).write_text(json.dumps({"x": {"bbcid": 7, "document": CONTEXT}}))
    (claim,) = read_word_set("xsumfaith", str(tmp_path), rows=None, held_out=())
    assert claim.wrong == {0, claim.case.claim.rindex("noon")}


def test_swaps_and_splices_are_told_apart(tmp_path):
    operations = [("faithful", -1, -1), ("date_swap", 20, 24), ("splice", 4, 16), ("cut", -1, -1)]
    rows = [
        {"claim": "The ferry leaves at noon.", "context": CONTEXT}
        | {"operation": operation, "changed_start": start, "changed_end": end}
        for operation, start, end in operations
    ]
    path = str(write_rows(tmp_path / "set.jsonl", rows))
    for name, expected in (("swaps", ["noon"]), ("splices", ["ferry", "leaves"])):
        assert [*map(wrong_words, read_word_set(name, path, rows=None, held_out=()))] == [expected]


def test_figures_match_a_count_by_hand():
    claims = [
        LabelledWords(Case("The ferry leaves at noon.", CONTEXT), frozenset({20})),  # Below the threshold.
        LabelledWords(Case("Tickets cost ten euros.", CONTEXT + " "), frozenset({8, 13})),
    ]
    detector = NewWords()
    detector.threshold = 0.6
    values = {
        method: [interval.value for interval in row.values()]
        for method, row in word_figures(detector, claims).items()
    }
    assert values == {
        "detector": pytest.approx([1 / 2, 1 / 3, 2 / 5, 1 / 4]),
        "detector, all sentences flagged": pytest.approx([2 / 3, 2 / 3, 2 / 3, 3 / 4]),
        "absent words": pytest.approx([2 / 3, 2 / 3, 2 / 3, 3 / 4]),
        "every word": pytest.approx([1 / 3, 1, 1 / 2, (1 / 5 + 1 / 2) / 2]),
        "detector - absent words": pytest.approx([-1 / 6, -1 / 3, -4 / 15, -1 / 2]),
    }


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("words mine=in.jsonl", "is named swaps"),
        ("words defacto=in.jsonl", "not in defacto's layout"),
        ("words xsumfaith=.", "xsumfaith.json"),
        ("words swaps=synthetic_claims:dev:5", "not prepared"),
        ("words swaps=in.jsonl swaps=in.jsonl", "name of its own"),
        ("refit", "--words"),
    ],
)
def test_faults_in_the_sets_are_found_before_the_model_loads(monkeypatch, capsys, tmp_path, arguments, cause):
    monkeypatch.chdir(tmp_path)
    write_rows(tmp_path / "in.jsonl", [{"claim": "A ferry.", "context": CONTEXT}])
    assert run(monkeypatch, None, *arguments.split()) == 2
    assert cause in capsys.readouterr().err
