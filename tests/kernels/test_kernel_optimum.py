"""Kernel fits reach CVXPY's optimum on features that are a square root of scikit-learn's Gram matrix."""

import copy
from types import SimpleNamespace

import numpy as np
import pytest
import scipy.sparse as sp
from hinge_reference import compute_reference_objectives, make_ordinal_data, make_random_case
from sklearn.base import clone
from sklearn.metrics.pairwise import pairwise_kernels, rbf_kernel

from minrisk import MORD, SVOR, CrammerSinger, MultinomialLogistic, OrdinalLogistic


def compute_square_root(gram):
    values, vectors = np.linalg.eigh(gram)
    return (vectors * np.sqrt(values.clip(0)))[:, values > 1e-15 * values.max()]


def assert_kernel_certified(case):
    model = case.model.fit(case.X, case.y, **case.inputs)
    X = case.X.toarray() if sp.issparse(case.X) else case.X
    gram = pairwise_kernels(
        X, metric=model.kernel, filter_params=True, gamma=model.gamma_, degree=model.degree, coef0=model.coef0
    )
    features, linear = compute_square_root(gram), copy.copy(model)
    if model.rank_:  # The features are then the projections on the landmarks' span.
        features = features @ np.linalg.qr(features[model.support_].T)[0]
    linear.coef_ = model.dual_coef_ @ features[model.support_]
    optimum, achieved = compute_reference_objectives(
        SimpleNamespace(**vars(case) | {"model": linear, "X": features})
    )
    result = model.result_
    assert result.status == "optimal"
    assert result.certified
    assert result.objective == pytest.approx(achieved, rel=1e-6, abs=1e-9)
    assert result.objective * (1 - result.gap) <= optimum * (1 + 1e-8) + 1e-10


@pytest.mark.parametrize("seed", range(48))
def test_random_problem(seed):
    rng = np.random.default_rng(seed)
    options = {
        "kernel": str(rng.choice(["rbf", "poly", "laplacian"])),
        "degree": 2,
        "coef0": 1.0,
        "rank": [None, None, 7][rng.integers(3)],
        "alpha": rng.choice([1, 1e-2, 1e-4]),
        "tol": rng.choice([1e-2, 1e-5]),
        "solver": str(rng.choice(["auto", "newton"])),
    }
    assert_kernel_certified(make_random_case(seed, standardize=False, **options))


@pytest.mark.parametrize("model_class", [MORD, CrammerSinger, SVOR])
def test_epochs_on_a_submatrix_agree_with_newton_on_explicit_features(model_class):
    X, y = make_ordinal_data(500, 5, 3, noise=0.1)
    options = {"alpha": 1e-4, "standardize": False}
    actual = model_class(kernel="rbf", gamma=0.2, solver="coordinate", tol=1e-4, **options).fit(X, y).result_
    expected = model_class(tol=1e-7, **options).fit(compute_square_root(rbf_kernel(X)), y).result_
    assert actual.objective * (1 - actual.gap) <= expected.objective <= actual.objective * (1 + 1e-7)


@pytest.mark.parametrize("model_class", [MultinomialLogistic, OrdinalLogistic])
def test_likelihoods_agree_with_explicit_features(model_class):
    X, y = make_ordinal_data(150)
    features = compute_square_root(rbf_kernel(X))
    kernel = model_class(kernel="rbf", gamma=0.25, alpha=1e-3, standardize=False).fit(X, y)
    linear = model_class(alpha=1e-3, standardize=False).fit(features, y)
    np.testing.assert_allclose(kernel.predict_proba(X), linear.predict_proba(features), atol=1e-3)


@pytest.mark.parametrize("kernel", ["rbf", "poly", "laplacian"])
@pytest.mark.parametrize("repeats", [1, 4])
def test_duplicate_rows_equal_weights(kernel, repeats):
    X, y = make_ordinal_data(60)
    counts, model = np.arange(60) % 3 * repeats, SVOR(kernel=kernel, tol=1e-9)
    repeated = clone(model).fit(X.repeat(counts, axis=0), y.repeat(counts))
    weighted = model.fit(X, y, sample_weight=counts)
    assert repeated.result_.objective == pytest.approx(weighted.result_.objective, rel=1e-8)
    assert repeated.rank_ is weighted.rank_ is None


def test_identical_rows_give_the_best_constant():
    model = MORD(kernel="rbf").fit(np.ones((9, 2)), [0, 0, 1, 1, 1, 1, 1, 2, 2])
    assert model.predict([[1, 1]]) == [1]


def test_no_penalty_interpolates():
    X, y = make_ordinal_data(80, noise=3)
    model = MORD(kernel="rbf", gamma=1.0, alpha=0).fit(X, y)
    assert model.result_.status == "optimal"
    assert model.score(X, y) == 0
