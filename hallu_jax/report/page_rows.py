"""The rows of the report as data. The page's script draws only those in view."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import asdict
from typing import Any

from hallu_jax.evaluation.comparison import Comparison
from hallu_jax.evaluation.outcome import Outcome
from hallu_jax.inference.detector import Detector
from hallu_jax.io.output import as_text
from hallu_jax.io.phrases import phrases
from hallu_jax.report.rates import column_value
from hallu_jax.report.terminal import row_name
from hallu_jax.results import Result, Span

WHOLE_CONTEXT_CHARACTERS = 10_000  # Of a longer one, the page holds only what is around the evidence.
_MARGIN = 500
_GAP = " [\N{HORIZONTAL ELLIPSIS}] "
_FIELD_CHARACTERS = 60  # Longer input fields are texts of their own, not tags.


def page_rows(
    results: Sequence[Result],
    detector: Detector,
    *,
    group_by: str | None,
    outcomes: Sequence[Outcome] = (),
    comparison: Comparison | None = None,
) -> dict[str, Any]:
    """Worst first, unscored rows last. Contexts and floor plans repeat, so rows refer to them by number."""
    contexts: dict[str, int] = {}
    plans: dict[Any, int] = {}
    labels = _labels(outcomes, comparison)
    route: Callable[[Result], Any] | None = getattr(detector, "route", None)
    rows = []
    for result in sorted(results, key=lambda r: 1 if r.p_hallucinated is None else -r.p_hallucinated):
        context, place = _excerpt(result)
        row: dict[str, Any] = {
            "name": row_name(result),
            "error": result.error,
            "score": result.p_hallucinated,
            "text": result.text,
            "context": contexts.setdefault(context, len(contexts)),
            "cut": len(result.context) > WHOLE_CONTEXT_CHARACTERS,
            "sentences": [
                {
                    "start": s.start,
                    "end": s.end,
                    "score": s.p_hallucinated,
                    "evidence": [*map(place, s.evidence)],
                }
                for s in result.sentences or ()
            ],
            "words": [{k: v for k, v in asdict(word).items() if v is not None} for word in phrases(result)],
            "fields": _tags(result),
            "group": column_value(result, group_by) if group_by else None,
            "labels": labels.get((result.row, result.item), []),
        }
        if route and result.status == "ok":
            drawn = dict(vars(route(result)))
            plan = (tuple((round(x, 2), round(y, 2)) for x, y in drawn.pop("nodes")), drawn.pop("edges"))
            row["route"] = drawn | {"plan": plans.setdefault(plan, len(plans))}
        rows.append(row)
    return {"rows": rows, "contexts": list(contexts), "plans": list(plans)}


def _excerpt(result: Result) -> tuple[str, Callable[[Span], dict[str, int]]]:
    """What the page holds of the context, and a function that locates evidence in that."""
    context = result.context
    windows = [[0, len(context)]]
    if len(context) > WHOLE_CONTEXT_CHARACTERS:
        windows = []
        for start, end in sorted((e.start, e.end) for s in result.sentences or () for e in s.evidence):
            start, end = max(start - _MARGIN, 0), min(end + _MARGIN, len(context))
            if windows and start <= windows[-1][1]:
                windows[-1][1] = max(end, windows[-1][1])
            else:
                windows.append([start, end])

    def place(span: Span) -> dict[str, int]:
        before = [window for window in windows if window[0] <= span.start]
        shift = sum(end - start + len(_GAP) for start, end in before[:-1]) - before[-1][0]
        return {"start": span.start + shift, "end": span.end + shift}

    return _GAP.join(context[start:end] for start, end in windows), place


def _tags(result: Result) -> list[str]:
    values = ((name, as_text(value)) for name, value in result.input.items())
    return [
        f"{name}: {text}"
        for name, text in values
        if 0 < len(text) <= _FIELD_CHARACTERS and text != result.text
    ]


def _labels(outcomes: Sequence[Outcome], comparison: Comparison | None) -> dict[Any, list[dict[str, Any]]]:
    differing = {ours: other.score for ours, other in comparison.disagreements} if comparison else {}
    labels = defaultdict(list)
    for outcome in outcomes:
        labels[outcome.row, outcome.item].append(
            {
                "text": outcome.span.text if outcome.span else None,
                "score": outcome.score,
                "hallucinated": outcome.hallucinated,
                "other": differing.get(outcome),
            }
        )
    return labels
