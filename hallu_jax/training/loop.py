"""`train`: from a task and a config to a model folder, resuming whatever the workdir holds."""

import contextlib
import logging
from collections.abc import Iterator, Sequence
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
from hallu_jax.training.settings import split_list
from hallu_jax.training.step import State, Step
from hallu_jax.training.task import Examples, Task
from hallu_jax.training.workdir import CHECKPOINTS, MODEL, claim

logger = logging.getLogger(__name__)


def train(task: Task, config: ConfigDict, workdir: str | Path) -> Path:
    """Train to `config.num_steps` and return the model folder. With several hosts, each calls this."""
    check_config(config)
    check_has_data(config)
    workdir = Path(workdir).expanduser().absolute()
    devices = hosts.choose_devices(config)
    parallel = MODES[config.parallel](Step(task, config), devices, config.accumulation_steps)
    _announce(parallel.step, config, devices)

    checkpoints = Checkpoints(workdir / CHECKPOINTS, config.keep_checkpoints)
    with hosts.on_first_host(lambda: claim(workdir)), contextlib.closing(checkpoints):
        with hosts.together(HalluError):
            progress = _progress(checkpoints, config, workdir)
            examples, dev = _data(task, config, progress, workdir)
        pace = [progress.step, config.num_steps, config.checkpoint_every, config.parallel]
        hosts.check_agreement(fingerprint([progress.settings, pace]), "config, data and workdir")

        with _breakdowns(checkpoints):
            state = _state(parallel, checkpoints, progress)
            checkpoints.prune(progress.best_step)
            if progress.step < config.num_steps:
                with hosts.on_first_host(lambda: RunLog(workdir, config, progress.step)) as log:
                    state = Run(parallel, config, checkpoints, progress, examples, dev, log).finish(state)
            _export(parallel, state, checkpoints, progress, workdir / MODEL)
    return workdir / MODEL


@contextlib.contextmanager
def _breakdowns(checkpoints: Checkpoints) -> Iterator[None]:
    """A full disk, a full device or a lost host."""
    try:
        yield
    except (OSError, jax.errors.JaxRuntimeError) as error:
        reason = str(error).partition("\n")[0][:300]
        advice = ". Try accumulation_steps, remat or parallel=fsdp" if "RESOURCE_EXHAUSTED" in reason else ""
        raise RunError(f"training broke down ({reason}); {checkpoints.fallback()}{advice}") from error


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


def _data(
    task: Task, config: ConfigDict, progress: Progress, workdir: Path
) -> tuple[Examples, Examples | None]:
    # The smaller one first, so that a mistake in it does not wait for the other to be encoded.
    dev = open_examples(task, config.data.dev) if split_list(config.data.dev) else None
    examples = open_examples(task, config.data.train)
    contents = {"the digest of data.train": examples.identity, "the digest of data.dev": dev and dev.identity}
    check_resumable(progress.settings, contents, workdir)
    progress.settings |= contents
    logger.info("Examples: %d for training, %d for development", len(examples), len(dev or ()))
    return examples, dev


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
