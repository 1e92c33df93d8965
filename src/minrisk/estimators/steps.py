"""The fitted steps through which a row passes, inside any pipelines, searches and wrappers."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, TypeGuard

from sklearn.base import BaseEstimator, MetaEstimatorMixin

from minrisk.runtime.arrays import MatrixLike

if TYPE_CHECKING:
    from minrisk.estimators.formula_inference import FormulaModel


def list_steps(estimator: BaseEstimator) -> list[BaseEstimator]:
    """Return the transformers in the order in which they apply, and then the innermost classifier, if any."""
    if type(estimator).__module__.startswith("minrisk.") and not isinstance(estimator, MetaEstimatorMixin):
        return [estimator]
    # The wrappers import scipy.stats, which takes a third of a command's start-up time.
    from sklearn.frozen import FrozenEstimator
    from sklearn.pipeline import Pipeline

    from minrisk.estimators.minimum_cost import MinimumCost

    if isinstance(estimator, Pipeline):
        steps = [step for _, step in estimator.steps if step not in (None, "passthrough")]
        return [inner for step in steps for inner in list_steps(step)]
    if isinstance(estimator, FrozenEstimator):
        return list_steps(estimator.estimator)
    if isinstance(estimator, MinimumCost):
        return list_steps(estimator.resolve_fitted().estimator_)
    if "best_estimator_" in vars(estimator):
        return list_steps(estimator.best_estimator_)
    return [estimator]


def apply_transformers(transformers: Sequence[BaseEstimator], X: MatrixLike) -> MatrixLike:
    """Return `X` after each of `transformers`."""
    for transformer in transformers:
        X = transformer.transform(X)
    return X


def is_formula_model(estimator: BaseEstimator) -> TypeGuard[FormulaModel]:
    """Return whether `estimator` is a fitted formula model, without importing formulaic."""
    return "specification_" in vars(estimator)


def get_target_name(estimator: BaseEstimator) -> str | None:
    """Return the name of the training labels, if the classifier stores it."""
    model = list_steps(estimator)[-1]
    return model.target_name_ if is_formula_model(model) else vars(model).get("target_name_")
