"""A classifier on any basis."""

from dataclasses import dataclass, field

from minrisk.bases import Piecewise
from minrisk.estimators.formulations.base import Formulation
from minrisk.estimators.formulations.likelihood import SoftmaxLikelihood
from minrisk.estimators.formulations.rescaled import RescaledHinge
from minrisk.estimators.hinge import HingeClassifier
from minrisk.estimators.parameter_docs import document_estimator
from minrisk.runtime.arrays import CostLike, MatrixLike
from minrisk.runtime.messages import validate_choice


@document_estimator
@dataclass(kw_only=True, eq=False, repr=False)
class BasisClassifier(HingeClassifier):
    """A classifier whose scores are `basis @ W @ x + b`, with a hinge loss or a softmax likelihood.

    Parameters
    ----------
    basis : {"identity", "ordinal"}, Piecewise or array-like, default="identity"
        The map from projections to scores: a name, `bases.piecewise(cuts)`, or a matrix of shape
        (n_classes, n_projections).
    loss : {"hinge", "logistic"}, default="hinge"
        With "logistic", the softmax of the scores gives probabilities, and the Bayes rule decides.
    $rescale
    $convex_parameters

    Attributes
    ----------
    $convex_attributes
    $prior_attributes
    log_likelihood_ : float
        With `loss="logistic"`, the log-likelihood of the training rows.

    Examples
    --------
    >>> from minrisk import BasisClassifier
    >>> X = [[0], [1], [4], [5], [8], [9]]
    >>> y = ["low", "low", "mid", "mid", "high", "high"]
    >>> model = BasisClassifier("ordinal", "logistic", order=["low", "mid", "high"], alpha=0.01).fit(X, y)
    >>> model.predict([[0.5], [4.5], [8.5]]).tolist()
    ['low', 'mid', 'high']
    """

    basis: str | Piecewise | MatrixLike = field(default="identity", kw_only=False)
    loss: str = field(default="hinge", kw_only=False)
    cost: CostLike | None = None
    tol: float | None = None
    rescale: str = "auto"

    @property
    def formulation(self) -> Formulation:
        if self.loss == "logistic":
            return SoftmaxLikelihood(*self._get_shared_settings(), self.basis)
        return RescaledHinge(*self._get_shared_settings(), self.basis, self.rescale)

    def validate_parameters(self) -> None:
        validate_choice("loss", self.loss, ["hinge", "logistic"])
        super().validate_parameters()
