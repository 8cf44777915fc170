"""The mean over several training runs of one config, scored on the same labels."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from hallu_jax.errors import RunError
from hallu_jax.evaluation.intervals import Interval, Rows, bootstrap_intervals
from hallu_jax.evaluation.metrics import METRICS, Ranking
from hallu_jax.evaluation.outcome import Outcome


@dataclass(frozen=True)
class Runs:
    """Intervals resample groups of labels, not seeds; `each` shows how the seeds differ."""

    outcomes: Sequence[Sequence[Outcome]]
    thresholds: Sequence[float]

    def subset(self, name: str) -> Self:
        return type(self)([[o for o in run if o.subset == name] for run in self.outcomes], self.thresholds)

    def each(self, metric: str) -> list[float]:
        return [ranking.metrics(threshold)[metric] for ranking, threshold in self._rankings()]

    def mean(self, minus: Self | None = None) -> dict[str, Interval]:
        """With `minus`, the paired difference of the two means."""
        runs = [*self.outcomes, *(minus.outcomes if minus else ())]
        if len({tuple((o.row, o.item, o.span, o.hallucinated) for o in run) for run in runs}) > 1:
            raise RunError("the models did not score the same labels")
        terms = [(*run, 1 / len(self.outcomes)) for run in self._rankings()]
        if minus:
            terms += [(*run, -1 / len(minus.outcomes)) for run in minus._rankings()]

        def statistics(rows: Rows) -> dict[str, float]:
            parts = [(ranking.metrics(threshold, rows), weight) for ranking, threshold, weight in terms]
            return {name: float(np.sum([part[name] * weight for part, weight in parts])) for name in METRICS}

        return bootstrap_intervals(statistics, groups=[outcome.group for outcome in runs[0]])

    def _rankings(self) -> list[tuple[Ranking, float]]:
        return [
            (Ranking(labels=[o.hallucinated for o in run], scores=[o.score for o in run]), threshold)
            for run, threshold in zip(self.outcomes, self.thresholds, strict=True)
        ]
