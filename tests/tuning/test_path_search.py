import pickle
import sys

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from joblib import parallel_config
from sklearn.exceptions import ConvergenceWarning, FitFailedWarning, NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GridSearchCV, KFold, StratifiedKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

from minrisk import (
    MORD,
    MSVM,
    SVOR,
    CrammerSinger,
    MinimumCost,
    MultinomialLogistic,
    OrdinalLogistic,
    PathSearchCV,
    PiecewiseMORD,
    costs,
    metrics,
)
from minrisk.features import TableEncoder
from minrisk.tuning.folds import make_stratified_folds

ALPHAS = {"alpha": [1e-3, 1.0, 0.03]}
PRIORS = {1: 0.5, 2: 0.23, 3: 0.17, 4: 0.1}
# Penalizing the intercept makes the optimum of a hinge model unique.
UNIQUE_OPTIMUM = {"tol": 1e-9, "penalize_intercept": True}


@pytest.fixture
def compare_with_grid_search(get_split_scores):
    """Return a function that fits both searches, asserts equal scores, and returns them."""

    def compare(model, grid, X, y, names=("test_score", "train_score"), **options):
        actual, expected = (
            search(model, grid, cv=StratifiedKFold(3), return_train_score=True, **options).fit(X, y)
            for search in (PathSearchCV, GridSearchCV)
        )
        for name in names:
            np.testing.assert_allclose(get_split_scores(actual, name), get_split_scores(expected, name))
        return actual, expected

    return compare


@pytest.mark.parametrize(
    ("model", "grid"),
    [
        (SVOR(**UNIQUE_OPTIMUM), ALPHAS | {"standardize": [True, False]}),
        (PiecewiseMORD(priors=PRIORS, **UNIQUE_OPTIMUM), ALPHAS | {"cuts": [2, [1, 2, 4]]}),
        (
            MORD(cost=costs.asymmetric(3.1, 1), alpha=0.01, **UNIQUE_OPTIMUM),
            [{"rescale": ["margin"]}, {"alpha": [0.1]}, {}],
        ),
        (OrdinalLogistic(priors=PRIORS), ALPHAS),
        (
            MinimumCost(LogisticRegression(), costs.asymmetric(3, 1)),
            {"estimator__fit_intercept": [False, True]},
        ),
    ],
)
def test_agrees_with_grid_search(model, grid, X, y, compare_with_grid_search):
    actual, expected = compare_with_grid_search(model, grid, X, y)
    assert set(actual.cv_results_) == set(expected.cv_results_)
    assert actual.cv_results_["params"] == expected.cv_results_["params"]
    assert actual.best_score_ == pytest.approx(expected.best_score_)
    assert actual.score(X, y) == actual.best_estimator_.score(X, y)
    assert len(pd.DataFrame(actual.cv_results_)) == len(expected.cv_results_["params"])


@pytest.mark.parametrize("convert", [np.asarray, sp.csr_array, pd.DataFrame])
@pytest.mark.parametrize(
    "model",
    [
        SVOR(kernel="rbf", **UNIQUE_OPTIMUM),
        OrdinalLogistic(kernel="rbf"),
        OrdinalLogistic(order=[4, 3, 2, 1]),
        MultinomialLogistic(),
    ],
    ids=repr,
)
def test_warm_starts_and_caches_change_no_score(model, convert, X, y, compare_with_grid_search):
    compare_with_grid_search(model, ALPHAS, convert(X), y)


def test_pipeline_is_fitted_inside_each_fold(X, y, compare_with_grid_search):
    table = pd.DataFrame({"a": X[:, 0], "b": np.where(X[:, 1] > 0, "up", "down")})
    pipeline = make_pipeline(TableEncoder(), MORD(**UNIQUE_OPTIMUM))
    compare_with_grid_search(pipeline, {"mord__alpha": [1.0, 0.01]}, table, y)
    search = PathSearchCV(pipeline.set_params(mord__tol=1e-3), cv=2).fit(table, y, sample_weight=y)
    assert list(search.best_params_) == ["mord__alpha"]
    assert list(search.feature_names_in_) == ["a", "b"]


def test_other_scores(X, y, compare_with_grid_search):
    model = SVOR(**UNIQUE_OPTIMUM)
    options = {"scoring": ["accuracy", "f1_macro"], "refit": "f1_macro"}
    actual, expected = compare_with_grid_search(model, ALPHAS, X, y, ["test_accuracy"], **options)
    assert actual.best_params_ == expected.best_params_
    assert actual.score(X, y) == expected.score(X, y)
    assert PathSearchCV(model, ALPHAS, refit=lambda results: 1).fit(X, y).best_estimator_.alpha == 1.0
    with pytest.raises(NotFittedError):
        PathSearchCV(model, ALPHAS, refit=False).fit(X, y).score(X, y)


@pytest.mark.parametrize("model_class", [MultinomialLogistic, MSVM])
def test_actions_and_cost_expressions_enter_the_score(model_class, X, y, compare_with_grid_search):
    table = pd.DataFrame(X, columns=list("abc")).assign(amount=np.linspace(0.5, 3, 150))
    cost = pd.DataFrame({"refer": [0.45, 0.45], "low": [0, "amount"], "high": [1, 0]}, index=["low", "high"])
    model = model_class(cost=cost, **UNIQUE_OPTIMUM)
    actual, _ = compare_with_grid_search(model, {"alpha": [0.1, 0.01]}, table, np.where(y > 2, "high", "low"))
    assert list(actual.actions_) == ["refer", "low", "high"]


def test_decision_methods_are_forwarded_through_a_pipeline(X, y):
    pipeline = make_pipeline(
        TableEncoder(), MinimumCost(LogisticRegression(), "absolute", coverage=0.8, cv=2)
    )
    search = PathSearchCV(pipeline, {"minimumcost__estimator__tol": [1e-4]}, cv=2).fit(X, y)
    model = search.best_estimator_[-1]
    features = search.best_estimator_[0].transform(X)
    np.testing.assert_array_equal(search.predict_set(X), model.predict_set(features))
    np.testing.assert_array_equal(search.predict_interval(X), model.predict_interval(features))
    assert np.count_nonzero(search.allocate_actions(X, {4: 5}) == 4) == 5
    assert not hasattr(PathSearchCV(MORD()), "allocate_actions")


def test_weights_and_row_costs_enter_training_and_scoring(X, y, get_split_scores):
    rng = np.random.default_rng(1)
    weights = rng.uniform(0, 3, 150)
    row_costs = np.abs(y[:, None] - np.arange(1, 5)) * rng.uniform(1, 9, (150, 4))
    search = PathSearchCV(MORD(tol=1e-8), {"alpha": [0.1]}, cv=KFold(3)).fit(
        X, y, weights, sample_cost=row_costs
    )
    for fold, (train, test) in enumerate(KFold(3).split(X)):
        model = MORD(tol=1e-8, alpha=0.1).fit(X[train], y[train], weights[train], row_costs[train])
        test_costs = row_costs[test, model.predict(X[test]) - 1]
        assert get_split_scores(search)[fold, 0] == pytest.approx(
            -np.average(test_costs, weights=weights[test])
        )


def test_scale_of_fractional_weights_does_not_change_the_default_grid(make_ordinal_data, get_split_scores):
    X, y = make_ordinal_data(700)
    weights = np.random.default_rng(1).uniform(0.1, 3, 700)
    first, second = (
        PathSearchCV(OrdinalLogistic(), cv=2).fit(X, y, weights * scale) for scale in (1e-4, 1e3)
    )
    np.testing.assert_allclose(first.cv_results_["param_alpha"], second.cv_results_["param_alpha"])
    np.testing.assert_allclose(get_split_scores(first), get_split_scores(second))
    default_alpha = OrdinalLogistic().fit(X, y, weights).alpha_
    assert first.cv_results_["param_alpha"][5] == pytest.approx(default_alpha, rel=0.02)


def test_default_folds_are_shuffled_with_the_seed(X, y, get_split_scores):
    def compute_scores(model_seed=None, **options):
        model = OrdinalLogistic(random_state=model_seed)
        return get_split_scores(PathSearchCV(model, ALPHAS, **options).fit(X, y))

    np.testing.assert_array_equal(
        compute_scores(), compute_scores(cv=StratifiedKFold(shuffle=True, random_state=0))
    )
    expected = compute_scores(cv=StratifiedKFold(shuffle=True, random_state=7))
    np.testing.assert_array_equal(compute_scores(random_state=7), expected)
    np.testing.assert_array_equal(compute_scores(model_seed=7), expected)


def test_level_absent_from_a_fold_keeps_its_rank_and_its_prior(X, y):
    y[0] = 0
    names = np.array(["none", "low", "mid", "high", "top"])
    labels = pd.Series(pd.Categorical(names[y], names, ordered=True))
    priors = dict.fromkeys(names.tolist(), 0.2)
    train, test = np.arange(50, 150), np.arange(50)
    search = PathSearchCV(MORD(priors=priors), {"alpha": [0.01]}, cv=[(train, test)]).fit(X, labels)
    model = MORD(alpha=0.01, priors=priors | {"none": 0}).fit(X[train], labels[train])
    assert search.best_score_ == pytest.approx(
        -metrics.mean_cost(labels[test], model.predict(X[test]), priors=priors)
    )
    cost = np.abs(np.arange(5) - np.arange(5)[:, None])
    assert PathSearchCV(MORD(cost=cost), ALPHAS).fit(X, y).n_splits_ == 5


def test_fold_with_one_training_class_is_left_out(X):
    assert PathSearchCV(CrammerSinger(), ALPHAS, refit=False).fit(X[:20], np.arange(20) == 3).n_splits_ == 4


def test_groups_stay_whole(X, y):
    groups = np.arange(150) % 4
    folds = make_stratified_folds(5, MORD().formulation.read_target(y, None), groups, seed=0)
    assert len(folds) == PathSearchCV(MORD(), ALPHAS).fit(X, y, groups=groups).n_splits_ == 4
    assert not any(set(groups[fold.train]) & set(groups[fold.test]) for fold in folds)


def test_default_grid_grows_until_the_best_candidate_is_interior(X, y):
    search = PathSearchCV(OrdinalLogistic(standardize=False), cv=3, scoring="neg_log_loss").fit(X / 30, y)
    initial_min_alpha = search.cv_results_["param_alpha"][:8].min()
    assert search.cv_results_["param_alpha"].min() < search.best_params_["alpha"] < initial_min_alpha / 2
    assert search.best_score_ > cross_val_score(OrdinalLogistic(), X, y, scoring="neg_log_loss").mean() - 0.03


def test_default_grid_ignores_the_scale_of_the_cost(make_ordinal_data, get_split_scores):
    X, y = make_ordinal_data(level_count=6)
    first, second = (
        PathSearchCV(PiecewiseMORD(cost=costs.asymmetric(3 * scale, scale), tol=1e-3), cv=2).fit(X, y)
        for scale in (1, 128)
    )
    assert set(first.cv_results_["param_cuts"]) >= {2, 3, 4}
    np.testing.assert_allclose(get_split_scores(first) * 128, get_split_scores(second))
    np.testing.assert_array_equal(first.predict(X), second.predict(X))


@pytest.mark.parametrize("cv", [3, "gacv"])
def test_default_grid_finds_a_narrow_kernel(cv):
    X = np.random.default_rng(0).uniform(size=(400, 1))
    y = (X[:, 0] * 12).astype(int) % 3
    search = PathSearchCV(MSVM(tol=1e-3), cv=cv).fit(X[:150], y[:150])
    assert search.best_params_["gamma"] > 4.5  # The initial grid ends at 4.
    assert search.score(X[150:], y[150:]) > -0.15


def test_threads_sparse_input_and_pickling_change_nothing(X, y, get_split_scores, capsys):
    serial = PathSearchCV(MORD(), ALPHAS).fit(sp.coo_matrix(X), y)
    threaded = pickle.loads(
        pickle.dumps(PathSearchCV(MORD(), ALPHAS, n_jobs=2, verbose=1).fit(sp.csr_matrix(X), y))
    )
    np.testing.assert_array_equal(get_split_scores(serial), get_split_scores(threaded))
    np.testing.assert_array_equal(serial.predict(X), threaded.predict(X))
    assert "15 of 15 fits" in capsys.readouterr().err


def test_runs_on_dask(X, y, get_split_scores):
    distributed = pytest.importorskip("distributed")
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with distributed.LocalCluster(**options) as cluster, distributed.Client(cluster) as client:
        with parallel_config(backend="dask"):
            search = PathSearchCV(MORD(), ALPHAS).fit(X, y)
        assert any(client.run(lambda: "minrisk.tuning.grid_evaluation" in sys.modules).values())
    np.testing.assert_allclose(
        get_split_scores(search), get_split_scores(PathSearchCV(MORD(), ALPHAS).fit(X, y))
    )


def test_failures_in_the_folds_are_reported_once(X, y):
    with pytest.warns(ConvergenceWarning, match="of 15 fits stopped with status 'max_iter'") as caught:
        PathSearchCV(MORD(max_iter=1), ALPHAS, refit=False).fit(X, y)
    assert len(caught) == 1
    with pytest.warns(FitFailedWarning, match="5 of 10 fits failed.*alpha must be"):
        search = PathSearchCV(MORD(), {"alpha": [-1, 0.1]}, error_score=np.nan).fit(X, y)
    assert search.best_params_ == {"alpha": 0.1}


@pytest.mark.parametrize(
    ("search", "message"),
    [
        (PathSearchCV(LogisticRegression(), {"alpha": [1]}), "use GridSearchCV"),
        (PathSearchCV(MinimumCost(LogisticRegression())), "no default grid"),
        (PathSearchCV(MORD(), cv="gacv"), "MSVM only"),
        (PathSearchCV(MORD(), cv="loo"), "cv must be"),
        (PathSearchCV(MORD(), cv=1), "at least 2"),
        (PathSearchCV(MORD(), []), "no candidate"),
        (PathSearchCV(MORD(), {"alpah": [1]}), "alpah"),
        (PathSearchCV(MORD(), {"cuts": [3]}), "cuts"),
        (PathSearchCV(MORD(), {"alpha": [1, -1]}), "alpha must be"),
        (PathSearchCV(MORD(), ALPHAS, scoring=["accuracy", "f1_macro"]), "refit must name one"),
    ],
)
def test_invalid_parameters(search, message, X, y):
    with pytest.raises((TypeError, ValueError), match=message):
        search.fit(X, y)


def test_text_labels_need_an_order(X, y):
    with pytest.raises(ValueError, match="order="):
        PathSearchCV(MORD()).fit(X, np.array(list("xabcd"))[y])


def test_precomputed_kernel_is_indexed_along_both_axes(X, y, get_split_scores):
    gram = rbf_kernel(X, gamma=0.3)
    named = PathSearchCV(OrdinalLogistic(kernel="rbf", gamma=0.3, standardize=False), ALPHAS).fit(X, y)
    precomputed = PathSearchCV(OrdinalLogistic(kernel="precomputed"), ALPHAS).fit(gram, y)
    np.testing.assert_allclose(get_split_scores(named), get_split_scores(precomputed))
    np.testing.assert_allclose(named.predict_cost(X), precomputed.predict_cost(gram), atol=1e-3)
    default_grid = PathSearchCV(OrdinalLogistic(kernel="precomputed")).fit(gram, y)
    assert default_grid.best_score_ > precomputed.best_score_ - 0.03


def test_kernel_evaluations_do_not_grow_with_the_path(X, y):
    def count_kernel_entries(alpha_count):
        entry_counts = []

        def compute_kernel(first, second):
            entry_counts.append(len(first) * len(second))
            return rbf_kernel(first, second)

        grid = {"alpha": np.logspace(0, -2, alpha_count)}
        PathSearchCV(SVOR(kernel=compute_kernel), grid, cv=3, refit=False).fit(X, y)
        return sum(entry_counts)

    assert count_kernel_entries(6) == count_kernel_entries(2)


def test_interval_labels_are_scored_by_their_nearest_level(X, y):
    lower = np.minimum(y, 3)
    upper = np.where(y >= 3, 4, y)  # Only y_upper holds the level 4.
    train, test = np.arange(100), np.arange(100, 150)
    search = PathSearchCV(OrdinalLogistic(), {"alpha": [0.01]}, cv=[(train, test)]).fit(
        X, lower, y_upper=upper
    )
    predicted = OrdinalLogistic(alpha=0.01).fit(X[train], lower[train], y_upper=upper[train]).predict(X[test])
    distances = np.maximum(lower[test] - predicted, 0) + np.maximum(predicted - upper[test], 0)
    assert search.best_score_ == pytest.approx(-distances.mean())


def test_subclass_is_scored_by_its_own_predictions(X, y):
    class AlwaysLowest(MORD):
        def predict(self, X):
            return np.ones(len(X), int)

    assert PathSearchCV(AlwaysLowest(), ALPHAS, cv=3).fit(X, y).best_score_ == pytest.approx(1 - y.mean())


def test_candidates_may_differ_in_their_order(X, y, get_split_scores):
    search = PathSearchCV(OrdinalLogistic(), {"order": [[1, 2, 3, 4], [4, 3, 2, 1]]}, cv=3).fit(X, y)
    np.testing.assert_allclose(*get_split_scores(search).T)


@parametrize_with_checks(
    [PathSearchCV(MultinomialLogistic(tol=1e-13), {"alpha": [0.1]}, cv=2)],
    expected_failed_checks=lambda _: {
        "check_complex_data": "Complex labels are rejected first, with another message."
    },
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)
