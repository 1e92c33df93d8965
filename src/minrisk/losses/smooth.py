"""The interface of a smooth loss of the outputs `basis @ projections + intercepts`.

The rows are the last axis of every array, so that NumPy vectorizes exp and log along them.
"""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from minrisk.runtime.arrays import Array

# The argument of exp is clipped to this: it is far from any optimum, and the result has a finite square.
MAX_EXPONENT = 300.0


class Curvature(NamedTuple):
    """The weighted second derivatives of each row's loss."""

    projections: Array  # shape (n_projections, n_projections, n_rows)
    mixed: Array  # by projection and output, of shape (n_projections, outputs_per_row, n_rows)


class LossTerms(ABC):
    """The weighted loss of some rows, and its derivatives."""

    value: float
    projection_gradient: Array  # shape (n_projections, n_rows)
    intercept_gradient: Array  # summed over the rows, of shape (n_outputs,)

    @property
    def output_indices(self) -> Array | None:
        """The outputs that each row depends on, of shape (outputs_per_row, n_rows), or None for all."""
        return None

    @abstractmethod
    def compute_residuals(self) -> Array:
        """Return the derivatives by the outputs `output_indices`, of shape (outputs_per_row, n_rows)."""

    @abstractmethod
    def compute_intercept_hessian(self) -> Array:
        """Return the Hessian by the intercepts, summed over the rows, of shape (n_outputs, n_outputs)."""

    @abstractmethod
    def compute_curvature(self) -> Curvature:
        """Return the second derivatives that involve the projections."""


class SmoothLoss(ABC):
    """A convex, differentiable and nonnegative loss."""

    basis: Array  # shape (n_outputs, n_projections)
    code_count: int  # the number of distinct labels
    outputs_per_row: int  # the number of outputs that one row's loss depends on
    smoothing_error = 0.0  # an upper bound on its excess over the loss that it approximates
    has_asymptote = True  # whether it is strictly decreasing in some direction, so may have no minimum
    max_minorant_norm = 2.0  # see `compute_dual_slack`

    @abstractmethod
    def evaluate(self, projections: Array, intercepts: Array, codes: Array, weights: Array) -> LossTerms:
        """Return the loss and its derivatives. `projections` has shape (n_projections, n_rows)."""

    @abstractmethod
    def compute_null_intercepts(self, code_weights: Array) -> Array:
        """Return nearly optimal intercepts of the model without features, from each code's total weight."""

    @abstractmethod
    def compute_dual_slack(self, code_weights: Array) -> Array:
        """Return the largest intercept gradient that linear minorants of the loss can cancel.

        For any feasible `g` with `|g| <= slack`, each row has a minorant `q . outputs <= loss`, with
        `sum(|q|) <= max_minorant_norm`, such that the weighted sum of the `q` is `-g`.
        """

    def is_feasible(self, intercepts: Array) -> bool:
        """Return whether the loss is finite at `intercepts`."""
        return True

    def compute_outputs(self, projections: Array, intercepts: Array, codes: Array) -> Array:
        """Return the outputs that each row depends on, of shape (outputs_per_row, n_rows)."""
        return np.dot(self.basis, projections) + intercepts[:, None]
