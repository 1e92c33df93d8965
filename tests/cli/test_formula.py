"""`minrisk fit --formula`, and the other commands on its model."""

import numpy as np
import pandas as pd
import pytest
from inference_reference import WINE
from numpy.testing import assert_allclose

import minrisk
from minrisk import CumulativeLinkModel, MultinomialModel

TASTINGS = WINE.assign(
    sugar=np.random.default_rng(0).uniform(0, 9, 72).round(2),
    weight=np.arange(72) % 4 + 1,
    panel=np.where(WINE["judge"] < 5, "a", "b"),
    taste=np.array(["sweet", "mild", "bitter"])[np.digitize(WINE["rating"], [3, 4])],
)
MIXED = ["--formula", "rating ~ temp + sugar + (1 | judge)", "--nominal", "contact"]


@pytest.fixture(autouse=True)
def write_tastings(run_cli):
    TASTINGS.to_csv("wine.csv", index=False)


@pytest.mark.parametrize(
    ("arguments", "model", "fit_arguments"),
    [
        (MIXED, CumulativeLinkModel(MIXED[1], nominal="contact"), {}),
        (
            [
                "--formula",
                "rating ~ C(replicate) + temp",
                "--scale",
                "temp",
                "--link",
                "probit",
                "--threshold",
                "symmetric",
            ],
            CumulativeLinkModel(
                "rating ~ C(replicate) + temp", scale="temp", link="probit", threshold="symmetric"
            ),
            {},
        ),
        (
            [
                "--formula",
                "taste ~ temp",
                "--order",
                "sweet,mild,bitter",
                "--weight",
                "weight",
                "--cluster",
                "judge",
                "--strata",
                "panel",
                "--variance",
                "jackknife",
            ],
            CumulativeLinkModel("taste ~ temp", order=["sweet", "mild", "bitter"]),
            {"sampling_weights": "weight", "cluster": "judge", "strata": "panel", "variance": "jackknife"},
        ),
        (
            ["--formula", "taste ~ temp", "--weight", "weight", "--weight-type", "frequency"],
            MultinomialModel("taste ~ temp"),
            {"frequency_weights": "weight"},
        ),
        (["--formula", "rating ~ 1", "--unordered"], MultinomialModel("rating ~ 1"), {}),
    ],
    ids=["mixed", "scale", "survey", "multinomial", "null"],
)
def test_every_command_agrees_with_python(arguments, model, fit_arguments, run_cli):
    model.fit(TASTINGS, **fit_arguments)
    assert str(model.summary()) in run_cli("fit", "wine.csv", *arguments, "-o", "wine.model").stdout
    assert str(model.summary()) in run_cli("show", "wine.model").stdout
    predicted = run_cli("predict", "wine.model", "wine.csv", "--details").parse_csv()
    assert predicted["prediction"].tolist() == model.predict(TASTINGS).tolist()
    assert_allclose(
        predicted[[f"probability_{level}" for level in model.classes_]],
        model.predict_proba(TASTINGS),
        atol=1e-6,
    )
    figures = run_cli("evaluate", "wine.model", "wine.csv", "--json").parse_json()
    assert figures["mean_cost"] == pytest.approx(-model.score(TASTINGS))


def test_the_output_is_optional_and_the_dot_omits_columns_with_other_roles(run_cli, tmp_path):
    TASTINGS[["rating", "temp", "replicate", "weight", "judge", "sugar"]].to_csv("wine.csv", index=False)
    files = set(tmp_path.iterdir())
    options = ["--weight", "weight", "--cluster", "judge", "--ignore", "sugar", "--category", "replicate"]
    lines = run_cli("fit", "wine.csv", "--formula", "rating ~ .", *options).split_lines()
    assert [line.split()[0] for line in lines[3:6]] == ["temp[T.warm]", "replicate[T.2]", "1|2"]
    assert any("--variance jackknife" in line for line in lines)
    assert set(tmp_path.iterdir()) == files


def test_a_file_as_a_spreadsheet_saves_it_gives_the_same_model(run_cli):
    messy = TASTINGS.assign(temp=TASTINGS["temp"].mask(TASTINGS.index == 1, " COLD")).rename(
        columns={"sugar": "Sugar "}
    )
    messy.to_csv("messy.csv", index=False, sep=";", decimal=",")
    expected = run_cli("fit", "wine.csv", *MIXED, "-o", "wine.model").stdout
    assert run_cli("fit", "messy.csv", *MIXED, "-o", "wine.model").stdout == expected
    clean, actual = (run_cli("predict", "wine.model", name).parse_csv() for name in ("wine.csv", "messy.csv"))
    assert actual["prediction"].tolist() == clean["prediction"].tolist()


def test_rows_without_a_usable_cell_get_no_prediction_and_new_groups_get_one(run_cli):
    run_cli("fit", "wine.csv", *MIXED, "-o", "wine.model")
    rows = TASTINGS[:4].assign(
        temp=["hot", "cold", "warm", "warm"], sugar=[1, np.nan, 1, 1], judge=[1, 1, 77, 1]
    )
    rows.to_csv("new.csv", index=False)
    result = run_cli("predict", "wine.model", "new.csv")
    expected = minrisk.load("wine.model").predict(rows[2:])
    assert result.parse_csv()["prediction"].tolist() == ["", "", *map(str, expected)]
    assert "no prediction for 2 rows" in result.stderr
    assert "1 row of a new or missing group" in result.stderr
    assert run_cli("evaluate", "wine.model", "new.csv", "--json").parse_json()["rows"] == 2
    rows[:2].to_csv("new.csv", index=False)
    assert run_cli("predict", "wine.model", "new.csv", "--details").parse_csv()["prediction"].tolist() == [
        "",
        "",
    ]
    assert "No row" in run_cli("evaluate", "wine.model", "new.csv", exit_status=1).stderr


def test_a_model_from_python_reads_a_file_and_writes_a_report(run_cli, tmp_path):
    data = TASTINGS.assign(contact=TASTINGS["contact"] == "yes", panel=pd.Categorical(TASTINGS["judge"] % 2))
    model = CumulativeLinkModel("rating ~ contact + panel + log(sugar)", cost="squared").fit(data)
    minrisk.save(model, "wine.model")
    data.to_csv("wine.csv", index=False)
    assert (
        run_cli("predict", "wine.model", "wine.csv").parse_csv()["prediction"].tolist()
        == model.predict(data).tolist()
    )
    run_cli("evaluate", "wine.model", "wine.csv", "--report", "report.html")
    assert "CumulativeLinkModel" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize(
    ("arguments", "exit_status", "message"),
    [
        (["--target", "rating", "-o", "model", "--cluster", "judge"], 2, "--cluster needs --formula"),
        (["--formula", "rating ~ temp", "--model", "mord"], 2, "--model is for a search"),
        (["--formula", "rating ~ temp", "--target", "taste"], 1, "the response of --formula is 'rating'"),
        (["--formula", "rating ~ acid"], 1, "no column 'acid'"),
        (["--formula", "rating ~ sugar.rank()"], 1, "need Python code"),
        (["--formula", "rating ~ temp", "--weight", "weight"], 1, "--weight-type frequency"),
        (["--formula", "taste ~ temp", "--nominal", "contact"], 1, "--order bitter,mild,sweet"),
        (["--formula", "rating ~ temp", "--n-agq", "5"], 1, "--n-agq 5 needs exactly one random intercept"),
        (["--formula", "rating ~ temp", "--cluster", "judge", "--strata", "judge"], 1, "only one cluster"),
    ],
)
def test_an_invalid_command_names_the_cause(arguments, exit_status, message, run_cli):
    assert message in run_cli("fit", "wine.csv", *arguments, exit_status=exit_status).stderr
