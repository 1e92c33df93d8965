"""Triangular solves for a few right-hand sides, for which LAPACK's are slow.

An upper triangular factor is stored as strips in C order: consecutive rows, from their first diagonal entry
to the last column. All strips but the last have a multiple of PANEL_ROWS rows.
"""

from collections.abc import Sequence

import numpy as np
from scipy.linalg import get_blas_funcs, get_lapack_funcs

from minrisk.runtime.arrays import Array
from minrisk.runtime.jit import jit_without_refcount, unsigned
from minrisk.solvers.hinge.panels import (
    PANEL_COLUMNS,
    PANEL_ROWS,
    subtract_panel_combination,
    subtract_panel_products,
)


def factorize_lower(matrix: Array) -> Array:
    """Return `matrix` with the Cholesky factor in its lower triangle, in place if it has Fortran order."""
    factor: Array
    factor, info = get_lapack_funcs("potrf", [matrix])(matrix, lower=True, clean=False, overwrite_a=True)
    if info:
        raise np.linalg.LinAlgError("The regularized Gram matrix is not positive definite.")
    return factor


def factorize_strip(strip: Array, previous_strips: Sequence[Array]) -> None:
    """Replace a strip of a positive definite matrix by that of its factor, whose earlier strips are given."""
    height, width = strip.shape
    for previous in previous_strips:
        strip -= previous[:, -width:][:, :height].T @ previous[:, -width:]
    lower = factorize_lower(strip[:, :height].T)
    if height < width:
        get_blas_funcs("trsm", [strip])(
            1.0, lower, strip.T, side=1, lower=True, trans_a=True, overwrite_b=True
        )
    if not np.may_share_memory(lower, strip):
        strip[:, :height] = lower.T


def solve_cholesky(strips: Sequence[Array], right_hand_sides: Array) -> Array:
    """Return `right_hand_sides @ inv(upper.T @ upper)`, in the dtype of the `strips` of `upper`."""
    solutions = right_hand_sides.astype(strips[0].dtype, order="C")
    for substitute, ordered_strips in (_substitute_forward, strips), (_substitute_backward, strips[::-1]):
        for strip in ordered_strips:
            columns = np.ascontiguousarray(solutions[:, -strip.shape[1] :])
            substitute(strip, columns)
            solutions[:, -strip.shape[1] :] = columns
    return solutions


@jit_without_refcount
def _substitute_forward(strip: Array, x: Array) -> None:
    height, width = strip.shape
    for start in range(0, height, PANEL_ROWS):
        stop = min(start + PANEL_ROWS, height)
        for z in range(len(x)):
            for i in range(start, stop):
                x[z, i] /= strip[i, i]
                for j in range(i + 1, stop):
                    x[z, j] -= x[z, i] * strip[i, j]
        for left in range(stop, width, PANEL_COLUMNS):
            right = min(left + PANEL_COLUMNS, width)
            for z in range(len(x)):
                subtract_panel_combination(strip[start:stop], x[z, start:stop], x[z, :right], unsigned(left))


@jit_without_refcount
def _substitute_backward(strip: Array, x: Array) -> None:
    height, width = strip.shape
    for start in range((height - 1) // PANEL_ROWS * PANEL_ROWS, -1, -PANEL_ROWS):
        stop = min(start + PANEL_ROWS, height)
        for left in range(stop, width, PANEL_COLUMNS):
            right = min(left + PANEL_COLUMNS, width)
            for z in range(len(x)):
                subtract_panel_products(strip[start:stop], x[z, start:stop], x[z, :right], unsigned(left))
        for z in range(len(x)):
            for i in range(stop - 1, start - 1, -1):
                for j in range(i + 1, stop):
                    x[z, i] -= x[z, j] * strip[i, j]
                x[z, i] /= strip[i, i]
