"""A follower after the recurrent VLN-BERT of Hong et al. (2021), in the form that starts from PREVALENT.

The instruction is encoded once, and its first token becomes the state. At each step the state and the options
attend to the instruction and then to each other, and the state's attention to the options is the policy.
"""

from dataclasses import dataclass
from typing import ClassVar

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from hallu_jax.models.base import Batch
from hallu_jax.models.dropout import Dropout
from hallu_jax.models.encoder import Encoder
from hallu_jax.models.encoder_config import EncoderConfig
from hallu_jax.models.follower import (
    IMPOSSIBLE,
    Follower,
    FollowerConfig,
    option_features,
    past_features,
    views_towards,
)
from hallu_jax.models.layers import block_class, dense

Text = tuple[Float[Array, "B T D"], Bool[Array, "B T"]]


@dataclass(frozen=True, kw_only=True)
class VlnBertConfig(FollowerConfig):
    """The sizes of a `VlnBert`."""

    text: EncoderConfig
    cross_layers: int = 4
    view_dropout: float = 0.4

    @property
    def max_length(self) -> int:
        return self.text.max_length


class VlnBert(Follower):
    """Follows an instruction with a recurrent state of one vector."""

    config_class: ClassVar[type] = VlnBertConfig

    def setup(self) -> None:
        self.encoder = Encoder(self.config.text, self.dtype, self.remat, self.attention_kernel)
        recurrent = nn.scan(
            _Step,
            variable_broadcast="params",
            split_rngs={"params": False, "dropout": True},
            in_axes=(1, nn.broadcast, nn.broadcast),
            out_axes=1,
        )
        self.step = recurrent(self.config, self.dtype, self.remat)

    def begin(self, batch: Batch, train: bool = False) -> tuple[Text, Float[Array, "B D"]]:
        mask = jnp.asarray(batch["text_mask"])
        words = self.encoder({"input_ids": batch["input_ids"], "attention_mask": mask}, train=train)[-1]
        return (words, mask), words[:, 0]

    def advance(
        self, text: Text, state: Float[Array, "B D"], steps: Batch, train: bool = False
    ) -> tuple[Float[Array, "B P C"], Float[Array, "B D"]]:
        views = views_towards(steps["option_turns"], steps["views"], steps["view_turns"])
        inputs = views, option_features(steps), steps["option_mask"], past_features(steps)
        state, log_probs = self.step(state, inputs, text, train)
        return log_probs, state


class _Step(nn.Module):
    config: VlnBertConfig
    dtype: jax.typing.DTypeLike
    remat: bool

    @nn.compact
    def __call__(
        self, state: Float[Array, "B D"], inputs: tuple[Array, ...], text: Text, train: bool
    ) -> tuple[Float[Array, "B D"], Float[Array, "B C"]]:
        (views, options, option_mask, past), (words, text_mask) = inputs, text
        block = self.config.text.block

        def project(name: str, *parts: Array) -> Array:
            x = dense(block.width, dtype=self.dtype, name=name)(jnp.concatenate(parts, axis=-1))
            return block.norm(f"{name}_norm", self.dtype)(x)

        def attention(name: str, query: Array, keys: Array, mask: Array) -> Array:
            query = dense(block.width, dtype=self.dtype, name=name)(query)
            logits = jnp.einsum("BD,BSD->BS", query, keys).astype(jnp.float32) * block.width**-0.5
            return jax.nn.log_softmax(jnp.where(mask, logits, IMPOSSIBLE))

        views = Dropout(self.config.view_dropout, deterministic=not train)(views)
        seen = project("views", views) + project("options", options)
        x = jnp.concatenate([project("action", state, past)[:, None], seen], axis=1)
        mask = jnp.pad(option_mask, ((0, 0), (1, 0)), constant_values=True)
        for index in range(self.config.cross_layers):
            x = block_class(self.remat)(block, self.dtype, train, name=f"cross_{index}")(x, text_mask, words)
            x = block_class(self.remat)(block, self.dtype, train, name=f"self_{index}")(x, mask)

        log_probs = attention("to_options", x[:, 0], x[:, 1:], option_mask)
        # Cross-modal matching: the product of what the state attends to on either side refines it.
        read = jnp.einsum("BT,BTD->BD", jnp.exp(attention("to_words", x[:, 0], words, text_mask)), words)
        matched = read * jnp.einsum("BC,BCD->BD", jnp.exp(log_probs), seen)
        return project("state", x[:, 0], matched), log_probs
