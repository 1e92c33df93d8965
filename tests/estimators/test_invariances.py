"""Transformations of the input under which a fit is invariant."""

import numpy as np
import pytest
from hinge_reference import make_ordinal_data
from numpy.testing import assert_allclose, assert_array_equal

import minrisk
from minrisk import costs

HINGE_NAMES = ["MORD", "PiecewiseMORD", "CrammerSinger", "RoundedRegression", "SVOR", "MSVM"]
NAMES = [*HINGE_NAMES, "MultinomialLogistic", "OrdinalLogistic"]
pytestmark = pytest.mark.parametrize("seed", range(3))


def fit_model(name, X, y, sample_weight=None, **options):
    options = {"tol": 1e-8, "cost": costs.asymmetric(2, 1)} | options
    return getattr(minrisk, name)(**options).fit(X, y, sample_weight)


def assert_same_fit(first, second):
    assert_allclose(first.alpha_, second.alpha_, rtol=1e-9)
    assert_allclose(first.result_.objective, second.result_.objective, rtol=1e-7)


@pytest.mark.parametrize("name", NAMES)
def test_weights_equal_repeated_rows(name, seed):
    X, y = make_ordinal_data(60, 3, 4, seed)
    counts = np.random.default_rng(seed).integers(0, 4, len(y))
    assert_same_fit(
        fit_model(name, X, y, counts), fit_model(name, X.repeat(counts, axis=0), y.repeat(counts))
    )


@pytest.mark.parametrize("name", NAMES)
def test_row_order_and_label_names(name, seed):
    X, y = make_ordinal_data(60, 3, 4, seed)
    rng = np.random.default_rng(seed)
    shuffle = rng.permutation(len(y))
    names = rng.permutation(list("abcd"))
    first, second = (
        fit_model(name, X, y + 1),
        fit_model(name, X[shuffle], names[y[shuffle]], order=list(names)),
    )
    assert_same_fit(first, second)
    assert (names[first.predict(X) - 1] == second.predict(X)).mean() > 0.95


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("cost", [costs.absolute, costs.asymmetric(3, 1)])
def test_the_unit_of_cost_under_default_settings(name, cost, seed):
    X, y = make_ordinal_data(200, 3, 5, seed)
    matrix = cost(np.arange(5)[:, None], np.arange(5))
    euros, cents = (getattr(minrisk, name)(cost=matrix * unit).fit(X, y) for unit in (0.37, 37))
    assert_array_equal(euros.predict(X), cents.predict(X))


@pytest.mark.parametrize("name", ["MORD", "PiecewiseMORD", "SVOR"])
def test_the_unit_and_origin_of_the_levels(name, seed):
    X, y = make_ordinal_data(200, 3, 5, seed)
    plain, years = (getattr(minrisk, name)().fit(X, labels) for labels in (y, 1990 + 5 * y))
    assert_array_equal(1990 + 5 * plain.predict(X), years.predict(X))


@pytest.mark.parametrize("name", NAMES)
def test_reversed_order_gives_the_same_predictions(name, seed):
    X, y = make_ordinal_data(60, 3, 4, seed)
    ascending, descending = (
        fit_model(name, X, y),
        fit_model(name, X, y, order=[3, 2, 1, 0], cost=costs.asymmetric(1, 2)),
    )
    assert_same_fit(ascending, descending)
    assert (ascending.predict(X) == descending.predict(X)).mean() > 0.95


@pytest.mark.parametrize("name", NAMES)
def test_the_same_call_gives_the_same_model(name, seed):
    X, y = make_ordinal_data(200, 3, 4, seed)
    first, second = (getattr(minrisk, name)().fit(X, y) for _ in range(2))
    assert_array_equal(first.decision_function(X), second.decision_function(X))
