import warnings
from datetime import timedelta

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from minrisk.preprocessing.errors import ColumnMismatchWarning
from minrisk.preprocessing.parsed_table import RowCounts
from minrisk.preprocessing.table_encoder import TableEncoder

# For each column, the training cells, then other spellings that a later table may hold.
SPELLINGS = {
    "comma": (["1,5", "2.000,25", "7"], ["1,234", "1.234", "3", "", "-", 1.234, 5]),
    "point": (["1.5", "$2,000.25"], ["1,234", "1.234", "(3)", "<2", "NA", " 4 ", 2.5, None]),
    "percent": (["20%", "70%"], ["30%", "30", "0.3", 0.4, 40, "."]),
    "unit": (["1 kg", "2 kg", "3 kg"], ["4 KG", "5", 6.5]),
    "date": (
        ["25/03/2024", "01/02/2022"],
        ["03/04/2024", "13/04/70", "2024-04-03", "2024-04-03T10:00:00+02:00", pd.Timestamp("2024-01-01"), ""],
    ),
    "time": (["00:05", "23:10"], ["8:05", "8:05:30", "3 PM", "25:00", "-"]),
    "duration": (["59:30", "1:02:03"], ["8:05", "2:00:00", "1h 5m", timedelta(minutes=5)]),
    "code": (["007", "120", "1.50", "A", None], ["7", 7, 120.0, 1.5, "a", "B", "NA", None]),
    "flag": ([True, False], [True, 1, 0.0, "yes", "maybe"]),
}


@parametrize_with_checks([TableEncoder()])
def test_estimator_checks(estimator, check):
    check(estimator)


def test_agrees_with_scikit_learn(table):
    scaled = np.nan_to_num(StandardScaler().fit_transform(table[["income"]]))
    indicators = OneHotEncoder(sparse_output=False).fit_transform(table[["city"]])
    encoder = TableEncoder().fit(table[["income", "city"]])
    assert_allclose(
        encoder.transform(table), np.column_stack([scaled, table.income.isna(), indicators]), atol=1e-12
    )
    assert encoder.sources_ == ["income"] * 2 + ["city"] * 4
    assert list(encoder.get_feature_names_out()[1:4]) == ["income is missing", "city=Lima", "city=NA"]


@pytest.mark.filterwarnings("ignore::minrisk.preprocessing.errors.ColumnMismatchWarning")
def test_features_of_a_row_do_not_depend_on_its_batch():
    rng = np.random.default_rng(0)
    training = {name: (cells * 20)[:20] for name, (cells, _) in SPELLINGS.items()}
    encoder = TableEncoder().fit(training)
    rows = [
        {name: cells[rng.integers(len(cells))] for name, (_, cells) in SPELLINGS.items()} for _ in range(40)
    ]
    expected = encoder.transform(rows)
    for size in (1, 2, 5):
        for indices in np.split(rng.permutation(len(rows))[: 8 * size], 8):
            batch = [rows[index] for index in indices]
            assert_array_equal(encoder.transform(batch), expected[indices])
            assert_array_equal(encoder.transform(pd.DataFrame(batch)), expected[indices])


def test_every_two_digit_year_has_a_fixed_century(fit_column):
    # A pivot that follows today's date, as dateutil's does, cannot give 1969 after 2019.
    years = np.arange(1969, 2069)
    expected = np.array([f"{year}-12-25" for year in years], "datetime64[D]").astype(float)
    for template in ("25/12/{:02}", "25 Dec {:02}", "Dec 25, {:02} 0:00"):
        assert_array_equal(fit_column([template.format(year % 100) for year in years]).values, expected)


def test_weights_equal_repeated_rows(table):
    weights = np.random.default_rng(1).integers(0, 4, len(table)) * (table.city != "Lima").to_numpy()
    weighted = TableEncoder().fit(table, sample_weight=weights)
    repeated = TableEncoder().fit(table.loc[table.index.repeat(weights)])
    assert_allclose(weighted.transform(table), repeated.transform(table), atol=1e-9)


def test_wide_output_is_sparse_and_scaled(table):
    rng = np.random.default_rng(2)
    table = table.sample(2000, replace=True, random_state=0)
    table = table.assign(shop_id=rng.integers(0, 400, 2000), x=rng.normal(1e9, 1e-3, 2000))
    matrix = TableEncoder().fit_transform(table)
    assert sparse.issparse(matrix)
    assert_array_equal(matrix.toarray(), TableEncoder(sparse=False).fit_transform(table))
    assert matrix[:, -1].toarray().std() == pytest.approx(1, abs=1e-3)


def test_unseen_and_missing_cells_are_neutral_and_counted(table):
    encoder = TableEncoder().fit(table[["city", "income", "size"]].dropna().query("city != 'NA'"))
    batch = {"city": ["Rome", None, "Oslo"], "income": [None, "n/a", -1], "size": ["L", "S", "M"]}
    assert encoder.parse(batch).count_rows() == RowCounts(rows=3, unseen=1, missing=2)
    assert not encoder.transform(batch)[:2, :3].any()
    codes = encoder.set_params(output="codes").transform(batch)
    assert_array_equal(codes, [[np.nan, np.nan, 2], [np.nan, np.nan, 0], [1, -1, 1]])
    assert encoder.categorical_features_ == [0]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"city": "Rome"}, "'city' has a category unseen in training in 60 of 60 rows"),
        ({"income": np.nan}, r"'income' is missing in 60 of 60 rows, against \d+% in training"),
    ],
)
def test_mostly_unseen_or_missing_column_warns(table, change, message):
    encoder = TableEncoder().fit(table)
    changed = table.assign(**change)
    with pytest.warns(ColumnMismatchWarning, match=message):
        encoder.transform(changed)
    counts = sum((encoder.parse(changed[start::30]).count_rows() for start in range(30)), RowCounts())
    assert len(encoder.describe_mismatches(counts)) == 1


def test_single_rows_and_sparse_columns_do_not_warn(table):
    table = table.assign(rare=[0.5, 1.5] + [np.nan] * 58)
    encoder = TableEncoder().fit(table)
    with warnings.catch_warnings(record=True, action="always") as caught:
        encoder.transform(table[2:])
        encoder.transform(table[:1].assign(city="Rome", income=np.nan))
    assert caught == []


@pytest.mark.parametrize(
    "extremes", [[999_999_999], [3.4e38], [-9999] * 20, [1.7e308, -1.7e308], [2**63 - 1]]
)
def test_extreme_values_do_not_erase_their_column(extremes):
    cells = [*range(10, 30), *range(10, 30), *extremes]
    encoder = TableEncoder().fit({"x": cells})
    scaled, is_extreme = encoder.transform({"x": cells}).T
    assert np.ptp(scaled[:40]) > 1
    assert len(np.unique(scaled.astype(np.float32))) == len(set(cells))
    assert_array_equal(is_extreme, np.arange(len(cells)) >= 40)
    assert "extreme values of 'x'" in encoder.notes_[0]


@pytest.mark.parametrize("distribution", ["lognormal", "zero-inflated", "tiny", "huge"])
def test_skewed_and_rescaled_columns_are_not_clipped(distribution):
    values = np.random.default_rng(0).lognormal(sigma=2, size=1000)
    if distribution == "zero-inflated":
        values[20:] = 0
    factor = {"tiny": 1e-300, "huge": 1e300}.get(distribution, 1)
    actual = TableEncoder().fit_transform(factor * values[:, None])
    assert_allclose(actual, StandardScaler().fit_transform(values[:, None]), atol=1e-12)


def test_encode_ignores_the_output_configuration(table):
    encoder = TableEncoder().fit(table)
    with sklearn.config_context(transform_output="pandas"):
        assert type(encoder.encode(table)) is np.ndarray
        assert list(encoder.transform(table)) == list(encoder.get_feature_names_out())


def test_parse_numbers_reads_one_column(table):
    encoder = TableEncoder().fit(table.assign(Amount=["$1,000.50"] * 59 + ["$999,999,999.00"]))
    assert_array_equal(encoder.parse_numbers({"amount": ["$2,000", ""]}, "Amount"), [2000, np.nan])
    with pytest.raises(ValueError, match="'city' is not among the numeric columns"):
        encoder.parse_numbers(table, "city")


@pytest.mark.parametrize("kind", ["ignore", "category", "number"])
def test_parse_numbers_reads_a_requested_column_of_any_kind(kind):
    table = {"Amount": ["1,5 €", "2 €", "2 €"], "x": [0.5, 1.5, 2.5]}
    encoder = TableEncoder(kinds={"Amount": kind})
    parsed = encoder.fit_parse(table, numeric_names=["amount"])
    assert_array_equal(encoder.parse_numbers(parsed, "Amount"), [1.5, 2, 2])
    assert encoder.parse_numbers({"Amount": ["1,234"]}, "Amount") == [1.234]
    assert encoder.locate_columns(["x", "Amount"]) in ([0, 1], [1, 0])
    assert_array_equal(encoder.transform(table), TableEncoder(kinds={"Amount": kind}).fit_transform(table))


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"kinds": {"city": "words"}}, "kind of 'city' must be one of"),
        ({"kinds": {"town": "category"}}, "kinds names 'town'"),
        ({"decimal": ";"}, "decimal must be"),
        ({"day_first": "yes"}, "day_first must be"),
    ],
)
def test_invalid_parameters_raise(table, parameters, message):
    with pytest.raises(ValueError, match=message):
        TableEncoder(**parameters).fit(table)
