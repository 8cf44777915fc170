"""Runs the pure step on devices: replicated under `pmap`, or sharded under `shard_map`."""

import abc
import functools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict
from jax.experimental import multihost_utils
from jax.sharding import AxisType, Mesh, NamedSharding, PartitionSpec
from jaxtyping import Array

from hallu_jax.inference.model import scoring_precision
from hallu_jax.models.base import Batch, Params
from hallu_jax.training.optimizer import overlaid, without
from hallu_jax.training.step import Scalars, State, Step

AXIS = "devices"


class Placed(NamedTuple):
    """Holds a training batch, split into accumulation steps, on the devices or on its way there."""

    parts: Batch


class Parallel(abc.ABC):
    """Runs a `Step` on devices.

    Batches come as NumPy arrays of this host's rows, and the state is always made of global arrays.
    """

    _update: Any  # Takes the state, and each device's parts and signal along a leading axis.
    _evaluate: Any  # Takes the parameters, and each device's rows along a leading axis.

    def __init__(self, step: Step, devices: Sequence[jax.Device], accumulation_steps: int = 1) -> None:
        self.step = step
        self.accumulation_steps = accumulation_steps
        self.mesh = Mesh(np.array(devices), (AXIS,), axis_types=(AxisType.Auto,))
        self.replicated = NamedSharding(self.mesh, PartitionSpec())
        self.by_device = NamedSharding(self.mesh, PartitionSpec(AXIS))
        shardings: State = jax.tree.map(lambda leaf: self.sharding(leaf.shape), step.shapes)
        # A frozen array has no optimizer state to spread, and would only be gathered again at every step.
        frozen = unflatten_dict(dict.fromkeys(step.frozen, self.replicated), sep="/")
        self.shardings = shardings._replace(params=overlaid(shardings.params, frozen))
        self.local_count = len(devices) // len({device.process_index for device in devices})
        self.matmul_precision: str = step.task.config.matmul_precision

    @abc.abstractmethod
    def sharding(self, shape: tuple[int, ...]) -> NamedSharding:
        """Returns where a trainable array, or one of the optimizer's, lives."""

    @abc.abstractmethod
    def _put(self, local: Any) -> Any:
        """Starts to send each of this host's devices its entry of the arrays' leading axis."""

    def place(self, batch: Batch) -> Placed:
        """Starts a batch's transfer, without waiting for it."""
        return Placed(self._put(_split_rows(batch, self.local_count, self.accumulation_steps)))

    def update(self, state: State, batch: Batch | Placed, stop: int = 0) -> tuple[State, dict[str, Array]]:
        """Dispatches one update, which consumes `state`.

        The metrics carry back the largest `stop` of any host, so that all stop at one step.
        """
        parts = (batch if isinstance(batch, Placed) else self.place(batch)).parts
        return self._update(state, parts, self._put(np.full(self.local_count, stop, np.int32)))

    def whole(self, params: Params) -> Params:
        """Returns the parameters whole on every device, as `evaluate` is best given them."""
        return params

    def evaluate(self, params: Params, batch: Batch) -> tuple[Array, dict[str, Array]]:
        """Returns the losses and outputs of every host's rows, in order."""
        return self._evaluate(params, self._put(_split_rows(batch, self.local_count)))

    def trace(self, batch: Batch) -> jax.stages.Traced:
        """Traces one host's update on a batch of these shapes, for any platform. It allocates nothing."""
        parts = self._abstract_rows(batch, self.accumulation_steps)
        stop = jax.ShapeDtypeStruct((self.local_count,), np.int32, sharding=self.by_device)
        return jax.jit(self._update, donate_argnums=0).trace(self.abstract_state(), parts, stop)

    def trace_evaluation(self, batch: Batch) -> jax.stages.Traced:
        """Traces `evaluate` likewise, on whole parameters."""
        params = jax.tree.map(lambda leaf: leaf.update(sharding=self.replicated), self.step.shapes.params)
        return jax.jit(self._evaluate).trace(params, self._abstract_rows(batch))

    def prefetched(self, batches: Iterable[Batch]) -> Iterator[Placed]:
        """Yields the batches, each sent a step early. No earlier, since one may take a gigabyte."""
        waiting = None
        for placed in map(self.place, batches):
            if waiting:
                yield waiting
            waiting = placed
        if waiting:
            yield waiting

    def abstract_state(self) -> State:
        return jax.tree.map(
            lambda leaf, sharding: jax.ShapeDtypeStruct(leaf.shape, leaf.dtype, sharding=sharding),
            self.step.shapes,
            self.shardings,
        )

    def initial_state(self, pretrained: Params) -> State:
        """Builds the first state in its shards. New parameters are first drawn whole, on one device."""
        with jax.default_device(self.mesh.local_devices[0]):
            arrays = flatten_dict(jax.tree.map(np.asarray, self.step.initial_params(pretrained)))
        placed = {
            path: jax.make_array_from_callback(array.shape, self.sharding(array.shape), array.__getitem__)
            for path, array in arrays.items()
        }
        return jax.jit(self.step.initial_state, out_shardings=self.shardings)(unflatten_dict(placed))

    def to_host(self, params: Params) -> Params:
        """Returns whole NumPy arrays, gathered one at a time. Every host must call this."""
        if self.local_count == self.mesh.size:
            return jax.device_get(params)
        return jax.tree.map(lambda param: multihost_utils.process_allgather(param, tiled=True), params)

    def _evaluated(self, params: Params, batch: Batch) -> tuple[Array, dict[str, Array]]:
        with scoring_precision():
            return jax.lax.all_gather(self.step.evaluate(params, batch), AXIS, tiled=True)

    def _abstract_rows(self, batch: Batch, *groups: int) -> Batch:
        parts = jax.eval_shape(lambda rows: _split_rows(rows, self.local_count, *groups), batch)
        return jax.tree.map(lambda leaf: leaf.update(sharding=self.by_device), parts)


class Replicated(Parallel):
    """Keeps the whole state on every device."""

    def __init__(self, step: Step, devices: Sequence[jax.Device], accumulation_steps: int = 1) -> None:
        super().__init__(step, devices, accumulation_steps)

        def update(state: State, parts: Batch, stop: Array) -> tuple[State, dict[str, Array]]:
            with jax.default_matmul_precision(self.matmul_precision):
                state, metrics = step.update(state, parts, AXIS)
            return state, metrics | {"stop": jax.lax.pmax(stop, AXIS)}

        self._update = jax.pmap(
            update, AXIS, in_axes=(None, 0, 0), out_axes=None, devices=devices, donate_argnums=0
        )
        self._evaluate = jax.pmap(self._evaluated, AXIS, in_axes=(None, 0), out_axes=None, devices=devices)

    def sharding(self, shape: tuple[int, ...]) -> NamedSharding:
        return self.replicated

    def update(self, state: State, batch: Batch | Placed, stop: int = 0) -> tuple[State, dict[str, Array]]:
        state, metrics = super().update(state, batch, stop)
        if self.local_count < self.mesh.size:  # pmap gives each host arrays of its own, which Orbax refuses.
            state = multihost_utils.host_local_array_to_global_array(state, self.mesh, PartitionSpec())
        return state, metrics

    def _put(self, local: Any) -> Any:
        return jax.device_put(local, NamedSharding(self.mesh.local_mesh, PartitionSpec(AXIS)))


class Sharded(Parallel):
    """Splits each matrix, and its optimizer state, over the devices along its longest axis that divides.

    A step gathers the weights, runs each device's rows as `Replicated` does, and scatters the gradient's sum.
    That is written out because, left to choose, XLA gathers the global batch's activations instead.
    """

    def __init__(self, step: Step, devices: Sequence[jax.Device], accumulation_steps: int = 1) -> None:
        super().__init__(step, devices, accumulation_steps)
        whole, by_device = self.replicated.spec, self.by_device.spec
        specs = jax.tree.map(lambda sharding: sharding.spec, without(self.shardings.params, step.frozen))
        # Without `check_vma`, the gradient by a whole array is each device's own, and is summed only here.
        on_each = functools.partial(jax.shard_map, mesh=self.mesh, check_vma=False)

        @on_each(in_specs=(whole, whole, by_device), out_specs=(whole, specs))
        def gradients(params: Params, count: Array, parts: Batch) -> tuple[Scalars, Params]:
            with jax.default_matmul_precision(self.matmul_precision):
                means, grads = step.gradients(params, count, _own(parts), AXIS)
            return jax.lax.psum(means, AXIS), jax.tree.map(_summed_shard, grads, specs)

        def update(state: State, parts: Batch, stop: Array) -> tuple[State, dict[str, Array]]:
            state, metrics = step.apply(state, *gradients(state.params, state.step, parts))
            return state, metrics | {"stop": jnp.max(stop)}

        @on_each(in_specs=(whole, by_device), out_specs=whole)
        def evaluate(params: Params, rows: Batch) -> tuple[Array, dict[str, Array]]:
            return self._evaluated(params, _own(rows))

        self._update = jax.jit(update, out_shardings=(self.shardings, self.replicated), donate_argnums=0)
        self._evaluate = jax.jit(evaluate)
        self._gather = jax.jit(lambda params: params, out_shardings=self.replicated)

    def sharding(self, shape: tuple[int, ...]) -> NamedSharding:
        axes = [axis for axis, size in enumerate(shape) if size % self.mesh.size == 0]
        if len(shape) < 2 or not axes:
            return self.replicated
        return NamedSharding(self.mesh, PartitionSpec(*[None] * max(axes, key=shape.__getitem__), AXIS))

    def whole(self, params: Params) -> Params:
        return overlaid(params, self._gather(without(params, self.step.frozen)))

    def _put(self, local: Any) -> Any:
        return jax.tree.map(lambda x: jax.make_array_from_process_local_data(self.by_device, x), local)


MODES: dict[str, type[Replicated | Sharded]] = {"pmap": Replicated, "fsdp": Sharded}


def _split_rows(batch: Batch, *groups: int) -> Batch:
    size = int(np.prod(groups))
    return jax.tree.map(lambda x: x.reshape(*groups, len(x) // size, *x.shape[1:]), dict(batch))


def _own(batch: Batch) -> Batch:
    """Drops the axis of devices, which `shard_map` leaves with one entry."""
    return jax.tree.map(lambda x: x[0], batch)


def _summed_shard(x: Array, spec: PartitionSpec) -> Array:
    if AXIS not in spec:
        return jax.lax.psum(x, AXIS)
    return jax.lax.psum_scatter(x, AXIS, scatter_dimension=spec.index(AXIS), tiled=True)
