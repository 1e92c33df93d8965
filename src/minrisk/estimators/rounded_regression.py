"""Linear regression, rounded to the nearest level."""

from dataclasses import dataclass

from minrisk.estimators.formulations.base import Formulation
from minrisk.estimators.formulations.hinge import ORDINAL_HINGE_TOL
from minrisk.estimators.formulations.rounding import RoundingHinge
from minrisk.estimators.hinge import HingeClassifier
from minrisk.estimators.parameter_docs import document_estimator
from minrisk.runtime.arrays import CostLike


@document_estimator
@dataclass(kw_only=True, eq=False, repr=False)
class RoundedRegression(HingeClassifier):
    """Ordinal regression that predicts the level whose position is nearest to `w.x + b`.

    The level at position k has the score `2 k (w.x + b) - k^2`.

    Parameters
    ----------
    $rescale
    $convex_parameters

    Attributes
    ----------
    $convex_attributes
    rescale_ : str
        The rescaling that was used.

    References
    ----------
    K. Antoniuk, V. Franc and V. Hlavac, "MORD: Multi-class Classifier for Ordinal Regression",
    ECML PKDD 2013.

    Examples
    --------
    >>> from minrisk import RoundedRegression
    >>> X = [[0], [1], [4], [5], [8], [9]]
    >>> y = ["low", "low", "mid", "mid", "high", "high"]
    >>> model = RoundedRegression(order=["low", "mid", "high"], alpha=0.01).fit(X, y)
    >>> model.predict([[0.5], [4.5], [8.5]]).tolist()
    ['low', 'mid', 'high']
    """

    cost: CostLike | None = "absolute"
    tol: float | None = ORDINAL_HINGE_TOL
    rescale: str = "auto"

    @property
    def formulation(self) -> Formulation:
        return RoundingHinge(*self._get_shared_settings(), "ordinal", self.rescale)
