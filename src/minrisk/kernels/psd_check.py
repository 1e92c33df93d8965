"""Validation of a user's kernel. A duality gap is valid only for a positive semi-definite Gram matrix."""

from collections.abc import Iterator

import numpy as np
from scipy.linalg.lapack import dpotrf

from minrisk.runtime.arrays import Array

# Rounding errors relative to the diagonal: of float64, and of float32 or six printed digits.
HIGH_PRECISION_TOLERANCE = 1e-10
LOW_PRECISION_TOLERANCE = 1e-5
_TILE_SIZE = 256


def validate_symmetric(matrix: Array, description: str) -> None:
    """Raise `ValueError` unless `matrix` is square and symmetric. `description` starts the message."""
    if matrix.shape[0] != matrix.shape[1]:
        raise ValueError(
            f"{description} must be square, with a row and a column for each training row, but has shape "
            f"{matrix.shape}."
        )
    tolerance = LOW_PRECISION_TOLERANCE * max(matrix.max(), -matrix.min())
    for rows, columns in _iterate_lower_tiles(len(matrix)):
        difference = np.abs(matrix[rows, columns] - matrix[columns, rows].T)
        if difference.max() > tolerance:
            tile_index = np.unravel_index(difference.argmax(), difference.shape)
            i, j = np.add(tile_index, (rows.start, columns.start))
            raise ValueError(
                f"{description} is not symmetric: it is {matrix[i, j]:.6g} for a pair of rows, and "
                f"{matrix[j, i]:.6g} for the same pair swapped."
            )


def validate_psd(matrix: Array, description: str) -> bool:
    """Raise unless `matrix` is positive semi-definite. Return whether it is so to float64 precision."""
    validate_symmetric(matrix, description)
    diagonal = matrix.diagonal()
    if _has_cholesky_factor(matrix, HIGH_PRECISION_TOLERANCE * diagonal):
        return True
    if _has_cholesky_factor(matrix, LOW_PRECISION_TOLERANCE * len(matrix) ** 0.5 * diagonal.max()):
        return False
    raise make_psd_error(description)


def make_psd_error(description: str) -> ValueError:
    return ValueError(
        f"{description} is not positive semi-definite, so it is not a valid kernel. If it holds distances d, "
        "try exp(-gamma * d); if similarities, set its negative eigenvalues to zero."
    )


def _has_cholesky_factor(matrix: Array, jitter: Array | float) -> bool:
    """Factorize `matrix + diag(jitter)` in place, and then restore `matrix` from its other triangle."""
    diagonal = matrix.diagonal().copy()
    np.fill_diagonal(matrix, diagonal + jitter + 1e-300)
    with np.errstate(all="ignore"):
        error_code = dpotrf(matrix.T, lower=True, clean=False, overwrite_a=True)[1]
        succeeded = error_code == 0 and bool(np.isfinite(matrix.diagonal()).all())
    for rows, columns in _iterate_lower_tiles(len(matrix)):
        tile = matrix[rows, columns]
        matrix[columns, rows] = np.tril(tile) + np.tril(tile, -1).T if rows == columns else tile.T
    np.fill_diagonal(matrix, diagonal)
    return succeeded


def _iterate_lower_tiles(size: int) -> Iterator[tuple[slice, slice]]:
    for top in range(0, size, _TILE_SIZE):
        for left in range(0, top + 1, _TILE_SIZE):
            yield slice(top, top + _TILE_SIZE), slice(left, left + _TILE_SIZE)
