"""The classifier of Maharaj et al. (2023) with a logit for each token, and its small saliency module."""

from dataclasses import dataclass
from typing import ClassVar

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Bool, Float

from hallu_jax.models.base import Batch, Network
from hallu_jax.models.dropout import Dropout
from hallu_jax.models.encoder import STACK, Encoder, example_text_batch
from hallu_jax.models.encoder_config import EncoderConfig
from hallu_jax.models.layers import dense, embed

MARKS = 24  # Eight kinds of overlap, in the context, the question or the answer.
WORD_FEATURES = 10
WORD_FEATURE_SCALE = 64  # They are stored as bytes, and this is the byte for 1.
SHARPNESS = 3.0  # Of `smooth_max`.


@dataclass(frozen=True, kw_only=True)
class WordSaliencyConfig:
    """The size of `WordSaliency`."""

    width: int = 16


@dataclass(frozen=True, kw_only=True)
class SpanClassifierConfig:
    """The parts of a `SpanClassifier`."""

    encoder: EncoderConfig
    saliency: WordSaliencyConfig | None = None
    max_length: int
    frozen_layers: int = 0  # The marks enter above these, so their states never change in training.
    asides: bool = False  # Whether a second head tells the tokens that assert nothing.


@struct.dataclass
class WordSaliencyOutput:
    """Predicted reading times, from 0 to 1, and their logits."""

    saliency: Float[Array, "B T"]
    logits: Float[Array, "B T"]


@struct.dataclass
class SpanClassifierOutput:
    """Each token's logit of "hallucinated", and what else the network has a module for."""

    logits: Float[Array, "B T"]
    saliency: Float[Array, "B T"] | None
    aside_logits: Float[Array, "B T"] | None = None


class WordSaliency(Network):
    """Predicts reading time from `word_features` [B, T, F], by a linear model beside one hidden layer."""

    config_class: ClassVar[type] = WordSaliencyConfig

    @nn.compact
    def __call__(self, batch: Batch, *, train: bool = False) -> WordSaliencyOutput:
        features = batch["word_features"].astype(jnp.float32) / WORD_FEATURE_SCALE
        inner = jnp.tanh(nn.Dense(self.config.width, name="head_in")(features))
        logits = dense(1, name="head_out")(jnp.concatenate([features, inner], axis=-1))[..., 0]
        return WordSaliencyOutput(nn.sigmoid(logits), logits)

    @nn.nowrap
    def example_batch(self) -> Batch:
        return {"word_features": np.zeros((1, 2, WORD_FEATURES), np.uint8)}


class SpanClassifier(Network):
    """Reads an encoder's batch, `marks` and `line_starts` [B, T], and `word_features` [B, T, F].

    `frozen_states` [B, T, D], if the batch has them, stand in for the frozen layers.
    """

    config_class: ClassVar[type] = SpanClassifierConfig

    @nn.compact
    def __call__(self, batch: Batch, *, train: bool = False) -> SpanClassifierOutput:
        config: SpanClassifierConfig = self.config
        encoder = self.submodule(Encoder, config.encoder, "encoder")
        marks = embed(MARKS, config.encoder.width, name="marks")(batch["marks"].astype(jnp.int32))
        marks += embed(2, config.encoder.width, name="line_starts")(batch["line_starts"].astype(jnp.int32))
        frozen = config.frozen_layers
        if encoder.has_variable("params", STACK):
            hidden = encoder(batch, inserted=(frozen, marks))[-1]
        else:
            if (states := batch.get("frozen_states")) is None:
                states = encoder(batch, train=train and not frozen, stop=frozen)[-1]
            hidden = encoder(batch, train=train, resume=(frozen, (states + marks).astype(self.dtype)))[-1]
        hidden = hidden.astype(jnp.float32)

        saliency = aside_logits = None
        if config.asides:  # Until it is taught otherwise, it takes every token for part of a claim.
            zeros, low = nn.initializers.zeros, nn.initializers.constant(-2.0)
            aside_logits = dense(1, kernel_init=zeros, bias_init=low, name="asides")(hidden)[..., 0]
        if config.saliency:
            # Equation 3. Gaze sets the first term; the second starts at 0, and learns from labels alone.
            from_word = WordSaliency(config.saliency, name="saliency")(batch).logits
            from_context = dense(1, kernel_init=nn.initializers.zeros, name="saliency_context")(hidden)
            saliency = nn.sigmoid(from_word + from_context[..., 0])
            hidden *= saliency[..., None]  # Equation 4.
        hidden = Dropout(config.encoder.block.dropout, deterministic=not train)(hidden)
        # Most tokens are supported.
        logits = dense(1, bias_init=nn.initializers.constant(-2.0), name="classifier")(hidden)[..., 0]
        return SpanClassifierOutput(logits, saliency, aside_logits)

    @nn.nowrap
    def example_batch(self) -> Batch:
        zeros = np.zeros((1, 2), np.uint8)
        features = np.zeros((1, 2, WORD_FEATURES), np.uint8)
        return {**example_text_batch(), "marks": zeros, "line_starts": zeros, "word_features": features}


def smooth_max(logits: Float[Array, "B T"], mask: Bool[Array, "B T"]) -> Float[Array, "B"]:
    """Returns a text's logit: that of its worst token, raised a little by others nearly as bad."""
    return jax.nn.logsumexp(SHARPNESS * logits, axis=-1, where=mask) / SHARPNESS
