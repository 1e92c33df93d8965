"""Termination with alpha = 0, where there is no dual bound and separable data have no minimum."""

from minrisk.losses.smooth import SmoothLoss
from minrisk.solvers.problem import Parameters, Problem, SolverStatus
from minrisk.solvers.smooth.evaluation import compute_max_output_change
from minrisk.solvers.smooth.line_search import Iterate

# A Newton decrement below this multiple of the objective gives coefficients to about 7 digits.
MAX_FINAL_DECREMENT = 1e-11
# Near a minimum the steps vanish. Without one, every step changes some row's output by about 1.
MAX_CONVERGED_CHANGE = 1e-3
MIN_DIVERGENT_CHANGE = 1.0
# Without a Hessian, the change is measured while the decrement over the null objective crosses this range.
WINDOW_START = 1e-9
WINDOW_END = 1e-13
# A Hessian of up to this many iterations ago still detects a direction of vanishing curvature.
MAX_HESSIAN_AGE = 2
MAX_FLAT_STEPS = 2


class SeparationDetector:
    """Distinguishes convergence from divergence as the Newton decrement approaches 0."""

    def __init__(self, problem: Problem[SmoothLoss], null_objective: float, tol: float) -> None:
        self._problem = problem
        self._null_objective = null_objective
        self._tol = min(tol, MAX_FINAL_DECREMENT)
        self._window_start_point: Parameters | None = None
        self._flat_steps = 0

    def needs_hessian(self, decrement: float, hessian_age: float) -> bool:
        """Return whether termination is near enough to require a recent Hessian at the next iterate."""
        return decrement <= 1e-7 * self._null_objective and hessian_age >= MAX_HESSIAN_AGE

    def detect_status(
        self, iterate: Iterate, direction: Parameters, decrement: float, hessian_age: float
    ) -> SolverStatus | None:
        """Return OPTIMAL or SEPARABLE, or None while the iterates are inconclusive."""
        if self._problem.loss.has_asymptote and iterate.objective <= WINDOW_START * self._null_objective:
            return SolverStatus.SEPARABLE
        is_small = decrement <= self._tol * iterate.objective
        is_recent = hessian_age <= MAX_HESSIAN_AGE
        if is_small and is_recent and not self._is_divergent(direction, MAX_CONVERGED_CHANGE):
            return SolverStatus.OPTIMAL
        if self._window_start_point is None and decrement <= WINDOW_START * self._null_objective:
            self._window_start_point = iterate.point
        if self._window_start_point is None or decrement > WINDOW_END * self._null_objective:
            return None
        if self._problem.loss.has_asymptote and is_recent:
            if is_small:  # The step changes some output, but not the objective.
                self._flat_steps += 1
            return SolverStatus.SEPARABLE if self._flat_steps > MAX_FLAT_STEPS else None
        if self._is_divergent(iterate.point.subtract(self._window_start_point), MIN_DIVERGENT_CHANGE):
            return SolverStatus.SEPARABLE
        return SolverStatus.OPTIMAL if is_small else None

    def _is_divergent(self, step: Parameters, max_change: float) -> bool:
        """Return whether the loss has an asymptote and `step` changes an output by over `max_change`."""
        blocks, loss = self._problem.blocks, self._problem.loss
        return loss.has_asymptote and max(blocks.map(compute_max_output_change, loss, step)) > max_change
