"""The linear systems and the line search of the Newton solver."""

import numpy as np
import pytest
from hinge_reference import (
    IGNORE_EXPECTED_WARNINGS,
    Case,
    assert_certified,
    make_ordinal_data,
    make_random_case,
)

from minrisk import SVOR
from minrisk.solvers.hinge.newton import linear_systems
from minrisk.solvers.hinge.newton.line_search import find_step_size

pytestmark = IGNORE_EXPECTED_WARNINGS


@pytest.mark.parametrize(
    "method",
    [linear_systems.solve_cholesky, linear_systems.solve_woodbury, linear_systems.solve_conjugate_gradients],
)
@pytest.mark.parametrize("seed", range(3000, 3012))
def test_linear_system_method_agrees_with_cvxpy(method, seed, monkeypatch):
    monkeypatch.setattr(linear_systems, "estimate_method_costs", lambda *_: {method: 0})
    assert_certified(make_random_case(seed, solver="newton", alpha=0.05, tol=1e-5, standardize=True))


@pytest.mark.parametrize("kink", [1e-6, 1e-3, 0.3])
def test_line_search_decreases_a_function_with_a_long_shallow_ascent(kink):
    step = find_step_size(lambda step: -1.0 if step < kink else 0.02, -1.0, 0.02)
    assert step > 0
    assert -min(step, kink) + 0.02 * max(step - kink, 0) < 0


@pytest.mark.parametrize("minimizer", [1e-4, 0.5, 3])
def test_line_search_finds_the_minimizer_of_a_quadratic(minimizer):
    step = find_step_size(lambda step: step - minimizer, -minimizer, 1 - minimizer)
    assert step == pytest.approx(min(minimizer, 1), rel=0.1)


@pytest.mark.parametrize("constraints", ["implicit", "explicit"])
def test_eliminated_thresholds_agree_with_cvxpy(constraints):
    positions = np.arange(linear_systems.MIN_ELIMINATED_INTERCEPTS + 2)
    X, ranks = make_ordinal_data(80, 3, len(positions))
    cost = abs(positions - positions[:, None])
    model = SVOR(constraints, cost=cost, alpha=0.01, tol=1e-5, solver="newton", standardize=False)
    assert_certified(Case(model, X, ranks, {}, ranks, positions))
