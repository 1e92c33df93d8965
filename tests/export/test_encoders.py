import numpy as np
import pandas as pd
import pytest
from sklearn.compose import ColumnTransformer, make_column_selector, make_column_transformer
from sklearn.decomposition import PCA
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    MaxAbsScaler,
    MinMaxScaler,
    OneHotEncoder,
    OrdinalEncoder,
    RobustScaler,
    StandardScaler,
)

from minrisk import MultinomialLogistic, export
from minrisk.features import TableEncoder


def fit_pipeline(rows, labels, *steps):
    return make_pipeline(*steps, MultinomialLogistic()).fit(rows, labels)


def remove_cells(rows):
    rows.loc[::7, "score"] = np.nan
    rows.loc[::9, "city"] = np.nan
    return rows


def fit_category_model(categories, dtype=None):
    """Return a model that predicts the index of each of `categories`."""
    rows = pd.DataFrame({"value": pd.Series(categories * 5, dtype=dtype)})
    return fit_pipeline(rows, list(range(len(categories))) * 5, TableEncoder(kinds={"value": "category"}))


@pytest.mark.parametrize("had_missing", [True, False])
def test_table_encoder_with_missing_unseen_and_extreme_cells(backend, make_loans, had_missing):
    rows, labels = make_loans()
    rows.loc[:3, "amount"] = [999999999, 999999999, -999999999, -999999999]
    model = fit_pipeline(remove_cells(rows) if had_missing else rows, labels, TableEncoder())
    assert model[0].columns_[1].is_clipped
    new_rows = remove_cells(make_loans(seed=1)[0])
    new_rows.loc[1::10, "city"] = "Lima"
    new_rows.loc[2::10, "city"] = "N/A"
    new_rows.loc[:3, "amount"] = [1e7, -1e7, np.nan, 1200]
    backend.assert_equivalent(model, new_rows)
    backend.assert_rejects(model, new_rows[:1].assign(amount=np.inf), "A number is infinite")


def test_dates_times_and_durations(backend):
    rng = np.random.default_rng(0)
    times = pd.Series(pd.Timestamp("1968-01-01") + pd.to_timedelta(rng.integers(0, 10**8, 300), "s"))
    durations = pd.to_timedelta(rng.integers(0, 10**5, 300), "s")
    rows = pd.DataFrame({"seen": times, "at": times[::-1].dt.time.to_numpy(), "wait": durations})
    latent = (
        (times.dt.month > 6)
        + durations.total_seconds() / 5e4
        + np.array([each.hour / 12 for each in rows["at"]])
    )
    rows.loc[::11, ["seen", "at", "wait"]] = None
    model = fit_pipeline(rows[:150], latent[:150] > 2.5, TableEncoder())
    assert [column.kind for column in model[0].columns_] == ["date", "time", "duration"]
    backend.assert_equivalent(model, rows[150:])


def test_codes_output(backend, make_loans):
    rows, labels = make_loans()
    model = fit_pipeline(rows, labels, TableEncoder(output="codes"), SimpleImputer())
    backend.assert_equivalent(model, remove_cells(make_loans(seed=1)[0]).replace("Bern", "Lima"))


@pytest.mark.parametrize(
    ("categories", "dtype", "spellings"),
    [
        (
            ["Oslo", "New York", "Århus", "a.c", None],
            None,
            [" oslo\t", "NEW YORK", "ÅRHUS", "århus", "abc", "A.C", " ", "NaN"],
        ),
        (["a", "A", "b", None], "category", ["a", "A", " A", " a ", "B", ""]),
        (["no", "yes"], None, ["TRUE", "false", "1", "0", "Y", "1.0"]),
        (["007", "12", "-3", None], None, ["7", "7.0", "007", "12.0", "-3.0", "13"]),
        (["NA", "DE", "FR"], None, ["", "na", "fr"]),
    ],
    ids=["text", "declared", "boolean", "codes", "missing-category"],
)
def test_other_spellings_of_a_category(backend, categories, dtype, spellings):
    backend.assert_equivalent(fit_category_model(categories, dtype), pd.DataFrame({"value": spellings}))


def test_graph_ignores_case_and_whitespace_among_many_categories(onnx_backend):
    categories = [f"Città ({index}) +\\ Sud" for index in range(600)]
    rows = pd.DataFrame({"value": categories * 2})
    labels = np.tile(np.random.default_rng(0).integers(0, 3, 600), 2)
    model = fit_pipeline(rows, labels, TableEncoder(kinds={"value": "category"}))
    respelled = [f"\u3000{text.swapcase().replace(' ', ' \xa0')}\n" for text in categories]
    onnx_backend.assert_equivalent(model, pd.DataFrame({"value": [*respelled, "Città"]}))


@pytest.mark.parametrize(
    "scaler",
    [
        StandardScaler(),
        StandardScaler(with_mean=False),
        MinMaxScaler((-1, 2), clip=True),
        RobustScaler(),
        RobustScaler(with_scaling=False),
        MaxAbsScaler(clip=True),
    ],
    ids=repr,
)
def test_scaler_before_an_imputer(backend, numeric_loans, scaler):
    X, y, new_rows = numeric_loans
    X.loc[::7, "score"] = np.nan
    new_rows.loc[::5, "score"] = np.nan
    new_rows["score"] *= 2
    backend.assert_equivalent(fit_pipeline(X, y, scaler, SimpleImputer(add_indicator=True)), new_rows)


@pytest.mark.filterwarnings("ignore:Skipping features")
def test_imputer_with_a_marker_and_an_empty_column(backend, numeric_loans):
    X, y, new_rows = numeric_loans
    for rows in (X, new_rows):
        rows.insert(0, "empty", -1.0)
        rows.loc[::5, "amount"] = -1
    backend.assert_equivalent(
        fit_pipeline(X, y, SimpleImputer(missing_values=-1, strategy="median")), new_rows
    )


@pytest.mark.parametrize(
    "steps",
    [
        [OneHotEncoder(handle_unknown="ignore")],
        [OneHotEncoder(handle_unknown="ignore", drop="first", min_frequency=20)],
        [OneHotEncoder(handle_unknown="infrequent_if_exist", drop=["Oslo"], max_categories=3)],
        [OneHotEncoder(handle_unknown="ignore", sparse_output=False), StandardScaler()],
        [SimpleImputer(strategy="most_frequent", add_indicator=True), OneHotEncoder(handle_unknown="ignore")],
        [OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=9, encoded_missing_value=-2)],
        [
            OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=np.nan, max_categories=3),
            SimpleImputer(),
        ],
    ],
    ids=["onehot", "drop", "infrequent", "scaled", "imputed", "ordinal", "ordinal-infrequent"],
)
def test_category_encoder_in_a_column_transformer(backend, make_loans, steps):
    rows, labels = make_loans()
    transformer = make_column_transformer((make_pipeline(*steps), ["city"]), remainder=SimpleImputer())
    new_rows = remove_cells(make_loans(seed=1)[0])
    new_rows.loc[1::10, "city"] = "oslo"
    backend.assert_equivalent(fit_pipeline(remove_cells(rows), labels, transformer), new_rows)


def test_encoder_of_numbers_rejects_an_unknown_category(backend, numeric_loans):
    X, y, _ = numeric_loans
    rows = X[["score"]].round().where(X.index.to_series() % 9 > 0, axis=0)
    model = fit_pipeline(rows, y, OneHotEncoder())
    backend.assert_equivalent(model, rows)
    backend.assert_rejects(model, pd.DataFrame({"score": [0.5]}), "The column 'score' holds a category")


def test_column_selections(backend, make_loans):
    transformers = [
        ("mask", StandardScaler(), [False, True, False]),
        ("slice", "passthrough", slice("score", "amount")),
        ("index", MinMaxScaler(), [-3]),
        ("selector", TableEncoder(), make_column_selector(dtype_exclude="number")),
        ("empty", PCA(), []),
        ("unused", "drop", ["city"]),
    ]
    transformer = ColumnTransformer(transformers, transformer_weights={"mask": 3})
    backend.assert_equivalent(fit_pipeline(*make_loans(), "passthrough", transformer), make_loans(seed=1)[0])


def test_step_without_a_converter_is_refused_by_name(numeric_loans):
    class ShiftedScaler(StandardScaler):
        def transform(self, X):
            return super().transform(X) + 1

    with pytest.raises(ValueError, match="Cannot export the step ShiftedScaler"):
        export.to_onnx(fit_pipeline(*numeric_loans[:2], ShiftedScaler()))


def test_free_text_is_refused_by_name(make_loans):
    rows, labels = make_loans()
    rows["notes"] = "lives in " + rows["city"] + " at a risk that is " + labels
    model = fit_pipeline(rows, labels, TableEncoder(kinds={"notes": "text"}))
    with pytest.raises(ValueError, match="Cannot export the text column 'notes'"):
        export.to_onnx(model)


def test_empty_string_as_a_category_is_refused_by_name():
    model = fit_pipeline(pd.DataFrame({"city": ["", "a"] * 3}), [0, 1] * 3, OneHotEncoder())
    with pytest.raises(ValueError, match="column 'city': it has the category ''"):
        export.to_onnx(model)
