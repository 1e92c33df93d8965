"""The outer loop of the augmented Lagrangian method."""

import logging

import numpy as np

from minrisk.runtime.arrays import Array
from minrisk.solvers.blocks import Block, Blocks, StateLostError
from minrisk.solvers.convergence import ConvergenceMonitor
from minrisk.solvers.hinge.block import (
    HingeBlock,
    derive_blocks,
    evaluate_objective,
    get_block_duals,
    get_central_dual,
)
from minrisk.solvers.hinge.certificate import certify_lower_bound, try_scaled_point
from minrisk.solvers.hinge.newton.inner_problem import InnerProblem
from minrisk.solvers.hinge.newton.smoothed_block import SmoothedBlock
from minrisk.solvers.hinge.problem import HingeProblem, Iterate
from minrisk.solvers.problem import Parameters, SolverStatus

# The initial sigma is this value over the margin error of the start, within the range.
SIGMA_ERROR_PRODUCT = 0.3
INITIAL_SIGMA_RANGE = (3.0, 1e3)
MAX_SIGMA = 1e7
# Sigma amplifies the rounding error of the margins. Above this value, a stalled fit lowers it permanently.
MAX_ACCURATE_SIGMA = 1e4
# Sigma grows fourfold after an inner problem that takes few iterations, and shrinks fourfold after many.
FEW_ITERATIONS = 8
MANY_ITERATIONS = 30
# The fit ends after this many iterations without a smaller gap.
MAX_STALLED_ITERATIONS = 500
# The number of times that a fit continues after a worker process lost its duals.
MAX_RESTARTS = 20


def solve_newton(problem: HingeProblem, monitor: ConvergenceMonitor, start: Iterate | None) -> Iterate:
    """Solve `problem` by the augmented Lagrangian method, with semismooth Newton iterations.

    The inner problem replaces each row's loss, max_q q . margins, by the piecewise quadratic

        max_q  q . margins - |q - duals|^2 / (2 sigma).

    Once that is nearly minimized, the duals move to the maximizing q and the smoothing parameter sigma grows.
    If a worker process loses its duals, the fit restarts from the monitor's point and keeps its lower bound.
    """
    for _ in range(MAX_RESTARTS):
        try:
            return _run_augmented_lagrangian(problem, monitor, start)
        except StateLostError as error:
            logging.getLogger("minrisk").warning("%s The fit continues from its best point.", str(error))
            if monitor.point is not None:
                start = Iterate(monitor.point, None)
    return _run_augmented_lagrangian(problem, monitor, start)


def _run_augmented_lagrangian(
    problem: HingeProblem, monitor: ConvergenceMonitor, start: Iterate | None
) -> Iterate:
    start = start or Iterate(problem.make_zero_parameters(), None)
    schedule = _SigmaSchedule(start.margin_error)
    blocks, duals = _initialize_duals(problem, monitor, start, schedule.sigma)
    inner = InnerProblem(problem, blocks, monitor, start.point)
    progress = _ProgressTracker(monitor)
    tolerance_factor = 1.0
    first_iteration = monitor.iteration_count
    while not monitor.status:
        target_gap = tolerance_factor * monitor.settings.tol * monitor.objective
        inner_start = monitor.iteration_count
        inner_limit = inner_start + MANY_ITERATIONS + 0.3 * (inner_start - first_iteration)
        is_target_reached = inner.minimize(schedule.sigma, target_gap, inner_limit)
        _update_duals(problem, blocks, monitor, inner.point, schedule.sigma)

        is_too_smooth = inner.loss_gap > target_gap / 2
        is_limited_by_rounding = (
            progress.has_stalled_for(2 * MANY_ITERATIONS)
            and schedule.sigma > MAX_ACCURATE_SIGMA
            and inner.loss_gap < 1e-5 * monitor.objective
        )
        if is_target_reached or is_limited_by_rounding or not is_too_smooth or monitor.status:
            certify_lower_bound(problem, blocks, monitor)
        if is_target_reached and not monitor.status:  # The estimate of the gap was too low.
            tolerance_factor *= 0.5
            inner.recompute_loss_gradient()

        if is_limited_by_rounding:
            schedule.lower_permanently()
        else:
            schedule.adapt(monitor.iteration_count - inner_start, is_target_reached, is_too_smooth)

        progress.record_gap()
        if progress.has_stalled_for(MAX_STALLED_ITERATIONS):
            certify_lower_bound(problem, blocks, monitor)
            monitor.terminate(SolverStatus.STALLED)
    return Iterate(inner.point, duals, SIGMA_ERROR_PRODUCT / schedule.sigma)


def _initialize_duals(
    problem: HingeProblem, monitor: ConvergenceMonitor, start: Iterate, sigma: float
) -> tuple[Blocks[SmoothedBlock], Array | None]:
    """Return the blocks, evaluated at `start.point`, and the array of their duals if it is in memory."""
    duals = start.duals
    if duals is None and problem.blocks.merged is not None:
        duals = np.empty((problem.blocks.n_rows, len(problem.basis)))
        # Filling by block spreads the page faults over the threads.
        list(problem.blocks.map(_fill_block_duals, duals, get_central_dual(problem.loss)))
    blocks = derive_blocks(SmoothedBlock, problem, problem.blocks, duals)
    dual_step = sigma if start.duals is None else 0.0
    monitor.update_primal(evaluate_objective(problem, blocks, start.point, dual_step), start.point)
    return blocks, duals


def _fill_block_duals(block: Block, duals: Array, value: float) -> None:
    get_block_duals(block, duals).fill(value)


def _update_duals(
    problem: HingeProblem,
    blocks: Blocks[SmoothedBlock],
    monitor: ConvergenceMonitor,
    point: Parameters,
    sigma: float,
) -> None:
    """Apply the multiplier update at `point`, and update `monitor` with its exact objective."""
    loss, loss_gap = blocks.sum(HingeBlock.evaluate_loss_and_gap, point.intercepts, sigma)
    monitor.update_primal(loss + problem.evaluate_penalty(point), point)
    if loss_gap > loss / 2:
        try_scaled_point(problem, blocks, monitor, point)


class _SigmaSchedule:
    """The smoothing parameter. A larger one is closer to the hinge, and makes the inner problem harder."""

    def __init__(self, margin_error: float) -> None:
        self.sigma = float(np.clip(SIGMA_ERROR_PRODUCT / margin_error, *INITIAL_SIGMA_RANGE))
        self._max_sigma = MAX_SIGMA

    def adapt(self, inner_iterations: float, is_target_reached: bool, is_too_smooth: bool) -> None:
        if inner_iterations >= MANY_ITERATIONS and not is_target_reached:
            self.sigma /= 4
        elif is_too_smooth:
            growth = 4 if inner_iterations <= FEW_ITERATIONS else 1.5
            self.sigma = min(self.sigma * growth, self._max_sigma)

    def lower_permanently(self) -> None:
        self.sigma /= 10
        self._max_sigma = self.sigma


class _ProgressTracker:
    """Tracks the last iteration at which the absolute gap decreased."""

    def __init__(self, monitor: ConvergenceMonitor) -> None:
        self._monitor = monitor
        self._min_gap = np.inf
        self._last_improvement = monitor.iteration_count

    def record_gap(self) -> None:
        gap = self._monitor.objective - self._monitor.lower_bound
        if gap < 0.999 * self._min_gap:
            self._min_gap = gap
            self._last_improvement = self._monitor.iteration_count

    def has_stalled_for(self, iteration_count: int) -> bool:
        return self._monitor.iteration_count >= self._last_improvement + iteration_count
