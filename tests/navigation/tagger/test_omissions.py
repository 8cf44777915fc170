import numpy as np
import pytest

from hallu_jax.errors import RowError
from hallu_jax.navigation.graph import Route
from hallu_jax.navigation.rows import Instruction
from hallu_jax.navigation.tagger.detector import omission_features, without_clause
from hallu_jax.results import Span

TEXT, ROUTE = "Go up and turn left. Pass the bed. Stop.", Route("cottage", ("a", "b"), 0.0)


def span(word):
    return Span(TEXT.index(word), TEXT.index(word) + len(word), word)


class Terse:
    """A follower that loses `rate` nats for each letter."""

    def __init__(self, rate):
        self.rate = rate

    def log_likelihoods(self, texts, routes, batch_size):
        return [
            [-self.rate * sum(map(str.isalpha, text)) for text in group] if route.path else RowError("lost")
            for group, route in zip(texts, routes, strict=True)
        ]


@pytest.mark.parametrize(
    ("word", "rest"),
    [
        ("left", "Go up . Pass the bed . Stop ."),
        ("bed", "Go up and turn left . Stop ."),
        ("Stop", "Go up and turn left . Pass the bed ."),
    ],
)
def test_a_clause_goes_whole(word, rest):
    assert without_clause(TEXT, span(word)) == rest


def test_the_features_are_the_followers_mean_gain():
    routes = (ROUTE, Route("cottage", (), 0.0))
    instructions = [Instruction(TEXT, route).with_spans([span("left"), span("bed")]) for route in routes]
    features, lost = omission_features([Terse(1), Terse(3)], instructions, None)
    np.testing.assert_allclose(np.sinh(features), [[8, 22], [6, 20]])
    assert isinstance(lost, RowError)
