"""Labeled cost tables and cost expressions."""

import numpy as np
import pandas as pd
import pytest

from minrisk.targets.cost_expression import parse_cost_expression
from minrisk.targets.cost_table import build_cost_table
from minrisk.targets.levels import Levels

LEVELS = Levels(np.array(["low", "high"], dtype=object), declared=True)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (" 030 ", {None: 30}),
        ("-1e3", {None: -1000}),
        ("0.6*Amount + 50", {"Amount": 0.6, None: 50}),
        ("(`loan size` - fee) / 4 * 2", {"loan size": 0.5, "fee": -0.5}),
        ("-yield + .5*yield + höhe.2", {"yield": -0.5, "höhe.2": 1}),
    ],
)
def test_expression_is_parsed_to_a_linear_form(text, expected):
    assert parse_cost_expression(text) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("log(Amount)", "function call"),
        ("Amount * Rate", "product of columns"),
        ("1 / Amount", "divides by a column"),
        ("Amount / 0", "by zero"),
        ("Amount ** 2", "may use only"),
        ("1,000", "may use only"),
        ("loan size", "backticks"),
        ("5 # 3", "not a number"),
        ("", "not a number"),
        ("1e999", "not finite"),
        ("1+" * 300 + "1", "the limit is 500"),
    ],
)
def test_invalid_expression_names_its_cell_and_cause(text, message):
    cost = pd.DataFrame({"low": [0, text], "high": [1, 0]}, index=["low", "high"])
    with pytest.raises(ValueError, match=f"row 'high', column 'low'.*{message}"):
        build_cost_table(cost, LEVELS)


def test_label_with_a_row_and_a_column_is_not_an_action():
    labels = ["high", "mid", "low"]
    table = build_cost_table(pd.DataFrame([[0, 1, 2], [3, 0, 4], [5, 6, 0]], labels, labels), LEVELS)
    assert table.predicts_classes
    np.testing.assert_array_equal(table.constant, [[0, 5], [2, 0]])


@pytest.mark.parametrize("heading", ["true", "grade"])
def test_numeric_label_column_is_not_an_action(heading):
    cost = pd.DataFrame({heading: [1, 0], "0": [7, 0], "1": [0, 2]})
    table = build_cost_table(cost, Levels(np.arange(2), declared=False))
    np.testing.assert_array_equal(table.constant, [[0, 2], [7, 0]])


@pytest.mark.parametrize("dtype", [object, float])
def test_first_action_whose_costs_equal_the_levels_is_not_a_label_column(dtype):
    cost = pd.DataFrame(np.abs(np.subtract.outer(range(3), range(3)))).assign(refer=0.5).astype(dtype)
    table = build_cost_table(cost, Levels(np.arange(3), declared=False))
    assert table.actions.tolist() == [0, 1, 2, "refer"]
    np.testing.assert_array_equal(table.constant, cost)


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        (["low", "hihg"], "column 'hihg', and none for the class 'high'"),
        (["Low", "High"], "column 'Low', and none for the class 'low'"),
        ([0, 1], "column 0, which is not a class"),
    ],
)
def test_misspelled_class_is_not_an_action(columns, message):
    with pytest.raises(ValueError, match=message):
        build_cost_table(pd.DataFrame([[0, 1], [2, 0]], LEVELS.order, columns), LEVELS)
