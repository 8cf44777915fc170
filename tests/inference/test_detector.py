import math
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from hallu_jax.inference import detector as base
from tests.fakes import NewWords, claims


class Counting(NewWords):
    chunk_size = 256

    def assess(self, cases, batch_size):
        self.sizes = [*getattr(self, "sizes", []), len(cases)]
        return super().assess(cases, batch_size)


@pytest.mark.parametrize(("documents", "sizes"), [(12, [3, 3, 3, 3]), (1, [8, 4])])
def test_long_documents_are_scored_a_few_at_a_time(monkeypatch, documents, sizes):
    monkeypatch.setattr(base, "CHUNK_DISTINCT_CHARACTERS", 3000)
    monkeypatch.setattr(base, "CHUNK_CHARACTERS", 8000)
    detector = Counting()
    rows = [{"claim": f"Row {n}.", "context": f"{n % documents} " + "word " * 200} for n in range(12)]
    assert [result.row for result in detector.check(rows)] == list(range(12))
    assert detector.sizes == sizes


def test_a_slow_detector_gives_results_after_its_own_amount_of_text():
    detector = Counting()
    detector.chunk_characters = 2000
    detector.check([{"claim": f"Row {n}.", "context": "word " * 200} for n in range(5)])
    assert detector.sizes == [2, 2, 1]


def test_a_score_that_is_not_a_number_is_never_clean():
    (result,) = NewWords(scale=math.nan).check(claims("The ferry sinks."))
    assert (result.status, result.hallucinated) == ("error", None)


def test_threads_that_share_a_detector_never_score_at_once():
    class Stateful(NewWords):
        def assess(self, cases, batch_size):
            self.cases = cases  # As a tokenizer keeps the length that it is cutting to.
            time.sleep(0.005)
            return super().assess(self.cases, batch_size)

    detector, jobs = Stateful(), [claims("The ferry" + " sinks" * n + ".") for n in range(16)]
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(detector.check, jobs)) == [*map(NewWords().check, jobs)]
