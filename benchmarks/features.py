"""The time of each feature that has no peer, in Python and on the command line, on a small and a large table.

    python -m benchmarks.features [--rows 1000 200000] [PATTERN]

The table is simulated: six numeric columns, two categorical ones, a date and a branch of 200.
A command's time is that of its whole process.
"""

import argparse
import os
import re
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.pipeline import make_pipeline

import minrisk
from benchmarks.command_line import MINRISK, run_process
from benchmarks.comparison import print_markdown_row
from minrisk import export, metrics, report
from minrisk.features import TableEncoder

ORDER = ["low", "fair", "high", "severe"]
FORMULA = "grade ~ x0 + x1 + cr(x2, df=4) + region + product"


class Job(NamedTuple):
    name: str
    run: Callable[[], object]


def make_table(row_count: int, seed: int) -> pd.DataFrame:
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(row_count, 5)).round(3), columns=[f"x{j}" for j in range(5)])
    table["amount"] = rng.lognormal(6, 1, row_count).round(2)
    table["region"] = rng.choice(["north", "east", "south", "west"], row_count)
    table["product"] = rng.choice([f"product {j}" for j in range(12)], row_count)
    dates = pd.date_range("2020-01-01", periods=1500).strftime("%d/%m/%Y")
    table["opened"] = rng.choice(dates, row_count)
    branches = rng.integers(200, size=row_count)
    table["branch"] = np.char.add("B", branches.astype(str))
    score = 2 * table["x0"] - table["x1"] + np.sin(2 * table["x2"]) + (table["region"] == "west")
    score += 0.7 * np.sin(branches) + rng.logistic(size=row_count)
    table["grade"] = np.array(ORDER)[np.digitize(score, [-1.5, 0.5, 2.5])]
    return table


def make_cost_table() -> pd.DataFrame:
    ranks = np.arange(len(ORDER))
    cost = pd.DataFrame(10 * np.abs(ranks - ranks[:, None]), ORDER, ORDER, dtype=object)
    cost.loc["severe", "low"] = "30 + 0.05*amount"
    return cost.assign(refer=6)


def list_python_jobs(train: pd.DataFrame, test: pd.DataFrame, directory: Path) -> Iterator[Job]:
    X = train.drop(columns="grade")
    y = train["grade"]
    X_test = test.drop(columns="grade")
    y_test = test["grade"]
    encoder = TableEncoder().fit(X)
    yield Job("TableEncoder.fit", lambda: TableEncoder().fit(X))
    yield Job("TableEncoder.transform", lambda: encoder.transform(X_test))

    pipeline = make_pipeline(TableEncoder(), minrisk.OrdinalLogistic(order=ORDER))
    constraints = {"max_rate": {"refer": 0.1}, "min_recall": {"severe": 0.7}, "coverage": 0.9}
    model = minrisk.MinimumCost(pipeline, make_cost_table(), order=ORDER, **constraints).fit(X, y)
    predictions = pipeline.fit(X, y).predict(X_test)
    yield Job("a pipeline's fit", lambda: pipeline.fit(X, y))
    yield Job("MinimumCost.fit with constraints and sets", lambda: model.fit(X, y))
    yield Job("predict", lambda: model.predict(X_test))
    yield Job("predict_interval", lambda: model.predict_interval(X_test))
    yield Job("allocate_actions", lambda: model.allocate_actions(X_test, {"refer": len(test) // 20}))
    yield Job("with_priors", lambda: model.with_priors(dict(zip(ORDER, [4, 3, 2, 1], strict=True))))
    yield Job("estimate_priors", lambda: model.estimate_priors(X_test))
    yield Job("quadratic_kappa", lambda: metrics.quadratic_kappa(y_test, predictions, order=ORDER))
    yield Job("write_report", lambda: report.write_report(model, X_test, y_test, directory / "report.html"))
    yield Job("measure_drift", lambda: report.measure_drift(model, X_test))
    yield Job("save", lambda: minrisk.save(model, directory / "python.model"))
    minrisk.save(model, directory / "python.model")
    yield Job("load", lambda: minrisk.load(directory / "python.model"))
    yield Job("to_onnx", lambda: export.to_onnx(model))
    yield Job("to_sql", lambda: export.to_sql(model, table="loans", dialect="duckdb"))

    auto = minrisk.AutoClassifier(ORDER, models=["ordinal-logistic"])
    yield Job("AutoClassifier.fit, one linear family", lambda: auto.fit(X, y))
    auto.fit(X[:1000], y[:1000])
    yield Job("explain, linear", lambda: auto.explain(X_test))

    formula_model = minrisk.CumulativeLinkModel(FORMULA, order=ORDER).fit(train)
    yield Job("CumulativeLinkModel.fit", lambda: formula_model.fit(train))
    yield Job("anova", formula_model.anova)
    yield Job("nominal_test", formula_model.nominal_test)
    yield Job("conf_int, profile", lambda: formula_model.conf_int("profile"))
    yield Job("marginal_effects", lambda: formula_model.marginal_effects(test))
    yield Job("predict_proba_interval", lambda: formula_model.predict_proba_interval(test))
    survey_model = minrisk.CumulativeLinkModel(FORMULA, order=ORDER)
    yield Job("fit, a survey design", lambda: survey_model.fit(train, cluster="branch", strata="region"))
    mixed_model = minrisk.CumulativeLinkModel(f"{FORMULA} + (1 | branch)", order=ORDER)
    yield Job("fit, a random intercept", lambda: mixed_model.fit(train))


def list_command_jobs(train: pd.DataFrame, test: pd.DataFrame, directory: Path) -> Iterator[Job]:
    train.to_csv(directory / "train.csv", index=False)
    test.to_csv(directory / "test.csv", index=False)
    test.to_parquet(directory / "test.parquet")
    test.to_json(directory / "test.jsonl", orient="records", lines=True)
    make_cost_table().to_csv(directory / "costs.csv", index_label="true")
    labels = f"--order {','.join(ORDER)}"
    fit = f"fit train.csv --target grade {labels} --model ordinal-logistic"
    commands = {
        "fit, one linear family": f"{fit} -o plain.model",
        "fit with constraints": f"{fit} --cost costs.csv --max-rate refer=0.1 --coverage 0.9 -o loans.model",
        "fit --formula": f"fit train.csv --formula grade~x0+x1+region+(1|branch) {labels}",
        "predict, CSV": "predict loans.model test.csv -o out.csv",
        "predict, Parquet": "predict loans.model test.parquet -o out.parquet",
        "predict, JSON Lines": "predict loans.model test.jsonl -o out.jsonl",
        "predict, CSV to xlsx": "predict loans.model test.csv -o out.xlsx",
        "predict, xlsx to CSV": "predict loans.model out.xlsx -o out.csv",
        "predict --details": "predict loans.model test.csv --details -o out.csv",
        "predict --reasons": "predict loans.model test.csv --reasons 3 -o out.csv",
        "predict --max-count": "predict loans.model test.csv --max-count refer=40 -o out.csv",
        "evaluate": "evaluate loans.model test.csv",
        "evaluate --report": "evaluate loans.model test.csv --by region --report out.html",
        "drift": "drift loans.model test.csv",
        "export --format onnx": "export loans.model --format onnx -o out.onnx",
    }
    for name, arguments in commands.items():
        command = [*MINRISK, *arguments.split()]
        yield Job(f"minrisk {name}", lambda command=command: run_process(command, directory))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("pattern", nargs="?", default="", help="a regular expression that selects jobs")
    parser.add_argument("--rows", type=int, nargs="+", default=[1000, 200_000])
    options = parser.parse_args()
    print("| job | rows | seconds | CPU seconds |\n|---|--:|--:|--:|")
    for row_count in options.rows:
        tables = make_table(row_count, seed=0), make_table(row_count, seed=1)
        with TemporaryDirectory() as name:
            for list_jobs in list_python_jobs, list_command_jobs:
                for job in list_jobs(*tables, Path(name)):
                    if re.search(options.pattern, job.name):
                        start_time = time.perf_counter()
                        start_cpu_time = sum(os.times()[:4])
                        job.run()
                        seconds = time.perf_counter() - start_time
                        cpu_seconds = sum(os.times()[:4]) - start_cpu_time
                        print_markdown_row(job.name, f"{row_count:,}", f"{seconds:.3g}", f"{cpu_seconds:.3g}")


if __name__ == "__main__":
    main()
