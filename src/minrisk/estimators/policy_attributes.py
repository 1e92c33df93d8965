"""Conversion between a `DecisionPolicy`, in rank order, and the fitted attributes that store it."""

from typing import Protocol

import numpy as np

from minrisk.decision.conformal import fit_set_threshold
from minrisk.decision.constraints import (
    ConstraintSettings,
    FittedConstraint,
    build_constraints,
    fit_constraints,
)
from minrisk.decision.policy import DecisionPolicy
from minrisk.runtime.arrays import Array, FittedAttributes, Priors
from minrisk.targets.cost_table import CostTable
from minrisk.targets.levels import Levels
from minrisk.targets.weights import align_training_priors

# The attributes that only some cost tables have.
OPTIONAL_COST_ATTRIBUTES = ("action_ranks_", "cost_columns_", "cost_coefficients_")


class PolicyOwner(Protocol):
    """A fitted classifier."""

    priors: Priors | None
    class_ranks_: Array
    actions_: Array
    cost_: Array
    class_shares_: Array
    priors_: Array

    @property
    def levels(self) -> Levels: ...

    @property
    def has_ordered_levels(self) -> bool: ...

    @property
    def constraint_settings(self) -> ConstraintSettings: ...


class UnknownTrainingPriorsError(ValueError):
    """Priors cannot be applied, because the class proportions in training are unknown."""

    def __str__(self) -> str:
        return (
            "The estimator was fitted elsewhere or has a class_weight, so the class proportions that its "
            "probabilities reflect are unknown. To use priors, pass "
            "training_shares={label: proportion or count}."
        )


def describe_levels(levels: Levels, costs: CostTable) -> FittedAttributes:
    """Return the attributes of the classes, the actions and their costs."""
    ranks = levels.class_ranks
    columns = ranks if costs.predicts_classes else np.arange(len(costs.actions))
    attributes: FittedAttributes = {
        "classes_": levels.order[ranks],
        "order_": levels.order,
        "class_ranks_": ranks,
        "actions_": costs.actions[columns],
        "cost_": costs.constant.take(ranks, 0).take(columns, 1),
    }
    if not costs.predicts_classes:
        attributes["action_ranks_"] = costs.action_ranks
    if costs.coefficients is not None:
        attributes["cost_columns_"] = costs.columns
        attributes["cost_coefficients_"] = costs.coefficients.take(ranks, 1).take(columns, 2)
    return attributes


def get_prior_attributes(
    levels: Levels, level_weights: Array | None, priors: Priors | None
) -> FittedAttributes:
    """Return `class_shares_` and `priors_`, from each level's training weight in rank order."""
    if level_weights is None:
        raise UnknownTrainingPriorsError
    training_priors = level_weights / level_weights.sum()
    by_rank = training_priors if priors is None else align_training_priors(priors, levels, training_priors)
    return {"class_shares_": training_priors[levels.class_ranks], "priors_": by_rank[levels.class_ranks]}


def get_action_indices(model: PolicyOwner) -> Array:
    """Return the policy's index of each of `actions_`."""
    return np.arange(len(model.actions_)) if "action_ranks_" in vars(model) else model.class_ranks_


def build_policy(model: PolicyOwner) -> DecisionPolicy:
    """Return the policy that the fitted attributes of `model` describe."""
    fitted = vars(model)
    rows = model.class_ranks_.argsort()
    columns = get_action_indices(model).argsort()
    coefficients = fitted.get("cost_coefficients_")
    costs = CostTable(
        model.actions_[columns],
        fitted.get("action_ranks_", np.arange(len(columns))),
        model.cost_.take(rows, 0).take(columns, 1),
        fitted.get("cost_columns_", ()),
        None if coefficients is None else coefficients.take(rows, 1).take(columns, 2),
    )
    penalties = fitted.get("penalties_", ())
    if "class_shares_" not in fitted:
        return DecisionPolicy(costs, penalties=penalties)
    has_priors = model.priors is not None or not np.array_equal(model.priors_, model.class_shares_)
    priors = model.priors_[rows] if has_priors else None
    return DecisionPolicy(costs, model.class_shares_[rows], priors, penalties)


def fit_policy_attributes(model: PolicyOwner) -> FittedAttributes:
    """Return the attributes of the constraints and prediction sets, fitted on `model.validation_set_`."""
    validation = vars(model).get("validation_set_")
    if validation is None:
        return {}
    settings = model.constraint_settings
    policy = build_policy(model)
    is_ordered = model.has_ordered_levels
    attributes: FittedAttributes = {}
    if constraints := build_constraints(settings, policy.costs, model.levels, is_ordered):
        import pandas as pd

        attributes["penalties_"], reports = fit_constraints(
            policy, constraints, validation, settings.confidence
        )
        attributes["constraints_"] = pd.DataFrame(reports, columns=FittedConstraint._fields)
    if settings.coverage is not None:
        attributes["set_threshold_"] = fit_set_threshold(policy, validation, settings.coverage, is_ordered)
    return attributes
