import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from minrisk.preprocessing.errors import ColumnMismatchWarning, MissingColumnsError
from minrisk.preprocessing.raw_table import RawTable
from minrisk.preprocessing.table_encoder import TableEncoder

CONTAINERS = {
    "polars": pl.from_pandas,
    "arrow": pa.Table.from_pandas,
    "record batch": pa.RecordBatch.from_pandas,
    "chunked": lambda frame: pa.concat_tables([pa.table(frame)[:7], pa.table(frame)[7:]]),
    "nullable": lambda frame: frame.convert_dtypes(),
    "arrow-backed": lambda frame: frame.convert_dtypes(dtype_backend="pyarrow"),
    "objects": lambda frame: frame.astype(object),
    "array": lambda frame: frame.to_numpy(),
    "rows": lambda frame: frame.to_numpy().tolist(),
    "reversed": lambda frame: frame.iloc[:, ::-1],
    "dict of lists": lambda frame: frame.to_dict("list"),
    "dict of series": lambda frame: frame.to_dict("series"),
    "dict of polars series": lambda frame: pl.from_pandas(frame).to_dict(),
    "records": lambda frame: frame.to_dict("records"),
    "text": lambda frame: frame.map(lambda cell: "" if pd.isna(cell) else f" {cell} ".upper()),
    "other case in names": lambda frame: frame.rename(columns=str.title),
}


@pytest.mark.parametrize("container", CONTAINERS)
def test_containers_give_the_same_features(table, container):
    other = CONTAINERS[container](table)
    encoder = TableEncoder().fit(table)
    expected = encoder.transform(table)
    assert_allclose(encoder.transform(other), expected, atol=1e-9)
    assert_allclose(encoder.transform(RawTable(other).take(np.array([5, 2]))), expected[[5, 2]], atol=1e-9)
    assert sorted(TableEncoder().fit(other).kinds_.values()) == sorted(encoder.kinds_.values())


@pytest.mark.parametrize(
    "cells",
    [
        pa.array(["1.5", "2", None], pa.string_view()),
        pa.array([b"1.5", b"2", None]),
        pa.array([1.5, 2, None], pa.float16()),
        pa.array(["1.5", "2", None]).cast(pa.decimal128(5, 2)),
        pc.run_end_encode(pa.array([1.5, 2, None])),
        pd.arrays.SparseArray([1.5, 2, np.nan]),
        np.array([1.5, 2, np.nan], np.longdouble),
        [np.float32(1.5), np.int8(2), pd.NA],
    ],
    ids=lambda cells: type(cells).__name__,
)
def test_numeric_storage_types(fit_column, cells):
    assert_array_equal(fit_column(cells).values, [1.5, 2, np.nan])


def test_stored_pandas_index_is_not_a_feature():
    table = pa.Table.from_pandas(pd.DataFrame({"x": [0.5, 1.5, 2.5]}, index=[70, 3, 900]))
    assert TableEncoder().fit(RawTable(table).take(np.arange(3))).sources_ == ["x"]


def test_polars_types_that_arrow_lacks():
    codes = [10**20 + 1, 10**20 + 2]
    table = pl.DataFrame({"a": pl.Series(codes, dtype=pl.Int128), "b": pl.Series(codes, dtype=pl.Object)})
    assert_array_equal(TableEncoder("codes").fit_transform(table), [[0, 0], [1, 1]])


def test_string_view_table():
    words = pa.array(["a", "b", "a"], pa.string_view())
    table = RawTable(pa.table({"plain": words, "declared": pa.DictionaryArray.from_arrays([0, 1, 0], words)}))
    assert_array_equal(TableEncoder("codes").fit_transform(table.take(np.array([1, 2]))), [[1, 1], [0, 0]])


def test_nested_and_empty_columns_are_left_out():
    table = {"x": [0.5, 1.5], "tags": [["a"], ["b", "c"]], "blob": [b"\xff", b"\xfe"], "blank": [None, None]}
    assert list(TableEncoder().fit(table).left_out_) == ["tags", "blob", "blank"]


@pytest.mark.parametrize("labels", [[2023, 2024], [0, 1], [1, 0], [("a", 1), ("a", 2)], [0.5, "b"]], ids=str)
def test_labels_of_any_type_are_matched_by_name(labels):
    frame = pd.DataFrame([[0.5, 10.5], [1.5, 30.5]], columns=pd.Index(labels))
    encoder = TableEncoder("codes", kinds={labels[0]: "number"}).fit(frame)
    assert_array_equal(encoder.transform(frame.iloc[:, ::-1]), frame)
    assert_array_equal(encoder.transform(frame.to_numpy()), frame)
    with pytest.raises(MissingColumnsError):
        encoder.transform(frame.set_axis([7, 8], axis=1))


def test_missing_column_is_named_even_if_another_differs_only_in_case():
    with pytest.raises(MissingColumnsError, match="lacks 'A'"):
        TableEncoder().fit({"a": [0.5, 1], "A": [2, 0.5]}).transform({"a": [1]})


def test_duplicate_names_raise_unless_ignored():
    table = pa.table([["a", "b"], ["c", "d"], [0.5, 1.5]], names=["tag", "tag", "x"])
    with pytest.raises(ValueError, match="Several columns are named 'tag'"):
        TableEncoder().fit(table)
    assert_array_equal(TableEncoder("codes", kinds={"tag": "ignore"}).fit_transform(table), [[0.5], [1.5]])


def test_absent_key_is_a_missing_cell():
    encoder = TableEncoder("codes").fit([{"a": 0.5, "b": 1.5}, {"b": 2.5}])
    assert_array_equal(encoder.transform({"b": 3}), [[np.nan, 3]])
    with pytest.warns(ColumnMismatchWarning, match="No row has the key 'b'"):
        assert_array_equal(encoder.transform([{"a": 1, "c": 3}]), [[1, np.nan]])
    with pytest.raises(MissingColumnsError):
        encoder.transform({"c": 3})
