import datetime
import zipfile

import numpy as np
import pyarrow as pa
import pytest
import xlsxwriter


def test_sheet_and_header_are_found_by_name(save_workbook, open_file):
    rows = [[], [None, "Title"], [None, "x", 2024], [None, 1.5, "a"], [], [None, 2, "b"]]
    file = open_file(save_workbook(notes=[["Read me"]], data=rows), "x")
    batch = file.read_all()
    assert file.names == ["x", "2024"]
    assert batch.row_numbers.tolist() == [4, 6]
    assert [column.to_pylist() for column in batch.columns] == [[1.5, 2], ["a", "b"]]


def test_two_matching_sheets_need_a_choice(save_workbook, read_text_columns):
    sheets = {"old": [["x", "y"], [1, 2]], "new": [["x", "y"], [3, 4]], "blank": []}
    with pytest.raises(ValueError, match=r"'old', 'new'.*--sheet"):
        read_text_columns(save_workbook(**sheets), "x")
    assert read_text_columns(save_workbook(**sheets), "x", sheet="New")["x"] == ["3"]
    assert read_text_columns(save_workbook(hidden=["new"], **sheets), "x")["x"] == ["1"]


@pytest.mark.parametrize("decimal", [None, ","])
def test_numeric_cells_are_not_parsed_again(save_workbook, open_file, decimal):
    cells = [1.234, "NA", 2.125, "3,5", 1.5e-12, 0.1234567890123, "#N/A"]
    file = open_file(save_workbook(data=[["x", "y"], *([cell, 1] for cell in cells)]), "x", decimal=decimal)
    (actual,) = file.parse_numbers(file.read_all(), [0])
    np.testing.assert_array_equal(actual, [1.234, np.nan, 2.125, 3.5, 1.5e-12, 0.1234567890123, np.nan])


def test_error_cell_is_reported_by_row(save_workbook, open_file):
    file = open_file(save_workbook(data=[["x", "y"], [1, 1], [], ["#DIV/0!", 2]]), "x")
    with pytest.raises(ValueError, match="row 4 has '#DIV/0!'"):
        file.parse_numbers(file.read_all(), [0])


def test_dynamic_array_error_on_another_sheet_is_ignored(save_workbook, read_text_columns, tmp_path):
    path = save_workbook(scratch=[["#REF!"]], data=[["x", "y"], [1, 2]])
    with zipfile.ZipFile(path) as source, zipfile.ZipFile(tmp_path / "spill.xlsx", "w") as copy:
        for name in source.namelist():
            copy.writestr(name, source.read(name).replace(b"#REF!", b"#SPILL!"))
    assert read_text_columns(tmp_path / "spill.xlsx", "x") == {"x": ["1"], "y": ["2"]}


def test_cell_types_are_kept(save_workbook, read_text_columns, open_file):
    path = save_workbook(
        data=[
            ["id", "delay", "arrival", "day", "paid"],
            [
                1234567890123,
                datetime.timedelta(hours=25.5),
                datetime.time(10, 10),
                datetime.date(2024, 1, 31),
                True,
            ],
            [2, "NA", datetime.time(0, 0), datetime.datetime(2024, 2, 1, 9, 30), False],
        ]
    )
    assert read_text_columns(path, "id") == {
        "id": ["1234567890123", "2"],
        "delay": ["25:30:00", "NA"],
        "arrival": ["10:10:00", "00:00:00"],
        "day": ["2024-01-31 00:00:00", "2024-02-01 09:30:00"],
        "paid": ["true", "false"],
    }
    assert open_file(path, "id").read_all().columns[0].type == pa.int64()


def test_times_that_exceed_a_day_are_durations(tmp_path, read_text_columns):
    with xlsxwriter.Workbook(tmp_path / "times.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write(0, 0, "x")
        sheet.write_column(1, 0, [0.5, 1.0, 1.5], book.add_format({"num_format": "h:mm"}))
    assert read_text_columns(tmp_path / "times.xlsx", "x") == {"x": ["12:00:00", "24:00:00", "36:00:00"]}


def test_merged_value_applies_to_each_of_its_cells(save_workbook, read_text_columns):
    rows = [
        [],
        [None, "ward", "a", "b"],
        [None, "A", "yes"],
        [None, None, "no", "no"],
        [None, "B", "no", "yes"],
    ]
    actual = read_text_columns(save_workbook(merged=["B3:B4", "C3:D3", "B5:B9"], data=rows), "ward")
    assert actual == {"ward": ["A", "A", "B"], "a": ["yes", "no", "no"], "b": ["yes", "no", "yes"]}


def test_merged_title_and_two_row_header(save_workbook, read_text_columns):
    rows = [["grade"], ["id", "Size", None, "grade"], [None, "width", "height"], [1, 2, 3, "low"]]
    path = save_workbook(merged=["A1:D1", "A2:A3", "B2:C2", "D2:D3"], data=rows)
    assert read_text_columns(path, "grade") == {
        "id": ["1"],
        "width": ["2"],
        "height": ["3"],
        "grade": ["low"],
    }
