"""`train`: from a task and a config to a model folder, resuming whatever the workdir holds."""

import contextlib
import logging
from collections.abc import Sequence
from pathlib import Path

import jax
from ml_collections import ConfigDict

from hallu_jax.errors import HalluError, RunError
from hallu_jax.training import hosts
from hallu_jax.training.batches import open_examples
from hallu_jax.training.checkpoints import Checkpoints, Progress
from hallu_jax.training.config import check_config, check_has_data, check_resumable, fixed_settings
from hallu_jax.training.fingerprint import fingerprint
from hallu_jax.training.logs import RunLog
from hallu_jax.training.optimizer import without
from hallu_jax.training.parallel import MODES, Parallel
from hallu_jax.training.run import Run
from hallu_jax.training.step import State, Step
from hallu_jax.training.task import Task
from hallu_jax.training.workdir import CHECKPOINTS, MODEL, claim, record

logger = logging.getLogger(__name__)


def train(task: Task, config: ConfigDict, workdir: str | Path) -> Path:
    """Train to `config.num_steps` and return the model folder. With several hosts, each calls this."""
    check_config(config)
    check_has_data(config)
    workdir = Path(workdir).expanduser().absolute()
    devices = hosts.choose_devices(config)
    parallel = MODES[config.parallel](Step(task, config), devices, config.accumulation_steps)
    _announce(parallel.step, config, devices)

    with contextlib.ExitStack() as stack:
        checkpoints = Checkpoints(workdir / CHECKPOINTS, config.keep_checkpoints)
        with hosts.together(HalluError):
            if hosts.is_first_host():
                stack.enter_context(claim(workdir))
        stack.callback(checkpoints.close)
        with hosts.together(HalluError):
            progress = _progress(checkpoints, config, workdir)
            examples = open_examples(task, config.data.train)
            dev = open_examples(task, config.data.dev) if config.data.dev.strip(", ") else None
            contents = {"data.train's digest": examples.identity, "data.dev's digest": dev and dev.identity}
            check_resumable(progress.settings, contents, workdir)
            progress.settings |= contents
        pace = [progress.step, config.num_steps, config.checkpoint_every, config.parallel]
        hosts.check_agreement(fingerprint([progress.settings, pace]), "config, data and workdir")
        logger.info("Examples: %d for training, %d for development", len(examples), len(dev or ()))

        state = _state(parallel, checkpoints, progress)
        checkpoints.prune(progress.best_step)
        if progress.step < config.num_steps:
            with contextlib.ExitStack() as logs:
                log = None
                with hosts.together(HalluError):
                    if hosts.is_first_host():
                        log = logs.enter_context(RunLog(workdir, config, progress.step))
                        record(workdir, config)
                state = Run(parallel, config, checkpoints, progress, examples, dev, log).finish(state)
        _export(parallel, state, checkpoints, progress, workdir / MODEL)
    return workdir / MODEL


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
        f"Precision: {config.precision} compute, float32 state\n"
        f"Parameters: {total:,}, of which {trainable:,} are trained"
    )


def _progress(checkpoints: Checkpoints, config: ConfigDict, workdir: Path) -> Progress:
    settings, progress = fixed_settings(config), checkpoints.latest()
    if progress is None:
        if (workdir / MODEL).exists():
            raise HalluError(f"{workdir} has a model but no checkpoint to resume; choose another --workdir")
        return Progress(settings)
    check_resumable(progress.settings, settings, workdir)
    progress.settings |= settings
    if progress.step < config.num_steps:
        logger.info("Resuming from step %d", progress.step)
    else:
        logger.info("The run is already at step %d; a larger num_steps extends it", progress.step)
    return progress


def _state(parallel: Parallel, checkpoints: Checkpoints, progress: Progress) -> State:
    if progress.step:
        return checkpoints.restore(progress.step, parallel.abstract_state())
    return parallel.initial_state(parallel.step.task.pretrained_params())


def _export(
    parallel: Parallel, state: State, checkpoints: Checkpoints, progress: Progress, path: Path
) -> None:
    task, params, step = parallel.step.task, state.params, progress.best_step or progress.step
    if step != progress.step:
        jax.tree.map(lambda array: array.delete(), state)  # Makes room on the devices.
        params = checkpoints.restore_params(step, parallel.abstract_state().params)
    params = parallel.to_host(params)
    with hosts.together():
        if hosts.is_first_host():
            try:
                task.export(params, path)
            except HalluError as error:
                raise RunError(f"{error}; {checkpoints.fallback()}") from error
    why = (
        f"the best by dev_{task.best_metric}, {progress.best_score:.4f}" if progress.best_step else "the last"
    )
    logger.info("Wrote %s from step %d (%s)", path, step, why)
