"""The submatrix of a Gram matrix on which coordinate ascent runs its epochs."""

import math

import numpy as np

from minrisk.kernels.gram import Gram
from minrisk.kernels.low_rank import validate_physical_memory
from minrisk.linalg.stores import GramRows
from minrisk.runtime.arrays import Array

# The matrix has capacity for this multiple of its rows, so that later rows can be appended.
CAPACITY_FACTOR = 1.25
# It is rebuilt once less than this proportion of its rows is requested.
MIN_USED_PROPORTION = 0.6
# A request for this proportion of the rows loads them all if they fit, and ends the decomposition.
MIN_COMPLETE_PROPORTION = 0.5
# A new buffer has this multiple of the requested entries. The excess occupies no memory until it is used.
BUFFER_FACTOR = 2.5
# The memory must hold a working set of this many rows.
MIN_WORKING_SET_ROWS = 100


def validate_cache_memory(row_count: int, gigabytes: float) -> None:
    """Raise `MemoryError` if `kernel_memory` is too small for a working set, or too large for the machine."""
    min_gigabytes = 8e-9 * min(row_count, MIN_WORKING_SET_ROWS) ** 2
    if gigabytes < min_gigabytes:
        raise MemoryError(
            f"The exact kernel needs {min_gigabytes:.3g} GB, but kernel_memory is {gigabytes:g}."
        )
    max_gigabytes = min(gigabytes, 8e-9 * row_count**2)
    requirement = f"The exact kernel on {row_count:,} rows may use {max_gigabytes:.3g} GB"
    validate_physical_memory(max_gigabytes, requirement)


class WorkingSet:
    """The Gram matrix of `rows`, which keeps to the memory limit of `gram`."""

    rows: Array
    other_rows: Array
    positions: Array  # the index of each row in `rows`, or -1
    store: GramRows  # indexed by position

    def __init__(self, gram: Gram) -> None:
        self.gram = gram
        max_size = gram.size if gram.fits_in_memory else gram.size - 1
        self.max_size = int(min(math.sqrt(gram.memory_bytes / 8), max_size))
        self._buffer = np.empty(0)
        self._clear(0)

    @property
    def is_complete(self) -> bool:
        """Whether the working set has all the rows, which are then in their original order."""
        return not len(self.other_rows)

    def load(self, rows: Array) -> None:
        """Make the working set a superset of `rows`, which are distinct and at most `max_size`."""
        row_count = self.gram.size
        added_rows = rows[self.positions[rows] < 0]
        extended_size = len(self.rows) + len(added_rows)
        is_large = len(rows) >= MIN_COMPLETE_PROPORTION * row_count
        if self.gram.fits_in_memory and (is_large or self.gram.is_shared):
            self.release()
            self.rows = self.positions = np.arange(row_count)
            self.other_rows = np.arange(0)
            self.store = self.gram.load_all_rows()
        elif extended_size > len(self.store.matrix) or len(rows) < MIN_USED_PROPORTION * extended_size:
            self._clear(min(int(CAPACITY_FACTOR * len(rows)), self.max_size))
            self._append(rows)
        else:
            self._append(added_rows)

    def release(self) -> None:
        """Remove all rows, and return the memory to the row cache."""
        self._buffer = np.empty(0)
        self._clear(0)
        self.gram.release_memory()

    def _clear(self, capacity: int) -> None:
        """Remove all rows. The buffer is reused if possible, because page faults cost as much as values."""
        self.rows = np.arange(0)
        self.other_rows = np.arange(self.gram.size)
        self.positions = np.full(self.gram.size, -1)
        if len(self._buffer) < capacity**2:
            del self._buffer, self.store  # The two buffers must not coexist.
            entry_count = min(int(BUFFER_FACTOR * capacity**2), self.max_size**2)
            self.gram.reserve_memory(8 * entry_count)
            self._buffer = np.empty(entry_count)
        self.store = GramRows(self._buffer[: capacity**2].reshape(capacity, capacity), self.rows)

    def _append(self, rows: Array) -> None:
        matrix = self.store.matrix
        start = len(self.rows)
        stop = start + len(rows)
        self.rows = np.concatenate([self.rows, rows])
        self.positions[rows] = np.arange(start, stop)
        self.other_rows = np.flatnonzero(self.positions < 0)
        self.gram.fill_submatrix(rows, self.rows, matrix[start:])
        matrix[:start, start:stop] = matrix[start:stop, :start].T
        self.store = GramRows(matrix, np.arange(stop))
