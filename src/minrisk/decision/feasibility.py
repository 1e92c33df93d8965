"""The check that constraints could hold for some model, which needs only the class proportions."""

import numpy as np

from minrisk.decision.constraints import Constraint, InfeasibleConstraintsError
from minrisk.targets.target import Target

_LINPROG_INFEASIBLE = 2


def validate_feasibility(constraints: list[Constraint], target: Target) -> None:
    """Raise unless some distribution of actions for each class satisfies all the constraints."""
    if len(constraints) < 2 or all(each.kind == "min_recall" for each in constraints):
        return
    from scipy.optimize import linprog

    # Classes, or actions, that every constraint treats alike are merged, which keeps the program small.
    classes, class_indices = np.unique(
        [each.event.classes for each in constraints], axis=1, return_inverse=True
    )
    actions = np.unique([each.event.actions for each in constraints], axis=1)
    class_weights = classes * np.bincount(class_indices[target.ranks], target.weights, classes.shape[1])
    max_rates = [each.limit if each.kind == "max_rate" else 1 - each.limit for each in constraints]
    result = linprog(
        np.zeros(classes.shape[1] * actions.shape[1]),
        A_ub=(class_weights[:, :, None] * actions[:, None, :]).reshape(len(constraints), -1),
        b_ub=class_weights.sum(axis=1) * max_rates,
        A_eq=np.eye(classes.shape[1]).repeat(actions.shape[1], axis=1),
        b_eq=np.ones(classes.shape[1]),
    )
    if result.status == _LINPROG_INFEASIBLE:
        raise InfeasibleConstraintsError(constraints, depends_on_model=False)
