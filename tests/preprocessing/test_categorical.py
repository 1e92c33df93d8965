import io

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_array_equal

from minrisk.preprocessing.categorical import UNSEEN
from minrisk.preprocessing.errors import CellError
from minrisk.preprocessing.table_encoder import TableEncoder


def test_case_matters_only_in_declared_categories(fit_column):
    cells = ["AA", "Aa", "aa", "Aa"]
    assert fit_column(cells).schema.categories == ["Aa"]
    declared = fit_column(pd.Categorical(cells))
    assert_array_equal(declared.parse([*cells, "aA"]), [0, 1, 2, 1, UNSEEN])


@pytest.mark.parametrize("training", [[False, True], ["No", "Yes"], ["FALSCH", "WAHR"], ["f", "t"]])
@pytest.mark.parametrize(
    "cells", [[False, True], [0, 1], [0.0, 1.0], ["0.0", "1.0"], ["N", "y"], ["False", "TRUE"]]
)
def test_boolean_spellings_are_equivalent(fit_column, training, cells):
    assert_array_equal(fit_column(training).parse(cells), [0, 1])


def test_letters_that_are_not_booleans_do_not_match_them(fit_column):
    assert fit_column(["F", "M"]).parse(["no"]) == [UNSEEN]


@pytest.mark.parametrize(
    "cells",
    [
        np.array([123456789012.0, 7.0, np.nan]),
        pd.array([123456789012, 7, None], "Int64"),
        pd.Categorical([123456789012.0, 7.0, None]),
        ["123456789012.0", "007", ""],
        ["1.23456789012E+11", 7, "NA"],
    ],
)
def test_codes_match_across_types(fit_column, cells):
    assert_array_equal(fit_column([123456789012, 7], "category").parse(cells), [0, 1, np.nan])


@pytest.mark.parametrize("first", [10**11 + 1, 10**17 + 1, 2**63 + 1, 3 * 10**19])
@pytest.mark.parametrize("convert", [int, str])
def test_long_codes_stay_distinct(fit_column, first, convert):
    column = fit_column([convert(first + offset) for offset in (0, 1, 2) * 3])
    assert column.schema.kind == "category"
    assert_array_equal(column.parse([first + 2, str(first), first + 3]), [2, 0, UNSEEN])


def test_long_codes_that_floats_merged_raise(fit_column):
    with pytest.raises(CellError, match="floats round"):
        fit_column([10**17 + 1, 10**17 + 2] * 3).parse(np.array([1e17]))
    assert fit_column([10**17 + 1, 2 * 10**17 + 1] * 3).parse(np.array([2e17])) == [1]


def test_missing_tokens_agree_with_read_csv(fit_column):
    assert_array_equal(fit_column(["a", None]).parse(["NA", "b"]), [np.nan, UNSEEN])
    column = fit_column(["None", "Some"])
    assert_array_equal(column.parse(pd.read_csv(io.StringIO("x\nNone\nSome"))["x"]), column.values)


def test_intervals_are_ordered_categories_in_any_container(fit_column):
    bands = pd.Series(pd.cut([1, 12, 7, np.nan, 1], [0, 5, 10, 15]))
    column = fit_column(bands)
    assert column.schema.categories == ["(0, 5]", "(5, 10]", "(10, 15]"]
    stream = io.BytesIO()
    bands.astype("interval[float64]").to_frame("x").to_parquet(stream)
    for cells in (
        bands.astype("interval[float64]"),
        bands.astype(str),
        bands.tolist(),
        pq.read_table(stream)["x"],
    ):
        assert_array_equal(column.parse(cells), [0, 2, 1, np.nan, 0])


def test_categories_of_later_batches_are_added_in_order():
    def make_batch(sizes, cities):
        return {"size": pd.Categorical(sizes, ["S", "M", "L"], ordered=True), "city": pa.array(cities)}

    encoder = TableEncoder().fit(make_batch(["S", "L"], ["Oslo", "Rome"]))
    batches = [make_batch(["M", "L"], ["OSLO", "Lima"]), make_batch(["S", None], ["lima", "Pisa"])]
    extended = encoder.with_categories(map(encoder.find_unseen_categories, batches))
    assert [each.categories for each in extended.columns_] == [
        ["S", "M", "L"],
        ["lima", "Oslo", "Pisa", "Rome"],
    ]
    assert [extended.parse(batch).count_rows().unseen for batch in batches] == [0, 0]
    assert encoder.columns_[0].categories == ["S", "L"]
    with pytest.raises(ValueError, match="another schema"):
        extended.encode(encoder.parse(batches[0]))
