"""Selection of a useful model among the near-optimal points of a degenerate hinge problem.

Where no class has a majority, the optimum of a multi-class hinge gives several classes the same score, and
the solver's error decides the argmax. The steps are:

1. Detect ties as a point mass at 0 in the distribution of the gap between the two highest scores.
2. Remove the solver's error. Score functions that coincide are made equal, and ties on only some of the
   rows, which repeated rows cause, need a solve at a tighter tolerance.
3. Add the largest multiple of a likelihood fit that keeps the objective within `tol` of the lower bound.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from minrisk.estimators.formulations.hinge import HINGE_TOL
from minrisk.estimators.formulations.training_cost import PredictionSummary, summarize_predictions
from minrisk.losses.hinge import Hinge, Regret
from minrisk.runtime.arrays import Array, IndexArray
from minrisk.solvers.blocks import Block
from minrisk.solvers.problem import Parameters, Problem, Result, Solution, SolverStatus
from minrisk.solvers.settings import SolverSettings

# Scores that differ by less than this multiple of tol, in units of the margin, count as tied.
TIE_TOLERANCE_PER_TOL = 10
MAX_TIE_TOLERANCE = 0.05
# Score functions coincide if their root-mean-square difference is below this multiple of that tolerance.
COINCIDENCE_FACTOR = 3
# The density of the gaps near 0 is estimated on an interval this many times as long.
DENSITY_INTERVAL_FACTOR = 4
MIN_TIED_PROPORTION = 0.01
# The point mass must exceed this many standard errors of the density estimate.
MIN_STANDARD_ERRORS = 3
# A nondegenerate optimum also ties some support vectors, in proportion to the number of parameters.
TIED_ROWS_PER_PARAMETER = 0.25
MAX_TIED_SUPPORT_PROPORTION = 0.25
# The tolerance of the second solve is this multiple of tol.
REFINED_TOL_FACTOR = 0.01
# The step's increase of the objective is within this relative error of the largest that `tol` allows.
STEP_RTOL = 0.1
MAX_STEP_EVALUATIONS = 30


@dataclass(frozen=True, eq=False)
class TieBreaker(ABC):
    """Detects and resolves tied scores in the solutions of a hinge `problem`."""

    problem: Problem[Hinge]
    regret: Regret
    settings: SolverSettings
    margin: float  # the score difference that the loss requires between the two nearest classes
    observation_count: float
    decreasing_intercepts: bool = False

    @property
    def tie_tolerance(self) -> float:
        return self.margin * min(TIE_TOLERANCE_PER_TOL * self.settings.tol, MAX_TIE_TOLERANCE)

    def resolve_ties(
        self, solution: Solution[object], fit_direction: Callable[[SolverSettings], Parameters]
    ) -> tuple[Solution[object], float]:
        """Return `solution`, moved along the fitted direction if it has ties, and its mean regret."""
        summary = self._summarize(solution.point)
        result = solution.result
        if result.status == SolverStatus.OPTIMAL and result.objective > 0 and self._has_ties(summary):
            solution = self._break_ties(solution, fit_direction)
            summary = self._summarize(solution.point)
        return solution, summary.regret

    @abstractmethod
    def get_score_form(self, parameters: Parameters) -> tuple[Array, Parameters]:
        """Return the basis and the parameters of the scores whose argmax is the prediction."""

    def remove_solver_error(self, solution: Solution[object]) -> tuple[Solution[object], bool]:
        """Return `solution` without the error that a closed form removes, and whether ties may remain."""
        return solution, True

    def _summarize(self, parameters: Parameters) -> PredictionSummary:
        limits = (self.tie_tolerance, DENSITY_INTERVAL_FACTOR * self.tie_tolerance)
        basis, score_parameters = self.get_score_form(parameters)
        return summarize_predictions(self.problem.blocks, self.regret, basis, score_parameters, limits)

    def _has_ties(self, summary: PredictionSummary) -> bool:
        """Return whether more training rows have tied top scores than at a nondegenerate optimum."""
        tied, nearby = summary.tied_proportions
        expected = max(nearby - tied, 0) / (DENSITY_INTERVAL_FACTOR - 1)
        variance = expected * DENSITY_INTERVAL_FACTOR / (DENSITY_INTERVAL_FACTOR - 1) / self.observation_count
        parameter_count = self.problem.basis.shape[1] * self.problem.blocks.design.n_columns
        tied_support = TIED_ROWS_PER_PARAMETER * parameter_count / self.observation_count
        min_point_mass = MIN_TIED_PROPORTION + min(tied_support, MAX_TIED_SUPPORT_PROPORTION)
        return bool(tied - expected > min_point_mass + MIN_STANDARD_ERRORS * math.sqrt(variance))

    def _break_ties(
        self, solution: Solution[object], fit_direction: Callable[[SolverSettings], Parameters]
    ) -> Solution[object]:
        solution, has_remaining_ties = self.remove_solver_error(solution)
        if has_remaining_ties:
            solution = refine_solution(
                self.problem, self.settings, solution, decreasing_intercepts=self.decreasing_intercepts
            )
            if not self._has_ties_at_default_tol(solution):
                return solution
            solution, _ = self.remove_solver_error(solution)
        return self._step_to_tolerance(solution, fit_direction(self.settings))

    def _has_ties_at_default_tol(self, solution: Solution[object]) -> bool:
        """Return False if the refined `solution` separates the scores that a loose `tol` counted as tied."""
        tol = max(HINGE_TOL, solution.result.gap)
        if tol >= self.settings.tol:
            return True
        strict = replace(self, settings=self.settings._replace(tol=tol))
        return strict._has_ties(strict._summarize(solution.point))

    def _step_to_tolerance(self, solution: Solution[object], direction: Parameters) -> Solution[object]:
        """Add the multiple of `direction`, at most `margin`, that raises the gap to just below `tol`.

        The objective is convex and nearly linear in so short a step, so the secant method usually needs two
        evaluations.
        """
        max_objective = _compute_lower_bound(solution.result) / (1 - self.settings.tol)
        max_error = STEP_RTOL / 2 * (max_objective - solution.result.objective)
        target_objective = max_objective - max_error
        previous_step = 0.0
        previous_excess = solution.result.objective - target_objective
        step = self.margin * self.settings.tol
        for _ in range(MAX_STEP_EVALUATIONS):
            moved = _move_solution(self.problem, solution, solution.point.add_scaled(step, direction))
            excess = moved.result.objective - target_objective
            slope = (excess - previous_excess) / (step - previous_step)
            next_step = min(max(step - excess / slope, 0) if slope > 0 else 10 * step, self.margin)
            if abs(excess) <= max_error or next_step in (step, 0):
                break
            previous_step, previous_excess = step, excess
            step = next_step
        return moved if moved.result.gap <= self.settings.tol else solution


class StructuredTieBreaker(TieBreaker):
    """The tie-break of a simplex hinge, whose outputs are the scores."""

    def get_score_form(self, parameters: Parameters) -> tuple[Array, Parameters]:
        return self.problem.basis, parameters

    def remove_solver_error(self, solution: Solution[object]) -> tuple[Solution[object], bool]:
        """Make nearly equal score functions equal."""
        groups = self._group_coinciding_scores(solution.point)
        is_first = groups == np.arange(len(groups))
        if is_first.all():
            return solution, True
        merged = _equalize_scores(self.problem.basis, solution.point, groups)
        merged_solution = _move_solution(self.problem, solution, merged)
        if merged_solution.result.gap > self.settings.tol:
            return solution, True
        # Only the first class of each group competes, so that ties within a group are not counted.
        intercepts = np.where(is_first, merged.intercepts, -np.inf)
        return merged_solution, self._has_ties(self._summarize(Parameters(merged.weights, intercepts)))

    def _group_coinciding_scores(self, parameters: Parameters) -> IndexArray:
        """Return the first class of each class's group, whose scores have small mean square differences."""
        coefficients = np.column_stack([self.problem.basis, parameters.intercepts])
        moments = self.problem.blocks.sum(_sum_projection_products, parameters.weights)
        products = coefficients @ moments @ coefficients.T
        squared_differences = products.diagonal() + products.diagonal()[:, None] - 2 * products
        coincides = squared_differences < (COINCIDENCE_FACTOR * self.tie_tolerance) ** 2
        # Squaring the adjacency matrix doubles the length of the paths that it covers.
        np.fill_diagonal(coincides, True)
        for _ in range(len(coincides).bit_length()):
            coincides = coincides @ coincides.astype(np.float32) > 0
        groups: IndexArray = coincides.argmax(axis=1)
        return groups


def refine_solution(
    problem: Problem[Hinge],
    settings: SolverSettings,
    solution: Solution[object],
    *,
    decreasing_intercepts: bool = False,
) -> Solution[object]:
    """Continue the solve at `settings.tol * REFINED_TOL_FACTOR`. The status stays that of `solution`."""
    from minrisk.solvers.hinge import solve_hinge

    result = solution.result
    refined_settings = settings.without_progress()._replace(
        solver="auto",
        tol=settings.tol * REFINED_TOL_FACTOR,
        max_iter=max(settings.max_iter - result.n_iter, 1),
    )
    refined = solve_hinge(problem, refined_settings, solution, decreasing_intercepts=decreasing_intercepts)
    if refined.result.gap >= result.gap:
        return solution
    elapsed = result.history[-1][0]
    history = result.history + tuple((elapsed + seconds, gap) for seconds, gap in refined.result.history)
    n_iter = min(result.n_iter + refined.result.n_iter, settings.max_iter)
    combined = replace(
        refined.result, status=result.status, solver=result.solver, n_iter=n_iter, history=history
    )
    return replace(refined, result=combined)


def _compute_lower_bound(result: Result) -> float:
    """Return the lower bound on the optimum that `result` states."""
    return result.objective * (1 - result.gap)


def _move_solution(
    problem: Problem[Hinge], solution: Solution[object], parameters: Parameters
) -> Solution[object]:
    """Return `solution` at other `parameters`, with their objective and their gap to the same lower bound."""
    from minrisk.solvers.hinge import evaluate_hinge_objective

    objective = evaluate_hinge_objective(problem, parameters)
    gap = max(1 - _compute_lower_bound(solution.result) / objective, 0.0) if objective else 0.0
    *earlier, (seconds, _) = solution.result.history
    result = replace(solution.result, objective=objective, gap=gap, history=(*earlier, (seconds, gap)))
    return replace(solution, point=parameters, result=result)


def _sum_projection_products(block: Block, weights: Array) -> Array:
    """Return the weighted second moments of the projections with a constant 1 appended."""
    projections = block.design.matmat(weights)
    means = block.weights @ projections
    projections *= np.sqrt(block.weights)[:, None]
    return np.block([[projections.T @ projections, means[:, None]], [means, block.weights.sum()]])


def _equalize_scores(basis: Array, parameters: Parameters, groups: IndexArray) -> Parameters:
    """Return the orthogonal projection of `parameters` onto equal scores within each group."""
    same_group = groups == groups[:, None]
    averaging = same_group / same_group.sum(axis=1, keepdims=True)
    deviations = basis - averaging @ basis
    _, singular_values, directions = np.linalg.svd(deviations, full_matrices=False)
    directions = directions[singular_values > 1e-10 * np.abs(basis).max()]
    weights = parameters.weights.copy(order="K")
    weights -= directions.T @ (directions @ weights)
    return Parameters(weights, averaging @ parameters.intercepts)
