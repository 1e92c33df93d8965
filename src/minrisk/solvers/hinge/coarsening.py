"""A problem with a subset of many thresholds, whose solution initializes Newton's method.

From a poor start, most of a row's hinges pass through their kinks, and the time grows superlinearly.
"""

from dataclasses import replace

import numpy as np

from minrisk.runtime.arrays import Array
from minrisk.solvers.hinge.packed_basis import pack_basis
from minrisk.solvers.hinge.problem import HingeProblem, Iterate
from minrisk.solvers.problem import Parameters

MIN_THRESHOLDS = 48
COARSE_THRESHOLDS = 16
COARSE_TOL = 1e-3
# The approximate error of the margins at the interpolated point.
INTERPOLATION_ERROR = 0.1
# On wider rows, coordinate ascent is faster than Newton's method from any start.
MAX_COLUMNS = 200
MIN_ROWS_PER_COLUMN = 12


def supports_coarsening(problem: HingeProblem) -> bool:
    """Return whether the rows are short, and have hinges at the majority of many thresholds."""
    output_count, projection_count = problem.basis.shape
    design = problem.blocks.design
    return bool(
        output_count >= MIN_THRESHOLDS
        and projection_count == 1
        and not problem.loss.simplex
        and problem.intercepts_are_untied
        and design.explicit
        and design.n_columns <= min(MAX_COLUMNS, design.n_rows / MIN_ROWS_PER_COLUMN)
        and 2 * np.count_nonzero(problem.loss.slope) > problem.loss.slope.size
    )


def coarsen_problem(problem: HingeProblem) -> HingeProblem:
    """Return `problem` with COARSE_THRESHOLDS thresholds, and the same ratio of the penalty to the loss."""
    outputs = _select_outputs(problem)
    loss = problem.loss
    return replace(
        problem,
        loss=loss._replace(margin=loss.margin.take(outputs, 1), slope=loss.slope.take(outputs, 1)),
        basis=problem.basis[outputs],
        packed_basis=pack_basis(problem.basis[outputs]),
        intercept_basis=np.eye(len(outputs)),
        alpha=problem.alpha * len(outputs) / len(problem.basis),
    )


def interpolate_solution(problem: HingeProblem, coarse: Parameters) -> Iterate:
    """Return a start for `problem` from a solution of `coarsen_problem(problem)`."""
    intercepts = np.interp(np.arange(len(problem.basis)), _select_outputs(problem), coarse.intercepts)
    return Iterate(Parameters(coarse.weights, intercepts), None, INTERPOLATION_ERROR)


def _select_outputs(problem: HingeProblem) -> Array:
    """Return the center of each of COARSE_THRESHOLDS equal ranges of the thresholds."""
    return (2 * np.arange(COARSE_THRESHOLDS) + 1) * len(problem.basis) // (2 * COARSE_THRESHOLDS)
