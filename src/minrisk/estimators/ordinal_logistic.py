"""The cumulative link model on a feature matrix."""

from dataclasses import dataclass, field
from typing import Self

from sklearn.base import clone

from minrisk.estimators.fitting import fit_estimator, prepare_training_data
from minrisk.estimators.formulations.base import Formulation
from minrisk.estimators.formulations.cumulative import CumulativeLikelihood
from minrisk.estimators.inferential import InferentialModel, document_inference
from minrisk.estimators.parameter_docs import document_estimator
from minrisk.inference.brant import run_brant_test
from minrisk.inference.estimates import Estimates
from minrisk.inference.probabilities import CumulativeProbabilities
from minrisk.inference.table import Table
from minrisk.losses.links import LINKS
from minrisk.predictors.base import OutputLayer
from minrisk.predictors.outputs import CumulativeOutput
from minrisk.runtime.arrays import CostLike, MatrixLike, VectorLike
from minrisk.runtime.threads import serial_blas


@document_estimator
@document_inference
@dataclass(kw_only=True, eq=False, repr=False)
class OrdinalLogistic(InferentialModel):
    """Cumulative link regression: P(level <= k) = F(thresholds_[k] - coef_ @ x), with the signs of R.

    It predicts the level of minimum expected cost. With alpha = 0, `summary` gives standard errors.

    Parameters
    ----------
    link : {"logit", "probit", "cloglog"}, default="logit"
        The inverse of the distribution function F.
    $$convex_parameters
    $weight_type

    Attributes
    ----------
    $$convex_attributes
    $$prior_attributes
    $inference_attributes

    See Also
    --------
    CumulativeLinkModel : The same model with a formula, and nominal, scale and random effects.

    Examples
    --------
    >>> import numpy as np
    >>> from minrisk import OrdinalLogistic
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(2000, 2))
    >>> y = np.digitize(X @ [1, -2] + rng.logistic(size=2000), [-1, 1])
    >>> model = OrdinalLogistic(alpha=0).fit(X, y)
    >>> model.coef_.round()
    array([[ 1., -2.]])
    >>> model.predict([[0, 0], [3, 0]]).tolist()
    [1, 2]
    """

    link: str = field(default="logit", kw_only=False)
    cost: CostLike | None = "absolute"

    @document_estimator
    def fit(
        self,
        X: MatrixLike,
        y: VectorLike,
        sample_weight: VectorLike | None = None,
        y_upper: VectorLike | None = None,
    ) -> Self:
        """Maximize the penalized likelihood. Costs and priors enter only the predictions.

        Parameters
        ----------
        $X
        $y
        $sample_weight
        y_upper : array-like of shape (n_samples,), default=None
            If given, a row's level is known only to lie from `y` to `y_upper`, both included.

        Returns
        -------
        self
            The fitted estimator.
        """
        fit_estimator(self, X, y, sample_weight, y_upper=y_upper)
        return self

    @document_estimator
    def brant_test(self, X: MatrixLike, y: VectorLike, sample_weight: VectorLike | None = None) -> Table:
        """Test whether every threshold has the same slopes. Pass the training rows.

        Parameters
        ----------
        $X
        $y
        $sample_weight

        Returns
        -------
        Table
            A test over all the columns, and one for each. A small p-value says that the slopes differ.
        """
        estimates = self._get_estimates()
        estimates.validate_weight_type()
        if self.link != "logit":
            raise ValueError(f'The Brant test needs link="logit", not {self.link!r}.')
        standardized = clone(self).set_params(order=self.order_, standardize=True)
        training = prepare_training_data(standardized, self._read_finite_rows(X), y, sample_weight)
        with serial_blas:
            return run_brant_test(training.blocks, training.target, estimates.columns, self.weight_type)

    @property
    def formulation(self) -> Formulation:
        return CumulativeLikelihood(*self._get_shared_settings(), self.link)

    def _build_output(self) -> OutputLayer:
        return CumulativeOutput(self.link, self.thresholds_)

    def _describe_family(self) -> str:
        return f"{type(self).__name__}, {self.link} link"

    def _has_odds(self) -> bool:
        return self.link == "logit"

    def _build_probability_model(self, estimates: Estimates) -> CumulativeProbabilities:
        return CumulativeProbabilities(LINKS[self.link], estimates.coefficients[0], estimates.constants[None])
