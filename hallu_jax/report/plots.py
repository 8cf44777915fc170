"""The report's charts, each as an image that the page can hold inline."""

import base64
import io
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from hallu_jax.evaluation.summary import Evaluation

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


def score_histogram(series: Mapping[str, Sequence[float]], threshold: float) -> Plot:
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
