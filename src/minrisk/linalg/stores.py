"""The storage formats of the rows of features that compiled code reads."""

from typing import NamedTuple

from minrisk.runtime.arrays import Array


class SparseRows(NamedTuple):
    """A CSR matrix. Its indices are unsigned, so that Numba emits no check for negative values."""

    data: Array
    indices: Array
    indptr: Array


class GramRows(NamedTuple):
    """Row i of a Gram matrix is `matrix[slots[i]]`. `minrisk.kernels.gram` defines the weights' layout."""

    matrix: Array
    slots: Array


type RowStore = Array | SparseRows | GramRows
