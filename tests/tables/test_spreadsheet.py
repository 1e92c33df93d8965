"""Metadata rows and totals are skipped and reported, and rows that only resemble them are kept."""

import csv
import io

import numpy as np
import pytest

from minrisk.preprocessing.categorical import CategorySchema
from minrisk.preprocessing.numeric import NumberSchema

HEADER = ["name", "amount", "count", "grade"]
ROWS = [[f"client {index}", index + 0.25, index % 7 + 1, ["low", "high"][index % 2]] for index in range(40)]
IMPORT_IDS = [f'{{"ImportId":"QID{number}"}}' for number in range(4)]
QUESTIONS = ["Your name", "How much was paid?", "Number of visits", "Rate the service"]


def sum_columns(rows):
    return [sum(row[1] for row in rows), sum(row[2] for row in rows)]


@pytest.fixture(params=["csv", "xlsx"])
def open_rows(request, save_text, save_workbook, open_file):
    def open_table(rows, header=HEADER):
        if request.param == "xlsx":
            return open_file(save_workbook(data=[header, *rows]), *header)
        stream = io.StringIO()
        csv.writer(stream).writerows([header, *rows])
        return open_file(save_text(stream.getvalue()), *header)

    return open_table


def find_skipped_rows(file, row_count):
    return sorted(set(range(2, row_count + 2)) - set(file.read_all().row_numbers.tolist()))


@pytest.mark.parametrize(
    "metadata_rows",
    [
        [QUESTIONS, IMPORT_IDS],
        [QUESTIONS],
        [["#org+name", "#value +usd", None, "#severity"]],
        [[None, "EUR", "visits/year", None]],
        [["-", "m2", "-", "-"]],
        [["text", "[kg]", None, "class"]],
        [["string", "float", "integer", "string"], [None, "%", "°C", None]],
        [[None, "-", None, None]],
        [["----", "------", "-----", "-----"]],
        [HEADER],
    ],
)
def test_metadata_rows_are_skipped(open_rows, metadata_rows):
    file = open_rows([*metadata_rows, *ROWS])
    assert find_skipped_rows(file, len(metadata_rows) + len(ROWS)) == list(range(2, len(metadata_rows) + 2))
    assert "metadata" in file.notes[0]
    assert file.parse_numbers(file.read_all(), [1])[0].tolist() == [row[1] for row in ROWS]


def test_questions_above_categories_are_skipped(open_rows):
    file = open_rows(
        [["Do you smoke?", "Rate the service"], *[["yes", "low"], ["no", "high"]] * 10], ["a", "b"]
    )
    assert find_skipped_rows(file, 21) == [2]


@pytest.mark.parametrize(
    "first_row",
    [
        ["client", "about 3", 2, "rare"],
        ["client", "unknown", "unknown", "low"],
        ["client", "NA", "-", "rare"],
        ["client", "lots", None, "rare"],
        ["client", "#DIV/0!", "#VALUE!", None],
        ["client", "$12", "<3", None],
        [None, None, None, "-"],
        ["#ff0000", None, None, None],
    ],
)
def test_unusual_first_row_is_data(open_rows, first_row):
    file = open_rows([first_row, *ROWS])
    assert find_skipped_rows(file, 41) == []
    assert file.notes == []


def test_fitted_schema_decides_for_a_short_table(open_rows):
    rows = [["a", "b"], [1, 2]]
    file = open_rows(rows, ["x", "y"])
    file.expected_schemas = {0: CategorySchema("x", ["a", "1"]), 1: CategorySchema("y", ["b", "2"])}
    assert find_skipped_rows(file, 2) == []
    file.expected_schemas = {0: NumberSchema("x"), 1: NumberSchema("y")}
    assert find_skipped_rows(file, 2) == [2]


def test_repeated_header_is_skipped(open_rows):
    assert find_skipped_rows(open_rows([*ROWS[:20], HEADER, *ROWS[20:]]), 41) == [22]


@pytest.mark.parametrize(
    "footer",
    [
        [["Total", *sum_columns(ROWS), None]],
        [["GRAND TOTAL:", *sum_columns(ROWS), len(ROWS)]],
        [["Summe", 12345, None, None]],
        [[None, "Total", sum_columns(ROWS)[1], None]],
        [["Total (all clients)", *sum_columns(ROWS), "-"]],
        [[None, *sum_columns(ROWS), None]],
        [["Sum", *sum_columns(ROWS), None], ["Average", *np.divide(sum_columns(ROWS), 40).tolist(), None]],
    ],
)
def test_footer_totals_are_skipped(open_rows, footer):
    file = open_rows([*ROWS, *footer])
    assert find_skipped_rows(file, len(ROWS) + len(footer)) == list(range(42, 42 + len(footer)))
    assert "totals" in file.notes[0]


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize("split", [1, 13, 30])
def test_subtotals_are_skipped_across_batches(open_rows, split):
    north = [*ROWS[1 : split + 1], ["North Total", *sum_columns(ROWS[1 : split + 1]), None]]
    south = [*ROWS[split + 1 :], ["South Total", *sum_columns(ROWS[split + 1 :]), None]]
    file = open_rows([*north, *south, ["Grand Total", *sum_columns(ROWS[1:]), None]])
    assert find_skipped_rows(file, 42) == [split + 2, 42, 43]


def test_total_above_the_rows_is_skipped(open_rows):
    assert find_skipped_rows(open_rows([["Totals", *sum_columns(ROWS), None], *ROWS]), 41) == [2]


@pytest.mark.parametrize(
    "last_row",
    [
        ["Total", 3.25, 2, "low"],
        ["Total Recall", 3.25, 2, None],
        ["Average", 3.25, 2, None],
        [None, 5000, 2, None],
    ],
)
def test_last_row_that_resembles_a_total_is_data(open_rows, last_row):
    assert find_skipped_rows(open_rows([*ROWS, last_row]), 41) == []


def test_complete_row_labeled_total_without_sums_is_kept_and_reported(open_rows):
    file = open_rows([["Shell", 5], ["BP", 7], ["Eni", 2], ["Total", 6]], ["company", "price"])
    assert find_skipped_rows(file, 4) == []
    assert "row 5 as data" in file.notes[0]


def test_category_called_total_is_data(open_rows):
    rows = [["partial", 1], ["partial", 1], ["total", 2], ["partial", 5], ["total", 9], ["partial", 3]]
    assert find_skipped_rows(open_rows(rows, ["damage", "age"]), 6) == []
    file = open_rows(rows[:3], ["damage", "age"])
    file.expect_labels(0, ["partial", "total"])
    assert find_skipped_rows(file, 3) == []
