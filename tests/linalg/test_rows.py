"""The compiled row operations against NumPy, at sizes on both sides of each SIMD boundary."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

from minrisk.linalg.design import make_design_matrix
from minrisk.linalg.rows import (
    add_column_squares,
    add_rows,
    allocate_float32_weights,
    fill_row_squares,
    project_rows,
)

ROWS = np.array([8, 0, 3, 8, 5])


@pytest.fixture(params=[np.array, sp.csr_array], ids=["dense", "sparse"])
def make_features(request):
    """Return a factory of a dense array, in which one row is empty, and its design matrix."""

    def make(column_count):
        rng = np.random.default_rng(column_count)
        X = rng.normal(size=(9, column_count)) * (rng.random((9, column_count)) < 0.8)
        X[3] = 0
        return X, make_design_matrix(request.param(X))

    return make


@pytest.mark.parametrize("column_count", [1, 3, 4, 5, 67])
@pytest.mark.parametrize("projection_count", [1, 2, 4, 5, 7, 13])
def test_row_products(column_count, projection_count, make_features):
    X, design = make_features(column_count)
    rng = np.random.default_rng(projection_count)
    weights = np.asarray(rng.normal(size=(projection_count, column_count)), order=design.weight_layout)
    factors = rng.normal(size=(len(ROWS), projection_count))
    factors[rng.random(factors.shape) < 0.4] = 0

    projections = np.empty(factors.shape)
    project_rows(design.store, ROWS, weights, projections)
    assert_allclose(projections, X[ROWS] @ weights.T, atol=1e-12)

    expected_weights = weights + factors.T @ X[ROWS]
    add_rows(design.store, ROWS, factors, weights)
    assert_allclose(weights, expected_weights, atol=1e-12)


def test_sums_of_squares(make_features):
    X, design = make_features(6)
    row_squares = np.empty(9)
    fill_row_squares(design.store, row_squares)
    assert_allclose(row_squares, np.square(X).sum(axis=1))

    row_weights = np.arange(9.0)
    column_squares = np.ones(6)
    add_column_squares(design.store, row_weights, column_squares)
    assert_allclose(column_squares, 1 + row_weights @ np.square(X))


@pytest.mark.parametrize("projection_count", [6, 16, 17])
def test_row_products_with_float32_weights(projection_count):
    rng = np.random.default_rng(projection_count)
    X = rng.normal(size=(9, 150)) * (rng.random((9, 150)) < 0.8)
    X[3] = 0
    store = make_design_matrix(sp.csr_array(X)).store
    factors = rng.normal(size=(len(ROWS), projection_count))
    weights = allocate_float32_weights(projection_count, 150)
    add_rows(store, ROWS, factors, weights)
    assert_allclose(weights[:projection_count], factors.T @ X[ROWS], atol=1e-5)
    assert not weights[projection_count:].any()

    projections = np.empty(factors.shape)
    project_rows(store, ROWS, weights, projections)
    assert_allclose(projections, X[ROWS] @ weights[:projection_count].T, atol=1e-10)
