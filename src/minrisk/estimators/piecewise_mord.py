"""Ordinal regression with a piecewise linear basis."""

from dataclasses import dataclass, field

from minrisk import bases
from minrisk.estimators.formulations.base import Formulation
from minrisk.estimators.formulations.hinge import ORDINAL_HINGE_TOL
from minrisk.estimators.formulations.rescaled import PiecewiseHinge
from minrisk.estimators.hinge import HingeClassifier
from minrisk.estimators.parameter_docs import document_estimator
from minrisk.runtime.arrays import CostLike, LabelOrder


@document_estimator
@dataclass(kw_only=True, eq=False, repr=False)
class PiecewiseMORD(HingeClassifier):
    """Ordinal regression with a weight vector at each cut, interpolated for the levels between cuts.

    Parameters
    ----------
    cuts : int or list, default=4
        A list of levels that includes both ends, or a number of cuts, spaced evenly by rank.
    $rescale
    $convex_parameters

    Attributes
    ----------
    $convex_attributes
    rescale_ : str
        The rescaling that was used.
    cuts_ : ndarray of shape (n_cuts,)
        The levels at the cuts, lowest first.

    References
    ----------
    K. Antoniuk, V. Franc and V. Hlavac, "MORD: Multi-class Classifier for Ordinal Regression",
    ECML PKDD 2013.

    Examples
    --------
    >>> from minrisk import PiecewiseMORD
    >>> X = [[0], [1], [4], [5], [8], [9]]
    >>> y = ["low", "low", "mid", "mid", "high", "high"]
    >>> model = PiecewiseMORD(2, order=["low", "mid", "high"], alpha=0.01).fit(X, y)
    >>> model.predict([[0.5], [4.5], [8.5]]).tolist()
    ['low', 'mid', 'high']
    """

    cuts: int | LabelOrder = field(default=4, kw_only=False)
    cost: CostLike | None = "absolute"
    tol: float | None = ORDINAL_HINGE_TOL
    rescale: str = "auto"

    @property
    def formulation(self) -> Formulation:
        return PiecewiseHinge(*self._get_shared_settings(), bases.piecewise(self.cuts), self.rescale)
