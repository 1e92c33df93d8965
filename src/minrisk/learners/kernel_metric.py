"""Learns the metric of a Gaussian process, from its marginal likelihood."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy.linalg as sl

from minrisk.learners.additive import Ramps, build_ramps
from minrisk.learners.feature_layout import FeatureLayout
from minrisk.learners.regression import RegressionData
from minrisk.predictors.additive import AdditiveMap, take_features
from minrisk.predictors.gaussian_process import compute_distances
from minrisk.runtime.arrays import FloatArray, IndexArray

MAX_ROWS = 10_000
MAX_LEVELS = 128
# Adam takes this many steps, each on the exact likelihood of one batch of rows.
STEP_COUNT = 40
BATCH_ROWS = 256
LEARNING_RATE = 0.15
GRADIENT_DECAY = 0.8
SQUARE_DECAY = 0.95
MIN_GRADIENT_SCALE = 0.3
# The precision of the prior on the logarithm of each parameter.
PRIOR_PRECISION = 0.3
# The same two for the entries of the matrix that mixes the coordinates of a full metric.
MIXING_LEARNING_RATE = 0.03
MIXING_PRECISION = 3.0
# These are relative to the variance of the responses.
INITIAL_NOISE = 0.3
MIN_NOISE = 1e-3
# With this many groups, a batch has one row of each, so that it measures what generalizes across them.
MIN_GROUP_COUNT = 64


class KernelMetric(NamedTuple):
    """The coordinates in which the kernel has unit length, and the noise variance over the signal's."""

    embedding: AdditiveMap
    noise_ratio: float


@dataclass
class _Adam:
    """The running means of a gradient and of its square."""

    learning_rate: float
    mean_gradient: FloatArray | float = 0.0
    mean_square: FloatArray | float = 0.0

    def compute_step(self, gradient: FloatArray, square: FloatArray | float, step: int) -> FloatArray:
        """Return the change of the parameters at `step`, from 1. The rate decays in the second half."""
        self.mean_gradient = GRADIENT_DECAY * self.mean_gradient + (1 - GRADIENT_DECAY) * gradient
        self.mean_square = SQUARE_DECAY * self.mean_square + (1 - SQUARE_DECAY) * square
        scale = np.sqrt(self.mean_square / (1 - SQUARE_DECAY**step)) + MIN_GRADIENT_SCALE
        rate = self.learning_rate * min(1, 2 * (1 - step / (STEP_COUNT + 1)))
        return -rate * self.mean_gradient / (1 - GRADIENT_DECAY**step) / scale


def fit_kernel_metric(
    data: RegressionData, layout: FeatureLayout, groups: IndexArray | None, seed: int, *, is_full: bool
) -> KernelMetric:
    """Return the metric that stochastic gradient ascent finds.

    Each column has a length scale, which the levels of a category share. With `is_full`, a matrix then mixes
    the scaled coordinates, so that the kernel can follow combinations of columns.
    """
    ramps = build_ramps(data, layout, MAX_LEVELS)
    if not len(ramps.features):
        raise ValueError("No feature varies, so the kernel is constant.")
    rows = data.sample_rows(MAX_ROWS)
    warp, features = _fit_warp(ramps, data, rows)
    points = warp.transform(data.X[rows])
    columns = np.unique(layout.columns[features], return_inverse=True)[1]
    responses = data.responses[rows] / (np.sqrt(np.square(data.responses[rows]).mean()) or 1.0)
    weights = data.weights[rows] / data.weights[rows].mean()
    units: IndexArray = np.arange(len(rows))
    if groups is not None and len(np.unique(groups[rows])) >= MIN_GROUP_COUNT:
        units = groups[rows]

    column_count = columns.max() + 1
    initial = np.log([*np.full(column_count, column_count**-0.5), 1.0, INITIAL_NOISE])
    parameters = initial.copy()  # the logarithms of each column's factor, of the signal, and of the noise
    identity = np.eye(len(features))
    mixing = identity.copy()
    optimizer = _Adam(LEARNING_RATE)
    mixing_optimizer = _Adam(MIXING_LEARNING_RATE)
    generator = np.random.default_rng(seed)
    for step in range(1, STEP_COUNT + 1):
        shuffled = generator.permutation(len(rows))
        batch = shuffled[np.sort(np.unique(units[shuffled], return_index=True)[1])[:BATCH_ROWS]]
        batch_fraction = len(batch) / len(rows)
        scaled = points[batch] * np.exp(parameters[columns])
        point_gradient, variance_gradient = compute_likelihood_gradient(
            scaled @ mixing, parameters[-2:], responses[batch], weights[batch]
        )
        column_gradient = np.bincount(columns, (point_gradient @ mixing.T * scaled).sum(axis=0))
        gradient = np.append(column_gradient, variance_gradient)
        gradient += PRIOR_PRECISION * batch_fraction * (parameters - initial)
        parameters += optimizer.compute_step(gradient, np.square(gradient), step)
        if is_full:  # The entries share one step size, so that those with a small gradient stay small.
            gradient = scaled.T @ point_gradient + MIXING_PRECISION * batch_fraction * (mixing - identity)
            mixing += mixing_optimizer.compute_step(gradient, np.square(gradient).mean(), step)
    projection = np.exp(parameters[columns])[:, None] * mixing
    signal, noise = np.exp(parameters[-2:])
    embedding = AdditiveMap(*ramps, warp.coef @ projection, warp.intercept @ projection)
    return KernelMetric(embedding, float((noise + MIN_NOISE) / signal))


def compute_likelihood_gradient(
    points: FloatArray, log_variances: FloatArray, responses: FloatArray, weights: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Return the gradients of the negative log marginal likelihood, averaged over the responses.

    They are in `points`, and in `log_variances`, which are those of the signal and of the noise.
    """
    signal, noise = np.exp(log_variances)
    distances = compute_distances(points, points)
    decay = signal * np.exp(-distances)
    kernel = (1 + distances) * decay
    factor = sl.cholesky(kernel + np.diag((noise + MIN_NOISE) / weights), lower=True, check_finite=False)
    triangle = sl.lapack.dpotri(factor, lower=1)[0]
    precision = triangle + np.tril(triangle, -1).T
    dual = precision @ responses
    sensitivity = precision - dual @ dual.T / responses.shape[1]  # twice the gradient in the covariance
    pair_weights = sensitivity * decay
    point_gradient = pair_weights @ points - pair_weights.sum(axis=1)[:, None] * points
    noise_gradient = noise * (sensitivity.diagonal() / weights).sum()
    return point_gradient, np.array([np.vdot(sensitivity, kernel), noise_gradient]) / 2


def _fit_warp(ramps: Ramps, data: RegressionData, rows: IndexArray) -> tuple[AdditiveMap, IndexArray]:
    """Return the map to one centered coordinate for each feature, and those features.

    A number becomes the standardized sum of its standardized value and rank, which shortens a long tail. An
    indicator keeps its unit step, so that a rare level stays near the others.
    """
    features, dimensions = np.unique(ramps.features, return_inverse=True)
    widths = ramps.upper - ramps.lower
    ramp_values = ramps.evaluate(data.X[rows])
    means = ramp_values.mean(axis=0)
    ramp_values -= means
    coef = np.zeros((len(dimensions), len(features)))
    for dimension, column in enumerate(np.sort(take_features(data.X[rows], features).T)):
        terms = np.flatnonzero(dimensions == dimension)
        slopes = 1 / widths[terms]
        if len(terms) > 1:
            knots = np.append(ramps.lower[terms], ramps.upper[terms[-1]])
            ranks = (column.searchsorted(knots) + column.searchsorted(knots, "right")) / (2 * len(column))
            values = ramp_values[:, terms]
            slopes = np.sqrt(12) * np.diff(ranks) / widths[terms] + 1 / values.sum(axis=1).std()
            slopes /= (values @ slopes).std()
        coef[terms, dimension] = slopes
    return AdditiveMap(*ramps, coef, -means @ coef), features
