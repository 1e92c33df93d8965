"""Explicit SVOR with many pooled thresholds agrees with CVXPY, in few iterations."""

import numpy as np
import pytest
import scipy.sparse as sp
from hinge_reference import (
    IGNORE_EXPECTED_WARNINGS,
    RANDOM_PROBLEM_COUNT,
    Case,
    assert_certified,
    make_ordinal_data,
)

from minrisk import SVOR
from minrisk.solvers.hinge.interior_point import MIN_THRESHOLDS

pytestmark = IGNORE_EXPECTED_WARNINGS


@pytest.mark.parametrize("seed", range(RANDOM_PROBLEM_COUNT // 30))
def test_random_problem(seed):
    rng = np.random.default_rng(seed)
    positions = np.cumsum(rng.integers(1, 4, MIN_THRESHOLDS + 1))
    X, ranks = make_ordinal_data(100, rng.choice([1, 4]), len(positions), seed, noise=rng.choice([0.3, 3]))
    if seed % 2:
        X = sp.csr_array(X * (rng.random(X.shape) < 0.7))
    sample_weight = rng.integers(0, 4, len(ranks)).astype(float)
    sample_weight[np.unique(ranks, return_index=True)[1]] = 1.5
    model = SVOR(
        "explicit",
        cost=abs(positions - positions[:, None]) * rng.choice([0.01, 30]),
        alpha=rng.choice([1, 1e-2, 1e-5]),
        tol=rng.choice([1e-4, 1e-7]),
        penalize_intercept=seed % 3 == 0,
        standardize=False,
    )
    assert_certified(Case(model, X, positions[ranks], {"sample_weight": sample_weight}, ranks, positions))
    assert (np.diff(model.thresholds_) >= -1e-9).all()


def test_iteration_count_stays_low_with_hundreds_of_levels():
    model = SVOR("explicit", max_iter=150).fit(*make_ordinal_data(600, 5, 250))
    assert model.result_.status == "optimal"
    assert len(np.unique(model.thresholds_.round(4))) < 100
