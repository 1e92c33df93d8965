"""Two threads against one, and binary logistic regression on a Dask array against dask-glm."""

import warnings
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from unittest import mock

import dask
import dask.array as da
import numpy as np
from dask_glm import algorithms
from scipy.optimize import fmin_l_bfgs_b
from threadpoolctl import threadpool_limits

from benchmarks.cluster import start_local_cluster
from benchmarks.comparison import Comparison
from benchmarks.large import make_correlated_dataset
from benchmarks.timing import measure, measure_interleaved, measure_time_to_accuracy
from minrisk import MORD, MarginClassifier, OrdinalLogistic
from minrisk.runtime.arrays import Array

# Objectives are considered equal within this relative tolerance.
OBJECTIVE_TOLERANCE = 1e-6


def solve_with_lbfgs(*arguments: object, **options: object) -> Array:
    """Run dask-glm's `lbfgs` without the logging option `iprint`, which SciPy 1.18 does not accept."""

    def minimize(*arguments: object, iprint: int = -1, **options: object) -> object:
        return fmin_l_bfgs_b(*arguments, **options)

    with mock.patch.object(algorithms, "fmin_l_bfgs_b", minimize):
        return algorithms.lbfgs(*arguments, **options)


DASK_GLM_SOLVERS = {
    "lbfgs": (solve_with_lbfgs, [10.0**exponent for exponent in range(2, -5, -1)]),
    "newton": (algorithms.newton, [10.0**exponent for exponent in range(0, -8, -1)]),
}


def compare_thread_counts(X: Array, y: Array) -> list[Comparison]:
    comparisons = []
    with threadpool_limits(1):
        for model_class in MORD, OrdinalLogistic:
            models = [model_class(n_jobs=2), model_class(n_jobs=1).fit(X[:100_000], y[:100_000])]
            jobs_by_method = {
                "fit": [partial(model.fit, X, y) for model in models],
                "predict": [partial(model.predict, X) for model in models],
            }
            for method, jobs in jobs_by_method.items():
                seconds = [run.seconds for run in measure_interleaved(jobs, max_repeats=7, time_budget=10)]
                job = f"{model_class.__name__}(n_jobs=2).{method}, {len(X):,} rows"
                comparisons.append(Comparison(job, "n_jobs=1", *seconds, group="threads"))
    return comparisons


def compare_with_dask_glm(X: Array, y: Array, scheduler_name: str, quick: bool) -> Iterator[Comparison]:
    """Both start from persisted arrays. dask-glm gets a column of ones, whose weight it penalizes."""
    chunk_size = len(X) // 4
    X_with_ones = np.column_stack([X, np.ones(len(X))])
    arrays = [
        da.from_array(X, (chunk_size, -1)),
        da.from_array(X_with_ones, (chunk_size, -1)),
        da.from_array(y.astype(float), chunk_size),
    ]
    with warnings.catch_warnings(action="ignore"):  # Dask warns of a large graph.
        minrisk_X, peer_X, labels = dask.persist(*arrays)
    dask.compute(minrisk_X.sum(), peer_X.sum())

    def compute_objective(weights: Array, alpha: float) -> float:
        margins = np.where(y, 1, -1) * (X_with_ones @ weights)
        return float(np.logaddexp(0, -margins).mean() + alpha / 2 * weights @ weights)

    def fit_minrisk(alpha: float) -> Array:
        model = MarginClassifier(
            "logistic", alpha=alpha, standardize=False, penalize_intercept=True, n_jobs=2
        )
        model.fit(minrisk_X, labels)
        return np.append(model.coef_[0], np.diff(model.intercept_))

    # dask-glm's Newton solver supports no penalty.
    alpha_by_solver = {"lbfgs": 1 / len(X)} if quick else {"lbfgs": 1 / len(X), "newton": 0.0}
    for solver_name, alpha in alpha_by_solver.items():
        fit_minrisk(alpha)  # loads the compiled code
        minrisk_run = measure(partial(fit_minrisk, alpha), max_repeats=3, time_budget=5)
        target_objective = compute_objective(minrisk_run.result, alpha) * (1 + OBJECTIVE_TOLERANCE)
        solve, tolerances = DASK_GLM_SOLVERS[solver_name]
        penalty = {"regularizer": "l2", "lamduh": alpha * len(X)} if alpha else {}
        peer_run, has_converged = measure_time_to_accuracy(
            lambda tol: solve(peer_X, labels, tol=tol, max_iter=200, normalize=False, **penalty),
            lambda weights: compute_objective(np.asarray(weights), alpha) <= target_objective,
            tolerances,
        )
        job = f"logistic, {len(X):,} rows, alpha={alpha:g}, {scheduler_name}"
        note = "" if has_converged else "the peer did not reach the objective"
        yield Comparison(
            job, f"dask-glm {solver_name}", minrisk_run.seconds, peer_run.seconds, note, "dask-glm"
        )


def run_benchmark(data_directory: Path, quick: bool) -> list[Comparison]:
    X, y = make_correlated_dataset(400_000 if quick else 2_000_000, seed=0)
    comparisons = compare_thread_counts(X, y)
    X = X[:1_000_000]
    X = (X - X.mean(axis=0)) / X.std(axis=0)
    is_positive = y[:1_000_000] > 4
    with start_local_cluster(2):
        comparisons += compare_with_dask_glm(X, is_positive, "2 worker processes", quick)
    if not quick:
        comparisons += compare_with_dask_glm(X, is_positive, "Dask's threads", quick)
    return comparisons
