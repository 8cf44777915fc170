"""Takes a run's folder for one run at a time, and records what ran there."""

import contextlib
import json
import platform
import tempfile
from importlib import metadata
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from ml_collections import ConfigDict

from hallu_jax.errors import HalluError
from hallu_jax.io.output import write_whole
from hallu_jax.training.config import stored_config

CHECKPOINTS, MODEL, TENSORBOARD = "checkpoints", "model", "tensorboard"
METRICS, CONFIG, VERSIONS = "metrics.jsonl", "config.json", "versions.json"
CURVES = "curves.png"
STARTED_IN = "started_in.txt"  # The folder that relative paths in the config start from.
LIBRARIES = (
    "hallu-jax",
    "jax",
    "jaxlib",
    "flax",
    "optax",
    "orbax-checkpoint",
    "grain",
    "numpy",
    "tokenizers",
)


def locked(folder: Path) -> contextlib.AbstractContextManager[Any]:
    """Locks the folder until the context ends. The system frees the lock however its process dies."""
    try:
        return FileLock(folder / ".lock", timeout=0).acquire()
    except Timeout as error:
        raise HalluError(f"another run is using {folder}") from error


def claim(workdir: Path) -> contextlib.AbstractContextManager[Any]:
    """Checks that a run may write in the workdir, and returns its lock."""
    metrics = workdir / METRICS
    if (workdir / CONFIG).exists() and not metrics.exists():
        raise HalluError(f"{workdir} has a {CONFIG} that is not a run's; choose another --workdir")
    if metrics.exists() and metrics.stat().st_size and not (workdir / VERSIONS).exists():
        raise HalluError(f"{workdir} has a {METRICS} that is not a run's; choose another --workdir")
    try:
        (workdir / CHECKPOINTS).mkdir(parents=True, exist_ok=True)
        for folder in (workdir, workdir / CHECKPOINTS):
            tempfile.TemporaryFile(dir=folder).close()
        return locked(workdir)
    except OSError as error:
        raise HalluError(f"cannot write to the workdir {workdir}: {error.strerror}") from error


def record(workdir: Path, config: ConfigDict) -> None:
    versions = {"python": platform.python_version()} | {name: metadata.version(name) for name in LIBRARIES}
    write_whole(workdir / CONFIG, config.to_json_best_effort(indent=2) + "\n")
    write_whole(workdir / VERSIONS, json.dumps(versions, indent=2) + "\n")
    write_whole(workdir / STARTED_IN, f"{Path.cwd()}\n")


def recorded_config(workdir: Path) -> ConfigDict:
    """Returns the config of the run's latest start."""
    return stored_config(json.loads((workdir / CONFIG).read_bytes()))


def logged_metrics(workdir: Path) -> list[dict[str, Any]]:
    path = workdir / METRICS
    lines = path.read_text(encoding="utf-8").splitlines(keepends=True) if path.exists() else []
    return [json.loads(line) for line in lines if line.endswith("}\n")]  # A kill may cut the last one short.
