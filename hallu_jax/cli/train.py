"""`hallu-jax train`: train a model from a config."""

import argparse
import logging
import pkgutil
from typing import Any

from hallu_jax.api import TASKS
from hallu_jax.errors import HalluError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("config", metavar="CONFIG", help="a shipped config's name, or a Python file")
    parser.add_argument(
        "--workdir",
        required=True,
        metavar="DIR",
        help="for checkpoints, logs and the model; a run there resumes",
    )
    parser.usage = "%(prog)s CONFIG --workdir DIR [--config.KEY=VALUE ...]"
    parser.epilog = "--config.KEY=VALUE changes one key of the config, as in --config.data.train=rows.jsonl"
    parser.set_defaults(overrides=[])


def run(arguments: argparse.Namespace) -> int:
    from hallu_jax.training import hosts
    from hallu_jax.training.config import check_has_data, load_config

    # Orbax logs pages of tracebacks for a failed save, which the trainer then reports in one line.
    logging.getLogger("absl").setLevel(logging.CRITICAL)
    hosts.connect()
    config = load_config(arguments.config, arguments.overrides)
    # Before the task loads its weights, which may mean a download.
    check_has_data(config)
    hosts.choose_devices(config)

    from hallu_jax.training.loop import train

    with hosts.together(HalluError):
        task = _task_class(config.task)(config)
    print(train(task, config, arguments.workdir))
    return 0


def _task_class(name: str) -> Any:
    from hallu_jax.training.task import Task

    if name in TASKS:
        return pkgutil.resolve_name(TASKS[name])
    if ":" not in name:
        raise HalluError(f"task must be module:Class or one of {', '.join(TASKS)}, not '{name}'")
    try:
        found = pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise HalluError(f"cannot import the task {name} ({error}); is it on PYTHONPATH?") from error
    if not (isinstance(found, type) and issubclass(found, Task)):
        raise HalluError(f"{name} is not a subclass of hallu_jax.training.task.Task")
    return found
