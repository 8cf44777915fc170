"""Shows a benchmark's results as tables and as one picture."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from hallu_jax.report.tables import Table

Entries = Sequence[Mapping[str, Any]]
_SLOW_PRODUCT = 0.8

_BLUE, _GREY = "#2b6cb0", "#9ca3af"
_PLAIN: dict[str, Any] = {"facecolor": _BLUE}
_HATCHED: dict[str, Any] = {"facecolor": "white", "edgecolor": _BLUE, "hatch": "////"}


def tables(results: Mapping[str, Any]) -> Iterator[Table]:
    makers = {"comparisons": _comparisons, "configs": _configs, "estimates": _estimates, "checks": _checks}
    return (make(results[section]) for section, make in makers.items() if results[section])


def hardware_line(results: Mapping[str, Any]) -> str:
    hardware = results["hardware"]
    host = f"{hardware['cores']} cores of {hardware['processor']}"
    if instructions := hardware.get("vector_instructions"):
        host += f" ({', '.join(instructions)})"
    devices = "" if hardware["platform"] == "cpu" else f"{hardware['devices']} x {hardware['device']}, "
    return f"{devices}{host}; JAX {results['versions']['jax']}"


def setting(entry: Mapping[str, Any]) -> str:
    """Returns what tells one measurement of a config from the others, with the shape that ran."""
    lengths = entry.get("padded_lengths") or [entry["length"]]
    tokens = f"{lengths[0]} to {lengths[-1]}" if len(lengths) > 1 else f"{lengths[0]}"
    if entry.get("asked_length") not in (None, entry["length"]):
        tokens += f" (padded from {entry['asked_length']})"
    shape = f"{entry['batch_size']} x {tokens}"
    return f"{entry['config']}: {shape}, {entry['precision']}, {entry['devices']} device(s)"


def conclusions(results: Mapping[str, Any]) -> Iterator[str]:
    """Yields a sentence on each best setting, and on each estimate that does not fit its target."""
    for best in results["best"]:
        which = f"The best of {best['compared']}" if best["compared"] > 1 else "The only setting"
        rate = _number(best["examples_per_second"])
        yield f"{which} for {best['mode']} is {setting(best)}, at {rate} examples a second."
        for other in best["within_noise"]:
            yield f"  Within the noise of it is {setting(other)}, at {_number(other['examples_per_second'])}."
    if any(best["machine_busy"] for best in results["best"]):
        share = max(entry["other_cpu_share"] or 0 for entry in results["configs"])
        yield f"The machine was busy: other programs took up to {share:.0%} of its cores. Measure again."
    for entry in results["estimates"]:
        if advice := entry.get("would_fit"):
            flags = (f"--config.{key}={advice[key]}" for key in ("accumulation_steps", "remat", "parallel"))
            yield (
                f"{setting(entry)} does not fit. It would, in {_gigabytes(advice['peak_memory_bytes'])} GB, "
                f"with {' '.join(flags)}"
            )
        elif entry.get("fits") is False:
            yield f"{setting(entry)} does not fit, whatever its accumulation_steps, remat and parallel."


def _comparisons(entries: Entries) -> Table:
    rows = [
        [
            "" if index else entry["name"],
            peer["against"] + (", compiled" if peer.get("compiled") else ""),
            *(_number(side["examples_per_second"]) for side in (entry["ours"], peer)),
            "{:.2f} [{:.2f}, {:.2f}]".format(peer["speedup"], *peer["speedup_interval"]),
            "yes" if peer["equal_work"] else "no",
            f"{peer['parity_difference']:.0e}" if peer["parity_checked"] else "other head",
        ]
        for entry in entries
        for index, peer in enumerate(entry["peers"])
    ]
    header = ["Name", "Against", "Ours/s", "Theirs/s", "Speed-up [95%]", "Equal work", "Outputs differ"]
    jax, pytorch = (
        max(entry["matmul_flops_per_second"][side] for entry in entries) for side in ("jax", "pytorch")
    )
    notes = [f"A matrix product reaches {jax / 1e9:,.0f} GFLOP/s in JAX and {pytorch / 1e9:,.0f} in PyTorch."]
    if pytorch < _SLOW_PRODUCT * jax:
        notes.append("That gap flatters us; docs/benchmarks.md says how to close it on AMD processors.")
    notes += [
        f"{name} did not run: {why}." for entry in entries for name, why in entry.get("not_run", {}).items()
    ]
    return Table("Beside the peers, in examples a second", header, rows, " ".join(notes))


def _configs(entries: Entries) -> Table:
    rows = [
        [
            f"{setting(entry)}, {entry['mode']}",
            _number(entry["examples_per_second"]) + _interval(entry["examples_per_second_interval"]),
            _number(entry["tokens_per_second"]),
            "{} [{}, {}]".format(
                *(
                    _number(1e3 * entry["step_seconds"][key])
                    for key in ("median", "lower_quartile", "upper_quartile")
                )
            ),
            _number(entry["compile_seconds"]),
            "" if entry["input_wait_seconds"] is None else f"{1e3 * entry['input_wait_seconds']:.1f}",
            _gigabytes(entry["peak_memory_bytes"]),
            f"{entry['share_of_matmul']:.0%}",
        ]
        for entry in entries
    ]
    header = [
        "Setting",
        "Examples/s [95%]",
        "Tokens/s",
        "Step ms [quartiles]",
        "Compile s",
        "Input wait ms",
        "Peak GB",
        "Of matmul",
    ]
    return Table(
        "Throughput", header, rows, f"Data: {'; '.join(dict.fromkeys(each['data'] for each in entries))}."
    )


def _estimates(entries: Entries) -> Table:
    keys = ("state_and_batch_bytes", "working_bytes", "peak_memory_bytes", "collective_bytes")
    header = ["Setting", "State and batch", "Working", "Peak", "In collectives"]
    rows = [[setting(entry), *(_gigabytes(entry[key]) for key in keys)] for entry in entries]
    note = f"These are the compiler's plans for one {entries[0]['compiled_for']}. Nothing was run."
    if entries[0]["target"]:
        header.append(f"Fits in {_gigabytes(entries[0]['usable_memory_bytes'])}")
        rows = [[*row, "yes" if entry["fits"] else "no"] for row, entry in zip(rows, entries, strict=True)]
    return Table("A training step, in GB per device", header, rows, note)


def _checks(entries: Entries) -> Table:
    def shown(key: str, value: float) -> str:
        value, key = (value / 1e9, key.replace("bytes", "GB")) if "bytes" in key else (value, key)
        return f"{key.replace('_', ' ')}: {_number(value)}"

    rows = [
        [
            entry["name"],
            entry["work"],
            "; ".join(shown(*item) for item in entry.items() if not isinstance(item[1], str)),
        ]
        for entry in entries
    ]
    return Table("Checks", ["Name", "Work", "Figures"], rows)


def _number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def _interval(bounds: Sequence[float] | None) -> str:
    return f" [{', '.join(map(_number, bounds))}]" if bounds else ""


def _gigabytes(count: int) -> str:
    return f"{count / 1e9:.1f}"


def write_plot(results: Mapping[str, Any], path: Path) -> bool:
    """Draws the results as one picture, or returns False if they hold nothing to draw."""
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
