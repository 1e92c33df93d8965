"""Kernel models against SVC, scikit-learn-intelex, Clarabel and skordinal, and on two threads."""

from functools import partial
from importlib.util import find_spec
from pathlib import Path

import cvxpy as cp
import numpy as np
from sklearn.base import BaseEstimator
from sklearn.datasets import make_classification
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.preprocessing import scale
from sklearn.svm import SVC
from skordinal.classifiers import SVOR as PeerSVOR

from benchmarks.comparison import Comparison
from benchmarks.datasets import TrainTestSplit, load_matrix, load_paper_split, load_table
from benchmarks.timing import Measurement, measure, measure_interleaved, measure_time_to_accuracy
from minrisk import MSVM, SVOR, bases
from minrisk.estimators.fitting import prepare_training_data
from minrisk.runtime.arrays import Array

ROW_COUNT = 10_000
TARGET_GAP = 1e-3
MAE_TOLERANCE = 0.01
LANDSAT_GAMMA = 0.1
LANDSAT_ALPHA = 2e-5
BINARY_DATASETS = ["california", "census", "noisy", "well separated"]
TEST_ROW_COUNT = 10_000
# The data sets and training row counts of the comparison with scikit-learn-intelex.
LARGE_CASES = [
    ("diamonds", 10_000),
    ("diamonds", 30_000),
    ("brfss2020_health", 10_000),
    ("simulated, 100 columns", 10_000),
    ("simulated, 20 columns", 100_000),
]
# The ranks from this one up are the positive class: the ideal cut, and very good or excellent health.
MIN_POSITIVE_RANKS = {"diamonds": 4, "brfss2020_health": 3}
SIMULATED_COLUMN_COUNTS = {"simulated, 100 columns": 100, "simulated, 20 columns": 20}

# A first call includes the page faults of newly allocated memory, so both libraries get several.
measure_steady_state = partial(measure, max_repeats=4, time_budget=4)


def load_binary_dataset(data_directory: Path, name: str) -> tuple[Array, Array, Array]:
    """Return `ROW_COUNT` training rows, their labels, and as many rows to predict."""
    if name in ("california", "census"):
        X_train, y_train, X_test, y_test = load_paper_split(data_directory, name)
        rows = np.random.default_rng(0).permutation(len(y_train) + len(y_test))
        X = np.vstack([X_train, X_test])[rows]
        y = np.append(y_train, y_test)[rows] > 5
    else:
        options = {"class_sep": 3, "flip_y": 0} if name == "well separated" else {"flip_y": 0.1}
        X, y = make_classification(2 * ROW_COUNT, 20, n_informative=10, random_state=0, **options)
    X = scale(X)
    return X[:ROW_COUNT], y[:ROW_COUNT].astype(int), X[ROW_COUNT : 2 * ROW_COUNT]


def load_large_split(data_directory: Path, name: str, row_count: int) -> TrainTestSplit:
    """Return `row_count` training rows and `TEST_ROW_COUNT` test rows of a two-class problem."""
    if name in MIN_POSITIVE_RANKS:
        X, ranks = load_matrix(data_directory, f"ordinal/{name}")
        y = (ranks >= MIN_POSITIVE_RANKS[name]).astype(int)
    else:
        column_count = SIMULATED_COLUMN_COUNTS[name]
        X, y = make_classification(row_count + TEST_ROW_COUNT, column_count, n_informative=10, random_state=0)
        X = scale(X)
    rows = np.random.default_rng(0).permutation(len(y))
    train_rows = rows[:row_count]
    test_rows = rows[-TEST_ROW_COUNT:]
    return TrainTestSplit(X[train_rows], y[train_rows], X[test_rows], y[test_rows])


def load_landsat(data_directory: Path) -> TrainTestSplit:
    table, labels, _ = load_table(data_directory, "msvm/landsat")
    is_train = (table.pop("split") == "train").to_numpy()
    X = ((table - table[is_train].mean()) / table[is_train].std(ddof=0)).to_numpy()
    y = np.unique(labels, return_inverse=True)[1]
    return TrainTestSplit(X[is_train], y[is_train], X[~is_train], y[~is_train])


def compare_binary_with_svc(name: str, X: Array, y: Array, X_test: Array, C: float) -> list[Comparison]:
    """SVC gets as much memory, and the loosest tol that is within `TARGET_GAP` of minrisk's lower bound."""
    alpha = 1 / (2 * C * len(y))
    minrisk_run = measure_steady_state(lambda: MSVM(alpha=alpha, standardize=False, tol=TARGET_GAP).fit(X, y))
    model = minrisk_run.result
    lower_bound = model.result_.objective * (1 - model.result_.gap)
    target_objective = max(model.result_.objective, lower_bound / (1 - TARGET_GAP))

    def is_accurate(svc: SVC) -> bool:
        dual_coef = svc.dual_coef_[0]
        scores = np.concatenate(
            [
                rbf_kernel(batch, svc.support_vectors_, model.gamma_) @ dual_coef
                for batch in np.array_split(X, 20)
            ]
        )
        loss = np.maximum(1 - (2 * y - 1) * (scores + svc.intercept_), 0).mean()
        return loss + alpha * dual_coef @ scores[svc.support_] <= target_objective

    peer_run, _ = measure_time_to_accuracy(
        lambda tol: SVC(C=C, tol=tol).fit(X, y), is_accurate, [0.3, 0.1, 0.03, 0.01, 1e-3]
    )
    peer = peer_run.result
    job = f"{name}, C = {C}"
    note = f"{len(model.support_)} support vectors against {len(peer.support_)}"
    comparisons = [
        Comparison(
            f"fit {job}", f"SVC, tol {peer.tol}", minrisk_run, peer_run, note, f"two-class fit, C = {C}"
        )
    ]
    if C == 1:
        seconds = [measure(partial(estimator.predict, X_test)).seconds for estimator in (model, peer)]
        comparisons.append(Comparison(f"predict {job}", "SVC", *seconds, group="prediction"))
    return comparisons


def compare_binary_with_intelex(name: str, split: TrainTestSplit) -> list[Comparison]:
    """Both libraries get C = 1, one thread, and their default tolerance and cache size."""
    from sklearnex.svm import SVC as IntelexSVC

    X, y, X_test, y_test = split
    models = [MSVM(alpha=1 / (2 * len(y)), standardize=False), IntelexSVC(C=1, n_jobs=1)]
    for model in models:
        model.fit(X[:3000], y[:3000]).predict(X[:3000])
    fit_runs = [measure_steady_state(partial(model.fit, X, y)) for model in models]
    predict_runs = measure_interleaved([partial(model.predict, X_test) for model in models])
    errors = [np.mean(run.result != y_test) for run in predict_runs]
    note = "test error {:.2%} against {:.2%}".format(*errors)
    job = f"{name}, {len(y):,} rows"
    return [
        Comparison(f"fit {job}", "intelex SVC", *fit_runs, note, "two-class fit against intelex"),
        Comparison(f"predict {job}", "intelex SVC", *predict_runs, group="prediction against intelex"),
    ]


def compare_msvm_with_svc(landsat: TrainTestSplit) -> Comparison:
    X, y, X_test, y_test = landsat
    runs = [
        measure_steady_state(
            lambda: MSVM(gamma=LANDSAT_GAMMA, alpha=LANDSAT_ALPHA, standardize=False).fit(X, y)
        ),
        measure_steady_state(lambda: SVC(gamma=LANDSAT_GAMMA, C=1 / (2 * LANDSAT_ALPHA * len(y))).fit(X, y)),
    ]
    errors = [np.mean(run.result.predict(X_test) != y_test) for run in runs]
    note = "test error {:.2%} against {:.2%}".format(*errors)
    return Comparison("MSVM on Landsat", "SVC, one against one", *runs, note)


def compare_msvm_with_clarabel(landsat: TrainTestSplit, row_count: int) -> Comparison:
    """Clarabel gets the same tolerance and a Cholesky factor. Only its solve time is counted."""
    rows = np.random.default_rng(0).permutation(len(landsat.y_train))[:row_count]
    X = landsat.X_train[rows]
    y = landsat.y_train[rows]
    alpha = LANDSAT_ALPHA * len(landsat.y_train) / row_count
    minrisk_run = measure(
        lambda: MSVM(gamma=LANDSAT_GAMMA, alpha=alpha, standardize=False, tol=TARGET_GAP).fit(X, y)
    )

    basis = bases.sum_to_zero(len(np.unique(landsat.y_train)))
    class_count, projection_count = basis.shape
    weights = cp.Variable((row_count, projection_count))
    intercept = cp.Variable((1, projection_count))
    projections = cp.Variable((row_count, projection_count))
    losses = cp.multiply(1 - np.eye(class_count)[y], cp.pos(projections @ basis.T + 1 / projection_count))
    factor = np.linalg.cholesky(rbf_kernel(X, gamma=LANDSAT_GAMMA))
    problem = cp.Problem(
        cp.Minimize(cp.sum(losses) + row_count * alpha / 2 * cp.sum_squares(weights)),
        [projections == factor @ weights + np.ones((row_count, 1)) @ intercept],
    )
    problem.solve(cp.CLARABEL, tol_gap_rel=TARGET_GAP, tol_feas=TARGET_GAP, max_threads=1)
    note = f"objective {minrisk_run.result.result_.objective:.5f} against {problem.value / row_count:.5f}"
    peer_seconds = problem.solver_stats.solve_time
    return Comparison(f"MSVM on {row_count} rows", "Clarabel", minrisk_run.seconds, peer_seconds, note)


def compare_with_skordinal(name: str, split: TrainTestSplit, quick: bool) -> list[Comparison]:
    """Compare at the default tolerances, then at the loosest that keep the MAE within `MAE_TOLERANCE`."""
    X, y, X_test, y_test = split

    def fit_minrisk(tol: float) -> SVOR:
        return SVOR(kernel="rbf", alpha=1 / len(y), standardize=False, tol=tol).fit(X, y)

    def fit_peer(tol: float) -> PeerSVOR:
        return PeerSVOR(C=1, tol=tol).fit(X, y)

    def compute_mae(model: BaseEstimator) -> float:
        return np.abs(model.predict(X_test) - y_test).mean()

    def compare_runs(
        minrisk_run: Measurement[SVOR], peer_run: Measurement[PeerSVOR], group: str
    ) -> Comparison:
        job = f"SVOR on {name}, tol {minrisk_run.result.tol}"
        note = f"test MAE {compute_mae(minrisk_run.result):.3f} against {compute_mae(peer_run.result):.3f}"
        return Comparison(job, f"skordinal, tol {peer_run.result.tol}", minrisk_run, peer_run, note, group)

    default_run = measure_steady_state(partial(fit_minrisk, 1e-3))
    comparisons = [compare_runs(default_run, measure(partial(fit_peer, 1e-3)), "kernel SVOR, default tol")]
    if not quick:
        max_mae = compute_mae(default_run.result) + MAE_TOLERANCE
        loose_runs = [
            measure_time_to_accuracy(
                fit, lambda model: compute_mae(model) <= max_mae, [0.5, 0.1, 0.01, 1e-3]
            )[0]
            for fit in (fit_minrisk, fit_peer)
        ]
        comparisons.append(compare_runs(*loose_runs, "kernel SVOR, loosest tol"))
    return comparisons


def compare_thread_counts(diamonds: TrainTestSplit, row_count: int = 50_000) -> list[Comparison]:
    X, y = make_classification(row_count, 100, n_informative=20, random_state=0)
    warmup_count = row_count // 10
    exact_count = row_count // 5
    models = [MSVM(n_jobs=n_jobs).fit(X[:warmup_count], y[:warmup_count]) for n_jobs in (2, 1)]

    def fit_exact(model: MSVM) -> object:
        return MSVM(n_jobs=model.n_jobs).fit(X[:exact_count], y[:exact_count])

    def build_low_rank_features(model: MSVM) -> object:
        return prepare_training_data(MSVM(rank=500, n_jobs=model.n_jobs), X, y)

    def fit_diamonds(model: MSVM) -> object:
        X_train, y_train = diamonds[:2]
        return MSVM(alpha=1 / (2 * len(y_train)), n_jobs=model.n_jobs).fit(X_train, y_train)

    jobs = {
        f"exact fit, diamonds, {len(diamonds.y_train):,} rows": fit_diamonds,
        f"exact fit, {exact_count:,} x 100": fit_exact,
        f"features of rank 500, {row_count:,} x 100": build_low_rank_features,
        f"predict, {row_count:,} x 100": lambda model: model.predict(X),
    }
    comparisons = []
    for name, job in jobs.items():
        runs = measure_interleaved([partial(job, model) for model in models], time_budget=6)
        comparisons.append(
            Comparison(f"{name}, two threads", "one thread", *runs, group="kernels on threads")
        )
    return comparisons


def compare_low_rank_with_svc(row_count: int = 300_000) -> Comparison:
    """SVC cannot fit so many rows in time, so it gets a tenth."""
    X, y = make_classification(row_count + 20_000, 20, n_informative=10, random_state=0)
    X = scale(X)
    peer_row_count = row_count // 10
    runs = [
        measure(lambda: MSVM(rank=800).fit(X[:row_count], y[:row_count]), max_repeats=1),
        measure(lambda: SVC(cache_size=2000).fit(X[:peer_row_count], y[:peer_row_count]), max_repeats=1),
    ]
    minrisk_error, peer_error = (np.mean(run.result.predict(X[row_count:]) != y[row_count:]) for run in runs)
    note = f"rank {runs[0].result.rank_}, test error {minrisk_error:.2%} against {peer_error:.2%}"
    return Comparison(f"two classes, {row_count:,} rows", f"SVC on {peer_row_count:,} of them", *runs, note)


def run_benchmark(data_directory: Path, quick: bool) -> list[Comparison]:
    binary_cases = [(name, C) for C in (1, 30) for name in BINARY_DATASETS]
    comparisons = []
    for name, C in binary_cases[:1] if quick else binary_cases:
        comparisons += compare_binary_with_svc(name, *load_binary_dataset(data_directory, name), C)
    if find_spec("sklearnex"):  # It has no build for most platforms.
        for name, row_count in LARGE_CASES[:1] if quick else LARGE_CASES:
            split = load_large_split(data_directory, name, row_count)
            comparisons += compare_binary_with_intelex(name, split)
    landsat = load_landsat(data_directory)
    comparisons.append(compare_msvm_with_svc(landsat))
    comparisons.append(compare_msvm_with_clarabel(landsat, 300 if quick else 600))
    for name in ["bank"] if quick else ["bank", "computer", "california"]:
        comparisons += compare_with_skordinal(name, load_paper_split(data_directory, name), quick)
    comparisons += compare_thread_counts(load_large_split(data_directory, "diamonds", 30_000))
    if not quick:
        comparisons.append(compare_low_rank_with_svc())
    return comparisons
