"""Checking records into an output file, and carrying on from the rows that an interrupted run left."""

import dataclasses
import itertools
import math
from collections.abc import Generator, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Protocol

from hallu_jax.errors import HalluError
from hallu_jax.inference.fingerprints import input_checksum
from hallu_jax.io.chat_logs import turn_records
from hallu_jax.io.record import Record
from hallu_jax.io.result_file import ResultFile
from hallu_jax.results import Result

_ROUNDING = 1e-3  # How far another batch size or device may move a score.
_OF_THE_INPUT = ("id", "input", "text", "context", "question", "passages")  # Left out of rows, or as text.


class Scorer(Protocol):
    """The part of a `Detector` that checking needs."""

    @property
    def checksum(self) -> str: ...
    def stream(
        self, records: Iterable[Record], *, threshold: float, batch_size: int | None
    ) -> Iterator[Result]: ...
    def unscored(self, record: Record) -> Iterable[Result]: ...


def check_records(
    detector: Scorer,
    records: Iterable[Record],
    *,
    threshold: float,
    batch_size: int | None = None,
    output: Path | None = None,
    resume: bool = False,
    every_turn: bool = False,
) -> Generator[Result, None, None]:
    """Every record's results. With `resume`, those that `output` already holds are not scored again."""
    # Each row of the input as the records that are scored for it.
    rows = (turn_records(record) if every_turn else [record] for record in records)
    if output is None:
        yield from _scored(detector, itertools.chain.from_iterable(rows), threshold, batch_size)
        return
    with ResultFile(output, resume=resume) as file:
        if resume:
            yield from _kept(file, detector, rows, threshold)
        for result in _scored(detector, itertools.chain.from_iterable(rows), threshold, batch_size):
            file.write(result)
            yield result


def _scored(
    detector: Scorer, records: Iterable[Record], threshold: float, batch_size: int | None = None
) -> Iterator[Result]:
    for result in detector.stream(records, threshold=threshold, batch_size=batch_size):
        yield dataclasses.replace(result, fingerprint=_fingerprint(detector, result))


def _fingerprint(detector: Scorer, result: Result) -> str:
    return f"{detector.checksum}:{input_checksum(result)}"


def _kept(
    file: ResultFile, detector: Scorer, rows: Iterator[list[Record]], threshold: float
) -> Iterator[Result]:
    """The results of the rows that the file has reached, which are taken from `rows`."""

    def refuse(row: int, cause: str) -> HalluError:
        made = f"row {row} of {file.working} was made with {cause}"
        return HalluError(f"cannot resume: {made}; leave out --resume to start again")

    def same_input(stored: Sequence[Result], fresh: Sequence[Result]) -> bool:
        now = [(result.item, _fingerprint(detector, result)) for result in fresh[: len(stored)]]
        return [(result.item, result.fingerprint) for result in stored] == now

    def rescore(records: list[Record], stored: Sequence[Result]) -> list[Result]:
        fresh = list(_scored(detector, records, threshold))
        if not same_input(stored, fresh):
            raise refuse(records[0].row, "another input")
        if not all(map(_same_score, stored, fresh)):
            raise refuse(records[0].row, "another model, scene or release")
        return fresh

    last: tuple[list[Record], list[Result]] | None = None
    last_scored = None
    for row, group in itertools.groupby(file.earlier(), key=lambda result: result.row):
        stored, records = list(group), next(rows, None)
        if last and len(last[1]) < len(last[0]):  # Only the file's last row can lack turns.
            raise refuse(last[0][0].row, "another input")
        if not stored[0].fingerprint:
            raise refuse(row, "an earlier release")
        if not stored[0].fingerprint.startswith(detector.checksum):
            raise refuse(row, "another model")
        if stored[0].threshold != threshold:
            raise refuse(row, f"the threshold {stored[0].threshold:g}")
        if records is None or records[0].row != row:
            raise refuse(row, "another input or shard")
        current, last = [*_unscored(detector, records)], (records, stored)
        # The cause of an error may lie outside the row, and have been mended since.
        if any(result.status == "error" for result in stored) or not same_input(stored, current):
            current = rescore(records, stored)
        elif stored[0].p_hallucinated not in (0, 1) or not last_scored:  # Those may be given by rule.
            last_scored = last
        for kept, now in zip(stored, current, strict=False):
            yield dataclasses.replace(kept, **{name: getattr(now, name) for name in _OF_THE_INPUT})

    if last_scored and last_scored is not last:
        rescore(*last_scored)  # No checksum covers the code, or a navigation model's scene.
    if last:
        for result in rescore(*last)[len(last[1]) :]:  # The run may have stopped between its items.
            file.write(result)
            yield result


def _unscored(detector: Scorer, records: list[Record]) -> Iterator[Result]:
    for record in records:
        for result in detector.unscored(record):
            yield result if record.item is None else dataclasses.replace(result, item=record.item)


def _same_score(stored: Result, fresh: Result) -> bool:
    if stored.p_hallucinated is None or fresh.p_hallucinated is None:
        return stored.status == fresh.status
    return math.isclose(stored.p_hallucinated, fresh.p_hallucinated, abs_tol=_ROUNDING)
