"""From labelled rows to the classifier's training examples."""

import itertools
import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from hallu_jax.claims.findings import PreparedCase
from hallu_jax.claims.gaze.pairs import PairFinder, Window, WindowEncoder
from hallu_jax.claims.labels import read_label
from hallu_jax.claims.rows import Case, claim_text, read_case
from hallu_jax.errors import HalluError, RowError
from hallu_jax.io.cells import is_missing, spelled_value
from hallu_jax.io.record import Record
from hallu_jax.training.sources import Source
from hallu_jax.training.task import Example

EVIDENCE = "evidence"
CLASSES = ("faithful", "hallucinated")
CHUNK_ROWS = 512

logger = logging.getLogger(__name__)


class _Row(NamedTuple):
    """A usable row of the source."""

    number: int
    case: Case  # As `check` gives it to the classifier.
    has_evidence: bool  # The case's context is then the row's own evidence.
    label: str


@dataclass
class LabelledPairs:
    """Iterating, once, gives one example for each row of the source."""

    source: Source
    finder: PairFinder
    encoder: WindowEncoder
    hallucinated_label: str | None
    skip_bad_rows: bool
    _kept: Counter[str] = field(default_factory=Counter)  # By label.
    _skipped: Counter[str] = field(default_factory=Counter)
    _reasons: Counter[str] = field(default_factory=Counter)

    def __iter__(self) -> Iterator[Example]:
        rows, windowed = self._rows(), 0
        while chunk := list(itertools.islice(rows, CHUNK_ROWS)):
            for row, evidence in zip(chunk, self._evidence(chunk), strict=True):
                try:
                    windows = self.encoder.pair(evidence, row.case.claim)
                except RowError as error:
                    self._refuse(row.number, error)
                    self._skip(row.label, "the claim is too long for model.max_length")
                    continue
                self._kept[row.label] += 1
                windowed += len(windows) > 1
                yield {**max(windows, key=_shared_pieces).tokens, "label": CLASSES.index(row.label)}
        self._report(windowed)

    def _rows(self) -> Iterator[_Row]:
        for record in self.source:
            label = "unlabelled"
            try:
                label = self._label(record)
                given = _with_evidence(record)
                prepared = PreparedCase(given or read_case(record), whole=False)
            except RowError as error:
                self._refuse(record.row, error)
                self._skip(label, str(error))
                continue
            if prepared.has_claim and prepared.has_context:
                yield _Row(record.row, prepared.case, given is not None, label)
            else:
                self._skip(label, "it asserts nothing or has no context, so `check` would not run the model")

    def _label(self, record: Record) -> str:
        if record.error:
            raise RowError(record.error)
        try:
            return CLASSES[read_label(record, self.hallucinated_label).hallucinated]
        except HalluError as error:
            message = str(error).replace("--hallucinated-label", "--config.data.hallucinated_label")
            raise type(error)(message) from error

    def _evidence(self, rows: Sequence[_Row]) -> Iterator[str]:
        """The label is of the whole claim, so the evidence of its sentences is joined."""
        found = iter(self.finder.find([row.case for row in rows if not row.has_evidence]))
        for row in rows:
            texts = [row.case.context] if row.has_evidence else [pair.evidence.text for pair in next(found)]
            yield " ".join(dict.fromkeys(texts))

    def _refuse(self, row: int, error: RowError) -> None:
        if not self.skip_bad_rows:
            raise HalluError(
                f"{self.source.name}, row {row} (from 0): {error}; "
                "--config.data.skip_bad_rows=true leaves such rows out"
            ) from error

    def _skip(self, label: str, reason: str) -> None:
        self._skipped[label] += 1
        self._reasons[reason] += 1

    def _report(self, windowed: int) -> None:
        name, kept, skipped = self.source.name, self._kept, self._skipped
        if skipped:
            shares = ", ".join(f"{n} of {n + kept[label]} {label}" for label, n in sorted(skipped.items()))
            reasons = "; ".join(f"{count}: {reason}" for reason, count in self._reasons.most_common(5))
            logger.warning("%s: left out %d rows: %s (%s).", name, skipped.total(), shares, reasons)
        if windowed:
            logger.warning(
                "%s: %d of %d pairs exceed model.max_length; each keeps the window of its evidence "
                "that has most of the claim.",
                *(name, windowed, kept.total()),
            )
        if not kept:
            raise HalluError(f"{name} has no usable rows")
        if len(kept) == 1:  # With a misspelt data.hallucinated_label, every label is read as faithful.
            logger.warning("%s: every row is %s; check its labels and data.hallucinated_label.", name, *kept)


def _with_evidence(record: Record) -> Case | None:
    evidence = record.get(EVIDENCE)
    sentences = spelled_value(evidence)
    if isinstance(sentences, list) and all(isinstance(sentence, str) for sentence in sentences):
        evidence = " ".join(sentences)
    if is_missing(evidence):
        return None
    try:
        return read_case(Record(record.row, {"claim": claim_text(record), "context": evidence}))
    except RowError as error:
        raise RowError(str(error).replace("the context", "the evidence")) from error


def _shared_pieces(window: Window) -> int:
    return int(np.isin(window.input_ids[window.in_second], window.input_ids[window.in_first]).sum())
