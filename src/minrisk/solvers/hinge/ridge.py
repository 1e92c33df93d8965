"""Weighted ridge regression with one factorization for many targets T, of shape (n_rows, n_targets):

minimize  alpha/2 |W|^2 + intercept_alpha/2 |b|^2 + 1/2 sum_i w_i |W x_i + b - T_i|^2
"""

from collections.abc import Iterator
from typing import Protocol

import numpy as np
from numpy.typing import DTypeLike
from scipy.linalg import cho_factor, cho_solve

from minrisk.kernels.gram import GramDesignMatrix
from minrisk.linalg.design import DesignMatrix
from minrisk.runtime.arrays import Array
from minrisk.solvers.blocks import Block, Blocks
from minrisk.solvers.hinge.triangular import factorize_strip, solve_cholesky

# The factor is float32 if each ridge is above this proportion of its diagonal entry, times sqrt(n_rows).
MIN_FLOAT32_RIDGE = 1e-5
MOMENT_CHUNK_ROWS = 2048
# From this size a kernel's factor is stored in strips, which omit most of its zeros.
MIN_STRIPED_ROWS = 6000
STRIP_ROWS = 1024


def estimate_cholesky_bytes(row_count: int, dtype: DTypeLike) -> int:
    """Return the peak memory of a `CholeskySystem` on a kernel, which includes one temporary strip."""
    mean_width = row_count if row_count < MIN_STRIPED_ROWS else (row_count + 3 * STRIP_ROWS) // 2
    return row_count * mean_width * np.dtype(dtype).itemsize


def select_factor_dtype(row_squares: Array, ridges: Array) -> DTypeLike:
    """Return float32 if it is precise enough to factorize a Gram matrix plus `diag(ridges)`, or float64."""
    diagonal = row_squares + ridges
    is_well_conditioned = (ridges / diagonal).min() > MIN_FLOAT32_RIDGE * len(ridges) ** 0.5
    is_in_range = diagonal.min() > 1e-15 and diagonal.max() < 1e15
    return np.float32 if is_well_conditioned and is_in_range else np.float64


class RidgeSolver(Protocol):
    def factorize(self, row_weights: Array, alpha: float, intercept_alpha: float) -> None:
        """Raise LinAlgError if `alpha` is below the rounding error of the matrix."""

    def fit_predict(self, targets: Array) -> Array:
        """Return the fitted values `W x + b`."""

    def compute_coefficients(self) -> tuple[Array, Array]:
        """Return W and b of the last fit."""


class GramSystem(Protocol):
    """The linear system `G + diag(ridges)`, for the Gram matrix G of `rows` or an approximation of it."""

    rows: Array

    def factorize(self, ridges: Array) -> None:
        """Raise LinAlgError if `ridges` are below the rounding error of the matrix."""

    def solve(self, right_hand_sides: Array) -> Array:
        """Return the solution for each row of `right_hand_sides`."""


class CholeskySystem:
    """A `GramSystem` that factorizes the whole matrix."""

    def __init__(self, design: DesignMatrix, rows: Array) -> None:
        self.rows = rows
        self._design = design
        self._row_squares = design.compute_row_squares()[rows]

    def factorize(self, ridges: Array) -> None:
        diagonal = self._row_squares + ridges
        dtype = select_factor_dtype(self._row_squares, ridges)
        self._strips: list[Array] = []  # Frees the old factor before the new matrix is allocated.
        for strip in self._iterate_strips(dtype):
            if dtype is np.float32:
                # This is below the rounding error, and prevents slow subnormal numbers in the factor.
                strip += np.float32(1e-10 * diagonal.min())
            np.fill_diagonal(strip, diagonal[-strip.shape[1] :][: len(strip)])
            factorize_strip(strip, self._strips)
            self._strips.append(strip)

    def solve(self, right_hand_sides: Array) -> Array:
        return solve_cholesky(self._strips, right_hand_sides).astype(np.float64)

    def _iterate_strips(self, dtype: DTypeLike) -> Iterator[Array]:
        design, rows = self._design, self.rows
        if len(rows) < MIN_STRIPED_ROWS or not isinstance(design, GramDesignMatrix):
            yield design.compute_row_products(rows, dtype)
            return
        for start in range(0, len(rows), STRIP_ROWS):
            strip_rows = rows[start : start + STRIP_ROWS]
            strip = np.empty((len(strip_rows), len(rows) - start), dtype)
            design.gram.fill_submatrix(strip_rows, rows[start:], strip)
            yield strip


class DualRidge:
    """Solves `(G + alpha / w) c + b = T` on the rows of `system`, where `W = sum_i c_i x_i`.

    A fit reads only the factorization, and solves for the change from the previous fit.
    `compute_coefficients` recomputes the residual. That is iterative refinement, so a float32 factor reaches
    float64 accuracy.
    """

    def __init__(self, design: DesignMatrix, system: GramSystem, target_count: int) -> None:
        self._design = design
        self._system = system
        self._rows = system.rows
        self.coefficients = np.zeros((target_count, len(self._rows)))
        self.intercepts = np.zeros(target_count)
        self._fitted_values = np.zeros(self.coefficients.shape)

    def factorize(self, row_weights: Array, alpha: float, intercept_alpha: float) -> None:
        self._ridges = alpha / row_weights[self._rows]
        self._intercept_penalty_ratio = intercept_alpha / alpha
        self._system.factorize(self._ridges)
        self._solve_for_ones()

    def fit_predict(self, targets: Array) -> Array:
        """Rows that are not in the system are returned unchanged."""
        row_targets = np.ascontiguousarray(targets.take(self._rows, axis=0).T)
        self.coefficients += self._system.solve(
            row_targets - self._fitted_values - self._ridges * self.coefficients
        )
        intercept_residual = self.coefficients.sum(axis=1) - self._intercept_penalty_ratio * self.intercepts
        intercept_change = intercept_residual / (
            self._solution_for_ones.sum() + self._intercept_penalty_ratio
        )
        self.coefficients -= intercept_change[:, None] * self._solution_for_ones
        self.intercepts += intercept_change
        self._fitted_values = row_targets - self._ridges * self.coefficients
        predictions = targets.copy()
        predictions[self._rows] = self._fitted_values.T
        return predictions

    def compute_coefficients(self) -> tuple[Array, Array]:
        weights = self._design.rmatmat(np.ascontiguousarray(self.coefficients.T), self._rows)
        self._fitted_values = self._design.matmat(weights, self._rows).T + self.intercepts[:, None]
        return weights, self.intercepts.copy()

    def apply_system_update(self, products: Array) -> None:
        """Continue after the system's matrix G has changed, given the new `products = coefficients @ G`."""
        self._fitted_values = products + self.intercepts[:, None]
        self._solve_for_ones()

    def _solve_for_ones(self) -> None:
        self._solution_for_ones = self._system.solve(np.ones((1, len(self._rows))))[0]


class BlockDiagonalRidge:
    """A cheap approximation of `DualRidge` that fits random groups of the rows independently."""

    def __init__(self, design: DesignMatrix, rows: Array, target_count: int, group_count: int) -> None:
        groups = np.array_split(np.random.default_rng(0).permutation(rows), group_count)
        self._solvers = [
            DualRidge(design, CholeskySystem(design, np.sort(group)), target_count) for group in groups
        ]

    def factorize(self, row_weights: Array, alpha: float, intercept_alpha: float) -> None:
        for solver in self._solvers:
            solver.factorize(row_weights, alpha, intercept_alpha)

    def fit_predict(self, targets: Array) -> Array:
        for solver in self._solvers:
            targets = solver.fit_predict(targets)
        return targets

    def compute_coefficients(self) -> tuple[Array, Array]:
        return self._solvers[0].compute_coefficients()


class PrimalRidge:
    """Solves the normal equations, whose last unknown is b."""

    def __init__(self, blocks: Blocks) -> None:
        self._blocks = blocks

    def factorize(self, row_weights: Array, alpha: float, intercept_alpha: float) -> None:
        matrix = self._blocks.sum(compute_second_moments, row_weights)
        matrix += np.diag(np.append(np.full(len(matrix) - 1, alpha), intercept_alpha))
        self._row_weights = row_weights
        self._factor = cho_factor(matrix, overwrite_a=True, check_finite=False)

    def fit_predict(self, targets: Array) -> Array:
        weighted_targets = self._row_weights[:, None] * targets
        products = self._blocks.sum(lambda block: block.design.rmatmat(weighted_targets[block.row_indices]))
        right_hand_sides = np.vstack([products.T, weighted_targets.sum(axis=0)])
        solution = cho_solve(self._factor, right_hand_sides, check_finite=False)
        self._weights = np.array(solution[:-1].T, order=self._blocks.design.weight_layout)
        self._intercepts = solution[-1]
        projections = self._blocks.map(lambda block: block.design.matmat(self._weights))
        return np.vstack(list(projections)) + self._intercepts

    def compute_coefficients(self) -> tuple[Array, Array]:
        return self._weights, self._intercepts


def compute_second_moments(block: Block, row_weights: Array) -> Array:
    """Return the block's `sum_i w_i outer([x_i, 1], [x_i, 1])`. `row_weights` covers all training rows."""
    design = block.design
    root_weights = np.sqrt(row_weights[block.row_indices])
    moments = np.zeros((design.n_columns + 1, design.n_columns + 1))
    for start in range(0, design.n_rows, MOMENT_CHUNK_ROWS):
        rows = np.arange(start, min(start + MOMENT_CHUNK_ROWS, design.n_rows))
        features = design.take(rows)
        dense_features = features if isinstance(features, np.ndarray) else features.toarray()
        augmented = np.column_stack([dense_features, np.ones(len(rows))])
        augmented *= root_weights[rows, None]
        moments += augmented.T @ augmented
    return moments
