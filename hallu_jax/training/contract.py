"""Tells the author of a task, in a sentence, which part of `Task`'s contract it breaks."""

import logging
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jax
import numpy as np

from hallu_jax.errors import HalluError
from hallu_jax.io.model_folder import is_model_folder, stored_architectures
from hallu_jax.models.base import Network, architecture_of, class_path, is_listed, storage_obstacle
from hallu_jax.training.task import Examples, Task

logger = logging.getLogger(__name__)


def check_task(task: Task) -> None:
    name, network = type(task).__name__, getattr(task, "network", None)
    if not hasattr(task, "config"):
        raise HalluError(f"{name}.__init__ must call super().__init__(config)")
    if not isinstance(network, Network):
        found = "not set" if network is None else f"a {type(network).__name__}"
        raise HalluError(
            f"{name}.__init__ must set self.network to a hallu_jax.extend.Network, which is a Flax module "
            f"with a config and an example_batch(); it is {found}"
        )
    if (
        type(network).example_batch is Network.example_batch
        and type(network).init_params is Network.init_params
    ):
        raise HalluError(f"{type(network).__name__} needs example_batch(), an input to initialise it with")
    if obstacle := storage_obstacle(network):
        logger.warning("No model folder can hold this network: %s", obstacle)
    elif not is_listed(type(network)) and (
        network.__module__ == "__main__" or "<" in class_path(type(network))
    ):
        logger.warning(
            "No other program can load %s; define it at the top of a module", type(network).__name__
        )
    task.class_weights()


def check_first_batch(task: Task, examples: Examples, rows: int) -> None:
    """Checks `collate` and `loss` by their shapes alone.

    The package's own tasks have tests, and are spared the time of tracing.
    """
    name = type(task).__name__
    if type(task).__module__.startswith("hallu_jax."):
        return
    chosen = [examples[row % len(examples)] for row in range(rows)]
    batch = task.collate(chosen, int(examples.lengths[:rows].max()))
    if not (isinstance(batch, Mapping) and all(_has_rows(x, rows) for x in jax.tree.leaves(batch, _is_list))):
        raise HalluError(f"{name}.collate must give a dict of NumPy arrays with one row for each example")
    result = jax.eval_shape(task.loss, task.network.param_shapes(), dict(batch), jax.random.key(0))
    if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], Mapping)):
        raise HalluError(
            f"{name}.loss must give a pair: each example's loss, and a dict of arrays for metrics"
        )
    if (shape := getattr(result[0], "shape", None)) != (rows,):
        raise HalluError(f"{name}.loss must give one loss for each example, of shape {(rows,)}, not {shape}")
    arrays = {
        key: x for key, x in result[1].items() if getattr(x, "shape", None) != ()
    }  # Scalars are logged.
    if task.config.data.dev and (wrong := [key for key, x in arrays.items() if not _has_rows(x, rows)]):
        raise HalluError(f"'{wrong[0]}', which {name}.loss gives for metrics, needs one row for each example")


def check_export(task: Task, path: Path) -> None:
    """Checks that `export` stored the trained network.

    A folder that names the network's base class would load without complaint, and score differently.
    """
    name, trained = type(task).__name__, type(task.network)
    if not path.exists():
        raise HalluError(
            f"{name}.export wrote nothing; it must call save_model_folder(folder, path, replace=True)"
        )
    stored = stored_architectures(path) if is_model_folder(path) else []
    if not is_listed(trained) and class_path(trained) not in stored and architecture_of(trained) in stored:
        shutil.rmtree(path)
        raise HalluError(
            f"{name} trained a {trained.__name__} and exported it as the stock '{architecture_of(trained)}'; "
            "export Component.of(self.network, params, tokenizer), and run the same command again"
        )


def _has_rows(array: Any, rows: int) -> bool:
    is_numeric = hasattr(array, "dtype") and np.dtype(array.dtype).kind not in "OSU"
    return is_numeric and array.shape[:1] == (rows,)


def _is_list(value: Any) -> bool:
    return isinstance(value, list) and not any(hasattr(item, "shape") for item in value)
