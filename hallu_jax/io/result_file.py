"""Writes the output of `check` as JSON Lines or CSV, row by row, so that an interrupted run can resume."""

import csv
import io
import json
import logging
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, Any, Self

from pydantic import TypeAdapter

from hallu_jax.errors import HalluError
from hallu_jax.io.delimited import LARGEST_CELL
from hallu_jax.io.output import as_text, encoded, partial_path, to_json, writing
from hallu_jax.results import Result, phrases

logger = logging.getLogger(__name__)

_COLUMNS = ("row", "item", "id", "status", "error", "p_hallucinated", "hallucinated", "threshold")
_JSON_COLUMNS = ("sentences", "words", "input", "warnings")
_LAST_COLUMNS = ("abstained", "fingerprint")
_INPUT = "input."
# What a spreadsheet would run as a formula. Apostrophes are included so that the guard can be undone.
_FORMULA = re.compile(r"'*(\s*[=+\-@]|[\t\r])")


class ResultFile:
    """Appends results to `working`, which is a `.partial` file wherever an earlier output must be kept safe.

    Leaving the `with` block puts a finished file in place or, after a failure, says where the rows are.
    """

    def __init__(self, path: Path, *, resume: bool) -> None:
        self._format = FORMATS[path.suffix.lower()]()
        self.path = path.resolve()
        partial = partial_path(self.path)
        self.working = partial if partial.exists() or (path.exists() and not resume) else self.path
        self._statuses: set[str] = set()
        self._size = 0  # In bytes, of the whole rows.
        self._stream: IO[bytes] | None = None

    def earlier(self) -> Iterator[Result]:
        """Yields the whole rows that an earlier run left.

        Rows written after this is exhausted follow them.
        """
        if not self.working.exists():
            return
        adapter = TypeAdapter(Result)
        with self.working.open("rb") as stream:
            whole_lines = (line.decode() for line in stream if line.endswith(b"\n"))
            try:
                if not self._format.opening.startswith(stream.read(len(self._format.opening))):
                    raise ValueError("it starts otherwise")
                stream.seek(0)
                for row in self._format.decode(whole_lines):
                    result = adapter.validate_python(row)
                    self._statuses.add(result.status)
                    self._size = stream.tell()
                    yield result
            except (ValueError, KeyError, RecursionError) as error:
                raise HalluError(f"cannot resume: {self.working} is not an output of check") from error

    def write(self, result: Result) -> None:
        row = encoded(self._format.encode(result))
        with writing(self.working):
            stream, written = self._opened(), 0
            while written < len(row):  # On a full disk, a write first falls short and only then fails.
                written += stream.write(row[written:])
        self._size += len(row)
        self._statuses.add(result.status)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        if failure and self._stream is None:
            return
        with writing(self.working), self._opened() as stream:
            stream.truncate(self._size)  # A failure may have left half a row.
            os.fsync(stream.fileno())
        if failure and self._size:
            logger.warning("The rows so far are in %s; add --resume to carry on.", self.working)
        elif failure:
            self.working.unlink()
        elif self._statuses == {"error"} and self.working != self.path and self.path.exists():
            logger.warning(
                "No row was scored, so %s is unchanged; the errors are in %s.", self.path, self.working
            )
        else:
            self.working.replace(self.path)

    def _opened(self) -> IO[bytes]:
        if self._stream is None:
            self._stream = self.working.open("ab", buffering=0)
            self._stream.truncate(self._size)
        return self._stream


class JsonLines:
    """Encodes each result as one line of JSON."""

    opening = b'{"row":'

    def encode(self, result: Result) -> str:
        return _json_line(result.to_dict())

    def decode(self, lines: Iterable[str]) -> Iterator[dict[str, Any]]:
        return map(json.loads, lines)


class Csv:
    """Encodes each result as a row of CSV.

    The first row's input fields get a column each; any others go, as JSON, in `input`.
    """

    opening = ",".join(_COLUMNS).encode()

    def __init__(self) -> None:
        self._header: list[str] = []

    def encode(self, result: Result) -> str:
        text = io.StringIO()
        writer = csv.writer(text)
        if not self._header:
            inputs = [f"{_INPUT}{name}" for name in result.input]
            self._header = [*_COLUMNS, "flagged_words", *inputs, *_JSON_COLUMNS, *_LAST_COLUMNS]
            writer.writerow(self._header)
        row = result.to_dict() | {f"{_INPUT}{name}": value for name, value in result.input.items()}
        header = set(self._header)
        row["input"] = {k: v for k, v in result.input.items() if f"{_INPUT}{k}" not in header} or None
        row["warnings"] = result.warnings or None
        row["flagged_words"] = " | ".join(word.text for word in phrases(result) if word.hallucinated)
        writer.writerow(_guarded(row.get(name)) for name in self._header)
        return text.getvalue()

    def decode(self, lines: Iterable[str]) -> Iterator[dict[str, Any]]:
        csv.field_size_limit(LARGEST_CELL)
        reader = csv.reader(lines, strict=True)
        try:
            header = next(reader, [])
            for cells in reader:
                self._header = header
                yield _nested(dict(zip(header, map(_unguarded, cells), strict=True)))
        except csv.Error as error:
            if "unexpected end of data" not in str(error):  # That is only a row cut short.
                raise ValueError(error) from error


FORMATS: dict[str, type[JsonLines | Csv]] = {".jsonl": JsonLines, ".ndjson": JsonLines, ".csv": Csv}


def plain_lines(rows: Iterable[dict[str, Any]], *, as_csv: bool = False) -> Iterator[str]:
    """Yields rows other than results, all with the same fields, as JSON Lines or CSV."""
    for index, row in enumerate(rows):
        if as_csv:
            text = io.StringIO()
            csv.writer(text).writerows([*([row] if index == 0 else []), map(_guarded, row.values())])
        yield text.getvalue() if as_csv else _json_line(row)


def _json_line(row: dict[str, Any]) -> str:
    # JSON allows these line separators unescaped, but many readers would split the row at them.
    line = re.sub("[\x7f-\x9f\u2028\u2029]", lambda m: f"\\u{ord(m[0]):04x}", to_json(row))
    return line + "\n"


def _guarded(value: Any) -> str:
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else as_text(value)


def _unguarded(cell: str) -> str:
    return cell.removeprefix("'") if _FORMULA.match(cell) else cell


def _nested(cells: dict[str, str]) -> dict[str, Any]:
    row: dict[str, Any] = {name: cells[name] for name in (*_COLUMNS, *_LAST_COLUMNS) if cells.get(name)}
    row |= {name: json.loads(cells[name]) for name in _JSON_COLUMNS if cells.get(name)}
    inputs = {name.removeprefix(_INPUT): cell for name, cell in cells.items() if name.startswith(_INPUT)}
    return row | {"input": inputs | row.get("input", {})}
