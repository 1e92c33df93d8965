"""The hyperparameter values that a search may try for a learner."""

import math
from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Real

type Hyperparameters = Mapping[str, object]
# An index into the values of each axis of a search space.
type GridPoint = tuple[int, ...]


@dataclass(frozen=True)
class Relative:
    """A multiple of the default that an estimator derives from its training data, such as `alpha="auto"`."""

    factor: float


@dataclass(frozen=True)
class Axis:
    """The values of one hyperparameter, ordered from the least to the most flexible model."""

    name: str
    values: Sequence[object]
    initial_indices: range  # of a grid search. A local search starts at the middle one.
    growth_step: int = 1  # the number of values that a grid search adds at a boundary

    @property
    def start_index(self) -> int:
        return self.initial_indices[(len(self.initial_indices) - 1) // 2]


@dataclass(frozen=True)
class PathRule:
    """How a local search traverses the path axis."""

    start_index: int = 0
    # The search stops this many values past the best one, or this fraction of the best index if greater.
    max_stalled_steps: int = 1
    max_stalled_fraction: float = 0.0
    # Whether a path starts at the optimum of the best previous path, rather than at `start_index`.
    resumes_at_optimum: bool = False
    # An optimum at or above this index indicates underfitting, so more flexible neighbors are tried first.
    underfitting_index: int | None = None

    def count_allowed_steps(self, best_index: int) -> int:
        """Return how many values past `best_index` are tried before the path ends."""
        return max(self.max_stalled_steps, math.ceil(self.max_stalled_fraction * (best_index + 1)))


@dataclass(frozen=True)
class SearchSpace:
    """A grid whose last dimension is `path_axis`, along which a warm start makes each fit cheap."""

    outer_axes: tuple[Axis, ...]
    path_axis: Axis
    path_rule: PathRule = field(default_factory=PathRule)
    # Cheaper settings that a timed search applies to its folds, but not to the final fit.
    fold_overrides: Hyperparameters = field(default_factory=dict)

    @property
    def axes(self) -> tuple[Axis, ...]:
        return (*self.outer_axes, self.path_axis)

    def get_hyperparameters(self, point: GridPoint) -> dict[str, object]:
        """Return the value of each axis at `point`."""
        return {axis.name: axis.values[index] for axis, index in zip(self.axes, point, strict=True)}

    def contains_point(self, point: GridPoint) -> bool:
        """Return whether every index is in range. `point` may omit the path axis."""
        return all(0 <= index < len(axis.values) for axis, index in zip(self.axes, point, strict=False))


def shift_point(point: GridPoint, dimension: int, offset: int) -> GridPoint:
    """Return `point` with `offset` added to its index in `dimension`."""
    return (*point[:dimension], point[dimension] + offset, *point[dimension + 1 :])


def make_candidate_key(hyperparameters: Hyperparameters, ignored_names: Collection[str]) -> Hashable:
    """Return a key that is equal for candidates that differ only in `ignored_names`.

    Values other than scalars, such as arrays and estimators, are compared by identity.
    """
    return frozenset(
        (name, value if isinstance(value, str | float | Relative | Real | None) else (id(value),))
        for name, value in hyperparameters.items()
        if name not in ignored_names
    )
