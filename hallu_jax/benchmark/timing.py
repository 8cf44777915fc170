"""Times calls in alternation, and gives an interval for a ratio of times."""

import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import stats


class Ratio(NamedTuple):
    value: float
    interval: tuple[float, float]  # 95%.


def timed(call: Callable[..., Any], *arguments: Any) -> float:
    """Returns the seconds that a call takes. The call must itself wait for its device."""
    start = time.perf_counter()
    call(*arguments)
    return time.perf_counter() - start


def alternate(runs: Mapping[str, Callable[[int], Any]], rounds: int) -> dict[str, list[float]]:
    """Returns each run's seconds in each round.

    The order turns round, so that a drift in speed favours none.
    """
    seconds: dict[str, list[float]] = {name: [] for name in runs}
    for index in range(rounds):
        for name in reversed(list(runs)) if index % 2 else runs:
            seconds[name].append(timed(runs[name], index))
    return seconds


def ratio_of_totals(numerators: Sequence[float], denominators: Sequence[float]) -> Ratio:
    """Returns the ratio of two sums of times.

    The interval is Student's, from a jackknife of the logarithm over the paired rounds.
    """
    top, bottom, count = np.asarray(numerators), np.asarray(denominators), len(numerators)
    ratio = top.sum() / bottom.sum()
    left_out = np.log((top.sum() - top) / (bottom.sum() - bottom))
    factor = np.exp(stats.t.ppf(0.975, count - 1) * np.sqrt((count - 1) * left_out.var()))
    return Ratio(float(ratio), (float(ratio / factor), float(ratio * factor)))


def spread(seconds: Sequence[float]) -> dict[str, float]:
    values = np.percentile(seconds, [0, 25, 50, 75, 100]).tolist()
    return dict(zip(("min", "lower_quartile", "median", "upper_quartile", "max"), values, strict=True))
