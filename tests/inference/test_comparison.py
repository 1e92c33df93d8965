"""The likelihood-ratio and Brant tests against R.

The versions are R 4.2.2, MASS 7.3-58, ordinal 2022.11-16, sandwich 3.0-2 and nnet 7.3-18.
In the R commands, `people <- housing[rep(1:72, housing$Freq), ]`.
"""

import numpy as np
import pytest
from inference_reference import (
    HOUSING,
    HOUSING_COUNTS,
    HOUSING_X,
    fit_housing,
)
from numpy.testing import assert_allclose

from minrisk import MultinomialLogistic, OrdinalLogistic
from minrisk.inference import likelihood_ratio


def test_likelihood_ratio_matches_anova():
    # anova(clm(Sat ~ Infl + Type, data = people), clm(Sat ~ Infl + Type + Cont, data = people))
    small, large = fit_housing(X=HOUSING_X.iloc[:, :5]), fit_housing()
    assert likelihood_ratio(small, large) == pytest.approx((14.3062061, 1, 0.00015535186), rel=1e-7)
    assert likelihood_ratio(large, small) == likelihood_ratio(small, large)


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"link": "probit"}, "one link"),
        ({"estimator": MultinomialLogistic}, "one link"),
        ({"X": HOUSING_X.iloc[:, 3:]}, "only the smaller has"),
        ({"weights": HOUSING_COUNTS + 1}, "same rows"),
        ({"weight_type": "sampling"}, "frequency weights"),
        ({"X": HOUSING_X.iloc[:, :5]}, "equally many"),
    ],
)
def test_likelihood_ratio_refuses_models_that_are_not_nested(parameters, message):
    with pytest.raises(ValueError, match=message):
        likelihood_ratio(fit_housing(X=HOUSING_X.iloc[:, :5]), fit_housing(**parameters))


def test_brant_matches_two_glm_fits():
    # X <- model.matrix(~ Infl + Type + Cont, people); k <- as.integer(people$Sat)
    # a <- glm(k > 1 ~ X - 1, binomial, epsilon = 1e-14); b <- glm(k > 2 ~ X - 1, binomial, epsilon = 1e-14)
    # C <- vcov(a) %*% crossprod(X, X * fitted(b) * (1 - fitted(a))) %*% vcov(b)
    # V <- (vcov(a) + vcov(b) - C - t(C))[-1, -1]; d <- (coef(a) - coef(b))[-1]
    # c(d %*% solve(V, d), d^2 / diag(V))
    expected = [8.5344940, 0.3173383, 0.1965045, 0.4681519, 2.8047523, 0.0312260, 1.2859403]
    for columns in (HOUSING_X, HOUSING_X.assign(copy=HOUSING_X["InflHigh"])):
        table = fit_housing(X=columns).brant_test(columns, HOUSING["Sat"], HOUSING_COUNTS).to_frame()
        assert_allclose(table["chi_squared"], expected, atol=1e-6)
        assert table["df"].tolist() == [6] + [1] * 6


def test_brant_has_uniform_null_p_values_and_finds_the_nonparallel_column():
    def compute_p_values(seed, spread):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(800, 2))
        y = np.digitize(X.sum(axis=1) / 2 + np.exp(spread * X[:, 1]) * rng.logistic(size=800), [-1, 0, 1])
        return OrdinalLogistic(alpha=0).fit(X, y).brant_test(X, y).numbers["p_value"]

    assert 0.38 < np.mean([compute_p_values(seed, 0)[0] for seed in range(40)]) < 0.62
    overall, parallel, nonparallel = compute_p_values(0, 0.5)
    assert max(overall, nonparallel) < 1e-4 < 0.01 < parallel
