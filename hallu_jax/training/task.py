"""The contract between the trainer and what it trains."""

import abc
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, Literal, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int
from ml_collections import ConfigDict

from hallu_jax.models.attention import AttentionKernel
from hallu_jax.models.base import Batch, Network, Params

Example = Mapping[str, Any]


class Examples(Protocol):
    """Random access to one split, ready to collate."""

    @property
    def lengths(self) -> Int[np.ndarray, "examples"]:
        """Each example's length in tokens, known without reading it."""

    def __len__(self) -> int: ...

    def __getitem__(self, index: int) -> Example: ...


class Task(abc.ABC):
    """A network, its examples, its loss and its metrics. `config.task` names one in `api.TASKS`.

    An example is the unit that is never split over devices or accumulation steps, so a contrastive
    pair is one example. Constructing a task loads pretrained weights but reads no data.
    """

    # The key of `metrics` that picks the best checkpoint; "loss" is the trainer's own mean.
    best_metric: ClassVar[str] = "loss"
    best_mode: ClassVar[Literal["min", "max"]] = "min"

    network: Network

    def __init__(self, config: ConfigDict) -> None:
        self.config = config
        # For the subclass to pass to its network.
        self.dtype = jnp.dtype(config.precision)
        self.remat: bool = config.remat
        self.attention_kernel: AttentionKernel = config.get("attention_kernel", "xla")
        self.dropout_rates = {
            key: config.get(key, config.dropout) for key in ("dropout", "attention_dropout")
        }

    def pretrained_params(self) -> Params:
        """Any part of the parameter tree; the rest starts at random."""
        return {}

    @abc.abstractmethod
    def examples(self, source: str) -> Examples:
        """Check and open `config.data.train` or `config.data.dev`."""

    @abc.abstractmethod
    def collate(self, examples: Sequence[Example], length: int) -> Batch:
        """NumPy arrays with one leading row per example; every other axis depends on `length` alone."""

    @abc.abstractmethod
    def loss(
        self, params: Params, batch: Batch, dropout_key: jax.Array | None
    ) -> tuple[Float[Array, "B"], dict[str, Array]]:
        """Each example's loss, and arrays [B, ...] for `metrics`. Pure; no key means evaluation."""

    def metrics(self, outputs: Sequence[Mapping[str, np.ndarray]]) -> dict[str, float]:
        """Development metrics from the arrays that `loss` gave, one mapping per example, in order."""
        return {}

    @abc.abstractmethod
    def export(self, params: Params, path: Path) -> None:
        """Write the model folder, replacing an earlier one. Called on one host, with NumPy parameters."""
