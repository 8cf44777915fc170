"""Exports the model of any checkpoint that a run has kept."""

import contextlib
import dataclasses
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from ml_collections import ConfigDict

from hallu_jax.errors import HalluError
from hallu_jax.io.model_folder import ModelFolder, load_model_folder
from hallu_jax.training.batches import open_examples
from hallu_jax.training.checkpoints import Checkpoints
from hallu_jax.training.config import TRAIN_DIGEST
from hallu_jax.training.contract import check_export
from hallu_jax.training.step import Step
from hallu_jax.training.task import Task
from hallu_jax.training.workdir import CONFIG, MODEL, STARTED_IN, recorded_config


def exported_checkpoint(path: Path, make_task: Callable[[ConfigDict], Task]) -> ModelFolder:
    """Returns what the run would export from `WORKDIR/checkpoints/STEP`, `/best` or `/latest`.

    It changes nothing in the workdir, so the run may go on.
    """
    workdir = path.parents[1]
    with _where_started(workdir), tempfile.TemporaryDirectory() as scratch:
        try:
            config = recorded_config(workdir)
        except (OSError, ValueError) as error:
            raise HalluError(f"the checkpoint {path} needs its run's {workdir / CONFIG} ({error})") from error
        try:
            task = make_task(config)
        except HalluError as error:
            raise HalluError(f"the checkpoint {path} needs what its run started from: {error}") from error
        step = Step(task, config)
        with contextlib.closing(Checkpoints(path.parent, keep=0)) as checkpoints:
            # The step is chosen this late because a live run deletes its older checkpoints.
            number = int(path.name) if path.name.isdecimal() else checkpoints.steps()[-1]
            progress = checkpoints.progress(number)
            if path.name == "best":
                number = progress.best_step or number
            params = checkpoints.read_params(number, step.shapes.params)
        if task.export_needs_data:
            _check_data(task, progress.settings.get(TRAIN_DIGEST), path)
        step.task.export(params, Path(scratch) / MODEL)
        check_export(task, Path(scratch) / MODEL)
        return dataclasses.replace(
            load_model_folder(Path(scratch) / MODEL), source=str(path.with_name(str(number)))
        )


@contextlib.contextmanager
def _where_started(workdir: Path) -> Iterator[None]:
    """Works in the folder where the run started, for the config's relative paths.

    Imports must not start there, as "" in `sys.path` would make them.
    """
    record = workdir / STARTED_IN
    folder = Path(record.read_text(encoding="utf-8").rstrip("\n") if record.is_file() else ".")
    before, sys.path = sys.path, [str(Path(entry).absolute()) for entry in sys.path]
    try:
        with contextlib.chdir(folder if folder.is_dir() else "."):
            yield
    finally:
        sys.path = before


def _check_data(task: Task, digest: str | None, path: Path) -> None:
    """Refuses training data that has changed, since a task may learn its vocabulary from it.

    A task that does not can do without the data.
    """
    try:
        examples = open_examples(task, task.config.data.train)
    except HalluError:
        return
    if digest and examples.identity != digest:
        raise HalluError(f"the checkpoint {path} was trained on other examples than data.train now holds")
