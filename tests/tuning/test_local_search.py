from contextlib import suppress

import numpy as np
import pytest

from minrisk.learners.search_space import Axis, PathRule, SearchSpace
from minrisk.tuning.local_search import run_local_search


@pytest.mark.parametrize("seed", range(10))
def test_finds_the_minimum_of_a_separable_convex_loss_without_repeats(seed):
    optimum = tuple(np.random.default_rng(seed).integers(0, [5, 5, 20]).tolist())
    outer_axes = (Axis("a", range(5), range(2, 3)), Axis("b", range(5), range(1)))
    rule = PathRule(start_index=10, resumes_at_optimum=True)
    candidates = run_local_search(SearchSpace(outer_axes, Axis("c", range(20), range(1)), rule))
    visited = []
    loss = None
    with suppress(StopIteration):
        while True:
            visited.append(candidates.send(loss))
            loss = 1 + np.square(np.subtract(visited[-1], optimum)).sum()
    assert optimum in visited
    assert len(set(visited)) == len(visited) < 80
