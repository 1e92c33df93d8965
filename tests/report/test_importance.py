import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse as sp
from sklearn.inspection import permutation_importance

from minrisk import MORD, AutoClassifier
from minrisk.estimators.inspection import read_evaluation_set
from minrisk.report.importance import (
    ColumnImportance,
    PermutationImportances,
    compute_permutation_importances,
)

CONVERTERS = {
    "ndarray": np.asarray,
    "list": np.ndarray.tolist,
    "sparse": sp.coo_array,
    "pandas": pd.DataFrame,
    "pandas with a duplicate index": lambda X: pd.DataFrame(X, index=np.arange(len(X)) % 3),
    "polars": pl.DataFrame,
    "arrow": lambda X: pa.table(list(X.T), names=list("abcd")),
}


@pytest.fixture(scope="module")
def expected_increases(dataset, model):
    return permutation_importance(model, *dataset, n_repeats=20, random_state=0).importances_mean


@pytest.mark.parametrize("container", CONVERTERS)
def test_importances_match_scikit_learn(dataset, model, expected_increases, container):
    X, y = dataset
    importances = compute_permutation_importances(
        model, CONVERTERS[container](X), read_evaluation_set(model, y)
    )
    actual = [column.cost_increase for column in importances.columns]
    np.testing.assert_allclose(actual, np.sort(expected_increases)[::-1], atol=0.05)
    assert importances.total_column_count == 4


def test_significance_is_corrected_for_the_number_of_columns():
    strong = ColumnImportance("strong", cost_increase=3.0, standard_error=1.0)
    weak = ColumnImportance("weak", cost_increase=1.8, standard_error=1.0)
    assert PermutationImportances([weak], 1).select_significant() == [weak]  # The critical value is 1.64.
    assert PermutationImportances([strong, weak], 2).select_significant() == [strong]  # It is 1.96.


@pytest.mark.parametrize("convert", [np.asarray, sp.csr_matrix, pd.DataFrame])
def test_screening_a_wide_table_keeps_the_informative_columns(dataset, convert):
    X, y = dataset
    wide = convert(np.c_[np.random.default_rng(1).normal(size=(600, 150)), X])
    model = MORD(alpha=0.1).fit(wide, y)
    importances = compute_permutation_importances(model, wide, read_evaluation_set(model, y))
    assert (len(importances.columns), importances.total_column_count) == (100, 154)
    expected = ["150", "152"] if convert is pd.DataFrame else ["Column 151", "Column 153"]
    assert [column.name for column in importances.columns[:2]] == expected


def test_a_parsed_table_gives_the_importances_of_its_frame(dataset):
    X, y = dataset
    frame = pd.DataFrame({"number": X[:, 0], "category": np.where(X[:, 2] > 0, "high", "low")})
    model = AutoClassifier(cost="absolute", models=["ordinal-logistic"], n_jobs=1).fit(frame, y)
    evaluation_set = read_evaluation_set(model, y)
    expected = compute_permutation_importances(model, frame, evaluation_set)
    assert compute_permutation_importances(model, model.encoder_.parse(frame), evaluation_set) == expected
    assert [column.name for column in expected.select_significant()] == ["number", "category"]
