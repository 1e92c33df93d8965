"""The entry point of the hinge solvers."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.optimize import isotonic_regression

from minrisk.kernels.gram import GramDesignMatrix
from minrisk.losses.hinge import Hinge
from minrisk.solvers.convergence import ConvergenceMonitor
from minrisk.solvers.hinge.admm import solve_admm
from minrisk.solvers.hinge.automatic import solve_automatically
from minrisk.solvers.hinge.block import evaluate_objective, make_hinge_blocks
from minrisk.solvers.hinge.coordinate.solve import solve_coordinate
from minrisk.solvers.hinge.cutting_plane.accpm import solve_accpm
from minrisk.solvers.hinge.cutting_plane.bmrm import solve_bmrm
from minrisk.solvers.hinge.equilibration import ParameterScales, equilibrate_problem
from minrisk.solvers.hinge.interior_point import solve_interior_point, supports_interior_point
from minrisk.solvers.hinge.newton.solve import solve_newton
from minrisk.solvers.hinge.problem import HingeProblem, Iterate
from minrisk.solvers.hinge.support import prune_support
from minrisk.solvers.problem import Parameters, Problem, Solution, SolverStatus
from minrisk.solvers.settings import SolverSettings

SOLVERS: dict[str, Callable[[HingeProblem, ConvergenceMonitor, Iterate | None], Iterate]] = {
    "auto": solve_automatically,
    "coordinate": solve_coordinate,
    "newton": solve_newton,
    "admm": solve_admm,
    "bmrm": solve_bmrm,
    "accpm": solve_accpm,
}
# An unpenalized, equilibrated objective of at most this value is zero up to rounding.
ZERO_OBJECTIVE_TOLERANCE = 1e-11


def solve_hinge(
    problem: Problem[Hinge],
    settings: SolverSettings,
    start: Solution[object] | None = None,
    *,
    decreasing_intercepts: bool = False,
) -> Solution[Parameters]:
    """Minimize the objective of `problem`.

    `start` is the solution of a problem that differs only in alpha. `decreasing_intercepts` constrains the
    intercepts to be nonincreasing. The solution's `warm_start` is the loss gradient that its duals define.
    """
    _validate_solver(problem, settings.solver)
    equilibrated, scales = equilibrate_problem(problem)
    iterate = None if start is None else _make_warm_start(start, scales)
    with ConvergenceMonitor(settings, 0.0 if problem.alpha else ZERO_OBJECTIVE_TOLERANCE) as monitor:
        iterate = SOLVERS[settings.solver](equilibrated, monitor, iterate)
        if monitor.solver == "newton" and not problem.blocks.design.explicit:
            iterate = _remove_value_drift(equilibrated, monitor, iterate)
        if decreasing_intercepts:
            iterate = _enforce_intercept_order(equilibrated, monitor, iterate)
        if not problem.blocks.design.explicit and iterate.duals is not None:
            prune_support(equilibrated, monitor, iterate.duals)
    assert monitor.point is not None
    result = monitor.make_result(scales.objective)
    return Solution(scales.to_original(monitor.point), result, iterate.duals, iterate.loss_gradient, problem)


def _validate_solver(problem: Problem[Hinge], solver: str) -> None:
    if solver not in SOLVERS:
        raise ValueError(f"solver must be one of {list(SOLVERS)}, not {solver!r}.")
    if solver == "coordinate" and problem.blocks.merged is None:
        raise ValueError('solver="coordinate" needs the rows in memory. Use solver="auto".')


def _make_warm_start(start: Solution[object], scales: ParameterScales) -> Iterate:
    duals = None if start.duals is None else start.duals.copy()
    loss_gradient = start.warm_start if isinstance(start.warm_start, Parameters) else None
    return Iterate(scales.to_equilibrated(start.point), duals, loss_gradient=loss_gradient)


def _remove_value_drift(problem: HingeProblem, monitor: ConvergenceMonitor, iterate: Iterate) -> Iterate:
    """Recompute an exact kernel's values from the coefficients, and continue while that reopens the gap.

    Newton's steps amplify the rounding error between the two, and the fitted model has only the coefficients.
    """
    design = problem.blocks.design
    assert isinstance(design, GramDesignMatrix)
    blocks = make_hinge_blocks(problem, problem.blocks, None)
    while True:
        assert monitor.point is not None
        design.gram.fill_values(monitor.point.weights)
        monitor.objective = evaluate_objective(problem, blocks, monitor.point)
        if monitor.status:
            return iterate
        iterate = solve_newton(problem, monitor, Iterate(monitor.point.scale(1.0), iterate.duals))


def _enforce_intercept_order(problem: HingeProblem, monitor: ConvergenceMonitor, iterate: Iterate) -> Iterate:
    """Solve again under the order constraint, if projecting onto it leaves a gap above the tolerance.

    The constraint is seldom active, and the lower bound of the unconstrained problem remains valid.
    """
    was_violated = _project_intercepts_onto_order(problem, monitor)
    if was_violated and not monitor.status:
        assert monitor.point is not None
        constrained = replace(problem, decreasing_intercepts=True)
        solver = "auto" if monitor.settings.solver == "coordinate" else monitor.settings.solver
        if solver == "auto" and supports_interior_point(constrained):
            iterate = solve_interior_point(constrained, monitor)
        if not monitor.status:
            iterate = SOLVERS[solver](constrained, monitor, Iterate(monitor.point, iterate.duals))
        _project_intercepts_onto_order(problem, monitor)
        monitor.terminate(monitor.status or SolverStatus.STALLED)
    return iterate


def _project_intercepts_onto_order(problem: HingeProblem, monitor: ConvergenceMonitor) -> bool:
    """Make the intercepts of `monitor.point` nonincreasing, and return whether they changed."""
    assert monitor.point is not None
    weights, intercepts = monitor.point
    if (np.diff(intercepts) <= 0).all():
        return False
    monitor.point = Parameters(weights, isotonic_regression(intercepts, increasing=False).x.copy())
    blocks = make_hinge_blocks(problem, problem.blocks, None)
    monitor.objective = evaluate_objective(problem, blocks, monitor.point)
    return True
