"""The SIMD intrinsics against NumPy."""

import numba
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from minrisk.runtime import row_batch, simd


@numba.njit
def transpose_batch(matrix, indices, start, out):
    rows = row_batch.gather_indices(indices, row_batch.make_range(start, len(indices)))
    row_batch.transpose_rows(matrix, rows, out)


@numba.njit
def copy_and_reduce(values, count, out):
    vector = simd.load_masked(values, 1, count, 100.0)
    simd.store_masked(out, 1, count, vector)
    return simd.reduce_min(vector), simd.reduce_sum(vector)


@pytest.mark.parametrize("column_count", [1, 3, 4, 5, 13])
@pytest.mark.parametrize("start", [0, 6, 10])
def test_batch_is_transposed_and_padded_with_its_last_row(column_count, start):
    rng = np.random.default_rng(column_count)
    matrix = rng.normal(size=(11, column_count))
    indices = rng.permutation(11)
    out = np.zeros((16, row_batch.SIZE))
    transpose_batch(matrix, indices, start, out)
    expected_rows = indices[np.minimum(start + np.arange(row_batch.SIZE), 10)]
    assert_array_equal(out[:column_count], matrix[expected_rows].T)
    assert not out[column_count:].any()


@pytest.mark.parametrize("count", range(simd.WIDTH + 2))
def test_masked_operations_access_only_the_first_elements(count):
    values = np.array([9.0, 5.0, 3.0, 4.0, 2.0, 1.0, 7.0])
    selected = values[1 : 1 + min(count, simd.WIDTH)]
    expected_vector = np.pad(selected, (0, simd.WIDTH - len(selected)), constant_values=100)
    out = np.zeros(7)
    assert copy_and_reduce(values, count, out) == (expected_vector.min(), expected_vector.sum())
    assert_array_equal(out, np.pad(selected, (1, 6 - len(selected))))


def test_aligned_arrays_start_on_a_cache_line():
    for array in [simd.allocate_aligned((length, 3)) for length in range(1, 9)]:
        assert array.ctypes.data % simd.CACHE_LINE_BYTES == 0
        assert array.flags.writeable
        assert not array.any()
