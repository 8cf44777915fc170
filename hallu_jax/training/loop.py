"""Defines `train`, which goes from a task and a config to a model folder, and resumes a workdir."""

import contextlib
import copy
import logging
from collections.abc import Iterator, Sequence
from pathlib import Path

import jax
from ml_collections import ConfigDict

from hallu_jax.errors import HalluError, RunError
from hallu_jax.io.fingerprints import fingerprint
from hallu_jax.models.base import Params
from hallu_jax.training import hosts
from hallu_jax.training.batches import open_examples
from hallu_jax.training.checkpoints import Checkpoints, DamagedCheckpoint, Progress
from hallu_jax.training.config import (
    DEV_DIGEST,
    TRAIN_DIGEST,
    check_config,
    check_has_data,
    check_resumable,
    fixed_settings,
)
from hallu_jax.training.contract import check_export, check_first_batch, check_task
from hallu_jax.training.logs import RunLog
from hallu_jax.training.optimizer import Pace, learning_rate_schedule, without
from hallu_jax.training.parallel import MODES, Parallel
from hallu_jax.training.run import Run
from hallu_jax.training.scoring import Criterion, is_finished
from hallu_jax.training.step import State, Step
from hallu_jax.training.task import Examples, Task
from hallu_jax.training.workdir import CHECKPOINTS, CONFIG, MODEL, claim, recorded_config

_SHARED_BY_HOSTS = ("num_steps", "checkpoint_every", "eval_every", "early_stopping_patience", "parallel")

logger = logging.getLogger(__name__)

_SPENT = 0.05  # The share of the peak rate below which more steps change little.


class Breakdown(RunError):
    """The run met a full disk, a full device or a lost host. The other hosts have not been told."""


def train(task: Task, config: ConfigDict, workdir: str | Path) -> Path:
    """Trains to `config.num_steps` and returns the model folder. With several hosts, each calls this."""
    check_config(config)
    check_has_data(config)
    check_task(task)
    criterion = Criterion.of(task, config)
    workdir = Path(workdir).expanduser().absolute()
    devices = hosts.choose_devices(config)
    config = copy.deepcopy(config)  # The caller's may be used again, on other devices.
    config.accumulation_steps = hosts.accumulation_steps(config, len(devices))
    parallel = MODES[config.parallel](Step(task, config), devices, config.accumulation_steps)
    _announce(parallel.step, config, devices)

    checkpoints = Checkpoints(workdir / CHECKPOINTS, config.keep_checkpoints)
    with (
        hosts.on_first_host(lambda: claim(workdir)),
        contextlib.closing(checkpoints),
        _breakdowns(checkpoints),
    ):
        plan = [fixed_settings(config), [config[key] for key in _SHARED_BY_HOSTS], criterion]
        hosts.check_agreement(fingerprint([plan, checkpoints.steps()]), "config and workdir")
        progress, state = resume(parallel, checkpoints, config, workdir)
        progress.pace = pace = continued_pace(progress, config, workdir)
        parallel.step.set_pace(pace)
        with hosts.barrier(HalluError):
            examples, dev = _data(task, config, progress, workdir)
        hosts.check_agreement(fingerprint(progress.settings), "data")
        checkpoints.prune(progress.best_step)
        _review_best(progress, criterion, Criterion(task.best_metric, task.best_mode), checkpoints)
        _announce_start(progress, config)
        state = state or parallel.initial_state(_pretrained(task))
        if not is_finished(progress, config):
            start, unscored = progress.step, bool(progress.unscored)
            with hosts.on_first_host(lambda: RunLog(workdir, config, start, unscored=unscored)) as log:
                run = Run(parallel, config, checkpoints, progress, criterion, examples, dev, log)
                state = run.train(state)
        if progress.step < config.num_steps:
            logger.info(
                "Stopped early at step %d, after %d scoring(s) without a new best",
                *(progress.step, progress.scorings_since_best),
            )
        _export(task, parallel, state, checkpoints, progress, criterion, workdir / MODEL)
    return workdir / MODEL


@contextlib.contextmanager
def _breakdowns(checkpoints: Checkpoints) -> Iterator[None]:
    try:
        yield
    except (OSError, jax.errors.JaxRuntimeError) as error:
        reason = str(error).partition("\n")[0][:300]
        advice = ". Try accumulation_steps, remat or parallel=fsdp" if "RESOURCE_EXHAUSTED" in reason else ""
        raise Breakdown(f"training broke down ({reason}); {checkpoints.fallback()}{advice}") from error


def _announce(step: Step, config: ConfigDict, devices: Sequence[jax.Device]) -> None:
    params = step.shapes.params
    total, trainable = (
        sum(x.size for x in jax.tree.leaves(p)) for p in (params, without(params, step.frozen))
    )
    logger.info(
        f"Devices: {len(devices)} x {devices[0].device_kind} on {jax.process_count()} host(s), "
        f"parallel={config.parallel}\n"
        f"Batch: {config.batch_size} global, {config.batch_size // len(devices)} per device, "
        f"in {config.accumulation_steps} accumulation step(s)\n"
        f"Precision: {config.precision} compute, float32 state, matmul_precision={config.matmul_precision}\n"
        f"Parameters: {total:,}, of which {trainable:,} are trained"
    )


def _announce_start(progress: Progress, config: ConfigDict) -> None:
    if is_finished(progress, config):
        key = "num_steps" if progress.step >= config.num_steps else "early_stopping_patience"
        logger.info("The run is already at step %d; a larger %s extends it", progress.step, key)
    elif progress.step:
        logger.info("Resuming from step %d", progress.step)


def _review_best(
    progress: Progress, criterion: Criterion, of_task: Criterion, checkpoints: Checkpoints
) -> None:
    """Chooses the best step again if the criterion has changed, or that step's checkpoint is gone."""
    kept = checkpoints.steps()
    changed = (progress.best_by or str(of_task)) != str(criterion)
    if progress.step and (changed or (progress.best_step or progress.step) not in kept):
        criterion.choose_again(progress, checkpoints.folder.parent, kept)
    progress.best_by = str(criterion)


def _data(
    task: Task, config: ConfigDict, progress: Progress, workdir: Path
) -> tuple[Examples, Examples | None]:
    # The smaller one first, so that a mistake in it does not wait for the other to be encoded.
    dev = open_examples(task, config.data.dev) if config.data.dev else None
    examples = open_examples(task, config.data.train)
    check_first_batch(task, examples, config.batch_size // jax.process_count())
    contents = {TRAIN_DIGEST: examples.identity, DEV_DIGEST: dev and dev.identity}
    contents |= {f"the digest of {key}": digest for key, digest in task.data_digests().items()}
    check_resumable(progress.settings, contents, workdir)
    progress.settings |= contents
    logger.info("Examples: %d for training, %d for development", len(examples), len(dev or ()))
    if not dev and (config.best_metric or config.eval_every or config.early_stopping_patience):
        logger.warning("Without data.dev, best_metric, eval_every and early_stopping_patience do nothing")
    return examples, dev


def _pretrained(task: Task) -> Params:
    params = task.pretrained_params()
    if task.config.init_from and not params:
        logger.warning("%s takes no parameter from init_from", type(task).__name__)
    return params


def _export(
    task: Task,
    parallel: Parallel,
    state: State,
    checkpoints: Checkpoints,
    progress: Progress,
    criterion: Criterion,
    path: Path,
) -> None:
    last = parallel.to_host(state.params)
    jax.tree.map(lambda array: array.delete(), state)  # Makes room on the devices, for fitting a threshold.
    with hosts.barrier():
        if not hosts.is_first_host():
            return
        best = best_params(checkpoints, progress, criterion, parallel.step.shapes.params)
        try:
            parallel.step.task.export(best or last, path)
            check_export(task, path)
        except HalluError as error:
            raise RunError(f"{error}; {checkpoints.fallback()}") from error
    why = (
        f"the best by dev_{criterion.metric}, {progress.best_score:.4f}" if progress.best_step else "the last"
    )
    logger.info("Wrote %s from step %d (%s)", path, progress.best_step or progress.step, why)


def resume(
    parallel: Parallel, checkpoints: Checkpoints, config: ConfigDict, workdir: Path
) -> tuple[Progress, State | None]:
    """Returns the progress and state of the latest sound checkpoint.

    A new run has no state. A damaged checkpoint is set aside only once an earlier one has been read.
    """
    settings, damaged = fixed_settings(config), dict[int, DamagedCheckpoint]()
    for step in reversed(checkpoints.steps()):
        try:
            progress = checkpoints.progress(step)
            check_resumable(progress.settings, settings, workdir)
            state = checkpoints.restore(step, parallel.abstract_state())
        except DamagedCheckpoint as error:
            damaged[step] = error
            continue
        with hosts.barrier(HalluError):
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
    """Returns the best step's parameters, or None if that is the last step.

    A damaged checkpoint gives way to the next best.
    """
    sound = set(checkpoints.steps())
    while progress.best_step and progress.best_step != progress.step:
        try:
            return checkpoints.read_params(progress.best_step, shapes)
        except DamagedCheckpoint as error:
            logger.warning("The best step is lost: %s", error)
            sound.discard(progress.best_step)
            criterion.choose_again(progress, checkpoints.folder.parent, sound)
    return None
