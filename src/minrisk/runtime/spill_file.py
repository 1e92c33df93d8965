"""Arrays in a memory-mapped temporary file, whose pages the operating system can evict."""

import tempfile
import threading
from collections.abc import Callable
from functools import cached_property
from typing import Self

import numpy as np

from minrisk.runtime.arrays import Array


class SpillFile:
    """In a `with` block, add all the arrays and then read them. The file is deleted with the last view."""

    def __enter__(self) -> Self:
        self._file = tempfile.TemporaryFile(prefix="minrisk-")
        self._lock = threading.Lock()
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()

    def add(self, array: Array) -> Callable[[], Array]:
        """Append `array`, from any thread. Return a function that returns a read-only view of the copy."""
        data = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
        # The returned function must not reference `array`, so that its memory is freed.
        shape, dtype = array.shape, array.dtype
        with self._lock:
            self._file.write(bytes(-self._file.tell() % dtype.itemsize))  # Padding aligns the view.
            start = self._file.tell()
            stop = start + self._file.write(data.data)
        return lambda: self.contents[start:stop].view(dtype).reshape(shape)

    @cached_property
    def contents(self) -> Array:
        """The bytes of the file."""
        self._file.flush()
        return np.asarray(np.memmap(self._file, mode="r")) if self._file.tell() else np.empty(0, np.uint8)
