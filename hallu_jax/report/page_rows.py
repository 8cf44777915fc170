"""The rows of the report as data. The page's script draws only those in view."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from hallu_jax.claims.rows import read_spans
from hallu_jax.evaluation.outcome import Outcome
from hallu_jax.evaluation.summary import Evaluation
from hallu_jax.inference.detector import Detector
from hallu_jax.io.output import as_text
from hallu_jax.io.phrases import phrases
from hallu_jax.io.record import Record
from hallu_jax.report.rates import column_value
from hallu_jax.report.terminal import row_name
from hallu_jax.results import Evidence, Result

if TYPE_CHECKING:
    from hallu_jax.navigation.observe.pictures import Pictures

WHOLE_CONTEXT_CHARACTERS = 10_000  # Of a longer one, the page holds only what is around the evidence.
_MARGIN = 500
_GAP = " [\N{HORIZONTAL ELLIPSIS}] "
_FIELD_CHARACTERS = 2_000


def page_rows(
    results: Sequence[Result],
    detector: Detector,
    *,
    group_by: str | None,
    outcomes: Sequence[Outcome] = (),
    others: Sequence[Evaluation] = (),
    pictures: "Pictures | None" = None,
) -> dict[str, Any]:
    """Worst first, then errors. Passages and floor plans repeat, so rows give a number."""
    passages: dict[str, int] = {}
    plans: dict[Any, int] = {}
    labels = _labels(outcomes, others)
    route: Callable[[Result], Any] | None = getattr(detector, "route", None)
    rows, routed = [], []
    for result in sorted(results, key=lambda r: (r.status == "error", -(r.p_hallucinated or 0))):
        context = _Excerpts(result)
        row: dict[str, Any] = {
            "name": row_name(result),
            "error": result.error,
            "score": result.p_hallucinated,
            "abstained": result.abstained,
            "warnings": result.warnings,
            "question": result.question,
            "text": _shortened(result.text) if result.error else result.text,
            "passages": [passages.setdefault(text, len(passages)) for text in context.texts],
            "listed": bool(result.passages),
            "cut": context.is_cut,
            "sentences": [
                {
                    "start": s.start,
                    "end": s.end,
                    "score": s.p_hallucinated,
                    "checkable": s.checkable,
                    "evidence": [*map(context.place, s.evidence)],
                }
                for s in result.sentences or ()
            ],
            "words": [{k: v for k, v in asdict(word).items() if v is not None} for word in phrases(result)],
            "fields": _fields(result),
            "group": column_value(result, group_by) if group_by else None,
            "labels": labels.get((result.row, result.item), []),
        }
        if row["labels"] and result.sentences:
            row["spans"] = read_spans(Record(result.row, result.input), result.text) or ()
        if route and result.status == "ok":
            drawn = dict(vars(route(result)))
            plan = (tuple((round(x, 2), round(y, 2)) for x, y in drawn.pop("nodes")), drawn.pop("edges"))
            row["route"] = drawn | {"plan": plans.setdefault(plan, len(plans))}
            routed.append((result, row["route"]))
        rows.append(row)
    views = _add_views(routed, detector, pictures) if pictures and routed else []
    return {"rows": rows, "passages": list(passages), "plans": list(plans), "views": views}


def _add_views(routed: Sequence[tuple[Result, dict]], detector: Any, pictures: "Pictures") -> list[dict]:
    """Gives each route the numbers of its steps' views ahead, and returns those views."""
    from hallu_jax.navigation.observe.pictures import views_ahead

    views, steps = views_ahead([result for result, _ in routed], pictures, detector.buildings)
    for (_, route), numbers in zip(routed, steps, strict=True):
        route["views"] = numbers
    return views


class _Excerpts:
    """What the page holds of each passage of a row. A context that is no list counts as one passage."""

    def __init__(self, result: Result) -> None:
        passages = result.passages or (result.context,)
        self.is_cut = len(result.context) > WHOLE_CONTEXT_CHARACTERS
        self._windows = [[] if self.is_cut else [[0, len(passage)]] for passage in passages]
        evidence = [each for s in result.sentences or () for each in s.evidence] if self.is_cut else []
        for span in sorted(evidence, key=lambda span: span.start):
            windows = self._windows[span.passage or 0]
            start, end = max(span.start - _MARGIN, 0), span.end + _MARGIN
            if windows and start <= windows[-1][1]:
                windows[-1][1] = max(end, windows[-1][1])
            else:
                windows.append([start, end])
        self.texts = [
            _GAP.join(passage[start:end] for start, end in windows)
            for passage, windows in zip(passages, self._windows, strict=True)
        ]

    def place(self, span: Evidence) -> dict[str, int]:
        passage = span.passage or 0
        *earlier, own = (window for window in self._windows[passage] if window[0] <= span.start)
        shift = sum(end - start + len(_GAP) for start, end in earlier) - own[0]
        return {"passage": passage, "start": span.start + shift, "end": span.end + shift}


def _fields(result: Result) -> list[str]:
    """The input's fields that the page does not show otherwise."""
    shown = {"", result.text.strip(), result.question}
    values = ((name, as_text(value).strip()) for name, value in result.input.items())
    return [f"{name}: {_shortened(text)}" for name, text in values if text not in shown]


def _shortened(text: str) -> str:
    more = len(text) - _FIELD_CHARACTERS
    return f"{text[:_FIELD_CHARACTERS]}{_GAP}({more:,} more characters)" if more > 0 else text


def _labels(outcomes: Sequence[Outcome], others: Sequence[Evaluation]) -> dict[Any, list[dict[str, Any]]]:
    """Returns each row's labels, with the verdicts of the other models that scored them."""
    verdicts = defaultdict(list)
    for other in others:
        for each in other.judged.outcomes:
            verdict = {"model": other.model, "score": each.score, "flagged": each.score >= other.threshold}
            verdicts[each.row, each.item, each.span].append(verdict)
    labels = defaultdict(list)
    for outcome in outcomes:
        labels[outcome.row, outcome.item].append(
            {
                **(asdict(outcome.span) if outcome.span else {"text": None}),
                "score": outcome.score,
                "hallucinated": outcome.hallucinated,
                "others": verdicts[outcome.row, outcome.item, outcome.span],
            }
        )
    return labels
