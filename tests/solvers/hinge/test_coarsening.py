"""SVOR with many levels, which starts from a fit to a subset of its thresholds."""

import numpy as np
import pytest
from hinge_reference import Case, assert_certified, make_ordinal_data

from minrisk import SVOR
from minrisk.solvers.hinge.coarsening import MIN_THRESHOLDS


@pytest.mark.parametrize(
    ("alpha", "noise", "power", "has_sample_cost"),
    [(0.1, 0.5, 1, True), (1e-3, 0, 2, False), (0, 2, 1, False)],
)
def test_objective_agrees_with_cvxpy(alpha, noise, power, has_sample_cost):
    positions = np.arange(MIN_THRESHOLDS + 1)
    X, ranks = make_ordinal_data(60, 2, len(positions), noise=noise)
    cost = abs(positions - positions[:, None]) ** power
    inputs = {"sample_cost": cost[ranks] * np.linspace(1, 3, len(ranks))[:, None]} if has_sample_cost else {}
    model = SVOR(cost=cost, alpha=alpha, tol=1e-5, standardize=False)
    assert_certified(Case(model, X, ranks, inputs, ranks, positions))


def test_iteration_count_stays_low_with_hundreds_of_levels():
    model = SVOR(max_iter=25).fit(*make_ordinal_data(600, 5, 300))
    assert model.result_.status == "optimal"
