"""The example building's ground floor is a grid of 2.5 m."""

import math

import pytest

from hallu_jax.navigation.follower.ensemble import WalkScorer
from hallu_jax.navigation.follower.model import RANDOM_MOVES, random_walk
from hallu_jax.navigation.graph import Buildings, Route
from tests.navigation.scenes import CONNECTIVITY, PATH

BUILDINGS, INTENDED = Buildings(CONNECTIVITY), Route("cottage", tuple(PATH), 0.0)
DETOUR = ["kitchen_stove", "kitchen_sink", "kitchen_table", "bedroom_lamp", "office_chair", "lounge_couch"]


@pytest.mark.parametrize(
    ("walk", "success", "spl", "warping", "error"),
    [
        (PATH, True, 1, 0, 0),
        (PATH[:-1], True, 1, 2.5, 2.5),
        (PATH[:-2], False, 0, 7.5, 5),
        (PATH[:1], False, 0, 15, 7.5),
        ([*PATH, "lounge_fireplace"], True, 0.75, 2.5, 2.5),
        (DETOUR, True, 0.6, 10, 0),
    ],
)
def test_scores_worked_out_on_paper(walk, success, spl, warping, error):
    scores = WalkScorer(BUILDINGS).score(walk, INTENDED)
    assert scores.success == success
    expected = [spl, math.exp(-warping / 12), error]
    assert [scores.spl, scores.ndtw, scores.navigation_error] == pytest.approx(expected)


def test_the_random_walker_keeps_to_the_graph_and_to_its_seed():
    walks = [random_walk(BUILDINGS, INTENDED, str(seed)).trajectory for seed in range(20)]
    for walk in walks:
        BUILDINGS.check(Route("cottage", walk, 0.0))
        assert (walk[0], len(walk)) == (PATH[0], RANDOM_MOVES + 1)
    assert len(set(walks)) > 5
    assert random_walk(BUILDINGS, INTENDED, "3").trajectory == walks[3]
