"""Tests whether a detector reads the path, by scoring the same pairs on their own paths and on wrong ones."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float

from hallu_jax.errors import HalluError
from hallu_jax.evaluation.metrics import Interval, Ranking, Rows, bootstrap_intervals
from hallu_jax.inference.detector import Detector
from hallu_jax.navigation.graph import Route, wrong_routes
from hallu_jax.navigation.synthesis.pair_rows import RoutedPair


@dataclass(frozen=True)
class PathEffect:
    """The ROC AUC over the pooled scores of correct and hallucinated words; 0.5 is chance."""

    pairs: int
    right_path: Interval
    wrong_path: Interval
    difference: Interval  # Paired.


def probe(
    detector: Detector, pairs: Sequence[RoutedPair], batch_size: int | None = None
) -> dict[str, PathEffect]:
    """Returns the path's effect on "all" pairs and on each kind. Intervals resample whole paths."""
    routes = [each.route for each in pairs]
    swapped = wrong_routes(routes)
    right = _scores(detector, pairs, routes, batch_size)
    wrong = _scores(detector, pairs, swapped, batch_size)
    kinds = np.array([each.pair.kind for each in pairs])
    subsets = {"all": np.arange(len(pairs))}
    subsets |= {kind: np.flatnonzero(kinds == kind) for kind in sorted(set(kinds.tolist()) - {"", "all"})}
    return {
        name: _effect(right[rows], wrong[rows], [routes[row] for row in rows])
        for name, rows in subsets.items()
    }


def _scores(
    detector: Detector, pairs: Sequence[RoutedPair], routes: Sequence[Route], batch_size: int | None
) -> Float[np.ndarray, "pairs 2"]:
    rows = (
        {"instruction": text, "scan": route.scan, "path": route.path, "heading": route.heading}
        for each, route in zip(pairs, routes, strict=True)
        for text in (each.pair.positive, each.pair.negative)
    )
    results = detector.check(rows, batch_size=batch_size)
    if failed := next((result for result in results if result.error), None):
        raise HalluError(f"row {pairs[failed.row // 2].row}: {failed.error}")
    return np.array([result.p_hallucinated for result in results]).reshape(-1, 2)


def _effect(
    right: Float[np.ndarray, "pairs 2"], wrong: Float[np.ndarray, "pairs 2"], routes: Sequence[Route]
) -> PathEffect:
    labels = np.tile([False, True], len(routes))
    rankings = [Ranking(labels=labels, scores=scores.ravel()) for scores in (right, wrong)]

    def statistics(rows: Rows) -> dict[str, float]:
        own, other = (ranking.metrics(0.5, rows)["roc_auc"] for ranking in rankings)
        return {"right_path": own, "wrong_path": other, "difference": own - other}

    groups = [route for route in routes for _ in range(2)]
    return PathEffect(len(routes), **bootstrap_intervals(statistics, groups=groups))
