"""Chat logs, in the shapes that each API's own SDK gives its messages."""

import base64
import csv
import json
from types import SimpleNamespace

import pyarrow
import pyarrow.parquet
import pytest

from hallu_jax.claims.rows import Case, other_fields, read_case
from hallu_jax.errors import HalluError, RowError, or_error
from hallu_jax.io.messages import turn_records
from hallu_jax.io.record import Record
from hallu_jax.io.rows import read_records
from tests.fakes import NewWords, run, write_rows

QUESTION, FACT, ANSWER = "Where is my order?", "Order B-2207 left Leeds on Monday.", "It left Leeds."
THOUGHT = "Perhaps it is in York."
ENCODED = base64.b64encode(FACT.encode()).decode()


def read(**fields):
    return read_case(Record(0, fields))


def user(*content):
    return {"role": "user", "content": list(content)}


def assistant(*content):
    return {"role": "assistant", "content": list(content)}


def text(words, **keys):
    return {"type": "text", "text": words, **keys}


def dumped(name, content, **fields):
    path = ["langchain", "schema", "messages", name]
    return {"lc": 1, "type": "constructor", "id": path, "kwargs": {"content": content, **fields}}


ASKED, SAID = {"role": "user", "content": QUESTION}, {"role": "assistant", "content": ANSWER}
CALL = {"id": "1", "type": "function", "function": {"name": "track", "arguments": json.dumps(THOUGHT)}}
OPENAI = [
    ASKED,
    {"role": "assistant", "content": None, "tool_calls": [CALL]},
    {"role": "tool", "content": FACT},
]
RESPONSES = [
    user({"type": "input_text", "text": QUESTION}),
    {"type": "reasoning", "summary": [], "content": [{"type": "reasoning_text", "text": THOUGHT}]},
    {"type": "function_call", "call_id": "1", "name": "track", "arguments": THOUGHT},
    {"type": "function_call_output", "call_id": "1", "output": FACT},
]
OUTPUT = {"type": "message", **assistant({"type": "output_text", "text": ANSWER, "annotations": []})}
ANTHROPIC = [
    ASKED,
    assistant({"type": "thinking", "thinking": THOUGHT}, {"type": "tool_use", "input": {"city": THOUGHT}}),
    user({"type": "tool_result", "tool_use_id": "1", "content": [text(FACT)]}),
]
BEDROCK = [
    user({"text": QUESTION}, {"cachePoint": {"type": "default"}}),
    assistant({"reasoningContent": {"reasoningText": {"text": THOUGHT}}}, {"toolUse": {"input": {}}}),
    user({"toolResult": {"toolUseId": "1", "content": [{"text": FACT}]}}),
]
LANGCHAIN = [
    dumped("HumanMessage", QUESTION),
    dumped("AIMessage", "", tool_calls=[{"name": "track", "args": {}}]),
    dumped("ToolMessage", FACT, artifact=THOUGHT),
]
GENERATION = {"text": ANSWER, "type": "ChatGeneration", "message": dumped("AIMessageChunk", ANSWER)}
STORED = [("human", QUESTION), ("tool", FACT), ("ai", ANSWER)]
SEARCHED = {"type": "file_search_call", "results": [{"text": FACT, "score": 0.9, "attributes": {}}]}
FETCHED = {
    "type": "web_fetch_result",
    "content": {"type": "document", "source": {"type": "text", "data": FACT}},
}

LOGS = {
    "openai": {"messages": [*OPENAI, SAID | {"reasoning_content": THOUGHT}]},
    "openai response": {"messages": OPENAI, "response": {"choices": [{"index": 0, "message": SAID}]}},
    "openai audio": {"messages": [*OPENAI, {"role": "assistant", "audio": {"transcript": ANSWER}}]},
    "openai refusal": {"messages": [*OPENAI, {"role": "assistant", "content": None, "refusal": ANSWER}]},
    "responses": {"messages": [*RESPONSES, OUTPUT]},
    "responses exchange": {"input": RESPONSES, "output": [OUTPUT]},
    "responses instructions": {"instructions": FACT, "input": QUESTION, "output": [OUTPUT]},
    "responses file search": {"input": QUESTION, "output": [SEARCHED, OUTPUT]},
    "responses mcp": {"input": QUESTION, "output": [{"type": "mcp_call", "output": FACT}, OUTPUT]},
    "responses code": {
        "input": QUESTION,
        "output": [{"type": "code_interpreter_call", "outputs": [{"type": "logs", "logs": FACT}]}, OUTPUT],
    },
    "anthropic": {"messages": [*ANTHROPIC, assistant({"type": "redacted_thinking"}, text(ANSWER))]},
    "anthropic system": {"system": [text(FACT)], "messages": [ASKED, SAID]},
    "anthropic fetch": {
        "messages": [ASKED, assistant({"type": "web_fetch_tool_result", "content": FETCHED}, text(ANSWER))]
    },
    "anthropic citations": {
        "messages": [*ANTHROPIC, assistant(text("It left "), text("Leeds", citations=[{"a": 1}]), text("."))]
    },
    "bedrock": {"messages": BEDROCK, "output": {"message": assistant({"text": ANSWER})}},
    "bedrock citations": {
        "messages": [
            *BEDROCK,
            assistant({"citationsContent": {"content": [{"text": "It left Leeds"}]}}, {"text": "."}),
        ]
    },
    "langchain dumpd": {"messages": [*LANGCHAIN, dumped("ChatMessage", ANSWER, role="assistant")]},
    "langchain dicts": {"messages": [{"type": kind, "data": {"content": said}} for kind, said in STORED]},
    "langchain pairs": {"messages": STORED},
    "langsmith model": {"inputs": {"messages": [LANGCHAIN]}, "outputs": {"generations": [[GENERATION]]}},
    "langsmith graph": {"inputs": {"messages": [ASKED]}, "outputs": {"messages": STORED}},
    "langsmith graph of a text": {"inputs": {"messages": QUESTION}, "outputs": {"messages": STORED}},
    "langsmith chain": {"inputs": {"messages": LANGCHAIN}, "outputs": {"output": ANSWER}},
    "langsmith openai": {"inputs": {"messages": OPENAI}, "outputs": {"choices": [{"message": SAID}]}},
    "langsmith responses": {"inputs": {"input": RESPONSES}, "outputs": {"output": [OUTPUT]}},
    "langsmith anthropic": {"inputs": {"messages": ANTHROPIC}, "outputs": assistant(text(ANSWER))},
    "deepeval": {"turns": [ASKED, SAID | {"tools_called": [{"name": "track", "output": FACT}]}]},
}


@pytest.mark.parametrize("name", LOGS)
def test_each_format_gives_the_answer_its_question_and_only_the_evidence(name):
    for fields in (
        LOGS[name],
        {k: v if isinstance(v, str) else json.dumps(v) for k, v in LOGS[name].items()},
    ):
        case = read(**fields)
        assert (case.claim, case.question, case.passages) == (ANSWER, QUESTION, (FACT,))
        assert FACT not in str(other_fields(Record(0, fields)))


@pytest.mark.parametrize("name", LOGS)
def test_each_format_needs_no_flags(monkeypatch, tmp_path, name):
    detector = NewWords()
    assert run(monkeypatch, detector, "check", write_rows(tmp_path / "in.jsonl", [LOGS[name]])) == 0
    assert detector.seen == [ANSWER]


def test_parquets_nulls_and_an_sdks_objects_change_nothing(tmp_path):
    rows = [{"messages": [*BEDROCK[2:], user({"text": QUESTION}), assistant({"text": ANSWER})]}]
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), tmp_path / "a.parquet")
    objects = [SimpleNamespace(model_dump=each.copy) for each in (*OPENAI, SAID)]
    (record,) = read_records(tmp_path / "a.parquet")
    assert read_case(record) == read(messages=objects) == read(**LOGS["openai"])


TITLED = f'{FACT}\n{{"title": "Orders"}}'


@pytest.mark.parametrize(
    ("block", "passage"),
    [
        ({"type": "document", "title": "Orders", "source": {"type": "text", "data": FACT}}, TITLED),
        ({"type": "document", "source": {"type": "content", "content": [text(FACT)]}}, FACT),
        ({"type": "search_result", "title": "Orders", "content": [text(FACT)]}, TITLED),
        ({"type": "text-plain", "title": "Orders", "text": FACT, "mime_type": "text/plain"}, TITLED),
        ({"type": "input_file", "file_data": f"data:text/plain;base64,{ENCODED}"}, FACT),
        ({"type": "file", "file": {"file_data": f"data:text/csv;base64,{ENCODED}"}}, FACT),
        ({"document": {"format": "txt", "source": {"bytes": ENCODED}}}, FACT),
        ({"document": {"format": "md", "source": {"bytes": FACT.encode()}}}, FACT),
        ({"searchResult": {"title": "Orders", "content": [{"text": FACT}]}}, TITLED),
        ({"guardContent": {"text": {"text": FACT, "qualifiers": ["grounding_source"]}}}, FACT),
        ({"toolResult": {"content": [{"json": {"type": "van", "left": 9}}]}}, '{"type": "van", "left": 9}'),
        ({"type": "tool_result", "content": [{"city": "Leeds"}]}, '[{"city": "Leeds"}]'),
        ({"type": "tool_result", "content": "Is it in Leeds?"}, "Is it in Leeds?"),
    ],
)
def test_documents_and_results_are_evidence_beside_a_context_column(block, passage):
    case = read(context="Returns are free.", messages=[user(block, text(QUESTION)), SAID])
    assert (case.passages, case.question) == (("Returns are free.", passage), QUESTION)


MANUAL = "The manual follows, in full.\n" * 8 + "Can I pay by card?\nYes.\n"


@pytest.mark.parametrize(
    ("asked", "told"),
    [
        ("Is the fee $12?", ""),
        ("is the fee $12.50", ""),
        ("Please confirm that the fee is $12.", ""),
        ("Q: Is it $12?", ""),
        ("Is the fee $99 at St. Mary's?", ""),
        ("So the fee is $99 with Dr. Lee in the U.S. Virgin Islands?", "I saw Dr. Lee. "),
        ("Is the fee $99 on Oak Ave. today?", ""),
        ("I heard the fee is $12. Can I pay by card?", ""),
        ("The fee is $12. Is that right?", ""),
        ("Is the fee $12?", "Hi! "),
        ("What is the fee?", "I am flying to Rome on Friday. "),
        ("", "I am flying to Rome on Friday."),
        ("", "When it rains, the fee is $12."),
        ("", 'The mayor asked, "Is the fee $12?"'),
        ("", "Explain: the fee is $12"),
        ("Is it $12?", '{"fee": 25} '),
        ("Question: Is the fee $12? Or $13?", MANUAL),
    ],
)
def test_what_the_user_tells_is_evidence_and_what_they_ask_is_not(asked, told):
    case = read(messages=[user(told + asked), SAID])
    assert (case.question, case.context) == (asked, told.strip())


def test_a_question_before_its_material_is_no_evidence():
    case = read(messages=[user(f"Hi! Is the fee $12?\n{MANUAL}"), SAID])
    assert "$12" in case.question and "$12" not in case.context


def test_the_answer_is_all_that_was_said_since_the_users_last_turn():
    earlier = [user("Hello?"), assistant("It is in York.")]
    looking = assistant(text("Let me look."), {"type": "tool_use"})
    closing = assistant("<think>Be polite.</think>Anything else?")
    case = read(messages=[*earlier, ASKED, looking, ANTHROPIC[2], SAID, closing, user("Thanks")])
    assert (case.claim, case.passages) == (f"Let me look.\n\n{ANSWER}\n\nAnything else?", (FACT,))


@pytest.mark.parametrize(
    ("message", "named"),
    [
        (user({"type": "hologram"}), "unknown kind 'hologram'"),
        (assistant({"hologram": {}}), "unknown kind 'hologram'"),
        ({"type": "hologram_call"}, "unknown kind 'hologram_call'"),
        (
            user({"type": "tool_result", "content": [text(FACT), {"type": "hologram"}]}),
            "unknown kind 'hologram'",
        ),
        ({"role": "critic", "content": "No."}, "unknown role 'critic'"),
        ({"role": "user", "parts": [{"text": FACT}]}, "'parts'"),
        (user({"type": "image_url", "image_url": {"url": "a.png"}}), "'image_url' whose text"),
        ({"role": "tool", "content": [{"type": "audio", "data": ENCODED}]}, "'audio' whose text"),
        (user({"type": "input_audio"}), "'input_audio' whose text"),
        (user({"image": {"format": "png"}}), "'image' whose text"),
        (user({"type": "tool_result", "content": [text(FACT), {"type": "image"}]}), "'image' whose text"),
        (user({"document": {"format": "pdf", "source": {"bytes": ENCODED}}}), "'document' whose text"),
        (user({"type": "document", "source": {"type": "base64", "data": ENCODED}}), "'document' whose text"),
        (user({"type": "input_file", "file_id": "1"}), "'input_file' whose text"),
        (assistant({"type": "web_search_tool_result", "content": [{"type": "web_search_result"}]}), "web_s"),
        ({"type": "file_search_call", "results": None}, "'file_search_call' without its results"),
        ({"role": "assistant", "audio": {"id": "1"}}, "'audio' whose text"),
    ],
)
def test_what_cannot_be_read_is_named(message, named):
    with pytest.raises(RowError, match=named):
        read(messages=[*OPENAI, message, SAID])


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"messages": [ASKED, SAID, *OPENAI]}, "no answer"),
        ({"messages": [ASKED, SAID, ASKED], "response": ""}, "no answer"),
        ({"messages": OPENAI, "choices": [{"message": SAID}] * 2}, "2 prompts or choices"),
        ({"messages": [*OPENAI, SAID, {"type": "hologram"}]}, "hologram"),
    ],
)
def test_no_other_text_stands_in_for_the_answer(fields, cause):
    with pytest.raises(RowError, match=cause):
        read(**fields)


FEES = [
    ("system", "The fee is 25 pounds."),
    ("user", "What is the fee?"),
    ("assistant", "The fee is 90 pounds."),
    ("user", "My fee is 90 pounds."),
    ("assistant", "My fee is 90 pounds."),
]
ROWS = [
    {"id": "a", "messages": FEES},
    {"claim": "It is red.", "context": "It is red."},
    {"messages": [*FEES[:3], user({"type": "image"}), FEES[4]]},
    {"messages": FEES[:4], "response": "The fee is 25 pounds."},
]
VERDICTS = [
    (0, 0, True),
    (0, 1, False),
    (1, None, False),
    (2, 0, True),
    (2, 1, None),
    (3, 0, True),
    (3, 1, False),
]


def test_every_turn_is_checked_against_what_came_before_it():
    results = NewWords().check(ROWS, every_turn=True)
    assert [(r.row, r.item, r.hallucinated) for r in results] == VERDICTS
    assert [(r.id, r.input["claim"]) for r in results[:2]] == [("a", FEES[2][1]), ("a", FEES[4][1])]
    assert [r.hallucinated for r in NewWords().check(ROWS)] == [False, False, None, False]


@pytest.mark.parametrize("name", ["out.jsonl", "out.csv"])
@pytest.mark.parametrize("kept", range(len(VERDICTS) + 1))
def test_every_turn_resumes_after_any_row(tmp_path, name, kept):
    output = tmp_path / name
    NewWords().check(ROWS, every_turn=True, output=output)
    whole = output.read_bytes()
    output.write_bytes(b"".join(whole.splitlines(keepends=True)[: kept + (name == "out.csv")]))
    results = NewWords().check(ROWS, every_turn=True, output=output, resume=True)
    assert [(r.row, r.item, r.hallucinated) for r in results] == VERDICTS
    assert output.read_bytes() == whole


@pytest.mark.parametrize(("first", "then"), [(False, True), (True, False), (True, True)])
def test_resuming_refuses_other_turns(tmp_path, first, then):
    output, short = tmp_path / "out.jsonl", [{"messages": FEES[:3]}, ROWS[1]]
    NewWords().check(short, every_turn=first, output=output)
    rows = [{"messages": FEES}, ROWS[1]] if first == then else short
    with pytest.raises(HalluError, match=r"row 0 .* another input"):
        NewWords().check(rows, every_turn=then, output=output, resume=True)


def test_every_turn_from_the_command_line(monkeypatch, capsys, tmp_path):
    file, output, report = (
        write_rows(tmp_path / "in.jsonl", ROWS[:2]),
        tmp_path / "o.csv",
        tmp_path / "r.html",
    )
    command = ["check", file, "--output", output, "--report", report, "--fail-above", 0]
    assert run(monkeypatch, NewWords(), *command) == 0
    assert run(monkeypatch, NewWords(), *command, "--every-turn") == 3
    assert "1 of 3 scored rows flagged" in capsys.readouterr().err
    assert [row["item"] for row in csv.DictReader(output.read_text().splitlines())] == ["0", "1", ""]
    assert all(f"row 0, item {item} (id a)" in report.read_text() for item in (0, 1))


def _places(value):
    for key, each in value.items() if isinstance(value, dict) else enumerate(value):
        yield value, key
        yield from _places(each) if isinstance(each, dict | list) else ()


@pytest.mark.parametrize("name", LOGS)
def test_a_damaged_log_is_read_or_is_an_error_row(name):
    fields = json.loads(json.dumps(LOGS[name]))
    for holder, key in list(_places(fields)):
        whole = holder[key]
        for holder[key] in (None, 3, True, "", [], {}, [None], [[3]], {"type": None}, {"text": 3}, whole):
            for record in turn_records(Record(0, fields)):
                assert isinstance(or_error(read_case, record), Case | RowError)


FAILED_REPLIES = [
    {"role": "assistant", "content": None},
    assistant(" "),
    assistant({"type": "thinking", "thinking": THOUGHT}),
    assistant(f"<think>{THOUGHT}</think>"),
    {"type": "reasoning", "summary": []},
]


@pytest.mark.parametrize(
    "ending",
    [
        *([user(said), reply] for said in ("Price?", "Thanks") for reply in FAILED_REPLIES),
        *([user(said)] for said in ("Price?", "Give me the price.", "Thanks. Now the price.", "OK?")),
    ],
)
def test_an_earlier_answer_does_not_stand_in_for_a_failed_one(ending):
    record = Record(0, {"messages": [*OPENAI, SAID, *ending]})
    first, last = turn_records(record)
    assert read_case(first).claim == ANSWER
    for each in (record, last):
        with pytest.raises(RowError, match="no answer"):
            read_case(each)


@pytest.mark.parametrize("reply", FAILED_REPLIES)
def test_a_reference_does_not_stand_in_for_a_failed_answer(reply):
    with pytest.raises(RowError, match="'messages' and 'answer'"):
        read(messages=[*OPENAI, reply], answer=ANSWER)


@pytest.mark.parametrize("result", [ANTHROPIC[2], BEDROCK[2]])
def test_text_beside_a_tools_result_starts_no_turn(result):
    beside = user(*result["content"], text("I am in Hull. Is it $5?"))
    case = read(messages=[ASKED, assistant("It costs $99."), beside, assistant("Done.")])
    assert (case.claim, case.passages) == ("It costs $99.\n\nDone.", (FACT, "I am in Hull."))


def test_a_tools_own_records_may_have_a_type():
    records = [{"type": "flight", "price": 12}]
    listed, spelled = (
        read(messages=[ASKED, {"role": "tool", "content": content}, SAID])
        for content in (records, json.dumps(records))
    )
    assert listed == spelled and "flight" in listed.context


def test_the_other_fields_of_a_models_run_do_not_compete():
    outputs = {"generations": [[GENERATION]], "llm_output": {"model_name": "a"}}
    assert read(inputs={"messages": [LANGCHAIN]}, outputs=outputs).claim == ANSWER
