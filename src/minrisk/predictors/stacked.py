"""The predictor of a model that takes linear scores in place of the n-gram features."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from minrisk.predictors.base import OutputLayer, Predictor
from minrisk.runtime.arrays import Array, FloatArray, Matrix


def replace_text_features(X: Matrix, text_start: int, scores: FloatArray) -> Matrix:
    """Return the first `text_start` features of X, followed by `scores`. It is dense if that is compact."""
    stacked = sp.hstack([sp.csr_matrix(X[:, :text_start]), sp.csr_matrix(scores)], format="csr")
    return stacked.toarray() if 4 * stacked.nnz >= np.prod(stacked.shape) else stacked


@dataclass(frozen=True, eq=False)
class StackedPredictor:
    """raw = final(X[:, :text_start], X[:, text_start:] @ coef.T)"""

    coef: FloatArray  # (n_scores, n_text_features)
    final: Predictor[Matrix]

    @property
    def output(self) -> OutputLayer:
        return self.final.output

    def predict_raw(self, X: Matrix) -> Array:
        text_start = X.shape[1] - self.coef.shape[1]
        return self.final.predict_raw(replace_text_features(X, text_start, X[:, text_start:] @ self.coef.T))
