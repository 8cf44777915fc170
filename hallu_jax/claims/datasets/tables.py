"""Reads the rows of a published file. A data set is built whole, so a bad row stops the build."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hallu_jax.errors import HalluError
from hallu_jax.io.header import Columns
from hallu_jax.io.record import Record
from hallu_jax.training.sources import open_source

_MISSING = frozenset({"", ".", "na", "n/a", "#n/a", "nan", "none", "null"})


@dataclass(frozen=True)
class CheckedRow:
    """Gives typed access to a record's fields, with errors that name the file and the row."""

    path: Path
    record: Record

    def error(self, reason: object) -> HalluError:
        return HalluError(f"{self.path}, row {self.record.row}: {reason}")

    def has(self, *names: str) -> bool:
        return self.record.name_of(*names) is not None

    def value(self, *names: str) -> Any:
        if not self.has(*names):
            raise self.error(f"it has no {' or '.join(names)}")
        return self.record.get(*names)

    def text(self, *names: str) -> str:
        value = self.value(*names)
        if isinstance(value, list | dict):
            raise self.error(f"{names[0]} must be text, not a {type(value).__name__}")
        return "" if value is None else str(value).strip()

    def number(self, *names: str) -> float:
        """Returns the field as a number, or NaN where the file says that the value is missing."""
        return self.to_number(self.text(*names), names[0])

    def integer(self, *names: str) -> int:
        number = self.number(*names)
        if not number.is_integer():
            raise self.error(f"{names[0]} must be a whole number, not '{self.text(*names)[:40]}'")
        return int(number)

    def to_number(self, value: object, name: str) -> float:
        text = str(value).strip()
        try:
            number = math.nan if text.lower() in _MISSING else float(text)
        except ValueError:
            number = math.inf
        if math.isinf(number):
            raise self.error(f"{name} must be a plain number with a decimal point, not '{text[:40]}'")
        return number


def checked_records(path: Path, columns: Columns, encoding: str = "utf-8") -> Iterator[CheckedRow]:
    if not path.is_file():
        raise HalluError(f"cannot read {path}: it is not a file")
    # As a source, since the plain reader's advice names flags that `prepare` does not have.
    for record in open_source(str(path), columns=columns, encoding=encoding):
        if record.error:
            raise HalluError(f"cannot read {path}: {record.error}")
        yield CheckedRow(path, record)


def find_file(source: Path, *patterns: str) -> Path:
    """Returns `source` itself, or if it is a folder the file in it that the first useful pattern matches."""
    if not source.is_dir():
        return source
    for pattern in patterns:
        if found := sorted(source.glob(pattern)):
            return found[0]
    raise HalluError(f"{source} has no {' or '.join(patterns)}; give the file itself as --source")
