"""Confidence intervals for weighted means and proportions, over rows that may be stratified or clustered."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import betaincinv, stdtrit

from minrisk.runtime.arrays import Array, FloatArray, IndexArray
from minrisk.targets.standard_error import compute_standard_error

NORMAL_QUANTILE_95 = 1.96
TAIL_PROBABILITY = 0.025


class Estimate(NamedTuple):
    """A mean over rows, with its uncertainty.

    Parameters
    ----------
    value : float
        The weighted mean.
    error : float
        Its standard error, which is 0 for a single row or group.
    low, high : float
        The bounds of an approximate 95% confidence interval. It is adjusted for small counts, so it is not
        symmetric about `value`.

    Examples
    --------
    >>> from minrisk import MORD
    >>> from minrisk.report import assess
    >>> X, y = [[0], [1], [4], [5], [8], [9]], [1, 1, 2, 2, 3, 3]
    >>> model = MORD().fit(X, y)
    >>> cost = assess(model, y, predicted=[1, 1, 2, 2, 2, 3]).cost
    >>> cost.low < cost.value < cost.high
    True
    """

    value: float
    error: float
    low: float
    high: float


class PseudoRows(NamedTuple):
    """The rows of the Agresti-Coull adjustment, by which few errors do not imply certainty.

    Both arrays have shape (n_classes, n_outcomes). A class gets its `counts` in proportion to its weight.
    """

    values: FloatArray
    counts: FloatArray


@dataclass(frozen=True, eq=False)
class Sample:
    """Some rows of an evaluation that have a positive weight. Methods take arrays over all its rows."""

    rows: IndexArray
    weights: FloatArray  # with a sum of 1
    counts: FloatArray  # the effective number of rows that each entry stands for
    ranks: IndexArray
    groups: IndexArray | None
    is_stratified: bool  # whether priors fix the total weight of each class

    def select(self, indices: IndexArray) -> Sample:
        """Return the sample of `rows[indices]`, within which the weights of the classes are not fixed."""
        weights = self.weights[indices]
        groups = None if self.groups is None else np.unique_inverse(self.groups[indices]).inverse_indices
        return Sample(
            self.rows[indices],
            weights / weights.sum(),
            self.counts[indices],
            self.ranks[indices],
            groups,
            False,
        )

    def aggregate(self, row_cells: IndexArray) -> Sample:
        """Return an equivalent sample with one entry for each cell, for values that are constant in a cell.

        The rows of a cell must have one class. Grouped rows are not aggregated.
        """
        if self.groups is not None:
            return self
        cells = row_cells[self.rows]
        totals = np.bincount(cells, self.weights)
        is_occupied = totals > 0
        representatives = np.empty(len(totals), np.intp)
        representatives[cells] = np.arange(len(cells))
        indices = representatives[is_occupied]
        weights = totals[is_occupied]
        counts = weights**2 / np.bincount(cells, self.weights**2 / self.counts)[is_occupied]
        return Sample(self.rows[indices], weights, counts, self.ranks[indices], None, self.is_stratified)

    def estimate_mean(self, row_values: FloatArray, pseudo_rows: PseudoRows) -> Estimate:
        """Return the mean, with an interval that is clipped to the range of the attainable values."""
        values = row_values[self.rows]
        mean = float(self.weights @ values)
        standard_error, design_effect = self._compute_error(values)
        class_weights = np.bincount(self.ranks, self.weights, len(pseudo_rows.values))
        pseudo_counts = class_weights[:, None] * pseudo_rows.counts
        is_used = pseudo_counts > 0
        all_values = np.concatenate([values, pseudo_rows.values[is_used]])
        center, adjusted_error = self._compute_adjusted_mean(all_values, pseudo_counts, design_effect)
        margin = self._critical_value * adjusted_error if adjusted_error else 0.0
        low = max(center - margin, float(all_values.min()))
        high = min(center + margin, float(all_values.max()))
        return Estimate(mean, standard_error, min(low, mean), max(high, mean))

    def estimate_proportion(self, is_event: Array) -> Estimate:
        """Return the proportion, with the Clopper-Pearson interval for the effective number of rows."""
        values = is_event[self.rows].astype(np.float64)
        proportion = float(np.average(values, weights=self.weights))
        standard_error, design_effect = self._compute_error(values)
        # Korn and Graubard (1998) also reduce the size for the degrees of freedom of the groups.
        size = (NORMAL_QUANTILE_95 / self._critical_value) ** 2 / (design_effect * self._squared_weight)
        events = size * proportion
        others = size - events
        low = float(betaincinv(events, others + 1, TAIL_PROBABILITY)) if events > 0 else 0.0
        high = float(betaincinv(events + 1, others, 1 - TAIL_PROBABILITY)) if others > 0 else 1.0
        return Estimate(proportion, standard_error, low, high)

    @cached_property
    def _squared_weight(self) -> float:
        return float(self.weights @ (self.weights / self.counts))

    @cached_property
    def _effective_group_count(self) -> float:
        assert self.groups is not None
        totals = np.bincount(self.groups, self.weights)
        return float(1 / (totals @ totals))

    @cached_property
    def _critical_value(self) -> float:
        if self.groups is None:
            return NORMAL_QUANTILE_95
        degrees_of_freedom = self._effective_group_count - 1
        return (
            float(stdtrit(degrees_of_freedom, 1 - TAIL_PROBABILITY)) if degrees_of_freedom > 0.1 else math.inf
        )

    def _compute_error(self, values: FloatArray) -> tuple[float, float]:
        """Return the standard error, and the factor of at least 1 by which the groups raise the variance."""
        strata = self.ranks if self.is_stratified else None
        row_error = compute_standard_error(values, self.weights, strata=strata, counts=self.counts)
        if self.groups is None:
            return 0.0 if math.isnan(row_error) else row_error, 1.0
        error = compute_standard_error(values, self.weights, strata=strata, groups=self.groups)
        if error > 0 and row_error > 1e-12 * np.abs(values).max():
            return error, max((error / row_error) ** 2, 1.0)
        # The values show nothing about the correlation within groups, so it is taken to be perfect.
        return 0.0, 1 / (self._effective_group_count * self._squared_weight)

    def _compute_adjusted_mean(
        self, all_values: FloatArray, pseudo_counts: FloatArray, design_effect: float
    ) -> tuple[float, float]:
        """Return the mean and standard error of the rows followed by the pseudo-rows.

        A pseudo-row weighs as much as one independent observation, and each stratum keeps its total weight.
        """
        pseudo_ranks, outcomes = pseudo_counts.nonzero()
        counts = pseudo_counts[pseudo_ranks, outcomes]
        strata = np.concatenate([self.ranks, pseudo_ranks]) * self.is_stratified
        row_strata, pseudo_strata = np.split(strata, [len(self.ranks)])
        totals = np.bincount(row_strata, self.weights)
        squared_totals = np.bincount(row_strata, self.weights**2 / self.counts)
        pseudo_weights = design_effect * counts * squared_totals[pseudo_strata] / totals[pseudo_strata]
        weights = np.concatenate([self.weights, pseudo_weights])
        weights *= totals[strata] / np.bincount(strata, weights)[strata]
        standard_error = compute_standard_error(
            all_values,
            weights,
            strata=strata if self.is_stratified else None,
            counts=np.concatenate([self.counts / design_effect, counts]),
        )
        return float(weights @ all_values), standard_error


def split_indices(codes: IndexArray, code_count: int) -> list[IndexArray]:
    """Return the indices at which `codes` has each value from 0 to `code_count - 1`."""
    return np.split(codes.argsort(kind="stable"), np.bincount(codes, minlength=code_count).cumsum()[:-1])
