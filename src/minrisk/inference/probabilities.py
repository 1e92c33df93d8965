"""The level probabilities of a fitted likelihood model, and their derivatives by its parameters."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np
import scipy.sparse as sp
from scipy import special

from minrisk.inference.design import Design
from minrisk.losses.links import OPEN_END, Link
from minrisk.runtime.arrays import Array, Matrix

# The number of entries in a working array.
TILE_ENTRIES = 2**18
# The integral over a new group's intercept spans this many standard deviations on each side.
INTEGRATION_RADIUS = 6.5
MAX_INTEGRATION_NODES = 1001
MAX_LOG_SCALE = 25.0


class ProbabilityModel(Protocol):
    @property
    def level_count(self) -> int: ...

    @property
    def row_entries(self) -> int:
        """The size of one row's working arrays in a weighted `linearize`."""

    def compute_log_probabilities(self, design: Design) -> Array:
        """Return an array of shape (n_samples, n_levels)."""

    def linearize(self, design: Design, weights: Array | None) -> tuple[Array, Array]:
        """Return the probabilities, and their Jacobian of shape (n_samples, n_levels, n_parameters).

        With `weights`, both are weighted sums over the rows, and their first axis has length 1.
        """


def iterate_tiles(row_count: int, row_entries: int) -> Iterator[slice]:
    size = max(TILE_ENTRIES // row_entries, 1)
    return (slice(start, start + size) for start in range(0, row_count, size))


@dataclass(frozen=True, eq=False)
class CumulativeProbabilities:
    """P(level <= k) = F((thresholds[0, k] + nominal @ thresholds[1:, k] - score) / exp(log scale)).

    The parameters are `location`, `thresholds` row by row, `scale` and `deviations`. A known group adds its
    conditional mode to the score, and a new group is integrated out.
    """

    link: Link
    location: Array
    thresholds: Array  # (1 + n_nominal_columns, n_levels - 1)
    scale: Array = field(default_factory=lambda: np.zeros(0))
    deviations: Array = field(default_factory=lambda: np.zeros(0))  # of the random intercepts
    modes: list[Array] = field(default_factory=list)

    @property
    def level_count(self) -> int:
        return self.thresholds.shape[1] + 1

    @property
    def row_entries(self) -> int:
        return 4 * self.level_count

    def find_crossing_rows(self, design: Design) -> Array:
        """Return a mask of the rows whose thresholds are out of order."""
        is_crossing = np.zeros(len(design), dtype=bool)
        if len(self.thresholds) > 1:
            for tile in iterate_tiles(len(design), self.level_count):
                is_crossing[tile] = (np.diff(self._compute_thresholds(design.nominal[tile])) < 0).any(axis=1)
        return is_crossing

    def compute_log_probabilities(self, design: Design) -> Array:
        """Return an array of shape (n_samples, n_levels). Thresholds that cross are sorted first."""
        scores, inverse_scales, deviations = self._compute_predictors(design)
        edges = np.sort(self._compute_thresholds(design.nominal)) * inverse_scales[:, None]
        edges = np.pad(edges, ((0, 0), (1, 1)), constant_values=(-OPEN_END, OPEN_END))
        is_empty = edges[:, 1:] <= edges[:, :-1]
        bounds = np.array([np.where(is_empty, -OPEN_END, edges[:, :-1]).ravel(), edges[:, 1:].ravel()])
        cells = np.arange(is_empty.size)
        logs = np.full(is_empty.size, -np.inf)
        for node, weight in build_normal_quadrature(deviations * inverse_scales):
            shifts = ((scores + node * deviations) * inverse_scales).clip(-OPEN_END / 1e10, OPEN_END / 1e10)
            losses = self.link.evaluate_interval(bounds, cells, shifts.repeat(self.level_count)).loss
            logs = math.log(weight) - losses if weight == 1 else np.logaddexp(logs, math.log(weight) - losses)
        return np.where(is_empty, -np.inf, logs.reshape(is_empty.shape))

    def linearize(self, design: Design, weights: Array | None) -> tuple[Array, Array]:
        scores, inverse_scales, deviations = self._compute_predictors(design)
        margins = np.asfortranarray(self._compute_thresholds(design.nominal)) - scores[:, None]
        cdf, by_threshold, by_log_scale, by_deviation = (np.zeros_like(margins) for _ in range(4))
        for node, weight in build_normal_quadrature(deviations * inverse_scales):
            standardized = (margins - node * deviations[:, None]) * inverse_scales[:, None]
            density = weight * self.link.compute_density(standardized)[0]
            cdf += weight * self.link.cdf(standardized)
            by_threshold += density
            by_log_scale -= density * standardized
            by_deviation -= density * node
        by_threshold *= inverse_scales[:, None]
        by_deviation *= inverse_scales[:, None]

        by_nominal = _multiply_rows(by_threshold, _prepend_ones(design.nominal), weights)
        by_own_threshold = by_nominal[..., None] * np.eye(self.level_count - 1)[:, None]
        deviation_gradients = (
            self._select_new_deviations(design) / np.where(deviations, deviations, 1)[:, None]
        )
        blocks = [
            _multiply_rows(-by_threshold, design.location, weights),
            by_own_threshold.reshape(*by_nominal.shape[:2], -1),
            _multiply_rows(by_log_scale, design.scale, weights),
            _multiply_rows(by_deviation, deviation_gradients, weights),
        ]
        probabilities = np.diff(cdf, prepend=0, append=1)
        jacobian = np.diff(np.concatenate(blocks, axis=2), axis=1, prepend=0, append=0)
        return probabilities if weights is None else weights[None] @ probabilities, jacobian

    def _compute_thresholds(self, nominal: Matrix) -> Array:
        return self.thresholds[0] + nominal @ self.thresholds[1:]

    def _select_new_deviations(self, design: Design) -> Array:
        """Return each random intercept's standard deviation where the row's group is new, and otherwise 0."""
        is_new = np.reshape(design.groups, (len(self.deviations), len(design))).T < 0
        return is_new * self.deviations

    def _compute_predictors(self, design: Design) -> tuple[Array, Array, Array]:
        """Return the location scores, the inverse scales and the deviations of the unknown intercepts."""
        scores = design.location @ self.location + design.offset
        for modes, codes in zip(self.modes, design.groups, strict=True):
            scores += np.where(codes < 0, 0, modes[codes])
        inverse_scales = np.exp(-(design.scale @ self.scale).clip(-MAX_LOG_SCALE, MAX_LOG_SCALE))
        return scores, inverse_scales, np.linalg.norm(self._select_new_deviations(design), axis=1)


@dataclass(frozen=True, eq=False)
class MultinomialProbabilities:
    """The softmax of `coefficients @ x + intercepts`, after a score of 0 for the first level.

    The parameters are `coefficients` row by row, and then `intercepts`.
    """

    coefficients: Array  # (n_levels - 1, n_columns)
    intercepts: Array

    @property
    def level_count(self) -> int:
        return len(self.intercepts) + 1

    @property
    def row_entries(self) -> int:
        return self.level_count**2

    def compute_log_probabilities(self, design: Design) -> Array:
        scores = np.zeros((self.level_count, len(design)))  # NumPy is fastest along a long last axis.
        scores[1:] = self.coefficients @ design.location.T + self.intercepts[:, None]
        return special.log_softmax(scores, axis=0).T

    def linearize(self, design: Design, weights: Array | None) -> tuple[Array, Array]:
        probabilities = np.exp(self.compute_log_probabilities(design))
        by_score = probabilities.T[:, None] * (np.eye(self.level_count)[:, 1:, None] - probabilities.T[1:])
        by_score = by_score.reshape(-1, len(design)).T
        blocks = [_multiply_rows(by_score, X, weights) for X in (design.location, np.ones((len(design), 1)))]
        jacobian = np.concatenate(
            [block.reshape(len(block), self.level_count, -1) for block in blocks], axis=2
        )
        return probabilities if weights is None else weights[None] @ probabilities, jacobian


def _multiply_rows(factors: Array, X: Matrix, weights: Array | None) -> Array:
    """Return the outer product of each row of `factors` and `X`, or the weighted sum of those products."""
    if weights is not None:
        return (np.multiply(factors.T, weights, order="C") @ X)[None]
    return factors[:, :, None] * _convert_to_dense(X)[:, None]


def _convert_to_dense(X: Matrix) -> Array:
    return X if isinstance(X, np.ndarray) else X.toarray()


def _prepend_ones(X: Matrix) -> Matrix:
    return sp.hstack([sp.csr_array(np.ones((X.shape[0], 1))), X], format="csr")


def build_normal_quadrature(deviations: Array) -> list[tuple[float, float]]:
    """Return the nodes and weights of a trapezoid rule for the standard normal distribution.

    The nodes lie closer as `deviations` grow, so that the error stays below about 1e-7 for every link.
    """
    largest = float(deviations.max(initial=0))
    if not largest:
        return [(0.0, 1.0)]
    spacing = min(0.35 / largest, 0.5)
    count = min(2 * math.ceil(INTEGRATION_RADIUS / spacing) + 1, MAX_INTEGRATION_NODES)
    nodes = np.linspace(-INTEGRATION_RADIUS, INTEGRATION_RADIUS, count)
    return list(zip(nodes.tolist(), special.softmax(-np.square(nodes) / 2).tolist(), strict=True))
