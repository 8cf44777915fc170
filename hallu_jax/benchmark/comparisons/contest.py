"""What every comparison does: check that the outputs agree, take turns, and write its entry."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import jax
import numpy as np

from hallu_jax.benchmark import machine
from hallu_jax.benchmark.peers import pytorch
from hallu_jax.benchmark.timing import ratio_of_totals, spread
from hallu_jax.errors import RunError

OURS = "hallu_jax"
TOLERANCE = 1e-3


@dataclass(frozen=True)
class Peer:
    name: str
    seconds: Sequence[float]  # For each round's examples.
    equal_work: bool
    difference: float | None  # From `agreement`; None where it computes another function.
    details: Mapping[str, Any] = field(default_factory=dict)


def level_ground() -> None:
    """On a GPU, JAX alone would round the inputs of float32 products to TF32."""
    jax.config.update("jax_default_matmul_precision", "highest")
    pytorch.configure()


def agreement(peer: str, ours: Any, theirs: Any, tolerance: float = TOLERANCE) -> float:
    """The largest difference, as a share of the largest value."""
    ours, theirs = np.asarray(ours, np.float64), np.asarray(theirs, np.float64)
    if ours.shape != theirs.shape:
        raise RunError(f"{peer} gives outputs of shape {theirs.shape} and we {ours.shape}, so no time counts")
    difference = float(np.abs(ours - theirs).max() / max(np.abs(theirs).max(), 1e-12))
    if not difference <= tolerance:
        raise RunError(f"the outputs of {peer} differ from ours by {difference:.2g}, so no time counts")
    return difference


def entry(
    name: str, work: str, *, seconds: Sequence[float], examples: int, peers: Sequence[Peer], **details: Any
) -> dict[str, Any]:
    """`examples` is of all rounds together. The first peer is the one that counts."""

    def pace(times: Sequence[float]) -> dict[str, Any]:
        return {
            "examples_per_second": examples / sum(times),
            "round_seconds": spread(times),
            "rounds": list(times),
        }

    def against(peer: Peer) -> dict[str, Any]:
        speedup = ratio_of_totals(peer.seconds, seconds)
        return {
            "against": peer.name,
            "speedup": speedup.value,
            "speedup_interval": list(speedup.interval),
            "equal_work": peer.equal_work,
            "parity_checked": peer.difference is not None,
            "parity_difference": peer.difference,
        }

    return {
        "name": name,
        "work": work,
        **against(peers[0]),
        "ours": pace(seconds) | details,
        "peers": [{**against(peer), **pace(peer.seconds), **peer.details} for peer in peers],
        "matmul_flops_per_second": {"jax": machine.matmul_rate(), "pytorch": pytorch.matmul_rate()},
    }
