"""The attention function and the post-norm Transformer block that the encoders share."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Bool, Float

from hallu_jax.models.relative import disentangled_scores

ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "gelu": partial(jax.nn.gelu, approximate=False),
    "gelu_new": partial(jax.nn.gelu, approximate=True),
    "relu": jax.nn.relu,
    "tanh": jnp.tanh,
    "identity": lambda x: x,
}

WEIGHT_INIT = nn.initializers.normal(0.02)
dense = partial(nn.Dense, kernel_init=WEIGHT_INIT)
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


def attend(
    query: Float[Array, "B T N H"],
    key: Float[Array, "B S N H"],
    value: Float[Array, "B S N H"],
    *,
    key_mask: Bool[Array, "B S"],
    scale: float,
    dropout: nn.Dropout,
    bias: Float[Array, "#B N T S"] | None = None,
) -> Float[Array, "B T N*H"]:
    """Softmax of `scale * (query . key + bias)`. Padded queries are computed too, as in BERT.

    Written out because `jax.nn.dot_product_attention` has no dropout.
    """
    scores = jnp.einsum("BTNH,BSNH->BNTS", query, key).astype(jnp.float32)
    if bias is not None:
        scores += bias
    scores = jnp.where(key_mask[:, None, None, :], scores * scale, jnp.finfo(jnp.float32).min)
    weights = dropout(jax.nn.softmax(scores).astype(value.dtype))
    return jnp.einsum("BNTS,BSNH->BTNH", weights, value).reshape(*query.shape[:2], -1)


def split_heads(x: Float[Array, "*batch D"], heads: int) -> Float[Array, "*batch N H"]:
    return x.reshape(*x.shape[:-1], heads, -1)


class Block(nn.Module):
    """Attention, then a feed-forward layer, each followed by a residual sum and a norm.

    It attends to its own input or, given `memory`, to that: half of a co-attention layer.
    `attention_width` is the total width of the heads where it is not the block's own.
    """

    config: BlockConfig
    dtype: DTypeLike = jnp.float32
    train: bool = False
    attention_width: int | None = None

    @nn.compact
    def __call__(
        self,
        x: Float[Array, "B T D"],
        key_mask: Bool[Array, "B S"],
        memory: Float[Array, "B S _"] | None = None,
        bias: Float[Array, "1 N T S"] | None = None,
        distances: Float[Array, "R D"] | None = None,
    ) -> Float[Array, "B T D"]:
        """`bias` is MPNet's position bias; `distances` are DeBERTa's embeddings of relative positions."""
        config = self.config
        linear = partial(dense, dtype=self.dtype)
        norm = partial(layer_norm, epsilon=config.epsilon, dtype=self.dtype)
        drop = nn.Dropout(config.dropout, deterministic=not self.train)
        heads = partial(split_heads, heads=config.heads)

        width = self.attention_width or config.width
        to_query, to_key, to_value = (linear(width, name=name) for name in ("query", "key", "value"))
        memory = x if memory is None else memory
        query, key, value = heads(to_query(x)), heads(to_key(memory)), heads(to_value(memory))
        scale = query.shape[-1] ** -0.5
        if distances is not None:
            distances = drop(distances)
            bias = disentangled_scores(query, key, heads(to_query(distances)), heads(to_key(distances)))
            scale /= 3**0.5  # Three terms are summed: content to content, to position, and from position.
        elif bias is not None:
            bias /= scale  # MPNet adds its bias after scaling.
        attention_dropout = nn.Dropout(config.attention_dropout, deterministic=not self.train)
        attended = attend(
            query, key, value, key_mask=key_mask, scale=scale, dropout=attention_dropout, bias=bias
        )
        x = norm(name="attention_norm")(x + drop(linear(config.width, name="attention_out")(attended)))

        inner = ACTIVATIONS[config.activation](linear(config.mlp_width, name="mlp_in")(x))
        return norm(name="mlp_norm")(x + drop(linear(config.width, name="mlp_out")(inner)))


def block_class(remat: bool) -> type[Block]:
    """`Block`, recomputing its activations in the backward pass if `remat`."""
    return nn.remat(Block) if remat else Block
