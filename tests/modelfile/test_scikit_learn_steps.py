"""scikit-learn's scalers, imputers and encoders in a saved pipeline."""

import json
import zipfile

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from sklearn.compose import ColumnTransformer, make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    MaxAbsScaler,
    MinMaxScaler,
    OneHotEncoder,
    OrdinalEncoder,
    RobustScaler,
    StandardScaler,
)

import minrisk
from minrisk.estimators.feature_trace import trace_features
from minrisk.modelfile import ModelFileError

ROWS = np.arange(40)
TABLE = pd.DataFrame(
    {
        "a": np.sin(ROWS),
        "b": ROWS % 7,
        "gaps": np.where(ROWS % 5, ROWS, np.nan),
        "city": np.where(ROWS == 3, "Bern", np.array(["Oslo", "Lima", "Pune", None])[ROWS % 4]),
    }
)
NUMBERS = ["a", "b"]
STEPS = {
    "standard": (StandardScaler(), NUMBERS),
    "uncentered": (StandardScaler(with_mean=False, with_std=False), NUMBERS),
    "min-max": (MinMaxScaler((-1, 2), clip=True), NUMBERS),
    "robust": (RobustScaler(), NUMBERS),
    "max-abs": (MaxAbsScaler(), NUMBERS),
    "imputer": (SimpleImputer(strategy="median", add_indicator=True), ["a", "gaps"]),
    "one-hot": (OneHotEncoder(drop="first", dtype=np.float32, sparse_output=False), ["b", "city"]),
    "infrequent": (OneHotEncoder(min_frequency=6, drop="first"), ["b", "city"]),
    "ordinal": (OrdinalEncoder(encoded_missing_value=-1, max_categories=3, dtype=int), ["b", "city"]),
    "selector": (
        make_column_transformer(
            (SimpleImputer(), make_column_selector(dtype_include="number")), remainder=OneHotEncoder()
        ),
        list(TABLE),
    ),
    "positions": (
        ColumnTransformer(
            [("scale", MinMaxScaler(), slice(0, 1)), ("omit", "drop", [2, 3])], remainder="passthrough"
        ),
        list(TABLE),
    ),
    "pandas-output": (
        make_pipeline(
            SimpleImputer().set_output(transform="pandas"),
            make_column_transformer((StandardScaler(), ["gaps"])),
        ),
        ["a", "gaps"],
    ),
}


def fit_pipeline(name):
    step, columns = STEPS[name]
    return make_pipeline(step, minrisk.MultinomialLogistic()).fit(TABLE[columns], ROWS % 3), TABLE[columns]


@pytest.mark.parametrize("name", STEPS)
def test_a_loaded_pipeline_has_the_same_state_and_output(name, tmp_path):
    expected, X = fit_pipeline(name)
    minrisk.save(expected, tmp_path / "model")
    actual = minrisk.load(tmp_path / "model")
    np.testing.assert_array_equal(actual.predict_proba(X), expected.predict_proba(X))
    assert vars(actual[0]).keys() == vars(expected[0]).keys()
    assert actual[0].get_feature_names_out().tolist() == expected[0].get_feature_names_out().tolist()


@pytest.mark.parametrize(
    "name", ["standard", "min-max", "robust", "max-abs", "one-hot", "infrequent", "positions"]
)
def test_each_feature_is_traced_to_its_raw_column(name):
    model, X = fit_pipeline(name)
    matrix = model[0].transform(X)
    columns = (matrix.toarray() if sp.issparse(matrix) else matrix).T
    for feature, expected in zip(trace_features(list(model)), columns, strict=True):
        cells = X[feature.column]
        values = {
            "": cells,
            "is missing": cells.isna(),
            "is infrequent": cells.map(cells.value_counts()) < 6,
        }.get(feature.term, cells.astype(str) == feature.term[2:])
        np.testing.assert_allclose((values - feature.center) / feature.scale, expected, atol=1e-12)


@pytest.mark.parametrize(
    ("name", "attribute", "value", "message"),
    [
        ("standard", "n_features_in_", 3, "feature_names_in_ does not match"),
        ("standard", "scale_", [1, 1], "scale_ is not an array"),
        ("standard", "_private", 1, "not a fitted attribute"),
        ("one-hot", "_n_features_outs", [10**12, 1], "does not match categories_"),
        ("infrequent", "_infrequent_indices", [[99], None], "out of range"),
        ("imputer", "_fit_dtype", {"kind": "dtype", "name": "V8"}, "not a type of number or text"),
    ],
)
def test_inconsistent_state_is_refused(name, attribute, value, message, tmp_path):
    minrisk.save(fit_pipeline(name)[0], tmp_path / "model")
    with zipfile.ZipFile(tmp_path / "model") as archive:
        members = {member: archive.read(member) for member in archive.namelist()}
    manifest = json.loads(members["minrisk.json"])
    manifest["model"]["steps"][0][1]["fitted"][attribute] = value
    with zipfile.ZipFile(tmp_path / "model", "w") as archive:
        for member, content in (members | {"minrisk.json": json.dumps(manifest)}).items():
            archive.writestr(member, content)
    with pytest.raises(ModelFileError, match=message):
        minrisk.load(tmp_path / "model")


def test_a_function_inside_a_column_transformer_is_refused(tmp_path):
    model = make_pipeline(
        make_column_transformer((FunctionTransformer(np.sin), NUMBERS)), minrisk.OrdinalLogistic()
    )
    with pytest.raises(ModelFileError, match="it is the function sin"):
        minrisk.save(model.fit(TABLE, ROWS % 3), tmp_path / "model")
