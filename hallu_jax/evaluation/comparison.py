"""Two models on the same labels."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from hallu_jax.evaluation.intervals import Interval
from hallu_jax.evaluation.outcome import Outcome
from hallu_jax.evaluation.seeds import Runs, common_outcomes
from hallu_jax.evaluation.summary import Evaluation


@dataclass(frozen=True, kw_only=True)
class Comparison:
    """A model beside another, on the labels that both scored."""

    against: Evaluation
    count: int
    model_metrics: dict[str, Interval]
    against_metrics: dict[str, Interval]
    difference: dict[str, Interval]  # The model minus the other, on the same resamples.
    only_model_right: int
    only_against_right: int
    mcnemar_p: float
    disagreements: list[tuple[Outcome, Outcome]]
    subsets: dict[str, "Comparison"] = field(default_factory=dict)


def compare(model: Evaluation, against: Evaluation, *, by_subset: bool = False) -> Comparison:
    outcomes = common_outcomes([model.judged.outcomes, against.judged.outcomes])
    names = sorted({outcome.subset for outcome in outcomes[0] if by_subset and outcome.subset is not None})
    subsets = {
        name: _compared(model, against, [[o for o in run if o.subset == name] for run in outcomes])
        for name in names
    }
    return replace(_compared(model, against, outcomes), subsets=subsets)


def _compared(model: Evaluation, against: Evaluation, outcomes: Sequence[Sequence[Outcome]]) -> Comparison:
    first, second = Runs(outcomes[:1], [model.threshold]), Runs(outcomes[1:], [against.threshold])
    pairs = list(zip(*outcomes, strict=True))
    disagreements = [pair for pair in pairs if model.is_right(pair[0]) != against.is_right(pair[1])]
    wins = sum(model.is_right(ours) for ours, _ in disagreements)
    return Comparison(
        against=against,
        count=len(pairs),
        model_metrics=first.mean(),
        against_metrics=second.mean(),
        difference=first.mean(minus=second),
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
