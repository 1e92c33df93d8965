"""The validated training labels, with their weights, priors and costs."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from minrisk.runtime.arrays import Array, CostLike, LabelOrder, MatrixLike, Priors, VectorLike
from minrisk.runtime.messages import format_values
from minrisk.targets.cost_columns import read_cost_columns
from minrisk.targets.cost_table import CostTable, average_costs_by_level, build_cost_table
from minrisk.targets.errors import ContinuousLabelsError
from minrisk.targets.evaluation import align_sample_cost
from minrisk.targets.labels import read_labels
from minrisk.targets.levels import Levels, find_levels
from minrisk.targets.weights import (
    align_training_priors,
    compute_row_weights,
    count_observations,
    validate_sample_weight,
)


@dataclass(frozen=True, eq=False)
class Target:
    """The training labels. Per-level arrays cover all the levels, in rank order."""

    levels: Levels
    ranks: Array  # of each row's level
    sample_weight: Array  # as given
    priors: Array | None
    cost_table: CostTable
    observation_count: float  # see `count_observations`
    # Each row's cost of each action, from `sample_cost` or a cost expression.
    row_costs: Array | None = field(default=None, kw_only=True)

    @cached_property
    def cost(self) -> Array:
        """The matrix `[true, action]`, with its diagonal. For expressions, each class's weighted mean."""
        if self.cost_table.columns and self.row_costs is not None:
            return average_costs_by_level(self.row_costs, self.ranks, self.sample_weight, len(self.levels))
        return self.cost_table.compute_row_costs(np.arange(len(self.levels)), None)

    @cached_property
    def weights(self) -> Array:
        """The row weights under the priors, which sum to 1."""
        return compute_row_weights(self.ranks, self.sample_weight, self.priors)

    @cached_property
    def frequency_weights(self) -> Array:
        """`sample_weight`, scaled to sum to `observation_count`."""
        return self.sample_weight * (self.observation_count / self.sample_weight.sum())

    @cached_property
    def present(self) -> Array:
        """The ranks of the levels that have training weight. Only they enter the optimization."""
        return np.bincount(self.ranks, self.weights).nonzero()[0]

    @cached_property
    def codes(self) -> Array:
        """Each row's index in `present`. A row of an absent level has zero weight and the code 0."""
        if len(self.present) == len(self.levels):
            return self.ranks
        code_by_rank = np.zeros(len(self.levels), dtype=np.int32)
        code_by_rank[self.present] = np.arange(len(self.present))
        return code_by_rank[self.ranks]


def read_target(
    y: VectorLike,
    sample_weight: VectorLike | None,
    *,
    order: LabelOrder | None,
    positions: str,
    cost: CostLike,
    priors: Priors | None,
    ordered_model: str = "",
    weight_type: str | None = None,
    known_labels: VectorLike | None = None,
) -> Target:
    """Validate the labels, weights, priors and cost.

    `ordered_model` names a model that requires an order. `known_labels` are levels even if `y` lacks them.
    """
    labels = read_labels(y)
    if order is None and labels.declared_order is None:
        _validate_discrete(labels.distinct)
    columns = [labels] if known_labels is None else [labels, read_labels(known_labels)]
    levels = find_levels(columns, order, positions)
    if ordered_model:
        levels.require_order(f"{ordered_model} needs")
    ranks = levels.encode(labels)
    weights = validate_sample_weight(sample_weight, len(ranks))
    level_weight = np.bincount(ranks, weights, len(levels))
    aligned_priors = None if priors is None else align_training_priors(priors, levels, level_weight)
    has_weight = (level_weight if aligned_priors is None else aligned_priors) > 0
    if np.count_nonzero(has_weight) < 2:
        raise ValueError(
            f"Only one class has any weight, {format_values(levels.order[has_weight])}: "
            "a classifier needs two."
        )
    observation_count = len(ranks) if sample_weight is None else count_observations(weights, weight_type)
    return Target(levels, ranks, weights, aligned_priors, build_cost_table(cost, levels), observation_count)


def attach_row_costs(target: Target, X: MatrixLike, sample_cost: MatrixLike | None = None) -> Target:
    """Return `target` with the `row_costs` that `sample_cost` or a cost expression on X gives, if any."""
    table = target.cost_table
    if sample_cost is not None:
        return replace(
            target, row_costs=align_sample_cost(sample_cost, table, target.levels, len(target.ranks))
        )
    if table.columns:
        return replace(
            target, row_costs=table.compute_row_costs(target.ranks, read_cost_columns(X, table.columns))
        )
    return target


def _validate_discrete(labels: Array) -> None:
    if labels.dtype.kind == "f" and (fractional := labels[labels != np.round(labels)]).size:
        raise ContinuousLabelsError(
            f"Unknown label type: continuous. y holds {format_values(fractional, 3)}. If these are levels, "
            "such as half stars, list them in order=. If y is a measurement, bin it into levels first.",
            fractional.tolist(),
        )
