"""Hinge models keep the kernel exact in any `kernel_memory`, and their certificate is for that kernel."""

import time
import tracemalloc

import numpy as np
import pytest
import scipy.sparse as sp
from hinge_reference import assert_bounds_overlap, make_ordinal_data
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import SVC

from minrisk import MORD, MSVM, SVOR, CrammerSinger, MarginClassifier, PiecewiseMORD
from minrisk.estimators.fitting import fit_prepared, prepare_training_data
from minrisk.kernels.functions import CallableKernel
from minrisk.kernels.gram import Gram
from minrisk.runtime.context import FitContext

# A working set of 158 rows.
SMALL_MEMORY = 2e-4


@pytest.mark.parametrize(("C", "kernel_memory"), [(1, None), (1, SMALL_MEMORY), (100, 2e-3)])
def test_two_classes_reach_the_optimum_of_svc(C, kernel_memory):
    X, y = make_ordinal_data(1800, 5, 2)
    alpha = 1 / (2 * C * len(y))
    model = MSVM(gamma=0.2, alpha=alpha, standardize=False, kernel_memory=kernel_memory).fit(X, y)
    svc = SVC(C=C, gamma=0.2, tol=1e-5).fit(X, y)
    coefficients = svc.dual_coef_[0]
    squared_norm = coefficients @ rbf_kernel(svc.support_vectors_, gamma=0.2) @ coefficients
    optimum = 2 * alpha * (np.abs(coefficients).sum() - squared_norm / 2)

    kernel_values = rbf_kernel(X, model.support_vectors_, gamma=0.2)
    scores = kernel_values @ model.dual_coef_.T @ model.basis_.T + model.intercept_
    penalty = alpha / 2 * np.vdot(model.dual_coef_, model.dual_coef_ @ kernel_values[model.support_])
    objective = np.maximum(scores[np.arange(len(y)), 1 - y] + 1, 0).mean() + penalty
    result = model.result_
    assert (result.status, model.rank_) == ("optimal", None)
    assert result.objective == pytest.approx(objective, rel=1e-10)
    assert result.objective * (1 - result.gap) <= optimum * (1 + 1e-6) <= objective * (1 + 1e-6)


@pytest.mark.parametrize(
    ("model", "container"),
    [
        (MORD(kernel="rbf"), np.array),
        (PiecewiseMORD(kernel="poly", cuts=3, coef0=1.0), np.array),
        (CrammerSinger(kernel="laplacian"), np.array),
        (SVOR(kernel="rbf"), sp.csr_array),
        (SVOR(kernel=rbf_kernel, constraints="explicit"), np.array),
        (SVOR(kernel="precomputed", penalize_intercept=True), rbf_kernel),
        (SVOR(kernel="rbf", solver="newton"), np.array),
    ],
)
def test_small_working_sets_reach_the_optimum_of_the_whole_matrix(model, container):
    X, y = make_ordinal_data(350, 6, 4, noise=0.1)
    X, weights = container(X), np.arange(350) % 3
    expected = model.set_params(tol=1e-4).fit(X, y, sample_weight=weights).result_
    model.set_params(kernel_memory=SMALL_MEMORY).fit(X, y, sample_weight=weights)
    assert (model.rank_, model.kernel_error_) == (None, 0)
    assert_bounds_overlap(model.result_, expected)


@pytest.mark.parametrize("alpha", [1, 0.1])
def test_working_sets_of_one_class_do_not_cycle(alpha):
    """Under a strong penalty, a small error of the intercept leaves violating rows in only one class."""
    X, ranks = make_ordinal_data(1500, 5, 5, noise=0.5)
    y = ranks > np.median(ranks)
    model = MSVM(alpha=alpha, solver="coordinate", max_iter=50)
    expected = model.fit(X, y).result_
    assert_bounds_overlap(model.set_params(kernel_memory=2e-3).fit(X, y).result_, expected)


def test_warm_starts_share_a_limited_cache():
    X, y = make_ordinal_data(600, 5, 3, noise=0.1)
    model = SVOR(kernel="rbf", kernel_memory=1e-3)
    training = prepare_training_data(model, X, y)
    solution = None
    for alpha in (1e-2, 1e-3, 1e-4):
        solution = fit_prepared(model.set_params(alpha=alpha), training, warm_start=solution)
        assert_bounds_overlap(model.result_, SVOR(kernel="rbf", alpha=alpha).fit(X, y).result_)


@pytest.mark.parametrize("seed", range(6))
def test_a_path_of_strong_penalties_converges(seed):
    """Such warm starts can leave no row near a kink, so that an outer iteration visits none."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(200, 8))
    y = X[:, 0] + rng.normal(size=200) > 0.3
    model = MSVM()
    training = prepare_training_data(model, X, y)
    solution = None
    for alpha in np.geomspace(1, 1e-3, 7):
        solution = fit_prepared(model.set_params(alpha=alpha), training, warm_start=solution)
        assert model.result_.status == "optimal"


def test_shared_features_cache_the_whole_matrix():
    X, y = make_ordinal_data(2500, 5, 2, noise=0)
    model = MSVM()
    training = prepare_training_data(model, X, y)
    fit_prepared(model, training)
    assert (training.features.design.gram.store.slots >= 0).all()
    assert_bounds_overlap(model.result_, MSVM().fit(X, y).result_)


def test_an_expired_deadline_stops_after_one_working_set():
    X, y = make_ordinal_data(4000, 5, 2)
    model = MarginClassifier("hinge", kernel="rbf", kernel_memory=SMALL_MEMORY)
    fit_prepared(model, prepare_training_data(model, X, y), FitContext(deadline=time.monotonic()))
    assert model.result_.status == "time_limit"
    assert 0 < len(model.support_) <= 158


def test_peak_memory_keeps_to_kernel_memory():
    X, y = make_ordinal_data(5000, 5, 2)
    model = MSVM(kernel_memory=0.008).fit(X, y)  # Compiling would count.
    tracemalloc.start()
    try:
        model.fit(X, y)
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert model.rank_ is None
    assert peak_bytes < 0.008e9 + 700 * len(y)


@pytest.mark.parametrize("n_jobs", [None, 2])
def test_a_symmetric_fill_equals_the_whole_matrix(n_jobs):
    X = np.random.default_rng(0).normal(size=(1111, 3))
    expected = rbf_kernel(X)
    gram = Gram(CallableKernel(rbf_kernel), X, n_jobs, memory_bytes=expected.nbytes)
    rows = np.arange(3, 1111, 2)
    np.testing.assert_allclose(gram.extract_submatrix(rows, np.float32), expected[rows][:, rows], rtol=1e-6)
    gram.reserve_memory(expected.nbytes // 4)
    store = gram.load_all_rows()
    np.testing.assert_allclose(store.matrix[store.slots], expected)


def test_the_cache_evicts_the_least_recently_used_rows():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(30, 3))
    expected = rbf_kernel(X)
    gram = Gram(CallableKernel(rbf_kernel), X, None, memory_bytes=8 * 30 * 4)
    requests = [
        ([0, 1, 2], [0, 1, 2]),
        ([0, 2], [0, 1, 2]),
        ([7, 8], [0, 2, 7, 8]),
        (range(30), [0, 2, 7, 8]),
    ]
    for requested, cached in requests:
        rows = np.array(requested)
        coefficients = rng.normal(size=(2, len(rows)))
        np.testing.assert_allclose(gram.multiply(rows, coefficients), coefficients @ expected[rows])
        assert np.flatnonzero(gram.store.slots >= 0).tolist() == cached
    rows = np.array([8, 3, 0, 29])
    np.testing.assert_allclose(gram.extract_submatrix(rows, np.float64), expected[rows][:, rows])


@pytest.mark.parametrize(
    ("kernel_memory", "message"),
    [(1e-6, "needs 8e-05 GB, but kernel_memory is 1e-06"), (1e5, "more than this machine has")],
)
def test_an_impossible_kernel_memory_is_rejected(kernel_memory, message):
    with pytest.raises(MemoryError, match=message):
        MORD(kernel="rbf", kernel_memory=kernel_memory).fit(np.arange(1e6)[:, None], np.arange(10**6) % 2)


def test_a_rounded_kernel_too_large_to_correct_is_rejected():
    X, y = make_ordinal_data(300, 2)
    with pytest.raises(ValueError, match=r"only to low precision.*300 rows"):
        MORD(kernel="precomputed", kernel_memory=SMALL_MEMORY).fit(rbf_kernel(X).round(6), y)
