"""Weighted column statistics of a feature matrix. Sample weights count as repeated rows."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from minrisk.linalg.design import DenseDesignMatrix, SparseDesignMatrix
from minrisk.linalg.stores import SparseRows
from minrisk.runtime.arrays import Array, Matrix, SparseMatrix
from minrisk.runtime.jit import as_read_only, jit_without_refcount
from minrisk.runtime.threads import Mapper, split_rows

# A squared row norm within this distance of 1 counts as 1. It allows for float32 values.
UNIT_NORM_TOLERANCE = 1e-5


class ColumnStatistics(NamedTuple):
    """The statistics from which a matrix is standardized. Arrays have shape (n_features,)."""

    total_weight: float
    mean: Array
    variance: Array
    density: Array | None = None  # the weighted proportion of nonzero entries; None for a dense matrix
    is_normalized: bool = False  # the result of `has_normalized_rows`; False for a dense matrix


def compute_column_statistics(X: Matrix, sample_weight: Array, mapper: Mapper = map) -> ColumnStatistics:
    """Return the statistics of `X`. The sum of `sample_weight` must be positive."""
    total_weight = float(sample_weight.sum())
    proportions = sample_weight / total_weight
    if isinstance(X, np.ndarray):
        statistics = ColumnStatistics(total_weight, *_compute_dense_moments(X, proportions, mapper))
    else:
        moments = _compute_sparse_moments(X, proportions)
        statistics = ColumnStatistics(total_weight, *moments, has_normalized_rows(X, proportions))
    is_finite = np.isfinite(statistics.variance)
    if not is_finite.all():
        raise ValueError(f"Column {is_finite.argmin()} of X holds values too large to square.")
    return statistics


def merge_column_statistics(parts: Sequence[ColumnStatistics]) -> ColumnStatistics:
    """Return the statistics of the matrix whose row partitions have the statistics `parts`."""
    weights = np.array([part.total_weight for part in parts])
    proportions = weights / weights.sum()
    # Offsets from one partition's mean keep the variance of a constant column at exactly 0.
    offsets = np.array([part.mean - parts[0].mean for part in parts])
    mean_offset = proportions @ offsets
    variance = proportions @ (np.array([part.variance for part in parts]) + (offsets - mean_offset) ** 2)
    densities = [part.density for part in parts if part.density is not None]
    return ColumnStatistics(
        float(weights.sum()),
        parts[0].mean + mean_offset,
        variance,
        proportions @ np.array(densities) if len(densities) == len(parts) else None,
        all(part.is_normalized for part in parts),
    )


def has_normalized_rows(X: SparseMatrix, sample_weight: Array) -> bool:
    """Return whether each row of positive weight is binary (one-hot) or has unit norm (TF-IDF)."""
    return _has_normalized_rows(SparseDesignMatrix.from_csr(X).store, as_read_only(sample_weight))


def _compute_dense_moments(X: Array, proportions: Array, mapper: Mapper) -> tuple[Array, Array]:
    """Return the mean and variance of each column."""
    from minrisk.linalg.rows import add_column_squares

    # Relative to one of the rows, a constant column is exactly 0 and a large offset loses no precision.
    origin = X[proportions.argmax()].astype(np.float64)

    def sum_powers(task: slice) -> Array:
        sums = np.zeros((2, X.shape[1]))
        with np.errstate(over="ignore", invalid="ignore"):
            for rows, part in DenseDesignMatrix(X[task], origin).iterate_chunks():
                sums[0] += np.dot(proportions[task][part], rows)
                add_column_squares(rows, proportions[task][part], sums[1])
        return sums

    tasks = split_rows(len(X), X.size)
    mean_offset, mean_square = np.sum(list((mapper if len(tasks) > 1 else map)(sum_powers, tasks)), axis=0)
    with np.errstate(over="ignore", invalid="ignore"):
        return origin + mean_offset, np.maximum(mean_square - mean_offset**2, 0)


def _compute_sparse_moments(X: SparseMatrix, proportions: Array) -> tuple[Array, Array, Array]:
    """Return the mean, variance and density of each column."""
    origin = X[[proportions.argmax()]].toarray()[0].astype(np.float64)
    sums = np.zeros((X.shape[1], 4))
    _add_nonzero_powers(SparseDesignMatrix.from_csr(X).store, proportions, origin, sums)
    nonzero_count, density, offset_sum, square_sum = sums.T
    # The count, unlike the sum of proportions, is exact for a column without zeros.
    density = np.where(nonzero_count == np.count_nonzero(proportions), 1.0, density.clip(max=1))
    with np.errstate(over="ignore", invalid="ignore"):
        mean_offset = offset_sum - (1 - density) * origin
        mean_square = square_sum + (1 - density) * origin**2
        return origin + mean_offset, np.maximum(mean_square - mean_offset**2, 0), density


@jit_without_refcount
def _add_nonzero_powers(store: SparseRows, proportions: Array, origin: Array, sums: Array) -> None:
    """Add the count of each column's nonzero entries, and the weighted powers 0 to 2 of their offsets."""
    for row in range(len(proportions)):
        proportion = proportions[row]
        for entry in range(store.indptr[row], store.indptr[row + 1]):
            if proportion > 0 and store.data[entry] != 0:
                column = store.indices[entry]
                offset = store.data[entry] - origin[column]
                sums[column, 0] += 1
                sums[column, 1] += proportion
                sums[column, 2] += proportion * offset
                sums[column, 3] += proportion * offset * offset


@jit_without_refcount
def _has_normalized_rows(store: SparseRows, sample_weight: Array) -> bool:
    for row in range(len(sample_weight)):
        squared_norm = 0.0
        is_binary = True
        for entry in range(store.indptr[row], store.indptr[row + 1]):
            value = store.data[entry]
            squared_norm += value * value
            is_binary &= (value == 0) | (value == 1)
        if sample_weight[row] > 0 and not is_binary and abs(squared_norm - 1) > UNIT_NORM_TOLERANCE:
            return False
    return True
