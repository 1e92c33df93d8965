"""`evaluate_hinge_objective` agrees with the definition of the losses."""

import numpy as np
import pytest
from hinge_reference import make_ordinal_data

from minrisk.solvers.hinge import evaluate_hinge_objective
from minrisk.solvers.problem import Parameters


@pytest.mark.parametrize("per_row", [False, True])
@pytest.mark.parametrize(("simplex", "unit_slopes"), [(False, False), (True, False), (True, True)])
def test_objective_equals_the_definition(simplex, unit_slopes, per_row, make_problem):
    X, labels = make_ordinal_data(37, 3, 5)
    problem = make_problem(X, labels, simplex=simplex, unit_slopes=unit_slopes, per_row=per_row, alpha=0.3)
    rng = np.random.default_rng(1)
    weights = rng.normal(size=(2, 3))
    intercepts = rng.normal(size=5)

    rows = np.arange(len(X))
    scores = X @ weights.T @ problem.basis.T + intercepts
    if simplex:
        scores -= scores[rows, labels, None]
    table_rows = rows if per_row else labels
    margins = problem.loss.margin[table_rows] + problem.loss.slope[table_rows] * scores
    losses = margins.max(axis=1) if simplex else margins.clip(0).sum(axis=1)
    penalty = (problem.alpha * np.sum(weights**2) + problem.intercept_alpha * np.sum(intercepts**2)) / 2
    expected = problem.blocks.merged.weights @ losses + penalty

    actual = evaluate_hinge_objective(problem, Parameters(weights, intercepts))
    assert actual == pytest.approx(expected, rel=1e-11)
