"""The profiles of the training rows that a classifier stores, for `report.measure_drift`."""

from collections import Counter

import narwhals as nw
import numpy as np
import scipy.sparse as sp

from minrisk.estimators.base import CostClassifier
from minrisk.estimators.convex import ConvexClassifier
from minrisk.runtime.arrays import Array, Matrix, MatrixLike
from minrisk.targets.training_profile import PredictionProfile, profile_numbers, sample_rows

MAX_PROFILED_COLUMNS = 2000
# The sample has this many rows or this proportion of them, so that it adds little to the fastest fit.
MIN_SAMPLE_ROWS = 512
SAMPLE_PROPORTION = 1 / 32
MAX_SAMPLE_CELLS = 2**16
# A kernel model predicts a row as slowly as it computes a row of the Gram matrix.
KERNEL_SAMPLE_STEP = 8
# With fewer rows for each weight, a linear model's training predictions differ from those for new rows.
MIN_ROWS_PER_WEIGHT = 20


def store_matrix_profiles(model: ConvexClassifier, X: Matrix, sample_weight: Array) -> None:
    """Set the profiles of a model that has just been fitted to `X`."""
    rows = sample_training_rows(sample_weight, X.shape[1])
    sample = X if len(rows) == X.shape[0] else X[rows]
    if X.shape[1] <= MAX_PROFILED_COLUMNS and model.kernel != "precomputed":
        dense = sample if isinstance(sample, np.ndarray) else sample.toarray()
        model.column_profile_ = profile_numbers(dense.T)
    if "coef_" not in vars(model):
        sample = sample[::KERNEL_SAMPLE_STEP]
    if "cost_columns_" in vars(model):
        import pandas as pd

        sample = pd.DataFrame(sample, columns=model.feature_names_in_)
    store_prediction_profile(model, model.predict(sample), is_representative(model, X.shape[0]))


def profile_predictions(
    model: CostClassifier, X: MatrixLike, sample_weight: Array, is_representative: bool
) -> None:
    """Set `prediction_profile_` from a sample of `X`, if that is a matrix or a data frame in memory."""
    rows = sample_training_rows(sample_weight)
    frame = nw.from_native(X, pass_through=True)
    if isinstance(frame, nw.DataFrame):
        sample = frame[rows].to_native()
    elif isinstance(X, sp.sparray | sp.spmatrix):
        sample = X.tocsr()[rows]
    elif isinstance(X, np.ndarray):
        sample = X[rows]
    else:
        return
    store_prediction_profile(model, model.predict(sample), is_representative)


def sample_training_rows(sample_weight: Array, column_count: int = 1) -> Array:
    """Return the indices of the rows to profile."""
    max_count = max(int(len(sample_weight) * SAMPLE_PROPORTION), MIN_SAMPLE_ROWS)
    return sample_rows(sample_weight, max_count, column_count, MAX_SAMPLE_CELLS)


def is_representative(model: object, row_count: int) -> bool:
    """Return whether `model` predicts for its `row_count` training rows as it does for new rows."""
    weights = vars(model).get("coef_")
    return weights is not None and row_count >= MIN_ROWS_PER_WEIGHT * weights.size


def store_prediction_profile(model: CostClassifier, predictions: Array, is_representative: bool) -> None:
    """Set `prediction_profile_`."""
    model.prediction_profile_ = PredictionProfile(count_actions(model, predictions), is_representative)


def count_actions(model: CostClassifier, predictions: Array) -> Array:
    """Return how often each of `actions_` occurs in `predictions`."""
    counts = Counter(predictions.tolist())
    return np.array([counts[action] for action in model.actions_.tolist()])
