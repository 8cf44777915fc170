"""Trains any task through low-rank adapters."""

from collections.abc import Mapping, Sequence, Set
from pathlib import Path

import jax
import numpy as np
from flax.traverse_util import flatten_dict
from jaxtyping import Array, Float
from safetensors.numpy import save

from hallu_jax.errors import HalluError
from hallu_jax.io.model_folder import ADAPTER_FILE
from hallu_jax.models.adapters import AdaptedNetwork, merged
from hallu_jax.models.base import Batch, Params
from hallu_jax.training.task import Example, Examples, Task


class AdaptedTask(Task):
    """A task whose large pretrained matrices stay fixed. Kernels among them get an adapter unless frozen.

    Biases, norms, small matrices and whatever is new are trained as they are.
    """

    def __init__(self, task: Task, rank: int, frozen: Set[str]) -> None:
        super().__init__(task.config)
        self.inner = task
        self.best_metric, self.best_mode = task.best_metric, task.best_mode  # type: ignore[misc]
        pretrained = flatten_dict(task.pretrained_params(), sep="/")
        # An adapter of a smaller matrix would have more numbers than the matrix.
        large = {path for path, x in pretrained.items() if x.ndim == 2 and rank * sum(x.shape) < x.size}
        kernels = tuple(sorted(path for path in large - frozen if path.endswith("/kernel")))
        if not kernels:
            raise HalluError(
                f"adapter_rank={rank} finds no unfrozen, pretrained kernel large enough; "
                "--config.adapter_rank=0 trains every weight"
            )
        self.fixed = {*frozen, *large}
        self.network = AdaptedNetwork((task.network, kernels, rank))

    def pretrained_params(self) -> Params:
        return self.inner.pretrained_params()

    def examples(self, source: str) -> Examples | Sequence[Example]:
        return self.inner.examples(source)

    def data_digests(self) -> Mapping[str, str]:
        return self.inner.data_digests()

    def class_weights(self) -> Float[np.ndarray, "classes"]:
        return self.inner.class_weights()

    def collate(self, examples: Sequence[Example], length: int) -> Batch:
        return self.inner.collate(examples, length)

    def loss(
        self, params: Params, batch: Batch, dropout_key: jax.Array | None
    ) -> tuple[Float[Array, "B"], dict[str, Array]]:
        return self.inner.loss(merged(params, keep_apart=self.inner.keeps_adapters_apart), batch, dropout_key)

    def metrics(self, outputs: Sequence[Mapping[str, np.ndarray]]) -> dict[str, float]:
        return self.inner.metrics(outputs)

    def export(self, params: Params, path: Path) -> None:
        """Writes the merged network, and beside it what was trained, in float16."""
        self.inner.export(merged(params), path)
        flat = flatten_dict(params, sep="/")
        trained = {name: np.asarray(x, np.float16) for name, x in flat.items() if name not in self.fixed}
        (path / ADAPTER_FILE).write_bytes(save(trained))
