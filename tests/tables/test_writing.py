import csv
import datetime
import io
import json
import uuid
from decimal import Decimal
from functools import partial

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest

from minrisk.preprocessing.clock import DurationSchema
from minrisk.preprocessing.parsing import make_mixed_column
from minrisk.tables import workbook_writer
from minrisk.tables.delimited_writer import write_delimited
from minrisk.tables.writing import write_table

OUTPUT_NAMES = ["out.csv", "out.tsv", "out.csv.gz", "out.jsonl", "out.parquet", "out.xlsx"]


def write_and_split(header, batches, **options):
    stream = io.BytesIO()
    write_delimited(stream, header, batches, **options)
    return list(csv.reader(io.StringIO(stream.getvalue().decode(), newline="")))


def write_sheet(path, header, columns):
    write_table(path, header, [columns])
    return list(openpyxl.load_workbook(path).active.iter_rows())


def test_text_cells_keep_their_spelling():
    texts = ["007", "1.50", " a ", "a,b", '5" disk', "two\r\nlines", "é", "", "-3", "+1e5", "-1.234,5", "--"]
    cells = np.random.default_rng(0).choice(texts, (2, 200)).tolist()
    columns = [pa.array(column) for column in cells]
    batches = [[column[start : start + 7] for column in columns] for start in range(0, 200, 7)]
    assert write_and_split(["a,1", "b"], batches) == [["a,1", "b"], *map(list, zip(*cells, strict=True))]


@pytest.mark.parametrize("formula", ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\t=1", " =1"])
def test_formulas_are_escaped_in_text(formula):
    batch = [pa.array([formula, None, "-1"]).dictionary_encode(), pa.array([-1.5, None, 2])]
    expected = [[f"'{formula}", "x"], [f"'{formula}", "-1.5"], ["", ""], ["-1", "2"]]
    assert write_and_split([formula, "x"], [batch]) == expected
    assert write_and_split(["a", "x"], [batch], escape_formulas=False)[1][0] == formula


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        (datetime.datetime(2024, 1, 31), "2024-01-31"),
        (datetime.datetime(2024, 1, 31, 9, 30), "2024-01-31 09:30:00"),
        (datetime.time(10, 10), "10:10:00"),
        (datetime.timedelta(seconds=107), "0:01:47"),
        (True, "true"),
        ([1, 2], "[1, 2]"),
        (b"\xff", r"b'\xff'"),
        (uuid.UUID(int=1), str(uuid.UUID(int=1))),
        (10**15 + 1, "1000000000000001"),
        (123456789012.0, "123456789012"),
        (float("nan"), ""),
    ],
)
def test_spelling_of_typed_cells(cell, expected):
    assert write_and_split(["x", "y"], [[pa.array([cell]), pa.array([1])]])[1] == [expected, "1"]


@pytest.mark.parametrize("name", OUTPUT_NAMES)
def test_durations_read_back_the_same(tmp_path, open_file, name):
    milliseconds = np.random.default_rng(0).integers(-(10**8), 10**9, 50)
    write_table(tmp_path / name, ["x"], [[pa.array(milliseconds, pa.duration("ms"))]])
    actual = DurationSchema("x").parse(open_file(tmp_path / name, "x").read_all().columns[0])
    np.testing.assert_allclose(actual, milliseconds / 1000, rtol=0, atol=1e-6)


@pytest.mark.parametrize("name", OUTPUT_NAMES)
def test_each_format_reads_back(tmp_path, read_text_columns, name):
    mixed = make_mixed_column(pa.array([1.5, None]), pa.array([None, "NA"]))
    write_table(
        tmp_path / name,
        ["id", "note", "x"],
        [[pa.array(["007", "008"]), pa.array(["a\tb,c", None]), mixed]] * 2,
    )
    expected = {"id": ["007", "008"] * 2, "note": ["a\tb,c", None] * 2, "x": ["1.5", "NA"] * 2}
    assert read_text_columns(tmp_path / name, "id") == expected


@pytest.mark.parametrize(
    ("name", "read"),
    [
        ("out.csv", pd.read_csv),
        ("out.parquet", pd.read_parquet),
        ("out.xlsx", partial(pd.read_excel, engine="openpyxl")),
    ],
)
def test_no_rows_gives_the_header(tmp_path, name, read):
    write_table(tmp_path / name, ["id", "note"], [])
    assert read(tmp_path / name).to_dict("list") == {"id": [], "note": []}


@pytest.mark.parametrize("name", OUTPUT_NAMES)
def test_failure_leaves_the_old_file(tmp_path, name):
    def iter_batches():
        yield [pa.array(["a"])]
        raise ValueError("invalid row")

    (tmp_path / name).write_text("old")
    with pytest.raises(ValueError, match="invalid row"):
        write_table(tmp_path / name, ["x"], iter_batches())
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [(name, "old")]


@pytest.mark.parametrize(
    "text", ["=1+1", "{=SUM(A1)}", "007", "https://example.org", "<r><t>a</t></r>", "#N/A", " a "]
)
def test_workbook_text_stays_text(tmp_path, text):
    cells = [row[0] for row in write_sheet(tmp_path / "out.xlsx", [text], [pa.array([text])])]
    assert [(cell.value, cell.data_type, cell.hyperlink) for cell in cells] == [(text, "s", None)] * 2


def test_workbook_keeps_types_unless_it_would_change_the_value(tmp_path):
    exact = [
        1.5,
        7,
        True,
        datetime.datetime(2024, 1, 31, 9),
        datetime.time(10, 10),
        datetime.timedelta(hours=25),
    ]
    as_text = {
        10**17 + 1: "100000000000000001",
        float("inf"): "inf",
        datetime.date(1850, 1, 1): "1850-01-01",
        datetime.datetime(2024, 1, 31, 9, tzinfo=datetime.UTC): "2024-01-31 09:00:00Z",
    }
    columns = [pa.array([cell]) for cell in [*exact, *as_text, Decimal("0.1"), np.float32(0.1)]]
    _, row = write_sheet(tmp_path / "out.xlsx", list("abcdefghijkl"), columns)
    assert [cell.value for cell in row] == [*exact, *as_text.values(), 0.1, 0.1]


def test_workbook_limits_are_refused(tmp_path, monkeypatch):
    with pytest.raises(ValueError, match="row 2 of the output has one of 40,000"):
        write_table(tmp_path / "out.xlsx", ["x"], [[pa.array(["a" * 40_000])]])
    monkeypatch.setattr(workbook_writer, "MAX_ROWS", 3)
    with pytest.raises(ValueError, match="holds 3 rows"):
        write_table(tmp_path / "out.xlsx", ["x"], [[pa.array([1, 2, 3])]])
    assert list(tmp_path.iterdir()) == []


def test_json_lines_equal_those_of_the_standard_encoder(tmp_path):
    rng = np.random.default_rng(0)
    values = {
        'a "name"': ["", "plain", 'a "b"', "back\\slash", "two\nlines", "\x00\x1f\x7f", "é 😀", None],
        "float": [0.0, -3.0, 0.1 + 0.2, 123456.5, None],
        "integer": [0, -(2**62), None],
        "boolean": [True, False, None],
    }
    cells = {name: [each[i] for i in rng.integers(len(each), size=60)] for name, each in values.items()}
    columns = [pa.array(column) for column in cells.values()]
    batches = [[column[start : start + 7] for column in columns] for start in range(0, 60, 7)]
    write_table(tmp_path / "out.jsonl", list(cells), batches)
    records = [dict(zip(cells, row, strict=True)) for row in zip(*cells.values(), strict=True)]
    expected = "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records)
    assert (tmp_path / "out.jsonl").read_text("utf-8") == expected


def test_json_lines_keep_extreme_floats(tmp_path):
    numbers = [1e10, -1e22, 1e300, 5e-324, 1.5e-7, np.inf, -np.inf, np.nan]
    write_table(tmp_path / "out.jsonl", ["x"], [[pa.array(numbers)]])
    actual = [json.loads(line)["x"] for line in (tmp_path / "out.jsonl").read_text().splitlines()]
    assert actual == [*numbers[:5], "inf", "-inf", None]
    assert {type(number) for number in actual[:5]} == {float}
