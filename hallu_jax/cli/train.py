"""`hallu-jax train` trains a model from a config, and `save` writes one of its checkpoints as a model."""

import argparse
import os
import sys
from pathlib import Path

from hallu_jax.errors import HalluError


def add_train_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "config",
        nargs="?",
        metavar="CONFIG",
        help="a shipped config's name, or a Python file; without one, lists them",
    )
    parser.add_argument(
        "--workdir",
        metavar="DIR",
        help="for checkpoints, logs and the model; a run there resumes",
    )
    parser.usage = "%(prog)s [CONFIG --workdir DIR [--config.KEY=VALUE ...]]"
    parser.epilog = "--config.KEY=VALUE changes one key of the config, as in --config.data.train=rows.jsonl"
    parser.set_defaults(overrides=[])


def run_train(arguments: argparse.Namespace) -> None:
    if not (arguments.config or arguments.workdir or arguments.overrides):
        _list_configs()
        return
    if not arguments.config:
        raise HalluError("train needs a CONFIG; `hallu-jax train` alone lists the shipped ones")
    if not arguments.workdir:
        raise HalluError("train needs --workdir DIR, the folder for checkpoints, logs and the model")

    from hallu_jax.training import hosts
    from hallu_jax.training.config import check_has_data, load_config

    has_peers = hosts.connect()
    config = load_config(arguments.config, arguments.overrides)
    # Before the task loads its weights, which may mean a download.
    check_has_data(config)
    hosts.choose_devices(config)

    from hallu_jax.registry import task_class
    from hallu_jax.training.loop import Breakdown, train

    with hosts.barrier(HalluError):
        task = task_class(config.task)(config)
    try:
        print(train(task, config, arguments.workdir))
    except Breakdown as error:
        if not has_peers:
            raise
        # At a normal exit, JAX waits for every host, and aborts with a C++ stack when one does not come.
        print(f"hallu-jax: error: {error}", file=sys.stderr, flush=True)
        os._exit(error.exit_status)


def _list_configs() -> None:
    from hallu_jax.training.config import shipped_configs

    configs = shipped_configs()
    width = max(map(len, configs))
    for name, function in configs.items():
        summary = (function.__doc__ or "").partition("\n")[0]
        print(f"{name:<{width}}  {summary}")


def add_save_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "checkpoint", metavar="CHECKPOINT", help="WORKDIR/checkpoints/best, or /latest, or /STEP"
    )
    parser.add_argument("destination", metavar="DEST", type=Path, help="the new model folder")


def run_save(arguments: argparse.Namespace) -> None:
    from hallu_jax.api import open_stored
    from hallu_jax.io.model_folder import check_destination, save_model_folder

    check_destination(arguments.destination)
    folder = open_stored(arguments.checkpoint)
    save_model_folder(folder, arguments.destination)
    print(f"Wrote {arguments.destination} from {folder.source}")
