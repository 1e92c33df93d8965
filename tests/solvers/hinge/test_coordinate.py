"""The row-wise and the batched coordinate solvers."""

import numpy as np
import pytest
import scipy.sparse as sp
from hinge_reference import (
    IGNORE_EXPECTED_WARNINGS,
    RANDOM_PROBLEM_COUNT,
    assert_certified,
    make_ordinal_data,
    make_random_case,
)
from numpy.testing import assert_allclose, assert_array_equal

from minrisk.solvers.hinge.block import HingeBlock
from minrisk.solvers.hinge.coordinate import batch_solver, solve
from minrisk.solvers.hinge.coordinate.active_set import shuffle_rows
from minrisk.solvers.hinge.coordinate.batch_solver import RowBatchSolver
from minrisk.solvers.hinge.coordinate.solver import DualCoordinateSolver
from minrisk.solvers.hinge.equilibration import equilibrate_problem

pytestmark = IGNORE_EXPECTED_WARNINGS


@pytest.mark.parametrize("seed", range(RANDOM_PROBLEM_COUNT // 6))
def test_batch_solver_agrees_with_cvxpy(seed, monkeypatch):
    solvers = []

    def make_solver(*arguments):
        solvers.append(RowBatchSolver(*arguments))
        return solvers[-1]

    monkeypatch.setattr(batch_solver, "MIN_ROWS_PER_COLUMN", 1e-3)
    monkeypatch.setattr(solve, "RowBatchSolver", make_solver)
    model_name = ["MORD", "PiecewiseMORD", "CrammerSinger", "SVOR", "BasisClassifier"][seed % 5]
    case = make_random_case(seed, model_name)
    case.X = case.X.toarray() if sp.issparse(case.X) else case.X
    assert_certified(case)
    has_single_output = model_name == "SVOR" and len(case.positions) == 2
    assert solvers or has_single_output


@pytest.mark.parametrize(("column_count", "class_count"), [(1, 3), (7, 4), (8, 8), (9, 9), (21, 13)])
@pytest.mark.parametrize(("simplex", "unit_slopes"), [(False, False), (True, False), (True, True)])
@pytest.mark.parametrize("solver_class", [DualCoordinateSolver, RowBatchSolver])
def test_incremental_state_equals_its_definition(
    solver_class, simplex, unit_slopes, column_count, class_count, make_problem
):
    X, labels = make_ordinal_data(203, column_count, class_count)
    correlated = X + 2 * X[:, :1]  # Simultaneous updates of correlated rows overshoot.
    problem, _ = equilibrate_problem(
        make_problem(
            correlated, labels, simplex=simplex, unit_slopes=unit_slopes, projection_count=class_count
        )
    )
    solver = solver_class(problem, None, seed=0)
    for _ in range(5):
        evaluation = solver.run_outer_iteration(1e-3, max_passes=4)
        solver.balance_residuals(evaluation.loss_gap, solver.compute_gradient())

    iterate = solver.make_iterate()
    expected_gradient = solver.blocks.sum(HingeBlock.compute_minorant).gradient
    assert np.abs(iterate.point.weights).max() > 1e-3
    assert_allclose(iterate.loss_gradient.weights, expected_gradient.weights, atol=1e-11)
    assert_allclose(iterate.loss_gradient.intercepts, expected_gradient.intercepts, atol=1e-11)
    assert_allclose(evaluation, solver.blocks.sum(HingeBlock.evaluate_at_point, iterate.point), atol=1e-11)
    assert iterate.duals.min() >= 0
    assert iterate.duals.max() <= 1 + 1e-14
    if simplex:
        assert_allclose(iterate.duals.sum(axis=1), 1)


def test_shuffle_is_uniform():
    counts = np.zeros((4, 4))
    random_state = np.uint64(0)
    for _ in range(4000):
        rows = np.arange(4)
        random_state = np.uint64(shuffle_rows(rows, 4, random_state))
        assert_array_equal(np.sort(rows), np.arange(4))
        counts[rows, np.arange(4)] += 1
    assert_allclose(counts, 1000, rtol=0.12)
