"""How much likelier each word of an instruction is given the path than without it.

A hidden Markov model walks the path while it reads the words. Each step has two states, for turning
and for moving, and the walk never goes back. A state tilts a text-only model's guess of the next word.
"""

from dataclasses import dataclass

import flax.linen as nn
import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Bool, Float, Int

from hallu_jax.models.airbert import LOCATION_SIZE, NEXT_ORIENTATION, STEP
from hallu_jax.models.base import Batch
from hallu_jax.models.dropout import Dropout

_VIEWS = 5  # All around, ahead, right, behind and left.
_CONTEXT = 4  # Words that the text-only model reads.
_LONGEST_JUMP = 14  # States; longer jumps share one weight.
_IGNORED = 0.02  # The chance that a word owes nothing to the path, so that no one word rules a walk out.
_ZEROS = nn.initializers.zeros


@dataclass(frozen=True)
class AlignerConfig:
    width: int = 64
    view_width: int = 96  # Observations are projected to this.
    roles: int = 2  # Senses that the context chooses among, as for "turn left" and "on the left".
    dropout: float = 0.2


@struct.dataclass
class Alignment:
    """Natural logarithms for each token; 0 at [CLS] and in the padding. Ratios are to `prior`."""

    prior: Float[Array, "B T"]  # Its probability given the words before it alone.
    onward: Float[Array, "B T"]  # The ratio given the path too. These sum to the instruction's ratio.
    held_out: Float[Array, "B T"]  # The ratio where the words on both sides place it on the path.
    progress: Float[Array, "B T"]  # How far along the path it is said, from 0 to 1; not a logarithm.
    alternatives: Float[Array, "B K V"]  # The probability of every word in the place of each token asked.


class Aligner(nn.Module):
    """It computes in float32 whatever the precision of the run: it multiplies many small numbers."""

    config: AlignerConfig
    vocab_size: int
    train: bool = False

    @nn.compact
    def __call__(
        self, ids: Int[Array, "B T"], mask: Bool[Array, "B T"], path: Batch, asked: Array
    ) -> Alignment:
        width, roles = self.config.width, self.config.roles
        words = nn.Embed(self.vocab_size, width, embedding_init=nn.initializers.normal(0.1), name="words")
        before = jnp.pad(words(ids[:, :-1]), ((0, 0), (1, 0), (0, 0)))
        context = nn.gelu(nn.Conv(2 * width, (_CONTEXT,), padding="CAUSAL", name="context_in")(3 * before))
        context = nn.LayerNorm(name="context_norm")(nn.Dense(width, name="context_out")(context))
        prior = jax.nn.log_softmax(words.attend(context) + self.param("bias", _ZEROS, (self.vocab_size,)))

        states, tilts = self._states(path)
        tilts = jnp.exp(tilts - jax.lax.stop_gradient(tilts.max(axis=-1, keepdims=True))) + 1e-20
        role = jnp.tile(jax.nn.softmax(nn.Dense(roles, name="role")(context)), states.shape[1])
        weights = role / jnp.einsum("BTV,BSV->BTS", jnp.exp(prior), tilts)
        ratios = weights * _at(tilts.swapaxes(1, 2), ids)
        ratios = (1 - _IGNORED) * ratios.reshape(*ids.shape, -1, roles).sum(axis=-1) + _IGNORED

        read = mask.at[:, 0].set(False)
        ratios = jnp.where(read[..., None], ratios, 1)
        real = jnp.repeat(path["step_mask"].astype(bool), 2, axis=1)
        onward, places = _walk(ratios, *self._moves(context, states, real))
        held_out = (places * ratios).sum(axis=-1)
        progress = (places * ratios) @ jnp.arange(real.shape[1]) / held_out / (real.sum(axis=1)[:, None] - 1)
        mixture = _at(jnp.repeat(places, roles, axis=-1) * weights, asked) @ tilts
        return Alignment(
            prior=jnp.take_along_axis(prior, ids[..., None], axis=-1)[..., 0] * read,
            onward=jnp.log(onward) * read,
            held_out=jnp.log(held_out) * read,
            progress=progress * read,
            alternatives=_at(prior, asked) + jnp.log(mixture + 1e-20),
        )

    def _states(self, path: Batch) -> tuple[Float[Array, "B S D"], Float[Array, "B S*roles V"]]:
        """Each state's vector, and the logits that it adds to the words in each role."""
        config, rows = self.config, len(path["step_mask"])
        drop = Dropout(config.dropout, deterministic=not self.train)
        real = path["step_mask"][..., None]
        pools = _pools(path)
        seen = nn.Dense(config.view_width, name="projection")(path["region_features"])
        views = jnp.einsum("BSKR,BRF->BSKF", pools, seen)
        motion = pools[:, :, 0] @ path["region_locations"][..., LOCATION_SIZE:]

        scenes = jax.lax.collapse(nn.Dense(config.view_width // 2, name="view")(drop(views)), 2)
        parts = [
            drop(nn.Dense(config.width, name="scene")(scenes)),
            nn.Dense(config.width, name="motion")(2 * motion),
        ]
        steps = nn.Conv(2 * config.width, (3,), name="neighbours")(jnp.concatenate(parts, axis=-1) * real)
        steps += nn.Dense(2 * config.width, name="step")(drop(nn.gelu(steps)))
        states = steps.reshape(rows, -1, config.width)

        senses = nn.Dense(config.roles * config.width, name="senses")(states).reshape(rows, -1, config.width)
        tilts = nn.Dense(self.vocab_size, use_bias=False, kernel_init=_ZEROS, name="tilt")(0.3 * senses)
        # A direct likeness of word and view, which serves the words that are too rare to be learnt.
        arrival = jnp.pad(views[:, 1:, :1], ((0, 0), (0, 1), (0, 0), (0, 0)))
        mix = self.param("view_mix", nn.initializers.constant(0.1), (2 * config.roles, _VIEWS + 1))
        in_view = jax.lax.collapse(mix @ jnp.concatenate([views, arrival], axis=2), 1, 3)
        looks = self.param("looks", _ZEROS, (self.vocab_size, config.view_width))
        gains = self.param("gains", nn.initializers.constant(0.5), (self.vocab_size,))
        return states, tilts + in_view @ (looks.T * gains)

    def _moves(
        self, context: Float[Array, "B T D"], states: Float[Array, "B S D"], real: Bool[Array, "B S"]
    ) -> tuple[Float[Array, "B T S"], Float[Array, "B S S"]]:
        """The chance of leaving each state before each word, and where the walk then lands."""
        order = jnp.arange(states.shape[1])
        gaps = order[None] - order[:, None]
        appeal, toll = jnp.moveaxis(0.3 * nn.Dense(2, name="landing")(nn.gelu(states)), -1, 0)
        tolls = jnp.cumsum(nn.softplus(toll - 0.5), axis=1)  # A sharp turn is seldom passed in silence.
        by_gap = self.param("gaps", _ZEROS, (_LONGEST_JUMP,))[jnp.clip(gaps, 0, _LONGEST_JUMP - 1)]
        allowed = (gaps > 0) & real[:, None]
        jumps = jax.nn.softmax(jnp.where(allowed, (appeal - tolls)[:, None] + by_gap, -1e9)) * allowed

        urge = nn.Dense(9, kernel_init=_ZEROS, name="urge")(context)
        leaving = urge[..., :1] - 1 + 0.3 * urge[..., 1:] @ nn.Dense(8, name="pace")(states).swapaxes(1, 2)
        return (nn.sigmoid(leaving) * allowed.any(axis=-1)[:, None]).at[:, 0].set(0), jumps


def _pools(path: Batch) -> Float[Array, "B S views R"]:
    """Weights that average each step's regions by their direction from the way ahead."""
    locations = path["region_locations"]
    steps = locations[..., STEP]
    is_summary = jnp.diff(steps, axis=1, prepend=-1) != 0  # [IMG] opens each step.
    sin, cos = jnp.moveaxis(locations[..., NEXT_ORIENTATION], -1, 0)
    directions = [jnp.maximum(side, 0) ** 2 * ~is_summary for side in (cos, sin, -cos, -sin)]
    in_step = steps[:, None] == jnp.arange(path["step_mask"].shape[1])[:, None]
    in_step &= path["region_mask"].astype(bool)[:, None]
    weights = in_step[:, :, None] * jnp.stack([is_summary, *directions], axis=1)[:, None]
    return weights / jnp.maximum(weights.sum(axis=-1, keepdims=True), 1e-3)


def _walk(
    ratios: Float[Array, "B T S"], leaving: Float[Array, "B T S"], jumps: Float[Array, "B S S"]
) -> tuple[Float[Array, "B T"], Float[Array, "B T S"]]:
    """The forward-backward algorithm: each word's onward ratio, and its state given all other words."""

    def forward(belief: Array, word: tuple[Array, Array]) -> tuple[Array, tuple[Array, Array]]:
        ratio, leaves = word
        expected = belief * (1 - leaves) + ((belief * leaves)[..., None] * jumps).sum(axis=1)
        total = (expected * ratio).sum(axis=-1, keepdims=True)
        return expected * ratio / total, (expected, total[:, 0])

    def backward(future: Array, word: tuple[Array, Array]) -> tuple[Array, Array]:
        ratio, leaves = word
        earlier = future * ratio * (1 - leaves) + leaves * (jumps * (future * ratio)[:, None]).sum(axis=-1)
        return earlier / earlier.sum(axis=-1, keepdims=True), future

    words = (ratios.swapaxes(0, 1), leaving.swapaxes(0, 1))
    start = jnp.zeros_like(ratios[:, 0]).at[:, 0].set(1)
    _, steps = jax.lax.scan(forward, start, words)
    expected, onward = steps
    _, futures = jax.lax.scan(backward, jnp.ones_like(ratios[:, 0]), words, reverse=True)
    places = (expected * (futures + 1e-20)).swapaxes(0, 1)
    return onward.T, places / places.sum(axis=-1, keepdims=True)


def _at(values: Float[Array, "B T X"], positions: Int[Array, "B K"]) -> Float[Array, "B K X"]:
    return jnp.take_along_axis(values, positions[..., None], axis=1)
