import numpy as np
import pandas as pd
import polars as pl
import pytest

from minrisk.features import bin_equal_frequency


@pytest.mark.parametrize("column", [np.array, list, pd.Series, pl.Series])
def test_matches_qcut_without_ties(column):
    values = np.random.default_rng(0).lognormal(size=200)
    levels, _ = bin_equal_frequency(column(values))
    np.testing.assert_array_equal(levels, pd.qcut(values, 10, labels=False) + 1)


@pytest.mark.parametrize("n_rows", [7, 8, 30, 101])
def test_sizes_differ_by_at_most_one(n_rows):
    sizes = np.bincount(bin_equal_frequency(np.arange(n_rows), 7).levels)[1:]
    assert len(sizes) == 7
    assert np.ptp(sizes) <= 1


@pytest.mark.parametrize(
    ("tie", "sizes"), [(0, [600, 10, 10, 10, 10]), (20.5, [10, 10, 600, 10, 10]), (99, [10, 10, 10, 10, 600])]
)
def test_frequent_value_keeps_other_levels_balanced(tie, sizes):
    levels, _ = bin_equal_frequency([tie] * 600 + list(range(1, 41)), 5)
    assert np.bincount(levels)[1:].tolist() == sizes


def test_levels_are_nonempty_and_monotonic_with_ties():
    rng = np.random.default_rng(0)
    for _ in range(300):
        counts = rng.geometric(rng.uniform(0.01, 1, rng.integers(2, 15)))
        values = rng.permutation(np.repeat(rng.normal(size=len(counts)), counts))
        n_levels = rng.integers(2, len(counts) + 1)
        levels, edges = bin_equal_frequency(values, n_levels)
        assert set(levels) == set(range(1, n_levels + 1))
        np.testing.assert_array_equal(levels, np.digitize(values, edges) + 1)


@pytest.mark.parametrize(
    ("values", "n_levels", "message"),
    [
        ([1, 1, 2, 2], 3, "3 levels from 2 distinct values"),
        ([1, np.nan, 2], 2, "values contains NaN"),
        (pd.Series([1, None, 2], dtype="Int64"), 2, "values contains NaN"),
        (["low", "high"], 2, "strings"),
        (np.array(["2020", "2021"], "datetime64[Y]"), 2, "must be numbers"),
        (np.ones((4, 2)), 2, "one column"),
        ([1, 2, 3], 1, "at least 2"),
        ([1, 2, 3], 2.5, "an integer"),
    ],
)
def test_invalid_input_raises(values, n_levels, message):
    with pytest.raises(ValueError, match=message):
        bin_equal_frequency(values, n_levels)
