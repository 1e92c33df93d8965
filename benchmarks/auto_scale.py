"""AutoClassifier's test cost on simulated tables as they grow in rows and in columns, on one core.

    python -m benchmarks.auto_scale [CASE ...]

Within each pair of cases, the larger table must not cost more.
"""

import argparse
import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.comparison import print_markdown_row
from minrisk import AutoClassifier
from minrisk.runtime.arrays import FloatArray

LEVELS = list(range(5))
TEST_ROW_COUNT = 20_000
MAX_TEST_ENTRIES = 20_000_000
NOISE_SCALE = 0.2


def compute_curved_score(X: FloatArray) -> FloatArray:
    return np.sin(2 * X[:, 0]) + X[:, 1] * X[:, 2] + np.abs(X[:, 3]) + X[:, 4] / 2


def compute_sparse_score(X: FloatArray) -> FloatArray:
    return X[:, :10] @ np.geomspace(1, 0.1, 10) + np.abs(X[:, 10])


class Case(NamedTuple):
    compute_score: Callable[[FloatArray], FloatArray]
    row_count: int
    column_count: int
    time_limit: float
    models: str | None = None


CASES = {
    "medium": Case(compute_curved_score, 20_000, 20, 10),
    "million": Case(compute_curved_score, 1_000_000, 20, 30),
    "kernel-small": Case(compute_curved_score, 5000, 5, 20, "kernel-ordinal-logistic"),
    "kernel-large": Case(compute_curved_score, 300_000, 5, 20, "kernel-ordinal-logistic"),
    "wide": Case(compute_sparse_score, 2000, 5000, 10),
}


def measure_case(name: str, case: Case) -> None:
    """Print the test cost beside that of the true score, whose level is the Bayes decision."""
    rng = np.random.default_rng(0)
    test_count = min(TEST_ROW_COUNT, MAX_TEST_ENTRIES // case.column_count)
    X = rng.standard_normal((test_count + case.row_count, case.column_count))
    scores = case.compute_score(X)
    thresholds = np.quantile(scores, np.arange(1, len(LEVELS)) / len(LEVELS))
    y = np.digitize(scores + NOISE_SCALE * rng.logistic(size=len(X)), thresholds)
    model = AutoClassifier(LEVELS, time_limit=case.time_limit, models=case.models, n_jobs=1)
    start_time = time.monotonic()
    model.fit(X[test_count:], y[test_count:])
    seconds = time.monotonic() - start_time
    cost = -model.score(X[:test_count], y[:test_count])
    bayes_cost = np.abs(np.digitize(scores, thresholds) - y)[:test_count].mean()
    family_count = (~model.leaderboard_["model"].isin(["blend", "constant"])).sum()
    sizes = f"{case.row_count:,} x {case.column_count:,}"
    cells = [f"{case.time_limit:g}", f"{seconds:.1f}", str(family_count), f"{cost:.3f}", f"{bayes_cost:.3f}"]
    print_markdown_row(name, sizes, *cells)


@threadpool_limits.wrap(limits=1)
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("cases", nargs="*", metavar="CASE", default=list(CASES), help=", ".join(CASES))
    options = parser.parse_args()
    print_markdown_row("case", "table", "limit", "seconds", "families", "test cost", "Bayes cost")
    print("|---|" + "--:|" * 6)
    for name in options.cases:
        measure_case(name, CASES[name])


if __name__ == "__main__":
    main()
