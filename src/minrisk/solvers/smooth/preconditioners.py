"""Exact and approximate inverses of the Hessian."""

from typing import Protocol

import numpy as np
from scipy.linalg.lapack import dpotrf, dpotrs, dtrtri

from minrisk.losses.softmax import Softmax
from minrisk.runtime.arrays import Array
from minrisk.solvers.problem import Parameters, Problem

# Added to a unit diagonal, so that a matrix with collinear columns has a Cholesky factor.
MIN_DAMPING = 1e-14


class Preconditioner(Protocol):
    def solve(self, gradient: Parameters) -> Parameters:
        """Return about `inverse(Hessian) @ gradient`, in new arrays with the design's weight layout."""


class DampedCholesky:
    """The factorization of `matrix + diag(ridge)`, with damping that is increased until it succeeds.

    `matrix` is positive semi-definite, and only its lower triangle is read.
    """

    def __init__(self, matrix: Array, ridge: Array | float, damping: float = MIN_DAMPING) -> None:
        diagonal = matrix.diagonal() + ridge
        self._scale = 1 / np.sqrt(np.where(diagonal > 0, diagonal, 1))
        damping *= len(matrix) ** 0.5
        failed = True
        while failed and damping < 1e30:
            scaled = matrix * self._scale
            scaled *= self._scale[:, None]
            np.fill_diagonal(scaled, 1 + damping)
            self._factor, failed = dpotrf(scaled.T, lower=False, overwrite_a=True)
            damping *= 100

    def solve(self, vector: Array) -> Array:
        return self._scale * dpotrs(self._factor, self._scale * vector, lower=False)[0]

    def compute_inverse_root(self) -> Array:
        """Return R such that `R @ R.T` is the inverse."""
        return self._scale[:, None] * dtrtri(self._factor, lower=False)[0]


class InterceptPreconditioner:
    """The inverse of the Hessian by the intercepts alone."""

    def __init__(self, problem: Problem[object], hessian: Array) -> None:
        self.hessian = hessian
        self._basis = problem.intercept_basis
        self._factor = DampedCholesky(self._basis.T @ hessian @ self._basis, problem.intercept_alpha)

    def solve(self, gradient: Array) -> Array:
        return self._basis @ self._factor.solve(gradient @ self._basis)


def assemble_lower_hessian(weight_hessian: Array, intercept_hessian: Array, intercept_basis: Array) -> Array:
    """Return the lower triangle of the Hessian by the weights and the coordinates in `intercept_basis`.

    `weight_hessian` is a result of `HessianAccumulator.assemble_matrix`.
    """
    size = weight_hessian.shape[1]
    matrix = np.zeros((size + intercept_basis.shape[1],) * 2)
    matrix[:size, :size] = weight_hessian[:size]
    unit_count = np.count_nonzero(intercept_basis.diagonal() == 1)
    is_identity = np.count_nonzero(intercept_basis) == unit_count == len(intercept_basis)
    if is_identity:
        matrix[size:, :size] = weight_hessian[size:]
        matrix[size:, size:] = intercept_hessian
    else:
        matrix[size:, :size] = intercept_basis.T @ weight_hessian[size:]
        matrix[size:, size:] = intercept_basis.T @ intercept_hessian @ intercept_basis
    return matrix


class ExactPreconditioner:
    """The inverse of the full Hessian."""

    def __init__(self, problem: Problem[object], weight_hessian: Array, intercept_hessian: Array) -> None:
        self._basis = problem.intercept_basis
        self._layout = problem.blocks.design.weight_layout
        sizes = weight_hessian.shape[1], self._basis.shape[1]
        ridge = np.repeat([problem.alpha, problem.intercept_alpha], sizes)
        hessian = assemble_lower_hessian(weight_hessian, intercept_hessian, self._basis)
        self._factor = DampedCholesky(hessian, ridge)

    def solve(self, gradient: Parameters) -> Parameters:
        size = gradient.weights.size
        vector = np.concatenate([gradient.weights.ravel(), gradient.intercepts @ self._basis])
        step = self._factor.solve(vector)
        weights = np.asarray(step[:size].reshape(gradient.weights.shape), order=self._layout)
        return Parameters(weights, self._basis @ step[size:])


def supports_block_diagonal(problem: Problem[object]) -> bool:
    """Return whether `problem` is a softmax with one free weight vector for each of 3 or more classes."""
    basis = problem.basis
    if not (isinstance(problem.loss, Softmax) and basis.shape[1] == len(basis) - 1 > 1):
        return False
    return bool(np.abs(basis.T.dot(basis) - np.eye(basis.shape[1])).max() < 1e-8)


class BlockDiagonalPreconditioner:
    """The inverse of a softmax Hessian without the terms between classes. It overwrites `class_hessians`."""

    def __init__(self, problem: Problem[object], class_hessians: Array) -> None:
        self._problem = problem
        ridge = np.append(np.full(class_hessians.shape[1] - 1, problem.alpha), problem.intercept_alpha)
        for matrix in class_hessians:
            root = DampedCholesky(matrix, ridge, damping=1e-9).compute_inverse_root()
            np.dot(root, root.T, out=matrix)
        self._inverses = class_hessians

    def solve(self, gradient: Parameters) -> Parameters:
        basis = self._problem.basis
        class_gradients = np.column_stack([basis @ gradient.weights, gradient.intercepts])
        steps = (self._inverses @ class_gradients[:, :, None])[:, :, 0]
        return Parameters(basis.T @ steps[:, :-1], self._problem.project_intercepts(steps[:, -1]))


class DiagonalPreconditioner:
    """The inverse Hessian if all rows had the mean curvature, and projections and columns were uncorrelated.

    `mean` is the mean row, of shape (1, n_columns), or None if the columns are centered.
    """

    def __init__(
        self,
        problem: Problem[object],
        mean: Array | None,
        variances: Array,
        intercepts: InterceptPreconditioner,
    ) -> None:
        self._design = problem.blocks.design
        self._mean = mean
        self._intercepts = intercepts
        self._coupling = intercepts.hessian @ problem.basis
        curvatures = (problem.basis * self._coupling).sum(axis=0)
        diagonal = self._multiply_outer(curvatures.clip(1e-12 * curvatures.max()), variances[None])
        if problem.alpha:
            diagonal += problem.alpha
        else:
            diagonal[diagonal <= 0] += 1
        self._inverse = np.reciprocal(diagonal, out=diagonal)

    def solve(self, gradient: Parameters) -> Parameters:
        intercepts = self._intercepts.solve(gradient.intercepts)
        if self._mean is None:
            weights = np.multiply(gradient.weights, self._inverse, order=self._design.weight_layout)
            return Parameters(weights, intercepts)
        # Block elimination of the intercepts centers the columns implicitly.
        weights = self._multiply_outer(-intercepts @ self._coupling, self._mean)
        weights += gradient.weights
        weights *= self._inverse
        if self._design.explicit:
            mean_projections = weights @ self._mean[0]
        else:
            mean_projections = np.array([self._design.inner(row[None], self._mean) for row in weights])
        intercepts = self._intercepts.solve(gradient.intercepts - self._coupling @ mean_projections)
        return Parameters(weights, intercepts)

    def _multiply_outer(self, factors: Array, row: Array) -> Array:
        """Return the outer product in the design's weight layout. `row` has shape (1, n_columns)."""
        if self._design.weight_layout == "C":
            return factors[:, None] * row
        return np.dot(row.T, factors[None]).T
