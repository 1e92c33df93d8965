"""The mean cost on labeled rows at other levels of one of a model's constraints."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from minrisk.decision.constraints import Constraint, build_constraints, fit_constraints
from minrisk.estimators.base import CostClassifier
from minrisk.runtime.arrays import FloatArray, Label, MatrixLike
from minrisk.targets.evaluation import EvaluationSet
from minrisk.targets.weights import compute_row_weights

LIMIT_COUNT = 9
# A recall of 1 depends on the single hardest row, and no confidence can guarantee it.
MAX_RECALL_LIMIT = 0.99


class ConstraintCurve(NamedTuple):
    """The mean cost at each of the increasing `limits`, which include `fitted_limit`."""

    constraint: str  # "max_rate" or "min_recall"
    label: Label
    fitted_limit: float
    limits: FloatArray
    costs: FloatArray


def list_constraints(model: CostClassifier) -> list[Constraint]:
    """Return the `max_rate` and `min_recall` constraints of a fitted model."""
    return build_constraints(
        model.constraint_settings, model.policy.costs, model.levels, model.has_ordered_levels
    )


def compute_constraint_curve(
    model: CostClassifier, X: MatrixLike, evaluation_set: EvaluationSet, constraint_index: int
) -> ConstraintCurve:
    """Refit the multipliers on `validation_set_` at other limits, and measure each policy on the rows `X`.

    The other constraints keep their limits. A limit that cannot be met is omitted.
    """
    constraints = list_constraints(model)
    constraint = constraints[constraint_index]
    scores = model.map_scores(X, lambda scores: scores)
    if len(scores) != len(evaluation_set.ranks):
        raise ValueError(f"X has {len(scores)} rows, but y has {len(evaluation_set.ranks)} labels.")
    policy = model.policy
    cost_values = model.read_cost_columns(X, policy.costs.columns) if policy.costs.columns else None
    action_indices = evaluation_set.cost_table.encode_actions(policy.costs.actions)
    cost_by_limit = {}
    for limit in _choose_limits(model, constraint, constraint_index).tolist():
        constraints[constraint_index] = replace(constraint, limit=limit)
        try:
            penalties = fit_constraints(
                policy, constraints, model.validation_set_, model.constraint_settings.confidence
            )[0]
        except ValueError:  # The limit is infeasible, or needs more rows at this confidence.
            continue
        actions = replace(policy, penalties=penalties).select_actions(scores, cost_values)
        cost_by_limit[limit] = evaluation_set.weights @ evaluation_set.get_costs(action_indices[actions])
    limits, costs = np.array(list(cost_by_limit.items())).T
    return ConstraintCurve(constraint.kind, constraint.label, constraint.limit, limits, costs)


def _choose_limits(model: CostClassifier, constraint: Constraint, constraint_index: int) -> FloatArray:
    """Return limits from the level that the policy reaches without the constraint to the strictest."""
    policy = model.policy
    validation = model.validation_set_
    penalties = policy.penalties[:constraint_index] + policy.penalties[constraint_index + 1 :]
    actions = replace(policy, penalties=penalties).select_actions(
        validation.log_probabilities, validation.get_cost_values(policy.costs.columns)
    )
    weights = compute_row_weights(validation.ranks, validation.sample_weight, policy.priors)
    free_level = constraint.measure(validation.ranks, actions, weights)
    if constraint.kind == "max_rate":
        limits = np.linspace(0, max(free_level, constraint.limit), LIMIT_COUNT)
    else:
        limits = np.linspace(min(free_level, constraint.limit), MAX_RECALL_LIMIT, LIMIT_COUNT)
    return np.union1d(limits.round(3), [constraint.limit])
