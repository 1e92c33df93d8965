"""ADMM keeps a kernel exact without its Gram matrix, by a surrogate or on a subset of the rows."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from hinge_reference import assert_bounds_overlap, make_ordinal_data
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.datasets import make_blobs
from sklearn.metrics.pairwise import rbf_kernel

from minrisk import MSVM
from minrisk.estimators.fitting import fit_prepared, prepare_training_data
from minrisk.kernels.functions import CallableKernel
from minrisk.kernels.gram import Gram
from minrisk.runtime.context import FitContext
from minrisk.solvers.hinge.row_generation import MAX_CANDIDATE_PROPORTION
from minrisk.solvers.hinge.surrogate import GramSurrogate

X, y = make_ordinal_data(700, 6, 3)
# The float32 Cholesky factor of 650 rows does not fit, so the solver must use a surrogate.
SMALL_MEMORY = 1.6e-3
REFERRAL_COST = pd.DataFrame(1 - np.eye(3)).assign(refer=0.3)


def compute_objective(model, X, y):
    """Return the objective under the zero-one cost, from scikit-learn's kernel values."""
    kernel_values = rbf_kernel(X, X[model.support_], gamma=model.gamma_)
    scores = kernel_values @ model.dual_coef_.T @ model.basis_.T + model.intercept_
    hinges = np.maximum(scores + 1 / (scores.shape[1] - 1), 0)
    hinges[np.arange(len(y)), y] = 0
    squared_norm = np.vdot(model.dual_coef_, model.dual_coef_ @ kernel_values[model.support_])
    return hinges.sum() / len(y) + model.alpha_ / 2 * squared_norm


def test_the_surrogate_solves_its_system_and_matches_the_last_products():
    rng = np.random.default_rng(0)
    surrogate = GramSurrogate(Gram(CallableKernel(rbf_kernel), X, None), np.arange(20, 620), 30, np.float64)
    np.testing.assert_array_equal(np.sort(surrogate.rows), np.arange(20, 620))
    gram = rbf_kernel(X[surrogate.rows])
    ridges = rng.uniform(0.5, 2, 600)
    secants, vectors = rng.normal(size=(2, 3, 600))

    def multiply(vectors):
        return surrogate.project_onto_landmarks(vectors)[1] + surrogate.multiply_residual(vectors)

    surrogate.factorize(ridges)
    assert_allclose(multiply(np.eye(600)).diagonal(), 1)
    assert np.abs(multiply(secants) - secants @ gram).max() > 0.1
    surrogate.add_secants(secants, secants @ gram)
    assert_allclose(multiply(secants), secants @ gram, atol=1e-9)
    assert_allclose(surrogate.solve(multiply(vectors) + ridges * vectors), vectors, atol=1e-9)


@pytest.mark.parametrize(
    ("options", "container", "inputs"),
    [
        ({"tol": 1e-6}, np.array, {}),
        ({"alpha": 2e-5, "tol": 1e-3}, np.array, {}),
        ({"penalize_intercept": True}, sp.csr_array, {"sample_weight": np.arange(700) % 15}),
        ({"cost": REFERRAL_COST, "kernel": "laplacian", "n_jobs": 2}, np.array, {}),
        ({"kernel": "poly"}, np.array, {"sample_cost": (1 - np.eye(3))[y] * (1 + np.abs(X[:, :3]))}),
    ],
)
def test_streaming_reaches_the_optimum_of_the_cholesky_factor(options, container, inputs):
    expected = MSVM(**options).fit(container(X), y, **inputs)
    actual = MSVM(**options, solver="admm", kernel_memory=SMALL_MEMORY).fit(container(X), y, **inputs)
    assert_bounds_overlap(actual.result_, expected.result_)
    assert (actual.predict(container(X)) == expected.predict(container(X))).mean() > 0.99


def test_streaming_reports_the_objective_of_the_fitted_model_at_any_iteration():
    model = MSVM(standardize=False, kernel_memory=SMALL_MEMORY)
    training = prepare_training_data(model, X, y)
    for max_iter, status in (1, "max_iter"), (23, "max_iter"), (1000, "optimal"):
        fit_prepared(model.set_params(max_iter=max_iter), training)
        assert (model.result_.status, model.rank_) == (status, None)
        assert model.result_.objective == pytest.approx(compute_objective(model, X, y), rel=1e-9)
    fit_prepared(model, training, FitContext(deadline=0.0))
    assert model.result_.status == "time_limit"


def test_streaming_continues_from_a_warm_start():
    model = MSVM(alpha=1e-3, kernel_memory=SMALL_MEMORY)
    training = prepare_training_data(model, X, y)
    solution = fit_prepared(model, training)
    fit_prepared(model.set_params(alpha=5e-4), training, warm_start=solution)
    assert_bounds_overlap(model.result_, MSVM(alpha=5e-4).fit(X, y).result_)


def test_streaming_keeps_to_kernel_memory():
    rows, labels = make_ordinal_data(2900, 6, 3)
    model = MSVM(kernel_memory=0.016, tol=1e-2).fit(X, y)  # Compiling would count.
    tracemalloc.start()
    try:
        model.fit(rows, labels)
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert (model.result_.status, model.rank_) == ("optimal", None)
    assert peak_bytes < 1.5 * 0.016e9


@pytest.mark.parametrize("has_row_costs", [False, True])
def test_row_generation_reaches_the_optimum_of_all_the_rows(has_row_costs):
    rows, labels = make_blobs([1600, 1500, 12], 4, cluster_std=2.0, random_state=0)
    weights = np.arange(len(labels)) % 4
    inputs = {"sample_cost": (1 - np.eye(3))[labels] * weights[:, None]} if has_row_costs else {}
    model = MSVM(standardize=False).fit(rows, labels, **inputs)
    expected = clone(model).set_params(solver="coordinate", tol=1e-3).fit(rows, labels, **inputs)
    assert_bounds_overlap(model.result_, expected.result_)
    assert len(model.support_) <= MAX_CANDIDATE_PROPORTION * len(labels)
    if not has_row_costs:
        assert model.result_.objective == pytest.approx(compute_objective(model, rows, labels), rel=1e-9)
