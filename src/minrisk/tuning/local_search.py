"""Hill climbing over the outer axes of a search space, with a line search along its path at each point."""

import math
from collections.abc import Generator
from typing import NamedTuple

from minrisk.learners.search_space import GridPoint, SearchSpace, shift_point

# A smaller relative decrease of the loss does not count as an improvement.
MIN_RELATIVE_IMPROVEMENT = 3e-4

# Yields a candidate, and must then be sent its validation loss.
type CandidateGenerator[Result] = Generator[GridPoint, float, Result]


class PathOptimum(NamedTuple):
    path_index: int
    loss: float


def run_local_search(space: SearchSpace, start: GridPoint | None = None) -> CandidateGenerator[None]:
    """Propose candidates until no neighbor of the best point improves on it.

    `start` is the optimum on fewer samples, so its more flexible neighbors are tried first.
    """
    rule = space.path_rule
    best_point = start[:-1] if start else tuple(axis.start_index for axis in space.outer_axes)
    start_index = start[-1] if start and rule.resumes_at_optimum else rule.start_index
    best = yield from _search_path(space, best_point, start_index)
    is_underfitted = rule.underfitting_index is not None and best.path_index >= rule.underfitting_index
    visited = {best_point}
    while neighbors := [point for point in _list_neighbors(space, best_point) if point not in visited]:
        point = neighbors[-1] if is_underfitted or start else neighbors[0]
        visited.add(point)
        start_index = best.path_index if rule.resumes_at_optimum else rule.start_index
        optimum = yield from _search_path(space, point, start_index)
        if _is_improvement(optimum.loss, best.loss):
            best_point = point
            best = optimum


def _search_path(
    space: SearchSpace, outer_point: GridPoint, start_index: int
) -> CandidateGenerator[PathOptimum]:
    """Advance along the path while the loss improves, and in reverse if `start_index` was the best."""
    best = PathOptimum(start_index, math.inf)
    for indices in (range(start_index, len(space.path_axis.values)), range(start_index - 1, -1, -1)):
        for index in indices:
            if abs(index - best.path_index) > space.path_rule.count_allowed_steps(best.path_index):
                break
            loss = yield (*outer_point, index)
            if _is_improvement(loss, best.loss):
                best = PathOptimum(index, loss)
        if best.path_index != start_index:
            break
    return best


def _list_neighbors(space: SearchSpace, point: GridPoint) -> list[GridPoint]:
    """Return the adjacent points, with the less flexible ones first."""
    shifted = (shift_point(point, dimension, offset) for offset in (-1, 1) for dimension in range(len(point)))
    return [neighbor for neighbor in shifted if space.contains_point(neighbor)]


def _is_improvement(loss: float, best_loss: float) -> bool:
    return loss < best_loss * (1 - MIN_RELATIVE_IMPROVEMENT)
