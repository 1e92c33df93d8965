"""`solver="auto"`: coordinate ascent, ADMM or a smaller fit, followed by Newton's method if needed.

Every choice depends on operation counts and never on the clock, so the same call gives the same model.
Costs are in multiply-adds of a compiled loop.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

from minrisk.solvers.convergence import ConvergenceMonitor
from minrisk.solvers.hinge.admm import solve_admm, supports_admm
from minrisk.solvers.hinge.coarsening import (
    COARSE_TOL,
    coarsen_problem,
    interpolate_solution,
    supports_coarsening,
)
from minrisk.solvers.hinge.coordinate.batch_solver import supports_row_batches
from minrisk.solvers.hinge.coordinate.solve import solve_coordinate
from minrisk.solvers.hinge.coordinate.solver import PYTHON_EPOCH_COST, estimate_update_cost
from minrisk.solvers.hinge.newton.linear_systems import BLAS_SPEEDUP, estimate_method_costs
from minrisk.solvers.hinge.newton.solve import solve_newton
from minrisk.solvers.hinge.problem import HingeProblem, Iterate
from minrisk.solvers.problem import Parameters
from minrisk.solvers.settings import SolverSettings

# The expected number of Newton iterations. If every row can be fitted, most rows are at a kink.
TYPICAL_NEWTON_ITERATIONS = 45
GRAM_NEWTON_ITERATIONS = 100
INTERPOLATING_NEWTON_ITERATIONS = 200
# The speed of a pass by row batches, relative to `estimate_update_cost`.
ROW_BATCH_SPEEDUP = 1.8

# A fit to a sample with this many rows per parameter leaves only a few Newton iterations.
SAMPLE_ROWS_PER_PARAMETER = 20
MIN_SAMPLE_ROWS = 10_000
MAX_SAMPLE_ENTRIES = 2**24
SAMPLE_PROPORTION = 1 / 8
SAMPLE_TOL = 1e-2
# The margin error of a fit to a sample is about this factor times sqrt(parameters / rows).
SAMPLE_MARGIN_ERROR = 0.15

# ADMM runs first above this many parameters.
ADMM_PARAMETER_THRESHOLD = 400
# After this many ADMM iterations Newton's method takes over, if it can factorize its linear systems.
MAX_ADMM_ITERATIONS = 300


def solve_automatically(problem: HingeProblem, monitor: ConvergenceMonitor, start: Iterate | None) -> Iterate:
    """Run the first-order solver that suits `problem`, and continue with Newton's method if it is slow."""
    if (
        supports_admm(problem)
        and len(problem.basis) > 2
        and problem.parameter_count > ADMM_PARAMETER_THRESHOLD
    ):

        def should_switch(iteration_count: int, free_dual_count: int) -> bool:
            # Conjugate gradients are always available. Any other method is a factorization.
            return (
                iteration_count >= MAX_ADMM_ITERATIONS
                and len(estimate_method_costs(problem, free_dual_count)) > 1
            )

        start = solve_admm(problem, monitor, start, should_switch)
    elif start is None and (sample_size := _choose_sample_size(problem)):
        return solve_newton(problem, monitor, _solve_sample(problem, monitor.settings, sample_size))
    elif problem.blocks.merged is None:
        return solve_newton(problem, monitor, start)
    elif start is None and supports_coarsening(problem):
        coarse_point = _solve_roughly(coarsen_problem(problem), monitor.settings, COARSE_TOL)
        return solve_newton(problem, monitor, interpolate_solution(problem, coarse_point))
    else:
        start = solve_coordinate(
            problem, monitor, start, SolverSwitchRule(problem, monitor.settings).should_switch
        )
    return start if monitor.status else solve_newton(problem, monitor, start)


def _choose_sample_size(problem: HingeProblem) -> int:
    """Return the number of rows of the sample that initializes Newton's method, or 0 for no sample."""
    size = int(problem.blocks.n_rows * SAMPLE_PROPORTION)
    min_size = max(SAMPLE_ROWS_PER_PARAMETER * problem.parameter_count, MIN_SAMPLE_ROWS)
    if problem.blocks.merged is None:
        # Each iteration needs round trips to the workers, so a good start is always worth its cost.
        return max(size, min_size)
    return size if size >= min_size else 0


def _solve_sample(problem: HingeProblem, settings: SolverSettings, size: int) -> Iterate:
    max_size = MAX_SAMPLE_ENTRIES // problem.blocks.design.n_columns
    sample = problem.blocks.sample(min(size, max_size), settings.context.seed)
    # A per-row loss needs the original row indices, which `resplit` discards.
    blocks = sample if problem.loss.per_row else sample.resplit()
    point = _solve_roughly(replace(problem, blocks=blocks), settings, SAMPLE_TOL)
    return Iterate(point, None, SAMPLE_MARGIN_ERROR * math.sqrt(problem.parameter_count / sample.n_rows))


def _solve_roughly(problem: HingeProblem, settings: SolverSettings, tol: float) -> Parameters:
    monitor = ConvergenceMonitor(settings.without_progress()._replace(tol=tol))
    solve_automatically(problem, monitor, None)
    assert monitor.point is not None
    return monitor.point


class SolverSwitchRule:
    """Decides when coordinate ascent, at its observed rate, would take longer than Newton's method."""

    def __init__(self, problem: HingeProblem, settings: SolverSettings) -> None:
        self._problem = problem
        self._tol = settings.tol
        self._max_passes = settings.max_iter / 2
        self._history: list[tuple[float, float]] = []  # (passes, lowest gap)

    def should_switch(self, passes: float, gap: float, count_free_duals: Callable[[], int]) -> bool:
        """Record the `gap` after `passes` over the rows, and return whether to switch to Newton's method."""
        if not self._history:
            self._history.append((0.0, max(10 * gap, 1.0)))
        earlier_passes, earlier_gap = self._history[len(self._history) // 2]
        gap = min(gap, self._history[-1][1])
        self._history.append((passes, gap))
        convergence_rate = math.log(earlier_gap / gap) / (passes - earlier_passes)

        def is_newton_faster(newton_passes: float) -> bool:
            if passes >= min(2 * newton_passes, self._max_passes):
                return True
            is_slow = not self._problem.alpha or math.log(gap / self._tol) >= convergence_rate * newton_passes
            return is_slow and passes >= newton_passes / 4

        # A lower bound on Newton's cost usually decides without counting the free duals.
        if not is_newton_faster(self._estimate_newton_passes(0.0, 0)):
            return False
        term_count = count_free_duals()
        system_cost = min(estimate_method_costs(self._problem, term_count).values())
        return is_newton_faster(self._estimate_newton_passes(system_cost, term_count))

    def _estimate_newton_passes(self, system_cost: float, term_count: int) -> float:
        """Return the time of a Newton solve, in passes of coordinate ascent."""
        problem = self._problem
        design = problem.blocks.design
        speedup = BLAS_SPEEDUP if design.weight_layout == "C" else 1
        product_cost = design.n_entries * problem.basis.shape[1] / speedup
        screening_cost = (design.n_rows / 4 + 2 * term_count) * 25 * (len(problem.basis) + 4)
        iteration_cost = system_cost + product_cost + screening_cost + 6 * PYTHON_EPOCH_COST
        if not design.explicit:
            iteration_count = GRAM_NEWTON_ITERATIONS
        elif problem.can_interpolate:
            iteration_count = INTERPOLATING_NEWTON_ITERATIONS
        else:
            iteration_count = TYPICAL_NEWTON_ITERATIONS
        return iteration_count * iteration_cost / self._pass_cost

    @cached_property
    def _pass_cost(self) -> float:
        speedup = ROW_BATCH_SPEEDUP if supports_row_batches(self._problem) else 1
        return self._problem.blocks.n_rows * estimate_update_cost(self._problem) / speedup + PYTHON_EPOCH_COST
