"""Products of a large matrix with a few vectors. BLAS copies the matrix first, and takes three times as long.

The arrays have one dtype and C order, and a matrix has a multiple of PANEL_ROWS rows.
"""

import numpy as np

from minrisk.runtime.arrays import Array
from minrisk.runtime.jit import jit_inline, jit_without_refcount, unsigned

# A matrix is read in panels of this many rows. The two inner loops are unrolled for it.
PANEL_ROWS = 8
# This many columns of a panel stay in the L1 cache for all the vectors.
PANEL_COLUMNS = 256


def compute_row_products(matrix: Array, vectors: Array) -> Array:
    """Return `vectors @ matrix.T`."""
    products = np.zeros((len(vectors), len(matrix)), matrix.dtype)
    _subtract_row_products(matrix, np.ascontiguousarray(vectors, matrix.dtype), products)
    return -products


def combine_rows(matrix: Array, weights: Array) -> Array:
    """Return `weights @ matrix`."""
    combinations = np.zeros((len(weights), matrix.shape[1]), matrix.dtype)
    _subtract_row_combinations(matrix, np.ascontiguousarray(-weights, matrix.dtype), combinations)
    return combinations


def multiply_block_diagonal(blocks: Array, vectors: Array) -> Array:
    """Return `vectors @ block_diag(*blocks)`, for square `blocks` of one size."""
    products = np.zeros(vectors.shape, blocks.dtype)
    _subtract_block_products(blocks, np.ascontiguousarray(-vectors, blocks.dtype), products)
    return products


@jit_without_refcount
def _subtract_row_products(matrix: Array, vectors: Array, out: Array) -> None:
    for start in range(0, len(matrix), PANEL_ROWS):
        stop = start + PANEL_ROWS
        for left in range(0, matrix.shape[1], 2 * PANEL_COLUMNS):
            right = min(left + 2 * PANEL_COLUMNS, matrix.shape[1])
            for z in range(len(vectors)):
                subtract_panel_products(
                    matrix[start:stop], out[z, start:stop], vectors[z, :right], unsigned(left)
                )


@jit_without_refcount
def _subtract_row_combinations(matrix: Array, weights: Array, out: Array) -> None:
    for start in range(0, len(matrix), PANEL_ROWS):
        stop = start + PANEL_ROWS
        for left in range(0, matrix.shape[1], 2 * PANEL_COLUMNS):
            right = min(left + 2 * PANEL_COLUMNS, matrix.shape[1])
            for z in range(len(weights)):
                subtract_panel_combination(
                    matrix[start:stop], weights[z, start:stop], out[z, :right], unsigned(left)
                )


@jit_without_refcount
def _subtract_block_products(blocks: Array, vectors: Array, out: Array) -> None:
    size = blocks.shape[1]
    for index in range(len(blocks)):
        offset = index * size
        for start in range(0, size, PANEL_ROWS):
            panel = blocks[index][start : start + PANEL_ROWS]
            for z in range(len(vectors)):
                subtract_panel_combination(
                    panel, vectors[z, offset + start :], out[z, offset : offset + size], unsigned(0)
                )


@jit_inline
def subtract_panel_combination(panel: Array, y: Array, x: Array, start: int) -> None:
    """Subtract `y @ panel[:, start:]` from `x[start:]`."""
    # A tuple stays in registers, although `y` and `x` are views of one array.
    factors = y[0], y[1], y[2], y[3], y[4], y[5], y[6], y[7]
    for j in range(start, unsigned(len(x))):
        value = x[j]
        for i in range(PANEL_ROWS):
            value -= factors[i] * panel[i, j]
        x[j] = value


@jit_inline
def subtract_panel_products(panel: Array, y: Array, x: Array, start: int) -> None:
    """Subtract `panel[:, start:] @ x[start:]` from `y`."""
    y0, y1, y2, y3, y4, y5, y6, y7 = y[0], y[1], y[2], y[3], y[4], y[5], y[6], y[7]
    for j in range(start, unsigned(len(x))):
        y0 -= panel[0, j] * x[j]
        y1 -= panel[1, j] * x[j]
        y2 -= panel[2, j] * x[j]
        y3 -= panel[3, j] * x[j]
        y4 -= panel[4, j] * x[j]
        y5 -= panel[5, j] * x[j]
        y6 -= panel[6, j] * x[j]
        y7 -= panel[7, j] * x[j]
    y[0], y[1], y[2], y[3], y[4], y[5], y[6], y[7] = y0, y1, y2, y3, y4, y5, y6, y7
