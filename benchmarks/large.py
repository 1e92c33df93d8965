"""Fit 200,000, 2 million and 20 million rows from a file, and print time, anonymous memory and passes.

The largest file takes 8 GB in DIRECTORY, and is deleted afterwards. Each model runs in a new process.
Its time is the minimum of three fits, each of which starts with the file evicted from the page cache.
With --workers the rows are a Dask array on a local cluster, and the table shows rounds and bytes.
"""

import argparse
import contextlib
import math
import multiprocessing
import os
import tempfile
import time
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor, wait
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import psutil

import minrisk
from benchmarks.comparison import print_markdown_row
from benchmarks.counters import Statistics, count_reads, count_rounds
from minrisk.runtime.arrays import Array

# Imports count towards the measured memory, so only the processes that need Dask or a model load them.
if TYPE_CHECKING:
    import dask.array as da

COLUMN_COUNT = 50
PARTITION_ROW_COUNT = 250_000
WARMUP_ROW_COUNT = 100_000
REPEAT_COUNT = 3
POLL_INTERVAL_SECONDS = 0.05


def make_correlated_dataset(row_count: int, seed: int) -> tuple[Array, Array]:
    """Return correlated columns of different scales, and ten levels of a noisy linear score.

    Every `seed` samples from the same distribution.
    """
    parameter_rng = np.random.default_rng(0)
    weights = parameter_rng.standard_normal(COLUMN_COUNT)
    scales = np.exp(parameter_rng.standard_normal(COLUMN_COUNT))
    rng = np.random.default_rng([1, seed])
    X = rng.standard_normal((row_count, COLUMN_COUNT))
    scores = X @ (weights / np.linalg.norm(weights)) + 0.3 * rng.logistic(size=row_count)
    X += 0.5 * X[:, :1]
    return (X + 1) * scales, np.searchsorted(np.linspace(-1.5, 1.5, 9), scores).astype(np.int8)


def write_dataset(directory: Path, row_count: int) -> None:
    with (directory / "X").open("wb") as feature_file, (directory / "y").open("wb") as label_file:
        for start in range(0, row_count, PARTITION_ROW_COUNT):
            X, y = make_correlated_dataset(min(PARTITION_ROW_COUNT, row_count - start), start)
            X.tofile(feature_file)
            y.tofile(label_file)


def evict_from_page_cache(path: Path) -> None:
    """Make the first pass read the disk. Later passes do so only if the file exceeds memory."""
    with path.open("rb") as file:
        os.fsync(file.fileno())
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def map_features(directory: Path, start: int = 0, stop: int | None = None) -> Array:
    return np.asarray(np.memmap(directory / "X", np.float64, "r")).reshape(-1, COLUMN_COUNT)[start:stop]


def partition_features(directory: Path, row_count: int) -> da.Array:
    import dask
    import dask.array as da

    partition_size = min(PARTITION_ROW_COUNT, row_count // 2)
    partitions = []
    for start in range(0, row_count, partition_size):
        stop = min(start + partition_size, row_count)
        rows = dask.delayed(map_features)(directory, start, stop)
        partitions.append(da.from_delayed(rows, (stop - start, COLUMN_COUNT), float))
    return da.concatenate(partitions)


def persist_in_halves(X: Array) -> da.Array:
    import dask.array as da

    with warnings.catch_warnings(action="ignore"):  # Dask warns of a large graph.
        return da.from_array(X, (len(X) // 2, -1)).persist()


def measure_fit(
    model_name: str, directory: Path, worker_count: int, n_jobs: int | None
) -> tuple[float, Statistics]:
    """Return the minimum time of the fits, and the statistics of the last."""
    model = getattr(minrisk, model_name)(n_jobs=n_jobs)
    y = np.fromfile(directory / "y", np.int8)
    X_warmup, y_warmup = make_correlated_dataset(WARMUP_ROW_COUNT, seed=0)
    with contextlib.ExitStack() as stack:
        if worker_count:
            from benchmarks.cluster import start_local_cluster

            stack.enter_context(start_local_cluster(worker_count))
            X = partition_features(directory, len(y))
            model.fit(persist_in_halves(X_warmup), y_warmup)  # loads the compiled code on the workers
        else:
            X = map_features(directory)
            model.fit(X_warmup, y_warmup)  # loads the compiled code
        seconds = math.inf
        for _ in range(REPEAT_COUNT):
            evict_from_page_cache(directory / "X")
            with count_rounds() if worker_count else count_reads(X) as statistics:
                start_time = time.perf_counter()
                model.fit(X, y)
                seconds = min(seconds, time.perf_counter() - start_time)
    return seconds, statistics | {"status": model.result_.status, "gap": f"{model.result_.gap:.0e}"}


def read_anonymous_bytes() -> int:
    """Return the anonymous memory of this process and its descendants. Linux only."""
    total_bytes = 0
    for process in [psutil.Process(), *psutil.Process().children(recursive=True)]:
        with contextlib.suppress(psutil.Error):
            memory = process.memory_info()
            total_bytes += memory.rss - memory.shared
    return total_bytes


def run_in_new_process[T](job: Callable[[], T]) -> tuple[T, int]:
    """Return the result of `job`, and the peak anonymous memory in bytes while it ran."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as executor:
        future = executor.submit(job)
        peak_bytes = 0
        while not wait([future], timeout=POLL_INTERVAL_SECONDS).done:
            peak_bytes = max(peak_bytes, read_anonymous_bytes())
        return future.result(), peak_bytes


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.large",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("directory", metavar="DIRECTORY", type=Path, help="where to write the data file")
    parser.add_argument("--rows", type=int, nargs="+", default=[200_000, 2_000_000, 20_000_000])
    parser.add_argument("--workers", type=int, default=0, help="Dask worker processes (default: no Dask)")
    parser.add_argument("--n-jobs", type=int, help="the number of threads")
    return parser.parse_args()


def main() -> None:
    options = parse_arguments()
    previous_seconds: dict[str, float] = {}
    for row_count in options.rows:
        with tempfile.TemporaryDirectory(dir=options.directory) as directory:
            write_dataset(Path(directory), row_count)
            for name in ("MORD", "OrdinalLogistic"):
                job = partial(measure_fit, name, Path(directory), options.workers, options.n_jobs)
                (seconds, statistics), peak_bytes = run_in_new_process(job)
                cells = {
                    "model": name,
                    "rows": f"{row_count:,}",
                    "seconds": f"{seconds:.2f}",
                    "growth": f"{seconds / previous_seconds[name]:.1f}" if name in previous_seconds else "",
                    "anonymous memory (GB)": f"{peak_bytes / 1e9:.2f}",
                    "of the data": f"{peak_bytes / (8 * COLUMN_COUNT * row_count):.0%}",
                } | statistics
                if not previous_seconds:
                    print_markdown_row(*cells)
                    print("|" + "---|" * len(cells))
                print_markdown_row(*cells.values())
                previous_seconds[name] = seconds


if __name__ == "__main__":
    main()
