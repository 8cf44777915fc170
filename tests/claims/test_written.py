"""The answers and labels that the package holds, and the rows that are made of them."""

import collections
import gzip
import json

import pytest

from hallu_jax.claims import written
from hallu_jax.claims.rows import read_case, read_spans
from hallu_jax.io.record import Record

ANSWER = "Sure! The ferry doesn't leave at 9:30, and costs £1,200.50 a year. Safe travels!"
ITEM = {"brief": "ferries", "context": "A timetable.", "question": "When?", "answer": ANSWER}


def rows_of(**fields):
    return list(written.labelled_answers(ITEM | {"right": [], "wrong": []} | fields))


def parts(row, field):
    return [row["claim"][start:end] for start, end in row[field]]


@pytest.mark.parametrize(
    ("old", "new", "marked"),
    [
        ("The ferry doesn't", "The bus doesn't", "bus"),
        ("ferry", "ferryman", "ferryman"),
        ("at 9:30", "at 9:45", "9:45"),
        ("costs £1,200.50", "costs £1,300.50", "1,300.50"),
        ("£1,200.50", "$1,200.50", "$"),
        ("doesn't leave", "does leave", "does"),
        ("ferry doesn't leave at", "bus doesn't arrive at", "bus doesn't arrive"),
        ("The ferry", "The old red ferry", "old red"),
        ("a year", "a year a person", "a person"),
        ("costs", "often costs", "often"),
        ("£1,200.50 a year.", "£1,200.50.", "£1,200.50."),
        ("ferry doesn't leave", "ferry leave", "ferry leave"),
    ],
)
def test_a_span_is_the_words_replaced_or_added_or_else_what_is_left_around_a_gap(old, new, marked):
    faithful, wrong = rows_of(wrong=[[old, new]])
    assert (faithful["claim"], faithful["label"], faithful["spans"]) == (ANSWER, "supported", [])
    assert (wrong["claim"], wrong["label"]) == (ANSWER.replace(old, new), "hallucinated")
    assert parts(wrong, "spans") == [marked]
    assert wrong["spans"][0][0] == ANSWER.index(old) + new.rindex(marked)


def test_asides_follow_an_edit_and_one_that_it_touches_is_no_longer_an_aside():
    edits = [["ferry", "hovercraft"], ["Safe travels", "Enjoy the free bar"], ["travels!", "travels! Bye."]]
    rows = rows_of(asides=["Sure!", "Safe travels!"], wrong=edits)
    both = ["Sure!", "Safe travels!"]
    assert [parts(row, "asides") for row in rows] == [both, both, ["Sure!"], both]
    assert rows_of(asides=["Sure!"], wrong=[["Sure!", "No? Sure! Yes?"]])[1]["asides"] == []


def test_a_rewording_is_supported_and_asides_are_known_only_where_they_were_listed():
    faithful, reworded = rows_of(asides=[], right=[["a year", "yearly"]])
    assert (faithful["asides"], reworded.get("asides")) == ([], None)
    shared = {"context": "A timetable.", "question": "When?", "group": "ferries"}
    claim = ANSWER.replace("a year", "yearly")
    assert reworded == shared | {"claim": claim, "label": "supported", "spans": []}
    assert [row["asides"] for row in rows_of(wrong=[["ferry", "bus"]])] == [None, None]


def test_our_labels_go_to_the_same_answer_to_the_same_question(monkeypatch):
    right, wrong = {"claim": "At nine.", "group": "a"}, {"claim": "At noon.", "question": "When?"}
    labels = [
        {"digest": written.digest(right), "spans": []},
        {"digest": written.digest(wrong), "spans": [[3, 7]]},
    ]
    monkeypatch.setattr(written, "read_items", {"labels": labels}.get)
    rows = [right | {"question": None}, wrong | {"question": "Why?"}, wrong | {"claim": "At ten."}, wrong]
    assert list(written.with_our_labels(rows)) == [
        rows[0] | {"label": "supported", "spans": []},
        wrong | {"label": "hallucinated", "spans": [[3, 7]]},
    ]


def test_every_shipped_item_is_well_formed():
    items = written.read_items("training")
    assert items
    for item in items:
        edits = item["wrong"] + item["right"]
        quotes = [old for old, _ in edits] + item.get("asides", [])
        assert [quote for quote in quotes if item["answer"].count(quote) != 1] == [], item["answer"]
        assert all(old != new for old, new in edits), item["answer"]
        read_case(Record(0, item))
        for row in written.labelled_answers(item):
            assert bool(read_spans(Record(0, row), row["claim"])) == (row["label"] == "hallucinated")


def test_every_shipped_label_fits_exactly_one_of_the_publishers_answers(shared):
    rows = []
    for name in ("quintd_dev", "table_answers"):
        with gzip.open(shared / f"data/more/unlabelled_{name}.jsonl.gz") as lines:
            rows += written.with_our_labels(map(json.loads, lines))
    digests = {item["digest"]: 1 for item in written.read_items("labels")}
    assert collections.Counter(map(written.digest, rows)) == digests
    for row in rows:
        read_spans(Record(0, row), row["claim"])
