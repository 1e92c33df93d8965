"""Column names of every type are compared between fit and predict."""

import numpy as np
import pandas as pd
import pytest

import minrisk
from minrisk.linalg.validation import read_matrix, validate_columns

X = np.random.default_rng(0).normal(size=(60, 3))
y = np.digitize(X[:, 0], [-0.5, 0.5])
COLUMNS = {
    "strings": pd.Index(["a", "b", "c"]),
    "default": pd.RangeIndex(3),
    "integers": pd.Index([2023, 2024, 2025]),
    "tuples": pd.MultiIndex.from_tuples([("amount", "mean"), ("amount", "max"), ("noise", 1)]),
    "mixed": pd.Index(["a", 1, 2.5]),
    "dates": pd.date_range("2024-01-01", periods=3),
}


@pytest.mark.parametrize("kind", COLUMNS)
def test_reordered_columns_are_rejected_before_and_after_saving(kind, tmp_path):
    frame = pd.DataFrame(X, columns=COLUMNS[kind])
    fitted = minrisk.OrdinalLogistic().fit(frame, y)
    minrisk.save(fitted, tmp_path / "model")
    for model in fitted, minrisk.load(tmp_path / "model"):
        np.testing.assert_array_equal(model.predict(frame), fitted.predict(X))
        with pytest.raises(ValueError, match="in another order"):
            model.predict(frame.iloc[:, ::-1])


def test_renamed_integer_columns_are_listed():
    model = minrisk.OrdinalLogistic().fit(pd.DataFrame(X, columns=[2023, 2024, 2025]), y)
    with pytest.raises(ValueError, match=r"\['2023'\] are missing, and \['2026'\] were not seen"):
        model.predict(pd.DataFrame(X, columns=[2024, 2025, 2026]))


def test_default_labels_match_any_names_by_position():
    unnamed, named = pd.DataFrame(X), pd.DataFrame(X, columns=["a", "b", "c"])
    unnamed_model = minrisk.OrdinalLogistic().fit(unnamed, y)
    named_model = minrisk.OrdinalLogistic().fit(named, y)
    assert not hasattr(unnamed_model, "feature_names_in_")
    np.testing.assert_array_equal(unnamed_model.predict(named), named_model.predict(unnamed))


def test_default_labels_are_rejected_after_a_fit_on_their_permutation():
    fitted_names = read_matrix(pd.DataFrame(X)[[2, 0, 1]])[1]
    matrix, names = read_matrix(pd.DataFrame(X), keep_default_names=True)
    with pytest.raises(ValueError, match="with '0' in place of '2'"):
        validate_columns(matrix, names, 3, fitted_names, "MORD")
