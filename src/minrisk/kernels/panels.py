"""The Gaussian kernel of dense rows, in one compiled pass that keeps each tile in the L1 cache.

The reference rows are stored in panels: a panel is the transpose of eight rows, so that one SIMD vector holds
a column of them. Every row of X goes through the same instructions in the same order, so its result does not
depend on the other rows.

This module imports Numba, so a module that prediction needs imports it only inside functions.
"""

import numpy as np
from llvmlite import ir
from numba.core.base import BaseContext
from numba.core.typing.templates import Signature

from minrisk.runtime import row_batch, simd
from minrisk.runtime.arrays import Array
from minrisk.runtime.jit import jit_inline, jit_without_refcount
from minrisk.runtime.vector_ir import INT64, Arguments, Definition, VectorType, intrinsic
from minrisk.runtime.vector_math import DISTANCE_TOLERANCE, EXP2_COEFFICIENTS, MIN_EXPONENT

PANEL_SIZE = row_batch.SIZE
# A tile has this many rows of X, whose sums fill half of the AVX2 registers.
TILE_ROWS = 4
# The panels of one tile have at most this many entries and reference rows.
TILE_PANEL_ENTRIES = 3072
MAX_TILE_COLUMNS = 256
# This many rows of X use a tile's panels before the next ones are loaded.
BLOCK_ROWS = 32
# Adding this number rounds to an integer, and leaves that integer in the lowest bits of the mantissa.
_ROUNDING_SHIFT = 1.5 * 2.0**52


def pad_to_panels(matrix: Array) -> Array:
    """Return a copy of `matrix`, with its last axis padded with zeros to a multiple of PANEL_SIZE."""
    count = matrix.shape[-1]
    padded = simd.allocate_aligned((*matrix.shape[:-1], count + -count % PANEL_SIZE))
    padded[..., :count] = matrix
    return padded


def pack_panels(rows: Array) -> Array:
    """Return `rows` in panels, of shape (n_panels, n_columns, PANEL_SIZE). Zeros pad the last panel."""
    row_count, column_count = rows.shape
    full_count, remainder = divmod(row_count, PANEL_SIZE)
    panels = simd.allocate_aligned((full_count + bool(remainder), column_count, PANEL_SIZE))
    panels[:full_count] = rows[: row_count - remainder].reshape(full_count, PANEL_SIZE, column_count).mT
    panels[full_count:, :, :remainder] = rows[row_count - remainder :].T
    return panels


def allocate_workspace(column_count: int) -> tuple[Array, Array, Array]:
    """Return the last three arguments of `evaluate_gaussian`. Each thread needs its own."""
    tile_columns = min(TILE_PANEL_ENTRIES // column_count, MAX_TILE_COLUMNS)
    tile_columns = max(tile_columns - tile_columns % PANEL_SIZE, 4 * PANEL_SIZE)
    tile = simd.allocate_aligned((TILE_ROWS, tile_columns))
    return np.zeros((BLOCK_ROWS, column_count)), np.zeros(BLOCK_ROWS), tile


@jit_without_refcount
def evaluate_gaussian(
    X: Array,
    center: Array,
    factor: Array,
    panels: Array,
    panel_norms: Array,
    rate: float,
    coefficients: Array,
    out: Array,
    block: Array,
    block_norms: Array,
    tile: Array,
) -> bool:
    """Evaluate K = 2^(rate * squared distance) between `(X - center) * factor` and the rows of `panels`.

    Add `K @ coefficients.T` to `out`, or set `out = K` if `coefficients` has no rows. `panel_norms` holds
    squared norms, and is padded as `coefficients` is. Return False if a squared norm of X overflows.
    """
    for first_row in range(0, len(X), BLOCK_ROWS):
        row_count = min(BLOCK_ROWS, len(X) - first_row)
        for row in range(row_count):
            squared_norm = 0.0
            for column in range(X.shape[1]):
                value = (X[first_row + row, column] - center[column]) * factor[column]
                block[row, column] = value
                squared_norm += value * value
            if not squared_norm < np.inf:
                return False
            block_norms[row] = squared_norm
        for start in range(0, len(panel_norms), tile.shape[1]):
            width = min(tile.shape[1], len(panel_norms) - start)
            for top in range(0, row_count, TILE_ROWS):
                height = min(TILE_ROWS, row_count - top)
                for offset in range(0, width, PANEL_SIZE):
                    _fill_exponents(
                        block, block_norms, top, panels, panel_norms, start + offset, rate, tile, offset
                    )
                for offset in range(0, width, PANEL_SIZE):
                    _exponentiate(tile, offset)
                if not len(coefficients):
                    for row in range(height):
                        values = tile[row]
                        target = out[first_row + top + row, start:]
                        for index in range(min(width, len(target))):
                            target[index] = values[index]
                for z in range(len(coefficients)):
                    sums = _multiply_tile(tile, width, coefficients, z * coefficients.shape[1] + start)
                    for row in range(height):
                        out[first_row + top + row, z] += sums[row]
    return True


@jit_inline
def _fill_exponents(
    block: Array,
    block_norms: Array,
    top: int,
    panels: Array,
    panel_norms: Array,
    start: int,
    rate: float,
    tile: Array,
    offset: int,
) -> None:
    """Set `tile[:, offset:]` for the rows of `block` from `top`, and the panel of reference row `start`."""
    column_count = block.shape[1]
    sum0 = sum1 = sum2 = sum3 = row_batch.broadcast(0.0)
    row0, row1, row2, row3 = block[top], block[top + 1], block[top + 2], block[top + 3]
    for column in range(column_count):
        entries = row_batch.load(panels, start * column_count + column * PANEL_SIZE)
        sum0 = sum0 + entries * row0[column]
        sum1 = sum1 + entries * row1[column]
        sum2 = sum2 + entries * row2[column]
        sum3 = sum3 + entries * row3[column]
    norms = row_batch.load(panel_norms, start)
    stride = tile.shape[1]
    simd.store(tile, offset, _compute_exponents(sum0, block_norms[top], norms, rate))
    simd.store(tile, offset + stride, _compute_exponents(sum1, block_norms[top + 1], norms, rate))
    simd.store(tile, offset + 2 * stride, _compute_exponents(sum2, block_norms[top + 2], norms, rate))
    simd.store(tile, offset + 3 * stride, _compute_exponents(sum3, block_norms[top + 3], norms, rate))


@jit_inline
def _compute_exponents(products: simd.Vector, norm: float, norms: simd.Vector, rate: float) -> simd.Vector:
    distances = (norms + norm) - products * 2.0
    return simd.select_less(norms * (2 * DISTANCE_TOLERANCE), distances, distances * rate, 0.0)


@jit_inline
def _multiply_tile(
    tile: Array, width: int, coefficients: Array, start: int
) -> tuple[float, float, float, float]:
    """Return the product of `tile[:, :width]` and the coefficients from the flat index `start`."""
    stride = tile.shape[1]
    sum0 = sum1 = sum2 = sum3 = row_batch.broadcast(0.0)
    for offset in range(0, width, PANEL_SIZE):
        factors = row_batch.load(coefficients, start + offset)
        sum0 = sum0 + factors * row_batch.load(tile, offset)
        sum1 = sum1 + factors * row_batch.load(tile, offset + stride)
        sum2 = sum2 + factors * row_batch.load(tile, offset + 2 * stride)
        sum3 = sum3 + factors * row_batch.load(tile, offset + 3 * stride)
    return simd.reduce_sum(sum0), simd.reduce_sum(sum1), simd.reduce_sum(sum2), simd.reduce_sum(sum3)


@jit_inline
def _exponentiate(tile: Array, offset: int) -> None:
    """Apply 2^x to a panel of each row. Four interleaved polynomials hide a multiply-add's latency."""
    stride = tile.shape[1]
    shifted0, fraction0 = _split_exponents(row_batch.load(tile, offset))
    shifted1, fraction1 = _split_exponents(row_batch.load(tile, offset + stride))
    shifted2, fraction2 = _split_exponents(row_batch.load(tile, offset + 2 * stride))
    shifted3, fraction3 = _split_exponents(row_batch.load(tile, offset + 3 * stride))
    value0 = value1 = value2 = value3 = row_batch.broadcast(EXP2_COEFFICIENTS[0])
    for coefficient in EXP2_COEFFICIENTS[1:]:
        value0 = value0 * fraction0 + coefficient
        value1 = value1 * fraction1 + coefficient
        value2 = value2 * fraction2 + coefficient
        value3 = value3 * fraction3 + coefficient
    simd.store(tile, offset, _apply_exponents(value0, shifted0))
    simd.store(tile, offset + stride, _apply_exponents(value1, shifted1))
    simd.store(tile, offset + 2 * stride, _apply_exponents(value2, shifted2))
    simd.store(tile, offset + 3 * stride, _apply_exponents(value3, shifted3))


@jit_inline
def _split_exponents(exponents: simd.Vector) -> tuple[simd.Vector, simd.Vector]:
    """Return the nearest integers plus _ROUNDING_SHIFT, and the remaining fractions."""
    shifted = exponents + _ROUNDING_SHIFT
    return shifted, exponents - (shifted - _ROUNDING_SHIFT)


@jit_inline
def _apply_exponents(values: simd.Vector, shifted: simd.Vector) -> simd.Vector:
    """Return `values * 2^(shifted - _ROUNDING_SHIFT)`, or 0 if that exponent is at most MIN_EXPONENT."""
    return simd.select_less(_ROUNDING_SHIFT + MIN_EXPONENT, shifted, _add_exponent_bits(values, shifted), 0.0)


@intrinsic
def _add_exponent_bits(_: object, values: VectorType, shifted: VectorType) -> Definition:
    def generate(_: BaseContext, builder: ir.IRBuilder, __: Signature, arguments: Arguments) -> ir.Value:
        integer_type = ir.VectorType(INT64, values.count)
        value_bits, shifted_bits = (builder.bitcast(each, integer_type) for each in arguments)
        exponent_bits = builder.shl(shifted_bits, integer_type([52] * values.count))
        return builder.bitcast(builder.add(value_bits, exponent_bits), values.llvm_type)

    return values(values, shifted), generate
