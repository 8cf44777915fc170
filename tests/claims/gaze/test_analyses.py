import numpy as np
import pytest

from hallu_jax.claims.datasets.trials import Trial
from hallu_jax.claims.evidence import Search
from hallu_jax.claims.gaze.analysis import (
    LengthAndFrequency,
    correlate,
    fixated_histogram,
    fleiss_kappa,
    reading_figures,
    selection_accuracy,
)
from hallu_jax.claims.text.sentences import split_sentences

CONTEXT = ["It", "rained.", "The", "ferry", "left.", "We", "all", "went", "back", "home."]


def trial(name, **readers):
    durations = {reader: np.array([999, *times], float) for reader, times in readers.items()}
    return Trial(name, ["Claim."], CONTEXT, True, {reader: reader == "a" for reader in readers}, durations)


def test_reading_figures_by_hand():
    trials = [trial("1", a=[10, 0, 30, 30, 0, 0, 0, 0, 0, 30], b=[0, 50, 0, 0, 0, 0, 0, 0, 0, 0])]
    assert {name: interval.value for name, interval in reading_figures(trials).items()} == pytest.approx(
        {
            "words_fixated": (0.4 + 0.1) / 2,
            "time_on_top_sentence": (0.6 + 1) / 2,
            "words_in_top_sentence": (0.3 + 0.2) / 2,
            "time_on_top_two_sentences": (0.9 + 1) / 2,
            "words_in_top_two_sentences": (0.8 + 0.5) / 2,
            "same_top_sentence": 0,
            "same_top_sentence_by_chance": 1 / 3,
            "verdict_accuracy": 0.5,
            "verdict_kappa": -1,
        }
    )
    assert fixated_histogram(trials) == [0, 1, 0, 0, 1, 0, 0, 0, 0, 0]


def test_fleiss_kappa():
    # Observed agreement (1 + 1 + 1/3) / 3 against 41/81 by chance; a lone reader counts for nothing.
    assert fleiss_kappa(np.array([[3, 0], [0, 3], [2, 1], [1, 0]])) == pytest.approx(0.55)
    assert np.isnan(fleiss_kappa(np.array([[2, 0], [2, 0]])))


class OneGoodEncoder:
    """The first encoder mildly prefers the second sentence; two others are loud and random."""

    def search(self, claims, contexts):
        rng = np.random.default_rng(0)
        return [
            Search(
                split_sentences(text), np.vstack([[0, 0.1, 0], rng.random((2, 3))]), np.array([0, 0, 1]), None
            )
            for text in contexts
        ]


def test_regression_learns_which_encoder_to_trust():
    trials = [trial(str(number), a=[10, 0, 30, 30, 0, 0, 0, 0, 0, 30]) for number in range(40)]
    unread = trial("unread", a=[0] * 10)
    table = selection_accuracy([*trials, unread], OneGoodEncoder(), ["good", "x", "y"])
    accuracy = {name: interval.value for name, interval in table.items()}
    assert accuracy["linear regression"] == accuracy["only good"] == 1
    assert accuracy["only x"] < accuracy["voting"] < 1
    assert accuracy["uniform mean"] < 0.7
    assert accuracy["first sentence"] == accuracy["longest sentence"] == accuracy["word overlap"] == 0


def test_correlation_is_within_texts_and_ignores_unmeasured_words():
    text = {"words": ["a", "ferry", "catamaran", "x"], "durations": [0, 0.5, 1, 0], "measured": [1, 1, 1, 0]}
    texts = [text] * 3
    model = [np.array([1, 2, 3, 9]), np.array([30, 20, 10, 99]), np.array([5, 5, 5, 9])]
    result = correlate(texts, model, LengthAndFrequency(texts).predict(texts))
    assert (result.texts, result.words) == (3, 9)
    assert (result.model.value, result.baseline.value, result.difference.value) == pytest.approx((0, 1, -1))
    assert result.model.low < 0 < result.model.high
