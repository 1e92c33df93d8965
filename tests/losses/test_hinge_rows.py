"""The compiled dual operations of the hinge losses, against their optimality conditions."""

import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose

from minrisk.losses.hinge_rows import find_violating_pair, project_duals
from minrisk.runtime import simd


@numba.njit
def project_and_find_pair(simplex, duals, margins):
    project_duals(simplex, duals[0], duals.shape[1])
    return find_violating_pair(simplex, margins, duals, 0)


@pytest.mark.parametrize("count", [2, 3, 4, 5, 9])
@pytest.mark.parametrize("simplex", [False, True])
def test_projection_and_maximal_violating_pair(simplex, count):
    rng = np.random.default_rng(count)
    for _ in range(50):
        values = rng.normal(size=count)
        margins = rng.normal(size=simd.pad_length(count))
        duals = values[None].copy()
        up, down, violation = project_and_find_pair(simplex, duals, margins)

        # The projection onto a simplex subtracts one threshold from all values.
        threshold = values.max() - duals.max() if simplex else 0
        assert_allclose(duals[0], np.clip(values - threshold, 0, 1), atol=1e-14)
        if simplex:
            assert duals.sum() == pytest.approx(1)

        margins[count] = 0  # the dummy output of a box
        up_margin = margins[:count][duals[0] < 1].max(initial=-np.inf)
        down_margin = margins[:count][duals[0] > 0].min(initial=np.inf)
        expected = up_margin - down_margin if simplex else max(up_margin, -down_margin)
        assert violation == expected == margins[up] - margins[down]
