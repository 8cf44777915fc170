"""Offers an assertion for the tests of a system that writes answers."""

from __future__ import annotations

import functools
import threading
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from hallu_jax import api
from hallu_jax.results import Result, phrases

if TYPE_CHECKING:
    from hallu_jax.inference.detector import Detector

_loading = threading.Lock()  # A cache alone would let each of several threads load the model.


def assert_supported(
    answer: str, context: Any, *, question: str | None = None, detector: Detector | None = None
) -> Result:
    """Raises `AssertionError` if the answer is flagged or cannot be scored, and else returns its result.

    `context` is a text, a list of passages or a record. The default detector is loaded once for a process.
    """
    __tracebackhide__ = True  # pytest then shows the caller's line as the one that failed.
    if detector is None:
        with _loading:
            detector = _default_detector()
    (result,) = detector.check([{"claim": answer, "context": context, "question": question}])
    if result.status == "error":
        raise AssertionError(f"the answer could not be scored: {result.error}")
    if result.hallucinated:
        raise AssertionError("\n".join(_explanation(result)))
    return result


@functools.cache
def _default_detector() -> Detector:
    return api.load()


def _explanation(result: Result) -> Iterator[str]:
    yield (
        f"the answer is not supported by its context: it scores {result.p_hallucinated:.3g}, "
        f"and the threshold is {result.threshold:.3g}"
    )
    sentences = sorted(result.sentences or (), key=lambda sentence: -sentence.p_hallucinated)
    flagged_words = [word for word in phrases(result) if word.hallucinated]
    # A row's score may reach the threshold though that of no single sentence does.
    for sentence in [each for each in sentences if each.hallucinated] or sentences[:1]:
        yield f"  sentence ({sentence.p_hallucinated:.2f}): {sentence.text!r}"
        if words := [word.text for word in flagged_words if sentence.start <= word.start < sentence.end]:
            yield f"    flagged words: {', '.join(map(repr, words))}"
        for evidence in sentence.evidence:
            place = "" if evidence.passage is None else f" in context[{evidence.passage}]"
            yield f"    evidence{place}: {evidence.text!r}"
    for warning in result.warnings:
        yield f"  warning: {warning}"
