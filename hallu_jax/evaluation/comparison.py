"""Compares and pools models on the same labels, and builds the JSON that `evaluate --output` writes."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from hallu_jax.evaluation.metrics import Interval, Outcome
from hallu_jax.evaluation.summary import Evaluation, Figures, Runs, common_outcomes

FORMAT_VERSION = 1


@dataclass(frozen=True, kw_only=True)
class Comparison:
    """Holds the figures of `models` beside those of any others, on the labels that all of them scored.

    Each model is at its own threshold.
    """

    models: Sequence[Evaluation]
    against: Sequence[Evaluation]
    count: int
    mean: dict[str, Interval]  # Its interval is over groups of labels, and leaves out the models' spread.
    each: dict[str, list[float]]
    against_mean: dict[str, Interval]  # Like the next two, it is empty if there is no other side.
    difference: dict[str, Interval]  # The mean minus that of the other side, on the same resamples.
    disagreements: list[tuple[Outcome, Outcome]]  # Between the first models of the two sides.
    subsets: dict[str, "Comparison"]

    @property
    def is_pooled(self) -> bool:
        return max(len(self.models), len(self.against)) > 1

    def standard_deviation(self, metric: str) -> float:
        """Returns the standard deviation between the models, which is NaN for one."""
        return float(np.std(self.each[metric], ddof=1)) if len(self.models) > 1 else np.nan

    def wins(self) -> tuple[int, int]:
        """Counts the disagreements in which the model is right, and those in which the other is."""
        won = sum(self.models[0].is_right(ours) for ours, _ in self.disagreements)
        return won, len(self.disagreements) - won


def compare(
    models: Sequence[Evaluation], against: Sequence[Evaluation], *, by_subset: bool = False
) -> Comparison:
    outcomes = common_outcomes([each.judged.outcomes for each in (*models, *against)])
    ours = Runs(outcomes[: len(models)], [each.threshold for each in models])
    theirs = Runs(outcomes[len(models) :], [each.threshold for each in against])

    def compared(first: Runs, second: Runs) -> Comparison:
        mean = first.mean()
        pairs = zip(first.outcomes[0], second.outcomes[0], strict=True) if against else ()
        return Comparison(
            models=models,
            against=against,
            count=len(first.outcomes[0]),
            mean=mean,
            each={name: first.each(name) for name in mean},
            against_mean=second.mean() if against else {},
            difference=first.mean(minus=second) if against else {},
            disagreements=[(a, b) for a, b in pairs if models[0].is_right(a) != against[0].is_right(b)],
            subsets={},
        )

    names = sorted({outcome.subset for outcome in outcomes[0] if by_subset and outcome.subset is not None})
    subsets = {name: compared(ours.subset(name), theirs.subset(name)) for name in names}
    return replace(compared(ours, theirs), subsets=subsets)


def mcnemar(only_first_right: int, only_second_right: int) -> float:
    """Returns the exact two-sided p-value that two models are right equally often."""
    from scipy.stats import binomtest

    discordant = only_first_right + only_second_right
    return float(binomtest(only_first_right, discordant).pvalue) if discordant else 1.0


def evaluation_document(file: str, evaluation: Evaluation, comparison: Comparison | None) -> dict[str, Any]:
    """Returns the first model's figures, and then either all the models under `pooled` or the other one."""
    document = {"format_version": FORMAT_VERSION, "file": file, **_model_json(evaluation)}
    if comparison and comparison.is_pooled:
        document["pooled"] = {
            **_pooled_figures_json(comparison),
            "subsets": {name: _pooled_figures_json(each) for name, each in comparison.subsets.items()},
            "models": [_model_json(each) for each in comparison.models],
            "against": [_model_json(each) for each in comparison.against],
        }
    elif comparison:
        document["against"] = _model_json(comparison.against[0])
        document["comparison"] = {
            **_paired_figures_json(comparison),
            "subsets": {name: _paired_figures_json(each) for name, each in comparison.subsets.items()},
            "disagreements": [
                {**_outcome_json(ours, evaluation), "against_p_hallucinated": other.score}
                for ours, other in comparison.disagreements
            ],
        }
    return document


def _paired_figures_json(comparison: Comparison) -> dict[str, Any]:
    won, lost = comparison.wins()
    return {
        "count": comparison.count,
        "only_model_right": won,
        "only_against_right": lost,
        "mcnemar_p": mcnemar(won, lost),
        "difference": _metrics_json(comparison.difference),
    }


def _pooled_figures_json(comparison: Comparison) -> dict[str, Any]:
    return {
        "count": comparison.count,
        **_metrics_json(comparison.mean),
        "standard_deviation": {name: comparison.standard_deviation(name) for name in comparison.mean},
        "each": comparison.each,
        "against_mean": _metrics_json(comparison.against_mean) if comparison.against else None,
        "difference": _metrics_json(comparison.difference) if comparison.against else None,
    }


def _model_json(evaluation: Evaluation) -> dict[str, Any]:
    results = evaluation.judged.results
    ids = {(result.row, result.item): result.id for result in results}
    return {
        "model": evaluation.model,
        "threshold": evaluation.threshold,
        "threshold_origin": evaluation.threshold_origin,
        "rows": len(results),
        "error_rows": evaluation.error_rows,
        **_figures_json(evaluation.overall),
        "subsets": {name: _figures_json(figures) for name, figures in evaluation.subsets.items()},
        "errors": [{"row": r.row, "item": r.item, "error": r.error} for r in results if r.status == "error"],
        "outcomes": [
            {"id": ids[o.row, o.item], **_outcome_json(o, evaluation)} for o in evaluation.judged.outcomes
        ],
    }


def _figures_json(figures: Figures) -> dict[str, Any]:
    return {
        "count": figures.count,
        "labelled_hallucinated": figures.hallucinated,
        "groups": figures.groups,
        "with_spans": figures.with_spans,
        "confusion": asdict(figures.confusion),
        **_metrics_json(figures.metrics),
        "note": figures.undefined_note(),
        "flag_everything": _metrics_json(figures.flag_everything),
    }


def _metrics_json(intervals: dict[str, Interval]) -> dict[str, Any]:
    return {
        "metrics": {name: interval.value for name, interval in intervals.items()},
        "intervals": {name: [interval.low, interval.high] for name, interval in intervals.items()},
    }


def _outcome_json(outcome: Outcome, evaluation: Evaluation) -> dict[str, Any]:
    return {
        "row": outcome.row,
        "item": outcome.item,
        "span": asdict(outcome.span) if outcome.span else None,
        "subset": outcome.subset,
        "label": "hallucinated" if outcome.hallucinated else "faithful",
        "p_hallucinated": outcome.score,
        "hallucinated": outcome.score >= evaluation.threshold,
    }
