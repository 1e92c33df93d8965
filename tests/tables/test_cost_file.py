import numpy as np
import pytest

from minrisk.tables.cost_file import CostFile
from minrisk.tables.options import FileOptions
from minrisk.targets.cost_expression import parse_cost_expression
from minrisk.targets.cost_text import format_linear_form

LOAN_COSTS = {
    "approve": [0, "0.6*Amount + 1050"],
    "refer": [30.5, 30.5],
    "decline": ["0.1*`Net income`", 0],
}


def read_cost_file(path, levels):
    cost_file = CostFile.open(path, list(map(str, levels)), FileOptions())
    return cost_file.read_costs(levels, ["Amount", "Net income"]).table


@pytest.fixture
def read_cost_text(save_text):
    return lambda content, levels: read_cost_file(save_text(content), levels)


@pytest.mark.parametrize(
    "content",
    [
        "true,None,bad\nNone,0,1.5\nbad,5,0\n",
        "true,None,bad,Total\nNone,0,1.5,1.5\nbad,5,0,5\nTotal,5,1.5,6.5\n",
        ",bad,None\nbad,0,5\nNone,1.5,0\n",
        "\ufeffCosts in euros\r\n\r\n;NONE ; Bad\r\n none;0;1,5\r\n\r\nbad;5 €;0\r\n",
        ",predicted,\ntrue,None,bad\nNone,,1.5\nbad,5,-\n",
        "None,bad,other,true\n0,1.5,9,None\n5,0,9,bad\n9,9,0,other\n",
    ],
)
def test_saved_forms_give_the_same_costs(read_cost_text, content):
    costs = read_cost_text(content, ["None", "bad"])
    assert costs.to_dict("index") == {"None": {"None": 0, "bad": 1.5}, "bad": {"None": 5, "bad": 0}}


def test_cost_file_with_numeric_labels(read_cost_text):
    costs = read_cost_text("true,0,1.0,2\n2,4,2,0\n1,2,0,1\n0,0,1,2\n", [0, 1, 2])
    assert costs.to_numpy().tolist() == [[0, 1, 2], [2, 0, 1], [4, 2, 0]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("0,1\n5,0\n", "has no header"),
        ("a,0,1\nb,5,0\n", "has no header"),
        ("a,0,Amount\nb,Amount,0\n", "has no header"),
        ("Our costs\na,0,1\nb,5,0\n", "has no header"),
        ("Our costs,,\n,,\na,0,1\nb,5,0\n", "has no header"),
        ("true,a,\na,0,1\nb,5,0\n", "Column 3 .* has costs, but no heading"),
        ("true,a,b\na,0,<5\nb,1,0\n", "row 2 has '<5'"),
        ("true,a\na,0\nb,5\n", "no column for 'b'"),
        ("true,keep,drop\nx,0,1\ny,5,0\n", "no column of true labels, which are 'a', 'b'"),
        ("true,a,b,refer,Refer\na,0,1,1,1\nb,5,0,1,1\n", "more than one column for 'refer'"),
        ("true,keep,drop\na,0,1\nb,5,\n", "Row 3 .* no cost for the action 'drop'"),
        ("true,a,b\na,0,1\nb,log(Amount),0\n", "column 'a', row 3 has .* a function call"),
        ("true,a,b\na,0,1\nb,Amount*Net income,0\n", "row 3 has .* a product of columns"),
        ("true,a,b\na,0,0.1 Amount\nb,0.6 Amount,0\n", "'0.6 Amount', but it is not a number or a sum"),
        ("true;a;b\na;0;1.000\nb;0.6*Amount;0\n", "row 2, '1.000' could have decimals or thousands"),
        ("true;a;b\na;0;1\nb;1.250*Amount;0\n", "row 3, '1.250' could have decimals or thousands"),
        ("a,b\n0,1\n5,0\n", "no column of true labels"),
        ("true,a,b\na,0,1\n", "no row for 'b'"),
        ("true,a,b\na,0,1\nb,5,0\nB,4,0\n", "more than one row for 'b'"),
        ("true,a,b\nb,5 or 6,0\na,0,1\n", "row 2 has '5 or 6'"),
        ("true,a,b\na,0,1\nb,,0\n", "Row 3 .* no cost for predicting 'a' where the true label is 'b'"),
        ("predicted,a,b\na,0,1\nb,5,0\n", "transpose"),
    ],
)
def test_invalid_cost_file_is_reported(read_cost_text, content, message):
    with pytest.raises(ValueError, match=message):
        read_cost_text(content, ["a", "b"])


def test_label_called_total_is_not_a_summary_row(read_cost_text):
    costs = read_cost_text(
        "true,none,some,total\nnone,,1,2\nsome,1,,1\ntotal,1,1,\n", ["none", "some", "total"]
    )
    assert costs.loc["total"].tolist() == [1, 1, 0]


@pytest.mark.parametrize(
    "lines",
    [
        ["true;approve;refer;decline", "good;0;30,5;0.1*Net income", "bad;0.6*Amount + 1050;30,5;0"],
        ["true,approve,refer,decline", "good,0,30.5,0.1*`Net income`", "bad,0.6*Amount + 1050,30.5,0"],
        [
            "Costs;2027",
            "",
            ";Decision;;",
            ";approve ; refer;decline",
            ";EUR;EUR;EUR",
            "BAD;0,6 * amount + 1.050,00 €;30,50 €;0",
            " Good;0 €;€ 30,5;10 % \N{MULTIPLICATION SIGN} net income",
        ],
        [
            ",true,approve,refer,decline,Notes",
            "0,other,1,2*Amount,3,",
            "1,good,$0,3.05e+1,=Net income / 10,set in 2026",
            '2,bad,"(Amount - 0.4*Amount) + $1,050",30.5,0,',
        ],
        ["approve\trefer\tdecline\ttrue", "0\t30.5\t.1*Net income\tgood", "1050+Amount*60%\t30.5\t0\tbad"],
    ],
)
def test_saved_forms_give_the_same_actions_and_expressions(read_cost_text, lines):
    assert read_cost_text("\n".join(lines), ["good", "bad"]).to_dict("list") == LOAN_COSTS


def test_workbook_keeps_typed_numbers_beside_expressions(save_workbook):
    costs = [["Costs"], [], ["true", "approve", "decline"], ["good", 1.234, 2], ["bad", "0,6*Amount", 0]]
    path = save_workbook(loans=[["Amount", "outcome"], *[[1, "good"], [2, "bad"]] * 2], costs=costs)
    actual = read_cost_file(path, ["good", "bad"])
    assert actual.to_dict("list") == {"approve": [1.234, "0.6*Amount"], "decline": [2, 0]}
    with pytest.raises(ValueError, match=r"could be on 'old', 'new'\. Save"):
        read_cost_file(save_workbook(old=costs, new=costs), ["good", "bad"])


def test_row_of_costs_is_not_the_header_of_numeric_labels(read_cost_text):
    costs = read_cost_text("true,keep,drop\n2,0,1\n0,0,1\n1,1,0\n", [0, 1])
    assert costs.to_dict("list") == {"keep": [0, 1], "drop": [1, 0]}
    with pytest.raises(ValueError, match="has no header"):
        read_cost_text("0,0,1\n1,5,0\n", [0, 1])


def test_formatted_expression_parses_to_the_same_form():
    random = np.random.default_rng(0)
    for coefficients in random.choice([1, -1, 0.6, -2.5e-7, 1e20], (50, 4)).tolist():
        form = dict(zip(["a", "b c", "2x", None], coefficients, strict=True))
        assert parse_cost_expression(format_linear_form(form)) == form
