import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as reference

from hallu_jax.errors import HalluError
from hallu_jax.evaluation.metrics import Confusion, Ranking, all_metrics, balanced_accuracy, confusion
from hallu_jax.evaluation.thresholds import fit_threshold

_SCORE = st.sampled_from([0.0, 0.25, 0.5, 1.0]) | st.floats(0, 1)
both_classes = st.tuples(st.lists(_SCORE, min_size=1), st.lists(_SCORE, min_size=1)).map(
    lambda each: (np.repeat([True, False], [len(each[0]), len(each[1])]), np.concatenate(each))
)


def test_the_gaze_papers_figure_comes_from_swapping_the_arguments():
    labels = np.repeat([1, 0, 1, 0], [11, 2, 51, 439])
    predictions = np.repeat([1, 1, 0, 0], [11, 2, 51, 439])
    assert confusion(labels=labels, predictions=predictions) == Confusion(tp=11, fp=2, fn=51, tn=439)
    assert round(balanced_accuracy(labels=labels, predictions=predictions), 3) == 0.586
    assert round(balanced_accuracy(labels=predictions, predictions=labels), 3) == 0.871
    with pytest.raises(TypeError):
        balanced_accuracy(labels, predictions)


@given(both_classes, _SCORE)
def test_metrics_equal_scikit_learns(case, threshold):
    labels, scores = case
    flags = scores >= threshold
    assert all_metrics(labels=labels, scores=scores, threshold=threshold) == pytest.approx(
        {
            "balanced_accuracy": reference.balanced_accuracy_score(labels, flags),
            "precision": reference.precision_score(labels, flags, zero_division=np.nan),
            "recall": reference.recall_score(labels, flags),
            "f1": reference.f1_score(labels, flags),
            "macro_f1": reference.f1_score(labels, flags, average="macro"),
            "roc_auc": reference.roc_auc_score(labels, scores),
            "average_precision": reference.average_precision_score(labels, scores),
        },
        nan_ok=True,
    )


@given(both_classes)
def test_a_resample_equals_its_rows_written_out(case):
    labels, scores = case
    rows = np.random.default_rng(0).integers(len(labels), size=len(labels))
    expected = all_metrics(labels=labels[rows], scores=scores[rows], threshold=0.5)
    assert Ranking(labels=labels, scores=scores).metrics(0.5, rows) == pytest.approx(expected, nan_ok=True)


def test_one_class_leaves_metrics_undefined():
    figures = all_metrics(labels=[True, True], scores=[0.9, 0.1], threshold=0.5)
    undefined = {name for name, value in figures.items() if math.isnan(value)}
    assert undefined == {"balanced_accuracy", "roc_auc", "average_precision"}


@given(both_classes, st.sampled_from(["balanced_accuracy", "f1"]))
def test_no_threshold_beats_the_fitted_one(case, metric):
    labels, scores = case
    fitted = fit_threshold(labels=labels, scores=scores, metric=metric)
    best, *others = (
        all_metrics(labels=labels, scores=scores, threshold=t)[metric] for t in (fitted, *scores)
    )
    assert 0 <= fitted <= 1
    assert best == pytest.approx(max(others))


def test_the_threshold_is_midway_between_neighbours():
    assert fit_threshold(labels=[0, 0, 1, 1], scores=[0.1, 0.25, 0.75, 0.8], metric="f1") == 0.5
    close = [0.5, np.nextafter(0.5, 1)]
    assert fit_threshold(labels=[0, 1], scores=close, metric="f1") == close[1]


def test_a_threshold_needs_both_classes():
    with pytest.raises(HalluError, match="0 faithful"):
        fit_threshold(labels=[1, 1], scores=[0.2, 0.4], metric="f1")
