"""Attribution of a model's mean regret to kinds of error and to true levels."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from minrisk.report.assessment import Assessment
from minrisk.runtime.arrays import FloatArray, IndexArray, Label

MAX_LISTED_CELLS = 6
MAX_LEVEL_GROUPS = 12
LEVEL_BAND_COUNT = 10


class ConfusionCell(NamedTuple):
    """One pair of a true label and a prediction."""

    true_label: Label
    predicted_label: Label
    frequency: float  # the weighted proportion of all rows
    regret: float  # the mean of such rows
    regret_proportion: float  # of the mean regret


class DistanceBand(NamedTuple):
    """The predictions that are too low or too high by `min_distance` to `max_distance` ranks."""

    direction: Literal["low", "high"]
    min_distance: int
    max_distance: int | None  # None is unbounded
    frequency: float
    regret_proportion: float


class LevelGroup(NamedTuple):
    """The rows whose true label is one of `labels`."""

    labels: list[Label]
    frequency: float
    regret_proportion: float


@dataclass(frozen=True, eq=False)
class CostBreakdown:
    """The composition of the mean regret. Matrices are indexed `[true, predicted]`, lowest level first."""

    labels: list[Label]
    actions: list[Label]
    best_actions: IndexArray  # the index of each true level's action of least mean cost
    frequencies: FloatArray
    regrets: FloatArray
    regret_proportions: FloatArray  # sum to 1
    oracle_cost: float  # the mean cost if every row got its action of least cost
    is_banded: bool  # whether the levels are ordered, and too many to list individually

    def find_costliest_cells(self) -> list[ConfusionCell]:
        """Return the cells that contribute most to the mean regret, in descending order."""
        cell_count = min(MAX_LISTED_CELLS, np.count_nonzero(self.regret_proportions))
        flat_indices = np.argsort(-self.regret_proportions, axis=None, kind="stable")[:cell_count]
        return [
            ConfusionCell(
                self.labels[true],
                self.actions[predicted],
                self.frequencies[true, predicted],
                self.regrets[true, predicted],
                self.regret_proportions[true, predicted],
            )
            for true, predicted in zip(*np.unravel_index(flat_indices, self.regrets.shape), strict=True)
        ]

    def group_by_distance(self) -> list[DistanceBand]:
        """Return the errors by signed rank distance, split at the terciles of the regret, lowest first."""
        level_count = len(self.labels)
        ranks = np.arange(level_count)
        signed_distances = ranks - ranks[:, None]
        regret_by_distance = np.bincount(np.abs(signed_distances).ravel(), self.regret_proportions.ravel())
        terciles = np.unique(np.searchsorted(regret_by_distance.cumsum(), [1 / 3, 2 / 3])).tolist()
        limits = list(zip([0, *terciles], [*terciles, level_count], strict=True))

        def build_bands(direction: Literal["low", "high"], distances: IndexArray) -> list[DistanceBand]:
            bands = []
            for lower, upper in limits:
                cells = (lower < distances) & (distances <= upper)
                if frequency := float(self.frequencies[cells].sum()):
                    max_distance = None if upper == level_count else upper
                    proportion = float(self.regret_proportions[cells].sum())
                    bands.append(DistanceBand(direction, lower + 1, max_distance, frequency, proportion))
            return bands

        return build_bands("low", -signed_distances)[::-1] + build_bands("high", signed_distances)

    def group_by_true_level(self) -> list[LevelGroup]:
        """Return at most `MAX_LEVEL_GROUPS` groups that partition the true levels."""
        return [
            LevelGroup(
                [self.labels[rank] for rank in ranks],
                float(self.frequencies[ranks].sum()),
                float(self.regret_proportions[ranks].sum()),
            )
            for ranks in self._partition_ranks()
        ]

    def _partition_ranks(self) -> list[IndexArray]:
        """Return bands of adjacent ranks, or single ranks with those of least regret merged if necessary."""
        ranks = np.arange(len(self.labels))
        if self.is_banded:
            return np.array_split(ranks, LEVEL_BAND_COUNT)
        if len(ranks) > MAX_LEVEL_GROUPS:
            ranks = np.argsort(-self.regret_proportions.sum(axis=1), kind="stable")
        return np.split(ranks, range(1, min(len(ranks), MAX_LEVEL_GROUPS)))


def compute_cost_breakdown(assessment: Assessment) -> CostBreakdown | None:
    """Return the composition of the mean regret, or None if that is zero."""
    evaluation_set = assessment.evaluation_set
    frequencies = assessment.joint_distribution
    class_costs = evaluation_set.cost
    if evaluation_set.row_costs is None:
        oracle_costs = class_costs.min(axis=1)[evaluation_set.ranks]
    else:
        oracle_costs = evaluation_set.row_costs.min(axis=1)
    row_regrets = evaluation_set.get_costs(assessment.action_indices) - oracle_costs
    cells = np.ravel_multi_index((evaluation_set.ranks, assessment.action_indices), frequencies.shape)
    contributions = np.bincount(cells, evaluation_set.weights * row_regrets, frequencies.size)
    contributions = contributions.reshape(frequencies.shape)
    if not contributions.any():
        return None
    is_ordinal = evaluation_set.ordered and evaluation_set.cost_table.predicts_classes
    return CostBreakdown(
        labels=evaluation_set.levels.order.tolist(),
        actions=assessment.actions,
        best_actions=class_costs.argmin(axis=1),
        frequencies=frequencies,
        regrets=contributions / np.where(frequencies > 0, frequencies, 1),
        regret_proportions=contributions / contributions.sum(),
        oracle_cost=float(evaluation_set.weights @ oracle_costs),
        is_banded=is_ordinal and len(evaluation_set.levels) > MAX_LEVEL_GROUPS,
    )
