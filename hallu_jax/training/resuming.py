"""Where a run starts: its latest sound checkpoint, and the best one so far."""

import logging
from pathlib import Path

from ml_collections import ConfigDict

from hallu_jax.errors import HalluError
from hallu_jax.models.base import Params
from hallu_jax.training import hosts
from hallu_jax.training.checkpoints import Checkpoints, DamagedCheckpoint, Progress
from hallu_jax.training.config import check_resumable, fixed_settings
from hallu_jax.training.optimizer import Pace, learning_rate_schedule
from hallu_jax.training.parallel import Parallel
from hallu_jax.training.selection import Criterion
from hallu_jax.training.step import State
from hallu_jax.training.workdir import CHECKPOINTS, CONFIG, MODEL, recorded_config

_SPENT = 0.05  # The share of the peak rate below which more steps change little.

logger = logging.getLogger(__name__)


def resume(
    parallel: Parallel, checkpoints: Checkpoints, config: ConfigDict, workdir: Path
) -> tuple[Progress, State | None]:
    """A new run has no state. A damaged checkpoint is set aside only once an earlier one has been read."""
    settings, damaged = fixed_settings(config), dict[int, DamagedCheckpoint]()
    for step in reversed(checkpoints.steps()):
        try:
            progress = checkpoints.progress(step)
            check_resumable(progress.settings, settings, workdir)
            state = checkpoints.restore(step, parallel.abstract_state())
        except DamagedCheckpoint as error:
            damaged[step] = error
            continue
        with hosts.together(HalluError):
            for later, reason in damaged.items():
                logger.warning("Going back to step %d: %s. It is kept as %d.damaged", step, reason, later)
                checkpoints.set_aside(later)
        progress.settings |= settings
        return progress, state
    if damaged:
        raise HalluError(f"{damaged[max(damaged)]}, and no earlier one is sound; choose another --workdir")
    if (workdir / MODEL).exists():
        raise HalluError(f"{workdir} has a model but no checkpoint to resume; choose another --workdir")
    return Progress(settings), None


def continued_pace(progress: Progress, config: ConfigDict, workdir: Path) -> Pace | None:
    """Returns the pace that reaches the schedule's end at `num_steps` with no jump in the learning rate."""
    if config.optimizer.schedule_steps:
        return None
    if progress.pace:
        before = Pace(*progress.pace)
    else:  # The run is new, or its checkpoint is from release 0.1.0.
        planned = recorded_config(workdir) if progress.step and (workdir / CONFIG).exists() else config
        before = Pace(planned.num_steps, planned.num_steps)
    pace = before.ending_at(config.num_steps, progress.step)
    rate, peak = float(learning_rate_schedule(config, pace)(pace.start)), config.optimizer.learning_rate
    decayed = pace.position > config.optimizer.warmup_fraction * pace.length
    if pace.end > before.end and decayed and rate < _SPENT * peak:
        logger.warning(
            "The learning rate has decayed to %.2g and never rises again, so more steps will change little. "
            "To train on from %.2g, start a new workdir with --config.init_from=%s",
            *(rate, peak, workdir / CHECKPOINTS / "latest"),
        )
    return pace


def best_params(
    checkpoints: Checkpoints, progress: Progress, criterion: Criterion, shapes: Params
) -> Params | None:
    """None if the last step is the best. A damaged checkpoint gives way to the next best."""
    sound = set(checkpoints.steps())
    while progress.best_step and progress.best_step != progress.step:
        try:
            return checkpoints.read_params(progress.best_step, shapes)
        except DamagedCheckpoint as error:
            logger.warning("The best step is lost: %s", error)
            sound.discard(progress.best_step)
            criterion.choose_again(progress, checkpoints.folder.parent, sound)
    return None
