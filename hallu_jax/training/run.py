"""Takes the steps of a run, and scores, logs, saves and answers signals between them."""

import contextlib
import math
import signal
import threading
from collections.abc import Iterator
from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool
from ml_collections import ConfigDict

from hallu_jax.errors import RunError
from hallu_jax.models.base import Params
from hallu_jax.training import hosts
from hallu_jax.training.batches import TrainingPlans, read_batches
from hallu_jax.training.checkpoints import Checkpoints, Progress
from hallu_jax.training.logs import RunLog
from hallu_jax.training.parallel import Parallel
from hallu_jax.training.scoring import Criterion, UnknownMetric, is_finished, score
from hallu_jax.training.step import State
from hallu_jax.training.task import Examples


class Stopped(RunError):
    """The run saved and stopped on a signal. The exit status is the shell's for that signal."""

    def __init__(self, number: int, step: int) -> None:
        super().__init__(
            f"stopped by {signal.Signals(number).name} and saved at step {step}; the same command resumes"
        )
        self.exit_status = 128 + number


@dataclass
class Run:
    """Runs the training loop, from a checkpoint's progress to the last step."""

    parallel: Parallel
    config: ConfigDict
    checkpoints: Checkpoints
    progress: Progress
    criterion: Criterion
    examples: Examples
    dev: Examples | None
    log: RunLog | None  # Only the first host has one.
    received: int = 0  # The signal that this host has received, if any.

    def train(self, state: State) -> State:
        """Takes the remaining steps. Raises `Stopped`, after saving, if any host is signalled."""
        with self._receiving_signals():
            if self.progress.unscored:
                self._score(state.params, self.progress.unscored)
            if not is_finished(self.progress, self.config) and not self.progress.unscored:
                state = self._steps(state)
            self.checkpoints.wait()
            if not is_finished(self.progress, self.config):
                raise Stopped(self._signal(), self.progress.step)
        return state

    def _steps(self, state: State) -> State:
        config, progress = self.config, self.progress
        plans = TrainingPlans(
            self.examples.lengths, batch_size=config.batch_size, buckets=config.data.buckets, seed=config.seed
        )
        indices = range(progress.step, config.num_steps)
        unread = None
        task = self.parallel.step.task
        with read_batches(task, self.examples, plans, indices, config.read_processes) as batches:
            for step, batch in enumerate(self.parallel.prefetched(batches), indices.start + 1):
                state, metrics = self.parallel.update(state, batch, self.received)
                # Metrics are read one step late, so that the devices always have work queued.
                stop = self._record(unread) if unread else 0
                unread = metrics
                if jax.process_count() == 1:  # With nobody to agree with, the signal need not go round.
                    stop = self.received
                last = step == config.num_steps
                saved = last or step % config.checkpoint_every == 0
                scored = self.dev and (last or step % (config.eval_every or config.checkpoint_every) == 0)
                if saved or scored or stop:
                    stop, unread = self._record(metrics, state if scored else None) or stop, None
                    ends = stop or progress.unscored or is_finished(progress, config)
                    if saved or ends or progress.best_step == step:
                        self._save(state)
                    if ends:
                        break
                self.checkpoints.poll()
        return state

    @contextlib.contextmanager
    def _receiving_signals(self) -> Iterator[None]:
        """Turns SIGTERM and Ctrl-C into a request to save and stop. A second Ctrl-C does not wait."""

        def receive(number: int, frame: object) -> None:
            if number == self.received == signal.SIGINT:
                raise KeyboardInterrupt
            self.received = number

        with contextlib.ExitStack() as stack:
            if threading.current_thread() is threading.main_thread():  # No other may handle signals.
                for number in (signal.SIGTERM, signal.SIGINT):
                    stack.callback(signal.signal, number, signal.signal(number, receive) or signal.SIG_DFL)
            yield

    def _signal(self) -> int:
        """Returns the signal that any host has received, or 0."""
        return int(hosts.gathered(self.received).max())

    def _record(self, metrics: dict[str, Array], scored: State | None = None) -> int:
        """Accounts for the next step, scoring the state if one is given. Returns the signal to stop on."""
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
        if scored:
            progress.unscored = values
            try:
                self._score(scored.params, values)
            except UnknownMetric:
                self._save(scored)  # The run resumes here once the name is mended.
                raise
        elif step % self.config.log_every == 0 or step == self.config.num_steps:
            self._write(values)
        return stop

    def _score(self, params: Params, values: dict[str, float]) -> None:
        """Scores the development data.

        A signal cuts it short, and leaves `progress.unscored` for the next start.
        """
        assert self.dev is not None
        if not (metrics := score(self.parallel, params, self.dev, self.config, self._signal)):
            return
        if not math.isfinite(metrics["loss"]):
            raise self._diverged(f"the development loss is not finite ({metrics['loss']})")
        self.criterion.record(self.progress, metrics)
        self.progress.unscored = None
        self._write(values | {f"dev_{name}": value for name, value in metrics.items()})

    def _write(self, values: dict[str, float]) -> None:
        progress = self.progress
        line = {"loss": values["loss"], "mean_loss": progress.unlogged_loss / progress.unlogged_steps}
        progress.unlogged_loss, progress.unlogged_steps = 0.0, 0
        if self.log:
            self.log.write(progress.step, line | values)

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
