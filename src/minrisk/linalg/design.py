"""Design matrices: the products through which solvers access the features."""

import builtins
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Literal

import numpy as np
import scipy.sparse as sp
from numpy.typing import DTypeLike

from minrisk.linalg.stores import RowStore, SparseRows
from minrisk.runtime.arrays import Array, Matrix, SparseMatrix
from minrisk.runtime.jit import as_read_only, jit

# A dense matrix of up to this many entries is standardized once. A larger one is never copied whole.
RESIDENT_ENTRIES = 2**20
# Entries that are standardized at a time: few enough to stay in the CPU cache.
CHUNK_ENTRIES = 2**17
# Entries per call of a compiled function that copies nothing: few enough for a prompt KeyboardInterrupt.
VISIT_ENTRIES = 2**22

# The method `DesignMatrix.slice` shadows the built-in name in class bodies.
type RowSlice = builtins.slice


class DesignMatrix(ABC):
    """A feature matrix of shape (n_rows, n_columns). Weights have shape (n_projections, n_columns)."""

    n_rows: int
    n_columns: int
    n_entries: int
    weight_layout: Literal["C", "F"]
    # False for features that only a Gram matrix defines. Those support neither `take` nor `iterate_chunks`,
    # and their weights support only addition, scalar multiplication and `inner`.
    explicit = True
    # All the rows, if compiled functions can read them without a transform.
    store: RowStore | None = None

    @abstractmethod
    def slice(self, start: int, stop: int) -> DesignMatrix:
        """Return a view of the rows from `start` to `stop`."""

    @abstractmethod
    def take(self, rows: Array) -> Matrix:
        """Return a float64 copy of `rows`, as an array or a CSR matrix."""

    @abstractmethod
    def iterate_rows(self, rows: Array) -> Iterator[tuple[RowStore, Array, RowSlice]]:
        """Yield `(store, indices, part)`, where the rows `indices` of `store` are `rows[part]`."""

    @abstractmethod
    def iterate_chunks(self) -> Iterator[tuple[RowStore, RowSlice]]:
        """Yield `(store, part)`, where `store` contains the rows `part`."""

    @property
    def product_cost(self) -> float:
        """The time per entry of `compute_row_products`, in multiply-adds of a compiled loop."""
        row_size = self.n_entries / self.n_rows
        return row_size / 16 if self.weight_layout == "C" else row_size

    def zeros(self, count: int) -> Array:
        """Return `count` weight vectors of zeros."""
        return np.zeros((count, self.n_columns), order=self.weight_layout)

    def inner(self, left: Array, right: Array) -> float:
        """Return the inner product of two weight matrices."""
        return float(np.vdot(left, right) if self.weight_layout == "C" else np.vdot(left.T, right.T))

    def matmat(self, weights: Array, rows: Array | None = None) -> Array:
        """Return `X[rows] @ weights.T`."""
        from minrisk.linalg.rows import project_rows

        rows = np.arange(self.n_rows) if rows is None else rows
        out = np.empty((len(rows), len(weights)))
        weights = np.require(weights, np.float64, [self.weight_layout, "W"])
        for store, indices, part in self.iterate_rows(rows):
            project_rows(store, indices, weights, out[part])
        return out

    def rmatmat(self, factors: Array, rows: Array | None = None) -> Array:
        """Return `factors.T @ X[rows]`."""
        from minrisk.linalg.rows import add_rows

        total = self.zeros(factors.shape[1])
        for store, indices, part in self.iterate_rows(np.arange(self.n_rows) if rows is None else rows):
            add_rows(store, indices, factors[part], total)
        return total

    def compute_row_products(self, rows: Array, dtype: DTypeLike = np.float64) -> Array:
        """Return `X[rows] @ X[rows].T` as a dense array."""
        selected = self.take(rows)
        products = selected @ selected.T
        if not isinstance(products, np.ndarray):
            products = products.toarray()
        return np.ascontiguousarray(products, dtype)

    def compute_row_squares(self) -> Array:
        """Return the squared norm of each row."""
        from minrisk.linalg.rows import fill_row_squares

        squares = np.empty(self.n_rows)
        for store, part in self.iterate_chunks():
            fill_row_squares(store, squares[part])
        return squares

    def compute_column_squares(self, row_weights: Array) -> Array:
        """Return the weighted sum of squares of each column."""
        from minrisk.linalg.rows import add_column_squares

        squares = np.zeros(self.n_columns)
        for store, part in self.iterate_chunks():
            add_column_squares(store, row_weights[part], squares)
        return squares

    def sum_column_squares(self, column_squares: Array) -> float:
        """Return the weighted sum of the squared row norms, from the result of `compute_column_squares`."""
        return float(column_squares.sum())

    def split_range(self, row_count: int, max_entries: int) -> Iterator[RowSlice]:
        """Return slices that cover `range(row_count)`, each of about `max_entries` matrix entries."""
        size = max(16, max_entries * self.n_rows // max(self.n_entries, 1))
        return (slice(start, min(start + size, row_count)) for start in range(0, row_count, size))


class DenseDesignMatrix(DesignMatrix):
    """The features `(X - center) * factor` of a numeric array `X` in any memory layout."""

    weight_layout = "C"

    def __init__(self, X: Array, center: Array | None = None, factor: Array | None = None) -> None:
        self.n_rows, self.n_columns = X.shape
        self.n_entries = X.size
        self._X = as_read_only(X)
        # An array that was received over a network may be unaligned, which BLAS does not accept.
        supports_blas = X.dtype == np.float64 and X.flags.c_contiguous and X.flags.aligned
        self.store = self._X if center is None and factor is None and supports_blas else None
        self._is_one_chunk = self.store is not None and X.size <= CHUNK_ENTRIES
        self._center = np.zeros(self.n_columns) if center is None else center
        self._factor = np.ones(self.n_columns) if factor is None else factor

    def materialize_if_small(self) -> DenseDesignMatrix:
        """Return the same features, transformed in advance if they have at most RESIDENT_ENTRIES entries."""
        if self.store is not None or self.n_entries > RESIDENT_ENTRIES:
            return self
        return DenseDesignMatrix(self.take(np.arange(self.n_rows)))

    def slice(self, start: int, stop: int) -> DenseDesignMatrix:
        if self.store is not None:
            return DenseDesignMatrix(self._X[start:stop])
        return DenseDesignMatrix(self._X[start:stop], self._center, self._factor)

    def take(self, rows: Array) -> Array:
        out = np.empty((len(rows), self.n_columns))
        gather_rows(self._X, rows, self._center, self._factor, out)
        return out

    def iterate_rows(self, rows: Array) -> Iterator[tuple[Array, Array, RowSlice]]:
        if self.store is not None:
            return ((self._X, rows[part], part) for part in self.split_range(len(rows), CHUNK_ENTRIES))
        chunks = self._iterate_transformed(rows, CHUNK_ENTRIES)
        return ((store, np.arange(len(store)), part) for store, part in chunks)

    def iterate_chunks(self) -> Iterator[tuple[Array, RowSlice]]:
        if self.store is not None:
            return ((self._X[part], part) for part in self.split_range(self.n_rows, 2 * CHUNK_ENTRIES))
        return self._iterate_transformed(None, 2 * CHUNK_ENTRIES)

    def _iterate_transformed(self, rows: Array | None, max_entries: int) -> Iterator[tuple[Array, RowSlice]]:
        """Yield transformed chunks in one reused buffer: page faults can cost more than the transform."""
        buffer = None
        for part in self.split_range(self.n_rows if rows is None else len(rows), max_entries):
            indices = np.arange(part.start, part.stop) if rows is None else rows[part]
            buffer = np.empty((len(indices), self.n_columns)) if buffer is None else buffer[: len(indices)]
            gather_rows(self._X, indices, self._center, self._factor, buffer)
            yield as_read_only(buffer), part

    def matmat(self, weights: Array, rows: Array | None = None) -> Array:
        if rows is not None:
            parts = self.split_range(len(rows) or 1, CHUNK_ENTRIES)
            return np.concatenate([self.take(rows[part]) @ weights.T for part in parts])
        # BLAS has a faster routine for narrow matrices in C order.
        columns = np.ascontiguousarray(weights.T) if self.n_columns < 50 else weights.T
        if self._is_one_chunk:
            return np.dot(self._X, columns)
        out = np.empty((self.n_rows, len(weights)))
        for store, part in self.iterate_chunks():
            np.dot(store, columns, out=out[part])
        return out

    def rmatmat(self, factors: Array, rows: Array | None = None) -> Array:
        if rows is not None:
            return super().rmatmat(factors, rows)
        if self._is_one_chunk:
            return np.dot(factors.T, self._X)
        total = self.zeros(factors.shape[1])
        for store, part in self.iterate_chunks():
            total += np.dot(factors[part].T, store)  # `@` does not release the GIL for a small result.
        return total


class SparseDesignMatrix(DesignMatrix):
    """A CSR matrix without duplicate entries. Its arrays are not copied."""

    weight_layout = "F"
    store: SparseRows

    def __init__(self, data: Array, indices: Array, indptr: Array, n_columns: int) -> None:
        self.n_rows = len(indptr) - 1
        self.n_columns = n_columns
        self.n_entries = int(indptr[-1] - indptr[0])
        self._arrays = data, indices, indptr
        unsigned = (array.view(f"u{array.itemsize}") for array in (indices, indptr))
        self.store = SparseRows(*map(as_read_only, (data, *unsigned)))

    @classmethod
    def from_csr(cls, X: SparseMatrix) -> SparseDesignMatrix:
        data, indices, indptr = map(np.ascontiguousarray, (X.data, X.indices, X.indptr))
        return cls(data, indices, indptr, X.shape[1])

    def slice(self, start: int, stop: int) -> SparseDesignMatrix:
        data, indices, indptr = self._arrays
        return SparseDesignMatrix(data, indices, indptr[start : stop + 1], self.n_columns)

    def take(self, rows: Array) -> Matrix:
        data, indices, indptr = self._arrays
        entries = slice(indptr[0], indptr[-1])
        shape = self.n_rows, self.n_columns
        matrix = sp.csr_array((data[entries], indices[entries], indptr - indptr[0]), shape=shape)
        return matrix[rows].astype(np.float64, copy=False)

    def iterate_rows(self, rows: Array) -> Iterator[tuple[SparseRows, Array, RowSlice]]:
        for part in self.split_range(len(rows), VISIT_ENTRIES):
            yield self.store, rows[part], part

    def iterate_chunks(self) -> Iterator[tuple[SparseRows, RowSlice]]:
        for part in self.split_range(self.n_rows, VISIT_ENTRIES):
            yield self.store._replace(indptr=self.store.indptr[part.start : part.stop + 1]), part


def make_design_matrix(X: Matrix) -> DesignMatrix:
    """Return the untransformed features of a validated `X`."""
    return DenseDesignMatrix(X) if isinstance(X, np.ndarray) else SparseDesignMatrix.from_csr(X)


@jit
def gather_rows(X: Array, rows: Array, center: Array, factor: Array, out: Array) -> None:
    """Set `out = (X[rows] - center) * factor`."""
    for index in range(len(rows)):
        row = rows[index]
        for column in range(X.shape[1]):
            out[index, column] = (X[row, column] - center[column]) * factor[column]
