"""The held-out predictions on which constraints and prediction sets are fitted."""

from dataclasses import dataclass

import numpy as np

from minrisk.runtime.arrays import Array, VectorLike
from minrisk.targets.labels import read_labels
from minrisk.targets.target import Target


@dataclass(frozen=True, eq=False)
class ValidationSet:
    """Out-of-fold predictions. A model stores them, so that new costs or priors can refit its constraints."""

    log_probabilities: Array  # (n_samples, n_classes), in rank order, before any priors
    ranks: Array
    sample_weight: Array
    units: Array  # the index of each row's independent unit: its group, or else the original row
    is_grouped: bool = False
    cost_columns: tuple[str, ...] = ()
    cost_values: Array | None = None  # (n_samples, n_cost_columns)

    @classmethod
    def select(
        cls,
        log_probabilities: Array,
        rows: Array,
        target: Target,
        units: Array,
        is_grouped: bool,
        cost_values: Array | None,
    ) -> ValidationSet:
        """Return the set of the held-out `rows`. `target`, `units` and `cost_values` cover all the rows."""
        values = None if cost_values is None else cost_values[rows]
        weights = target.sample_weight[rows]
        return cls(
            log_probabilities,
            target.ranks[rows],
            weights,
            units[rows],
            is_grouped,
            target.cost_table.columns,
            values,
        )

    @property
    def unit_name(self) -> str:
        return "groups" if self.is_grouped else "rows"

    def count_effective_units(self, weights: Array) -> int:
        """Return Kish's effective number of units, which is their count if their weights are equal."""
        totals = np.bincount(self.units, weights)
        return int(totals.sum() ** 2 / (totals @ totals) + 1e-6) if totals.any() else 0

    def get_cost_values(self, columns: tuple[str, ...]) -> Array | None:
        """Return the stored values of `columns`, or None if there are no columns."""
        if missing := [name for name in columns if name not in self.cost_columns]:
            raise ValueError(
                f"The new cost depends on the column {missing[0]!r}, which was not stored with the "
                "held-out rows of the constraints. Fit the model again with this cost."
            )
        if not columns or self.cost_values is None:
            return None
        return self.cost_values[:, [self.cost_columns.index(name) for name in columns]]


def encode_groups(groups: VectorLike | None, row_count: int) -> Array:
    """Return the index of each row's group. Without `groups`, each row is its own."""
    if groups is None:
        return np.arange(row_count)
    indices = read_labels(groups, "groups", allow_mixed=True).index
    if len(indices) != row_count:
        raise ValueError(f"groups has {len(indices)} entries, but y has {row_count} labels.")
    return indices
