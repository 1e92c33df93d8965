"""Selection of the preconditioner. A better one is built when its estimated saving exceeds its cost."""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from minrisk.losses.smooth import SmoothLoss
from minrisk.losses.softmax import Softmax
from minrisk.runtime.arrays import Array
from minrisk.solvers.blocks import Block
from minrisk.solvers.problem import Parameters, Problem
from minrisk.solvers.settings import SolverSettings
from minrisk.solvers.smooth.evaluation import Derivatives, LossSums, compute_class_hessians, sum_columns
from minrisk.solvers.smooth.landmarks import LandmarkPreconditioner
from minrisk.solvers.smooth.line_search import Iterate
from minrisk.solvers.smooth.preconditioners import (
    BlockDiagonalPreconditioner,
    DiagonalPreconditioner,
    ExactPreconditioner,
    InterceptPreconditioner,
    Preconditioner,
    supports_block_diagonal,
)

# The order of the largest matrix to factorize: 100 MB, and well under a second.
MAX_MATRIX_SIZE = 3500
# Approximate nanoseconds per multiply-add, per output of the loss and per call. Only their ratios matter.
BLAS_COST = 0.06
LOOP_COST = 0.6
OUTPUT_COST = 4.0
CALL_COST = 8000.0
# A Hessian that costs up to this many gradients is evaluated at the first iterate and in trial steps.
MAX_CHEAP_HESSIAN_COST = 3
# The cost of a `LandmarkPreconditioner`, in gradients.
LANDMARK_COST = 12
# The L-BFGS history has at most this many entries, unless it would fall below its minimum size.
MAX_HISTORY_ENTRIES = 2**25
MIN_HISTORY_SIZE = 5
MAX_HISTORY_SIZE = 30


class CostEstimates(NamedTuple):
    """Times relative to one gradient. Infinity means that the method does not apply or exceeds memory."""

    hessian: float
    approximation: float  # a block-diagonal or landmark preconditioner
    secant_pair: float


class HessianUpdatePolicy:
    """Holds the current preconditioner, and selects the derivatives that each iteration evaluates."""

    def __init__(self, problem: Problem[SmoothLoss], settings: SolverSettings) -> None:
        self.preconditioner: Preconditioner | None = None
        self.hessian_sums: LossSums | None = None  # from the last evaluation of the Hessian
        self._problem = problem
        self._costs = _estimate_costs(problem)
        if settings.solver == "newton" and self.supports_hessian:
            self._costs = self._costs._replace(hessian=0.0)
        self._target_decrement = settings.tol / 100  # about the relative decrement that closes the gap
        self._log_decrements: list[float] = []
        self._intercept_hessian = np.zeros(0)
        self._iteration_count = 0
        self._iterations_since_hessian = 0
        is_approximation_cheap = self._costs.approximation <= 3 * MAX_CHEAP_HESSIAN_COST
        self._next_approximation_iteration = 0.0 if is_approximation_cheap else self._costs.approximation

    @property
    def supports_hessian(self) -> bool:
        return self._costs.hessian < math.inf

    @property
    def is_hessian_cheap(self) -> bool:
        return self._costs.hessian <= MAX_CHEAP_HESSIAN_COST

    @property
    def is_exact(self) -> bool:
        """Whether the preconditioner is the inverse of a full Hessian, which may be outdated."""
        return isinstance(self.preconditioner, ExactPreconditioner)

    @property
    def hessian_age(self) -> float:
        """The number of iterations since the last full Hessian, or infinity if there was none."""
        return self._iterations_since_hessian if self.is_exact else math.inf

    @property
    def initial_derivatives(self) -> Derivatives:
        return Derivatives.HESSIAN if self.is_hessian_cheap else Derivatives.INTERCEPT_HESSIAN

    @property
    def history_size(self) -> int:
        """The number of secant pairs that cost a tenth of a gradient, within the size limits."""
        weight_count = self._problem.basis.shape[1] * max(self._problem.blocks.design.n_columns, 1)
        size = min(0.1 / self._costs.secant_pair, MAX_HISTORY_ENTRIES / (2 * weight_count), MAX_HISTORY_SIZE)
        return int(max(size, MIN_HISTORY_SIZE))

    @cached_property
    def mean_squared_norm(self) -> float:
        """The weighted mean of the squared row norms."""
        return self._problem.blocks.design.sum_column_squares(self._column_squares)

    def select_derivatives(self, decrement: float, objective: float) -> Derivatives:
        """Record the Newton `decrement`, and return the derivatives to evaluate at the next iterate."""
        self._log_decrements.append(math.log(max(decrement, 1e-300)))
        cost = self._costs.hessian
        min_interval = cost if isinstance(self.preconditioner, BlockDiagonalPreconditioner) else cost / 3
        is_due = self._iterations_since_hessian + 1 >= min_interval
        if not cost or (is_due and self._estimate_remaining_iterations(decrement, objective) > cost + 3):
            return Derivatives.HESSIAN
        # The diagonal preconditioner is updated at exponentially growing intervals.
        is_power_of_two = (self._iteration_count + 1).bit_count() == 1
        if is_power_of_two and isinstance(self.preconditioner, DiagonalPreconditioner):
            return Derivatives.INTERCEPT_HESSIAN
        return Derivatives.GRADIENT

    def update(self, iterate: Iterate) -> None:
        """Replace the preconditioner if `iterate` has the derivatives for a better one, or one is due."""
        has_intercept_hessian = iterate.derivatives >= Derivatives.INTERCEPT_HESSIAN
        if has_intercept_hessian:
            self._intercept_hessian = iterate.sums.intercept_hessian
        self._iterations_since_hessian += 1
        if iterate.derivatives == Derivatives.HESSIAN:
            self.set_hessian(iterate.sums)
        elif self._iteration_count + 1 > self._next_approximation_iteration and not self.is_exact:
            self.preconditioner = self._make_approximation(iterate.point)
            self._next_approximation_iteration = 1.5 * self._iteration_count + self._costs.approximation
        elif has_intercept_hessian and isinstance(self.preconditioner, DiagonalPreconditioner | None):
            self.preconditioner = self._make_diagonal_preconditioner()
        self._iteration_count += 1

    def set_hessian(self, sums: LossSums) -> None:
        """Factorize the full Hessian in `sums`."""
        self.preconditioner = ExactPreconditioner(self._problem, sums.weight_hessian, sums.intercept_hessian)
        self.hessian_sums = sums
        self._intercept_hessian = sums.intercept_hessian
        self._iterations_since_hessian = 0

    def make_intercept_preconditioner(self) -> InterceptPreconditioner:
        return InterceptPreconditioner(self._problem, self._intercept_hessian)

    def _estimate_remaining_iterations(self, decrement: float, objective: float) -> float:
        """Extrapolate the recent rate of convergence to the target decrement."""
        history = self._log_decrements
        window = min(self._iterations_since_hessian + 1, len(history) - 1, 6)
        rate = (history[-1 - window] - history[-1]) / window if window else 0.0
        if self.hessian_age == 0 and decrement < 1e-3 * objective:  # Convergence is now quadratic.
            rate = max(rate, -math.log(max(decrement / objective, 1e-300)) / 2)
        return (history[-1] - math.log(self._target_decrement * objective)) / max(rate, 1e-3)

    def _make_approximation(self, point: Parameters) -> Preconditioner:
        problem = self._problem
        if not problem.blocks.design.explicit:
            return LandmarkPreconditioner(problem, point, seed=self._iteration_count)
        assert isinstance(problem.loss, Softmax)
        class_hessians = problem.blocks.sum(compute_class_hessians, problem.loss, point)
        return BlockDiagonalPreconditioner(problem, class_hessians)

    def _make_diagonal_preconditioner(self) -> DiagonalPreconditioner:
        squares = self._column_squares
        intercepts = self.make_intercept_preconditioner()
        if not self._problem.blocks.design.explicit:
            return DiagonalPreconditioner(self._problem, self._mean_row, squares, intercepts)
        squared_means = self._mean_row[0] ** 2
        mean = self._mean_row if (squared_means > 1e-6 * squares).any() else None
        variances = np.maximum(squares - squared_means, 1e-8 * squares)
        return DiagonalPreconditioner(self._problem, mean, variances, intercepts)

    @cached_property
    def _column_squares(self) -> Array:
        return self._problem.blocks.sum(Block.get_column_squares)

    @cached_property
    def _mean_row(self) -> Array:
        return self._problem.blocks.sum(sum_columns)


def _estimate_costs(problem: Problem[SmoothLoss]) -> CostEstimates:
    design = problem.blocks.design
    row_count = problem.blocks.n_rows
    output_count, projection_count = problem.basis.shape
    weight_count = projection_count * design.n_columns
    row_size = design.n_entries / design.n_rows
    outputs_per_row = problem.loss.outputs_per_row
    is_dense = design.weight_layout == "C"
    product_cost = BLAS_COST if is_dense else LOOP_COST

    pair_cost = CALL_COST + weight_count * LOOP_COST
    row_cost = row_size * (LOOP_COST + 2 * projection_count * product_cost)
    gradient_cost = row_count * (row_cost + OUTPUT_COST * (outputs_per_row + 2)) + 20 * pair_cost
    if not design.explicit:
        return CostEstimates(
            math.inf, LANDMARK_COST if problem.alpha else math.inf, pair_cost / gradient_cost
        )

    gram_cost = row_count * row_size * (row_size + 4) * product_cost / (2 if is_dense else 1)
    hessian_cost = math.inf
    if weight_count + output_count <= MAX_MATRIX_SIZE:
        hessian_cost = gram_cost * projection_count * (projection_count + 1) / 2
        hessian_cost += (
            row_count * projection_count * outputs_per_row * (row_size * product_cost + 6 * LOOP_COST)
        )
        hessian_cost += _estimate_cholesky_cost(weight_count + output_count)
    block_diagonal_cost = math.inf
    fits_memory = output_count * design.n_columns**2 <= MAX_MATRIX_SIZE**2
    if is_dense and fits_memory and supports_block_diagonal(problem):
        class_cost = gram_cost + _estimate_cholesky_cost(design.n_columns)
        block_diagonal_cost = gradient_cost + output_count * class_cost
    return CostEstimates(*(cost / gradient_cost for cost in (hessian_cost, block_diagonal_cost, pair_cost)))


def _estimate_cholesky_cost(size: int) -> float:
    return size**3 * BLAS_COST / 6 + size**2 * 10 * LOOP_COST + 4 * CALL_COST
