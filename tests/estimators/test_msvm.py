"""The multicategory SVM: its optimum, its equivalence to SVC, its Bayes consistency, and actions."""

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from hinge_reference import make_ordinal_data
from sklearn.base import clone
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import SVC

import minrisk
from minrisk import MORD, MSVM, costs

GRID = np.linspace(0, 1, 2001)[:, None]
ZERO_ONE = 1 - np.eye(3)


def compute_probabilities(X):
    """Return the class probabilities of the three-class problem of Lee, Lin and Wahba."""
    first, third = 0.97 * np.exp(-3 * X), np.exp(-2.5 * (X - 1.2) ** 2)
    return np.hstack([first, 1 - first - third, third])


def make_three_class_data(row_count, seed, sampling_rates=(1, 1, 1)):
    """Return a sample in which a row of each class is included with probability `sampling_rates`."""
    rng = np.random.default_rng(seed)
    X = rng.random((10 * row_count, 1))
    y = (rng.random(X.shape) > compute_probabilities(X).cumsum(axis=1)[:, :2]).sum(axis=1)
    rows = np.flatnonzero(rng.random(len(y)) < np.take(sampling_rates, y))[:row_count]
    return X[rows], y[rows]


def compute_risk_ratio(model, cost=ZERO_ONE):
    expected = compute_probabilities(GRID) @ cost
    return expected[np.arange(len(GRID)), model.predict(GRID)].mean() / expected.min(axis=1).mean()


@pytest.mark.parametrize("solver", ["auto", "admm"])
@pytest.mark.parametrize("seed", range(16))
def test_agrees_with_cvxpy(seed, solver):
    rng = np.random.default_rng(seed)
    class_count = rng.integers(2, 6)
    row_count = rng.integers(20, 70)
    kernel = ["rbf", "rbf", "linear"][seed % 3]
    X, y = make_ordinal_data(row_count, rng.choice([3, 6, 80]), class_count, seed, noise=rng.choice([0, 2]))
    cost = (rng.random((class_count, class_count)) + np.eye(class_count, k=1)) * (
        rng.random((class_count, class_count)) < 0.9
    )
    cost = (cost + 0.1 * np.eye(class_count, k=-1)) * (1 - np.eye(class_count)) * rng.choice([1, 100])
    priors = rng.dirichlet(np.full(class_count, 5))
    weights = rng.integers(0, 3, row_count).astype(float)
    weights[np.unique(y, return_index=True)[1]] = 1
    inputs = {"sample_cost": cost[y] * (rng.random((row_count, class_count)) + 0.1)} if seed % 4 == 0 else {}
    model = MSVM(
        kernel=kernel,
        cost=cost,
        priors=dict(enumerate(priors)),
        alpha=rng.choice([1e-1, 1e-3]) * cost.max(),
        penalize_intercept=seed % 5 == 0,
        standardize=False,
        tol=rng.choice([1e-3, 1e-6]),
        solver=solver,
    ).fit(sp.csr_array(X) if seed % 2 else X, y, sample_weight=weights, **inputs)
    if kernel == "rbf":
        values, vectors = np.linalg.eigh(rbf_kernel(X, gamma=model.gamma_))
        X = vectors * np.sqrt(values.clip(0))
    W, b = cp.Variable((class_count, X.shape[1])), cp.Variable((1, class_count))
    W.value = model.basis_ @ (model.coef_ if kernel == "linear" else model.dual_coef_ @ X[model.support_])
    b.value = model.intercept_[None]
    row_costs = (weights * (priors / np.bincount(y, weights))[y])[:, None] * inputs.get(
        "sample_cost", cost[y]
    )
    loss = cp.sum(
        cp.multiply(row_costs, cp.pos(X @ W.T + np.ones((row_count, 1)) @ b + 1 / (class_count - 1)))
    )
    objective = loss + model.alpha / 2 * (cp.sum_squares(W) + model.penalize_intercept * cp.sum_squares(b))
    result = model.result_
    assert result.objective == pytest.approx(objective.value, rel=1e-7)
    assert abs(W.value.sum(axis=0)).max() + abs(b.value.sum()) < 1e-9
    problem = cp.Problem(cp.Minimize(objective / result.objective), [cp.sum(W, axis=0) == 0, cp.sum(b) == 0])
    problem.solve(cp.CLARABEL)
    assert result.certified
    assert 1 - model.tol <= 1 - result.gap <= problem.value + 1e-7


@pytest.mark.parametrize("options", [{}, {"rank": 60}])
def test_admm_on_many_rows_is_certified_and_reaches_a_tight_gap(options):
    X, y = make_ordinal_data(2100, 6, 3)
    model = MSVM(alpha=1e-3, tol=1e-6, solver="admm", **options).fit(X, y)
    loose_result = clone(model).set_params(solver="coordinate", tol=1e-2).fit(X, y).result_
    assert (
        loose_result.objective * (1 - loose_result.gap) <= model.result_.objective <= loose_result.objective
    )


@pytest.mark.parametrize("kernel", ["rbf", "poly", "linear"])
def test_two_classes_are_svc(kernel):
    X, y = make_ordinal_data(300, 4, 2)
    actual = MSVM(kernel=kernel, alpha=1 / (2 * 3 * 200), standardize=False, tol=1e-10).fit(X[:200], y[:200])
    expected = SVC(kernel=kernel, C=3, tol=1e-8).fit(X[:200], y[:200])
    np.testing.assert_allclose(actual.decision_function(X), expected.decision_function(X), atol=1e-3)


def test_approaches_bayes_risk():
    assert (compute_probabilities(GRID) @ ZERO_ONE).min(axis=1).mean() == pytest.approx(0.394, abs=1e-3)
    for seed in range(3):
        assert compute_risk_ratio(MSVM().fit(*make_three_class_data(2000, seed))) < 1.03


def test_approaches_bayes_risk_with_costs_and_prior_shift():
    cost = np.array([[0, 2, 3], [1, 0, 1], [2, 1, 0]])
    priors = dict(enumerate(compute_probabilities(GRID).mean(axis=0)))
    for seed in range(3):
        X, y = make_three_class_data(2000, seed, sampling_rates=(0.25, 1, 0.5))
        assert compute_risk_ratio(MSVM(cost=cost, priors=priors).fit(X, y), cost) < 1.03
        assert compute_risk_ratio(MSVM().fit(X, y), cost) > 1.1


def test_kernel_on_many_features_matches_constant_under_asymmetric_cost():
    X, y = make_ordinal_data(2300, 40, 8, noise=4)
    levels = np.arange(8)
    cost = costs.asymmetric(over=10, under=1)(levels[:, None], levels)
    predictions = MSVM(cost=cost).fit(X[:300], y[:300]).predict(X[300:])
    assert cost[y[300:], predictions].mean() < 1.02 * cost[y[300:]].mean(axis=0).min()


def test_an_absent_class_is_never_predicted():
    X, y = make_ordinal_data(90, n_levels=3)
    model, plain = MSVM(order=[0, 1, 7, 2]).fit(X, y), MSVM().fit(X, y)
    np.testing.assert_allclose(model.decision_function(X)[:, :3], plain.decision_function(X))
    assert 7 not in model.predict(X)


def test_admm_is_rejected_for_other_losses():
    with pytest.raises(ValueError, match="is for MSVM"):
        MORD(solver="admm").fit(*make_ordinal_data())


def make_referral_cost(referral_cost=0.4):
    """Return a cost table whose first action is not a class, and whose others are not in class order."""
    table = pd.DataFrame(ZERO_ONE)[[2, 0, 1]]
    table.insert(0, "refer", referral_cost)
    return table


@pytest.mark.parametrize("solver", ["auto", "admm"])
@pytest.mark.parametrize(("class_count", "action_count"), [(2, 3), (3, 5), (4, 2), (3, 3)])
@pytest.mark.parametrize("per_row", [False, True])
def test_actions_agree_with_cvxpy(class_count, action_count, per_row, solver):
    rng = np.random.default_rng([class_count, action_count])
    X, y = make_ordinal_data(60, 3, class_count)
    cost = pd.DataFrame(rng.random((class_count, action_count)), columns=list("vwxyz")[:action_count])
    row_costs = cost.to_numpy()[y] * (rng.uniform(0.5, 2, (len(y), action_count)) if per_row else 1)
    model = MSVM(kernel="linear", cost=cost, alpha=0.01, standardize=False, solver=solver)
    model.fit(X, y, sample_cost=row_costs if per_row else None)
    W = cp.Variable((action_count, X.shape[1]), value=model.basis_ @ model.coef_)
    b = cp.Variable((1, action_count), value=model.intercept_[None])
    scores = X @ W.T + np.ones((len(y), 1)) @ b
    np.testing.assert_array_equal(model.predict(X), cost.columns[scores.value.argmax(axis=1)])
    regret = row_costs - row_costs.min(axis=1, keepdims=True)
    loss = cp.sum(cp.multiply(regret, cp.pos(scores + 1 / (action_count - 1)))) / len(y)
    objective = loss + model.alpha / 2 * cp.sum_squares(W)
    result = model.result_
    assert result.objective == pytest.approx(objective.value, rel=1e-7)
    optimum = cp.Problem(cp.Minimize(objective), [cp.sum(W, axis=0) == 0, cp.sum(b) == 0]).solve(cp.CLARABEL)
    assert result.gap <= model.tol
    assert result.objective * (1 - result.gap) <= optimum + 1e-8


@pytest.mark.parametrize("seed", range(3))
def test_approaches_bayes_risk_with_referral(seed):
    cost = make_referral_cost()
    predictions = MSVM(cost=cost).fit(*make_three_class_data(2000, seed)).predict(GRID)
    risks = compute_probabilities(GRID) @ cost.to_numpy()
    risk = risks[np.arange(len(GRID)), cost.columns.get_indexer(predictions)].mean()
    assert risk < 1.03 * risks.min(axis=1).mean()
    assert set(predictions) == {"refer", 0, 2}


def test_model_with_actions_survives_saving(tmp_path):
    model = MSVM(cost=make_referral_cost()).fit(*make_three_class_data(200, 0))
    minrisk.save(model, tmp_path / "model.minrisk")
    loaded = minrisk.load(tmp_path / "model.minrisk")
    assert loaded.actions_.tolist() == ["refer", 2, 0, 1]
    np.testing.assert_array_equal(loaded.predict(GRID), model.predict(GRID))
    np.testing.assert_array_equal(
        loaded.actions_[loaded.decision_function(GRID).argmax(axis=1)], model.predict(GRID)
    )
