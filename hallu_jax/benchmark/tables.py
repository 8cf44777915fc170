"""A benchmark's results as tables."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from hallu_jax.report.tables import Table

Entries = Sequence[Mapping[str, Any]]
_SLOW_PRODUCT = 0.8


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
