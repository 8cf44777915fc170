"""Turns labelled rows into the training examples of the wide and the close reader."""

import logging
import random
from collections.abc import Iterator, Set
from typing import NamedTuple

import numpy as np

from hallu_jax.claims.detector import PreparedCase
from hallu_jax.claims.evidence import EvidenceSelector
from hallu_jax.claims.labels import Label
from hallu_jax.claims.rows import Case, read_case, read_spans
from hallu_jax.claims.spans.close_reader import PairEncoder
from hallu_jax.claims.spans.windows import AnswerEncoder, SearchedCase, Window, search_contexts
from hallu_jax.claims.text.lexical import absent_stems
from hallu_jax.claims.text.rewriting import Bounds
from hallu_jax.claims.text.tokens import ABSENT, OVERLAP_KINDS
from hallu_jax.claims.train import LabelledRows
from hallu_jax.io.record import Record
from hallu_jax.training.task import Example

# A token's target for either head. 0 is for tokens that are not the answer's, and for padding.
OUTSIDE_SPANS, INSIDE_SPAN, UNKNOWN = 1, 2, 3
CHUNK_ROWS = 256

logger = logging.getLogger(__name__)


class _Row(NamedTuple):
    """Holds a prepared case and its labelled parts. None means that nobody said where they are."""

    number: int
    case: Case
    spans: list[Bounds] | None  # Hallucinated.
    asides: list[Bounds] | None  # Asserting nothing.


def labelled_windows(rows: LabelledRows, encoder: AnswerEncoder) -> Iterator[Example]:
    """Yields the wide reader's windows of each row, as far as their labels are known."""
    narrowed = 0
    for chunk in rows.chunks(_prepare, CHUNK_ROWS):
        for row, encoded in zip(chunk, encoder.encode([row.case for row in chunk]), strict=True):
            windows, places = encoded.windows, encoded.answer.places
            targets = {"targets": _targets(row.spans, places), "asides": _targets(row.asides, places)}
            if row.spans and INSIDE_SPAN not in targets["targets"]:  # They mark a gap, or part of a token.
                targets["targets"][:] = UNKNOWN
            if UNKNOWN in targets["targets"]:
                narrowed += len(windows) > 1
                windows = [max(windows, key=_absent_tokens)]
            for window in windows:
                placed = {key: np.zeros(len(window.inputs["input_ids"]), np.uint8) for key in targets}
                for key, values in targets.items():
                    placed[key][window.positions] = values[window.answer_tokens]
                yield window.inputs | placed
    if narrowed:
        logger.warning(
            "%s: %d hallucinated rows have no spans and need several windows; each keeps the window "
            "with most words that the context lacks.",
            *(rows.source.name, narrowed),
        )


def labelled_pairs(rows: LabelledRows, encoder: PairEncoder, selector: EvidenceSelector) -> Iterator[Example]:
    """Yields a few of each row's sentences beside their passages, for the close reader. None comes twice."""
    seen, taken = set[int](), set[tuple[str, str]]()
    for chunk in rows.chunks(_prepare, CHUNK_ROWS):
        for row, searched in zip(chunk, search_contexts([row.case for row in chunk], selector), strict=True):
            for index, is_wrong in _sentences(row, searched, taken):
                taken.add((row.case.question, searched.statements[index].text))
                pair = encoder.encode(searched, index)
                if pair and (key := hash(tuple(pair["input_ids"].tolist()))) not in seen:
                    seen.add(key)
                    yield pair | {"label": int(is_wrong)}


def _sentences(row: _Row, searched: SearchedCase, taken: Set[tuple[str, str]]) -> list[tuple[int, bool]]:
    """Returns two of a hallucinated row's wrong sentences, or two of a faithful row's, with their labels.

    Sentences that no row has given yet come first. In `check` the close reader meets the faithful sentences
    that look wrong, so one of the two is the one with most words that the context lacks.
    """
    statements, rng = searched.statements, random.Random(row.number)
    spans = row.spans or ()
    wrong = [i for i, s in enumerate(statements) if any(a < s.end and s.start < b for a, b in spans)]
    if row.spans != [] and not wrong:
        return [(0, True)] if len(statements) == 1 else []
    places = wrong or range(len(statements))
    is_taken = [(row.case.question, each.text) in taken for each in statements]
    order = sorted(rng.sample(places, len(places)), key=is_taken.__getitem__)
    if order and not wrong:
        known = searched.searches[0].index.stems
        order.insert(
            0, min(order, key=lambda i: (is_taken[i], -len(absent_stems(statements[i].text, known))))
        )
    return [(index, bool(wrong)) for index in dict.fromkeys(order)][:2]


def _prepare(record: Record, label: Label) -> _Row:
    prepared = PreparedCase(read_case(record), whole=True)
    spans = None if label.hallucinated and not label.spans else label.spans or ()
    asides = read_spans(Record(record.row, {"spans": record.get("asides")}), prepared.original.claim)
    shift = prepared.offset
    shifted = (
        None if each is None else [(a - shift, b - shift) for a, b in each if b > shift]
        for each in (spans, asides)
    )
    return _Row(record.row, prepared.case, *shifted)


def _targets(spans: list[Bounds] | None, places: np.ndarray) -> np.ndarray:
    targets = np.full(len(places), UNKNOWN if spans is None else OUTSIDE_SPANS)
    for start, end in spans or ():
        targets[(start <= places) & (places < end)] = INSIDE_SPAN
    return targets


def _absent_tokens(window: Window) -> int:
    return int((window.inputs["marks"][window.positions] % OVERLAP_KINDS == ABSENT).sum())
