"""Probabilities, costs and priors, on the likelihood models and on MinimumCost."""

import numpy as np
import pandas as pd
import pytest
from hinge_reference import make_ordinal_data
from scipy.stats import norm
from sklearn.base import clone
from sklearn.dummy import DummyClassifier
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.naive_bayes import GaussianNB
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.estimator_checks import parametrize_with_checks

from minrisk import BasisClassifier, MarginClassifier, MinimumCost, MultinomialLogistic, OrdinalLogistic
from minrisk.predictors.tabulation import MIN_TABULATED_ROWS

ORDER = ["low", "mid", "high"]  # Sorted, they are high, low, mid.
COST = np.array([[0, 1, 2], [3, 0, 1], [9, 3, 0.0]])
PRIORS = {"low": 0.7, "mid": 0.2, "high": 0.1}
MODELS = [
    MultinomialLogistic(order=ORDER),
    OrdinalLogistic(order=ORDER),
    BasisClassifier("ordinal", "logistic", order=ORDER),
    MinimumCost(LogisticRegression(), order=ORDER),
]
each_model = pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)


def make_graded_data():
    X, y = make_ordinal_data(300, 3, 3, noise=1.5)
    return X, np.array(ORDER)[y]


def make_gaussian_classes(counts, seed):
    y = np.repeat(np.arange(len(counts)), counts)
    return np.random.default_rng(seed).normal(1.5 * y)[:, None], y


@each_model
def test_prediction_has_the_minimum_expected_cost(model):
    X, y = make_graded_data()
    model = clone(model).set_params(cost=COST).fit(X, y)
    expected = pd.DataFrame(model.predict_proba(X), columns=model.classes_) @ pd.DataFrame(COST, ORDER, ORDER)
    np.testing.assert_allclose(model.predict_cost(X), expected[model.classes_])
    np.testing.assert_array_equal(model.decision_function(X), -model.predict_cost(X))
    np.testing.assert_array_equal(model.predict(X), expected.idxmin(axis=1))


@each_model
def test_priors_reweight_the_probabilities_and_not_the_fit(model):
    X, y = make_graded_data()
    X, y = X[40:], y[40:]
    baseline, shifted = clone(model).fit(X, y), clone(model).set_params(priors=PRIORS).fit(X, y)
    expected = baseline.predict_proba(X) * [
        PRIORS[label] / np.mean(y == label) for label in baseline.classes_
    ]
    np.testing.assert_allclose(shifted.predict_proba(X), expected / expected.sum(axis=1, keepdims=True))


@each_model
def test_new_costs_and_priors_equal_a_refit(model):
    X, y = make_graded_data()
    baseline = clone(model).fit(X, y)
    before = baseline.predict_cost(X)
    changed = baseline.with_cost(COST).with_priors(PRIORS)
    refitted = clone(model).set_params(cost=COST, priors=PRIORS).fit(X, y)
    np.testing.assert_allclose(changed.predict_cost(X), refitted.predict_cost(X))
    assert changed.score(X, y) == refitted.score(X, y)
    np.testing.assert_array_equal(baseline.predict_cost(X), before)
    np.testing.assert_array_equal(changed.with_priors(None).predict_proba(X), baseline.predict_proba(X))


@each_model
def test_a_prior_of_zero_can_be_undone(model):
    X, y = make_graded_data()
    ruled_out = clone(model).set_params(priors=PRIORS | {"mid": 0}).fit(X, y)
    assert not ruled_out.predict_proba(X)[:, 2].any()
    np.testing.assert_allclose(
        ruled_out.with_priors(None).predict_proba(X), clone(model).fit(X, y).predict_proba(X)
    )


@each_model
def test_a_level_with_no_rows(model):
    X, y = make_graded_data()
    X, y = X[y != "high"], y[y != "high"]
    model = clone(model).fit(X, y)
    assert not model.predict_proba(X)[:, 0].any()
    assert model.estimate_priors(X)["high"] == 0
    for call in (lambda: model.with_priors(PRIORS), lambda: model.set_params(priors=PRIORS).fit(X, y)):
        with pytest.raises(ValueError, match="no rows to learn from"):
            call()


@pytest.mark.parametrize("counts", [(6000, 3000, 1000), (5000, 0, 5000)])
def test_em_finds_the_new_priors(counts):
    model = MultinomialLogistic(priors={0: 1, 1: 1, 2: 8}).fit(*make_gaussian_classes((2000, 3000, 4000), 0))
    X, y = make_gaussian_classes(counts, 1)
    estimated = model.estimate_priors(X)
    np.testing.assert_allclose(list(estimated.values()), np.divide(counts, 10_000), atol=0.03)
    adapted = model.with_priors(estimated)
    np.testing.assert_allclose(adapted.predict_proba(X).mean(axis=0), list(estimated.values()), atol=1e-7)
    assert (adapted.predict(X) == y).mean() > (model.with_priors(None).predict(X) == y).mean() + 0.05


def test_ties_resolve_to_the_lowest_level():
    X, y = make_graded_data()
    assert set(MinimumCost(DummyClassifier(), order=ORDER).fit(X, y).predict(X)) == {"low"}


def test_only_the_logistic_losses_have_probabilities():
    for model in (BasisClassifier(), MarginClassifier(), MarginClassifier("exponential")):
        assert not any(hasattr(model, name) for name in ("predict_proba", "predict_cost", "with_cost"))
    X, y = make_ordinal_data(n_levels=2)
    actual = MarginClassifier("logistic", alpha=1 / len(y), standardize=False, cost=[[0, 1], [4, 0]]).fit(
        X, y
    )
    expected = LogisticRegression(tol=1e-10).fit(X, y).predict_proba(X)
    np.testing.assert_allclose(actual.predict_proba(X), expected, atol=1e-5)
    np.testing.assert_array_equal(actual.predict(X), expected[:, 1] > 0.2)


@pytest.mark.parametrize("loss", ["squared_hinge", "squared", "exponential", "logistic"])
def test_the_unit_of_cost_is_irrelevant(loss):
    X, y = make_ordinal_data(n_levels=2, noise=2)
    euros, cents = (
        MarginClassifier(loss, cost=np.array([[0, 1], [4, 0]]) * unit).fit(X, y) for unit in (1, 100)
    )
    np.testing.assert_allclose(euros.coef_, cents.coef_, rtol=1e-6)


def test_a_fitted_estimator_is_used_as_it_is():
    X, y = make_graded_data()
    inner = LogisticRegression().fit(X[:100], y[:100])
    expected = MinimumCost(LogisticRegression(), COST, PRIORS, order=ORDER).fit(X[:100], y[:100])
    options = {"order": ORDER, "training_shares": pd.Series(y[:100]).value_counts()}
    direct = MinimumCost(inner, COST, PRIORS, **options)
    frozen = MinimumCost(FrozenEstimator(inner), COST, PRIORS, **options).fit(X, y)
    for model in (direct, frozen):
        np.testing.assert_allclose(model.predict_cost(X), expected.predict_cost(X))
        assert model.score(X, y) == expected.score(X, y)


def test_priors_on_a_fitted_estimator_need_its_training_shares():
    X, y = make_graded_data()
    inner = LogisticRegression().fit(X, y)
    for call in (
        lambda: MinimumCost(inner, priors=PRIORS).predict(X),
        lambda: MinimumCost(FrozenEstimator(inner), priors=PRIORS).fit(X, y),
        lambda: MinimumCost(LogisticRegression(class_weight="balanced"), priors=PRIORS).fit(X, y),
        lambda: MinimumCost(inner).with_priors(PRIORS),
        lambda: MinimumCost(inner).estimate_priors(X),
    ):
        with pytest.raises(ValueError, match="training_shares="):
            call()
    with pytest.raises(NotFittedError):
        MinimumCost(LogisticRegression()).predict(X)


def test_an_inner_models_priors_are_not_applied_twice():
    X, y = make_graded_data()
    inner = OrdinalLogistic(order=ORDER, priors=PRIORS).fit(X, y)
    for model in (MinimumCost(inner, "absolute", PRIORS), MinimumCost(inner, "absolute", PRIORS).fit(X, y)):
        np.testing.assert_allclose(model.predict_cost(X), inner.predict_cost(X))


def test_certainty_of_a_class_that_the_priors_rule_out():
    X, y = make_graded_data()
    model = MinimumCost(DecisionTreeClassifier(), priors=PRIORS | {"mid": 0}).fit(X, y)
    np.testing.assert_allclose(model.predict_proba(X[y == "mid"][:1]), [[1 / 8, 7 / 8, 0]])


def test_calibration_lowers_the_log_loss():
    X, y = make_gaussian_classes((1500, 1500), 0)
    X = X.repeat(8, axis=1)  # Naive Bayes counts the one column eight times.
    raw, calibrated = (
        MinimumCost(GaussianNB(), calibration=method).fit(X[::2], y[::2]) for method in (None, "isotonic")
    )
    assert log_loss(y[1::2], calibrated.predict_proba(X[1::2])) < 0.6 * log_loss(
        y[1::2], raw.predict_proba(X[1::2])
    )
    with pytest.raises(TypeError, match="calibration="):
        MinimumCost(LinearSVC()).fit(X, y)
    prefitted = LinearSVC().fit(X[::2], y[::2])
    model = MinimumCost(FrozenEstimator(prefitted), priors={0: 9, 1: 1}, calibration="sigmoid").fit(
        X[1::2], y[1::2]
    )
    bayes_risk = 0.9 * norm.sf(0.75 + np.log(9) / 1.5) + 0.1 * norm.cdf(np.log(9) / 1.5 - 0.75)
    assert model.score(X, y) == pytest.approx(-bayes_risk, abs=0.008)


@pytest.mark.parametrize(
    ("model", "inputs", "message"),
    [
        (MarginClassifier("huber"), {}, "loss must be"),
        (MarginClassifier("squared", p=0.5), {}, "p must be"),
        (MarginClassifier("squared", cost=[[0, 0], [1, 0]]), {}, "Mistaking 0 is free"),
        (MarginClassifier(order=[0, 1, 2]), {}, "Only binary"),
        (MarginClassifier("squared"), {"sample_cost": np.ones((200, 2))}, "sample_cost needs"),
        (BasisClassifier(loss="logistic"), {"sample_cost": np.ones((200, 2))}, "sample_cost needs"),
        (OrdinalLogistic("identity"), {}, "link must be"),
        (MultinomialLogistic(solver="coordinate"), {}, "solver must be"),
    ],
)
def test_invalid_parameter_is_named(model, inputs, message):
    with pytest.raises(ValueError, match=message):
        model.fit(*make_ordinal_data(n_levels=2), **inputs)


def list_expected_failures(model):
    if isinstance(model, MinimumCost):
        return {"check_complex_data": "The complex labels are refused, in other words, before X is read."}
    if not isinstance(model, OrdinalLogistic):
        return {}
    return {
        "check_classifiers_classes": "Text labels have no order, and an order is never guessed.",
        "check_classifiers_train": "The median level, which costs least, need not be the most probable.",
    }


@parametrize_with_checks(
    [
        MultinomialLogistic(tol=1e-13),
        OrdinalLogistic(tol=1e-13),
        BasisClassifier(loss="logistic", tol=1e-13),
        MarginClassifier("squared_hinge", tol=1e-13),
        MinimumCost(MultinomialLogistic(tol=1e-13, solver="newton")),
    ],
    expected_failed_checks=list_expected_failures,
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("seed", range(24))
@pytest.mark.parametrize(
    "model",
    [
        MultinomialLogistic(),
        OrdinalLogistic(),
        OrdinalLogistic("cloglog"),
        BasisClassifier("ordinal", "logistic"),
    ],
    ids=repr,
)
def test_many_predictions_have_the_minimum_expected_cost(model, seed):
    rng = np.random.default_rng(seed)
    level_count = rng.integers(2, 7)
    X, ranks = make_ordinal_data(200, 2, level_count, seed)
    order = rng.permutation(list("abcdefg"))[: level_count + seed % 5 // 4]  # The last may have no rows.
    distance = np.arange(len(order)) - np.arange(len(order))[:, None]
    cost_matrices = [
        distance**2,
        np.maximum(7 * distance, -distance),
        rng.random((len(order), 1)),
        rng.random(distance.shape),
    ]
    priors = dict(zip(order, rng.random(level_count) + 0.01, strict=False)) if seed % 3 else None
    model = clone(model).set_params(
        order=order, cost=cost_matrices[seed % 4] * (distance != 0), priors=priors
    )
    X_new = rng.normal(size=(2 * MIN_TABULATED_ROWS, 2)) * rng.choice([0, 1, 1000])
    predictions = np.searchsorted(model.fit(X, order[ranks]).classes_, model.predict(X_new))
    expected = model.predict_proba(X_new) @ model.cost_
    np.testing.assert_allclose(expected[np.arange(len(X_new)), predictions], expected.min(axis=1), atol=1e-12)


@pytest.mark.parametrize("n_rows", [1, 2 * MIN_TABULATED_ROWS])
@pytest.mark.parametrize("model", [MultinomialLogistic(), OrdinalLogistic(cost="zero_one")], ids=repr)
def test_levels_that_tie_within_rounding_resolve_to_the_lowest(model, n_rows):
    model = clone(model).set_params(order=ORDER).fit(np.ones((21, 1)), ORDER * 7)
    assert set(model.predict(np.ones((n_rows, 1)))) == {"low"}


def test_an_outlier_at_which_all_actions_tie_changes_no_other_prediction():
    X, y = make_ordinal_data(200, 1, 3)
    model = OrdinalLogistic("probit", cost=[[0, 1, 2], [1, 0, 1], [0, 0, 0]]).fit(X, y)
    X_new = np.append(np.tile(X, (MIN_TABULATED_ROWS // 100, 1)), [[1e6], [-1e6]], axis=0)
    assert set(model.predict(X)) == {0, 1}
    np.testing.assert_array_equal(model.predict(X_new)[:200], model.predict(X))
