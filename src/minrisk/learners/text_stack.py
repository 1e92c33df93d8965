"""Trees on a table with free text. They take ridge scores of the n-grams, which are too sparse to split."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from minrisk.learners.base import Dataset
from minrisk.learners.probability_model import describe_training_data, read_dataset
from minrisk.learners.stacked import SharedResults, Stack, StackedDataset
from minrisk.linalg.validation import read_matrix
from minrisk.predictors.stacked import StackedPredictor, replace_text_features
from minrisk.runtime.arrays import Array, FloatArray, Matrix

# For rows whose word features and character features each have unit length.
RIDGE_ALPHA = 4.0
RIDGE_TOL = 1e-2
CROSS_FITTING_FOLD_COUNT = 4


@dataclass(kw_only=True, eq=False, repr=False)
class TextStack(Stack):
    """`model` takes the features before `text_start`, and ridge regression scores of the others.

    It is trained on out-of-fold scores. With `ordered` there is one score, of the level's rank. Otherwise
    each class has one.
    """

    text_start: int = 0

    if TYPE_CHECKING:
        text_coef_: FloatArray = NotImplemented

    @property
    def predictor(self) -> StackedPredictor:
        return StackedPredictor(self.text_coef_, self.model_.predictor)

    def stack_dataset(self, data: Dataset, shared: SharedResults) -> StackedDataset:
        return shared.get_or_compute(TextStack, lambda: _stack_dataset(self, data))


def _stack_dataset(model: TextStack, data: Dataset) -> StackedDataset:
    X, target = read_dataset(model, data, requires_order=False)
    start = model.text_start
    class_count = len(target.present)
    is_scalar = model.ordered or class_count == 2
    responses = target.codes[:, None] if is_scalar else target.codes[:, None] == np.arange(class_count)
    coef, scores = _cross_fit_ridge(X[:, start:], responses, target.sample_weight)
    stacked = replace(data, X=replace_text_features(X, start, scores))
    if data.X_validation is not None:
        validation = read_matrix(data.X_validation)[0]
        validation = replace_text_features(validation, start, validation[:, start:] @ coef.T)
        stacked = replace(stacked, X_validation=validation)
    attributes = describe_training_data(X, target) | {"text_coef_": coef}
    return StackedDataset(stacked, attributes)


def _cross_fit_ridge(X: Matrix, responses: Array, weights: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the mean of the folds' coefficients, and each row's scores from the fold that held it out."""
    from sklearn.linear_model import ridge_regression  # Prediction does not need this slow import.

    centered = responses - np.average(responses, axis=0, weights=weights)
    # Equal texts have equal projections, so they are held out together.
    projections = X @ np.random.default_rng(0).random(X.shape[1])
    folds = np.unique(projections, return_inverse=True)[1] % CROSS_FITTING_FOLD_COUNT
    mean_coef = np.zeros((centered.shape[1], X.shape[1]))
    scores = np.zeros(centered.shape)
    for fold in range(CROSS_FITTING_FOLD_COUNT):
        is_held_out = folds == fold
        if is_held_out.all():
            continue
        rows = np.flatnonzero(~is_held_out)
        coef = ridge_regression(
            X[rows],
            centered[rows],
            RIDGE_ALPHA,
            sample_weight=weights[rows],
            solver="sparse_cg",
            tol=RIDGE_TOL,
        ).reshape(mean_coef.shape)
        scores[is_held_out] = X[is_held_out] @ coef.T
        mean_coef += coef / CROSS_FITTING_FOLD_COUNT
    return mean_coef, scores
