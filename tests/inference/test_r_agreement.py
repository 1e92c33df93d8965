"""The formula models against R. reference/results.json holds its commands and results by name."""

import numpy as np
import pytest
from inference_reference import HOUSING, HOUSING_ORDER, WINE, differentiate
from numpy.testing import assert_allclose
from scipy import stats

from minrisk import CumulativeLinkModel, MultinomialModel

ADDITIVE = "rating ~ temp + contact"
FIXED_MODELS = {
    "null": CumulativeLinkModel("rating ~ 1"),
    "interaction": CumulativeLinkModel("rating ~ temp * contact"),
    **{link: CumulativeLinkModel(ADDITIVE, link=link) for link in ("probit", "cloglog", "loglog")},
    "nominal": CumulativeLinkModel("rating ~ temp", nominal="contact"),
    "scale": CumulativeLinkModel(ADDITIVE, scale="temp"),
    "equidistant": CumulativeLinkModel("rating ~ temp", nominal="~ contact", threshold="equidistant"),
    "symmetric_even": CumulativeLinkModel(ADDITIVE, threshold="symmetric"),
    "symmetric_odd": CumulativeLinkModel("y ~ x + arm", threshold="symmetric"),
    "offset": CumulativeLinkModel("y ~ arm + offset(x)", scale="arm"),
    "polynomial": CumulativeLinkModel("y ~ poly(x, 2) * arm"),
}
MIXED_MODELS = {
    "laplace": CumulativeLinkModel(f"{ADDITIVE} + (1 | judge)"),
    "laplace_probit": CumulativeLinkModel(f"{ADDITIVE} + (1 | judge)", link="probit"),
    # The links "cloglog" and "loglog" of clmm are the reverse of those of clm.
    "laplace_cloglog": CumulativeLinkModel(f"{ADDITIVE} + (1 | judge)", link="loglog"),
    "quadrature": CumulativeLinkModel(f"{ADDITIVE} + (1 | judge)", n_agq=10),
    "nested": CumulativeLinkModel("y ~ x + arm + (1 | school / class)"),
    "crossed": CumulativeLinkModel("y ~ x + arm + (1 | school) + (1 | rater)"),
    "nested_and_crossed": CumulativeLinkModel("y ~ x + arm + (1 | school / class) + (1 | rater)"),
    "random_nominal": CumulativeLinkModel("rating ~ temp + (1 | judge)", nominal="contact"),
    "random_scale": CumulativeLinkModel(f"{ADDITIVE} + (1 | judge)", scale="temp", n_agq=10),
}
SURVEY_DESIGNS = {
    "cluster": ("cluster", {"cluster": "dnum"}),
    "cluster_population": ("cluster", {"cluster": "dnum", "population_size": "fpc"}),
    "weights": ("strata", {}),
    "strata": ("strata", {"strata": "stype", "population_size": "fpc"}),
    "cluster_strata": ("strata", {"cluster": "dnum", "strata": "stype"}),
}


def assert_matches_clm(model, expected, tolerance):
    """Compare in the order of R, whose thresholds and nominal effects come first."""
    parts = [parameter.part for parameter in model.estimates_.parameters]
    order = np.argsort(
        [["intercept", "nominal", "location", "scale"].index(part) for part in parts], kind="stable"
    )
    assert_allclose(model.params_.iloc[order], expected["estimates"], atol=tolerance, rtol=0)
    assert_allclose(model.standard_errors_.iloc[order], expected["errors"], atol=tolerance, rtol=0)
    if "log_likelihood" in expected:
        assert model.log_likelihood_ == pytest.approx(expected["log_likelihood"], abs=tolerance)


def fit_housing_formula(formula, **parameters):
    return CumulativeLinkModel(formula, order=HOUSING_ORDER, **parameters).fit(
        HOUSING, frequency_weights="Freq"
    )


@pytest.mark.parametrize("name", FIXED_MODELS)
def test_fixed_effects_match_clm(name, r_results, ratings):
    model = FIXED_MODELS[name]
    assert_matches_clm(model.fit(ratings if model.formula.startswith("y") else WINE), r_results[name], 1e-6)


def test_the_cauchit_link_is_at_the_exact_maximum_near_clm(r_results):
    model = CumulativeLinkModel(ADDITIVE, link="cauchit").fit(WINE)
    # clm puts the outer thresholds at +-1e5, which loses 3e-6 of the Cauchy distribution on each side.
    assert_matches_clm(model, r_results["cauchit"], 5e-4)
    X = (WINE[["temp", "contact"]] == ["warm", "yes"]).to_numpy()

    def compute_log_likelihood(values):
        thresholds = np.concatenate([[-np.inf], values[2:], [np.inf]])
        lower, upper = stats.cauchy.cdf(thresholds[[WINE["rating"] - 1, WINE["rating"]]] - X @ values[:2])
        return np.log(upper - lower).sum()

    assert_allclose(differentiate(compute_log_likelihood, model.params_.to_numpy()), 0, atol=1e-7)


def test_frequency_weights_match_clm(r_results):
    model = fit_housing_formula("Sat ~ Infl + Type", nominal="Cont", scale="Infl", link="probit")
    assert_matches_clm(model, r_results["frequencies"], 1e-6)
    assert model.n_observations_ == 1681
    assert model.bic_ == pytest.approx(11 * np.log(1681) - 2 * model.log_likelihood_)


def test_a_spline_spans_the_same_functions_as_in_r(r_results, ratings):
    model = CumulativeLinkModel("y ~ bs(x, df=5) + arm").fit(ratings)
    assert model.log_likelihood_ == pytest.approx(r_results["spline"], abs=1e-6)


@pytest.mark.parametrize("name", MIXED_MODELS)
def test_random_intercepts_match_clmm(name, r_results, ratings):
    model = MIXED_MODELS[name]
    model.fit(ratings if model.formula.startswith("y") else WINE)
    expected = r_results[name]
    assert_matches_clm(model, expected, 1e-3)
    for r_name, variance in expected["variances"].items():
        grouping = ":".join(reversed(r_name.split(":")))
        assert model.variance_components_[grouping] == pytest.approx(variance, abs=1e-3)
        if "modes" in expected:
            assert_allclose(
                np.sort(model.random_effects_[grouping]), np.sort(expected["modes"][r_name]), atol=1e-3
            )


@pytest.mark.parametrize("name", SURVEY_DESIGNS)
def test_survey_designs_match_svyolr(name, r_results, schools):
    sample, design = SURVEY_DESIGNS[name]
    model = CumulativeLinkModel("band ~ ell + meals").fit(schools[sample], sampling_weights="pw", **design)
    assert_allclose(model.params_, r_results[name]["estimates"], atol=1e-6, rtol=0)
    assert_allclose(model.standard_errors_, r_results[name]["errors"], atol=1e-6, rtol=0)


@pytest.mark.parametrize(
    ("name", "design_name"), [("jackknife", "cluster_population"), ("jackknife_strata", "cluster_strata")]
)
def test_the_jackknife_matches_replicate_designs(name, design_name, r_results, schools):
    sample, design = SURVEY_DESIGNS[design_name]
    model = CumulativeLinkModel("band ~ meals").fit(
        schools[sample], sampling_weights="pw", variance="jackknife", **design
    )
    assert_matches_clm(model, r_results[name], 1e-6)


def test_a_cluster_of_incomplete_rows_stays_in_the_design(r_results, schools):
    data = schools["cluster"]
    data = data.assign(ell=data["ell"].mask((data["dnum"] == 406) | (data["meals"] > 95)))
    model = CumulativeLinkModel("band ~ ell + meals").fit(data, sampling_weights="pw", cluster="dnum")
    assert_allclose(model.standard_errors_, r_results["cluster_missing"]["errors"], atol=1e-6, rtol=0)
    assert model.design_df_ == 12  # 13 of the 15 clusters have a complete row.


def test_scale_effects_under_a_survey_design_match_r(r_results, schools):
    model = CumulativeLinkModel("band ~ meals", scale="ell")
    model.fit(schools["cluster"], sampling_weights="pw", cluster="dnum")
    assert_matches_clm(model, r_results["survey_scale"], 1e-6)


def test_a_multinomial_model_under_a_survey_design_matches_r(r_results, schools):
    model = MultinomialModel("stype ~ ell + meals").fit(
        schools["cluster"], sampling_weights="pw", cluster="dnum"
    )
    assert list(model.params_.index[:4]) == ["H:Intercept", "H:ell", "H:meals", "M:Intercept"]
    assert_allclose(model.params_, r_results["survey_multinomial"]["estimates"], atol=1e-6, rtol=0)
    assert_allclose(model.standard_errors_, r_results["survey_multinomial"]["errors"], atol=1e-6, rtol=0)


def test_a_survey_wald_test_matches_regtermtest(r_results, schools):
    model = CumulativeLinkModel("band ~ ell + meals").fit(
        schools["cluster"], sampling_weights="pw", cluster="dnum"
    )
    result = model.wald_test(["ell", "meals"]).to_frame().iloc[0]
    assert result["chi_squared"] == pytest.approx(r_results["survey_wald"], rel=1e-5)
    assert (result["df"], result["denominator_df"]) == (2, 13)


@pytest.mark.parametrize(("method", "name"), [("anova", "drop1"), ("nominal_test",) * 2, ("scale_test",) * 2])
def test_likelihood_ratio_tests_match_r(method, name, r_results):
    table = getattr(fit_housing_formula("Sat ~ Infl + Type + Cont"), method)().to_frame()
    assert_allclose(table["chi_squared"], r_results[name], atol=1e-6)
    assert table["df"].to_dict() == {"Infl": 2, "Type": 3, "Cont": 1}


def test_type_two_wald_tests_match_r(r_results):
    table = fit_housing_formula("Sat ~ Infl * Type + Cont").anova("wald").to_frame()
    assert_allclose(table["chi_squared"], r_results["wald_anova"], atol=1e-5)


def test_profile_intervals_match_r(r_results):
    intervals = CumulativeLinkModel(ADDITIVE, scale="temp").fit(WINE).conf_int("profile")
    assert list(intervals.index) == ["temp[T.warm]", "contact[T.yes]", "scale:temp[T.warm]"]
    assert_allclose(intervals, r_results["profile"], atol=1e-4)  # R interpolates linearly.


def test_probability_intervals_match_r(r_results):
    actual = CumulativeLinkModel(ADDITIVE, scale="temp").fit(WINE).predict_proba_interval(WINE.iloc[[0, 6]])
    for name, r_name in [("probability", "fit"), ("low", "lwr"), ("high", "upr")]:
        assert_allclose(actual[name], r_results["probability_interval"][r_name], atol=1e-6)
    assert list(actual.index) == [0, 6]
