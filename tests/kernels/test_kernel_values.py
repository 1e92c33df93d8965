"""Kernel values and the Gram design, against scikit-learn's kernels and explicit features."""

import numpy as np
import pytest
import scipy.sparse as sp
from hinge_reference import make_ordinal_data
from scipy.spatial.distance import cdist
from sklearn.metrics.pairwise import pairwise_kernels, rbf_kernel
from sklearn.svm import SVC

from minrisk import MORD, MSVM, SVOR, CrammerSinger
from minrisk.kernels.functions import GaussianKernel, PrecomputedKernel, make_index_column
from minrisk.kernels.gram import Gram, GramDesignMatrix
from minrisk.linalg.scaling import Scaling

OPTIONS = {"rbf": {}, "laplacian": {}, "poly": {"degree": 4, "coef0": 0.7}}


def to_dense(X):
    return X.toarray() if sp.issparse(X) else X


@pytest.mark.parametrize("kernel", OPTIONS)
@pytest.mark.parametrize("fit_container", [np.asfortranarray, sp.csr_array, np.float32])
@pytest.mark.parametrize("standardize", [False, True])
def test_scores_are_the_expansion_on_the_support_rows(kernel, fit_container, standardize):
    X, y = make_ordinal_data(700, 6)
    X = np.float32(X * (X > -0.3) * [1, 2, 3, 1, 1, 0.1]).astype(float)
    train, test = fit_container(X[:150]), X[150:]
    model = MORD(kernel=kernel, gamma=0.2, standardize=standardize, **OPTIONS[kernel]).fit(train, y[:150])
    shift = X[:150].mean(axis=0) if standardize and not sp.issparse(train) else 0
    scaled = (X - shift) / (X[:150].std(axis=0) if standardize else 1)
    values = pairwise_kernels(scaled[150:], scaled[model.support_], kernel, gamma=0.2, **OPTIONS[kernel])
    expected = values @ model.dual_coef_.T @ model.basis_.T + model.intercept_
    np.testing.assert_array_equal(to_dense(model.support_vectors_), X[model.support_])
    for container in (np.array, sp.csr_array):
        np.testing.assert_allclose(model.decision_function(container(test)), expected, rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize("gamma", [1e-9, 1, 30, 1e12])
def test_gaussian_is_accurate_at_any_width_and_far_from_the_origin(gamma):
    X, y = make_ordinal_data(60, 3)
    model = SVOR(kernel="rbf", gamma=gamma, standardize=False).fit(X + 1e6, y)
    X = (X + 1e6) - 1e6
    values = np.exp(-gamma * np.square(X[:, None] - X[model.support_]).sum(axis=2))
    expected = values @ model.dual_coef_.T @ model.basis_.T + model.intercept_
    np.testing.assert_allclose(model.decision_function(X + 1e6), expected, atol=1e-9)


@pytest.mark.parametrize("container", [np.array, sp.csr_array])
@pytest.mark.parametrize("kernel", ["rbf", "poly"])
def test_named_gammas_are_those_of_svc_on_repeated_rows(container, kernel):
    X, y = make_ordinal_data(80, 3, 2)
    X, repeats = X * [1, 2, 3] + [0, 5, -1], np.arange(80) % 4
    model = MSVM(kernel=kernel, standardize=False).fit(container(X), y, sample_weight=repeats)
    assert model.gamma_ == pytest.approx(1 / (3 * X.repeat(repeats, axis=0).var()))
    assert not (repeats[model.support_] == 0).any()
    assert MSVM(kernel=kernel, gamma="auto").fit(container(X), y).gamma_ == 1 / 3
    assert MSVM(kernel=kernel).fit(X, y).gamma_ == pytest.approx(1 / 3)


def test_gram_design_acts_like_its_features():
    rng = np.random.default_rng(0)
    features = rng.normal(size=(23, 30))
    design = GramDesignMatrix(Gram(PrecomputedKernel(features @ features.T), make_index_column(23), None))
    rows, factors = np.array([7, 2, 7, 22, 0, 9]), rng.normal(size=(6, 3))
    subset_weights, full_weights = design.rmatmat(factors, rows), design.rmatmat(features[:, :3])
    explicit = factors.T @ features[rows]
    np.testing.assert_allclose(design.matmat(subset_weights), features @ explicit.T)
    np.testing.assert_allclose(
        design.slice(4, 9).matmat(subset_weights, np.array([1])), features[[5]] @ explicit.T
    )
    np.testing.assert_allclose(design.compute_row_products(rows), features[rows] @ features[rows].T)
    assert design.inner(subset_weights, full_weights) == pytest.approx(
        np.vdot(explicit, features[:, :3].T @ features)
    )


def test_only_the_rows_near_the_boundary_are_kept():
    X, y = make_ordinal_data(3000, 5, 2, noise=0)
    model = MSVM(standardize=False).fit(X, y)
    svc_support_count = len(SVC().fit(X, y).support_)
    assert len(model.support_) < 1.25 * svc_support_count


@pytest.mark.parametrize("rank", [None, 40])
def test_threads_give_identical_results(rank):
    X, y = make_ordinal_data(2500, 5)
    one, two = (SVOR(kernel="rbf", rank=rank, n_jobs=n_jobs).fit(X, y) for n_jobs in (1, 2))
    np.testing.assert_array_equal(one.dual_coef_, two.dual_coef_)
    np.testing.assert_array_equal(one.decision_function(X), two.decision_function(X))


def test_precomputed_and_callable_kernels_equal_the_named_one():
    X, y = make_ordinal_data(200)
    train, test, options = X[:120], X[120:], {"tol": 1e-10}
    named = MSVM(gamma=0.25, standardize=False, **options).fit(train, y[:120]).decision_function(test)
    function = MSVM(kernel=rbf_kernel, **options).fit(train, y[:120])
    precomputed = MSVM(kernel="precomputed", **options).fit(rbf_kernel(train), y[:120])
    np.testing.assert_allclose(function.decision_function(test), named, atol=1e-4)
    np.testing.assert_allclose(precomputed.decision_function(rbf_kernel(test, train)), named, atol=1e-4)
    assert not hasattr(precomputed, "support_vectors_")


@pytest.mark.parametrize(("column_count", "projection_count"), [(1, 1), (7, 3), (130, 2), (3, 129)])
def test_gaussian_products_agree_with_the_definition(column_count, projection_count):
    rng = np.random.default_rng(column_count)
    X, coefficients = rng.normal(size=(531, column_count)), rng.normal(size=(projection_count, 531))
    kernel = GaussianKernel(3 / column_count, Scaling(X[0], np.full(column_count, 0.5)), is_sparse=False)
    expected = np.exp(-kernel.gamma * cdist(X, X, "sqeuclidean") / 4)
    reference = kernel.prepare_reference(X)
    np.testing.assert_allclose(kernel.compute_matrix(X[:37], reference), expected[:37], rtol=1e-13)
    np.testing.assert_allclose(
        kernel.compute_expansion(X, reference, coefficients), expected @ coefficients.T, atol=1e-12
    )
    assert kernel.compute_squared_norm(X, coefficients) == pytest.approx(
        np.vdot(coefficients @ expected, coefficients), rel=1e-12
    )


def test_gaussian_expansion_of_a_row_does_not_depend_on_its_batch():
    X, y = make_ordinal_data(700, 9)
    predictor = CrammerSinger(kernel="rbf").fit(X[:400], y[:400]).predictor
    expected = predictor.predict_raw(X)
    for rows in (slice(0, 1), slice(5, 8), slice(33, 600), slice(None, None, -3)):
        np.testing.assert_array_equal(predictor.predict_raw(X[rows]), expected[rows])


def test_gaussian_rejects_a_row_whose_square_overflows():
    X, y = make_ordinal_data(40, 2)
    with pytest.raises(ValueError, match="too large to square"):
        SVOR(kernel="rbf").fit(X, y).predict([[0, 1e200]])
