"""Rate and recall constraints, against linear programs and in simulation."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from scipy.optimize import linprog
from scipy.stats import binom
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeClassifier

import minrisk
from minrisk import MinimumCost, MultinomialLogistic

COST = pd.DataFrame([[0, 1, 2, 0.3], [1, 0, 1, 0.3], [2, 1, 0, 0.3]], columns=[0, 1, 2, "refer"])


def solve_linear_program(costs, usages, limits):
    """Return the minimum mean cost of a randomized policy with mean(usage * policy) <= limit."""
    row_count, action_count = costs.shape
    one_action = sp.kron(sp.eye(row_count), np.ones(action_count))
    usage_rows = [usage.ravel() / row_count for usage in usages]
    return linprog(costs.ravel() / row_count, usage_rows, limits, one_action, np.ones(row_count)).fun


def get_action_indices(model, X):
    return np.array([model.actions_.tolist().index(action) for action in model.predict(X)])


@pytest.fixture
def frozen(draw_levels):
    return FrozenEstimator(MultinomialLogistic().fit(*draw_levels(2000, 100)))


@pytest.mark.parametrize(
    "max_rate", [{"refer": 0.1}, {"refer": 0.2, 1: 0.1}, {0: 0.25, 1: 0.3, 2: 0.25, "refer": 0.25}]
)
@pytest.mark.parametrize("seed", range(3))
def test_max_rate_equals_the_linear_program(max_rate, seed, frozen, draw_levels):
    X, y = draw_levels(1000, seed)
    model = MinimumCost(frozen, COST, max_rate=max_rate).fit(X, y)
    costs, actions = model.predict_cost(X), get_action_indices(model, X)
    usages = [np.tile(COST.columns == action, (len(X), 1)) for action in max_rate]
    optimum = solve_linear_program(costs, usages, list(max_rate.values()))
    mean_cost = costs[np.arange(len(X)), actions].mean()
    assert optimum - 1e-9 <= mean_cost <= optimum + len(max_rate) * 2 / len(X)
    rates = [np.mean(model.predict(X) == action) for action in max_rate]
    np.testing.assert_allclose(model.constraints_["achieved"], rates)
    assert (model.constraints_["achieved"] <= model.constraints_["limit"] + 1e-9).all()
    if len(max_rate) == 1:
        assert model.constraints_["added_cost"].item() == pytest.approx(mean_cost - costs.min(axis=1).mean())


@pytest.mark.parametrize("seed", range(3))
def test_recall_and_rate_together_equal_the_linear_program(seed, frozen, draw_levels):
    X, y = draw_levels(1000, seed)
    model = MinimumCost(frozen, COST, max_rate={"refer": 0.1}, min_recall={2: 0.9}).fit(X, y)
    costs, actions = model.predict_cost(X), get_action_indices(model, X)
    assert 0.9 <= np.mean(actions[y == 2] == 2) < 0.9 + 2 / np.sum(y == 2)
    assert np.mean(actions == 3) <= 0.1
    misses = np.outer(model.predict_proba(X)[:, 2], COST.columns != 2)
    usages = [np.tile(COST.columns == "refer", (len(X), 1)), misses]
    optimum = solve_linear_program(costs, usages, [0.1, misses[np.arange(len(X)), actions].mean()])
    assert costs[np.arange(len(X)), actions].mean() == pytest.approx(optimum, abs=4 / len(X))


def test_ordered_recall_counts_higher_levels(draw_levels):
    X, y = draw_levels(3000, 0, level_count=4)
    model = MinimumCost(MultinomialLogistic(), "absolute", min_recall={2: 0.95}).fit(X, y)
    X, y = draw_levels(20_000, 1, level_count=4)
    predicted = model.predict(X)
    assert np.mean(predicted[y >= 2] >= 2) == pytest.approx(0.95, abs=0.015)
    assert (predicted == 3).any()
    np.testing.assert_array_equal(model.decision_function(X).argmax(axis=1), predicted)
    np.testing.assert_array_equal([model.predict(row[None])[0] for row in X[:20]], predicted[:20])


def test_rate_is_under_the_priors(frozen, draw_levels):
    X, y = draw_levels(2000, 0)
    priors = {0: 0.8, 1: 0.15, 2: 0.05}
    model = MinimumCost(frozen, COST, priors, max_rate={"refer": 0.05}).fit(X, y)
    is_referred = model.predict(X) == "refer"
    assert 0.048 < sum(prior * is_referred[y == label].mean() for label, prior in priors.items()) <= 0.05


@pytest.mark.parametrize("is_frozen", [True, False])
@pytest.mark.parametrize("visits", [1, 5])
def test_min_recall_holds_with_the_stated_confidence(is_frozen, visits, frozen, draw_levels):
    X_new, y_new = draw_levels(30_000, 1000)
    recalls = []
    for seed in range(200 if is_frozen else 40):
        X, y = draw_levels(300, seed)
        groups = np.arange(300).repeat(visits)
        model = MinimumCost(
            frozen if is_frozen else MultinomialLogistic(), cv=3, min_recall={2: 0.9}, confidence=0.9
        )
        model.fit(X[groups], y[groups], groups=groups if visits > 1 else None)
        recalls.append(np.mean(model.predict(X_new[y_new == 2]) == 2))
    assert np.sum(np.array(recalls) < 0.9) <= binom.ppf(0.95, len(recalls), 0.1)
    assert np.mean(recalls) < 0.96


def test_recall_reaches_rows_with_zero_probability(draw_levels):
    X, y = draw_levels(600, 0)
    model = MinimumCost(DecisionTreeClassifier(random_state=0), min_recall={2: 0.95}).fit(X, y)
    X, y = draw_levels(600, 1)
    assert np.mean(model.predict(X)[y == 2] == 2) >= 0.95


def test_new_costs_and_priors_recalibrate_a_saved_model(loans, loan_costs, tmp_path):
    X, y = loans
    options = {"max_rate": {"refer": 0.1}, "coverage": 0.9, "calibration": "sigmoid"}
    new_costs, priors = loan_costs.assign(refer=5), {"good": 0.9, "bad": 0.1}
    minrisk.save(MinimumCost(MultinomialLogistic(), loan_costs, **options).fit(X, y), tmp_path / "model")
    loaded = minrisk.load(tmp_path / "model")
    actual = loaded.with_cost(new_costs).with_priors(priors)
    expected = MinimumCost(MultinomialLogistic(), new_costs, priors, **options).fit(X, y)
    pd.testing.assert_frame_equal(actual.constraints_, expected.constraints_)
    np.testing.assert_array_equal(actual.predict(X), expected.predict(X))
    np.testing.assert_array_equal(actual.predict_set(X), expected.predict_set(X))
    with pytest.raises(ValueError, match="column 'score', which was not stored"):
        loaded.with_cost(loan_costs.assign(refer="score"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_rate": {"review": 0.1}}, "max_rate holds 'review', which is not among the actions"),
        ({"max_rate": {"refer": 10}}, "proportions from 0 to 1"),
        ({"max_rate": 0.1}, "must be a dict"),
        ({"min_recall": {"refer": 0.5}}, r"min_recall holds \['refer'\]"),
        ({"confidence": 0.9}, "confidence applies to min_recall"),
        ({"min_recall": {2: 0.99}, "confidence": 0.95}, "needs at least 299 held-out rows"),
        ({"min_recall": {2: 1}, "confidence": 0.95}, "No number of rows"),
        (
            {"min_recall": {2: 0.95}, "max_rate": {2: 0.05}},
            r"max_rate\[2\]=0.05 and min_recall\[2\]=0.95 cannot",
        ),
        ({"max_rate": dict.fromkeys(COST.columns, 0.2)}, "cannot all hold"),
        ({"min_recall": {0: 0.99, 1: 0.99, 2: 0.99}}, "cannot all hold"),
        ({"coverage": 0.999}, "needs at least 999 held-out rows"),
    ],
)
def test_invalid_constraints_name_the_cause(options, message, draw_levels):
    with pytest.raises(ValueError, match=message):
        MinimumCost(LogisticRegression(), COST, **options).fit(*draw_levels(300, 0))


def test_too_few_groups_are_counted_as_groups(frozen, draw_levels):
    X, y = draw_levels(3000, 0)
    model = MinimumCost(frozen, min_recall={2: 0.9}, confidence=0.9)
    with pytest.raises(ValueError, match=r"at least 22 held-out groups.*effectively 9\b"):
        model.fit(X, y, groups=np.arange(3000) % 10)
