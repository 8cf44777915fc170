"""One input record, from a file or from Python."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Record:
    row: int  # Counted from 0.
    fields: Mapping[str, Any]
    error: str | None = None  # Why the record could not be parsed, with its line number.

    def name_of(self, *names: str) -> str | None:
        """The record's own spelling of the first of `names` that it has, ignoring case and spaces."""
        spellings = {str(name).strip().lower(): name for name in self.fields}
        return next((spellings[name] for name in names if name in spellings), None)

    def get(self, *names: str) -> Any:
        name = self.name_of(*names)
        return None if name is None else self.fields[name]

    def without(self, *names: str | None) -> dict[str, Any]:
        """The other fields, which results keep under `input`."""
        return {name: value for name, value in self.fields.items() if name not in names}
