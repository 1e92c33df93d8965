"""Multinomial logistic regression on a feature matrix."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from minrisk.estimators.fitting import fit_estimator
from minrisk.estimators.formulations.base import Formulation
from minrisk.estimators.formulations.multinomial import MultinomialLikelihood
from minrisk.estimators.inferential import InferentialModel, document_inference
from minrisk.estimators.parameter_docs import document_estimator
from minrisk.inference.estimates import Estimates
from minrisk.inference.probabilities import MultinomialProbabilities
from minrisk.runtime.arrays import Array, MatrixLike, VectorLike


@document_estimator
@document_inference
@dataclass(kw_only=True, eq=False, repr=False)
class MultinomialLogistic(InferentialModel):
    """Multinomial logistic regression: the class probabilities are the softmax of `coef_ @ x + intercept_`.

    It predicts the class of minimum expected cost. With alpha = 0, the first level is the reference, whose
    coefficients are 0, and `summary` gives standard errors.

    Parameters
    ----------
    $$convex_parameters
    $weight_type

    Attributes
    ----------
    $$convex_attributes
    $$prior_attributes
    $inference_attributes

    See Also
    --------
    MultinomialModel : The same model with a formula and survey designs.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from minrisk import MultinomialLogistic
    >>> X, y = load_iris(return_X_y=True)
    >>> MultinomialLogistic().fit(X, y).predict(X[[0, 50, 100]]).tolist()
    [0, 1, 2]
    """

    @document_estimator
    def fit(self, X: MatrixLike, y: VectorLike, sample_weight: VectorLike | None = None) -> Self:
        """Maximize the penalized likelihood. Costs and priors enter only the predictions.

        Parameters
        ----------
        $X
        $y
        $sample_weight

        Returns
        -------
        self
            The fitted estimator.
        """
        fit_estimator(self, X, y, sample_weight)
        return self

    @property
    def formulation(self) -> Formulation:
        return MultinomialLikelihood(*self._get_shared_settings(), "identity")

    def _align_with_coefficients(self, by_equation: Array) -> Array:
        labels = self.classes_.tolist()
        class_indices = [labels.index(label) for label in self.estimates_.equations]
        aligned = np.zeros(self.coef_.shape)
        aligned[self.basis_[class_indices].argmax(axis=1)] = by_equation
        return aligned

    def _build_probability_model(self, estimates: Estimates) -> MultinomialProbabilities:
        return MultinomialProbabilities(estimates.coefficients, estimates.constants)
