"""SummaC-Conv's aggregation (Laban et al. 2022): a convolution over histograms of entailment."""

from dataclasses import dataclass
from typing import ClassVar

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from hallu_jax.models.base import Batch, Network


@dataclass(frozen=True)
class SummacConfig:
    """The bins divide the probabilities from 0 to 1 evenly."""

    bins: int


def histograms_of(entailment: Float[np.ndarray, "S passages"], bins: int) -> Float[np.ndarray, "S bins"]:
    """Counts the passages that entail each sentence with a probability in each bin."""
    return np.array([np.histogram(each, bins, range=(0, 1))[0] for each in entailment], np.float32)


class SummacConv(Network):
    """Gives each sentence of a claim its logit of "hallucinated", from `histograms` [B, S, bins]."""

    config_class: ClassVar[type] = SummacConfig

    @nn.compact
    def __call__(self, batch: Batch, *, train: bool = False) -> Float[Array, "B S"]:
        # A kernel as wide as the histogram has one position, and so is a dense layer.
        conv = nn.Dense(1, dtype=self.dtype, kernel_init=nn.initializers.zeros, name="conv")
        return conv(batch["histograms"])[..., 0].astype(jnp.float32)

    @nn.nowrap
    def example_batch(self) -> Batch:
        return {"histograms": np.zeros((1, 1, self.config.bins), np.float32)}
