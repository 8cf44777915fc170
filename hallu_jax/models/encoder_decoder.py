"""The LSTM and T5 classifiers of Zhao et al. (2023), A.1: a speaker that scores in place of writing."""

import dataclasses
from dataclasses import dataclass
from typing import ClassVar, Literal

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Bool, Float

from hallu_jax.models.attention import attend
from hallu_jax.models.base import Batch, Network
from hallu_jax.models.dropout import Dropout
from hallu_jax.models.encoder_config import EncoderConfig
from hallu_jax.models.layers import dense
from hallu_jax.models.speaker import Lstm, StepReader, StepsConfig, example_steps
from hallu_jax.models.t5 import Memory, T5Decoder, T5Encoder


@dataclass(frozen=True, kw_only=True)
class EncoderDecoderConfig:
    """The cell and sizes of an `EncoderDecoder`."""

    cell: Literal["t5", "lstm"]
    steps: StepsConfig
    text: EncoderConfig  # The decoder. An LSTM has no use for its heads and feed-forward width.
    encoder_layers: int


@struct.dataclass
class EncoderDecoderOutput:
    """One score for each instruction."""

    logit: Float[Array, "B"]  # High means that the marked word is correct.


class EncoderDecoder(Network):
    """Reads paths, as `StepReader` does, and `input_ids`, `text_mask` and `token_type_ids`, all [B, T].

    B is a multiple of the number of paths; consecutive instructions share one.
    """

    config_class: ClassVar[type] = EncoderDecoderConfig

    @nn.compact
    def __call__(self, batch: Batch, *, train: bool = False) -> EncoderDecoderOutput:
        config: EncoderDecoderConfig = self.config
        text, mask = config.text, batch["text_mask"].astype(bool)
        init = nn.initializers.normal(1.0)
        x = nn.Embed(text.vocab_size, text.width, self.dtype, embedding_init=init, name="words")(
            batch["input_ids"]
        )
        if text.token_types:
            types = nn.Embed(text.token_types, text.width, self.dtype, embedding_init=init, name="types")
            x += types(batch["token_type_ids"])

        steps, real = StepReader(config.steps, text.width, self.dtype, name="steps")(batch, train=train)
        encoded, sharing = self._encode(steps, real, train), len(x) // len(steps)
        memory = jnp.repeat(encoded, sharing, axis=0), jnp.repeat(real, sharing, axis=0)
        states = self._decode(x, mask, memory, train).astype(jnp.float32)
        mean = states.mean(axis=1, where=mask[..., None])
        return EncoderDecoderOutput(dense(1, use_bias=False, name="score")(mean)[:, 0])

    @nn.nowrap
    def _encode(self, x: Float[Array, "B P D"], mask: Bool[Array, "B P"], train: bool) -> Array:
        config = dataclasses.replace(self.config.text, layers=self.config.encoder_layers)
        if self.config.cell == "t5":
            return T5Encoder(config, self.dtype, self.remat, train, name="encoder")(None, mask, x)[-1]
        return self._lstms("encoder", config.layers, x, mask, train)

    @nn.nowrap
    def _decode(
        self, x: Float[Array, "B T D"], mask: Bool[Array, "B T"], memory: Memory, train: bool
    ) -> Float[Array, "B T D"]:
        text = self.config.text
        if self.config.cell == "t5":
            return T5Decoder(text, self.dtype, self.remat, name="decoder")(x, memory, train=train)
        states = self._lstms("decoder", text.layers, x, mask, train)
        query = nn.Dense(text.width, use_bias=False, dtype=self.dtype, name="query")(states)[:, :, None]
        steps, keep_all = memory[0][:, :, None], Dropout(0.0, deterministic=True)
        seen = attend(query, steps, steps, key_mask=memory[1], scale=1.0, dropout=keep_all)
        return jnp.tanh(
            nn.Dense(text.width, dtype=self.dtype, name="out")(jnp.concatenate([seen, states], -1))
        )

    @nn.nowrap
    def _lstms(self, name: str, layers: int, x: Array, mask: Array, train: bool) -> Array:
        drop = Dropout(self.config.text.block.dropout, deterministic=not train)
        for index in range(layers):
            x = drop(Lstm(x.shape[-1], self.dtype, name=f"{name}_{index}")(x, mask))
        return x

    @nn.nowrap
    def example_batch(self) -> Batch:
        ones = np.ones((1, 2), np.int32)
        return example_steps(self.config.steps) | {
            "input_ids": ones,
            "text_mask": ones,
            "token_type_ids": ones,
        }
