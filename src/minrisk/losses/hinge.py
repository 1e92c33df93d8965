"""Hinge losses, each the maximum over dual variables q of `q @ m`, for a row's K affine terms m.

    simplex:  m[k] = margin[k] + slope[k] * (s[k] - s[y]),   loss = max_k m[k]          q >= 0, sum(q) = 1
    box:      m[k] = margin[k] + slope[k] * s[k],            loss = sum_k max(m[k], 0)  0 <= q <= 1

s holds the row's outputs and y is its class. In the formulas below, C is the regret table.
"""

from typing import NamedTuple

import numpy as np

from minrisk.runtime.arrays import Array


class Hinge(NamedTuple):
    """A hinge loss. Both tables have a row for each class, or for each training row if `per_row`.

    A term whose slope is 0 is excluded from the loss.
    """

    simplex: bool
    margin: Array
    slope: Array
    per_row: bool = False


class Regret(NamedTuple):
    """`table[r, k]` is the cost of predicting class k minus the cost of predicting the true class `truth[r]`.

    The table has a row for each class, or for each training row if `per_row`.
    """

    table: Array
    truth: Array
    per_row: bool = False


def make_margin_rescaled_hinge(regret: Regret) -> Hinge:
    """Return the loss max_k C[y, k] + s[k] - s[y]."""
    return Hinge(True, regret.table, np.ones(regret.table.shape), regret.per_row)


def make_slack_rescaled_hinge(regret: Regret) -> Hinge:
    """Return the loss max_k C[y, k] (1 + s[k] - s[y])."""
    return _make_simplex_hinge(regret, regret.table.copy())


def make_distance_rescaled_hinge(regret: Regret, distances: Array) -> Hinge:
    """Return the loss max_k C[y, k] (1 + (s[k] - s[y]) / distances[y, k]).

    `distances` has shape (n_classes, n_classes). A pair of classes at distance 0 is excluded.
    """
    divisors = distances[regret.truth]
    slope = np.divide(regret.table, divisors, out=np.zeros(divisors.shape), where=divisors > 0)
    return _make_simplex_hinge(regret, slope)


def add_fixed_scores(loss: Hinge, regret: Regret, fixed_scores: Array) -> Hinge:
    """Return the simplex `loss` evaluated at the scores `s + fixed_scores`."""
    differences = fixed_scores - fixed_scores[regret.truth, None]
    return loss._replace(margin=loss.margin + loss.slope * differences)


def compute_threshold_steps(regret: Regret) -> Array:
    """Return the increase of the regret across each of the K - 1 thresholds, away from the true class."""
    return np.diff(regret.table) * _compute_threshold_signs(regret)


def make_threshold_hinges(regret: Regret, *, adjacent_only: bool) -> Hinge:
    """Return a hinge on each output z - threshold[k], whose target sign is positive if and only if k < y.

    With `adjacent_only`, only the two thresholds adjacent to y have a nonzero weight.
    """
    steps = np.abs(compute_threshold_steps(regret))
    if adjacent_only:
        threshold_positions = np.arange(steps.shape[1]) + 0.5
        steps[np.abs(threshold_positions - regret.truth[:, None]) > 1] = 0
    return Hinge(False, steps, steps * _compute_threshold_signs(regret), regret.per_row)


def make_lee_lin_wahba_hinge(regret: Regret) -> Hinge:
    """Return the loss sum_k C[y, k] max(s[k] + 1 / (K - 1), 0)."""
    class_count = regret.table.shape[1]
    return Hinge(False, regret.table / (class_count - 1), regret.table, regret.per_row)


def _make_simplex_hinge(regret: Regret, slope: Array) -> Hinge:
    """Return the simplex loss with `slope`, whose entries for the true class are overwritten."""
    # The true class's term is 0 at any slope, but a slope of 0 would exclude it.
    row_maxima = slope.max(axis=1)
    slope[np.arange(len(slope)), regret.truth] = np.where(row_maxima > 0, row_maxima, row_maxima.max())
    return Hinge(True, regret.table, slope, regret.per_row)


def _compute_threshold_signs(regret: Regret) -> Array:
    threshold_indices = np.arange(regret.table.shape[1] - 1)
    return np.where(threshold_indices < regret.truth[:, None], -1.0, 1.0)
