"""The `fit` method of the estimators that offer a hinge loss."""

from dataclasses import dataclass
from typing import Self

from minrisk.estimators.convex import ConvexClassifier
from minrisk.estimators.fitting import fit_estimator
from minrisk.estimators.formulations.hinge import HINGE_TOL
from minrisk.estimators.parameter_docs import document_estimator
from minrisk.runtime.arrays import MatrixLike, VectorLike


@dataclass(kw_only=True, eq=False, repr=False)
class HingeClassifier(ConvexClassifier):
    """A convex classifier whose `fit` takes a cost for each row."""

    tol: float | None = HINGE_TOL

    @document_estimator
    def fit(
        self,
        X: MatrixLike,
        y: VectorLike,
        sample_weight: VectorLike | None = None,
        sample_cost: MatrixLike | None = None,
    ) -> Self:
        """Minimize the penalized loss.

        Parameters
        ----------
        $X
        $y
        $sample_weight
        sample_cost : array-like or DataFrame of shape (n_samples, n_actions), default=None
            Each row's cost of each prediction, in place of `cost`. Only hinge losses take it.

        Returns
        -------
        self
            The fitted estimator.
        """
        fit_estimator(self, X, y, sample_weight, sample_cost=sample_cost)
        return self
