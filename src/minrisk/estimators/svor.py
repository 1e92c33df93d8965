"""Chu and Keerthi's support vector ordinal regression."""

from dataclasses import dataclass, field

from minrisk.estimators.formulations.base import Formulation
from minrisk.estimators.formulations.hinge import ORDINAL_HINGE_TOL
from minrisk.estimators.formulations.svor import ThresholdHinges
from minrisk.estimators.hinge import HingeClassifier
from minrisk.estimators.parameter_docs import document_estimator
from minrisk.runtime.arrays import CostLike


@document_estimator
@dataclass(kw_only=True, eq=False, repr=False)
class SVOR(HingeClassifier):
    """Ordinal regression with a hinge at each of the K - 1 thresholds, which are kept in order.

    Parameters
    ----------
    constraints : {"implicit", "explicit"}, default="implicit"
        With "implicit", each row has a hinge at every threshold, and the cost must be V-shaped. With
        "explicit", it has hinges only at the two thresholds next to its level.
    $convex_parameters

    Attributes
    ----------
    $convex_attributes

    Examples
    --------
    >>> from minrisk import SVOR
    >>> X = [[0], [1], [4], [5], [8], [9]]
    >>> y = ["low", "low", "mid", "mid", "high", "high"]
    >>> model = SVOR(order=["low", "mid", "high"], alpha=0.01).fit(X, y)
    >>> model.predict([[0.5], [4.5], [8.5]]).tolist()
    ['low', 'mid', 'high']
    """

    constraints: str = field(default="implicit", kw_only=False)
    cost: CostLike | None = "absolute"
    tol: float | None = ORDINAL_HINGE_TOL

    @property
    def formulation(self) -> Formulation:
        return ThresholdHinges(*self._get_shared_settings(), self.constraints)
