"""Compares and pools models on the same labels, and builds the JSON that `evaluate --output` writes."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np

from hallu_jax.evaluation.metrics import Interval, Outcome
from hallu_jax.evaluation.summary import Evaluation, Figures, Runs, common_outcomes

FORMAT_VERSION = 1


@dataclass(frozen=True, kw_only=True)
class Comparison:
    """Holds a model beside another, on the labels that both scored."""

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
    """Returns the exact two-sided p-value that two models are right equally often."""
    from scipy.stats import binomtest

    discordant = only_first_right + only_second_right
    return float(binomtest(only_first_right, discordant).pvalue) if discordant else 1.0


@dataclass(frozen=True, kw_only=True)
class PooledFigures:
    """Holds metrics on the labels that every model scored, each model at its own threshold."""

    count: int
    mean: dict[str, Interval]  # Its interval is over groups of labels, and leaves out the models' spread.
    standard_deviation: dict[str, float]  # Between the models; NaN for one.
    each: dict[str, list[float]]
    against_mean: dict[str, Interval] | None
    difference: dict[str, Interval] | None  # The mean minus that of the other side, on the same resamples.


@dataclass(frozen=True, kw_only=True)
class Pooled:
    """Holds the pooled figures of `models`, and the models of the side that they are compared with."""

    models: Sequence[Evaluation]
    against: Sequence[Evaluation]
    overall: PooledFigures
    subsets: dict[str, PooledFigures]


def pool(models: Sequence[Evaluation], against: Sequence[Evaluation] = ()) -> Pooled:
    outcomes = common_outcomes([each.judged.outcomes for each in (*models, *against)])
    ours = Runs(outcomes[: len(models)], [each.threshold for each in models])
    theirs = Runs(outcomes[len(models) :], [each.threshold for each in against])
    names = sorted({outcome.subset for outcome in outcomes[0] if outcome.subset is not None})
    subsets = {name: _pooled(ours.subset(name), theirs.subset(name)) for name in names}
    return Pooled(models=models, against=against, overall=_pooled(ours, theirs), subsets=subsets)


def _pooled(ours: Runs, theirs: Runs) -> PooledFigures:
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


def evaluation_document(file: str, evaluation: Evaluation, comparison: Comparison | None) -> dict[str, Any]:
    document = {"format_version": FORMAT_VERSION, "file": file, **_model_json(evaluation)}
    if comparison is not None:
        document["against"] = _model_json(comparison.against)
        document["comparison"] = {
            **_paired_figures_json(comparison),
            "subsets": {name: _paired_figures_json(each) for name, each in comparison.subsets.items()},
            "disagreements": [
                {**_outcome_json(ours, evaluation), "against_p_hallucinated": other.score}
                for ours, other in comparison.disagreements
            ],
        }
    return document


def pooled_document(file: str, pooled: Pooled) -> dict[str, Any]:
    """Returns the first model's document, and all the models under `pooled`."""
    return evaluation_document(file, pooled.models[0], None) | {
        "pooled": {
            **_pooled_figures_json(pooled.overall),
            "subsets": {name: _pooled_figures_json(figures) for name, figures in pooled.subsets.items()},
            "models": [_model_json(evaluation) for evaluation in pooled.models],
            "against": [_model_json(evaluation) for evaluation in pooled.against],
        }
    }


def _paired_figures_json(comparison: Comparison) -> dict[str, Any]:
    return {
        "count": comparison.count,
        "only_model_right": comparison.only_model_right,
        "only_against_right": comparison.only_against_right,
        "mcnemar_p": comparison.mcnemar_p,
        "difference": _metrics_json(comparison.difference),
    }


def _pooled_figures_json(figures: PooledFigures) -> dict[str, Any]:
    return {
        "count": figures.count,
        **_metrics_json(figures.mean),
        "standard_deviation": figures.standard_deviation,
        "each": figures.each,
        "against_mean": figures.against_mean and _metrics_json(figures.against_mean),
        "difference": figures.difference and _metrics_json(figures.difference),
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
