"""The objective and the lower bound of every linear hinge model agree with CVXPY."""

import pytest
from hinge_reference import IGNORE_EXPECTED_WARNINGS, RANDOM_PROBLEM_COUNT, assert_certified, make_random_case

pytestmark = IGNORE_EXPECTED_WARNINGS


@pytest.mark.parametrize("seed", range(RANDOM_PROBLEM_COUNT))
def test_automatic_solver(seed):
    assert_certified(make_random_case(seed))


@pytest.mark.parametrize("seed", range(1000, 1024))
@pytest.mark.parametrize("solver", ["coordinate", "newton"])
def test_single_solver(solver, seed):
    assert_certified(
        make_random_case(seed, solver=solver, alpha=0.5, tol=1e-4, standardize=True, max_iter=10**5)
    )


@pytest.mark.parametrize("seed", range(2000, 2018))
@pytest.mark.parametrize(("solver", "alpha"), [("bmrm", 0.1), ("accpm", 0)])
def test_cutting_plane_solver(solver, alpha, seed):
    case = make_random_case(seed, solver=solver, alpha=alpha, tol=1e-3, standardize=True)
    case.X = case.X[:, :3]
    assert_certified(case)
    assert case.model.result_.solver == solver


@pytest.mark.parametrize("seed", [492, 1793, 2081, 6085, 7373, 7426, 8009])
def test_separable_problem_near_the_rounding_limit(seed):
    assert_certified(make_random_case(seed))
