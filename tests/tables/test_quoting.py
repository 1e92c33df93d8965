"""A stray quote must never merge rows silently, and valid multiline cells must be read."""

import csv
import io

import numpy as np
import pytest

HEADER = ["id", "note", "grade"]


def make_text(replacements, delimiter=",", row_count=1000):
    """Return a table in which `replacements` maps (row number, column index) to the raw text of a cell."""
    rows = [HEADER, *([str(number), "plain", "low"] for number in range(2, row_count + 2))]
    for (row_number, column_index), cell in replacements.items():
        rows[row_number - 1][column_index] = cell
    return "".join(delimiter.join(row) + "\n" for row in rows)


@pytest.mark.parametrize("opening_column", range(3))
@pytest.mark.parametrize("later_column", range(3))
@pytest.mark.parametrize("later_cell", ["plain", '"quoted"', '""', '"a, b"', '5"', '"'])
def test_unclosed_quote_names_its_row(save_text, open_file, opening_column, later_column, later_cell):
    text = make_text({(10, opening_column): '"unclosed', (90, later_column): later_cell}, row_count=100)
    with pytest.raises(ValueError, match=r"(?i)row 10 "):
        open_file(save_text(text), "grade").read_all()


@pytest.mark.parametrize("column", range(3))
@pytest.mark.parametrize("second_row", [11, 12, 500])
@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_ditto_marks_name_their_row(save_text, open_file, column, second_row, line_end):
    path = save_text(make_text({(10, column): '"', (second_row, column): '"'}, "\t").replace("\n", line_end))
    with pytest.raises(ValueError, match=r"(?s)Row 10 .*ditto.*--literal-quotes"):
        open_file(path, "grade").read_all()
    rows = open_file(path, "grade", literal_quotes=True).read_all()
    assert len(rows) == 1000
    assert rows.columns[column][8].as_py() == '"'


def test_unclosed_quote_before_more_than_one_block(save_text, open_file):
    with pytest.raises(ValueError, match=r"Row 10 .*opens a quote"):
        open_file(save_text(make_text({(10, 1): '"unclosed'}, row_count=200_000)), "grade").read_all()


@pytest.mark.parametrize("content", ['x\na\n"b\nc\nd\n', 'x\na\n"\nc\n"\nd\n'])
def test_stray_quote_in_a_single_column(save_text, open_file, content):
    with pytest.raises(ValueError, match=r"Row 3 .*opens a quote"):
        open_file(save_text(content), "x").read_all()


@pytest.mark.parametrize(
    "cell",
    ["first line\nsecond, with, commas", "1 Main St\nLeeds, LS1, UK\nnear a, b, c", "\nred, green, blue\n"],
)
@pytest.mark.parametrize("row_number", [2, 21])
def test_last_cell_may_hold_line_breaks_and_delimiters(save_text, open_file, cell, row_number):
    text = make_text({(row_number, 2): f'"{cell}"', (5, 1): '"Big" Joe', (6, 1): '5" disk'}, row_count=20)
    rows = open_file(save_text(text), "grade").read_all()
    assert len(rows) == 20
    assert rows.columns[2][row_number - 2].as_py() == cell


@pytest.mark.parametrize("column_count", [1, 2, 5])
def test_random_prose_is_read_as_written(save_text, open_file, column_count):
    random = np.random.default_rng(column_count)
    separators = [" ", " ", ", ", "\n", ' "so" ']

    def make_cell():
        return "".join(f"word{random.choice(separators)}" for _ in range(random.integers(4))) + "end"

    rows = [[make_cell() for _ in range(column_count)] for _ in range(300)]
    stream = io.StringIO()
    csv.writer(stream).writerows([[f"c{index}" for index in range(column_count)], *rows])
    columns = open_file(save_text(stream.getvalue()), "c0").read_all().columns
    assert [column.to_pylist() for column in columns] == np.array(rows).T.tolist()
