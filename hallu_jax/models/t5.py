"""T5's encoder and decoder: pre-norm, without biases, and with unscaled attention."""

from collections.abc import Callable
from functools import partial

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike
from jaxtyping import Array, Bool, Float, Int

from hallu_jax.models import rounding
from hallu_jax.models.attention import HIDDEN_BIAS, attend, bias_buckets, causal_buckets, split_heads
from hallu_jax.models.dropout import Dropout
from hallu_jax.models.encoder_config import EncoderConfig
from hallu_jax.models.layers import ACTIVATIONS, embed

CACHE = "cache"  # The collection that holds a decoder's keys and values between positions.

Memory = tuple[Float[Array, "B S D"], Bool[Array, "B S"]]  # An encoder's output and its mask.
Heads = Float[Array, "B S N H"]


class T5Block(nn.Module):
    """Applies a T5 layer. A decoder's also attends to `memory`, and given a `position`, `x` is only that."""

    config: EncoderConfig
    dtype: DTypeLike
    train: bool

    @nn.compact
    def __call__(
        self,
        x: Float[Array, "B T D"],
        mask: Bool[Array, "B S"],
        bias: Float[Array, "#B N T S"],
        memory: Memory | None = None,
        position: Int[Array, ""] | None = None,
    ) -> Float[Array, "B T D"]:
        block = self.config.block
        norm = partial(nn.RMSNorm, epsilon=block.epsilon, dtype=self.dtype)
        drop = Dropout(block.dropout, deterministic=not self.train)
        attention_dropout = Dropout(block.attention_dropout, deterministic=not self.train)
        attention = partial(attend, scale=1.0, dropout=attention_dropout)

        normed = norm(name="attention_norm")(x)
        key, value = (self._history(name, normed, position, mask.shape[1]) for name in ("key", "value"))
        attended = attention(self._heads("query", normed), key, value, key_mask=mask, bias=bias)
        x += drop(self._linear("attention_out", block.width)(attended))

        if memory is not None:
            query = self._heads("cross_query", norm(name="cross_norm")(x))
            key, value = (self._once(name, memory[0], position) for name in ("cross_key", "cross_value"))
            x += drop(
                self._linear("cross_out", block.width)(attention(query, key, value, key_mask=memory[1]))
            )

        normed = norm(name="mlp_norm")(x)
        inner = ACTIVATIONS[block.activation](self._linear("mlp_in", block.mlp_width)(normed))
        if self.config.gated_mlp:
            inner *= self._linear("mlp_gate", block.mlp_width)(normed)
        return x + drop(self._linear("mlp_out", block.width)(drop(inner)))

    @nn.nowrap
    def _history(self, name: str, x: Array, position: Array | None, length: int) -> Heads:
        """Returns the projection of `x`, or of every position so far."""
        heads = self._heads(name, x)
        if position is None:
            return heads
        past = self.variable(CACHE, f"{name}s", jnp.zeros, (len(x), length, *heads.shape[2:]), heads.dtype)
        past.value = jax.lax.dynamic_update_slice_in_dim(past.value, heads, position, axis=1)
        return past.value

    @nn.nowrap
    def _once(self, name: str, memory: Array, position: Array | None) -> Heads:
        if position is None:
            return self._heads(name, memory)
        return self.variable(CACHE, f"{name}s", self._heads, name, memory).value

    @nn.nowrap
    def _heads(self, name: str, x: Array) -> Heads:
        block = self.config.block
        head_width = self.config.head_width or block.width // block.heads
        # T5 scales the queries' first weights where other Transformers scale the attention scores.
        variance = 1 / head_width if name.endswith("query") else 1.0
        return split_heads(self._linear(name, block.heads * head_width, variance)(x), block.heads)

    @nn.nowrap
    def _linear(self, name: str, width: int, variance: float = 1.0) -> Callable[[Array], Array]:
        if rounding.is_rounded(self.get_variable("params", name, {})):
            return partial(rounding.linear, self.get_variable("params", name))
        init = nn.initializers.variance_scaling(variance, "fan_in", "normal")
        return nn.Dense(width, use_bias=False, dtype=self.dtype, kernel_init=init, name=name)


class T5Encoder(nn.Module):
    config: EncoderConfig
    dtype: DTypeLike
    remat: bool
    train: bool

    @nn.compact
    def __call__(
        self,
        input_ids: Int[Array, "B T"] | None,
        mask: Bool[Array, "B T"],
        added: Float[Array, "B T D"] | None,
        *,
        attention_bias: Float[Array, "#B #N #T T"] | None = None,
        stop: int | None = None,
        resume: tuple[int, Float[Array, "B T D"]] | None = None,
    ) -> list[Float[Array, "B T D"]]:
        """Returns the states as `Encoder` does. Without `input_ids` it reads only the vectors in `added`."""
        config = self.config
        drop = Dropout(config.block.dropout, deterministic=not self.train)
        buckets = bias_buckets(mask.shape[1], config.relative_buckets, config.relative_max_distance)
        bias = embed(config.relative_buckets, config.block.heads, name="relative")(buckets)
        bias = bias.transpose(2, 0, 1)[None]
        if attention_bias is not None:
            bias += attention_bias
        words = 0 if input_ids is None else embed(config.vocab_size, config.width, name="words")(input_ids)
        start, x = resume or (0, drop(jnp.asarray(words if added is None else words + added)))
        states = [x]
        block_class = nn.remat(T5Block) if self.remat else T5Block
        for index in range(start, config.layers if stop is None else stop):
            block = block_class(config, self.dtype, self.train, name=f"layer_{index}")
            states.append(block(states[-1], mask, bias))
        if stop is not None:
            return states
        final_norm = nn.RMSNorm(epsilon=config.block.epsilon, dtype=self.dtype, name="final_norm")
        return [*states[:-1], drop(final_norm(states[-1]))]


class T5Decoder(nn.Module):
    config: EncoderConfig
    dtype: DTypeLike
    remat: bool

    @nn.compact
    def __call__(
        self,
        x: Float[Array, "B T D"],
        memory: Memory,
        *,
        train: bool = False,
        position: Int[Array, ""] | None = None,
        length: int | None = None,
    ) -> Float[Array, "B T D"]:
        """Decodes all positions at once or, with a mutable `CACHE`, one `position` of `length`."""
        config, length = self.config, length or x.shape[1]
        drop = Dropout(config.block.dropout, deterministic=not train)
        buckets = jnp.asarray(causal_buckets(length, config.relative_buckets, config.relative_max_distance))
        queries = jnp.arange(length) if position is None else position[None]
        bias = embed(config.relative_buckets, config.block.heads, name="relative")(buckets[queries])
        bias = jnp.where(np.arange(length) <= queries[:, None], bias.transpose(2, 0, 1), HIDDEN_BIAS)[None]
        mask = jnp.ones((1, length), bool)  # Padding comes last, so no real position sees it.
        x = drop(x)
        block_class = nn.remat(T5Block) if self.remat else T5Block
        for index in range(config.layers):
            x = block_class(config, self.dtype, train, name=f"layer_{index}")(x, mask, bias, memory, position)
        return drop(nn.RMSNorm(epsilon=config.block.epsilon, dtype=self.dtype, name="final_norm")(x))
