"""What the regressions inside a classifier share: their responses, and the folds that cross-fit them."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from minrisk.learners.base import Dataset
from minrisk.runtime.arrays import FloatArray, IndexArray, Matrix
from minrisk.targets.target import Target

CROSS_FITTING_FOLD_COUNT = 5
PERIOD_COUNT = 8
RELATIVE_RESOLUTION = 1e-7


@dataclass(frozen=True, eq=False)
class RegressionData:
    """The responses are the level's rank, or else an indicator of each level, less their `means`."""

    X: Matrix
    responses: FloatArray  # (n_samples, n_responses)
    means: FloatArray
    weights: FloatArray  # with a mean of 1

    @classmethod
    def from_target(cls, X: Matrix, target: Target, *, is_ordered: bool) -> Self:
        level_count = len(target.levels)
        responses = target.ranks[:, None]
        if level_count > 2 and not is_ordered:
            responses = responses == np.arange(level_count)
        weights = target.sample_weight / target.sample_weight.mean()
        means = np.average(responses, axis=0, weights=weights)
        return cls(X, responses - means, means, weights)

    def limit_responses(self, max_count: int) -> Self:
        """Return at most `max_count` responses. Random projections of more still tell the classes apart."""
        if len(self.means) <= max_count:
            return self
        directions = np.linalg.qr(np.random.default_rng(0).normal(size=(len(self.means), max_count)))[0]
        return replace(self, responses=self.responses @ directions, means=self.means @ directions)

    def sample_rows(self, max_count: int) -> IndexArray:
        """Return the indices of the rows that have weight, or of a fixed random sample of them."""
        rows = np.flatnonzero(self.weights)
        if len(rows) <= max_count:
            return rows
        return np.sort(np.random.default_rng(0).choice(rows, max_count, replace=False))


@dataclass(frozen=True, eq=False)
class CrossFitting:
    """A partition of the samples. Those of fold i are predicted from the folds j with `is_source[i, j]`."""

    folds: IndexArray
    is_source: FloatArray  # (n_folds, n_folds), of zeros and ones

    @classmethod
    def from_dataset(cls, data: Dataset, seed: int) -> Self:
        """Return folds under which no sample is predicted from its own group, or from a later time."""
        groups = np.arange(len(np.asarray(data.y))) if data.groups is None else data.groups
        distinct_groups, group_indices = np.unique(groups, return_inverse=True)
        shuffled_groups = np.random.default_rng(seed).permutation(len(distinct_groups))[group_indices]
        if data.times is None:
            return cls(shuffled_groups % CROSS_FITTING_FOLD_COUNT, 1 - np.eye(CROSS_FITTING_FOLD_COUNT))
        edges = np.quantile(data.times, np.arange(1, PERIOD_COUNT) / PERIOD_COUNT, method="lower")
        periods = np.searchsorted(edges, data.times)
        is_earlier = np.tri(PERIOD_COUNT, k=-1)
        if data.groups is None:
            return cls(periods, is_earlier)
        return cls(2 * periods + shuffled_groups % 2, np.kron(is_earlier, 1 - np.eye(2)))

    def sum_sources(self, fold_totals: FloatArray) -> FloatArray:
        """Return, for each fold, the sum of `fold_totals` over the folds that predict it."""
        return np.tensordot(self.is_source, fold_totals, 1)


def find_distinct_values(values: FloatArray) -> FloatArray:
    """Return the sorted distinct values. Those that differ by rounding, as a date's sines do, count once."""
    distinct = np.unique(values)
    is_separate = np.diff(distinct) > RELATIVE_RESOLUTION * np.abs(distinct[1:])
    return distinct[np.append(True, is_separate)]
