"""Models that were fitted and saved in Python, under every command that takes a model."""

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, OneHotEncoder, OrdinalEncoder, StandardScaler

import minrisk
from minrisk.features import TableEncoder
from minrisk.report import measure_drift

ORDER = ["low", "mid", "high"]
NUMBERS = ["dose", "age", "smoker"]
ALL_COLUMNS = [*NUMBERS, "weight", "city", "ward", "id"]
ROW_COST = pd.DataFrame(1 - np.eye(3), ORDER, ORDER).assign(refer="0.1 + 0.004*age")


def make_table(row_count, seed):
    random = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "id": [f"p{seed}-{index}" for index in range(row_count)],
            "dose": random.lognormal(3, 0.5, row_count),
            "age": random.integers(20, 80, row_count),
            "smoker": random.random(row_count) < 0.3,
            "weight": np.where(random.random(row_count) < 0.1, np.nan, random.normal(70, 9, row_count)),
            "city": random.choice(np.array(["Oslo", "Lima", "007", None]), row_count),
            "ward": random.choice([10, 20, 30], row_count),
        }
    )
    scores = table["dose"] / 10 + table["smoker"] + (table["city"] == "Oslo") + random.normal(size=row_count)
    return table.assign(grade=np.take(ORDER, np.digitize(scores, [2, 3.5])))


def make_transformer(handle_unknown="ignore"):
    return make_column_transformer(
        (make_pipeline(SimpleImputer(add_indicator=True), StandardScaler()), ["dose", "weight"]),
        (MinMaxScaler(), ["age"]),
        (OneHotEncoder(handle_unknown=handle_unknown), ["city", "ward"]),
        ("passthrough", ["smoker"]),
    )


def make_logistic():
    return minrisk.OrdinalLogistic(order=ORDER, alpha=0.01)


def make_ordinal_codes():
    encoder = OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1)
    return make_pipeline(SimpleImputer(strategy="most_frequent"), encoder)


MODELS = {
    "hinge": lambda: (minrisk.MORD(order=ORDER), NUMBERS),
    "kernel": lambda: (minrisk.MultinomialLogistic(kernel="rbf"), NUMBERS),
    "search": lambda: (minrisk.PathSearchCV(make_logistic(), {"alpha": [0.1, 1]}, cv=2), NUMBERS),
    "minimum-cost": lambda: (minrisk.MinimumCost(make_logistic(), ROW_COST), NUMBERS),
    "table-encoder": lambda: (make_pipeline(TableEncoder(), make_logistic()), ALL_COLUMNS),
    "cost-outside-encoder": lambda: (
        minrisk.MinimumCost(make_pipeline(TableEncoder(kinds={"age": "ignore"}), make_logistic()), ROW_COST),
        ALL_COLUMNS,
    ),
    "column-transformer": lambda: (make_pipeline(make_transformer(), make_logistic()), ALL_COLUMNS),
    "imputed-categories": lambda: (make_pipeline(make_ordinal_codes(), make_logistic()), ["city", "ward"]),
    "searched-pipeline": lambda: (
        minrisk.PathSearchCV(
            make_pipeline(make_transformer(), make_logistic()), {"ordinallogistic__alpha": [0.1]}, cv=2
        ),
        ALL_COLUMNS,
    ),
    "formula": lambda: (minrisk.CumulativeLinkModel("grade ~ dose + C(ward)", order=ORDER), ["dose", "ward"]),
}


@pytest.fixture
def table(run_cli):
    table = make_table(100, seed=1)
    table.to_csv("new.csv", index=False)
    return table


def save_model(model, columns):
    training = make_table(300, seed=0)
    minrisk.save(model.fit(training[columns], training["grade"]), "saved")
    return model, columns


@pytest.mark.parametrize("name", MODELS)
def test_every_command_agrees_with_python(run_cli, table, name):
    model, columns = save_model(*MODELS[name]())
    table.iloc[:, ::-1].to_csv("reversed.csv", index=False, sep=";", decimal=",")

    predicted = run_cli(
        "predict", "saved", "reversed.csv", "--details", "--decimal", ",", "-o", "out.parquet"
    )
    figures = run_cli("evaluate", "saved", "new.csv", "--target", "grade", "--json").parse_json()

    output = pd.read_parquet("out.parquet")
    assert output["prediction"].tolist() == model.predict(table[columns]).tolist()
    if name != "hinge":
        actual = output[[f"probability_{label}" for label in model.classes_]]
        np.testing.assert_allclose(actual, model.predict_proba(table[columns]), atol=1e-6)
    assert "Warning" not in predicted.stderr
    assert figures["mean_cost"] == pytest.approx(-model.score(table[columns], table["grade"]))
    assert any(line.startswith("labels") and "mid" in line for line in run_cli("show", "saved").split_lines())
    drift = run_cli("drift", "saved", "new.csv", "--json").parse_json()
    expected = measure_drift(model, table[columns])
    assert [column["p_value"] for column in drift["columns"]] == pytest.approx(
        expected.columns["p_value"].tolist()
    )
    assert [action["rate"] for action in drift["predictions"]] == expected.predictions["rate"].tolist()


@pytest.mark.parametrize("name", ["hinge", "table-encoder", "column-transformer", "formula"])
def test_a_change_of_unit_is_reported(run_cli, table, name):
    save_model(*MODELS[name]())
    table.assign(dose=table["dose"] / 1000).to_csv("grams.csv", index=False)

    warnings = [
        line for line in run_cli("predict", "saved", "grams.csv").stderr.splitlines() if "unit" in line
    ]
    report = run_cli("drift", "saved", "grams.csv", "--json").parse_json()
    lines = run_cli("drift", "saved", "grams.csv").split_lines()

    assert len(warnings) == 1
    assert warnings[0].startswith("Warning: Column 'dose' is below ")
    [column] = [column for column in report["columns"] if column["has_drifted"]]
    assert (column["column"], column["rate"]) == ("dose", 1)
    assert 3 < float(column["event"].removeprefix("below ")) < 8  # in the unit of the raw column
    assert {row["action"]: row["has_drifted"] for row in report["predictions"]}["low"]
    assert lines[0].startswith("Drift in 100 rows: 1 of")


def test_a_report_is_written_for_a_pipeline(run_cli, table, tmp_path):
    save_model(*MODELS["column-transformer"]())
    run_cli("evaluate", "saved", "new.csv", "--target", "grade", "--report", "report.html")
    assert "city" in (tmp_path / "report.html").read_text()


def test_unused_columns_may_be_absent_and_categories_unseen(run_cli, table):
    model, columns = save_model(*MODELS["column-transformer"]())
    table.loc[:9, ["city", "ward"]] = ["Rome", 40]
    table.drop(columns="id").to_csv("new.csv", index=False)
    result = run_cli("predict", "saved", "new.csv")
    assert result.parse_csv()["prediction"].tolist() == model.predict(table[columns]).tolist()
    assert "10 with a category unseen" in result.stderr


@pytest.mark.parametrize(
    ("column", "cell", "message"),
    [
        (
            "city",
            "Rome",
            "Column 'city' should hold categories that were seen in training, but row 7 has 'Rome'",
        ),
        ("age", None, "Column 'age' is missing in row 7, and the model does not impute it"),
        ("ward", None, "Column 'ward' is missing in row 7"),
        ("dose", "lots", "Column 'dose' should hold numbers, but row 7 has 'lots'"),
    ],
)
def test_a_cell_that_the_model_cannot_take_is_located(run_cli, table, column, cell, message):
    save_model(make_pipeline(make_transformer("error"), make_logistic()), ALL_COLUMNS)
    table = table.astype(object)
    table.loc[5, column] = cell
    table.to_csv("new.csv", index=False)
    assert message in run_cli("predict", "saved", "new.csv", exit_status=1).stderr


def test_a_model_that_cannot_read_a_table_is_refused_but_shown(run_cli, table):
    minrisk.save(minrisk.MORD(order=ORDER).fit(table[NUMBERS].to_numpy(float), table["grade"]), "unnamed")
    minrisk.save(TableEncoder().fit(table), "encoder")
    assert "without column names" in run_cli("predict", "unnamed", "new.csv", exit_status=1).stderr
    assert "cannot predict" in run_cli("predict", "encoder", "new.csv", exit_status=1).stderr
    assert any(line.startswith("x2 per unit") for line in run_cli("show", "unnamed").split_lines())
    assert "dose number" in run_cli("show", "encoder").split_lines()


def compute_scorecard_scores(lines, row):
    """Apply the printed scorecard to one row, as a reader would."""
    start = next(index for index, line in enumerate(lines) if line.startswith("column term"))
    score_count = len(lines[start].split()) - 2
    scores = np.zeros(score_count)
    for line in lines[start + 1 : lines.index("", start)]:
        words = line.split()
        match words[:-score_count]:
            case ["constant"]:
                value = 1
            case [name, "per", "unit", *above]:
                value = np.nan_to_num(row[name] - float(above[1] if above else 0))
            case [name, "is", "missing"]:
                value = pd.isna(row[name])
            case [name, "=", category]:
                value = str(row[name]).lower() == category.lower()
        scores += value * np.array(words[-score_count:], float)
    return scores


@pytest.mark.parametrize("make_encoder", [TableEncoder, make_transformer])
@pytest.mark.parametrize("estimator_class", [minrisk.OrdinalLogistic, minrisk.MultinomialLogistic])
def test_the_scorecard_reproduces_the_probabilities(run_cli, table, make_encoder, estimator_class):
    model, columns = save_model(make_pipeline(make_encoder(), estimator_class(order=ORDER)), ALL_COLUMNS)
    lines = run_cli("show", "saved").split_lines()
    scores = np.array([compute_scorecard_scores(lines, row) for _, row in table.iterrows()])
    if estimator_class is minrisk.OrdinalLogistic:
        thresholds = [float(line.split()[-1]) for line in lines if " | " in line]
        actual = np.diff(1 / (1 + np.exp(scores - thresholds)), prepend=0, append=1)
    else:
        actual = np.exp(scores) / np.exp(scores).sum(axis=1, keepdims=True)
    expected = pd.DataFrame(model.predict_proba(table[columns]), columns=model.classes_)[ORDER]
    np.testing.assert_allclose(actual, expected, atol=2e-3)


def test_the_scorecard_of_free_text_has_only_the_largest_ngrams(run_cli):
    rows = np.arange(90)
    notes = [
        f"patient {word} on ward {row % 7}" for row, word in zip(rows, ["stable", "worse"] * 45, strict=True)
    ]
    model = make_pipeline(TableEncoder(kinds={"note": "text"}), minrisk.OrdinalLogistic())
    minrisk.save(model.fit({"note": notes}, rows % 2), "saved")
    terms = [line for line in run_cli("show", "saved").split_lines() if line.startswith("note TF-IDF of")]
    assert len(terms) == 20
    assert abs(float(terms[0].split()[-1])) == pytest.approx(np.abs(model[-1].coef_).max(), rel=1e-3)
