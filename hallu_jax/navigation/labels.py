"""Reads which spans of an instruction are labelled, and which of them are hallucinations."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from hallu_jax.errors import RowError
from hallu_jax.evaluation.labels import parse_label
from hallu_jax.io.record import spelled_value
from hallu_jax.navigation.rows import MARKED_LIST, Instruction, Item, as_list, is_given
from hallu_jax.results import Span

_WORD_LABEL = re.compile(r"\(\s*(-?\d+(?:\.\d*)?)\s*\)")
_TOKEN_RANGE = re.compile(r"(\d{1,9})(?:-(\d{1,9}))?")


@dataclass(frozen=True)
class LabelledInstruction:
    """An instruction with the labels of its spans, or with one label for the whole of it."""

    instruction: Instruction  # With the labelled spans, if the labels are of spans.
    hallucinated: tuple[bool, ...]
    of_spans: bool
    subset: str | None = None  # Where the file names one, in place of the word's type.


def read_labels(item: Item, instruction: Instruction, hallucinated_label: str | None) -> LabelledInstruction:
    """Reads a row's labels. `hallucinated_label` applies to our formats; the authors' say 1 for correct."""
    record = item.record
    if item.field == MARKED_LIST:
        label = _is_wrong(_parallel_entry(item, "labels"))
        subset = _parallel_entry(item, "perturb_types") if is_given(record.get("perturb_types")) else None
        return LabelledInstruction(
            instruction, (label,), instruction.marked, None if subset is None else str(subset)
        )
    for name, read in (("labeled_instr", word_labels), ("id2label", span_labels)):
        if is_given(record.get(name)):
            if instruction.marked or item.index is not None:
                raise RowError(f"`{name}` needs one instruction without markers, in `original_instr`")
            pairs = read(record.get(name), instruction.text)
            if not pairs:
                raise RowError(f"`{name}` labels nothing")
            spans, labels = zip(*pairs, strict=True)
            return LabelledInstruction(instruction.with_spans(spans), labels, of_spans=True)
    return _own_labels(item, instruction, hallucinated_label)


def word_labels(labelled: Any, text: str) -> list[tuple[Span, bool]]:
    """Locates the labels of the paper's `turn right (-1) .` in `text`, which differs from it in spacing."""
    *pieces, rest = _WORD_LABEL.split(str(labelled))
    offsets = [offset for offset, character in enumerate(text) if not character.isspace()]
    if "".join("".join([*pieces[::2], rest]).split()).lower() != "".join(text.split()).lower():
        raise RowError("`labeled_instr` is not the instruction with labels added")
    found, seen = [], 0
    for before, label in zip(pieces[::2], pieces[1::2], strict=True):
        words = before.split()
        seen += sum(map(len, words))
        if not words or seen > len(offsets):
            raise RowError(f"in `labeled_instr`, the label ({label}) follows no word")
        start, end = offsets[seen - len(words[-1])], offsets[seen - 1] + 1
        found.append((Span(start, end, text[start:end]), _is_wrong(label)))
    return found


def span_labels(labels: Any, text: str) -> list[tuple[Span, bool]]:
    """Reads HEAR's `{"5-6": -1}`: inclusive ranges of space-separated tokens, counted from 0."""
    labels = spelled_value(labels)
    if not isinstance(labels, Mapping):
        raise RowError('`id2label` must map token ranges to labels, as in {"5-6": 1}')
    tokens = [match.span() for match in re.finditer(r"\S+", text)]
    found = []
    for key, label in labels.items():
        if label is None:  # Parquet gives every row the keys of all the others.
            continue
        match = _TOKEN_RANGE.fullmatch(str(key).strip())
        first, last = (int(match[1]), int(match[2] or match[1])) if match else (-1, -1)
        if not 0 <= first <= last < len(tokens):
            raise RowError(f"`id2label` names tokens {key!r}, but the instruction has 0 to {len(tokens) - 1}")
        start, end = tokens[first][0], tokens[last][1]
        found.append((Span(start, end, text[start:end]), _is_wrong(label)))
    return sorted(found, key=lambda pair: (pair[0].start, pair[0].end))


def _own_labels(item: Item, instruction: Instruction, hallucinated_label: str | None) -> LabelledInstruction:
    record = item.record
    if is_given(record.get("labels")):
        values = as_list(record.get("labels")) if item.index is None else [_parallel_entry(item, "labels")]
        of_spans = bool(instruction.spans)
        if values is None or len(values) != max(len(instruction.spans), 1):
            raise RowError("`labels` must be a list with one label for each of `spans`")
    elif is_given(record.get("label")):
        values, of_spans = [record.get("label")], len(instruction.spans) == 1
    else:
        raise RowError("the row has no label: give `label`, `labels`, `labeled_instr` or `id2label`")
    return LabelledInstruction(
        instruction, tuple(parse_label(value, hallucinated_label) for value in values), of_spans
    )


def _parallel_entry(item: Item, name: str) -> Any:
    entries = as_list(item.record.get(name))
    instructions = as_list(item.record.get(item.field or "")) or [item.value]
    if entries is None or len(entries) != len(instructions):
        raise RowError(f"`{name}` must be a list with one entry for each of `{item.field}`")
    return entries[item.index or 0]


def _is_wrong(label: Any) -> bool:
    """Returns whether a label is not 1. Intrinsic errors are 0, extrinsic ones -1, and one label is 0.99."""
    try:
        value = float(label)
    except (OverflowError, TypeError, ValueError):
        value = float("nan")
    if not -1 <= value <= 1:
        raise RowError(f"the label {str(label)[:40]!r} is not 1 (correct), 0 or -1")
    return value != 1
