"""Damped Newton iterations on the smoothed objective."""

import numpy as np
from scipy.linalg import LinAlgError

from minrisk.solvers.blocks import Blocks
from minrisk.solvers.convergence import ConvergenceMonitor
from minrisk.solvers.hinge.block import HingeBlock
from minrisk.solvers.hinge.certificate import estimate_stationarity_gap
from minrisk.solvers.hinge.newton.line_search import find_step_size
from minrisk.solvers.hinge.newton.linear_systems import NewtonSystem, solve_newton_system
from minrisk.solvers.hinge.newton.smoothed_block import SmoothedBlock, StepResult
from minrisk.solvers.hinge.problem import HingeProblem
from minrisk.solvers.problem import Parameters

# The inner problem is solved once its suboptimality is at most this proportion of the loss gap.
INNER_TOLERANCE = 0.3
INITIAL_DAMPING = 1e-3
MIN_DAMPING = 1e-15


class InnerProblem:
    """The objective smoothed around the duals of `blocks`, with the current point and its gradient."""

    loss_gap: float  # of the maximizing duals at `point`

    def __init__(
        self,
        problem: HingeProblem,
        blocks: Blocks[SmoothedBlock],
        monitor: ConvergenceMonitor,
        point: Parameters,
    ) -> None:
        self.point = point
        self._problem = problem
        self._blocks = blocks
        self._monitor = monitor
        self._damping = INITIAL_DAMPING
        self.recompute_loss_gradient()

    def recompute_loss_gradient(self) -> None:
        """Recompute the gradient from the duals. Its incremental updates accumulate rounding error."""
        self._loss_gradient = self._blocks.sum(HingeBlock.compute_minorant).gradient

    def minimize(self, sigma: float, target_gap: float, iteration_limit: float) -> bool:
        """Iterate until the duals should move. Return whether the estimated gap is within `target_gap`."""
        monitor = self._monitor
        self._apply_step_result(
            self._blocks.sum(SmoothedBlock.begin_inner_problem, self.point.intercepts, sigma)
        )
        while True:
            suboptimality = self._take_newton_step(sigma)
            stationarity_gap = estimate_stationarity_gap(
                self._problem, self.point, self._gradient, monitor.settings.tol
            )
            estimated_gap = self.loss_gap + min(stationarity_gap, suboptimality)
            monitor.record_iteration("newton", estimated_gap / (monitor.objective or 1))
            if self.loss_gap + stationarity_gap <= target_gap:
                return True
            if self.loss_gap > target_gap / 2:
                tolerance = INNER_TOLERANCE * self.loss_gap
            else:  # The duals are accurate enough, so only rounding error should end the iterations.
                tolerance = 1e-22 * monitor.objective
            if suboptimality <= tolerance or monitor.status or monitor.iteration_count >= iteration_limit:
                return False

    def _take_newton_step(self, sigma: float) -> float:
        """Take one damped step, and return the estimated suboptimality of the point before it."""
        system = NewtonSystem(self._gradient, sigma, self._damping, self._hessian_term_count)
        try:
            direction = solve_newton_system(self._problem, self._blocks, system)
        except LinAlgError:
            self._damping *= 100
            return np.inf
        decrement = -self._problem.inner(self._gradient, direction)
        step = self._search_line(direction, decrement, sigma)
        self.point = self.point.add_scaled(step, direction)
        self._apply_step_result(self._blocks.sum(SmoothedBlock.take_step, step, sigma))
        suboptimality = max(decrement + self._estimate_damping_bias(direction), 0.0) / 2
        self._adapt_damping(step, sigma)
        return suboptimality

    def _apply_step_result(self, result: StepResult) -> None:
        self._loss_gradient = self._loss_gradient.add_scaled(1.0, result.gradient_change)
        self._gradient = self._problem.compute_gradient(self.point, self._loss_gradient)
        self.loss_gap = result.loss_gap
        self._hessian_term_count = result.hessian_term_count

    def _search_line(self, direction: Parameters, decrement: float, sigma: float) -> float:
        """Return a step of at most 1 at which the derivative along `direction` is nearly zero."""
        at_zero, at_one = self._blocks.sum(
            SmoothedBlock.set_direction, self.point.intercepts, direction, sigma
        )
        if not decrement > 0:
            return 0.0
        penalty_curvature = 2 * self._problem.evaluate_penalty(direction)

        def add_linear_terms(step: float, active_derivative: float) -> float:
            return step * penalty_curvature + (active_derivative - at_zero) / sigma - decrement

        def compute_derivative(step: float) -> float:
            return add_linear_terms(step, self._blocks.sum(SmoothedBlock.compute_active_derivative, step))

        return find_step_size(compute_derivative, -decrement, add_linear_terms(1.0, at_one))

    def _estimate_damping_bias(self, direction: Parameters) -> float:
        """Return the amount by which damping reduced the Newton decrement of `direction`."""
        problem = self._problem
        scaled = Parameters(direction.weights * problem.column_squares, direction.intercepts)
        damping_term = self._damping * problem.inner(direction, scaled)
        mean_damping = self._damping * problem.column_squares.mean()
        return damping_term * mean_damping / (problem.alpha + 1e-8 * mean_damping)

    def _adapt_damping(self, step: float, sigma: float) -> None:
        if step > 0.7:
            self._damping *= 0.2
        elif step <= 0.3:
            self._damping *= 2.0
        self._damping = min(max(self._damping, MIN_DAMPING), sigma)
