"""Cells that hold lists and mappings, as such or spelt as text."""

import ast
import contextlib
import itertools
import json
from collections.abc import Iterator, Mapping
from typing import Any

from hallu_jax.io.limits import MAX_DEPTH


def spelled_value(cell: Any) -> Any:
    """The list or mapping that a cell spells as JSON or as Python does; anything else as it is."""
    if isinstance(cell, str) and cell.lstrip().startswith(("[", "(", "{")):
        for parse in (json.loads, ast.literal_eval):
            with contextlib.suppress(ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
                if isinstance(value := parse(cell.strip()), list | tuple | dict):
                    return cell if is_too_deep(value) else value
    return cell


def unwrapped(value: Any) -> Any:
    """Returns the fields of an object that LangChain's `dumpd` wrote, and any other value as it is."""
    is_dumped = isinstance(value, Mapping) and "lc" in value and isinstance(value.get("kwargs"), Mapping)
    return value["kwargs"] if is_dumped else value


def is_missing(value: Any) -> bool:
    """Whether it is an empty cell, which pandas gives as NaN."""
    return value is None or (isinstance(value, str | float) and (value != value or not str(value).strip()))


def is_too_deep(value: Any) -> bool:
    return not isinstance(value, str) and any(itertools.islice(_levels(value), MAX_DEPTH + 1, None))


def texts_in(value: Any) -> set[str]:
    levels = itertools.islice(_levels(value), MAX_DEPTH)
    return {item for level in levels for item in level if isinstance(item, str)}


def _levels(value: Any) -> Iterator[list[Any]]:
    """The value, its items, their items and so on, with no recursion."""
    level = [value]
    while level:
        yield level
        # By identity, or a list that holds itself twice would double at each level.
        nested = {id(each): each for each in level if isinstance(each, list | tuple | Mapping)}.values()
        level = [item for each in nested for item in (each.values() if isinstance(each, Mapping) else each)]
