"""A batch's real tokens laid end to end, so that layers which read one token at a time skip padding."""

from typing import NamedTuple, Self

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int


class Packing(NamedTuple):
    slots: Int[Array, "P"]  # Each packed token's index in the flattened batch.
    places: Int[Array, "B T"]  # The reverse. Padding points at some real token.

    @classmethod
    def of(cls, slots: Int[Array, "P"], mask: Bool[Array, "B T"]) -> Self:
        """`slots` lists the mask's true entries in order; any more are never read back."""
        return cls(slots, jnp.maximum(mask.ravel().cumsum() - 1, 0).reshape(mask.shape))

    def pack(self, x: Float[Array, "B T D"]) -> Float[Array, "1 P D"]:
        return x.reshape(-1, x.shape[-1]).at[self.slots].get(mode="promise_in_bounds")[None]

    def unpack(self, x: Float[Array, "1 P D"]) -> Float[Array, "B T D"]:
        return x[0].at[self.places].get(mode="promise_in_bounds")
