"""What a person or a script watches: the progress bar, `metrics.jsonl`, curves, boards and the profiler."""

import collections
import contextlib
import datetime
import json
import logging
import math
import time
from collections.abc import Mapping
from pathlib import Path

import jax
from ml_collections import ConfigDict

from hallu_jax.io.output import write_whole
from hallu_jax.io.progress import progress_bar
from hallu_jax.training.dashboards import Board, WandbLog, draw_curves
from hallu_jax.training.workdir import METRICS, TENSORBOARD, logged_metrics, record

PROFILE_AFTER = 10  # Steps left out of a trace, since they compile.
SPEED_STEPS = 50  # Speed is over this many steps, with any compiling, scoring and saving among them.
DRAW_SECONDS = 120  # Between drawings of the curves, which are also drawn when a run stops.

logger = logging.getLogger(__name__)


class RunLog(contextlib.ExitStack):
    """Records the steps after `start`, on the first host. It drops what was logged past `start` before."""

    def __init__(self, workdir: Path, config: ConfigDict, start: int, *, unscored: bool = False) -> None:
        """Opens the logs. If `unscored`, the line of step `start` itself is still to come."""
        super().__init__()
        self._workdir, self._config = workdir, config
        self._times = collections.deque([time.monotonic()], maxlen=SPEED_STEPS + 1)
        self._speed = 0.0
        logged = start - unscored  # The last step whose line is kept.
        kept = [line for line in logged_metrics(workdir) if line["step"] <= logged]
        write_whole(workdir / METRICS, "".join(json.dumps(line) + "\n" for line in kept))
        record(workdir, config)
        self._lines = self.enter_context((workdir / METRICS).open("a", encoding="utf-8", buffering=1))
        self._boards: list[Board | WandbLog] = []
        self._boards.append(self.enter_context(contextlib.closing(Board(workdir / TENSORBOARD, logged))))
        if config.wandb_project:
            self._boards.append(self.enter_context(contextlib.closing(WandbLog(workdir, config))))
        self._drawn = time.monotonic()
        self.callback(self._draw)
        self._bar = self.enter_context(progress_bar())
        self._bar_id = self._bar.add_task("", total=config.num_steps, completed=start)
        first = max(start, min(start + PROFILE_AFTER, config.num_steps - config.profile_steps))
        self._traced = range(first, first + config.profile_steps)
        self._trace = self.enter_context(contextlib.ExitStack())
        self._profile(start)

    def advance(self, step: int, loss: float) -> None:
        """Moves the progress bar and the profiler on. Call it after every step."""
        self._times.append(time.monotonic())
        seconds = max(self._times[-1] - self._times[0], 1e-9)
        self._speed = (len(self._times) - 1) * self._config.batch_size / seconds
        description = f"loss {loss:.4f}, {self._speed:,.1f} examples/s"
        self._bar.update(self._bar_id, completed=step, description=description)
        self._profile(step)

    def write(self, step: int, metrics: Mapping[str, float]) -> None:
        values = {**metrics, "examples_per_second": round(self._speed, 2)}
        # JSON has no NaN, which is what an undefined metric gives.
        line = {"step": step} | {name: x if math.isfinite(x) else None for name, x in values.items()}
        self._lines.write(json.dumps(line) + "\n")
        for board in self._boards:
            board.write(step, {name: x for name, x in values.items() if math.isfinite(x)})
        self._print(step, metrics)
        if time.monotonic() > self._drawn + DRAW_SECONDS:
            self._draw()

    def _draw(self) -> None:
        self._drawn = time.monotonic()
        try:
            draw_curves(self._workdir)
        except OSError as error:  # It must not hide why a run has stopped.
            logger.warning("Cannot draw the curves (%s)", error)

    def _print(self, step: int, metrics: Mapping[str, float]) -> None:
        shown = [
            f"{name} {x:.4f}" for name, x in metrics.items() if name == "loss" or name.startswith("dev_")
        ]
        text = f"step {step}/{self._config.num_steps}: {', '.join(shown)}"
        if self._bar.disable and not self._speed:
            logger.info("%s", text)
        elif self._bar.disable:
            seconds = (self._config.num_steps - step) * self._config.batch_size / self._speed
            left = datetime.timedelta(seconds=round(seconds))
            logger.info("%s, %.1f examples/s, %s left", text, self._speed, left)
        elif len(shown) > 1:
            self._bar.console.print(text, markup=False, highlight=False)

    def _profile(self, step: int) -> None:
        if self._traced and step == self._traced.start:
            self._trace.enter_context(jax.profiler.trace(self._workdir / TENSORBOARD))
        elif step == self._traced.stop:
            self._trace.close()
