"""Does what every comparison needs: gets the rows, checks that the outputs agree, and writes the entry."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import jax
import numpy as np
import torch
from transformers.utils import logging as transformers_logging

from hallu_jax.benchmark import machine
from hallu_jax.benchmark.comparisons import pytorch
from hallu_jax.benchmark.plan import Options
from hallu_jax.benchmark.timing import ratio_of_totals, spread
from hallu_jax.claims.rows import CLAIM_NAMES, CONTEXT_NAMES, read_case
from hallu_jax.errors import HalluError, RowError, RunError
from hallu_jax.inference.detector import Detector
from hallu_jax.io.record import Record
from hallu_jax.training.sources import file_records

OURS = "hallu_jax"
TOLERANCE = 1e-3

MOST_ROWS = 20_000

RowMaker = Callable[[int, np.random.Generator], Iterable[Mapping[str, str]]]


@dataclass(frozen=True)
class Peer:
    name: str
    seconds: Sequence[float]  # For each round's examples.
    equal_work: bool
    difference: float | None  # From `agreement`; None where it computes another function.
    details: Mapping[str, Any] = field(default_factory=dict)


def level_ground() -> None:
    """Gives both frameworks the same hardware and precision.

    On a GPU, JAX alone would round the inputs of float32 products to TF32.
    """
    jax.config.update("jax_default_matmul_precision", "highest")
    pytorch.device()  # Refuses hardware that PyTorch cannot use.
    torch.manual_seed(0)
    torch.set_num_threads(min(torch.get_num_threads(), machine.cores()))
    transformers_logging.disable_progress_bar()


def agreement(peer: str, ours: Any, theirs: Any, tolerance: float = TOLERANCE) -> float:
    """Returns the largest difference, as a share of the largest value."""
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
    """Returns a comparison's entry for the JSON.

    `examples` counts all rounds together, and the first peer is the one that counts.
    """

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


def parts_of(options: Options, make: RowMaker, rounds: int, rows_per_round: int) -> list[Sequence[Record]]:
    """Returns the rows to time, one part for each round.

    No part is larger than the chunks that `check` reads.
    """
    rounds = options.rounds or rounds
    if options.file:
        records = _read(options.file, rounds)
    else:
        rows = make(rounds * rows_per_round, np.random.default_rng(0))
        records = [Record(index, dict(row)) for index, row in enumerate(rows)]
    count = max(rounds, -(-len(records) // Detector.chunk_size))
    return [
        records[index * len(records) // count : (index + 1) * len(records) // count] for index in range(count)
    ]


def _read(file: Path, rounds: int) -> list[Record]:
    records = []
    for record in file_records(file, columns=(CLAIM_NAMES, CONTEXT_NAMES)):
        try:
            read_case(record)
        except RowError as error:
            raise HalluError(f"{file}, row {record.row} (from 0): {error}") from error
        records.append(record)
        if len(records) > MOST_ROWS:
            raise HalluError(f"{file} has more than the {MOST_ROWS:,} rows that a comparison takes")
    if len(records) < rounds:
        raise HalluError(f"{file} has {len(records)} row(s), too few for {rounds} rounds")
    return records
