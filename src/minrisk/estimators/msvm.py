"""Lee, Lin and Wahba's multicategory support vector machine."""

from dataclasses import dataclass

from minrisk.estimators.base import lazy_on_dask
from minrisk.estimators.convex import KernelLike
from minrisk.estimators.formulations.base import Formulation
from minrisk.estimators.formulations.msvm import SumToZeroHinge
from minrisk.estimators.hinge import HingeClassifier
from minrisk.estimators.parameter_docs import document_estimator
from minrisk.estimators.policy_attributes import get_action_indices
from minrisk.runtime.arrays import Array, MatrixLike


@document_estimator
@dataclass(kw_only=True, eq=False, repr=False)
class MSVM(HingeClassifier):
    """The multicategory SVM, whose scores sum to zero and converge to the Bayes rule for any cost.

    A row of class y has the loss `cost[y, k] * max(score[k] + 1 / (K - 1), 0)` on each other class k.
    `cost` may have columns for actions that are not classes, and there is then a score for each action.

    Parameters
    ----------
    $convex_parameters

    Attributes
    ----------
    $convex_attributes

    Examples
    --------
    >>> from minrisk import MSVM
    >>> X = [[0, 0], [0, 1], [5, 0], [5, 1], [2, 6], [3, 6]]
    >>> y = ["a", "a", "b", "b", "c", "c"]
    >>> MSVM().fit(X, y).predict([[0, 0.5], [5, 0.5], [2.5, 6]]).tolist()
    ['a', 'b', 'c']
    """

    kernel: KernelLike = "rbf"

    @property
    def formulation(self) -> Formulation:
        return SumToZeroHinge(*self._get_shared_settings())

    @lazy_on_dask
    @document_estimator
    def decision_function(self, X: MatrixLike) -> Array:
        """Return a score for each action, whose maximum is the prediction.

        Parameters
        ----------
        $X

        Returns
        -------
        ndarray of shape (n_samples, n_actions) or (n_samples,)
            The scores, following `actions_`. With two actions, the second's score.
        """
        scores = self.map_scores(X, lambda scores: scores[:, get_action_indices(self)])
        return scores[:, 1] if scores.shape[1] == 2 else scores
