"""A claim and its context, from an input record."""

import re
from dataclasses import dataclass
from typing import Any

from hallu_jax.errors import RowError
from hallu_jax.io.record import Record

CLAIM_NAMES = ("claim",)
CONTEXT_NAMES = ("context", "text", "document", "article")
MAX_CLAIM_CHARACTERS = 50_000
MAX_CONTEXT_CHARACTERS = 5_000_000


@dataclass(frozen=True)
class Case:
    claim: str
    context: str


def read_case(record: Record) -> Case:
    if record.error:
        raise RowError(record.error)
    return Case(
        _read_text(record, CLAIM_NAMES, MAX_CLAIM_CHARACTERS),
        _read_text(record, CONTEXT_NAMES, MAX_CONTEXT_CHARACTERS),
    )


def other_fields(record: Record) -> dict[str, Any]:
    """What a result keeps under `input`: all but the id and the context, which is long and repeats."""
    return record.without(record.name_of("id"), record.name_of(*CONTEXT_NAMES))


def _read_text(record: Record, names: tuple[str, ...], limit: int) -> str:
    what = names[0]
    if record.name_of(*names) is None:
        raise RowError(f"the row has no {what}; name its field {' or '.join(names)}")
    text = record.get(*names)
    if text is not None and not isinstance(text, str):
        raise RowError(f"the {what} must be text, not {type(text).__name__}")
    if text is None or not text.strip():
        raise RowError(f"the {what} is empty")
    if len(text) > limit:
        raise RowError(f"the {what} has {len(text):,} characters, and the limit is {limit:,}")
    if not re.search(r"[^\W_]", text):
        raise RowError(f"the {what} has no words")
    if broken := re.search("[\ud800-\udfff]", text):
        raise RowError(f"the {what} has half of a Unicode surrogate pair at character {broken.start()}")
    return text
