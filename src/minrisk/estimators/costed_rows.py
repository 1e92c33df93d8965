"""Labeled rows under the costs that a model was fitted to minimize."""

from sklearn.base import BaseEstimator

from minrisk.estimators.inspection import read_evaluation_set, unwrap_estimator
from minrisk.runtime.arrays import MatrixLike, VectorLike
from minrisk.targets.evaluation import EvaluationSet


def read_costed_rows(
    estimator: BaseEstimator,
    y: VectorLike,
    sample_weight: VectorLike | None,
    *,
    X: MatrixLike | None,
    sample_cost: MatrixLike | None,
) -> EvaluationSet:
    """As `read_evaluation_set`, but raise rather than judge a model by a cost that it was not fitted to."""
    model = unwrap_estimator(estimator)[0]
    if sample_cost is None and vars(model).get("uses_sample_cost_"):
        raise ValueError(
            f"This {type(model).__name__} was fitted with sample_cost, so its cost parameter does not say "
            "what its predictions cost. Pass the sample_cost of these rows."
        )
    return read_evaluation_set(estimator, y, sample_weight, X=X, sample_cost=sample_cost)
