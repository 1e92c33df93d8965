"""Thresholds that minimize the training cost."""

from itertools import combinations_with_replacement

import dask.array as da
import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn.base import clone

import minrisk
from minrisk import MORD, RoundedRegression, costs
from minrisk.estimators.formulations.thresholds import find_optimal_splits
from minrisk.estimators.formulations.training_cost import ConstantBaselineWarning

LEVELS = np.arange(5)
COSTS = {
    "zero_one": 1 - np.eye(5),
    "under_3": costs.asymmetric(over=1, under=3)(LEVELS[:, None], LEVELS),
    "over_10": costs.asymmetric(over=10, under=1)(LEVELS[:, None], LEVELS),
}


def make_data(row_count, seed):
    """Return rows of a proportional odds model, their labels and their class probabilities."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(row_count, 3))
    cumulative = expit(np.array([-2, -0.7, 0.7, 2]) - X @ [[1], [0.5], [0]])
    y = (rng.random((row_count, 1)) > cumulative).sum(axis=1)
    return X, y, np.diff(cumulative, prepend=0, append=1)


X_TEST, _, TEST_PROBABILITIES = make_data(5000, seed=99)


@pytest.mark.parametrize("seed", range(10))
def test_optimal_splits_match_exhaustive_search(seed):
    rng = np.random.default_rng(seed)
    item_count, class_count = rng.integers(1, 8), rng.integers(2, 6)
    table = rng.random((item_count, class_count))

    def compute_total(splits):
        items = np.arange(item_count)
        return table[items, np.searchsorted(splits, items, side="right")].sum()

    splits = find_optimal_splits(table)
    candidates = combinations_with_replacement(range(item_count + 1), class_count - 1)
    assert (np.diff(splits) >= 0).all()
    assert compute_total(splits) == pytest.approx(min(map(compute_total, candidates)))


@pytest.mark.parametrize("estimator_class", [MORD, RoundedRegression])
@pytest.mark.parametrize("cost_name", COSTS)
def test_default_approaches_bayes_risk(estimator_class, cost_name):
    X, y, _ = make_data(4000, seed=0)
    model = estimator_class(cost=COSTS[cost_name]).fit(X, y)
    risks = TEST_PROBABILITIES @ COSTS[cost_name]
    assert risks[np.arange(len(risks)), model.predict(X_TEST)].mean() < 1.02 * risks.min(axis=1).mean()
    assert_array_equal(model.predict(X_TEST), np.searchsorted(model.thresholds_, X_TEST @ model.coef_[0]))


@pytest.mark.parametrize(
    ("cost", "hinge_options", "objective_rtol", "coef_rtol"),
    [
        # A sublinear cost continues to tol / 100, so its reference is the exact optimum.
        ("zero_one", {"cost": "squared", "tol": 1e-10}, 3e-7, 1e-3),
        (COSTS["under_3"], {"cost": COSTS["under_3"], "rescale": "distance"}, 1e-9, 1e-9),
    ],
)
def test_result_certifies_the_weights(cost, hinge_options, objective_rtol, coef_rtol):
    X, y, _ = make_data(500, seed=0)
    model = MORD(cost=cost).fit(X, y)
    hinge_model = MORD(**hinge_options).fit(X, y)
    assert model.result_.scope == "weights"
    assert model.result_.objective == pytest.approx(hinge_model.result_.objective, rel=objective_rtol)
    assert_allclose(model.coef_, hinge_model.coef_, rtol=coef_rtol)
    assert not np.allclose(model.thresholds_, hinge_model.thresholds_)


def test_rounded_regression_still_rounds():
    X, y, _ = make_data(1000, seed=0)
    model = RoundedRegression(cost="zero_one").fit(X, 2000 + 5 * y)
    assert model.rescale_ == "thresholds"
    assert_allclose(np.diff(model.thresholds_), 5)


def test_thresholds_lie_midway_between_separable_classes():
    X = np.repeat([0.0, 1, 10, 11, 20, 21], 5)[:, None]
    model = MORD(cost="zero_one").fit(X, np.repeat([0, 1, 2], 10))
    assert_array_equal(model.predict([[4], [8], [13], [17]]), [0, 1, 1, 2])


def test_gross_outlier_costs_no_resolution():
    X, y, _ = make_data(2000, seed=0)
    model = MORD(cost="zero_one", standardize=False)
    expected = clone(model).fit(X, y).predict(X_TEST)
    model.fit(np.vstack([X, [3000, 0, 0]]), np.append(y, 4))
    assert np.mean(model.predict(X_TEST) == expected) > 0.95


def test_zero_weights_give_the_best_constant():
    X, y, _ = make_data(500, seed=0)
    y[:200] = 4
    with pytest.warns(ConstantBaselineWarning):
        model = MORD(cost="zero_one", alpha=1e6).fit(X, y)
    assert_array_equal(model.predict(X_TEST), 4)


def test_absent_level_is_never_predicted():
    X, y, _ = make_data(1000, seed=0)
    model = MORD(order=LEVELS, cost=COSTS["under_3"]).fit(X[y != 3], y[y != 3])
    assert set(model.predict(X_TEST)) - {0} == {1, 2, 4}


@pytest.mark.parametrize("variant", ["sparse", "dask", "sample_cost", "priors"])
def test_equivalent_inputs_give_the_same_thresholds(variant):
    X, y, _ = make_data(1500, seed=0)
    cost = np.array([1, 2, 1, 1, 2])[:, None] * COSTS["zero_one"]
    model = MORD(cost=cost, standardize=False, alpha=1e-3, tol=1e-6)
    expected = clone(model).fit(X, y).predict(X_TEST)
    if variant == "sparse":
        model.fit(sp.csr_array(X), y)
    elif variant == "dask":
        model.fit(da.from_array(X, chunks=(400, -1)), y)
    elif variant == "sample_cost":
        model.set_params(cost="absolute").fit(X, y, sample_cost=cost[y])
    else:
        model.set_params(cost="zero_one", priors=dict(enumerate(cost.max(axis=1) * np.bincount(y)))).fit(X, y)
    assert model.rescale_ == "thresholds"
    assert np.mean(model.predict(X_TEST) == expected) > (0.97 if variant == "priors" else 0.995)


def test_scope_survives_saving(tmp_path):
    model = MORD(cost="zero_one").fit(*make_data(300, seed=0)[:2])
    minrisk.save(model, tmp_path / "model.minrisk")
    loaded = minrisk.load(tmp_path / "model.minrisk")
    assert loaded.result_.scope == "weights"
    assert_array_equal(loaded.predict(X_TEST), model.predict(X_TEST))
