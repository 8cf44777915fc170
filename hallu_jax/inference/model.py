"""Compiles a network with its parameters for scoring, in float32 or with rounded products."""

import dataclasses
import functools
import itertools
import logging
import timeit
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from hallu_jax.errors import HalluError
from hallu_jax.io.model_folder import Component, ModelFolder
from hallu_jax.models import rounding
from hallu_jax.models.base import Batch, Params
from hallu_jax.models.rounding import with_rounded_kernels

# Each device compiles a program anew, which a job of fewer batches would not repay.
BATCHES_ON_ONE_DEVICE = 32

_TRIAL_SHAPE = (512, 512)
_TRIALS = 10
_CLEAR_GAIN = 1.25  # Linear layers are only part of the work.
# These components score too, though another comes first in their folders.
_ALSO_SCORING = ("nli", "close_reader")

logger = logging.getLogger(__name__)


def scoring_precision() -> AbstractContextManager[Any]:
    """Returns a context in which traced float32 products keep every bit.

    From Ampere on, a GPU's default is TF32.
    """
    return jax.default_matmul_precision("float32")


def scoring_devices() -> list[jax.Device]:
    """Returns all of this machine's accelerators.

    Virtual CPU devices share their cores, so one is as fast.
    """
    devices = jax.local_devices()
    return devices[:1] if devices[0].platform == "cpu" else devices


class Model:
    """`model(batch)` runs `module` with `params` under jit, without dropout."""

    def __init__(self, component: Component, dtype: str = "float32") -> None:
        if dtype not in ("float32", "bfloat16"):
            raise HalluError(f"the dtype must be float32 or bfloat16, not {dtype}")
        self.config = component.config
        self.tokenizer = component.tokenizer
        self.module = component.network(jnp.dtype(dtype))
        params, precision = component.params, component.precision
        self.params: Params = jax.device_put(
            params if precision == "float32" else with_rounded_kernels(params, precision)
        )
        self._params_on = functools.cache(functools.partial(jax.device_put, self.params))  # By device.
        self._all_outputs = jax.jit(self.module.run)

    def __call__(self, batch: Batch) -> Any:
        with scoring_precision():  # On one device, since the caller may combine the arrays of several calls.
            return self._all_outputs(self.params, {name: _as_array(value) for name, value in batch.items()})

    def compiled(self, select: Callable[[Any], Any], **options: Any) -> Callable[..., Any]:
        """Compiles the network followed by `select`, so that outputs which are not wanted cost nothing."""
        return self.jit_on_devices(lambda params, batch: select(self.module.run(params, batch, **options)))

    def jit_on_devices(self, function: Callable[..., Any], **jit_options: Any) -> Callable[..., Any]:
        """Compiles `function(params, batch, ...)` into a function of `(batch, ...)`, at scoring precision.

        Successive batches go to the devices in turn, so dispatch several before reading a result.
        With `compile_only`, it compiles for every device and runs nothing.
        """
        run, devices, calls = jax.jit(function, **jit_options), scoring_devices(), itertools.count()

        def placed(turn: int, batch: Any) -> tuple[Params, Any]:
            if not turn:
                return self.params, batch
            return self._params_on(devices[turn]), jax.device_put(batch, devices[turn])

        def call(batch: Any, *arguments: Any, compile_only: bool = False, **options: Any) -> Any:
            with scoring_precision():
                if compile_only:
                    turns = range(len(devices))
                    return [
                        run.lower(*placed(each, batch), *arguments, **options).compile() for each in turns
                    ]
                turn = max(next(calls) - BATCHES_ON_ONE_DEVICE, 0) % len(devices)
                return run(*placed(turn, batch), *arguments, **options)

        return call


def _as_array(value: Any) -> Any:
    return value if isinstance(value, jax.Array) else np.asarray(value)


def at_precision(folder: ModelFolder, precision: str) -> ModelFolder:
    """Returns the model with its scoring networks at this precision.

    An encoder beside them is not rounded, since its vectors may be cached.
    """
    if precision == "float32":
        return folder
    scoring = {*itertools.islice(folder.components, 1), *_ALSO_SCORING} & folder.components.keys()
    if not (names := [name for name in scoring if rounding.has_blocks(folder.components[name].params)]):
        logger.warning(
            "warning: this model has no Transformer block to round, so %s changes nothing", precision
        )
        return folder
    if jax.default_backend() == "cpu" and speed_up(precision) < _CLEAR_GAIN:
        logger.warning("warning: on this processor %s is little faster than float32, or slower", precision)
    rounded = {name: dataclasses.replace(folder.components[name], precision=precision) for name in names}
    return dataclasses.replace(folder, components={**folder.components, **rounded})


@functools.cache
def speed_up(precision: str) -> float:
    """Returns how many times faster a linear layer is than in float32, by the best of alternating trials."""
    x = np.ones(_TRIAL_SHAPE, np.float32)
    x, layer = jax.device_put((x, rounding.rounded(x, precision)))
    runs = functools.partial(jax.jit(jnp.matmul), x, x), functools.partial(jax.jit(rounding.linear), layer, x)

    def seconds(run: Callable[[], jax.Array]) -> float:
        return timeit.timeit(lambda: run().block_until_ready(), number=1)

    exact, rounded = np.min([[*map(seconds, runs)] for _ in range(_TRIALS)], axis=0)
    return float(exact / rounded)
