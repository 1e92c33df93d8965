"""Degenerate hinge optima give useful and stable predictions, and keep a valid certificate."""

import time

import cvxpy as cp
import dask.array as da
import numpy as np
import pytest
import scipy.sparse as sp
from hinge_reference import make_ordinal_data
from scipy.special import softmax
from sklearn.base import clone
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from minrisk import MORD, CrammerSinger, MultinomialLogistic, PiecewiseMORD
from minrisk.estimators.fitting import fit_prepared, prepare_training_data
from minrisk.estimators.formulations import rescaled
from minrisk.runtime.context import FitContext

CLASS_COUNT = 6
ZERO_ONE = 1 - np.eye(CLASS_COUNT)
MODELS = [CrammerSinger(), PiecewiseMORD(cost="zero_one"), MORD(cost="zero_one", rescale="margin")]


def compute_probabilities(X, strength=0.25):
    """Return class probabilities, among which few rows have a majority class."""
    return softmax(strength * (X[:, :1] + X[:, 1:2] / 2) * np.arange(CLASS_COUNT), axis=1)


def make_noisy_data(row_count, seed, strength=0.25):
    rng = np.random.default_rng(seed)
    X = rng.uniform(-1.5, 1.5, (row_count, 3))
    cumulative = compute_probabilities(X, strength).cumsum(axis=1)
    return X, (rng.random((row_count, 1)) > cumulative[:, :-1]).sum(axis=1)


X_TEST = make_noisy_data(4000, seed=99)[0]


def compute_excess_risk(model, cost=ZERO_ONE):
    """Return the expected cost, scaled so that the Bayes rule has 0 and the best constant has 1."""
    risks = compute_probabilities(X_TEST) @ cost
    bayes_risk = risks.min(axis=1).mean()
    risk = risks[np.arange(len(X_TEST)), model.predict(X_TEST)].mean()
    return (risk - bayes_risk) / (risks.mean(axis=0).min() - bayes_risk)


@pytest.fixture
def likelihood_fits(monkeypatch):
    """The arguments of each likelihood fit that breaks ties."""
    calls = []
    fit_direction = rescaled.fit_likelihood_direction

    def record_call(*arguments):
        calls.append(arguments)
        return fit_direction(*arguments)

    monkeypatch.setattr(rescaled, "fit_likelihood_direction", record_call)
    return calls


@pytest.mark.parametrize("model", MODELS, ids=repr)
@pytest.mark.parametrize("seed", range(2))
def test_tied_optimum_approaches_bayes_risk(model, seed):
    model = clone(model).fit(*make_noisy_data(2000, seed))
    assert compute_excess_risk(model) < 0.2
    assert model.result_.status == "optimal"
    assert model.result_.scope == "model"
    assert model.result_.history[-1][1] == model.result_.gap <= model.tol


@pytest.mark.parametrize("model", MODELS, ids=repr)
@pytest.mark.parametrize("tol", [1e-2, 1e-4, 1e-6])
@pytest.mark.parametrize("is_discrete", [False, True])
def test_certificate_holds_after_tie_break(model, tol, is_discrete, likelihood_fits):
    X, y = make_noisy_data(200, seed=1, strength=0.15)
    X = X.round() if is_discrete else X
    model = clone(model).set_params(alpha=0.01, tol=tol, standardize=False, penalize_intercept=is_discrete)
    result = model.fit(X, y).result_
    assert len(likelihood_fits) == 1

    weights = cp.Variable(model.coef_.shape, value=model.coef_)
    intercepts = cp.Variable((1, CLASS_COUNT), value=model.intercept_[None])
    scores = X @ weights.T @ model.basis_.T + np.ones((len(y), 1)) @ intercepts
    loss = cp.sum(cp.max(ZERO_ONE[y] + scores, axis=1) - scores[np.arange(len(y)), y]) / len(y)
    penalty = cp.sum_squares(weights) + model.penalize_intercept * cp.sum_squares(intercepts)
    objective = loss + model.alpha / 2 * penalty
    assert result.objective == pytest.approx(objective.value, rel=1e-10)
    optimum = cp.Problem(cp.Minimize(objective)).solve(cp.CLARABEL, tol_gap_rel=1e-10, tol_gap_abs=1e-10)
    assert result.certified
    assert result.objective * (1 - result.gap) <= optimum * (1 + 1e-9)
    assert 0.9 * tol <= result.gap <= tol


def test_completely_tied_optimum_predicts_as_likelihood_model():
    X, y = make_noisy_data(1500, seed=0, strength=0.1)
    expected = MultinomialLogistic().fit(X, y).predict(X_TEST)
    assert np.mean(CrammerSinger().fit(X, y).predict(X_TEST) == expected) > 0.995


@pytest.mark.parametrize("standardize", [False, True])
def test_few_features_break_ties_by_linear_discriminant_analysis(standardize):
    X, y = make_noisy_data(1500, seed=0, strength=0.1)
    mixing = np.array([[1, 3, 0], [0, 2, 1], [0, 0, 5]])
    expected = LinearDiscriminantAnalysis().fit(X, y).predict(X_TEST)
    model = CrammerSinger(standardize=standardize).fit(X @ mixing + 10, y)
    assert np.mean(model.predict(X_TEST @ mixing + 10) == expected) > 0.99


def test_many_features_break_ties_by_softmax_fit():
    X, y = make_noisy_data(1500, seed=0, strength=0.1)
    X, X_test = (np.pad(rows, [(0, 0), (0, 300)]) for rows in (X, X_TEST))
    expected = MultinomialLogistic().fit(X, y).predict(X_test)
    assert np.mean(CrammerSinger().fit(X, y).predict(X_test) == expected) > 0.995


@pytest.mark.parametrize("seed", range(10))
def test_sampling_noise_near_thresholds_is_no_tie(seed, likelihood_fits):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(200, 3))
    y = np.digitize(X[:, 0] + rng.normal(size=len(X)), np.linspace(-2, 2, 9))
    MORD(tol=3e-3).fit(X, y)
    assert not likelihood_fits


def test_class_costs_and_priors_enter_tie_break():
    X, y = make_noisy_data(3000, seed=0)
    class_costs = np.array([1, 1, 1.7, 1.7, 1, 1])
    cost = class_costs[:, None] * ZERO_ONE
    priors = dict(enumerate(class_costs * np.bincount(y)))
    assert compute_excess_risk(CrammerSinger().fit(X, y), cost) > 0.6
    assert compute_excess_risk(CrammerSinger(priors=priors).fit(X, y), cost) < 0.4
    assert compute_excess_risk(CrammerSinger(cost=cost).fit(X, y), cost) < 0.4
    assert compute_excess_risk(CrammerSinger().fit(X, y, sample_cost=cost[y]), cost) < 0.4


@pytest.mark.parametrize(
    "convert", [sp.csr_array, lambda X: da.from_array(X, chunks=(500, -1))], ids=["sparse", "dask"]
)
def test_container_does_not_change_tie_break(convert):
    X, y = make_noisy_data(1500, seed=0)
    model = CrammerSinger(standardize=False)
    expected = clone(model).fit(X, y).predict(X_TEST)
    assert np.mean(model.fit(convert(X), y).predict(X_TEST) == expected) > 0.995


@pytest.mark.parametrize(
    "options", [{"kernel": "poly", "degree": 2, "coef0": 1}, {"kernel": "rbf", "rank": 6}]
)
def test_kernel_models_break_ties(options):
    model = CrammerSinger(**options).fit(*make_noisy_data(2000, seed=0))
    assert compute_excess_risk(model) < 0.35
    assert model.result_.gap <= model.tol


def test_warm_started_path_predicts_as_cold_fits():
    X, y = make_noisy_data(1000, seed=0)
    model = CrammerSinger()
    training = prepare_training_data(model, X, y)
    solution = None
    for alpha in [1e-1, 1e-2, 1e-3]:
        solution = fit_prepared(model.set_params(alpha=alpha), training, warm_start=solution)
        expected = clone(model).fit(X, y).predict(X_TEST)
        assert np.mean(model.predict(X_TEST) == expected) > 0.995


def test_nondegenerate_optimum_needs_no_likelihood_fit(likelihood_fits):
    CrammerSinger().fit(*make_noisy_data(1000, seed=0, strength=0.25))
    assert len(likelihood_fits) == 1
    X, _ = make_noisy_data(1000, seed=0)
    y = np.digitize(X[:, 0] + np.random.default_rng(0).normal(0, 0.2, len(X)), [-1, 0, 1])
    for model in (CrammerSinger(), MORD(), PiecewiseMORD()):
        model.fit(X, y)
    assert len(likelihood_fits) == 1


def test_expired_deadline_starts_no_further_solve(likelihood_fits):
    model = CrammerSinger()
    training = prepare_training_data(model, *make_noisy_data(1000, seed=0))
    fit_prepared(model, training, FitContext(deadline=time.monotonic() - 1))
    assert model.result_.status == "time_limit"
    assert not likelihood_fits


def test_loose_tol_does_not_break_ties_that_a_tighter_solve_separates(likelihood_fits):
    X, y = make_ordinal_data(2000, 10, 10, noise=2)
    model = PiecewiseMORD(alpha=0.1, tol=1e-2).fit(X, y)
    assert model.result_.gap <= 1e-4  # The first solution's scores counted as tied.
    assert not likelihood_fits
