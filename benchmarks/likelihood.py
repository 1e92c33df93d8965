"""The likelihood models against scikit-learn, skordinal and R, each run to the same objective.

A peer gets the loosest tolerance that reaches minrisk's objective. R's functions are timed inside R. They
are omitted unless Rscript is installed, with the packages ordinal and rms.
"""

import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from skordinal.classifiers import POM

from benchmarks.comparison import Comparison
from benchmarks.datasets import load_matrix, load_ranked_table, standardize_table
from benchmarks.timing import Measurement, measure, measure_time_to_accuracy
from minrisk import MultinomialLogistic, OrdinalLogistic
from minrisk.runtime.arrays import Array, Matrix

# The relative distances from the optimum that every library must reach.
MULTINOMIAL_ACCURACY = 1e-7
ORDINAL_ACCURACY = 1e-6
MULTINOMIAL_TOLERANCES = [10 ** (-exponent / 2) for exponent in range(4, 21)]
ORDINAL_TOLERANCES = [1e-3, 1e-4, 1e-5, 1e-6, 1e-7]
MULTINOMIAL_TIMEOUT = 20
ORDINAL_TIMEOUT = 2

R_SCRIPT = """
suppressMessages({library(ordinal); library(rms)})
arguments <- commandArgs(TRUE)
table <- matrix(readBin(arguments[1], "double", file.size(arguments[1]) / 8), as.integer(arguments[2]))
y <- ordered(table[, 1]); X <- table[, -1]
fits <- list(
    orm = function() -tail(orm.fit(X, y)$deviance, 1) / 2,
    lrm = function() -tail(lrm.fit(X, y)$deviance, 1) / 2,
    clm = function() clm.fit(y, cbind("(Intercept)" = 1, X))$logLik)
for (name in arguments[-(1:2)]) {
    seconds <- Inf; loglik <- -Inf
    for (attempt in 1:3) {
        times <- system.time(try(capture.output(loglik <- c(fits[[name]](), -Inf)[1]), TRUE))
        seconds <- min(seconds, times[[3]])
        if (seconds > 0.5) break
    }
    package <- if (name == "clm") "ordinal" else "rms"
    cat(name, seconds, format(loglik, digits = 15), package, format(packageVersion(package)), "\\n")
}
"""


class OrdinalCase(NamedTuple):
    name: str
    X: Array
    y: Array
    r_functions: list[str]  # R's fastest for this problem


class RFit(NamedTuple):
    peer: str
    seconds: float
    log_likelihood: float


def measure_warm_fit(model: BaseEstimator, X: Matrix, y: Array) -> Measurement[BaseEstimator]:
    """Measure `fit` after one call that compiles or loads the compiled code."""
    model.fit(X, y)
    return measure(lambda: model.fit(X, y))


def load_multinomial_cases(data_directory: Path, quick: bool) -> Iterator[tuple[str, Matrix, Array]]:
    pixels, digits = load_digits(return_X_y=True)
    yield "digits", standardize_table(pd.DataFrame(pixels)), digits
    yield "landsat", *load_matrix(data_directory, "msvm/landsat")
    yield "khan_srbct", *load_matrix(data_directory, "msvm/khan_srbct")
    if not quick:
        yield "diamonds", *load_matrix(data_directory, "ordinal/diamonds")
    yield "sst5, TF-IDF", *load_matrix(data_directory, "ordinal/sst5")
    if not quick:
        yield "insteval, one-hot", *load_matrix(data_directory, "ordinal/insteval")


def compare_multinomial(name: str, X: Matrix, y: Array) -> Comparison:
    """Compare with the fastest of scikit-learn's solvers. Its alpha=1 penalizes the sum of the losses."""
    alpha = 1 / len(y)
    is_dense = isinstance(X, np.ndarray)
    model = MultinomialLogistic(alpha=alpha, standardize=False, tol=MULTINOMIAL_ACCURACY)
    minrisk_run = measure_warm_fit(model, X, y)
    target_objective = model.result_.objective * (1 + MULTINOMIAL_ACCURACY)

    def fit_peer(solver: str, tol: float) -> LogisticRegression:
        max_iter = 200 if solver == "sag" else 5000
        return LogisticRegression(alpha=1.0, solver=solver, tol=tol, max_iter=max_iter).fit(X, y)

    def is_accurate(peer: LogisticRegression) -> bool:
        return (
            log_loss(y, peer.predict_proba(X)) + alpha / 2 * np.square(peer.coef_).sum() <= target_objective
        )

    solvers = ["newton-cg", "lbfgs"]
    if X.shape[1] < 200:
        solvers.insert(0, "newton-cholesky")
    if not is_dense:
        solvers.append("sag")
    peer_runs: dict[str, Measurement[LogisticRegression]] = {}
    for solver in solvers:
        tolerances = MULTINOMIAL_TOLERANCES[::2] if peer_runs else MULTINOMIAL_TOLERANCES
        # Once a loose fit is slower than the best solver so far, a tighter one cannot be the fastest.
        timeout = min([MULTINOMIAL_TIMEOUT, *(run.seconds for run in peer_runs.values())])
        run, has_converged = measure_time_to_accuracy(
            partial(fit_peer, solver), is_accurate, tolerances, timeout
        )
        if has_converged:
            peer_runs[solver] = run
    fastest_solver = min(peer_runs, key=lambda solver: peer_runs[solver].seconds)
    return Comparison(
        f"MultinomialLogistic, {name} ({X.shape[0]:,} x {X.shape[1]:,})",
        f"scikit-learn {fastest_solver}",
        minrisk_run,
        peer_runs[fastest_solver],
        group="multinomial, dense" if is_dense else "multinomial, sparse",
    )


def bin_by_rank(values: Array, level_count: int) -> Array:
    return values.argsort().argsort() * level_count // len(values)


def load_ordinal_cases(data_directory: Path, quick: bool) -> Iterator[OrdinalCase]:
    """R's lrm fails on both diamond problems, and orm fails on the prices."""
    diamonds, y = load_ranked_table(data_directory, "ordinal/diamonds")
    yield OrdinalCase("diamonds, scaled", standardize_table(diamonds), y, ["orm", "clm"])
    if not quick:
        X = np.ascontiguousarray(pd.get_dummies(diamonds, drop_first=True), float)
        yield OrdinalCase("diamonds, raw", X, y, ["orm", "clm"])
        yield OrdinalCase("health survey", *load_matrix(data_directory, "ordinal/brfss2020_health"), ["lrm"])
    sample = diamonds.iloc[:: 10 if quick else 3]
    price_levels = bin_by_rank(sample.pop("price").to_numpy(), 101)
    yield OrdinalCase("diamond prices in 101 levels", standardize_table(sample), price_levels, ["clm"])
    if not quick:
        rng = np.random.default_rng(0)
        X = rng.normal(size=(20_000, 20))
        latent = X @ rng.normal(size=20) / 2 + rng.logistic(size=len(X))
        yield OrdinalCase("101 levels, simulated", X, bin_by_rank(latent, 101), ["orm"])


def compare_ordinal(case: OrdinalCase) -> Iterator[Comparison]:
    """minrisk's time includes the model-based and the robust standard errors."""
    name, X, y, r_functions = case
    minrisk_run = measure_warm_fit(OrdinalLogistic(alpha=0), X, y)
    optimum = minrisk_run.result.log_likelihood_
    target_log_likelihood = optimum * (1 + ORDINAL_ACCURACY)
    job = f"OrdinalLogistic, {name} ({X.shape[0]:,} x {X.shape[1]})"

    def format_note(log_likelihood: float) -> str:
        if log_likelihood < target_log_likelihood:
            return f"the peer stops at {log_likelihood:.2f}, short of {optimum:.2f}"
        return f"both reach {optimum:.2f}"

    def fit_peer(solver: str, tol: float) -> POM:
        return POM(solver=solver, tol=tol, max_iter=200).fit(X, y)

    def compute_log_likelihood(peer: POM) -> float:
        return float(np.log(peer.predict_proba(X)[np.arange(len(y)), y].clip(1e-300)).sum())

    for solver in ["lbfgs", "bfgs"]:  # POM's default, then its more accurate solver.
        peer_run, has_converged = measure_time_to_accuracy(
            partial(fit_peer, solver),
            lambda peer: compute_log_likelihood(peer) >= target_log_likelihood,
            ORDINAL_TOLERANCES,
            ORDINAL_TIMEOUT,
        )
        note = format_note(compute_log_likelihood(peer_run.result))
        yield Comparison(job, f"skordinal POM, {solver}", minrisk_run, peer_run, note)
        if has_converged:
            break
    for fit in fit_in_r(X, y, r_functions):
        yield Comparison(job, fit.peer, minrisk_run, fit.seconds, format_note(fit.log_likelihood))


def fit_in_r(X: Array, y: Array, functions: list[str]) -> list[RFit]:
    if not shutil.which("Rscript"):
        return []
    with tempfile.TemporaryDirectory() as directory:
        script_path = Path(directory, "fit.R")
        table_path = Path(directory, "table")
        script_path.write_text(R_SCRIPT)
        np.vstack([y, X.T]).tofile(table_path)
        command = ["Rscript", script_path, table_path, str(len(y)), *functions]
        output = subprocess.run(command, capture_output=True, text=True, check=False).stdout
    return [
        RFit(f"R {function} ({package} {version})", float(seconds), float(log_likelihood))
        for function, seconds, log_likelihood, package, version in map(str.split, output.splitlines())
    ]


def run_benchmark(data_directory: Path, quick: bool) -> list[Comparison]:
    comparisons = [compare_multinomial(*case) for case in load_multinomial_cases(data_directory, quick)]
    for case in load_ordinal_cases(data_directory, quick):
        comparisons += compare_ordinal(case)
    return comparisons
