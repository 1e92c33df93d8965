"""The estimates of the array models against R.

The versions are R 4.2.2, MASS 7.3-58, ordinal 2022.11-16, sandwich 3.0-2 and nnet 7.3-18.
In the R commands, `people <- housing[rep(1:72, housing$Freq), ]`.
"""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from hinge_reference import make_ordinal_data
from inference_reference import (
    HOUSING_COLUMNS,
    HOUSING_ORDER,
    HOUSING_X,
    fit_housing,
)
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

import minrisk
from minrisk import MultinomialLogistic, OrdinalLogistic

# clm(Sat ~ Infl + Type + Cont, data = housing, weights = Freq, link = link, gradTol = 1e-10)
CLM = {
    "logit": (
        [0.5663937, 1.2888191, -0.5723500, -0.3661864, -1.0910147, 0.3602840, -0.4961351, 0.6907083],
        [0.1046528, 0.1271561, 0.1192380, 0.1551733, 0.1514860, 0.0955358, 0.1248472, 0.1254719],
        [-1739.5746495, 3495.1492991, 3538.5664521],
    ),
    "probit": (
        [0.3464228, 0.7829146, -0.3475367, -0.2178875, -0.6641735, 0.2223858, -0.2998279, 0.4267208],
        [0.0641371, 0.0764262, 0.0722909, 0.0947661, 0.0918000, 0.0581227, 0.0761537, 0.0764043],
        [-1739.8444213, 3495.6888426, 3539.1059956],
    ),
    "cloglog": (
        [0.3820470, 0.9153748, -0.4071970, -0.2805277, -0.7424547, 0.2092253, -0.7962082, 0.0553758],
        [0.0702598, 0.0925604, 0.0860711, 0.1111493, 0.1013305, 0.0651056, 0.0896493, 0.0855965],
        [-1742.0265852, 3500.0531704, 3543.4703234],
    ),
}
both_models = pytest.mark.parametrize("estimator", [OrdinalLogistic, MultinomialLogistic])


@pytest.mark.parametrize(
    "parameters",
    [
        {},
        {"standardize": False},
        {"X": sp.csr_array(HOUSING_X.to_numpy(float))},
        {"priors": dict.fromkeys(HOUSING_ORDER, 1)},
    ],
    ids=["plain", "unscaled", "sparse", "priors"],
)
@pytest.mark.parametrize("link", CLM)
def test_cumulative_link_matches_clm(link, parameters):
    model, (values, errors, criteria) = fit_housing(link=link, **parameters), CLM[link]
    table = model.summary().to_frame()
    assert_allclose(np.append(model.coef_, model.thresholds_), values, atol=1e-7)
    assert_allclose(table[["estimate", "std_error"]].T, [values, errors], atol=1e-7)
    assert_allclose(model.standard_errors_, [errors[:6]], atol=1e-7)
    assert_allclose([model.log_likelihood_, model.aic_, model.bic_], criteria, atol=1e-6, rtol=0)
    assert ("odds_ratio" in table) == (link == "logit")


def test_summary_has_wald_intervals_and_odds_ratios():
    summary = fit_housing().summary()
    table = summary.to_frame()
    assert list(table.index) == [*HOUSING_COLUMNS, "Low|Medium", "Medium|High"]
    # coef(summary(fit)); confint(fit, type = "Wald")
    assert_allclose(table.loc[["TypeAtrium", "ContHigh"], "p_value"], [0.0182821, 0.0001625], atol=1e-7)
    assert_allclose(
        table.loc["InflMedium", ["low", "high", "odds_ratio"]], [0.3612781, 0.7715094, 1.761902], atol=1e-6
    )
    assert "InflMedium      0.566394   0.104653" in str(summary)
    assert_allclose(
        table.loc["InflMedium", ["odds_low", "odds_high"]], np.exp([0.3612781, 0.7715094]), atol=1e-6
    )
    assert "<td>0.566394</td>" in summary._repr_html_()


def test_names_stay_text():
    summary = fit_housing(X=HOUSING_X.rename(columns={"ContHigh": "<script>\x1b[2J[bold]:smile:"})).summary()
    assert "\x1b" not in str(summary)
    assert "[bold]:smile:" in str(summary)
    assert "<script>" not in summary._repr_html_()


def test_sandwich_errors():
    # sqrt(diag(sandwich(clm(Sat ~ Infl + Type + Cont, data = people))))
    errors = [0.1035969, 0.1286019, 0.1208655, 0.1529779, 0.1520587, 0.0962561, 0.1261948, 0.1263626]
    assert_allclose(fit_housing().summary(robust=True).to_frame()["std_error"], errors, atol=1e-7)


def test_multinomial_matches_multinom():
    # multinom(Sat ~ Infl + Type + Cont, housing, Freq, reltol = 1e-15)
    values = [
        [-0.4192287, 0.4463959, 0.6649353, -0.4356887, 0.1313703, -0.6665704, 0.3608519],
        [-0.1387427, 0.7348632, 1.6126311, -0.7356317, -0.4079781, -1.4123277, 0.4818270],
    ]
    errors = [
        [0.1729345, 0.1415573, 0.1863375, 0.1725329, 0.2231067, 0.2062533, 0.1323976],
        [0.1592296, 0.1369380, 0.1671317, 0.1552714, 0.2114966, 0.2001494, 0.1241371],
    ]
    model = fit_housing(MultinomialLogistic)
    table = model.summary().to_frame()
    assert table.index[1] == ("Medium", "InflMedium")
    assert_allclose(table[["estimate", "std_error"]].T, [np.ravel(values), np.ravel(errors)], atol=2e-7)
    assert model.classes_.tolist() == ["High", "Low", "Medium"]
    assert_allclose(
        np.column_stack([model.intercept_, model.coef_]), [values[1], [0] * 7, values[0]], atol=2e-7
    )
    assert_allclose(model.standard_errors_, [errors[1][1:], [0] * 6, errors[0][1:]], atol=2e-7)
    assert_allclose([model.log_likelihood_, model.aic_], [-1735.0419332, 3498.0838663], atol=1e-6, rtol=0)


@both_models
@pytest.mark.parametrize("store", [pd.DataFrame, sp.csr_array])
def test_aliased_columns_are_named_and_change_nothing(estimator, store):
    wider = HOUSING_X.astype(float).assign(
        InflLow=1.0 - HOUSING_X["InflMedium"] - HOUSING_X["InflHigh"], Always=7.0
    )
    model, plain = fit_housing(estimator, store(wider)), fit_housing(estimator)
    assert_allclose(model.coef_, np.pad(plain.coef_, ((0, 0), (0, 2))), atol=1e-7)
    assert_allclose(model.standard_errors_[:, :6], plain.standard_errors_, atol=1e-7)
    assert_allclose(model.predict_proba(store(wider)), plain.predict_proba(HOUSING_X), atol=1e-7)
    assert np.isnan(model.standard_errors_[0, 6:]).all()
    assert model.aic_ == pytest.approx(plain.aic_)
    assert ("['InflLow', 'Always']" if store is pd.DataFrame else "['x6', 'x7']") in str(model.summary())


@pytest.mark.parametrize("model", [MultinomialLogistic(), *map(OrdinalLogistic, CLM)], ids=str)
def test_separation_is_named(model):
    X, y = make_ordinal_data(500, 2, 3, noise=2)
    rare = np.isin(np.arange(500), np.flatnonzero(y == 2)[:2])
    table = pd.DataFrame({"a": X[:, 0], "rare": rare, "b": X[:, 1]})
    model = clone(model).set_params(alpha=0)
    with pytest.warns(ConvergenceWarning, match=r"no finite estimate: \['rare'\]"):
        model.fit(table, y)
    actual = model.summary().to_frame()
    assert "Separation by ['rare']" in str(model.summary())
    # The other terms tend to those of a fit without the separated rows.
    rest = clone(model).fit(table[["a", "b"]][~rare], y[~rare]).summary().to_frame()
    assert_allclose(actual.dropna(subset="estimate").iloc[:, :2], rest.iloc[:, :2], atol=1e-4)


@both_models
def test_fits_without_p_values_say_why(estimator):
    X, y = make_ordinal_data(noise=2)
    with pytest.raises(ValueError, match=r"penalized.*alpha=0"):
        estimator().fit(X, y).summary()
    with pytest.raises(ValueError, match='kernel="linear"'):
        estimator(alpha=0, kernel="rbf", rank=3).fit(X, y).summary()
    with pytest.warns(ConvergenceWarning):
        unfinished = estimator(alpha=0, max_iter=1).fit(X, y)
    with pytest.raises(ValueError, match="max_iter"):
        unfinished.summary()


@both_models
def test_a_saved_model_keeps_its_summary(estimator, tmp_path):
    model = fit_housing(estimator)
    minrisk.save(model, tmp_path / "model")
    assert str(minrisk.load(tmp_path / "model").summary(robust=True)) == str(model.summary(robust=True))


def test_summary_collapses_hundreds_of_thresholds():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1500, 1))
    summary = (
        OrdinalLogistic(alpha=0)
        .fit(X, (X[:, 0] + rng.logistic(size=1500)).argsort().argsort() // 10)
        .summary()
    )
    assert len(summary.to_frame()) == 150
    assert len(str(summary).splitlines()) < 20
    assert "... 143 more" in str(summary)
