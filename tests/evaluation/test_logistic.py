import numpy as np
import pytest
from scipy.special import expit

from hallu_jax.evaluation.logistic import Logistic, columns, fit_logistic, fit_on_worst_parts


def test_the_weights_are_in_the_units_of_the_features():
    random = np.random.default_rng(0)
    inputs = random.normal([50, 0, 7], [10, 0.1, 0], (5000, 3))
    labels = random.random(5000) < expit(inputs @ [0.2, -10, 0] - 9)
    model = fit_logistic(columns(["length", "cosine", "constant"], inputs), labels)
    assert model.weights == pytest.approx({"length": 0.2, "cosine": -10, "constant": 0}, rel=0.1)
    assert model.probability({"length": 45, "cosine": 0, "constant": 7}) == pytest.approx(0.5, abs=0.03)
    assert Logistic.from_flat(model.flat()) == model


def test_a_feature_that_never_varies_gets_no_weight_among_parts():
    labels = np.array([False, True] * 20)
    features = {"telling": labels + np.linspace(0, 0.5, 40), "constant": np.full(40, 1.1)}
    model = fit_on_worst_parts(features, np.arange(40), labels, np.ones(40))
    assert model.weights["constant"] == 0 and model.weights["telling"] > 1
