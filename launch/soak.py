"""Kill `hallu-jax train` at seeded random moments, and compare what it ends with to an unbroken run.

    python launch/soak.py runs/soak [--kills 100] [--seed 0] [--config CONFIG] [--config.KEY=VALUE ...]

A run is restarted until it finishes, and then another begins. The exit status is 1 if any differs or fails.
"""

import argparse
import multiprocessing
import os
import random
import signal
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np

from hallu_jax.cli.main import main as hallu_jax
from hallu_jax.io.model_folder import load_model_folder
from hallu_jax.training.workdir import CHECKPOINTS, MODEL, logged_metrics

# Frequent saves, so that many kills meet one.
OFTEN = ("--config.checkpoint_every=8", "--config.eval_every=12", "--config.log_every=3")
# Each start is forked from a process that has imported these, since a kill among imports shows nothing.
PRELOADED = [
    "__main__",
    "hallu_jax.training.loop",
    "grain",
    "tensorboardX",
    "matplotlib.figure",
]


def command(workdir: Path, arguments: Sequence[str]) -> None:
    with workdir.with_suffix(".log").open("a") as log:
        for stream in (sys.stdout, sys.stderr):
            os.dup2(log.fileno(), stream.fileno())
    os.environ["HALLU_JAX_CACHE"] = f"{workdir}-cache"  # Each run encodes its examples, and may die at it.
    sys.exit(hallu_jax(["train", *arguments, "--workdir", str(workdir)]))


def finishes(workdir: Path, arguments: Sequence[str], seconds: float | None = None) -> bool:
    """Start the command, and kill it if it lasts longer than `seconds`."""
    process = multiprocessing.Process(target=command, args=(workdir, arguments))
    process.start()
    process.join(seconds)
    process.kill()
    process.join()
    if process.exitcode not in (0, -signal.SIGKILL):
        sys.exit(f"the command failed with status {process.exitcode}; see {workdir.with_suffix('.log')}")
    return process.exitcode == 0


def outcome(workdir: Path) -> tuple[Any, ...]:
    """The exported weights, the last step's, and all that was logged but the speed."""
    last = max((workdir / CHECKPOINTS).iterdir(), key=lambda path: int(path.name))
    folders = [load_model_folder(path) for path in (workdir / MODEL, last)]
    params = [component.params for folder in folders for component in folder.components.values()]
    lines = [line | {"examples_per_second": None} for line in logged_metrics(workdir)]
    return jax.tree.map(lambda array: np.asarray(array).tobytes(), params), lines


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0], allow_abbrev=False)
    parser.add_argument("folder", type=Path, help="a new folder, for the runs and their logs")
    parser.add_argument("--config", default="claims_smoke")
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    options, overrides = parser.parse_known_args()
    if options.folder.exists():
        parser.error(f"{options.folder} already exists")
    folder, arguments = options.folder.absolute(), [options.config, *OFTEN, *overrides]
    folder.mkdir(parents=True)
    os.environ["JAX_COMPILATION_CACHE_DIR"] = str(folder / "compiled")
    os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0"
    multiprocessing.set_start_method("forkserver")
    multiprocessing.set_forkserver_preload(PRELOADED)

    finishes(folder / "unbroken", arguments)
    started = time.monotonic()
    finishes(folder / "timed", arguments)  # Now that nothing needs compiling.
    duration, moments = time.monotonic() - started, random.Random(options.seed)
    kills, in_saves, runs = 0, 0, []
    while kills < options.kills:
        runs.append(workdir := folder / f"run{len(runs)}")
        while not finishes(
            workdir, arguments, moments.uniform(0, duration) if kills < options.kills else None
        ):
            kills += 1
            saving = any(not path.name.isdecimal() for path in (workdir / CHECKPOINTS).glob("*"))
            in_saves += saving
            step = max((line["step"] for line in logged_metrics(workdir)), default=0)
            print(
                f"kill {kills}: {workdir.name} has logged step {step}{', and half a save' * saving}",
                flush=True,
            )

    expected = outcome(folder / "unbroken")
    different = [workdir.name for workdir in runs if outcome(workdir) != expected]
    print(f"{kills} kills in {len(runs)} runs; {in_saves} found a checkpoint half written or half deleted")
    print(f"Runs whose weights or metrics differ from the unbroken run's: {', '.join(different) or 'none'}")
    return int(bool(different))


if __name__ == "__main__":
    sys.exit(main())
