import numpy as np
import pytest
import scipy.sparse as sp
from scipy.optimize import approx_fprime
from scipy.special import softmax
from scipy.stats import multivariate_normal
from sklearn.gaussian_process.kernels import Matern

from minrisk.decision.bayes import compute_posterior
from minrisk.learners.base import Dataset
from minrisk.learners.gaussian_process import GaussianProcess, GaussianProcessLearner
from minrisk.learners.kernel_metric import MIN_NOISE, compute_likelihood_gradient
from minrisk.learners.score_link import fit_score_link
from minrisk.runtime.context import FitContext

KERNEL = Matern(length_scale=np.sqrt(3), nu=1.5)


def make_rings(row_count, seed):
    """Return three rings in the first two of eight features."""
    X = np.random.default_rng(seed).normal(size=(row_count, 8))
    return X, np.digitize(np.hypot(X[:, 0], X[:, 1]), [0.9, 1.5])


def test_likelihood_gradient_equals_finite_differences():
    rng = np.random.default_rng(0)
    points, responses = rng.normal(size=(20, 3)), rng.normal(size=(20, 2))
    weights = rng.uniform(0.5, 2, 20)

    def evaluate_objective(parameters):
        signal, noise = np.exp(parameters[-2:])
        covariance = signal * KERNEL(parameters[:-2].reshape(20, 3)) + np.diag((noise + MIN_NOISE) / weights)
        return -multivariate_normal(cov=covariance).logpdf(responses.T).mean()

    parameters = np.append(points, [0.3, -1])
    actual = np.append(*compute_likelihood_gradient(points, parameters[-2:], responses, weights))
    np.testing.assert_allclose(actual, approx_fprime(parameters, evaluate_objective), rtol=1e-4, atol=1e-5)


def test_at_full_rank_the_coefficients_solve_weighted_kernel_ridge_regression():
    X, y = make_rings(60, 0)
    weights = 1 + np.arange(60) % 3
    model = GaussianProcess(ordered=True, noise=30, sharpness=2).fit(X, y, weights)
    points = model.embedding_.transform(X)
    kernel = KERNEL(points, model.centers_)
    scores = kernel @ model.center_coef_[:, 0] + np.average(y, weights=weights)
    np.testing.assert_allclose(model.predictor.predict_raw(X)[:, 0], scores, atol=1e-6)
    # At the optimum, each coefficient is the same multiple of its row's weighted residual.
    coef = model.center_coef_[kernel.argmax(axis=1), 0]
    assert np.corrcoef(coef, weights * (y - scores))[0, 1] > 1 - 1e-6


@pytest.mark.parametrize("is_ordered", [True, False])
def test_learns_which_features_matter_despite_an_extreme_cell(is_ordered):
    X, y = make_rings(400, 0)
    X[0, 0] = 1e12
    model = GaussianProcess(order=[0, 1, 7, 2], ordered=is_ordered, rank=150).fit(X, y)
    new_X, new_y = make_rings(500, 1)
    assert model.score(new_X, new_y) > 0.88
    deviations = model.embedding_.transform(new_X).std(axis=0)
    assert deviations[:2].min() > 5 * deviations[2:].max()
    actual = model.predict_proba(new_X)
    assert not actual[:, list(model.classes_).index(7)].any()
    np.testing.assert_allclose(model.predict_proba(sp.csr_array(new_X)), actual)


def test_the_full_metric_follows_rotated_features():
    rotation = np.linalg.qr(np.random.default_rng(0).normal(size=(8, 8)))[0]
    X, y = make_rings(200, 0)
    new_X, new_y = make_rings(500, 1)
    diagonal_error, full_error = (
        1 - GaussianProcess(ordered=True, metric=metric).fit(X @ rotation, y).score(new_X @ rotation, new_y)
        for metric in ("diagonal", "full")
    )
    assert full_error < 0.75 * diagonal_error


def test_a_warm_start_equals_a_cold_fit_with_the_calibrated_link():
    X, y = make_rings(80, 0)
    new_X, new_y = make_rings(50, 1)
    learner = GaussianProcessLearner(GaussianProcess(ordered=True))
    data = Dataset(X, y, X_validation=new_X)
    fit = None
    for candidate in {"metric": "full"}, {"noise": 1}, {"sharpness": 2}, {"sharpness": 2, "noise": 6}:
        fit = learner.with_hyperparameters(candidate).fit(data, FitContext(), fit)
        calibrated = learner.calibrate_fits([fit], new_y, np.ones(50))
        actual = fit.map_scores(new_X, compute_posterior)
    expected = calibrated.build_estimator(**candidate).fit(X, y).predict_proba(new_X)
    np.testing.assert_allclose(actual, expected, atol=1e-9)


def test_constant_features_name_the_cause():
    with pytest.raises(ValueError, match="No feature varies"):
        GaussianProcess().fit(np.ones((30, 2)), np.arange(30) % 3)


@pytest.mark.parametrize("score_count", [1, 4])
def test_the_link_recovers_the_true_probabilities_under_weights(score_count):
    rng = np.random.default_rng(0)
    scores = rng.normal(size=(4000, score_count))
    logits = scores * ([-2, -1, 1, 2] if score_count == 1 else 1.5)
    ranks = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
    class_weights = np.array([1.0, 3.0, 1.0, 2.0])
    link = fit_score_link(scores, ranks, class_weights[ranks], 4)
    expected = softmax(logits + np.log(class_weights), axis=1)
    assert np.abs(softmax(link.transform(scores), axis=1) - expected).mean() < 0.015
