"""Computes metrics of the hallucination class, and their 95% intervals. An undefined metric is NaN.

Labels and predictions are keyword-only: swapped, they give plausible but wrong numbers. Spans are measured
by character, as in RAGTruth (Niu et al. 2024). Rows of one document or instruction are not independent, so
intervals resample whole groups.
"""

import math
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import astuple, dataclass
from statistics import NormalDist
from typing import Any

import numpy as np
from jaxtyping import Int
from numpy.typing import ArrayLike

from hallu_jax.results import Result, Span, Word

METRICS = {
    "balanced_accuracy": "Balanced accuracy",
    "precision": "Precision",
    "recall": "Recall",
    "f1": "F1",
    "macro_f1": "Macro F1",
    "roc_auc": "ROC AUC",
    "average_precision": "Average precision",
}
SPAN_METRICS = {"span_precision": "Span precision", "span_recall": "Span recall", "span_f1": "Span F1"}
TITLES = METRICS | {"false_positive_rate": "Faithful flagged"} | SPAN_METRICS  # All that `evaluate` reports.

RESAMPLES = 1000
Rows = Int[np.ndarray, " N"]


@dataclass(frozen=True, kw_only=True)
class Confusion:
    """Holds a confusion matrix, with hallucinated as the positive class."""

    tp: int
    fp: int
    fn: int
    tn: int

    @property
    def precision(self) -> float:
        return _ratio(self.tp, self.tp + self.fp)

    @property
    def recall(self) -> float:
        return _ratio(self.tp, self.tp + self.fn)

    @property
    def balanced_accuracy(self) -> float:
        return (self.recall + _ratio(self.tn, self.tn + self.fp)) / 2

    @property
    def f1(self) -> float:
        return _ratio(2 * self.tp, 2 * self.tp + self.fp + self.fn)

    @property
    def macro_f1(self) -> float:
        return (self.f1 + _ratio(2 * self.tn, 2 * self.tn + self.fp + self.fn)) / 2


class Ranking:
    """Sorts labelled scores once, so that each of a thousand resamples costs one pass and no sort."""

    def __init__(self, *, labels: ArrayLike, scores: ArrayLike) -> None:
        labels, scores = np.asarray(labels, dtype=bool), np.asarray(scores, dtype=float)
        if labels.ndim != 1 or labels.shape != scores.shape:
            raise ValueError(f"labels have shape {labels.shape} and scores {scores.shape}")
        negated, rank = np.unique(-scores, return_inverse=True)
        self.scores = -negated  # Distinct, highest first.
        self._cells = rank + labels * len(negated)

    def counts(self, rows: Int[np.ndarray, " N"] | None = None) -> Int[np.ndarray, "2 scores"]:
        """Counts how many faithful and how many hallucinated rows have each distinct score."""
        cells = self._cells if rows is None else self._cells[rows]
        return np.bincount(cells, minlength=2 * len(self.scores)).reshape(2, len(self.scores))

    def metrics(self, threshold: float, rows: Int[np.ndarray, " N"] | None = None) -> dict[str, float]:
        """Returns each of `METRICS`, on all rows or on a resample of them."""
        counts = self.counts(rows)
        flagged = np.count_nonzero(self.scores >= threshold)
        (fp, tp), (tn, fn) = counts[:, :flagged].sum(1).tolist(), counts[:, flagged:].sum(1).tolist()
        matrix = Confusion(tp=tp, fp=fp, fn=fn, tn=tn)
        ranked = dict.fromkeys(("roc_auc", "average_precision"), math.nan)
        if tp + fn and fp + tn:
            negatives, positives = counts
            fps, tps = counts.cumsum(1)
            ranked["roc_auc"] = (negatives * (tps - positives / 2)).sum() / ((tp + fn) * (fp + tn))
            ranked["average_precision"] = (positives * tps / np.maximum(tps + fps, 1)).sum() / (tp + fn)
        return {name: float(ranked[name] if name in ranked else getattr(matrix, name)) for name in METRICS}


def confusion(*, labels: ArrayLike, predictions: ArrayLike) -> Confusion:
    labels, predictions = np.asarray(labels, dtype=bool), np.asarray(predictions, dtype=bool)
    if labels.shape != predictions.shape:
        raise ValueError(f"labels have shape {labels.shape} and predictions {predictions.shape}")
    tn, fp, fn, tp = np.bincount((2 * labels + predictions).ravel(), minlength=4).tolist()
    return Confusion(tp=tp, fp=fp, fn=fn, tn=tn)


def balanced_accuracy(*, labels: ArrayLike, predictions: ArrayLike) -> float:
    return confusion(labels=labels, predictions=predictions).balanced_accuracy


def roc_auc(*, labels: ArrayLike, scores: ArrayLike) -> float:
    return all_metrics(labels=labels, scores=scores, threshold=0.5)["roc_auc"]


def all_metrics(*, labels: ArrayLike, scores: ArrayLike, threshold: float) -> dict[str, float]:
    """Returns each of `METRICS`. A score at or above the threshold is flagged."""
    return Ranking(labels=labels, scores=scores).metrics(threshold)


def _ratio(part: int, whole: int) -> float:
    return part / whole if whole else math.nan


@dataclass(frozen=True, kw_only=True)
class Outcome:
    """Holds the score and the label of one claim, word or span."""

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
    """Holds the results and outcomes of a labelled file. Error rows have a result and no outcome."""

    results: Sequence[Result]
    outcomes: Sequence[Outcome]

    def arrays(self) -> dict[str, list[Any]]:
        """Returns the `labels` and `scores` of the outcomes, as the metrics take them."""
        return {
            "labels": [each.hallucinated for each in self.outcomes],
            "scores": [each.score for each in self.outcomes],
        }


def flagged_spans(text: str, words: Iterable[Word]) -> list[tuple[int, int]]:
    """Returns the flagged words, joined where only white space and punctuation part them."""
    spans: list[tuple[int, int]] = []
    for start, end in sorted((word.start, word.end) for word in words if word.hallucinated):
        if spans and not any(map(str.isalnum, text[spans[-1][1] : start])):
            spans[-1] = (spans[-1][0], max(spans[-1][1], end))
        else:
            spans.append((start, end))
    return spans


def character_confusion(
    length: int, *, labelled: Iterable[tuple[int, int]], flagged: Iterable[tuple[int, int]]
) -> Confusion:
    """Returns the confusion matrix over the characters of one text. Spans may overlap."""
    labels, predictions = masks = np.zeros((2, length), bool)
    for mask, spans in zip(masks, (labelled, flagged), strict=True):
        for start, end in spans:
            mask[start:end] = True
    return confusion(labels=labels, predictions=predictions)


@dataclass(frozen=True)
class Interval:
    """Holds an estimate and its bounds; NaN where undefined."""

    value: float
    low: float = math.nan
    high: float = math.nan

    def __format__(self, spec: str) -> str:
        spec = spec or ".3f"
        if math.isnan(self.value):
            return "undefined"
        bounds = "" if math.isnan(self.low) else f" [{self.low:{spec}}, {self.high:{spec}}]"
        return f"{self.value:{spec}}{bounds}"

    def __str__(self) -> str:
        return format(self)


def in_percent(share: Interval) -> Interval:
    return Interval(*(100 * value for value in astuple(share)))


def bootstrap_interval(statistic: Callable[[Rows], float], *, groups: Iterable[Hashable]) -> Interval:
    """Returns the percentile interval of a statistic, which is given row numbers, some of them repeated.

    `groups` names each row's group; pass `range(n)` for independent rows.
    """
    return bootstrap_intervals(lambda rows: {"": statistic(rows)}, groups=groups)[""]


def bootstrap_intervals(
    statistics: Callable[[Rows], Mapping[str, float]],
    *,
    groups: Iterable[Hashable],
    resamples: int = RESAMPLES,
) -> dict[str, Interval]:
    """Returns a `bootstrap_interval` for each of several statistics on the same seeded resamples."""
    group_of, count = _number(groups)
    rows = np.arange(len(group_of))
    random = np.random.default_rng(0)
    draws = []
    for _ in range(resamples if count > 1 else 0):
        times_drawn = np.bincount(random.integers(count, size=count), minlength=count)
        draws.append(statistics(np.repeat(rows, times_drawn[group_of])))
    intervals = {}
    for name, value in statistics(rows).items():
        defined = [draw[name] for draw in draws if not math.isnan(draw[name])]
        bounds = np.percentile(defined, [2.5, 97.5]).tolist() if defined else []
        intervals[name] = Interval(float(value), *bounds)
    return intervals


def metric_intervals(
    *, labels: ArrayLike, scores: ArrayLike, threshold: float, groups: Iterable[Hashable]
) -> dict[str, Interval]:
    """Returns each of `METRICS` with its interval."""
    ranking = Ranking(labels=labels, scores=scores)
    return bootstrap_intervals(lambda rows: ranking.metrics(threshold, rows), groups=groups)


def rate_interval(*, flags: ArrayLike, groups: Iterable[Hashable]) -> Interval:
    """Returns the share of true flags, with Wilson's interval for the effective sample size of the groups.

    A bootstrap would claim certainty for 0 of 5, which is common in a table by column.
    """
    flags = np.asarray(flags, dtype=float)
    if not len(flags):
        return Interval(math.nan)
    group_of, count = _number(groups)
    rate = float(flags.mean())
    spread = (np.bincount(group_of, flags - rate) ** 2).sum() / len(flags) ** 2
    size = float(count)
    if count > 1 and spread > 0:
        size = min(len(flags), max(count, rate * (1 - rate) / spread * (count - 1) / count))
    pull = NormalDist().inv_cdf(0.975) ** 2 / size
    centre = (rate + pull / 2) / (1 + pull)
    half = math.sqrt(pull * rate * (1 - rate) + pull**2 / 4) / (1 + pull)
    return Interval(rate, max(0.0, centre - half), min(1.0, centre + half))


def _number(groups: Iterable[Hashable]) -> tuple[Rows, int]:
    numbers: dict[Hashable, int] = {}
    return np.array([numbers.setdefault(group, len(numbers)) for group in groups], dtype=int), len(numbers)
