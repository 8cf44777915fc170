"""An encoder's layers as one loop, for scoring. It compiles several times sooner than layer after layer."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from hallu_jax.models.attention import distance_rows
from hallu_jax.models.base import Params, only_on_cpu
from hallu_jax.models.encoder_config import EncoderConfig
from hallu_jax.models.layers import Block

STACK = "stack"
_TRIM_FROM = 256  # Tokens. Below this, trimming the last layer does not repay compiling it.


def stacked(params: Params, config: EncoderConfig) -> Params:
    """An encoder's parameters with its layers in one tree; or as they are, if its layers differ in kind."""
    if config.family == "t5" or config.block.pre_norm:
        return params
    others = dict(params)
    layers = [others.pop(f"layer_{index}") for index in range(config.layers)]
    stack = jax.tree.map(lambda *arrays: np.stack(arrays), *layers)
    if config.family == "deberta":  # Its position projections do not depend on the input.
        table, norm = np.asarray(params["relative"]["embedding"]), params["relative_norm"]
        table = table - table.mean(axis=1, keepdims=True)
        table /= np.sqrt(table.var(axis=1, keepdims=True) + config.block.epsilon)
        table = table * norm["scale"] + norm["bias"]
        for name in ("query", "key"):
            stack[f"distance_{name}"] = table @ stack[name]["kernel"] + stack[name]["bias"][:, None]
    return others | {STACK: stack}


def run_stack(
    stack: Params,
    config: EncoderConfig,
    layers: range,
    x: Float[Array, "B T D"],
    mask: Bool[Array, "B T"],
    bias: Float[Array, "1 N T T"] | None,
    read: Bool[Array, "B T"] | None,
) -> Float[Array, "B T D"]:
    """Returns the states after these layers. A CPU's last layer skips a first half that is not `read`."""
    block, length = Block(config.block, parent=None), x.shape[1]

    def layer(index: Array | int, x: Array, start: int = 0) -> Array:
        params, distances = jax.tree.map(lambda array: array[index], stack), None
        if config.family == "deberta":
            rows = distance_rows(length, config.relative_buckets, config.relative_max_distance)
            distances = params["distance_query"][rows], params["distance_key"][rows]
        of_queries = None if bias is None else bias[:, :, start:]
        states: Any = block.apply({"params": params}, x[:, start:], mask, x, of_queries, distances)
        return jnp.concatenate([x[:, :start], states], axis=1)

    if read is None or length < _TRIM_FROM or not layers:
        return jax.lax.fori_loop(layers.start, layers.stop, layer, x)
    half, last = length // 2, layers[-1]
    is_whole = ~only_on_cpu(~read[:, :half].any())
    x = jax.lax.fori_loop(layers.start, last + is_whole, layer, x)
    return jax.lax.cond(is_whole, lambda x: x, lambda x: layer(last, x, half), x)
