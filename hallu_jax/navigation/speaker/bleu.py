"""How close a speaker comes to people's instructions, and how much of that it owes to the path."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Int
from sacrebleu import BLEU

from hallu_jax.evaluation.intervals import Interval, Rows, bootstrap_intervals

_ORDERS = 4


def bleu_intervals(
    own: Sequence[str], wrong: Sequence[str], references: Sequence[Sequence[str]]
) -> dict[str, Interval]:
    """Corpus BLEU-4, from 0 to 100, of texts written for the right and for a wrong path. Case is ignored."""
    counts = [_counts(texts, references) for texts in (own, wrong)]

    def statistics(rows: Rows) -> dict[str, float]:
        right_path, wrong_path = (_corpus_bleu(each[rows].sum(axis=0).tolist()) for each in counts)
        return {"right_path": right_path, "wrong_path": wrong_path, "difference": right_path - wrong_path}

    return bootstrap_intervals(statistics, groups=range(len(references)))


def _counts(texts: Sequence[str], references: Sequence[Sequence[str]]) -> Int[np.ndarray, "texts 10"]:
    """What corpus BLEU sums over, so that a resample needs no second look at the texts."""
    metric = BLEU(lowercase=True, effective_order=True)
    scores = map(metric.sentence_score, texts, references)
    return np.array([[*each.counts, *each.totals, each.sys_len, each.ref_len] for each in scores])


def _corpus_bleu(sums: list[int]) -> float:
    *grams, length, reference_length = sums
    return BLEU.compute_bleu(grams[:_ORDERS], grams[_ORDERS:], length, reference_length, "exp").score
