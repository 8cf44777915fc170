"""Runs each measurement in a fresh process, which has the memory and devices to itself, and ranks them."""

import logging
import multiprocessing
import pkgutil
import signal
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from hallu_jax.benchmark.plan import Job
from hallu_jax.errors import HalluError, RunError

SECTIONS = ("comparisons", "configs", "estimates", "checks", "failures")

logger = logging.getLogger(__name__)

BUSY_SHARE = 0.1  # Of the cores' time. If other programs take more, settings cannot be ranked.
_SETTING = ("config", "mode", "batch_size", "length", "padded_lengths", "precision", "devices")

Entry = Mapping[str, Any]


def run_jobs(jobs: Sequence[Job], prepare: Callable[[], None]) -> Iterator[dict[str, Any]]:
    """Yields the results so far, after each job. One that fails is listed, and the rest go on.

    `prepare` is called first in each process.
    """
    start = time.perf_counter()
    results: dict[str, Any] = {
        "date": datetime.now(UTC).isoformat(timespec="seconds"),
        **_apart(prepare, "hallu_jax.benchmark.machine:describe"),
        **{section: [] for section in SECTIONS},
    }
    for number, job in enumerate(jobs, 1):
        logger.info("[%d/%d] %s", number, len(jobs), job.title)
        try:
            with tempfile.TemporaryDirectory(prefix="hallu_jax_benchmark_") as scratch:
                entries = _apart(prepare, job.function, job.options, Path(scratch))
            results[job.section] += [each for each in entries if not job.names or each["name"] in job.names]
        except HalluError as error:
            logger.error("%s failed: %s", job.title, error)
            results["failures"].append({"name": job.title, "error": str(error)})
        yield results | {
            "best": best_settings(results["configs"]),
            "jobs": number,
            "seconds": time.perf_counter() - start,
        }


def _apart(prepare: Callable[[], None], function: str, *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        try:
            return pool.submit(_call, prepare, function, *arguments).result()
        except BrokenProcessPool as error:
            raise RunError("its process was killed, most likely for want of memory") from error


def _call(prepare: Callable[[], None], function: str, *arguments: Any) -> Any:
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # The parent reports Ctrl-C.
    sys.stdout = sys.stderr  # Exporters print their progress.
    prepare()
    try:
        return pkgutil.resolve_name(function)(*arguments)
    except HalluError:
        raise
    except Exception as error:  # Any of four frameworks may run out of memory, each in its own way.
        raise RunError(f"{type(error).__name__}: {error}".splitlines()[0][:300]) from error


def best_settings(entries: Sequence[Entry]) -> list[dict[str, Any]]:
    """Returns the fastest setting for each config, mode and length, since other lengths are other work."""
    groups = defaultdict(list)
    for entry in entries:
        groups[entry["config"], entry["mode"], entry["length"]].append(entry)
    found = []
    for group in groups.values():
        best, *others = sorted(group, key=lambda entry: -entry["examples_per_second"])
        found.append(
            _setting(best)
            | {
                "compared": len(group),
                "within_noise": [_setting(each) for each in others if not _is_faster(best, each)],
                "machine_busy": any((each["other_cpu_share"] or 0) > BUSY_SHARE for each in group),
            }
        )
    return found


def _setting(entry: Entry) -> dict[str, Any]:
    return {key: entry[key] for key in (*_SETTING, "examples_per_second")}


def _is_faster(first: Entry, second: Entry) -> bool:
    """Returns whether their intervals are apart. A single step gives none."""
    high, low = first["examples_per_second_interval"], second["examples_per_second_interval"]
    return bool(high and low and high[0] > low[1])
