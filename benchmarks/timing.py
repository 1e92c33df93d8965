"""Measurement of wall time and peak memory."""

import ctypes
import math
import sys
import time
import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path


@dataclass(frozen=True)
class Measurement[T]:
    """The wall time of a job, its return value, and the peak growth of the process's resident memory."""

    seconds: float
    result: T
    peak_megabytes: float = math.nan


def measure[T](job: Callable[[], T], max_repeats: int = 5, time_budget: float = 1.0) -> Measurement[T]:
    """Return the minimum wall time over repeated calls, with the peak memory of the first call.

    The calls stop after `max_repeats`, or once they have taken `time_budget` seconds in total.
    """
    durations: list[float] = []
    initial_megabytes = _reset_peak_memory()
    while not durations or (len(durations) < max_repeats and sum(durations) < time_budget):
        with warnings.catch_warnings(action="ignore"):
            start_time = time.perf_counter()
            result = job()
            durations.append(time.perf_counter() - start_time)
        if len(durations) == 1:
            peak_megabytes = _read_peak_memory() - initial_megabytes
    return Measurement(min(durations), result, peak_megabytes)


def measure_interleaved[T](
    jobs: Sequence[Callable[[], T]], max_repeats: int = 5, time_budget: float = 2.0
) -> list[Measurement[T]]:
    """Measure the jobs in round-robin order, so that drift in the machine's speed affects all of them."""
    rounds: list[list[Measurement[T]]] = []
    elapsed_seconds = 0.0
    while not rounds or (len(rounds) < max_repeats and elapsed_seconds < time_budget):
        rounds.append([measure(job, time_budget=0.1) for job in jobs])
        elapsed_seconds += sum(run.seconds for run in rounds[-1])
    return [replace(runs[0], seconds=min(run.seconds for run in runs)) for runs in zip(*rounds, strict=True)]


def measure_time_to_accuracy[T](
    fit: Callable[[float], T],
    is_accurate: Callable[[T], bool],
    tolerances: Iterable[float],
    timeout: float = 20,
) -> tuple[Measurement[T], bool]:
    """Measure `fit` at the first of `tolerances` whose result is accurate, and return whether one was.

    The search stops after a fit that takes over `timeout` seconds. That time is then a lower bound.
    """
    for tolerance in tolerances:
        first_run = measure(lambda: fit(tolerance), max_repeats=1)
        if is_accurate(first_run.result):
            repeated_run = measure(lambda: fit(tolerance)) if first_run.seconds < 1 else first_run
            return replace(first_run, seconds=min(first_run.seconds, repeated_run.seconds)), True
        if first_run.seconds > timeout:
            break
    return first_run, False


def _reset_peak_memory() -> float:
    """Reset the peak resident memory to the current value, and return it in megabytes."""
    if sys.platform == "linux":
        ctypes.CDLL(None).malloc_trim(0)  # Reuse of freed memory that is still resident would not be counted.
        Path("/proc/self/clear_refs").write_text("5")
    return _read_peak_memory()


def _read_peak_memory() -> float:
    """Return the peak resident memory in megabytes. Unlike tracemalloc, it includes allocations in C."""
    if sys.platform != "linux":
        return math.nan
    kibibytes = Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]
    return int(kibibytes) * 1024 / 1e6
