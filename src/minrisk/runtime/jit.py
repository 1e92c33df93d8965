"""The decorators with which this package compiles functions.

Numba is imported on the first call of a compiled function, so a process that only predicts starts without it.
"""

import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import update_wrapper
from pathlib import Path
from typing import Any, cast

import numpy as np

from minrisk.runtime.source_digest import hash_sources

# Sums may be reordered, so that they vectorize. NaN and infinity keep their IEEE semantics.
OPTIONS: Any = {
    "nogil": True,
    "error_model": "numpy",
    "fastmath": {"reassoc", "contract", "nsz"},
    "no_cfunc_wrapper": True,
}
# The time that importing Numba and loading the first cached function take.
STARTUP_SECONDS = 1.0
# Shorter calls, such as the requests of a service, never add up to an import.
_MIN_COUNTED_SECONDS = 0.02

# In compiled code, converts an unsigned index to int64. Arithmetic that mixes the two gives a float.
signed: Callable[[object], int] = np.int64  # type: ignore[assignment]
# With an unsigned index, Numba omits the check for negative indices.
unsigned: Callable[[object], int] = np.uint64  # type: ignore[assignment]

_dispatcher_lock = threading.Lock()
_uncompiled_seconds = 0.0


class InlineFunction:
    """A function that compiled code calls. Its dispatcher is created when Numba first compiles a caller."""

    __qualname__: str

    def __init__(self, function: Callable[..., object], options: dict[str, bool]) -> None:
        update_wrapper(self, function)
        self._function = function
        self._options = OPTIONS | options
        self._inline_dispatcher: object = None

    def __call__(self, *arguments: object) -> object:
        raise TypeError(f"{self.__qualname__} can only be called from compiled code.")

    def __reduce__(self) -> str:
        return self.__qualname__

    @property
    def _numba_type_(self) -> object:
        """Numba's hook for the type of a global that compiled code refers to."""
        import numba

        from minrisk.runtime.jit_compiler import HelperDispatcher

        with _dispatcher_lock:
            if self._inline_dispatcher is None:
                self._inline_dispatcher = HelperDispatcher(self._function, self._options)
        return numba.typeof(self._inline_dispatcher)


class LazyFunction(InlineFunction):
    """A function that Python can call too. The dispatcher for Python is created on the first call."""

    def __init__(self, function: Callable[..., object], options: dict[str, bool], is_compact: bool) -> None:
        super().__init__(function, options)
        self._is_compact = is_compact
        self._dispatcher: Callable[..., object] | None = None
        self._source_digest = None
        # The files may change on disk before the first call compiles the imported code.
        with suppress(OSError):  # There is no source file.
            self._source_digest = hash_sources(Path(function.__code__.co_filename))

    def __call__(self, *arguments: object) -> object:
        return (self._dispatcher or self.get_dispatcher())(*arguments)

    def get_dispatcher(self) -> Callable[..., object]:
        """Return the function as Numba wraps it."""
        import numba

        from minrisk.runtime.jit_cache import SourceKeyedCache
        from minrisk.runtime.jit_compiler import CompactCompiler, EntryPointCompiler

        with _dispatcher_lock:
            if self._dispatcher is None:
                compiler = CompactCompiler if self._is_compact else EntryPointCompiler
                dispatcher = numba.njit(pipeline_class=compiler, **self._options)(self._function)
                if self._source_digest is not None:
                    with suppress(RuntimeError, OSError):  # There is no writable cache directory.
                        # Numba has no public hook for a cache class.
                        dispatcher._cache = SourceKeyedCache(self._function, self._source_digest)
                self._dispatcher = dispatcher
            return self._dispatcher


def jit[Function: Callable[..., object]](function: Function, **options: bool) -> Function:
    """Compile a function that Python calls. It releases the GIL and is cached on disk."""
    return cast(Function, LazyFunction(function, options, is_compact=False))


def jit_without_refcount[Function: Callable[..., object]](function: Function) -> Function:
    """Compile a function that allocates no array. Without reference counting it compiles and runs faster."""
    return jit(function, _nrt=False)


def jit_compact[Function: Callable[..., object]](function: Function) -> Function:
    """As `jit_without_refcount`, for short loops. Without unrolling, they compile and run faster."""
    return cast(Function, LazyFunction(function, {"_nrt": False}, is_compact=True))


def jit_inline[Function: Callable[..., object]](function: Function) -> Function:
    """Compile a helper that only compiled functions call."""
    return cast(Function, InlineFunction(function, {}))


def should_use_compiled(uncompiled_seconds: float) -> bool:
    """Return whether compiled code should do work that is estimated to take this long without it.

    It should if Numba is loaded, or once the process's large inputs have cost as much as loading it would.
    """
    global _uncompiled_seconds
    if uncompiled_seconds >= _MIN_COUNTED_SECONDS:
        _uncompiled_seconds += uncompiled_seconds
    return _uncompiled_seconds >= STARTUP_SECONDS or "numba" in sys.modules


def as_read_only(array: np.ndarray) -> np.ndarray:
    """Return a read-only view, so that one compiled version serves writable and read-only inputs."""
    view = array.view()
    view.flags.writeable = False
    return view
