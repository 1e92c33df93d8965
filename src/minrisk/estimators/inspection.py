"""Access to the fitted classifier inside any search or pipeline."""

from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from minrisk.estimators.base import CostClassifier, build_evaluation_set
from minrisk.runtime.arrays import MatrixLike, VectorLike
from minrisk.targets.evaluation import EvaluationSet


def resolve_fitted(estimator: BaseEstimator) -> BaseEstimator:
    """Return `estimator` with all its fitted attributes: a prefitted `MinimumCost` may lack them."""
    return estimator.resolve_fitted() if isinstance(estimator, CostClassifier) else estimator


def unwrap_estimator(
    estimator: BaseEstimator, X: MatrixLike | None = None
) -> tuple[CostClassifier, MatrixLike | None]:
    """Return the classifier inside any searches and pipelines, and `X` as that classifier receives it."""
    if isinstance(estimator, CostClassifier):
        return estimator.resolve_fitted(), X
    check_is_fitted(estimator)
    if "best_estimator_" in vars(estimator):
        return unwrap_estimator(estimator.best_estimator_, X)
    from sklearn.pipeline import Pipeline  # It imports scipy.stats, which a bare classifier does not need.

    if isinstance(estimator, Pipeline):
        transformed = X if X is None or len(estimator) == 1 else estimator[:-1].transform(X)
        return unwrap_estimator(estimator[-1], transformed)
    raise TypeError(
        f"{type(estimator).__name__} has no costs of its own. Pass a minrisk model, "
        "or a pipeline or a refitted search that ends in one."
    )


def get_solved_model(
    estimator: BaseEstimator, X: MatrixLike | None = None
) -> tuple[CostClassifier, MatrixLike | None]:
    """As `unwrap_estimator`, and also return the selected model in place of an `AutoClassifier`."""
    model, X = unwrap_estimator(estimator, X)
    if "model_" in vars(model):
        return model.model_, None if X is None else model.encoder_.encode(X)
    return model, X


def read_evaluation_set(
    estimator: BaseEstimator,
    y: VectorLike,
    sample_weight: VectorLike | None = None,
    *,
    X: MatrixLike | None = None,
    sample_cost: MatrixLike | None = None,
) -> EvaluationSet:
    """Return the labeled rows under the levels, costs and priors of the classifier inside `estimator`."""
    model = unwrap_estimator(estimator)[0]
    rows = unwrap_estimator(estimator, X)[1] if model.policy.costs.columns else None
    return build_evaluation_set(model, y, sample_weight, X=rows, sample_cost=sample_cost)
