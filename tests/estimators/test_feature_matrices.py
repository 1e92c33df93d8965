"""Every container of the same numbers gives the same model, and an invalid one names its fault."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
from hinge_reference import make_ordinal_data
from numpy.testing import assert_allclose, assert_array_equal

from minrisk import MORD, SVOR, CrammerSinger, OrdinalLogistic, PiecewiseMORD, RoundedRegression

X, Y = make_ordinal_data(120, 4, 5)
X = np.round(4 * X)
FRAME = pd.DataFrame(X, columns=list("abcd"))
MODELS = [MORD, PiecewiseMORD, CrammerSinger, RoundedRegression, SVOR]


def make_read_only(array):
    array = array.copy()
    array.flags.writeable = False
    return array


def widen_indices(matrix):
    matrix.indices, matrix.indptr = matrix.indices.astype(np.int64), matrix.indptr.astype(np.int64)
    return matrix


def make_csr_with_duplicates():
    columns = np.tile([3, 1, 0, 2, 3], len(X))
    values = np.column_stack([X[:, 3] - 1, X[:, 1], X[:, 0], X[:, 2], np.ones(len(X))])
    return sp.csr_array((values.ravel(), columns, np.arange(len(X) + 1) * 5), shape=X.shape)


CONTAINERS = {
    "float32": X.astype(np.float32),
    "integers": X.astype(np.int16),
    "Fortran": np.asfortranarray(X),
    "strided": np.repeat(X, 2, axis=1)[:, ::2],
    "read-only": make_read_only(X),
    "big-endian": X.astype(">f8"),
    "lists": X.tolist(),
    "pandas": FRAME,
    "nullable": FRAME.astype({"a": "Int64", "b": "Float64"}),
    "polars": pl.DataFrame(X),
    "csr": sp.csr_matrix(X),
    "csc": sp.csc_array(X),
    "64-bit indices": widen_indices(sp.csr_array(X)),
    "unsorted": sp.csr_array(X[:, ::-1])[:, [3, 2, 1, 0]],
    "repeated cells": make_csr_with_duplicates(),
}


@pytest.mark.parametrize("name", CONTAINERS)
def test_container_does_not_change_the_model(name):
    expected = PiecewiseMORD(standardize=True, tol=1e-9).fit(X, Y)
    model = PiecewiseMORD(standardize=True, tol=1e-9).fit(CONTAINERS[name], Y)
    assert_allclose(model.result_.objective, expected.result_.objective, rtol=1e-8)
    assert_allclose(model.decision_function(CONTAINERS[name]), model.decision_function(X), atol=1e-9)


@pytest.mark.parametrize("n_levels", [2, 3, 4, 5, 7, 12, 13, 26])
def test_sparse_products_at_every_width(n_levels):
    features, y = make_ordinal_data(130, 6, n_levels)
    dense, sparse = (
        CrammerSinger(alpha=0.05, tol=1e-7, standardize=False).fit(convert(features), y)
        for convert in (np.array, sp.csr_array)
    )
    assert_allclose(sparse.result_.objective, dense.result_.objective, rtol=1e-6)


def test_a_wide_sparse_matrix_is_never_densified():
    rng = np.random.default_rng(0)
    y = np.arange(20_000) % 3
    columns = np.column_stack([y, rng.integers(3, 2_000_000, len(y))]).ravel()
    wide = sp.csr_array(
        (np.ones(len(columns)), columns, np.arange(len(y) + 1) * 2), shape=(len(y), 2_000_000)
    )
    assert MORD(alpha=1e-2).fit(wide, y).score(wide, y) == 0  # Dense, it would take 320 GB.


def test_the_callers_arrays_are_not_modified():
    inputs = {"X": make_csr_with_duplicates(), "sample_weight": 1 + Y / 2, "sample_cost": 2 - np.eye(5)[Y]}
    cost, before = 2 - np.eye(5), inputs["X"].indices.copy()
    MORD(cost=cost, standardize=True).fit(y=Y, **inputs)
    assert_array_equal(inputs["X"].indices, before)
    assert_array_equal(inputs["X"].toarray(), X)
    assert_array_equal(inputs["sample_weight"], 1 + Y / 2)
    assert_array_equal(inputs["sample_cost"], 2 - np.eye(5)[Y])
    assert_array_equal(cost, 2 - np.eye(5))


@pytest.mark.parametrize("model", MODELS)
def test_scales_offsets_and_constant_columns_change_nothing(model):
    ill_conditioned = np.column_stack([X * [1e-6, 1e9, 1, 1] + [0, 0, 1.7e9, 0], np.full(len(X), 0.1)])
    baseline, fitted = model(tol=1e-9).fit(X, Y), model(tol=1e-9).fit(ill_conditioned, Y)
    assert_allclose(fitted.result_.objective, baseline.result_.objective, rtol=1e-7)
    assert (fitted.predict(ill_conditioned) == baseline.predict(X)).mean() > 0.97


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("alpha", ["auto", 0])
@pytest.mark.parametrize("standardize", [True, False])
def test_degenerate_features_converge(model, alpha, standardize):
    wide, ranks = make_ordinal_data(20, 60, 3)
    separable = np.column_stack([Y, Y, X[:, 0]])
    for features, y in [(wide, ranks), (separable, Y), (X * [1e-6, 1e9, 1, 1e3], Y), (0 * X, Y)]:
        assert model(alpha=alpha, standardize=standardize).fit(features, y).result_.status == "optimal"


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize(
    ("convert", "column"), [(np.array, "2"), (sp.csr_array, "2"), (lambda a: FRAME * 0 + a, "'c'")]
)
def test_a_cell_that_is_not_finite_is_named(value, convert, column):
    corrupted = X.copy()
    corrupted[7, 2] = value
    with pytest.raises(ValueError, match=f"(NaN|infinity) in column {column}, row 7"):
        MORD().fit(convert(corrupted), Y)
    constant = X * [1, 1, 0, 1]  # Its coefficient is 0, which must not hide the cell.
    with pytest.raises(ValueError, match=f"(NaN|infinity) in column {column}, row 7"):
        MORD().fit(convert(constant), Y).predict(convert(corrupted))


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (FRAME.rename(columns={"b": "z"}), r"\['b'\] are missing, and \['z'\] were not seen"),
        (FRAME[list("acbd")], "another order, with 'c' in place of 'b'"),
        (FRAME.assign(b="text"), r"\['b'\] of X do not hold numbers"),
        (X[:, :3], "3 features"),
    ],
)
def test_other_columns_at_predict(frame, message):
    with pytest.raises(ValueError, match=message):
        MORD().fit(FRAME, Y).predict(frame)


@pytest.mark.parametrize(
    ("n_columns", "message"), [(2**31, "limit is 20,000,000"), (10**6, "100,000,000 weights")]
)
def test_too_many_columns_are_refused(n_columns, message):
    with pytest.raises(ValueError, match=message):
        CrammerSinger().fit(sp.eye_array(101, n_columns, format="csr"), np.arange(101))


@pytest.mark.parametrize("model", [*MODELS, OrdinalLogistic])
@pytest.mark.parametrize("transform", [lambda noise: 1e9 * noise, lambda noise: 1.7e9 + noise])
def test_a_large_uninformative_column_in_a_sparse_matrix(model, transform):
    noise = np.random.default_rng(0).normal(size=(len(X), 1))
    baseline, corrupted = (sp.csr_array(np.hstack([X, column])) for column in (noise, transform(noise)))
    assert model().fit(corrupted, Y).score(corrupted, Y) == pytest.approx(
        model().fit(baseline, Y).score(baseline, Y), abs=0.05
    )
