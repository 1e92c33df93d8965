"""Kernel functions, evaluated for one tile of rows at a time against a set of reference rows."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from sklearn.utils.extmath import row_norms, safe_sparse_dot

from minrisk.linalg.scaling import Scaling
from minrisk.runtime.arrays import Array, Matrix
from minrisk.runtime.jit import as_read_only, jit
from minrisk.runtime.threads import Mapper
from minrisk.runtime.vector_math import DISTANCE_TOLERANCE, LOG2_E, MIN_EXPONENT, exp2

# A tile fits the CPU cache, and has enough rows to amortize the packing of the reference rows by BLAS.
TILE_ENTRIES = 2**16
MIN_TILE_ROWS = 48
# Kernel values in one thread's task.
TASK_VALUES = 2**19
# Above this many coefficient vectors, BLAS multiplies a tile faster than the loop that computes it.
MAX_FUSED_PROJECTIONS = 128
# The rows of a block on the diagonal of a symmetric product, which is evaluated in full.
SYMMETRIC_BLOCK_ROWS = 512
# The columns of a tile that is also stored transposed. A power of 2 would cause cache conflicts.
TRANSPOSED_TILE_COLUMNS = 200
_OVERFLOW_MESSAGE = "X holds values too large to square."

type KernelFunction = Callable[[Matrix, Matrix], Matrix]


class ReferenceRows(NamedTuple):
    """The second argument of a kernel, in the layout that the kernel evaluates fastest."""

    size: int
    rows: Matrix
    squared_norms: Array = np.zeros(0)


class Kernel(ABC):
    """The function k(x, x') of rows in the units of X."""

    description: str = "The kernel"  # the subject of error messages

    @property
    def is_known_psd(self) -> bool:
        """Whether the formula guarantees symmetric, positive semi-definite Gram matrices."""
        return False

    def estimate_entry_cost(self, X: Matrix) -> float:
        """Return the time of one kernel value between rows of `X`, in multiply-adds of a compiled loop."""
        row_size = X.size / X.shape[0]
        return 40 + row_size

    def prepare_reference(self, X: Matrix) -> ReferenceRows:
        return ReferenceRows(X.shape[0], X)

    @abstractmethod
    def fill_tile(self, X: Matrix, reference: ReferenceRows, out: Array) -> None:
        """Set `out[i, j] = k(X[i], reference[j])`."""

    def compute_diagonal(self, X: Matrix) -> Array:
        """Return k(x, x) for each row."""
        tiles = (X[rows] for rows in _split_range(0, X.shape[0], 128))
        matrices = (self.compute_matrix(tile, self.prepare_reference(tile)) for tile in tiles)
        return np.concatenate([matrix.diagonal() for matrix in matrices])

    def compute_matrix(
        self, X: Matrix, reference: ReferenceRows, mapper: Mapper = map, out: Array | None = None
    ) -> Array:
        """Return k(X, reference), in `out` if it is given."""
        values = np.empty((X.shape[0], reference.size)) if out is None else out
        _map_tiles(lambda rows: self.fill_tile(X[rows], reference, values[rows]), X, reference, mapper)
        return values

    def fill_rows(
        self, X: Matrix, reference: ReferenceRows, out: Array, indices: Array, mapper: Mapper = map
    ) -> None:
        """Set `out[indices, : reference.size] = k(X, reference)`. `out` may be float32."""

        def fill_indexed_tile(rows: slice) -> None:
            tile = np.empty((rows.stop - rows.start, reference.size))
            self.fill_tile(X[rows], reference, tile)
            out[indices[rows], : reference.size] = tile

        _map_tiles(fill_indexed_tile, X, reference, mapper)

    def fill_symmetric(self, X: Matrix, out: Array, mapper: Mapper = map) -> None:
        """Set the top left corner of `out` to k(X, X), from one triangle. `out` may be float32."""

        def fill_block_column(columns: slice) -> None:
            reference = self.prepare_reference(X[columns])
            for rows in _split_range(0, columns.stop, TASK_VALUES // (4 * TRANSPOSED_TILE_COLUMNS)):
                tile = np.empty((rows.stop - rows.start, reference.size))
                self.fill_tile(X[rows], reference, tile)
                out[columns, rows] = tile.T
                out[rows, columns] = tile

        blocks = list(_split_range(0, X.shape[0], TRANSPOSED_TILE_COLUMNS))
        is_large = X.shape[0] ** 2 > 2 * TASK_VALUES
        list((mapper if is_large else map)(fill_block_column, reversed(blocks)))

    def compute_expansion(
        self, X: Matrix, reference: ReferenceRows, coefficients: Array, mapper: Mapper = map
    ) -> Array:
        """Return `k(X, reference) @ coefficients.T`, with one tile of the kernel in memory per thread."""
        values = np.empty((X.shape[0], len(coefficients)))

        def expand_tile(rows: slice) -> None:
            tile = np.empty((rows.stop - rows.start, reference.size))
            self.fill_tile(X[rows], reference, tile)
            np.dot(tile, coefficients.T, out=values[rows])

        _map_tiles(expand_tile, X, reference, mapper)
        return values

    def compute_squared_norm(self, X: Matrix, coefficients: Array, mapper: Mapper = map) -> float:
        """Return the trace of `coefficients @ k(X, X) @ coefficients.T`, from the lower triangle."""

        def sum_block_column(columns: slice) -> float:
            lower = slice(columns.start, None)
            reference = self.prepare_reference(X[columns])
            values = self.compute_expansion(X[lower], reference, coefficients[:, columns])
            terms = np.vecdot(values, coefficients[:, lower].T)
            return float(terms[: reference.size].sum() + 2 * terms[reference.size :].sum())

        return sum(mapper(sum_block_column, _split_range(0, X.shape[0], SYMMETRIC_BLOCK_ROWS)))


@dataclass(frozen=True, eq=False)
class NamedKernel(Kernel):
    """A built-in kernel of the standardized rows."""

    gamma: float
    scaling: Scaling
    is_sparse: bool  # the format of the training rows, to which other rows are converted

    @property
    def is_known_psd(self) -> bool:
        return True

    def estimate_entry_cost(self, X: Matrix) -> float:
        return super().estimate_entry_cost(X) if self.is_sparse else 3 + X.shape[1] / 8

    def compute_diagonal(self, X: Matrix) -> Array:
        return np.ones(X.shape[0])

    def _standardize(self, X: Matrix) -> Matrix:
        if self.is_sparse:
            return self.scaling.transform_sparse(sp.csr_array(X))
        dense = X if isinstance(X, np.ndarray) else X.toarray()
        return np.subtract(dense, self.scaling.center, order="C") * self.scaling.factor


class InnerProductKernel(NamedKernel):
    """A function of inner products and norms."""

    def prepare_reference(self, X: Matrix) -> ReferenceRows:
        rows = self._standardize(X)
        transposed = rows.T.copy() if isinstance(rows, np.ndarray) else rows.T.tocsr()
        return ReferenceRows(X.shape[0], transposed, _compute_squared_norms(rows))

    def _fill_products(self, rows: Matrix, reference: ReferenceRows, out: Array) -> None:
        if self.is_sparse:
            out[:] = safe_sparse_dot(rows, reference.rows, dense_output=True)
        else:
            np.matmul(rows, reference.rows, out=out)


class GaussianKernel(NamedKernel):
    """exp(-gamma |x - x'|^2), for dense training rows."""

    def prepare_reference(self, X: Matrix) -> ReferenceRows:
        from minrisk.kernels.panels import pack_panels, pad_to_panels

        rows = self._standardize(X)
        assert isinstance(rows, np.ndarray)
        return ReferenceRows(len(rows), pack_panels(rows), pad_to_panels(_compute_squared_norms(rows)))

    def fill_tile(self, X: Matrix, reference: ReferenceRows, out: Array) -> None:
        self._evaluate(X, reference, np.empty((0, 0)), out)

    def compute_expansion(
        self, X: Matrix, reference: ReferenceRows, coefficients: Array, mapper: Mapper = map
    ) -> Array:
        from minrisk.kernels.panels import pad_to_panels

        if len(coefficients) > MAX_FUSED_PROJECTIONS:
            return super().compute_expansion(X, reference, coefficients, mapper)
        padded = pad_to_panels(coefficients)
        values = np.zeros((X.shape[0], len(coefficients)))

        def expand_rows(rows: slice) -> None:
            self._evaluate(X[rows], reference, padded, values[rows])

        _map_tiles(expand_rows, X, reference, mapper, TASK_VALUES)
        return values

    def _evaluate(self, X: Matrix, reference: ReferenceRows, coefficients: Array, out: Array) -> None:
        from minrisk.kernels.panels import allocate_workspace, evaluate_gaussian

        rows = np.require(X if isinstance(X, np.ndarray) else X.toarray(), np.float64, ["C", "A"])
        center, factor = (np.require(values, np.float64, ["C", "A", "W"]) for values in self.scaling)
        is_finite = evaluate_gaussian(
            as_read_only(rows),
            center,
            factor,
            reference.rows,
            reference.squared_norms,
            -self.gamma * LOG2_E,
            coefficients,
            out,
            *allocate_workspace(rows.shape[1]),
        )
        if not is_finite:
            raise ValueError(_OVERFLOW_MESSAGE)


class SparseGaussianKernel(InnerProductKernel):
    """exp(-gamma |x - x'|^2), for sparse training rows."""

    def fill_tile(self, X: Matrix, reference: ReferenceRows, out: Array) -> None:
        rows = self._standardize(X)
        squared_norms = _compute_squared_norms(rows)
        self._fill_products(rows, reference, out)
        _apply_gaussian(out, squared_norms, reference.squared_norms, self.gamma)


@dataclass(frozen=True, eq=False)
class PolynomialKernel(InnerProductKernel):
    """(gamma x . x' + coef0)^degree"""

    degree: int
    coef0: float

    description = "With coef0 < 0, the polynomial kernel"

    @property
    def is_known_psd(self) -> bool:
        return self.coef0 >= 0

    def fill_tile(self, X: Matrix, reference: ReferenceRows, out: Array) -> None:
        self._fill_products(self._standardize(X), reference, out)
        _apply_polynomial(out, self.gamma, self.coef0, self.degree)

    def compute_diagonal(self, X: Matrix) -> Array:
        tiles = (self._standardize(X[rows]) for rows in _split_range(0, X.shape[0], 4096))
        values = np.concatenate([_compute_squared_norms(tile) for tile in tiles])
        _apply_polynomial(values[None], self.gamma, self.coef0, self.degree)
        if not np.isfinite(values).all():
            raise ValueError("The polynomial kernel overflows. Lower degree or gamma, or standardize X.")
        return values


class LaplacianKernel(NamedKernel):
    """exp(-gamma sum |x - x'|)"""

    def prepare_reference(self, X: Matrix) -> ReferenceRows:
        rows = self._standardize(X)
        return ReferenceRows(X.shape[0], rows if self.is_sparse else rows.T.copy())

    def fill_tile(self, X: Matrix, reference: ReferenceRows, out: Array) -> None:
        if self.is_sparse:
            from sklearn.metrics.pairwise import laplacian_kernel

            out[:] = laplacian_kernel(self._standardize(X), reference.rows, self.gamma)
        else:
            _fill_laplacian(self._standardize(X), reference.rows, self.gamma, out)


@dataclass(frozen=True, eq=False)
class CallableKernel(Kernel):
    """The user's function of two matrices."""

    function: KernelFunction

    description = "The kernel function"

    def fill_tile(self, X: Matrix, reference: ReferenceRows, out: Array) -> None:
        values = self.function(X, reference.rows)
        values = sp.coo_array(values).toarray() if sp.issparse(values) else np.asarray(values)
        if values.shape != out.shape:
            raise ValueError(
                f"kernel(A, B) must return a value for each row of A and each row of B: shape {out.shape}, "
                f"not {values.shape}."
            )
        out[:] = values
        if not np.isfinite(out).all():
            raise ValueError("The kernel function returned NaN or infinity.")


@dataclass(frozen=True, eq=False)
class PrecomputedKernel(Kernel):
    """A lookup in `values`. Its arguments are columns of row indices, from `make_index_column`."""

    values: Array

    description = "The precomputed kernel"

    def fill_tile(self, X: Matrix, reference: ReferenceRows, out: Array) -> None:
        out[:] = self.values[X, reference.rows.T]

    def compute_diagonal(self, X: Matrix) -> Array:
        return self.values.diagonal()[X[:, 0]].astype(np.float64)


def make_index_column(row_count: int) -> Array:
    return np.arange(row_count)[:, None]


def _map_tiles(
    function: Callable[[slice], None],
    X: Matrix,
    reference: ReferenceRows,
    mapper: Mapper,
    tile_entries: int = TILE_ENTRIES,
) -> None:
    """Call `function` with the rows of each tile of X, which has about `tile_entries` values."""
    row_count = X.shape[0]
    dense_column_count = 0 if sp.issparse(X) else X.shape[1]
    entries_per_row = max(reference.size, dense_column_count, 1)
    # With many columns, BLAS is efficient only on more rows.
    tile_size = max(tile_entries // entries_per_row, min(max(dense_column_count, MIN_TILE_ROWS), 256))
    if row_count > tile_size:  # An even number of equal tiles balances the load of the threads.
        tile_size = math.ceil(row_count / (2 * math.ceil(row_count / (2 * tile_size))))

    def run_task(task: slice) -> None:
        for rows in _split_range(task.start, task.stop, tile_size):
            function(rows)

    tiles_per_task = max(TASK_VALUES // (tile_size * entries_per_row), 1)
    tasks = list(_split_range(0, row_count, tile_size * tiles_per_task))
    list((mapper if len(tasks) > 1 else map)(run_task, tasks))


def _split_range(start: int, stop: int, size: int) -> Iterator[slice]:
    return (slice(first, min(first + size, stop)) for first in range(start, stop, size))


def _compute_squared_norms(rows: Matrix) -> Array:
    squared_norms = row_norms(rows, squared=True)
    if not np.isfinite(squared_norms).all():
        raise ValueError(_OVERFLOW_MESSAGE)
    return squared_norms


@jit
def _apply_gaussian(products: Array, squared_norms: Array, reference_norms: Array, gamma: float) -> None:
    """Overwrite inner `products` with kernel values."""
    rate = -gamma * LOG2_E
    for row in range(len(products)):
        values = products[row]
        squared_norm = squared_norms[row]
        for index in range(len(values)):
            norm_sum = squared_norm + reference_norms[index]
            distance = norm_sum - 2 * values[index]
            exponent = rate * distance if distance > DISTANCE_TOLERANCE * norm_sum else 0.0
            values[index] = exp2(exponent, MIN_EXPONENT)


@jit
def _fill_laplacian(rows: Array, reference_columns: Array, gamma: float, out: Array) -> None:
    for start in range(0, out.shape[1], 512):
        for row in range(len(rows)):
            values = out[row, start : start + 512]
            for index in range(len(values)):
                values[index] = 0.0
            for column in range(rows.shape[1]):
                entry = rows[row, column]
                reference_entries = reference_columns[column, start:]
                for index in range(len(values)):
                    values[index] += abs(entry - reference_entries[index])
            for index in range(len(values)):
                values[index] = exp2(-gamma * LOG2_E * values[index], MIN_EXPONENT)


@jit
def _apply_polynomial(products: Array, gamma: float, coef0: float, degree: int) -> None:
    """Overwrite inner `products` with kernel values."""
    base = np.empty(products.shape[1])
    for row in range(len(products)):
        values = products[row]
        for index in range(len(values)):
            base[index] = values[index] = gamma * values[index] + coef0
        for _ in range(degree - 1):
            for index in range(len(values)):
                values[index] *= base[index]
