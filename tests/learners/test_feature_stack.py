import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from sklearn.preprocessing import TargetEncoder

from minrisk.decision.bayes import compute_posterior
from minrisk.features import TableEncoder
from minrisk.learners.additive import fit_additive_model
from minrisk.learners.base import Dataset
from minrisk.learners.feature_layout import FeatureLayout, extend_layout
from minrisk.learners.feature_stack import FEATURE_SETS, MAX_KEPT_NUMBERS, MAX_RESPONSES, FeatureStack
from minrisk.learners.gaussian_process import GaussianProcess
from minrisk.learners.lightgbm import BoostedTrees, LightGBMLearner
from minrisk.learners.regression import CrossFitting, RegressionData
from minrisk.learners.stacked import SharedResults, StackCache, StackedLearner
from minrisk.learners.target_encoding import PRIOR_SAMPLE_COUNT, build_category_factor, fit_target_encoding
from minrisk.runtime.context import FitContext


def make_shops(row_count, seed):
    """Return a table with a category of 100 levels, and three levels that follow it and a ratio."""
    rng = np.random.default_rng(seed)
    shops = rng.integers(100, size=row_count)
    debt, income = rng.uniform(1, 5, (2, row_count))
    latent = np.log(debt / income) + 0.5 * np.cos(shops**2) + 0.1 * rng.normal(size=row_count)
    table = pd.DataFrame({"shop": [f"shop{shop}" for shop in shops], "debt": debt, "income": income})
    return table, np.digitize(latent, [-0.3, 0.3])


@pytest.fixture(scope="module")
def shops():
    table, y = make_shops(600, 0)
    encoder = TableEncoder(sparse=False).fit(table)
    new_table, new_y = make_shops(1000, 1)
    return (
        encoder.transform(table),
        y,
        encoder.transform(new_table),
        new_y,
        FeatureLayout.from_encoder(encoder),
    )


def build_stack(features, layout, **parameters):
    trees = BoostedTrees(loss="cumulative", **{"n_rounds": 40} | parameters)
    return FeatureStack(model=trees, features=features, ordered=True, layout=layout)


def test_target_encoding_equals_that_of_scikit_learn():
    rng = np.random.default_rng(0)
    codes = rng.integers(8, size=200)
    y = codes % 3 + rng.normal(size=200)
    X = np.eye(9)[codes]
    data = RegressionData(X, (y - y.mean())[:, None], y.mean(keepdims=True), np.ones(200))
    cross_fitting = CrossFitting.from_dataset(Dataset(X, y), 0)
    encoding, _ = fit_target_encoding(data, [build_category_factor(np.arange(8))], cross_fitting)
    reference = TargetEncoder(smooth=PRIOR_SAMPLE_COUNT, target_type="continuous").fit(codes[:, None], y)
    expected = reference.transform(np.arange(9)[:, None])  # The last level is unseen.
    np.testing.assert_allclose(encoding.transform(np.eye(9)) + y.mean(), expected)


@pytest.mark.parametrize(("has_groups", "has_times"), [(0, 0), (1, 0), (0, 1), (1, 1)])
def test_an_encoding_uses_no_label_of_its_row_or_group_or_of_a_later_time(has_groups, has_times):
    rng = np.random.default_rng(0)
    groups, times = rng.integers(15, size=(2, 80))
    X = np.eye(3)[rng.integers(3, size=80)]
    dataset = Dataset(X, times, groups=groups if has_groups else None, times=times if has_times else None)
    # With a response for each row, output [i, j] is the influence of the label of row j on row i.
    data = RegressionData(X, np.eye(80), np.zeros(80), np.ones(80))
    cross_fitting = CrossFitting.from_dataset(dataset, 0)
    _, influences = fit_target_encoding(data, [build_category_factor(np.arange(3))], cross_fitting)
    is_forbidden = np.eye(80, dtype=bool)
    if has_groups:
        is_forbidden |= groups[:, None] == groups
    if has_times:
        is_forbidden |= times[:, None] <= times
    assert not influences[is_forbidden].any()
    assert influences.any(axis=1).mean() > 0.6


def test_additive_model_recovers_curves_and_ranks_the_columns():
    rng = np.random.default_rng(0)
    X = rng.uniform(-2, 2, (1000, 3))
    expected = 2 * np.sin(X[:, 0]) + np.abs(X[:, 2])
    y = expected + 0.3 * rng.normal(size=1000)
    data = RegressionData(X, (y - y.mean())[:, None], y.mean(keepdims=True), np.ones(1000))
    cross_fitting = CrossFitting.from_dataset(Dataset(X, y), 0)
    fit = fit_additive_model(data, extend_layout(None, 3), cross_fitting)
    for scores in fit.score.transform(X), fit.predict_out_of_fold(X, cross_fitting.folds):
        assert np.abs(scores[:, 0] + y.mean() - expected).mean() < 0.06
    np.testing.assert_allclose(fit.importances, [4 * np.sin(X[:, 0]).var(), 0, 1 / 3], atol=0.07)


@pytest.mark.parametrize("features", FEATURE_SETS)
def test_derived_features_lower_the_error_on_rare_levels(features, shops):
    X, y, new_X, new_y, layout = shops
    model = build_stack(features, layout).fit(X, y)
    plain_error = 1 - BoostedTrees(loss="cumulative", n_rounds=40).fit(X, y).score(new_X, new_y)
    assert 1 - model.score(new_X, new_y) < 0.8 * plain_error
    np.testing.assert_allclose(model.predict_proba(sp.csr_array(new_X)), model.predict_proba(new_X))


@pytest.mark.parametrize("features", FEATURE_SETS)
def test_an_extreme_cell_has_a_bounded_effect(features, shops):
    X, y, new_X, new_y, layout = shops
    expected = build_stack(features, layout).fit(X, y).score(new_X, new_y)
    X = X.copy()
    X[:2, -1] = [1e12, -1e12]
    model = build_stack(features, layout).fit(X, y)
    assert model.score(new_X, new_y) > expected - 0.03
    assert np.isfinite(model.predict_proba(X[:2])).all()


@pytest.mark.parametrize("features", ["residual", "interactions"])
def test_the_label_of_a_row_without_weight_has_no_effect(features, shops):
    X, y, new_X, _, layout = shops
    weights = np.arange(len(y)) % 3
    expected, actual = (
        build_stack(features, layout, n_rounds=5).fit(X, labels, weights).predict_proba(new_X)
        for labels in (y, np.where(weights, y, 0))
    )
    np.testing.assert_allclose(actual, expected)


@pytest.mark.parametrize(
    ("features", "subset_splits"), [("categories", True), ("residual", True), ("interactions", False)]
)
def test_a_warm_start_validates_the_model_of_a_cold_fit(features, subset_splits, shops):
    X, y, new_X, _, layout = shops
    stack = build_stack(features, layout, n_rounds=20).set_params(subset_splits=subset_splits)
    learner = StackedLearner(stack, final=LightGBMLearner(stack.model), cache=StackCache())
    data = Dataset(X, y, X_validation=new_X)
    fit = None
    for round_count in 10, 20:
        fit = learner.with_hyperparameters({"n_rounds": round_count}).fit(data, FitContext(), fit)
        actual = fit.map_scores(new_X, compute_posterior)
    assert (fit.estimator.model_.trees_.subsets is not None) == subset_splits
    assert not pickle.loads(pickle.dumps(learner)).cache
    np.testing.assert_allclose(actual, fit.estimator.predict_proba(new_X))
    np.testing.assert_allclose(actual, stack.fit(X, y).predict_proba(new_X))


@pytest.mark.parametrize("model", [build_stack("interactions", None, n_rounds=5), GaussianProcess(rank=20)])
def test_values_that_differ_by_rounding_are_one_knot(model):
    rng = np.random.default_rng(0)
    X = rng.integers(1, 4, (200, 2)) * (1 + 1e-15 * rng.integers(5, size=(200, 2)))
    model.fit(X, np.digitize(X.sum(axis=1) + rng.normal(size=200), [3, 5]))
    splines = model.embedding_ if isinstance(model, GaussianProcess) else model.maps_[-1]
    np.testing.assert_allclose(splines.transform(X), splines.transform(X.round()), atol=1e-12)


def test_a_wide_table_keeps_its_strongest_numbers():
    X = np.random.default_rng(0).normal(size=(200, 1000))
    y = np.digitize(X[:, 500] - X[:, 999], [-0.5, 0.5])
    model = build_stack("residual", None, n_rounds=1).fit(X, y)
    assert len(model.kept_features_) == MAX_KEPT_NUMBERS
    assert {500, 999} <= set(model.kept_features_)


def test_the_encoding_of_many_classes_has_a_bounded_width_and_separates_them():
    y = np.arange(1000) % 50
    layout = FeatureLayout(np.zeros(50, int), np.zeros(50), np.ones(50))
    stack = FeatureStack(model=BoostedTrees(), features="categories", layout=layout)
    X = np.eye(50)[y]
    stacked = stack.stack_dataset(Dataset(X, y, X_validation=X), SharedResults()).data
    assert np.unique(stacked.X_validation, axis=0).shape == (50, MAX_RESPONSES)
