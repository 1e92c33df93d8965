"""A sum of piecewise linear functions of single features."""

from dataclasses import dataclass

import numpy as np
from sklearn.utils import gen_batches

from minrisk.runtime.arrays import Array, FloatArray, IndexArray, Matrix

# Temporary arrays have about this many entries, so that they stay in cache.
BATCH_ENTRIES = 2**16


@dataclass(frozen=True, eq=False)
class AdditiveMap:
    """outputs = clip(X[:, features], lower, upper) @ coef + intercept

    Each term is a ramp, and the ramps between the knots of one feature span its linear splines. The outputs
    are constant beyond the outer knots, so an extreme value has a bounded effect.
    """

    features: IndexArray  # (n_ramps,)
    lower: FloatArray  # (n_ramps,)
    upper: FloatArray  # (n_ramps,)
    coef: FloatArray  # (n_ramps, n_outputs)
    intercept: FloatArray  # (n_outputs,)

    def __post_init__(self) -> None:
        validate_feature_indices(self.features)
        validate_shape(self.lower, len(self.features))
        validate_shape(self.upper, len(self.features))
        validate_shape(self.intercept, len(self.intercept))
        validate_shape(self.coef, len(self.features), len(self.intercept))

    @property
    def output_count(self) -> int:
        return len(self.intercept)

    @property
    def required_feature_count(self) -> int:
        return int(self.features.max(initial=-1)) + 1

    def transform(self, X: Matrix) -> FloatArray:
        """Return the outputs: (n_samples, n_outputs)."""
        outputs = np.empty((X.shape[0], self.output_count))
        for rows in gen_batches(X.shape[0], BATCH_ENTRIES // (len(self.features) + 1) + 1):
            outputs[rows] = clip_features(X[rows], self.features, self.lower, self.upper) @ self.coef
        outputs += self.intercept
        return outputs


@dataclass(frozen=True, eq=False)
class SplineOutput:
    """The class scores are linear splines of the raw outputs."""

    spline: AdditiveMap

    @property
    def class_count(self) -> int:
        return self.spline.output_count

    def compute_scores(self, raw: Array) -> Array:
        return self.spline.transform(raw)


def take_features(X: Matrix, features: IndexArray) -> FloatArray:
    """Return a dense copy of the columns `features`."""
    columns = X.take(features, axis=1) if isinstance(X, np.ndarray) else X[:, features].toarray()
    return columns.astype(np.float64, copy=False)


def clip_features(X: Matrix, features: IndexArray, lower: FloatArray, upper: FloatArray) -> FloatArray:
    """Return the columns `features`, each within its bounds."""
    columns = take_features(X, features)
    np.maximum(columns, lower, out=columns)
    return np.minimum(columns, upper, out=columns)


def validate_feature_indices(features: Array) -> None:
    """Raise unless `features` is a vector of nonnegative integers."""
    if features.ndim != 1 or features.dtype.kind != "i" or (features < 0).any():
        raise ValueError("the feature indices are not a vector of nonnegative integers")


def validate_shape(values: Array, *shape: int) -> None:
    """Raise unless `values` has `shape` and is finite."""
    if values.shape != shape:
        raise ValueError(f"an array has the shape {values.shape}, not {shape}")
    if not np.isfinite(values).all():
        raise ValueError("an array holds NaN or infinity")
