"""Dropout whose mask is a hash of each element's position, so that it costs a few integer operations."""

import math

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, UInt32


class Dropout(nn.Module):
    """Replaces Linen's dropout, which spends a tenth of a CPU's training step on its random bits."""

    rate: float
    deterministic: bool

    @property
    def is_idle(self) -> bool:
        return self.deterministic or not self.rate

    def __call__(self, x: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
        if self.is_idle:
            return x
        kept = keep_mask(jax.random.key_data(self.make_rng("dropout")), x.shape, self.rate)
        return jnp.where(kept, x * (1 / (1 - self.rate)), 0)


def keep_mask(seed: UInt32[Array, "words"], shape: tuple[int, ...], rate: float) -> Bool[Array, "*shape"]:
    """Returns which elements to keep. The seed enters between rounds, so no mask is another one shifted."""
    positions = jax.lax.iota(jnp.uint32, math.prod(shape)).reshape(shape)
    return _mix(_mix(positions + seed[0]) ^ seed[1]) >= np.uint32(min(round(rate * 2**32), 2**32 - 1))


def _mix(x: UInt32[Array, "*shape"]) -> UInt32[Array, "*shape"]:
    """Applies MurmurHash3's finaliser, less its last shift, which leaves the high bits as they are."""
    x = (x ^ (x >> 16)) * np.uint32(0x85EBCA6B)
    return (x ^ (x >> 13)) * np.uint32(0xC2B2AE35)
