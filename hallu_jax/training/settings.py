"""Reads a setting that was typed on a command line as the type of its default."""

import ast
import difflib
import re
from collections.abc import Iterable
from typing import Any

from pydantic import TypeAdapter

from hallu_jax.errors import HalluError

TYPE_NAMES = {bool: "true or false", int: "a whole number", float: "a number"}
_CLOSE = 0.75  # The share of letters in common from which one key passes for a misspelling of another.


def parse_value(key: str, text: str, default: Any) -> Any:
    if default is None or isinstance(default, str):
        return text
    kind = type(default)
    try:
        return TypeAdapter(kind).validate_python(text if kind in TYPE_NAMES else ast.literal_eval(text))
    except (ValueError, SyntaxError) as error:
        expected = TYPE_NAMES.get(kind, f"a value such as {default!r}")
        raise HalluError(f"{key} must be {expected}, not '{text}'") from error


def unknown_key(key: str, known: Iterable[str], what: str) -> HalluError:
    """Returns the error for a misspelt or misplaced key, naming the nearest real one if that is close."""
    known = list(known)

    def likeness(candidate: str) -> float:
        spellings = (candidate, re.split("[./]", candidate)[-1])
        ratio = max(difflib.SequenceMatcher(None, key.lower(), spelling).ratio() for spelling in spellings)
        return max(ratio, _CLOSE) if f"_{key}_" in f"_{candidate}_" else ratio

    if not known:
        return HalluError(f"'{key}' is not {what}; it has none")
    nearest = max(known, key=likeness)
    advice = f"; the nearest is '{nearest}'" if likeness(nearest) >= _CLOSE else ""
    return HalluError(f"'{key}' is not {what}{advice}")
