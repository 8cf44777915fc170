"""The steps of a run, and what happens between them."""

import math
from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool
from ml_collections import ConfigDict

from hallu_jax.errors import RunError
from hallu_jax.models.base import Params
from hallu_jax.training.batches import TrainingPlans, read_batches
from hallu_jax.training.checkpoints import Checkpoints, Progress
from hallu_jax.training.logs import RunLog
from hallu_jax.training.parallel import Parallel
from hallu_jax.training.scoring import score
from hallu_jax.training.signals import Stopped, StopRequest
from hallu_jax.training.step import State
from hallu_jax.training.task import Examples


@dataclass
class Run:
    parallel: Parallel
    config: ConfigDict
    checkpoints: Checkpoints
    progress: Progress
    examples: Examples
    dev: Examples | None
    log: RunLog | None  # Only the first host has one.

    def finish(self, state: State) -> State:
        """Take the remaining steps. Raises `Stopped`, after saving, if any host is signalled."""
        config, task = self.config, self.parallel.step.task
        plans = TrainingPlans(
            self.examples.lengths, batch_size=config.batch_size, buckets=config.data.buckets, seed=config.seed
        )
        indices = range(self.progress.step, config.num_steps)
        unread = None
        with StopRequest() as request, read_batches(task, self.examples, plans, indices) as batches:
            for step, batch in enumerate(self.parallel.prefetched(batches), indices.start + 1):
                state, metrics = self.parallel.update(state, batch, request.number)
                # Metrics are read one step late, so that the devices always have work queued.
                stop = self._record(unread) if unread else 0
                unread = metrics
                if jax.process_count() == 1:  # With nobody to agree with, the signal need not go round.
                    stop = request.number
                due = step % config.checkpoint_every == 0 or step == config.num_steps
                if due or stop:
                    stop, unread = self._record(metrics, state if due else None) or stop, None
                    self._save(state)
                if stop and step < config.num_steps:
                    self.checkpoints.wait()
                    raise Stopped(stop, step)
                self.checkpoints.poll()
            self.checkpoints.wait()
        return state

    def _record(self, metrics: dict[str, Array], scored: State | None = None) -> int:
        """Account for the next step, scoring the state if one is given. Returns the signal to stop on."""
        values = {name: float(value) for name, value in jax.device_get(metrics).items()}
        stop, progress = int(values.pop("stop")), self.progress
        step = progress.step = progress.step + 1
        for name in ("loss", "gradient_norm"):
            if not math.isfinite(values[name]):
                raise self._diverged(f"the {name.replace('_', ' ')} is not finite ({values[name]})")
        progress.unlogged_loss += values["loss"]
        progress.unlogged_steps += 1
        if self.log:
            self.log.advance(step, values["loss"])
        dev = self._score(scored.params) if scored and self.dev else {}
        if dev or step % self.config.log_every == 0 or step == self.config.num_steps:
            line = {"loss": values["loss"], "mean_loss": progress.unlogged_loss / progress.unlogged_steps}
            progress.unlogged_loss, progress.unlogged_steps = 0.0, 0
            if self.log:
                self.log.write(step, line | values | dev)
        return stop

    def _score(self, params: Params) -> dict[str, float]:
        assert self.dev is not None
        task, progress = self.parallel.step.task, self.progress
        metrics = score(self.parallel, params, self.dev, self.config)
        if not math.isfinite(metrics["loss"]):
            raise self._diverged(f"the development loss is not finite ({metrics['loss']})")
        value, sign = metrics[task.best_metric], 1 if task.best_mode == "max" else -1
        if math.isfinite(value) and (
            progress.best_score is None or sign * value > sign * progress.best_score
        ):
            progress.best_step, progress.best_score = progress.step, value
        return {f"dev_{name}": value for name, value in metrics.items()}

    def _save(self, state: State) -> None:
        if not _all_finite(state.params):
            raise self._diverged("the parameters are not finite")
        self.checkpoints.save(state, self.progress)

    def _diverged(self, what: str) -> RunError:
        self.checkpoints.wait()
        return RunError(
            f"{what} at step {self.progress.step}; {self.checkpoints.fallback()}. "
            "Try a lower optimizer.learning_rate in a new workdir"
        )


@jax.jit
def _all_finite(params: Params) -> Bool[Array, ""]:
    return jnp.stack([jnp.isfinite(param).all() for param in jax.tree.leaves(params)]).all()
