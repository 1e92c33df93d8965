"""Instrumentation that counts a fit's reads of a file and its round trips to a cluster."""

import pickle
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from unittest import mock

import numpy as np

from minrisk.linalg import design
from minrisk.runtime.arrays import Array

# Because of read-ahead, a block of this size counts as read if any row in it is.
READ_AHEAD_BYTES = 2**20

# Formatted values by column heading.
type Statistics = dict[str, str]


class _ReadPosition(threading.local):
    last_block = -1


@contextmanager
def count_reads(X: Array) -> Iterator[Statistics]:
    """Yield statistics that are filled on exit. The scan for NaN adds one pass to the reads of rows."""
    statistics: Statistics = {}
    gather_rows = design.gather_rows
    position = _ReadPosition()
    row_counts: list[int] = []
    block_counts: list[int] = []

    def gather_and_count(source: Array, rows: Array, *arguments: Array) -> None:
        byte_offset = source.ctypes.data - X.ctypes.data
        if len(rows) and 0 <= byte_offset < X.nbytes:
            blocks = (byte_offset + rows * X.strides[0]) // READ_AHEAD_BYTES
            row_counts.append(len(rows))
            block_counts.append(np.count_nonzero(np.diff(blocks, prepend=position.last_block)))
            position.last_block = blocks[-1]
        gather_rows(source, rows, *arguments)

    with mock.patch.object(design, "gather_rows", gather_and_count):
        yield statistics
    statistics["passes"] = f"{1 + sum(block_counts) / np.ceil(X.nbytes / READ_AHEAD_BYTES):.1f}"
    statistics["reads of each row"] = f"{1 + sum(row_counts) / len(X):.1f}"


@contextmanager
def count_rounds() -> Iterator[Statistics]:
    """Yield statistics that are filled on exit: the waits for the workers, and the pickled bytes received."""
    from minrisk.distributed.cluster import ClusterExecutor  # Importing Dask would add to other fits' memory.

    statistics: Statistics = {}
    gather = ClusterExecutor.gather
    sizes: list[int] = []

    def gather_and_count(*arguments: object, **options: object) -> list[object]:
        results = gather(*arguments, **options)
        sizes.append(len(pickle.dumps(results)))
        return results

    with mock.patch.object(ClusterExecutor, "gather", gather_and_count):
        yield statistics
    statistics["rounds"] = str(len(sizes))
    statistics["sample (MB)"] = f"{max(sizes) / 1e6:.1f}"
    statistics["all else fetched (MB)"] = f"{(sum(sizes) - max(sizes)) / 1e6:.2f}"
