"""Interval-censored labels, such as "at least 3"."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from minrisk.runtime.arrays import Array
from minrisk.runtime.messages import format_values
from minrisk.targets.errors import RowError
from minrisk.targets.target import Target


@dataclass(frozen=True, eq=False)
class IntervalTarget(Target):
    """Each row's level is from `ranks` to `upper_ranks`. A code names one of the distinct ranges."""

    upper_ranks: Array

    def __post_init__(self) -> None:
        if len(self.upper_ranks) != len(self.ranks):
            raise ValueError(f"y_upper has {len(self.upper_ranks)} labels, but y has {len(self.ranks)}.")
        is_reversed = self.upper_ranks < self.ranks
        if is_reversed.any():
            row = int(is_reversed.argmax())
            low, high = self.levels.order[[self.ranks[row], self.upper_ranks[row]]].tolist()
            raise RowError("y_upper must not be below y, but row ", row, f" runs from {low!r} to {high!r}.")
        if self.cells.shape[1] < 2:
            common = self.levels.order[self.cells[0, 0] : self.cells[1, 0] + 1]
            raise ValueError(
                f"Every range from y to y_upper holds {format_values(common)}: there is nothing to learn."
            )

    @cached_property
    def ranges(self) -> Array:
        """The lowest and the highest rank of each range that has weight: (2, codes)."""
        return np.array(
            np.divmod(np.flatnonzero(np.bincount(self._compute_range_keys(), self.weights)), len(self.levels))
        )

    @cached_property
    def cells(self) -> Array:
        """Turnbull's innermost intervals, the only ones that can have probability: (2, cells).

        Each extends from a range's start to the next end, with no other start between them.
        """
        starts, ends = map(np.unique, self.ranges)
        next_ends = ends[np.searchsorted(ends, starts)]
        innermost = np.append(starts[1:] > next_ends[:-1], True)
        return np.array([starts[innermost], next_ends[innermost]])

    @cached_property
    def codes(self) -> Array:
        code_by_key = np.zeros(len(self.levels) ** 2, dtype=np.int32)
        code_by_key[self.ranges[0] * len(self.levels) + self.ranges[1]] = np.arange(self.ranges.shape[1])
        return code_by_key[self._compute_range_keys()]

    def _compute_range_keys(self) -> Array:
        return self.ranks * len(self.levels) + self.upper_ranks


def get_cells_and_ranges(target: Target) -> tuple[Array, tuple[Array, Array]]:
    """Return each cell's lowest and highest rank, and each code's first and last cell."""
    if not isinstance(target, IntervalTarget):
        codes = np.arange(len(target.present))
        return np.array([target.present, target.present]), (codes, codes)
    first_cells = np.searchsorted(target.cells[0], target.ranges[0])
    last_cells = np.searchsorted(target.cells[1], target.ranges[1], side="right") - 1
    return target.cells, (np.asarray(first_cells), np.asarray(last_cells))
