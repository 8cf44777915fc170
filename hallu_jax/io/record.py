"""A record is one row of input, from a file or from Python, whose cells may hold nested values.

A row beyond the limits of size becomes an error row, and is never held whole.
"""

import ast
import contextlib
import functools
import itertools
import json
import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any, NamedTuple, Self

from hallu_jax.errors import HalluError

MAX_ROW_CHARACTERS = 64_000_000  # Room for the longest context, even if JSON escapes every character.
MAX_COLUMNS = 100_000
MAX_DEPTH = 100  # Python writes nested values by recursion, which fails at a few hundred levels.

TOO_LONG = f"is longer than the limit of {MAX_ROW_CHARACTERS:,} characters for a row"


class Parsed(NamedTuple):
    """Holds what a reader makes of a row: a `Record` without its number."""

    fields: Mapping[str, Any]
    error: str | None = None
    warnings: tuple[str, ...] = ()


@dataclass(frozen=True)
class Record:
    """Holds a row of input. Its fields are found by lower-case name, however the file capitalises them."""

    row: int  # Counted from 0.
    fields: Mapping[str, Any]
    error: str | None = None  # Why the record could not be parsed, with its line number.
    warnings: tuple[str, ...] = ()  # Reasons to doubt that it was parsed as its writer meant.
    chosen: tuple[str, ...] = ()  # The fields whose columns the user named.
    item: int | None = None  # The answer of a chat that is to be checked, if not the last.

    @classmethod
    def within_limits(cls, row: int, parsed: Parsed, chosen: tuple[str, ...] = ()) -> Self:
        fields = parsed.fields
        if len(fields) > MAX_COLUMNS:
            return cls(row, {}, f"the row has {len(fields):,} fields, and the limit is {MAX_COLUMNS:,}")
        if deep := [name for name, value in fields.items() if is_too_deep(value)]:
            error = f"the field '{deep[0]}' is nested deeper than the limit of {MAX_DEPTH} levels"
            return cls(row, cls(row, fields).without(*deep), error)
        return cls(row, *parsed, chosen)

    def name_of(self, *names: str) -> str | None:
        """Returns the record's own spelling of the first of `names` that it has, ignoring case and spaces."""
        return next((self._spellings[name] for name in names if name in self._spellings), None)

    def get(self, *names: str) -> Any:
        """Returns the first of these fields that the record has.

        A dotted name may reach into a nested one.
        """
        if (name := self.name_of(*names)) is not None:
            return self.fields[name]
        return next((found[0] for name in names if "." in name and (found := self.take(name))), None)

    def take(self, name: str) -> tuple[Any, dict[str, Any]] | None:
        """Returns a field such as `outputs.answer` or `choices.0.text`, and the other fields."""
        if (own := self.name_of(name)) is not None:
            return self.fields[own], self.without(own)
        for parent in parents(name):
            own = self.name_of(parent)
            inner = None if own is None else spelled_value(self.fields[own])
            if isinstance(inner, list | tuple):
                inner = {str(index): item for index, item in enumerate(inner)}
            if isinstance(inner, Mapping) and (found := Record(0, inner).take(name[len(parent) + 1 :])):
                value, rest = found
                return value, {**self.fields, str(own): rest} if rest else self.without(own)
        return None

    def without(self, *names: str | None) -> dict[str, Any]:
        """Returns the other fields, which results keep under `input`."""
        return {name: value for name, value in self.fields.items() if name not in names}

    @functools.cached_property
    def _spellings(self) -> dict[str, str]:
        return {plain_name(name): name for name in self.fields}


def plain_name(name: object) -> str:
    return str(name).strip().lower()


def parents(name: str) -> list[str]:
    """Returns `a` and `a.b` for `a.b.c`."""
    return [name[:place] for place, character in enumerate(name) if character == "."]


def spelled_value(cell: Any) -> Any:
    """Returns the list or mapping that a cell spells as JSON or as Python does; anything else as it is."""
    if isinstance(cell, str) and cell.lstrip().startswith(("[", "(", "{")):
        for parse in (json.loads, ast.literal_eval):
            with contextlib.suppress(ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
                if isinstance(value := parse(cell.strip()), list | tuple | dict):
                    return cell if is_too_deep(value) else value
    return cell


def typed_number(cell: Any) -> float:
    """Returns a cell's number, or NaN. It is for numbers without thousands, so a comma is a decimal one."""
    try:
        return float(str(cell).replace(",", ".").replace("\N{MINUS SIGN}", "-"))
    except ValueError:
        return math.nan


def unwrapped(value: Any) -> Any:
    """Returns the fields of an object that LangChain's `dumpd` wrote, and any other value as it is."""
    is_dumped = isinstance(value, Mapping) and "lc" in value and isinstance(value.get("kwargs"), Mapping)
    return value["kwargs"] if is_dumped else value


def is_missing(value: Any) -> bool:
    """Returns whether it is an empty cell, which pandas gives as NaN."""
    return value is None or (isinstance(value, str | float) and (value != value or not str(value).strip()))


def is_too_deep(value: Any) -> bool:
    return not isinstance(value, str) and any(itertools.islice(_levels(value), MAX_DEPTH + 1, None))


def texts_in(value: Any) -> set[str]:
    levels = itertools.islice(_levels(value), MAX_DEPTH)
    return {item for level in levels for item in level if isinstance(item, str)}


def _levels(value: Any) -> Iterator[list[Any]]:
    """Yields the value, its items, their items and so on, with no recursion."""
    level = [value]
    while level:
        yield level
        # By identity, or a list that holds itself twice would double at each level.
        nested = {id(each): each for each in level if isinstance(each, list | tuple | Mapping)}.values()
        level = [item for each in nested for item in (each.values() if isinstance(each, Mapping) else each)]


def as_records(rows: Any) -> Iterator[Record]:
    """Returns the records of mappings, a pandas DataFrame or a Hugging Face data set.

    Tables are known by their methods, so that neither library is needed.
    """
    if isinstance(rows, Mapping) and hasattr(rows, "with_format"):
        raise HalluError(f"check takes one split of a data set; choose from {', '.join(map(str, rows))}")
    if isinstance(rows, PurePath):
        raise HalluError(f"check takes rows, not a path; read {rows} first, or run `hallu-jax check` on it")
    if isinstance(rows, Mapping | str):
        raise HalluError("check takes a list of rows; put a single row in a list")
    if hasattr(rows, "itertuples"):
        rows = _frame_rows(rows)
    elif hasattr(rows, "with_format"):  # It may be set to give tensors, or only some of its columns.
        rows = rows.with_format(None)
    elif hasattr(rows, "columns"):  # Iterating over it would give its columns.
        raise HalluError(f"check takes a pandas DataFrame, not a {type(rows).__name__} of another library")
    parsed = (
        Parsed(row) if isinstance(row, Mapping) else Parsed({}, "the row is not a mapping") for row in rows
    )
    return (Record.within_limits(number, each) for number, each in enumerate(parsed))


def as_python(value: Any) -> Any:
    """Returns an array as a list, a DataFrame as its rows, and a row of one as a mapping."""
    if hasattr(value, "itertuples"):
        return value.reset_index(drop=not any(value.index.names)).to_dict("records")
    if hasattr(value, "iloc") and value.index.inferred_type == "string":
        return value.to_dict()
    return value.tolist() if hasattr(value, "tolist") else value


def _frame_rows(frame: Any) -> Iterable[dict[str, Any]]:
    if repeated := list(frame.columns[frame.columns.duplicated()]):
        raise HalluError(f"the DataFrame has more than one '{repeated[0]}' column; rename the others")
    # One empty cell makes pandas hold a column of whole numbers as floats, and the answer 42 as 42.0.
    gapped = (name for name, cells in frame.select_dtypes("float").items() if cells.hasnans)
    whole = [name for name in gapped if all(n.is_integer() and abs(n) < 2**53 for n in frame[name].dropna())]
    cells = frame.astype(dict.fromkeys(whole, "Int64")).astype(object).where(frame.notna(), None)
    return ({str(name): as_python(cell) for name, cell in row.items()} for row in cells.to_dict("records"))
