import numpy as np
import pytest

from hallu_jax.evaluation.thresholds import (
    NoSeparation,
    check_separation,
    fit_threshold,
    smoothed_f1_threshold,
)


def calibrated(seed, count):
    rng = np.random.default_rng(seed)
    scores = rng.uniform(size=count)
    return {"labels": rng.uniform(size=count) < scores, "scores": scores}


def test_with_many_labels_it_finds_the_true_best():
    # For uniform, calibrated scores F1 is (1 - t^2) / (1.5 - t), which peaks at (3 - sqrt 5) / 2.
    assert smoothed_f1_threshold(**calibrated(0, 20_000)) == pytest.approx((3 - 5**0.5) / 2, abs=0.01)


def test_with_few_labels_it_is_steadier_than_the_plain_best():
    samples = [calibrated(seed, 200) for seed in range(30)]
    smoothed = np.std([smoothed_f1_threshold(**each) for each in samples])
    assert smoothed < 0.7 * np.std([fit_threshold(**each, metric="f1") for each in samples])


def test_a_best_threshold_that_flags_everything_is_refused():
    weak = {"labels": [1, 1, 1, 1, 1, 1, 1, 0], "scores": [0.1, 0.2, 0.6, 0.7, 0.8, 0.9, 0.95, 0.5]}
    check_separation(fit_threshold(**weak, metric="balanced_accuracy"), **weak)
    with pytest.raises(NoSeparation, match="flagging everything"):
        check_separation(fit_threshold(**weak, metric="f1"), **weak)
