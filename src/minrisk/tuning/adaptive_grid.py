"""A grid over a search space that grows wherever the best candidate lies on its boundary."""

from collections.abc import Callable, Iterable, Mapping
from itertools import product

import numpy as np

from minrisk.learners.search_space import GridPoint, Hyperparameters, Relative, SearchSpace, shift_point
from minrisk.runtime.arrays import FloatArray

# A new value of an outer axis is tried with the path values within this many steps of the best one.
PATH_WINDOW = 3

# Returns the absolute value of each `Relative` hyperparameter of a candidate.
type Resolver = Callable[[Hyperparameters], Mapping[str, float]]


class AdaptiveGrid:
    """Proposes batches of candidates, whose values are absolute so that every fold fits the same ones."""

    def __init__(self, space: SearchSpace, resolve: Resolver) -> None:
        self._space = space
        self._resolve = resolve
        self._path_defaults: dict[GridPoint, Mapping[str, float]] = {}  # by the outer part of a point
        self._candidate_indices: dict[GridPoint, int] = {}

    def list_initial_candidates(self) -> list[Hyperparameters]:
        """Return the first batch."""
        return self._add_points(product(*(axis.initial_indices for axis in self._space.axes)))

    def list_next_candidates(self, scores: FloatArray) -> list[Hyperparameters]:
        """Return the candidates just beyond the best one, given the scores of all so far, or none."""
        best = list(self._candidate_indices)[int(np.nanargmax(scores))]
        points = [
            point
            for dimension in range(len(best))
            for direction in (-1, 1)
            for point in self._extend_axis(best, dimension, direction, scores)
        ]
        return self._add_points(point for point in points if point not in self._candidate_indices)

    def _extend_axis(
        self, best: GridPoint, dimension: int, direction: int, scores: FloatArray
    ) -> list[GridPoint]:
        steps = range(1, self._space.axes[dimension].growth_step + 1)
        shifted = (shift_point(best, dimension, direction * step) for step in steps)
        beyond = list(filter(self._space.contains_point, shifted))
        previous_index = self._candidate_indices.get(shift_point(best, dimension, -direction))
        is_plateau = previous_index is not None and scores[previous_index] == np.nanmax(scores)
        if not beyond or beyond[0] in self._candidate_indices or is_plateau:
            return []
        if dimension == len(best) - 1:
            return beyond
        path_indices = sorted(point[-1] for point in self._candidate_indices if point[:-1] == best[:-1])
        return [(*beyond[0][:-1], index) for index in path_indices if abs(index - best[-1]) <= PATH_WINDOW]

    def _add_points(self, points: Iterable[GridPoint]) -> list[Hyperparameters]:
        candidates = []
        for point in points:
            self._candidate_indices[point] = len(self._candidate_indices)
            candidates.append(self._build_candidate(point))
        return candidates

    def _build_candidate(self, point: GridPoint) -> Hyperparameters:
        candidate = self._space.get_hyperparameters(point)
        relative = {name: value for name, value in candidate.items() if isinstance(value, Relative)}
        if point[:-1] not in self._path_defaults:
            self._path_defaults[point[:-1]] = self._resolve(
                candidate | dict.fromkeys(relative, Relative(1.0))
            )
        defaults = self._path_defaults[point[:-1]]
        return candidate | {name: value.factor * defaults[name] for name, value in relative.items()}
