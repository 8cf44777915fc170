"""Scores beside their labels: what metrics and thresholds are computed from."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from hallu_jax.evaluation.metrics import Confusion
from hallu_jax.results import Result, Span


@dataclass(frozen=True, kw_only=True)
class Outcome:
    """One labelled claim, word or span."""

    row: int
    item: int | None = None
    span: Span | None = None  # Which part of the row was labelled; None for the whole of it.
    score: float  # p_hallucinated.
    hallucinated: bool  # The label.
    group: str  # Intervals resample whole groups: a document or an instruction.
    subset: str | None = None  # Metrics are also reported for each subset, such as a word type.
    characters: Confusion | None = None  # Flagged against labelled ones, if the labels say which are wrong.


@dataclass(frozen=True)
class LabelledResults:
    """A labelled file, scored. Error rows have a result and no outcome."""

    results: Sequence[Result]
    outcomes: Sequence[Outcome]

    def arrays(self) -> dict[str, list[Any]]:
        """Returns the `labels` and `scores` of the outcomes, as the metrics take them."""
        return {
            "labels": [each.hallucinated for each in self.outcomes],
            "scores": [each.score for each in self.outcomes],
        }
