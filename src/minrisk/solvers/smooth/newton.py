"""Newton's method with a line search, for a smooth convex loss:

    minimize  alpha/2 |W|^2 + intercept_alpha/2 |b|^2 + sum_i w_i loss(basis @ W @ x_i + b, y_i)

While a new Hessian costs more than it saves, an outdated or approximate one preconditions L-BFGS. With
alpha > 0 the solver terminates on a duality gap, and with alpha = 0 on the Newton decrement.
"""

import math

import numpy as np

from minrisk.losses.smooth import SmoothLoss
from minrisk.runtime.arrays import Array
from minrisk.solvers.convergence import ConvergenceMonitor
from minrisk.solvers.problem import Parameters, Problem, SolverStatus
from minrisk.solvers.smooth.certificate import compute_gap_bound
from minrisk.solvers.smooth.evaluation import Derivatives
from minrisk.solvers.smooth.hessian_policy import HessianUpdatePolicy
from minrisk.solvers.smooth.lbfgs import LBFGSHistory
from minrisk.solvers.smooth.line_search import Iterate, evaluate_iterate, search_line
from minrisk.solvers.smooth.separation import SeparationDetector

# The rounding error of the objective, relative to the null objective.
RELATIVE_ROUNDING_ERROR = 4e-15
MAX_STALLED_ITERATIONS = 30
# Consecutive steps that change only the intercepts.
MAX_INTERCEPT_STEPS = 2


class NewtonSolver:
    """One run of the method. `code_weights` is the total weight of each label."""

    def __init__(
        self,
        problem: Problem[SmoothLoss],
        monitor: ConvergenceMonitor,
        policy: HessianUpdatePolicy,
        code_weights: Array,
        null_objective: float,
    ) -> None:
        self._problem = problem
        self._monitor = monitor
        self._policy = policy
        self._dual_slack = problem.loss.compute_dual_slack(code_weights)
        self._rounding_error = RELATIVE_ROUNDING_ERROR * null_objective
        self._history = LBFGSHistory(problem, policy.history_size)
        self._detector = SeparationDetector(problem, null_objective, monitor.settings.tol)
        self._stalled_iterations = 0
        self._intercept_steps = 0

    def minimize(self, iterate: Iterate) -> Iterate:
        """Iterate until the monitor terminates the fit. Return the iterate at the monitor's point."""
        monitor = self._monitor
        decrement = iterate.objective
        while True:
            feasible_gap = self._update_monitor(iterate)
            if monitor.status:
                return iterate
            self._update_preconditioner(iterate)
            if self._select_intercept_step(iterate, feasible_gap):
                direction = self._compute_intercept_direction(iterate)
                derivatives = Derivatives.INTERCEPT_HESSIAN
            else:
                direction = self._compute_direction(iterate)
                decrement = max(-self._problem.inner(iterate.gradient, direction), 0.0)
                derivatives = self._select_derivatives(iterate, decrement, feasible_gap)
            solver_name = "newton" if self._policy.is_exact else "lbfgs"
            monitor.record_iteration(solver_name, decrement / iterate.objective)
            if status := self._check_unpenalized(iterate, direction, decrement):
                return self._finish_unpenalized(iterate, direction, decrement, status)
            iterate = self._take_step(iterate, direction, derivatives)

    def _update_monitor(self, iterate: Iterate) -> float:
        """Update the objective and the lower bound, detect a stall, and return `GapBound.feasible`."""
        monitor = self._monitor
        previous_objective, previous_gap = monitor.objective, monitor.gap
        # The line search increases the objective by at most its rounding error, so the last point is kept.
        monitor.objective = iterate.objective
        monitor.point = iterate.point
        feasible_gap = math.inf
        if self._problem.alpha:
            gap = compute_gap_bound(self._problem, iterate, self._dual_slack, self._policy.mean_squared_norm)
            monitor.update_lower_bound(iterate.objective - gap.total - self._problem.loss.smoothing_error)
            feasible_gap = gap.feasible
        if iterate.objective < previous_objective - self._rounding_error or monitor.gap < 0.9 * previous_gap:
            self._stalled_iterations = 0
        else:
            self._stalled_iterations += 1
        if self._stalled_iterations > MAX_STALLED_ITERATIONS:
            monitor.terminate(SolverStatus.STALLED)
        return feasible_gap

    def _update_preconditioner(self, iterate: Iterate) -> None:
        self._policy.update(iterate)
        if iterate.derivatives == Derivatives.HESSIAN:
            self._history.clear()

    def _select_intercept_step(self, iterate: Iterate, feasible_gap: float) -> bool:
        """Return whether to update only the intercepts, because only their gradient keeps the gap open."""
        is_selected = (
            feasible_gap <= 0.8 * self._monitor.settings.tol * iterate.objective
            and iterate.derivatives != Derivatives.HESSIAN
            and self._intercept_steps < MAX_INTERCEPT_STEPS
        )
        self._intercept_steps = self._intercept_steps + 1 if is_selected else 0
        return is_selected

    def _compute_intercept_direction(self, iterate: Iterate) -> Parameters:
        intercepts = -self._policy.make_intercept_preconditioner().solve(iterate.gradient.intercepts)
        return Parameters(np.zeros_like(iterate.point.weights), intercepts)

    def _compute_direction(self, iterate: Iterate) -> Parameters:
        policy = self._policy
        assert policy.preconditioner is not None
        rescale = not policy.is_exact
        return self._history.compute_direction(iterate.gradient, policy.preconditioner, rescale=rescale)

    def _select_derivatives(self, iterate: Iterate, decrement: float, feasible_gap: float) -> Derivatives:
        """Return the derivatives to evaluate at the next iterate."""
        policy = self._policy
        derivatives = policy.select_derivatives(decrement, iterate.objective)
        if feasible_gap <= 30 * self._monitor.settings.tol * iterate.objective:  # An intercept step is near.
            return max(derivatives, Derivatives.INTERCEPT_HESSIAN)
        needs_hessian = not self._problem.alpha and self._detector.needs_hessian(
            decrement, policy.hessian_age
        )
        return Derivatives.HESSIAN if needs_hessian and policy.supports_hessian else derivatives

    def _check_unpenalized(
        self, iterate: Iterate, direction: Parameters, decrement: float
    ) -> SolverStatus | None:
        """Return the status with which a fit with alpha = 0 terminates, or None to continue."""
        if self._problem.alpha:
            return None
        return self._detector.detect_status(iterate, direction, decrement, self._policy.hessian_age)

    def _finish_unpenalized(
        self, iterate: Iterate, direction: Parameters, decrement: float, status: SolverStatus
    ) -> Iterate:
        """Terminate with `status`. At a minimum, the last step is short enough to need no line search."""
        monitor = self._monitor
        if status != SolverStatus.OPTIMAL:
            monitor.terminate(status)
            return iterate
        monitor.update_lower_bound(iterate.objective - decrement, certified=False)
        monitor.objective = iterate.objective - decrement / 2
        monitor.point = iterate.point.add_scaled(1.0, direction)
        return iterate._replace(point=monitor.point, objective=monitor.objective)

    def _take_step(self, iterate: Iterate, direction: Parameters, derivatives: Derivatives) -> Iterate:
        is_cheap = self._policy.is_hessian_cheap
        accepted = search_line(
            self._problem, iterate, direction, derivatives, self._rounding_error, is_hessian_cheap=is_cheap
        )
        if accepted is None:
            return self._restart(iterate)
        self._history.add_pair(
            accepted.point.subtract(iterate.point), accepted.gradient.subtract(iterate.gradient)
        )
        return accepted

    def _restart(self, iterate: Iterate) -> Iterate:
        """Discard the L-BFGS history, and evaluate the highest derivatives that fit in memory."""
        derivatives = Derivatives.HESSIAN if self._policy.supports_hessian else Derivatives.INTERCEPT_HESSIAN
        if not self._history and iterate.derivatives == derivatives:
            self._monitor.terminate(SolverStatus.STALLED)
        self._history.clear()
        return evaluate_iterate(self._problem, iterate.point, derivatives) or iterate
