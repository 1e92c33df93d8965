import subprocess
import sys
from dataclasses import replace

import lightgbm
import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.ensemble import ExtraTreesRegressor

import minrisk
from minrisk.decision.bayes import compute_posterior
from minrisk.learners.base import Dataset
from minrisk.learners.ensemble import LogLinearEnsemble
from minrisk.learners.forest import Forest, ForestLearner
from minrisk.learners.lightgbm import BoostedTrees, LightGBMLearner
from minrisk.learners.lightgbm_text import parse_lightgbm_text
from minrisk.predictors.trees import BoostedTreesPredictor
from minrisk.runtime.context import FitContext


@pytest.mark.parametrize(
    "model",
    [
        BoostedTrees(loss="cumulative", leaves=3),
        BoostedTrees(leaves=3, n_rounds=50),
        Forest(ordered=True, min_split=60, column_share=1.0, n_trees=20),
        Forest(min_split=60, column_share=1.0, n_trees=20),
    ],
)
def test_recovers_the_true_probabilities(model, order, make_step_data):
    X, y, _ = make_step_data(4000)
    X_test, _, expected = make_step_data(seed=1)
    actual = model.set_params(order=order).fit(X, y).predict_proba(X_test)
    assert np.abs(actual - expected).mean() < 0.04
    np.testing.assert_allclose(actual.sum(axis=1), 1)
    assert not actual[:, list(model.classes_).index("none")].any()
    np.testing.assert_array_equal(model.predict_proba(sp.csr_array(X_test)), actual)


@pytest.mark.parametrize(
    ("learner", "path"),
    [
        (LightGBMLearner(BoostedTrees()), [{"n_rounds": 10}, {"n_rounds": 30}]),
        (LightGBMLearner(BoostedTrees(loss="cumulative")), [{"n_rounds": 10}, {"n_rounds": 30}]),
        (LightGBMLearner(BoostedTrees()), [{"n_rounds": 30}, {"n_rounds": 10}]),
        (LightGBMLearner(BoostedTrees(n_rounds=10)), [{"leaves": 2}, {"leaves": 4}]),
        (ForestLearner(Forest()), [{"n_trees": 10}, {"n_trees": 10, "min_split": 8}, {"n_trees": 20}]),
        (ForestLearner(Forest(n_trees=10)), [{"min_split": 8}, {"min_split": 2}]),
    ],
)
def test_warm_start_equals_a_cold_fit(learner, path, order, make_step_data):
    X, y, _ = make_step_data()
    learner = learner.with_hyperparameters({"order": order})
    data = Dataset(X, y, X_validation=X[:50])
    fit = None
    for candidate in path:
        fit = learner.with_hyperparameters(candidate).fit(data, FitContext(), fit)
        actual = fit.map_scores(data.X_validation, compute_posterior)
    expected = learner.build_estimator(**path[-1]).fit(X, y)
    np.testing.assert_allclose(actual[:, expected.class_ranks_], expected.predict_proba(X[:50]))


def test_a_snapshot_is_unchanged_by_later_rounds(make_step_data):
    X, y, _ = make_step_data()
    learner = LightGBMLearner(BoostedTrees(loss="cumulative", order=["low", "mid", "high"], n_rounds=10))
    data = Dataset(X, y)
    fit = learner.fit(data, FitContext())
    load_model = fit.take_snapshot()
    learner.with_hyperparameters({"n_rounds": 30}).fit(data, FitContext(), fit)
    assert fit.round_count == 30
    expected = learner.build_estimator().fit(X, y).predict_proba(X)
    np.testing.assert_array_equal(load_model().predict_proba(X), expected)


def test_an_expired_deadline_gives_one_increment(make_step_data):
    X, y, _ = make_step_data()
    context = FitContext(deadline=0)
    forest = ForestLearner(Forest()).fit(Dataset(X, y), context)
    boosted = LightGBMLearner(BoostedTrees()).fit(Dataset(X, y), context)
    assert not forest.is_complete
    assert len(forest.estimator.trees_) == 10
    assert not boosted.is_complete
    assert len(boosted.estimator.trees_.leaf_counts) == 10 * 3


@pytest.mark.parametrize("loss", ["softmax", "cumulative"])
def test_boosting_on_constant_features_gives_the_priors(loss):
    model = BoostedTrees(loss=loss, n_rounds=20).fit(np.ones((100, 2)), np.repeat([0, 1, 2], [10, 20, 70]))
    np.testing.assert_allclose(model.predict_proba(np.ones((1, 2))), [[0.1, 0.2, 0.7]], atol=0.02)


def test_boosting_on_zeros_names_the_cause():
    with pytest.raises(ValueError, match="No feature varies"):
        BoostedTrees(loss="cumulative").fit(np.zeros((30, 2)), np.arange(30) % 3)


def test_forest_predicts_as_scikit_learn(make_step_data):
    X, y, _ = make_step_data()
    model = Forest(n_trees=10, min_split=5, column_share=1.0).fit(X, y)
    seed = int(np.random.default_rng(0).integers(2**31))
    reference = ExtraTreesRegressor(10, min_samples_split=5, random_state=seed).fit(
        X, y[:, None] == model.classes_
    )
    X_test = make_step_data(seed=1)[0]
    expected = (10 * reference.predict(X_test) + model.shares_) / 11
    np.testing.assert_allclose(model.predict_proba(X_test), expected, atol=1e-6)


@pytest.fixture
def booster(make_step_data):
    X, y, _ = make_step_data()
    parameters = {
        "objective": "multiclass",
        "num_class": 3,
        "num_leaves": 4,
        "verbosity": -1,
        "num_threads": 1,
    }
    return lightgbm.train(parameters, lightgbm.Dataset(X, np.unique(y, return_inverse=True)[1]), 5)


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_boosted_trees_predict_as_lightgbm(booster, n_jobs):
    trees = parse_lightgbm_text(booster.model_to_string(), 3, 3)
    rng = np.random.default_rng(0)
    X = rng.choice(np.concatenate([trees.thresholds, rng.normal(size=50)]), (50_000, 3))  # includes ties
    actual = BoostedTreesPredictor(trees, None, n_jobs).predict_raw(X)
    np.testing.assert_allclose(actual, booster.predict(X, raw_score=True, num_threads=1), atol=1e-12)


def test_subset_splits_predict_as_lightgbm():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.normal(size=3000), rng.integers(63, size=3000), rng.integers(4, size=3000)])
    y = np.cos(X[:, 1] ** 2) * np.sign(X[:, 0]) + np.sin(X[:, 1] ** 3) + X[:, 2] % 2
    dataset = lightgbm.Dataset(X, y, categorical_feature=[1, 2])
    booster = lightgbm.train({"verbosity": -1, "num_threads": 1, "min_data_per_group": 10}, dataset, 5)
    trees = parse_lightgbm_text(booster.model_to_string(), 3, 1)
    assert trees.subsets.max() > 2**32
    X[:2, 1] = [63, 1e9]
    expected = booster.predict(X, num_threads=1)
    np.testing.assert_allclose(BoostedTreesPredictor(trees, None).predict_raw(X)[:, 0], expected, atol=1e-12)
    nodes, roots = trees.numbered_nodes
    leaves = nodes.find_leaves(X, roots) - len(trees.features)
    np.testing.assert_allclose(trees.leaf_values[leaves].sum(axis=0), expected, atol=1e-12)


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("left_child", "0 0 0"),
        ("left_child", "99999999 -1 -2"),
        ("left_child", "99999999999 -1 -2"),
        ("right_child", "-1 -2 -5"),
        ("split_feature", "-1 0 0"),
        ("num_tree_per_iteration", "0"),
        ("leaf_value", "1 2"),
        ("leaf_value", "1 2 3 nan"),
        ("threshold", "1 2 x"),
        ("threshold", "1 2 nan"),
        ("decision_type", "1 1 1"),
        ("num_leaves", "2000000000"),
        ("num_leaves", "0"),
        ("num_cat", "5"),
        ("max_feature_idx", "2000000000"),
    ],
)
def test_malformed_lightgbm_text_is_rejected(booster, field, value):
    lines = booster.model_to_string().split("\n")
    index = next(index for index, line in enumerate(lines) if line.startswith(f"{field}="))
    lines[index] = f"{field}={value}"
    with pytest.raises(ValueError, match="tree"):
        parse_lightgbm_text("\n".join(lines), 3, 3)


def test_malformed_forest_tree_is_rejected(make_step_data):
    X, y, _ = make_step_data()
    model = Forest(n_trees=1).fit(X, y)
    [tree] = model.trees_
    for fields in [
        {"children": tree.children * 0},
        {"children": tree.children * 2},
        {"sizes": tree.sizes[1:]},
        {"thresholds": tree.thresholds * np.nan},
    ]:
        with pytest.raises(ValueError, match="a tree"):
            replace(tree, **fields)
    model.trees_ = [replace(tree, columns=tree.columns + 3)]
    with pytest.raises(ValueError, match="X has 3 features"):
        model.predict(X)


def test_ensemble_of_identical_members_is_that_member(order, make_step_data):
    X, y, _ = make_step_data()
    member = BoostedTrees(order=order, n_rounds=10)
    ensemble = LogLinearEnsemble(order=order, members=[member, member], weights=[0.3, 0.7]).fit(X, y)
    np.testing.assert_allclose(ensemble.predict_proba(X), member.fit(X, y).predict_proba(X), atol=2e-4)


@pytest.mark.skipif(sys.platform == "win32", reason="needs fork")
def test_loaded_boosted_trees_predict_after_a_fork_without_lightgbm(make_step_data, tmp_path):
    X, y, _ = make_step_data()
    minrisk.save(BoostedTrees(n_rounds=3, n_jobs=2).fit(X, y), tmp_path / "model")
    script = """
import os, signal, sys, numpy, minrisk
sys.modules["lightgbm"] = None
model = minrisk.load("model")
X = numpy.random.default_rng(0).normal(size=(100_000, 3))
expected = model.predict_proba(X)
if not os.fork():
    signal.alarm(60)
    os._exit(int(not numpy.array_equal(model.predict_proba(X), expected)))
sys.exit(os.waitstatus_to_exitcode(os.wait()[1]))
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
