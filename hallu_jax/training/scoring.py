"""Scores development data, and decides which checkpoint is the best and when a run ends."""

import logging
import math
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import jax
import numpy as np
from ml_collections import ConfigDict

from hallu_jax.errors import HalluError
from hallu_jax.models.base import Params
from hallu_jax.training.batches import evaluation_plans, read_batches
from hallu_jax.training.checkpoints import Progress
from hallu_jax.training.parallel import Parallel
from hallu_jax.training.task import Examples, Task
from hallu_jax.training.workdir import logged_metrics

logger = logging.getLogger(__name__)


def score(
    parallel: Parallel,
    params: Params,
    examples: Examples,
    config: ConfigDict,
    interrupted: Callable[[], int] = lambda: 0,
) -> dict[str, float]:
    """Returns the mean loss and the task's metrics, with every example counted once.

    Every host gets the same.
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


class UnknownMetric(HalluError):
    """`best_metric` names none of the task's metrics."""


@dataclass(frozen=True)
class Criterion:
    """Names a development metric, and whether its least or its greatest value is the best."""

    metric: str
    mode: str

    @classmethod
    def of(cls, task: Task, config: ConfigDict) -> Self:
        metric = config.best_metric.removeprefix("dev_") or task.best_metric
        usual = "min" if metric.endswith(("loss", "perplexity")) else "max"
        return cls(metric, config.best_mode or (task.best_mode if metric == task.best_metric else usual))

    def __str__(self) -> str:
        return f"{self.mode} dev_{self.metric}"

    def record(self, progress: Progress, metrics: Mapping[str, float]) -> None:
        """Accounts for a scoring at `progress.step`. An undefined value is never the best."""
        value, best = self._value(metrics), progress.best_score
        if math.isfinite(value) and (best is None or (value > best if self.mode == "max" else value < best)):
            progress.best_step, progress.best_score, progress.scorings_since_best = progress.step, value, 0
        elif best is not None:
            progress.scorings_since_best += 1

    def choose_again(self, progress: Progress, workdir: Path, kept: Collection[int]) -> None:
        """Chooses the best of the steps `kept`, after a change of criterion or the loss of a checkpoint."""
        replay = Progress({})
        for line in logged_metrics(workdir):
            dev = {name.removeprefix("dev_"): x for name, x in line.items() if name.startswith("dev_")}
            if dev and line["step"] <= progress.step:
                replay.step = line["step"]
                usable = {name: x for name, x in dev.items() if x is not None and replay.step in kept}
                self.record(replay, dict.fromkeys(dev, math.nan) | usable)
        progress.best_step, progress.best_score = replay.best_step, replay.best_score
        progress.scorings_since_best = replay.scorings_since_best
        logger.info("The best checkpoint is chosen again by %s, from those that were kept", self)

    def _value(self, metrics: Mapping[str, float]) -> float:
        if self.metric not in metrics:
            raise UnknownMetric(f"best_metric must be one of {', '.join(metrics)}, not '{self.metric}'")
        return metrics[self.metric]


def is_finished(progress: Progress, config: ConfigDict) -> bool:
    has_stalled = 0 < config.early_stopping_patience <= progress.scorings_since_best
    return not progress.unscored and (progress.step >= config.num_steps or has_stalled)
