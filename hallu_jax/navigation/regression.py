"""Logistic regression on a few named features, stored as their weights and a bias."""

from collections.abc import Mapping, Sequence

import numpy as np
from jaxtyping import Float
from numpy.typing import ArrayLike
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler

Features = Float[np.ndarray, "spans features"]


def regression(penalty: float) -> Pipeline:
    """Features are standardised, so that the penalty treats them alike."""
    return make_pipeline(StandardScaler(), LogisticRegression(C=1 / penalty))


def fit_weights(
    names: Sequence[str], features: Features, labels: ArrayLike, penalty: float = 1.0
) -> dict[str, float]:
    scaler, fitted = regression(penalty).fit(features, labels)
    weights = fitted.coef_[0] / scaler.scale_
    bias = float(fitted.intercept_[0] - weights @ scaler.mean_)
    return dict(zip(names, weights.tolist(), strict=True)) | {"bias": bias}


def log_odds(
    names: Sequence[str], features: Features, weights: Mapping[str, float]
) -> Float[np.ndarray, "spans"]:
    return features @ [weights[name] for name in names] + weights["bias"]
