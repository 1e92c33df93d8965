"""Low-rank features report their error, and invalid kernels and memory requests are rejected."""

import tracemalloc

import numpy as np
import pytest
import scipy.sparse as sp
from hinge_reference import make_ordinal_data
from sklearn.metrics.pairwise import euclidean_distances, rbf_kernel, sigmoid_kernel
from sklearn.model_selection import cross_val_predict

from minrisk import MORD, MSVM, SVOR, OrdinalLogistic

X, y = make_ordinal_data(300)
GRAM = rbf_kernel(X)


def test_kernel_error_is_the_omitted_proportion_of_the_trace():
    weights, errors = np.arange(300) % 3, []
    for rank in (10, 40, 120):
        model = SVOR(kernel="rbf", gamma=0.25, standardize=False, rank=rank).fit(X, y, sample_weight=weights)
        cross_kernel = GRAM[model.support_]
        captured = (cross_kernel * np.linalg.solve(cross_kernel[:, model.support_], cross_kernel)).sum(axis=0)
        assert model.rank_ == len(model.support_) == rank
        assert model.kernel_error_ == pytest.approx(1 - np.average(captured, weights=weights))
        errors.append(model.kernel_error_)
    optimal_error = np.linalg.eigvalsh(GRAM)[:-40].sum() / 300
    assert errors[0] > errors[1] > errors[2]
    assert errors[1] < 3 * optimal_error


@pytest.mark.parametrize(
    ("options", "max_support_count"), [({"rank": 300}, 300), ({"kernel": "poly", "rank": 50}, 20)]
)
def test_a_sufficient_rank_is_exact(options, max_support_count):
    model = MSVM(**options).fit(X, y)
    assert (model.rank_, model.kernel_error_) == (None, 0)
    assert len(model.support_) <= max_support_count


def measure_peak_bytes(function):
    tracemalloc.start()
    try:
        function()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_kernel_memory_limits_the_rank_and_the_peak_memory():
    rows, labels = make_ordinal_data(20_000, 3)
    model = OrdinalLogistic(kernel="rbf", kernel_memory=0.02).fit(rows, labels)
    assert 100 < model.rank_ <= 125
    assert 0 < model.kernel_error_ < 0.01
    assert measure_peak_bytes(lambda: model.fit(rows, labels)) < 2 * 0.02e9
    model.predict(rows)  # Compiling would count, and takes nearly as much as the bound.
    assert measure_peak_bytes(lambda: model.predict(rows)) < 0.2 * 0.02e9


def test_a_poor_approximation_warns_unless_rank_is_set():
    with pytest.warns(UserWarning, match="exceeds kernel_memory.*omits") as caught:
        OrdinalLogistic(kernel="rbf", gamma=20, kernel_memory=3e-4).fit(X, y)
    assert caught[0].filename == __file__


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rank": 20_000}, "rank 20000 on 1,000,000 rows needs 170 GB, but kernel_memory is 2"),
        ({"kernel_memory": 0.1}, "rank 50 on 1,000,000 rows needs 0.4 GB"),
        ({"kernel_memory": 1e5}, "exact kernel .* more than this machine has"),
    ],
)
def test_a_kernel_that_exceeds_memory_is_rejected(options, message):
    with pytest.raises(MemoryError, match=message):
        OrdinalLogistic(kernel="rbf", **options).fit(np.arange(1e6)[:, None], np.arange(10**6) % 2)


def replace_gram_entry(value, symmetric):
    changed = GRAM.copy()
    changed[290, 7] = value
    changed[7, 290] = value if symmetric else changed[7, 290]
    return changed


@pytest.mark.parametrize("rank", [None, 20])
@pytest.mark.parametrize(
    ("matrix", "message"),
    [
        (X, r"must be square.*\(300, 4\)"),
        (replace_gram_entry(0.999, False), "not symmetric: it is 0.999"),
        (replace_gram_entry(1.5, True), "not positive semi-definite"),
        (euclidean_distances(X), "not positive semi-definite.*distances"),
        (-GRAM, "not positive semi-definite"),
        (sigmoid_kernel(X), "not positive semi-definite"),
        (replace_gram_entry(np.nan, True), "NaN"),
        (0 * GRAM, "zero on every training row"),
        (sp.csr_array(GRAM), "dense array"),
    ],
)
def test_an_invalid_precomputed_kernel_is_rejected(matrix, message, rank):
    with pytest.raises(ValueError, match=message):
        MORD(kernel="precomputed", rank=rank).fit(matrix, y)


@pytest.mark.parametrize("rounded", [np.float32, lambda gram: gram.round(6)])
def test_a_rounded_singular_kernel_works_and_is_left_unchanged(rounded):
    gram = rbf_kernel(X[:, :2])
    matrix_argument = rounded(gram)
    model, unrounded = (
        MORD(kernel="precomputed", tol=1e-6).fit(matrix, y) for matrix in (matrix_argument, gram)
    )
    np.testing.assert_array_equal(matrix_argument, rounded(gram))
    assert model.result_.objective == pytest.approx(unrounded.result_.objective, rel=1e-4)
    assert 0 < model.kernel_error_ < 1e-5


def test_cross_validation_slices_both_axes_of_a_precomputed_kernel():
    precomputed = cross_val_predict(SVOR(kernel="precomputed", tol=1e-8), GRAM, y)
    named = cross_val_predict(SVOR(kernel="rbf", gamma=0.25, standardize=False, tol=1e-8), X, y)
    np.testing.assert_array_equal(precomputed, named)
    with pytest.raises(ValueError, match="expecting 300 features"):
        SVOR(kernel="precomputed").fit(GRAM, y).predict(GRAM[:5, :5])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kernel": "sigmoid"}, "kernel must be a function or one of"),
        ({"kernel": GRAM}, "kernel must be"),
        ({"gamma": -1}, "gamma must be a positive number"),
        ({"gamma": "wide"}, "gamma must be"),
        ({"degree": 2.5}, "degree must be an integer"),
        ({"coef0": np.nan}, "coef0 must be"),
        ({"rank": 0}, "rank must be"),
        ({"kernel_memory": "2GB"}, "kernel_memory must be"),
        ({"kernel": "poly", "coef0": -1}, "coef0 < 0.*not positive semi-definite"),
        ({"kernel": "poly", "degree": 900}, "overflows"),
        ({"kernel": lambda A, B: 1.0}, "must return a value for each row"),
        ({"kernel": lambda A, B: A @ B.T * np.nan}, "returned NaN"),
        ({"kernel": lambda A, B: A @ (B + 1).T}, "kernel function is not symmetric"),
        ({"kernel": sigmoid_kernel}, "kernel function is not positive semi-definite"),
    ],
)
def test_invalid_parameters_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        MSVM(**options).fit(X, y)


@pytest.mark.parametrize("kernel", ["rbf", "laplacian", "poly"])
def test_a_missing_value_is_rejected_in_prediction(kernel):
    with pytest.raises(ValueError, match="NaN in column 1, row 0"):
        SVOR(kernel=kernel).fit(X, y).predict([[0, np.nan, 0, 0]])
