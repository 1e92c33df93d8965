"""The base of the array models that give standard errors and tests when alpha = 0."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from minrisk.estimators.convex import ConvexClassifier
from minrisk.estimators.formulations.base import SMOOTH_TOL, LabelSettings, Penalty
from minrisk.estimators.formulations.estimates import describe_separation
from minrisk.estimators.parameter_docs import document_estimator
from minrisk.inference.comparison import MaximizedLikelihood
from minrisk.inference.covariance import MAX_PARAMETERS
from minrisk.inference.effects import compute_column_effects, find_binary_columns, tabulate_effects
from minrisk.inference.estimates import Estimates
from minrisk.inference.probabilities import CumulativeProbabilities, MultinomialProbabilities
from minrisk.inference.summary import describe_estimates, summarize_estimates
from minrisk.inference.table import Table
from minrisk.linalg.validation import read_matrix, validate_finite
from minrisk.runtime.arrays import Array, Matrix, MatrixLike, VectorLike
from minrisk.runtime.docstrings import substitute_docstring
from minrisk.runtime.messages import format_values
from minrisk.runtime.threads import serial_blas
from minrisk.solvers.problem import SolverStatus
from minrisk.targets.weights import validate_sample_weight

WEIGHT_TYPE = """
weight_type : {"frequency", "sampling"}, default=None
    What `sample_weight` means for inference. Frequency weights are numbers of identical observations.
    Sampling weights get sandwich standard errors, and their scale is irrelevant. With None, weights that
    are not integers are sampling weights, and integers other than 0 and 1 give no standard errors.
"""
INFERENCE_ATTRIBUTES = """
log_likelihood_ : float
    The log-likelihood, without the penalty. Sampling weights are scaled to a mean of 1.
standard_errors_ : ndarray of the shape of `coef_`
    With alpha = 0, the standard errors: 0 for a reference level, and NaN where there is no estimate.
aic_, bic_ : float
    With alpha = 0, the information criteria. Under sampling weights they are design-based.
estimates_ : Estimates
    With alpha = 0, the parameters' `values`, `covariance` and `robust_covariance`.
"""
# Apply this before `document_estimator`, and write that decorator's names as `$$name`.
document_inference = substitute_docstring(weight_type=WEIGHT_TYPE, inference_attributes=INFERENCE_ATTRIBUTES)


class NoInferenceError(ValueError, AttributeError):
    """The fit has no standard errors. As an `AttributeError`, it also makes `hasattr` return False."""


@dataclass(kw_only=True, eq=False, repr=False)
class InferentialModel(ConvexClassifier):
    """A likelihood model whose unpenalized linear fits have an `Estimates`."""

    tol: float | None = SMOOTH_TOL
    weight_type: str | None = None

    if TYPE_CHECKING:
        estimates_: Estimates = NotImplemented

    @property
    def standard_errors_(self) -> Array:
        estimates = self._get_estimates()
        return self._align_with_coefficients(
            estimates.select_coefficients(estimates.compute_standard_errors())
        )

    def summary(self, *, robust: bool = False, confidence: float = 0.95) -> Table:
        """Return the coefficients with their standard errors, p-values, intervals and odds ratios.

        Parameters
        ----------
        robust : bool, default=False
            Whether to use sandwich standard errors. Sampling weights always do.
        confidence : float, default=0.95
            The coverage of the Wald intervals.

        Returns
        -------
        Table
            A row for each coefficient, and for each threshold or intercept.
        """
        estimates = self._get_estimates()
        return summarize_estimates(
            self._describe_family(), estimates, robust, confidence, has_odds=self._has_odds()
        )

    @document_estimator
    def marginal_effects(
        self,
        X: MatrixLike,
        sample_weight: VectorLike | None = None,
        *,
        robust: bool = False,
        confidence: float = 0.95,
    ) -> Table:
        """Return each column's effect on each level's probability, averaged over the rows of X.

        The effect of a 0/1 column is the change from 0 to 1, and that of any other column is the slope.
        The probabilities are those of the training sample, whatever `priors` is.

        Parameters
        ----------
        $X
        $sample_weight
        robust : bool, default=False
            Whether to use sandwich standard errors. Sampling weights always do.
        confidence : float, default=0.95
            The coverage of the Wald intervals.

        Returns
        -------
        Table
            A row for each column and level, with a standard error by the delta method.
        """
        estimates = self._get_finite_estimates()
        covariance = estimates.select_covariance(robust)
        matrix = self._read_finite_rows(X)
        weights = validate_sample_weight(sample_weight, matrix.shape[0])
        is_binary = estimates.has_binary_moments & find_binary_columns(matrix) & ~estimates.aliased
        model = self._build_probability_model(estimates)
        with serial_blas:
            effects = compute_column_effects(model, matrix, weights / weights.sum(), covariance, is_binary)
        effects.values[estimates.aliased] = np.nan
        notes = describe_estimates(estimates, robust, confidence)
        if binary_columns := estimates.select_columns(is_binary):
            notes.append(f"The effects of {format_values(binary_columns)} are changes from 0 to 1.")
        return tabulate_effects(estimates.columns, estimates.outcomes, effects, confidence, math.inf, notes)

    def get_maximized_likelihood(self) -> MaximizedLikelihood:
        """Return what `likelihood_ratio` compares.

        :meta private:
        """
        estimates = self._get_finite_estimates()
        estimates.validate_weight_type()
        if estimates.weight_type == "sampling":
            raise ValueError(
                "The likelihood-ratio test needs frequency weights. Under sampling weights, use Wald tests."
            )
        return MaximizedLikelihood(
            self._describe_family(),
            estimates.log_likelihood,
            estimates.parameter_count,
            estimates.outcomes,
            estimates.label_weights,
            estimates.columns if "feature_names_in_" in vars(self) else None,
        )

    def _describe_family(self) -> str:
        return type(self).__name__

    def _has_odds(self) -> bool:
        return True

    def _align_with_coefficients(self, by_equation: Array) -> Array:
        """Return an array with a row for each of the estimates' equations in the shape of `coef_`."""
        return by_equation

    def _build_probability_model(
        self, estimates: Estimates
    ) -> CumulativeProbabilities | MultinomialProbabilities:
        raise NotImplementedError

    def _get_shared_settings(self) -> tuple[LabelSettings, Penalty]:
        labels, penalty = super()._get_shared_settings()
        return labels._replace(weight_type=self.weight_type), penalty

    def _get_estimates(self) -> Estimates:
        fitted = vars(self.resolve_fitted())
        if self.alpha_:
            raise NoInferenceError(
                f"This fit is penalized (alpha = {self.alpha_:.3g}). That shrinks the coefficients, so "
                "the usual standard errors, intervals and p-values would be wrong. Refit with alpha=0."
            )
        if "coef_" not in fitted:
            raise NoInferenceError(
                'Inference needs kernel="linear": other kernels have no coefficient for a column.'
            )
        if self.result_.status not in (SolverStatus.OPTIMAL, SolverStatus.SEPARABLE):
            raise NoInferenceError(
                f"Inference needs the likelihood's maximum, but the fit ended as '{self.result_.status}'."
            )
        if "estimates_" not in fitted:
            raise NoInferenceError(
                f"Inference is limited to {MAX_PARAMETERS:,} parameters, and this model has more."
            )
        return self.estimates_

    def _get_finite_estimates(self) -> Estimates:
        estimates = self._get_estimates()
        if self.result_.status == SolverStatus.SEPARABLE:
            detail = describe_separation(estimates)
            raise ValueError(f"The classes are separable, so the likelihood has no maximum.{detail}")
        return estimates

    def _read_finite_rows(self, X: MatrixLike) -> Matrix:
        matrix, names = self.validate_features(X)
        validate_finite(matrix, names)
        return read_matrix(matrix)[0]  # This converts integers to floats.
