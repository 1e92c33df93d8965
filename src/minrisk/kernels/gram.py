"""The design matrix of an exact kernel, whose features are defined only by their Gram matrix G.

A weight vector is a linear combination `sum_i c[i] features(x_i)`, and is stored as the concatenation of its
coefficients `c` and its values at the rows, `G @ c`. A projection is then a lookup, and adding a row to the
weights takes time proportional to the number of rows.
"""

import math
import threading
from collections.abc import Callable
from functools import cached_property
from itertools import pairwise
from typing import NoReturn

import numpy as np
from numpy.typing import DTypeLike

from minrisk.kernels.functions import TASK_VALUES, Kernel, ReferenceRows
from minrisk.linalg.design import DesignMatrix
from minrisk.linalg.stores import GramRows
from minrisk.runtime.arrays import Array, Matrix
from minrisk.runtime.jit import jit_without_refcount, unsigned
from minrisk.runtime.threads import TASK_ENTRIES, count_threads, thread_map

# A row whose contribution to the weights is at most this proportion of the largest is rounding error.
SUPPORT_TOLERANCE = 1e-13
# The costs of a cached entry, in multiply-adds of a compiled loop. Writing includes page faults.
CACHE_WRITE_COST = 36
CACHE_READ_COST = 2
# The uncached rows that one pass over X multiplies.
STREAMED_ROWS = 4096
# A task of that pass has at least this many columns of the Gram matrix.
MIN_TASK_COLUMNS = 256


class Gram:
    """A Gram matrix whose entries are computed on demand, with a least-recently-used cache of its rows.

    The cache and a solver's working set share `memory_bytes`. Without that limit, every row is cached on its
    first use.
    """

    def __init__(self, kernel: Kernel, X: Matrix, n_jobs: int | None, memory_bytes: float = math.inf) -> None:
        self.kernel = kernel
        self.X = X
        self.n_jobs = n_jobs
        self.memory_bytes = memory_bytes
        self.is_shared = False  # whether several fits read the matrix, so that computing all of it pays
        self.size: int = X.shape[0]
        self.diagonal = kernel.compute_diagonal(X)
        self._allocate_cache(memory_bytes)
        self._max_capacity = self.capacity
        self.entry_cost = kernel.estimate_entry_cost(X)
        # Caching a row pays once computing it has cost as much as writing it to new memory.
        break_even_count = math.ceil(CACHE_WRITE_COST / (self.entry_cost - CACHE_READ_COST))
        self._min_use_count = break_even_count if memory_bytes < math.inf else 1
        self._use_counts = np.zeros(self.size, np.int64)
        self._last_uses = np.zeros(self.size, np.int64)
        self._request_count = 0
        self._lock = threading.Lock()

    @property
    def capacity(self) -> int:
        """The number of rows that the cache can hold."""
        return len(self.store.matrix)

    @property
    def fits_in_memory(self) -> bool:
        """Whether `memory_bytes` can hold the whole matrix."""
        return self._max_capacity == self.size

    def reserve_memory(self, byte_count: float) -> None:
        """Leave `byte_count` of `memory_bytes` to the caller. If the cache must shrink, it is emptied."""
        with self._lock:
            if self.store.matrix.nbytes + byte_count > self.memory_bytes:
                self._allocate_cache(max(self.memory_bytes - byte_count, 0))

    def release_memory(self) -> None:
        """Undo `reserve_memory` if it took most of the cache, which justifies emptying it again."""
        with self._lock:
            if self.capacity < self._max_capacity / 2:
                self._allocate_cache(self.memory_bytes)

    def load_rows(self, rows: Array) -> GramRows:
        """Cache `rows`, which must not exceed `capacity`, and return the store."""
        with self._lock:
            self._record_request(rows)
            self._cache_rows(np.unique(rows[self.store.slots[rows] < 0]))
            assert (self.store.slots[rows] >= 0).all()
        return self.store

    def load_all_rows(self) -> GramRows:
        """Cache the whole matrix, which must fit in memory, and return the store."""
        with self._lock:
            if self.capacity < self.size or np.count_nonzero(self.store.slots >= 0) < self.size / 2:
                self._allocate_cache(self.memory_bytes)
                with thread_map(self.n_jobs) as mapper:
                    self.kernel.fill_symmetric(self.X, self.store.matrix, mapper)
                self.store.slots[:] = np.arange(self.size)
        return self.load_rows(np.arange(self.size))

    def extract_submatrix(self, rows: Array, dtype: DTypeLike) -> Array:
        """Return `G[rows][:, rows]`."""
        if self.memory_bytes == math.inf:  # The solvers that need the whole matrix go on to multiply by it.
            self.load_rows(rows)
        out = np.empty((len(rows), len(rows)), dtype)
        self.fill_submatrix(rows, rows, out)
        return out

    def fill_submatrix(self, rows: Array, columns: Array, out: Array) -> None:
        """Set the top left corner of `out` to `G[rows][:, columns]`."""
        with self._lock:
            is_cached = self.store.slots[rows] >= 0
            cached = np.flatnonzero(is_cached)
            if len(cached) < len(rows) / 2 and np.array_equal(rows, columns):
                with thread_map(self.n_jobs) as mapper:
                    self.kernel.fill_symmetric(self.X[rows], out, mapper)
                return
            self._run_in_threads(
                lambda part: _gather_entries(self.store, cached[part], rows, columns, out),
                len(cached),
                len(cached) * len(columns),
            )
        missing = np.flatnonzero(~is_cached)
        if len(missing):
            reference = self.kernel.prepare_reference(self.X[columns])
            with thread_map(self.n_jobs) as mapper:
                self.kernel.fill_rows(self.X[rows[missing]], reference, out, missing, mapper)

    def multiply(self, rows: Array, coefficients: Array, columns: Array | None = None) -> Array:
        """Return `coefficients @ G[rows][:, columns]` for distinct `rows`. The default is all columns."""
        columns = np.arange(self.size) if columns is None else columns
        values = np.zeros((len(coefficients), len(columns)))
        if not len(columns):
            return values
        with self._lock:
            self._cache_reused_rows(rows)
            is_cached = self.store.slots[rows] >= 0
            if is_cached.any():
                values = self._multiply_cached(rows[is_cached], coefficients[:, is_cached]).take(
                    columns, axis=1
                )
        missing = np.flatnonzero(~is_cached)
        for start in range(0, len(missing), STREAMED_ROWS):
            part = missing[start : start + STREAMED_ROWS]
            self._add_streamed_product(rows[part], coefficients[:, part], columns, values)
        return values

    def compute_squared_norm(self, support: Array, coefficients: Array) -> float:
        """Return the trace of `coefficients @ G[support][:, support] @ coefficients.T`."""
        missing_count = np.count_nonzero(self.store.slots[support] < 0)
        product_cost = self.size * (len(support) + missing_count * self.entry_cost)
        if product_cost <= len(support) ** 2 / 2 * self.entry_cost:
            squared_norm = float(np.vdot(self.multiply(support, coefficients, support), coefficients))
        else:
            with thread_map(self.n_jobs) as mapper:
                squared_norm = self.kernel.compute_squared_norm(self.X[support], coefficients, mapper)
        return max(squared_norm, 0.0)  # Rounding can make it negative.

    def fill_values(self, weights: Array) -> None:
        """Compute the values `G @ c` of `weights` from their coefficients `c`."""
        support = np.flatnonzero(weights[:, : self.size].any(axis=0))
        weights[:, self.size :] = self.multiply(support, weights[:, support])

    @cached_property
    def _reference_rows(self) -> ReferenceRows:
        return self.kernel.prepare_reference(self.X)

    def _multiply_cached(self, rows: Array, coefficients: Array) -> Array:
        matrix = self.store.matrix
        slots = self.store.slots[rows]
        coefficients = np.ascontiguousarray(coefficients)
        values = np.zeros((len(coefficients), self.size))
        self._run_in_threads(
            lambda part: _add_values(matrix, slots, coefficients, values, part.start, part.stop),
            self.size,
            len(rows) * self.size,
        )
        return values

    def _add_streamed_product(self, rows: Array, coefficients: Array, columns: Array, out: Array) -> None:
        """Add `coefficients @ G[rows][:, columns]` to `out`. Each task gathers only its own rows of X."""
        reference = self.kernel.prepare_reference(self.X[rows])
        task_size = min(max(TASK_VALUES // len(rows), MIN_TASK_COLUMNS), STREAMED_ROWS)

        def add_columns(start: int) -> None:
            part = slice(start, start + task_size)
            out[:, part] += self.kernel.compute_expansion(self.X[columns[part]], reference, coefficients).T

        with thread_map(self.n_jobs if len(columns) > task_size else 1) as mapper:
            list(mapper(add_columns, range(0, len(columns), task_size)))

    def _allocate_cache(self, byte_count: float) -> None:
        capacity = int(min(byte_count / (8 * self.size), self.size))
        self.store = GramRows(np.empty((capacity, self.size)), np.full(self.size, -1))

    def _record_request(self, rows: Array) -> None:
        self._request_count += 1
        self._use_counts[rows] += 1
        self._last_uses[rows] = self._request_count

    def _cache_reused_rows(self, rows: Array) -> None:
        self._record_request(rows)
        is_reused = self._use_counts[rows] >= self._min_use_count
        self._cache_rows(np.unique(rows[is_reused & (self.store.slots[rows] < 0)]))

    def _cache_rows(self, rows: Array) -> None:
        """Compute as many of the uncached `rows` as fit without evicting a row of the current request."""
        if not len(rows) or not self.capacity:
            return
        slots = self.store.slots
        cached_rows = np.flatnonzero(slots >= 0)
        stale_rows = cached_rows[self._last_uses[cached_rows] < self._request_count]
        stale_rows = stale_rows[self._last_uses[stale_rows].argsort(kind="stable")]
        evicted_rows = stale_rows[: max(len(cached_rows) + len(rows) - self.capacity, 0)]
        slots[evicted_rows] = -1
        self._use_counts[evicted_rows] = 0
        is_free = np.ones(self.capacity, bool)
        is_free[slots[slots >= 0]] = False
        new_slots = np.flatnonzero(is_free)[: len(rows)]
        rows = rows[: len(new_slots)]
        if not len(rows):
            return
        with thread_map(self.n_jobs) as mapper:
            self.kernel.fill_rows(self.X[rows], self._reference_rows, self.store.matrix, new_slots, mapper)
        slots[rows] = new_slots

    def _run_in_threads(self, task: Callable[[slice], None], item_count: int, entry_count: int) -> None:
        """Run `task` on a partition of `range(item_count)`, in as many threads as `entry_count` justifies."""
        thread_count = min(count_threads(self.n_jobs), entry_count // TASK_ENTRIES + 1)
        boundaries = [item_count * index // thread_count for index in range(thread_count + 1)]
        with thread_map(thread_count) as mapper:
            list(mapper(task, [slice(*pair) for pair in pairwise(boundaries)]))


class GramDesignMatrix(DesignMatrix):
    """The rows from `start` to `stop` of the features whose Gram matrix is `gram`."""

    explicit = False
    weight_layout = "C"

    def __init__(self, gram: Gram, start: int = 0, stop: int | None = None) -> None:
        self.gram = gram
        self._rows = np.arange(gram.size)[start:stop]
        self.n_rows = len(self._rows)
        self.n_columns = 2 * gram.size
        self.n_entries = self.n_rows * gram.size

    def slice(self, start: int, stop: int) -> GramDesignMatrix:
        return GramDesignMatrix(self.gram, self._rows[0] + start, self._rows[0] + stop)

    def take(self, rows: Array) -> NoReturn:
        raise TypeError("Exact kernel features have no explicit columns.")

    def iterate_chunks(self) -> NoReturn:
        raise TypeError("Exact kernel features have no explicit columns.")

    def iterate_rows(self, rows: Array) -> NoReturn:
        raise TypeError("Exact kernel features have no explicit columns.")

    @property
    def product_cost(self) -> float:
        return 4.0

    def inner(self, left: Array, right: Array) -> float:
        size = self.gram.size
        product = float(np.einsum("zi,zi->", left[:, :size], right[:, size:]))
        # Rounding can make a squared norm negative.
        return max(product, 0.0) if left is right else product

    def matmat(self, weights: Array, rows: Array | None = None) -> Array:
        return weights.T[self.gram.size + self._get_gram_indices(rows)].copy()

    def rmatmat(self, factors: Array, rows: Array | None = None) -> Array:
        size = self.gram.size
        indices = self._get_gram_indices(rows)
        weights = self.zeros(factors.shape[1])
        for vector, column in zip(weights, factors.T, strict=True):
            vector[:size] = np.bincount(indices, column, size)
        self.gram.fill_values(weights)
        return weights

    def compute_squared_norm(self, factors: Array) -> float:
        """Return the squared norm of `rmatmat(factors)`."""
        support = np.flatnonzero(factors.any(axis=1))
        return self.gram.compute_squared_norm(self._rows[support], factors[support].T)

    def compute_row_products(self, rows: Array, dtype: DTypeLike = np.float64) -> Array:
        return self.gram.extract_submatrix(self._rows[rows], dtype)

    def compute_row_squares(self) -> Array:
        return self.gram.diagonal[self._rows]

    def compute_column_squares(self, row_weights: Array) -> Array:
        """Return the same value for every column, so that scaling by columns keeps the values `G @ c`."""
        return np.full(self.n_columns, row_weights @ self.compute_row_squares() / self.gram.size)

    def sum_column_squares(self, column_squares: Array) -> float:
        return float(column_squares[: self.gram.size].sum())

    def find_support(self, weights: Array) -> tuple[Array, Array]:
        """Return the indices and the coefficients of the rows that contribute to `weights`."""
        coefficients = weights[:, : self.gram.size]
        contributions = np.abs(coefficients).max(axis=0) * np.sqrt(np.abs(self.gram.diagonal))
        rows = np.flatnonzero(contributions > SUPPORT_TOLERANCE * contributions.max())
        return rows, coefficients[:, rows]

    def _get_gram_indices(self, rows: Array | None) -> Array:
        return self._rows if rows is None else self._rows[rows]


@jit_without_refcount
def _gather_entries(store: GramRows, indices: Array, rows: Array, columns: Array, out: Array) -> None:
    """Set `out[indices] = G[rows[indices]][:, columns]`."""
    for i in indices:
        gram_row = store.matrix[store.slots[rows[i]]]
        for j in range(len(columns)):
            out[i, j] = gram_row[unsigned(columns[j])]


@jit_without_refcount
def _add_values(matrix: Array, slots: Array, coefficients: Array, out: Array, start: int, stop: int) -> None:
    """Add `coefficients @ matrix[slots]` to the columns of `out` from `start` to `stop`.

    Four rows at a time share each load and store.
    """
    last = len(slots) - 1
    for i in range(0, len(slots), 4):
        j = min(i + 1, last)
        k = min(i + 2, last)
        m = min(i + 3, last)
        row_i, row_j, row_k, row_m = matrix[slots[i]], matrix[slots[j]], matrix[slots[k]], matrix[slots[m]]
        for z in range(len(out)):
            values = out[z]
            # The last group repeats its last row, which must be counted once.
            c_i = coefficients[z, i]
            c_j = coefficients[z, j] if j != i else 0.0
            c_k = coefficients[z, k] if k != j else 0.0
            c_m = coefficients[z, m] if m != k else 0.0
            if c_i != 0 or c_j != 0 or c_k != 0 or c_m != 0:
                for n in range(unsigned(start), unsigned(stop)):
                    values[n] += c_i * row_i[n] + c_j * row_j[n] + c_k * row_k[n] + c_m * row_m[n]
