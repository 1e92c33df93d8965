from datetime import date, datetime, timedelta

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from minrisk.preprocessing.errors import AmbiguousCellError, CellError
from minrisk.preprocessing.table_encoder import TableEncoder


def count_days(iso_text):
    return pd.Timestamp(iso_text).timestamp() / 86400


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("2023-01-25", "2023-01-25"),
        ("2023/1/25", "2023-01-25"),
        ("20230125", "2023-01-25"),
        ("2023年1月25日", "2023-01-25"),
        ("2023. 1. 25.", "2023-01-25"),
        ("25.01.23", "2023-01-25"),
        ("25-01-23", "2023-01-25"),
        ("1/25/23", "2023-01-25"),
        ("25/12/70", "1970-12-25"),
        ("25/12/68", "2068-12-25"),
        ("25-Dec-69", "1969-12-25"),
        ("25JAN2023", "2023-01-25"),
        ("January 21st, 2023", "2023-01-21"),
        ("Sept. 3, 2023", "2023-09-03"),
        ("Wednesday, 25th of January 2023", "2023-01-25"),
        ("Mittwoch, 1. März 2023", "2023-03-01"),
        ("1er août 2023", "2023-08-01"),
        ("25 de enero de 2023", "2023-01-25"),
        ("2023-Jan-25", "2023-01-25"),
        ("March 2023", "2023-03-01"),
        ("2023-03", "2023-03-01"),
        ("03/2023", "2023-03-01"),
        ("2023Q2", "2023-04-01"),
        ("Q2 2023", "2023-04-01"),
        ("2023-W04", "2023-01-23"),
        ("2023-01-25T10:15:30.123456789Z", "2023-01-25 10:15:30.123456"),
        ("2023-01-25 10:15:30,5", "2023-01-25 10:15:30.5"),
        ("2023-01-25-10.15.30.5", "2023-01-25 10:15:30.5"),
        ("20230125T101530Z", "2023-01-25 10:15:30"),
        ("2023-01-25 10:15+05:30", "2023-01-25 04:45"),
        ("2023/01/05 3:20:00 PM GMT+2", "2023-01-05 13:20"),
        ("2023/01/05 12:20:00 AM EST", "2023-01-05 05:20"),
        ("2023-07-05 10:00 Europe/Paris", "2023-07-05 08:00"),
        ("2023-07-05T10:00+02:00[Europe/Paris]", "2023-07-05 08:00"),
        ("05/Jan/23 9:15 AM", "2023-01-05 09:15"),
        ("05/Jan/2023:10:00:00 -0700", "2023-01-05 17:00"),
        ("Thu, 05 Jan 2023 10:00:00 GMT", "2023-01-05 10:00"),
        ("Thu Jan  5 10:00:00 UTC 2023", "2023-01-05 10:00"),
        ("Thu Jan 05 2023 10:00:00 GMT+0100 (Central European Standard Time)", "2023-01-05 09:00"),
        ("Jan 5, 2023 at 3:20\N{NARROW NO-BREAK SPACE}p.m.", "2023-01-05 15:20"),
        ("Jan 5, 2023, 3pm", "2023-01-05 15:00"),
        ("10:15 25/01/2023", "2023-01-25 10:15"),
    ],
)
def test_date_notation(fit_column, text, expected):
    column = fit_column([text, None, "-"])
    assert column.schema.kind == "date"
    assert_allclose(column.values, [count_days(expected), np.nan, np.nan], rtol=1e-15)


@pytest.mark.parametrize(
    "date_format", ["%d/%m/%Y %H:%M", "%m/%d/%y %I:%M %p", "%a %d %B %Y %H:%M", "%Y-%m-%dT%H:%M"]
)
def test_round_trip_with_strftime(fit_column, date_format):
    minutes = np.random.default_rng(0).integers(0, 90 * 365 * 1440, 300)
    cells = [
        (datetime(1970, 1, 1) + timedelta(minutes=int(minute))).strftime(date_format) for minute in minutes
    ]
    assert_allclose(fit_column(cells).values, minutes / 1440, rtol=1e-15)


@pytest.mark.parametrize(
    ("training", "expected"), [("25/03/2024", "2024-04-03"), ("03/25/2024", "2024-03-04")]
)
def test_stored_order_applies_to_any_batch(fit_column, training, expected):
    assert fit_column([training, "01/02/2024"]).parse(["03/04/2024"]) == [count_days(expected)]


def test_months_with_two_digit_years(fit_column):
    assert_array_equal(fit_column(["Jan-70", "Feb-70"]).values, [0, 31])


def test_other_order_raises_unless_stated(fit_column):
    column = fit_column(["25/03/2024"])
    with pytest.raises(CellError, match="day first, but row 1 has '03/25/2024'") as caught:
        column.parse(["03/04/2024", "03/25/2024"])
    assert caught.value.option == "day_first"
    assert column.parse(["03/04/2024"], day_first=False) == [count_days("2024-03-04")]


def test_unknown_order_is_never_guessed(fit_column):
    with pytest.raises(AmbiguousCellError, match="row 1, '01/02/2024' could start with the day or the month"):
        fit_column(["01/01/2024", "01/02/2024"])
    column = fit_column(["2024-01-31"])
    assert column.parse(["25/03/2024"]) == [count_days("2024-03-25")]
    with pytest.raises(AmbiguousCellError):
        column.parse(["25/03/2024", "03/04/2024"])
    assert TableEncoder("codes", day_first=True).fit_transform({"x": ["02/01/1970"]}) == [[1]]


@pytest.mark.parametrize(
    "cell", ["02/14/2024", "30/02/2024", "2024-13-01", "today", "13/02/2024 25:00", "Feb 13"]
)
def test_invalid_date_is_reported_by_row(fit_column, cell):
    with pytest.raises(CellError, match=f"row 2 has '{cell}'"):
        fit_column(["13/02/2024", "14/02/2024", cell])


def test_training_time_zone_applies_to_naive_cells(fit_column):
    timestamps = pd.Series(pd.to_datetime(["2023-01-05 10:00", "2023-07-05 10:00"]))
    aware = timestamps.dt.tz_localize("America/New_York")
    column = fit_column(aware)
    for cells in (timestamps, timestamps.astype(str), aware.astype(str), aware.dt.tz_convert("Asia/Tokyo")):
        assert_array_equal(column.parse(cells), column.values)


def test_typed_dates(fit_column):
    column = fit_column([date(1970, 1, 2), datetime(1970, 1, 2, 12), pd.Timestamp("1970-01-03"), pd.NaT])
    assert_array_equal(column.values, [1, 1.5, 2, np.nan])
    assert column.parse(pa.array([date(1970, 1, 2)], pa.date64())) == [1]
    assert column.parse(pd.Series(pd.period_range("1970-02", periods=1, freq="M"))) == [31]
    assert_array_equal(fit_column([19700102, 19700201]).values, [1, 31])
    assert fit_column([19700102, 19701301]).schema.kind == "number"
