"""The few signals that make a word's score, weighted on real labels.

Synthetic mistakes teach the networks what to look for, but not how much each sign counts in a real speaker.
"""

from collections.abc import Mapping, Sequence

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy.special import logsumexp
from sklearn.model_selection import PredefinedSplit, cross_val_predict

from hallu_jax.models.tagger import KEEP, TaggerOutput
from hallu_jax.navigation.one_pass.inputs import Reading
from hallu_jax.navigation.regression import fit_weights, log_odds, regression

SIGNALS = (
    "tagger",
    "word_fit",
    "clause_fit",
    "instruction_fit",
    "surprise",
    "repeated_run",
    "repeated_clause",
)
TAGGER_ALONE = dict.fromkeys((*SIGNALS, "bias"), 0.0) | {"tagger": 1.0}
_FOLDS = 10
_PENALTY = 10.0


def span_signals(
    output: TaggerOutput, reading: Reading, tokens: Int[np.ndarray, "tokens"]
) -> Float[np.ndarray, "signals"]:
    """`output` is of one instruction. In the order of `SIGNALS`."""
    edits, alignment = np.asarray(output.edits)[tokens], output.alignment
    signals = [
        (logsumexp(edits[:, KEEP + 1 :], axis=1) - edits[:, KEEP]).max(),
        alignment.held_out[tokens].sum(),
        output.clause_fit[tokens].min(),
        alignment.onward.sum() / len(reading.ids),
        -alignment.prior[tokens].sum(),
        *reading.repetition[tokens, :2].min(axis=0),
    ]
    return np.array(signals, float)


def blend(
    signals: Float[np.ndarray, "spans signals"], weights: Mapping[str, float]
) -> Float[np.ndarray, "spans"]:
    """The log-odds of a hallucination."""
    return log_odds(SIGNALS, signals, weights)


def fit_blend(
    signals: Float[np.ndarray, "spans signals"], labels: Bool[np.ndarray, "spans"]
) -> dict[str, float]:
    return fit_weights(SIGNALS, signals, labels, _PENALTY)


def cross_validated(
    signals: Float[np.ndarray, "spans signals"], labels: Bool[np.ndarray, "spans"], groups: Sequence[int]
) -> Float[np.ndarray, "spans"]:
    """Each span's log-odds from weights that were fitted without its instruction."""
    folds = PredefinedSplit(np.asarray(groups) % _FOLDS)
    return cross_val_predict(regression(_PENALTY), signals, labels, cv=folds, method="decision_function")
