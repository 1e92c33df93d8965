import pickle
import subprocess
import sys
from dataclasses import replace
from importlib.abc import MetaPathFinder

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn import config_context
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.utils.estimator_checks import parametrize_with_checks

import minrisk
from minrisk import AutoClassifier, costs
from minrisk.auto import portfolio
from minrisk.auto.families import FAMILY_NAMES
from minrisk.auto.portfolio import PORTFOLIO

LINEAR_FAMILIES = ["ordinal-logistic", "multinomial-logistic", "mord"]


@pytest.fixture(scope="module")
def fitted(limit_fold_count, make_classifier, make_ordinal_table, grades):
    return make_classifier(grades, costs.asymmetric(3, 1), models=LINEAR_FAMILIES).fit(*make_ordinal_table())


def test_leaderboard_estimates_the_test_cost(fitted, make_ordinal_table, grades):
    X, y = make_ordinal_table(2000, seed=1)
    X.loc[0, "soil"] = "chalk"
    leaderboard = fitted.leaderboard_.set_index("model")
    assert set(leaderboard.index) >= {*LINEAR_FAMILIES, "constant"}
    assert leaderboard["cost"].is_monotonic_increasing
    assert list(leaderboard.index[leaderboard["chosen"]]) == [fitted.family_]
    assert list(leaderboard.index[leaderboard["reason"] != ""]) == [fitted.family_]
    row = leaderboard.loc[fitted.family_]
    assert ("lowest cost" in row["reason"]) == (row["cost"] == leaderboard["cost"].min())
    assert abs(row["cost"] + fitted.score(X, y)) < 3 * row["standard_error"]
    assert -fitted.score(X, y) < 0.7 * leaderboard.loc["constant", "cost"]
    assert any("tree_id" in note for note in fitted.notes_)
    assert (fitted.target_name_, list(fitted.order_), fitted.ordered_) == ("grade", grades, True)
    np.testing.assert_array_equal(fitted.predict(X), fitted.model_.predict(fitted.encoder_.transform(X)))


def test_predictions_follow_the_bayes_rule(fitted, make_ordinal_table, grades):
    X, _ = make_ordinal_table(seed=1)
    ranks = np.array([grades.index(label) for label in fitted.classes_])
    expected = fitted.predict_proba(X) @ costs.asymmetric(3, 1)(ranks[:, None], ranks)
    np.testing.assert_allclose(fitted.predict_cost(X), expected)
    np.testing.assert_allclose(fitted.decision_function(X), -expected)
    np.testing.assert_array_equal(fitted.predict(X), fitted.classes_[expected.argmin(axis=1)])


def test_constant_row_matches_a_direct_computation(fitted, make_ordinal_table, grades):
    ranks = make_ordinal_table()[1].map(grades.index).to_numpy()
    row_costs = min((costs.asymmetric(3, 1)(ranks, action) for action in range(4)), key=np.mean)
    row = fitted.leaderboard_.set_index("model").loc["constant"]
    assert row["cost"] == pytest.approx(row_costs.mean())
    assert row["standard_error"] == pytest.approx(row_costs.std(ddof=1) / np.sqrt(len(row_costs)))


def test_costs_and_priors_change_without_a_refit(fitted, make_ordinal_table, grades):
    X, y = make_ordinal_table(4000, seed=1)
    probabilities = fitted.predict_proba(X)
    np.testing.assert_array_equal(
        fitted.with_cost("zero_one").predict(X), fitted.classes_[probabilities.argmax(1)]
    )
    priors = dict(zip(grades, [0.7, 0.1, 0.1, 0.1], strict=True))
    shifted = probabilities * [priors[label] for label in fitted.classes_] / fitted.class_shares_
    np.testing.assert_allclose(
        fitted.with_priors(priors).predict_proba(X), shifted / shifted.sum(1, keepdims=True)
    )
    is_kept = (y == "poor") | (np.arange(len(y)) % 8 == 0)
    assert fitted.estimate_priors(X[is_kept])["poor"] == pytest.approx((y[is_kept] == "poor").mean(), abs=0.1)


@pytest.mark.parametrize("convert", [pl.from_pandas, pa.Table.from_pandas, lambda X: X.to_dict("list")])
def test_container_and_thread_count_do_not_change_the_model(fitted, make_ordinal_table, convert):
    X, y = make_ordinal_table()
    other = clone(fitted).set_params(n_jobs=2).fit(convert(X), y.tolist())
    np.testing.assert_allclose(other.predict_proba(convert(X)), fitted.predict_proba(X))


def test_pandas_output_configuration_does_not_change_the_model(fitted, make_ordinal_table):
    X, y = make_ordinal_table()
    with config_context(transform_output="pandas"):
        actual = clone(fitted).fit(X, y).predict_proba(X)
    np.testing.assert_array_equal(actual, fitted.predict_proba(X))


def test_cost_scale_and_zero_weight_rows_do_not_change_the_model(fitted, make_ordinal_table):
    X, y = make_ordinal_table()
    model = clone(fitted).set_params(cost=costs.asymmetric(300, 100))
    model.fit(pd.concat([X, X.assign(size=99.0)]), pd.concat([y, y[::-1]]), np.repeat([1000, 0], len(y)))
    np.testing.assert_allclose(model.predict_proba(X), fitted.predict_proba(X), atol=1e-6)


@pytest.mark.parametrize("family", ["ordinal-logistic", "lightgbm", "forest", "mord"])
def test_weight_scale_does_not_change_the_model(family, make_classifier, make_ordinal_table, grades):
    X, y = make_ordinal_table(60)
    weights = np.random.default_rng(0).uniform(0.2, 3, 60)
    first, second = (
        make_classifier(grades, models=family).fit(X, y, weights * scale) for scale in (1, 2.0**-20)
    )
    np.testing.assert_allclose(first.decision_function(X), second.decision_function(X))


def test_portfolio_defines_every_family():
    assert tuple(PORTFOLIO) == FAMILY_NAMES


@pytest.mark.parametrize("family", FAMILY_NAMES)
def test_each_family_learns_and_is_saved(family, make_classifier, make_ordinal_table, grades, tmp_path):
    X, y = make_ordinal_table(120, noise=0.2)
    X_test, y_test = make_ordinal_table(seed=1, noise=0.2)
    order = grades
    if family == "margin":
        order = [False, True]
        y = y.isin(grades[2:])
        y_test = y_test.isin(grades[2:])
    model = make_classifier(order, models=[family]).fit(X, y)
    max_cost = 0.6 * model.leaderboard_.set_index("model").loc["constant", "cost"]
    assert -model.score(X_test, y_test) < max_cost
    has_probabilities = any(word in family for word in ("logistic", "lightgbm", "forest", "gaussian"))
    assert hasattr(model, "predict_proba") == hasattr(model, "with_cost") == has_probabilities
    features = model.encoder_.transform(X_test)
    np.testing.assert_allclose(model.decision_function(X_test), model.model_.decision_function(features))
    refitted = clone(model.model_).fit(model.encoder_.transform(X), y)
    assert -refitted.score(features, y_test) < max_cost
    # The members of a bag were fitted to different rows, so a refit is another model.
    if not PORTFOLIO[family].capabilities.benefits_from_bagging:
        assert (refitted.predict(features) == model.predict(X_test)).mean() > 0.97
    minrisk.save(model, tmp_path / "model")
    for restored in minrisk.load(tmp_path / "model"), pickle.loads(pickle.dumps(model)):
        np.testing.assert_array_equal(restored.decision_function(X_test), model.decision_function(X_test))
        pd.testing.assert_frame_equal(restored.leaderboard_, model.leaderboard_)


def test_default_search_approaches_the_bayes_risk_on_a_curved_boundary(make_classifier):
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (4150, 2))
    is_flipped = rng.random(len(X)) < 0.05
    y = (np.square(X).sum(axis=1) < 2 / np.pi) ^ is_flipped
    model = make_classifier().fit(X[:150], y[:150])
    leaderboard = model.leaderboard_.set_index("model")
    assert set(leaderboard.index) >= {"margin", "msvm", "lightgbm", "forest", "kernel-multinomial-logistic"}
    assert not any("limit" in note or "Left out" in note for note in model.notes_)
    assert leaderboard.loc["multinomial-logistic", "cost"] > 0.35
    assert -model.score(X[150:], y[150:]) < is_flipped[150:].mean() + 0.06


def test_ensemble_beats_members_that_capture_different_effects(make_classifier, tmp_path):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 12))
    y = X[:, 1:].sum(axis=1) / 2 + 2 * (np.abs(X[:, 0]) > 0.7) + 0.3 * rng.normal(size=3000) > 1
    priors = {False: 0.8, True: 0.2}
    families = ["multinomial-logistic", "forest"]
    model = make_classifier(priors=priors, models=families).fit(X[:600], y[:600])
    assert model.family_ == "blend"
    weights = np.where(y[600:], 0.2 / y[600:].sum(), 0.8 / (~y[600:]).sum())
    assert weights @ model.predict_proba(X[600:])[:, 1] == pytest.approx(0.2, abs=0.04)
    for family in families:
        single = make_classifier(priors=priors, models=[family]).fit(X[:600], y[:600])
        assert model.score(X[600:], y[600:]) > single.score(X[600:], y[600:])
    minrisk.save(model, tmp_path / "model")
    np.testing.assert_array_equal(minrisk.load(tmp_path / "model").predict_proba(X), model.predict_proba(X))


@pytest.mark.parametrize(
    ("parameters", "is_ordered"),
    [
        ({}, False),
        ({"cost": "zero_one"}, False),
        ({"cost": costs.zero_one}, False),
        ({"cost": 1 - np.eye(4)}, False),
        ({"cost": "squared"}, True),
        ({"cost": costs.asymmetric(2, 1)}, True),
        ({"order": [3, 2, 1, 0]}, True),
        ({"models": ["mord"]}, True),
    ],
)
def test_numeric_labels_are_ordered_only_on_request(
    parameters, is_ordered, make_classifier, make_ordinal_table, grades
):
    X, y = make_ordinal_table(60)
    model = make_classifier(**{"models": ["multinomial-logistic"]} | parameters).fit(X, y.map(grades.index))
    assert model.ordered_ is is_ordered
    assert ("unordered" in model.notes_[0]) is not is_ordered
    assert bool(model.cost_.max() > 1) is is_ordered


def test_levels_with_one_row_and_with_none(make_classifier, make_ordinal_table, grades):
    X, y = make_ordinal_table(80)
    y[0] = "dead"
    order = ["dead", *grades, "prize"]
    families = [*LINEAR_FAMILIES, "ordinal-lightgbm", "forest"]
    model = make_classifier(priors=dict.fromkeys(order[:-1], 0.2), models=families)
    model.fit(X, pd.Series(pd.Categorical(y, order, ordered=True)))
    assert set(model.leaderboard_["model"]) >= set(families)
    assert list(model.order_) == order
    assert "prize" not in model.predict(X)


def test_groups_prevent_leakage_and_cluster_the_standard_error(make_classifier):
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(60), 4)
    X = pd.DataFrame(rng.normal(size=(60, 3))[groups], columns=list("abc"))
    y = rng.integers(0, 2, 60)[groups]
    leaky = make_classifier(models=["forest"]).fit(X, y, groups=np.arange(240))
    grouped = make_classifier(models=["forest"]).fit(X, y, groups=groups)
    by_column = make_classifier(models=["forest"], group_column="patient").fit(X.assign(patient=groups), y)
    leaky_row, *grouped_rows = (
        each.leaderboard_.set_index("model").loc["forest"] for each in (leaky, grouped, by_column)
    )
    assert leaky_row["cost"] < 0.1
    for row in grouped_rows:
        assert row["cost"] > 0.3
        assert row["standard_error"] == pytest.approx(np.sqrt(0.25 / 60), rel=0.15)
    np.testing.assert_array_equal(by_column.predict(X), by_column.predict(X.assign(patient=-1)))
    assert by_column.encoder_.sources_ == ["a", "b", "c"]


def test_minimal_time_limit_gives_one_converged_model(make_ordinal_table, grades, capsys):
    X, y = make_ordinal_table(8000)
    model = AutoClassifier(grades, time_limit=1e-3, verbose=True).fit(X, y)
    assert list(model.leaderboard_["model"]) == ["ordinal-logistic", "constant"]
    assert model.model_.result_.status == "optimal"
    assert model.score(X, y) > 1.02 * minrisk.OrdinalLogistic(order=grades).fit(
        features := model.encoder_.transform(X), y
    ).score(features, y)
    assert any("no time for" in note and "lightgbm" in note for note in model.notes_)
    assert any("validated them on 1,600 others" in note for note in model.notes_)
    assert "fitting ordinal-logistic" in capsys.readouterr().err


def test_family_that_rejects_the_cost_is_left_out_or_raises(make_classifier, make_ordinal_table, grades):
    X, y = make_ordinal_table(60)
    cost = np.array([[0, 5, 1, 1], [1, 0, 1, 1], [1, 1, 0, 1], [1, 1, 1, 0]])
    model = make_classifier(grades, cost, models=["svor", "mord"]).fit(X, y)
    assert any(note.startswith("Left out svor") and "V-shaped" in note for note in model.notes_)
    with pytest.raises(ValueError, match="V-shaped"):
        make_classifier(grades, cost, models=["svor"]).fit(X, y)


def test_lightgbm_that_cannot_load_is_left_out_or_raises(make_classifier, make_ordinal_table, monkeypatch):
    class FailingFinder(MetaPathFinder):
        def find_spec(self, name, path, target=None):
            if name == "lightgbm":
                raise OSError("Library not loaded: libomp.dylib")

    monkeypatch.delitem(sys.modules, "lightgbm", raising=False)
    monkeypatch.setattr(sys, "meta_path", [FailingFinder(), *sys.meta_path])
    X, y = make_ordinal_table(60)
    model = make_classifier(models=["lightgbm", "multinomial-logistic"]).fit(X, y)
    assert model.family_ == "multinomial-logistic"
    assert any(note.startswith("Left out lightgbm") and "libomp.dylib" in note for note in model.notes_)
    with pytest.raises(ImportError, match="brew install libomp"):
        make_classifier(models=["lightgbm"]).fit(X, y)


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"models": ["xgboost"]}, "models must list.*ordinal-lightgbm"),
        ({"models": []}, "models must list"),
        ({"models": ["mord"]}, r"'mord' needs the order.*order=\["),
        ({"cost": "absolute"}, r"order=\["),
        ({"time_limit": 0}, "time_limit must be"),
        ({"time_limit": np.nan}, "time_limit must be"),
        ({"order": ["fair", "good", "best"]}, "poor"),
        ({"priors": {"poor": 1}}, "no proportion"),
        ({"group_column": "orchard"}, "group_column is 'orchard', but the columns"),
        ({"group_column": "size"}, "group column 'size' is empty in"),
    ],
)
def test_invalid_parameters(parameters, message, make_ordinal_table):
    with pytest.raises(ValueError, match=message):
        AutoClassifier(**parameters).fit(*make_ordinal_table(60))


def test_invalid_tables(make_ordinal_table):
    X, y = make_ordinal_table(60)
    with pytest.raises(ValueError, match="59 rows, but y has 60"):
        AutoClassifier().fit(X[1:], y)
    with pytest.raises(ValueError, match="none can be held out"):
        AutoClassifier().fit([[0.5], [1.5]], ["a", "b"])
    with pytest.raises(NotFittedError):
        AutoClassifier().predict(X)


def test_cell_error_counts_the_rows_without_weight(make_ordinal_table):
    X, y = make_ordinal_table(60)
    X["height"] = [f"{index}.5" if index != 43 else "tall" for index in range(60)]
    with pytest.raises(ValueError, match="row 43 has 'tall'"):
        AutoClassifier(kinds={"height": "number"}).fit(X, y, np.arange(60) % 2)


def test_column_that_is_empty_in_a_fold(make_classifier, make_ordinal_table, grades):
    X, y = make_ordinal_table(60)
    X = pd.DataFrame({"height": X["size"].fillna(0), "remark": [1.5] + [np.nan] * 59})
    with_column, without_column = (
        make_classifier(grades, models=["ordinal-logistic"]).fit(each, y) for each in (X, X[["height"]])
    )
    assert with_column.leaderboard_["cost"][0] == pytest.approx(
        without_column.leaderboard_["cost"][0], abs=0.04
    )


def test_saved_model_predicts_without_importing_the_search(fitted, make_ordinal_table, tmp_path):
    minrisk.save(fitted, tmp_path / "model")
    make_ordinal_table()[0].to_parquet(tmp_path / "rows")
    script = (
        "import sys, minrisk, pandas; minrisk.load('model').predict(pandas.read_parquet('rows'));"
        "assert not {'lightgbm', 'matplotlib', 'minrisk.auto.fitting', 'minrisk.tuning'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)


@parametrize_with_checks(
    [AutoClassifier(models=["multinomial-logistic"], time_limit=None, n_jobs=1)],
    expected_failed_checks=lambda _: {
        "check_sample_weight_equivalence_on_dense_data": "Repeated rows fall into different folds."
    },
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("family", ["kernel-ordinal-logistic", "kernel-svor"])
def test_a_large_table_is_subsampled_and_keeps_its_kernel_rank(family, make_classifier, monkeypatch):
    rank = PORTFOLIO[family].select_rank(3000)
    assert PORTFOLIO[family].select_rank(10**7) == rank
    monkeypatch.setattr(portfolio, "MAX_KERNEL_ENTRIES", 200 * rank)
    X = np.random.default_rng(0).uniform(-1, 1, (3000, 2))
    y = np.digitize(np.square(X).sum(axis=1), [0.4, 0.9])
    y[0] = 3
    model = make_classifier(models=[family], cv=2).fit(X, y)
    assert model.model_.rank == rank
    assert len(model.model_.support_) <= 204
    assert -model.score(X, y) < 0.1
    assert any(f"training rows of {family} to 200" in note for note in model.notes_)


def test_kernel_rank_grows_while_it_lowers_the_validation_loss(make_classifier, monkeypatch):
    family = "kernel-multinomial-logistic"
    monkeypatch.setitem(PORTFOLIO, family, replace(PORTFOLIO[family], max_rank=8))
    X = np.random.default_rng(0).uniform(-1, 1, (1600, 2))
    y = np.sin(5 * X).prod(axis=1) > 0
    model = make_classifier(models=[family], cv=2).fit(X[:600], y[:600])
    assert model.model_.rank == 32
    assert -model.score(X[600:], y[600:]) < 0.15
