import csv
import gzip
import io
import os
import sys
import threading
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from minrisk.preprocessing.table_encoder import TableEncoder

CLEAN = "id,price,city,day,grade\n007,1234.5,Oslo,2024-01-31,low\n008,-2.25,Lima,2024-02-01,high\n"
SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")
SAVED_FORMS = {
    "clean": CLEAN,
    "byte order mark": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no final newline": CLEAN.rstrip(),
    "tabs": CLEAN.replace(",", "\t"),
    "decimal commas": SEMICOLONS,
    "thousands points": SEMICOLONS.replace("1234", "1.234"),
    "thousands commas": CLEAN.replace("1234.5", '"$1,234.5"'),
    "title": "Grades, by city\n\n" + CLEAN,
    "padded title": "grade,,,,\n,,,,\n" + CLEAN,
    "title of two lines": '"Grades\nby city"\n' + CLEAN,
    "delimiter hint": "sep=;\n" + SEMICOLONS,
    "empty rows": CLEAN.replace("low\n", "low\n\n  \n,,,,\n,,\n") + "\n\n",
    "header case and spaces": CLEAN.replace("price,city", " PRICE ,City "),
    "delimiter ends every line": CLEAN.replace("\n", ",\n"),
    "delimiter ends the rows": CLEAN.replace("low", "low,").replace("high", "high,"),
    "delimiter ends the header": CLEAN.replace("grade", "grade,"),
    "day first": CLEAN.replace("2024-01-31", "31/01/2024").replace("2024-02-01", "01/02/2024"),
}


def parse_columns(file, *names):
    rows = file.read_all()
    with file.locate_cell_errors(rows):
        table = file.select_columns(rows, list(map(file.find_column, names)))
        return TableEncoder().fit_parse(table).values.tolist()


@pytest.mark.parametrize("form", SAVED_FORMS)
def test_saved_forms_give_the_same_values(save_text, open_file, form):
    file = open_file(save_text(SAVED_FORMS[form]), "grade")
    days = (np.array(["2024-01-31", "2024-02-01"], "datetime64[D]")).astype(float).tolist()
    assert parse_columns(file, "price", "city", "day", "grade") == [[1234.5, -2.25], [1, 0], days, [1, 0]]
    assert file.read_all().columns[0].to_pylist() == ["007", "008"]


def test_gzip(save_text, read_text_columns):
    path = save_text(gzip.compress(CLEAN.encode()), "table[1].CSV.GZ")
    assert read_text_columns(path, "grade") == read_text_columns(save_text(CLEAN), "grade")


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
@pytest.mark.parametrize("preceding_row_count", [0, 40_000])
def test_other_encodings_must_be_named(save_text, read_text_columns, encoding, preceding_row_count):
    content = "city,note\n" + f"Oslo,{'x' * 30}\n" * preceding_row_count + "Tromsø,y\n"
    path = save_text(content.encode(encoding))
    with pytest.raises(ValueError, match="--encoding"):
        read_text_columns(path, "city")
    assert read_text_columns(path, "city", encoding=encoding)["city"][-1] == "Tromsø"


def test_label_spelled_like_the_target_is_not_the_header(save_text, read_text_columns):
    actual = read_text_columns(save_text(",words,spam\n0,12,spam\n1,3,ham\n"), "spam")
    assert actual == {"column 1": ["0", "1"], "words": ["12", "3"], "spam": ["spam", "ham"]}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("\n \n", "is empty"),
        ("x,y", "no rows below its header"),
        ("x,y\n,\n", "no rows below its header"),
        ("Title\nx,y\n1,2\n\n3,4,5\n6,7\n", "has 2 cells, but row 5 has 3"),
        ("x,y,z\n1,2,3\n4,5,6\n7,8", "row 4 has 2"),
        ('x, y\n1, "a"\n', "Row 2 .* space before an opening quote"),
        ("a,b\n1,2\n", "no column 'x'. Its columns are 'a', 'b'"),
        ("x,x\n1,2\n", "2 columns are named 'x'"),
        ("x,y\n1,a\n2,b\nabout 3,c\n4,d\n", "row 4 has 'about 3'"),
        pytest.param(
            "x,y\n1,a\n2," + "b" * 3_000_000 + "\n3,c\n", "Row 3 .* longer than 1 MB", id="long row"
        ),
    ],
)
def test_invalid_text_is_reported(save_text, open_file, content, message):
    with pytest.raises(ValueError, match=message):
        parse_columns(open_file(save_text(content), "x"), "x")


@pytest.mark.parametrize("name", ["a.csv.gz", "a.parquet", "a.xlsx", "a.sav", "a.dta", "a.xlsx.gz"])
def test_damaged_file_is_named(save_text, read_text_columns, name):
    with pytest.raises(ValueError, match=f"Cannot read .*{name}"):
        read_text_columns(save_text(gzip.compress(CLEAN.encode())[:-20], name), "grade")


@pytest.mark.usefixtures("small_blocks")
def test_row_numbers_hold_across_batches_and_skipped_lines(save_text, open_file):
    random = np.random.default_rng(0)
    lines = ["Title", "x,y"]
    lines += [random.choice([f"{row},a", f'{row},"a\nb"', "", "  ", ",,,"]) for row in range(3, 900)]
    file = open_file(save_text("\n".join(lines)), "x")
    assert len(list(file.iter_batches())) > 10
    rows = file.read_all()
    assert len(rows) == sum(line[:1].isdigit() for line in lines)
    assert rows.columns[0].to_pylist() == list(map(str, rows.row_numbers))


@pytest.mark.parametrize(
    ("content", "options", "expected"),
    [
        ("x,y\n1.234,1", {}, 1.234),
        ("x;y\n1.234;0,5", {}, 1234),
        ("x;y\n1.234;0.5", {}, 1.234),
        ("x;y\n1,234;0,5", {}, 1.234),
        ('x,y\n"1,234",0.5', {}, 1234),
        ("x;y\n1.234;1", {"decimal": ","}, 1234),
    ],
)
def test_decimal_mark_comes_from_the_file_or_the_option(save_text, open_file, content, options, expected):
    file = open_file(save_text(content), "x", **options)
    assert parse_columns(file, "x", "y")[0] == [expected]
    assert file.parse_numbers(file.read_all(), [0, 1])[0].tolist() == [expected]


@pytest.mark.parametrize(
    ("content", "option"),
    [("x;y\n1.234;1", "--decimal"), ("x\ty\n1,234\t1", "--decimal"), ("x,y\n01/02/2024,1", "--day-first")],
)
def test_ambiguous_cell_names_its_row_and_the_option(save_text, open_file, content, option):
    with pytest.raises(ValueError, match=f"(?s)row 2.*{option}"):
        parse_columns(open_file(save_text(content), "x"), "x", "y")


@pytest.mark.parametrize("delimiter", ",;\t")
def test_reads_what_pandas_writes(tmp_path, open_file, delimiter):
    random = np.random.default_rng(1)
    texts = ["a,b", 'say "hi"', "two\nlines", "x;y", "é", "\t", "plain", "one, two\nthree, four, five"]
    frame = pd.DataFrame({name: random.choice(texts, 300) for name in "abc"}).assign(
        b=np.arange(300).astype(str)
    )
    frame.to_csv(tmp_path / "table.csv", sep=delimiter, index=False)
    columns = open_file(tmp_path / "table.csv", "a").read_all().columns
    assert [column.to_pylist() for column in columns] == frame.T.to_numpy().tolist()


def test_field_size_limit_of_the_csv_module_is_restored(save_text, read_text_columns):
    limit = csv.field_size_limit()
    assert len(read_text_columns(save_text(f"x,y\n1,{'a' * 200_000}\n"), "x")["y"][0]) == 200_000
    assert csv.field_size_limit() == limit


@pytest.mark.parametrize(
    "content",
    [
        b"x,y\n1,a\n",
        gzip.compress(b"x,y\n1,a\n"),
        b'{"x": 1, "y": "a"}\n',
        pd.DataFrame({"x": [1], "y": ["a"]}).to_parquet(),
    ],
    ids=["csv", "gzip", "json lines", "parquet"],
)
def test_standard_input(monkeypatch, read_text_columns, content):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content)))
    assert read_text_columns(Path("-"), "x") == {"x": ["1"], "y": ["a"]}


def test_copy_of_standard_input_is_unnamed_in_errors_and_deleted(monkeypatch, open_file):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"x,y\n1,a\n")))
    file = open_file(Path("-"), "x")
    with pytest.raises(ValueError, match=r"^standard input has no column 'z'"):
        file.find_column("z")
    copy_path = file.source.path
    del file
    assert not copy_path.exists()


@pytest.mark.skipif(sys.platform == "win32", reason="needs named pipes")
def test_named_pipe(tmp_path, read_text_columns):
    os.mkfifo(tmp_path / "pipe")
    threading.Thread(target=(tmp_path / "pipe").write_text, args=[CLEAN], daemon=True).start()
    assert read_text_columns(tmp_path / "pipe", "grade")["grade"] == ["low", "high"]
