"""Crammer and Singer's multi-class support vector machine."""

from dataclasses import dataclass

from minrisk.estimators.formulations.base import Formulation
from minrisk.estimators.formulations.rescaled import RescaledHinge
from minrisk.estimators.hinge import HingeClassifier
from minrisk.estimators.parameter_docs import document_estimator


@document_estimator
@dataclass(kw_only=True, eq=False, repr=False)
class CrammerSinger(HingeClassifier):
    """The multi-class SVM, with a weight vector for each class and any cost matrix.

    Parameters
    ----------
    $rescale
    $convex_parameters

    Attributes
    ----------
    $convex_attributes
    rescale_ : str
        The rescaling that was used.

    Examples
    --------
    >>> from minrisk import CrammerSinger
    >>> X = [[0, 0], [0, 1], [5, 0], [5, 1], [2, 6], [3, 6]]
    >>> y = ["a", "a", "b", "b", "c", "c"]
    >>> CrammerSinger().fit(X, y).predict([[0, 0.5], [5, 0.5], [2.5, 6]]).tolist()
    ['a', 'b', 'c']
    """

    rescale: str = "auto"

    @property
    def formulation(self) -> Formulation:
        return RescaledHinge(*self._get_shared_settings(), "identity", self.rescale)
