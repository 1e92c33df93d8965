"""An active set method that keeps the thresholds of a cumulative link model in order.

The likelihood separates the two thresholds of a level that is the exact label of some row. A level that
occurs only within ranges may have probability 0 at the optimum, so adjacent thresholds are tied and untied
until the KKT conditions hold.
"""

from dataclasses import replace

import numpy as np

from minrisk.losses.smooth import SmoothLoss
from minrisk.runtime.arrays import Array
from minrisk.solvers.problem import Problem, Solution, SolverStatus
from minrisk.solvers.settings import SolverSettings
from minrisk.solvers.smooth import WarmStart, solve_with_last_iterate
from minrisk.solvers.smooth.line_search import Iterate

# A negative Lagrange multiplier of at most this magnitude is rounding error.
MULTIPLIER_TOLERANCE = 1e-13


def solve_ordered[Loss: SmoothLoss](
    problem: Problem[Loss], settings: SolverSettings, start: Solution[object] | None
) -> tuple[Solution[WarmStart], Problem[Loss]]:
    """Minimize `problem` over nonincreasing intercepts. Also return the problem with the final ties."""
    is_tied = np.zeros(len(problem.basis) - 1, dtype=bool)
    visited: set[bytes] = set()
    iteration_count = 0
    while True:
        visited.add(is_tied.tobytes())
        restricted = replace(problem, intercept_basis=_make_tied_basis(is_tied))
        remaining = settings._replace(max_iter=max(settings.max_iter - iteration_count, 1))
        solution, iterate = solve_with_last_iterate(restricted, remaining, start)
        point, result = solution.point, solution.result
        iteration_count += result.n_iter
        should_tie = ~is_tied & (np.diff(point.intercepts) > 0)
        should_untie = is_tied & (_compute_multipliers(restricted, iterate) < -MULTIPLIER_TOLERANCE)
        has_converged = result.status in (SolverStatus.OPTIMAL, SolverStatus.SEPARABLE)
        violations = should_tie | should_untie if has_converged else should_tie
        if not violations.any():
            break
        changes = _select_changes(is_tied, violations, visited)
        if not changes.any():
            result = replace(result, status=SolverStatus.STALLED, gap=1.0)
            break
        is_tied ^= changes
        start = Solution(point, result)  # The new ties move the point, which invalidates its derivatives.
    if is_tied.any():
        group_starts = np.maximum.accumulate(np.arange(len(problem.basis)) * np.append(True, ~is_tied))
        point = point._replace(intercepts=point.intercepts[group_starts])  # Ties become exact.
    if should_untie.any():  # The lower bound holds only for the restricted problem.
        result = replace(result, gap=1.0)
    result = replace(result, n_iter=min(iteration_count, settings.max_iter))
    return Solution(point, result, warm_start=solution.warm_start, problem=problem), restricted


def _make_tied_basis(is_tied: Array) -> Array:
    """Return an orthonormal basis of the intercepts that are equal wherever `is_tied`."""
    groups = np.append(0, np.cumsum(~is_tied))
    return np.eye(groups[-1] + 1)[groups] / np.sqrt(np.bincount(groups))


def _compute_multipliers(problem: Problem[SmoothLoss], iterate: Iterate) -> Array:
    """Return the Lagrange multiplier of the order constraint on each pair of adjacent intercepts."""
    gradient = iterate.sums.gradient.intercepts + problem.intercept_alpha * iterate.point.intercepts
    return np.cumsum(gradient - problem.project_intercepts(gradient))[:-1]


def _select_changes(is_tied: Array, violations: Array, visited: set[bytes]) -> Array:
    """Return the constraints to toggle: all `violations` or, to prevent cycling, only the first."""
    first_violation = np.arange(len(violations)) == violations.argmax()
    for changes in violations, first_violation:
        if (is_tied ^ changes).tobytes() not in visited:
            return changes
    return violations & ~is_tied  # Adding ties alone terminates.
