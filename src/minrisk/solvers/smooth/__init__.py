"""The solver for smooth losses. It accesses the rows only through sums over blocks."""

from typing import NamedTuple

import numpy as np

from minrisk.losses.smooth import SmoothLoss
from minrisk.runtime.arrays import Array
from minrisk.solvers.convergence import ConvergenceMonitor
from minrisk.solvers.problem import Parameters, Problem, Solution
from minrisk.solvers.settings import SolverSettings
from minrisk.solvers.smooth.evaluation import Derivatives, LossSums, sum_weights_by_code
from minrisk.solvers.smooth.hessian_policy import HessianUpdatePolicy
from minrisk.solvers.smooth.initialization import solve_in_row_space, solve_on_sample
from minrisk.solvers.smooth.line_search import Iterate, evaluate_iterate, make_iterate
from minrisk.solvers.smooth.newton import NewtonSolver

SOLVERS = ["auto", "newton"]
# An objective below this multiple of the null objective is 0 up to rounding error.
ZERO_TOLERANCE = 1e-18


class WarmStart(NamedTuple):
    """Evaluations of the loss, which do not depend on alpha."""

    point: Parameters
    sums: LossSums  # at `point`
    hessian_sums: LossSums  # from the last evaluation of the Hessian


def solve_smooth(
    problem: Problem[SmoothLoss], settings: SolverSettings, start: Solution[object] | None = None
) -> Solution[WarmStart]:
    """Minimize `problem`. `start` is the solution of the same problem with another alpha."""
    return solve_with_last_iterate(problem, settings, start)[0]


def solve_with_last_iterate(
    problem: Problem[SmoothLoss], settings: SolverSettings, start: Solution[object] | None
) -> tuple[Solution[WarmStart], Iterate]:
    """Return the result of `solve_smooth`, and the last iterate with its derivatives."""
    if settings.solver not in SOLVERS:
        raise ValueError(f"With a smooth loss, solver must be one of {SOLVERS}, not {settings.solver!r}.")
    code_weights = problem.blocks.sum(sum_weights_by_code, problem.loss.code_count)
    null_point, null_objective = _fit_null_model(problem, code_weights)
    policy = HessianUpdatePolicy(problem, settings)
    can_reach_zero = not (problem.alpha or problem.loss.has_asymptote)
    with ConvergenceMonitor(settings, ZERO_TOLERANCE * null_objective if can_reach_zero else 0.0) as monitor:
        monitor.solver = "newton"
        monitor.certified = bool(problem.alpha)
        iterate = _find_initial_iterate(problem, monitor, policy, start)
        if iterate is None or iterate.objective > null_objective:
            iterate = evaluate_iterate(problem, null_point, policy.initial_derivatives)
        assert iterate is not None
        iterate = NewtonSolver(problem, monitor, policy, code_weights, null_objective).minimize(iterate)
    warm_start = None
    if policy.hessian_sums and problem.alpha:
        warm_start = WarmStart(iterate.point, iterate.sums, policy.hessian_sums)
    return Solution(iterate.point, monitor.make_result(), warm_start=warm_start, problem=problem), iterate


def _find_initial_iterate(
    problem: Problem[SmoothLoss],
    monitor: ConvergenceMonitor,
    policy: HessianUpdatePolicy,
    start: Solution[object] | None,
) -> Iterate | None:
    """Return the iterate at `start` or at the solution of a smaller problem, if either is available."""
    point: Parameters | None
    weight_shape = problem.basis.shape[1], problem.blocks.design.n_columns
    if reduced := solve_in_row_space(problem, monitor.settings, solve_smooth):
        monitor.record_iteration(reduced.result.solver, reduced.result.gap, reduced.result.n_iter)
        point = reduced.point
    elif start is None or start.point.weights.shape != weight_shape:
        point = solve_on_sample(problem, monitor.settings, solve_smooth)
    else:
        point = start.point
        if isinstance(start.warm_start, WarmStart) and start.warm_start.point is point and problem.alpha:
            policy.set_hessian(start.warm_start.hessian_sums)
            return make_iterate(problem, point, start.warm_start.sums, Derivatives.GRADIENT)
    if point is None:
        return None
    point = point._replace(intercepts=problem.project_intercepts(point.intercepts))
    return evaluate_iterate(problem, point, policy.initial_derivatives)


def _fit_null_model(problem: Problem[SmoothLoss], code_weights: Array) -> tuple[Parameters, float]:
    """Return a nearly optimal point with zero weights, and its objective, without a pass over the rows."""
    loss = problem.loss
    intercepts = problem.project_intercepts(loss.compute_null_intercepts(code_weights))
    point = problem.make_zero_parameters()._replace(intercepts=intercepts)
    projections = np.zeros((problem.basis.shape[1], loss.code_count))
    value = loss.evaluate(projections, intercepts, np.arange(loss.code_count), code_weights).value
    return point, value + problem.evaluate_penalty(point)
