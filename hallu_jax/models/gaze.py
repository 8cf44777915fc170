"""The saliency module and the classifier of "Eyes Show the Way" (Maharaj et al. 2023, section 4.1.2)."""

from dataclasses import dataclass
from typing import ClassVar, Literal

import flax.linen as nn
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Bool, Float, Int

from hallu_jax.models.base import Batch, Network
from hallu_jax.models.dropout import Dropout
from hallu_jax.models.encoder import Encoder, example_text_batch
from hallu_jax.models.encoder_config import EncoderConfig
from hallu_jax.models.layers import dense

# flat: the authors', one weight per position and unit, padding included.
# pooled: the saliency-weighted mean of the real tokens.
# first_token: BERT's pooler, which the authors use when there is no saliency.
Head = Literal["flat", "pooled", "first_token"]

MIN_LENGTH = 8  # Tokens. With fewer, the special ones leave no room for a pair.
OVERLAP_MARKS = 5
# About the size of a pretrained word embedding, so that the marks are legible from the first step.
MARK_INIT = nn.initializers.normal(0.05)


@dataclass(frozen=True, kw_only=True)
class SaliencyConfig:
    encoder: EncoderConfig
    head_width: int = 64


@dataclass(frozen=True, kw_only=True)
class ClassifierConfig:
    encoder: EncoderConfig
    saliency: SaliencyConfig | None = None
    head: Head = "pooled"
    max_length: int  # The most tokens in a pair. The flat head always reads exactly this many.
    mark_overlap: bool = False  # Not in the paper: see `overlap_marks`.


@struct.dataclass
class SaliencyOutput:
    saliency: Float[Array, "B T"]
    hidden: Float[Array, "B T D"]


@struct.dataclass
class ClassifierOutput:
    logit: Float[Array, "B"]  # Of "hallucinated".
    hidden: Float[Array, "B T D"]
    saliency: Float[Array, "B T"] | None
    saliency_hidden: Float[Array, "B T _"] | None


class SaliencyModel(Network):
    """Predicts the local attention bias: how long a reader looks at each token, from 0 to 1 (equation 3)."""

    config_class: ClassVar[type] = SaliencyConfig

    @nn.compact
    def __call__(self, batch: Batch, *, train: bool = False) -> SaliencyOutput:
        config: SaliencyConfig = self.config
        encoder = self.submodule(Encoder, config.encoder, "encoder")
        hidden = encoder(batch, train=train)[-1].astype(jnp.float32)
        inner = nn.relu(dense(config.head_width, name="head_in")(hidden))
        return SaliencyOutput(saliency=nn.sigmoid(dense(1, name="head_out")(inner))[..., 0], hidden=hidden)

    @nn.nowrap
    def example_batch(self) -> Batch:
        return example_text_batch()


class GazeClassifier(Network):
    """Classifies a pair from its token states, each weighted by its saliency if it has any (equation 4)."""

    config_class: ClassVar[type] = ClassifierConfig

    @nn.compact
    def __call__(self, batch: Batch, *, train: bool = False, logit_only: bool = False) -> ClassifierOutput:
        """Returns the logits. With `logit_only`, `hidden` may hold only the positions that the head reads."""
        config: ClassifierConfig = self.config
        if config.head == "flat":
            batch = _pad_to(batch, config.max_length, config.encoder.pad_id)
        mask = batch["attention_mask"].astype(bool)

        added = None
        if config.mark_overlap:
            segments = batch["token_type_ids"]
            # A word missing from the evidence matters; one missing from the claim seldom does.
            marks = overlap_marks(batch["input_ids"], segments, mask) + OVERLAP_MARKS * segments
            table = nn.Embed(
                2 * OVERLAP_MARKS, config.encoder.width, embedding_init=MARK_INIT, name="overlap"
            )
            added = table(marks)

        saliency = saliency_hidden = None
        if config.saliency:
            gaze = self.submodule(SaliencyModel, config.saliency, "saliency")(batch, train=train)
            saliency, saliency_hidden = gaze.saliency, gaze.hidden

        encoder = self.submodule(Encoder, config.encoder, "encoder")
        first_only = logit_only and config.head == "first_token"
        bias = self.attention_bias(batch, saliency)
        states = encoder(batch, train=train, added=added, attention_bias=bias, first_only=first_only)
        hidden = states[-1].astype(jnp.float32)

        summary = self._summarise(hidden, jnp.ones(mask.shape) if saliency is None else saliency, mask)
        summary = Dropout(config.encoder.block.dropout, deterministic=not train)(summary)
        logit = dense(1, name="classifier")(summary)[:, 0]
        return ClassifierOutput(logit, hidden, saliency, saliency_hidden)

    @nn.nowrap
    def attention_bias(
        self, batch: Batch, saliency: Float[Array, "B T"] | None
    ) -> Float[Array, "#B #N #T T"] | None:
        """Returns what to add to the encoder's attention logits, which in the paper is nothing.

        A subclass may override it, and may make parameters there. `saliency` is None without that module.
        """
        return None

    @nn.nowrap
    def _summarise(
        self, hidden: Float[Array, "B T D"], weights: Float[Array, "B T"], mask: Bool[Array, "B T"]
    ) -> Float[Array, "B _"]:
        if self.config.head == "first_token":
            return jnp.tanh(dense(hidden.shape[-1], name="pooler")(hidden[:, 0]))
        if self.config.head == "flat":
            return (weights[..., None] * hidden).reshape(len(hidden), -1)
        weights = jnp.where(mask, weights, 0)
        total = jnp.maximum(weights.sum(axis=1, keepdims=True), 1e-9)
        return jnp.einsum("BT,BTD->BD", weights / total, hidden)

    @nn.nowrap
    def example_batch(self) -> Batch:
        return example_text_batch()


def overlap_marks(
    input_ids: Int[Array, "B T"], segments: Int[Array, "B T"], mask: Bool[Array, "B T"]
) -> Int[Array, "B T"]:
    """Returns how much of each token's surroundings the other segment repeats.

    0: not the token; 1: the token alone; 2: with the token before it; 3: with the one after; 4: each of
    those. A small encoder needs many more examples than a CPU can show it to learn this matching itself.
    """
    same = input_ids[:, :, None] == input_ids[:, None, :]
    same &= (segments[:, :, None] != segments[:, None, :]) & mask[:, :, None] & mask[:, None, :]
    bigram = (same[:, :-1, :-1] & same[:, 1:, 1:]).any(axis=-1)
    before, after = jnp.pad(bigram, ((0, 0), (1, 0))), jnp.pad(bigram, ((0, 0), (0, 1)))
    return same.any(axis=-1).astype(jnp.int32) + before + 2 * after


def _pad_to(batch: Batch, length: int, pad_id: int) -> Batch:
    missing = length - batch["input_ids"].shape[1]
    if missing < 0:
        raise ValueError(f"the flat head reads {length} positions, not {length - missing}")
    fills = {"input_ids": pad_id, "attention_mask": 0, "token_type_ids": 0}
    return {
        name: jnp.pad(batch[name], ((0, 0), (0, missing)), constant_values=fill)
        for name, fill in fills.items()
        if name in batch
    }
