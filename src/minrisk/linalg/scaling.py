"""Standardization of the columns of a dense or sparse matrix, as the `standardize` parameter selects it."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from minrisk.linalg.design import DenseDesignMatrix, DesignMatrix, SparseDesignMatrix
from minrisk.linalg.statistics import ColumnStatistics, compute_column_statistics, has_normalized_rows
from minrisk.runtime.arrays import Array, Matrix, SparseMatrix
from minrisk.runtime.threads import Mapper

# A standard deviation below this multiple of the mean is rounding error, which scaling would amplify.
MIN_RELATIVE_DEVIATION = 1e-14
# A sparse matrix of at least this density is a table of measurements, and is scaled as a dense one is.
MIN_TABLE_DENSITY = 0.1
# In a sparser matrix, only the non-binary columns of at least this density are scaled to unit variance.
MIN_NUMERIC_DENSITY = 0.9
# The other columns are not scaled if the root mean square of their nonzero entries is between this and 1.
MIN_UNSCALED_MAGNITUDE = 0.01
# Centering a sparse column of at least this density at most doubles its stored entries.
MIN_CENTERED_DENSITY = 0.5
# An unscaled sparse column without zeros is centered if its first entry exceeds this in absolute value.
MAX_UNCENTERED_OFFSET = 100


class Scaling(NamedTuple):
    """The transform `features = (X - center) * factor`. The factor of a constant column is 0."""

    center: Array
    factor: Array

    @classmethod
    def make_identity(cls, feature_count: int) -> Scaling:
        return cls(np.zeros(feature_count), np.ones(feature_count))

    def apply(self, X: Matrix) -> DesignMatrix:
        """Return the features of `X`. A large dense `X` is transformed on access, one chunk at a time."""
        is_identity = not (np.count_nonzero(self.center) or np.count_nonzero(self.factor != 1))
        if not isinstance(X, np.ndarray):
            return SparseDesignMatrix.from_csr(X if is_identity else self.transform_sparse(X))
        design = DenseDesignMatrix(X) if is_identity else DenseDesignMatrix(X, self.center, self.factor)
        return design.materialize_if_small()

    def transform_sparse(self, X: SparseMatrix) -> sp.csr_array:
        """Return the features of `X` in CSR format. Only the centered columns gain entries."""
        centered = np.flatnonzero(self.center)
        X = sp.csr_array(X)
        if len(centered) and (np.bincount(X.indices, minlength=X.shape[1])[centered] < X.shape[0]).any():
            X = X - sp.csr_array(np.ones((X.shape[0], 1))) @ sp.csr_array(self.center[None])
            values = X.data
        else:
            values = X.data - self.center[X.indices] if len(centered) else X.data
        return sp.csr_array((values * self.factor[X.indices], X.indices, X.indptr), shape=X.shape)

    def to_user_units(self, weights: Array) -> tuple[Array, Array]:
        """Return `(coef, shift)` such that `features @ weights.T = X @ coef.T + shift`."""
        coef = np.ascontiguousarray(weights * self.factor)
        return coef, -coef.dot(self.center)


def fit_scaling(
    X: Matrix, sample_weight: Array, standardize: bool | str, *, free_shift: bool, mapper: Mapper = map
) -> Scaling:
    """Return the result of `select_scaling` for `X`, computing its statistics only if they are needed."""
    if isinstance(X, np.ndarray):
        if not standardize and not free_shift:
            return Scaling.make_identity(X.shape[1])
    elif not standardize or (standardize == "auto" and has_normalized_rows(X, sample_weight)):
        identity = Scaling.make_identity(X.shape[1])
        return identity._replace(center=_find_large_offsets(X)) if free_shift else identity
    statistics = compute_column_statistics(X, sample_weight, mapper)
    return select_scaling(statistics, standardize, free_shift=free_shift)


def select_scaling(statistics: ColumnStatistics, standardize: bool | str, *, free_shift: bool) -> Scaling:
    """Return the scaling that `standardize` selects for a matrix with these `statistics`.

    `free_shift` states that the optimum does not depend on a shift of the columns, as with an unpenalized
    intercept. Dense columns are then centered even if they are not scaled, which improves the conditioning.
    """
    mean, density = statistics.mean, statistics.density
    identity = Scaling.make_identity(len(mean))
    if not standardize:
        return identity._replace(center=mean) if free_shift and density is None else identity
    deviation = np.sqrt(statistics.variance)
    is_varying = deviation > MIN_RELATIVE_DEVIATION * np.abs(mean)
    factor = np.divide(1, deviation, out=np.zeros(len(mean)), where=is_varying)
    if density is None:
        return Scaling(mean, factor)
    center = np.where(density >= MIN_CENTERED_DENSITY, mean, 0)
    if standardize != "auto":
        return Scaling(center if free_shift else identity.center, factor)
    if statistics.is_normalized:
        return identity
    if density.mean() >= MIN_TABLE_DENSITY:
        return Scaling(center, factor)

    # Unit variance would inflate rare words and categories, so those columns only lose their units.
    mean_square = statistics.variance + mean**2
    magnitude = np.sqrt(np.divide(mean_square, density, out=np.ones(len(mean)), where=mean_square > 0))
    is_binary = np.isclose(magnitude, 1) & np.isclose(mean, density)
    has_units = ~is_binary & ((magnitude > 1) | (magnitude < MIN_UNSCALED_MAGNITUDE))
    is_numeric = ~is_binary & (density >= MIN_NUMERIC_DENSITY)
    factor = np.select([is_numeric, has_units], [factor, 1 / magnitude], default=1.0)
    return Scaling(np.where(is_numeric, mean, 0), factor)


def _find_large_offsets(X: SparseMatrix) -> Array:
    """Return a center that is nonzero only for large columns that every row stores, such as timestamps."""
    center = np.zeros(X.shape[1])
    first_row = slice(X.indptr[0], X.indptr[1])
    is_large = np.abs(X.data[first_row]) > MAX_UNCENTERED_OFFSET
    if is_large.any():
        center[X.indices[first_row][is_large]] = X.data[first_row][is_large]
        center[np.bincount(X.indices, minlength=X.shape[1]) < X.shape[0]] = 0
    return center
