"""The contract between the trainer and what it trains."""

import abc
import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, Literal, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict
from jaxtyping import Array, Float, Int, Real
from ml_collections import ConfigDict

from hallu_jax.errors import HalluError
from hallu_jax.io.model_names import pretrained
from hallu_jax.models.attention import AttentionKernel
from hallu_jax.models.base import Batch, Network, Params

Example = Mapping[str, Any]

logger = logging.getLogger(__name__)


class Examples(Protocol):
    """Random access to one split, ready to collate."""

    @property
    def lengths(self) -> Int[np.ndarray, "examples"]:
        """Returns each example's length in tokens, without reading it."""

    def __len__(self) -> int: ...

    def __getitem__(self, index: int) -> Example: ...


class Task(abc.ABC):
    """Holds a network, its examples, loss and metrics. `config.task` is `module:Class` or in `TASKS`.

    An example is the unit that is never split over devices or accumulation steps, so a contrastive
    pair is one example. Constructing a task loads pretrained weights but reads no data.
    """

    # The key of `metrics` that picks the best checkpoint; "loss" is the trainer's own mean.
    best_metric: ClassVar[str] = "loss"
    best_mode: ClassVar[Literal["min", "max"]] = "min"
    # The names of labels 0, 1, ..., if `loss` calls `weighted`. They are what `class_weights` can name.
    classes: ClassVar[tuple[str, ...]] = ()
    # Whether `export` may rest on what `examples` saw, such as a vocabulary. If so, a checkpoint opens only
    # while its training examples are unchanged.
    export_needs_data: ClassVar[bool] = True
    # Whether `loss` only hands its parameters to the network, so that adapters can take a faster form.
    keeps_adapters_apart: ClassVar[bool] = False

    network: Network
    frozen: Sequence[str] = ()  # Subtrees that the task itself keeps fixed, named as in `config.frozen`.

    def __init__(self, config: ConfigDict) -> None:
        self.config = config
        self.dtype = jnp.dtype(config.precision)
        self.remat: bool = config.remat
        self.attention_kernel: AttentionKernel = config.attention_kernel
        self.dropout_rates = {key: config[key] for key in ("dropout", "attention_dropout")}

    def new_network(self, network_class: type[Network], model: Any) -> Network:
        """Returns the network of this config, with the run's precision, `remat` and attention kernel."""
        return network_class(model, self.dtype, self.remat, attention_kernel=self.attention_kernel)

    def class_weights(self) -> Float[np.ndarray, "classes"]:
        weights = dict.fromkeys(self.classes, 1.0)
        for name, weight in self.config.class_weights.items():
            if name not in weights:
                known = " and ".join(weights)
                advice = f"write CLASS=WEIGHT, for {known}" if known else "this task weights no classes"
                raise HalluError(f"class_weights cannot name '{name}'; {advice}")
            if not 0 <= weight < np.inf:
                raise HalluError(f"the weight of {name} must be finite and not negative, not {weight}")
            weights[name] = weight
        return np.array([*weights.values()], np.float32)

    def weighted(self, losses: Float[Array, "*shape"], labels: Real[Array, "*shape"]) -> Array:
        """Returns each loss times the weight of its label's class. A soft label gets a mixture of two."""
        weights = self.class_weights()
        if (weights == 1).all():
            return losses
        return losses * jnp.interp(labels.astype(jnp.float32), np.arange(len(weights)), weights)

    def pretrained_params(self) -> Params:
        """Returns any part of the parameter tree; the rest starts at random.

        By default, those parameters of `init_from` whose names and shapes the network shares.
        """
        if not (name := self.config.init_from):
            return {}
        wanted, found = (flatten_dict(p) for p in (self.network.param_shapes(), pretrained(name).params))
        fitting = {path: x for path, x in found.items() if path in wanted and x.shape == wanted[path].shape}
        if not fitting:
            raise HalluError(
                f"no parameter of {name} has a name and shape that {type(self.network).__name__} has; "
                f"to use init_from, write {type(self).__name__}.pretrained_params"
            )
        logger.info("%d of the network's %d arrays start from %s", len(fitting), len(wanted), name)
        return unflatten_dict(fitting)

    @abc.abstractmethod
    def examples(self, source: str) -> Examples | Sequence[Example]:
        """Checks and opens a source of `config.data.train` or `config.data.dev`.

        In a plain list, an example's length is that of its longest array.
        """

    def data_digests(self) -> Mapping[str, str]:
        """Returns digests, by config key, of the data that examples refer to. Resuming checks them."""
        return {}

    @abc.abstractmethod
    def collate(self, examples: Sequence[Example], length: int) -> Batch:
        """Returns NumPy arrays with one row per example; every other axis depends on `length` alone."""

    @abc.abstractmethod
    def loss(
        self, params: Params, batch: Batch, dropout_key: jax.Array | None
    ) -> tuple[Float[Array, "B"], dict[str, Array]]:
        """Returns each example's loss, and named outputs. It must be pure, and no key means evaluation.

        Outputs of shape [B, ...] go to `metrics`. A scalar is logged in training under its name, averaged
        over devices and accumulation steps, so it should be a mean over the rows.
        """

    def metrics(self, outputs: Sequence[Mapping[str, np.ndarray]]) -> dict[str, float]:
        """Returns development metrics from the arrays that `loss` gave, one mapping per example, in order."""
        return {}

    @abc.abstractmethod
    def export(self, params: Params, path: Path) -> None:
        """Writes the model folder, replacing an earlier one. One host calls it, with NumPy parameters."""
