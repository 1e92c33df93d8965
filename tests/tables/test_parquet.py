import itertools

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from minrisk.tables.category_order import merge_orders

ORDER = ["low", "mid", "high"]


def write_table(path, columns, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(columns), path, **options)
    return path


def make_ordered(levels):
    """Return a column that declares `levels` and holds them in reverse."""
    return pa.array(pd.Categorical(levels[::-1], levels, ordered=True))


@pytest.mark.parametrize(
    ("orders", "expected"),
    [
        ([["low", "high"], ORDER], ORDER),
        ([["mid", "high"], ["low", "mid"]], ORDER),
        ([["low", "high"], ["mid", "high"]], None),
        ([ORDER, ["high", "low"]], None),
    ],
)
@pytest.mark.parametrize("layout", ["files", "row groups"])
def test_declared_orders_merge_or_are_unknown(tmp_path, open_file, orders, expected, layout):
    tables = [pa.table({"grade": make_ordered(order)}) for order in orders]
    if layout == "files":
        for index, table in enumerate(tables):
            pq.write_table(table, tmp_path / f"{index}.parquet")
    else:
        with pq.ParquetWriter(tmp_path / "one.parquet", tables[0].schema) as writer:
            for table in tables:
                writer.write_table(table)
    file = open_file(tmp_path if layout == "files" else tmp_path / "one.parquet")
    rows = file.read_all()
    assert rows.columns[0].to_pylist() == [level for order in orders for level in order[::-1]]
    assert file.get_declared_order(rows, 0) == expected
    assert file.has_unknown_order(rows, 0) == (expected is None)


def test_merge_orders_agrees_with_enumeration():
    subsets = [list(order) for size in (2, 3) for order in itertools.permutations("abcd", size)]
    for orders in itertools.combinations(subsets, 2):
        consistent = [
            list(candidate)
            for candidate in itertools.permutations({*orders[0], *orders[1]})
            if all([level for level in candidate if level in order] == order for order in orders)
        ]
        assert merge_orders(orders) == (consistent[0] if len(consistent) == 1 else None)


@pytest.mark.parametrize(("levels", "options"), [(ORDER, {"use_dictionary": False}), ([3, 1, 2], {})])
def test_order_that_the_file_does_not_keep_is_unknown(tmp_path, open_file, levels, options):
    frame = pd.DataFrame({"grade": pd.Categorical(levels[::-1], levels, ordered=True)})
    frame.to_parquet(tmp_path / "a.parquet", **options)
    file = open_file(tmp_path / "a.parquet")
    rows = file.read_all()
    assert file.get_declared_order(rows, 0) is None
    assert file.has_unknown_order(rows, 0)


def test_string_view_with_an_empty_row(tmp_path, read_text_columns):
    path = write_table(tmp_path / "a.parquet", {"city": pa.array(["Oslo", None, "Lima"], pa.string_view())})
    assert read_text_columns(path) == {"city": ["Oslo", "Lima"]}


def test_partition_keys_keep_their_text(tmp_path, read_text_columns):
    for name in ["zip=01234/_town=New%20York", "zip=56789/_town=__HIVE_DEFAULT_PARTITION__"]:
        write_table(tmp_path / name / "part.parquet", {"x": [1]})
    write_table(tmp_path / "_temporary" / "part.parquet", {"x": [2]})
    assert read_text_columns(tmp_path) == {
        "x": ["1", "1"],
        "zip": ["01234", "56789"],
        "_town": ["New York", None],
    }


def test_stored_index_is_not_a_feature(tmp_path, open_file):
    pd.DataFrame({"x": [1, 2, 3]}, index=[7, 3, 5]).to_parquet(tmp_path / "a.parquet")
    file = open_file(tmp_path / "a.parquet")
    assert [file.is_feature_candidate(file.read_all(), index) for index in (0, 1)] == [True, False]
    assert open_file(tmp_path).names == ["x"]


def test_types_are_unified_across_files(tmp_path, read_text_columns):
    write_table(
        tmp_path / "0.parquet", {"x": [1], "city": pa.array(["Oslo"]).dictionary_encode(), "z": [None]}
    )
    write_table(tmp_path / "1.parquet", {"city": ["Lima"], "x": [2.5], "z": make_ordered(["a"])})
    assert read_text_columns(tmp_path) == {"x": ["1", "2.5"], "city": ["Oslo", "Lima"], "z": [None, "a"]}
    write_table(tmp_path / "2.parquet", {"city": ["Pune"], "x": ["three"], "z": [None]})
    with pytest.raises(ValueError, match=r"'x' has incompatible types.*2\.parquet"):
        read_text_columns(tmp_path)


@pytest.mark.parametrize(
    ("marker", "table_format"),
    [
        ("_delta_log/0.json", "Delta Lake"),
        ("metadata/v1.metadata.json", "Iceberg"),
        (".hoodie/hoodie.properties", "Hudi"),
        ("_spark_metadata/0", "Spark"),
    ],
)
@pytest.mark.parametrize("directory", [".", "table", "table/data"])
def test_table_with_a_transaction_log_is_refused(tmp_path, open_file, marker, table_format, directory):
    write_table(tmp_path / "table/data/part.parquet", {"x": [1]})
    (tmp_path / "table" / marker).parent.mkdir()
    (tmp_path / "table" / marker).touch()
    with pytest.raises(ValueError, match=f"{table_format}.*deleted"):
        open_file(tmp_path / directory)
