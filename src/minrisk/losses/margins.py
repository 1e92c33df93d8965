"""Smooth binary losses `factors[y] * c(margin)`. The margin is the output, negated for y = 0."""

from typing import ClassVar

import numpy as np

from minrisk.losses.smooth import MAX_EXPONENT, Curvature, LossTerms, SmoothLoss
from minrisk.runtime.arrays import Array

# For p < 2 the second derivative is infinite at margin 1. Within this radius a parabola replaces c.
SMOOTHING_RADIUS = 1e-10


class Margin(SmoothLoss):
    """c(t) is max(1 - t, 0)^p, |1 - t|^p, exp(-t) or log(1 + exp(-t)), in the order of NAMES, with p > 1."""

    NAMES: ClassVar = ("squared_hinge", "squared", "exponential", "logistic")
    code_count = 2
    outputs_per_row = 1

    def __init__(self, name: str, factors: Array, p: float = 2.0) -> None:
        self.name = name
        self.factors = factors
        self.p = p
        self.basis = np.ones((1, 1))
        self.has_asymptote = name in ("exponential", "logistic")
        self.max_minorant_norm = float(factors.max())
        self._radius = SMOOTHING_RADIUS if p < 2 and not self.has_asymptote else 0.0
        self.smoothing_error = self._radius**p / 2 * float(factors.max())

    def evaluate_margins(self, margins: Array) -> tuple[Array, Array, Array]:
        """Return c, -c' and c''."""
        if not self.has_asymptote:
            return self._evaluate_power(1 - margins)
        exponential = np.exp(np.clip(-margins, -MAX_EXPONENT, MAX_EXPONENT))
        if self.name == "exponential":
            return exponential, exponential, exponential
        value = np.log1p(exponential)
        np.maximum(value, -margins, out=value)
        sigmoid = np.divide(exponential, 1 + exponential, out=exponential)
        return value, sigmoid, sigmoid * (1 - sigmoid)

    def _evaluate_power(self, slack: Array) -> tuple[Array, Array, Array]:
        is_active = slack > 0 if self.name == "squared_hinge" else np.ones(len(slack))
        distance = np.abs(slack) * is_active
        clipped = np.maximum(distance, self._radius).clip(max=np.exp(MAX_EXPONENT / self.p))
        secant = self.p * clipped ** (self.p - 2)
        value = clipped**self.p - secant * (clipped**2 - np.minimum(distance, clipped) ** 2) / 2
        second_derivative = secant * is_active * np.where(distance < clipped, 1, self.p - 1)
        return value, secant * slack * is_active, second_derivative

    def evaluate(self, projections: Array, intercepts: Array, codes: Array, weights: Array) -> LossTerms:
        signs = 2.0 * codes - 1
        weights = weights * self.factors.take(codes)
        values, negated_gradient, curvature = self.evaluate_margins(signs * (projections[0] + intercepts[0]))
        return _MarginTerms(float(values @ weights), -signs * negated_gradient * weights, curvature * weights)

    def compute_null_intercepts(self, code_weights: Array) -> Array:
        negative_weight, positive_weight = code_weights * self.factors
        log_odds = np.log([positive_weight / negative_weight])
        if self.name == "logistic":
            return log_odds
        return log_odds / 2 if self.name == "exponential" else np.tanh(log_odds / 2)

    def compute_dual_slack(self, code_weights: Array) -> Array:
        # Both 0 and -t are minorants of every c(t), so each class can cancel one sign of the gradient.
        return (code_weights * self.factors).min(keepdims=True)


class _MarginTerms(LossTerms):
    def __init__(self, value: float, gradient: Array, curvature: Array) -> None:
        self.value = value
        self.projection_gradient = gradient[None]
        self.intercept_gradient = self.projection_gradient.sum(axis=1)
        self._curvature = curvature[None, None]

    def compute_residuals(self) -> Array:
        return self.projection_gradient

    def compute_intercept_hessian(self) -> Array:
        return self._curvature.sum(axis=2)

    def compute_curvature(self) -> Curvature:
        return Curvature(self._curvature, self._curvature)
