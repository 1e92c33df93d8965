"""Fits the mean response in each level of a category, and in each cell of a pair of binned columns."""

from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
import scipy.sparse as sp

from minrisk.learners.feature_layout import FeatureLayout
from minrisk.learners.regression import CrossFitting, RegressionData, find_distinct_values
from minrisk.predictors.additive import take_features
from minrisk.predictors.derived import TargetEncoding
from minrisk.runtime.arrays import FloatArray, IndexArray

# A cell's mean is shrunk to the overall mean as if that had this many samples.
PRIOR_SAMPLE_COUNT = 10.0
# In a pair, a column has at most this many cells. A number with more distinct values has `BIN_COUNT` bins.
MAX_PAIR_CELLS = 24
BIN_COUNT = 8
MAX_BINNING_ROWS = 10_000


@dataclass(frozen=True, eq=False)
class Factor:
    """A sample's cell is the sum of `level_codes` for its levels, and of `bin_codes` for the edges below."""

    cell_count: int
    levels: IndexArray
    level_codes: IndexArray
    bin_features: IndexArray
    bin_edges: FloatArray
    bin_codes: IndexArray

    def cross(self, other: Factor) -> Factor:
        """Return the factor that has a cell for each pair of cells."""
        return Factor(
            self.cell_count * other.cell_count,
            np.append(self.levels, other.levels),
            np.append(self.level_codes * other.cell_count, other.level_codes),
            np.append(self.bin_features, other.bin_features),
            np.append(self.bin_edges, other.bin_edges),
            np.append(self.bin_codes * other.cell_count, other.bin_codes),
        )


def build_category_factor(levels: IndexArray) -> Factor:
    """Return the factor of the indicator features `levels`. Cell 0 is every other level."""
    empty = np.empty(0, np.intp)
    return Factor(len(levels) + 1, levels, np.arange(1, len(levels) + 1), empty, np.empty(0), empty)


def build_pair_factors(
    data: RegressionData, layout: FeatureLayout, columns: IndexArray, level_counts: IndexArray
) -> list[Factor]:
    """Return a factor for each pair of `columns`. `level_counts` holds each feature's number of nonzeros."""
    X = data.X[data.sample_rows(MAX_BINNING_ROWS)]
    factors = []
    for column in columns:
        features = np.flatnonzero(layout.columns == column)
        if len(features) > 1:
            by_frequency = np.argsort(-level_counts[features], kind="stable")
            factors.append(build_category_factor(features[by_frequency[: MAX_PAIR_CELLS - 1]]))
        else:
            factors.append(_build_binned_factor(int(features[0]), take_features(X, features)[:, 0]))
    return [first.cross(second) for first, second in combinations(factors, 2)]


def fit_target_encoding(
    data: RegressionData, factors: list[Factor], cross_fitting: CrossFitting
) -> tuple[TargetEncoding, FloatArray]:
    """Return the encoding by all the samples, and its outputs for each of them without its own fold."""
    encoding = _build_empty_encoding(factors, data.X.shape[1])
    cells = encoding.find_cells(data.X)
    shape = (len(cross_fitting.is_source), len(encoding.means))
    fold_cells = (cross_fitting.folds[:, None] * shape[1] + cells).ravel()
    terms = data.weights * np.vstack([np.ones(len(cells)), data.responses.T])
    sums = [np.bincount(fold_cells, term.repeat(len(factors)), np.prod(shape)) for term in terms]
    totals = np.stack(sums, axis=-1).reshape(*shape, -1)
    fold_means = _compute_means(cross_fitting.sum_sources(totals))
    outputs = fold_means[cross_fitting.folds[:, None], cells].reshape(len(cells), -1)
    return replace(encoding, means=_compute_means(totals.sum(axis=0))), outputs


def _compute_means(totals: FloatArray) -> FloatArray:
    """The last axis of `totals` holds the weight, and then the weighted sum of each centered response."""
    return totals[..., 1:] / (totals[..., :1] + PRIOR_SAMPLE_COUNT)


def _build_binned_factor(feature: int, values: FloatArray) -> Factor:
    distinct = find_distinct_values(values)
    below = np.arange(len(distinct) - 1)
    if len(distinct) > MAX_PAIR_CELLS:
        quantiles = np.quantile(values, np.arange(1, BIN_COUNT) / BIN_COUNT, method="lower")
        below = below[np.isin(below, distinct.searchsorted(quantiles, "right") - 1)]
    edges = distinct[below] / 2 + distinct[below + 1] / 2  # No training value lies on an edge.
    empty = np.empty(0, np.intp)
    return Factor(len(edges) + 1, empty, empty, np.full(len(edges), feature), edges, np.ones_like(below))


def _build_empty_encoding(factors: list[Factor], feature_count: int) -> TargetEncoding:
    """Return the encoding that finds the cells of `factors`, and has no response."""
    indices = np.arange(len(factors))
    levels = np.concatenate([each.levels for each in factors])
    level_codes = np.concatenate([each.level_codes for each in factors], dtype=np.float64)
    level_factors = indices.repeat([len(each.levels) for each in factors])
    bin_factors = indices.repeat([len(each.bin_codes) for each in factors])
    bin_codes = np.concatenate([each.bin_codes for each in factors], dtype=np.float64)
    cell_counts = np.array([each.cell_count for each in factors])
    return TargetEncoding(
        sp.csr_matrix((level_codes, (levels, level_factors)), (feature_count, len(factors))),
        np.concatenate([each.bin_features for each in factors]),
        np.concatenate([each.bin_edges for each in factors]),
        bin_codes[:, None] * (bin_factors[:, None] == indices),
        cell_counts,
        np.empty((cell_counts.sum(), 0)),
    )
