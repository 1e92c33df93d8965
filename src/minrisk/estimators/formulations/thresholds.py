"""Thresholds on one projection z that minimize the training cost.

The cost as a function of a threshold is a step function with many nearly equal local minima, so its exact
minimizer jumps when z changes by the solver's tolerance. The rows are therefore binned and smoothed with a
Gaussian window, and dynamic programming finds the exact minimum of the smoothed cost. The histograms are
sums over blocks, so the rows need not be in memory.
"""

from typing import NamedTuple

import numpy as np

from minrisk.estimators.formulations.training_cost import get_regret_rows
from minrisk.estimators.training import TrainingData
from minrisk.losses.hinge import Regret
from minrisk.runtime.arrays import Array, IndexArray
from minrisk.solvers.blocks import Block

# The bins are uniform in asinh((z - mean) / mean absolute deviation), so that outliers cost no resolution.
BIN_COUNT = 4096
GRID_LIMIT = 8.0
BIN_WIDTH = 2 * GRID_LIMIT / BIN_COUNT
# The window's standard deviation is this times the within-class mean absolute deviation times n ** -0.2.
BANDWIDTH_FACTOR = 1.0
# The window is truncated at this many standard deviations.
WINDOW_RADIUS = 4
# An affine map is the best point of a square grid, which is then refined around that point.
AFFINE_GRID_SIZE = 49
AFFINE_REFINEMENT_COUNT = 5
AFFINE_REFINEMENT_FACTOR = 4
# The range of the first grid, in multiples of the range of the positions.
MIN_AFFINE_DEVIATION = 1e-3
MAX_AFFINE_DEVIATION = 3.0
MAX_AFFINE_OFFSET = 1.5


class ProjectionGrid(NamedTuple):
    """The map between a projection and a fractional bin index."""

    center: float
    scale: float

    def to_bins(self, projections: Array) -> Array:
        transformed = np.arcsinh((projections - self.center) / self.scale)
        return np.clip((transformed + GRID_LIMIT) / BIN_WIDTH, 0, BIN_COUNT - 1)

    def to_projections(self, bins: Array) -> Array:
        return self.center + self.scale * np.sinh(bins * BIN_WIDTH - GRID_LIMIT)


class RegretProfile(NamedTuple):
    """The smoothed training regret of each prediction, on consecutive intervals of the projection."""

    grid: ProjectionGrid
    edges: Array  # shape (n_intervals + 1,)
    regrets: Array  # shape (n_intervals, n_classes)

    def find_thresholds(self) -> Array:
        """Return the K - 1 non-decreasing thresholds with the minimum total regret."""
        return self.edges[find_optimal_splits(self.regrets)]

    def find_affine_map(self, positions: Array) -> tuple[float, float]:
        """Return the scale > 0 and intercept that minimize the regret of rounding `scale * z + intercept`."""
        midpoints = (positions[:-1] + positions[1:]) / 2
        split_regrets = _compute_split_regrets(self.regrets)
        span = float(np.ptp(positions))
        # The coordinates are the logarithm of the mapped deviation, and the mapped mean.
        lower = np.array([np.log(MIN_AFFINE_DEVIATION * span), positions.mean() - MAX_AFFINE_OFFSET * span])
        upper = np.array([np.log(MAX_AFFINE_DEVIATION * span), positions.mean() + MAX_AFFINE_OFFSET * span])
        for _ in range(AFFINE_REFINEMENT_COUNT):
            axes = np.linspace(lower, upper, AFFINE_GRID_SIZE).T
            points = np.reshape(np.meshgrid(*axes), (2, -1))
            inverse_scales = self.grid.scale * np.exp(-points[0])
            thresholds = self.grid.center + (midpoints[:, None] - points[1]) * inverse_scales
            totals = np.zeros(points.shape[1])
            for candidates, regrets in zip(thresholds, split_regrets, strict=True):
                totals += np.interp(candidates, self.edges, regrets)
            best = points[:, totals.argmin()]
            radius = (upper - lower) / (2 * AFFINE_REFINEMENT_FACTOR)
            lower, upper = best - radius, best + radius
        scale = float(np.exp(best[0])) / self.grid.scale
        return scale, float(best[1]) - scale * self.grid.center


def compute_regret_profile(
    training: TrainingData, regret: Regret, weights: Array, min_deviation: float
) -> RegretProfile | None:
    """Return the profile of z = `weights @ x`, or None if z deviates by less than `min_deviation`."""
    mean = training.blocks.sum(_sum_projections, weights)
    grid = ProjectionGrid(mean, training.blocks.sum(_sum_absolute_deviations, weights, mean))
    if grid.scale < min_deviation:
        return None
    class_weights, regrets = training.blocks.sum(_sum_histograms, weights, grid, regret)
    deviation = _compute_within_class_deviation(class_weights)
    bandwidth = BANDWIDTH_FACTOR * deviation * training.target.observation_count**-0.2
    bins, regrets = _smooth_histogram(regrets, max(bandwidth, 1.0))
    # Midpoints put a threshold between separable classes in the middle of the empty interval.
    edges = np.concatenate([bins[:1] - 0.5, (bins[:-1] + bins[1:]) / 2, bins[-1:] + 0.5])
    return RegretProfile(grid, grid.to_projections(edges), regrets)


def find_optimal_splits(costs: Array) -> IndexArray:
    """Return the K - 1 non-decreasing split indices with the minimum total cost.

    `costs[i, k]` is the cost of predicting class k for item i. Class k is predicted for the items from
    `splits[k - 1]` up to, but excluding, `splits[k]`. The time is O(n_items * K).
    """
    item_count, class_count = costs.shape
    # totals[k, i] is the minimum cost of items [0, i) under classes 0 to k, minus their cost under k + 1.
    totals = _compute_split_regrets(costs)
    for k in range(1, class_count - 1):
        totals[k] += np.minimum.accumulate(totals[k - 1])
    splits = np.empty(class_count - 1, np.int64)
    split = item_count
    for k in reversed(range(class_count - 1)):
        split = splits[k] = int(totals[k, : split + 1].argmin())
    return splits


def _compute_split_regrets(costs: Array) -> Array:
    """Return, at `[k, i]`, the cost of items [0, i) under class k minus their cost under class k + 1."""
    totals = np.zeros((costs.shape[1] - 1, len(costs) + 1))
    np.cumsum(-np.diff(costs).T, axis=1, out=totals[:, 1:])
    return totals


def _sum_projections(block: Block, weights: Array) -> float:
    return float(block.weights @ block.design.matmat(weights)[:, 0])


def _sum_absolute_deviations(block: Block, weights: Array, center: float) -> float:
    return float(block.weights @ np.abs(block.design.matmat(weights)[:, 0] - center))


def _sum_histograms(
    block: Block, weights: Array, grid: ProjectionGrid, regret: Regret
) -> tuple[Array, Array]:
    """Return the weight of each class and the regret of each prediction, of shape (BIN_COUNT, n_classes)."""
    class_count = regret.table.shape[1]
    bins = np.rint(grid.to_bins(block.design.matmat(weights)[:, 0])).astype(np.int64)
    cells = bins * class_count + block.codes
    class_weights = np.bincount(cells, block.weights, BIN_COUNT * class_count).reshape(BIN_COUNT, class_count)
    if not regret.per_row:
        return class_weights, class_weights @ regret.table
    regrets = np.zeros((BIN_COUNT, class_count))
    np.add.at(regrets, bins, block.weights[:, None] * regret.table[get_regret_rows(block, regret)])
    return class_weights, regrets


def _compute_within_class_deviation(class_weights: Array) -> float:
    """Return the pooled within-class mean absolute deviation of the bin index."""
    bins = np.arange(BIN_COUNT, dtype=np.float64)
    class_means = bins @ class_weights / class_weights.sum(axis=0)
    return float(np.vdot(class_weights, np.abs(bins[:, None] - class_means)))


def _smooth_histogram(histogram: Array, bandwidth: float) -> tuple[IndexArray, Array]:
    """Convolve each column with a Gaussian window. Return the indices and rows of the nonzero bins."""
    radius = int(WINDOW_RADIUS * bandwidth)
    window = np.exp(-0.5 * (np.arange(-radius, radius + 1) / bandwidth) ** 2)
    first, last = np.flatnonzero(histogram.any(axis=1))[[0, -1]]
    smoothed = np.column_stack([np.convolve(column, window) for column in histogram[first : last + 1].T])
    nonzero = np.flatnonzero(smoothed.any(axis=1))
    return nonzero + (first - radius), smoothed[nonzero]
