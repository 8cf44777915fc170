"""The base class of all detectors, and the loop that checks records and resumes an interrupted output."""

import abc
import dataclasses
import functools
import itertools
import math
import threading
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any, ClassVar, Literal

from hallu_jax.errors import HalluError
from hallu_jax.evaluation.metrics import LabelledResults
from hallu_jax.io.fingerprints import input_checksum
from hallu_jax.io.messages import turn_records
from hallu_jax.io.model_folder import ModelFolder, model_checksum
from hallu_jax.io.output import check_output, holding_outputs
from hallu_jax.io.record import Record, as_records, texts_in
from hallu_jax.io.result_file import FORMATS, ResultFile
from hallu_jax.results import Result

# A chunk of long documents ends early. A repeated one is prepared once, so it only has to be held.
CHUNK_DISTINCT_CHARACTERS = 8_000_000
CHUNK_CHARACTERS = 128_000_000

_ROUNDING = 1e-3  # How far another batch size or device may move a score.
_OF_THE_INPUT = ("id", "input", "text", "context", "question", "passages")  # Left out of rows, or as text.


class Detector(abc.ABC):
    """A model that scores and flags rows. `check`, `warm_up` and `threshold` are public."""

    # What a threshold is fitted for, as in the papers.
    threshold_metric: ClassVar[Literal["balanced_accuracy", "f1"]]
    # Records scored together: enough to fill batches, few enough to bound memory and lost work.
    chunk_size: ClassVar[int] = 256
    # A slow detector also ends a chunk at this much text, so that rows appear and are saved often.
    chunk_characters: int | None = None

    def __init__(self, folder: ModelFolder) -> None:
        self.folder = folder
        self.threshold = folder.threshold.value if folder.threshold else 0.5
        # Threads take turns by chunk, since tokenizers and caches change their state as they work.
        self._scoring = threading.RLock()

    def check(
        self,
        rows: Iterable[Mapping[str, Any]],
        *,
        threshold: float | None = None,
        batch_size: int | None = None,
        output: str | Path | None = None,
        resume: bool = False,
        every_turn: bool = False,
    ) -> list[Result]:
        """Returns one result for each claim or instruction, in order. A bad row gives an error result.

        `rows` are mappings, a pandas DataFrame or a Hugging Face data set. Results are also written to
        `output`, a .jsonl or .csv file, as they come; `resume` carries on from those that it holds.
        With `every_turn`, a chat gives a result for each of the assistant's turns, numbered by `item`.
        """
        path = None if output is None else Path(output).expanduser()
        if resume and not path:
            raise HalluError("resume needs the output file of the interrupted run")
        with holding_outputs():
            if path:
                check_output(path, flag="output", suffixes=list(FORMATS), inputs=())
            results = check_records(
                self,
                as_records(rows),
                threshold=self.threshold if threshold is None else threshold,
                batch_size=batch_size,
                output=path,
                resume=resume,
                every_turn=every_turn,
            )
            return list(results)

    def warm_up(self, rows: Iterable[Mapping[str, Any]] = ()) -> None:
        """Compiles what checking each of these rows needs, so that later rows like them do not stall.

        The default, and a detector trained like it, needs no rows: it compiles every shape that it has.
        """
        if not (records := list(as_records(rows))):
            raise HalluError("this detector warms up on rows like those to come; give it some")
        for record in records:
            for result in check_records(self, [record], threshold=self.threshold):
                if result.error:
                    raise HalluError(f"cannot warm up on row {result.row}: {result.error}")

    @property
    def precision(self) -> str:
        """Returns the precision of the matrix products, which is float32 unless some are rounded."""
        used = (each.precision for each in self.folder.components.values())
        return next((each for each in used if each != "float32"), "float32")

    @functools.cached_property
    def checksum(self) -> str:
        return model_checksum(self.folder)

    def unscored(self, record: Record) -> list[Result]:
        """Returns the record's results with only their input and texts.

        Without them, resuming scores it again.
        """
        return []

    def stream(
        self, records: Iterable[Record], *, threshold: float | None = None, batch_size: int | None = None
    ) -> Iterator[Result]:
        threshold = self.threshold if threshold is None else threshold
        if not 0 <= threshold <= 1:
            raise HalluError(f"the threshold must be from 0 to 1, not {threshold}")
        if batch_size is not None and batch_size < 1:
            raise HalluError(f"the batch size must be at least 1, not {batch_size}")
        # Chunks start small, so that the first results come soon.
        remaining, size = iter(records), max(self.chunk_size // 8, 1)
        while chunk := _take(remaining, size, self.chunk_characters or CHUNK_CHARACTERS):
            warnings = {record.row: record.warnings for record in chunk}
            with self._scoring:
                results = list(self.score(chunk, threshold, batch_size))
            turns = {row: iter([r.item for r in group]) for row, group in groupby(chunk, lambda r: r.row)}
            for result in results:
                item = next(turns[result.row], None) if result.item is None else result.item
                yield dataclasses.replace(
                    result, item=item, warnings=(*warnings[result.row], *result.warnings)
                )
            size = min(2 * size, self.chunk_size)

    def learn(self, records: Sequence[Record], *, hallucinated_label: str | None = None) -> None:  # noqa: B027
        """Learns from the records that a threshold is about to be fitted on. Few detectors need to."""

    @abc.abstractmethod
    def score(self, records: Sequence[Record], threshold: float, batch_size: int | None) -> Iterable[Result]:
        """Returns at least one result for each record, in order.

        A record that cannot be scored gives an error result.
        """

    @abc.abstractmethod
    def score_labelled(
        self,
        records: Sequence[Record],
        *,
        hallucinated_label: str | None = None,
        batch_size: int | None = None,
        advance: Callable[[], None] = lambda: None,
    ) -> LabelledResults:
        """Scores labelled records, calling `advance` after each. Labels are read before any scoring."""


def _take(records: Iterator[Record], count: int, characters: int) -> list[Record]:
    chunk: list[Record] = []
    seen: set[str] = set()
    distinct = total = 0
    for record in records:
        chunk.append(record)
        texts = texts_in(record.fields)
        total += sum(map(len, texts))
        distinct += sum(map(len, texts - seen))
        seen |= texts
        if len(chunk) == count or distinct >= CHUNK_DISTINCT_CHARACTERS or total >= characters:
            break
    return chunk


def check_records(
    detector: Detector,
    records: Iterable[Record],
    *,
    threshold: float,
    batch_size: int | None = None,
    output: Path | None = None,
    resume: bool = False,
    every_turn: bool = False,
) -> Generator[Result, None, None]:
    """Yields every record's results.

    With `resume`, those that `output` already holds are not scored again.
    """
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
    detector: Detector, records: Iterable[Record], threshold: float, batch_size: int | None = None
) -> Iterator[Result]:
    for result in detector.stream(records, threshold=threshold, batch_size=batch_size):
        yield dataclasses.replace(result, fingerprint=_fingerprint(detector, result))


def _fingerprint(detector: Detector, result: Result) -> str:
    return f"{detector.checksum}:{input_checksum(result)}"


def _kept(
    file: ResultFile, detector: Detector, rows: Iterator[list[Record]], threshold: float
) -> Iterator[Result]:
    """Yields the results of the rows that the file has reached, which are taken from `rows`."""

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


def _unscored(detector: Detector, records: list[Record]) -> Iterator[Result]:
    for record in records:
        for result in detector.unscored(record):
            yield result if record.item is None else dataclasses.replace(result, item=record.item)


def _same_score(stored: Result, fresh: Result) -> bool:
    if stored.p_hallucinated is None or fresh.p_hallucinated is None:
        return stored.status == fresh.status
    return math.isclose(stored.p_hallucinated, fresh.p_hallucinated, abs_tol=_ROUNDING)
