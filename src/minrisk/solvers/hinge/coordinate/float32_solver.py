"""Coordinate ascent on sparse rows with many projections, whose time is that of fetching the weights.

In float32, 16 weights of a column fill one cache line. The rounded weights are the solver's point. Its
objective is evaluated in float64, and the lower bound depends only on the duals, which are float64.
"""

import math

import numpy as np

from minrisk.linalg.rows import allocate_float32_weights, project_rows
from minrisk.runtime.arrays import Array
from minrisk.solvers.hinge.block import HingeBlock, LossAndGap
from minrisk.solvers.hinge.coordinate.solver import DualCoordinateSolver
from minrisk.solvers.hinge.problem import HingeProblem, Iterate

# With fewer projections, columns or entries per column, float64 weights are as fast.
MIN_PROJECTIONS = 6
MIN_COLUMNS = 100
MIN_ENTRIES_PER_COLUMN = 2
MIN_TOL = 1e-5
# Rounding errors add about (1e-6 * proximal_weight / alpha)^2 to the gap. The proximal weight is below the
# mean square of a feature, which may be this multiple of alpha * sqrt(tol).
MAX_CURVATURE_RATIO = 1e5
# Within this range of the mean square of a feature, neither the features nor the weights overflow float32.
MEAN_SQUARE_RANGE = (1e-12, 1e12)


def supports_float32_weights(problem: HingeProblem, tol: float) -> bool:
    """Return whether float32 weights are faster for `problem`, and accurate enough for `tol`."""
    design = problem.blocks.design
    is_faster = (
        design.weight_layout == "F"
        and problem.basis.shape[1] >= MIN_PROJECTIONS
        and MIN_COLUMNS <= design.n_columns <= design.n_entries / MIN_ENTRIES_PER_COLUMN
    )
    if not is_faster or tol < MIN_TOL or problem.decreasing_intercepts:
        return False
    rows = problem.blocks.merged
    assert rows is not None
    mean_square = float(rows.weights.dot(rows.row_squares)) / design.n_columns
    lowest, highest = MEAN_SQUARE_RANGE
    return lowest < mean_square < min(highest, MAX_CURVATURE_RATIO * problem.alpha * math.sqrt(tol))


class Float32Solver(DualCoordinateSolver):
    """`point` has a float64 copy of the weights, which each outer iteration updates."""

    def __init__(self, problem: HingeProblem, start: Iterate | None, seed: int) -> None:
        super().__init__(problem, start, seed)
        self.point = self.point._replace(weights=self.point.weights.astype(np.float64, order="F"))

    def make_iterate(self) -> Iterate:
        """Omit the loss gradient, which would pass the weights' rounding errors on to the next solver."""
        return Iterate(self.point, self._block.duals, self.mean_violation)

    def _allocate_weights(self) -> Array:
        return allocate_float32_weights(self._problem.basis.shape[1], self._problem.blocks.design.n_columns)

    def _evaluate_rows(self) -> LossAndGap:
        weights, intercepts = self.point
        weights[:] = self._stored_weights[: len(weights)]
        block = self._block
        for store, indices, part in block.design.iterate_rows(np.arange(block.design.n_rows)):
            project_rows(store, indices, self._stored_weights, block.projections[part])
        return self.blocks.sum(HingeBlock.evaluate_loss_and_gap, intercepts)
