from pathlib import Path

import numpy as np
import pytest
from cli_data import COSTS, ORDER, make_patients
from scipy.stats import sem

import minrisk


def compute_row_costs(table):
    return [COSTS.loc[pair] for pair in zip(table["grade"], table["prediction"], strict=True)]


def test_figures_agree_with_the_predictions(run_cli):
    table = run_cli("predict", "model", "test.csv").parse_csv()
    mean_cost = np.mean(compute_row_costs(table))
    figures = run_cli("evaluate", "model", "test.csv", "--json").parse_json()
    assert figures["mean_cost"] == pytest.approx(mean_cost)
    assert figures["constant_cost"] == pytest.approx(COSTS.loc[table["grade"]].mean().min())
    assert figures["accuracy"] == pytest.approx(np.mean(table["grade"] == table["prediction"]))
    rank_errors = table["grade"].map(ORDER.index) - table["prediction"].map(ORDER.index)
    assert figures["mean_absolute_error"] == pytest.approx(rank_errors.abs().mean())
    assert run_cli("evaluate", "model", "test.csv").split_lines()[1].startswith(f"mean cost {mean_cost:.4g} ")


def test_weights_and_unlabeled_rows(run_cli):
    table = run_cli("predict", "model", "test.csv").parse_csv().assign(w=np.arange(90) % 3)
    expected = np.average(compute_row_costs(table)[5:], weights=table["w"][5:])
    table.loc[:4, "grade"] = ["", "NA", " ", "n/a", ""]
    table.rename(columns={"grade": "truth"}).to_csv("weighted.csv", index=False)
    result = run_cli("evaluate", "model", "weighted.csv", "--json", "--weight", "w", "--target", "truth")
    assert result.parse_json()["mean_cost"] == pytest.approx(expected)
    assert result.parse_json()["rows_without_label"] == 5
    assert "5 rows with no label" in result.stderr


def test_numeric_level_that_training_lacked_has_its_cost(run_cli):
    table = make_patients(90)
    table["grade"] = table["grade"].map(ORDER.index)
    table.to_csv("numbers.csv", index=False)
    run_cli(
        "fit",
        "numbers.csv",
        "--target",
        "grade",
        "--model",
        "ordinal-logistic",
        "--cost",
        "absolute",
        "-o",
        "m",
    )
    table.loc[0, "grade"] = 4
    table.to_csv("numbers.csv", index=False)
    errors = np.abs(run_cli("predict", "m", "numbers.csv").parse_csv()["prediction"] - table["grade"])
    assert run_cli("evaluate", "m", "numbers.csv", "--json").parse_json()["mean_cost"] == pytest.approx(
        errors.mean()
    )


def test_report_has_the_same_figures(run_cli):
    expected = run_cli("evaluate", "model", "test.csv", "--json").parse_json()
    assert (
        run_cli("evaluate", "model", "test.csv", "--report", "page.html", "--json").parse_json() == expected
    )
    assert "dose" in Path("page.html").read_text(encoding="utf-8")


def test_the_training_file_gets_no_verdict(run_cli):
    assert run_cli("evaluate", "model", "train.csv").stdout.startswith("No verdict: the model was trained on")
    assert run_cli("evaluate", "model", "train.csv", "--json").parse_json()["verdict"] is None
    assert run_cli("evaluate", "model", "test.csv", "--json").parse_json()["verdict"] == "better"


def test_groups_a_baseline_and_months(run_cli):
    table = run_cli("predict", "model", "test.csv").parse_csv()
    table = table.assign(patient=np.arange(90) // 3, today=" Mild", seen=["25/01/2026", "01/02/2026"] * 45)
    table.to_csv("visits.csv", index=False)
    arguments = [
        "evaluate",
        "model",
        "visits.csv",
        "--group",
        "patient",
        "--baseline",
        "today",
        "--by",
        "seen",
    ]
    figures = run_cli(*arguments, "--json").parse_json()
    row_costs = np.array(compute_row_costs(table))
    savings = COSTS.loc[table["grade"], "mild"].to_numpy() - row_costs
    assert figures["standard_error"] == pytest.approx(sem(row_costs.reshape(30, 3).mean(axis=1)))
    assert figures["baseline"]["saving"]["value"] == pytest.approx(savings.mean())
    assert figures["baseline"]["saving"]["error"] == pytest.approx(sem(savings.reshape(30, 3).mean(axis=1)))
    actual = {segment["label"]: segment["cost"]["value"] for segment in figures["segments"]}
    assert actual == pytest.approx({"2026-01": row_costs[::2].mean(), "2026-02": row_costs[1::2].mean()})

    text = run_cli(*arguments, "--report", "page.html", "--title", "Ward <3>", "--unit", "€").stdout
    assert text.startswith("Ward <3>\nOn 90 rows in 30 groups, with costs in €:")
    assert "2026-02" in text
    assert "Ward &lt;3&gt;" in Path("page.html").read_text(encoding="utf-8")


def test_actions_constraints_and_the_models_group_column(run_cli):
    training, table = (make_patients(300, seed).assign(patient=np.arange(300) // 3) for seed in (0, 1))
    model = minrisk.AutoClassifier(
        ORDER,
        COSTS.assign(refer="0.05*dose"),
        models=["ordinal-logistic"],
        group_column="patient",
        max_rate={"refer": 0.1},
        coverage=0.9,
        time_limit=5,
        n_jobs=1,
    )
    minrisk.save(model.fit(training.drop(columns="grade"), training["grade"]), "m")
    table.to_csv("visits.csv", index=False)
    figures = run_cli("evaluate", "m", "visits.csv", "--json", "--report", "page.html").parse_json()
    assert (figures["groups"], figures["actions"]) == (100, [*ORDER, "refer"])
    assert figures["mean_cost"] == pytest.approx(-model.score(table, table["grade"]))
    assert figures["constraints"][0]["achieved"]["value"] == pytest.approx(
        np.mean(model.predict(table) == "refer")
    )
    assert "--no-group" in run_cli("evaluate", "m", "test.csv", exit_status=1).stderr
    assert "max_rate refer" in run_cli("evaluate", "m", "test.csv", "--no-group").stdout
