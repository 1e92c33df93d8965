"""The cumulative link negative log-likelihood, `-log(F(upper threshold - z) - F(lower threshold - z))`.

Output k is `z - thresholds[k]`, so the intercepts are the negated thresholds. A label is a range of levels.
"""

from functools import cached_property

import numpy as np

from minrisk.losses.links import OPEN_END, Interval, Link
from minrisk.losses.smooth import Curvature, LossTerms, SmoothLoss
from minrisk.runtime.arrays import Array
from minrisk.runtime.jit import as_read_only, jit_without_refcount

LOWER, UPPER = 0, 1


class CumulativeLink(SmoothLoss):
    """Code c stands for a level from `lowest[c]` to `highest[c]`, which are `ranges` or else both c."""

    outputs_per_row = 2
    lowest: Array
    highest: Array

    def __init__(self, link: Link, n_levels: int, ranges: tuple[Array, Array] | None = None) -> None:
        self.link = link
        self.n_levels = n_levels
        self.lowest, self.highest = ranges or (np.arange(n_levels), np.arange(n_levels))
        self.basis = np.ones((n_levels - 1, 1))
        self.code_count = len(self.lowest)
        # These have shape (2, code_count), for the LOWER and UPPER threshold of each code.
        indices = np.array([self.lowest - 1, self.highest])
        self.is_bounded = (indices >= 0) & (indices < n_levels - 1)
        self.threshold_indices = indices.clip(0, n_levels - 2)

    def evaluate_rows(self, scores: Array, thresholds: Array, codes: Array) -> Interval:
        """Return the unweighted loss of each row.

        Its derivative by the score is `upper_ratio - lower_ratio`, and its second derivative is
        `lower_curvature + upper_curvature`.
        """
        return self.link.evaluate_interval(self._get_bounds(thresholds), codes, scores)

    def evaluate(self, projections: Array, intercepts: Array, codes: Array, weights: Array) -> LossTerms:
        codes = codes.astype(np.intp)
        return _CumulativeTerms(self, self.evaluate_rows(projections[0], -intercepts, codes), codes, weights)

    def is_feasible(self, intercepts: Array) -> bool:
        lower, upper = self._get_bounds(-intercepts)
        return bool((upper > lower).all())

    def estimate_level_priors(self, code_weights: Array, iteration_count: int = 200) -> Array:
        """Return the proportion of each level. Turnbull's algorithm distributes the weight of a range."""
        if (self.lowest == self.highest).all():
            return np.bincount(self.lowest, code_weights, self.n_levels) / code_weights.sum()
        proportions = code_weights / code_weights.sum()
        priors = np.full(self.n_levels, 1 / self.n_levels)
        size = self.n_levels + 1
        for _ in range(iteration_count):
            cumulative = np.append(0, priors.cumsum())
            ratios = proportions / (cumulative[self.highest + 1] - cumulative[self.lowest])
            increments = np.bincount(self.lowest, ratios, size) - np.bincount(self.highest + 1, ratios, size)
            priors = priors * np.maximum(increments.cumsum()[:-1], 0)
        return priors / priors.sum()

    def compute_null_intercepts(self, code_weights: Array) -> Array:
        priors = self.estimate_level_priors(code_weights, 10) + 1e-12  # No two thresholds may be equal.
        return -self.link.quantile(priors.cumsum()[:-1] / priors.sum())

    def compute_dual_slack(self, code_weights: Array) -> Array:
        # Under each of LINKS, 0, `lower` and `-upper` are minorants of the loss. The thresholds are ordered,
        # so that also holds for more distant ones. A row allocates a quarter of its weight to each of its
        # two thresholds, and distributes half over all thresholds.
        weight_above = self.sum_by_threshold(LOWER, code_weights)
        weight_below = self.sum_by_threshold(UPPER, code_weights)
        distributed = np.minimum(weight_above[::-1].cumsum()[::-1], weight_below.cumsum()) / len(weight_above)
        return np.minimum(weight_above, weight_below) / 4 + distributed / 2

    def compute_outputs(self, projections: Array, intercepts: Array, codes: Array) -> Array:
        outputs = projections + intercepts[self.threshold_indices].take(codes, axis=1)
        return outputs * self.is_bounded.take(codes, axis=1)

    def sum_by_threshold(self, side: int, code_values: Array) -> Array:
        """Return the sums of `code_values`, grouped by each code's LOWER or UPPER threshold."""
        values = code_values * self.is_bounded[side]
        return np.bincount(self.threshold_indices[side], values, self.n_levels - 1)

    def _get_bounds(self, thresholds: Array) -> Array:
        return np.where(self.is_bounded, thresholds[self.threshold_indices], [[-OPEN_END], [OPEN_END]])


class _CumulativeTerms(LossTerms):
    def __init__(self, loss: CumulativeLink, rows: Interval, codes: Array, weights: Array) -> None:
        self._loss = loss
        self._rows = rows
        self._codes = codes
        self._weights = weights
        self._code_sums = np.zeros((loss.code_count, 5))
        self.value = float(rows.loss @ weights)
        self.projection_gradient = np.empty((1, len(codes)))
        _sum_by_code(rows, codes, as_read_only(weights), self.projection_gradient[0], self._code_sums)
        lower_ratios = loss.sum_by_threshold(LOWER, self._code_sums[:, 0])
        self.intercept_gradient = loss.sum_by_threshold(UPPER, self._code_sums[:, 1]) - lower_ratios

    @cached_property
    def output_indices(self) -> Array:
        return self._loss.threshold_indices.take(self._codes, axis=1)

    def compute_residuals(self) -> Array:
        return np.array([-self._rows.lower_ratio * self._weights, self._rows.upper_ratio * self._weights])

    def compute_intercept_hessian(self) -> Array:
        loss = self._loss
        lower, upper, cross = self._code_sums.T[2:]
        cross = cross * loss.is_bounded.all(axis=0)
        diagonal = loss.sum_by_threshold(LOWER, lower + cross) + loss.sum_by_threshold(UPPER, upper + cross)
        hessian = np.diag(diagonal)
        np.subtract.at(hessian, (loss.threshold_indices, loss.threshold_indices[::-1]), np.array([cross] * 2))
        return hessian

    def compute_curvature(self) -> Curvature:
        mixed = np.empty((2, len(self._codes)))
        np.multiply(self._rows.lower_curvature, self._weights, out=mixed[LOWER])
        np.multiply(self._rows.upper_curvature, self._weights, out=mixed[UPPER])
        return Curvature((mixed[LOWER] + mixed[UPPER])[None, None], mixed[None])


@jit_without_refcount
def _sum_by_code(rows: Interval, codes: Array, weights: Array, gradient: Array, sums: Array) -> None:
    """Fill in each row's `gradient`, and add its ratios, curvatures and cross term to its code's `sums`."""
    for row in range(len(codes)):
        code = np.uint64(codes[row])
        weight = weights[row]
        lower_ratio, upper_ratio = rows.lower_ratio[row], rows.upper_ratio[row]
        gradient[row] = weight * (upper_ratio - lower_ratio)
        sums[code, 0] += weight * lower_ratio
        sums[code, 1] += weight * upper_ratio
        sums[code, 2] += weight * rows.lower_curvature[row]
        sums[code, 3] += weight * rows.upper_curvature[row]
        sums[code, 4] += weight * lower_ratio * upper_ratio


def compute_level_log_probabilities(link: Link, scores: Array, thresholds: Array) -> Array:
    """Return log probabilities of shape (n_rows, n_levels). A level between equal thresholds gets -inf."""
    scores = scores.clip(-OPEN_END / 1e10, OPEN_END / 1e10)
    edges = np.concatenate([[-OPEN_END], thresholds, [OPEN_END]])
    is_possible = edges[1:] > edges[:-1]
    if is_possible.all():
        return link.compute_log_probabilities(edges, scores).T
    log_probabilities = np.full((len(edges) - 1, len(scores)), -np.inf)
    log_probabilities[is_possible] = link.compute_log_probabilities(
        edges[np.append(True, is_possible)], scores
    )
    return log_probabilities.T
