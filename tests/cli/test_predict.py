from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from cli_data import COSTS, FIT_ARGUMENTS, ORDER, make_patients

import minrisk


@pytest.mark.usefixtures("small_blocks")
def test_output_is_the_input_with_the_predictions_of_the_library(run_cli):
    train = make_patients(150)
    model = minrisk.AutoClassifier(order=ORDER, cost=COSTS, models=["ordinal-logistic"])
    expected = model.fit(train.drop(columns="grade"), train["grade"]).predict(make_patients(90, seed=1))
    assert set(expected) == set(ORDER)
    input_lines = Path("test.csv").read_text().splitlines()
    expected_lines = [
        f"{line},{label}" for line, label in zip(input_lines, ["prediction", *expected], strict=True)
    ]
    assert run_cli("predict", "model", "test.csv").stdout.splitlines() == expected_lines


def test_details_are_named_after_their_labels(run_cli):
    table = run_cli("predict", "model", "test.csv", "--details").parse_csv()
    probabilities = table[[f"probability_{label}" for label in ORDER]].to_numpy()
    expected_costs = table[[f"expected_cost_{label}" for label in ORDER]].to_numpy()
    np.testing.assert_allclose(expected_costs, probabilities @ COSTS.to_numpy(), rtol=1e-5)
    assert table["prediction"].tolist() == np.take(ORDER, expected_costs.argmin(axis=1)).tolist()
    assert probabilities[table["dose"].argmax(), -1] > 0.9


def test_columns_are_matched_by_name_and_incomplete_rows_are_counted(run_cli):
    Path("new.csv").write_text("CITY ;prediction;Dose\nlima;x;2,5\nRome;y;30\n\n;z;\n")
    result = run_cli("predict", "model", "new.csv")
    assert result.parse_csv().columns.tolist() == ["CITY ", "input_prediction", "Dose", "prediction"]
    assert result.parse_csv()["prediction"].tolist()[:2] == ["None", "bad"]
    assert (
        "3 rows: 1 with a category unseen in training, 1 with a missing cell. Skipped 1 row" in result.stderr
    )


@pytest.mark.usefixtures("small_blocks")
def test_mostly_unseen_column_is_named_once(run_cli):
    make_patients(90).assign(city="Rome").to_csv("new.csv", index=False)
    assert run_cli("predict", "model", "new.csv").stderr.count("Column 'city' has a category unseen") == 1


def test_notation_of_training_applies_unless_an_option_overrides_it(run_cli):
    days = pd.date_range("2024-01-01", periods=120, freq="3D")
    pd.DataFrame({"day": days.strftime("%d/%m/%Y"), "grade": np.repeat(ORDER, 40)}).to_csv(
        "days.csv", index=False
    )
    run_cli("fit", "days.csv", *FIT_ARGUMENTS, "-o", "m")
    assert "day date day first" in run_cli("show", "m").split_lines()
    Path("new.csv").write_text("day\n11/02/2024\n")
    assert run_cli("predict", "m", "new.csv").stdout.endswith(",None\n")
    assert run_cli("predict", "m", "new.csv", "--month-first").stdout.endswith(",bad\n")


def test_no_rows_gives_the_header(run_cli):
    Path("new.csv").write_text("dose,city\n")
    assert run_cli("predict", "model", "new.csv").stdout == "dose,city,prediction\n"


def test_workbook_output_has_the_values_of_the_csv_output(run_cli):
    run_cli("predict", "model", "test.csv", "--details", "-o", "out.xlsx")
    actual = pd.read_excel("out.xlsx", engine="openpyxl", dtype={"id": str}, keep_default_na=False)
    pd.testing.assert_frame_equal(actual, run_cli("predict", "model", "test.csv", "--details").parse_csv())


def test_workbook_output_has_numbers_only_for_numeric_features(run_cli):
    Path("new.csv").write_text("code;dose;city\n12;2,5;=A1\n13;NA;Oslo\n")
    run_cli("predict", "model", "new.csv", "-o", "out.xlsx")
    rows = openpyxl.load_workbook("out.xlsx").active.iter_rows(min_row=2, max_col=3)
    assert [[(cell.value, cell.data_type) for cell in row] for row in rows] == [
        [("12", "s"), (2.5, "n"), ("=A1", "s")],
        [("13", "s"), ("NA", "s"), ("Oslo", "s")],
    ]


def test_formulas_are_escaped_and_counted(run_cli):
    Path("new.csv").write_text("dose,city,note\n1,Oslo,=A1\n")
    result = run_cli("predict", "model", "new.csv")
    assert result.parse_csv()["note"].tolist() == ["'=A1"]
    assert "--verbatim" in result.stderr
    assert run_cli("predict", "model", "new.csv", "--verbatim").parse_csv()["note"].tolist() == ["=A1"]


@pytest.mark.usefixtures("small_blocks")
def test_late_invalid_cell_is_reported_by_its_row(run_cli):
    Path("new.csv").write_text("dose,city\n" + "1,Oslo\n" * 500 + "lots,Oslo\n")
    assert (
        "row 502 has 'lots'" in run_cli("predict", "model", "new.csv", "-o", "out.csv", exit_status=1).stderr
    )
    assert not Path("out.csv").exists()
