"""Reads records from JSON Lines, JSON, CSV, TSV, Parquet or Excel, in a file or on standard input."""

import contextlib
import functools
import gzip
import io
import itertools
import json
import logging
import sys
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import IO, Any

from hallu_jax.errors import HalluError
from hallu_jax.io.binary_tables import excel_rows, parquet_rows
from hallu_jax.io.delimited import delimited_rows
from hallu_jax.io.header import Columns, missing_columns
from hallu_jax.io.record import MAX_ROW_CHARACTERS, TOO_LONG, Parsed, Record, parents, plain_name

logger = logging.getLogger(__name__)

STANDARD_INPUT = "-"
_JSON_LINES = (".jsonl", ".ndjson")
_SAVED_AS_TEXT = (".csv", ".tsv", ".txt")
_GUESSES_READ = {"utf-16": "utf-16", "sloppy-windows-1252": "cp1252"}  # By ftfy's names.
_SIGNATURES = {".xlsx": b"PK\x03\x04", ".parquet": b"PAR1\x15"}
_SPREADSHEETS_NOT_READ = (".xls", ".xlsb", ".ods", ".numbers")


def read_records(
    path: str | Path,
    *,
    columns: Columns = (),
    encoding: str | None = None,
    sheet: str | None = None,
    rename: Mapping[str, str] | None = None,
    warn: bool = True,
) -> Iterator[Record]:
    """Yields the records of a file, one at a time. A malformed line gives a record with an `error`.

    `columns` are the fields that a table must have, each as its accepted names; they locate the
    header under a title. `rename` maps our name for a field to the file's, which may be dotted. Cells
    of CSV, TSV and Excel files are always text. With `warn`, a guessed encoding and the first warning
    of a record are logged.
    """
    rename = rename or {}
    chosen = {ours: (theirs, *parents(theirs)) for ours, theirs in rename.items()}
    wanted = tuple(chosen.get(names[0], names) for names in columns)
    with _explained(path, encoding):
        for row, parsed in enumerate(_rows(path, wanted, encoding, sheet, warn)):
            if warn and parsed.warnings:
                logger.warning("warning: %s, row %d: %s", display_name(path), row, parsed.warnings[0])
                warn = False
            renamed = parsed._replace(fields=_renamed(parsed.fields, rename))
            yield Record.within_limits(row, renamed, tuple(rename))


def read_text(path: str | Path, *, encoding: str | None = None) -> str:
    """Returns the text of a file, with its line endings as they are."""
    text = io.StringIO(newline="")
    with _explained(path, encoding), _open(path) as stream:
        for line in _lines(stream, encoding or _saved_encoding(path)):
            if text.tell() + len(line) > MAX_ROW_CHARACTERS:
                raise HalluError(f"it {TOO_LONG}")
            text.write(line)
    return text.getvalue()


@contextlib.contextmanager
def _explained(path: str | Path, encoding: str | None) -> Iterator[None]:
    try:
        yield
    except UnicodeError as error:
        raise HalluError(
            f"{display_name(path)} is not {encoding or 'utf-8'} text ({getattr(error, 'reason', error)}); "
            "name its encoding with --encoding, such as cp1252 or utf-16"
        ) from error
    except (HalluError, OSError, EOFError, zlib.error) as error:
        reason = getattr(error, "strerror", None) or error
        raise HalluError(f"cannot read {display_name(path)}: {reason}") from error


def display_name(path: str | Path) -> str:
    return "standard input" if str(path) == STANDARD_INPUT else str(path)


def _rows(
    path: str | Path, columns: Columns, encoding: str | None, sheet: str | None, warn: bool
) -> Iterator[Parsed]:
    suffix = Path(str(path).lower().removesuffix(".gz")).suffix
    if suffix in _SPREADSHEETS_NOT_READ:
        raise HalluError(f"{suffix} files are not read; save it as .xlsx or .csv")
    with _open(path) as stream:
        suffix = _binary_suffix(stream) or suffix
        if suffix in (".xlsx", ".xlsm"):
            yield from excel_rows(_seekable(stream), columns, sheet)
        elif sheet is not None:
            raise HalluError("only an Excel file has sheets")
        elif suffix in (".parquet", ".pq"):
            yield from parquet_rows(_seekable(stream), columns)
        else:
            yield from _text_rows(_lines(stream, encoding or _saved_encoding(path, warn)), suffix, columns)


def _binary_suffix(stream: IO[bytes]) -> str | None:
    """Returns the binary format that a pipe or a misnamed file starts as, if any."""
    start = stream.peek() if isinstance(stream, io.BufferedReader) else b""
    return next((suffix for suffix, signature in _SIGNATURES.items() if start.startswith(signature)), None)


def _seekable(stream: IO[bytes]) -> IO[bytes]:
    return stream if stream.seekable() else io.BytesIO(stream.read())


def _open(path: str | Path) -> contextlib.AbstractContextManager:
    if str(path) == STANDARD_INPUT:
        return contextlib.nullcontext(sys.stdin.buffer)
    return gzip.open(path) if str(path).lower().endswith(".gz") else Path(path).open("rb")


def _saved_encoding(path: str | Path, warn: bool = True) -> str:
    """Returns the encoding of a file that Excel may have saved. Any other file must be UTF-8."""
    file = Path(path)
    if file.suffix.lower() in _SAVED_AS_TEXT and file.is_file() and file.stat().st_size <= MAX_ROW_CHARACTERS:
        from ftfy import guess_bytes

        if encoding := _GUESSES_READ.get(guess_bytes(file.read_bytes())[1]):
            if warn:
                advice = "if that is wrong, save it as UTF-8 or name its encoding with --encoding"
                logger.warning("warning: %s is not valid UTF-8 and is read as %s; %s", path, encoding, advice)
            return encoding
    return "utf-8"


def _lines(stream: IO[bytes], encoding: str) -> Iterator[str]:
    """Returns the stream's lines.

    One that is too long for a row comes in pieces, of which the first is too long as well.
    """
    try:
        text = io.TextIOWrapper(stream, encoding=encoding, newline="")
    except LookupError as error:
        raise HalluError(f"'{encoding}' is not a known text encoding") from error
    lines = iter(functools.partial(text.readline, MAX_ROW_CHARACTERS + 2), "")
    # On any line, since files joined end to end keep their byte-order marks.
    return (line.removeprefix("\ufeff") for line in lines)


def _first_filled(lines: Iterator[str], count: int) -> tuple[list[str], Iterator[str]]:
    """Returns the first `count` lines that are not blank, and all the lines again."""
    head: list[str] = []
    filled: list[str] = []
    while len(filled) < count and (line := next(lines, None)) is not None:
        head.append(line)
        if line.strip():
            filled.append(line)
    return filled, itertools.chain(head, lines)


def _text_rows(lines: Iterator[str], suffix: str, columns: Columns) -> Iterator[Parsed]:
    filled, lines = _first_filled(lines, 1)
    if not filled:
        return
    if "\0" in (start := filled[0].lstrip()):
        raise UnicodeError("it holds NUL characters")
    if suffix in (".json", *_JSON_LINES) or (suffix not in (".csv", ".tsv") and start[0] in "{["):
        yield from json_rows(lines, columns, one_per_line=suffix in _JSON_LINES)
    else:
        yield from delimited_rows(lines, columns)


def _renamed(fields: Mapping[str, Any], rename: Mapping[str, str]) -> Mapping[str, Any]:
    if not rename:
        return fields
    ours = {plain_name(theirs): name for name, theirs in rename.items()}
    nested = {}
    for theirs, name in ours.items():
        record = Record(0, fields)
        if record.name_of(theirs) is None and (found := record.take(theirs)):
            nested[name], fields = found
    renamed = {}
    for name, value in fields.items():
        # A field that already has one of our names makes way for the chosen one.
        displaced = f"original_{name}" if plain_name(name) in rename else name
        renamed[ours.get(plain_name(name), displaced)] = value
    return renamed | nested


def json_rows(lines: Iterator[str], columns: Columns, *, one_per_line: bool) -> Iterator[Parsed]:
    """Yields the rows of JSON Lines, or of JSON that holds a list of objects, objects by id, or one object.

    `one_per_line` is what the file's name suggests; its first lines have the last word.
    """
    (first, *others), lines = _first_filled(lines, 3)
    # One document cannot go on after a whole value, or have them on its next two lines. Under the name
    # of JSON Lines, only a list or an indented object can be one.
    has_lines = others and (_is_json(first) or sum(map(_is_json, others)) == 2)
    opens_document = first.strip() == "{" or first.lstrip().startswith("[")
    if has_lines or (one_per_line and not opens_document):
        yield from _parse_lines(lines)
    else:
        yield from _parse_document("".join(lines), columns)


def _is_json(line: str) -> bool:
    try:
        return isinstance(json.loads(line), dict | list)
    except (ValueError, RecursionError):
        return False


def _parse_lines(lines: Iterator[str]) -> Iterator[Parsed]:
    for number, line in enumerate(lines, 1):
        if len(line) > MAX_ROW_CHARACTERS:
            while not line.endswith(("\n", "\r")):
                line = next(lines, "\n")
            yield Parsed({}, f"line {number} {TOO_LONG}")
        elif line.strip():
            try:
                yield _as_row(json.loads(line), f"line {number}")
            except (ValueError, RecursionError) as error:
                yield Parsed({}, f"line {number} is not valid JSON: {getattr(error, 'msg', error)}")


def _parse_document(text: str, columns: Columns) -> Iterator[Parsed]:
    try:
        document = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise HalluError(f"it is neither JSON nor JSON Lines ({error})") from error
    entries = _entries(document)
    if _has(document, columns) and sum(_has(entry, columns) for entry in entries) <= len(entries) / 2:
        entries = [document]  # One row whose fields are all nested, such as a chat's `messages`.
    elif not any(_has(entry, columns) for entry in entries) and (
        lists := dict(_row_lists(document, columns))
    ):
        if len(lists) > 1:
            raise HalluError(f"it has rows under each of {', '.join(lists)}; save one of those as a file")
        (entries,) = lists.values()
    for number, value in enumerate(entries, 1):
        yield _as_row(value, f"entry {number}")


def _has(value: Any, columns: Columns) -> bool:
    return isinstance(value, dict) and bool(columns) and not missing_columns(value, columns)


def _row_lists(document: Any, columns: Columns, path: str = "") -> Iterator[tuple[str, list[Any]]]:
    """Yields lists of rows that stand beside other fields, as the `testCases` of a DeepEval run do."""
    for key, value in document.items() if isinstance(document, dict) else ():
        if isinstance(value, list) and any(_has(entry, columns) for entry in value):
            yield f"{path}{key}", value
        elif not path:
            yield from _row_lists(value, columns, f"{key}.")


def _entries(document: Any) -> list[Any]:
    if isinstance(document, list):
        return document
    if not isinstance(document, dict):
        return [document]
    if all(isinstance(value, dict) for value in document.values()):
        return [
            value if "id" in map(plain_name, value) else {"id": key, **value}
            for key, value in document.items()
        ]
    first, *others = document.values()
    return first if isinstance(first, list) and not others else [document]  # As in {"data": [...]}.


def _as_row(value: Any, place: str) -> Parsed:
    return Parsed(value) if isinstance(value, dict) else Parsed({}, f"{place} is not a JSON object")
