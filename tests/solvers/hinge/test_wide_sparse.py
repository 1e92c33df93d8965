"""Sparse problems with many columns and many classes agree with CVXPY."""

from dataclasses import replace

import numpy as np
import pytest
import scipy.sparse as sp
from hinge_reference import IGNORE_EXPECTED_WARNINGS, RANDOM_PROBLEM_COUNT, Case, assert_certified

from minrisk import CrammerSinger, PiecewiseMORD
from minrisk.solvers.hinge.coordinate.float32_solver import supports_float32_weights
from minrisk.solvers.hinge.equilibration import equilibrate_problem

pytestmark = IGNORE_EXPECTED_WARNINGS


def make_wide_case(seed, **overrides):
    rng = np.random.default_rng(seed)
    class_count = [6, 11, 17][seed % 3]
    scale = rng.choice([1e-3, 1, 100])
    X = sp.csr_array(scale * rng.normal(1, 1, (50, 100)) * (rng.random((50, 100)) < 0.08))
    ranks = rng.permutation(50) % class_count
    positions = np.arange(class_count)
    parameters = {
        "cost": abs(positions - positions[:, None]) * rng.choice([1, 30]),
        "alpha": rng.choice([1, 0.03]) * scale**2,
        "rescale": rng.choice(["margin", "slack"]),
        "standardize": False,
        "tol": rng.choice([1e-2, 1e-4]),
    }
    cuts = np.delete(positions, 2) if class_count > 6 else positions
    model = PiecewiseMORD(cuts.tolist()) if seed % 2 else CrammerSinger()
    model.set_params(**parameters | overrides)
    return Case(model, X, ranks, {"sample_weight": rng.integers(1, 4, 50).astype(float)}, ranks, positions)


@pytest.mark.parametrize("seed", range(RANDOM_PROBLEM_COUNT // 30))
def test_automatic_solver(seed):
    assert_certified(make_wide_case(seed))


def test_coordinate_solver_reaches_a_tight_tolerance():
    assert_certified(make_wide_case(0, tol=1e-9, solver="coordinate"))


@pytest.mark.parametrize(
    ("scale", "alpha", "tol", "uses_float32"),
    [(1, 0.01, 1e-4, True), (1, 0.01, 1e-7, False), (1, 1e-9, 1e-4, False), (1e25, 1e48, 1e-4, False)],
)
def test_float32_weights_are_used_only_where_accurate(scale, alpha, tol, uses_float32, make_problem):
    case = make_wide_case(0)
    X = case.X * (scale / case.X.max())
    problem, _ = equilibrate_problem(make_problem(X, case.ranks, simplex=True, projection_count=6))
    assert supports_float32_weights(replace(problem, alpha=alpha), tol) == uses_float32
