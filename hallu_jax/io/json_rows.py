"""JSON Lines, and JSON that holds a list of objects, objects by id, or a single object."""

import itertools
import json
from collections.abc import Iterator
from typing import Any

from hallu_jax.errors import HalluError
from hallu_jax.io.header import Parsed, plain_name


def json_rows(lines: Iterator[str], *, one_per_line: bool) -> Iterator[Parsed]:
    """`one_per_line` is what the file's name suggests; its first lines have the last word."""
    lines, ahead = itertools.tee(lines)
    head = list(itertools.islice((line.strip() for line in ahead if line.strip()), 3))
    del ahead  # Or the tee would keep every line.
    # Whole values on two of the first lines cannot be one document. Under the name of JSON Lines,
    # only a list or an indented object can be.
    opens_document = head[0] == "{" or head[0].startswith("[")
    if (len(head) > 1 and sum(map(_is_json, head)) > 1) or (one_per_line and not opens_document):
        yield from (_parse_line(line, number) for number, line in enumerate(lines, 1) if line.strip())
    else:
        yield from _parse_document("".join(lines))


def _is_json(line: str) -> bool:
    try:
        return isinstance(json.loads(line), dict | list)
    except (ValueError, RecursionError):
        return False


def _parse_line(line: str, number: int) -> Parsed:
    try:
        return _as_row(json.loads(line), f"line {number}")
    except (ValueError, RecursionError) as error:
        return {}, f"line {number} is not valid JSON: {getattr(error, 'msg', error)}"


def _parse_document(text: str) -> Iterator[Parsed]:
    try:
        document = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise HalluError(f"it is neither JSON nor JSON Lines ({error})") from error
    for number, value in enumerate(_entries(document), 1):
        yield _as_row(value, f"entry {number}")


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
    return (value, None) if isinstance(value, dict) else ({}, f"{place} is not a JSON object")
