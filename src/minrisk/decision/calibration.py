"""Calibration of a classifier's scores to probabilities.

Scores are logits or log probabilities of shape (n_samples, n_classes), defined up to a constant in each
row. A class that the classifier was not trained on has the score -inf.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, log_expit, log_softmax

from minrisk.runtime.arrays import Array

CALIBRATION_METHODS = ("sigmoid", "isotonic", "temperature")
# Keeps the logarithm of a calibrated probability finite.
MIN_PROBABILITY = 1e-300


@dataclass(frozen=True, eq=False)
class SigmoidCalibrator:
    """Platt scaling of each class's one-versus-rest log odds."""

    slopes: Array
    intercepts: Array

    def compute_log_probabilities(self, scores: Array) -> Array:
        is_trained = np.isfinite(scores)
        log_odds = np.where(is_trained, _compute_log_odds(scores), 0)
        return np.where(is_trained, log_expit(self.slopes * log_odds + self.intercepts), -np.inf)


@dataclass(frozen=True, eq=False)
class IsotonicCalibrator:
    """An increasing piecewise linear function of each class's one-versus-rest log odds."""

    knots: list[Array]
    values: list[Array]

    def compute_log_probabilities(self, scores: Array) -> Array:
        columns = zip(_compute_log_odds(scores).T, self.knots, self.values, strict=True)
        probabilities = np.array([np.interp(*column) for column in columns]).T
        return np.log(np.maximum(probabilities, MIN_PROBABILITY))


@dataclass(frozen=True, eq=False)
class TemperatureCalibrator:
    """One factor for all the scores."""

    inverse_temperature: float

    def compute_log_probabilities(self, scores: Array) -> Array:
        return self.inverse_temperature * scores


type Calibrator = SigmoidCalibrator | IsotonicCalibrator | TemperatureCalibrator


def fit_calibrator(method: str, scores: Array, codes: Array, weights: Array) -> Calibrator:
    """Fit a calibrator to held-out `scores`. `codes` index the columns, and `weights` count observations."""
    if method == "temperature":
        return _fit_temperature(scores, codes, weights)
    fit_column = _fit_sigmoid if method == "sigmoid" else _fit_isotonic
    fits = []
    for code, log_odds in enumerate(_compute_log_odds(scores).T):
        used = np.isfinite(log_odds) & (weights > 0)
        fits.append(fit_column(log_odds[used], codes[used] == code, weights[used]))
    first, second = map(list, zip(*fits, strict=True))
    if method == "sigmoid":
        return SigmoidCalibrator(np.array(first), np.array(second))
    return IsotonicCalibrator(first, second)


def _compute_log_odds(scores: Array) -> Array:
    """Return each score minus the log-sum-exp of the others, which no shift of a row's scores changes."""
    empty = np.full((len(scores), 1), -np.inf)
    before = np.hstack([empty, np.logaddexp.accumulate(scores[:, :-1], axis=1)])
    after = np.hstack([np.logaddexp.accumulate(scores[:, :0:-1], axis=1)[:, ::-1], empty])
    return scores - np.logaddexp(before, after)


def _fit_sigmoid(log_odds: Array, is_positive: Array, weights: Array) -> tuple[Array, Array]:
    """Return the slope and intercept of maximum likelihood, with Platt's smoothed targets."""
    from scipy.optimize import minimize

    positive_weight = weights[is_positive].sum()
    negative_weight = weights[~is_positive].sum()
    targets = np.where(is_positive, (positive_weight + 1) / (positive_weight + 2), 1 / (negative_weight + 2))
    scale = float(np.abs(log_odds).mean()) or 1.0
    features = np.column_stack([log_odds / scale, np.ones(len(log_odds))])
    weights = weights / weights.sum()

    def evaluate(parameters: Array) -> tuple[float, Array]:
        logits = features @ parameters
        loss = weights @ (np.logaddexp(0, logits) - targets * logits)
        return float(loss), (weights * (expit(logits) - targets)) @ features

    start = np.array([0, np.log((positive_weight + 1) / (negative_weight + 1))])
    slope, intercept = minimize(evaluate, start, jac=True, method="BFGS", options={"gtol": 1e-9}).x
    return slope / scale, intercept


def _fit_isotonic(log_odds: Array, is_positive: Array, weights: Array) -> tuple[Array, Array]:
    from sklearn.isotonic import IsotonicRegression

    regression = IsotonicRegression().fit(log_odds, is_positive, weights)
    return regression.X_thresholds_, regression.y_thresholds_


def _fit_temperature(scores: Array, codes: Array, weights: Array) -> TemperatureCalibrator:
    from scipy.optimize import minimize_scalar

    rows = np.flatnonzero(np.isfinite(scores[np.arange(len(codes)), codes]))

    def compute_loss(log_factor: float) -> float:
        log_probabilities = log_softmax(np.exp(log_factor) * scores, axis=1)
        return -float(weights[rows] @ log_probabilities[rows, codes[rows]])

    log_factor = minimize_scalar(compute_loss, bounds=(-15, 10), method="bounded").x
    return TemperatureCalibrator(float(np.exp(log_factor)))
