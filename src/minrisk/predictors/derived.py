"""Features that are derived from the one-hot features of a table, and the predictor that takes them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.sparse as sp
from sklearn.utils import gen_batches

from minrisk.predictors.additive import (
    AdditiveMap,
    clip_features,
    take_features,
    validate_feature_indices,
    validate_shape,
)
from minrisk.predictors.base import OutputLayer, Predictor
from minrisk.runtime.arrays import Array, FloatArray, IndexArray, Matrix, SparseMatrix

# The derived features of this many rows are in memory at a time.
BATCH_ROWS = 2**14


@dataclass(frozen=True, eq=False)
class PairArithmetic:
    """a - w b, a + w b, a b and a / b for each pair of the values `clip(X[:, features]) + shifts`.

    The shifts make the values positive. The pairs are in the order of `numpy.triu_indices`.
    """

    features: IndexArray
    lower: FloatArray
    upper: FloatArray
    shifts: FloatArray
    pair_weights: FloatArray  # w

    def __post_init__(self) -> None:
        validate_feature_indices(self.features)
        count = len(self.features)
        for values in (self.lower, self.upper, self.shifts):
            validate_shape(values, count)
        validate_shape(self.pair_weights, count * (count - 1) // 2)
        if (np.minimum(self.lower, self.upper) + self.shifts <= 0).any():
            raise ValueError("a denominator is not positive")

    @property
    def output_count(self) -> int:
        return 4 * len(self.pair_weights)

    @property
    def required_feature_count(self) -> int:
        return int(self.features.max(initial=-1)) + 1

    @cached_property
    def pairs(self) -> tuple[IndexArray, ...]:
        """The indices in `features` of each a, and of each b."""
        return np.triu_indices(len(self.features), 1)

    def transform(self, X: Matrix) -> FloatArray:
        values = clip_features(X, self.features, self.lower, self.upper) + self.shifts
        first, second = (values.take(indices, axis=1) for indices in self.pairs)
        weighted = second * self.pair_weights
        return np.hstack([first - weighted, first + weighted, first * second, first / second])


@dataclass(frozen=True, eq=False)
class TargetEncoding:
    """The mean response in the cell of each factor, which is a category or a pair of binned columns.

    The cells are `X @ level_codes + (X[:, bin_features] > bin_edges) @ bin_codes`. The means of each factor
    are `cell_counts` consecutive rows of `means`.
    """

    level_codes: SparseMatrix  # (n_features, n_factors)
    bin_features: IndexArray  # (n_edges,)
    bin_edges: FloatArray  # (n_edges,)
    bin_codes: FloatArray  # (n_edges, n_factors)
    cell_counts: IndexArray  # (n_factors,)
    means: FloatArray  # (n_cells, n_responses)

    def __post_init__(self) -> None:
        validate_feature_indices(self.bin_features)
        validate_feature_indices(self.cell_counts)
        factor_count = len(self.cell_counts)
        if not sp.issparse(self.level_codes) or self.level_codes.shape[1] != factor_count:
            raise ValueError("level_codes does not match the factors")
        if not self.cell_counts.all() or (self.bin_features >= self.level_codes.shape[0]).any():
            raise ValueError("a factor has no cell, or reads a feature that is out of range")
        validate_shape(self.level_codes.data, len(self.level_codes.data))
        validate_shape(self.bin_edges, len(self.bin_features))
        validate_shape(self.bin_codes, len(self.bin_features), factor_count)
        validate_shape(self.means, sum(self.cell_counts.tolist()), self.means.shape[-1])

    @property
    def output_count(self) -> int:
        return len(self.cell_counts) * self.means.shape[1]

    @property
    def required_feature_count(self) -> int:
        return self.level_codes.shape[0]

    def find_cells(self, X: Matrix) -> IndexArray:
        """Return the row of `means` for each sample and factor."""
        codes = X[:, : self.required_feature_count] @ self.level_codes
        codes = codes if isinstance(codes, np.ndarray) else codes.toarray()
        codes += (take_features(X, self.bin_features) > self.bin_edges) @ self.bin_codes
        first_cells = self.cell_counts.cumsum() - self.cell_counts
        return np.clip(codes, 0, self.cell_counts - 1).astype(np.intp) + first_cells

    def transform(self, X: Matrix) -> FloatArray:
        return self.means.take(self.find_cells(X), axis=0).reshape(X.shape[0], self.output_count)


type FeatureMap = AdditiveMap | PairArithmetic | TargetEncoding


@dataclass(frozen=True, eq=False)
class DerivedPredictor:
    """raw = final(X[:, kept_features], followed by the outputs of each of `maps`)"""

    kept_features: IndexArray
    maps: list[FeatureMap]
    final: Predictor[Matrix]

    @property
    def output(self) -> OutputLayer:
        return self.final.output

    def predict_raw(self, X: Matrix) -> Array:
        batches = (X[rows] for rows in gen_batches(X.shape[0], BATCH_ROWS))
        return np.concatenate(
            [self.final.predict_raw(derive_features(each, self.kept_features, self.maps)) for each in batches]
        )


def derive_features(X: Matrix, kept_features: IndexArray, maps: list[FeatureMap]) -> FloatArray:
    """Return the columns `kept_features` of X, followed by the outputs of each of `maps`."""
    return np.hstack([take_features(X, kept_features), *(each.transform(X) for each in maps)])
