"""Holds the model-written, model-labelled answers that the package holds. README.md describes each file."""

import hashlib
import itertools
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

FOLDER = Path(__file__).parent

Row = Mapping[str, Any]


def read_items(name: str) -> list[Row]:
    return [json.loads(line) for line in (FOLDER / f"{name}.jsonl").read_bytes().splitlines()]


def labelled_answers(item: Row) -> Iterator[Row]:
    """Yields an item's faithful answer, and the answer that each of its edits gives, as labelled rows."""
    answer, asides = item["answer"], item.get("asides")
    shared = {"context": item["context"], "question": item["question"], "group": item["brief"]}
    yield shared | {"claim": answer, "label": "supported", "spans": [], "asides": _places(answer, asides)}
    for old, new in item["right"]:  # It may add a courtesy, so its asides are not known.
        yield shared | {"claim": answer.replace(old, new), "label": "supported", "spans": []}
    for old, new in item["wrong"]:
        claim, (start, end) = answer.replace(old, new), (answer.index(old) + n for n in _changed(old, new))
        places = _places(claim, asides)
        untouched = places and [(first, last) for first, last in places if last <= start or end <= first]
        yield shared | {"claim": claim, "label": "hallucinated", "spans": [(start, end)], "asides": untouched}


def with_our_labels(rows: Iterable[Row]) -> Iterator[Row]:
    """Yields those of a publisher's unlabelled answers for which the package holds spans, with them."""
    spans = {item["digest"]: item["spans"] for item in read_items("labels")}
    for row in rows:
        if (found := spans.get(digest(row))) is not None:
            yield {**row, "label": "hallucinated" if found else "supported", "spans": found}


def digest(row: Row) -> str:
    """Returns the name of an answer among the labels, which hold none of its text."""
    return hashlib.sha256(f"{row.get('question') or ''}\n{row['claim'].strip()}".encode()).hexdigest()[:16]


def _places(claim: str, parts: list[str] | None) -> list[tuple[int, int]] | None:
    if parts is None:
        return None
    return [(claim.index(part), claim.index(part) + len(part)) for part in parts if part in claim]


def _changed(old: str, new: str) -> tuple[int, int]:
    """Returns the bounds of what `new` changes, in whole words; all of it, if it only leaves words out."""
    before, after = (re.findall(r"\w+(?:[.,:']\w+)*|\W", text) for text in (old, new))
    head = _common_length(before, after)
    tail = _common_length(before[head:][::-1], after[head:][::-1])
    start, changed = len("".join(after[:head])), "".join(after[head : len(after) - tail])
    if not changed.strip(" \n.,;*"):
        return 0, len(new)
    return start + len(changed) - len(changed.lstrip()), start + len(changed.rstrip())


def _common_length(first: list[str], second: list[str]) -> int:
    return len(list(itertools.takewhile(lambda pair: pair[0] == pair[1], zip(first, second, strict=False))))
