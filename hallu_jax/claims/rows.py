"""Reads a record's claim, context and question, in our layout, an evaluation tool's or a chat log's."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from numbers import Integral, Number
from typing import Any

from hallu_jax.claims.chats import as_passages, read_given
from hallu_jax.claims.contexts import as_json, passage_texts, saved_passages
from hallu_jax.errors import RowError
from hallu_jax.io.messages import (
    ANSWER_NAMES,
    CHAT_NAMES,
    RUN_PARTS,
    Log,
    is_logged,
    nested,
    read_log,
    with_runs_flat,
)
from hallu_jax.io.output import as_text
from hallu_jax.io.record import Record, is_missing, plain_name, spelled_value

FULL_PROMPT = "full_prompt"  # The column with all that the answer's writer was given, its context included.
CLAIM_NAMES = ("claim",)
CONTEXT_NAMES = ("context", "text", "document", "article")
# DeepEval's data sets and its test runs spell them differently.
_DEEPEVAL_ANSWERS = ("actual_output", "actualoutput")
_DEEPEVAL_RETRIEVALS = ("retrieval_context", "retrievalcontext")
RETRIEVAL_NAMES = ("retrieved_contexts", "contexts", *_DEEPEVAL_RETRIEVALS, "documents", "source_documents")
QUESTION_NAMES = ("question", "user_input", "input", "query")

_CONTEXTS = (*CONTEXT_NAMES, *RETRIEVAL_NAMES)
# Never read unless they are named, but beside one of these an `answer` may well be the reference.
_WRITERS = r"generated|predicted|pred|model|llm|ai|bot|rag|actual|system|assistant|candidate|final|gpt"
_RIVAL_ANSWER = re.compile(
    r".*(answer|response|output|reply|prediction|completion|generation)s?([ _-]?(text|\d+))?|preds?|predicted"
    rf"|({_WRITERS})[ _.\d-]*(results?|text)|(answer|response|output)[ _-]?({_WRITERS})[ _.\d-]*"
)
# A name with one of these words holds a reference, a count or another program's output.
_NO_RIVAL = re.compile(
    r"reference|expected|gold|truth|correct|ideal|target|human"
    r"|(?<![a-z])(ref|gt|true|label|is|has|n|num|max|tokens?|time|score|tool|judge|eval)(?![a-z])"
)
_API_FIELDS = ("outputs.llm_output", "outputs.output_text", "output_text")  # Beside a logged reply.
# Beside one of these, a `context` may well be the ideal one.
_RIVAL_CONTEXT = re.compile(
    r"(retriev(ed|al|er)|reranked|rag|search|source|actual)[ _-]?(context|doc|passage|chunk|result|node)s?"
    r"|retrieved([ _-]?(document|text|content|source|snippet)s?)?"
)
# The answer, context and question of ragas and of LangChain's RetrievalQA.
_LAYOUTS = (
    ("response", "retrieved_contexts", "user_input"),
    ("result", "source_documents", "query"),
)

# The columns that a file needs, each as its accepted names.
COLUMNS = ((*nested(*ANSWER_NAMES), *CHAT_NAMES, "outputs"), (*nested(*_CONTEXTS), *CHAT_NAMES, *RUN_PARTS))
MAX_CLAIM_CHARACTERS = 50_000
MAX_CONTEXT_CHARACTERS = 5_000_000
PASSAGE_SEPARATOR = "\n\n"

_SURROGATE = re.compile("[\ud800-\udfff]")


class CompetingColumnsError(RowError):
    """Several columns could be the claim, or the context, and no known layout decides."""

    def __init__(self, field: str, names: list[str]) -> None:
        listed = " and ".join(f"'{name}'" for name in names)
        advice = f"choose one with --{field}-column, or name it '{field}'"
        super().__init__(f"the columns {listed} could each be the {field}; {advice}")


@dataclass(frozen=True)
class Parts:
    """Holds a record's values, not yet validated. `others` is what a result keeps under `input`."""

    claim: Any
    context: Any
    question: Any
    others: dict[str, Any]


def find_parts(record: Record) -> Parts:
    is_ours = record.name_of("claim") is not None
    is_whole = is_ours and record.name_of(*CONTEXT_NAMES) and not _only_claim_is_chosen(record)
    if not is_whole or record.item is not None:
        record = with_runs_flat(record)
        if log := read_log(record):
            return _chat_parts(record, log)
    if (claim := _claim_column(record)) is None and record.name_of(*CHAT_NAMES):
        raise RowError("the messages must be a list of objects with a role and a content")
    if claim is None:
        raise RowError("the row has no claim; name its field claim")
    if (name := _context_column(record)) is None:
        raise RowError(f"the row has no context; name its field {' or '.join(CONTEXT_NAMES)}")
    context = record.fields[name]
    if plain_name(claim) in _DEEPEVAL_ANSWERS or plain_name(name) in _DEEPEVAL_RETRIEVALS:
        context = saved_passages(context)
    names = ("question",) if is_ours and plain_name(name) in CONTEXT_NAMES else nested(*QUESTION_NAMES)
    return Parts(
        record.fields[claim], context, record.get(*names), record.without(record.name_of("id"), name)
    )


def _only_claim_is_chosen(record: Record) -> bool:
    """Returns whether only `--claim-column` was given, which says nothing of the context."""
    return "claim" in record.chosen and "context" not in record.chosen


def _claim_column(record: Record, taken: tuple[str, ...] = ()) -> str | None:
    """Returns the column of the answer. An empty one competes too, or a failed generation would pass."""
    if ours := record.name_of("claim"):
        return ours
    names = [name for name in map(record.name_of, nested(*ANSWER_NAMES)) if name and name not in taken]
    if not (names or taken):
        return None
    own = [*names, *taken, *(map(record.name_of, _API_FIELDS) if taken else ())]
    rivals = [name for name in _rivals(record, _RIVAL_ANSWER) if name not in own]
    if not names and rivals:
        raise CompetingColumnsError("claim", [taken[0], *rivals])
    names = [name for name in names + rivals if not isinstance(record.fields[name], bool)] or names
    names = [name for name in names if not plain_name(name).startswith("inputs.")] or names
    known = [name for name in names if _bare(name) in _DEEPEVAL_ANSWERS] or _in_layout(record, names)
    return _only_one(record, "claim", known or names)


def _context_column(record: Record) -> str | None:
    ours = record.name_of("context")
    if "context" in record.chosen or (ours and record.name_of("claim") and not _only_claim_is_chosen(record)):
        return ours
    present = [name for name in map(record.name_of, nested(*_CONTEXTS)) if name]
    # Tools write a column for each kind of context that they know, and leave the unused ones empty.
    names = [name for name in present if not is_missing(record.fields[name])] or present[:1]
    names += [
        name for name in _rivals(record, _RIVAL_CONTEXT) if names and not is_missing(record.fields[name])
    ]
    if "context" in map(_bare, names):
        names = [name for name in names if _bare(name) not in CONTEXT_NAMES[1:]]
    # DeepEval's `context` is the ideal one.
    known = [name for name in names if _bare(name) in _DEEPEVAL_RETRIEVALS] or _in_layout(record, names)
    return _only_one(record, "context", known or names)


def _rivals(record: Record, pattern: re.Pattern[str]) -> list[str]:
    return [
        name for name in record.fields if pattern.fullmatch(_bare(name)) and not _NO_RIVAL.search(_bare(name))
    ]


def _in_layout(record: Record, names: list[str]) -> list[str]:
    whole = [layout for layout in _LAYOUTS if all(record.name_of(*nested(name)) for name in layout)]
    return [name for name in names if any(_bare(name) in layout for layout in whole)]


def _only_one(record: Record, field: str, names: list[str]) -> str | None:
    if len(names) > 1 and len({as_text(record.fields[name]) for name in names}) > 1:
        raise CompetingColumnsError(field, names)
    return names[0] if names else None


def _bare(name: object) -> str:
    return plain_name(name).removeprefix("inputs.").removeprefix("outputs.")


def _chat_parts(record: Record, log: Log) -> Parts:
    column = _claim_column(record, tuple(log.columns))
    answer, end = _chat_answer(record, log, column)
    passages, asked = read_given(log.blocks[:end])
    own = _context_column(record)
    context = None if own is None else record.fields[own]
    # In DeepEval's logs, the `context` beside what was retrieved is the ideal one.
    is_ideal = _bare(own) == "context" and any(block.kind == "retrieved" for block in log.blocks)
    if is_ideal and "context" not in record.chosen:
        context = None
    if passages or is_missing(context):
        context = [*as_passages(context), *passages]
    question = record.get(
        *(name for name in nested(*QUESTION_NAMES) if record.name_of(name) not in log.columns)
    )
    if not isinstance(question, str) or is_missing(question) or record.item is not None:
        question = asked or question
    others = record.without(record.name_of("id"), record.name_of("question"), own, column, *log.columns)
    return Parts(answer, context, question, others | {"question": question or "", "claim": answer})


def _chat_answer(record: Record, log: Log, column: str | None) -> tuple[Any, int]:
    """Returns the answer that the record's `item` names, or else the last, and the blocks that lead to it."""
    answers = log.answers()
    if record.item is not None and record.item < len(answers):
        return answers[record.item]
    rest = log.after_last_answer()
    if column and not is_missing(answer := record.fields[column]):
        has_reply = rest[-1].kind == "silence" if rest else bool(answers)
        if not has_reply or plain_name(column) == "claim":
            return answer, len(log.blocks)
        if not is_logged(answer, log):
            raise CompetingColumnsError("claim", [log.columns[0], column])
    if not answers or log.is_unanswered() or (column and any(block.role == "user" for block in rest)):
        raise RowError("the messages have no answer from the assistant to the user's last turn")
    return answers[-1]


@dataclass(frozen=True)
class Case:
    """Holds what a detector reads. A list's `passages` are joined in `context`; a record is JSON there."""

    claim: str
    context: str
    question: str = ""
    passages: tuple[str, ...] = ()


def read_case(record: Record) -> Case:
    if record.error:
        raise RowError(record.error)
    parts = find_parts(record)
    claim = _checked(_number_as_text(parts.claim), "claim", MAX_CLAIM_CHARACTERS)
    context, passages = _read_context(parts.context)
    question = _number_as_text(parts.question)
    question = _SURROGATE.sub("\ufffd", question.strip()) if isinstance(question, str) else ""
    return Case(claim, context, question, passages)


def read_spans(record: Record, claim: str) -> list[tuple[int, int]] | None:
    """Returns the hallucinated parts of the claim, or None if the row does not say."""
    spans = spelled_value(record.get("spans"))
    if is_missing(spans):
        return None
    try:
        pairs = [(s["start"], s["end"]) if isinstance(s, Mapping) else tuple(s) for s in spans]
    except (TypeError, KeyError):
        pairs = [()]
    if isinstance(spans, str | Mapping) or not all(map(_is_pair_of_offsets, pairs)):
        raise RowError("the spans must be a list of [start, end] pairs of whole numbers")
    for start, end in pairs:
        if not 0 <= start < end <= len(claim):
            raise RowError(f"the span [{start}, {end}] is not a part of the claim's {len(claim)} characters")
    return [(int(start), int(end)) for start, end in pairs]


def claim_text(record: Record) -> str:
    """Returns as much of the claim as can be shown, even for a row that cannot be scored."""
    try:
        claim = _number_as_text(find_parts(record).claim)
    except RowError:
        claim = record.get(*CLAIM_NAMES)
    return claim if isinstance(claim, str) else ""


def other_fields(record: Record) -> dict[str, Any]:
    """Returns what a result keeps under `input`: all but the id and the long context."""
    record = replace(record, fields=record.without(record.name_of(FULL_PROMPT)))
    try:
        return find_parts(record).others
    except RowError:
        return record.without(*map(record.name_of, ("id", *CHAT_NAMES)), record.name_of(*CONTEXT_NAMES))


def _is_pair_of_offsets(pair: tuple[Any, ...]) -> bool:
    return len(pair) == 2 and all(isinstance(n, Integral) and not isinstance(n, bool) for n in pair)


def _number_as_text(value: Any) -> Any:
    if isinstance(value, Number) and not isinstance(value, bool):
        return "" if value != value else str(value)
    return value


def _read_context(context: Any) -> tuple[str, tuple[str, ...]]:
    if isinstance(context, str):
        _check_size(context, "context", MAX_CONTEXT_CHARACTERS)  # Before it is parsed.
    if (passages := passage_texts(context)) is not None:
        joined = PASSAGE_SEPARATOR.join(passages)
        _check_size(joined, "context", MAX_CONTEXT_CHARACTERS)
        _check_unicode(joined, "context")
        return joined, passages
    if isinstance(context, Mapping | list | tuple) or getattr(context, "shape", None):
        context = as_json(context)
    return _checked(context, "context", MAX_CONTEXT_CHARACTERS), ()


def _checked(text: Any, what: str, limit: int) -> str:
    if is_missing(text):
        raise RowError(f"the {what} is empty")
    if not isinstance(text, str):
        raise RowError(f"the {what} must be text, not {type(text).__name__}")
    _check_size(text, what, limit)
    if not re.search(r"[^\W_]", text):
        raise RowError(f"the {what} has no words")
    _check_unicode(text, what)
    return text


def _check_size(text: str, what: str, limit: int) -> None:
    if len(text) > limit:
        raise RowError(f"the {what} has {len(text):,} characters, and the limit is {limit:,}")


def _check_unicode(text: str, what: str) -> None:
    if broken := _SURROGATE.search(text):
        raise RowError(f"the {what} has half of a Unicode surrogate pair at character {broken.start()}")
