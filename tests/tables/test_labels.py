import numpy as np
import pyarrow as pa
import pytest

from minrisk.preprocessing.errors import CellError
from minrisk.tables.labels import NO_MATCH, parse_labels


def parse_cells(cells, levels=None, mentioned_labels=()):
    column = parse_labels("y", pa.array(cells), levels, mentioned_labels)
    return [None if index == NO_MATCH else column.levels[index] for index in column.level_indices]


@pytest.mark.parametrize(
    ("cells", "levels", "expected"),
    [
        (["Good", " good ", "Good", "BAD", "", None], None, ["Good", "Good", "Good", "BAD", None, None]),
        (["very  good", "BAD"], ["bad", "Very good"], ["Very good", "bad"]),
        (["None", "NA", "low"], ["None", "NA", "low"], ["None", "NA", "low"]),
        (["None", "NA", "low"], ["low", "high"], [None, None, "low"]),
        (["none", "NA", "low"], None, ["none", None, "low"]),
        (["1", "2.0", "None", "2", "10"], None, [1, 2, None, 2, 10]),
        (["0,5", "1", "1.0"], [0.5, 1.0], [0.5, 1.0, 1.0]),
        (["01", "02", "10"], None, ["01", "02", "10"]),
        (["500", "1,000", "500"], None, ["500", "1,000", "500"]),
        (["a", "A"], ["A", "a"], ["a", "A"]),
        ([1.0, np.nan, 2.0], None, [1, None, 2]),
        ([True, False], [False, True], [True, False]),
        (["e\u0301", "\xe9"], ["\xe9"], ["\xe9", "\xe9"]),
    ],
)
def test_spellings_are_matched_to_levels(cells, levels, expected):
    actual = parse_cells(cells, levels)
    assert actual == expected
    assert list(map(type, actual)) == list(map(type, expected))


def test_missing_token_that_the_costs_or_priors_name_is_a_label():
    assert parse_cells(["EU", "NA", "n/a"], mentioned_labels=["true", "na", "eu"]) == ["EU", "NA", None]


@pytest.mark.parametrize(
    ("cells", "levels"), [(["a", "b", "c"], ["a", "b"]), (["1", "2", "thre", "3"], None)]
)
def test_unknown_label_is_reported(cells, levels):
    with pytest.raises(CellError) as caught:
        parse_cells(cells, levels)
    assert caught.value.row_indices == [2]
