"""Conversion of any form of `cost` to a validated matrix `cost[true, predicted]` in rank order."""

import numpy as np

from minrisk import costs
from minrisk.runtime.arrays import Array, CostLike
from minrisk.targets.levels import Levels
from minrisk.targets.per_level import align_to_levels

NAMED_COSTS = ("absolute", "squared", "zero_one")


def resolve_cost(cost: CostLike | None, is_ordered: bool) -> CostLike:
    """Return `cost`, or the default for ordered or unordered labels in place of None."""
    if cost is not None:
        return cost
    return "absolute" if is_ordered else "zero_one"


def build_cost_matrix(cost: CostLike, levels: Levels) -> Array:
    """Return the matrix as the user gave it, including the diagonal."""
    if isinstance(cost, str):
        return _build_named_cost(cost, levels)
    if callable(cost):
        positions = levels.positions.tolist()
        cost = [[cost(true, predicted) for predicted in positions] for true in positions]
    matrix = align_to_levels(cost, levels, "cost", rows=True, columns=True).copy()
    compute_row_regret(matrix, np.arange(len(levels)), levels, "cost")
    return matrix


def compute_regret(cost: Array) -> Array:
    """Return the cost of each action in excess of the correct prediction's, for a validated matrix."""
    return cost - cost.diagonal()[:, None]


def compute_row_regret(table: Array, true_ranks: Array, levels: Levels, name: str) -> Array:
    """Validate a table of costs, and return its regret. Row i has the true level `true_ranks[i]`."""
    correct_cost = table[np.arange(len(table)), true_ranks]
    regret = table - correct_cost[:, None]
    if (regret < 0).any():
        row, column = np.argwhere(regret < 0)[0]
        true, predicted = levels.order[[true_ranks[row], column]].tolist()
        raise ValueError(
            f"In row {row} of {name}, mistaking {true!r} for {predicted!r} costs {table[row, column]:g}, "
            f"less than the correct prediction's {correct_cost[row]:g}. "
            "Rows are true labels, and entries are costs."
        )
    if len(levels) > 1 and not regret.any():
        raise ValueError(f"{name} makes every mistake free (all zero), so there is nothing to learn.")
    return regret


def _build_named_cost(name: str, levels: Levels) -> Array:
    if name not in NAMED_COSTS:
        raise ValueError(f"Unknown cost {name!r}: use one of {NAMED_COSTS}, a function or a matrix.")
    if name == "zero_one":
        return 1 - np.eye(len(levels))
    function = costs.absolute if name == "absolute" else costs.squared
    return np.asarray(function(levels.positions[:, None], levels.positions))
