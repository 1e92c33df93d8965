"""Evaluation of the objective at a point, and the line search along a descent direction."""

from typing import NamedTuple

from minrisk.losses.smooth import SmoothLoss
from minrisk.solvers.problem import Parameters, Problem
from minrisk.solvers.smooth.evaluation import Derivatives, LossSums, evaluate_block

ARMIJO_CONSTANT = 1e-4
MAX_TRIALS = 50


class Iterate(NamedTuple):
    """A point with its objective and gradient."""

    point: Parameters
    objective: float
    gradient: Parameters
    sums: LossSums
    derivatives: Derivatives  # those that `sums` contains


def evaluate_iterate(
    problem: Problem[SmoothLoss], point: Parameters, derivatives: Derivatives
) -> Iterate | None:
    """Evaluate `point` in one pass over the rows. Return None if its objective is not finite."""
    if not problem.loss.is_feasible(point.intercepts):
        return None
    sums = problem.blocks.sum(evaluate_block, problem.loss, point, derivatives)
    return make_iterate(problem, point, sums, derivatives)


def make_iterate(
    problem: Problem[SmoothLoss], point: Parameters, sums: LossSums, derivatives: Derivatives
) -> Iterate | None:
    """Add the penalty to the `sums` of the loss. Return None if the objective is not finite."""
    objective = sums.value + problem.evaluate_penalty(point)
    if not objective < 1e100:
        return None
    objective = max(objective, 1e-300)  # A likelihood can underflow to 0, which would count as optimal.
    return Iterate(point, objective, problem.compute_gradient(point, sums.gradient), sums, derivatives)


def search_line(
    problem: Problem[SmoothLoss],
    start: Iterate,
    direction: Parameters,
    derivatives: Derivatives,
    rounding_error: float,
    *,
    is_hessian_cheap: bool,
) -> Iterate | None:
    """Return the next iterate along `direction` with its `derivatives`, or None if the search fails.

    A step is accepted by the Armijo condition, or by the directional derivative if the change of the
    objective is within `rounding_error`. A cheap Hessian is evaluated in the first trial, which is usually
    accepted. An expensive one is evaluated only at the accepted point.
    """
    slope = problem.inner(start.gradient, direction)
    if not slope <= 0:
        return None
    trial_derivatives = min(derivatives, Derivatives.INTERCEPT_HESSIAN)
    step_size = 1.0
    for trial_index in range(MAX_TRIALS):
        is_first = trial_index == 0
        requested = derivatives if is_first and is_hessian_cheap else trial_derivatives
        trial = evaluate_iterate(problem, start.point.add_scaled(step_size, direction), requested)
        if trial is None:
            step_size /= 3
            continue
        change = trial.objective - start.objective
        trial_slope = problem.inner(trial.gradient, direction)
        satisfies_armijo = change <= ARMIJO_CONSTANT * step_size * slope
        if satisfies_armijo or (change <= rounding_error and trial_slope <= -0.8 * slope):
            if trial.derivatives == derivatives:
                return trial
            # Far from the optimum the curvature decreases along the step. Extrapolation may save a Hessian.
            if is_first and trial_slope < slope / 5 and -slope > 1e-4 * start.objective:
                extension = min(2 * trial_slope / min(slope - trial_slope, slope / 2), 3)
                point = trial.point.add_scaled(extension, direction)
                extended = evaluate_iterate(problem, point, trial_derivatives)
                if extended and extended.objective < trial.objective:
                    trial = extended
            return evaluate_iterate(problem, trial.point, derivatives)
        # Minimize the quadratic interpolant of the values, or of the slopes if rounding error dominates.
        curvature = 2 * (change / step_size - slope) if abs(change) > rounding_error else trial_slope - slope
        step_size *= min(max(-slope / curvature, 0.1), 0.6) if curvature > 0 else 0.5
    return None
