"""Chooses a run's hosts and devices, and keeps the hosts in agreement."""

import contextlib
import logging
import os
import signal
from collections.abc import Callable, Iterator
from typing import TypeVar

import jax
import numpy as np
from jax.experimental import multihost_utils
from jax.experimental.compilation_cache import compilation_cache
from ml_collections import ConfigDict

from hallu_jax.errors import HalluError, RunError
from hallu_jax.training.settings import parse_value

COORDINATOR, HOST_COUNT, HOST_INDEX = "HALLU_JAX_COORDINATOR", "HALLU_JAX_HOSTS", "HALLU_JAX_HOST"

T = TypeVar("T")
logger = logging.getLogger(__name__)


def connect() -> bool:
    """Joins the other hosts, and returns whether the environment names any.

    Call it before anything uses JAX.
    """
    count = parse_value(HOST_COUNT, os.environ.get(HOST_COUNT, "1"), 1)
    if count == 1:
        return False
    address = os.environ.get(COORDINATOR, "")
    index = parse_value(HOST_INDEX, os.environ.get(HOST_INDEX, "-1"), 0)
    if not address.rpartition(":")[2].isdecimal() or ":" not in address or not 0 <= index < count:
        raise HalluError(
            f"{HOST_COUNT}={count} needs {COORDINATOR}=HOST:PORT and {HOST_INDEX} from 0 to {count - 1}"
        )
    logger.info("Host %d of %d, waiting for the others at %s", index, count, address)
    local = address.startswith(("127.", "localhost:", "[::1]:"))
    jax.distributed.initialize(
        address,
        count,
        index,
        cluster_detection_method="deactivate",
        coordinator_bind_address=address if local else None,  # By default it listens on every interface.
    )
    signal.signal(signal.SIGTERM, signal.SIG_DFL)  # JAX has taken the signal for a service we do not use.
    return True


def is_first_host() -> bool:
    return jax.process_index() == 0


def choose_devices(config: ConfigDict) -> list[jax.Device]:
    """Returns the run's devices, host by host, once they are known to be what the config asks for."""
    try:
        devices = sorted(jax.devices(config.platform or None), key=lambda d: (d.process_index, d.id))
    except RuntimeError as error:
        hint = (
            "; for NVIDIA cards, install hallu-jax[cuda13] or hallu-jax[cuda12]"
            if config.platform == "gpu"
            else ""
        )
        reason = str(error).splitlines()[0]
        raise HalluError(f"JAX has no {config.platform or 'usable'} device ({reason}){hint}") from error
    if config.attention_kernel == "cudnn" and devices[0].platform != "gpu":
        raise HalluError("attention_kernel=cudnn needs an NVIDIA GPU; without one, set it to xla")
    wanted, hosts = config.num_devices or len(devices), jax.process_count()
    if wanted > len(devices) or (hosts > 1 and wanted != len(devices)):
        raise HalluError(f"num_devices is {wanted}, but JAX has {len(devices)} ({devices[0].device_kind})")
    if len(set(np.bincount([device.process_index for device in devices]))) > 1:
        raise HalluError("every host must have the same number of devices")
    accumulation_steps(config, wanted)  # Checks that the batch divides.
    if hosts > 1:
        # Only the first host writes the cache. If it alone skips compiling, the others wait a day for its
        # share of a GPU's autotuning. On CPUs, a warm cache deadlocks the step's collectives.
        jax.config.update("jax_enable_compilation_cache", False)
        compilation_cache.reset_cache()  # JAX reads that setting once, and a task may have compiled already.
    return devices[:wanted]


def accumulation_steps(config: ConfigDict, devices: int) -> int:
    """Returns the config's accumulation steps, where 0 is one example at a time, if the batch divides."""
    steps = config.accumulation_steps or max(config.batch_size // devices, 1)
    if config.batch_size % (devices * steps):
        raise HalluError(
            f"batch_size {config.batch_size} does not divide over {devices} device(s) "
            f"and {steps} accumulation step(s)"
        )
    return steps


@contextlib.contextmanager
def barrier(failure: type[HalluError] = RunError) -> Iterator[None]:
    """Waits for every host to finish the block. If one fails, the others stop too instead of hanging."""
    try:
        yield
    except Exception:
        gathered(True)
        raise
    if (failed := gathered(False)).any():
        raise failure(f"host {failed.argmax()} has stopped; its log says why")


@contextlib.contextmanager
def on_first_host(make: Callable[[], contextlib.AbstractContextManager[T]]) -> Iterator[T | None]:
    """Enters a context on the first host alone. The others wait for that, and get None."""
    with contextlib.ExitStack() as stack:
        with barrier(HalluError):
            entered = stack.enter_context(make()) if is_first_host() else None
        yield entered


def check_agreement(digest: str, what: str) -> None:
    digests = gathered(np.frombuffer(digest.encode(), np.uint8))
    if (digests != digests[0]).any():
        raise HalluError(f"the hosts do not have the same {what}")


def gathered(value: int | np.ndarray) -> np.ndarray:
    """Returns every host's value, stacked. Each must call it."""
    if jax.process_count() == 1:
        return np.asarray(value)[None]
    return multihost_utils.process_allgather(np.asarray(value))
