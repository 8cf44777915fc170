"""JSON Lines, and JSON that holds a list of objects, objects by id, or a single object."""

import itertools
import json
from collections.abc import Iterator
from typing import Any

from hallu_jax.errors import HalluError
from hallu_jax.io.header import Columns, missing_columns
from hallu_jax.io.record import MAX_ROW_CHARACTERS, TOO_LONG, Parsed, plain_name


def json_rows(lines: Iterator[str], columns: Columns, *, one_per_line: bool) -> Iterator[Parsed]:
    """`one_per_line` is what the file's name suggests; its first lines have the last word."""
    head, filled = [], []
    for line in lines:
        head.append(line)
        if line.strip():
            filled.append(line)
        if len(filled) == 3:
            break
    lines = itertools.chain(head, lines)
    # One document cannot go on after a whole value, or have them on its next two lines. Under the name
    # of JSON Lines, only a list or an indented object can be one.
    first, *others = filled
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
    """Lists of rows that stand beside other fields, as the `testCases` of a DeepEval run do."""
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
