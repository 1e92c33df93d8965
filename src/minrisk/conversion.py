"""Conversion between the two forms of an ordinal classifier (Theorem 1 of the MORD paper).

With z = w.x, the threshold form predicts the level of rank `sum(z > thresholds)`. The multi-class form
predicts `argmax(z * positions + intercepts)`, and ties resolve to the lowest level.
"""

from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike

from minrisk.runtime.arrays import FloatArray, IndexArray
from minrisk.runtime.docstrings import substitute_docstring

__all__ = ["degenerate_classes", "intercepts_to_thresholds", "thresholds_to_intercepts"]

_document_parameters = substitute_docstring(
    intercepts="""
intercepts : array-like of shape (n_levels,)
    The intercept of each level's score, lowest level first.
""",
    positions="""
positions : array-like of shape (n_levels,), default=None
    The strictly increasing slopes of the levels' scores. None is 1, 2, ..., n_levels.
""",
)


@_document_parameters
def thresholds_to_intercepts(thresholds: ArrayLike, positions: ArrayLike | None = None) -> FloatArray:
    """Return the intercepts that give the same predictions as `thresholds`.

    Parameters
    ----------
    thresholds : array-like of shape (n_levels - 1,)
        The non-decreasing thresholds between adjacent levels.
    $positions

    Returns
    -------
    ndarray of shape (n_levels,)
        The intercepts, lowest level first. The first is 0.

    Examples
    --------
    >>> from minrisk import conversion
    >>> conversion.thresholds_to_intercepts([1, 2]).tolist()
    [0.0, -1.0, -3.0]
    """
    values = _validate_vector(thresholds, "thresholds")
    if np.count_nonzero(values[1:] < values[:-1]):
        raise ValueError(f"thresholds must not decrease, but are {values.tolist()}.")
    slope_increments = np.diff(_validate_positions(positions, len(values) + 1))
    return np.concatenate([[0.0], -np.cumsum(values * slope_increments)])


@_document_parameters
def intercepts_to_thresholds(intercepts: ArrayLike, positions: ArrayLike | None = None) -> FloatArray:
    """Return the thresholds that give the same predictions as `intercepts`.

    They are the breakpoints of the upper envelope of the levels' scores, which are lines in z.

    Parameters
    ----------
    $intercepts
    $positions

    Returns
    -------
    ndarray of shape (n_levels - 1,)
        The non-decreasing thresholds. Those on both sides of a degenerate class are equal.

    Examples
    --------
    >>> from minrisk import conversion
    >>> conversion.intercepts_to_thresholds([0, -1, -3]).tolist()
    [1.0, 2.0]
    """
    envelope_ranks, breakpoints = _compute_upper_envelope(intercepts, positions)
    return np.array(breakpoints).repeat([upper - lower for lower, upper in pairwise(envelope_ranks)])


@_document_parameters
def degenerate_classes(intercepts: ArrayLike, positions: ArrayLike | None = None) -> IndexArray:
    """Return the ranks of the classes that are predicted for no z.

    Parameters
    ----------
    $intercepts
    $positions

    Returns
    -------
    ndarray of int
        The ranks, counted from 0, in increasing order.

    Examples
    --------
    >>> from minrisk import conversion
    >>> conversion.degenerate_classes([0, -3, -2]).tolist()
    [1]
    """
    envelope_ranks, _ = _compute_upper_envelope(intercepts, positions)
    return np.setdiff1d(np.arange(np.size(intercepts)), envelope_ranks)


def _compute_upper_envelope(
    intercepts: ArrayLike, positions: ArrayLike | None
) -> tuple[list[int], list[float]]:
    """Return the ranks of the lines on the upper envelope, and the breakpoints between them."""
    intercept_values = _validate_vector(intercepts, "intercepts").tolist()
    slopes = _validate_positions(positions, len(intercept_values)).tolist()

    def find_intersection(lower: int, upper: int) -> float:
        return (intercept_values[lower] - intercept_values[upper]) / (slopes[upper] - slopes[lower])

    envelope_ranks = [0]
    breakpoints: list[float] = []
    for rank in range(1, len(slopes)):
        while breakpoints and find_intersection(envelope_ranks[-1], rank) <= breakpoints[-1]:
            envelope_ranks.pop()
            breakpoints.pop()
        breakpoints.append(find_intersection(envelope_ranks[-1], rank))
        envelope_ranks.append(rank)
    return envelope_ranks, breakpoints


def _validate_positions(positions: ArrayLike | None, level_count: int) -> FloatArray:
    if positions is None:
        return np.arange(1.0, level_count + 1)
    values = _validate_vector(positions, "positions")
    if len(values) != level_count or np.count_nonzero(values[1:] <= values[:-1]):
        raise ValueError(f"positions must be {level_count} increasing numbers, but are {values.tolist()}.")
    return values


def _validate_vector(values: ArrayLike, name: str) -> FloatArray:
    vector = np.asarray(values, dtype=np.float64)
    if vector.ndim != 1 or not len(vector) or np.count_nonzero(np.isfinite(vector)) < len(vector):
        raise ValueError(f"{name} must be a list of finite numbers, but are {vector.tolist()}.")
    return vector
