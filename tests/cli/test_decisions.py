"""Actions, cost expressions, constraints and prediction sets on the command line."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from cli_data import FIT_ARGUMENTS, ORDER, make_patients
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import linear_sum_assignment

import minrisk
from minrisk.auto import fitting
from minrisk.tables import sampling

ACTIONS = ["approve", "refer", "decline"]
COST_TEXT = "true,approve,refer,decline\ngood,0,30,0.1*Amount\nbad,0.6*Amount + 50,30,0\n"
FIT_COMMAND = "fit loans.csv --target outcome --model multinomial-logistic -o m"


def make_loans(row_count=400):
    random = np.random.default_rng(0)
    score = random.normal(size=row_count).round(3)
    return pd.DataFrame(
        {
            "customer": np.arange(row_count) // 4,
            "Score": score,
            "Amount": random.integers(100, 1000, row_count),
            "outcome": np.where(2 * score + random.logistic(size=row_count) > 1.5, "bad", "good"),
        }
    )


def compute_expected_costs(output):
    """Return the expected cost of each of `ACTIONS`, from the printed probabilities and amounts."""
    approve = output["probability_bad"] * (0.6 * output["Amount"] + 50)
    decline = output["probability_good"] * 0.1 * output["Amount"]
    return np.column_stack([approve, np.full(len(output), 30), decline])


def assert_bayes_actions(output):
    costs = compute_expected_costs(output)
    assert_allclose(output[[f"expected_cost_{action}" for action in ACTIONS]], costs, rtol=1e-5)
    assert_array_equal(output["prediction"], np.take(ACTIONS, costs.argmin(axis=1)))
    assert set(output["prediction"]) == set(ACTIONS)


@pytest.fixture
def run_command(run_cli):
    """Return a function that runs a command line beside loans.csv and lending.csv."""
    make_loans().to_csv("loans.csv", index=False)
    Path("lending.csv").write_text(COST_TEXT)
    return lambda command, exit_status=0: run_cli(*command.split(), exit_status=exit_status)


@pytest.mark.parametrize(
    "command",
    [
        FIT_COMMAND,
        f"{FIT_COMMAND} --ignore amount",
        f"{FIT_COMMAND} --category Amount",
        "fit loans.csv --formula outcome~Score -o m",
        "fit loans.csv --formula outcome~Score+Amount --order good,bad -o m",
    ],
)
def test_prediction_is_the_action_of_minimum_expected_cost(run_command, command):
    for result in [run_command(f"{command} --cost lending.csv"), run_command("show m")]:
        assert {"Actions: approve, refer, decline", "bad 0.6*Amount + 50 30 0"} <= set(result.split_lines())
    assert_bayes_actions(run_command("predict m loans.csv --details").parse_csv())


def test_ignored_cost_column_and_group_are_not_features(run_command):
    run_command(f"{FIT_COMMAND} --cost lending.csv --ignore Amount --ignore customer --group Customer")
    model = minrisk.load("m")
    assert model.encoder_.sources_ == ["Score"]
    assert model.group_column == "customer"


def test_max_rate_holds_and_its_added_cost_is_printed(run_command):
    fitted = run_command(f"{FIT_COMMAND} --cost lending.csv --max-rate Refer=5%")
    [constraint] = minrisk.load("m").constraints_.itertuples()
    assert constraint.added_cost > 0
    expected = f"rate of refer at most 5% {constraint.achieved:.1%} {constraint.added_cost:.4g}"
    assert expected in fitted.split_lines()
    assert expected in run_command("show m").split_lines()
    output = run_command("predict m loans.csv").parse_csv()
    assert (output["prediction"] == "refer").mean() == pytest.approx(0.05, abs=0.02)


def test_cost_under_the_constraints_is_printed(run_command):
    stdout = run_command(f"{FIT_COMMAND} --max-rate bad=0").stdout
    assert f"the model chosen costs {(make_loans()['outcome'] == 'bad').mean():.4g}." in stdout


def test_min_recall_and_coverage_of_ordered_labels(run_cli):
    make_patients(600).to_csv("train.csv", index=False)
    make_patients(2000, seed=1).to_csv("test.csv", index=False)
    constraints = ["--min-recall", "BAD=0.9", "--confidence", "90%", "--coverage", "0.9"]
    run_cli("fit", "train.csv", *FIT_ARGUMENTS, *constraints, "-o", "m")
    output = run_cli("predict", "m", "test.csv").parse_csv()
    assert output.columns[-3:].tolist() == ["prediction", "lower", "upper"]
    ranks = output[["grade", "prediction", "lower", "upper"]].map(ORDER.index)
    assert 0.9 <= (ranks["prediction"][ranks["grade"] == 2] == 2).mean() < 1
    assert ranks["grade"].between(ranks["lower"], ranks["upper"]).mean() == pytest.approx(0.9, abs=0.04)


def test_prediction_set_lists_unordered_labels(run_command):
    loans = make_loans().replace("bad", "late|lost")
    loans.to_csv("loans.csv", index=False)
    run_command(f"{FIT_COMMAND} --coverage 0.95")
    texts = {(True, False): "good", (False, True): '"late|lost"', (True, True): 'good|"late|lost"'}
    expected = [texts[tuple(row)] for row in minrisk.load("m").predict_set(loans).tolist()]
    assert run_command("predict m loans.csv").parse_csv()["prediction_set"].tolist() == expected
    assert len(set(expected)) == 3


def test_numeric_classes_beside_a_named_action(run_command):
    make_loans().replace({"good": 1, "bad": -1}).to_csv("loans.csv", index=False)
    Path("signs.csv").write_text("true,1,refer,-1\n1,0,0.2,1\n-1,1,0.2,0\n")
    run_command(f"{FIT_COMMAND} --cost signs.csv --max-rate -1=0.2")
    run_command("predict m loans.csv --details -o out.parquet")
    output = pd.read_parquet("out.parquet")
    assert set(output["prediction"]) == {"1", "refer", "-1"}
    assert_allclose(output["expected_cost_1"], output["probability_-1"], rtol=1e-6)


@pytest.mark.parametrize("command", [FIT_COMMAND, "fit loans.csv --formula outcome~Score -o m"])
def test_max_count_is_the_optimum_over_all_the_batches(run_command, small_blocks, command):
    run_command(f"{command} --cost lending.csv")
    output = run_command("predict m loans.csv --details --max-count refer=7,decline=100").parse_csv()
    costs = compute_expected_costs(output)
    slots = costs.repeat([len(costs), 7, 100], axis=1)
    action_indices = output["prediction"].map(ACTIONS.index).to_numpy()
    assert np.bincount(action_indices)[1:].tolist() == [7, 100]
    actual = costs[np.arange(len(costs)), action_indices].sum()
    assert actual == pytest.approx(slots[linear_sum_assignment(slots)].sum(), rel=1e-6)


def test_max_count_warns_that_it_replaces_min_recall(run_command):
    run_command(f"{FIT_COMMAND} --min-recall bad=0.9")
    assert "--min-recall may not hold" in run_command("predict m loans.csv --max-count bad=5").stderr


@pytest.mark.parametrize(
    "command", [FIT_COMMAND, f"{FIT_COMMAND} --ignore Amount", "fit loans.csv --formula outcome~Score -o m"]
)
def test_new_cost_file_needs_no_refit(run_command, command):
    run_command(command)
    assert_bayes_actions(run_command("predict m loans.csv --details --cost lending.csv").parse_csv())


def test_new_priors_and_asymmetric_costs_apply_to_predict_and_evaluate(run_command):
    options = "--under 5 --priors None=0.7,mild=0.2,bad=0.1"
    output = run_command(f"predict model test.csv --details {options}").parse_csv()
    original = run_command("predict model test.csv --details").parse_csv()
    columns = [f"probability_{level}" for level in ORDER]
    priors = np.array([0.7, 0.2, 0.1])
    posterior = (
        original[columns].to_numpy() * priors / make_patients(150)["grade"].value_counts()[ORDER].values
    )
    assert_allclose(output[columns], posterior / posterior.sum(axis=1, keepdims=True), rtol=1e-4)
    costs = np.array([[0, 1, 2], [5, 0, 1], [10, 5, 0]])
    assert_array_equal(output["prediction"], np.take(ORDER, (posterior @ costs).argmin(axis=1)))

    ranks = output[["grade", "prediction"]].map(ORDER.index)
    row_costs = pd.Series(costs[ranks["grade"], ranks["prediction"]])
    figures = run_command(f"evaluate model test.csv --json {options}").parse_json()
    assert figures["mean_cost"] == pytest.approx(row_costs.groupby(ranks["grade"]).mean() @ priors)


def test_new_cost_refits_the_constraint(run_command):
    run_command(f"{FIT_COMMAND} --cost lending.csv --max-rate refer=0.1")
    Path("next.csv").write_text(COST_TEXT.replace(",30,", ",1,"))
    output = run_command("predict m loans.csv --cost next.csv").parse_csv()
    assert (output["prediction"] == "refer").mean() == pytest.approx(0.1, abs=0.03)
    assert "with --max-rate for 'refer'" in run_command("predict m loans.csv --cost zero_one", 1).stderr


def test_out_of_core_fit_takes_actions_constraints_and_groups(run_command, monkeypatch):
    monkeypatch.setattr(sampling, "MAX_SAMPLE_ROWS", 500)
    loans = make_loans(1500)
    Path("rows").mkdir()
    loans[:700].to_parquet("rows/0.parquet")
    loans[700:].to_parquet("rows/1.parquet")
    options = "--cost lending.csv --ignore Amount --group customer --max-rate refer=0.1 --coverage 0.9"
    result = run_command(f"{FIT_COMMAND.replace('loans.csv', 'rows')} {options}")
    assert "fitted on 1,500 rows" in result.stdout
    assert "fitted to all 1,500" in result.stderr
    output = run_command("predict m rows").parse_csv()
    assert (output["prediction"] == "refer").mean() == pytest.approx(0.1, abs=0.04)
    is_covered = [label in labels for label, labels in output[["outcome", "prediction_set"]].to_numpy()]
    assert np.mean(is_covered) == pytest.approx(0.9, abs=0.04)


@pytest.mark.parametrize(
    "command",
    [
        f"{FIT_COMMAND} --cost lending.csv",
        "fit loans.csv --formula outcome~Score --cost lending.csv",
        "predict fitted loans.csv -o out.csv",
        "predict fitted loans.csv --max-count refer=1",
    ],
)
def test_missing_amount_names_the_row_of_the_file(run_command, small_blocks, command):
    run_command(f"{FIT_COMMAND} --cost lending.csv -o fitted")
    loans = make_loans().astype({"Amount": "Int64"})
    loans.loc[3, "outcome"] = None
    loans.loc[250, "Amount"] = None
    Path("loans.csv").write_text(f"Loans\n\n{loans.to_csv(index=False)}")
    assert "'Amount', which is missing or infinite in row 254." in run_command(command, 1).stderr


@pytest.mark.parametrize(
    ("cell", "options", "message"),
    [
        ("Amuont", "", "names the column 'Amuont', which loans.csv lacks. Did you mean 'Amount'?"),
        ("outcome", "", "which is the --target"),
        ("log(Amount)", "", "row 2 has 'log(Amount)', but it has a function call"),
        ("Score*Amount", "", "a product of columns"),
        ("1", "--max-rate rfer=0.1", "--max-rate names 'rfer', but the actions are 'good', 'refer', 'bad'"),
        ("1", "--max-rate refer=10", "--max-rate needs a proportion from 0 to 1"),
        ("1", "--max-rate refer=0,1", '--max-rate should read like "refer=0.1"'),
        ("1", "--max-rate refer=0.1 --max-rate REFER=0.2", "the same action twice"),
        ("1", "--min-recall refer=0.9", "--min-recall names 'refer', but the labels are"),
        ("1", "--confidence 0.9", "--confidence applies to --min-recall"),
        ("1", "--coverage 90", "--coverage must be between 0 and 1"),
        ("1", "--coverage 0.999", "--coverage 0.999 needs at least 999 held-out rows"),
        ("1", "--min-recall bad=0.99 --confidence 0.9", "bad=0.99 at this --confidence needs at least 230"),
        ("1", "--min-recall bad=0.99 --confidence 0.9 --group customer", "230 held-out groups"),
        ("1", "--max-rate good=0.3,refer=0.3,bad=0.3", "--max-rate bad=0.3 cannot all hold"),
        ("1", "--max-rate bad=0.1 --min-recall bad=0.9", "and --min-recall bad=0.9 cannot all hold"),
        ("1", "--model crammer-singer", "No --model applies. Left out crammer-singer"),
        (
            "1",
            "--model msvm --coverage 0.9",
            "no probabilities, which --max-rate, --min-recall",
        ),
        ("1", "--increasing Score --decreasing score", "both name 'Score'"),
        ("1", "--increasing Score --ignore Score", "--increasing names 'Score', which is not a feature"),
        ("1", "--group outcome", "--group and --target name the same column"),
    ],
)
def test_invalid_problem_is_reported_before_the_search(run_command, monkeypatch, cell, options, message):
    monkeypatch.setattr(fitting, "search_families", None)
    Path("lending.csv").write_text(f"true,good,refer,bad\ngood,0,0.2,{cell}\nbad,5,0.2,0\n")
    stderr = run_command(f"{FIT_COMMAND} --cost lending.csv {options}", 1).stderr
    assert message in stderr
    assert len(stderr.splitlines()) <= 2
    assert not Path("m").exists()


def test_recalls_that_the_model_cannot_attain_are_reported(run_command):
    stderr = run_command(f"{FIT_COMMAND} --min-recall bad=0.99,good=0.99", 1).stderr
    assert "--min-recall bad=0.99 and --min-recall good=0.99 cannot all hold" in stderr


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--max-count bad=1.5", "--max-count needs a number of rows"),
        ("--max-count refer=1", "--max-count names 'refer', but the actions are"),
        ("--max-count None=1,mild=1,bad=1", "allows 3 rows in total, but test.csv has 90"),
        ("--reasons 0", "--reasons must be 1 or more"),
        ("--reasons 1 --max-count bad=1", "depends on the other rows"),
        ("--cost costs.csv -o costs.csv", "overwrite an input"),
        ("--cost lending.csv", "no row for 'None', 'mild'"),
    ],
)
def test_invalid_predict_option_is_reported(run_command, options, message):
    assert message in run_command(f"predict model test.csv {options}", 1).stderr


def test_model_without_probabilities_or_order_refuses_the_options_that_need_them(run_command):
    run_command(f"{FIT_COMMAND} --model crammer-singer")
    for options in ["--cost lending.csv", "--priors good=1,bad=1", "--max-count bad=1"]:
        assert "needs probabilities" in run_command(f"predict m loans.csv {options}", 1).stderr
    run_command(FIT_COMMAND)
    assert "fitted without --order" in run_command("predict m loans.csv --under 3", 1).stderr


@pytest.mark.parametrize("option", ["--max-rate bad=0.1", "--coverage 0.9", "--group customer"])
def test_formula_refuses_the_options_of_a_search(run_command, option):
    stderr = run_command(f"fit loans.csv --formula outcome~Score {option}", 2).stderr
    assert option.split()[0] in stderr
    assert "is for a search" in stderr


def test_time_column_and_text_reach_the_model(run_command):
    loans = make_loans()
    dates = pd.date_range("2024-01-01", periods=len(loans))
    loans.assign(applied=dates, remark=loans["outcome"].map({"good": "paid", "bad": "paid late"})).to_csv(
        "loans.csv", index=False
    )
    result = run_command(f"{FIT_COMMAND} --time-column Applied --ignore applied --text Remark")
    assert "rows with a later 'applied'" in result.stderr
    kinds = minrisk.load("m").encoder_.kinds_
    assert (kinds["applied"], kinds["remark"]) == ("ignore", "text")
    run_command("predict m loans.csv -o out.xlsx")
    assert_array_equal(pd.read_excel("out.xlsx", engine="openpyxl")["prediction"], loans["outcome"])


@pytest.mark.parametrize(("option", "sign"), [("--increasing", 1), ("--decreasing", -1)])
def test_probability_is_monotone_in_the_stated_direction(run_command, option, sign):
    run_command(f"{FIT_COMMAND} --model lightgbm --time-limit 1 --order good,bad {option} score")
    make_loans().assign(customer=0, Amount=500).sort_values("Score").to_csv("sorted.csv", index=False)
    probabilities = run_command("predict m sorted.csv --details").parse_csv()["probability_bad"]
    assert (sign * np.diff(probabilities) >= 0).all()
    assert (np.ptp(probabilities) > 0.5) == (sign == 1)


def test_reasons_are_those_of_explain(run_command, small_blocks):
    run_command(f"{FIT_COMMAND} --cost lending.csv --ignore Amount")
    output = run_command("predict m loans.csv --reasons 3").parse_csv()
    assert output.columns[4:].tolist() == [
        "prediction",
        "reason_1",
        "contribution_1",
        "reason_2",
        "contribution_2",
    ]
    expected = minrisk.load("m").explain(make_loans())
    assert_array_equal(output[["reason_1", "reason_2"]].to_numpy().ravel(), expected["column"])
    assert_allclose(
        output.filter(like="contribution").to_numpy().ravel(), expected["contribution"], atol=1e-3
    )
    assert (output["reason_1"] == "Score").mean() > 0.8
    run_command("fit loans.csv --formula outcome~Score -o m")
    assert "holds a MultinomialModel" in run_command("predict m loans.csv --reasons 1", 1).stderr


def test_row_of_units_is_skipped_beside_a_text_column(run_command):
    loans = make_loans()
    loans["remark"] = "note " + (loans["customer"] % 7).astype(str)
    header, *lines = loans.to_csv(index=False).splitlines()
    Path("loans.csv").write_text("\n".join([header, ",points,euros,,free text", *lines]))
    assert "Skipped row 2" in run_command(f"{FIT_COMMAND} --text remark").stderr
    assert len(run_command("predict m loans.csv").parse_csv()) == len(loans)
