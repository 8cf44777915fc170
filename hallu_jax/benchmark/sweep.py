"""Measures one config's training and inference, at one batch size, length, precision and device count."""

import contextlib
import dataclasses
import math
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax.extend import core
from jax.interpreters import partial_eval
from ml_collections import ConfigDict

from hallu_jax.benchmark import machine
from hallu_jax.benchmark.made_up.configs import make_self_contained
from hallu_jax.benchmark.made_up.weights import random_params
from hallu_jax.benchmark.plan import Point
from hallu_jax.benchmark.timing import ratio_of_totals, spread, timed
from hallu_jax.errors import HalluError
from hallu_jax.models.base import Batch
from hallu_jax.registry import TASKS, task_class
from hallu_jax.training import hosts
from hallu_jax.training.batches import Concatenated, Plan, TrainingPlans, open_examples, read_batches
from hallu_jax.training.config import PREFIX, check_has_data, flat_settings, load_config, shipped_configs
from hallu_jax.training.parallel import MODES, Parallel, Placed
from hallu_jax.training.step import Step

# How many products the size of `query . key` each of cuDNN's calls stands for.
_ATTENTION_PRODUCTS = {"dot_product_attention_fwd_wrapper": 2, "dot_product_attention_bwd_wrapper": 4}


@dataclasses.dataclass
class Setup:
    config: ConfigDict
    parallel: Parallel
    examples: Concatenated
    plan_of: Callable[[int], Plan]
    facts: dict[str, Any]

    def batch(self, plan: Plan) -> Batch:
        return self.parallel.step.task.collate([self.examples[int(row)] for row in plan.rows], plan.length)


def set_up(point: Point, scratch: Path) -> Setup:
    config = load_config(point.config, point.flags)
    if point.target:
        devices = machine.target_devices(point.target, config.num_devices or 1)
    else:
        devices = hosts.choose_devices(config)
    config.accumulation_steps = hosts.accumulation_steps(config, len(devices))
    names_data = any(flag.startswith(f"{PREFIX}data.train") for flag in point.overrides)
    made_up = (
        config.task in TASKS
        and not names_data
        and (point.config in shipped_configs() or not config.data.train)
    )
    if made_up:
        asked = flat_settings(config)
        make_self_contained(config, scratch, point.length)
        for key, value in flat_settings(config).items():
            if value != asked[key] and any(
                flag.partition("=")[0] == PREFIX + key for flag in point.overrides
            ):
                raise HalluError(f"made-up data would replace {PREFIX}{key}; give {PREFIX}data.train too")
    check_has_data(config)
    config.data.dev = []  # Only training data is timed.
    parallel = parallel_of(config, devices)
    examples = open_examples(parallel.step.task, config.data.train)
    facts = {
        "config": point.config,
        "overrides": list(point.overrides),
        "data": "made up" if made_up else ",".join(config.data.train),
        "asked_length": point.length,
        "devices": len(devices),
        **{
            key: config[key]
            for key in ("batch_size", "accumulation_steps", "precision", "attention_kernel", "parallel")
        },
    }
    return Setup(config, parallel, examples, _plans(examples.lengths, config, point.length), facts)


def measure(point: Point, scratch: Path) -> list[dict[str, Any]]:
    """Measures inference and then training, which needs more, because a peak of memory cannot be reset."""
    jax.config.update("jax_enable_compilation_cache", False)  # Compilation is timed cold.
    setup = set_up(point, scratch)
    plans = [setup.plan_of(index) for index in range(point.steps + 1)]
    modes = {
        "inference": _inference(setup, plans, point.fixed_batch),
        "training": _training(setup, plans, point.fixed_batch),
    }
    # Virtual devices share one processor.
    count = 1 if jax.default_backend() == "cpu" else setup.parallel.mesh.size
    best = machine.matmul_rate(setup.config.precision) * count
    return [
        setup.facts
        | {"mode": mode, **figures}
        | {"matmul_flops_per_second": best, "share_of_matmul": figures["flops_per_second"] / best}
        for mode, figures in modes.items()
    ]


def _inference(setup: Setup, plans: Sequence[Plan], fixed_batch: bool) -> dict[str, Any]:
    """Times inference as development data is scored: one accumulation step's rows at a time."""
    parallel, step = setup.parallel, setup.parallel.step
    params = jax.device_put(random_params(step.task.network), parallel.replicated)
    return _timed_steps(
        setup,
        [plan._replace(rows=plan.rows[:: setup.config.accumulation_steps]) for plan in plans],
        lambda batch: jax.block_until_ready(parallel.evaluate(params, batch)),
        lambda batch: count_flops(step.evaluate, step.shapes.params, batch),
        fixed_batch=fixed_batch,
    )


def _training(setup: Setup, plans: Sequence[Plan], fixed_batch: bool) -> dict[str, Any]:
    parallel, config, step = setup.parallel, setup.config, setup.parallel.step
    state = parallel.initial_state(step.task.pretrained_params())

    def update(batch: Batch | Placed) -> None:
        nonlocal state
        state, metrics = jax.block_until_ready(parallel.update(state, batch))
        if not math.isfinite(metrics["loss"]):
            raise HalluError(f"the loss is {metrics['loss']}, so the step's time would mean nothing")

    def update_flops(batch: Batch) -> int:
        parts = jax.tree.map(lambda x: x.reshape(config.accumulation_steps, -1, *x.shape[1:]), batch)
        return count_flops(step.update, step.shapes, parts)

    return _timed_steps(setup, plans, update, update_flops, fixed_batch=fixed_batch, feed=parallel.prefetched)


def parallel_of(config: ConfigDict, devices: Sequence[jax.Device]) -> Parallel:
    step = Step(task_class(config.task)(config), config)
    return MODES[config.parallel](step, devices, config.accumulation_steps)


def padded_length(batch: Batch, plan: Plan) -> int:
    """Returns the length that runs. A task may pad beyond the plan's, as the gaze paper's flat head must."""
    return batch["input_ids"].shape[-1] if "input_ids" in batch else plan.length


def _plans(lengths: np.ndarray, config: ConfigDict, length: int | None) -> Callable[[int], Plan]:
    """Plans the trainer's own batches or, given a length, batches of the examples that fit it."""
    fitting = np.flatnonzero(lengths <= (length or lengths.max()))
    if not len(fitting):
        raise HalluError(f"no example fits a length of {length}; the shortest has {lengths.min()} tokens")
    plans = TrainingPlans(
        lengths[fitting], batch_size=config.batch_size, buckets=config.data.buckets, seed=config.seed
    )
    return lambda index: Plan(fitting[plans(index).rows], length or plans(index).length)


def _timed_steps(
    setup: Setup,
    plans: Sequence[Plan],
    run: Callable[[Any], Any],
    flops_of: Callable[[Batch], int],
    *,
    fixed_batch: bool,
    feed: Callable[[Iterator[Batch]], Iterator[Any]] = iter,
) -> dict[str, Any]:
    """Times a step on each plan but the first, which starts the reader."""
    if fixed_batch:
        plans = [plans[0]] * len(plans)
    compile_seconds, flops, padded = 0.0, {}, set()
    for length, plan in {plan.length: plan for plan in plans}.items():
        batch = setup.batch(plan)
        compile_seconds += max(timed(run, batch) - timed(run, batch), 0)
        flops[length] = flops_of(batch)
        padded.add(padded_length(batch, plan))
    waits, seconds, other_cpu_share = [], [], machine.watch_other_programs()
    with _batches(setup, plans, fixed_batch) as read:
        batches = feed(read)
        run(next(batches))
        for _ in plans[1:]:
            start = time.perf_counter()
            batch = next(batches)
            waits.append(time.perf_counter() - start)
            seconds.append(timed(run, batch))
    rows, total = np.concatenate([plan.rows for plan in plans[1:]]), sum(seconds) + sum(waits)
    sizes = [len(plan.rows) for plan in plans[1:]]
    return {
        "batch_size": sizes[0],
        "length": max(padded) if setup.facts["asked_length"] else None,
        "padded_lengths": sorted(padded),
        "steps": len(seconds),
        "examples_per_second": len(rows) / total,
        "examples_per_second_interval": (
            ratio_of_totals(sizes, np.add(seconds, waits).tolist()).interval if len(sizes) > 1 else None
        ),
        "other_cpu_share": other_cpu_share(),
        "tokens_per_second": int(setup.examples.lengths[rows].sum()) / total,
        "step_seconds": spread(seconds),
        "compile_seconds": compile_seconds,
        "compilations": len(padded),
        "input_wait_seconds": None if fixed_batch else float(np.mean(waits)),
        "peak_memory_bytes": machine.peak_memory(),
        "flops_per_second": sum(flops[plan.length] for plan in plans[1:]) / sum(seconds),
    }


def _batches(
    setup: Setup, plans: Sequence[Plan], fixed: bool
) -> contextlib.AbstractContextManager[Iterator[Batch]]:
    if fixed:
        return contextlib.nullcontext(iter([setup.batch(plans[0])] * len(plans)))
    task, processes = setup.parallel.step.task, setup.config.read_processes
    return read_batches(task, setup.examples, plans.__getitem__, range(len(plans)), processes)


def count_flops(function: Callable[..., Any], *arguments: Any) -> int:
    """Counts the FLOPs of the matrix products that reach an output, padding and recomputation included.

    Shapes are enough. The compiler's own count takes a loop once, and cuDNN's calls as free.
    """
    jaxpr = jax.make_jaxpr(function)(*arguments).jaxpr
    live, _ = partial_eval.dce_jaxpr(jaxpr, [True] * len(jaxpr.outvars))
    return sum(map(_of_equation, live.eqns))


def _of_equation(equation: Any) -> int:
    name = equation.primitive.name
    if name == "dot_general":
        (summed, _), _ = equation.params["dimension_numbers"]
        depth = math.prod(equation.invars[0].aval.shape[axis] for axis in summed)
        return 2 * equation.outvars[0].aval.size * depth
    if name in _ATTENTION_PRODUCTS:
        query, key = (each.aval for each in equation.invars[:2])
        return 2 * _ATTENTION_PRODUCTS[name] * query.size * key.shape[1]
    inner = sum(_of_equation(each) for jaxpr in core.jaxprs_in_params(equation.params) for each in jaxpr.eqns)
    return inner * equation.params["length"] if name == "scan" else inner
