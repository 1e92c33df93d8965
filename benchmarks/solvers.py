"""`solver="auto"` against the fastest of minrisk's other solvers, on simulated inputs of many shapes."""

import time
from pathlib import Path

from benchmarks.comparison import Comparison
from benchmarks.datasets import make_ordinal_dataset
from benchmarks.timing import measure
from minrisk import MORD, SVOR, CrammerSinger, PiecewiseMORD, costs
from minrisk.estimators.convex import ConvexClassifier
from minrisk.estimators.fitting import fit_prepared, prepare_training_data
from minrisk.runtime.arrays import Array, Matrix
from minrisk.runtime.context import FitContext
from minrisk.runtime.threads import serial_blas

AUTO_TIMEOUT = 60
# Each model, with the arguments of `make_ordinal_dataset`.
CASES = {
    "100 x 5, 2 levels": (MORD(), (100, 5, 2, 0.5)),
    "3,000 x 15, skewed costs": (PiecewiseMORD(cost=costs.asymmetric(1, 20)), (3000, 15, 7, 0.4)),
    "8,000 x 40, separable": (SVOR(), (8000, 40, 5, 0)),
    "200 x 5,000": (CrammerSinger(), (200, 5000, 4, 0.2)),
    "4,000 x 10, 101 levels": (PiecewiseMORD(11), (4000, 10, 101, 0.2)),
    "30,000 x 25, rare levels": (MORD(), (30_000, 25, 8, 0.3, 0, 8)),
    "10,000 x 160,000, sparse": (PiecewiseMORD(), (10_000, 160_000, 5, 0.3, 80)),
    "1,000,000 x 20": (MORD(), (1_000_000, 20, 6, 0.5)),
}


def measure_solver(
    model: ConvexClassifier, solver: str, X: Matrix, y: Array, timeout: float
) -> tuple[float, str]:
    """Return the time and status of a complete fit. `timeout` covers all the repeats."""
    model.set_params(solver=solver)
    context = FitContext(deadline=time.monotonic() + timeout)

    def fit_model() -> None:
        with serial_blas:  # as in `fit`
            fit_prepared(model, prepare_training_data(model, X, y), context)

    return measure(fit_model, max_repeats=7, time_budget=0.5).seconds, model.result_.status


def compare_solvers(job: str, model: ConvexClassifier, X: Matrix, y: Array) -> Comparison:
    auto_seconds, auto_status = measure_solver(model, "auto", X, y, AUTO_TIMEOUT)
    seconds_by_solver = {}
    for solver in ["coordinate", "newton"]:
        # A solver that needs three times as long as "auto" cannot be the fastest, so it is stopped.
        seconds, status = measure_solver(model, solver, X, y, timeout=2 + 3 * auto_seconds)
        if status == "optimal":
            seconds_by_solver[solver] = seconds
    fastest_solver, fastest_seconds = min(
        seconds_by_solver.items(), key=lambda item: item[1], default=("none finished", auto_seconds)
    )
    return Comparison(job, fastest_solver, auto_seconds, fastest_seconds, note=auto_status, group="auto")


def run_benchmark(data_directory: Path, quick: bool) -> list[Comparison]:
    comparisons = []
    for name, (model, dataset_arguments) in list(CASES.items())[: 3 if quick else None]:
        X, y = make_ordinal_dataset(*dataset_arguments)
        for alpha in [1, "auto", 0]:
            job = f"{type(model).__name__}, {name}, alpha {alpha}"
            comparisons.append(compare_solvers(job, model.set_params(alpha=alpha), X, y))
    return comparisons
