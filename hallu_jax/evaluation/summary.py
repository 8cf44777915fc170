"""Computes a model's figures on a labelled file, and the mean over several runs, such as seeds."""

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from hallu_jax.errors import RunError
from hallu_jax.evaluation.metrics import (
    SPAN_METRICS,
    TITLES,
    Confusion,
    Interval,
    LabelledResults,
    Outcome,
    Ranking,
    Rows,
    bootstrap_intervals,
    confusion,
)

_NO_CHARACTERS = Confusion(tp=0, fp=0, fn=0, tn=0)


@dataclass(frozen=True, kw_only=True)
class Figures:
    """Holds the metrics of one set of labels, with their intervals."""

    count: int
    hallucinated: int  # By the labels.
    groups: int
    with_spans: int  # The labels that the span metrics rest on.
    confusion: Confusion
    metrics: dict[str, Interval]
    flag_everything: dict[str, Interval]

    def undefined_note(self) -> str | None:
        """Returns a sentence that says which metrics are undefined and why, if any are."""
        names = [name for name, interval in self.metrics.items() if math.isnan(interval.value)]
        if not names:
            return None
        one_class = {0: "every label is faithful", self.count: "every label is hallucinated"}
        cause = "nothing is flagged"
        if SPAN_METRICS.keys() >= set(names):
            cause = "no span is labelled" if "span_recall" in names else "no word is flagged"
        titles = ", ".join(TITLES[name] for name in names)
        return f"Undefined because {one_class.get(self.hallucinated, cause)}: {titles}."


@dataclass(frozen=True, kw_only=True)
class Evaluation:
    """Holds one model's figures on a labelled file, overall and by subset."""

    model: str
    threshold: float
    threshold_origin: str
    judged: LabelledResults
    overall: Figures
    subsets: dict[str, Figures]

    @property
    def error_rows(self) -> int:
        return sum(result.status == "error" for result in self.judged.results)

    def is_right(self, outcome: Outcome) -> bool:
        return (outcome.score >= self.threshold) == outcome.hallucinated


def summarise(judged: LabelledResults, *, model: str, threshold: float, threshold_origin: str) -> Evaluation:
    names = sorted({outcome.subset for outcome in judged.outcomes if outcome.subset is not None})
    return Evaluation(
        model=model,
        threshold=threshold,
        threshold_origin=threshold_origin,
        judged=judged,
        overall=_figures(judged.outcomes, threshold),
        subsets={
            name: _figures([o for o in judged.outcomes if o.subset == name], threshold) for name in names
        },
    )


def _figures(outcomes: Sequence[Outcome], threshold: float) -> Figures:
    labels = np.array([outcome.hallucinated for outcome in outcomes])
    scores = np.array([outcome.score for outcome in outcomes])
    return Figures(
        count=len(outcomes),
        hallucinated=int(labels.sum()),
        groups=len({outcome.group for outcome in outcomes}),
        with_spans=sum(outcome.characters is not None for outcome in outcomes),
        confusion=confusion(labels=labels, predictions=scores >= threshold),
        metrics=Runs([outcomes], [threshold]).mean(),
        flag_everything=Runs([[flagged_whole(outcome) for outcome in outcomes]], [threshold]).mean(),
    )


def flagged_whole(outcome: Outcome) -> Outcome:
    if counts := outcome.characters:
        counts = Confusion(tp=counts.tp + counts.fn, fp=counts.fp + counts.tn, fn=0, tn=0)
    return replace(outcome, score=1.0, characters=counts)


@dataclass(frozen=True)
class Runs:
    """Holds the outcomes of several runs on the same labels.

    Intervals resample groups of labels, not seeds; `each` shows how the seeds differ.
    """

    outcomes: Sequence[Sequence[Outcome]]
    thresholds: Sequence[float]

    def subset(self, name: str) -> Self:
        return type(self)([[o for o in run if o.subset == name] for run in self.outcomes], self.thresholds)

    def each(self, metric: str) -> list[float]:
        return [metrics(np.arange(len(self.outcomes[0])))[metric] for metrics in self._metrics()]

    def mean(self, minus: Self | None = None) -> dict[str, Interval]:
        """Returns each metric's mean over the runs or, with `minus`, the paired difference of two means."""
        runs = [*self.outcomes, *(minus.outcomes if minus else ())]
        if len({tuple(map(_key, run)) for run in runs}) > 1:
            raise RunError("the models did not score the same labels")
        terms = [(metrics, 1 / len(self.outcomes)) for metrics in self._metrics()]
        if minus:
            terms += [(metrics, -1 / len(minus.outcomes)) for metrics in minus._metrics()]

        def statistics(rows: Rows) -> dict[str, float]:
            parts = [(metrics(rows), weight) for metrics, weight in terms]
            return {name: sum(part[name] * weight for part, weight in parts) for name in parts[0][0]}

        return bootstrap_intervals(statistics, groups=[outcome.group for outcome in runs[0]])

    def _metrics(self) -> list[Callable[[Rows], dict[str, float]]]:
        return [_metrics(*run) for run in zip(self.outcomes, self.thresholds, strict=True)]


def common_outcomes(runs: Sequence[Sequence[Outcome]]) -> list[list[Outcome]]:
    """Returns each run's outcomes on the labels that all of them scored."""
    common = set.intersection(*({*map(_key, run)} for run in runs))
    if not common:
        raise RunError("no labelled row was scored by all the models")
    return [[outcome for outcome in run if _key(outcome) in common] for run in runs]


def _key(outcome: Outcome) -> Hashable:
    return outcome.row, outcome.item, outcome.span, outcome.hallucinated


def _metrics(outcomes: Sequence[Outcome], threshold: float) -> Callable[[Rows], dict[str, float]]:
    """Returns a function from a resample of rows to the metrics.

    Those of spans are among them only if some spans are labelled.
    """
    labels, scores = np.array([o.hallucinated for o in outcomes], bool), np.array([o.score for o in outcomes])
    ranking = Ranking(labels=labels, scores=scores)
    counts = np.array([(c.tp, c.fp, c.fn) for c in (o.characters or _NO_CHARACTERS for o in outcomes)])
    has_spans = any(outcome.characters for outcome in outcomes)

    def metrics(rows: Rows) -> dict[str, float]:
        flags = scores[rows][~labels[rows]] >= threshold
        values = ranking.metrics(threshold, rows)
        values["false_positive_rate"] = float(flags.mean()) if len(flags) else np.nan
        if has_spans:
            tp, fp, fn = counts[rows].sum(axis=0).tolist()
            spans = Confusion(tp=tp, fp=fp, fn=fn, tn=0)
            values |= {"span_precision": spans.precision, "span_recall": spans.recall, "span_f1": spans.f1}
        return values

    return metrics
