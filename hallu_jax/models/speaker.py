"""The T5 speaker of Zhao et al. (2023), which writes an instruction for a path, and its reader of paths."""

import dataclasses
from dataclasses import dataclass
from typing import ClassVar

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax.typing import DTypeLike
from jaxtyping import Array, Bool, Float, Int

from hallu_jax.models.base import Batch, Network
from hallu_jax.models.dropout import Dropout
from hallu_jax.models.encoder_config import EncoderConfig
from hallu_jax.models.t5 import Memory, T5Decoder, T5Encoder


@dataclass(frozen=True, kw_only=True)
class StepsConfig:
    """The sizes of a `StepReader` and of its inputs."""

    feature_size: int
    angle_size: int = 128  # The sine and cosine of a heading and an elevation, repeated.
    motion_size: int = 0  # More values after an action's angles; the authors have none.
    lstm_width: int = 256  # In each direction.
    masked: bool = True  # The authors read padding as steps, so their outputs depend on its length.
    feature_dropout: float = 0.3
    dropout: float = 0.6

    @property
    def view_size(self) -> int:
        return self.feature_size + self.angle_size


class Lstm(nn.Module):
    """Computes PyTorch's LSTM. `nn.RNN` would project the input in the loop, one small product at a time."""

    width: int
    dtype: DTypeLike
    reverse: bool = False

    @nn.compact
    def __call__(self, x: Float[Array, "B T _"], mask: Bool[Array, "B T"]) -> Float[Array, "B T D"]:
        """Returns the state at each position. It passes over masked positions unchanged."""
        inputs = nn.Dense(4 * self.width, dtype=self.dtype, name="input")(x)
        kernel = self.param("state_kernel", nn.initializers.lecun_normal(), (self.width, 4 * self.width))
        inputs += self.param("state_bias", nn.initializers.zeros, (4 * self.width,)).astype(self.dtype)
        kernel = kernel.astype(self.dtype)

        def step(state: tuple[Array, Array], given: tuple[Array, Array]) -> tuple[tuple[Array, Array], Array]:
            (hidden, cell), (projected, real) = state, given
            # The gates, as PyTorch names them.
            i, f, g, o = jnp.split(projected + hidden @ kernel, 4, axis=-1)
            cell = jnp.where(real, nn.sigmoid(f) * cell + nn.sigmoid(i) * jnp.tanh(g), cell)
            hidden = jnp.where(real, nn.sigmoid(o) * jnp.tanh(cell), hidden)
            return (hidden, cell), hidden

        zeros = jnp.zeros((len(x), self.width), self.dtype)
        by_position = inputs.swapaxes(0, 1), mask.T[..., None]
        return jax.lax.scan(step, (zeros, zeros), by_position, reverse=self.reverse)[1].swapaxes(0, 1)


class StepReader(nn.Module):
    """A bidirectional LSTM reads the actions, and its state at each step attends to that step's views.

    Reads `view_inputs` [B, P, K, F + angles], `action_inputs` [B, P, F + angles + motion] and
    `path_lengths` [B].
    """

    config: StepsConfig
    width: int
    dtype: DTypeLike

    @nn.compact
    def __call__(self, batch: Batch, *, train: bool) -> tuple[Float[Array, "B P D"], Bool[Array, "B P"]]:
        config = self.config
        drop = Dropout(config.dropout, deterministic=not train)
        drop_features = Dropout(config.feature_dropout, deterministic=not train)

        def dropped(rows: Array) -> Array:
            features, angles = jnp.split(rows.astype(self.dtype), [config.feature_size], axis=-1)
            return jnp.concatenate([drop_features(features), angles], axis=-1)

        views, actions = dropped(batch["view_inputs"]), dropped(batch["action_inputs"])
        mask = (jnp.arange(actions.shape[1]) < batch["path_lengths"][:, None]) | (not config.masked)
        forward = Lstm(config.lstm_width, self.dtype, name="forward")(actions, mask)
        backward = Lstm(config.lstm_width, self.dtype, reverse=True, name="backward")(actions, mask)
        state = drop(jnp.concatenate([forward, backward], axis=-1))

        query = nn.Dense(config.view_size, use_bias=False, dtype=self.dtype, name="query")(state)
        weights = jax.nn.softmax(jnp.einsum("BPKF,BPF->BPK", views, query).astype(jnp.float32))
        seen = jnp.einsum("BPK,BPKF->BPF", weights.astype(self.dtype), views)
        out = nn.Dense(self.width, use_bias=False, dtype=self.dtype, name="out")
        return drop(jnp.tanh(out(jnp.concatenate([seen, state], axis=-1)))), mask


def example_steps(config: StepsConfig) -> dict[str, np.ndarray]:
    return {
        "view_inputs": np.zeros((1, 2, 2, config.view_size), np.float32),
        "action_inputs": np.zeros((1, 2, config.view_size + config.motion_size), np.float32),
        "path_lengths": np.array([2], np.int32),
    }


@dataclass(frozen=True, kw_only=True)
class SpeakerConfig:
    """The sizes of a `Speaker`."""

    steps: StepsConfig
    text: EncoderConfig  # The decoder, which starts from the padding id.
    encoder_layers: int
    end_id: int = 1

    @property
    def encoder(self) -> EncoderConfig:
        return dataclasses.replace(self.text, layers=self.encoder_layers)


@struct.dataclass
class SpeakerOutput:
    """The predictions of `labels`, and the path before and after the T5 encoder."""

    logits: Float[Array, "B T W"]
    label_log_probs: Float[Array, "B T"]
    encoder_inputs: Float[Array, "B P D"]
    encoder_outputs: Float[Array, "B P D"]


class Speaker(Network):
    """Reads a path, as `StepReader` does, and predicts each of `labels` [B, T] from those before it."""

    config_class: ClassVar[type] = SpeakerConfig

    def setup(self) -> None:
        text = self.config.text
        self.steps = StepReader(self.config.steps, text.width, self.dtype)
        self.words = nn.Embed(
            text.vocab_size, text.width, dtype=self.dtype, embedding_init=nn.initializers.normal(1.0)
        )
        self.decoder = T5Decoder(text, self.dtype, self.remat)

    def __call__(self, batch: Batch, *, train: bool = False) -> SpeakerOutput:
        inputs, memory = self.encode(batch, train=train)
        labels = batch["labels"]
        before = jnp.pad(labels[:, :-1], ((0, 0), (1, 0)), constant_values=self.config.text.pad_id)
        logits = self._logits(self.decoder(self.words(before), memory, train=train))
        chosen = jnp.take_along_axis(logits, labels[..., None], axis=-1)[..., 0]
        log_probs = chosen - jax.nn.logsumexp(logits, axis=-1)
        return SpeakerOutput(logits, log_probs, inputs.astype(jnp.float32), memory[0].astype(jnp.float32))

    @nn.compact
    def encode(self, batch: Batch, *, train: bool = False) -> tuple[Float[Array, "B P D"], Memory]:
        inputs, mask = self.steps(batch, train=train)
        encoder = T5Encoder(self.config.encoder, self.dtype, self.remat, train, name="encoder")
        return inputs, (encoder(None, mask, inputs)[-1], mask)

    def next_logits(
        self, before: Int[Array, "B"], memory: Memory, position: Int[Array, ""], length: int
    ) -> Float[Array, "B W"]:
        """Returns the logits of one position, given the token before it. Earlier ones are in the cache."""
        states = self.decoder(self.words(before[:, None]), memory, position=position, length=length)
        return self._logits(states[:, 0])

    @nn.nowrap
    def _logits(self, states: Float[Array, "*batch D"]) -> Float[Array, "*batch W"]:
        return self.words.attend(states * states.shape[-1] ** -0.5).astype(jnp.float32)

    @nn.nowrap
    def example_batch(self) -> Batch:
        return example_steps(self.config.steps) | {"labels": np.ones((1, 2), np.int32)}
