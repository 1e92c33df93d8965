"""Linear hinge models against liblinear, ReHLine, Clarabel, mord and the paper's BMRM.

One function computes the objective from every library's coefficients. minrisk runs with `tol` at the target
accuracy, which includes the time to certify it. A peer runs at the loosest tolerance that reaches it.
"""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import cvxpy as cp
import mord
import numpy as np
import scipy.sparse as sp
from rehline import ReHLine
from scipy.stats import gmean
from sklearn.base import BaseEstimator
from sklearn.svm import LinearSVC

from benchmarks.comparison import Comparison
from benchmarks.datasets import PAPER_DATASETS, load_matrix, load_paper_split, make_ordinal_dataset
from benchmarks.timing import measure, measure_interleaved, measure_time_to_accuracy
from minrisk import SVOR, CrammerSinger, MarginClassifier, PiecewiseMORD
from minrisk.runtime.arrays import Array, Matrix

TARGET_ACCURACY = 1e-4
PEER_TOLERANCES = [1, 0.3, 0.1, 0.03, 0.01, 3e-3, 1e-3, 3e-4, 1e-4, 1e-5]
PEER_TIMEOUT = 5.0
# With these parameters, minrisk minimizes the same objective as the peers.
PEER_FORMULATION = {"penalize_intercept": True, "standardize": False}
DENSE_DATASETS = ["bank", "computer", "msvm/landsat", "msvm/hpc_jobs", "ordinal/wine_quality"]

type FitToTolerance = Callable[[float], BaseEstimator]


class OptimizationCase(NamedTuple):
    """One optimization problem, with a function for each library that fits it to a given tolerance."""

    job: str
    group: str
    fit_minrisk: FitToTolerance
    compute_objective: Callable[[BaseEstimator], float]
    peer_fits: dict[str, FitToTolerance]


def compute_multiclass_objective(
    X: Matrix, y: Array, cost: Array, alpha: float, basis: Array, coef: Array, intercept: Array
) -> float:
    """Return the penalized margin-rescaled hinge loss."""
    scores = X @ coef.T @ basis.T + intercept
    losses = (cost[y] + scores).max(axis=1) - scores[np.arange(len(y)), y]
    return losses.mean() + alpha / 2 * (np.square(coef).sum() + np.square(intercept).sum())


def compute_binary_objective(
    X: Matrix, signs: Array, row_count: int, alpha: float, weights: Array, intercept: float = 0.0
) -> float:
    """Return the penalized hinge loss, whose sum is divided by `row_count`."""
    loss = np.maximum(1 - signs * (X @ weights + intercept), 0).sum() / row_count
    return loss + alpha / 2 * (weights @ weights + intercept**2)


def compare_with_fastest_peer(case: OptimizationCase) -> Comparison:
    target_objective = case.compute_objective(case.fit_minrisk(TARGET_ACCURACY / 30)) * (1 + TARGET_ACCURACY)

    def is_accurate(model: BaseEstimator) -> bool:
        return case.compute_objective(model) <= target_objective

    minrisk_run = measure(lambda: case.fit_minrisk(TARGET_ACCURACY))
    assert is_accurate(minrisk_run.result)
    peer_runs = {
        peer: measure_time_to_accuracy(fit, is_accurate, PEER_TOLERANCES, PEER_TIMEOUT)
        for peer, fit in case.peer_fits.items()
    }
    fastest_peer = min(peer_runs, key=lambda peer: peer_runs[peer][0].seconds)
    peer_run, has_converged = peer_runs[fastest_peer]
    note = "" if has_converged else "peer stopped short"
    return Comparison(case.job, fastest_peer, minrisk_run, peer_run, note, case.group)


def make_crammer_singer_case(
    name: str, X: Matrix, y: Array, alpha: float, group: str = ""
) -> OptimizationCase:
    identity = np.eye(y.max() + 1)

    def compute_objective(model: BaseEstimator) -> float:
        return compute_multiclass_objective(
            X, y, 1 - identity, alpha, identity, model.coef_, model.intercept_
        )

    def fit_liblinear(tol: float) -> LinearSVC:
        model = LinearSVC(multi_class="crammer_singer", C=1 / (alpha * len(y)), tol=tol, random_state=0)
        return model.fit(X, y)

    return OptimizationCase(
        f"CrammerSinger, {name}, alpha {alpha:.0e}",
        group,
        lambda tol: CrammerSinger(alpha=alpha, tol=tol, **PEER_FORMULATION).fit(X, y),
        compute_objective,
        {"liblinear": fit_liblinear},
    )


def make_binary_case(name: str, X: Matrix, y: Array, alpha: float) -> OptimizationCase:
    is_positive = y > np.median(y)
    signs = np.where(is_positive, 1, -1)

    def compute_objective(model: BaseEstimator) -> float:
        if isinstance(model, LinearSVC):
            return compute_binary_objective(X, signs, len(y), alpha, model.coef_[0], model.intercept_[0])
        weights = np.diff(model.basis_ @ model.coef_, axis=0)[0]
        return compute_binary_objective(X, signs, len(y), alpha, weights, np.diff(model.intercept_)[0])

    def fit_liblinear(tol: float) -> LinearSVC:
        model = LinearSVC(loss="hinge", C=1 / (alpha * len(y)), tol=tol, max_iter=10**6, random_state=0)
        return model.fit(X, is_positive)

    return OptimizationCase(
        f"two-class hinge, {name}, alpha {alpha:.0e}",
        "two-class hinge, sparse",
        lambda tol: MarginClassifier("hinge", alpha=alpha, tol=tol, **PEER_FORMULATION).fit(X, is_positive),
        compute_objective,
        {"liblinear": fit_liblinear},
    )


def make_svor_case(name: str, X: Array, y: Array, alpha: float) -> OptimizationCase:
    """The peers get a binary example for each pair of a row and a threshold. The expansion is not timed."""
    threshold_count = y.max()
    C = 1 / (alpha * len(y))
    X_expanded = np.hstack(
        [X.repeat(threshold_count, axis=0), -np.tile(np.eye(threshold_count), (len(y), 1))]
    )
    X_sparse = sp.csr_matrix(X_expanded)
    signs = np.where(y[:, None] > np.arange(threshold_count), 1.0, -1.0).ravel()

    def compute_objective(model: BaseEstimator) -> float:
        weights = np.append(model.coef_, model.thresholds_ if isinstance(model, SVOR) else [])
        return compute_binary_objective(X_expanded, signs, len(y), alpha, weights)

    def fit_liblinear(tol: float) -> LinearSVC:
        model = LinearSVC(loss="hinge", C=C, tol=tol, fit_intercept=False, max_iter=10**5, random_state=0)
        return model.fit(X_sparse, signs)

    def fit_rehline(tol: float) -> ReHLine:
        model = ReHLine(C=C, U=-signs[None], V=np.ones((1, len(signs))), tol=tol, max_iter=10**5)
        return model.fit(X_expanded)

    return OptimizationCase(
        f"SVOR, {name}, alpha {alpha:.0e}",
        "linear SVOR",
        lambda tol: SVOR(alpha=alpha, tol=tol, **PEER_FORMULATION).fit(X, y),
        compute_objective,
        {"liblinear": fit_liblinear, "ReHLine": fit_rehline},
    )


def compare_with_clarabel(X: Array, y: Array, name: str) -> Comparison:
    alpha = 1e-3
    accuracy = 1e-6
    model = PiecewiseMORD(4, alpha=alpha, tol=accuracy, **PEER_FORMULATION)
    minrisk_run = measure(lambda: model.fit(X, y))
    level_count, cut_count = model.basis_.shape

    def solve_with_clarabel(tol: float) -> tuple[Array, Array]:
        coef = cp.Variable(model.coef_.shape)
        intercept = cp.Variable((1, level_count))
        projections = cp.Variable((len(y), cut_count))
        slack = cp.Variable((len(y), 1))
        scores = projections @ model.basis_.T + np.ones((len(y), 1)) @ intercept
        true_scores = cp.reshape(scores[np.arange(len(y)), y], (-1, 1), order="C")
        constraints = [
            projections == X @ coef.T,
            model.cost_[y] + scores <= (true_scores + slack) @ np.ones((1, level_count)),
        ]
        objective = cp.sum(slack) / len(y) + alpha / 2 * (cp.sum_squares(coef) + cp.sum_squares(intercept))
        problem = cp.Problem(cp.Minimize(objective), constraints)
        problem.solve(cp.CLARABEL, tol_gap_rel=tol, tol_gap_abs=tol, tol_feas=tol)
        return coef.value, intercept.value[0]

    def is_accurate(solution: tuple[Array, Array]) -> bool:
        objective = compute_multiclass_objective(X, y, model.cost_, alpha, model.basis_, *solution)
        return objective <= model.result_.objective * (1 + accuracy)

    peer_run, _ = measure_time_to_accuracy(solve_with_clarabel, is_accurate, [1e-5, 1e-6, 1e-7, 1e-8])
    return Comparison(f"PiecewiseMORD, {name}, alpha 1e-3, to 1e-6", "CVXPY, Clarabel", minrisk_run, peer_run)


def compare_with_mord(data_directory: Path, name: str, split_count: int) -> Comparison:
    """Compare the default models, by their mean time and mean test error over the splits."""
    seconds = np.empty((split_count, 2))
    test_errors = np.empty((split_count, 2))
    for split_index in range(split_count):
        X, y, X_test, y_test = load_paper_split(data_directory, name, split_index)
        levels, ranks = np.unique(y, return_inverse=True)
        for model_index, model in enumerate([PiecewiseMORD(), mord.LogisticAT()]):
            seconds[split_index, model_index] = measure(partial(model.fit, X, ranks), max_repeats=2).seconds
            test_errors[split_index, model_index] = np.abs(levels[model.predict(X_test)] - y_test).mean()
    note = "test MAE {:.3f} against {:.3f}".format(*test_errors.mean(axis=0))
    group = "PiecewiseMORD, defaults"
    return Comparison(f"{group}, {name}", "mord LogisticAT", *seconds.mean(axis=0), note, group)


def compare_with_bmrm(data_directory: Path, names: list[str], tol: float) -> Iterator[Comparison]:
    """Compare the geometric mean of the times over the data sets, for each alpha."""
    datasets = [load_matrix(data_directory, name) for name in names]
    solvers = ["auto", "bmrm"]
    for solver in solvers:  # The latency section measures compilation.
        for X, y in datasets:
            PiecewiseMORD(alpha=1, solver=solver, **PEER_FORMULATION).fit(X, y)
    for alpha in [1, 0.1, 0.01, 0.001]:
        fit_seconds = []
        solver_seconds = []
        for X, y in datasets:
            models = [
                PiecewiseMORD(alpha=alpha, tol=tol, solver=name, **PEER_FORMULATION) for name in solvers
            ]
            jobs = [partial(model.fit, X, y) for model in models]
            fit_seconds.append(
                [run.seconds for run in measure_interleaved(jobs, max_repeats=3, time_budget=0.5)]
            )
            solver_seconds.append([model.result_.history[-1][0] for model in models])
        auto_seconds, bmrm_seconds = gmean(solver_seconds)
        job = f"PiecewiseMORD, the paper's sets, alpha {alpha:g}, gap {tol:g}"
        note = f"{bmrm_seconds / auto_seconds:.1f} without the validation and set-up that both share"
        yield Comparison(job, 'solver="bmrm"', *gmean(fit_seconds), note, f"BMRM, gap {tol:g}")


def make_cases(data_directory: Path, quick: bool) -> Iterator[OptimizationCase]:
    dense_names = DENSE_DATASETS[-2:] if quick else DENSE_DATASETS
    svor_names = ["abalone"] if quick else ["abalone", "bank", "computer", "california"]
    alphas = [1e-2, 1e-3] if quick else [1e-2, 1e-3, 1e-4]
    sparse = {"sst5": load_matrix(data_directory, "ordinal/sst5")}
    simulated = {
        "100 x 5": make_ordinal_dataset(100, 5, 3, noise=0.5),
        "2,000 x 300, separable": make_ordinal_dataset(2000, 300, 4, noise=0),
    }
    if not quick:
        sparse["insteval"] = load_matrix(data_directory, "ordinal/insteval")
        sparse["50,000 x 160,000"] = make_ordinal_dataset(50_000, 160_000, 5, noise=0.3, nonzeros_per_row=60)
        simulated["20,000 x 20, rare levels"] = make_ordinal_dataset(20_000, 20, 12, noise=0.3, skew=6)
        simulated["5,000 x 20, 101 levels"] = make_ordinal_dataset(5000, 20, 101, noise=0.1)
        simulated["1,000,000 x 20"] = make_ordinal_dataset(1_000_000, 20, 4, noise=0.5)

    for name in dense_names:
        X, y = load_matrix(data_directory, name)
        for alpha in alphas:
            yield make_crammer_singer_case(name.split("/")[-1], X, y, alpha, "CrammerSinger, dense")
    for name, (X, y) in simulated.items():
        yield make_crammer_singer_case(name, X, y, 1e-3, "CrammerSinger, simulated")
    for name, (X, y) in sparse.items():
        sparse_alphas = [10 / len(y), 1 / len(y)]
        for alpha in sparse_alphas:
            yield make_crammer_singer_case(name, X, y, alpha, "CrammerSinger, sparse")
        for alpha in sparse_alphas:
            yield make_binary_case(name, X, y, alpha)
    for name in svor_names:
        X, y = load_matrix(data_directory, name)
        for alpha in alphas:
            yield make_svor_case(name, X, y, alpha)


def run_benchmark(data_directory: Path, quick: bool) -> list[Comparison]:
    comparisons = [compare_with_fastest_peer(case) for case in make_cases(data_directory, quick)]
    paper_names = PAPER_DATASETS[2:4] if quick else PAPER_DATASETS
    comparisons += [compare_with_mord(data_directory, name, 2 if quick else 10) for name in paper_names]
    for tol in (1e-2, 1e-3):
        comparisons += compare_with_bmrm(data_directory, paper_names, tol)
    if not quick:
        comparisons.append(compare_with_clarabel(*load_matrix(data_directory, "california"), "california"))
    return comparisons
