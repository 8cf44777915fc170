"""One network with its parameters, compiled."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from hallu_jax.errors import HalluError
from hallu_jax.io.model_folder import Component
from hallu_jax.models.base import Batch, Params, network_class


class Model:
    """`model(batch)` runs `module` with `params` under jit, without dropout."""

    def __init__(self, component: Component, dtype: str = "float32") -> None:
        if dtype not in ("float32", "bfloat16"):
            raise HalluError(f"the dtype must be float32 or bfloat16, not {dtype}")
        self.config = component.config
        self.tokenizer = component.tokenizer
        self.module = network_class(component.architecture)(component.config, jnp.dtype(dtype))
        self.params: Params = jax.device_put(component.params)

    def __call__(self, batch: Batch) -> Any:
        return self._all_outputs({name: _as_array(value) for name, value in batch.items()})

    def compiled(self, select: Callable[[Any], Any]) -> Callable[[Batch], Any]:
        """The network followed by `select`, so that outputs which are not wanted cost nothing."""
        run = jax.jit(lambda params, batch: select(self.module.run(params, batch)))
        return lambda batch: run(self.params, batch)

    @cached_property
    def _all_outputs(self) -> Callable[[Batch], Any]:
        return self.compiled(lambda outputs: outputs)


def _as_array(value: Any) -> Any:
    return value if isinstance(value, jax.Array) else np.asarray(value)
