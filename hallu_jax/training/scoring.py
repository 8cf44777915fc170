"""A task's metrics on development data."""

from collections.abc import Callable

import jax
import numpy as np
from ml_collections import ConfigDict

from hallu_jax.models.base import Params
from hallu_jax.training.batches import evaluation_plans, read_batches
from hallu_jax.training.parallel import Parallel
from hallu_jax.training.task import Examples


def score(
    parallel: Parallel,
    params: Params,
    examples: Examples,
    config: ConfigDict,
    interrupted: Callable[[], int] = lambda: 0,
) -> dict[str, float]:
    """The mean loss and the task's metrics, with every example counted once. Every host gets the same.

    `interrupted` is asked before each batch, and if it says so there are no metrics.
    """
    task = parallel.step.task
    batch_size = config.batch_size // config.accumulation_steps
    plans = evaluation_plans(examples.lengths, batch_size=batch_size, buckets=config.data.buckets)
    params = parallel.whole(params)  # Gathered once, and not for each batch.
    losses = np.zeros(len(examples))
    outputs: list[dict[str, np.ndarray]] = [{}] * len(examples)
    with read_batches(task, examples, plans.__getitem__, range(len(plans))) as batches:
        for plan, batch in zip(plans, batches, strict=True):
            if interrupted():
                return {}
            batch_losses, batch_outputs = jax.device_get(parallel.evaluate(params, batch))
            losses[plan.rows] = batch_losses  # A repeated row only overwrites itself.
            for position, row in enumerate(plan.rows):
                outputs[row] = {name: array[position] for name, array in batch_outputs.items()}
    metrics = {"loss": losses.mean(), **task.metrics(outputs)}
    return {name: float(value) for name, value in metrics.items()}
