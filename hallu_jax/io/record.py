"""One input record, from a file or from Python."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

from hallu_jax.io.cells import is_too_deep, spelled_value
from hallu_jax.io.limits import MAX_COLUMNS, MAX_DEPTH


class Parsed(NamedTuple):
    """What a reader makes of a row: a `Record` without its number."""

    fields: Mapping[str, Any]
    error: str | None = None
    warnings: tuple[str, ...] = ()


@dataclass(frozen=True)
class Record:
    """A row of input. Its fields are found by lower-case name, however the file capitalises them."""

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
        """The record's own spelling of the first of `names` that it has, ignoring case and spaces."""
        return next((self._spellings[name] for name in names if name in self._spellings), None)

    def get(self, *names: str) -> Any:
        """The first of these fields that the record has. A dotted name may reach into a nested one."""
        if (name := self.name_of(*names)) is not None:
            return self.fields[name]
        return next((found[0] for name in names if "." in name and (found := self.take(name))), None)

    def take(self, name: str) -> tuple[Any, dict[str, Any]] | None:
        """A field such as `outputs.answer` or `choices.0.text`, and the record's fields without it."""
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
        """The other fields, which results keep under `input`."""
        return {name: value for name, value in self.fields.items() if name not in names}

    @functools.cached_property
    def _spellings(self) -> dict[str, str]:
        return {plain_name(name): name for name in self.fields}


def plain_name(name: object) -> str:
    return str(name).strip().lower()


def parents(name: str) -> list[str]:
    """`a` and `a.b` for `a.b.c`."""
    return [name[:place] for place, character in enumerate(name) if character == "."]
