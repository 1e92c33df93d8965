"""The terms of a Hessian that are added row by row. This module imports Numba."""

import numpy as np

from minrisk.linalg.rows import add_gram, add_row
from minrisk.linalg.stores import RowStore
from minrisk.runtime.arrays import Array
from minrisk.runtime.jit import jit, jit_without_refcount


@jit
def add_sparse_grams(store: RowStore, factors: Array, lower: Array) -> None:
    rows = np.arange(factors.shape[1])
    for pair in range(len(factors)):
        add_gram(store, rows, factors[pair], lower[pair], 0, 0)


@jit_without_refcount
def add_mixed_terms(store: RowStore, mixed: Array, outputs: Array, total: Array) -> None:
    column_count = total.shape[1] // len(mixed)
    for row in range(outputs.shape[1]):
        for projection in range(len(mixed)):
            for index in range(len(outputs)):
                output = np.uint64(outputs[index, row])
                add_row(store, row, mixed[projection, index, row], total, output, projection * column_count)
