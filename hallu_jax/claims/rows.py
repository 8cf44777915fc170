"""A claim with its context and question, from an input record."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from numbers import Integral, Number
from typing import Any

from hallu_jax.claims.contexts import as_json, passage_texts
from hallu_jax.claims.layouts import CLAIM_NAMES as CLAIM_NAMES
from hallu_jax.claims.layouts import COLUMNS as COLUMNS
from hallu_jax.claims.layouts import CONTEXT_NAMES as CONTEXT_NAMES
from hallu_jax.claims.layouts import find_parts
from hallu_jax.errors import RowError
from hallu_jax.io.cells import is_missing, spelled_value
from hallu_jax.io.chat_logs import CHAT_NAMES
from hallu_jax.io.header import missing_columns
from hallu_jax.io.record import Record

MAX_CLAIM_CHARACTERS = 50_000
MAX_CONTEXT_CHARACTERS = 5_000_000
PASSAGE_SEPARATOR = "\n\n"

_SURROGATE = re.compile("[\ud800-\udfff]")


@dataclass(frozen=True)
class Case:
    """What a detector reads. A list's `passages` are joined in `context`, and a record is JSON there."""

    claim: str
    context: str
    question: str = ""
    passages: tuple[str, ...] = ()


def has_claim_layout(column_names: Iterable[str]) -> bool:
    return not missing_columns(column_names, COLUMNS)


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
    """The hallucinated parts of the claim, or None if the row does not say."""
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
    """As much of the claim as can be shown, even for a row that cannot be scored."""
    try:
        claim = _number_as_text(find_parts(record).claim)
    except RowError:
        claim = record.get(*CLAIM_NAMES)
    return claim if isinstance(claim, str) else ""


def other_fields(record: Record) -> dict[str, Any]:
    """What a result keeps under `input`: all but the id and the context, which is long and repeats."""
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
