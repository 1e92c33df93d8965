"""Frequency, sampling and ambiguous weights on the array models."""

import numpy as np
import pytest
from hinge_reference import make_ordinal_data
from inference_reference import (
    HOUSING,
    HOUSING_COUNTS,
    HOUSING_ORDER,
    HOUSING_X,
    fit_housing,
)
from numpy.testing import assert_allclose

import minrisk
from minrisk import MultinomialLogistic, OrdinalLogistic
from minrisk.inference import likelihood_ratio

both_models = pytest.mark.parametrize("estimator", [OrdinalLogistic, MultinomialLogistic])
STANDARD_ERROR_ROUTES = {
    "summary": lambda model: model.summary(),
    "robust_summary": lambda model: model.summary(robust=True),
    "standard_errors": lambda model: model.standard_errors_,
    "covariance": lambda model: model.estimates_.covariance,
    "robust_covariance": lambda model: model.estimates_.robust_covariance,
    "marginal_effects": lambda model: model.marginal_effects(HOUSING_X),
    "brant_test": lambda model: model.brant_test(HOUSING_X, HOUSING["Sat"], HOUSING_COUNTS),
    "likelihood_ratio": lambda model: likelihood_ratio(fit_housing(X=HOUSING_X.iloc[:, :5]), model),
}


@pytest.mark.parametrize("weights", [HOUSING_COUNTS, HOUSING_COUNTS / 1681 * 1681], ids=["exact", "rounded"])
@pytest.mark.parametrize("route", STANDARD_ERROR_ROUTES)
def test_integer_weights_of_no_type_fit_but_give_no_standard_errors(route, weights):
    model = fit_housing(weights=weights, weight_type=None)
    assert_allclose(model.coef_, fit_housing().coef_, atol=1e-9)
    with pytest.raises(ValueError, match=r'weight_type="frequency".*weight_type="sampling"'):
        STANDARD_ERROR_ROUTES[route](model)


def test_ambiguous_weights_stay_ambiguous_in_a_model_file(tmp_path):
    minrisk.save(fit_housing(weight_type=None), tmp_path / "model")
    model = minrisk.load(tmp_path / "model")
    assert not hasattr(model, "standard_errors_")
    with pytest.raises(ValueError, match="weight_type"):
        model.summary()


@both_models
def test_frequencies_equal_repeated_rows(estimator):
    rows = np.arange(72).repeat(HOUSING_COUNTS)
    repeated = estimator(order=HOUSING_ORDER, alpha=0).fit(HOUSING_X.iloc[rows], HOUSING["Sat"].iloc[rows])
    weighted = fit_housing(estimator, weights=HOUSING_COUNTS / 1681 * 1681)
    assert_allclose(weighted.standard_errors_, repeated.standard_errors_, rtol=1e-6)
    assert_allclose([weighted.aic_, weighted.bic_], [repeated.aic_, repeated.bic_])


@both_models
def test_weights_of_zero_and_one_select_rows(estimator):
    X, y = make_ordinal_data(noise=2)
    is_selected = np.arange(len(y)) % 3 > 0
    weighted = estimator(alpha=0).fit(X, y, is_selected)
    selected = estimator(alpha=0).fit(X[is_selected], y[is_selected])
    assert_allclose(weighted.standard_errors_, selected.standard_errors_, rtol=1e-6)


@pytest.mark.parametrize("scale", [1, 0.01])
def test_fractional_weights_get_sandwich_errors(scale):
    # R 4.2.2: sqrt(diag(sandwich(clm(Sat ~ Infl + Type + Cont, data = housing, weights = sqrt(Freq)))))
    expected = [0.5589599, 0.5758963, 0.6493876, 0.6276751, 0.6500119, 0.4660378]
    model = fit_housing(weights=scale * np.sqrt(HOUSING_COUNTS), weight_type=None)
    assert_allclose(model.standard_errors_, [expected], atol=1e-7)
    assert "sampling weights" in str(model.summary())


@both_models
@pytest.mark.parametrize("scale", [1e-3, 1000])
def test_the_scale_of_sampling_weights_is_irrelevant(estimator, scale):
    def describe(weights):
        model = fit_housing(estimator, weights=weights, weight_type="sampling")
        penalized = fit_housing(estimator, weights=weights, weight_type="sampling", alpha="auto")
        return [
            *model.standard_errors_.ravel(),
            model.log_likelihood_,
            model.aic_,
            model.bic_,
            penalized.alpha_,
        ]

    assert_allclose(describe(scale * HOUSING_COUNTS), describe(HOUSING_COUNTS), rtol=1e-6)


def test_the_design_based_aic_counts_the_parameters_under_equal_weights():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(5000, 2))
    y = np.digitize(X.sum(axis=1) + rng.logistic(size=5000), [-1, 1])
    model = OrdinalLogistic(alpha=0, weight_type="sampling").fit(X, y, np.full(5000, 40))
    assert model.aic_ == pytest.approx(OrdinalLogistic(alpha=0).fit(X, y).aic_, abs=0.5)


@both_models
@pytest.mark.parametrize(
    ("parameters", "message"),
    [({"weight_type": "survey"}, "weight_type must be"), ({"weights": HOUSING_COUNTS / 7}, "are integers")],
)
def test_an_invalid_weight_type_is_refused(estimator, parameters, message):
    with pytest.raises(ValueError, match=message):
        fit_housing(estimator, **parameters)
