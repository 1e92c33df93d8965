"""The executor that stores and processes partitions: the current Dask cluster, or else this process."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import Protocol, cast

import dask
import numpy as np
from dask.delayed import Delayed
from distributed import Client, get_client, get_worker

from minrisk.distributed.cluster import ClusterExecutor, Handle
from minrisk.linalg.design import DesignMatrix
from minrisk.runtime.spill_file import SpillFile
from minrisk.runtime.threads import serial_blas
from minrisk.solvers.blocks import Block, Blocks


class Executor(Protocol):
    """Runs functions on values that it stores. The caller refers to those values by handles."""

    worker_count: int

    def compute_partitions(self, groups: Sequence[Sequence[Delayed]]) -> list[list[object]]:
        """Return handles for the partitions of X and then of each column, computed in one graph."""

    def map[R](self, function: Callable[..., R], *arguments: Iterable[object]) -> list[Handle[R]]:
        """Return handles for the results of `function`. An argument may be a handle or a list of them."""

    def gather[T](self, handles: Sequence[Handle[T]]) -> list[T]:
        """Return the values of `handles`."""

    def make_blocks(self, handles: Sequence[Handle[Block]], design: DesignMatrix, row_count: int) -> Blocks:
        """Return `Blocks` over `handles`. `design` is that of a few example rows."""


def get_current_executor() -> Executor:
    try:
        client = get_client()
    except ValueError:
        return LocalExecutor()
    return ClusterExecutor(client)


def find_client_outside_task() -> Client | None:
    """Return the current client, or None within a task, which would deadlock by waiting for other tasks."""
    with suppress(ValueError):
        get_worker()
        return None
    try:
        return get_client()
    except ValueError:
        return None


class LocalExecutor:
    """The `Executor` without a cluster. It computes the dense partitions of X into a temporary file."""

    worker_count = 1

    def compute_partitions(self, groups: Sequence[Sequence[Delayed]]) -> list[list[object]]:
        with SpillFile() as spill_file:

            def store(X: object) -> Callable[[], object]:
                return spill_file.add(X) if isinstance(X, np.ndarray) else lambda: X

            stored = [dask.delayed(store, pure=False)(X) for X in groups[0]]
            readers, *columns = dask.compute(stored, *groups[1:], scheduler="threads")
            return [[read() for read in readers], *columns]

    def map[R](self, function: Callable[..., R], *arguments: Iterable[object]) -> list[Handle[R]]:
        with serial_blas:
            return list(map(function, *arguments, strict=True))

    def gather[T](self, handles: Sequence[Handle[T]]) -> list[T]:
        return cast(list[T], handles)

    def make_blocks(self, handles: Sequence[Handle[Block]], design: DesignMatrix, row_count: int) -> Blocks:
        return Blocks(self.gather(handles), design, row_count, None)
