"""The tagger, which scores a whole instruction in one pass: Airbert and an aligner under one head.

The aligner is a hidden Markov model that aligns the words of an instruction with the steps of its path.
Each step has two states, for turning and for moving. Word w_t is emitted in state z_t, and z starts at the
first state and never decreases. A language model p0(w | w_<t), which does not see the path, gives a context
vector h_t; s_j is the vector of state j.

Emission. A state adds logits e_jr to the language model's, in one of a few roles r that the context picks:

    p(w | z_t = j, w_<t) = eps p0(w) + (1 - eps) sum_r softmax(role(h_t))_r p0(w) exp(e_jr(w)) / Z_tjr    (1)

Transition. Before word t the chain stays in state i, or leaves it and jumps ahead:

    p(z_t = j | z_t-1 = i) = 1 - L_ti if j = i, and L_ti J_ij if j > i                                    (2)
    L_ti = sigmoid(a(h_t) + u(h_t) . v(s_i))                                                              (3)
    J_ij = softmax over j > i of b(s_j) - sum_{i < k <= j} c(s_k) + g_{j - i}                             (4)

The forward-backward algorithm then gives two likelihood ratios for each word, with rho_tj = (1) / p0(w_t):

    p(w_t | w_<t, path) / p0(w_t) = sum_j p(z_t = j | w_<t) rho_tj                                        (5)
    held out: sum_j p(z_t = j | every other word's emission) rho_tj                                       (6)

The names given to layers are stored in model folders: "tilt" is e, "urge" a and u, "pace" v, "landing" b and
c, "gaps" g, and "looks" the words' embeddings among the views.
"""

from dataclasses import dataclass
from typing import ClassVar

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Bool, Float, Int

from hallu_jax.models.airbert import (
    LOCATION_SIZE,
    NEXT_ORIENTATION,
    STEP,
    Airbert,
    AirbertConfig,
    AirbertTrunk,
)
from hallu_jax.models.base import Batch, Network
from hallu_jax.models.dropout import Dropout
from hallu_jax.models.layers import dense

_STATES_PER_STEP = 2
_VIEWS = 5  # All around, ahead, right, behind and left.
_CONTEXT_WORDS = 4  # What the language model reads.
_MAX_JUMP = 14  # In states; longer jumps share one g.
_LEAVE_RANK = 8  # The width of u and v.
_BACKOFF = 0.02  # eps in (1), so that no single word rules an alignment out.
# Fixed gains and offsets, which stored weights depend on. They bring inputs to about unit size, and start
# the logits small, with the chain inclined to stay where it is.
_WORD_GAIN, _MOTION_GAIN, _LOGIT_GAIN = 3, 2, 0.3
_LEAVE_OFFSET, _SKIP_COST_OFFSET = -1, -0.5
_TINY = 1e-20
_ZEROS = nn.initializers.zeros
KEEP, REPLACE, REMOVE = range(3)
REPETITION_SIZE = 3


@dataclass(frozen=True)
class AlignerConfig:
    """The sizes of an `Aligner`."""

    width: int = 64
    view_width: int = 96  # Observations are projected to this.
    roles: int = 2  # Senses that the context chooses among, as for "turn left" and "on the left".
    dropout: float = 0.2


@struct.dataclass
class Alignment:
    """What the aligner says of each token; 0 at [CLS] and in the padding."""

    log_prior: Float[Array, "B T"]  # log p0.
    log_ratio: Float[Array, "B T"]  # Of (5). These sum to the whole instruction's log-likelihood ratio.
    held_out_log_ratio: Float[Array, "B T"]  # Of (6).
    progress: Float[Array, "B T"]  # The posterior mean of the state, scaled to run from 0 to 1.
    alternatives: Float[Array, "B Q W"]  # The held-out log-probability of every word, at each place asked.


class Aligner(nn.Module):
    """Runs the hidden Markov model. It multiplies many small numbers, so it always computes in float32."""

    config: AlignerConfig
    vocab_size: int
    train: bool = False

    @nn.compact
    def __call__(
        self, ids: Int[Array, "B T"], mask: Bool[Array, "B T"], path: Batch, asked: Int[Array, "B Q"]
    ) -> Alignment:
        roles, is_word = self.config.roles, mask.at[:, 0].set(False)
        is_state = jnp.repeat(path["step_mask"].astype(bool), _STATES_PER_STEP, axis=1)
        context, log_prior = self._language_model(ids)
        states, logits = self._states(path)

        # Equation (1), as a ratio to p0.
        factors = jnp.exp(logits - jax.lax.stop_gradient(logits.max(axis=-1, keepdims=True))) + _TINY
        role_probs = jnp.tile(jax.nn.softmax(nn.Dense(roles, name="role")(context)), states.shape[1])
        mixture = role_probs / (jnp.exp(log_prior) @ factors.swapaxes(1, 2))
        emissions = (mixture * _at(factors.swapaxes(1, 2), ids)).reshape(*ids.shape, -1, roles).sum(axis=-1)
        emissions = jnp.where(is_word[..., None], (1 - _BACKOFF) * emissions + _BACKOFF, 1)

        ratio, held_out = forward_backward(emissions, *self._transitions(context, states, is_state))
        held_out_ratio = (held_out * emissions).sum(axis=-1)
        mean_state = (held_out * emissions) @ jnp.arange(is_state.shape[1]) / held_out_ratio
        word_ratios = _at(jnp.repeat(held_out, roles, axis=-1) * mixture, asked) @ factors
        return Alignment(
            log_prior=jnp.take_along_axis(log_prior, ids[..., None], axis=-1)[..., 0] * is_word,
            log_ratio=jnp.log(ratio) * is_word,
            held_out_log_ratio=jnp.log(held_out_ratio) * is_word,
            progress=mean_state / (is_state.sum(axis=1)[:, None] - 1) * is_word,
            alternatives=_at(log_prior, asked) + jnp.log(word_ratios + _TINY),
        )

    def _language_model(self, ids: Int[Array, "B T"]) -> tuple[Float[Array, "B T D"], Float[Array, "B T W"]]:
        """Returns the context vectors h and log p0, from a causal convolution with tied embeddings."""
        width = self.config.width
        words = nn.Embed(self.vocab_size, width, embedding_init=nn.initializers.normal(0.1), name="words")
        previous = _WORD_GAIN * jnp.pad(words(ids[:, :-1]), ((0, 0), (1, 0), (0, 0)))
        hidden = nn.gelu(nn.Conv(2 * width, (_CONTEXT_WORDS,), padding="CAUSAL", name="context_in")(previous))
        context = nn.LayerNorm(name="context_norm")(nn.Dense(width, name="context_out")(hidden))
        logits = words.attend(context) + self.param("bias", _ZEROS, (self.vocab_size,))
        return context, jax.nn.log_softmax(logits)

    def _states(self, path: Batch) -> tuple[Float[Array, "B Z D"], Float[Array, "B Z*G W"]]:
        """Returns the states' vectors s and their emission logits e."""
        width, view_width, roles = self.config.width, self.config.view_width, self.config.roles
        drop = Dropout(self.config.dropout, deterministic=not self.train)
        pooling = _view_pooling(path)
        regions = nn.Dense(view_width, name="projection")(path["region_features"])
        views = jnp.einsum("BPKV,BVF->BPKF", pooling, regions)
        motion = _MOTION_GAIN * (pooling[:, :, 0] @ path["region_locations"][..., LOCATION_SIZE:])

        scenes = jax.lax.collapse(nn.Dense(view_width // 2, name="view")(drop(views)), 2)
        parts = [drop(nn.Dense(width, name="scene")(scenes)), nn.Dense(width, name="motion")(motion)]
        steps = jnp.concatenate(parts, axis=-1) * path["step_mask"][..., None]
        steps = nn.Conv(_STATES_PER_STEP * width, (3,), name="neighbours")(steps)
        steps += nn.Dense(_STATES_PER_STEP * width, name="step")(drop(nn.gelu(steps)))
        states = steps.reshape(len(steps), -1, width)

        by_role = _LOGIT_GAIN * nn.Dense(roles * width, name="senses")(states).reshape(len(steps), -1, width)
        logits = nn.Dense(self.vocab_size, use_bias=False, kernel_init=_ZEROS, name="tilt")(by_role)
        # The similarity of a word to what is in view serves the words that are too rare to be learnt.
        next_view = jnp.pad(views[:, 1:, :1], ((0, 0), (0, 1), (0, 0), (0, 0)))
        mix = self.param("view_mix", nn.initializers.constant(0.1), (_STATES_PER_STEP * roles, _VIEWS + 1))
        in_view = jax.lax.collapse(mix @ jnp.concatenate([views, next_view], axis=2), 1, 3)
        embeddings = self.param("looks", _ZEROS, (self.vocab_size, view_width))
        gains = self.param("gains", nn.initializers.constant(0.5), (self.vocab_size,))
        return states, logits + in_view @ (embeddings.T * gains)

    def _transitions(
        self, context: Float[Array, "B T D"], states: Float[Array, "B Z D"], is_state: Bool[Array, "B Z"]
    ) -> tuple[Float[Array, "B T Z"], Float[Array, "B Z Z"]]:
        """Returns the probabilities of leaving, L, and of jumping, J: equations (3) and (4)."""
        order = jnp.arange(states.shape[1])
        distances = order[None] - order[:, None]
        allowed = (distances > 0) & is_state[:, None]
        target, cost = jnp.moveaxis(_LOGIT_GAIN * nn.Dense(2, name="landing")(nn.gelu(states)), -1, 0)
        # A sharp turn is seldom passed in silence. The costs up to i cancel in the softmax.
        costs = jnp.cumsum(nn.softplus(cost + _SKIP_COST_OFFSET), axis=1)
        by_distance = self.param("gaps", _ZEROS, (_MAX_JUMP,))[jnp.clip(distances, 0, _MAX_JUMP - 1)]
        jumps = jax.nn.softmax(jnp.where(allowed, (target - costs)[:, None] + by_distance, -1e9)) * allowed

        bias, query = jnp.split(nn.Dense(1 + _LEAVE_RANK, kernel_init=_ZEROS, name="urge")(context), [1], -1)
        keys = nn.Dense(_LEAVE_RANK, name="pace")(states)
        leave = nn.sigmoid(bias + _LEAVE_OFFSET + _LOGIT_GAIN * query @ keys.swapaxes(1, 2))
        return (leave * allowed.any(axis=-1)[:, None]).at[:, 0].set(0), jumps


def forward_backward(
    emissions: Float[Array, "B T Z"], leave: Float[Array, "B T Z"], jumps: Float[Array, "B Z Z"]
) -> tuple[Float[Array, "B T"], Float[Array, "B T Z"]]:
    """Returns the ratio (5) and the held-out distribution of the state in (6), from rho, L and J."""

    def forward(alpha: Array, word: tuple[Array, Array]) -> tuple[Array, tuple[Array, Array]]:
        emission, leaves = word
        predicted = alpha * (1 - leaves) + ((alpha * leaves)[..., None] * jumps).sum(axis=1)
        total = (predicted * emission).sum(axis=-1, keepdims=True)
        return predicted * emission / total, (predicted, total[:, 0])

    def backward(beta: Array, word: tuple[Array, Array]) -> tuple[Array, Array]:
        emission, leaves = word
        earlier = beta * emission * (1 - leaves) + leaves * (jumps * (beta * emission)[:, None]).sum(axis=-1)
        return earlier / earlier.sum(axis=-1, keepdims=True), beta

    words, ones = (emissions.swapaxes(0, 1), leave.swapaxes(0, 1)), jnp.ones_like(emissions[:, 0])
    predicted, ratios = jax.lax.scan(forward, ones.at[:, 1:].set(0), words)[1]
    betas = jax.lax.scan(backward, ones, words, reverse=True)[1]
    held_out = (predicted * (betas + _TINY)).swapaxes(0, 1)
    return ratios.T, held_out / held_out.sum(axis=-1, keepdims=True)


def _view_pooling(path: Batch) -> Float[Array, "B P K V"]:
    """Returns weights that average each step's regions by their direction from the way ahead."""
    locations = path["region_locations"]
    steps = locations[..., STEP]
    is_summary = jnp.diff(steps, axis=1, prepend=-1) != 0  # [IMG] opens each step.
    sin, cos = jnp.moveaxis(locations[..., NEXT_ORIENTATION], -1, 0)
    directions = [jnp.maximum(side, 0) ** 2 * ~is_summary for side in (cos, sin, -cos, -sin)]
    in_step = steps[:, None] == jnp.arange(path["step_mask"].shape[1])[:, None]
    in_step &= path["region_mask"].astype(bool)[:, None]
    weights = in_step[:, :, None] * jnp.stack([is_summary, *directions], axis=1)[:, None]
    return weights / jnp.maximum(weights.sum(axis=-1, keepdims=True), 1e-3)


def _at(values: Float[Array, "B T _"], positions: Int[Array, "B Q"]) -> Float[Array, "B Q _"]:
    return jnp.take_along_axis(values, positions[..., None], axis=1)


@dataclass(frozen=True)
class TaggerConfig:
    """The sizes of a `Tagger`'s two parts."""

    airbert: AirbertConfig
    aligner: AlignerConfig


@struct.dataclass
class TaggerOutput:
    """What a `Tagger` says of each token."""

    edits: Float[Array, "B T 3"]  # Logits of KEEP, REPLACE and REMOVE.
    corrections: Float[Array, "B Q W"]  # Logits of the token that belongs in each place asked.
    alignment: Alignment
    clause_log_ratio: Float[Array, "B T"]  # `alignment.log_ratio`, summed over the token's clause.
    correct: Alignment | None  # Of `correct_ids`, which is what the aligner learns from.


class Tagger(Network):
    """Labels each token keep, replace or remove, from Airbert's states and the aligner's ratios.

    It reads what Airbert does, with a path for each instruction and no markers, and also
    `step_mask` [B, P], `clauses` [B, T] (each token's clause, by number), `repetition` [B, T, 3], and
    optionally `asked` [B, Q] (the places to correct; all by default) and `correct_ids`, `correct_mask`.
    """

    config_class: ClassVar[type] = TaggerConfig

    @nn.compact
    def __call__(self, batch: Batch, *, train: bool = False) -> TaggerOutput:
        text = self.config.airbert.text
        ids, mask = jnp.asarray(batch["input_ids"]), jnp.asarray(batch["text_mask"], bool)
        asked = batch.get("asked", jnp.broadcast_to(jnp.arange(ids.shape[1]), ids.shape))
        aligner = Aligner(self.config.aligner, text.vocab_size, train, name="aligner")
        # The aligner must not learn from errors. Its dropout stays on, to offset its memory of the text.
        alignment = jax.lax.stop_gradient(aligner(ids, mask, batch, asked))
        correct = None
        if "correct_ids" in batch:
            correct = aligner(batch["correct_ids"], jnp.asarray(batch["correct_mask"], bool), batch, asked)

        clause_log_ratio = _clause_sums(alignment.log_ratio, batch["clauses"])
        ratios = [alignment.log_ratio, alignment.held_out_log_ratio, clause_log_ratio / 2]
        ratios.append(_clause_sums(alignment.held_out_log_ratio, batch["clauses"]) / 2)
        advance = jnp.diff(alignment.progress, axis=1, prepend=0) * mask
        clause_steps = _clause_sums(advance, batch["clauses"]) * batch["step_mask"].sum(axis=1, keepdims=True)
        cues = jnp.stack([*map(jnp.arcsinh, ratios), alignment.progress, clause_steps / 2], axis=-1)
        cues = jnp.concatenate([cues, batch["repetition"]], axis=-1)

        trunk = self.submodule(AirbertTrunk, self.config.airbert, "airbert")
        states = trunk(batch, dense(text.width, name="cues")(cues), train=train)
        hidden = nn.gelu(
            nn.Dense(text.width, name="head")(states) + nn.Dense(text.width, name="head_cues")(cues)
        )
        to_words = nn.Dense(text.vocab_size, kernel_init=nn.initializers.zeros, name="corrections")
        return TaggerOutput(
            edits=dense(3, name="edits")(hidden),
            corrections=alignment.alternatives + to_words(jnp.take_along_axis(states, asked[..., None], 1)),
            alignment=alignment,
            clause_log_ratio=clause_log_ratio,
            correct=correct,
        )

    @nn.nowrap
    def example_batch(self) -> Batch:
        return {
            **Airbert(self.config.airbert, parent=None).example_batch(),
            "step_mask": np.ones((1, 1), bool),
            "clauses": np.zeros((1, 2), np.int32),
            "repetition": np.zeros((1, 2, REPETITION_SIZE), np.float32),
        }


def _clause_sums(values: Float[Array, "B T"], clauses: Int[Array, "B T"]) -> Float[Array, "B T"]:
    return ((clauses[:, :, None] == clauses[:, None]) * values[:, None]).sum(axis=-1)
