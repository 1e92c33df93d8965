"""The likelihood of a cumulative link model with location, nominal and scale effects."""

import numpy as np
import scipy.sparse as sp

from minrisk.inference.design import Design
from minrisk.inference.likelihood.newton import Evaluation
from minrisk.inference.likelihood.predictor_matrix import PredictorMatrix
from minrisk.inference.likelihood.row_loss import LOCATION, LOG_SCALE, LOWER, UPPER, RowLoss
from minrisk.losses.links import Link
from minrisk.runtime.arrays import Array, SparseMatrix
from minrisk.runtime.jit import jit_without_refcount, unsigned

# The loss's working arrays for this many rows stay in cache.
TILE_ROWS = 4096


class CumulativeLikelihood:
    """The negative log-likelihood. `expansion` maps its parameters to those of `CumulativeProbabilities`."""

    def __init__(
        self,
        link: Link,
        design: Design,
        codes: Array,
        weights: Array,
        level_count: int,
        expansion: SparseMatrix,
    ) -> None:
        self.link = link
        self.weights = weights
        self.offset = design.offset
        self.expansion = expansion
        self.is_bounded = np.array([codes > 0, codes < level_count - 1])
        self.matrix = _build_predictor_matrix(design, codes, level_count - 1)

    def evaluate(self, parameters: Array, shifts: Array | None = None) -> Evaluation | None:
        """Return the objective with its gradient and Hessian. `shifts` replaces the offset."""
        shifts = self.offset if shifts is None else shifts
        expanded = self.expansion @ parameters
        value = 0.0
        gradient = np.zeros(len(expanded))
        half_hessian = np.zeros((len(expanded), len(expanded)))
        with np.errstate(all="ignore"):  # A trial step may be infeasible, which its value shows.
            for start in range(0, len(self.weights), TILE_ROWS):
                tile = slice(start, start + TILE_ROWS)
                matrix = self.matrix.select_rows(tile.start, tile.stop)
                predictors = matrix.compute_predictors(expanded)
                loss = RowLoss(
                    self.link, predictors, shifts[tile], self.is_bounded[:, tile], self.weights[tile]
                )
                value += loss.values.sum()
                if not np.isfinite(value):
                    return None
                gradient += matrix.sum_gradients(loss.compute_gradients())
                matrix.add_hessians(loss.compute_hessians(), half_hessian)
        if not np.isfinite(half_hessian).all():
            return None
        hessian = self.expansion.T @ (half_hessian + half_hessian.T) @ self.expansion
        return Evaluation(parameters, float(value), gradient @ self.expansion, hessian)

    def compute_scores(self, parameters: Array) -> SparseMatrix:
        """Return each row's weighted gradient: (n_samples, n_parameters)."""
        loss = self.evaluate_rows(self.compute_predictors(parameters), self.offset)
        return self.matrix.compute_row_gradients(loss.compute_gradients()) @ self.expansion

    def compute_predictors(self, parameters: Array) -> Array:
        return self.matrix.compute_predictors(self.expansion @ parameters)

    def evaluate_rows(self, predictors: Array, shifts: Array) -> RowLoss:
        return RowLoss(self.link, predictors, shifts, self.is_bounded, self.weights)


def _build_predictor_matrix(design: Design, codes: Array, threshold_count: int) -> PredictorMatrix:
    """Return the map to the predictors. A row has entries for only the thresholds next to its level."""
    location, nominal, scale = map(sp.csr_array, (design.location, design.nominal, design.scale))
    first_threshold = location.shape[1]
    first_scale = first_threshold + (1 + nominal.shape[1]) * threshold_count
    ones = sp.csr_array((np.ones(len(codes)), np.zeros(len(codes), np.int32), np.arange(len(codes) + 1)))
    every_row = np.zeros(len(codes), dtype=np.int64)
    lower = np.where(codes > 0, first_threshold + codes.astype(np.int64) - 1, -1)
    upper = np.where(codes < threshold_count, first_threshold + codes.astype(np.int64), -1)
    # The entry in a row and column belongs to the parameter `bases[row] + first + stride * column`.
    blocks = [
        (LOCATION, location, every_row, 0, 1),
        (LOWER, ones, lower, 0, 1),
        (LOWER, nominal, lower, threshold_count, threshold_count),
        (UPPER, ones, upper, 0, 1),
        (UPPER, nominal, upper, threshold_count, threshold_count),
        (LOG_SCALE, scale, every_row, first_scale, 1),
    ]
    blocks = [block for block in blocks if block[1].nnz]
    pointers = np.zeros(len(codes) + 2, dtype=np.int64)
    for _, matrix, bases, _, _ in blocks:
        pointers[2:] += np.diff(matrix.indptr) * (bases >= 0)
    np.cumsum(pointers, out=pointers)
    entries = (np.empty(pointers[-1], np.int32), np.empty(pointers[-1], np.uint8), np.empty(pointers[-1]))
    for predictor, matrix, bases, first, stride in blocks:
        source = (matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32, copy=False), matrix.data)
        _append_block(*source, predictor, bases, first, stride, pointers[1:], *entries)
    predictor_count = LOG_SCALE + 1 if scale.shape[1] else LOG_SCALE
    return PredictorMatrix(pointers[:-1], *entries, predictor_count, first_scale + scale.shape[1])


@jit_without_refcount
def _append_block(
    pointers: Array,
    columns: Array,
    source_values: Array,
    predictor: int,
    bases: Array,
    first: int,
    stride: int,
    positions: Array,
    parameter_indices: Array,
    predictor_indices: Array,
    values: Array,
) -> None:
    """Write a CSR matrix's entries at each row's position, and advance it. A negative base skips the row."""
    for row in range(len(bases)):
        if bases[row] >= 0:
            position = positions[row]
            for entry in range(unsigned(pointers[row]), unsigned(pointers[row + 1])):
                parameter_indices[unsigned(position)] = bases[row] + first + stride * columns[entry]
                predictor_indices[unsigned(position)] = predictor
                values[unsigned(position)] = source_values[entry]
                position += 1
            positions[row] = position
