"""Saves checkpoints in the background, restores them, and prunes them to the latest and the best."""

import contextlib
import dataclasses
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import jax
import numpy as np
import orbax.checkpoint as ocp

from hallu_jax.errors import HalluError, RunError, one_line
from hallu_jax.io.fingerprints import checksum
from hallu_jax.io.model_folder import lone_checkpointer
from hallu_jax.models.base import Params
from hallu_jax.training.hosts import barrier, gathered, is_first_host
from hallu_jax.training.step import State

FORMAT_VERSION = 1


class DamagedCheckpoint(HalluError):
    """A checkpoint cannot be read, or does not hold what was saved."""


@dataclass
class Progress:
    """Holds what a resumed run needs beside its arrays."""

    settings: dict[str, Any]  # Those that must not change.
    step: int = 0
    best_step: int | None = None
    best_score: float | None = None
    unlogged_loss: float = 0.0  # Summed over the steps since the last logged one.
    unlogged_steps: int = 0
    best_by: str | None = None  # The `Criterion` of `best_step`; None is the task's own.
    scorings_since_best: int = 0
    unscored: dict[str, float] | None = None  # The step's metrics, if a signal cut its scoring short.
    pace: Sequence[Any] | None = None  # The fields of the run's `Pace`, unless `schedule_steps` is set.
    checksums: dict[str, str] = field(default_factory=dict)  # Of each part of the state, as last saved.


class Checkpoints:
    """Keeps one subfolder per step. Orbax writes each under a temporary name and then renames it."""

    def __init__(self, folder: Path, keep: int) -> None:
        self.folder, self.keep = folder, keep
        self._checkpointer = ocp.AsyncCheckpointer(
            ocp.PyTreeCheckpointHandler(use_compression=False),
            # The other way counts the saves of each process, and only the first exports a model.
            async_options=ocp.options.AsyncOptions(create_directories_asynchronously=False),
        )
        self._saving: Progress | None = None

    def steps(self) -> list[int]:
        return sorted(int(path.name) for path in self.folder.glob("*") if path.name.isdecimal())

    def progress(self, step: int) -> Progress:
        with self._reading(step) as path:
            stored = dict(self._checkpointer.metadata(path).custom_metadata)
            version = stored.pop("format_version")
        if version != FORMAT_VERSION:
            raise HalluError(
                f"{path} has format version {version}, and this hallu_jax reads {FORMAT_VERSION}"
            )
        return Progress(**stored)

    def restore(self, step: int, abstract: State) -> State:
        """Restores a step's state onto the devices of `abstract`, whatever the checkpoint was saved from."""
        wanted = abstract._asdict()
        arguments = ocp.args.PyTreeRestore(wanted, ocp.checkpoint_utils.construct_restore_args(wanted))
        # Each host reads on its own, so that one that fails leaves none waiting inside Orbax.
        with barrier(DamagedCheckpoint), self._reading(step) as path, lone_checkpointer() as checkpointer:
            parts = jax.block_until_ready(checkpointer.restore(path, args=arguments))
        self._verify(step, {name: checksum(parts[name], gathered) for name in State._fields})
        return State(**parts)

    def read_params(self, step: int, shapes: Params) -> Params:
        """Returns a step's parameters as NumPy arrays. It involves no device and no other host."""
        wanted = {"params": jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype), shapes)}
        as_numpy = jax.tree.map(lambda _: ocp.RestoreArgs(restore_type=np.ndarray), wanted)
        arguments = ocp.args.PyTreeRestore(wanted, restore_args=as_numpy, partial_restore=True)
        with self._reading(step) as path, lone_checkpointer() as checkpointer:
            params = checkpointer.restore(path, args=arguments)["params"]
            if jax.tree.map(np.shape, params) != jax.tree.map(np.shape, shapes):
                raise ValueError("its parameters do not fit the task's network")
        self._verify(step, {"params": checksum(params)})
        return params

    def save(self, state: State, progress: Progress) -> None:
        """Starts a save, and returns once the arrays are copied off the devices."""
        self.wait()
        progress.checksums = {name: checksum(part, gathered) for name, part in state._asdict().items()}
        self._saving = dataclasses.replace(progress)
        metadata = {"format_version": FORMAT_VERSION, **dataclasses.asdict(progress)}
        with self._writing():
            self._checkpointer.save(
                self.folder / str(progress.step), state._asdict(), custom_metadata=metadata
            )

    def poll(self) -> None:
        """Raises if the save in the background has failed. It does not wait."""
        with self._writing():
            self._checkpointer.check_for_errors()

    def wait(self) -> None:
        with self._writing():
            self._checkpointer.wait_until_finished()
            if self._saving:
                self.prune(self._saving.best_step)
        self._saving = None

    def prune(self, best_step: int | None) -> None:
        """Removes all but the latest and the best steps, and what a killed run left half done."""
        if not is_first_host():
            return
        kept = {*self.steps()[-self.keep :], best_step}
        for step in set(self.steps()) - kept:  # Renamed first, so that no part of it passes for a checkpoint.
            (self.folder / str(step)).rename(self.folder / f"{step}.deleted")
        for pattern in ("*.deleted", "*.orbax-checkpoint-tmp*"):
            for path in self.folder.glob(pattern):
                shutil.rmtree(path)

    def set_aside(self, step: int) -> None:
        if is_first_host():
            shutil.rmtree(self.folder / f"{step}.damaged", ignore_errors=True)
            (self.folder / str(step)).rename(self.folder / f"{step}.damaged")

    def close(self) -> None:
        """Lets a save in progress finish, even if the run has failed since."""
        with contextlib.suppress(RunError):  # A run that cares has called `wait`.
            self.wait()
        with contextlib.suppress(Exception):
            self._checkpointer.close()

    def _verify(self, step: int, found: dict[str, str]) -> None:
        saved = self.progress(step).checksums
        if wrong := [name for name in found if saved.get(name, found[name]) != found[name]]:
            raise DamagedCheckpoint(
                f"the checkpoint {self.folder / str(step)} is damaged (wrong checksum of {', '.join(wrong)})"
            )

    @contextlib.contextmanager
    def _reading(self, step: int) -> Iterator[Path]:
        path = self.folder / str(step)
        try:
            yield path
        except Exception as error:  # Orbax and TensorStore raise plain exceptions.
            raise DamagedCheckpoint(f"cannot read the checkpoint {path} ({one_line(error)})") from error

    @contextlib.contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self._saving = None
            raise RunError(
                f"cannot save a checkpoint in {self.folder} ({one_line(error)}); {self.fallback()}"
            ) from error

    def fallback(self) -> str:
        """Says, for an error message, which checkpoint the run can go back to."""
        steps = self.steps()
        return f"the checkpoint of step {steps[-1]} is whole" if steps else "there is no checkpoint yet"
