"""Equal-frequency binning: from a measured target to ordered levels."""

from numbers import Integral
from typing import NamedTuple

import numpy as np
from sklearn.utils import check_array

from minrisk.runtime.arrays import Array, IndexArray, VectorLike


class Binned(NamedTuple):
    """`levels` start at 1. `edges` holds the smallest value of each level except the first."""

    levels: Array
    edges: Array


def bin_equal_frequency(values: VectorLike, n_levels: int = 10) -> Binned:
    """Bin measurements into the levels 1 to `n_levels`, each with about the same number of rows.

    Equal values get the same level, and no level is empty. A value that has more rows than one level should
    counts as exactly one level, so that the other rows spread evenly over the other levels.

    Parameters
    ----------
    values : array-like of shape (n_samples,)
        Finite numbers, with at least `n_levels` distinct values.
    n_levels : int, default=10
        The number of levels.

    Returns
    -------
    levels : ndarray of shape (n_samples,)
        The level of each value.
    edges : ndarray of shape (n_levels - 1,)
        The bin edges. The levels of new values are `np.digitize(values, edges) + 1`.

    Examples
    --------
    >>> from minrisk.features import bin_equal_frequency
    >>> levels, edges = bin_equal_frequency([0.5, 9.0, 2.0, 4.0], n_levels=2)
    >>> levels.tolist(), edges.tolist()
    ([1, 2, 1, 2], [4.0])
    """
    if not isinstance(n_levels, Integral) or n_levels < 2:
        raise ValueError(f"n_levels must be an integer of at least 2, not {n_levels!r}.")
    if (array := np.asarray(values)).ndim != 1:
        raise ValueError(f"values must be one column of numbers, but have shape {array.shape}.")
    numbers = check_array(values, ensure_2d=False, input_name="values")
    if numbers.dtype.kind not in "buif":
        raise ValueError(f"values must be numbers, but have type {numbers.dtype}.")
    distinct, inverse, counts = np.unique(numbers, return_inverse=True, return_counts=True)
    if len(distinct) < n_levels:
        raise ValueError(
            f"Cannot make {n_levels} levels from {len(distinct)} distinct values. "
            "Lower n_levels, or use the values themselves as the levels."
        )
    bins = _assign_bins(counts, int(n_levels))
    return Binned(bins[inverse] + 1, distinct[1:][np.diff(bins) > 0])


def _assign_bins(counts: IndexArray, bin_count: int) -> IndexArray:
    """Return the bin of each distinct value: the one that contains the midpoint of its rows.

    Each value's width is capped at that of a bin, so no bin is skipped. Integer arithmetic keeps that exact.
    """
    uncapped_rows = int(counts.sum())
    uncapped_bins = bin_count
    for count in np.sort(counts)[::-1]:
        if count * uncapped_bins <= uncapped_rows:
            break
        uncapped_rows -= count
        uncapped_bins -= 1
    widths = np.minimum(counts * uncapped_bins, uncapped_rows)
    return (2 * np.cumsum(widths) - widths) // (2 * uncapped_rows)
