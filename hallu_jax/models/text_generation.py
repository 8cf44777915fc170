"""Greedy decoding with a T5 `TextModel` that was converted with its decoder and output layer."""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Int

from hallu_jax.models.base import Batch, Params, only_on_cpu
from hallu_jax.models.encoder import Encoder
from hallu_jax.models.t5 import CACHE, T5Decoder
from hallu_jax.models.text import TextConfig


class _State(NamedTuple):
    """What the decoding loop carries."""

    position: Int[Array, ""]
    last: Int[Array, "B"]
    ended: Bool[Array, "B"]
    ids: Int[Array, "B L"]
    cache: Any


def greedy_ids(config: TextConfig, params: Params, batch: Batch, *, length: int) -> Int[Array, "B L"]:
    """The likeliest token at each of up to `length` positions. Padding follows the end token."""
    assert config.decoder is not None
    sizes, pad_id, end_id = config.encoder, config.encoder.pad_id, config.decoder.end_id
    states: Any = Encoder(sizes, jnp.float32, False).apply({"params": params["encoder"]}, batch, train=False)
    memory = states[-1], batch["attention_mask"].astype(bool)
    decoder = T5Decoder(dataclasses.replace(sizes, layers=config.decoder.layers), jnp.float32, False)
    words, outputs = params["encoder"]["t5"]["words"]["embedding"], params["outputs"]["embedding"]

    def decode(cache: Any, last: Array, position: Array) -> Any:
        variables = {"params": params["decoder"]["t5"], **cache}
        x = words[last[:, None]]
        return decoder.apply(variables, x, memory, position=position, length=length, mutable=CACHE)

    def step(state: _State) -> _State:
        hidden, cache = decode(state.cache, state.last, state.position)
        token = jnp.where(state.ended, pad_id, jnp.einsum("BD,WD->BW", hidden[:, 0], outputs).argmax(axis=-1))
        ids = state.ids.at[:, state.position].set(token)
        return _State(state.position + 1, token, state.ended | (token == end_id), ids, cache)

    rows, first = len(memory[0]), jnp.zeros((), jnp.int32)
    start = jnp.full(rows, config.decoder.start_id, jnp.int32)
    _, cache = decode({}, start, first)  # Allocates the cache and projects the input into it.
    # A row of padding would never end, and would keep its batch running.
    state = _State(first, start, ~memory[1].any(axis=1), jnp.full((rows, length), pad_id, jnp.int32), cache)
    return jax.lax.while_loop(lambda s: (s.position < length) & ~only_on_cpu(s.ended.all()), step, state).ids
