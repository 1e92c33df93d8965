"""The elementary step of coordinate ascent, which moves dual mass between two outputs of one row."""

from typing import NamedTuple

import numpy as np

from minrisk.losses.hinge_rows import HingeRows
from minrisk.runtime import simd
from minrisk.runtime.arrays import Array
from minrisk.runtime.jit import jit_inline, signed, unsigned
from minrisk.solvers.hinge.block import HingeBlock
from minrisk.solvers.hinge.coordinate.active_set import CoordinateState

# A KKT violation of at most this value is rounding error.
VIOLATION_TOLERANCE = 1e-14
# Prevents division by zero for a row of zeros.
MIN_CURVATURE = 1e-200

type OutputTriple = tuple[int, int, int]
type SlopeTriple = tuple[float, float, float]


class BlockArrays(NamedTuple):
    """The arrays of a `HingeBlock` that an epoch reads and modifies."""

    loss: HingeRows
    row_squares: Array
    duals: Array
    kkt_slack: Array
    basis: Array  # padded with zeros
    basis_gram: Array  # basis @ basis.T
    scratch: Array


class PairUpdate(NamedTuple):
    """A unit step adds the sparse vector v, with entries `slopes` at `outputs`, to the output gradient."""

    outputs: OutputTriple  # the increased dual, the decreased dual and the reference output
    slopes: SlopeTriple
    max_step: float  # within the bounds of the duals
    step: float  # that maximizes the dual objective


def make_block_arrays(block: HingeBlock) -> BlockArrays:
    basis = pad_matrix(block.basis)
    scratch = np.zeros((3, max(basis.shape)))
    return BlockArrays(
        block.loss, block.source.row_squares, block.duals, block.kkt_slack, basis, basis.dot(basis.T), scratch
    )


def pad_matrix(matrix: Array) -> Array:
    """Append rows and columns of zeros, for the dummy output and for whole SIMD vectors."""
    row_count, column_count = matrix.shape
    padded = np.zeros((simd.pad_length(row_count), simd.pad_length(column_count)))
    padded[:row_count, :column_count] = matrix
    return padded


@jit_inline
def plan_pair_update(
    block: BlockArrays,
    state: CoordinateState,
    row: int,
    up: int,
    down: int,
    violation: float,
    inverse_curvature: float,
) -> PairUpdate:
    """Return the exact line search that increases the dual `up` and decreases the dual `down`."""
    loss = block.loss
    duals = block.duals
    if loss.unit_slopes:  # Constant slopes let LLVM remove the third entry.
        return _search_line(
            block,
            state,
            row,
            violation,
            inverse_curvature,
            (up, down, up),
            (1.0, -1.0, 0.0),
            duals[row, down],
        )
    table_row = loss.table_rows[row]
    output_count = unsigned(duals.shape[1])
    max_step = duals[row, down] if down < output_count else 1 - duals[row, up]
    up_slope = loss.slope[table_row, up] if up < output_count else 0.0
    down_slope = loss.slope[table_row, down] if down < output_count else 0.0
    outputs = up, down, unsigned(loss.reference_outputs[row])
    slopes = up_slope, -down_slope, down_slope - up_slope
    return _search_line(block, state, row, violation, inverse_curvature, outputs, slopes, max_step)


@jit_inline
def update_duals(duals: Array, row: int, up: int, down: int, step: float) -> None:
    output_count = unsigned(duals.shape[1])
    if up < output_count:
        duals[row, up] += step
    if down < output_count:
        duals[row, down] -= step


@jit_inline
def add_update_gradient(update: PairUpdate, factor: float, gradient: Array) -> None:
    """Add `factor * v` to `gradient`."""
    i, j, k = update.outputs
    v_i, v_j, v_k = update.slopes
    gradient[i] += factor * v_i
    gradient[j] += factor * v_j
    if v_k:
        gradient[k] += factor * v_k


@jit_inline
def multiply_update(update: PairUpdate, matrix: Array, column: int) -> simd.Vector:
    """Return the SIMD vector of `v @ matrix` that starts at `column`."""
    i, j, k = update.outputs
    v_i, v_j, v_k = update.slopes
    stride = matrix.shape[1]
    product = simd.add_product(0.0, v_i, simd.load(matrix, signed(i) * stride + column))
    product = simd.add_product(product, v_j, simd.load(matrix, signed(j) * stride + column))
    return simd.add_product(product, v_k, simd.load(matrix, signed(k) * stride + column)) if v_k else product


@jit_inline
def _search_line(
    block: BlockArrays,
    state: CoordinateState,
    row: int,
    violation: float,
    inverse_curvature: float,
    outputs: OutputTriple,
    slopes: SlopeTriple,
    max_step: float,
) -> PairUpdate:
    curvature = (
        block.row_squares[row]
        * inverse_curvature
        * _evaluate_quadratic_form(block.basis_gram, outputs, slopes)
    )
    curvature += state.scalars["intercept_inverse_curvature"] * _evaluate_quadratic_form(
        state.intercept_projector, outputs, slopes
    )
    step = min(max_step, violation / max(block.loss.weights[row] * curvature, MIN_CURVATURE))
    return PairUpdate(outputs, slopes, max_step, step)


@jit_inline
def _evaluate_quadratic_form(matrix: Array, outputs: OutputTriple, slopes: SlopeTriple) -> float:
    """Return `v @ matrix @ v` for a symmetric matrix. The third entry of v is usually 0."""
    i, j, k = outputs
    v_i, v_j, v_k = slopes
    form = v_i * v_i * matrix[i, i] + v_j * (v_j * matrix[j, j] + 2 * v_i * matrix[i, j])
    if v_k:
        return form + v_k * (v_k * matrix[k, k] + 2 * (v_i * matrix[i, k] + v_j * matrix[j, k]))
    return form
