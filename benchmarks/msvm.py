"""`MSVM()` with three or more classes against `SVC()`, from 5,000 to 50,000 rows.

The two solve different problems: `SVC` fits each pair of classes separately, and proves no gap.
"""

from pathlib import Path

import numpy as np
from sklearn.datasets import make_classification
from sklearn.preprocessing import scale
from sklearn.svm import SVC

from benchmarks.comparison import Comparison
from benchmarks.datasets import TrainTestSplit, load_matrix, load_paper_split
from benchmarks.timing import measure_interleaved
from minrisk import MSVM

MAX_TEST_ROWS = 10_000
# The options of `make_classification`, for three classes and 20 columns of which 10 are informative.
SYNTHETIC_OPTIONS: dict[str, dict[str, float]] = {
    "well separated": {"class_sep": 3, "flip_y": 0},
    "overlapping": {},
    "noisy": {"flip_y": 0.2},
}
QUICK_CASES = [("well separated", 5000), ("overlapping", 5000), ("noisy", 5000), ("census", 5000)]
OTHER_CASES = [
    ("ordinal/brfss2020_health", 5000),
    ("overlapping", 15_000),
    ("noisy", 15_000),
    ("census", 15_000),
    ("well separated", 50_000),
    ("overlapping", 50_000),
]


def load_case(data_directory: Path, name: str, row_count: int) -> TrainTestSplit:
    if name in SYNTHETIC_OPTIONS:
        options = SYNTHETIC_OPTIONS[name]
        X, y = make_classification(
            row_count + MAX_TEST_ROWS, 20, n_informative=10, n_classes=3, random_state=1, **options
        )
    elif "/" in name:
        X, y = load_matrix(data_directory, name)
    else:  # The ten levels of one of the MORD paper's tables are merged into three.
        split = load_paper_split(data_directory, name)
        X = np.vstack([split.X_train, split.X_test])
        y = np.digitize(np.append(split.y_train, split.y_test), [3.5, 7.5])
    rows = np.random.default_rng(1).permutation(len(y))[: row_count + MAX_TEST_ROWS]
    X = scale(X[rows])
    y = y[rows]
    return TrainTestSplit(X[:row_count], y[:row_count], X[row_count:], y[row_count:])


def compare_with_svc(name: str, split: TrainTestSplit) -> Comparison:
    X, y, X_test, y_test = split
    runs = measure_interleaved([lambda: MSVM().fit(X, y), lambda: SVC().fit(X, y)], max_repeats=2)
    minrisk_error, peer_error = ((run.result.predict(X_test) != y_test).mean() for run in runs)
    job = f"MSVM, {name.removeprefix('ordinal/')}, {len(y):,} x {X.shape[1]}, {y.max() + 1} classes"
    note = f"{runs[0].result.result_.status}, test error {minrisk_error:.2%} against {peer_error:.2%}"
    return Comparison(job, "SVC, one against one", *runs, note)


def run_benchmark(data_directory: Path, quick: bool) -> list[Comparison]:
    X, y, *_ = load_case(data_directory, "overlapping", 700)
    for kernel_memory in None, 1e-3:  # These load the compiled code of both factorizations.
        MSVM(kernel_memory=kernel_memory, tol=0.1).fit(X, y)
    cases = QUICK_CASES if quick else QUICK_CASES + OTHER_CASES
    return [compare_with_svc(name, load_case(data_directory, name, row_count)) for name, row_count in cases]
