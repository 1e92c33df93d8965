"""An upper bound on the duality gap, from one evaluation of the gradient.

The tangent plane of each row's loss is a minorant, so the rows' gradients are a dual point. With alpha > 0,
the minimum of the tangent planes plus the penalty is `objective - |gradient|^2 / (2 alpha)`.

With unpenalized intercepts, dual feasibility requires a zero intercept gradient. Each tangent plane is
therefore mixed with a small proportion of a linear minorant that cancels that gradient (see
`SmoothLoss.compute_dual_slack`), and the bound includes the largest possible effect of the mixture.
"""

from typing import NamedTuple

import numpy as np

from minrisk.losses.smooth import SmoothLoss
from minrisk.runtime.arrays import Array
from minrisk.solvers.problem import Problem
from minrisk.solvers.smooth.line_search import Iterate


class GapBound(NamedTuple):
    """The optimal objective is at least the current objective minus `total`."""

    total: float
    feasible: float  # the value of `total` if unpenalized intercepts had a zero gradient


def compute_gap_bound(
    problem: Problem[SmoothLoss], iterate: Iterate, dual_slack: Array, mean_squared_norm: float
) -> GapBound:
    """Return the bound at `iterate`. `mean_squared_norm` is the weighted mean of the squared row norms."""
    point, gradient = iterate.point, iterate.gradient

    def compute_norm(weights: Array) -> float:
        return max(problem.blocks.design.inner(weights, weights), 0.0) ** 0.5

    gradient_norm = compute_norm(gradient.weights)
    weight_gap = gradient_norm**2 / (2 * problem.alpha)
    if problem.intercept_alpha:
        total = weight_gap + float(gradient.intercepts @ gradient.intercepts) / (2 * problem.intercept_alpha)
        return GapBound(total, total)

    infeasibility = float((np.abs(gradient.intercepts) / dual_slack).max())
    mixing_weight = infeasibility / (1 + infeasibility)
    minorant_norm = problem.loss.max_minorant_norm
    output_bound = problem.max_basis_row_norm * iterate.sums.projection_squares**0.5
    output_bound += float(np.abs(point.intercepts).max())
    # Mixing lowers the value of the minorant at `point`, and changes its gradient.
    value_change = mixing_weight * (iterate.sums.value + minorant_norm * output_bound)
    gradient_change = minorant_norm * problem.max_basis_row_norm * mean_squared_norm**0.5
    gradient_change += problem.alpha * compute_norm(point.weights)
    total = value_change + (gradient_norm + mixing_weight * gradient_change) ** 2 / (2 * problem.alpha)
    return GapBound(total, weight_gap)
