import io
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from cli_data import COSTS, FIT_ARGUMENTS, ORDER, make_patients

import minrisk

UNORDERED_ARGUMENTS = ["--target", "grade", "--model", "multinomial-logistic"]
CODES = dict(zip(ORDER, [1, 2, 3], strict=True))
VALUE_LABELS = {"grade": {code: label for label, code in CODES.items()}}


def test_options_give_the_model_that_python_gives(run_cli):
    table = make_patients(90).assign(w=np.arange(90) % 3 + 1, ward=np.arange(90) % 4)
    table.assign(leak=table["grade"]).to_csv("wards.csv", index=False)
    options = ["--over", "3", "--weight", "W", "--ignore", "leak", "--category", "ward"]
    run_cli(
        "fit", "wards.csv", *FIT_ARGUMENTS, *options, "--priors", "none=70%, Mild=20%, bad=10%", "-o", "m"
    )
    expected = minrisk.AutoClassifier(
        ORDER,
        minrisk.costs.asymmetric(3, 1),
        {"None": 0.7, "mild": 0.2, "bad": 0.1},
        models=["ordinal-logistic"],
        kinds={"ward": "category"},
    ).fit(table.drop(columns=["grade", "w"]), table["grade"], table["w"])
    actual = minrisk.load("m")
    assert actual.encoder_.kinds_ == {
        "id": "ignore",
        "dose": "number",
        "city": "category",
        "ward": "category",
    }
    np.testing.assert_allclose(actual.predict_cost(table), expected.predict_cost(table), rtol=1e-6)


def write_messy_csv(table, path):
    text = table.assign(grade=" " + table["grade"].str.upper()).rename(columns=str.title)
    header, body = text.to_csv(sep=";", decimal=",", index=False, lineterminator="\r\n").split("\n", 1)
    path.write_bytes(f"\ufeffPatients\r\n\r\n{header}\n;mg;;\r\n{body};;;\r\nTotal;1500;;\r\n".encode())


def write_spss(table, path):
    pyreadstat.write_sav(
        table.assign(grade=table["grade"].map(CODES)), path, variable_value_labels=VALUE_LABELS
    )


WRITERS = {
    "messy.csv": write_messy_csv,
    "table.parquet": lambda table, path: table.set_axis(table.index[::-1].tolist()).to_parquet(path),
    "table.xlsx": lambda table, path: table.to_excel(path, index=False),
    "table.jsonl": lambda table, path: table.to_json(path, orient="records", lines=True),
    "table.sav": write_spss,
}


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_the_same_model_and_evaluation(run_cli, name):
    WRITERS[name](make_patients(150), Path(name))
    run_cli("fit", name, *FIT_ARGUMENTS, "--cost", "costs.csv", "-o", "m")
    actual, expected = (
        run_cli("predict", model, "test.csv", "--details").parse_csv() for model in ("m", "model")
    )
    pd.testing.assert_frame_equal(actual, expected)
    actual, expected = (
        run_cli("evaluate", "model", data, "--json").parse_json() for data in (name, "train.csv")
    )
    assert actual == expected


def test_standard_input(run_cli, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(Path("train.csv").read_bytes())))
    run_cli("fit", "-", *FIT_ARGUMENTS, "--cost", "costs.csv", "-o", "m")
    table = make_patients(20)
    np.testing.assert_array_equal(
        minrisk.load("m").predict_cost(table), minrisk.load("model").predict_cost(table)
    )


def test_cost_file_is_matched_by_label(model_directory):
    model = minrisk.load(model_directory / "model")
    np.testing.assert_array_equal(model.cost_, COSTS.loc[model.classes_, model.classes_])


def test_ordered_parquet_column_gives_the_order_or_a_request(run_cli):
    table = make_patients(60).astype({"grade": pd.CategoricalDtype(ORDER, ordered=True)})
    table.to_parquet("table.parquet")
    run_cli("fit", "table.parquet", *UNORDERED_ARGUMENTS, "-o", "m")
    assert minrisk.load("m").order == ORDER
    table.to_parquet("table.parquet", use_dictionary=False)
    result = run_cli("fit", "table.parquet", *UNORDERED_ARGUMENTS, "-o", "m", exit_status=1)
    assert "--order None,bad,mild" in result.stderr
    run_cli("fit", "table.parquet", *FIT_ARGUMENTS, "-o", "m")


def test_codes_order_value_labels_only_if_an_order_is_needed(run_cli):
    table = make_patients(60)
    labels = {"grade": {1: "slight", 2: "mild", 3: "bad"}}
    pyreadstat.write_dta(table.assign(grade=table["grade"].map(CODES)), "a.dta", variable_value_labels=labels)
    run_cli("fit", "a.dta", *UNORDERED_ARGUMENTS, "-o", "m")
    assert not minrisk.load("m").ordered_
    assert (
        "slight < mild < bad"
        in run_cli("fit", "a.dta", *UNORDERED_ARGUMENTS, "--under", "3", "-o", "m").stderr
    )
    assert minrisk.load("m").order == ["slight", "mild", "bad"]
    run_cli("fit", "a.dta", *UNORDERED_ARGUMENTS, "--order", "1,2,3", "-o", "m")
    assert minrisk.load("m").classes_.tolist() == [1, 2, 3]


def test_ignore_covers_every_column_of_that_name(run_cli):
    table = make_patients(60)[["city", "city", "dose", "grade"]]
    table.to_csv("a.csv", index=False)
    assert "'city'" in run_cli("fit", "a.csv", *FIT_ARGUMENTS, "-o", "m", exit_status=1).stderr
    run_cli("fit", "a.csv", *FIT_ARGUMENTS, "--ignore", "City", "-o", "m")
    assert run_cli("predict", "m", "a.csv").stdout.startswith("city,city,dose,grade,prediction\n")


def test_invalid_feature_is_reported_by_its_row_in_the_file(run_cli):
    table = make_patients(60).astype({"dose": object}).assign(w=np.arange(60) % 2)
    table.loc[3, "grade"] = None
    table.loc[41, "dose"] = "lots"
    table.to_csv("a.csv", index=False)
    stderr = run_cli("fit", "a.csv", *FIT_ARGUMENTS, "--weight", "w", "-o", "m", exit_status=1).stderr
    assert "row 43 has 'lots'" in stderr
    assert "--category" in stderr


def test_negative_labels_are_not_options(run_cli):
    table = make_patients(60)
    table.assign(grade=table["grade"].map(CODES) - 2).to_csv("signs.csv", index=False)
    run_cli("fit", "signs.csv", *FIT_ARGUMENTS, "--order", "-1,0,1", "--priors", "-1=1,0=1,1=2", "-o", "m")
    assert set(run_cli("predict", "m", "test.csv").parse_csv()["prediction"]) == {-1, 0, 1}


def test_demo_beats_both_baselines(run_cli):
    stdout = run_cli("demo").stdout
    cost, *baseline_costs = (float(line.split()[-3]) for line in stdout.splitlines() if "±" in line)
    assert len(baseline_costs) == 2
    assert cost < min(baseline_costs)
    assert "optimal, with a proven gap" in stdout
