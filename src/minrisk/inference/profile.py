"""Profile-likelihood intervals."""

import math

import numpy as np
from scipy import optimize

from minrisk.inference.fitting import LikelihoodProblem
from minrisk.inference.formula_estimates import FormulaEstimates
from minrisk.inference.likelihood.newton import InfeasibleStartError, Restriction
from minrisk.inference.training import TrainingSet
from minrisk.runtime.arrays import Array
from minrisk.solvers.problem import SolverStatus

# A bound further than this many standard errors from the estimate is infinite.
MAX_DISTANCE = 1000.0
DISTANCE_TOLERANCE = 1e-7
MAX_CONTINUATION_STEPS = 60


def compute_profile_intervals(
    estimates: FormulaEstimates, training: TrainingSet, indices: Array, critical_value: float
) -> Array:
    """Return, for each index, where the root of the likelihood-ratio statistic equals `critical_value`."""
    problem = LikelihoodProblem(training)
    bounds = np.full((len(indices), 2), np.nan)
    for row, index in enumerate(indices):
        if estimates.is_estimable[index]:
            for side, sign in enumerate((-1, 1)):
                distance = _Profile(problem, estimates, index, sign).find_distance(critical_value)
                bounds[row, side] = (
                    estimates.values[index] + sign * distance * estimates.standard_errors[index]
                )
    return bounds


class _Profile:
    """The profile of one parameter on one side of its estimate. Distances are in standard errors."""

    def __init__(
        self, problem: LikelihoodProblem, estimates: FormulaEstimates, index: int, sign: int
    ) -> None:
        self._problem = problem
        self._minimum_value = -estimates.log_likelihood
        self._restriction = Restriction(problem.is_free, problem.transform[index])
        # Along this direction the other parameters stay optimal under the quadratic approximation.
        direction = sign * estimates.covariance[index] / estimates.standard_errors[index]
        optimum = np.append(estimates.values, estimates.deviations)
        self._direction, start = np.linalg.solve(problem.transform, np.column_stack([direction, optimum])).T
        self._solutions = {0.0: (start, 0.0)}

    def find_distance(self, critical_value: float) -> float:
        """Return the distance of the bound, or NaN if a restricted fit does not converge."""
        inner = 0.0
        outer = critical_value
        try:
            while (root := self._compute_root(outer)) < critical_value:
                inner = outer
                outer *= min(1.05 * critical_value / max(root, 1e-3), 3)
                if outer > MAX_DISTANCE:
                    return math.inf
            return optimize.brentq(
                lambda distance: self._compute_root(distance) - critical_value,
                inner,
                outer,
                xtol=DISTANCE_TOLERANCE,
            )
        except _ProfileError:
            return math.nan

    def _compute_root(self, distance: float) -> float:
        """Return the root of the likelihood-ratio statistic, continuing from the nearest solved distance."""
        target = distance
        for _ in range(MAX_CONTINUATION_STEPS):
            if distance in self._solutions:
                return self._solutions[distance][1]
            nearest = min(self._solutions, key=lambda solved: abs(solved - target))
            start = self._solutions[nearest][0] + (target - nearest) * self._direction
            try:
                minimum = self._problem.minimize_from(start, self._restriction)
            except InfeasibleStartError:
                target = (nearest + target) / 2
                continue
            if minimum.status not in (SolverStatus.OPTIMAL, SolverStatus.SEPARABLE):
                break
            self._solutions[target] = (
                minimum.parameters,
                math.sqrt(max(2 * (minimum.value - self._minimum_value), 0)),
            )
            target = distance
        raise _ProfileError


class _ProfileError(Exception):
    """A restricted fit did not converge."""
