"""Writes the report of `check` and `evaluate`: one HTML file of rows and charts that works offline."""

import base64
import contextlib
import io
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import jinja2
import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from hallu_jax.claims.rows import read_spans
from hallu_jax.errors import RowError
from hallu_jax.evaluation.comparison import Comparison
from hallu_jax.evaluation.metrics import Outcome
from hallu_jax.evaluation.summary import Evaluation
from hallu_jax.inference.detector import Detector
from hallu_jax.io.output import as_text, to_json, write_whole
from hallu_jax.io.record import Record
from hallu_jax.report import tables
from hallu_jax.report.tables import Tally, column_value
from hallu_jax.report.terminal import row_name
from hallu_jax.results import Evidence, Result, phrases

if TYPE_CHECKING:
    from hallu_jax.navigation.observe.pictures import Pictures

Scores = Mapping[str, Sequence[float]]  # By the name of their series in the histogram.


def write_check_report(
    path: Path,
    results: Sequence[Result],
    tally: Tally,
    detector: Detector,
    *,
    threshold: float,
    name: str,
    facts: Sequence[str],
    pictures: "Pictures | None" = None,
) -> None:
    scores = [result.p_hallucinated for result in results if result.p_hallucinated is not None]
    rows = page_rows(results, detector, group_by=tally.column, pictures=pictures)
    _write_report(path, name, tally, rows, {"Scored rows": scores}, threshold, facts=facts)


def write_evaluation_report(
    path: Path,
    evaluation: Evaluation,
    comparison: Comparison | None,
    detector: Detector,
    *,
    name: str,
    group_by: str | None,
    pictures: "Pictures | None" = None,
) -> None:
    """Writes the page of one model's rows, and of how that model compares or is pooled with others."""
    results, outcomes = evaluation.judged.results, evaluation.judged.outcomes
    tally = Tally(group_by)
    for result in results:
        tally.add(result)
    scores = {
        "Labelled faithful": [outcome.score for outcome in outcomes if not outcome.hallucinated],
        "Labelled hallucinated": [outcome.score for outcome in outcomes if outcome.hallucinated],
    }
    sides = (comparison.models, comparison.against) if comparison else ([evaluation], [])
    others = [each for side in sides for each in side][1:]
    rows = page_rows(
        results, detector, group_by=group_by, outcomes=outcomes, others=others, pictures=pictures
    )
    _write_report(
        path,
        name,
        tally,
        rows,
        scores,
        evaluation.threshold,
        facts=tables.evaluation_lines(evaluation),
        figures=[
            tables.metrics_table("All", evaluation.overall, evaluation.model),
            tables.confusion_table(evaluation),
        ],
        counts_note=_counts_note(tally, outcomes),
        subsets=tables.subset_tables(evaluation),
        curves=curves([(tables.side_name(side), side) for side in sides if side]),
        model=evaluation.model,
        compared=tables.comparison_tables(comparison) if comparison else [],
        other_facts=[*map(tables.evaluation_lines, others)],
    )


def _counts_note(tally: Tally, outcomes: Sequence[Outcome]) -> str | None:
    """Says why the metrics and the share flagged are over different numbers, if they are."""
    rows = f"The share flagged counts {tally.overall.scored:,} rows."
    if words := sum(outcome.span is not None for outcome in outcomes):
        whole = f" and {len(outcomes) - words:,} labelled rows" if words < len(outcomes) else ""
        return f"These figures and the distribution of scores count {words:,} labelled words{whole}. {rows}"
    return None


def write_page(path: Path, template: str, **values: Any) -> None:
    loader = jinja2.PackageLoader("hallu_jax.report")
    environment = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.policies["json.dumps_function"] = to_json
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    write_whole(path, environment.get_template(template).render(**values))


def _write_report(
    path: Path, name: str, tally: Tally, data: dict[str, Any], scores: Scores, threshold: float, **values: Any
) -> None:
    write_page(
        path,
        "report.html",
        name=Path(name).name,
        tally=tally,
        histogram=score_histogram(scores, threshold),
        rates=tables.rates_table(tally) if tally.by_value else None,
        warnings=tables.warning_lines(tally),
        has_sentences=any(row["sentences"] for row in data["rows"]),
        has_words=any("p_hallucinated" in word for row in data["rows"] for word in row["words"]),
        has_spans=any(row.get("spans") for row in data["rows"]),
        has_abstentions=any(row["abstained"] for row in data["rows"]),
        data=data | {"threshold": threshold},
        **values,
    )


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
    """Returns the rows as the page's data, worst first. Passages and floor plans are stored once."""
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
        if result.sentences and any(label["hallucinated"] for label in row["labels"]):
            with contextlib.suppress(RowError):  # Such spans gave way to the label, with a warning.
                row["spans"] = read_spans(Record(result.row, result.input), result.text) or ()
        if route and result.status == "ok":
            row["route"] = route_data(route(result), plans)
            routed.append((result, row["route"]))
        rows.append(row)
    views = _add_views(routed, detector, pictures) if pictures and routed else []
    return {"rows": rows, "passages": list(passages), "plans": list(plans), "views": views}


def route_data(floor_plan: Any, plans: dict[Any, int]) -> dict[str, Any]:
    """Returns a drawn route with the number of its building's plan, which is added to `plans` if new."""
    drawn = dict(vars(floor_plan))
    plan = (tuple((round(x, 2), round(y, 2)) for x, y in drawn.pop("nodes")), drawn.pop("edges"))
    return drawn | {"plan": plans.setdefault(plan, len(plans))}


def _add_views(routed: Sequence[tuple[Result, dict]], detector: Any, pictures: "Pictures") -> list[dict]:
    """Gives each route the numbers of its steps' views ahead, and returns those views."""
    from hallu_jax.navigation.observe.pictures import views_ahead

    views, steps = views_ahead([result for result, _ in routed], pictures, detector.buildings)
    for (_, route), numbers in zip(routed, steps, strict=True):
        route["views"] = numbers
    return views


class _Excerpts:
    """Holds what the page shows of each passage of a row. A context that is no list is one passage."""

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
    """Returns the input's fields that the page does not show otherwise."""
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


# Series differ in line style or hatching as well as in colour.
_BLUE, _RED, _GREY = "#2b6cb0", "#b3261e", "#6b7280"
_LINES: Sequence[dict[str, Any]] = ({"color": _BLUE}, {"color": _RED, "linestyle": "--"})
_BARS: Sequence[dict[str, Any]] = (
    {"facecolor": _BLUE, "alpha": 0.75},
    {"facecolor": "none", "edgecolor": _RED, "hatch": "////"},
)
_CALIBRATION_BINS = 10
_NAME_CHARACTERS = 32  # A curve's legend has room for about this many on a line.


@dataclass(frozen=True)
class Plot:
    """A picture for the report."""

    title: str
    description: str  # For those who cannot see it.
    url: str


def score_histogram(series: Scores, threshold: float) -> Plot:
    axes = _axes("p_hallucinated", "Count", size=(5.6, 2.6))
    for (name, scores), style in zip(series.items(), _BARS, strict=False):
        axes.hist(scores, bins=20, range=(0, 1), label=name, **style)
    axes.axvline(threshold, color="black", linestyle=":", label=f"Threshold {threshold:.3g}")
    axes.yaxis.set_major_locator(MaxNLocator(5, integer=True))
    counts = [f"{name}: {sum(s >= threshold for s in each)} of {len(each)}" for name, each in series.items()]
    return _plot(
        axes, "Distribution of scores", f"At or above the threshold. {'; '.join(counts)}.", columns=3
    )


def curves(sides: Sequence[tuple[str, Sequence[Evaluation]]]) -> list[Plot]:
    """Draws ROC, precision-recall and calibration curves. The models of one named side share a style."""
    from sklearn.calibration import calibration_curve
    from sklearn.metrics import precision_recall_curve, roc_curve

    drawn: list[tuple[Evaluation, dict[str, Any]]] = [
        (evaluation, style | {"label": None if place else _legend_text(name)})
        for (name, models), style in zip(sides, _LINES, strict=False)
        for place, evaluation in enumerate(models)
        if 0 < evaluation.overall.hallucinated < evaluation.overall.count  # One class makes no curve.
    ]
    if not drawn:
        return []
    roc, pr = _axes("False positive rate", "Recall"), _axes("Recall", "Precision")
    calibration = _axes("Mean score in bin", "Share labelled hallucinated")
    for evaluation, style in drawn:
        labels = np.array([outcome.hallucinated for outcome in evaluation.judged.outcomes])
        scores = np.array([outcome.score for outcome in evaluation.judged.outcomes])
        roc.plot(*roc_curve(labels, scores)[:2], **style)
        precision, recall, _ = precision_recall_curve(labels, scores, drop_intermediate=True)
        pr.plot(recall, precision, drawstyle="steps-post", **style)
        share, mean = calibration_curve(labels, scores, n_bins=_CALIBRATION_BINS)
        calibration.plot(mean, share, marker="o", markersize=4, **style)

    overall = drawn[0][0].overall
    base_rate = overall.hallucinated / overall.count
    references = [
        (roc, [0.0, 1.0], "Chance"),
        (pr, [base_rate] * 2, "Chance"),
        (calibration, [0.0, 1.0], "Ideal"),
    ]
    for axes, heights, name in references:
        axes.plot([0, 1], heights, color=_GREY, linestyle=":", label=name)
        axes.set_ylim(-0.02, 1.02)
    return [
        _plot(roc, "ROC curve", f"Area under the curve: {overall.metrics['roc_auc']}."),
        _plot(pr, "Precision-recall curve", f"Average precision: {overall.metrics['average_precision']}."),
        _plot(calibration, "Calibration curve", f"Labels against scores, in {_CALIBRATION_BINS} equal bins."),
    ]


def _legend_text(name: str) -> str:
    """Keeps the end of a long path. Matplotlib hides a label that starts with _, and reads $ as TeX."""
    end = name if len(name) <= _NAME_CHARACTERS else f"\N{HORIZONTAL ELLIPSIS}{name[-_NAME_CHARACTERS:]}"
    return (f" {end}" if end.startswith("_") else end).replace("$", r"\$")


def _axes(x: str, y: str, *, size: tuple[float, float] = (3.6, 3.1)) -> Axes:
    axes = Figure(figsize=size, layout="constrained").subplots()
    axes.set(xlabel=x, ylabel=y, xlim=(-0.02, 1.02))
    axes.spines[["top", "right"]].set_visible(False)
    return axes


def _plot(axes: Axes, title: str, description: str, *, columns: int = 1) -> Plot:
    axes.legend(
        frameon=False, fontsize=9, ncols=columns, loc="lower left", bbox_to_anchor=(0, 1), columnspacing=1
    )
    image = io.BytesIO()
    with rc_context({"svg.hashsalt": title}):  # With no date either, the same run gives the same page.
        axes.get_figure(root=True).savefig(image, format="svg", metadata={"Date": None})  # type: ignore[union-attr]
    return Plot(
        title, description, f"data:image/svg+xml;base64,{base64.b64encode(image.getvalue()).decode()}"
    )
