"""Measures what a user waits for: `check`'s start, latency and scaling, and the trainer's input pipeline."""

import copy
import os
import subprocess
import sys
import time
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from ml_collections import ConfigDict

from hallu_jax import api
from hallu_jax.benchmark.machine import resident_bytes
from hallu_jax.benchmark.made_up import building, text
from hallu_jax.benchmark.made_up.configs import make_self_contained
from hallu_jax.benchmark.plan import Options
from hallu_jax.benchmark.timing import timed
from hallu_jax.errors import RunError
from hallu_jax.navigation.scene.formats import open_observations, write_mapped
from hallu_jax.navigation.training import task as navigation_task
from hallu_jax.registry import task_class
from hallu_jax.training.batches import TrainingPlans, open_examples, read_batches
from hallu_jax.training.config import load_config

STARTS, ROWS, SENTENCES = 5, 30, 500

LATENCY_ROWS = 100

CLAIM_BATCHES, MAPPED_BATCHES, LMDB_BATCHES = 400, 64, 8
CLAIM_ROWS, REGION_ROWS = 16_384, 1024
REGION_VIEWPOINTS = 256  # 200 MB of features, which no processor's cache holds.


class Cost(NamedTuple):
    seconds: float
    peak_memory_bytes: int


def startup(options: Options, scratch: Path) -> list[dict[str, Any]]:
    """Times `check` on one claim, from start to exit.

    The first run, which may download and compile, is not counted.
    """
    case = ["--claim", "The ferry leaves at noon.", "--context", "The ferry leaves at nine. It is free."]
    seconds, memory = zip(
        *[_check(scratch, *case) for _ in range(1 + (options.rounds or STARTS))][1:], strict=True
    )
    figures = {
        "median_seconds": np.median(seconds).item(),
        "most_seconds": max(seconds),
        "peak_memory_bytes": max(memory),
    }
    return [{"name": "startup", "work": "one claim, from start to exit", **figures}]


def scaling(options: Options, scratch: Path) -> list[dict[str, Any]]:
    """Times `check` on files of growing size.

    Each is checked twice and the second run counts, so that compilation is left out.
    """
    entries = []
    for what, rows, sentences in (
        *((f"{count:,} rows", count, text.SENTENCES) for count in (ROWS, 10 * ROWS)),
        *((f"one context of {count:,} sentences", 1, count) for count in (SENTENCES, 10 * SENTENCES)),
    ):
        made = text.claim_rows(rows, np.random.default_rng(0), sentences=sentences)
        file = text.write_rows(made, scratch / "rows.jsonl")
        _, cost = (_check(scratch, str(file), "--output", "-") for _ in range(2))
        entries.append({"name": "scaling", "work": what, **cost._asdict()})
    return entries


def _check(scratch: Path, *arguments: str) -> Cost:
    log, start = scratch / "log.txt", time.perf_counter()
    with log.open("wb") as errors:
        command = [sys.executable, "-m", "hallu_jax", "check", *arguments]
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=errors)
        _, status, usage = os.wait4(process.pid, 0)  # Unlike `wait`, it gives this child's memory.
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise RunError(f"`check` failed: {log.read_text(errors='replace').strip()[-300:]}")
    return Cost(time.perf_counter() - start, resident_bytes(usage))


def latency(options: Options, scratch: Path, model: str = "default") -> list[dict[str, Any]]:
    """Times one `check` in a running program. No row is seen before it is timed."""
    detector, rng = api.load(model), np.random.default_rng(0)
    entries = [{"name": "latency", "work": "warm_up()", "seconds": timed(detector.warm_up)}]
    for work, rows in {
        "claims on three sentences": text.claim_rows(LATENCY_ROWS, rng, sentences=3),
        "answers": text.answer_rows(LATENCY_ROWS, rng),
    }.items():
        median, worst = np.percentile([timed(detector.check, [row]) for row in rows], [50, 99]).tolist()
        figures = {"median_seconds": median, "99th_percentile_seconds": worst}
        entries.append({"name": "latency", "work": f"{LATENCY_ROWS} {work}, one at a time", **figures})
    return entries


def input_pipeline(options: Options, scratch: Path) -> list[dict[str, Any]]:
    building.VIEWPOINTS = REGION_VIEWPOINTS
    claims, regions = (
        _config("claims_gab", scratch / "claims", CLAIM_ROWS),
        _config("navigation_paper", scratch / "regions", REGION_ROWS),
    )
    mapped = copy.deepcopy(regions)
    mapped.data.observations = str(
        write_mapped(open_observations(regions.data.observations), scratch / "mapped").path
    )
    entries = [
        reading_rate(claims, "claim pairs", CLAIM_BATCHES),
        reading_rate(mapped, "pairs with full-size regions, prepared", MAPPED_BATCHES),
    ]
    navigation_task.MEMORY_BYTES = 0  # The made-up paths would all fit in memory, and most of R2R's do not.
    return [*entries, reading_rate(regions, "the same from LMDB", LMDB_BATCHES)]


def _config(name: str, folder: Path, rows: int) -> ConfigDict:
    folder.mkdir()
    config = load_config(name, ["--config.init_from=", "--config.data.dev="])
    make_self_contained(config, folder, None, rows)
    return config


def reading_rate(config: ConfigDict, work: str, count: int) -> dict[str, Any]:
    """Times reading from encoded examples on disk to padded arrays, at the config's batch size."""
    task = task_class(config.task)(config)
    examples = open_examples(task, config.data.train)
    plans = TrainingPlans(examples.lengths, batch_size=config.batch_size, buckets=config.data.buckets, seed=0)
    with read_batches(task, examples, plans, range(count)) as batches:
        start, busy = time.perf_counter(), time.process_time()
        size = sum(array.nbytes for batch in batches for array in batch.values())
        seconds, busy = time.perf_counter() - start, time.process_time() - busy
    return {
        "name": "input_pipeline",
        "work": f"{work}, {config.batch_size} to a batch",
        "examples_per_second": count * config.batch_size / seconds,
        "examples_per_second_per_core": count * config.batch_size / max(busy, seconds),
        "bytes_per_second": size / seconds,
    }
