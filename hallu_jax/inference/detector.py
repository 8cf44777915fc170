"""What every detector offers, whatever it reads."""

import abc
import dataclasses
import functools
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any, ClassVar, Literal

from hallu_jax.errors import HalluError
from hallu_jax.evaluation.outcome import LabelledResults
from hallu_jax.inference.fingerprints import model_checksum
from hallu_jax.inference.resume import check_records
from hallu_jax.io.cells import texts_in
from hallu_jax.io.frames import as_records
from hallu_jax.io.model_folder import ModelFolder
from hallu_jax.io.output import check_output, holding_outputs
from hallu_jax.io.record import Record
from hallu_jax.io.result_formats import FORMATS
from hallu_jax.results import Result

# A chunk of long documents ends early. A repeated one is prepared once, so it only has to be held.
CHUNK_DISTINCT_CHARACTERS = 8_000_000
CHUNK_CHARACTERS = 128_000_000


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
        """One result for each claim or instruction, in order. A bad row gives an error result.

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
        """Compile now what checking each of these rows needs, so that later rows like them do not stall.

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
        """Of the products that it really rounds."""
        used = (each.precision for each in self.folder.components.values())
        return next((each for each in used if each != "float32"), "float32")

    @functools.cached_property
    def checksum(self) -> str:
        return model_checksum(self.folder)

    def unscored(self, record: Record) -> list[Result]:
        """The record's results with only their input and texts. Without them, resuming scores it again."""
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
        """Called with the records that a threshold is about to be fitted on. Few detectors need more."""

    @abc.abstractmethod
    def score(self, records: Sequence[Record], threshold: float, batch_size: int | None) -> Iterable[Result]:
        """At least one result for each record, in order; an error result if it cannot be scored."""

    @abc.abstractmethod
    def judge(
        self,
        records: Sequence[Record],
        *,
        hallucinated_label: str | None = None,
        batch_size: int | None = None,
        advance: Callable[[], None] = lambda: None,
    ) -> LabelledResults:
        """Score labelled records, calling `advance` after each. Labels are read before any scoring."""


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
