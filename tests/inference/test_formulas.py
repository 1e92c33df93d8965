"""The syntax of formulas, their design matrices, and the data frames that they accept."""

import formulaic
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from inference_reference import WINE
from numpy.testing import assert_allclose

from minrisk import CumulativeLinkModel, MultinomialLogistic, MultinomialModel, OrdinalLogistic

RIGHT_SIDES = [
    "age + I(age**2) + log(income)",
    "region * treated",
    "region / age",
    "(region + treated + age)**2",
    "region:C(treated)",
    "C(region, contr.treatment('north')) + C(treated, Sum)",
    "C(region, contr.helmert) * poly(age, 2)",
    "C(region, levels=['west', 'east', 'north']) + {age * income}",
    "bs(age, df=4) * region",
    "cr(age, df=3, constraints='center') + scale(income)",
    "np.where(age > 50, age - 50, 0) + I((region == 'east') & (income > 1)) + center(np.sqrt(income))",
    "np.sinc(income) + age.clip(30, 60)",
]


@pytest.mark.parametrize("right_side", RIGHT_SIDES)
def test_terms_give_the_columns_of_formulaic(right_side, patients):
    X = formulaic.model_matrix(right_side, patients).drop(columns="Intercept")
    model = CumulativeLinkModel(f"grade ~ {right_side}").fit(patients)
    expected = OrdinalLogistic(alpha=0).fit(X, patients["grade"])
    assert list(model.params_.index) == [*X.columns, "0|1", "1|2", "2|3"]
    assert_allclose(model.params_, expected.estimates_.values, atol=1e-6)
    assert_allclose(model.covariance_, expected.estimates_.covariance, rtol=1e-4, atol=1e-8)
    assert_allclose(model.predict_proba(patients.iloc[[7]]), expected.predict_proba(X.iloc[[7]]), atol=1e-7)


@pytest.mark.parametrize("right_side", ["1", "region * age + log(income)"])
def test_the_multinomial_model_equals_the_array_model(right_side, patients):
    X = formulaic.model_matrix(right_side, patients)
    model = MultinomialModel(f"grade ~ {right_side}").fit(patients)
    expected = MultinomialLogistic(alpha=0).fit(X, patients["grade"])
    summary = expected.summary().to_frame().dropna(subset="estimate")
    assert_allclose(model.params_, summary["estimate"], atol=1e-6)
    assert_allclose(model.standard_errors_, summary["std_error"], atol=1e-6)
    assert_allclose(model.predict_proba(patients), expected.predict_proba(X), atol=1e-7)


def test_a_cubic_spline_loses_the_column_that_the_thresholds_span(patients, recwarn):
    X = formulaic.model_matrix("cr(age, df=4)", patients)
    model = CumulativeLinkModel("grade ~ cr(age, df=4)").fit(patients)
    assert len(model.params_) == 6
    assert not recwarn
    assert_allclose(
        model.predict_proba(patients),
        OrdinalLogistic(alpha=0).fit(X, patients["grade"]).predict_proba(X),
        atol=1e-7,
    )


def test_splines_extrapolate(patients):
    model = CumulativeLinkModel("grade ~ bs(age, df=4)").fit(patients)
    inside, outside = model.predict_proba({"age": patients["age"].max() + np.array([0, 1e-3])})
    assert_allclose(inside, outside, atol=1e-3)


def test_the_dot_omits_the_response_groups_offsets_and_design_columns(patients):
    model = CumulativeLinkModel("grade ~ . - age + (1 | clinic)").fit(
        patients, offset="income", frequency_weights="treated"
    )
    assert list(model.params_.index[:-3]) == ["region[T.north]", "region[T.west]"]


def test_an_offset_argument_equals_an_offset_term(patients):
    argument = CumulativeLinkModel("grade ~ region").fit(
        patients.assign(known=np.log(patients["income"])), offset="known"
    )
    term = CumulativeLinkModel("grade ~ offset(log(income)) + region").fit(patients)
    assert_allclose(
        argument.predict_proba(patients.assign(known=0.0)), term.predict_proba(patients.assign(income=1))
    )


def test_names_with_spaces_and_dots(patients):
    renamed = patients.rename(
        columns={"grade": "final grade", "age": "age.years", "income": "net | income", "clinic": "clinic id"}
    )
    model = CumulativeLinkModel("`final grade` ~ age.years + log(`net | income`) + (1 | `clinic id`)").fit(
        renamed
    )
    expected = CumulativeLinkModel("grade ~ age + log(income) + (1 | clinic)").fit(patients)
    assert_allclose(model.predict_proba(renamed), expected.predict_proba(patients))


@pytest.mark.parametrize(
    "convert",
    [
        pl.from_pandas,
        pa.Table.from_pandas,
        lambda frame: frame.to_dict("list"),
        lambda frame: frame.convert_dtypes(),
        lambda frame: frame.convert_dtypes(dtype_backend="pyarrow"),
        lambda frame: frame.astype(object),
        lambda frame: frame.astype(
            {"region": pd.CategoricalDtype(["unused", "east", "north", "west"]), "treated": bool}
        ),
        lambda frame: frame.set_axis([0] * len(frame)),
    ],
    ids=["polars", "arrow", "dict", "nullable", "arrow_dtypes", "object", "unused_level", "repeated_index"],
)
def test_every_table_format_gives_the_same_model(convert, patients):
    formula = "grade ~ log(income) + region * treated + (1 | clinic)"
    model = CumulativeLinkModel(formula).fit(convert(patients))
    expected = CumulativeLinkModel(formula).fit(patients)
    pd.testing.assert_series_equal(model.params_, expected.params_)
    assert_allclose(model.predict_proba(convert(patients)), expected.predict_proba(patients))
    assert_allclose(model.predict_proba(patients), expected.predict_proba(convert(patients)))


def test_small_integers_do_not_overflow(patients):
    data = patients.assign(age=patients["age"].round())
    fits = [
        CumulativeLinkModel("grade ~ I(age**2)").fit(data.astype({"age": dtype}))
        for dtype in (np.int8, float)
    ]
    assert_allclose(fits[0].params_, fits[1].params_)


def test_a_year_and_its_square_are_accurate(patients):
    data = patients.assign(year=2000 + patients["age"] / 5)
    raw = CumulativeLinkModel("grade ~ year + I(year**2)").fit(data)
    centered = CumulativeLinkModel("grade ~ center(year) + I(center(year)**2)").fit(data)
    assert raw.result_.status == "optimal"
    assert raw.params_.iloc[1] == pytest.approx(centered.params_.iloc[1], rel=1e-7)
    assert raw.standard_errors_.iloc[1] == pytest.approx(centered.standard_errors_.iloc[1], rel=1e-6)


def test_rows_with_a_missing_value_are_dropped_and_counted(patients):
    data = patients.assign(unused=np.nan, weight=1.0)
    for row, name in enumerate(["grade", "age", "region", "clinic", "weight"]):
        data[name] = data[name].mask(data.index == row)
    formula = "grade ~ scale(age) + region + (1 | clinic)"
    model = CumulativeLinkModel(formula).fit(data, frequency_weights="weight")
    pd.testing.assert_series_equal(model.params_, CumulativeLinkModel(formula).fit(patients[5:]).params_)
    assert (model.n_dropped_, model.n_observations_) == (5, 595)
    assert "Rows dropped for a missing value: 5." in str(model.summary())


@pytest.mark.parametrize(
    ("formula", "parameters", "message"),
    [
        ("temp + contact", {}, "must start with the name of the response"),
        ("ratng ~ temp", {}, "'ratng'.*Did you mean 'rating'"),
        ("rating ~ tmp", {}, "term 'tmp'.*Did you mean 'temp'"),
        ("rating ~ log(sugar)", {}, r"term 'log\(sugar\)' names the column 'sugar'"),
        ("rating ~ temp", {"nominal": "sex"}, "column 'sex'"),
        ("rating ~ temp + (1 | panel)", {}, r"\(1 \| panel\)"),
        ("rating ~ temp + (temp | judge)", {}, "Random slopes"),
        ("rating ~ temp + (1 | log(judge))", {}, "must be column names"),
        ("rating ~ temp * (1 | judge)", {}, "misplaced"),
        ("rating ~ temp - offset(judge)", {}, "misplaced"),
        ("rating ~ temp", {"scale": "(1 | judge)"}, "scale has a misplaced"),
        ("rating ~ temp - 1", {}, "cannot remove the intercept"),
        ("rating ~ temp +", {}, "Cannot parse formula"),
        ("rating ~ temp ~ contact", {}, "has a ~"),
        ("rating ~ judge + judge**2", {}, r"I\(judge\*\*2\)"),
        ("rating ~ I(judge^2)", {}, r"Write a power with \*\*"),
        ("rating ~ log(temp)", {}, r"Cannot evaluate the term 'log\(temp\)'"),
        ("rating ~ ns(judge, 3)", {}, r"Cannot evaluate the term 'ns\(judge, 3\)'"),
        ("rating ~ log(judge - 1)", {}, r"'log\(judge - 1\)' is not finite in the rows \[0, 1"),
        ("rating ~ C(temp, contr.treatment('hot'))", {}, "hot"),
        ("rating ~ temp + I(rating > 2)", {}, "reads the response"),
        ("rating ~ temp", {"nominal": ["contact"]}, "nominal must be a string"),
        ("rating ~ temp", {"link": "logistic"}, "link must be"),
        ("rating ~ temp", {"threshold": "even"}, "threshold must be"),
        ("rating ~ temp", {"n_agq": 5}, "exactly one random intercept"),
        ("rating ~ (1 | judge) + (1 | temp)", {"n_agq": 5}, "exactly one random intercept"),
        ("rating ~ (1 | judge:temp:contact:replicate)", {}, "a group for each row"),
        ("rating ~ (1 | judge:temp) + (1 | temp:judge)", {}, "the same groups"),
        ("temp ~ contact", {}, "order="),
    ],
)
def test_an_invalid_model_names_the_cause(formula, parameters, message):
    with pytest.raises(ValueError, match=message):
        CumulativeLinkModel(formula, **parameters).fit(WINE)


@pytest.mark.parametrize(
    ("column", "message"),
    [
        ("same", "only the level"),
        (np.nan, r"No row has a value.*\['x'\]"),
        (np.inf, "not finite"),
        (pd.date_range("2020", periods=2100), "holds dates"),
        (np.arange(2100).astype(str), "2,100 levels"),
    ],
    ids=["constant", "missing", "infinite", "dates", "identifiers"],
)
def test_an_unusable_column_names_the_cause(column, message):
    with pytest.raises(ValueError, match=message):
        CumulativeLinkModel("y ~ x").fit(pd.DataFrame({"y": np.arange(2100) % 3, "x": column}))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda frame: frame.assign(region="south"), r"'region' has no coefficient for \['south'\]"),
        (lambda frame: frame.assign(age="old"), "'age' was numeric in training"),
        (
            lambda frame: frame.assign(age=frame["age"].mask(frame.index == 3)),
            r"'age' has no value in the rows \[3\]",
        ),
        (lambda frame: frame.drop(columns="age"), "column 'age'"),
        (lambda frame: frame.astype({"clinic": str}), "'clinic'.*another type"),
        (lambda frame: frame.to_numpy(), "needs a data frame"),
    ],
)
def test_unusable_new_rows_name_the_cause(change, message, patients):
    model = CumulativeLinkModel("grade ~ age + region + (1 | clinic)").fit(patients)
    with pytest.raises(ValueError, match=message):
        model.predict(change(patients))
