"""The growth of linear SVOR's time with the number of levels, against proportional growth."""

from functools import partial
from pathlib import Path

from benchmarks.comparison import Comparison
from benchmarks.datasets import make_ordinal_dataset
from benchmarks.timing import measure_interleaved
from minrisk import SVOR

LEVEL_COUNTS = [93, 230, 524]


def compare_level_counts(constraints: str) -> list[Comparison]:
    datasets = [make_ordinal_dataset(1000, 10, level_count, noise=0.3) for level_count in LEVEL_COUNTS]
    jobs = [partial(SVOR(constraints).fit, X, y) for X, y in datasets]
    for job in jobs:  # The latency section measures compilation.
        job()
    runs = measure_interleaved(jobs)
    return [
        Comparison(
            f"SVOR({constraints!r}), 1,000 x 10, {level_count} levels",
            f"proportional growth from {LEVEL_COUNTS[0]} levels",
            run,
            runs[0].seconds * level_count / LEVEL_COUNTS[0],
            f"{run.result.result_.status} after {run.result.n_iter_} iterations",
        )
        for level_count, run in zip(LEVEL_COUNTS, runs, strict=True)
    ]


def run_benchmark(data_directory: Path, quick: bool) -> list[Comparison]:
    return compare_level_counts("implicit") + compare_level_counts("explicit")
