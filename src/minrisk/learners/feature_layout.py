"""What a learner knows of the raw columns behind the one-hot features."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import scipy.sparse as sp

from minrisk.predictors.additive import validate_feature_indices, validate_shape
from minrisk.preprocessing.column_encoders import CategoryEncoder, NumberEncoder
from minrisk.preprocessing.table_encoder import TableEncoder
from minrisk.runtime.arrays import FloatArray, IndexArray, Matrix


@dataclass(frozen=True, eq=False)
class FeatureLayout:
    """The features of one category share a value in `columns`, and each other feature has its own.

    A number's raw value is `(feature + origin) * scale`.
    """

    columns: IndexArray
    origins: FloatArray
    scales: FloatArray

    def __post_init__(self) -> None:
        validate_feature_indices(self.columns)
        validate_shape(self.origins, len(self.columns))
        validate_shape(self.scales, len(self.columns))

    @classmethod
    def from_encoder(cls, encoder: TableEncoder) -> Self:
        """Return the layout of the features of the numbers and categories, which precede any others."""
        encoders = [each for each in encoder.columns_ if isinstance(each, NumberEncoder | CategoryEncoder)]
        feature_count = sum(each.width for each in encoders)
        starts_column = np.ones(feature_count, bool)
        origins = np.zeros(feature_count)
        scales = np.ones(feature_count)
        start = 0
        for each in encoders:
            if isinstance(each, NumberEncoder):
                origins[start] = each.mean / each.scale
                scales[start] = each.scale
            else:
                starts_column[start + 1 : start + each.width] = False
            start += each.width
        return cls(starts_column.cumsum() - 1, origins, scales)

    @property
    def is_level(self) -> np.ndarray:
        """Whether each feature is one of several indicators of a category."""
        return np.bincount(self.columns)[self.columns] > 1


def extend_layout(layout: FeatureLayout | None, feature_count: int) -> FeatureLayout:
    """Return a layout of `feature_count` features. Those that `layout` lacks are unscaled numbers."""
    if layout is None:
        return FeatureLayout(np.arange(feature_count), np.zeros(feature_count), np.ones(feature_count))
    added = extend_layout(None, feature_count - len(layout.columns))
    return FeatureLayout(
        np.append(layout.columns, added.columns + layout.columns.max(initial=-1) + 1),
        np.append(layout.origins, added.origins),
        np.append(layout.scales, added.scales),
    )


def count_nonzeros(X: Matrix) -> IndexArray:
    """Return the number of samples in which each feature is not 0."""
    return np.count_nonzero(X, axis=0) if isinstance(X, np.ndarray) else sp.csr_array(X).count_nonzero(axis=0)
