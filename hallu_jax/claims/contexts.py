"""Reads a context as tools store it: a list of passages, a cell that spells one, or a record."""

import ast
import contextlib
import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

from hallu_jax.errors import RowError
from hallu_jax.io.record import as_python, is_missing, spelled_value, unwrapped

PASSAGE_KEYS = ("page_content", "text", "content")
_METADATA_KEYS = ("metadata", "meta")  # LangChain's and LlamaIndex's, and Haystack's.

# What a vector store keeps for itself. No answer rests on it, and it would crowd out the text.
_STORE_KEY = re.compile(r"_.*|(.*_)?(embedding|vector)s?", re.IGNORECASE)
_RANKING_KEY = re.compile(r".*(score|similarity|distance)", re.IGNORECASE)
_OPAQUE = re.compile(r"[0-9a-fA-F-]{32,}|(data:[^,]*,)?[\w+/=-]{200,}", re.ASCII)  # Hashes, UUIDs, base64.
_SHORTEST_VECTOR = 64

_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_NUMPY_STRINGS = re.compile(rf"\s*\[(?:(?:{_QUOTED})\s*)++\]\s*", re.DOTALL)
_SOURCE = re.compile(r"\Adeepeval_source=.*?,deepeval_context=")
_BAR = re.compile(r"(?<! )\||\|(?! )")  # With a space on both sides, it is text: "Home | About".
_TABLE_RULE = re.compile(r"(?=.*-)(?=.*\|)[\s|:-]+")


def passage_texts(context: Any) -> tuple[str, ...] | None:
    """Returns the passages of a list, or of a cell that spells one; None for any other context."""
    items = _spelled_list(context) if isinstance(context, str) else as_python(context)
    if not isinstance(items, list | tuple):
        return None
    texts = [_passage_text(item) for item in items]
    if items and all(text is None for text in texts):
        return None
    return tuple(as_json(item) if text is None else text for item, text in zip(items, texts, strict=True))


def as_json(value: Any) -> str:
    try:
        return json.dumps(value, ensure_ascii=False, default=_serialisable)
    except (RecursionError, TypeError, ValueError) as error:
        raise RowError(f"the context cannot be read as a record: {error}") from error


def _serialisable(value: Any) -> Any:
    if isinstance(value, Mapping):
        return dict(value)
    return str(value) if (plain := as_python(value)) is value else plain


def with_keys(text: str, keys: Mapping[str, Any]) -> str:
    """Returns a passage's text, then its other keys as a line of JSON: offsets into the text still hold."""
    facts = _facts({key: each for key, each in keys.items() if not (isinstance(each, str) and each == text)})
    return f"{text}\n{as_json(facts)}" if facts else text


def _passage_text(item: Any) -> str | None:
    if isinstance(item, str):
        return item
    if is_missing(item):
        return ""
    if not isinstance(item := unwrapped(item), Mapping):
        names = (*PASSAGE_KEYS, "title", *_METADATA_KEYS)
        item = {name: getattr(item, name) for name in names if hasattr(item, name)}
    text = next((item[key] for key in PASSAGE_KEYS if isinstance(item.get(key), str)), None)
    return None if text is None else with_keys(text, item)


def _facts(keys: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the keys that say something about a passage, with those of its metadata beside them."""
    facts: dict[str, Any] = {}
    for key, stored in keys.items():
        value = as_python(stored)
        if isinstance(value, Mapping):
            value = _facts(value)
        if key in _METADATA_KEYS and isinstance(value, dict) and value.keys().isdisjoint(keys):
            facts |= value
        elif not _is_bookkeeping(str(key), value):
            facts[key] = value
    return facts


def _is_bookkeeping(key: str, value: Any) -> bool:
    if is_missing(value) or _STORE_KEY.fullmatch(key):
        return True
    if isinstance(value, str):
        return bool(_OPAQUE.fullmatch(value)) or (key == "type" and value in ("Document", "text"))
    if isinstance(value, float):  # A review's score of 4.5 is a fact, and a retriever's of 0.83 is not.
        return bool(_RANKING_KEY.fullmatch(key)) and (abs(value) < 1 or value != round(value, 2))
    if isinstance(value, list | tuple) and len(value) >= _SHORTEST_VECTOR:
        return all(isinstance(each, float) for each in value)
    return isinstance(value, bytes) or (isinstance(value, list | tuple | dict) and not value)


def _spelled_list(cell: str) -> Any:
    with contextlib.suppress(ValueError, SyntaxError, MemoryError, RecursionError):
        # NumPy prints no commas, so Python would read the strings as one.
        if _NUMPY_STRINGS.fullmatch(cell) and len(quoted := re.findall(_QUOTED, cell, re.DOTALL)) > 1:
            return [ast.literal_eval(text) for text in quoted]
        if cell.lstrip().startswith("[Document("):  # LangChain's, as Python prints them.
            printed = ast.parse(cell.strip(), mode="eval").body
            documents = [_printed(each) for each in getattr(printed, "elts", ())]
            return documents if documents and None not in map(_passage_text, documents) else cell
    return spelled_value(cell) if cell.lstrip().startswith("[") else cell


def _printed(node: ast.expr) -> Any:
    """Returns the value that Python printed so. What is no literal, such as a date, stays as printed."""
    if isinstance(node, ast.Call) and node.keywords and not node.args:
        return {each.arg: _printed(each.value) for each in node.keywords}
    if isinstance(node, ast.Dict):
        pairs = zip(node.keys, node.values, strict=True)
        return {str(key and _printed(key)): _printed(value) for key, value in pairs}
    try:
        return ast.literal_eval(node)
    except (TypeError, ValueError):
        return ast.unparse(node)


def saved_passages(context: Any) -> Any:
    """Returns the passages of a DeepEval file, which joins them by bars that it does not escape."""
    if is_missing(context):
        return context
    if (passages := passage_texts(context)) is not None:
        return [_SOURCE.sub("", passage) for passage in passages]
    if not isinstance(context, str) or spelled_value(context) is not context:
        return context
    in_tables = set(_table_bars(context))
    bars = [bar.start() for bar in _BAR.finditer(context) if bar.start() not in in_tables]
    bounds = zip([-1, *bars], [*bars, len(context)], strict=True)
    parts = [_SOURCE.sub("", context[before + 1 : end]) for before, end in bounds]
    return parts if bars else parts[0]


def _table_bars(text: str) -> Iterator[int]:
    """Yields the offsets of the bars that belong to Markdown tables, whose rules give their number."""
    above: list[int] = []
    width = 0
    for line in re.finditer(r"(?m)^.*$", text):
        bars = [line.start() + bar.start() for bar in re.finditer(r"\|", line[0])]
        if not width and _TABLE_RULE.fullmatch(line[0]):
            width = len(bars)
            yield from above[-width:]
        if len(bars) >= width:
            yield from bars[:width]
        above, width = bars, width if len(bars) == width else 0
