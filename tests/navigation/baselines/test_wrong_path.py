from types import SimpleNamespace

import pytest

from hallu_jax.errors import HalluError
from hallu_jax.navigation.baselines.wrong_path import probe
from hallu_jax.navigation.graph import Route, wrong_routes
from hallu_jax.navigation.synthesis.corruptions import ContrastivePair
from hallu_jax.navigation.synthesis.pair_rows import RoutedPair

ROUTES = [Route(scan, (f"{scan}{index}",), 0.0) for scan in "ab" for index in range(20)]


class Reader:
    """Knows "nonsense" for a hallucination anywhere, and a viewpoint's name only from the path."""

    def check(self, rows, batch_size):
        scores = [(row["instruction"] not in (row["path"][0], "sense")) for row in rows]
        return [SimpleNamespace(p_hallucinated=float(score), error=None) for score in scores]


def test_only_the_kinds_that_need_the_path_lose_without_it():
    pairs = [RoutedPair(0, route, ContrastivePair(route.path[0], "elsewhere", "place")) for route in ROUTES]
    pairs += [RoutedPair(0, route, ContrastivePair("sense", "nonsense", "text")) for route in ROUTES]
    effects = probe(Reader(), pairs)
    figures = {
        kind: (each.right_path.value, each.wrong_path.value, each.difference.low)
        for kind, each in effects.items()
    }
    assert figures == {"all": (1, 0.75, 0.25), "place": (1, 0.5, 0.5), "text": (1, 1, 0)}


def test_a_wrong_path_is_another_in_the_same_building():
    for route, wrong in zip(ROUTES, wrong_routes(ROUTES), strict=True):
        assert wrong.scan == route.scan
        assert wrong.path != route.path
    with pytest.raises(HalluError, match="only one path"):
        wrong_routes([ROUTES[0], Route("a", ROUTES[0].path, 1.0)])
