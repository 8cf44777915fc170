"""Fits a threshold on development labels."""

from typing import Literal

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import logit

from hallu_jax.errors import HalluError
from hallu_jax.evaluation.logistic import fit_logistic
from hallu_jax.evaluation.metrics import LabelledResults, Ranking, roc_auc
from hallu_jax.io.model_folder import Threshold

ThresholdMetric = Literal["balanced_accuracy", "f1"]


class NoSeparation(HalluError):
    """The scores do not separate the labels, so no threshold on them is worth keeping."""


def check_separation(threshold: float, *, labels: ArrayLike, scores: ArrayLike) -> None:
    """Raises `NoSeparation` if the scores rank no better than chance, or the threshold flags them all."""
    if not (auc := roc_auc(labels=labels, scores=scores)) > 0.5:
        hint = "; are the labels inverted?" if auc < 0.5 else ""
        raise NoSeparation(f"the scores do not separate the labels (their AUC is {auc:.2f}){hint}")
    if threshold <= np.min(scores):
        raise NoSeparation("the scores do not separate the labels (no threshold beats flagging everything)")


def threshold_origin(stored: Threshold | None) -> str:
    if stored is None:
        return "a default, as the model has none; `hallu-jax calibrate` fits one"
    return f"the model's own: {stored.origin}"


def best_threshold(judged: LabelledResults, metric: ThresholdMetric) -> float:
    return fit_threshold(**judged.arrays(), metric=metric)


def fit_threshold(*, labels: ArrayLike, scores: ArrayLike, metric: ThresholdMetric) -> float:
    """Returns the best threshold for scores from 0 to 1, midway between two neighbouring scores.

    Of equally good ones it takes that in the widest gap, which rounding is least likely to cross.
    """
    ranking = Ranking(labels=labels, scores=scores)
    counts = ranking.counts()
    faithful, hallucinated = counts.sum(1)
    if not (faithful and hallucinated):
        raise HalluError(
            "a threshold needs both hallucinated and faithful labels; "
            f"there are {hallucinated} hallucinated and {faithful} faithful"
        )
    fp, tp = counts.cumsum(1)
    quality = {
        "balanced_accuracy": tp * faithful - fp * hallucinated,  # Scaled to integers, so ties are exact.
        "f1": 2 * tp / (tp + fp + hallucinated),
    }[metric]
    upper = ranking.scores
    lower = np.append(upper[1:], min(0.0, upper[-1]))
    best = np.lexsort((upper - lower, quality))[-1]
    middle = (upper[best] + lower[best]) / 2
    return float(middle if middle > lower[best] else upper[best])  # Adjacent floats have no middle.


def smoothed_f1_threshold(*, labels: ArrayLike, scores: ArrayLike) -> float:
    """Returns the best threshold for F1, with each label replaced by its probability on a logistic curve.

    With a few hundred labels, the plain best threshold hangs on a handful of them.
    """
    values = np.asarray(scores, float)
    log_odds = {"score": logit(np.clip(values, 1e-9, 1 - 1e-9))}
    expected = fit_logistic(log_odds, labels).probability(log_odds)
    upper, places = np.unique(-values, return_inverse=True)
    upper, hits, flagged = -upper, np.bincount(places, expected).cumsum(), np.bincount(places).cumsum()
    best = np.argmax(hits / (flagged + hits[-1]))
    return float((upper[best] + np.append(upper[1:], 0)[best]) / 2)
