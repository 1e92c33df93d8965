"""PathSearchCV against GridSearchCV, over the same estimator, grid and folds, on one thread each."""

from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.model_selection import GridSearchCV, StratifiedKFold

from benchmarks.comparison import Comparison
from benchmarks.datasets import load_table, standardize_table
from benchmarks.timing import measure_interleaved
from minrisk import (
    MORD,
    MSVM,
    SVOR,
    CrammerSinger,
    MultinomialLogistic,
    OrdinalLogistic,
    PathSearchCV,
    PiecewiseMORD,
)

ALPHAS = {"alpha": np.logspace(0, -5, 11).tolist()}
QUICK_CASE_COUNT = 3


class Case(NamedTuple):
    table: str
    row_count: int
    model: BaseEstimator
    grid: dict[str, list[float]]


CASES = [
    Case("mord_benchmark/abalone", 1000, MORD(), ALPHAS),
    Case("mord_benchmark/bank", 3000, SVOR(), ALPHAS),
    Case("mord_benchmark/boston", 300, PiecewiseMORD(), ALPHAS | {"cuts": [3, 4]}),
    Case("mord_benchmark/computer", 2000, SVOR(kernel="rbf"), ALPHAS | {"gamma": [0.01, 0.04]}),
    Case("msvm/landsat", 1000, MSVM(), ALPHAS),
    Case("mord_benchmark/california", 5000, MORD(), ALPHAS),
    Case("msvm/landsat", 2000, CrammerSinger(), ALPHAS),
    Case("mord_benchmark/bank", 3000, OrdinalLogistic(), ALPHAS),
    Case("msvm/landsat", 2000, MultinomialLogistic(), ALPHAS),
]


def run_benchmark(data_directory: Path, quick: bool) -> list[Comparison]:
    return [compare_searches(data_directory, case) for case in CASES[: QUICK_CASE_COUNT if quick else None]]


def compare_searches(data_directory: Path, case: Case) -> Comparison:
    features, labels, _ = load_table(data_directory, case.table)
    rows = np.random.default_rng(0).permutation(len(labels))[: case.row_count]
    X = standardize_table(features.drop(columns="split", errors="ignore"))[rows]
    y = labels.to_numpy()[rows]
    case.model.fit(X, y)  # This loads the compiled code for both searches.
    searches = [
        search(case.model, case.grid, cv=StratifiedKFold(5)) for search in (PathSearchCV, GridSearchCV)
    ]
    path, grid = measure_interleaved([partial(search.fit, X, y) for search in searches], time_budget=6)
    note = f"best cost {-path.result.best_score_:.4f} against {-grid.result.best_score_:.4f}"
    candidate_count = len(path.result.cv_results_["params"])
    job = f"{case.model!r}, {case.table.split('/')[1]}, {case.row_count} rows, {candidate_count} candidates"
    return Comparison(job, "GridSearchCV", path, grid, note, "tuning")
