"""Describes a table as the steps that lead to it, and takes those steps in the table's folder."""

from __future__ import annotations

import functools
import json
import logging
import os
import pkgutil
import shlex
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from hallu_jax.errors import HalluError
from hallu_jax.experiments.figures import FORMAT_VERSION, ResultTable, read_stored
from hallu_jax.experiments.inputs import Input, digest
from hallu_jax.io.fingerprints import fingerprint
from hallu_jax.io.model_folder import is_model_folder
from hallu_jax.io.output import write_whole
from hallu_jax.registry import DATASETS, task_class
from hallu_jax.training import datasets
from hallu_jax.training.config import PREFIX, SAME_MODEL, flat_settings, load_config
from hallu_jax.training.loop import train
from hallu_jax.training.workdir import CHECKPOINTS, MODEL

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Prepared:
    """A step that runs `hallu-jax prepare NAME` on its one input, or on the folder that holds several."""

    name: str
    needs: tuple[Input, ...] = ()
    settings: Mapping[str, Any] = field(default_factory=dict)  # Its options. An input stands for its path.


@dataclass(frozen=True)
class Written:
    """A step whose `write(destination, settings)` makes a file or folder. A need stands for its path."""

    name: str
    write: Callable[..., object] = field(compare=False)
    needs: tuple[Need, ...] = ()
    settings: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Training:
    """A step that runs `hallu-jax train CONFIG` in the workdir NAME."""

    name: str
    config: str
    needs: tuple[Prepared, ...] = ()  # The sets that the config names.
    settings: Mapping[str, Any] = field(default_factory=dict)  # Its keys. A need stands for its path.


@dataclass(frozen=True)
class FileIn:
    """A setting that stands for the path of one file in a folder that a step writes."""

    folder: Written | Training
    name: str


Step = Prepared | Written | Training
Need = Input | Step


@dataclass(frozen=True, kw_only=True)
class Experiment:
    """One table at one size."""

    summary: str
    cost: str
    needs: Sequence[Need]
    tabulate: Callable[[Workspace], list[ResultTable]]
    uses_spacy: bool = True

    @property
    def inputs(self) -> list[Input]:
        return [need for need in in_order(self.needs) if isinstance(need, Input)]

    @property
    def steps(self) -> list[Step]:
        return [need for need in in_order(self.needs) if isinstance(need, Step)]


def needs_of(step: Step) -> list[Need]:
    values = (it.folder if isinstance(it, FileIn) else it for it in step.settings.values())
    return [*step.needs, *(value for value in values if isinstance(value, Need))]


def in_order(needs: Iterable[Need]) -> list[Need]:
    """Returns these and all that they need, once each, and each after its own needs."""
    ordered: list[Need] = []
    for need in needs:
        earlier = in_order(needs_of(need)) if isinstance(need, Step) else []
        ordered += [each for each in (*earlier, need) if each not in ordered]
    return ordered


STEPS = "steps.json"  # The key under which each run was started, and each other step finished.


@dataclass
class Workspace:
    """The folder of one table. `overrides` are config keys for every run that has them."""

    folder: Path
    data: Path
    datasets: Path
    overrides: Mapping[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.digest = functools.cache(lambda item: digest(self.path(item)))

    @property
    def scores(self) -> Path:
        return self.folder / "scores"

    def path(self, need: Need | FileIn) -> Path:
        if isinstance(need, FileIn):
            return self.path(need.folder) / need.name
        if isinstance(need, Input):
            return self.data / need.path
        if isinstance(need, Prepared):
            return self.datasets / need.name
        return self.folder / need.name / MODEL if isinstance(need, Training) else self.folder / need.name

    def config(self, run: Training) -> ConfigDict:
        return load_config(run.config, self._flags(run))

    def key(self, need: Need) -> str:
        """Returns a hash of what the need is made from, and not of where it lies or how fast it runs."""
        if isinstance(need, Input):
            return self.digest(need)
        settings = self._overrides(need) if isinstance(need, Training) else {}
        settings = {name: value for name, value in settings.items() if name not in SAME_MODEL}
        settings |= {name: "" if isinstance(it, Need | FileIn) else it for name, it in need.settings.items()}
        recipe = need.config if isinstance(need, Training) else need.name
        return fingerprint([recipe, settings, [self.key(each) for each in needs_of(need)]])

    def check_unchanged(self, steps: Sequence[Step]) -> None:
        """Refuses to replace a run that started otherwise. One with no key was trained by hand."""
        keys = self._keys()
        changed = [
            str(self.path(step).parent)
            for step in steps
            if isinstance(step, Training)
            and keys.get(step.name) not in (None, self.key(step))
            and (self.has(step) or any((self.path(step).parent / CHECKPOINTS).glob("*")))
        ]
        if changed:
            raise HalluError(
                "these runs were started from other inputs or settings; change those back, "
                f"choose another --runs, or delete them: {shlex.join(changed)}"
            )

    def finish(self, steps: Sequence[Step]) -> None:
        """Takes the steps that are not done. Call `check_unchanged` first."""
        for step in steps:
            key, is_run = self.key(step), isinstance(step, Training)
            if not (self.has(step) and (is_run or self._keys().get(step.name) == key)):
                self._record(step, key if is_run else None)
                self.make(step)
            self._record(step, key)

    def has(self, step: Step) -> bool:
        return is_model_folder(self.path(step)) if isinstance(step, Training) else self.path(step).exists()

    def make(self, step: Step) -> None:
        if isinstance(step, Prepared):
            logger.info("Preparing %s", step.name)
            source = os.path.commonpath([self.path(each) for each in step.needs]) if step.needs else None
            options = {name: str(value) for name, value in self._settings(step).items()}
            datasets.prepare(pkgutil.resolve_name(DATASETS[step.name]), source, self.datasets, options)
        elif isinstance(step, Written):
            logger.info("Writing %s", self.path(step))
            step.write(self.path(step), self._settings(step))
        else:
            self._train(step)

    def _keys(self) -> dict[str, str | None]:
        return read_stored(self.folder / STEPS).get("steps", {})

    def _record(self, step: Step, key: str | None) -> None:
        stored = {"format_version": FORMAT_VERSION, "steps": self._keys() | {step.name: key}}
        write_whole(self.folder / STEPS, json.dumps(stored, indent=2) + "\n")

    def _train(self, run: Training) -> None:
        workdir, config = self.path(run).parent, self.config(run)
        command = ["hallu-jax", "train", run.config, "--workdir", str(workdir), *self._flags(run)]
        logger.info("Training %s: %s", run.name, shlex.join(command))
        train(task_class(config.task)(config), config, workdir)

    def _settings(self, step: Step) -> dict[str, Any]:
        return {
            name: self.path(v) if isinstance(v, Need | FileIn) else v for name, v in step.settings.items()
        }

    def _overrides(self, run: Training) -> dict[str, Any]:
        keys = flat_settings(load_config(run.config))
        return {key: value for key, value in self.overrides.items() if key in keys}

    def _flags(self, run: Training) -> list[str]:
        """Returns a run's flags. Its own settings are what sets it apart, so they win over the overrides."""
        settings = {"data.dir": self.datasets} | self._overrides(run) | self._settings(run)
        return [f"{PREFIX}{key}={value}" for key, value in settings.items()]
