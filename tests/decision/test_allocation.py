"""The assignment of a batch under hard limits, against HiGHS."""

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.optimize import linprog

from minrisk import MultinomialLogistic
from minrisk.decision.allocation import allocate_actions


def solve_transportation_problem(costs, capacities):
    row_count, action_count = costs.shape
    by_action = sp.kron(np.ones((1, row_count)), sp.eye(action_count))
    by_row = sp.kron(sp.eye(row_count), np.ones((1, action_count)))
    return linprog(costs.ravel(), by_action, capacities, by_row, np.ones(row_count)).fun


@pytest.mark.parametrize("seed", range(60))
def test_allocation_equals_the_linear_program(seed):
    random = np.random.default_rng(seed)
    row_count, action_count = random.integers(1, 120), random.integers(2, 7)
    costs = random.normal(size=(row_count, action_count)) + random.normal(size=action_count)
    costs = costs.round() if seed % 2 else costs  # Rounding makes many ties.
    capacities = random.multinomial(row_count + seed % 3, random.dirichlet(np.ones(action_count)))
    capacities[random.random(action_count) < seed % 5 / 8] = row_count
    actions = allocate_actions(costs, capacities)
    assert (np.bincount(actions, minlength=action_count) <= capacities).all()
    expected = solve_transportation_problem(costs, capacities)
    assert costs[np.arange(row_count), actions].sum() == pytest.approx(expected, abs=1e-8)


def test_estimator_refers_the_rows_that_gain_most(loans, loan_costs):
    X, y = loans
    model = MultinomialLogistic(cost=loan_costs).fit(X, y)
    costs = model.predict_cost(X)
    gains = costs[:, [0, 2]].min(axis=1) - costs[:, 1]
    referred = np.flatnonzero(model.allocate_actions(X, max_count={"refer": 10}) == "refer")
    assert set(referred) == set(np.argsort(-gains)[:10])
    np.testing.assert_array_equal(model.allocate_actions(X, {"refer": 10**30}), model.predict(X))


@pytest.mark.parametrize(
    ("max_count", "message"),
    [
        ({"approve": 100, "refer": 0, "decline": 100}, "allows 200 rows.*X has 600"),
        ({"review": 1}, "max_count holds 'review'"),
        ({"refer": 0.1}, "must be integers"),
    ],
)
def test_invalid_limits_name_the_cause(max_count, message, loans, loan_costs):
    with pytest.raises(ValueError, match=message):
        MultinomialLogistic(cost=loan_costs).fit(*loans).allocate_actions(loans[0], max_count)
