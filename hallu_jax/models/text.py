"""A published text model: an encoder, a decoder if it has one, and a classifier or a sentence embedding."""

import dataclasses
from dataclasses import dataclass
from typing import ClassVar, Literal

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax.typing import DTypeLike
from jaxtyping import Array, Bool, Float, Int

from hallu_jax.models.attention import HIDDEN_BIAS
from hallu_jax.models.base import Batch, Network
from hallu_jax.models.dropout import Dropout
from hallu_jax.models.encoder import Encoder, example_text_batch
from hallu_jax.models.encoder_config import EncoderConfig
from hallu_jax.models.layers import ACTIVATIONS, Block, dense, embed
from hallu_jax.models.t5 import Memory, T5Decoder

Pooling = Literal["cls", "max", "mean", "mean_sqrt_len"]
# What the classifier reads: the first token, the mean of them all, or each token apart.
Summary = Literal["cls", "mean", "tokens"]


@dataclass(frozen=True, kw_only=True)
class DecoderConfig:
    """What a decoder does not share with its encoder."""

    layers: int
    heads: int
    mlp_width: int
    start_id: int
    end_id: int
    answer_ids: tuple[int, ...] = ()  # The tokens that stand for the classes, if it answers with a token.
    scaled: bool = False  # T5 v1.0 divides the state that predicts a token by the root of its width.


class BartDecoderBlock(Block):
    """Makes the shared block causal, and attends to the encoder before its feed-forward layer."""

    @nn.compact
    def __call__(self, x: Float[Array, "B T D"], memory: Memory) -> Float[Array, "B T D"]:  # type: ignore[override]
        drop = Dropout(self.config.dropout, deterministic=not self.train)
        causal = jnp.where(np.tri(x.shape[1], dtype=bool), 0, HIDDEN_BIAS)[None, None]
        every = jnp.ones(x.shape[:2], bool)  # Padding comes last, so no real position sees it.
        x = self._norm("attention_norm")(x + drop(self._attended(x, every, x, causal)))
        x = self._norm("cross_norm")(x + drop(self._attended(x, memory[1], memory[0], prefix="cross_")))
        return self._norm("mlp_norm")(x + drop(self._mlp(x)))


class Decoder(nn.Module):
    """Sums up the input for a classifier: in one step with `answer_ids`, and else by reading it again."""

    encoder: EncoderConfig
    config: DecoderConfig
    dtype: DTypeLike
    train: bool

    @nn.compact
    def __call__(
        self, input_ids: Int[Array, "B T"], memory: Memory, words: Float[Array, "W D"]
    ) -> tuple[Float[Array, "B D"], tuple[Float[Array, "B _ D"], ...]]:
        """Returns the state that sums up the input, and the layers' states (for T5, only the last)."""
        config = self.config
        shifted = jnp.pad(input_ids[:, :-1], ((0, 0), (1, 0)), constant_values=config.start_id)
        x = jnp.asarray(words)[shifted[:, :1] if config.answer_ids else shifted]
        if self.encoder.family == "t5":
            sizes = dataclasses.replace(self.encoder, layers=config.layers)
            states = [T5Decoder(sizes, self.dtype, False, name="t5")(x, memory, train=self.train)]
        else:
            states = self._bart_states(x, memory)
        states = [state.astype(jnp.float32) for state in states]
        if config.answer_ids:
            return states[-1][:, 0] * (self.encoder.width**-0.5 if config.scaled else 1), tuple(states)
        ends = jnp.where((input_ids == config.end_id) & memory[1], jnp.arange(x.shape[1]), 0).max(axis=1)
        return states[-1][jnp.arange(len(x)), ends], tuple(states)

    @nn.nowrap
    def _bart_states(self, x: Float[Array, "B T D"], memory: Memory) -> list[Float[Array, "B T D"]]:
        encoder, config = self.encoder, self.config
        block = dataclasses.replace(encoder.block, heads=config.heads, mlp_width=config.mlp_width)
        positions = jnp.arange(x.shape[1]) + encoder.first_position
        x += embed(encoder.max_positions, encoder.width, name="positions")(positions)
        states = [Dropout(block.dropout, deterministic=not self.train)(block.norm("norm", self.dtype)(x))]
        for index in range(config.layers):
            layer = BartDecoderBlock(block, self.dtype, self.train, name=f"layer_{index}")
            states.append(layer(states[-1], memory))
        return states


@dataclass(frozen=True)
class Stage:
    """A step after pooling, as in sentence-transformers."""

    kind: Literal["dense", "normalize"]
    width: int = 0
    bias: bool = True
    activation: str = "identity"


@dataclass(frozen=True, kw_only=True)
class TextConfig:
    encoder: EncoderConfig
    pooler: str | None = None  # The activation after a dense layer on the summary, if there is one.
    pooler_bias: bool = True
    labels: tuple[str, ...] = ()  # The classes of a classification head.
    summary: Summary = "cls"
    decoder: DecoderConfig | None = None  # It then gives the summary.
    pooling: tuple[Pooling, ...] = ("mean",)  # Several are concatenated.
    stages: tuple[Stage, ...] = ()
    sentence_length: int | None = None  # The most tokens that a sentence encoder is meant to read.


@struct.dataclass
class TextOutput:
    hidden: Float[Array, "B T D"]
    layers: tuple[Float[Array, "B T D"], ...]  # The embeddings, then each layer's output.
    embedding: Float[Array, "B E"]
    pooled: Float[Array, "B D"] | None
    logits: Float[Array, "B C"] | Float[Array, "B T C"] | None
    decoder_layers: tuple[Float[Array, "B _ D"], ...] = ()


class TextModel(Network):
    config_class: ClassVar[type] = TextConfig

    @nn.compact
    def __call__(self, batch: Batch, *, train: bool = False) -> TextOutput:
        config: TextConfig = self.config
        encoder = self.submodule(Encoder, config.encoder, "encoder")
        layers = tuple(state.astype(jnp.float32) for state in encoder(batch, train=train))
        hidden, mask = layers[-1], batch["attention_mask"].astype(bool)

        summary = hidden if config.summary == "tokens" else pool(hidden, mask, config.summary)
        decoded: tuple[Array, ...] = ()
        if config.decoder:
            tables = encoder.variables["params"]["t5" if config.encoder.family == "t5" else "embeddings"]
            decoder = Decoder(config.encoder, config.decoder, self.dtype, train, name="decoder")
            summary, decoded = decoder(batch["input_ids"], (hidden, mask), tables["words"]["embedding"])

        pooled = logits = None
        if config.pooler:
            linear = dense(config.encoder.width, use_bias=config.pooler_bias, name="pooler")
            summary = pooled = ACTIVATIONS[config.pooler](linear(summary))
            if config.encoder.family == "modernbert":
                summary = pooled = config.encoder.block.norm("pooler_norm")(pooled)
        if config.decoder and config.decoder.answer_ids:
            outputs = embed(config.encoder.vocab_size, config.encoder.width, name="outputs")
            logits = summary @ outputs(jnp.array(config.decoder.answer_ids)).T
        elif config.labels:
            drop = Dropout(config.encoder.block.dropout, deterministic=not train)
            logits = dense(len(config.labels), name="classifier")(drop(summary))

        embedding = jnp.concatenate([pool(hidden, mask, mode) for mode in config.pooling], axis=-1)
        for index, stage in enumerate(config.stages):
            if stage.kind == "dense":
                projected = dense(stage.width, use_bias=stage.bias, name=f"stage_{index}")(embedding)
                embedding = ACTIVATIONS[stage.activation](projected)
            else:
                embedding = unit_length(embedding)
        return TextOutput(hidden, layers, embedding, pooled, logits, decoded)

    @nn.nowrap
    def example_batch(self) -> Batch:
        return example_text_batch()


def pool(hidden: Float[Array, "B T D"], mask: Bool[Array, "B T"], mode: Pooling) -> Float[Array, "B D"]:
    if mode == "cls":
        return hidden[:, 0]
    if mode == "max":
        return jnp.where(mask[..., None], hidden, -1e9).max(axis=1)
    count = jnp.maximum(mask.sum(axis=1, keepdims=True), 1)
    total = jnp.where(mask[..., None], hidden, 0).sum(axis=1)
    return total / (count if mode == "mean" else jnp.sqrt(count))


def unit_length(x: Float[Array, "B E"]) -> Float[Array, "B E"]:
    return x * jax.lax.rsqrt(jnp.maximum(jnp.square(x).sum(axis=-1, keepdims=True), 1e-24))
