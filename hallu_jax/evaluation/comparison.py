"""Two models on the same labels."""

from collections.abc import Hashable
from dataclasses import dataclass

from hallu_jax.errors import RunError
from hallu_jax.evaluation.intervals import Interval, Rows, bootstrap_intervals
from hallu_jax.evaluation.metrics import METRICS, Ranking
from hallu_jax.evaluation.outcome import Outcome
from hallu_jax.evaluation.summary import Evaluation


@dataclass(frozen=True, kw_only=True)
class Comparison:
    """Only what both models scored is compared."""

    against: Evaluation
    count: int
    model_metrics: dict[str, Interval]
    against_metrics: dict[str, Interval]
    difference: dict[str, Interval]  # The model minus the other, on the same resamples.
    only_model_right: int
    only_against_right: int
    mcnemar_p: float
    disagreements: list[tuple[Outcome, Outcome]]


def compare(model: Evaluation, against: Evaluation) -> Comparison:
    theirs = dict(zip(_keys(against), against.judged.outcomes, strict=True))
    pairs = [
        (o, theirs[key]) for key, o in zip(_keys(model), model.judged.outcomes, strict=True) if key in theirs
    ]
    if not pairs:
        raise RunError("no labelled row was scored by both models")
    labels = [ours.hallucinated for ours, _ in pairs]
    first = Ranking(labels=labels, scores=[ours.score for ours, _ in pairs])
    second = Ranking(labels=labels, scores=[other.score for _, other in pairs])

    def statistics(rows: Rows) -> dict[str, float]:
        ours, other = first.metrics(model.threshold, rows), second.metrics(against.threshold, rows)
        sides = {"model": ours, "against": other, "difference": {m: ours[m] - other[m] for m in METRICS}}
        return {f"{side} {name}": values[name] for side, values in sides.items() for name in METRICS}

    intervals = bootstrap_intervals(statistics, groups=[ours.group for ours, _ in pairs])
    disagreements = [pair for pair in pairs if model.is_right(pair[0]) != against.is_right(pair[1])]
    wins = sum(model.is_right(ours) for ours, _ in disagreements)
    return Comparison(
        against=against,
        count=len(pairs),
        model_metrics={name: intervals[f"model {name}"] for name in METRICS},
        against_metrics={name: intervals[f"against {name}"] for name in METRICS},
        difference={name: intervals[f"difference {name}"] for name in METRICS},
        only_model_right=wins,
        only_against_right=len(disagreements) - wins,
        mcnemar_p=mcnemar(wins, len(disagreements) - wins),
        disagreements=disagreements,
    )


def mcnemar(only_first_right: int, only_second_right: int) -> float:
    """The exact two-sided p-value that two models are right equally often."""
    from scipy.stats import binomtest

    discordant = only_first_right + only_second_right
    return float(binomtest(only_first_right, discordant).pvalue) if discordant else 1.0


def _keys(evaluation: Evaluation) -> list[Hashable]:
    return [(o.row, o.item, o.span, o.hallucinated) for o in evaluation.judged.outcomes]
