"""The pure functions of training: the first state, one update, and one evaluation."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from flax.traverse_util import flatten_dict
from jaxtyping import Array, Float, Int
from ml_collections import ConfigDict

from hallu_jax.errors import HalluError
from hallu_jax.models.base import Batch, Params
from hallu_jax.training.adapters import AdaptedTask
from hallu_jax.training.optimizer import (
    Pace,
    frozen_paths,
    learning_rate_schedule,
    make_optimizer,
    overlaid,
    without,
)
from hallu_jax.training.task import Task


class State(NamedTuple):
    """The arrays that an update changes and a checkpoint holds."""

    step: Int[Array, ""]  # Updates made so far.
    params: Params
    optimizer: Any  # Covers the trainable parameters only.


class Step:
    """One task's functions under one config. Constructing it allocates no parameters."""

    def __init__(self, task: Task, config: ConfigDict) -> None:
        kernel = config.get("attention_kernel", "xla")
        if kernel not in ("xla", getattr(task.network, "attention_kernel", None)):
            raise HalluError(f"this task's network cannot use attention_kernel={kernel}; set it to xla")
        rank = config.get("adapter_rank", 0)
        frozen = frozen_paths(f"{config.frozen},{task.frozen}", task.network.param_shapes())
        self.task = AdaptedTask(task, rank, frozen) if rank else task
        self.seed: int = config.seed
        self.batch_size: int = config.batch_size
        self._config = config
        params = self.task.network.param_shapes()
        self.frozen = self.task.fixed if isinstance(self.task, AdaptedTask) else frozen
        self._trainable = without(params, self.frozen)
        self.set_pace(None)
        self.shapes: State = jax.eval_shape(self._state, params)

    def set_pace(self, pace: Pace | None) -> None:
        """Moves through the schedule as a resumed run must. Call it before `update` is first traced."""
        self.schedule = learning_rate_schedule(self._config, pace)
        self.optimizer = make_optimizer(self._config, self._trainable, pace)

    def initial_state(self, pretrained: Params) -> State:
        """Under jit, the random values that `pretrained` replaces are never drawn."""
        wanted = flatten_dict(self.shapes.params, sep="/")
        if misfits := [
            path
            for path, leaf in flatten_dict(pretrained, sep="/").items()
            if path not in wanted or leaf.shape != wanted[path].shape
        ]:
            raise HalluError(f"these pretrained parameters do not fit the network: {', '.join(misfits)}")
        params = overlaid(self.task.network.init_params(jax.random.key(self.seed)), pretrained)
        return self._state(jax.tree.map(lambda param: param.astype(jnp.float32), params))

    def update(self, state: State, parts: Batch, axis: str | None = None) -> tuple[State, dict[str, Array]]:
        """`parts` has a leading axis of accumulation steps. With `axis`, it is one device's share."""
        loss, grads = self.gradients(state.params, state.step, parts, axis)
        if axis and jax.lax.axis_size(axis) > 1:  # Over one device, it would still copy the gradients.
            loss, grads = jax.lax.psum((loss, grads), axis)
        return self.apply(state, loss, grads)

    def gradients(
        self, params: Params, step: Int[Array, ""], parts: Batch, axis: str | None
    ) -> tuple[Float[Array, ""], Params]:
        """Returns these rows' share of the batch's mean loss, and its gradient for what is trained."""
        trainable = without(params, self.frozen)
        key = jax.random.fold_in(jax.random.key(self.seed), step)
        if axis:
            key = jax.random.fold_in(key, jax.lax.axis_index(axis))

        @jax.value_and_grad
        def share_of_mean(trainable: Params, batch: Batch, key: Array) -> Float[Array, ""]:
            losses, _ = self.task.loss(overlaid(params, trainable), batch, _for_dropout(key))
            return losses.astype(jnp.float32).sum() / self.batch_size

        def accumulate(total: Any, part: tuple[Batch, Array]) -> tuple[Any, None]:
            return optax.tree.add(total, share_of_mean(trainable, *part)), None

        count = len(jax.tree.leaves(parts)[0])
        if count == 1:  # Spares a buffer the size of the parameters.
            return share_of_mean(trainable, jax.tree.map(lambda x: x[0], parts), key)
        zero = (jnp.zeros((), jnp.float32), optax.tree.zeros_like(trainable))
        return jax.lax.scan(accumulate, zero, (parts, jax.random.split(key, count)))[0]

    def apply(self, state: State, loss: Float[Array, ""], grads: Params) -> tuple[State, dict[str, Array]]:
        """Returns the next state and the step's metrics, given the whole batch's loss and gradient."""
        trainable = without(state.params, self.frozen)
        updates, optimizer = self.optimizer.update(grads, state.optimizer, trainable)
        params = overlaid(state.params, optax.apply_updates(trainable, updates))
        rate = jnp.asarray(self.schedule(state.step))
        metrics = {"loss": loss, "gradient_norm": optax.tree.norm(grads), "learning_rate": rate}
        return State(state.step + 1, params, optimizer), metrics

    def evaluate(self, params: Params, batch: Batch) -> tuple[Float[Array, "B"], dict[str, Array]]:
        return self.task.loss(params, batch, None)

    def _state(self, params: Params) -> State:
        return State(jnp.zeros((), jnp.int32), params, self.optimizer.init(without(params, self.frozen)))


def _for_dropout(key: Array) -> Array:
    """Converts the key on a CPU, where XLA's generator compiles three times faster than Threefry.

    The key is converted last because XLA's `fold_in` commutes: step 0 of device 1 would repeat
    step 1 of device 0.
    """
    if jax.default_backend() != "cpu":
        return key
    return jax.random.wrap_key_data(jax.random.bits(key, (4,), jnp.uint32), impl="unsafe_rbg")


def lower_step(task: Task, config: ConfigDict, example_batch: Batch) -> jax.stages.Lowered:
    """The update of a whole batch of rows like `example_batch`'s, lowered from shapes alone."""
    step = Step(task, config)
    rows = (config.accumulation_steps, config.batch_size // config.accumulation_steps)
    parts = jax.tree.map(lambda x: jax.ShapeDtypeStruct((*rows, *x.shape[1:]), x.dtype), dict(example_batch))
    return jax.jit(step.update, donate_argnums=0).lower(step.shapes, parts)
