"""Keeps a bounded queue of requests, whose rows one thread scores together."""

import dataclasses
import logging
import threading
import traceback
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NamedTuple

from hallu_jax.errors import RunError
from hallu_jax.inference.detector import Detector
from hallu_jax.io.record import as_records
from hallu_jax.results import Result

logger = logging.getLogger(__name__)

MAX_WAITING_ROWS, MAX_WAITING_BYTES = 1000, 64_000_000
_BATCH_ROWS = 32  # No request joins a batch beyond this size, since each waits for all of its batch.


class QueueFullError(Exception):
    """So much is waiting that a request is refused."""


class _Request(NamedTuple):
    rows: list[Any]
    size: int  # In bytes.
    results: Future[list[Result]]


class Batcher:
    """Scores together the requests that came while the detector was busy, so a lone one never waits."""

    def __init__(self, detector: Detector, threshold: float) -> None:
        self._detector, self._threshold = detector, threshold
        self._waiting: list[_Request] = []
        self._lock = threading.Lock()
        self._worker = ThreadPoolExecutor(1)

    def submit(self, rows: list[Any], size: int) -> Future[list[Result]]:
        """Queues the rows of a request of `size` bytes. Their results are numbered from 0."""
        request = _Request(rows, size, Future())
        with self._lock:
            if (
                sum(len(each.rows) or 1 for each in self._waiting) >= MAX_WAITING_ROWS
                or sum(each.size for each in self._waiting) >= MAX_WAITING_BYTES
            ):
                raise QueueFullError
            self._waiting.append(request)
        self._worker.submit(self._score_next_batch)
        return request.results

    def _score_next_batch(self) -> None:
        batch: list[_Request] = []
        rows = 0
        with self._lock:
            while self._waiting and (not batch or rows + len(self._waiting[0].rows) <= _BATCH_ROWS):
                if (request := self._waiting.pop(0)).results.set_running_or_notify_cancel():
                    batch.append(request)
                    rows += len(request.rows)
        self._answer(batch)

    def _answer(self, batch: list[_Request]) -> None:
        """Settles every request. One that fails its batch, as by exhausting memory, must not cost others."""
        try:
            results = iter(self._check([row for request in batch for row in request.rows]))
        except Exception as error:
            if len(batch) == 1:
                batch[0].results.set_exception(error)
                return
        else:
            for request in batch:
                own = [dataclasses.replace(next(results), row=row) for row in range(len(request.rows))]
                request.results.set_result(own)
            return
        for request in batch:  # Outside `except`, whose traceback keeps the failed batch's arrays alive.
            self._answer([request])

    def _check(self, rows: list[Any]) -> list[Result]:
        """Returns a result for each row. A row on which the detector breaks must not cost the others."""
        try:
            return self._detector.check(rows, threshold=self._threshold)
        except RunError:
            raise
        except Exception as error:
            if len(rows) > 1:
                return [result for row in rows for result in self._check([row])]
            # The exception's message is left out, since it may quote the row.
            reason = f"the detector broke on this row ({type(error).__name__})"
            logger.error("%s\n%s", reason, "".join(traceback.format_tb(error.__traceback__)))
            own_id = next(as_records(rows)).get("id")
            return [
                Result(
                    row=0, id=own_id, status="error", error=reason, threshold=self._threshold, sentences=()
                )
            ]
