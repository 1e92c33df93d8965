"""`minrisk demo`: an asymmetric cost on the diabetes data that scikit-learn ships."""

import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from sklearn.datasets import load_diabetes
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import minrisk
from minrisk.auto.families import Family
from minrisk.cli.evaluate import read_evaluation_table
from minrisk.cli.fit import fit_model
from minrisk.cli.options import (
    ColumnOptions,
    DemoOptions,
    EvaluateOptions,
    FitOptions,
    LabelOptions,
    SearchOptions,
)
from minrisk.cli.saved_model import load_model
from minrisk.cli.terminal import print_diagnostic, print_result, print_table
from minrisk.cli.training_table import read_training_table
from minrisk.modelfile.summary import describe_fit_status
from minrisk.report import assess

GRADES = ["minimal", "mild", "moderate", "marked", "severe"]
LABEL_OPTIONS = LabelOptions(order=",".join(GRADES), over=1, under=3)
# The time limit is long, so that compilation on a slow machine does not change the result.
SEARCH_OPTIONS = SearchOptions(Family.PIECEWISE_MORD, time_limit=600)


def run_command(options: DemoOptions) -> None:
    """Fit from a file, save, load and evaluate, beside a constant and a cost-insensitive classifier."""
    train, test = _split_patients()
    _print_introduction()
    with TemporaryDirectory() as name:
        model_path = Path(name, "grades.model")
        fit_options = FitOptions(
            Path(name, "train.csv"), model_path, ColumnOptions("grade"), LABEL_OPTIONS, SEARCH_OPTIONS
        )
        evaluate_options = EvaluateOptions(model_path, Path(name, "test.csv"))
        train.to_csv(fit_options.data, index=False)
        test.to_csv(evaluate_options.data, index=False)
        start_time = time.perf_counter()
        fitted_model, _ = fit_model(read_training_table(fit_options), fit_options)
        fit_seconds = time.perf_counter() - start_time
        minrisk.save(fitted_model, model_path)
        saved_model = load_model(model_path)
        table = read_evaluation_table(saved_model, evaluate_options)

    model = saved_model.classifier
    assessment = assess(model, table.labels, model.predict(table.features))
    baseline = make_pipeline(StandardScaler(), LogisticRegression())
    baseline.fit(train.drop(columns="grade"), train["grade"])
    baseline_assessment = assess(model, table.labels, baseline.predict(test.drop(columns="grade")))
    costs = {
        "piecewise ordinal classifier": assessment.cost,
        f"best constant prediction ({assessment.constant})": assessment.constant_cost,
        "cost-insensitive logistic regression": baseline_assessment.cost,
    }
    print_result(f"Mean cost on {len(test)} held-out patients:")
    print_table((name, f"{cost.value:.2f} ± {cost.error:.2f}") for name, cost in costs.items())
    print_result(f"\n{describe_fit_status(model)} Reading, tuning and fitting took {fit_seconds:.2f} s.")


def _print_introduction() -> None:
    labels = LABEL_OPTIONS
    print_result(
        "Diabetes progression a year on, in five grades (Efron, Hastie, Johnstone and Tibshirani, 2004).\n"
        f"Each grade too low costs {labels.under}, and each grade too high costs {labels.over}.\n\n"
        f"  minrisk fit train.csv --target grade --order {labels.order} \\\n"
        f"      --over {labels.over} --under {labels.under} --model {SEARCH_OPTIONS.family} -o grades.model\n"
        "  minrisk evaluate grades.model test.csv\n"
    )
    print_diagnostic("Fitting. The first run also compiles the solvers, which later runs reuse.")


def _split_patients() -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return two thirds of the patients for training, and the rest. Grades are training quintiles."""
    patients = load_diabetes(as_frame=True, scaled=False).frame
    train, test = train_test_split(patients, test_size=1 / 3, random_state=0)
    thresholds = train["target"].quantile(np.linspace(0, 1, len(GRADES) + 1)[1:-1])

    def assign_grades(table: pd.DataFrame) -> pd.DataFrame:
        grades = np.take(GRADES, np.digitize(table["target"], thresholds))
        return table.drop(columns="target").assign(grade=grades)

    return assign_grades(train), assign_grades(test)
