"""A benchmark's results as one picture."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from hallu_jax.benchmark.tables import Entries, hardware_line, setting

_BLUE, _GREY = "#2b6cb0", "#9ca3af"
_PLAIN: dict[str, Any] = {"facecolor": _BLUE}
_HATCHED: dict[str, Any] = {"facecolor": "white", "edgecolor": _BLUE, "hatch": "////"}


def write_plot(results: Mapping[str, Any], path: Path) -> bool:
    """False if the results hold nothing to draw."""
    panels = [
        (draw, results[section], sum(len(entry.get("peers", [entry])) for entry in results[section]) + 3)
        for section, draw in (("comparisons", _speedups), ("configs", _throughput), ("estimates", _memory))
        if results[section]
    ]
    if not panels:
        return False
    heights = [height for _, _, height in panels]
    figure = Figure(figsize=(9, 0.42 * sum(heights)), layout="constrained")
    figure.suptitle(hardware_line(results), fontsize=10)
    column = figure.subplots(len(panels), squeeze=False, height_ratios=heights)[:, 0]
    for axes, (draw, entries, _) in zip(column, panels, strict=True):
        draw(axes, entries)
        axes.invert_yaxis()
        axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=120)
    return True


def _speedups(axes: Axes, entries: Entries) -> None:
    peers = [(entry["name"], peer) for entry in entries for peer in entry["peers"]]
    for place, (_, peer) in enumerate(peers):
        value, (low, high) = peer["speedup"], peer["speedup_interval"]
        axes.barh(place, value - 1, left=1, **(_PLAIN if peer["equal_work"] else _HATCHED))
        axes.plot([low, high], [place, place], color="black")
        axes.annotate(f"{value:.2f}", (max(high, 1), place), (5, 0), textcoords="offset points", va="center")
    _label(axes, [f"{name}\n{peer['against']}" for name, peer in peers], "Speed-up, with its 95% interval")
    axes.axvline(1, color=_GREY)
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter("{x:g}")
    axes.legend(
        handles=[Patch(label="Equal work", **_PLAIN), Patch(label="Less work", **_HATCHED)], frameon=False
    )


def _throughput(axes: Axes, entries: Entries) -> None:
    labels = [f"{setting(entry)}\n{entry['mode']}" for entry in entries]
    rates = np.array([entry["examples_per_second"] for entry in entries])
    bounds = [
        entry["examples_per_second_interval"] or [entry["examples_per_second"]] * 2 for entry in entries
    ]
    _bars(axes, labels, rates, "Examples a second, with the 95% interval", abs(np.array(bounds).T - rates))


def _memory(axes: Axes, entries: Entries) -> None:
    sizes = np.array([entry["peak_memory_bytes"] / 1e9 for entry in entries])
    _bars(axes, list(map(setting, entries)), sizes, f"Planned GB on each {entries[0]['compiled_for']}")


def _bars(
    axes: Axes, labels: list[str], values: np.ndarray, title: str, errors: np.ndarray | None = None
) -> None:
    bars = axes.barh(np.arange(len(values)), values, xerr=errors, capsize=3, **_PLAIN)
    axes.bar_label(bars, [f"{value:,.1f}" for value in values], padding=3)
    _label(axes, labels, title)


def _label(axes: Axes, labels: list[str], title: str) -> None:
    # A config's file name may hold a dollar sign.
    axes.set_yticks(np.arange(len(labels)), labels, fontsize=8, parse_math=False)
    axes.set_xlabel(title)
    axes.margins(x=0.12)
