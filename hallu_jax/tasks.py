"""The class that a config's `task` names."""

import pkgutil
from pathlib import Path

from ml_collections import ConfigDict

from hallu_jax.errors import HalluError
from hallu_jax.io.model_folder import ModelFolder
from hallu_jax.io.own_classes import own_class
from hallu_jax.registry import TASKS
from hallu_jax.training.past_step import exported_checkpoint
from hallu_jax.training.task import Task


def checkpoint_model(path: Path) -> ModelFolder:
    """The model of `WORKDIR/checkpoints/STEP`."""

    def make_task(config: ConfigDict) -> Task:
        if config.task in TASKS:
            return task_class(config.task)(config)
        return own_class(config.task, Task, path.parents[1])(config)  # type: ignore[type-abstract]

    return exported_checkpoint(path, make_task)


def task_class(name: str) -> type[Task]:
    if name in TASKS:
        return pkgutil.resolve_name(TASKS[name])
    if ":" not in name:
        raise HalluError(f"task must be module:Class or one of {', '.join(TASKS)}, not '{name}'")
    try:
        found = pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise HalluError(f"cannot import the task {name} ({error}); is it on PYTHONPATH?") from error
    if not (isinstance(found, type) and issubclass(found, Task)):
        raise HalluError(f"{name} is not a subclass of hallu_jax.extend.Task")
    if missing := sorted(found.__abstractmethods__):
        raise HalluError(f"the task {name} lacks the method(s) {', '.join(missing)}")
    return found
