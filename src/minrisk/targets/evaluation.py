"""Labeled rows on which a model's predictions are scored."""

from typing import NamedTuple

import numpy as np

from minrisk.runtime.arrays import Array, MatrixLike, VectorLike
from minrisk.targets.cost_table import CostTable, average_costs_by_level
from minrisk.targets.levels import Levels
from minrisk.targets.per_level import align_to_levels


class EvaluationSet(NamedTuple):
    """The true labels and weights of some rows, with a model's costs. Per-level arrays are in rank order."""

    levels: Levels
    cost_table: CostTable
    ranks: Array
    weights: Array  # under the priors, with a sum of 1
    under_priors: bool
    ordered: bool
    row_costs: Array | None = None  # (n_samples, n_actions), where the cost depends on the row

    @property
    def cost(self) -> Array:
        """The matrix `[true, action]`. Where the cost depends on the row, each class's weighted mean."""
        if self.row_costs is None:
            return self.cost_table.constant
        return average_costs_by_level(self.row_costs, self.ranks, self.weights, len(self.levels))

    def ranks_of(self, predicted: VectorLike) -> Array:
        """Return the index of each row's action, which is its rank if the actions are the classes."""
        actions = self.cost_table.encode_actions(predicted)
        if len(actions) != len(self.ranks):
            raise ValueError(f"There are {len(self.ranks)} true labels and {len(actions)} predictions.")
        return actions

    def get_costs(self, actions: Array) -> Array:
        """Return the cost of each row under the action with the given index."""
        if self.row_costs is None:
            return self.cost_table.constant[self.ranks, actions]
        return self.row_costs[np.arange(len(self.ranks)), actions]

    def table(self, predicted: VectorLike, power: int = 1) -> Array:
        """Return the sum of the row weights, each raised to `power`, in each cell `[true, action]`."""
        shape = self.cost_table.constant.shape
        cells = self.ranks * shape[1] + self.ranks_of(predicted)
        return np.bincount(cells, self.weights**power, shape[0] * shape[1]).reshape(shape)


def align_sample_cost(sample_cost: MatrixLike, table: CostTable, levels: Levels, row_count: int) -> Array:
    """Return a user's cost of each action for each row, in the order of `table.actions`."""
    actions = levels if table.predicts_classes else Levels(table.actions, declared=True)
    costs = align_to_levels(sample_cost, actions, "sample_cost", columns=True)
    if len(costs) != row_count:
        raise ValueError(f"sample_cost has {len(costs)} rows, but y has {row_count} labels.")
    return costs
