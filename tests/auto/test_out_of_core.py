from functools import partial

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

from minrisk.auto.out_of_core import Batch, InMemoryFamilyError, fit_out_of_core


def read_partition(X, y, weights, convert):
    for start in range(0, len(X), 150):
        rows = slice(start, start + 150)
        yield Batch(convert(X[rows]), y[rows], weights[rows])


def assert_fitted_to_all_rows(model, X, y, weights):
    features = model.encoder_.transform(X)
    expected = clone(model.model_).fit(features, y, weights).predict_proba(features)
    np.testing.assert_allclose(model.predict_proba(X), expected, atol=1e-4)


@pytest.mark.parametrize("category_count", [4, 300])  # dense and sparse features
def test_refits_to_all_partitions_with_their_categories(
    category_count, make_classifier, make_ordinal_table, grades
):
    X, y = make_ordinal_table(900)
    X["plot"] = [f"p{index % category_count}" for index in range(900)]
    X.loc[800:, "soil"] = "chalk"
    weights = np.linspace(0.5, 2, 900)
    partitions = [
        partial(read_partition, X[a:b], y[a:b], weights[a:b]) for a, b in [(0, 400), (0, 0), (400, 900)]
    ]
    model = make_classifier(grades, models=["ordinal-logistic"])
    in_memory = clone(model).fit(X[:600], y[:600], weights[:600])
    assert fit_out_of_core(model, Batch(X[:600], y[:600], weights[:600]), partitions) == 900
    assert model.model_.alpha_ == pytest.approx(in_memory.model_.alpha_ * 600 / 900)
    assert "soil=chalk" in model.encoder_.get_feature_names_out()
    assert_fitted_to_all_rows(model, X, y, weights)


def test_tree_family_is_rejected(make_classifier, make_ordinal_table):
    with pytest.raises(InMemoryFamilyError, match="'forest' needs all the rows"):
        fit_out_of_core(make_classifier(models=["forest"]), Batch(*make_ordinal_table()), [])


@pytest.mark.parametrize("max_sample_rows", [300, 2000])
def test_fits_and_predicts_a_shuffled_dask_frame(
    max_sample_rows, make_classifier, make_ordinal_table, grades, monkeypatch
):
    dd = pytest.importorskip("dask.dataframe")
    monkeypatch.setattr("minrisk.auto.dask_input.MAX_SAMPLE_ROWS", max_sample_rows)
    X, y = make_ordinal_table(900)
    y[899] = "prize"
    weights = np.linspace(0.5, 2, 900)
    frame = dd.from_pandas(X.assign(grade=y, weight=weights), npartitions=3).shuffle("tree_id")
    model = make_classifier([*grades, "prize"], models=["ordinal-logistic"])
    model.fit(frame[list(X)], frame["grade"], frame["weight"])
    assert model.target_name_ == "grade"
    assert any("fitted to all 900" in note for note in model.notes_) == (max_sample_rows < 900)
    assert_fitted_to_all_rows(model, X, y, weights)
    lazy = model.predict(frame[list(X)])
    pd.testing.assert_series_equal(
        lazy.compute().sort_index(), pd.Series(model.predict(X)), check_dtype=False
    )


def test_other_dask_inputs_are_loaded_into_memory(make_classifier, make_ordinal_table):
    dd = pytest.importorskip("dask.dataframe")
    X, y = make_ordinal_table(90)
    X = X[["size"]]
    frame = dd.from_pandas(X, npartitions=2)
    model = make_classifier(models=["multinomial-logistic"])
    expected = clone(model).fit(X, y).predict_proba(X)
    np.testing.assert_allclose(model.fit(frame, y).predict_proba(X), expected)
    np.testing.assert_allclose(
        model.fit(frame.to_dask_array(lengths=True), y).predict_proba(X.to_numpy()), expected
    )
