"""Compiled operations on one row of features, for each storage format.

A store is a C-contiguous float64 array, a `SparseRows` or a `GramRows`. Weights have shape (n_projections,
n_columns). They are in Fortran order for a sparse store and in C order otherwise, so that each operation
reads contiguous memory. With a sparse store, `project_row` and `add_outer` also accept the float32 weights
of `allocate_float32_weights`.

This module imports Numba, so a module that prediction needs imports it only inside functions.
"""

from collections.abc import Callable

import numba
import numpy as np
from numba.core import types

from minrisk.linalg.stores import GramRows, RowStore, SparseRows
from minrisk.runtime import cache_line, simd
from minrisk.runtime.arrays import Array
from minrisk.runtime.jit import OPTIONS, jit_inline, jit_without_refcount, signed, unsigned
from minrisk.runtime.jit_compiler import HelperCompiler

# The weights of a sparse row are prefetched this many entries ahead.
_PREFETCH_DISTANCE = unsigned(32)
_FLOAT32_PREFETCH_DISTANCE = unsigned(96)
# Numba would convert the sum of an unsigned index and a literal to float.
_ONE = unsigned(1)
# Up to this many weights, an unpredictable branch costs more than an update by zero.
_MAX_BRANCHLESS_WEIGHTS = 100


def allocate_float32_weights(projection_count: int, column_count: int) -> Array:
    """Return zeros whose projections are padded, so that each column's weights fill whole cache lines."""
    padded_count = projection_count + -projection_count % cache_line.SIZE
    return simd.allocate_aligned((column_count, padded_count), np.float32).T


def dispatch_on_store[R](
    dense: Callable[..., R],
    sparse: Callable[..., R],
    gram: Callable[..., R] | None = None,
    sparse_float32: Callable[..., R] | None = None,
) -> Callable[..., R]:
    """Return a function for compiled code whose implementation depends on its first argument's type.

    `sparse_float32` replaces `sparse` if another argument is a float32 array.
    """

    def select_implementation(store: types.Type, *others: types.Type) -> Callable[..., R] | None:
        if not isinstance(store, types.NamedTuple | types.NamedUniTuple):
            return dense
        if store.instance_class is GramRows:
            return gram
        has_float32 = any(isinstance(each, types.Array) and each.dtype == types.float32 for each in others)
        return sparse_float32 if has_float32 else sparse

    def function(*_: object) -> R:
        raise TypeError("This function can only be called from compiled code.")

    options = OPTIONS | {"forceinline": True, "pipeline_class": HelperCompiler}
    numba.extending.overload(function, jit_options=options, strict=False)(select_implementation)
    return function


# get_entry_range(store, row) returns the start and the stop of the row's entry indices.
get_entry_range = dispatch_on_store(
    lambda store, row: (unsigned(0), unsigned(store.shape[1])),
    lambda store, row: (unsigned(store.indptr[row]), unsigned(store.indptr[row + 1])),
)
# get_entry(store, row, entry) returns the entry's column and value.
get_entry = dispatch_on_store(
    lambda store, row, entry: (entry, store[row, entry]),
    lambda store, row, entry: (store.indices[entry], np.float64(store.data[entry])),
)


def _dot_dense(store: Array, row: int, weights: Array) -> float:
    column_count = store.shape[1]
    unrolled_stop = column_count - column_count % (2 * simd.WIDTH)
    even = odd = simd.broadcast(0.0)
    for column in range(0, unrolled_stop, 2 * simd.WIDTH):
        index = row * column_count + column
        even = simd.add_product(even, simd.load(store, index), simd.load(weights, column))
        odd = simd.add_product(
            odd, simd.load(store, index + simd.WIDTH), simd.load(weights, column + simd.WIDTH)
        )
    for column in range(unrolled_stop, column_count, simd.WIDTH):
        remaining = column_count - column
        x = simd.load_masked(store, row * column_count + column, remaining, 0.0)
        even = simd.add_product(even, x, simd.load_masked(weights, column, remaining, 0.0))
    return simd.reduce_sum(simd.add_product(even, 1.0, odd))


def _dot_sparse(store: SparseRows, row: int, weights: Array) -> float:
    """Unrolled by hand, because LLVM would otherwise emit slow gather instructions."""
    entry, stop = get_entry_range(store, row)
    even = odd = 0.0
    while entry + _ONE < stop:
        even += store.data[entry] * weights[0, store.indices[entry]]
        odd += store.data[entry + _ONE] * weights[0, store.indices[entry + _ONE]]
        entry += _ONE + _ONE
    last = max(stop, _ONE) - _ONE
    return even + odd + (store.data[last] * weights[0, store.indices[last]] if entry < stop else 0.0)


def _dot_gram(store: GramRows, row: int, weights: Array) -> float:
    return weights[0, len(store.slots) + row]


# dot_row(store, row, weights) returns `weights[0] @ x`, for weights with a single projection.
dot_row = dispatch_on_store(_dot_dense, _dot_sparse, _dot_gram)


def _project_dense(store: Array, row: int, weights: Array, out: Array) -> None:
    """Computes four projections at a time. The last group repeats the last projection."""
    projection_count = len(out)
    column_count = store.shape[1]
    if projection_count == 1:
        out[0] = dot_row(store, row, weights)
        return
    for z0 in range(0, projection_count, 4):
        z1 = min(z0 + 1, projection_count - 1)
        z2 = min(z0 + 2, projection_count - 1)
        z3 = min(z0 + 3, projection_count - 1)
        sum0 = sum1 = sum2 = sum3 = simd.broadcast(0.0)
        for column in range(0, column_count, simd.WIDTH):
            count = column_count - column
            x = simd.load_masked(store, row * column_count + column, count, 0.0)
            sum0 = simd.add_product(
                sum0, x, simd.load_masked(weights, z0 * column_count + column, count, 0.0)
            )
            sum1 = simd.add_product(
                sum1, x, simd.load_masked(weights, z1 * column_count + column, count, 0.0)
            )
            sum2 = simd.add_product(
                sum2, x, simd.load_masked(weights, z2 * column_count + column, count, 0.0)
            )
            sum3 = simd.add_product(
                sum3, x, simd.load_masked(weights, z3 * column_count + column, count, 0.0)
            )
        out[z3] = simd.reduce_sum(sum3)
        out[z2] = simd.reduce_sum(sum2)
        out[z1] = simd.reduce_sum(sum1)
        out[z0] = simd.reduce_sum(sum0)


def _project_sparse(store: SparseRows, row: int, weights: Array, out: Array) -> None:
    """Computes three vectors of projections at a time. In the last group they overlap."""
    projection_count = len(out)
    stride = len(weights)
    start, stop = get_entry_range(store, row)
    if projection_count == 1:
        out[0] = dot_row(store, row, weights)
        return
    if projection_count <= simd.WIDTH:
        sum0 = simd.broadcast(0.0)
        for entry in range(start, stop):
            column, value = get_entry(store, row, entry)
            sum0 = simd.add_product(
                sum0, value, simd.load_masked(weights, column * stride, projection_count, 0.0)
            )
        simd.store_masked(out, 0, projection_count, sum0)
        return
    last_vector = projection_count - simd.WIDTH
    for group in range(0, projection_count, 3 * simd.WIDTH):
        z0 = min(group, last_vector)
        z1 = min(group + simd.WIDTH, last_vector)
        z2 = min(group + 2 * simd.WIDTH, last_vector)
        sum0 = sum1 = sum2 = simd.broadcast(0.0)
        for entry in range(start, stop):
            column, value = get_entry(store, row, entry)
            offset = signed(column) * stride
            if entry + _PREFETCH_DISTANCE < stop:
                prefetch_offset = signed(store.indices[entry + _PREFETCH_DISTANCE]) * stride
                simd.prefetch(weights, prefetch_offset + z0)
                simd.prefetch(weights, prefetch_offset + z1 + 1)
                simd.prefetch(weights, prefetch_offset + z2 + simd.WIDTH - 1)
            sum0 = simd.add_product(sum0, value, simd.load(weights, offset + z0))
            sum1 = simd.add_product(sum1, value, simd.load(weights, offset + z1))
            sum2 = simd.add_product(sum2, value, simd.load(weights, offset + z2))
        simd.store(out, z0, sum0)
        simd.store(out, z1, sum1)
        simd.store(out, z2, sum2)


def _project_sparse_float32(store: SparseRows, row: int, weights: Array, out: Array) -> None:
    """Reads one cache line for each entry and 16 projections. The sums are in float64."""
    stride = len(weights)
    start, stop = get_entry_range(store, row)
    for z in range(0, len(out), cache_line.SIZE):
        for entry in range(start, min(start + _FLOAT32_PREFETCH_DISTANCE, stop)):
            simd.prefetch(weights, signed(store.indices[entry]) * stride + z)
        total = cache_line.make_zeros()
        for entry in range(start, stop):
            if entry + _FLOAT32_PREFETCH_DISTANCE < stop:
                simd.prefetch(weights, signed(store.indices[entry + _FLOAT32_PREFETCH_DISTANCE]) * stride + z)
            column, value = get_entry(store, row, entry)
            total = simd.add_product(total, value, cache_line.load(weights, signed(column) * stride + z))
        simd.store_masked(out, z, len(out) - z, total)


def _project_gram(store: GramRows, row: int, weights: Array, out: Array) -> None:
    for z in range(len(out)):
        out[z] = weights[z, len(store.slots) + row]


# project_row(store, row, weights, out) sets `out = weights @ x`.
project_row = dispatch_on_store(_project_dense, _project_sparse, _project_gram, _project_sparse_float32)


def _add_dense_row(store: Array, row: int, factor: float, weights: Array, z: int, offset: int) -> None:
    column_count = store.shape[1]
    source = signed(row) * column_count
    target = signed(z) * weights.shape[1] + offset
    vector_stop = column_count - column_count % simd.WIDTH
    for column in range(0, vector_stop, simd.WIDTH):
        updated = simd.add_product(
            simd.load(weights, target + column), factor, simd.load(store, source + column)
        )
        simd.store(weights, target + column, updated)
    for column in range(vector_stop, vector_stop + column_count % simd.WIDTH):
        weights[z, offset + column] += factor * store[row, column]


def _add_sparse_row(store: SparseRows, row: int, factor: float, weights: Array, z: int, offset: int) -> None:
    start, stop = get_entry_range(store, row)
    for entry in range(start, stop):
        column, value = get_entry(store, row, entry)
        weights[z, unsigned(offset) + column] += factor * value


def _add_gram_row(store: GramRows, row: int, factor: float, weights: Array, z: int, offset: int) -> None:
    size = unsigned(len(store.slots))
    slot = store.slots[row]
    weights[z, row] += factor
    for other in range(size):
        weights[z, size + other] += factor * store.matrix[slot, other]


# add_row(store, row, factor, weights, z, offset) adds `factor * x` to `weights[z, offset:]`.
add_row = dispatch_on_store(_add_dense_row, _add_sparse_row, _add_gram_row)


def _add_outer_by_rows(store: Array | GramRows, row: int, factors: Array, weights: Array) -> None:
    branchless = weights.size <= _MAX_BRANCHLESS_WEIGHTS
    for z in range(len(factors)):
        if branchless or factors[z] != 0:
            add_row(store, row, factors[z], weights, z, 0)


def _add_outer_sparse(store: SparseRows, row: int, factors: Array, weights: Array) -> None:
    """One pass over the row's entries applies a whole vector of factors."""
    start, stop = get_entry_range(store, row)
    count = len(factors)
    z = 0
    while z < count:
        if factors[z] == 0:
            z += 1
        elif z + simd.WIDTH > count and (count < simd.WIDTH or _has_nonzero(factors, count - simd.WIDTH, z)):
            # The last vector does not exist, or would repeat a factor that was already applied.
            add_row(store, row, factors[z], weights, z, 0)
            z += 1
        else:
            z = min(z, count - simd.WIDTH)
            vector = simd.load(factors, z)
            for entry in range(start, stop):
                column, value = get_entry(store, row, entry)
                index = signed(column) * count + z
                simd.store(weights, index, simd.add_product(simd.load(weights, index), value, vector))
            z += simd.WIDTH


def _add_outer_sparse_float32(store: SparseRows, row: int, factors: Array, weights: Array) -> None:
    start, stop = get_entry_range(store, row)
    for z in range(0, len(factors), cache_line.SIZE):
        if _has_nonzero(factors, z, min(z + cache_line.SIZE, len(factors))):
            vector = simd.load_masked(factors, z, len(factors) - z, cache_line.make_zeros())
            for entry in range(start, stop):
                index = signed(store.indices[entry]) * len(weights) + z
                cache_line.add_scaled(weights, index, store.data[entry], vector)


@jit_inline
def _has_nonzero(values: Array, start: int, stop: int) -> bool:
    result = False
    for index in range(start, stop):
        result |= values[index] != 0
    return result


# add_outer(store, row, factors, weights) adds `outer(factors, x)` to `weights`.
add_outer = dispatch_on_store(
    _add_outer_by_rows, _add_outer_sparse, _add_outer_by_rows, _add_outer_sparse_float32
)


def _prefetch_dense(store: Array, row: int, later_row: int) -> None:
    for column in range(0, min(store.shape[1] + 7, 64), 8):
        simd.prefetch(store, row * store.shape[1] + column)


def _prefetch_sparse(store: SparseRows, row: int, later_row: int) -> None:
    simd.prefetch(store.indptr, later_row)
    start = signed(store.indptr[row])
    stop = signed(store.indptr[row + 1])
    for entry in range(start, start + (33 if stop - start < 32 else 97), 16):
        simd.prefetch(store.indices, entry)
        simd.prefetch(store.data, entry)
        simd.prefetch(store.data, entry + 8)


# prefetch_row(store, row, later_row) prefetches the start of `row` and the index pointer of `later_row`.
# The hardware prefetcher handles the rest of a long row.
prefetch_row = dispatch_on_store(_prefetch_dense, _prefetch_sparse, lambda store, row, later_row: None)


def _add_dense_gram(store: Array, rows: Array, factors: Array, out: Array, top: int, left: int) -> None:
    selected = np.empty((len(rows), store.shape[1]))
    weighted = np.empty((len(rows), store.shape[1]))
    for index in range(len(rows)):
        for column in range(store.shape[1]):
            selected[index, column] = store[rows[index], column]
            weighted[index, column] = factors[index] * store[rows[index], column]
    product = np.dot(selected.T, weighted)
    for row in range(store.shape[1]):
        add_row(product, row, 1.0, out, top + row, left)


def _add_sparse_gram(store: SparseRows, rows: Array, factors: Array, out: Array, top: int, left: int) -> None:
    for index in range(len(rows)):
        start, stop = get_entry_range(store, rows[index])
        for entry in range(start, stop):
            column, value = get_entry(store, rows[index], entry)
            add_row(store, rows[index], factors[index] * value, out, top + signed(column), left)


# add_gram(store, rows, factors, out, top, left) adds `X[rows].T @ diag(factors) @ X[rows]` to
# `out[top:, left:]`.
add_gram = dispatch_on_store(_add_dense_gram, _add_sparse_gram)


@jit_without_refcount
def project_rows(store: RowStore, rows: Array, weights: Array, out: Array) -> None:
    """Set `out = X[rows] @ weights.T`."""
    for index in range(len(rows)):
        project_row(store, rows[index], weights, out[index])


@jit_without_refcount
def add_rows(store: RowStore, rows: Array, factors: Array, weights: Array) -> None:
    """Add `factors.T @ X[rows]` to `weights`, skipping the zeros in `factors`."""
    for index in range(len(rows)):
        add_outer(store, rows[index], factors[index], weights)


@jit_without_refcount
def fill_row_squares(store: RowStore, out: Array) -> None:
    """Set `out` to the squared norm of each row of a dense or sparse store."""
    for row in range(len(out)):
        start, stop = get_entry_range(store, row)
        total = 0.0
        for entry in range(start, stop):
            total += get_entry(store, row, entry)[1] ** 2
        out[row] = total


@jit_without_refcount
def add_column_squares(store: RowStore, row_weights: Array, total: Array) -> None:
    """Add the weighted sum of squares of each column of a dense or sparse store to `total`."""
    for row in range(len(row_weights)):
        start, stop = get_entry_range(store, row)
        for entry in range(start, stop):
            column, value = get_entry(store, row, entry)
            total[column] += row_weights[row] * value * value
