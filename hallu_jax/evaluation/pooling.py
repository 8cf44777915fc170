"""Several models, such as the seeds of one config, as a mean with its spread."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hallu_jax.evaluation.intervals import Interval
from hallu_jax.evaluation.seeds import Runs, common_outcomes
from hallu_jax.evaluation.summary import Evaluation


@dataclass(frozen=True, kw_only=True)
class PooledFigures:
    """Metrics on the labels that every model scored, each model at its own threshold."""

    count: int
    mean: dict[str, Interval]  # Its interval is over groups of labels, and leaves out the models' spread.
    standard_deviation: dict[str, float]  # Between the models; NaN for one.
    each: dict[str, list[float]]
    against_mean: dict[str, Interval] | None
    difference: dict[str, Interval] | None  # The mean minus that of the other side, on the same resamples.


@dataclass(frozen=True, kw_only=True)
class Pooled:
    """The pooled figures of `models`, and the models of the side that they are compared with."""

    models: Sequence[Evaluation]
    against: Sequence[Evaluation]
    overall: PooledFigures
    subsets: dict[str, PooledFigures]


def pool(models: Sequence[Evaluation], against: Sequence[Evaluation] = ()) -> Pooled:
    outcomes = common_outcomes([each.judged.outcomes for each in (*models, *against)])
    ours = Runs(outcomes[: len(models)], [each.threshold for each in models])
    theirs = Runs(outcomes[len(models) :], [each.threshold for each in against])
    names = sorted({outcome.subset for outcome in outcomes[0] if outcome.subset is not None})
    subsets = {name: _figures(ours.subset(name), theirs.subset(name)) for name in names}
    return Pooled(models=models, against=against, overall=_figures(ours, theirs), subsets=subsets)


def _figures(ours: Runs, theirs: Runs) -> PooledFigures:
    mean = ours.mean()
    each = {name: ours.each(name) for name in mean}
    return PooledFigures(
        count=len(ours.outcomes[0]),
        mean=mean,
        standard_deviation={
            name: float(np.std(values, ddof=1)) if len(values) > 1 else np.nan
            for name, values in each.items()
        },
        each=each,
        against_mean=theirs.mean() if theirs.outcomes else None,
        difference=ours.mean(minus=theirs) if theirs.outcomes else None,
    )
