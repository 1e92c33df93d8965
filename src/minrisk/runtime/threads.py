"""Thread pools, and the thread limits of BLAS."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from numbers import Integral
from typing import Protocol

from joblib import cpu_count
from threadpoolctl import LibController, OpenBLASController, ThreadpoolController

# Entries of X in one thread's task.
TASK_ENTRIES = 2**21

type _ThreadLimit = tuple[LibController, int]


class Mapper(Protocol):
    """The built-in `map`, or an equivalent that runs in threads and keeps the order."""

    def __call__[T, R](self, function: Callable[[T], R], items: Iterable[T], /) -> Iterable[R]: ...


@cache
def _find_blas_libraries() -> list[LibController]:
    import scipy.linalg  # noqa: F401  (threadpoolctl finds SciPy's copy of BLAS only once it is loaded)

    return ThreadpoolController().select(user_api="blas").lib_controllers


def _has_thread_local_limit(library: LibController) -> bool:
    """Return whether the thread limit of `library` applies per thread, and not per process."""
    return library.internal_api == "mkl" or vars(library).get("threading_layer") == "openmp"


def _set_thread_limit(library: LibController, thread_count: int) -> None:
    # For OpenBLAS, threadpoolctl accepts a limit only from the controlling thread: the first to set one.
    OpenBLASController.clear_controlling_thread(force=True)
    library.set_num_threads(thread_count)
    OpenBLASController.clear_controlling_thread(force=True)


def _initialize_pool_thread() -> None:
    for library in filter(_has_thread_local_limit, _find_blas_libraries()):
        library.set_num_threads(1)


class _ThreadState(threading.local):
    nesting_depth = 0
    saved_limits: list[_ThreadLimit]


class _SerialBlas:
    """A reentrant context manager that limits BLAS to one thread while any Python thread is inside it.

    NumPy and SciPy each have a BLAS pool that busy-waits between calls, which slows all other threads.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._thread_state = _ThreadState()
        self._active_thread_count = 0
        self._saved_process_limits: list[_ThreadLimit] = []

    def __enter__(self) -> None:
        state = self._thread_state
        if not state.nesting_depth:
            with self._lock:
                state.saved_limits = []
                for library in _find_blas_libraries():
                    if (thread_count := library.num_threads) and thread_count != 1:
                        is_local = _has_thread_local_limit(library)
                        saved_limits = state.saved_limits if is_local else self._saved_process_limits
                        saved_limits.append((library, thread_count))
                        _set_thread_limit(library, 1)
                self._active_thread_count += 1
        state.nesting_depth += 1

    def __exit__(self, *_: object) -> None:
        state = self._thread_state
        state.nesting_depth -= 1
        if not state.nesting_depth:
            with self._lock:
                self._active_thread_count -= 1
                while not self._active_thread_count and self._saved_process_limits:
                    _set_thread_limit(*self._saved_process_limits.pop())
                for library, thread_count in state.saved_limits:
                    _set_thread_limit(library, thread_count)

    def reset_lock(self) -> None:
        """Replace the lock in a forked child, where the thread that held it does not exist."""
        self._lock = threading.Lock()


serial_blas = _SerialBlas()
if os.name == "posix":
    os.register_at_fork(after_in_child=serial_blas.reset_lock)


def count_threads(n_jobs: int | None) -> int:
    """Return 1 for None, the number of cores for -1, one fewer for -2, and so on. Ignore joblib's backend."""
    if n_jobs is None:
        return 1
    if not isinstance(n_jobs, Integral) or n_jobs == 0:
        raise ValueError(f"n_jobs must be None or a nonzero integer, not {n_jobs!r}.")
    return int(n_jobs) if n_jobs > 0 else max(cpu_count() + 1 + int(n_jobs), 1)


def split_rows(row_count: int, entry_count: int) -> list[slice]:
    """Return row ranges of about TASK_ENTRIES entries each, independent of the number of threads."""
    size = max(TASK_ENTRIES * row_count // max(entry_count, 1), 1)
    return [slice(start, min(start + size, row_count)) for start in range(0, row_count, size)]


@contextmanager
def thread_map(n_jobs: int | None) -> Iterator[Mapper]:
    """Yield a `Mapper` with `n_jobs` threads and serial BLAS. No pool outlives it, so forks are safe."""
    thread_count = count_threads(n_jobs)
    with serial_blas:
        if thread_count == 1:
            yield map
            return
        pool = ThreadPoolExecutor(thread_count, initializer=_initialize_pool_thread)
        try:
            yield pool.map
        finally:
            pool.shutdown(cancel_futures=True)
