import itertools

import numpy as np

from hallu_jax.models.tagger import forward_backward
from hallu_jax.navigation.graph import Buildings, Route
from hallu_jax.navigation.inputs.paths import motion_features
from hallu_jax.navigation.inputs.regions import RegionEncoder
from hallu_jax.navigation.scene.formats import open_observations
from hallu_jax.navigation.settings import RegionSettings
from hallu_jax.navigation.tagger.inputs import mirrored
from tests.navigation.scenes import CAPTIONS, CONNECTIVITY, PATH, tiny_config


def test_forward_backward_equals_a_sum_over_every_alignment():
    rng, words, states = np.random.default_rng(0), 4, 3
    ratios, leaving = rng.uniform(0.1, 3, (words, states)), rng.uniform(size=(words, states))
    leaving[:, -1] = 0
    jumps = np.array([[0, 0.7, 0.3], [0, 0, 1], [0, 0, 0]])

    def weight(walk, without=None):
        total = 1.0
        for word, (before, state) in enumerate(itertools.pairwise((0, *walk))):
            leaves = leaving[word, before]
            total *= 1 - leaves if state == before else leaves * jumps[before, state]
            total *= 1 if word == without else ratios[word, state]
        return total

    walks = list(itertools.product(range(states), repeat=words))
    predictive, held_out = forward_backward(ratios[None], leaving[None], jumps[None])
    np.testing.assert_allclose(np.prod(predictive), sum(map(weight, walks)), rtol=1e-5)
    for word in range(words):
        expected = np.bincount([walk[word] for walk in walks], [weight(walk, word) for walk in walks])
        np.testing.assert_allclose(held_out[0, word], expected / expected.sum(), atol=1e-6)


def test_mirroring_a_path_equals_mirroring_its_building():
    seen, route = open_observations(CAPTIONS), Route("cottage", tuple(PATH), 0.3)
    config, settings = tiny_config(feature_size=seen.feature_size), RegionSettings(observations="captions")
    path = RegionEncoder(Buildings(CONNECTIVITY), seen, settings, config).encode(route)
    buildings = Buildings(CONNECTIVITY)
    for _, position in buildings.graph("cottage").nodes(data="position"):
        position[0] *= -1
    motion = motion_features(buildings.geometry(Route("cottage", route.path, -route.heading)))
    steps = path.locations[:, 11].astype(int)
    np.testing.assert_allclose(mirrored(path).locations[:, 12:], motion[steps], atol=1e-6)
    np.testing.assert_allclose(mirrored(path).locations[:, 9], -path.locations[:, 9])
