"""The analytic center cutting-plane method, for alpha = 0."""

import numpy as np

from minrisk.runtime.arrays import Array
from minrisk.solvers.convergence import ConvergenceMonitor
from minrisk.solvers.hinge.cutting_plane.oracle import Oracle
from minrisk.solvers.hinge.problem import HingeProblem, Iterate
from minrisk.solvers.problem import SolverStatus

MAX_PARAMETERS = 1000
# The half width of the bounding box, for standardized columns. It doubles after each failed certificate.
INITIAL_RADIUS = 100.0
MAX_RADIUS = 1e6 * INITIAL_RADIUS
MAX_CENTERING_ITERATIONS = 500


def solve_accpm(problem: HingeProblem, monitor: ConvergenceMonitor, _: Iterate | None) -> Iterate:
    """Solve `problem` by adding a cut at each analytic center of the localization set

        {(v, t):  constant_j + subgradient_j . v <= t <= best objective,  |v| <= radius}.

    The analytic center maximizes the product of the slacks of those constraints.
    """
    if problem.alpha:
        raise ValueError('solver="accpm" needs alpha = 0. For alpha > 0, use solver="bmrm" or "auto".')
    oracle = Oracle(problem, monitor, MAX_PARAMETERS)
    radius = np.full(oracle.parameter_count, INITIAL_RADIUS)
    radius[: oracle.weight_count] /= np.tile(np.sqrt(problem.column_squares), problem.basis.shape[1])
    localization = _LocalizationSet(radius)
    vectors = []
    while not monitor.status:
        vectors.append(localization.center[:-1].copy())
        localization.add_cut(*oracle.compute_cut(vectors[-1]))
        try:
            with np.errstate(divide="raise", invalid="raise"):
                multipliers = localization.find_center(monitor.objective)
        except np.linalg.LinAlgError, FloatingPointError:
            monitor.terminate(SolverStatus.STALLED)
            break

        gap = 1 - multipliers @ localization.constants / (monitor.objective or 1)
        monitor.record_iteration("accpm", abs(float(gap)))
        objective_slack = localization.compute_objective_slack(monitor.objective)
        if objective_slack <= monitor.settings.tol * monitor.objective / 4 or monitor.status:
            oracle.certify_combination(vectors, multipliers)
            localization.enlarge_box()
    return oracle.make_iterate()


class _LocalizationSet:
    """A polyhedron in the epigraph space. `center` is the parameter vector v followed by the level t."""

    def __init__(self, radius: Array) -> None:
        self.center = np.zeros(len(radius) + 1)
        self.constants = np.empty(0)
        self._radius = radius
        self._normals = np.empty((0, len(self.center)))
        self._objective_slack = 1.0  # at the last analytic center

    def compute_objective_slack(self, upper_bound: float) -> float:
        return upper_bound - self.center[-1]

    def enlarge_box(self) -> None:
        if self._radius.min() < MAX_RADIUS:
            self._radius *= 2

    def add_cut(self, constant: float, subgradient: Array) -> None:
        """Add a cut, and raise the level of `center` so that it stays strictly feasible."""
        self.constants = np.append(self.constants, constant)
        self._normals = np.vstack([self._normals, np.append(-subgradient, 1)])
        min_level = constant + subgradient @ self.center[:-1] + self._objective_slack / len(self.constants)
        self.center[-1] = max(self.center[-1], min_level)

    def find_center(self, best_objective: float) -> Array:
        """Move to the analytic center, and return the cuts' multipliers, which sum to 1.

        The upper bound on the level starts above `center` and decreases to `best_objective`.
        """
        slack = self._objective_slack
        for _ in range(MAX_CENTERING_ITERATIONS):
            upper_bound = max(best_objective, self.center[-1] + slack / 2)
            multipliers, decrement = self._take_newton_step(upper_bound)
            if decrement < 0.25 and upper_bound == best_objective:
                self._objective_slack = self.compute_objective_slack(best_objective)
                return multipliers / multipliers.sum()
            slack = self.compute_objective_slack(upper_bound) * (1 if decrement < 1 else 2)
        raise np.linalg.LinAlgError("The analytic center did not converge.")

    def _take_newton_step(self, upper_bound: float) -> tuple[Array, float]:
        """Take a damped step on the log barrier. Return the multipliers and the squared Newton decrement.

        The upper bound has the weight of all cuts together, so that the center does not approach it.
        """
        cut_count = len(self.constants)
        cut_slacks = self._normals @ self.center - self.constants
        objective_slack = self.compute_objective_slack(upper_bound)
        upper_slacks = self._radius - self.center[:-1]
        lower_slacks = self._radius + self.center[:-1]
        scaled_normals = self._normals / cut_slacks[:, None]
        diagonal = np.append(upper_slacks**-2 + lower_slacks**-2, cut_count / objective_slack**2)
        hessian = scaled_normals.T @ scaled_normals + np.diag(diagonal)
        bound_terms = np.append(1 / lower_slacks - 1 / upper_slacks, -cut_count / objective_slack)
        negative_gradient = scaled_normals.sum(axis=0) + bound_terms
        step = np.linalg.solve(hessian, negative_gradient)
        relative_changes = scaled_normals @ step
        max_slack_decrease = max(
            -relative_changes.min(),
            (step[:-1] / upper_slacks).max(),
            (-step[:-1] / lower_slacks).max(),
            step[-1] / objective_slack,
        )
        self.center += step / (1 + max_slack_decrease if max_slack_decrease > 0.25 else 1)
        return (1 - relative_changes) / cut_slacks, float(negative_gradient @ step)
