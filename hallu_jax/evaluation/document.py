"""The JSON document that `evaluate --output` writes."""

from dataclasses import asdict
from typing import Any

from hallu_jax.evaluation.comparison import Comparison
from hallu_jax.evaluation.intervals import Interval
from hallu_jax.evaluation.outcome import Outcome
from hallu_jax.evaluation.pooling import Pooled, PooledFigures
from hallu_jax.evaluation.summary import Evaluation, Figures

FORMAT_VERSION = 1


def evaluation_document(file: str, evaluation: Evaluation, comparison: Comparison | None) -> dict[str, Any]:
    document = {"format_version": FORMAT_VERSION, "file": file, **_model(evaluation)}
    if comparison is not None:
        document["against"] = _model(comparison.against)
        document["comparison"] = {
            **_paired_figures(comparison),
            "subsets": {name: _paired_figures(each) for name, each in comparison.subsets.items()},
            "disagreements": [
                {**_outcome(ours, evaluation), "against_p_hallucinated": other.score}
                for ours, other in comparison.disagreements
            ],
        }
    return document


def pooled_document(file: str, pooled: Pooled) -> dict[str, Any]:
    """The first model's document, and all the models under `pooled`."""
    return evaluation_document(file, pooled.models[0], None) | {
        "pooled": {
            **_pooled_figures(pooled.overall),
            "subsets": {name: _pooled_figures(figures) for name, figures in pooled.subsets.items()},
            "models": [_model(evaluation) for evaluation in pooled.models],
            "against": [_model(evaluation) for evaluation in pooled.against],
        }
    }


def _paired_figures(comparison: Comparison) -> dict[str, Any]:
    return {
        "count": comparison.count,
        "only_model_right": comparison.only_model_right,
        "only_against_right": comparison.only_against_right,
        "mcnemar_p": comparison.mcnemar_p,
        "difference": _metrics(comparison.difference),
    }


def _pooled_figures(figures: PooledFigures) -> dict[str, Any]:
    return {
        "count": figures.count,
        **_metrics(figures.mean),
        "standard_deviation": figures.standard_deviation,
        "each": figures.each,
        "against_mean": figures.against_mean and _metrics(figures.against_mean),
        "difference": figures.difference and _metrics(figures.difference),
    }


def _model(evaluation: Evaluation) -> dict[str, Any]:
    results = evaluation.judged.results
    ids = {(result.row, result.item): result.id for result in results}
    return {
        "model": evaluation.model,
        "threshold": evaluation.threshold,
        "threshold_origin": evaluation.threshold_origin,
        "rows": len(results),
        "error_rows": evaluation.error_rows,
        **_figures(evaluation.overall),
        "subsets": {name: _figures(figures) for name, figures in evaluation.subsets.items()},
        "errors": [{"row": r.row, "item": r.item, "error": r.error} for r in results if r.status == "error"],
        "outcomes": [
            {"id": ids[o.row, o.item], **_outcome(o, evaluation)} for o in evaluation.judged.outcomes
        ],
    }


def _figures(figures: Figures) -> dict[str, Any]:
    return {
        "count": figures.count,
        "labelled_hallucinated": figures.hallucinated,
        "groups": figures.groups,
        "with_spans": figures.with_spans,
        "confusion": asdict(figures.confusion),
        **_metrics(figures.metrics),
        "note": figures.undefined_note(),
        "flag_everything": _metrics(figures.flag_everything),
    }


def _metrics(intervals: dict[str, Interval]) -> dict[str, Any]:
    return {
        "metrics": {name: interval.value for name, interval in intervals.items()},
        "intervals": {name: [interval.low, interval.high] for name, interval in intervals.items()},
    }


def _outcome(outcome: Outcome, evaluation: Evaluation) -> dict[str, Any]:
    return {
        "row": outcome.row,
        "item": outcome.item,
        "span": asdict(outcome.span) if outcome.span else None,
        "subset": outcome.subset,
        "label": "hallucinated" if outcome.hallucinated else "faithful",
        "p_hallucinated": outcome.score,
        "hallucinated": outcome.score >= evaluation.threshold,
    }
