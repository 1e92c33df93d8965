"""The multinomial negative log-likelihood, `-log softmax(outputs)[y]`."""

import numpy as np

from minrisk.losses.smooth import MAX_EXPONENT, Curvature, LossTerms, SmoothLoss
from minrisk.runtime.arrays import Array
from minrisk.runtime.jit import as_read_only, jit_without_refcount


class Softmax(SmoothLoss):
    """The loss of a model with one output per class. `basis` has shape (n_classes, n_projections)."""

    def __init__(self, basis: Array) -> None:
        self.basis = basis
        self.code_count = self.outputs_per_row = len(basis)

    def evaluate(self, projections: Array, intercepts: Array, codes: Array, weights: Array) -> _SoftmaxTerms:
        return _SoftmaxTerms(self.basis, np.dot(self.basis, projections), intercepts, codes, weights)

    def compute_hessian_diagonal(self, projections: Array, intercepts: Array) -> Array:
        """Return the second derivative by each output, of shape (n_classes, n_rows), for any label."""
        row_count = projections.shape[1]
        terms = self.evaluate(projections, intercepts, np.zeros(row_count), np.ones(row_count))
        return terms.probabilities * (1 - terms.probabilities)

    def compute_null_intercepts(self, code_weights: Array) -> Array:
        return np.log(code_weights) - np.log(code_weights).mean()

    def compute_dual_slack(self, code_weights: Array) -> Array:
        # For any probability vector r, loss >= r . outputs - outputs[y]. Take r = code_weights - g.
        return code_weights


class _SoftmaxTerms(LossTerms):
    def __init__(self, basis: Array, scores: Array, intercepts: Array, codes: Array, weights: Array) -> None:
        """Evaluate the loss. `scores` excludes the intercepts, and is overwritten with the probabilities."""
        codes = as_read_only(codes.astype(np.int32, copy=False))
        self._basis = basis
        self._weights = as_read_only(weights)
        self._residuals = np.empty(scores.shape)
        self.intercept_gradient = np.empty(len(basis))
        label_scores = np.empty(len(codes))
        normalizers = np.empty(len(codes))
        _shift_scores(scores, intercepts, codes, normalizers, label_scores)
        self.probabilities = np.exp(scores, out=scores)
        _normalize_rows(scores, codes, self._weights, normalizers, self._residuals, self.intercept_gradient)
        self.value = float((np.log(normalizers) - label_scores) @ self._weights)
        self.projection_gradient = np.dot(self._residuals.T, basis).T

    def compute_residuals(self) -> Array:
        return self._residuals

    def compute_intercept_hessian(self) -> Array:
        hessian = -(self.probabilities * self._weights) @ self.probabilities.T
        np.fill_diagonal(hessian, 0)
        np.fill_diagonal(hessian, -hessian.sum(axis=1))  # p (1 - p) without cancellation
        return hessian

    def compute_curvature(self) -> Curvature:
        mixed = self._basis.T[:, :, None] - (self._basis.T @ self.probabilities)[:, None]
        mixed *= self.probabilities * self._weights
        return Curvature(self._basis.T @ mixed, mixed)


@jit_without_refcount
def _shift_scores(scores: Array, intercepts: Array, codes: Array, maxima: Array, label_scores: Array) -> None:
    """Add the intercepts, subtract each row's maximum, and copy each row's score for its label."""
    for row in range(len(codes)):
        maxima[row] = -np.inf
    for k in range(len(scores)):
        intercept = intercepts[k]
        for row in range(len(codes)):
            maxima[row] = max(maxima[row], scores[k, row] + intercept)
    for row in range(len(codes)):
        code = np.uint32(codes[row])
        label_scores[row] = scores[code, row] + intercepts[code] - maxima[row]
    for k in range(len(scores)):
        intercept = intercepts[k]
        for row in range(len(codes)):  # The lower limit prevents subnormal numbers, which are slow.
            scores[k, row] = max(scores[k, row] + intercept - maxima[row], -MAX_EXPONENT)


@jit_without_refcount
def _normalize_rows(
    values: Array, codes: Array, weights: Array, normalizers: Array, residuals: Array, residual_sums: Array
) -> None:
    """Divide `values` by their sum in each row, and fill in the last three arguments."""
    for row in range(len(codes)):
        normalizers[row] = 0.0
    for k in range(len(values)):
        for row in range(len(codes)):
            normalizers[row] += values[k, row]
    for k in range(len(values)):
        total = 0.0
        for row in range(len(codes)):
            probability = values[k, row] / normalizers[row]
            residual = (probability - (codes[row] == k)) * weights[row]
            values[k, row] = probability
            residuals[k, row] = residual
            total += residual
        residual_sums[k] = total
