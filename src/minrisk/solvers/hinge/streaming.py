"""ADMM on an exact kernel, without factorizing or storing the Gram matrix.

The ridge regressions use a `GramSurrogate`. After every few iterations, one streaming pass multiplies the
Gram matrix by the change in the duals. The product corrects the fitted values and updates the surrogate, so
this is a proximal quasi-Newton method on the dual, whose fixed point is the optimum for the exact kernel.

Costs are in multiply-adds of a compiled loop.
"""

import math
from contextlib import suppress

import numpy as np
from numpy.typing import DTypeLike

from minrisk.kernels.gram import Gram, GramDesignMatrix
from minrisk.runtime.arrays import Array
from minrisk.solvers.blocks import Blocks
from minrisk.solvers.convergence import ConvergenceMonitor
from minrisk.solvers.hinge.block import HingeBlock, evaluate_objective
from minrisk.solvers.hinge.certificate import certify_lower_bound, evaluate_penalty_conjugate
from minrisk.solvers.hinge.problem import HingeProblem
from minrisk.solvers.hinge.ridge import DualRidge, estimate_cholesky_bytes, select_factor_dtype
from minrisk.solvers.hinge.splitting import MAX_STALLED_ITERATIONS, Splitting, estimate_remaining_iterations
from minrisk.solvers.hinge.surrogate import (
    BLOCK_SIZE,
    GramSurrogate,
    estimate_surrogate_bytes,
    find_max_surrogate_rank,
)
from minrisk.solvers.problem import Parameters, SolverStatus

# On fewer rows, a Cholesky factorization of the whole matrix is faster.
MIN_STREAMED_ROWS = 6000
# The initial rank is this multiple of sqrt(n_rows), within this proportion of `kernel_memory`.
RANK_PER_ROOT_ROW = 8
INITIAL_MEMORY_PROPORTION = 0.25
# A smaller rank may exceed that proportion.
MIN_INITIAL_RANK = 256
INITIAL_ITERATIONS = 10
# Between these limits, the iterations between two passes cost about as much as a pass.
MIN_ITERATIONS_PER_PASS = 6
MAX_ITERATIONS_PER_PASS = 10
# The remaining work is extrapolated only after this many passes with one surrogate.
MIN_OBSERVED_PASSES = 5
# BLAS performs this many float32 multiply-adds in the time of one of a compiled loop.
FLOAT32_BLAS_SPEEDUP = 16
# The cost per entry of the Gram matrix of the iterations with its Cholesky factor, and of its products.
CHOLESKY_ITERATION_COST = 60
CHOLESKY_PASS_COUNT = 7
# The rank doubles if the remaining passes would cost this multiple of the new factorization.
RANK_INCREASE_RATIO = 12
# Likewise, rho is updated at this multiple.
RHO_UPDATE_RATIO = 10
# A factor that takes over this proportion of `kernel_memory` must save this multiple of its cost.
LARGE_FACTOR_PROPORTION = 1 / 3
LARGE_FACTOR_MIN_GAIN = 3
# The primal point moves toward each pass's point by the best of these steps, which averages their errors.
PRIMAL_STEPS = (1.0, 0.7, 0.4, 0.2)
# Up to this cost, computing an entry in every pass takes about as long as caching it.
MAX_UNCACHED_ENTRY_COST = 16


def limit_row_cache(gram: Gram) -> None:
    """Disable the cache of a large Gram matrix whose entries are cheap."""
    if gram.size >= MIN_STREAMED_ROWS and gram.entry_cost <= MAX_UNCACHED_ENTRY_COST:
        gram.reserve_memory(gram.memory_bytes)


def solve_by_streaming(
    problem: HingeProblem, monitor: ConvergenceMonitor, blocks: Blocks[HingeBlock], splitting: Splitting
) -> None:
    """Iterate until the fit terminates, or until a Cholesky factor that fits in memory would be faster."""
    design = problem.blocks.design
    assert isinstance(design, GramDesignMatrix)
    gram = design.gram
    row_count = len(splitting.rows)
    dtype = select_factor_dtype(gram.diagonal[splitting.rows], splitting.compute_ridges())
    cholesky_bytes = estimate_cholesky_bytes(row_count, dtype)
    cholesky_fits = cholesky_bytes <= gram.memory_bytes
    if cholesky_fits and row_count < MIN_STREAMED_ROWS:
        gram.reserve_memory(cholesky_bytes)
        if gram.capacity == gram.size:  # Each certificate multiplies by the whole matrix.
            gram.load_all_rows()
        return
    max_rank = find_max_surrogate_rank(row_count, gram.memory_bytes, dtype)
    initial_max_rank = find_max_surrogate_rank(
        row_count, INITIAL_MEMORY_PROPORTION * gram.memory_bytes, dtype
    )
    rank = min(
        int(RANK_PER_ROOT_ROW * math.sqrt(row_count)), max(initial_max_rank, MIN_INITIAL_RANK), max_rank
    )
    # A factorization fails if alpha is below the rounding error of the matrix.
    with suppress(np.linalg.LinAlgError):
        while not monitor.status:
            if cholesky_fits:
                next_bytes = cholesky_bytes
                max_cost = _estimate_cholesky_cost(design, row_count, dtype)
            else:
                next_bytes = estimate_surrogate_bytes(row_count, 2 * rank, dtype)
                max_cost = RANK_INCREASE_RATIO * _estimate_blas_cost(row_count * (2 * rank) ** 2, dtype)
            if next_bytes > gram.memory_bytes:
                max_cost = math.inf
            elif next_bytes > LARGE_FACTOR_PROPORTION * gram.memory_bytes:
                max_cost *= LARGE_FACTOR_MIN_GAIN
            gram.reserve_memory(estimate_surrogate_bytes(row_count, rank, dtype))
            _StreamingSolver(problem, blocks, splitting, rank, dtype).run(monitor, max_cost)
            if cholesky_fits:
                break
            rank *= 2
    if cholesky_fits and not monitor.status:
        gram.reserve_memory(cholesky_bytes)
    else:
        monitor.terminate(monitor.status or SolverStatus.STALLED)


def _estimate_blas_cost(multiply_add_count: float, dtype: DTypeLike) -> float:
    return multiply_add_count * np.dtype(dtype).itemsize / 4 / FLOAT32_BLAS_SPEEDUP


def _estimate_entry_cost(design: GramDesignMatrix, vector_count: int) -> float:
    """Return the cost per entry of a product with the Gram matrix."""
    gram = design.gram
    return (1 if gram.capacity == gram.size else gram.entry_cost) + vector_count / 2


def _estimate_cholesky_cost(design: GramDesignMatrix, row_count: int, dtype: DTypeLike) -> float:
    """Return the cost of finishing with the Cholesky factor of the whole matrix."""
    entry_cost = CHOLESKY_ITERATION_COST + CHOLESKY_PASS_COUNT * _estimate_entry_cost(design, 1)
    return 2 * _estimate_blas_cost(row_count**3 / 6, dtype) + entry_cost * row_count**2


class _StreamingSolver:
    """Holds a surrogate, and the weights that the duals of the last pass define, with their exact values."""

    def __init__(
        self,
        problem: HingeProblem,
        blocks: Blocks[HingeBlock],
        splitting: Splitting,
        rank: int,
        dtype: DTypeLike,
    ) -> None:
        design = problem.blocks.design
        assert isinstance(design, GramDesignMatrix)
        self._problem = problem
        self._design = design
        self._blocks = blocks
        self._splitting = splitting
        self._vector_count = problem.basis.shape[1]
        self._surrogate = GramSurrogate(design.gram, splitting.rows, rank, dtype)
        self._ridge = DualRidge(design, self._surrogate, self._vector_count)
        entries_per_row = len(self._surrogate.landmark_rows) + 2 * BLOCK_SIZE
        self._factorization_cost = _estimate_blas_cost(design.n_rows * entries_per_row**2 / 2, dtype)
        self._iteration_cost = design.n_rows * entries_per_row * (1 + self._vector_count / 3)
        self._pass_cost = 0.0
        # The weights are in the units of the ridge regression.
        self._dual_weights = design.zeros(self._vector_count)
        # The primal point is a sum of weights with exact values, and of a correction on the landmarks.
        self._exact_part = problem.make_zero_parameters()
        self._correction = problem.make_zero_parameters()

    def run(self, monitor: ConvergenceMonitor, max_cost: float) -> None:
        """Iterate until the fit terminates, or until the remaining work is estimated above `max_cost`."""
        with self._splitting.use_ridge(self._ridge):
            self._iterate(monitor, max_cost)

    def _iterate(self, monitor: ConvergenceMonitor, max_cost: float) -> None:
        splitting = self._splitting
        if splitting.duals.any():  # This makes the surrogate exact at the initial duals.
            self._correct_ridge(splitting.compute_minorant_terms()[1])
        iteration_count = next_rho_update = splitting.run_iterations(monitor, INITIAL_ITERATIONS, monitor.gap)
        pass_count = last_improvement = 0
        min_gap = math.inf
        lower_bound = 0.0
        while True:
            objective, bound = self._run_pass()
            pass_count += 1
            lower_bound = max(lower_bound, bound)
            gap = 1 - bound / objective if objective > 0 else 0.0
            if gap < 0.99 * min_gap:
                min_gap = gap
                last_improvement = iteration_count
            elif iteration_count > last_improvement + MAX_STALLED_ITERATIONS:
                monitor.terminate(SolverStatus.STALLED)
            if gap <= monitor.settings.tol or monitor.status:
                self._certify(monitor)
                if monitor.status:
                    return
                gap = monitor.gap
            gap = min(gap, 1 - lower_bound / objective)
            cost_ratio = self._pass_cost / self._iteration_cost
            interval = int(np.clip(cost_ratio, MIN_ITERATIONS_PER_PASS, MAX_ITERATIONS_PER_PASS))
            remaining = estimate_remaining_iterations(gap, monitor.settings.tol, iteration_count)
            # Each pass also updates the surrogate, which costs about half as much as the iterations.
            remaining_cost = remaining * (1.5 * self._iteration_cost + self._pass_cost / interval)
            if pass_count >= MIN_OBSERVED_PASSES and remaining_cost > max_cost:
                self._certify(monitor)
                return
            if (
                iteration_count >= next_rho_update
                and remaining_cost > RHO_UPDATE_RATIO * self._factorization_cost
            ):
                next_rho_update = 4 * iteration_count
                splitting.update_rho()
            iteration_count += splitting.run_iterations(monitor, interval, gap)

    def _run_pass(self) -> tuple[float, float]:
        """Correct the ridge solver at the current duals. Return estimates of the objective and its bound."""
        problem, splitting = self._problem, self._splitting
        splitting.store_duals()
        constant, output_gradients = splitting.compute_minorant_terms()
        correction = self._correct_ridge(output_gradients)
        dual_point = splitting.make_point(self._dual_weights, self._ridge.intercepts)
        correction_point = splitting.make_point(correction, np.zeros(self._vector_count))
        objective = self._update_primal_point(dual_point, correction_point)
        gradient = Parameters(-problem.alpha * dual_point.weights, output_gradients.sum(axis=0))
        return objective, constant - evaluate_penalty_conjugate(problem, gradient)

    def _correct_ridge(self, output_gradients: Array) -> Array:
        """Make the surrogate exact at the weights that the duals' `output_gradients` define.

        Those weights are a poor primal point, because the Gram matrix amplifies their error along its
        leading eigenvectors. Return the correction on the landmarks that removes that error.
        """
        design, surrogate = self._design, self._surrogate
        rows = surrogate.rows
        coefficients, values = np.hsplit(self._dual_weights, 2)
        new_coefficients = (output_gradients @ self._problem.intercept_basis).T / -self._splitting.ridge_alpha
        # Rows whose duals stay at their bounds do not change, and are not multiplied.
        change = new_coefficients - coefficients
        changed_count = np.count_nonzero(change.any(axis=0))
        self._pass_cost = changed_count * design.n_rows * _estimate_entry_cost(design, self._vector_count)
        value_change = np.hsplit(design.rmatmat(change.T), 2)[1]
        coefficients[:] = new_coefficients
        values += value_change
        surrogate.add_secants(change.take(rows, axis=1), value_change.take(rows, axis=1))

        difference = self._ridge.coefficients - coefficients.take(rows, axis=1)
        landmark_coefficients, landmark_values = surrogate.project_onto_landmarks(difference)
        products = values.take(rows, axis=1) + landmark_values + surrogate.multiply_residual(difference)
        self._ridge.apply_system_update(products)
        correction = design.zeros(self._vector_count)
        correction[:, surrogate.landmark_rows] = landmark_coefficients
        correction[:, design.n_rows + rows] = landmark_values
        return correction

    def _update_primal_point(self, exact_part: Parameters, correction: Parameters) -> float:
        """Move the primal point toward `exact_part + correction`, and return its estimated objective."""
        start = self._exact_part.add_scaled(1, self._correction)
        direction = exact_part.add_scaled(1, correction).subtract(start)
        best_objective = math.inf
        best_step = 1.0
        for step in PRIMAL_STEPS:
            objective = evaluate_objective(self._problem, self._blocks, start.add_scaled(step, direction))
            if objective >= best_objective:  # The objective is convex.
                break
            best_objective = objective
            best_step = step
        self._exact_part = self._exact_part.scale(1 - best_step).add_scaled(best_step, exact_part)
        self._correction = self._correction.scale(1 - best_step).add_scaled(best_step, correction)
        return best_objective

    def _certify(self, monitor: ConvergenceMonitor) -> None:
        """Report the objective and the lower bound on the exact kernel. Neither uses the surrogate."""
        rows = self._surrogate.landmark_rows
        correction = self._design.rmatmat(self._correction.weights[:, rows].T, rows)
        point = self._exact_part._replace(weights=self._exact_part.weights + correction)
        monitor.update_primal(evaluate_objective(self._problem, self._blocks, point), point)
        certify_lower_bound(self._problem, self._blocks, monitor)
