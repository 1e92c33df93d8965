"""Column statistics, and the standardization of dense and sparse matrices."""

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.base import clone
from sklearn.preprocessing import OneHotEncoder, normalize

import minrisk
from minrisk.linalg.scaling import fit_scaling
from minrisk.linalg.statistics import compute_column_statistics, merge_column_statistics

ROW_COUNT = 240
UNIT_WEIGHTS = np.ones(ROW_COUNT)


def make_table(seed=0):
    """Return a large noise column, an offset, a small signal column with a few zeros and a category."""
    rng = np.random.default_rng(seed)
    noise, offset, signal = rng.normal(size=(3, ROW_COUNT))
    category = np.eye(4)[rng.integers(0, 4, ROW_COUNT)]
    X = np.column_stack([1e4 * noise, 1e6 + offset, 1e-3 * (signal + 5), category])
    X[:3, 2] = 0
    return X, np.digitize(signal + offset, [-0.6, 0.6])


def make_one_hot():
    categories = np.random.default_rng(0).integers(0, [2, 200], (ROW_COUNT, 2))
    return sp.csr_array(OneHotEncoder().fit_transform(categories))


def make_tfidf():
    return sp.csr_array(normalize(sp.random_array((ROW_COUNT, 300), density=0.03, rng=0, format="csr")))


@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("seed", range(3))
def test_merged_statistics_equal_those_of_repeated_rows(container, seed):
    X = make_table(seed)[0]
    X[:, -1] = 0.1
    weights = np.random.default_rng(seed).integers(0, 3, ROW_COUNT)
    parts = [slice(0, 20), slice(20, 200), slice(200, None)]
    actual = merge_column_statistics(
        [compute_column_statistics(container(X[part]), weights[part].astype(float)) for part in parts]
    )
    repeated = np.repeat(X, weights, axis=0)
    np.testing.assert_allclose(actual.mean, repeated.mean(axis=0))
    np.testing.assert_allclose(actual.variance[:-1], repeated.var(axis=0)[:-1])
    assert actual.variance[-1] == 0
    if container is sp.csr_array:
        np.testing.assert_allclose(actual.density, (repeated != 0).mean(axis=0))


@pytest.mark.parametrize(
    "model",
    [
        minrisk.MSVM(tol=1e-7),
        minrisk.SVOR(tol=1e-9),
        minrisk.OrdinalLogistic(tol=1e-12),
        minrisk.MultinomialLogistic(kernel="laplacian", tol=1e-12),
    ],
    ids=repr,
)
def test_a_table_gives_the_same_model_in_dense_and_csr_format(model):
    X, y = make_table()
    X_test = make_table(1)[0]
    expected = clone(model).fit(X, y)
    actual = clone(model).fit(sp.csr_array(X), y)
    assert actual.alpha_ == pytest.approx(expected.alpha_)
    assert actual.result_.objective == pytest.approx(expected.result_.objective, rel=1e-6)
    for rows in X_test, sp.csr_array(X_test):
        assert np.mean(actual.predict(rows) == expected.predict(X_test)) > 0.99


@pytest.mark.parametrize(
    "model",
    [minrisk.OrdinalLogistic(kernel="poly", coef0=1), minrisk.MultinomialLogistic(penalize_intercept=True)],
    ids=repr,
)
def test_models_that_depend_on_the_origin_learn_from_a_csr_table(model):
    X, y = make_table()
    X_test, y_test = make_table(1)
    expected = clone(model).fit(X, y).score(X_test, y_test)
    assert clone(model).fit(sp.csr_array(X), y).score(sp.csr_array(X_test), y_test) > expected - 0.03


@pytest.mark.parametrize("make_matrix", [make_one_hot, make_tfidf])
def test_normalized_rows_are_neither_scaled_nor_copied(make_matrix):
    X = make_matrix()
    scaling = fit_scaling(X, UNIT_WEIGHTS, "auto", free_shift=True)
    assert np.shares_memory(scaling.apply(X).store.data, X.data)


def test_only_columns_with_units_are_scaled_beside_rare_columns():
    numeric = make_table()[0][:, :3]
    rare_amount = 500.0 * (np.arange(ROW_COUNT) % 20 == 0)
    rare = sp.hstack([make_tfidf(), make_one_hot()])
    X = sp.hstack([sp.csr_array(np.column_stack([numeric, rare_amount])), rare], format="csr")
    features = fit_scaling(X, UNIT_WEIGHTS, "auto", free_shift=True).transform_sparse(X)
    assert features.nnz <= X.nnz + 3
    standardized = (numeric - numeric.mean(axis=0)) / numeric.std(axis=0)  # The offset costs it 6 digits.
    np.testing.assert_allclose(features[:, :3].toarray(), standardized, atol=1e-8)
    np.testing.assert_allclose(features[:, [3]].toarray().ravel(), rare_amount / 500)
    np.testing.assert_array_equal(features[:, 4:].toarray(), rare.toarray())


def test_a_row_of_zero_weight_does_not_affect_the_scaling():
    X = sp.vstack([make_one_hot(), 1e6 * make_one_hot()[[0]]], format="csr")
    scaling = fit_scaling(X, np.append(UNIT_WEIGHTS, 0), "auto", free_shift=False)
    assert (scaling.factor == 1).all()
