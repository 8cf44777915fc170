"""Fits logistic regression on a few named features."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from jaxtyping import Bool, Float, Int
from numpy.typing import ArrayLike
from scipy.special import expit

from hallu_jax.errors import HalluError

DECIMALS = 4  # Of weights that are shipped as text.
_RIDGE = 1e-3  # On standardised features.


@dataclass(frozen=True)
class Logistic:
    """Holds a linear model of the log-odds, as a model folder stores it."""

    intercept: float
    weights: dict[str, float]

    def log_odds(self, features: Mapping[str, Any]) -> Any:
        """Returns the log-odds. Each feature is a number, or an array with one for each row."""
        if unknown := self.weights.keys() - features.keys():
            raise HalluError(f"the model's manifest weighs an unknown feature, '{min(unknown)}'")
        return self.intercept + sum(weight * features[name] for name, weight in self.weights.items())

    def probability(self, features: Mapping[str, Any]) -> Any:
        return expit(self.log_odds(features))

    @classmethod
    def from_flat(cls, weights: Mapping[str, float]) -> Self:
        """Reads weights that hold the intercept as `bias`, as navigation folders store them."""
        return cls(weights["bias"], {name: weight for name, weight in weights.items() if name != "bias"})

    def flat(self) -> dict[str, float]:
        return self.weights | {"bias": self.intercept}


def columns(names: Sequence[str], features: Float[np.ndarray, "rows features"]) -> dict[str, np.ndarray]:
    return dict(zip(names, features.T, strict=True))


def fit_logistic(features: Mapping[str, ArrayLike], labels: ArrayLike, *, penalty: float = 1.0) -> Logistic:
    """Fits a logistic regression.

    The L2 penalty falls on standardised features, so that it treats them alike.
    """
    from sklearn.linear_model import LogisticRegression  # Slow to import, and scoring does not need it.
    from sklearn.preprocessing import StandardScaler

    scaler = StandardScaler()
    inputs = scaler.fit_transform(np.column_stack(list(features.values())))
    fitted = LogisticRegression(C=1 / penalty, solver="newton-cholesky").fit(inputs, labels)
    weights = fitted.coef_[0] / scaler.scale_
    intercept = float(fitted.intercept_[0] - weights @ scaler.mean_)
    return Logistic(intercept, dict(zip(features, weights.tolist(), strict=True)))


def fit_on_worst_parts(
    features: Mapping[str, Float[np.ndarray, "parts"]],
    first_parts: Int[np.ndarray, "rows"],
    labels: Bool[np.ndarray, "rows"],
    weights: Float[np.ndarray, "rows"],
) -> Logistic:
    """Fits a model of parts, such as sentences, to the labels of rows that score as their worst part does."""
    from scipy.optimize import minimize

    table = np.column_stack(list(features.values()))
    mean, scale = table.mean(axis=0), table.std(axis=0)
    scale[scale < 1e-6] = np.inf  # A feature that never varies gets no weight.
    inputs = np.column_stack([(table - mean) / scale, np.ones(len(table))])

    def loss(coefficients: np.ndarray) -> float:
        logits = np.maximum.reduceat(inputs @ coefficients, first_parts)
        errors = np.logaddexp(0, np.where(labels, -logits, logits))
        return np.average(errors, weights=weights) + _RIDGE * np.square(coefficients[:-1]).sum()

    *slopes, offset = minimize(loss, np.zeros(inputs.shape[1]) + 0.01, method="L-BFGS-B").x
    raw = np.round(slopes / scale, DECIMALS)
    return Logistic(
        round(float(offset - raw @ mean), DECIMALS), dict(zip(features, raw.tolist(), strict=True))
    )
