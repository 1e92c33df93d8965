"""The predictor of a linear model."""

from dataclasses import dataclass

import numpy as np

from minrisk.linalg.design import CHUNK_ENTRIES, make_design_matrix
from minrisk.predictors.base import MIN_BATCH_ROWS, OutputLayer
from minrisk.runtime.arrays import Array, Matrix
from minrisk.runtime.jit import should_use_compiled

# With several outputs or in single precision, the compiled sparse product is twice as fast as SciPy's.
MIN_COMPILED_ENTRIES = 2**18
_SAVED_SECONDS_PER_ENTRY = 4e-9


@dataclass(frozen=True, eq=False)
class LinearPredictor:
    """raw = X @ coef.T"""

    coef: Array  # (n_outputs, n_features), in the units of X
    output: OutputLayer

    def predict_raw(self, X: Matrix) -> Array:
        if not isinstance(X, np.ndarray):
            if X.nnz >= MIN_COMPILED_ENTRIES and should_use_compiled(X.nnz * _SAVED_SECONDS_PER_ENTRY):
                return make_design_matrix(X).matmat(self.coef)
            return X @ self.coef.T
        if X.dtype == np.float64:
            return X @ self.coef.T
        # Other types are converted a few rows at a time, so that the copy stays in cache.
        raw = np.empty((len(X), len(self.coef)))
        batch_size = max(CHUNK_ENTRIES // X.shape[1], MIN_BATCH_ROWS)
        for start in range(0, len(X), batch_size):
            rows = slice(start, start + batch_size)
            np.dot(X[rows].astype(np.float64), self.coef.T, out=raw[rows])
        return raw
