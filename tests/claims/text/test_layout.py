import json

import pytest

from hallu_jax.claims.rows import PASSAGE_SEPARATOR, Case
from hallu_jax.claims.text.layout import Layout
from hallu_jax.claims.text.sentences import split_sentences


def layout(context):
    if isinstance(context, str):
        return Layout(Case("A claim.", context))
    return Layout(Case("A claim.", PASSAGE_SEPARATOR.join(context), passages=tuple(context)))


def context_sentences(context):
    return [span.text for span in split_sentences(layout(context).text)]


@pytest.mark.parametrize(
    "text",
    [
        "The ferry, which is old,\nleaves at nine.\n\nIt costs five pounds.  ",
        "42.",
        "1985. That was the year.",
        "2*3*4 is 24, and snake_case_name stays.",
        "> 50% of <name> agree",
        "he said `` yes '' and `` no ''",
        "The shape is [3, 4], and x[1] is in [0, 1].",
        "Paris, France\nLyon, France\nNice, France",
        "It is due on 03/04/2025 (ref: A-1042), see https://a.example/2025-03-04.",
        "He wrote: {not json} and [sic].",
    ],
)
def test_prose_is_unchanged(text):
    assert layout(text).text == text


def test_a_repeated_passage_is_read_once_and_evidence_names_its_first_place():
    laid_out = layout(["It is red.", '{"size": 3}', "It is  red. ", '{"size": 3}', "It is new."])
    assert laid_out.text == "It is red.\n\nsize: 3.\n\nIt is new."
    evidence = [each for span in split_sentences(laid_out.text) for each in laid_out.evidence(span)]
    assert [(each.passage, each.text) for each in evidence] == [
        (0, "It is red."),
        (1, '"size": 3'),
        (4, "It is new."),
    ]


def test_a_blank_field_is_unknown_and_an_empty_list_is_none():
    assert layout('{"allergies": "", "fines": []}').text == "allergies: unknown; fines: none."


ROWS = [{"store": "Alder", "orders": 100}, {"store": "Birch", "orders": 107}]


@pytest.mark.parametrize(
    "context",
    [
        json.dumps(ROWS),
        json.dumps(ROWS, indent=2),
        str(ROWS),
        "\n".join(map(json.dumps, ROWS)),
        '[["store", "orders"], ["Alder", 100], ["Birch", 107]]',
        "| store | orders |\n|---|---|\n| Alder | 100 |\n| Birch | 107 |",
        'store,orders\r\n"Alder",100\r\nBirch,107\r\n',
        "store\torders\nAlder\t100\nBirch\t107",
    ],
)
def test_each_row_is_a_sentence_with_its_keys(context):
    assert context_sentences(context) == ["store: Alder; orders: 100.", "store: Birch; orders: 107."]
    (evidence,) = layout(context).evidence(split_sentences(layout(context).text)[1])
    assert evidence.text == context[evidence.start : evidence.end]
    assert "Birch" in evidence.text and "107" in evidence.text and "Alder" not in evidence.text


def test_values_of_a_record_are_words():
    record = {"giftWrapped": False, "due_on": "2025-03-04", "note": None, "to": {"name": 'Zoë "Z" 😀'}}
    expected = 'gift wrapped: no; due on: March 4, 2025; note: unknown; to (name: Zoë "Z" 😀).'
    assert layout(json.dumps(record)).text == expected


def test_the_parts_of_a_long_record_say_whose_they_are():
    shops = [{"name": name, "stock": [{"item": "tea", "left": n} for n in (1, 2)]} for name in ("Ash", "Elm")]
    assert context_sentences(f"Results: {json.dumps(shops)}\nThat is all.")[-3:] == [
        "Elm, stock: item: tea; left: 1.",
        "Elm, stock: item: tea; left: 2.",
        "That is all.",
    ]


def test_a_record_that_is_too_deep_is_read_as_text():
    context = '{"a": ' * 600 + "1" + "}" * 600
    assert "1" in layout(context).text
