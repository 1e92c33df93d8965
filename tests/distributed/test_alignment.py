"""Inputs that derive from one Dask frame are aligned or rejected."""

import dask
import numpy as np
import pytest
from scale_data import REORDERINGS, assert_aligned_or_rejected, make_aligned_frame

import minrisk


@pytest.mark.parametrize("method", ["disk", "tasks"])
@pytest.mark.parametrize("reordering", REORDERINGS)
def test_separately_reordered_arrays_are_rejected(reordering, method):
    with dask.config.set({"dataframe.shuffle.method": method}):
        assert_aligned_or_rejected(REORDERINGS[reordering](make_aligned_frame()))


def test_arrays_of_a_frame_with_a_stable_order_are_accepted():
    frame = make_aligned_frame()
    frame = frame[frame.key > 3].map_partitions(lambda part: part[::-1]).sample(frac=1, random_state=0)
    X, y = frame[["x"]].values, frame.y.values
    assert minrisk.OrdinalLogistic().fit(X, y, frame.weight.values).score(X, y) > -0.02


def test_slices_of_one_shuffled_array_are_accepted():
    array = make_aligned_frame().shuffle("key")[["x", "y"]].to_dask_array(lengths=True)
    X, y = array[:, :1], array[:, 1].astype(np.int64)
    assert minrisk.OrdinalLogistic().fit(X, y).score(X, y) > -0.02
