from datetime import time, timedelta

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from minrisk.preprocessing.errors import CellError
from minrisk.preprocessing.parsing import convert_to_text, make_mixed_column


@pytest.mark.parametrize(
    ("cells", "kind", "expected"),
    [
        (["08:05", "8:05:30", "23:59:59.5"], "time", [29100, 29130, 86399.5]),
        (["12:30 AM", "12:30 p.m.", "3:00:01PM", "9am"], "time", [1800, 45000, 54001, 32400]),
        (["08:05:00Z", "8h05"], "time", [29100, 29100]),
        ([time(8, 5), None], "time", [29100, np.nan]),
        (["25:30:00", "-0:01:47", "100:00"], "duration", [91800, -107, 360000]),
        (["59:30", "1:02:03", "75:10", "5:07"], "duration", [3570, 3723, 4510, 307]),
        (["1:47.5", "2:03.0"], "duration", [107.5, 123]),
        (["1 days 02:00:00", "1 day, 2:00:00", "1.02:00:00"], "duration", [93600] * 3),
        (["-1 days +23:00:00", "-1 day, 23:00:00"], "duration", [-3600] * 2),
        ([timedelta(hours=1), "NA"], "duration", [3600, np.nan]),
        (
            make_mixed_column(pa.array([timedelta(hours=1), None]), pa.array([None, "-"])),
            "duration",
            [3600, np.nan],
        ),
    ],
)
def test_clock_notation(fit_column, cells, kind, expected):
    column = fit_column(cells)
    assert column.schema.kind == kind
    assert_allclose(column.values, expected)


@pytest.mark.parametrize("template", ["{}h {}m", "{} hrs {} mins", "{} hours and {} minutes", "PT{}H{}M"])
def test_durations_with_units(fit_column, template):
    minutes = np.arange(5, 1000, 37)
    assert_array_equal(
        fit_column([template.format(*divmod(each, 60)) for each in minutes]).values, 60 * minutes
    )


def test_formatted_durations_parse_back(fit_column):
    durations = pd.Series(pd.to_timedelta(np.random.default_rng(0).integers(-(10**9), 10**9, 100), unit="ms"))
    column = fit_column(durations)
    for cells in (
        convert_to_text(pa.array(durations)),
        durations.astype(str),
        [duration.to_pytimedelta() for duration in durations],
    ):
        assert_allclose(column.parse(cells), durations.dt.total_seconds(), rtol=1e-15)


@pytest.mark.parametrize("cell", ["107", 107, "8:61", "14:00 PM", "P1M", "noon"])
def test_invalid_time_is_reported(fit_column, cell):
    with pytest.raises(CellError, match=f"row 0 has '{cell}'"):
        fit_column(["08:05", "09:10"]).parse([cell])


def test_times_around_midnight_are_close_on_the_day_cycle(fit_column):
    encoder = fit_column([f"{hour}:00" for hour in range(24)]).encoder
    before, after, noon = encoder.transform({"x": ["23:59", "00:01", "12:00"]})[:, 1:]
    assert_allclose(before, after, atol=0.01)
    assert_allclose(noon, [0, -1], atol=1e-12)
