"""Prediction time, and the time from starting Python to a fitted model."""

import compileall
import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from sklearn.linear_model import LogisticRegression

import minrisk
from benchmarks.comparison import Comparison
from benchmarks.datasets import make_ordinal_dataset
from benchmarks.timing import measure, measure_interleaved
from minrisk import MORD, CrammerSinger, MultinomialLogistic, OrdinalLogistic, PiecewiseMORD

TRAIN_ROW_COUNT = 2000
FIT_PROGRAM = """
import numpy as np
from {module} import {class_name}
X = np.random.default_rng(0).normal(size=(500, 10))
{class_name}().fit(X, np.digitize(X[:, 0] + X[:, 1] + np.sin(9 * X[:, 2]), [-1, 0, 1]))
"""


def fit_in_new_process(module: str, class_name: str, **environment: str) -> None:
    program = FIT_PROGRAM.format(module=module, class_name=class_name)
    subprocess.run([sys.executable, "-c", program], check=True, env=os.environ | environment)


def compare_predictions(row_count: int) -> list[Comparison]:
    X, y = make_ordinal_dataset(row_count, 50, 10, noise=0.5)
    X_train = X[:TRAIN_ROW_COUNT]
    y_train = y[:TRAIN_ROW_COUNT]
    models = [
        MultinomialLogistic(cost="absolute"),
        MORD(),
        PiecewiseMORD(),
        OrdinalLogistic(),
        MultinomialLogistic(),
        CrammerSinger(),
    ]
    comparisons = []
    for model in models:
        model.fit(X_train, y_train)
        runs = measure_interleaved([lambda: model.predict(X), lambda: X @ model.coef_.T], max_repeats=9)
        comparisons.append(Comparison(f"{model!r}.predict, {row_count:,} x 50", "X @ coef_.T alone", *runs))
    peer = LogisticRegression().fit(X_train, y_train)
    runs = [measure(lambda: estimator.predict(X[:1]), max_repeats=500) for estimator in (models[-1], peer)]
    return [*comparisons, Comparison("predict, one row", "LogisticRegression", *runs)]


def compare_startup() -> list[Comparison]:
    compileall.compile_dir(Path(minrisk.__file__).parent, quiet=1)  # as pip does at installation
    with tempfile.TemporaryDirectory() as cache_directory:
        fit_minrisk = partial(fit_in_new_process, "minrisk", "MORD", NUMBA_CACHE_DIR=cache_directory)
        fit_peer = partial(fit_in_new_process, "sklearn.svm", "LinearSVC")
        cold_run = measure(fit_minrisk, max_repeats=1)
        warm_run, peer_run = measure_interleaved([fit_minrisk, fit_peer], time_budget=12)
    return [
        Comparison("new process, 500 rows, cache warm", "LinearSVC", warm_run.seconds, peer_run.seconds),
        Comparison("new process, 500 rows, compiling", "LinearSVC", cold_run.seconds, peer_run.seconds),
    ]


def run_benchmark(data_directory: Path, quick: bool) -> list[Comparison]:
    return compare_predictions(200_000 if quick else 1_000_000) + compare_startup()
