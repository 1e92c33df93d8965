"""ADMM for a box loss on outputs that sum to zero, as in the multicategory SVM."""

from collections.abc import Callable
from contextlib import suppress

import numpy as np

from minrisk.kernels.gram import GramDesignMatrix
from minrisk.runtime.arrays import Array
from minrisk.solvers.convergence import ConvergenceMonitor
from minrisk.solvers.hinge.block import evaluate_objective, make_hinge_blocks
from minrisk.solvers.hinge.certificate import certify_lower_bound
from minrisk.solvers.hinge.newton.linear_systems import MAX_MATRIX_SIZE
from minrisk.solvers.hinge.problem import HingeProblem, Iterate
from minrisk.solvers.hinge.ridge import (
    BlockDiagonalRidge,
    CholeskySystem,
    DualRidge,
    PrimalRidge,
    RidgeSolver,
)
from minrisk.solvers.hinge.row_generation import generate_rows
from minrisk.solvers.hinge.splitting import MAX_STALLED_ITERATIONS, Splitting, estimate_remaining_iterations
from minrisk.solvers.hinge.streaming import limit_row_cache, solve_by_streaming
from minrisk.solvers.problem import Parameters, SolverStatus

# A new rho needs a factorization, which costs one iteration per this many rows of the matrix.
FACTORIZED_ROWS_PER_ITERATION = 40
# So from this many rows, the initial duals come from a few iterations on a block-diagonal approximation.
MIN_PILOT_ROWS = 2000
PILOT_GROUP_COUNT = 4
PILOT_ITERATIONS = 8
# A certificate costs several iterations, so it is computed at intervals.
INITIAL_CHECK_INTERVAL = 20
MAX_CHECK_INTERVAL = 100


def supports_admm(problem: HingeProblem) -> bool:
    output_count, projection_count = problem.basis.shape
    return (
        not problem.loss.simplex
        and problem.intercept_basis.shape[1] == projection_count == output_count - 1
        and problem.alpha > 0
        and problem.blocks.merged is not None
        and (not problem.blocks.design.explicit or _get_matrix_size(problem) <= MAX_MATRIX_SIZE)
    )


def solve_admm(
    problem: HingeProblem,
    monitor: ConvergenceMonitor,
    start: Iterate | None,
    should_switch: Callable[[int, int], bool] | None = None,
) -> Iterate:
    """Solve `problem` by ADMM on the splitting

        minimize  penalty(W, b) + sum_i w_i loss(outputs_i)   subject to   outputs_i = basis @ W @ x_i + b.

    At the optimum of this loss most rows are at a kink, which slows coordinate ascent and enlarges the Newton
    systems. ADMM alternates a proximal step on each hinge with a ridge regression, and one factorization
    serves all outputs. A large exact kernel is solved on a subset of its rows, or with a surrogate of its
    Gram matrix, where that is faster.

    The solver returns early if `should_switch(iteration_count, free_dual_count)` returns True.
    """
    if not supports_admm(problem):
        raise ValueError(
            'solver="admm" is for MSVM, with alpha > 0, rows in memory, and a kernel or at most '
            f'{MAX_MATRIX_SIZE} rows or columns. Use solver="auto".'
        )
    point = problem.make_zero_parameters() if start is None else start.point
    duals = None if start is None else start.duals
    if duals is None:
        duals = np.zeros((problem.blocks.n_rows, len(problem.basis)))
    blocks = make_hinge_blocks(problem, problem.blocks, duals)
    monitor.update_primal(evaluate_objective(problem, blocks, point), point)

    outputs = problem.blocks.design.matmat(point.weights) @ problem.basis.T + point.intercepts
    if isinstance(problem.blocks.design, GramDesignMatrix):
        limit_row_cache(problem.blocks.design.gram)
        generate_rows(problem, monitor, outputs, duals, _solve_on_all_rows)
    last_point = None
    if not monitor.status:
        last_point = _solve_on_all_rows(problem, monitor, outputs, duals, should_switch)
    if not should_switch:
        monitor.terminate(monitor.status or SolverStatus.STALLED)
    return Iterate(last_point or monitor.point or point, duals)


def _solve_on_all_rows(
    problem: HingeProblem,
    monitor: ConvergenceMonitor,
    outputs: Array,
    duals: Array,
    should_switch: Callable[[int, int], bool] | None = None,
) -> Parameters | None:
    """Iterate from `outputs` and `duals`. Return the last point of the exact ridge solver, if it ran."""
    blocks = make_hinge_blocks(problem, problem.blocks, duals)
    splitting = Splitting(problem, outputs, duals)
    if not problem.blocks.design.explicit:
        solve_by_streaming(problem, monitor, blocks, splitting)
        if monitor.status:
            return None

    point = None
    iteration_count = 0
    check_interval = INITIAL_CHECK_INTERVAL
    next_rho_update = INITIAL_CHECK_INTERVAL
    min_gap = np.inf
    last_improvement = 0
    # A factorization fails if alpha is below the rounding error of the matrix.
    with suppress(np.linalg.LinAlgError), splitting.use_ridge(_make_ridge(problem, splitting)):
        while iteration_count <= last_improvement + MAX_STALLED_ITERATIONS:
            iteration_count += splitting.run_iterations(monitor, check_interval, monitor.gap)

            point = splitting.extract_solution()
            monitor.update_primal(evaluate_objective(problem, blocks, point), point)
            certify_lower_bound(problem, blocks, monitor)
            if monitor.status or (
                should_switch and should_switch(iteration_count, int(np.count_nonzero(duals % 1)))
            ):
                break
            if monitor.gap < 0.99 * min_gap:
                min_gap = monitor.gap
                last_improvement = iteration_count

            remaining = estimate_remaining_iterations(monitor.gap, monitor.settings.tol, iteration_count)
            check_interval = int(min(remaining + 2, iteration_count, MAX_CHECK_INTERVAL))
            factorization_cost = _get_matrix_size(problem) / FACTORIZED_ROWS_PER_ITERATION
            if iteration_count >= next_rho_update and remaining > factorization_cost:
                next_rho_update = 4 * iteration_count
                splitting.update_rho()
    return point


def _get_matrix_size(problem: HingeProblem) -> int:
    return min(problem.blocks.n_rows, problem.blocks.design.n_columns)


def _make_ridge(problem: HingeProblem, splitting: Splitting) -> RidgeSolver:
    """Return the exact ridge solver. A large one without initial duals gets them from a pilot run."""
    design = problem.blocks.design
    if design.n_columns < design.n_rows:
        return PrimalRidge(problem.blocks)
    target_count = problem.basis.shape[1]
    if len(splitting.rows) >= MIN_PILOT_ROWS and not splitting.duals.any():
        with splitting.use_ridge(BlockDiagonalRidge(design, splitting.rows, target_count, PILOT_GROUP_COUNT)):
            for _ in range(PILOT_ITERATIONS):
                splitting.run_iteration()
        splitting.store_duals()
    return DualRidge(design, CholeskySystem(design, splitting.rows), target_count)
