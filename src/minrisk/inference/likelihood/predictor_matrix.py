"""A sparse linear map from the parameters to several linear predictors for each row."""

from dataclasses import dataclass, replace

import numpy as np
import scipy.sparse as sp

from minrisk.runtime.arrays import Array, SparseMatrix
from minrisk.runtime.jit import jit_without_refcount, unsigned


@dataclass(frozen=True, eq=False)
class PredictorMatrix:
    """A CSR matrix of rows by parameters, in which each entry belongs to one of the row's predictors."""

    pointers: Array
    parameter_indices: Array
    predictor_indices: Array
    values: Array
    predictor_count: int
    parameter_count: int

    def select_rows(self, start: int, stop: int) -> PredictorMatrix:
        return replace(self, pointers=self.pointers[start : stop + 1])

    def compute_predictors(self, parameters: Array) -> Array:
        """Return an array of shape (n_predictors, n_samples)."""
        predictors = np.zeros((self.predictor_count, len(self.pointers) - 1))
        _add_predictors(*self._get_arrays(), parameters, predictors)
        return predictors

    def sum_gradients(self, row_gradients: Array) -> Array:
        """Return the gradient by the parameters, from those by the predictors (n_predictors, n_samples)."""
        gradient = np.zeros(self.parameter_count)
        _add_gradients(*self._get_arrays(), row_gradients, gradient)
        return gradient

    def compute_row_gradients(self, row_gradients: Array) -> SparseMatrix:
        """As `sum_gradients`, with a gradient for each row: (n_samples, n_parameters)."""
        rows = np.arange(len(self.pointers) - 1).repeat(np.diff(self.pointers))
        values = self.values * row_gradients[self.predictor_indices, rows]
        shape = (len(self.pointers) - 1, self.parameter_count)
        return sp.csr_array((values, self.parameter_indices, self.pointers), shape=shape, copy=True)

    def add_hessians(self, row_hessians: Array, half: Array) -> None:
        """Add the Hessians by the predictors, (n_predictors, n_predictors, n_samples), to `half`.

        The Hessian by the parameters is then `half + half.T`.
        """
        _add_hessians(*self._get_arrays(), row_hessians, half)

    def _get_arrays(self) -> tuple[Array, Array, Array, Array]:
        return self.pointers, self.parameter_indices, self.predictor_indices, self.values


@jit_without_refcount
def _add_predictors(
    pointers: Array, columns: Array, predictors: Array, values: Array, parameters: Array, out: Array
) -> None:
    for row in range(len(pointers) - 1):
        for entry in range(unsigned(pointers[row]), unsigned(pointers[row + 1])):
            out[predictors[entry], row] += values[entry] * parameters[unsigned(columns[entry])]


@jit_without_refcount
def _add_gradients(
    pointers: Array, columns: Array, predictors: Array, values: Array, gradients: Array, out: Array
) -> None:
    for row in range(len(pointers) - 1):
        for entry in range(unsigned(pointers[row]), unsigned(pointers[row + 1])):
            out[unsigned(columns[entry])] += values[entry] * gradients[predictors[entry], row]


@jit_without_refcount
def _add_hessians(
    pointers: Array, columns: Array, predictors: Array, values: Array, hessians: Array, out: Array
) -> None:
    for row in range(len(pointers) - 1):
        start = unsigned(pointers[row])
        for entry in range(start, unsigned(pointers[row + 1])):
            value = values[entry]
            target = out[unsigned(columns[entry])]
            curvatures = hessians[predictors[entry], :, row]
            for other in range(start, entry):
                target[unsigned(columns[other])] += value * values[other] * curvatures[predictors[other]]
            target[unsigned(columns[entry])] += value * value * curvatures[predictors[entry]] / 2
