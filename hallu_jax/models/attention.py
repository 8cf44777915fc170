"""The forms of attention, and the relative positions that T5, MPNet, DeBERTa and ModernBERT add to it."""

from functools import partial
from typing import Any, Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from hallu_jax.errors import HalluError
from hallu_jax.models.dropout import Dropout
from hallu_jax.models.products import product, transposed

AttentionKernel = Literal["xla", "cudnn"]

HIDDEN_BIAS = -1e9  # Hides a key. Finite, so that sums with it stay finite.
_QUERY_CHUNK = 1024
_CUDNN_HEAD_STEP, _CUDNN_WIDEST_HEAD = 8, 128  # Hopper takes 256, Ampere no more.
_DISTANCE_BLOCK = 256


class Projection(NamedTuple):
    kernel: Float[Array, "inputs outputs"]
    bias: Float[Array, "outputs"]


def split_heads(x: Float[Array, "*batch D"], heads: int) -> Float[Array, "*batch N H"]:
    return x.reshape(*x.shape[:-1], heads, -1)


def attend(
    query: Float[Array, "B T N H"],
    key: Float[Array, "B S N H"],
    value: Float[Array, "B S N H"],
    *,
    key_mask: Bool[Array, "B S"],
    scale: float,
    dropout: Dropout,
    bias: Float[Array, "#B #N #T S"] | None = None,
) -> Float[Array, "B T N*H"]:
    """Attends by the softmax of `scale * (query . key + bias)`. Padded queries are computed too, as in BERT.

    Written out because `jax.nn.dot_product_attention` has no dropout.
    """
    scores = jnp.einsum("BTNH,BSNH->BNTS", query, key).astype(jnp.float32)
    if bias is not None:
        scores += bias
    weights = dropout(_softmax(scores * scale, key_mask).astype(value.dtype))
    # einsum would swap the operands, and XLA then transpose the weights, which are the largest array here.
    return (weights @ value.swapaxes(1, 2)).swapaxes(1, 2).reshape(*query.shape[:2], -1)


def attend_disentangled(
    query: Float[Array, "B T N H"],
    key: Float[Array, "B T N H"],
    value: Float[Array, "B T N H"],
    *,
    of_distances: tuple[Float[Array, "2*T-1 N H"], Float[Array, "2*T-1 N H"]],
    key_mask: Bool[Array, "B T"],
    scale: float,
    dropout: Dropout,
    bias: Float[Array, "#B #N #T T"] | None = None,
    by_head: bool = False,
) -> Float[Array, "B T N*H"]:
    """Computes DeBERTa's attention (He et al. 2021, equation 4), given each distance's query and key.

    `bias` is added to the scaled scores. `by_head` keeps the scores within a processor's cache.
    """
    distance_query, distance_key = (each.swapaxes(0, 1) for each in of_distances)
    if bias is not None:
        bias = jnp.broadcast_to(bias, (len(bias), query.shape[2], *bias.shape[2:])).swapaxes(0, 1)
    # With the heads first, the three terms have one layout, and so have their gradients.
    heads: tuple[Any, ...] = (
        *(each.transpose(2, 0, 1, 3) for each in (query, key, value)),
        distance_query[:, ::-1],
        distance_key,
        bias,
    )

    def attend_heads(
        query: Array, key: Array, value: Array, to_query: Array, to_key: Array, bias: Array | None
    ) -> Array:
        scores = product(query, key.mT)
        scores += scores_by_distance(query, to_key) + scores_by_distance(key, to_query).mT
        scores *= scale / 3**0.5
        if bias is not None:
            scores += bias
        scores = jnp.where(key_mask[:, None, :], scores, jnp.finfo(jnp.float32).min)
        weights = jnp.exp(scores - jax.lax.stop_gradient(scores.max(axis=-1, keepdims=True)))
        total = product(dropout(weights.astype(value.dtype)), value)
        return (total / weights.sum(axis=-1, keepdims=True)).astype(value.dtype)

    if by_head:
        attended = jax.lax.map(lambda head: attend_heads(*jax.tree.map(lambda x: x[None], head))[0], heads)
    else:
        attended = attend_heads(*heads)
    return jax.lax.collapse(attended.transpose(1, 2, 0, 3), 2)


def attend_within(
    query: Float[Array, "B T N H"],
    key: Float[Array, "B T N H"],
    value: Float[Array, "B T N H"],
    *,
    radius: int,
    key_mask: Bool[Array, "B T"],
    scale: float,
    dropout: Dropout,
) -> Float[Array, "B T N*H"]:
    """Attends to the keys at most `radius` positions away, at a cost that is linear in the length.

    Each chunk of `radius` queries is a row of its own, whose keys are that chunk and its two neighbours.
    """
    rows, length = key_mask.shape

    def with_neighbours(x: Array) -> Array:
        padded = jnp.pad(_chunks(x, radius), [(0, 0), (1, 1)] + [(0, 0)] * (x.ndim - 1))
        return jax.lax.collapse(jnp.concatenate([padded[:, :-2], padded[:, 1:-1], padded[:, 2:]], 2), 0, 2)

    distance = np.abs(np.arange(radius)[:, None] - np.arange(-radius, 2 * radius))
    attended = attend(
        jax.lax.collapse(_chunks(query, radius), 0, 2),
        with_neighbours(key),
        with_neighbours(value),
        key_mask=with_neighbours(key_mask),
        scale=scale,
        dropout=dropout,
        bias=jnp.where(distance <= radius, 0, HIDDEN_BIAS)[None, None],
    )
    return attended.reshape(rows, -1, attended.shape[-1])[:, :length]


def window_bias(length: int, radius: int) -> Float[Array, "T T"]:
    """Returns the bias that hides every key more than `radius` positions from its query."""
    positions = jnp.arange(length)
    return jnp.where(jnp.abs(positions[:, None] - positions) <= radius, 0, HIDDEN_BIAS)


def attend_in_chunks(
    query: Float[Array, "B T N H"],
    key: Float[Array, "B S N H"],
    value: Float[Array, "B S N H"],
    *,
    key_mask: Bool[Array, "B S"],
    scale: float,
    dropout: Dropout,
) -> Float[Array, "B T N*H"]:
    """Attends as `attend` does. Without dropout, it takes a long sequence a chunk of queries at a time."""
    rows, length = query.shape[:2]
    run = partial(attend, key=key, value=value, key_mask=key_mask, scale=scale, dropout=dropout)
    if length <= 2 * _QUERY_CHUNK or not dropout.is_idle:
        return run(query)
    attended = jax.lax.map(jax.checkpoint(run), _chunks(query, _QUERY_CHUNK).swapaxes(0, 1))
    return attended.swapaxes(0, 1).reshape(rows, -1, attended.shape[-1])[:, :length]


def _chunks(x: Array, size: int) -> Array:
    """[B, T, ...] as [B, chunks, size, ...], padded with zeros."""
    padded = jnp.pad(x, [(0, 0), (0, -x.shape[1] % size)] + [(0, 0)] * (x.ndim - 2))
    return padded.reshape(len(x), -1, size, *x.shape[2:])


def attend_by_cudnn(
    query: Float[Array, "B T N H"],
    key: Float[Array, "B S N H"],
    value: Float[Array, "B S N H"],
    *,
    key_mask: Bool[Array, "B S"],
    scale: float,
    dropout: Dropout,
) -> Float[Array, "B T N*H"]:
    """Attends with cuDNN's kernel. It takes lengths, not a mask, so all padding must be at the end."""
    width = query.shape[-1]
    if not dropout.is_idle:
        raise HalluError("attention_kernel=cudnn has no dropout; set attention_dropout=0")
    if width % _CUDNN_HEAD_STEP or width > _CUDNN_WIDEST_HEAD:
        raise HalluError(
            f"attention_kernel=cudnn needs heads whose width is a multiple of {_CUDNN_HEAD_STEP} "
            f"up to {_CUDNN_WIDEST_HEAD}, not {width}"
        )
    lengths = key_mask.sum(axis=1, dtype=jnp.int32)
    attended = jax.nn.dot_product_attention(
        *map(_even, (query, key, value)), scale=scale, key_value_seq_lengths=lengths, implementation="cudnn"
    )
    return attended[:, : query.shape[1]].reshape(*query.shape[:2], -1)


def _even(x: Float[Array, "B T N H"]) -> Float[Array, "B _ N H"]:
    """Pads to an even length, since JAX refuses to differentiate cuDNN's attention over an odd one."""
    return jnp.pad(x, ((0, 0), (0, x.shape[1] % 2), (0, 0), (0, 0)))


def folding_pays(*, short: int, long: int, long_width: int, width: int, heads: int) -> bool:
    """Returns whether folding saves a quarter of the products, which repays their being narrower."""
    plain = long * long_width * width + short * long * width
    folded = short * long_width * width + heads * short * long * long_width
    return folded < 0.75 * plain


def attend_few_queries(
    query: Float[Array, "B T N H"],
    memory: Float[Array, "B S D"],
    to_key: Projection,
    to_value: Projection,
    *,
    key_mask: Bool[Array, "B S"],
    dropout: Dropout,
) -> Float[Array, "B T N*H"]:
    """Attends with the key and value projections folded in. The keys' bias cancels in the softmax."""
    heads, width = query.shape[2:]
    probes = jnp.einsum("BTNH,DNH->BNTD", query, split_heads(to_key.kernel, heads))
    scores = jnp.einsum("BNTD,BSD->BNTS", probes, memory).astype(jnp.float32)
    weights = dropout(_softmax(scores * width**-0.5, key_mask).astype(memory.dtype))
    mixed = (jax.lax.collapse(weights, 1, 3) @ memory).reshape(probes.shape)
    attended = jnp.einsum("BNTD,DNH->BTNH", mixed, split_heads(to_value.kernel, heads))
    # After dropout the weights no longer sum to 1.
    attended += weights.sum(axis=-1).swapaxes(1, 2)[..., None] * split_heads(to_value.bias, heads)
    return attended.reshape(*query.shape[:2], -1)


def attend_few_keys(
    x: Float[Array, "B T D"],
    key: Float[Array, "B S N H"],
    value: Float[Array, "B S N H"],
    to_query: Projection,
    to_output: Projection,
    *,
    key_mask: Bool[Array, "B S"],
    dropout: Dropout,
) -> Float[Array, "B T D"]:
    """Attends and projects the result, with the query projection folded into the keys."""
    heads, width = key.shape[2:]
    probes = jnp.einsum("BSNH,DNH->BNSD", key, split_heads(to_query.kernel, heads))
    scores = jnp.einsum("BTD,BNSD->BTNS", x, probes).astype(jnp.float32)
    scores += jnp.einsum("BSNH,NH->BNS", key, split_heads(to_query.bias, heads))[:, None]
    weights = dropout(_softmax(scores * width**-0.5, key_mask).astype(x.dtype))
    by_head = value.transpose(2, 0, 1, 3).reshape(heads, -1, width) @ to_output.kernel.reshape(
        heads, width, -1
    )
    outputs = by_head.reshape(heads, *value.shape[:2], -1).swapaxes(0, 1)
    return jax.lax.collapse(weights, 2) @ jax.lax.collapse(outputs, 1, 3) + to_output.bias


def _softmax(scores: Float[Array, "B _ _ S"], key_mask: Bool[Array, "B S"]) -> Float[Array, "B _ _ S"]:
    return jax.nn.softmax(jnp.where(key_mask[:, None, None, :], scores, jnp.finfo(jnp.float32).min))


def bias_buckets(length: int, buckets: int, max_distance: int) -> Int[np.ndarray, "T T"]:
    """Returns each (query, key) pair's bucket: exact when near, logarithmic when far, half for each side."""
    offset = np.arange(length)[None, :] - np.arange(length)[:, None]
    side, exact = buckets // 2, buckets // 4
    distance = np.abs(offset)
    # In float32, as the weights were trained: some distances fall exactly on a bucket's edge.
    ratio = np.log(np.maximum(distance, 1).astype(np.float32) / exact) / np.float32(
        np.log(max_distance / exact)
    )
    far = np.minimum(exact + (ratio * (side - exact)).astype(int), side - 1)
    return (offset > 0) * side + np.where(distance < exact, distance, far)


def causal_buckets(length: int, buckets: int, max_distance: int) -> Int[np.ndarray, "T T"]:
    """Returns a decoder's buckets, all spent on earlier keys. Later keys get 0, and must be masked."""
    return np.tril(bias_buckets(length, 2 * buckets, max_distance))


def distance_rows(length: int, buckets: int, max_distance: int) -> Int[np.ndarray, "R"]:
    """Returns DeBERTa's table row for each query-minus-key distance, from `length - 1` to `1 - length`."""
    offset = np.arange(length - 1, -length, -1)
    exact = buckets // 2
    distance = np.maximum(np.abs(offset), exact).astype(np.float32)
    ratio = np.log(distance / exact) / np.log(np.float32((max_distance - 1) / exact))
    far = np.sign(offset) * (np.ceil(ratio * (exact - 1)).astype(int) + exact)
    return np.clip(np.where(np.abs(offset) <= exact, offset, far) + buckets, 0, 2 * buckets - 1)


def rotated(x: Float[Array, "B T N H"], base: float) -> Float[Array, "B T N H"]:
    """Applies rotary positions (Su et al. 2021), with unit i paired with unit i + H / 2."""
    length, _, width = x.shape[1:]
    # In float32, as the weights were trained.
    frequencies = 1 / np.float32(base) ** (np.arange(0, width, 2, dtype=np.float32) / width)
    angles = (np.arange(length, dtype=np.float32)[:, None] * frequencies)[:, None]
    cos, sin = np.cos(angles), np.sin(angles)
    first, second = jnp.split(x.astype(jnp.float32), 2, axis=-1)
    return jnp.concatenate([first * cos - second * sin, second * cos + first * sin], axis=-1).astype(x.dtype)


def scores_by_distance(
    x: Float[Array, "N B T H"], of_distances: Float[Array, "N 2*T-1 H"]
) -> Float[Array, "N B T T"]:
    """Returns `x[i] . of_distances[j - i + T - 1]` for each i and j, with distances as in `distance_rows`."""
    heads, rows, length, width = x.shape
    # A block of positions reaches only some of the distances.
    count = max(each for each in range(1, length // _DISTANCE_BLOCK + 2) if length % each == 0)
    size = length // count
    reached = [of_distances[:, start : start + length + size - 1] for start in range(0, length, size)]
    blocks = x.reshape(heads, rows, count, size, width).swapaxes(1, 2).reshape(heads, count, -1, width)
    scores = product(blocks, transposed(jnp.stack(reached[::-1], axis=1)))
    skewed = _skew(scores.reshape(heads, count, rows, size, -1))
    return skewed.swapaxes(1, 2).reshape(heads, rows, length, length)


@jax.custom_vjp
def _skew(scores: Float[Array, "*batch T T+S-1"]) -> Float[Array, "*batch T S"]:
    """Returns `scores[i, j - i + T - 1]` at [i, j], by a reshape, which is cheaper than a gather."""
    *leading, length, distances = scores.shape
    if length == 1:
        return scores
    flat = scores.reshape(*leading, -1)[..., length - 1 : -1]
    return flat.reshape(*leading, length, distances - 1)[..., : distances - length + 1]


def _skew_gradient(_: None, skewed: Float[Array, "*batch T S"]) -> tuple[Float[Array, "*batch T T+S-1"]]:
    """Shifts each row back. JAX's own gradient pads the flat array, which a CPU is much slower at."""
    length, others = skewed.shape[-2:]

    def shifted(rows: Array) -> Array:
        columns = jnp.arange(length + others - 1) + (jnp.arange(len(rows)) % length)[:, None] - (length - 1)
        taken = jnp.take_along_axis(rows, columns.clip(0, others - 1), 1, mode="promise_in_bounds")
        return jnp.where((columns >= 0) & (columns < others), taken, 0)

    # The loop keeps XLA from computing each element of `skewed` again inside the gather.
    return (jax.lax.map(shifted, skewed.reshape(len(skewed), -1, others)).reshape(*skewed.shape[:-1], -1),)


_skew.defvjp(lambda scores: (_skew(scores), None), _skew_gradient)
