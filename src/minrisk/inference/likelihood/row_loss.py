"""One row's cumulative link loss, and its derivatives by the row's linear predictors.

    loss = -log(F(upper) - F(lower)),   bound = (threshold - location) / exp(log_scale)

The predictors are, in order, the location, the lower and upper thresholds, and the log scale if it varies.
"""

from functools import cached_property

import numpy as np

from minrisk.losses.links import OPEN_END, Link
from minrisk.runtime.arrays import Array

LOCATION, LOWER, UPPER, LOG_SCALE = range(4)


class RowLoss:
    """The weighted loss of some rows. Derivatives have the predictors on their first axes and the rows last.

    `is_bounded` (2, n_samples) says which rows have a lower and an upper threshold.
    """

    def __init__(
        self, link: Link, predictors: Array, shifts: Array, is_bounded: Array, weights: Array
    ) -> None:
        self._link = link
        self._weights = weights
        self._has_scale = len(predictors) > LOG_SCALE
        self._inverse_scales = np.exp(-predictors[LOG_SCALE]) if self._has_scale else 1.0
        self._bounds = predictors[LOWER : UPPER + 1] - (predictors[LOCATION] + shifts)
        self._bounds *= self._inverse_scales
        open_bounds = np.where(is_bounded, self._bounds, [[-OPEN_END], [OPEN_END]])
        self._interval = link.evaluate_interval(open_bounds, np.arange(len(weights)), np.zeros(len(weights)))
        # A level whose thresholds are out of order has no probability.
        self.values = np.where(open_bounds[0] < open_bounds[1], self._interval.loss * weights, np.inf)

    @cached_property
    def slopes(self) -> Array:
        """The first derivative by the location."""
        return (
            (self._interval.upper_ratio - self._interval.lower_ratio) * self._weights * self._inverse_scales
        )

    @cached_property
    def curvatures(self) -> Array:
        """The second derivative by the location."""
        return (
            (self._interval.lower_curvature + self._interval.upper_curvature)
            * self._weights
            * self._inverse_scales**2
        )

    def compute_gradients(self) -> Array:
        return self._apply_chain_rule(0.0, self._interval.lower_ratio, -self._interval.upper_ratio, 0)

    def compute_slope_gradients(self) -> Array:
        """Return the gradients of `slopes`."""
        _, lower_ratio, upper_ratio, lower_curvature, upper_curvature = self._interval
        return self._apply_chain_rule(upper_ratio - lower_ratio, -lower_curvature, -upper_curvature, 1)

    def compute_curvature_gradients(self) -> Array:
        """Return the gradients of `curvatures`."""
        _, lower_ratio, upper_ratio, lower_curvature, upper_curvature = self._interval
        curvatures = lower_curvature + upper_curvature
        lower_term, upper_term = self._link.differentiate_log_density(self._bounds)[1] + curvatures
        tiny = np.finfo(float).tiny
        by_lower = (
            lower_curvature * (lower_curvature / np.maximum(lower_ratio, tiny)) + lower_ratio * lower_term
        )
        by_upper = (
            upper_curvature * (upper_curvature / np.maximum(upper_ratio, tiny)) + upper_ratio * upper_term
        )
        return self._apply_chain_rule(curvatures, by_lower, -by_upper, 2)

    def compute_hessians(self) -> Array:
        _, lower_ratio, upper_ratio, lower_curvature, upper_curvature = self._interval
        coupling = lower_ratio * upper_ratio
        rows = [
            self.compute_slope_gradients(),
            self._apply_chain_rule(lower_ratio, lower_curvature + coupling, -coupling, 1),
            self._apply_chain_rule(-upper_ratio, -coupling, upper_curvature + coupling, 1),
        ]
        if self._has_scale:
            mixed = [row[LOG_SCALE] for row in rows]
            lower, upper = self._bounds
            by_log_scale = -(lower * mixed[LOWER] + upper * mixed[UPPER]) / self._inverse_scales
            rows.append(np.array([*mixed, by_log_scale]))
        return np.array(rows)

    def _apply_chain_rule(self, value: Array | float, by_lower: Array, by_upper: Array, order: int) -> Array:
        """Return the weighted gradients of `value / scale**order`, from those of `value` by the bounds."""
        factors = self._weights * self._inverse_scales ** (order + 1) if self._has_scale else self._weights
        gradients = np.empty((LOG_SCALE + self._has_scale, len(factors)))
        np.multiply(by_lower, factors, out=gradients[LOWER])
        np.multiply(by_upper, factors, out=gradients[UPPER])
        np.negative(gradients[LOWER] + gradients[UPPER], out=gradients[LOCATION])
        if self._has_scale:
            lower, upper = self._bounds
            gradients[LOG_SCALE] = order * value + lower * by_lower + upper * by_upper
            gradients[LOG_SCALE] *= -factors / self._inverse_scales
        return gradients
