import datetime
import json
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from hallu_jax.claims.rows import COLUMNS, Case, other_fields, read_case, read_spans
from hallu_jax.errors import RowError
from hallu_jax.io.header import missing_columns
from hallu_jax.io.record import Record

QUESTION, ANSWER = "How much is Team?", "Team costs $30."
PASSAGES = ("Plans\nTeam costs $30.", 'We don\'t refund "gift" cards.')
CASE = Case(ANSWER, "\n\n".join(PASSAGES), QUESTION, PASSAGES)
DOCUMENTS = [{"page_content": text, "metadata": {}, "type": "Document"} for text in PASSAGES]
WITH_SOURCES = [f"deepeval_source=faq.md,deepeval_context={text}" for text in PASSAGES]
GIVEN = [*({"type": "tool", "content": text} for text in PASSAGES), {"type": "human", "content": QUESTION}]


def read(**fields):
    return read_case(Record(0, fields))


@pytest.mark.parametrize(
    "context",
    [
        list(PASSAGES),
        np.array(PASSAGES, dtype=object),
        DOCUMENTS,
        [{"text": PASSAGES[0], "score": 0.3}, {"content": PASSAGES[1]}],
        [SimpleNamespace(page_content=text) for text in PASSAGES],
        json.dumps(PASSAGES),
        json.dumps(DOCUMENTS),
        str(list(PASSAGES)),
        str(np.array(PASSAGES)),
        "[" + ", ".join(f"Document(metadata={{}}, page_content={text!r})" for text in PASSAGES) + "]",
    ],
)
def test_every_spelling_of_a_list_gives_its_passages(context):
    assert read(claim=ANSWER, context=context, question=QUESTION) == CASE


KEYS = {"title": "Plans", "year": 2021}


@pytest.mark.parametrize(
    "context",
    [
        [{"text": ANSWER, **KEYS}],
        [{"title": "Plans", "content": ANSWER, "meta": {"year": np.int64(2021)}}],
        [{"page_content": ANSWER, "metadata": KEYS}],
        [{"lc": 1, "type": "constructor", "kwargs": {"page_content": ANSWER, "metadata": KEYS}}],
        [SimpleNamespace(page_content=ANSWER, metadata=KEYS)],
        f"[Document(metadata={KEYS}, page_content={ANSWER!r})]",
        pd.DataFrame([{"text": ANSWER, **KEYS}]),
    ],
)
def test_a_passages_other_keys_follow_its_text(context):
    assert read(claim=ANSWER, context=context).passages == (f'{ANSWER}\n{{"title": "Plans", "year": 2021}}',)


@pytest.mark.parametrize(
    "keys",
    [
        {"embedding": [0.1, 0.2]},
        {"values": np.linspace(0, 1, 384)},
        {"metadata": {"_node_content": "{...}", "content_vector": "[0.1, 0.2]", "text": None}},
        {"id": "0b9f1c1e-6a0e-4b43-9d0c-3c6f0f6b7a11", "thumbnail": "data:image/png;base64," + "iVBO" * 99},
        {"score": 0.83, "rerankScore": 11.5172, "distance": np.float32(0.2)},
        {"title": "", "tags": [], "page": float("nan"), "content": ANSWER},
    ],
)
def test_a_stores_bookkeeping_is_not_read(keys):
    assert read(claim=ANSWER, context=[{"text": ANSWER, **keys}]).passages == (ANSWER,)


@pytest.mark.parametrize(
    "keys",
    [{"id": 881}, {"score": 4.5}, {"distance": 12}, {"open": False}, {"id": 1, "metadata": {"id": 2}}],
)
def test_facts_that_resemble_bookkeeping_are_read(keys):
    (passage,) = read(claim=ANSWER, context=[{"text": ANSWER, **keys}]).passages
    assert json.loads(passage.removeprefix(ANSWER)) == keys


def test_a_printed_document_may_hold_what_is_no_literal():
    cell = f"[Document(metadata={ {'on': datetime.date(2021, 3, 4)} }, page_content={ANSWER!r})]"
    assert read(claim=ANSWER, context=cell).passages == (f'{ANSWER}\n{{"on": "datetime.date(2021, 3, 4)"}}',)


@pytest.mark.parametrize(
    "fields",
    [
        {"user_input": QUESTION, "retrieved_contexts": PASSAGES, "response": ANSWER, "reference": "No."},
        {"question": QUESTION, "contexts": PASSAGES, "answer": ANSWER, "ground_truth": "No."},
        {"input": QUESTION, "actual_output": ANSWER, "context": ["Ideal."], "retrieval_context": PASSAGES},
        {"input": QUESTION, "actual_output": ANSWER, "context": PASSAGES, "retrieval_context": None},
        {"input": QUESTION, "actual_output": ANSWER, "context": "", "retrieval_context": "|".join(PASSAGES)},
        {"input": QUESTION, "actualOutput": ANSWER, "context": ["Ideal."], "retrievalContext": PASSAGES},
        {"input": QUESTION, "actual_output": ANSWER, "retrieval_context": WITH_SOURCES},
        {"input": QUESTION, "actual_output": ANSWER, "retrieval_context": "|".join(WITH_SOURCES)},
        {
            "context": "Ideal.",
            "turns": [
                {"role": "user", "content": QUESTION, "retrieval_context": None},
                {"role": "assistant", "content": ANSWER, "retrieval_context": WITH_SOURCES},
            ],
        },
        {"messages": [*GIVEN, {"type": "ai", "content": ANSWER}]},
        {"messages": GIVEN, "response": ANSWER},
        {"inputs": {"question": QUESTION}, "outputs": {"answer": ANSWER, "documents": DOCUMENTS}},
        {"inputs.question": QUESTION, "outputs.answer": ANSWER, "outputs.documents": DOCUMENTS},
        {
            "messages": [
                {"role": "system", "content": PASSAGES[0]},
                {"role": "user", "content": "Hello?"},
                {"role": "assistant", "content": "Team is free."},
                {"role": "user", "content": [{"type": "text", "text": QUESTION}]},
                {"role": "assistant", "content": None, "tool_calls": []},
                {"role": "tool", "content": PASSAGES[1]},
                {"role": "assistant", "content": ANSWER},
                {"role": "user", "content": "Thanks. That is all."},
            ]
        },
    ],
)
def test_tools_layouts_need_no_flags(fields):
    assert not missing_columns(fields, COLUMNS)
    assert read(**fields) == CASE
    kept = json.dumps(other_fields(Record(0, fields)))
    assert ANSWER in kept and "refund" not in kept


@pytest.mark.parametrize("context", [{"context": "Long."}, {}])
def test_a_result_does_not_keep_the_full_prompt(context):
    kept = {"claim": "Short.", "system": "a"}
    assert other_fields(Record(0, kept | context | {"full_prompt": "Sum up: Long."})) == kept


def test_our_own_names_come_first():
    fields = {
        "claim": "A.",
        "context": "B.",
        "answer": "C.",
        "contexts": ["D."],
        "input": "E?",
        "messages": 3,
    }
    assert read(**fields) == Case("A.", "B.")
    with pytest.raises(RowError, match="context is empty"):
        read(**fields | {"context": ""})


RIGHT, OTHER = "Team costs $30.", "Team is free."


@pytest.mark.parametrize(
    ("fields", "names"),
    [
        ({"answer": OTHER, "output": RIGHT, "context": RIGHT}, "'answer' and 'output'"),
        ({"answer": OTHER, "result": RIGHT, "context": RIGHT}, "'answer' and 'result'"),
        ({"answer": OTHER, "Generated Answer": RIGHT, "context": RIGHT}, "'answer' and 'Generated Answer'"),
        ({"answer": OTHER, "prediction": "", "context": RIGHT}, "'answer' and 'prediction'"),
        ({"outputs": {"answer": OTHER, "output": RIGHT}, "context": RIGHT}, "'outputs.answer' and"),
        ({"answer": OTHER, "messages": [*GIVEN, ("ai", RIGHT)]}, "'messages' and 'answer'"),
        ({"completion": RIGHT, "messages": [("ai", OTHER), *GIVEN]}, "'messages' and 'completion'"),
        ({"claim": RIGHT, "text": OTHER, "contexts": [RIGHT]}, "'text' and 'contexts'"),
        ({"answer": RIGHT, "context": OTHER, "retrieved_contexts": [RIGHT]}, "'context' and 'retrieved_c"),
    ],
)
def test_competing_columns_are_named(fields, names):
    with pytest.raises(RowError, match=f"{names}.*could each be"):
        read(**fields)


@pytest.mark.parametrize(
    "fields",
    [
        {"answer": OTHER, "actual_output": RIGHT, "context": [OTHER], "retrieval_context": [RIGHT]},
        {"query": "?", "answer": OTHER, "result": RIGHT, "source_documents": [RIGHT]},
        {"user_input": "?", "answer": OTHER, "response": RIGHT, "text": OTHER, "retrieved_contexts": [RIGHT]},
        {"inputs": {"answer": OTHER, "context": RIGHT}, "outputs": {"output": RIGHT}},
        {"answer": RIGHT, "output": RIGHT, "result": True, "context": RIGHT, "document": "faq.md"},
        {"answer": RIGHT, "context": "", "contexts": [RIGHT], "reference": OTHER, "turns": 3},
        {"answer": RIGHT, "messages": [("system", RIGHT), ("ai", RIGHT)]},
    ],
)
def test_a_known_layout_decides_among_columns(fields):
    case = read(**fields)
    assert (case.claim, case.context) == (RIGHT, RIGHT)


@pytest.mark.parametrize("context", ["[1] Team costs $30.", "[citation needed]", '[{"a": 1}]', "a|b"])
def test_other_text_in_brackets_stays_text(context):
    assert read(claim=ANSWER, context=context) == Case(ANSWER, context)


@pytest.mark.parametrize(
    "table",
    ["| Plan | Price |\n|---|---|\n| Team | $30 |", "|Plan|Price|\n|-|-|\n|Team|$30|\n", "Home | Plans"],
)
def test_a_deepeval_cell_is_split_only_at_the_bars_that_join_passages(table):
    assert read(actual_output=ANSWER, retrieval_context=table) == Case(ANSWER, table)
    passages = ("One. \n", table, "Two.\n", table, " Three.")
    assert read(actual_output=ANSWER, retrieval_context="|".join(passages)).passages == passages


def test_a_table_in_memory_is_read_whole_with_its_names():
    rows = [{"store": f"Store {n}", "orders": n} for n in range(100)]  # More than pandas prints.
    frame = pd.DataFrame(rows)
    for context, expected in ((frame, rows), (frame.set_index("store"), rows), (frame.iloc[3], rows[3])):
        assert json.loads(read(claim=ANSWER, context=context).context) == expected


def test_a_record_becomes_json():
    assert read(claim=ANSWER, context={"café": np.int64(3), "b": None}).context == '{"café": 3, "b": null}'


@pytest.mark.parametrize(("number", "text"), [(42, "42"), (0, "0"), (2.5, "2.5"), (np.int64(7), "7")])
def test_a_number_is_an_answer(number, text):
    assert read(claim=number, context="It is 42.").claim == text


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"claim": float("nan"), "context": "A."}, "claim is empty"),
        ({"claim": True, "context": "A."}, "must be text"),
        ({"claim": "A.", "context": ["x" * 3_000_000] * 2}, "the limit is"),
        ({"claim": "A.", "context": ["\ud800 a"]}, "surrogate"),
        ({"answer": "A."}, "no context"),
        ({"messages": "hello"}, "list of objects"),
        ({"messages": [{"role": "user", "content": "Hi"}]}, "no answer"),
    ],
)
def test_a_bad_row_names_its_fault(fields, message):
    with pytest.raises(RowError, match=message):
        read(**fields)


@pytest.mark.parametrize(
    ("spans", "expected"),
    [(None, None), ("", None), ([], []), ("[[0, 4]]", [(0, 4)]), ([{"start": 5, "end": 15}], [(5, 15)])],
)
def test_spans(spans, expected):
    assert read_spans(Record(0, {"spans": spans}), ANSWER) == expected


@pytest.mark.parametrize(
    "spans", ["Team", 3, [0, 4], [[4, 0]], [[0, 16]], [[0.5, 2]], [[0, 1, 2]], [{"a": 1}]]
)
def test_bad_spans_are_refused(spans):
    with pytest.raises(RowError, match="span"):
        read_spans(Record(0, {"spans": spans}), ANSWER)


@pytest.mark.parametrize(
    "name",
    [
        *("final_answer", "predictions", "model_prediction", "llm_result", "gpt_answer", "Llama-3 Response"),
        *("answer_gpt4", "retrieved_context", "retrieved_docs", "retrievedChunks", "search_results"),
    ],
)
def test_what_a_system_wrote_or_retrieved_competes(name):
    with pytest.raises(RowError, match=f"and '{name}' could each be"):
        read(answer=OTHER, context=OTHER, **{name: RIGHT})
    assert read(claim=RIGHT, context=RIGHT, **{name: OTHER}) == Case(RIGHT, RIGHT)


def test_references_and_scores_do_not_compete():
    names = ["ground_truth", "reference_answer", "expected_output", "gold_answer", "reference_contexts"]
    scores = ["answer_relevancy", "context_precision", "has_answer", "retrieved_context_ids", "test_result"]
    others = dict.fromkeys(names, OTHER) | dict.fromkeys(scores, "1")
    assert read(answer=RIGHT, context=RIGHT, **others) == Case(RIGHT, RIGHT)
