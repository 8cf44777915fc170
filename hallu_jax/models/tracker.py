"""A small follower that keeps a distribution over how far it has got in the instruction.

The place z_t is a token, and never moves back. Token i has a query q_i, and option c of step t a key k_tc.
Both end in parts that lie among the views: the landmarks named near the token, and what is seen in the
option's direction and around. Place and option are normalised together, so a view can also move the place:

    p(z_t = i, a_t = c) is proportional to prior_t(i) exp(q_i . k_tc)                                 (1)
    prior_t(j) = sum_i p(z_t-1 = i | a_t-1) [(1 - L_ti) 1(j = i) + L_ti J_ij]                         (2)

L_ti is the chance of leaving place i after the last move, and J_ij that of then landing on j > i.
"""

from dataclasses import dataclass
from typing import ClassVar

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Bool, Float, Int

from hallu_jax.models.base import Batch
from hallu_jax.models.dropout import Dropout
from hallu_jax.models.follower import (
    IMPOSSIBLE,
    STOP,
    Follower,
    FollowerConfig,
    option_features,
    past_features,
    views_towards,
)
from hallu_jax.models.layers import dense

# A landmark is matched with the view along a move, with those around a move's start, and with those
# ahead of and around a stop.
_MATCHES = 4
_WINDOW = 5  # Tokens that a convolution reads.
_REACH = 24  # Tokens; longer distances share one bias.
_LEAVE_RANK = 16
_MATCH_GAIN = 0.15
_FLOOR = 1e-8  # Under the prior, so that no sum, nor its square in a gradient, underflows.
_ZEROS = nn.initializers.zeros


def _linear(width: int, name: str) -> nn.Dense:
    return dense(width, kernel_init=nn.initializers.lecun_normal(), name=name)


@dataclass(frozen=True, kw_only=True)
class TrackerConfig(FollowerConfig):
    """The sizes of a `Tracker`."""

    vocab_size: int
    width: int = 64
    layers: int = 2
    view_width: int = 64  # Observations and landmarks are projected to this.
    dropout: float = 0.1
    view_dropout: float = 0.4
    max_length: int = 512


@struct.dataclass
class Places:
    """An instruction, as the places that a walker can be at."""

    queries: Float[Array, "B T _"]
    leaving: Float[Array, "B T _"]  # Its product with a vector of the walk so far is the logit of L.
    jumps: Float[Array, "B T T"]
    mask: Bool[Array, "B T"]


class Tracker(Follower):
    """Follows an instruction, with p(z | a) for each option of the last step as its state, in float32."""

    config_class: ClassVar[type] = TrackerConfig

    def setup(self) -> None:
        self.reader, self.observer = _Reader(self.config), _Observer(self.config)

    def begin(self, batch: Batch, train: bool = False) -> tuple[Places, Float[Array, "B T C"]]:
        ids, options = jnp.asarray(batch["input_ids"]), batch["option_mask"].shape[-1]
        at_first_token = jnp.zeros((*ids.shape, options)).at[:, 0].set(1)
        return self.reader(ids, jnp.asarray(batch["text_mask"]), train), at_first_token

    def advance(
        self, text: Places, state: Float[Array, "B T C"], steps: Batch, train: bool = False
    ) -> tuple[Float[Array, "B P C"], Float[Array, "B T C"]]:
        keys, past = self.observer(steps, train)
        logits = jnp.einsum("BTD,BPCD->PBTC", text.queries, keys)
        logits = jnp.where(text.mask[..., None], logits, IMPOSSIBLE)
        peaks = jax.lax.stop_gradient(logits.max(axis=2))
        factors = jnp.exp(logits - peaks[:, :, None])
        leave = nn.sigmoid(jnp.einsum("BTD,BPD->PBT", text.leaving, past)).at[..., 0].set(1)
        leave *= text.jumps.any(axis=-1)  # 0 at the last token.

        def step(places: Array, inputs: tuple[Array, ...]) -> tuple[Array, Array]:
            factor, leaves, previous = inputs
            place = (places * jax.nn.one_hot(previous, places.shape[-1])[:, None]).sum(axis=-1)
            prior = place * (1 - leaves) + ((place * leaves)[..., None] * text.jumps).sum(axis=1)
            joint = (prior[..., None] + _FLOOR) * factor
            return joint / joint.sum(axis=1, keepdims=True), joint.sum(axis=1)

        state, totals = jax.lax.scan(step, state, (factors, leave, steps["previous"].T))
        scores = (jnp.log(totals) + peaks).swapaxes(0, 1)
        return jax.nn.log_softmax(jnp.where(steps["option_mask"], scores, IMPOSSIBLE)), state


class _Reader(nn.Module):
    """Computes q, J and the instruction's side of L from the tokens."""

    config: TrackerConfig

    @nn.compact
    def __call__(self, ids: Int[Array, "B T"], mask: Bool[Array, "B T"], train: bool) -> Places:
        config, drop = self.config, Dropout(self.config.dropout, deterministic=not train)
        width, order = config.width, np.arange(ids.shape[1])
        words = nn.Embed(config.vocab_size, width, embedding_init=nn.initializers.normal(0.3), name="words")
        looks = self.param("looks", _ZEROS, (config.vocab_size, config.view_width))[ids]
        total = mask.sum(axis=1, keepdims=True)
        to_end = jnp.maximum(total - 1 - order, 0)
        from_start = jnp.broadcast_to(np.log1p(order) / 2, ids.shape)
        place = [jnp.divide(order, total), jnp.log1p(to_end) / 2, from_start]
        x = words(ids) + _linear(width, "cues")(jnp.concatenate([looks, jnp.stack(place, axis=-1)], axis=-1))
        for index in range(config.layers):
            around = _windows(drop(nn.LayerNorm(name=f"norm_{index}")(x)) * mask[..., None], 1 + index % 2)
            x += nn.gelu(_linear(width, f"convolution_{index}")(around))
        x = drop(nn.LayerNorm(name="norm")(x))

        distances = np.clip(order[None] - order[:, None], -_REACH, _REACH)
        heads = dense(2 * _MATCHES + 2, name="heads")(x).swapaxes(1, 2)
        salience, gates, landing, cost = jnp.split(heads, [_MATCHES, 2 * _MATCHES, 2 * _MATCHES + 1], axis=1)
        nearby = self.param("nearby", _ZEROS, (_MATCHES, 2 * _REACH + 1))[:, distances + _REACH]
        nearby -= np.abs(distances - 2) / 3  # A landmark tends to come just after its verb.
        attention = jax.nn.softmax(jnp.where(mask[:, None, None], salience[:, :, None] + nearby, IMPOSSIBLE))
        attention *= (1 + gates)[..., None]
        looks += _linear(config.view_width, "look_shift")(x) * 0.03
        landmarks = jnp.einsum("BNTS,BSD->BTND", attention, looks).reshape(*ids.shape, -1)

        # A clause is seldom skipped. The costs up to i cancel in the softmax.
        passed = jnp.cumsum(nn.softplus(cost - 1.5), axis=-1)
        gaps = self.param("gaps", _ZEROS, (_REACH + 1,))[np.maximum(distances, 0)]
        allowed = (distances > 0) & mask[:, None]
        return Places(
            queries=jnp.concatenate([dense(width, name="query")(x), landmarks], axis=-1),
            leaving=dense(_LEAVE_RANK, name="leaving")(x),
            jumps=jax.nn.softmax(jnp.where(allowed, landing - passed + gaps, IMPOSSIBLE)) * allowed,
            mask=mask,
        )


class _Observer(nn.Module):
    """Computes k and the walk's side of L from the steps."""

    config: TrackerConfig

    @nn.compact
    def __call__(self, steps: Batch, train: bool) -> tuple[Float[Array, "B P C _"], Float[Array, "B P _"]]:
        config, drop = self.config, Dropout(self.config.view_dropout, deterministic=not train)
        width, options = config.width, option_features(steps)
        views = dense(config.view_width, name="projection")(steps["views"])
        ahead = views_towards(steps["option_turns"], views, steps["view_turns"])
        around = views.mean(axis=2, keepdims=True)
        stops = np.arange(options.shape[2])[:, None] == STOP
        matched = [ahead * ~stops, around * ~stops, ahead * stops, around * stops]

        seen = views_towards(
            steps["option_turns"], _linear(width // 2, "view")(drop(views)), steps["view_turns"]
        )
        past = nn.gelu(_linear(width, "past")(past_features(steps)))
        scene = _linear(width, "scene")(jnp.concatenate([past, drop(around[:, :, 0])], axis=-1))
        hidden = _linear(width, "option")(jnp.concatenate([2 * options, seen / 2], axis=-1))
        hidden = nn.gelu(hidden + scene[:, :, None])
        keys = _linear(width, "key")(jnp.concatenate([hidden, options], axis=-1))
        keys = jnp.concatenate([keys, *(_MATCH_GAIN * each for each in matched)], axis=-1)
        return keys, _linear(_LEAVE_RANK, "leaving")(past)


def _windows(x: Float[Array, "B T D"], dilation: int) -> Float[Array, "B T _"]:
    """Sets each token beside its neighbours. On a CPU, a product with these beats XLA's convolution."""
    margin = _WINDOW // 2 * dilation
    padded = jnp.pad(x, ((0, 0), (margin, margin), (0, 0)))
    return jnp.concatenate([padded[:, k * dilation :][:, : x.shape[1]] for k in range(_WINDOW)], axis=-1)
