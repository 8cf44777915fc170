"""Reads the chat in a record as one list of blocks, and finds the assistant's answers in it.

The formats are OpenAI's chat and Responses, Anthropic's Messages, Bedrock's Converse, LangChain's
serialised messages, LangSmith's runs and DeepEval's turns.
"""

import base64
import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any, Literal, NamedTuple

from hallu_jax.errors import RowError
from hallu_jax.io.output import to_json
from hallu_jax.io.record import Record, as_python, is_missing, spelled_value, unwrapped

Role = Literal["user", "assistant", "source"]  # A source is the system prompt or a tool.
Fields = Mapping[str, Any]

WRAPPER_KEYS = ("messages", "generations", "choices", "output", "message")  # Where a response has its own.
_ROLES: dict[str, Role] = {
    "user": "user",
    "human": "user",
    "assistant": "assistant",
    "ai": "assistant",
    "system": "source",
    "developer": "source",
    "tool": "source",
    "function": "source",
}
# Calls that OpenAI runs itself, and where each keeps what came back.
_HOSTED_CALLS = {
    "file_search_call": "results",
    "web_search_call": "results",
    "code_interpreter_call": "outputs",
    "mcp_call": "output",
}
_TEXT_FORMATS = re.compile(r"text/.*|application/json|txt|md|csv|html")

CHAT_NAMES = ("messages", "turns", "inputs.messages")
# As we, ragas, ragas before 0.2 and DeepEval name an answer, then as LangChain's chains do.
ANSWER_NAMES = ("claim", "response", "answer", "actual_output", "actualoutput", "output", "result")
RUN_PARTS = ("outputs", "inputs")  # Of a LangSmith run.

_THINKING = re.compile(r"\A\s*<think>.*?</think>\s*", re.DOTALL)
# A last word from the user that needs no answer.
_CLOSING = re.compile(
    r"(?:(?:thanks|thank you|thx|many|a lot|(?:so|very) much|for (?:your|the) help|ok|okay|great|perfect"
    r"|got it|that(?:.s| is) all|(?:good)?bye|cheers)\b[^\w?]*+)++",
    re.IGNORECASE,
)


class Block(NamedTuple):
    """Holds one part of a chat.

    Its `value` is the `text` of the user or the assistant, `evidence` as a text or as data, the passages
    that DeepEval says were `retrieved`, or the description of a `fault`. A `call` of a tool has none, nor
    has the `silence` of a reply that is empty or only reasons.
    """

    role: Role
    kind: Literal["text", "evidence", "retrieved", "call", "silence", "fault"]
    value: Any = None
    keys: Fields | None = None  # A document's title and the like.
    is_aside: bool = False  # Whether it came beside a tool's result, and so within the assistant's turn.


def parsed(value: Any) -> Any:
    """Returns a cell, an array or an SDK's object as plain Python, without the nulls that Parquet adds."""
    value = value.model_dump() if hasattr(value, "model_dump") else as_python(spelled_value(value))
    if isinstance(value, Mapping):
        return {key: as_python(each) for key, each in value.items() if each is not None}
    return value


def holds_messages(value: Any) -> bool:
    """Returns whether the value is a message, a list of them, or a response that wraps them."""
    value = parsed(value)
    if isinstance(value, list | tuple):
        return any(_is_pair(as_python(each)) or holds_messages(each) for each in value)
    if not isinstance(value, Mapping):
        return False
    if value.get("role") == "assistant" or _kind(value) in ("function_call", "function_call_output"):
        return True
    if _role_name(value) in _ROLES and not {"content", "data", "kwargs"}.isdisjoint(value):
        return True
    return _kind(value) in _HOSTED_CALLS or any(holds_messages(value.get(key)) for key in WRAPPER_KEYS)


def message_blocks(value: Any) -> Iterator[Block]:
    """Yields the blocks of a message, of a list of them, or of a response that wraps them."""
    value = parsed(value)
    if _is_pair(value):
        yield from _message(value[0], {"content": value[1]})
    elif isinstance(value, list | tuple):
        items = [*map(parsed, value)]
        prompts = sum(isinstance(each, list) and not _is_pair(each) for each in items)
        choices = sum(isinstance(each, Mapping) and "message" in each for each in items)
        if (count := max(prompts, choices)) > 1:
            raise RowError(f"the row holds {count} prompts or choices; give each a row of its own")
        for each in items:
            yield from message_blocks(each)
    elif not isinstance(value, Mapping):
        raise RowError("the messages must be a list of objects with a role and a content")
    elif _kind(value) == "reasoning":
        yield Block("assistant", "silence")
    elif "type" in value and _reader(_kind(value)):  # An item of the Responses API.
        yield from _block(value, "assistant")
    elif "role" in value or _role_name(value) in (*_ROLES, "chat"):
        fields = parsed(value["data"] if isinstance(value.get("data"), Mapping) else unwrapped(value))
        yield from _message(_role_name(fields if "role" in fields else value), fields)
    elif key := next((key for key in WRAPPER_KEYS if holds_messages(value.get(key))), None):
        yield from message_blocks(value[key])
    else:
        yield from _block(value, "assistant")


def source_blocks(content: Any) -> Iterator[Block]:
    """Yields what a tool or the system prompt gave: a text, blocks, or data of the tool's own."""
    parts = _parts(content)
    if any(isinstance(part, Mapping) and _reader(_kind(part)) for part in parts):
        yield from _content(parts, "source")
    elif parts and not is_missing(content):
        yield Block("source", "evidence", as_python(content))


def _is_pair(value: Any) -> bool:
    """Returns whether it is LangChain's shorthand, as in ("user", "Hello")."""
    return isinstance(value, list | tuple) and len(value) == 2 and str(value[0]) in _ROLES


def _role_name(message: Fields) -> str:
    """Returns the message's role, which LangChain gives as its type or as the name of its class."""
    name = message.get("role") or message.get("type")
    if name == "constructor" and (path := _parts(message.get("id"))):
        name = path[-1]
    return re.sub("(?<=.)message(chunk)?$", "", str(name).strip().lower())


def _message(name: str, message: Fields) -> Iterator[Block]:
    if (role := _ROLES.get(name)) is None:
        yield Block("assistant", "fault", f"a message with the unknown role '{name}'")
        return
    if "content" not in message and (other := {"parts", "text"} & message.keys()):
        yield Block(role, "fault", f"a message with '{min(other)}' in place of 'content'")
    if stored := message.get("retrieval_context", message.get("retrievalContext")):
        yield Block("source", "retrieved", stored)
    for call in _parts(message.get("tools_called", message.get("toolsCalled"))):
        yield from source_blocks(call.get("output") if isinstance(call, Mapping) else None)
    content = message.get("content")
    if role == "source":
        yield from source_blocks(content)
        return
    if isinstance(content, Mapping) and not _reader(_kind(content)):
        content = to_json(content)  # A structured answer.
    parts = _parts(content) + _parts(message.get("refusal"))
    if isinstance(audio := message.get("audio"), Mapping):
        parts.append(audio.get("transcript") or {"type": "audio"})
    is_aside = any(isinstance(part, Mapping) and _reader(_kind(part)) is _result for part in parts)
    blocks = [block._replace(is_aside=is_aside) for block in _joined(parts, role)]
    yield from blocks
    if message.get("tool_calls") or message.get("function_call"):
        yield Block("assistant", "call")
    elif role == "assistant" and not blocks:
        yield Block("assistant", "silence")


def _joined(parts: list[Any], role: Role) -> Iterator[Block]:
    """Yields a message's blocks with neighbouring texts as one, since citations split a sentence anywhere."""
    marks = ("citations", "citationsContent", "annotations")
    is_cited = any(isinstance(part, Mapping) and any(map(part.get, marks)) for part in parts)
    blocks: list[Block] = []
    for block in _content(parts, role):
        if blocks and blocks[-1].kind == block.kind == "text":
            before = blocks.pop().value
            gap = "" if is_cited or before[-1].isspace() or block.value[0].isspace() else "\n\n"
            block = block._replace(value=before + gap + block.value)
        blocks.append(block)
    return (block for block in blocks if block.kind != "text" or _THINKING.sub("", block.value).strip())


def _parts(content: Any) -> list[Any]:
    content = as_python(content)
    parts = content if isinstance(content, list | tuple) else [content]
    return [p if isinstance(p, str) else parsed(p) for p in parts if isinstance(p, str) or not is_missing(p)]


def _content(content: Any, role: Role) -> Iterator[Block]:
    for part in _parts(content):
        if isinstance(part, Mapping):
            yield from _block(part, role)
        elif part != "":
            yield Block(role, "evidence" if role == "source" else "text", str(part))


def _kind(block: Fields) -> str:
    """Returns a block's type. Bedrock's blocks have none, but only one key."""
    return str(block.get("type") or ", ".join(map(str, block)))


def _reader(kind: str) -> Callable[[Fields, Role], Iterable[Block]] | None:
    return next((reader for kinds, reader in _READERS.items() if re.fullmatch(kinds, kind)), None)


def _block(block: Fields, role: Role) -> Iterable[Block]:
    if (reader := _reader(kind := _kind(block))) is None:
        return [Block(role, "fault", f"a block of the unknown kind '{kind}'")]
    if "type" not in block and kind != "json" and isinstance(block[kind], Mapping):
        block = parsed(block[kind])
    return reader({**block, "type": kind}, role)


def _unreadable(block: Fields, role: Role) -> list[Block]:
    fault = f"a block of the kind '{block['type']}' whose text is not in the log; put its text in its place"
    return [Block(role, "fault", fault)]


def _text(block: Fields, role: Role) -> Iterable[Block]:
    keys = ("text", "refusal", "logs", "current_time", "content", "value")
    key = next((key for key in keys if key in block), None)
    return _content(block[key], role) if key else _unreadable(block, role)


def _guarded(block: Fields, role: Role) -> Iterable[Block]:
    if not isinstance(inner := parsed(block.get("text")), Mapping):
        return _unreadable(block, role)
    if "grounding_source" in _parts(inner.get("qualifiers")):
        return [Block(role, "evidence", inner.get("text"))]
    return _content(inner.get("text"), role)


def _document(block: Fields, role: Role) -> Iterable[Block]:
    inner = block.get("source", block.get("file"))
    source = {**block, **parsed(inner)} if isinstance(inner, Mapping) else block
    text = source.get("text") or (source.get("data") if source["type"] == "text" else _decoded(source))
    parts = [*_content(text or source.get("content"), "source")]
    if not parts or any(part.kind == "fault" for part in parts):
        return [part._replace(role=role) for part in parts if part.kind == "fault"] or _unreadable(
            block, role
        )
    names = ("title", "name", "filename", "context", "source")
    keys = {name: source[name] for name in names if isinstance(source.get(name), str)}
    return [Block(role, "evidence", "\n".join(str(part.value) for part in parts), keys)]


def _decoded(file: Fields) -> str | None:
    """Returns the text of an attached text file, and None for any other."""
    data = next((file[key] for key in ("bytes", "base64", "data", "file_data") if key in file), None)
    form = file.get("format") or file.get("mime_type") or file.get("media_type")
    if isinstance(data, str) and (url := re.match(r"data:([^;,]*)[^,]*;base64,", data)):
        form, data = url[1], data[url.end() :]
    if not (isinstance(data, str | bytes) and _TEXT_FORMATS.fullmatch(str(form))):
        return None
    try:
        return (data if isinstance(data, bytes) else base64.b64decode(data, validate=True)).decode()
    except ValueError:
        return None


def _result(block: Fields, role: Role) -> Iterable[Block]:
    return source_blocks(next((block[key] for key in ("content", "output", "result") if key in block), None))


def _call(block: Fields, role: Role) -> list[Block]:
    return [Block("assistant", "call")]  # Its arguments are the model's own words.


def _hosted_call(block: Fields, role: Role) -> Iterator[Block]:
    yield from _call(block, role)
    key = _HOSTED_CALLS[block["type"]]
    if key in block or "error" in block:
        yield from source_blocks(block.get(key, block.get("error")))
    elif block.get("status", "completed") == "completed":
        yield Block("source", "fault", f"a '{block['type']}' without its {key}; ask the API to include them")


def _data(block: Fields, role: Role) -> list[Block]:
    if block.get("file_type", "text") != "text":  # The editor tool can view an image or a PDF.
        return _unreadable(block, "source")
    fields = {key: value for key, value in block.items() if key != "type" and value not in ("", [])}
    return [Block("source", "evidence", block.get("json", fields))]


# By a pattern of the kinds that each reads. The first that matches is used.
_READERS: dict[str, Callable[[Fields, Role], Iterable[Block]]] = {
    # The model's reasoning, and the protocol's own notes.
    r"(redacted_)?thinking|reasoning(_content|Content|_deadline)?|cachePoint|fallback|compaction_trigger"
    r"|tool_(addition|removal|reference|search_output|search_tool_result)|tool(Addition|Removal)"
    r"|additional_tools|mcp_(list_tools|tool_listing|approval_response)|configuration_update": lambda *_: (),
    r"(input_|output_)?(image|audio|video)(_url|_result)?|image_generation_call|computer_screenshot"
    r"|web_search_result|encrypted_code_execution_result|advisor_redacted_result|compaction|item_reference"
    r"|container_upload": _unreadable,
    r"(input_|output_)?text|refusal|citationsContent|logs|advisor_result"
    r"|web_fetch_result|non_standard": _text,
    r"current_time_reminder": lambda block, _: _text(block, "source"),
    r"guardContent": _guarded,
    r"document|search_result|searchResult|text-plain|(input_)?file": _document,
    r"(\w+_)?tool_result|toolResult|\w+_call_output|program_output": _result,
    "|".join(_HOSTED_CALLS): _hosted_call,
    r"json|text_result|browser_state|\w*code_execution_\w*result|\w+_tool_result_error": _data,
    r"(server_|mcp_)?tool_use|toolUse|(invalid_|server_|custom_)?tool_call(_chunk)?|mcp_approval_request"
    r"|program|(function|computer|(local_)?shell|apply_patch|tool_search|clock)_call": _call,
}


class Answer(NamedTuple):
    """Holds all that the assistant says between two turns of the user's."""

    text: str
    end: int  # The number of blocks up to its last word.


class Log(NamedTuple):
    """Holds a record's chat, and the names of the columns that hold it."""

    blocks: list[Block]
    columns: list[str]

    def answers(self) -> list[Answer]:
        answers = []
        numbered = enumerate(self.blocks, 1)
        for _, turn in itertools.groupby(
            numbered, lambda each: each[1].role == "user" and not each[1].is_aside
        ):
            said = {end: b for end, b in turn if b.role == "assistant" and b.kind in ("text", "fault")}
            texts = [block.value for block in said.values() if block.kind == "text"]
            # A detector sets reasoning aside only where it leads the answer.
            texts[1:] = filter(None, (_THINKING.sub("", text) for text in texts[1:]))
            answers += [Answer("\n\n".join(texts), max(said))] if said else []
        return answers

    def after_last_answer(self) -> list[Block]:
        answers = self.answers()
        return self.blocks[answers[-1].end :] if answers else self.blocks

    def is_unanswered(self) -> bool:
        """Returns whether the user's last turn lacks its answer. Thanks that end the chat need none."""
        return any(
            block.role != "source" and not (block.kind == "text" and _CLOSING.fullmatch(block.value.strip()))
            for block in itertools.dropwhile(lambda block: block.role != "user", self.after_last_answer())
        )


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
    count = len(log.answers()) + (log.is_unanswered() or any(not is_logged(answer, log) for answer in beside))
    return [replace(record, item=item) for item in range(max(count, 1))]


def is_logged(answer: object, log: Log) -> bool:
    """Returns whether an answer in a column of its own only repeats the end of the chat."""
    answers = log.answers()
    is_last = bool(answers) and all(block.kind == "silence" for block in log.after_last_answer())
    return is_last and answers[-1].text.rstrip().endswith(str(answer).strip())


def _is_nested(cell: object) -> bool:
    return isinstance(parsed(cell), list | tuple | Mapping) or str(cell).lstrip().startswith("[")


def _as_content(cell: object) -> object:
    """Returns the blocks that a cell spells. A text that merely starts with a bracket stays as it is."""
    value = parsed(cell)
    return value if isinstance(value, list) and all(isinstance(each, Mapping) for each in value) else cell


def _filled(record: Record, *names: str) -> list[str]:
    return [name for name in map(record.name_of, names) if name and not is_missing(record.fields[name])]
