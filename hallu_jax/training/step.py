"""The pure functions of training: the first state, one update, and one evaluation."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from flax.traverse_util import flatten_dict
from jax.interpreters import partial_eval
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

Scalars = dict[str, Float[Array, ""]]

# The trainer's own names in a step's metrics and in `metrics.jsonl`, beside those that begin with "dev_".
_RESERVED = ("step", "stop", "loss", "mean_loss", "gradient_norm", "learning_rate", "examples_per_second")


class State(NamedTuple):
    """The arrays that an update changes and a checkpoint holds."""

    step: Int[Array, ""]  # Updates made so far.
    params: Params
    optimizer: Any  # Covers the trainable parameters only.


class Step:
    """Holds one task's pure functions under one config. Constructing it allocates no parameters."""

    def __init__(self, task: Task, config: ConfigDict) -> None:
        kernel = config.attention_kernel
        if kernel not in ("xla", getattr(task.network, "attention_kernel", None)):
            raise HalluError(f"this task's network cannot use attention_kernel={kernel}; set it to xla")
        rank = config.adapter_rank
        frozen = frozen_paths([*config.frozen, *task.frozen], task.network.param_shapes())
        self.task = AdaptedTask(task, rank, frozen) if rank else task
        self.seed: int = config.seed
        self.batch_size: int = config.batch_size
        self._config = config
        params = self.task.network.param_shapes()
        self.frozen = self.task.fixed if isinstance(self.task, AdaptedTask) else frozen
        self._trainable = without(params, self.frozen)
        self.set_pace(None)
        self.shapes: State = jax.eval_shape(self.initial_state, params)

    def set_pace(self, pace: Pace | None) -> None:
        """Moves through the schedule as a resumed run must. Call it before `update` is first traced."""
        self.schedule = learning_rate_schedule(self._config, pace)
        self.optimizer = make_optimizer(self._config, self._trainable, pace)

    def initial_params(self, pretrained: Params) -> Params:
        """Returns the parameters before step 1. No value that `pretrained` replaces is drawn."""
        wanted = flatten_dict(self.shapes.params, sep="/")
        if misfits := [
            path
            for path, leaf in flatten_dict(pretrained, sep="/").items()
            if path not in wanted or leaf.shape != wanted[path].shape
        ]:
            raise HalluError(f"these pretrained parameters do not fit the network: {', '.join(misfits)}")
        given = flatten_dict(pretrained, sep="/")
        drawn = _one_by_one(lambda: without(self.task.network.init_params(jax.random.key(self.seed)), given))
        return overlaid(drawn, pretrained)

    def initial_state(self, params: Params) -> State:
        params = jax.tree.map(lambda param: param.astype(jnp.float32), params)
        return State(jnp.zeros((), jnp.int32), params, self.optimizer.init(without(params, self.frozen)))

    def update(self, state: State, parts: Batch, axis: str | None = None) -> tuple[State, dict[str, Array]]:
        """Makes one update. `parts` leads with the accumulation steps; with `axis`, it is one device's."""
        means, grads = self.gradients(state.params, state.step, parts, axis)
        if axis and jax.lax.axis_size(axis) > 1:  # Over one device, it would still copy the gradients.
            means, grads = jax.lax.psum((means, grads), axis)
        return self.apply(state, means, grads)

    def gradients(
        self, params: Params, step: Int[Array, ""], parts: Batch, axis: str | None
    ) -> tuple[Scalars, Params]:
        """Returns these rows' share of the batch's mean loss and logged scalars, and the loss's gradient."""
        trainable = without(params, self.frozen)
        key = jax.random.fold_in(jax.random.key(self.seed), step)
        if axis:
            key = jax.random.fold_in(key, jax.lax.axis_index(axis))

        @functools.partial(jax.value_and_grad, has_aux=True)
        def share_of_mean(trainable: Params, batch: Batch, key: Array) -> tuple[Float[Array, ""], Scalars]:
            losses, outputs = self.task.loss(overlaid(params, trainable), batch, _for_dropout(key))
            share = len(losses) / self.batch_size
            scalars = {name: share * jnp.asarray(x, jnp.float32) for name, x in _to_log(outputs).items()}
            return losses.astype(jnp.float32).sum() / self.batch_size, scalars

        def accumulate(total: Any, part: tuple[Batch, Array]) -> tuple[Any, Scalars]:
            (loss, scalars), grads = share_of_mean(trainable, *part)
            return optax.tree.add(total, (loss, grads)), scalars

        count = len(jax.tree.leaves(parts)[0])
        if count == 1:  # Spares a buffer the size of the parameters.
            (loss, scalars), grads = share_of_mean(trainable, jax.tree.map(lambda x: x[0], parts), key)
        else:
            zero = (jnp.zeros((), jnp.float32), optax.tree.zeros_like(trainable))
            (loss, grads), by_part = jax.lax.scan(accumulate, zero, (parts, jax.random.split(key, count)))
            scalars = jax.tree.map(jnp.sum, by_part)
        return {"loss": loss, **scalars}, grads

    def apply(self, state: State, means: Scalars, grads: Params) -> tuple[State, Scalars]:
        """Returns the next state and the step's metrics, given the whole batch's means and gradient."""
        trainable = without(state.params, self.frozen)
        updates, optimizer = self.optimizer.update(grads, state.optimizer, trainable)
        params = overlaid(state.params, optax.apply_updates(trainable, updates))
        rate = jnp.asarray(self.schedule(state.step))
        metrics = {**means, "gradient_norm": optax.tree.norm(grads), "learning_rate": rate}
        return State(state.step + 1, params, optimizer), metrics

    def evaluate(self, params: Params, batch: Batch) -> tuple[Float[Array, "B"], dict[str, Array]]:
        """Returns each row's loss and outputs. A scalar is left out: it would count a batch's filler rows."""
        losses, outputs = self.task.loss(params, batch, None)
        return losses, {name: x for name, x in outputs.items() if not jnp.isscalar(x)}


def _one_by_one(make: Callable[[], Params]) -> Params:
    """Runs only the operations that the result needs, each on its own, so that a shape is compiled once.

    Under one jit, XLA's GPU compiler fuses all draws of a shape, which takes it very long in a deep network.
    """
    traced, shapes = jax.make_jaxpr(make, return_shape=True)()
    live, _ = partial_eval.dce_jaxpr(traced.jaxpr, [True] * len(traced.out_avals))
    return jax.tree.unflatten(jax.tree.structure(shapes), jax.core.eval_jaxpr(live, traced.consts))


def _to_log(outputs: dict[str, Array]) -> Scalars:
    """Returns the scalars among the outputs of a task's loss."""
    scalars = {name: x for name, x in outputs.items() if jnp.isscalar(x)}
    if taken := [name for name in scalars if name in _RESERVED or name.startswith("dev_")]:
        raise HalluError(
            f"the task's loss returns a scalar named '{taken[0]}', as the trainer does; rename it"
        )
    return scalars


def _for_dropout(key: Array) -> Array:
    """Converts the key on a CPU, where XLA's generator compiles three times faster than Threefry.

    The key is converted last because XLA's `fold_in` commutes: step 0 of device 1 would repeat
    step 1 of device 0.
    """
    if jax.default_backend() != "cpu":
        return key
    return jax.random.wrap_key_data(jax.random.bits(key, (4,), jnp.uint32), impl="unsafe_rbg")


def lower_step(task: Task, config: ConfigDict, example_batch: Batch) -> jax.stages.Lowered:
    """Lowers the update of a whole batch of rows like `example_batch`'s, from shapes alone."""
    step = Step(task, config)
    count = config.accumulation_steps or config.batch_size
    rows = (count, config.batch_size // count)
    parts = jax.tree.map(lambda x: jax.ShapeDtypeStruct((*rows, *x.shape[1:]), x.dtype), dict(example_batch))
    return jax.jit(step.update, donate_argnums=0).lower(step.shapes, parts)
