import dataclasses
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import hallu_jax
from hallu_jax import api, assert_supported
from hallu_jax.serving import assertion
from tests.fakes import CONTEXT, NewWords, claims
from tests.test_stored_formats import STORED

TRUE, FALSE = "The ferry leaves at nine.", "Tickets cost ten euros."


def test_a_supported_answer_passes_and_gives_its_result():
    result = assert_supported(TRUE, CONTEXT, question="When?", detector=NewWords())
    assert (result.hallucinated, result.question) == (False, "When?")


def test_a_failure_names_the_flagged_sentence_its_words_and_its_evidence():
    with pytest.raises(AssertionError) as failure:
        assert_supported(f"{TRUE} {FALSE}", [TRUE, "Tickets cost five pounds."], detector=NewWords())
    assert str(failure.value).splitlines() == [
        "the answer is not supported by its context: it scores 0.7, and the threshold is 0.5",
        f"  sentence (0.70): '{FALSE}'",
        "    flagged words: 'ten euros'",
        "    evidence in context[1]: 'Tickets cost five pounds.'",
    ]


@pytest.mark.parametrize(
    ("answer", "context"),
    [(TRUE, ""), (TRUE, None), (TRUE, []), (TRUE, [""]), ("", CONTEXT), (None, CONTEXT)],
)
def test_broken_retrieval_or_generation_never_passes(answer, context):
    with pytest.raises(AssertionError, match=r"could not be scored: the|is not supported"):
        assert_supported(answer, context, detector=NewWords())


def test_a_flag_fails_even_on_text_that_seems_to_assert_nothing():
    class Abstaining(NewWords):
        def check(self, rows):
            (result,) = super().check(rows)
            sentences = tuple(dataclasses.replace(each, checkable=False) for each in result.sentences)
            return [dataclasses.replace(result, abstained=True, sentences=sentences)]

    with pytest.raises(AssertionError, match="ten euros"):
        assert_supported(FALSE, CONTEXT, detector=Abstaining())


def test_threads_load_the_default_once(monkeypatch, request):
    loaded = []

    def load():
        time.sleep(0.05)
        loaded.append(NewWords())
        return loaded[-1]

    monkeypatch.setattr(api, "load", load)
    assertion._default_detector.cache_clear()
    request.addfinalizer(assertion._default_detector.cache_clear)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(assert_supported, [TRUE] * 4, [CONTEXT] * 4))
    assert [len(detector.seen) for detector in loaded] == [4]


@pytest.mark.parametrize("model", ["model-v1-span-classifier", "model-v1-nli"])
def test_a_network_that_threads_share_gives_the_results_of_one_thread(model):
    detector = hallu_jax.load(STORED / model)
    jobs = [claims(f"{FALSE} Ferry {n} leaves.", context=f"{CONTEXT} " * (1 + n % 2)) for n in range(24)]
    with ThreadPoolExecutor(8) as pool:
        shared = list(pool.map(detector.check, jobs))
    assert shared == [*map(detector.check, jobs)]
    assert {result.status for (result,) in shared} == {"ok"}
