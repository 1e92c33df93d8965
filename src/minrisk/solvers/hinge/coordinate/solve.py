"""The outer loop of dual block coordinate ascent."""

import numpy as np

from minrisk.solvers.convergence import ConvergenceMonitor
from minrisk.solvers.hinge.block import LossAndGap
from minrisk.solvers.hinge.certificate import certify_lower_bound, estimate_stationarity_gap, try_scaled_point
from minrisk.solvers.hinge.coordinate.batch_solver import RowBatchSolver, supports_row_batches
from minrisk.solvers.hinge.coordinate.float32_solver import Float32Solver, supports_float32_weights
from minrisk.solvers.hinge.coordinate.gram_solver import GramSolver
from minrisk.solvers.hinge.coordinate.solver import MAX_PROXIMAL_FACTOR, DualCoordinateSolver, SwitchPredicate
from minrisk.solvers.hinge.problem import HingeProblem, Iterate

# After this many outer iterations without a lower gap, the proximal weight decreases and this limit doubles.
MAX_STALLED_ITERATIONS = 10
# The cost of evaluating all rows, in passes of coordinate updates.
EVALUATION_PASSES = 0.5


def solve_coordinate(
    problem: HingeProblem,
    monitor: ConvergenceMonitor,
    start: Iterate | None,
    should_switch: SwitchPredicate | None = None,
) -> Iterate:
    """Solve `problem` by coordinate ascent on the dual of the proximal subproblem

        minimize  objective(W, b) + proximal_weight/2 |W - W_center|^2 + c/2 |b - b_center|^2.

    A coordinate update improves one row's duals with all others fixed. Without the proximal terms, the
    number of epochs would be proportional to 1 / alpha, and unpenalized intercepts would couple all rows.
    The centers move to the current point between epochs. Epochs skip the rows that are far from a kink, and
    each outer iteration ends with an evaluation of all rows, which rebuilds the active set.

    The solver returns early if `should_switch` returns True after an outer iteration.
    """
    settings = monitor.settings
    solver = select_solver_class(problem, settings.tol)(problem, start, settings.context.seed)
    oscillation_detector = _OscillationDetector()
    total_passes = 0.0
    gap = 1.0
    while True:
        evaluation = solver.run_outer_iteration(
            settings.tol / min(gap, 1), settings.max_iter - monitor.iteration_count
        )
        penalty = problem.evaluate_penalty(solver.point)
        reducible_loss_gap = _update_primal(problem, solver, monitor, evaluation, penalty)
        gradient = solver.compute_gradient()
        stationarity_gap = estimate_stationarity_gap(problem, solver.point, gradient, settings.tol)
        estimated_bound = evaluation.loss + penalty - evaluation.loss_gap - stationarity_gap
        gap = max(1 - estimated_bound / (monitor.objective or 1), settings.tol)

        passes = solver.last_pass_count + EVALUATION_PASSES
        total_passes += passes
        monitor.record_iteration("coordinate", gap, passes)
        if gap <= settings.tol or monitor.status:
            certify_lower_bound(problem, solver.blocks, monitor)
            gap = max(monitor.gap, settings.tol)
        if monitor.status or (should_switch and solver.should_switch(should_switch, total_passes, gap)):
            return solver.make_iterate()

        if oscillation_detector.record_gap(gap):
            solver.scale_proximal_weight(1 / MAX_PROXIMAL_FACTOR)
        solver.balance_residuals(reducible_loss_gap, gradient)


def select_solver_class(problem: HingeProblem, tol: float) -> type[DualCoordinateSolver]:
    if supports_row_batches(problem):
        return RowBatchSolver
    if supports_float32_weights(problem, tol):
        return Float32Solver
    return DualCoordinateSolver if problem.blocks.design.explicit else GramSolver


def _update_primal(
    problem: HingeProblem,
    solver: DualCoordinateSolver,
    monitor: ConvergenceMonitor,
    evaluation: LossAndGap,
    penalty: float,
) -> float:
    """Update `monitor` with the solver's point. Return the part of the loss gap that epochs can remove."""
    loss, loss_gap = evaluation
    monitor.update_primal(loss + penalty, solver.point)
    # If the duals are far below their upper bounds, the loss gap overestimates the remaining dual progress.
    max_progress = 3 * solver.mean_violation * (max(loss - loss_gap, 0.0) + 2 * penalty)
    if loss_gap > max(loss / 2, max_progress):
        solver.update_projections()
        try_scaled_point(problem, solver.blocks, monitor, solver.point)
    return min(loss_gap, max_progress) if problem.alpha else loss_gap


class _OscillationDetector:
    """Detects a gap that stopped decreasing. Coordinate ascent without a proximal term cannot oscillate."""

    def __init__(self) -> None:
        self._min_gap = np.inf
        self._stalled_count = 0
        self._max_stalled_count = MAX_STALLED_ITERATIONS

    def record_gap(self, gap: float) -> bool:
        """Return whether the proximal weight should decrease."""
        self._stalled_count = 0 if gap < self._min_gap else self._stalled_count + 1
        self._min_gap = min(gap, self._min_gap)
        if self._stalled_count <= self._max_stalled_count:
            return False
        self._stalled_count = 0
        self._max_stalled_count *= 2
        return True
