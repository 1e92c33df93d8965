"""The base of every classifier: a predictor gives scores, and a decision policy turns them into actions."""

import copy
from collections.abc import Callable, Mapping
from functools import wraps
from typing import ClassVar, Self, cast

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from minrisk.decision.bayes import compute_posterior, maximize_score
from minrisk.decision.conformal import compute_conformity, find_interval_ends
from minrisk.decision.constraints import ConstraintSettings
from minrisk.decision.policy import DecisionPolicy
from minrisk.decision.priors import estimate_class_priors
from minrisk.decision.validation_set import ValidationSet
from minrisk.estimators.parameter_docs import document_estimator
from minrisk.estimators.policy_attributes import (
    OPTIONAL_COST_ATTRIBUTES,
    UnknownTrainingPriorsError,
    build_policy,
    describe_levels,
    fit_policy_attributes,
    get_action_indices,
    get_prior_attributes,
)
from minrisk.linalg.validation import is_dask_collection
from minrisk.predictors.base import ScoreFunction
from minrisk.runtime.arrays import (
    Array,
    CostLike,
    FittedAttributes,
    Label,
    LabelOrder,
    MatrixLike,
    Priors,
    VectorLike,
)
from minrisk.runtime.portable_state import PortableEstimator
from minrisk.targets.cost_columns import read_cost_columns
from minrisk.targets.cost_matrix import resolve_cost
from minrisk.targets.cost_table import build_cost_table
from minrisk.targets.evaluation import EvaluationSet, align_sample_cost
from minrisk.targets.labels import read_labels
from minrisk.targets.levels import Levels, find_levels
from minrisk.targets.target import Target
from minrisk.targets.weights import compute_evaluation_weights, validate_sample_weight

if_probabilistic = available_if(lambda estimator: estimator.is_probabilistic)
if_coverage = available_if(lambda estimator: estimator.constraint_settings.coverage is not None)


def lazy_on_dask[Method: Callable[..., Array]](method: Method) -> Method:
    """Make `method(estimator, X)` return a lazy collection where X is a Dask collection."""

    @wraps(method)
    def dispatch(self: CostClassifier, X: MatrixLike) -> Array:
        if not is_dask_collection(X):
            return method(self, X)
        from minrisk.distributed.prediction import predict_by_partition

        return predict_by_partition(self, method.__name__, X)

    return cast(Method, dispatch)


class CostClassifier(ClassifierMixin, PortableEstimator):
    """A classifier that minimizes a cost.

    A fitted instance consists of its parameters and its attributes that end in "_", which is what a model
    file stores. Its predictor and its policy are views of them. A subclass implements `map_scores`.
    """

    order: LabelOrder | None
    cost: CostLike | None
    priors: Priors | None
    positions: str
    classes_: Array
    order_: Array
    class_ranks_: Array
    actions_: Array
    cost_: Array
    set_threshold_: float

    # Under metadata routing, `sample_cost` reaches `score` only after `set_score_request(sample_cost=True)`.
    __metadata_request__score: ClassVar[dict[str, bool]] = {"sample_cost": False}
    class_shares_: Array
    priors_: Array

    @property
    def is_probabilistic(self) -> bool:
        """Whether the scores are log probabilities, to which the Bayes rule applies."""
        return True

    @property
    def requires_order(self) -> bool:
        """Whether the model is built on the order of the levels."""
        return False

    @property
    def effective_cost(self) -> CostLike:
        """The `cost` parameter, with None replaced by the model's default."""
        return resolve_cost(self.cost, self.requires_order or vars(self).get("ordered_", False))

    @property
    def levels(self) -> Levels:
        """The fitted levels. They are declared only if their order came from the user."""
        declared = (
            self.order is not None
            or vars(self).get("ordered_", False)
            or (self.requires_order and self.order_.dtype == object)
            or bool((np.diff(self.class_ranks_) < 0).any())
        )
        return Levels(self.order_, declared, self.positions)

    @property
    def has_ordered_levels(self) -> bool:
        """Whether the levels lie on a scale. Numbers alone may be nominal codes."""
        cost = self.effective_cost
        depends_on_distance = callable(cost) or (isinstance(cost, str) and cost != "zero_one")
        return self.levels.declared or depends_on_distance or self.requires_order

    @property
    def policy(self) -> DecisionPolicy:
        """The fitted costs, priors and constraints, in rank order."""
        return build_policy(self)

    @property
    def constraint_settings(self) -> ConstraintSettings:
        """The parameters for constraints and prediction sets, on the estimators that have them."""
        return ConstraintSettings()

    def read_cost_columns(self, X: MatrixLike, names: tuple[str, ...]) -> Array:
        """Return the values in X of the columns that a cost expression names.

        :meta private:
        """
        return read_cost_columns(X, names)

    def map_scores(self, X: MatrixLike, function: ScoreFunction) -> Array:
        """Validate X, and return `function` of its scores, which are in rank order.

        :meta private:
        """
        raise NotImplementedError

    def resolve_fitted(self) -> Self:
        """Return this estimator with all its fitted attributes, or raise `NotFittedError`.

        :meta private:
        """
        if "classes_" not in vars(self):
            check_is_fitted(self, "classes_")
        return self

    @lazy_on_dask
    @document_estimator
    def predict(self, X: MatrixLike) -> Array:
        """Return the decision of minimum cost for each row. Ties resolve to the lowest level.

        Parameters
        ----------
        $X

        Returns
        -------
        ndarray of shape (n_samples,)
            One of `actions_` for each row.
        """
        model = self.resolve_fitted()
        if not model.is_probabilistic:
            actions = model.actions_[get_action_indices(model).argsort()]
            return model.map_scores(X, lambda scores: actions.take(maximize_score(scores)))
        policy = model.policy
        return model._map_policy(X, policy, policy)

    @lazy_on_dask
    @document_estimator
    def decision_function(self, X: MatrixLike) -> Array:
        """Return a score for each action, whose maximum is the prediction.

        A probabilistic model gives minus the expected costs and any constraints' penalties, and any other
        model its scores.

        Parameters
        ----------
        $X

        Returns
        -------
        ndarray of shape (n_samples, n_actions) or (n_samples,)
            The scores, following `actions_`. With two actions, the second's score minus the first's.
        """
        model = self.resolve_fitted()
        columns = get_action_indices(model)
        if model.is_probabilistic:
            policy = model.policy
            scores = model._map_policy(
                X, policy, lambda *rows: -policy.compute_penalized_costs(*rows)[:, columns]
            )
        else:
            scores = model.map_scores(X, lambda scores: scores[:, columns])
        return scores[:, 1] - scores[:, 0] if scores.shape[1] == 2 else scores

    @if_probabilistic
    @lazy_on_dask
    @document_estimator
    def predict_proba(self, X: MatrixLike) -> Array:
        """Return the probability of each class, under `priors` if set. Only probabilistic models have it.

        Parameters
        ----------
        $X

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            The probabilities, following `classes_`.
        """
        model = self.resolve_fitted()
        policy = model.policy
        return model.map_scores(X, lambda scores: policy.compute_probabilities(scores)[:, model.class_ranks_])

    @if_probabilistic
    @lazy_on_dask
    @document_estimator
    def predict_cost(self, X: MatrixLike) -> Array:
        """Return the expected cost of each prediction. Only probabilistic models have it.

        Parameters
        ----------
        $X

        Returns
        -------
        ndarray of shape (n_samples, n_actions)
            The expected costs, following `actions_`.
        """
        model = self.resolve_fitted()
        policy = model.policy
        columns = get_action_indices(model)
        return model._map_policy(X, policy, lambda *rows: policy.compute_expected_costs(*rows)[:, columns])

    @if_probabilistic
    @document_estimator
    def allocate_actions(self, X: MatrixLike, max_count: Mapping[Label, int]) -> Array:
        """Return the actions of minimum total expected cost for one batch, under hard limits.

        Only probabilistic models have it. The limits replace any fitted `max_rate` and `min_recall`.

        Parameters
        ----------
        $X
        max_count : dict
            `{action: the most rows that may get it}`.

        Returns
        -------
        ndarray of shape (n_samples,)
            One of `actions_` for each row.
        """
        from minrisk.decision.allocation import align_capacities, allocate_actions

        model = self.resolve_fitted()
        policy = model.policy
        costs = model._map_policy(X, policy, policy.compute_expected_costs)
        capacities = align_capacities(max_count, policy.costs, len(costs))
        return policy.costs.actions.take(allocate_actions(costs, capacities))

    @if_coverage
    @document_estimator
    def predict_set(self, X: MatrixLike) -> Array:
        """Return a set of classes for each row, which holds the truth with probability `coverage`.

        It needs the `coverage` parameter. For ordered labels, each set is contiguous.

        Parameters
        ----------
        $X

        Returns
        -------
        ndarray of bool of shape (n_samples, n_classes)
            Whether each of `classes_` is in each row's set.
        """
        model = self.resolve_fitted()
        return model._map_sets(X, lambda sets: sets[:, model.class_ranks_])

    @if_coverage
    @document_estimator
    def predict_interval(self, X: MatrixLike) -> tuple[Array, Array]:
        """Return the ends of each row's prediction set. It needs ordered labels and `coverage`.

        Parameters
        ----------
        $X

        Returns
        -------
        lower : ndarray of shape (n_samples,)
            The lowest level of each set.
        upper : ndarray of shape (n_samples,)
            The highest level of each set.
        """
        model = self.resolve_fitted()
        if not model.has_ordered_levels:
            raise ValueError("predict_interval needs ordered labels. Pass order=, or use predict_set.")
        ends = model._map_sets(X, find_interval_ends)
        return model.order_.take(ends[:, 0]), model.order_.take(ends[:, 1])

    @document_estimator
    def score(
        self,
        X: MatrixLike,
        y: VectorLike,
        sample_weight: VectorLike | None = None,
        sample_cost: MatrixLike | None = None,
    ) -> float:
        """Return minus the mean cost of the predictions, under `priors` if set.

        Parameters
        ----------
        $X
        $y
        $sample_weight
        sample_cost : array-like or DataFrame of shape (n_samples, n_actions), default=None
            Each row's cost of each action, in place of `cost`.

        Returns
        -------
        float
            The negated mean cost, so that higher is better.
        """
        model = self.resolve_fitted()
        predicted = model.predict(X)
        if is_dask_collection(X):
            from minrisk.distributed.partitions import compute_together

            predicted, y, sample_weight = compute_together(predicted, y, sample_weight)
        evaluation = build_evaluation_set(model, y, sample_weight, X=X, sample_cost=sample_cost)
        return -float(evaluation.weights @ evaluation.get_costs(evaluation.ranks_of(predicted)))

    @if_probabilistic
    def with_cost(self, cost: CostLike) -> Self:
        """Return a fitted copy that decides under another cost. Only probabilistic models have it.

        Parameters
        ----------
        cost : str, callable, DataFrame or array-like
            Any form of the `cost` parameter.

        Returns
        -------
        estimator
            A copy that shares the fitted predictor. Any constraints and prediction sets are recalibrated.
        """
        model = copy.copy(self.resolve_fitted())
        model.cost = cost
        for name in (*OPTIONAL_COST_ATTRIBUTES, "prediction_profile_"):
            model.__dict__.pop(name, None)
        model.__dict__.update(
            describe_levels(model.levels, build_cost_table(model.effective_cost, model.levels))
        )
        model.__dict__.update(fit_policy_attributes(model))
        return model

    @if_probabilistic
    def with_priors(self, priors: Priors | None) -> Self:
        """Return a fitted copy for other class proportions. Only probabilistic models have it.

        Parameters
        ----------
        priors : dict or None
            `{label: proportion}` where the model will be used. None restores those of training.

        Returns
        -------
        estimator
            A copy that shares the fitted predictor. Any constraints and prediction sets are recalibrated.
        """
        model = copy.copy(self.resolve_fitted())
        model.priors = priors
        model.__dict__.pop("prediction_profile_", None)
        if priors is not None or model.policy.training_priors is not None:
            model.__dict__.update(get_prior_attributes(model.levels, model.policy.training_priors, priors))
        model.__dict__.update(fit_policy_attributes(model))
        return model

    @if_probabilistic
    @document_estimator
    def estimate_priors(self, X: MatrixLike, sample_weight: VectorLike | None = None) -> dict[Label, float]:
        """Estimate the class proportions of unlabeled rows, by EM. Only probabilistic models have it.

        It assumes that only the proportions have changed, and that the probabilities are calibrated.

        Parameters
        ----------
        $X
        $sample_weight

        Returns
        -------
        dict
            `{label: proportion}`, as `with_priors` takes it.
        """
        model = self.resolve_fitted()
        if model.policy.training_priors is None:
            raise UnknownTrainingPriorsError
        probabilities = model.map_scores(X, lambda scores: compute_posterior(scores)[:, model.class_ranks_])
        weights = validate_sample_weight(sample_weight, len(probabilities))
        priors = estimate_class_priors(probabilities, model.class_shares_, weights)
        return dict(zip(model.classes_.tolist(), priors.tolist(), strict=True))

    def _map_policy(self, X: MatrixLike, policy: DecisionPolicy, function: Callable[..., Array]) -> Array:
        """Return `function(scores)`, or `function(scores, cost_values)` where the cost depends on the row."""
        if not policy.costs.columns:
            return self.map_scores(X, function)
        scores = self.map_scores(X, lambda scores: scores)
        return np.ascontiguousarray(function(scores, self.read_cost_columns(X, policy.costs.columns)))

    def _map_sets(self, X: MatrixLike, function: Callable[[Array], Array]) -> Array:
        """Return `function` of the prediction sets, which are in rank order."""
        check_is_fitted(self, "set_threshold_")
        policy = self.policy
        is_ordered = self.has_ordered_levels

        def apply(scores: Array) -> Array:
            return function(
                compute_conformity(policy.compute_probabilities(scores), is_ordered) >= self.set_threshold_
            )

        return self.map_scores(X, apply)


def build_evaluation_set(
    model: CostClassifier,
    y: VectorLike,
    sample_weight: VectorLike | None = None,
    *,
    X: MatrixLike | None = None,
    sample_cost: MatrixLike | None = None,
) -> EvaluationSet:
    """Return the labeled rows under the fitted `model`'s levels, costs and priors.

    X is read only where the cost is an expression in its columns.
    """
    labels = read_labels(y)
    if not len(labels.index):
        raise ValueError("y has no rows.")
    levels = model.levels
    costs = model.policy.costs
    is_sorted_numeric = model.order is None and levels.numeric and (np.diff(model.class_ranks_) > 0).all()
    has_new_labels = not levels.rank_by_label.keys() >= set(labels.distinct.tolist())
    if has_new_labels and (is_sorted_numeric or not levels.declared):
        # A level that the training rows lacked is not in `cost_`, but a named cost covers it.
        levels = find_levels([labels, read_labels(model.order_)], None, levels.position_rule)
        costs = build_cost_table(model.effective_cost, levels)
    ranks = levels.encode(labels)
    weights = compute_evaluation_weights(levels, ranks, sample_weight, model.priors)
    row_costs = None
    if sample_cost is not None:
        row_costs = align_sample_cost(sample_cost, costs, levels, len(ranks))
    elif costs.columns:
        row_costs = costs.compute_row_costs(
            ranks, None if X is None else model.read_cost_columns(X, costs.columns)
        )
    under_priors = model.priors is not None
    return EvaluationSet(levels, costs, ranks, weights, under_priors, model.has_ordered_levels, row_costs)


def replace_fitted_attributes(estimator: BaseEstimator, attributes: FittedAttributes) -> None:
    """Replace the whole fitted state. A fit calls this last, so that a failure leaves the previous state."""
    for name in vars(estimator).keys() - attributes.keys():
        if name.endswith("_") and not name.startswith("_"):
            delattr(estimator, name)
    vars(estimator).update(attributes)


def get_level_attributes(target: Target) -> FittedAttributes:
    """Return the fitted attributes that describe the levels and their costs."""
    return describe_levels(target.levels, target.cost_table)


def fit_constrained_attributes(
    estimator: CostClassifier, attributes: FittedAttributes, validation: ValidationSet
) -> FittedAttributes:
    """Return `attributes` with the constraints and prediction sets of `estimator`, which is not changed."""
    attributes = attributes | {"validation_set_": validation}
    candidate = copy.copy(estimator)
    replace_fitted_attributes(candidate, attributes)
    return attributes | fit_policy_attributes(candidate)
