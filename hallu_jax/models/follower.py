"""What the networks that follow an instruction share. Here C counts a step's options, of which 0 is to stop.

A follower reads `input_ids` and `text_mask` [B, T], and for each step:

    views [B, P, K, F], view_turns [B, P, K]     what is seen, and the turn that would face it
    option_turns, option_mask [B, P, C]          the turn towards each next viewpoint
    option_facts [B, P, C, OPTION_FACTS]         the rest of what is known of it
    past_turns [B, P, PAST_TURNS], past_facts [B, P, PAST_FACTS]     the walk so far
    previous [B, P]                              the option taken at the step before; 0 at the first

Only the turns change sign in a mirror.
"""

from dataclasses import dataclass
from typing import Any

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Float, Int

from hallu_jax.models.base import Batch, Network

STOP = 0
OPTION_FACTS, PAST_TURNS, PAST_FACTS = 9, 4, 16
TURNS = ("view_turns", "option_turns", "past_turns")
IMPOSSIBLE = -1e9  # The logit of padding.
_TURN_KNOTS = np.radians(np.arange(-150, 181, 30))


@dataclass(frozen=True, kw_only=True)
class FollowerConfig:
    """What any follower is given. The ablations hide the views or the instruction from it."""

    feature_size: int
    directions: int = 8  # K: each panorama is pooled into this many views.
    use_views: bool = True
    use_instruction: bool = True


@struct.dataclass
class FollowerOutput:
    """A follower's choices along a given walk."""

    log_probs: Float[Array, "B P C"]

    def log_likelihood(self, steps: Batch) -> Float[Array, "B"]:
        """Returns the whole walk's log-probability. A padded step adds 0: its one option is certain."""
        return jnp.take_along_axis(self.log_probs, options_taken(steps)[..., None], axis=-1).sum(axis=(1, 2))


class Follower(Network):
    """A subclass writes `begin` and `advance`, so that a walk can go on from where it stands."""

    def begin(self, batch: Batch, train: bool = False) -> tuple[Any, Any]:
        """Returns the instruction's encoding, and the state before the first step. Both lead with B."""
        raise NotImplementedError

    def advance(
        self, text: Any, state: Any, steps: Batch, train: bool = False
    ) -> tuple[Float[Array, "B P C"], Any]:
        """Returns each option's log-probability, and the new state. No step sees a later one."""
        raise NotImplementedError

    def __call__(self, batch: Batch, *, train: bool = False) -> FollowerOutput:
        return FollowerOutput(self.advance(*self.begin(batch, train), batch, train)[0])

    @nn.nowrap
    def example_batch(self) -> Batch:
        views = (1, 1, self.config.directions)
        return {
            "input_ids": np.ones((1, 2), np.int32),
            "text_mask": np.ones((1, 2), bool),
            "views": np.zeros((*views, self.config.feature_size), np.float32),
            "view_turns": np.zeros(views, np.float32),
            "option_turns": np.zeros((1, 1, 2), np.float32),
            "option_mask": np.ones((1, 1, 2), bool),
            "option_facts": np.zeros((1, 1, 2, OPTION_FACTS), np.float32),
            "past_turns": np.zeros((1, 1, PAST_TURNS), np.float32),
            "past_facts": np.zeros((1, 1, PAST_FACTS), np.float32),
            "previous": np.zeros((1, 1), np.int32),
        }


def options_taken(steps: Batch) -> Int[Array, "B P"]:
    """Returns the option taken at each step of a given walk, which stops at its end."""
    return jnp.pad(steps["previous"][:, 1:], ((0, 0), (0, 1)), constant_values=STOP)


def views_towards(
    turns: Float[Array, "B P C"], views: Float[Array, "B P K F"], view_turns: Float[Array, "B P K"]
) -> Float[Array, "B P C F"]:
    """Returns the view in each direction, interpolated between the two nearest."""
    return _nearness(turns[..., None] - view_turns[:, :, None], 2 * np.pi / views.shape[2]) @ views


def option_features(steps: Batch) -> Float[Array, "B P C _"]:
    moves = jnp.arange(steps["option_turns"].shape[-1])[:, None] != STOP
    return jnp.concatenate([_turn_features(steps["option_turns"]) * moves, steps["option_facts"]], axis=-1)


def past_features(steps: Batch) -> Float[Array, "B P _"]:
    turns = _turn_features(steps["past_turns"])
    return jnp.concatenate([turns.reshape(*turns.shape[:2], -1), steps["past_facts"]], axis=-1)


def _turn_features(turns: Float[Array, "*shape"]) -> Float[Array, "*shape 14"]:
    waves = jnp.stack([jnp.sin(turns), jnp.cos(turns)], axis=-1)
    return jnp.concatenate([waves, _nearness(turns[..., None] - _TURN_KNOTS, np.radians(30))], axis=-1)


def _nearness(angles: Float[Array, "*shape"], reach: float) -> Float[Array, "*shape"]:
    """Returns 1 at an angle of 0, falling to 0 at `reach` on either side."""
    return jnp.maximum(1 - jnp.abs((angles + np.pi) % (2 * np.pi) - np.pi) / reach, 0)
