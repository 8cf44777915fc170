"""The T5 encoder: pre-norm, without biases, and with unscaled attention."""

from functools import partial

import flax.linen as nn
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Bool, Float, Int

from hallu_jax.models.encoder_config import EncoderConfig
from hallu_jax.models.layers import ACTIVATIONS, attend, dense, embed, split_heads
from hallu_jax.models.relative import bias_buckets


class T5Block(nn.Module):
    config: EncoderConfig
    dtype: DTypeLike
    train: bool

    @nn.compact
    def __call__(
        self, x: Float[Array, "B T D"], mask: Bool[Array, "B T"], bias: Float[Array, "1 N T T"]
    ) -> Float[Array, "B T D"]:
        block = self.config.block
        linear = partial(dense, use_bias=False, dtype=self.dtype)
        norm = partial(nn.RMSNorm, epsilon=block.epsilon, dtype=self.dtype)
        drop = nn.Dropout(block.dropout, deterministic=not self.train)

        normed = norm(name="attention_norm")(x)
        width = block.heads * (self.config.head_width or block.width // block.heads)
        query, key, value = (
            split_heads(linear(width, name=name)(normed), block.heads) for name in ("query", "key", "value")
        )
        attention_dropout = nn.Dropout(block.attention_dropout, deterministic=not self.train)
        attended = attend(query, key, value, key_mask=mask, scale=1.0, dropout=attention_dropout, bias=bias)
        x += drop(linear(block.width, name="attention_out")(attended))

        normed = norm(name="mlp_norm")(x)
        inner = ACTIVATIONS[block.activation](linear(block.mlp_width, name="mlp_in")(normed))
        if self.config.gated_mlp:
            inner *= linear(block.mlp_width, name="mlp_gate")(normed)
        return x + drop(linear(block.width, name="mlp_out")(drop(inner)))


class T5Encoder(nn.Module):
    config: EncoderConfig
    dtype: DTypeLike
    remat: bool
    train: bool

    @nn.compact
    def __call__(
        self, input_ids: Int[Array, "B T"], mask: Bool[Array, "B T"], added: Float[Array, "B T D"] | None
    ) -> list[Float[Array, "B T D"]]:
        config = self.config
        drop = nn.Dropout(config.block.dropout, deterministic=not self.train)
        buckets = bias_buckets(input_ids.shape[1], config.relative_buckets, config.relative_max_distance)
        bias = embed(config.relative_buckets, config.block.heads, name="relative")(buckets)
        words = embed(config.vocab_size, config.width, name="words")(input_ids)
        states = [drop(words if added is None else words + added)]
        block_class = nn.remat(T5Block) if self.remat else T5Block
        for index in range(config.layers):
            block = block_class(config, self.dtype, self.train, name=f"layer_{index}")
            states.append(block(states[-1], mask, bias.transpose(2, 0, 1)[None]))
        final_norm = nn.RMSNorm(epsilon=config.block.epsilon, dtype=self.dtype, name="final_norm")
        return [*states[:-1], drop(final_norm(states[-1]))]
