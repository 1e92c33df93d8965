import pickle
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from minrisk.preprocessing.errors import AmbiguousCellError, CellError
from minrisk.preprocessing.number_notation import convert_plain_numbers, read_number_notation
from minrisk.preprocessing.numeric import parse_numbers
from minrisk.preprocessing.parsing import NotationHints, make_mixed_column
from minrisk.preprocessing.raw_table import RawTable
from minrisk.preprocessing.schema import read_numbers
from minrisk.preprocessing.table_encoder import TableEncoder

MEASUREMENTS = np.arange(30) + 0.5
NBSP = "\N{NO-BREAK SPACE}"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("1,234.5", 1234.5),
        ("1.234,5", 1234.5),
        ("1,234,567", 1234567),
        ("1.234.567", 1234567),
        ("12,34,567", 1234567),
        ("CHF 1'234.50", 1234.5),
        (f"1{NBSP}234,5{NBSP}€", 1234.5),
        ("R$ 12,50", 12.5),
        ("Rs.500", 500),
        ("12,- kr", 12),
        ("-$1,200.00", -1200),
        ("$-5", -5),
        ("($12)", -12),
        ("$(12)", -12),
        ("12.5-", -12.5),
        ("\N{MINUS SIGN}1E-2", -0.01),
        ("1,5e3", 1500),
        ("0,125", 0.125),
        (",5", 0.5),
        ("+12,5 %", 0.125),
        ("%12", 0.12),
        ("$1.5M", 1.5e6),
        ("£2m", 2e6),
        ("<0.5", 0.5),
        ("≥ 90", 90),
        ("-3 °C", -3),
        ("35kg", 35),
        ("35KG", 35),
        ("27.5 kg/m²", 27.5),
        ("NA", np.nan),
    ],
)
def test_number_notation(text, expected):
    assert_allclose(read_numbers("x", pa.array([text, None])), [expected, np.nan])


@pytest.mark.parametrize("text", ["1.2.3", "12,34,5", "(5", "--5", "1-2", "3/4", "A17", "5 kg", "<5"])
def test_parse_numbers_gives_nan_for_other_text(text):
    assert_array_equal(parse_numbers(pa.array([text, "$2"])), [np.nan, 2])


@pytest.mark.parametrize("decimal", [".", ","])
def test_fast_path_agrees_with_general_parser(decimal):
    rng = np.random.default_rng(0)
    texts = {"".join(rng.choice(list(f"0123456789+-e{decimal}"), rng.integers(1, 7))) for _ in range(1500)}
    texts = sorted(texts)
    general = read_number_notation(pa.array(texts)).values[decimal]
    fast = [convert_plain_numbers(pa.array([text]), decimal) for text in texts]
    is_plain = np.array([values is not None for values in fast])
    assert is_plain.sum() > 500
    assert_array_equal(np.concatenate([values for values in fast if values is not None]), general[is_plain])


@pytest.mark.parametrize(
    "template", ["{} kg", "{}mm", "{} mg/dL", "{} years", "{}°", "USD {}", "${}/hr", "{} m2"]
)
def test_common_unit_is_stripped_and_optional(fit_column, template):
    column = fit_column([template.format(value) for value in MEASUREMENTS])
    assert_array_equal(column.values, MEASUREMENTS)
    assert_array_equal(column.parse([template.format(41).upper(), "42", 43]), [41, 42, 43])


@pytest.mark.parametrize(("template", "other"), [("{} kg", "80 lb"), ("${}", "€80"), ("{}", "80 kg")])
def test_other_unit_raises(fit_column, template, other):
    cells = [template.format(value) for value in MEASUREMENTS]
    with pytest.raises(CellError, match=f"row 1 has '{other}'"):
        fit_column(cells).parse(["1", other])


def test_mixed_units_raise_at_fit(fit_column):
    with pytest.raises(CellError, match=r"numbers in kg, but row 30 has '0.5 lb'"):
        fit_column([f"{value} kg" for value in MEASUREMENTS] + [f"{value} lb" for value in MEASUREMENTS[:20]])


@pytest.mark.parametrize(
    "levels",
    [
        ["2", "3", "4", "5more"],
        ["1", "2", "3+"],
        ["<18", "18-25", ">25"],
        ["1st", "2nd", "3rd"],
        ["3G", "4G", "5G"],
        ["2D", "3D"],
        ["1 poor", "2 fair", "3 good"],
        ["rs123", "rs45", "rs6"],
        ["SET-01", "SET-02"],
        ["007", "120"],
        ["1.2.10", "1.2.11"],
        ["192.168.100.101", "192.168.100.102"],
        ["3.1", "3.9", "3.10"],
        ["0,1", "0,10", "2"],
        [f"{row}{seat}" for row in range(1, 20) for seat in "ABCD"],
    ],
    ids=lambda levels: levels[-1],
)
def test_names_with_digits_are_categories(fit_column, levels):
    assert sorted(fit_column(levels * 5).schema.categories) == sorted(levels)


@pytest.mark.parametrize(
    "placeholder", [".", "-", "--", "\N{EM DASH}", "..", ".a", r"\N", "n.a.", "Unknown", "ND"]
)
def test_frequent_placeholder_is_missing(fit_column, placeholder):
    column = fit_column([*map(str, MEASUREMENTS), *[placeholder] * 20])
    assert_array_equal(column.values, [*MEASUREMENTS, *[np.nan] * 20])
    assert_array_equal(column.parse([placeholder]), [np.nan])


def test_censored_values_are_read_as_their_limits(fit_column):
    column = fit_column(["<0.5"] * 20 + [*map(str, MEASUREMENTS), ">30", "30+"])
    assert_array_equal(column.values, [0.5] * 20 + [*MEASUREMENTS, 30, 30])
    assert "'<0.5'" in column.encoder.notes_[0]


@pytest.mark.parametrize("cell", ["twelve", "unknown", "1,5", "inf", "12%", "#DIV/0!"])
def test_invalid_cell_is_reported_by_row(fit_column, cell):
    with pytest.raises(CellError, match=f"'x' should hold .*numbers.*, but row 40 has '{cell}'") as caught:
        fit_column(["1", "2.5"] * 20 + [cell])
    copy = pickle.loads(pickle.dumps(caught.value))
    assert (copy.column_name, copy.row_indices, str(copy)) == ("x", [40], str(caught.value))


def test_frequent_word_among_measurements_raises(fit_column):
    with pytest.raises(CellError, match="row 30 has 'pending'"):
        fit_column([*map(str, MEASUREMENTS), *["pending"] * 20])


def test_infinity_raises_at_transform(fit_column):
    with pytest.raises(CellError, match="finite numbers, but row 1 has 'inf'"):
        fit_column(MEASUREMENTS).parse(np.array([1, np.inf]))


@pytest.mark.parametrize(
    ("cells", "hints", "expected"),
    [
        ({"x": ["1.234"]}, {}, 1.234),
        ({"x": ["1.234"]}, {"delimiter": ","}, 1.234),
        ({"x": ["1.234"], "y": ["0,5"]}, {}, 1234),
        ({"x": ["1.234"], "y": ["0.5"]}, {"delimiter": ";"}, 1.234),
        ({"x": ["1,234"], "y": ["0,5"]}, {}, 1.234),
        ({"x": ["1,234"], "y": ["0.5"]}, {}, 1234),
        ({"x": ["1.234"]}, {"decimal": ","}, 1234),
    ],
)
def test_decimal_mark_is_inferred_and_stored(cells, hints, expected):
    encoder = TableEncoder().fit(RawTable(cells, NotationHints(**hints)))
    assert encoder.parse_numbers({"x": cells["x"]}, "x") == [expected]


@pytest.mark.parametrize(("cell", "delimiter"), [("1,234", None), ("$1,234", ","), ("1.234", ";")])
def test_ambiguous_decimal_mark_raises(fit_column, cell, delimiter):
    with pytest.raises(AmbiguousCellError, match=r"row 1, .* could have decimals or thousands") as caught:
        fit_column(["5", cell], delimiter=delimiter)
    assert caught.value.option == "decimal"


def test_decimal_parameter_resolves_ambiguity():
    assert TableEncoder("codes", decimal=",").fit_transform({"x": ["1,234"]}) == [[1.234]]


def test_text_after_typed_training_is_never_guessed(fit_column):
    column = fit_column(MEASUREMENTS)
    assert_array_equal(column.parse(["12,5", "1.234,5"]), [12.5, 1234.5])
    assert column.parse(["1.234"], delimiter="\t") == [1.234]  # 1234 is far outside the training range.
    assert column.parse(["1,234"], decimal=",") == [1.234]
    with pytest.raises(AmbiguousCellError):
        column.parse(["1,234", "0.5"])
    with pytest.raises(AmbiguousCellError):
        fit_column(100 * MEASUREMENTS).parse(["1.234"], delimiter=";")


def test_other_locale_in_one_column_makes_all_ambiguous_cells_raise():
    encoder = TableEncoder().fit({"x": ["0.5", "2"], "y": ["0.5", "3"]})
    with pytest.raises(AmbiguousCellError, match="'y', row 0"):
        encoder.transform({"x": ["0,5"], "y": ["1.234"]})


def test_percent_sign_may_be_omitted_or_added_only_where_unambiguous(fit_column):
    percentages = fit_column([f"{value}%" for value in range(20, 80)])
    assert_allclose(percentages.parse(["35%", "35", "0.35", "0"]), [0.35, 0.35, 0.35, 0])
    assert_allclose(percentages.parse(np.array([35, 0.35])), [0.35, 0.35])
    assert_allclose(fit_column([0.2, 0.8]).parse(["35%"]), [0.35])
    assert_allclose(fit_column([20.0, 80.0]).parse(["35%"]), [35])
    with pytest.raises(CellError, match="percent sign, but row 0 has '1'"):
        fit_column([f"{value}%" for value in range(101)]).parse(["1"])


def test_typed_cells_are_not_parsed_again(fit_column):
    cells = make_mixed_column(pa.array([1.234, None, None, 2.125]), pa.array([None, "NA", "2,5", None]))
    assert_array_equal(fit_column(cells, decimal=",").values, [1.234, np.nan, 2.5, 2.125])
    assert_array_equal(
        fit_column([1.234, "1.234", Decimal("2.125")], decimal=",").values, [1.234, 1234, 2.125]
    )


def test_binary_column_accepts_booleans(fit_column):
    assert_array_equal(fit_column([0, 1, 1]).parse(["TRUE", "no", True, 0]), [1, 0, 1, 0])
    with pytest.raises(CellError):
        fit_column([0, 1, 2]).parse(["yes"])


@pytest.mark.parametrize(
    ("cells", "other", "kind"),
    [
        (["1,2", "1,20", "3"], "0.5", "category"),
        (["1,2", "1,20", "3"], "7", "category"),
        (["1,2", "1,3", "2"], "7", "category"),
        (["1,2,3", "1,3", "2"], "0,5", "category"),
        (["1,2", "1,3", "2"], "0,5", "number"),
        (["1,5", "2,5", "3"], "7", "number"),
        (["12,5", "13,7", "3"], "0.5", "number"),
    ],
)
def test_choice_lists_are_not_merged_as_floats(cells, other, kind):
    encoder = TableEncoder().fit({"x": cells * 2, "y": [other] * 6})
    assert encoder.kinds_["x"] == kind
    assert len(np.unique(encoder.transform({"x": cells, "y": [other] * 3}), axis=0)) == 3


def test_choice_lists_beside_decimal_commas_raise():
    with pytest.raises(AmbiguousCellError, match="list of choices"):
        TableEncoder().fit({"x": ["1,2", "1,20", "3"], "y": ["0,5"] * 3})
