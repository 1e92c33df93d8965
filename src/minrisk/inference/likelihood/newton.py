"""Newton and BFGS minimization of a negative log-likelihood, with some parameters restricted.

The smooth solver handles convex losses of one weight matrix. These objectives may be nonconvex, and share
parameters between several linear predictors, but have few enough parameters for a dense Hessian.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from minrisk.runtime.arrays import Array
from minrisk.solvers.problem import SolverStatus
from minrisk.solvers.smooth.preconditioners import DampedCholesky

SUFFICIENT_DECREASE = 1e-4
MAX_LINE_SEARCH_STEPS = 40
# The rounding error of an objective, and the least decrease that is more than that, relative to its start.
ROUNDING_ERROR = 1e-14
NEGLIGIBLE_DECREASE = 1e-13
# Near a minimum the steps vanish. Without one, each step changes some linear predictor by about 1.
CONVERGED_STEP = 1e-7
DIVERGENT_STEP = 1e-3
MAX_FLAT_STEPS = 3
# BFGS stops about 3e-4 standard errors from the minimum.
QUASI_NEWTON_DECREMENT = 1e-7


class Evaluation(NamedTuple):
    """An objective and its derivatives at `parameters`."""

    parameters: Array
    value: float
    gradient: Array
    hessian: Array | None = None


class Restriction(NamedTuple):
    """The directions in which the parameters may move from their start."""

    is_free: Array
    fixed_combination: Array | None = None  # c such that c @ parameters stays constant


class Minimum(NamedTuple):
    """Where a minimization ended."""

    parameters: Array
    value: float
    hessian: Array  # for BFGS, the approximation that it started from
    status: SolverStatus
    iteration_count: int
    decrement: float  # twice the further decrease that the quadratic model predicts


# Returns None where the likelihood is zero or undefined.
type Objective = Callable[[Array], Evaluation | None]


class InfeasibleStartError(ValueError):
    """The likelihood is zero or undefined at the initial parameters."""


def factor_restricted_inverse(hessian: Array, restriction: Restriction) -> Array:
    """Return R such that R @ R.T inverts `hessian` on the allowed directions, damped until it is definite."""
    is_free = restriction.is_free
    root = np.zeros((len(is_free), np.count_nonzero(is_free)))
    root[is_free] = DampedCholesky(
        hessian[np.ix_(is_free, is_free)], 0.0, damping=1e-17
    ).compute_inverse_root()
    if restriction.fixed_combination is not None:
        normal = restriction.fixed_combination @ root
        root -= np.outer(root @ normal, normal / (normal @ normal))
    return root


def minimize_newton(
    objective: Objective,
    start: Array,
    restriction: Restriction,
    parameter_scales: Array,
    max_iter: int,
    tolerance: float = 0.0,
) -> Minimum:
    """Minimize an objective that returns its Hessian.

    `parameter_scales` is the typical change of a linear predictor for a unit change of each parameter.
    A positive `tolerance` on the decrement gives a rough minimum.
    """
    current = _evaluate_start(objective, start)
    initial_value = current.value
    flat_step_count = 0
    for iteration in range(1, max_iter + 1):
        assert current.hessian is not None
        root = factor_restricted_inverse(current.hessian, restriction)
        step = -root @ (current.gradient @ root)
        decrement = float(-current.gradient @ step)
        step_size = np.abs(step * parameter_scales).max()
        result = Minimum(
            current.parameters, current.value, current.hessian, SolverStatus.OPTIMAL, iteration, decrement
        )
        if decrement < tolerance:
            return result
        if decrement <= NEGLIGIBLE_DECREASE * initial_value:
            flat_step_count += 1
            if step_size <= CONVERGED_STEP:
                return result._replace(parameters=current.parameters + step)
        following = None
        if flat_step_count < MAX_FLAT_STEPS:
            following = _search_line(objective, current, step, ROUNDING_ERROR * initial_value)
        if following is None:
            if not flat_step_count:
                return result._replace(status=SolverStatus.STALLED)
            return result._replace(
                status=SolverStatus.SEPARABLE if step_size > DIVERGENT_STEP else SolverStatus.OPTIMAL
            )
        current = following
    return result._replace(status=SolverStatus.MAX_ITER)


def minimize_bfgs(
    objective: Objective, start: Array, restriction: Restriction, hessian: Array, max_iter: int
) -> Minimum:
    """Minimize an objective that returns only its gradient. `hessian` approximates its Hessian."""
    current = _evaluate_start(objective, start)
    root = factor_restricted_inverse(hessian, restriction)
    inverse = root @ root.T
    for iteration in range(1, max_iter + 1):
        step = -inverse @ current.gradient
        decrement = float(-current.gradient @ step)
        result = Minimum(
            current.parameters, current.value, hessian, SolverStatus.OPTIMAL, iteration, decrement
        )
        if decrement <= max(QUASI_NEWTON_DECREMENT, NEGLIGIBLE_DECREASE * current.value):
            return result
        following = _search_line(objective, current, step, ROUNDING_ERROR * current.value)
        if following is None:
            return result._replace(status=SolverStatus.STALLED)
        displacement = following.parameters - current.parameters
        gradient_change = following.gradient - current.gradient
        if (curvature := displacement @ gradient_change) > 0:
            predicted = inverse @ gradient_change
            correction = np.outer(
                displacement * (1 + gradient_change @ predicted / curvature) / 2 - predicted, displacement
            )
            inverse += (correction + correction.T) / curvature
        else:  # The objective is concave along the step, so the next one may be longer.
            inverse += np.outer(displacement, displacement) / -(current.gradient @ displacement)
        current = following
    return result._replace(status=SolverStatus.MAX_ITER)


def _evaluate_start(objective: Objective, start: Array) -> Evaluation:
    evaluation = objective(start)
    if evaluation is None:
        raise InfeasibleStartError(
            "The likelihood is zero at the initial parameters. Is an offset too large?"
        )
    return evaluation


def _search_line(objective: Objective, current: Evaluation, step: Array, noise: float) -> Evaluation | None:
    """Return the first evaluation along `step` with sufficient decrease, backtracking from the full step."""
    slope = current.gradient @ step
    length = 1.0
    for _ in range(MAX_LINE_SEARCH_STEPS):
        trial = objective(current.parameters + length * step)
        if trial is None:
            length /= 3
            continue
        increase = trial.value - current.value
        if increase <= SUFFICIENT_DECREASE * length * slope + noise:
            return trial
        length *= np.clip(-slope * length / (2 * (increase - slope * length)), 0.1, 0.6)
    return None
