"""Estimates a training step's memory and traffic by compiling it, and finds what would make it fit."""

import copy
import logging
import math
import re
from pathlib import Path
from typing import Any, NamedTuple

import jax
from ml_collections import ConfigDict

from hallu_jax.benchmark.machine import TARGETS, as_on_a_gpu
from hallu_jax.benchmark.plan import Point
from hallu_jax.benchmark.sweep import padded_length, parallel_of, set_up
from hallu_jax.models.base import Batch
from hallu_jax.training.parallel import Parallel

_COLLECTIVE = re.compile(
    r" = (.*) (all-reduce|all-gather|reduce-scatter|all-to-all|collective-permute)(?:-done)?\("
)
_ARRAY = re.compile(r"\b(?:pred|[a-z]+(\d+))\[([\d,]*)\]")  # As in `bf16[8,128]`.

logger = logging.getLogger(__name__)


class Footprint(NamedTuple):
    """Holds what a compiled program takes on each device, in bytes."""

    held: int  # Its arguments, and those outputs that do not replace one.
    working: int
    collectives: int  # The whole size of each array that is summed, gathered or scattered.

    @property
    def peak(self) -> int:
        return self.held + self.working


def estimate(point: Point, scratch: Path) -> list[dict[str, Any]]:
    """Compiles a step on the longest batch, for `point.target` or this machine. Nothing is run."""
    if point.target:
        jax.config.update("jax_platforms", "cpu")
        jax.config.update("jax_enable_compilation_cache", False)  # Only a real GPU could load the entry.
    setup = set_up(point, scratch)
    plan = setup.plan_of(0)._replace(length=point.length or int(setup.examples.lengths.max()))
    batch = setup.batch(plan)
    found = footprint(compiled_step(setup.parallel, batch), setup.parallel.mesh.size)
    figures: dict[str, Any] = {
        "length": padded_length(batch, plan),
        "target": point.target,
        "compiled_for": TARGETS[point.target].name if point.target else jax.default_backend(),
        "state_and_batch_bytes": found.held,
        "working_bytes": found.working,
        "peak_memory_bytes": found.peak,
        "estimated_bytes_per_device": found.peak,
        "collective_bytes": found.collectives,
    }
    if point.target:
        room = TARGETS[point.target].usable_bytes
        fits = found.peak <= room
        advice = None if fits else _fitting_settings(setup.config, setup.parallel, batch, found, room)
        figures |= {"usable_memory_bytes": room, "fits": fits, "would_fit": advice}
    return [setup.facts | figures]


def compiled_step(parallel: Parallel, batch: Batch) -> jax.stages.Compiled:
    with as_on_a_gpu(parallel.mesh.devices.flat[0]):
        lowered = parallel.trace(batch).lower()
    try:
        return lowered.compile()
    except jax.errors.JaxRuntimeError:
        # With no autotuning, XLA gives each product one Triton tiling, which some of T5's cannot take.
        logger.warning("warning: XLA refused this step, so the plan is for one without its Triton products")
        return lowered.compile({"xla_gpu_enable_triton_gemm": False})


def footprint(program: jax.stages.Compiled, devices: int) -> Footprint:
    memory = program.memory_analysis()
    assert memory is not None
    traffic = sum(
        int(bits or 8)
        // 8
        * math.prod(map(int, re.findall(r"\d+", shape)))
        * (devices if "scatter" in kind else 1)
        for results, kind in _COLLECTIVE.findall(program.as_text() or "")
        for bits, shape in _ARRAY.findall(results)
    )
    held = memory.argument_size_in_bytes + memory.output_size_in_bytes - memory.alias_size_in_bytes
    return Footprint(held, memory.temp_size_in_bytes, traffic)


def _fitting_settings(
    config: ConfigDict, parallel: Parallel, batch: Batch, found: Footprint, room: int
) -> dict[str, Any] | None:
    """Returns settings whose own plan fits: more accumulation steps, then `remat`, then `fsdp`. Or None."""
    config, devices = copy.deepcopy(config), list(parallel.mesh.devices.flat)
    rows = config.batch_size // len(devices)
    while found.peak > room:
        now = config.accumulation_steps
        if more := [steps for steps in range(now + 1, rows + 1) if rows % steps == 0]:
            likely = (steps for steps in more if found.held + found.working * now / steps <= room)
            config.accumulation_steps = next(likely, rows)
        elif not config.remat:
            config.remat = True
        elif config.parallel != "fsdp" and len(devices) > 1:
            config.parallel = "fsdp"
        else:
            return None
        settings = {key: config[key] for key in ("accumulation_steps", "remat", "parallel")}
        logger.info("%.1f GB does not fit; compiling with %s", found.peak / 1e9, settings)
        found = footprint(compiled_step(parallel_of(config, devices), batch), len(devices))
    return settings | {"peak_memory_bytes": found.peak}
