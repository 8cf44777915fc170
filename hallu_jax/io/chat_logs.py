"""The chat that a record holds, at its top or within a LangSmith run, and the assistant's turns in it."""

import itertools
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from hallu_jax.errors import RowError
from hallu_jax.io.cells import is_missing, spelled_value, unwrapped
from hallu_jax.io.messages import WRAPPER_KEYS, Block, holds_messages, message_blocks, parsed, source_blocks
from hallu_jax.io.record import Record

CHAT_NAMES = ("messages", "turns", "inputs.messages")
# As we, ragas, ragas before 0.2 and DeepEval name an answer, then as LangChain's chains do.
ANSWER_NAMES = ("claim", "response", "answer", "actual_output", "actualoutput", "output", "result")
RUN_PARTS = ("outputs", "inputs")  # Of a LangSmith run.

_THINKING = re.compile(r"\A\s*<think>.*?</think>\s*", re.DOTALL)


class Answer(NamedTuple):
    """All that the assistant says between two turns of the user's."""

    text: str
    end: int  # The number of blocks up to its last word.


class Log(NamedTuple):
    """A record's chat, and the names of the columns that hold it."""

    blocks: list[Block]
    columns: list[str]

    def answers(self) -> list[Answer]:
        answers = []
        for _, turn in itertools.groupby(enumerate(self.blocks, 1), lambda each: each[1].role == "user"):
            said = {end: b for end, b in turn if b.role == "assistant" and b.kind in ("text", "fault")}
            texts = [block.value for block in said.values() if block.kind == "text"]
            # A detector sets reasoning aside only where it leads the answer.
            texts[1:] = filter(None, (_THINKING.sub("", text) for text in texts[1:]))
            answers += [Answer("\n\n".join(texts), max(said))] if said else []
        return answers


def nested(*names: str) -> tuple[str, ...]:
    """Returns the names, and then the same as columns of a LangSmith run."""
    return (*names, *(f"{part}.{name}" for part in RUN_PARTS for name in names))


def with_runs_flat(record: Record) -> Record:
    """Returns the record with a LangSmith run's `inputs` and `outputs` as its own tables' dotted columns."""
    fields = dict(record.fields)
    for part in RUN_PARTS:
        if isinstance(inner := unwrapped(spelled_value(record.get(part))), Mapping):
            del fields[str(record.name_of(part))]
            fields |= {f"{part}.{name}": value for name, value in inner.items()}
    return replace(record, fields=fields)


def read_log(record: Record) -> Log | None:
    """Returns the chat of a record whose run is flat, or None if it holds none."""
    # A column of that name may also be a count, or the one text that a run began with.
    chats = _filled(record, *CHAT_NAMES)
    columns = [name for name in chats if _is_nested(record.fields[name])][:1]
    others = [name for name in _filled(record, *nested(*WRAPPER_KEYS, "response")) if name not in columns]
    replies = {name: record.fields[name] for name in others if holds_messages(record.fields[name])}
    prompt = record.fields[columns[0]] if columns else []
    if not columns and (inputs := [*_filled(record, "input", "inputs.input"), *chats][:1]):
        if holds_messages(value := record.fields[inputs[0]]):  # The Responses API's items.
            columns, prompt = inputs, value
        elif replies and isinstance(value, str):
            columns, prompt = inputs, [("user", value)]
    if str(record.get("outputs.role", "outputs.type")) in ("assistant", "ai"):  # The outputs are a message.
        names = _filled(record, "outputs.content")
        replies |= {name: ("assistant", _as_content(record.fields[name])) for name in names}
    if not (columns or replies):
        return None

    blocks = [*message_blocks(prompt)]
    for reply in replies.values():
        new = [*message_blocks(reply)]
        if any(block.role == "user" for block in new):  # A graph's state repeats its input.
            blocks = [block for block in blocks if block not in new]
        blocks += new
    systems = _filled(record, "system", "instructions", "inputs.system", "inputs.instructions")
    system = [block for name in systems for block in source_blocks(parsed(record.fields[name]))]
    return Log([*system, *blocks], [*columns, *replies, *systems])


def turn_records(record: Record) -> list[Record]:
    """Returns a chat's record once for each of its answers, numbered by `item`, and any other as it is."""
    flat = with_runs_flat(record)
    try:
        log = read_log(flat)
    except RowError:  # Its one result will name the fault.
        log = None
    if log is None:
        return [record]
    beside = [flat.fields[name] for name in _filled(flat, *nested(*ANSWER_NAMES)) if name not in log.columns]
    count = len(log.answers()) + any(not is_logged(answer, log) for answer in beside)
    return [replace(record, item=item) for item in range(max(count, 1))]


def is_logged(answer: object, log: Log) -> bool:
    """Returns whether an answer in a column of its own only repeats the end of the chat."""
    answers = log.answers()
    is_last = bool(answers) and answers[-1].end == len(log.blocks)
    return is_last and answers[-1].text.rstrip().endswith(str(answer).strip())


def _is_nested(cell: object) -> bool:
    return isinstance(parsed(cell), list | tuple | Mapping) or str(cell).lstrip().startswith("[")


def _as_content(cell: object) -> object:
    """Returns the blocks that a cell spells. A text that merely starts with a bracket stays as it is."""
    value = parsed(cell)
    return value if isinstance(value, list) and all(isinstance(each, Mapping) for each in value) else cell


def _filled(record: Record, *names: str) -> list[str]:
    return [name for name in map(record.name_of, names) if name and not is_missing(record.fields[name])]
