"""Measures how well a detector's `words` find the wrong ones, beside two rules that need no model."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Bool, Float

from hallu_jax.claims.nli.development_sets import LabelledWords
from hallu_jax.claims.text.lexical import word_spans, words
from hallu_jax.errors import HalluError
from hallu_jax.evaluation.metrics import Confusion, Interval, Rows, bootstrap_intervals
from hallu_jax.inference.detector import Detector
from hallu_jax.results import Result, Span, Word

DETECTOR, BASELINE, DIFFERENCE = "detector", "absent words", "detector - absent words"
METHODS = (DETECTOR, "detector, all sentences flagged", BASELINE, "every word")
METRICS = ("precision", "recall", "F1", "wrong word first")


def word_figures(
    detector: Detector, claims: Sequence[LabelledWords], batch_size: int | None = None
) -> dict[str, dict[str, Interval]]:
    """Returns `METRICS` for each of `METHODS` and for `DIFFERENCE`, on the same resamples of documents."""
    rows = [{"claim": claim.case.claim, "context": claim.case.context} for claim in claims]
    # One pass serves both of the detector's rows: its own threshold only takes sentences away.
    results = detector.check(rows, threshold=0, batch_size=batch_size)
    counts = np.array(
        [_by_method(claim, result, detector.threshold) for claim, result in zip(claims, results, strict=True)]
    )

    def statistics(rows: Rows) -> dict[str, float]:
        values = dict(zip(METHODS, map(_metrics, counts[rows].sum(axis=0)), strict=True))
        values[DIFFERENCE] = values[DETECTOR] - values[BASELINE]
        return {
            f"{method}/{metric}": value
            for method, row in values.items()
            for metric, value in zip(METRICS, row, strict=True)
        }

    intervals = bootstrap_intervals(statistics, groups=[claim.case.context for claim in claims])
    return {
        method: {metric: intervals[f"{method}/{metric}"] for metric in METRICS}
        for method in (*METHODS, DIFFERENCE)
    }


def _by_method(claim: LabelledWords, result: Result, threshold: float) -> list[list[float]]:
    """Returns one claim's counts for each of `METHODS`."""
    if result.error:
        raise HalluError(f"cannot score {claim.case.claim[:60]!r}: {result.error}")
    spans = word_spans(claim.case.claim)
    wrong = np.array([span.start in claim.wrong for span in spans])
    listed = [word for word in result.words if word.hallucinated]
    flagged = [sentence for sentence in result.sentences or () if sentence.p_hallucinated >= threshold]
    shown = [word for word in listed if any(each.start <= word.start < each.end for each in flagged)]
    known = set(words(claim.case.context))
    absent = np.array([not known.issuperset(words(span.text)) for span in spans], dtype=float)
    methods = (_scores(spans, shown), _scores(spans, listed), absent, np.ones(len(spans)))
    return [_counts(scores, wrong) for scores in methods]


def _scores(spans: Sequence[Span], listed: Sequence[Word]) -> Float[np.ndarray, "words"]:
    scores = np.zeros(len(spans))
    for word in listed:
        inside = [word.start < span.end and span.start < word.end for span in spans]
        scores[inside] = word.p_hallucinated
    return scores


def _counts(scores: Float[np.ndarray, "words"], wrong: Bool[np.ndarray, "words"]) -> list[float]:
    """Returns one claim's counts, where any score is a flag. Tied words share first place."""
    flags = scores > 0
    first = wrong[scores == scores.max()].mean() if flags.any() else 0
    return [(flags & wrong).sum(), (flags & ~wrong).sum(), (~flags & wrong).sum(), first, float(wrong.any())]


def _metrics(counts: Float[np.ndarray, "counts"]) -> Float[np.ndarray, "metrics"]:
    tp, fp, fn, first, claims = counts.tolist()
    matrix = Confusion(tp=tp, fp=fp, fn=fn, tn=0)
    return np.array([matrix.precision, matrix.recall, matrix.f1, first / claims if claims else np.nan])
