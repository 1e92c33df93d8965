"""The array models' covariances and marginal effects against finite differences."""

import numpy as np
import pytest
import scipy.sparse as sp
from hinge_reference import make_ordinal_data
from inference_reference import (
    HOUSING_X,
    LINK_DISTRIBUTIONS,
    differentiate,
    fit_housing,
)
from numpy.testing import assert_allclose
from scipy import special
from sklearn.base import clone

from minrisk import MultinomialLogistic, OrdinalLogistic

MODELS = [MultinomialLogistic(), *map(OrdinalLogistic, ["logit", "probit", "cloglog"])]


def compute_probabilities(model, values, X):
    """Return the probabilities for parameters in the order of `estimates_.values`."""
    count = len(model.classes_) - 1
    scores = X @ values[:-count].reshape(-1, X.shape[1]).T
    if isinstance(model, OrdinalLogistic):
        return np.diff(LINK_DISTRIBUTIONS[model.link].cdf(values[-count:] - scores), prepend=0, append=1)
    return special.softmax(np.pad(scores + values[-count:], ((0, 0), (1, 0))), axis=1)


@pytest.fixture(params=MODELS, ids=str)
def weighted_fit(request):
    """A model of two continuous columns and a 0/1 column, with its training rows."""
    X, y = make_ordinal_data(150, 3, 4, noise=2)
    X = np.column_stack([X[:, 0], 3 * X[:, 1] + 2, X[:, 2] > 0])
    weights = np.random.default_rng(0).integers(0, 4, 150)
    return clone(request.param).set_params(alpha=0, weight_type="frequency").fit(X, y, weights), X, y, weights


def test_covariances_match_finite_differences(weighted_fit):
    model, X, y, weights = weighted_fit
    estimates = model.estimates_

    def compute_scores(values):
        return differentiate(
            lambda point: np.log(compute_probabilities(model, point, X)[np.arange(150), y]), values
        )

    covariance = np.linalg.inv(
        -differentiate(lambda point: compute_scores(point) @ weights, estimates.values)
    )
    scores = compute_scores(estimates.values)
    assert_allclose(estimates.covariance, covariance, atol=1e-6)
    assert_allclose(
        estimates.robust_covariance, covariance @ (scores * weights) @ scores.T @ covariance, atol=1e-6
    )


@pytest.mark.parametrize("convert", [np.asarray, sp.csr_array])
def test_effects_are_slopes_or_changes_from_zero_to_one(weighted_fit, convert):
    model, X, _, weights = weighted_fit
    values = model.estimates_.values

    def compute_effects(point):
        def average(rows):
            return np.average(compute_probabilities(model, point, rows), axis=0, weights=weights)

        slopes = differentiate(lambda shift: average(X + np.append(shift, 0)), np.zeros(2))
        return np.append(slopes, average(X * [1, 1, 0] + [0, 0, 1]) - average(X * [1, 1, 0]))

    jacobian = differentiate(compute_effects, values)
    table = model.marginal_effects(convert(X), weights).to_frame()
    assert_allclose(table["estimate"], compute_effects(values), atol=1e-7)
    assert_allclose(
        table["std_error"], np.sqrt(np.diag(jacobian.T @ model.estimates_.covariance @ jacobian)), atol=1e-6
    )


def test_a_continuous_column_has_a_slope_even_in_a_row_where_it_is_one(weighted_fit):
    model = weighted_fit[0]
    at_one, near_one = (model.marginal_effects([[value, 2, 0]]).to_frame() for value in (1, 1 + 1e-9))
    assert_allclose(at_one["estimate"], near_one["estimate"], atol=1e-7)


@pytest.mark.parametrize("standardize", [True, False])
@pytest.mark.parametrize("convert", [np.asarray, sp.csr_array, np.float32])
def test_binary_columns_are_found_in_every_format(convert, standardize):
    X = convert(HOUSING_X.assign(Twice=2 * HOUSING_X["InflHigh"] * HOUSING_X["ContHigh"]).to_numpy(float))
    notes = fit_housing(X=X, standardize=standardize).marginal_effects(X).notes
    assert "['x0', 'x1', 'x2', 'x3', 'x4', 'x5'] are changes from 0 to 1" in notes[-1]
