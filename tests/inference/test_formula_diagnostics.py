"""Aliasing, separation, crossing curves and convergence in the formula models."""

import numpy as np
import pandas as pd
import pytest
from inference_reference import LINK_DISTRIBUTIONS, WINE
from numpy.testing import assert_allclose
from sklearn.exceptions import ConvergenceWarning

from minrisk import CumulativeLinkModel, MultinomialModel, OrdinalLogistic
from minrisk.inference import likelihood_ratio


@pytest.mark.parametrize("estimator", [CumulativeLinkModel, MultinomialModel])
def test_an_aliased_term_is_named_and_changes_nothing(estimator, patients):
    with pytest.warns(UserWarning, match=r"Aliased.*months.*constant"):
        model = estimator("grade ~ age + months + constant").fit(
            patients.assign(months=12 * patients["age"], constant=0.1)
        )
    expected = estimator("grade ~ age").fit(patients)
    assert_allclose(model.params_.dropna(), expected.params_)
    assert_allclose(model.standard_errors_.dropna(), expected.standard_errors_)
    assert model.aic_ == pytest.approx(expected.aic_)
    assert "Aliased" in str(model.summary())


def test_a_term_that_is_both_location_and_nominal_is_named():
    with pytest.warns(UserWarning, match=r"\['contact'\] are both location and nominal") as caught:
        model = CumulativeLinkModel("rating ~ temp + contact", nominal="contact").fit(WINE)
    assert len(caught) == 1
    assert np.isnan(model.params_["contact[T.yes]"])
    assert model.log_likelihood_ == pytest.approx(-86.208553, abs=1e-6)
    assert model.wald_test("contact").to_frame()["df"].item() == 4


@pytest.mark.parametrize("link", [*LINK_DISTRIBUTIONS, "multinomial"])
def test_separation_is_named_and_the_other_terms_reach_their_limits(link, patients):
    is_rare = patients.index.isin(patients.index[patients["grade"] == 3][:3])

    def fit(right_side, data):
        formula = f"grade ~ {right_side}"
        return (
            MultinomialModel(formula) if link == "multinomial" else CumulativeLinkModel(formula, link=link)
        ).fit(data)

    with pytest.warns(ConvergenceWarning, match=r"Separation: \[[^]]*rare"):
        model = fit("age + rare", patients.assign(rare=is_rare))
    expected = fit("age", patients[~is_rare])
    assert model.result_.status == "separable"
    assert_allclose(model.params_.dropna(), expected.params_, atol=1e-5)
    assert_allclose(model.standard_errors_.dropna(), expected.standard_errors_, atol=1e-5)
    assert model.predict({"age": [50], "rare": [True]}).tolist() == [3]
    with pytest.raises(ValueError, match="Separation"):
        model.marginal_effects(patients.assign(rare=is_rare))


@pytest.mark.parametrize("link", LINK_DISTRIBUTIONS)
def test_complete_separation_is_named(link):
    data = {"x": np.arange(30), "y": np.arange(30) // 10}
    with pytest.warns(ConvergenceWarning, match=r"Separation: \['x'"):
        model = CumulativeLinkModel("y ~ x", link=link).fit(data)
    assert model.score(data) == 0


def test_an_empty_cell_of_a_nominal_term_is_named():
    with pytest.warns(ConvergenceWarning, match=r"1\|2:temp\[T.warm\]"):
        model = CumulativeLinkModel("rating ~ contact", nominal="temp").fit(WINE)
    assert model.params_.isna()[["contact[T.yes]", "2|3:temp[T.warm]"]].tolist() == [False, False]


def test_parameters_that_the_data_do_not_identify_are_named(patients):
    with pytest.warns(ConvergenceWarning, match="scale:treated"):
        CumulativeLinkModel("grade ~ 1", nominal="treated", scale="treated").fit(patients)


def test_separation_stops_a_mixed_model(patients):
    with pytest.raises(ValueError, match=r"Separation: \['top'"):
        CumulativeLinkModel("grade ~ top + (1 | clinic)").fit(patients.assign(top=patients["grade"] == 3))


def test_rows_whose_curves_cross_are_reported_and_get_valid_probabilities(patients):
    model = CumulativeLinkModel("grade ~ region", nominal="age").fit(patients)
    rows = pd.DataFrame({"age": [50, -3000, 3000], "region": "east"}, index=["inside", "below", "above"])
    with pytest.warns(
        UserWarning, match=r"\['age'\] make the cumulative curves cross in the rows \['(below|above)'"
    ):
        probabilities = model.predict_proba(rows)
    assert probabilities.min() >= 0
    assert_allclose(probabilities.sum(axis=1), 1)
    with pytest.warns(UserWarning, match="cross"):
        assert model.predict_proba_interval(rows)["low"].isna().any(axis=1).tolist()[:2] == [False, True]


def test_an_unfinished_fit_warns_and_has_no_standard_errors():
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        model = CumulativeLinkModel("rating ~ temp", max_iter=1).fit(WINE)
    with pytest.raises(ValueError, match="max_iter"):
        model.summary()


def test_a_fit_that_starts_from_a_sample_reaches_the_same_optimum():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.normal(size=21_000), "rare": np.arange(21_000) < 6})
    y = np.digitize(X["x"] + rng.logistic(size=21_000), [-1, 1, 8])
    model = CumulativeLinkModel("y ~ x + rare").fit(X, y)
    assert_allclose(model.params_, OrdinalLogistic(alpha=0).fit(X, y).estimates_.values, atol=1e-6)


def test_the_summary_of_hundreds_of_thresholds_is_short():
    rng = np.random.default_rng(0)
    x = rng.normal(size=2000)
    summary = (
        CumulativeLinkModel("y ~ x")
        .fit({"x": x, "y": (x + rng.logistic(size=2000)).argsort().argsort() // 10})
        .summary()
    )
    assert len(summary.to_frame()) == 200
    assert len(str(summary).splitlines()) < 20


def test_odds_ratios_favor_higher_levels_for_location_and_nominal_terms():
    table = CumulativeLinkModel("rating ~ temp", nominal="contact").fit(WINE).summary().to_frame()
    columns = ["odds_ratio", "odds_low", "odds_high"]
    assert_allclose(
        table.loc["temp[T.warm]", columns], np.exp(table.loc["temp[T.warm]", ["estimate", "low", "high"]])
    )
    nominal = table.loc["2|3:contact[T.yes]"]
    assert_allclose(nominal[columns], np.exp(-nominal[["estimate", "high", "low"]]))


def test_terms_are_found_by_any_spelling_and_unknown_ones_are_named(patients):
    model = CumulativeLinkModel("grade ~ region * treated + bs(age,df=4)", scale="region").fit(patients)
    for terms, df in [
        ("treated:region", 2),
        ("bs(age,df=4)", 4),
        ("scale:region", 2),
        (["region", "region[T.west]"], 2),
    ]:
        assert model.wald_test(terms).to_frame()["df"].item() == df
    with pytest.raises(ValueError, match="no term or parameter 'income'"):
        model.wald_test("income")


def test_likelihood_ratio_compares_formula_models_of_the_same_rows(patients):
    smaller = CumulativeLinkModel("grade ~ age", threshold="equidistant").fit(patients)
    larger = CumulativeLinkModel("grade ~ poly(age, 2)").fit(patients)
    assert likelihood_ratio(smaller, larger)[:2] == pytest.approx(
        (2 * (larger.log_likelihood_ - smaller.log_likelihood_), 2)
    )
    with pytest.raises(ValueError, match="same rows"):
        likelihood_ratio(smaller, CumulativeLinkModel("grade ~ poly(age, 2)").fit(patients[1:]))
    with pytest.raises(ValueError, match=r"only the smaller has \['age'\]"):
        likelihood_ratio(smaller, CumulativeLinkModel("grade ~ region").fit(patients))
