"""A block's linear layers with inputs in bfloat16 or int8, for scoring. Sums and results keep 32 bits."""

from collections.abc import Mapping
from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

_LAYERS = ("query", "key", "value", "attention_out", "mlp_in", "mlp_gate", "mlp_out")
_LARGEST = 127
_TINY = 1e-30  # The scale of a row or a column of zeros.


def has_blocks(params: Mapping[str, Any]) -> bool:
    return _is_block(params) or any(has_blocks(each) for each in params.values() if isinstance(each, Mapping))


def with_rounded_kernels(params: Mapping[str, Any], dtype: str) -> dict[str, Any]:
    """Adds a rounded copy of each block's kernels. The kernels themselves stay, for code that reads them."""
    if _is_block(params):
        layers = params.keys() & _LAYERS
        return {**params, **{name: params[name] | rounded(params[name]["kernel"], dtype) for name in layers}}
    return {
        name: with_rounded_kernels(each, dtype) if isinstance(each, Mapping) else each
        for name, each in params.items()
    }


def is_rounded(layer: Mapping[str, Any]) -> bool:
    return "rounded" in layer


def linear(layer: Mapping[str, Array], x: Float[Array, "*batch inputs"]) -> Float[Array, "*batch outputs"]:
    rows, kernel = x.reshape(-1, x.shape[-1]), layer["rounded"]
    if kernel.dtype == jnp.int8:
        # A token's scale is its own, so that its result does not depend on the rest of its batch.
        scales = jnp.maximum(jnp.abs(rows).max(axis=-1, keepdims=True) / _LARGEST, _TINY)
        integers = jnp.rint(rows * (1 / scales)).astype(jnp.int8)
        sums = jnp.matmul(integers, kernel, preferred_element_type=jnp.int32) * scales * layer["scales"]
    else:
        sums = jnp.matmul(rows.astype(kernel.dtype), kernel, preferred_element_type=jnp.float32)
    return (sums + layer.get("bias", 0)).reshape(*x.shape[:-1], -1)


def _is_block(params: Mapping[str, Any]) -> bool:
    return {"attention_out", "mlp_in", "mlp_out"} <= params.keys()


def rounded(kernel: Float[np.ndarray, "*layers inputs outputs"], dtype: str) -> dict[str, np.ndarray]:
    if dtype != "int8":
        return {"rounded": np.asarray(kernel, jnp.dtype(dtype))}
    scales = np.maximum(np.abs(kernel).max(axis=-2, keepdims=True) / _LARGEST, _TINY)
    return {"rounded": np.rint(kernel / scales).astype(np.int8), "scales": scales}
