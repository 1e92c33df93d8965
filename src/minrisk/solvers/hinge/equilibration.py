"""Rescaling of a hinge problem, so that the solvers' constants do not depend on the units of the costs."""

import math
from typing import NamedTuple

import numba
import numpy as np

from minrisk.losses.hinge import Hinge
from minrisk.runtime.arrays import Array
from minrisk.runtime.jit import OPTIONS, jit_compact
from minrisk.runtime.jit_compiler import HelperCompiler
from minrisk.solvers.hinge.packed_basis import pack_basis
from minrisk.solvers.hinge.problem import EXCLUDED_MARGIN, HingeProblem
from minrisk.solvers.problem import Parameters, Problem

# About 13 decimal digits.
MANTISSA_BITS = 43


class ParameterScales(NamedTuple):
    """The factors that convert values of an equilibrated problem to the original units."""

    weights: float
    intercepts: float
    objective: float

    def to_original(self, point: Parameters) -> Parameters:
        return Parameters(point.weights * self.weights, point.intercepts * self.intercepts)

    def to_equilibrated(self, point: Parameters) -> Parameters:
        return Parameters(point.weights / self.weights, point.intercepts / self.intercepts)


def equilibrate_problem(problem: Problem[Hinge]) -> tuple[HingeProblem, ParameterScales]:
    """Return an equivalent problem whose margins, slopes and basis are of order 1, and its scales."""
    loss = problem.loss
    margin = np.array(loss.margin, np.float64, order="C")
    slope = np.array(loss.slope, np.float64, order="C")
    basis = np.array(problem.basis, np.float64, order="C")
    row_scales = np.empty(len(slope))
    score_scale, slope_scale = _equilibrate_loss(margin, slope, row_scales)
    basis_scale = _equilibrate_basis(basis, loss.simplex)
    penalty_scale = slope_scale / score_scale
    equilibrated = HingeProblem(
        blocks=problem.blocks,
        loss=Hinge(loss.simplex, margin, slope, loss.per_row),
        basis=basis,
        intercept_basis=problem.intercept_basis,
        alpha=round_mantissa(problem.alpha / penalty_scale / basis_scale**2),
        intercept_alpha=round_mantissa(problem.intercept_alpha / penalty_scale),
        row_scales=row_scales,
        packed_basis=pack_basis(basis),
        decreasing_intercepts=False,
    )
    return equilibrated, ParameterScales(score_scale / basis_scale, score_scale, score_scale * slope_scale)


@numba.extending.register_jitable(**OPTIONS, pipeline_class=HelperCompiler)
def round_mantissa(value: float) -> float:
    """Round to MANTISSA_BITS, so that costs in any unit give the same bits, and hence the same model."""
    mantissa, exponent = math.frexp(value)
    return math.ldexp(np.rint(mantissa * 2.0**MANTISSA_BITS), exponent - MANTISSA_BITS)


@jit_compact
def round_in_place(table: Array) -> None:
    """Apply `round_mantissa` to each entry of a matrix."""
    for row in range(len(table)):
        for k in range(table.shape[1]):
            table[row, k] = round_mantissa(table[row, k])


@jit_compact
def _equilibrate_loss(margin: Array, slope: Array, row_scales: Array) -> tuple[float, float]:
    """Rescale the tables in place and fill `row_scales`. Return the scales of the scores and the slopes."""
    margin_sum = 0.0
    margin_count = 0
    slope_sum = 0.0
    for row in range(len(slope)):
        max_slope = 0.0
        for k in range(slope.shape[1]):
            max_slope = max(max_slope, abs(slope[row, k]))
        for k in range(slope.shape[1]):
            if slope[row, k] and margin[row, k]:
                margin_sum += abs(margin[row, k]) / max_slope
                margin_count += 1
        row_scales[row] = max_slope
        slope_sum += max_slope
    score_scale = margin_sum / margin_count if margin_sum else 1.0
    slope_scale = slope_sum / len(slope) if slope_sum else 1.0
    for row in range(len(slope)):
        for k in range(slope.shape[1]):
            if slope[row, k]:
                margin[row, k] = round_mantissa(margin[row, k] / row_scales[row] / score_scale)
                slope[row, k] = round_mantissa(slope[row, k] / row_scales[row])
            else:
                margin[row, k] = EXCLUDED_MARGIN
        row_scales[row] = round_mantissa(row_scales[row] / slope_scale)
    return score_scale, slope_scale


@jit_compact
def _equilibrate_basis(basis: Array, simplex: bool) -> float:
    """Rescale `basis` in place to a maximum magnitude of 1, and return its scale.

    A simplex loss depends only on differences of scores, so each column is first shifted by its entry of
    least magnitude. That removes a large common offset, as in labels that are calendar years.
    """
    scale = 0.0
    for z in range(basis.shape[1]):
        shift = basis[0, z] if simplex else 0.0
        for k in range(len(basis)):
            if abs(basis[k, z]) < abs(shift):
                shift = basis[k, z]
        for k in range(len(basis)):
            basis[k, z] -= shift
            scale = max(scale, abs(basis[k, z]))
    scale = scale if scale else 1.0
    for k in range(len(basis)):
        for z in range(basis.shape[1]):
            basis[k, z] = round_mantissa(basis[k, z] / scale)
    return scale
