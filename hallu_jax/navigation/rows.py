"""Reads instructions and their routes from our rows, R2R files and the authors' files."""

import math
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, Self

import numpy as np

from hallu_jax.errors import RowError
from hallu_jax.io.output import as_text
from hallu_jax.io.record import Record, spelled_value, typed_number
from hallu_jax.navigation.graph import Route
from hallu_jax.results import Span

BEGIN, END, DELETE = "[unused0]", "[unused1]", "[unused2]"
MARKERS = (BEGIN, END, DELETE)
MARKER_PATTERN = re.compile(f"({'|'.join(map(re.escape, MARKERS))})")

MARKED_LIST = "generated_instrs"
# In order of precedence. `instructions` is last: the authors' files keep people's descriptions there.
TEXT_NAMES = (MARKED_LIST, "instruction", "original_instr", "generated_instr", "instructions")
LIST_NAMES = (MARKED_LIST, "instructions")
COLUMNS = (("instruction", *(name for name in TEXT_NAMES if name != "instruction")), ("scan",), ("path",))


def mark(text: str, start: int, end: int) -> str:
    return f"{text[:start]}{BEGIN} {text[start:end]} {END}{text[end:]}"


def blank_markers(text: str) -> str:
    """Replaces the markers with spaces, so that offsets hold."""
    return MARKER_PATTERN.sub(lambda marker: " " * len(marker[0]), text)


def marked_span(text: str) -> Span | None:
    """Returns what stands between the markers, without the spaces around it, or None if there are none."""
    begins, ends = text.count(BEGIN), text.count(END)
    if not (begins or ends):
        return None
    start, end = text.find(BEGIN) + len(BEGIN), text.find(END)
    if (begins, ends) != (1, 1) or end < start:
        raise RowError(f"a marked instruction needs exactly one {BEGIN}, followed by one {END}")
    inside = text[start:end]
    if not inside.strip():
        raise RowError(f"there is nothing between {BEGIN} and {END}")
    start += len(inside) - len(inside.lstrip())
    return Span(start, start + len(inside.strip()), inside.strip())


@dataclass(frozen=True)
class Item:
    """An instruction's place in a record, before anything is checked."""

    record: Record
    field: str | None
    index: int | None  # Within a list of instructions.
    value: Any

    @property
    def text(self) -> str:
        return self.value if isinstance(self.value, str) else ""

    @property
    def identity(self) -> dict[str, Any]:
        """Returns the `row`, `item` and `id` that name it in the output."""
        return {
            "row": self.record.row,
            "item": self.index,
            "id": self.record.get("id", "instr_id", "path_id"),
        }


@dataclass(frozen=True)
class Instruction:
    """A text, and the route that it describes."""

    text: str
    route: Route
    spans: tuple[Span, ...] = ()  # What to score; until candidates are found, only what the row gave.
    marked: bool = False  # Whether the text has the authors' markers around its one span.

    def with_spans(self, spans: Iterable[Span]) -> Self:
        return replace(self, spans=tuple(spans))

    def marked_texts(self) -> Iterator[str]:
        """Yields the text once for each span, with markers around that span."""
        return (self.text if self.marked else mark(self.text, span.start, span.end) for span in self.spans)


def list_items(record: Record) -> list[Item]:
    """Returns the record's instructions. There is at least one, so that every record gets a result."""
    field = next((name for name in TEXT_NAMES if is_given(record.get(name))), None)
    value = record.get(field) if field else None
    if field in LIST_NAMES and (entries := as_list(value)) is not None:
        items = [Item(record, field, index, entry) for index, entry in enumerate(entries)]
        return items or [Item(record, field, None, None)]
    return [Item(record, field, None, value)]


def texts_and_paths(record: Record) -> list[tuple[str, str]]:
    """Returns what identifies each instruction of a record, for telling whether two files share it."""
    return [(item.text, as_text(record.get("path"))) for item in list_items(record) if item.text]


def read_instruction(item: Item) -> Instruction:
    record = item.record
    if record.error:
        raise RowError(record.error)
    text, route = _read_text(item), read_route(record)
    between_markers = marked_span(text)
    if not is_given(record.get("spans")):
        spans = (between_markers,) if between_markers else ()
        return Instruction(text, route, spans, marked=bool(between_markers))
    if between_markers:
        raise RowError("the row has both markers and `spans`; give one or the other")
    if item.index is not None:
        raise RowError(f"`spans` needs a single `instruction`, not a list of `{item.field}`")
    return Instruction(text, route, _read_spans(record.get("spans"), text))


def read_route(record: Record) -> Route:
    """Returns the building, path and heading, not yet checked against a graph."""
    if record.error:
        raise RowError(record.error)
    for name in ("scan", "path", "heading"):
        if not is_given(record.get(name)):
            raise RowError(f"the row has no {name}")
    scan = str(record.get("scan")).strip()
    return Route(scan, _read_path(record.get("path")), _read_heading(record.get("heading")))


def is_given(value: Any) -> bool:
    """Returns whether a value is present. Tables spell a missing one as an empty cell, and pandas as NaN."""
    if isinstance(value, str):
        return bool(value.strip())
    return value is not None and not (isinstance(value, float) and math.isnan(value))


def as_list(value: Any) -> list[Any] | None:
    """Returns the value as a list, also from a cell that spells one in JSON or Python, or else None."""
    value = value.tolist() if isinstance(value, np.ndarray) else spelled_value(value)
    return list(value) if isinstance(value, list | tuple) else None


def _read_text(item: Item) -> str:
    if item.field is None and item.record.name_of(*TEXT_NAMES) is None:
        raise RowError("the row has no instruction")
    if item.field in LIST_NAMES and item.index is None and item.value is None:
        raise RowError(f"`{item.field}` is an empty list, so there is nothing to score")
    if not is_given(item.value):
        raise RowError("the instruction is empty")
    if not isinstance(item.value, str):
        raise RowError(f"the instruction must be text, not {type(item.value).__name__}")
    if broken := re.search("[\ud800-\udfff]", item.value):
        raise RowError(f"the instruction has half of a Unicode surrogate pair at character {broken.start()}")
    return item.value


def _read_path(value: Any) -> tuple[str, ...]:
    viewpoints = re.findall(r"""[^\s,;|\[\]()'"]+""", value) if isinstance(value, str) else as_list(value)
    if viewpoints is None or not all(isinstance(viewpoint, str | int) for viewpoint in viewpoints):
        raise RowError("the path must be a list of viewpoint ids")
    if not viewpoints:
        raise RowError("the path is empty")
    return tuple(str(viewpoint).strip() for viewpoint in viewpoints)


def _read_heading(value: Any) -> float:
    if not math.isfinite(heading := typed_number(value)):
        raise RowError(f"the heading must be a number of radians, not {str(value)[:40]!r}")
    if abs(heading) > 4 * math.pi:
        raise RowError(f"the heading {heading:g} looks like degrees; give it in radians")
    return heading


def _read_spans(value: Any, text: str) -> tuple[Span, ...]:
    entries = as_list(value)
    if entries == []:
        raise RowError("`spans` is an empty list, so there is nothing to score")
    spans = []
    for entry in entries or [None]:
        # The `words` of an earlier result will do as well as pairs.
        pair: Any = (
            [entry.get("start"), entry.get("end")] if isinstance(entry, dict) else as_list(entry) or []
        )
        if len(pair) != 2 or not all(isinstance(n, Integral) and not isinstance(n, bool) for n in pair):
            raise RowError("`spans` must be a list of [start, end] offsets, such as [[5, 9]]")
        start, end = map(int, pair)
        if not 0 <= start < end <= len(text):
            raise RowError(f"the span [{start}, {end}] is empty or outside the {len(text)} characters")
        spans.append(Span(start, end, text[start:end]))
    return tuple(spans)
