"""The default tolerances of the hinge formulations, and the regret tables that define their losses."""

import numpy as np

from minrisk.estimators.training import TrainingData
from minrisk.losses.hinge import Regret
from minrisk.runtime.arrays import Array
from minrisk.runtime.messages import format_values
from minrisk.targets.cost_matrix import compute_regret, compute_row_regret
from minrisk.targets.cost_table import average_costs_by_level
from minrisk.targets.target import Target

# At these tolerances, fits from different seeds agree on 99.5% of their predictions. An ordinal model has
# K - 1 decision boundaries that pass through dense regions, so it needs the tighter one.
HINGE_TOL = 1e-4
ORDINAL_HINGE_TOL = 3e-5


def build_training_regret(training: TrainingData) -> Regret:
    """Return the cost of each prediction in excess of the correct one's, for the present levels.

    Where the actions are not the classes, the table has a column for each action, and the correct
    prediction is the action of minimum cost.
    """
    target = training.target
    present = target.present
    per_row = target.row_costs is not None
    costs = target.cost[present] if target.row_costs is None else target.row_costs
    if not target.cost_table.predicts_classes:
        table = costs - costs.min(axis=1, keepdims=True)
    elif per_row:
        name = "cost" if training.sample_cost is None else "sample_cost"
        table = compute_row_regret(costs, target.ranks, target.levels, name)[:, present]
    else:
        table = compute_regret(costs.take(present, 1))
    regret = Regret(table, target.codes if per_row else np.arange(len(present)), per_row)
    if not compute_mean_regret(regret, target):
        labels = format_values(target.levels.order[present])
        raise ValueError(f"Every mistake among {labels} is free, so there is nothing to learn.")
    return regret


def get_prediction_labels(target: Target) -> Array:
    """Return the label of each column of the training regret."""
    table = target.cost_table
    return table.actions[target.present] if table.predicts_classes else table.actions


def compute_class_regret(regret: Regret, target: Target) -> Array:
    """Return the weighted mean regret `[true, predicted]`, which has a row for each present level."""
    if not regret.per_row:
        return regret.table
    return average_costs_by_level(regret.table, regret.truth, target.weights, len(target.present))


def compute_mean_regret(regret: Regret, target: Target) -> float:
    """Return the mean regret of an error, with every true level weighted equally."""
    return average_error_entries(compute_class_regret(regret, target))


def average_error_entries(table: Array) -> float:
    """Return the mean entry of `table`, excluding the zero that each row has for its correct prediction."""
    row_count, column_count = table.shape
    return float(table.sum()) / (row_count * (column_count - 1))
