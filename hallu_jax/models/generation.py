"""Writes text with a speaker or a T5, one token at a time, in a loop that compiles as a whole."""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Bool, Float, Int, Key

from hallu_jax.models.base import Batch, Params
from hallu_jax.models.encoder import Encoder
from hallu_jax.models.speaker import Speaker
from hallu_jax.models.t5 import CACHE, T5Decoder
from hallu_jax.models.text import TextConfig


@struct.dataclass
class Sampling:
    """Nucleus sampling with a temperature."""

    keys: Key[Array, "B"]  # One for each row, so that a row's text does not depend on its batch.
    temperature: float = struct.field(pytree_node=False, default=1.0)
    top_p: float = struct.field(pytree_node=False, default=1.0)


class Generated(NamedTuple):
    """The tokens that were written."""

    ids: Int[Array, "B T"]  # Padding follows the end token.
    log_probs: Float[Array, "B T"]  # The model's own, whatever the sampling; 0 for padding.


class _State(NamedTuple):
    """What the decoding loop carries."""

    position: Int[Array, ""]
    last: Int[Array, "B"]
    ended: Bool[Array, "B"]
    written: Generated
    cache: Any


def generate(
    speaker: Speaker,
    params: Params,
    paths: Batch,
    sampling: Sampling | None = None,
    allowed: Bool[Array, "W"] | bool = True,
    *,
    length: int,
) -> Generated:
    """Writes up to `length` of the `allowed` tokens: the likeliest each time, unless `sampling` is given."""
    pad_id, end_id = speaker.config.text.pad_id, speaker.config.end_id
    encoded: Any = speaker.apply({"params": params}, paths, method="encode")
    _, memory = encoded

    def predict(cache: Any, last: Array, position: Array) -> Any:
        variables = {"params": params, **cache}
        return speaker.apply(variables, last, memory, position, length, method="next_logits", mutable=CACHE)

    start = jnp.full(len(memory[0]), pad_id, jnp.int32)
    return _write(predict, start, jnp.zeros(len(start), bool), pad_id, end_id, length, sampling, allowed)


def greedy_ids(config: TextConfig, params: Params, batch: Batch, *, length: int) -> Int[Array, "B L"]:
    """Decodes greedily with a T5 that was converted with its decoder and its output layer."""
    assert config.decoder is not None
    sizes = config.encoder
    states: Any = Encoder(sizes).apply({"params": params["encoder"]}, batch)
    memory = states[-1], batch["attention_mask"].astype(bool)
    decoder = T5Decoder(dataclasses.replace(sizes, layers=config.decoder.layers), jnp.float32, False)
    words, outputs = params["encoder"]["t5"]["words"]["embedding"], params["outputs"]["embedding"]

    def predict(cache: Any, last: Array, position: Array) -> Any:
        variables, x = {"params": params["decoder"]["t5"], **cache}, words[last[:, None]]
        hidden, cache = decoder.apply(variables, x, memory, position=position, length=length, mutable=CACHE)
        return jnp.einsum("BD,WD->BW", hidden[:, 0], outputs), cache

    start = jnp.full(len(memory[0]), config.decoder.start_id, jnp.int32)
    is_padding = ~memory[1].any(axis=1)  # Such a row would never end, and would keep its batch running.
    return _write(predict, start, is_padding, sizes.pad_id, config.decoder.end_id, length).ids


def _write(
    predict: Callable[[Any, Array, Array], Any],
    start: Int[Array, "B"],
    ended: Bool[Array, "B"],
    pad_id: int,
    end_id: int,
    length: int,
    sampling: Sampling | None = None,
    allowed: Bool[Array, "W"] | bool = True,
) -> Generated:
    """Runs the decoding loop. `predict(cache, last token, position)` returns logits and the next cache."""
    rows = len(start)

    def step(state: _State) -> _State:
        logits, cache = predict(state.cache, state.last, state.position)
        options = jnp.where(allowed, logits, -jnp.inf)
        token = options.argmax(axis=-1) if sampling is None else _sample(options, sampling, state.position)
        log_prob = jax.nn.log_softmax(logits)[jnp.arange(rows), token]
        token, log_prob = jnp.where(state.ended, pad_id, token), jnp.where(state.ended, 0, log_prob)
        ids, log_probs = state.written
        written = Generated(
            ids.at[:, state.position].set(token), log_probs.at[:, state.position].set(log_prob)
        )
        return _State(state.position + 1, token, state.ended | (token == end_id), written, cache)

    first = jnp.zeros((), jnp.int32)
    blank = Generated(jnp.full((rows, length), pad_id, jnp.int32), jnp.zeros((rows, length)))
    _, cache = predict({}, start, first)  # Allocates the cache and projects the input into it.
    state = _State(first, start, ended, blank, cache)
    return jax.lax.while_loop(
        lambda s: (s.position < length) & ~_only_on_cpu(s.ended.all()), step, state
    ).written


def _sample(logits: Float[Array, "B W"], sampling: Sampling, position: Int[Array, ""]) -> Int[Array, "B"]:
    logits = logits / sampling.temperature
    if sampling.top_p < 1:
        logits = nucleus(logits, sampling.top_p)
    keys = jax.vmap(jax.random.fold_in, (0, None))(sampling.keys, position)
    return jax.vmap(jax.random.categorical)(keys, logits)


def nucleus(logits: Float[Array, "B W"], top_p: float) -> Float[Array, "B W"]:
    """Keeps the fewest likeliest tokens whose probabilities add up to `top_p`."""
    ordered = jnp.sort(logits, axis=-1, descending=True)
    shares = jax.nn.softmax(ordered)
    lowest = jnp.where(shares.cumsum(axis=-1) - shares < top_p, ordered, jnp.inf).min(axis=-1, keepdims=True)
    return jnp.where(logits >= lowest, logits, -jnp.inf)


def _only_on_cpu(condition: jax.Array) -> jax.Array:
    """Returns the condition on a CPU, and a constant False elsewhere.

    A GPU makes its host wait at each turn of a loop of unknown length, so one thread could keep only one
    GPU busy.
    """
    return jax.lax.platform_dependent(condition, cpu=lambda x: x, default=jnp.zeros_like)
