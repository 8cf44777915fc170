"""The Transformer block that the encoders share."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, Self

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Bool, Float, Int

from hallu_jax.errors import HalluError
from hallu_jax.models import rounding
from hallu_jax.models.attention import (
    AttentionKernel,
    Projection,
    attend,
    attend_by_cudnn,
    attend_disentangled,
    attend_few_keys,
    attend_few_queries,
    attend_in_chunks,
    attend_within,
    folding_pays,
    rotated,
    split_heads,
    window_bias,
)
from hallu_jax.models.dropout import Dropout
from hallu_jax.models.products import product


def _gelu(x: Array) -> Array:
    """Computes PyTorch's GELU, in float32 since the sum cancels. `jax.nn.gelu` is several times slower."""
    return x * (0.5 + 0.5 * jax.lax.erf(x.astype(jnp.float32) * 0.5**0.5)).astype(x.dtype)


ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "gelu": _gelu,
    "gelu_new": partial(jax.nn.gelu, approximate=True),
    "relu": jax.nn.relu,
    "silu": jax.nn.silu,
    "tanh": jnp.tanh,
    "identity": lambda x: x,
}


def _product_of_matrices(x: Array, kernel: Array, _: Any, precision: None) -> Array:
    """Multiplies as two matrices. With more axes, XLA copies both operands of the kernel's gradient."""
    return product(x.reshape(-1, len(kernel)), kernel, x.dtype).reshape(*x.shape[:-1], kernel.shape[1])


def _adapted_linear(layer: Mapping[str, Any], dtype: DTypeLike, x: Array) -> Array:
    """Computes a linear layer from the `parts` that `adapters.merged` kept apart."""
    rows, (fixed, down, up) = (
        x.reshape(-1, x.shape[-1]).astype(dtype),
        (p.astype(dtype) for p in layer["parts"]),
    )
    sums = product(rows, fixed) + product(product(rows, down, dtype), up) + layer.get("bias", 0)
    return sums.astype(dtype).reshape(*x.shape[:-1], -1)


# The embeddings of relative positions, or a layer's queries and keys for them if those are known already.
Distances = Float[Array, "R D"] | tuple[Float[Array, "R D"], Float[Array, "R D"]]

_BY_HEAD_FROM = 384  # Tokens.
_PROJECTIONS = ("query", "key", "value")
WEIGHT_INIT = nn.initializers.normal(0.02)
dense = partial(nn.Dense, kernel_init=WEIGHT_INIT, dot_general=_product_of_matrices)
embed = partial(nn.Embed, embedding_init=WEIGHT_INIT)
# Linen's default variance formula loses precision that parity with PyTorch needs.
layer_norm = partial(nn.LayerNorm, use_fast_variance=False)


@dataclass(frozen=True)
class BlockConfig:
    width: int
    heads: int
    mlp_width: int
    activation: str = "gelu"
    epsilon: float = 1e-12
    dropout: float = 0.1
    attention_dropout: float = 0.1
    # ModernBERT has the opposite of each.
    pre_norm: bool = False
    gated: bool = False
    biases: bool = True

    def norm(self, name: str, dtype: DTypeLike = jnp.float32) -> nn.LayerNorm:
        return layer_norm(epsilon=self.epsilon, use_bias=self.biases, dtype=dtype, name=name)

    def with_dropout(self, rate: float, attention: float | None = None) -> Self:
        return replace(self, dropout=rate, attention_dropout=rate if attention is None else attention)


class Rotary(NamedTuple):
    """One layer's rotary positions, and how far its attention reaches if it is local."""

    base: float
    radius: int | None = None


class Packing(NamedTuple):
    """Lays a batch's real tokens end to end, so that layers which read one token at a time skip padding."""

    slots: Int[Array, "P"]  # Each packed token's index in the flattened batch.
    places: Int[Array, "B T"]  # The reverse. Padding points at some real token.

    @classmethod
    def of(cls, slots: Int[Array, "P"], mask: Bool[Array, "B T"]) -> Self:
        """Returns the packing whose `slots` list the mask's true entries in order. Extra slots are unread."""
        return cls(slots, jnp.maximum(mask.ravel().cumsum() - 1, 0).reshape(mask.shape))

    def pack(self, x: Float[Array, "B T D"]) -> Float[Array, "1 P D"]:
        return x.reshape(-1, x.shape[-1]).at[self.slots].get(mode="promise_in_bounds")[None]

    def unpack(self, x: Float[Array, "1 P D"]) -> Float[Array, "B T D"]:
        return x[0].at[self.places].get(mode="promise_in_bounds")


class Block(nn.Module):
    """Applies attention, then a feed-forward layer, each with a residual sum, and a norm after it or before.

    It attends to its own input or, given `memory`, to that: half of a co-attention layer.
    `attention_width` is the total width of the heads where it is not the block's own.
    """

    config: BlockConfig
    dtype: DTypeLike = jnp.float32
    train: bool = False
    attention_width: int | None = None
    attention_kernel: AttentionKernel = "xla"
    rotary: Rotary | None = None
    normed_input: bool = False  # The first of a stack of pre-norm blocks has no norm before its attention.

    @nn.compact
    def __call__(
        self,
        x: Float[Array, "B T D"],
        key_mask: Bool[Array, "B S"],
        memory: Float[Array, "B S _"] | None = None,
        bias: Float[Array, "#B #N #T S"] | None = None,
        distances: Distances | None = None,
        packing: Packing | None = None,
    ) -> Float[Array, "B T D"]:
        """Returns the next states. `bias` is added to the attention logits, and `distances` are DeBERTa's.

        With `packing`, `x` and the result are packed, and only attention sees the batch's rows.
        """
        config = self.config
        drop = Dropout(config.dropout, deterministic=not self.train)
        if config.pre_norm:
            normed = x if self.normed_input else self._norm("attention_norm")(x)
            x += drop(self._attended(normed, key_mask, normed, bias, distances, packing))
            return x + drop(self._mlp(self._norm("mlp_norm")(x)))
        attended = self._attended(x, key_mask, x if memory is None else memory, bias, distances, packing)
        x = self._norm("attention_norm")(x + drop(attended))
        return self._norm("mlp_norm")(x + drop(self._mlp(x)))

    @nn.nowrap
    def _mlp(self, x: Float[Array, "B T D"]) -> Float[Array, "B T D"]:
        config = self.config
        inner = ACTIVATIONS[config.activation](self._linear("mlp_in", config.mlp_width)(x))
        if config.gated:
            inner *= self._linear("mlp_gate", config.mlp_width)(x)
        return self._linear("mlp_out", config.width)(inner)

    @nn.nowrap
    def _attended(
        self,
        x: Float[Array, "B T D"],
        key_mask: Bool[Array, "B S"],
        memory: Float[Array, "B S _"],
        bias: Float[Array, "#B #N #T S"] | None = None,
        distances: Distances | None = None,
        packing: Packing | None = None,
        prefix: str = "",
    ) -> Float[Array, "B T D"]:
        config, width = self.config, self.attention_width or self.config.width
        heads = partial(split_heads, heads=config.heads)
        to_query, to_key, to_value = (self._linear(prefix + name, width) for name in _PROJECTIONS)
        to_output = self._linear(f"{prefix}attention_out", config.width)
        dropout = Dropout(config.attention_dropout, deterministic=not self.train)

        (queries, own_width), (keys, memory_width) = x.shape[1:], memory.shape[1:]
        by_cudnn = self.attention_kernel == "cudnn" and queries > 1 and not self.is_initializing()
        by_content = bias is None and distances is None and not self.rotary
        if by_content and not (packing or by_cudnn or self.is_initializing()):
            pays = partial(folding_pays, width=width, heads=config.heads)
            if pays(short=queries, long=keys, long_width=memory_width):
                folded = self._projection(f"{prefix}key"), self._projection(f"{prefix}value")
                query = heads(to_query(x))
                return to_output(
                    attend_few_queries(query, memory, *folded, key_mask=key_mask, dropout=dropout)
                )
            if pays(short=keys, long=queries, long_width=own_width):
                folded = self._projection(f"{prefix}query"), self._projection(f"{prefix}attention_out")
                key, value = heads(to_key(memory)), heads(to_value(memory))
                return attend_few_keys(x, key, value, *folded, key_mask=key_mask, dropout=dropout)

        projected = to_query(x), to_key(memory), to_value(memory)
        query, key, value = (heads(packing.unpack(each) if packing else each) for each in projected)
        scale = query.shape[-1] ** -0.5
        kernel = partial(attend_by_cudnn if by_cudnn else attend)
        if by_cudnn and (bias is not None or distances is not None):
            raise HalluError(
                "attention_kernel=cudnn is not for relative positions or an attention bias; set it to xla"
            )
        if isinstance(distances, tuple):
            by_head = jax.default_backend() == "cpu" and keys >= _BY_HEAD_FROM
            of_distances = heads(distances[0].astype(query.dtype)), heads(distances[1].astype(query.dtype))
            kernel = partial(attend_disentangled, of_distances=of_distances, bias=bias, by_head=by_head)
        elif distances is not None:
            distances = Dropout(config.dropout, deterministic=not self.train)(distances)
            of_distances = heads(to_query(distances)), heads(to_key(distances))
            kernel = partial(attend_disentangled, of_distances=of_distances, bias=bias)
        elif bias is not None:
            kernel = partial(attend, bias=bias / scale)  # `attend` scales its bias with the scores.
        if self.rotary:
            base, radius = self.rotary
            query, key = rotated(query, base), rotated(key, base)
            if bias is not None:  # The two faster forms take no bias, so the window joins it.
                if radius:
                    kernel = partial(attend, bias=bias / scale + window_bias(keys, radius))
            elif radius and radius < key.shape[1] - 1:
                kernel = partial(attend_within, radius=radius)
            elif not by_cudnn:
                kernel = partial(attend_in_chunks)
        attended = kernel(query, key, value, key_mask=key_mask, scale=scale, dropout=dropout)
        return to_output(packing.pack(attended) if packing else attended)

    @nn.nowrap
    def _linear(self, name: str, width: int) -> Callable[[Array], Array]:
        layer: Mapping[str, Any] = self.get_variable("params", name, {})
        if rounding.is_rounded(layer):
            return partial(rounding.linear, layer)
        if "parts" in layer:
            return partial(_adapted_linear, layer, self.dtype)
        return dense(width, use_bias=self.config.biases, dtype=self.dtype, name=name)

    @nn.nowrap
    def _norm(self, name: str) -> nn.LayerNorm:
        return self.config.norm(name, self.dtype)

    @nn.nowrap
    def _projection(self, name: str) -> Projection:
        layer = self.variables["params"][name]
        return Projection(*(jnp.asarray(layer[part], self.dtype) for part in Projection._fields))


def block_class(remat: bool) -> type[Block]:
    """Returns `Block`, which with `remat` recomputes its activations in the backward pass."""
    return nn.remat(Block) if remat else Block
