import threading

import pytest

import hallu_jax
from hallu_jax.errors import RunError
from hallu_jax.serving import batcher
from hallu_jax.serving.batcher import Batcher, QueueFullError
from tests.fakes import NewWords, claims
from tests.test_stored_formats import STORED


class Held(NewWords):
    """Waits in its first batch until it is released."""

    chunk_size = 256

    def __init__(self):
        super().__init__()
        self.busy, self.released, self.sizes = threading.Event(), threading.Event(), []

    def assess(self, cases, batch_size):
        self.busy.set()
        assert self.released.wait(60)
        self.sizes.append(len(cases))
        if any("poison" in case.claim for case in cases):
            raise KeyError(cases[0].claim)
        if any("huge" in case.claim for case in cases):
            raise RunError("out of memory")
        return super().assess(cases, batch_size)


@pytest.fixture
def busy():
    detector = Held()
    queue = Batcher(detector, 0.5)
    queue.submit(claims("The first ferry."), 1)
    assert detector.busy.wait(60)
    yield detector, queue
    detector.released.set()


def test_requests_that_wait_share_a_batch_and_get_their_own_results(busy):
    detector, queue = busy
    requests = [claims(*(f"Ferry {n} sinks {'fast ' * k}." for k in range(n))) for n in (1, 3, 0, 2, 30)]
    futures = [queue.submit(rows, 1) for rows in requests]
    detector.released.set()
    assert [future.result(60) for future in futures] == [*map(NewWords().check, requests)]
    assert detector.sizes == [1, 6, 30]


def test_a_network_scores_batched_requests_as_check_scores_each(monkeypatch):
    detector = hallu_jax.load(STORED / "model-v1-span-classifier")
    short = {"claim": "The museum is closed.", "context": "The ferry leaves."}
    requests = [[short], claims("The ferry leaves at noon. The museum is closed.", "The ferry leaves.")]
    alone = [detector.check(rows, threshold=0.5) for rows in requests]
    sizes, check = [], detector.check
    monkeypatch.setattr(detector, "check", lambda rows, **k: sizes.append(len(rows)) or check(rows, **k))
    queue, released = Batcher(detector, 0.5), threading.Event()
    queue._worker.submit(released.wait, 60)
    futures = [queue.submit(rows, 1) for rows in requests]
    released.set()

    def scores(results):
        return [part.p_hallucinated for each in results for part in (each, *each.sentences, *each.words)]

    for future, expected in zip(futures, alone, strict=True):
        assert scores(future.result(120)) == pytest.approx(scores(expected), abs=1e-5)
    assert sizes[0] == 3
    assert len({round(each.p_hallucinated, 3) for results in alone for each in results}) == 3


def test_a_request_that_fails_its_batch_costs_only_itself(busy):
    detector, queue = busy
    requests = [claims("The ferry sinks."), claims("It is huge."), claims("The harbour opens.", "It shuts.")]
    before, huge, after = (queue.submit(rows, 1) for rows in requests)
    detector.released.set()
    assert [before.result(60), after.result(60)] == [*map(NewWords().check, requests[::2])]
    with pytest.raises(RunError, match="out of memory"):
        huge.result(60)
    assert detector.sizes == [1, 4, 1, 1, 2]


def test_a_row_that_breaks_the_detector_costs_only_itself_and_is_not_logged(busy, monkeypatch):
    detector, queue = busy
    logged = []
    monkeypatch.setattr(batcher.logger, "error", lambda message, *values: logged.append(message % values))
    requests = (claims("The ferry sinks.", "It is poison.", id=7), claims("The harbour opens."))
    futures = [queue.submit(rows, 1) for rows in requests]
    detector.released.set()
    outcomes = [[(each.row, each.id, each.status) for each in future.result(60)] for future in futures]
    assert outcomes == [[(0, 7, "ok"), (1, 7, "error")], [(0, None, "ok")]]
    (message,) = logged
    assert "KeyError" in message
    assert "It is poison" not in message


@pytest.mark.parametrize(("rows", "size"), [(batcher.MAX_WAITING_ROWS, 1), (1, batcher.MAX_WAITING_BYTES)])
def test_a_full_queue_refuses_until_it_has_room(busy, rows, size):
    detector, queue = busy
    accepted = queue.submit([{}] * rows, size)
    with pytest.raises(QueueFullError):
        queue.submit([{}], 1)
    detector.released.set()
    assert len(accepted.result(60)) == rows
    assert len(queue.submit([{}], 1).result(60)) == 1


def test_a_detector_that_cannot_work_fails_the_request_and_not_the_queue():
    detector = NewWords(fail_after=0, failure=RunError("the judge is down"))
    queue = Batcher(detector, 0.5)
    with pytest.raises(RunError, match="judge is down"):
        queue.submit(claims("The ferry sinks."), 1).result(60)
    detector.fail_after = None
    assert queue.submit(claims("The ferry sinks."), 1).result(60)[0].status == "ok"
