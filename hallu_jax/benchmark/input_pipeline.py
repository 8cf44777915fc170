"""How fast the trainer's reader delivers batches when no model waits for them."""

import copy
import time
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from hallu_jax.benchmark.made_up import building
from hallu_jax.benchmark.made_up.configs import make_self_contained
from hallu_jax.benchmark.plan import Options
from hallu_jax.navigation.scene.formats import open_observations, write_mapped
from hallu_jax.navigation.training import task as navigation_task
from hallu_jax.registry import task_class
from hallu_jax.training.batches import TrainingPlans, open_examples, read_batches
from hallu_jax.training.config import load_config

CLAIM_BATCHES, MAPPED_BATCHES, LMDB_BATCHES = 400, 64, 8
CLAIM_ROWS, REGION_ROWS = 16_384, 1024
REGION_VIEWPOINTS = 256  # 200 MB of features, which no processor's cache holds.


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
    """From encoded examples on disk to padded arrays, at the config's batch size."""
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
