"""Blocks on the workers of a Dask cluster. A round runs one task per block, and fetches only the results.

The rows are ordinary futures: Dask may spill or move them, and recomputes them if a worker dies. The items
that `derive` creates are modified in every round, which Dask must not repeat. They are therefore stored in
the worker's process (see `worker_state`), their tasks are pinned there, and their loss raises
`StateLostError`.
"""

import asyncio
import uuid
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import batched
from typing import Concatenate, cast

from dask.delayed import Delayed
from dask.utils import funcname
from distributed import Client, Future

from minrisk.distributed import worker_state
from minrisk.linalg.design import DesignMatrix
from minrisk.runtime.threads import serial_blas
from minrisk.solvers.blocks import Block, Blocks, StateLostError, sum_terms

# Results are summed on the workers in groups of this size, until at most this many remain to fetch.
FAN_IN = 16
# The interval between checks that the workers of pinned tasks are alive.
POLL_INTERVAL_SECONDS = 0.5

# A value on a cluster is a future. Without a cluster, it is the value itself.
type Handle[T] = Future[T] | T


class ClusterExecutor:
    """The `Executor` of a `distributed.Client`."""

    def __init__(self, client: Client) -> None:
        self.client = client
        self.worker_count = max(len(client.nthreads()), 1)

    def compute_partitions(self, groups: Sequence[Sequence[Delayed]]) -> list[list[object]]:
        futures = iter(self.client.compute([part for group in groups for part in group]))
        return [[next(futures) for _ in group] for group in groups]

    def map[R](
        self, function: Callable[..., R], *arguments: Iterable[object], workers: list[str] | None = None
    ) -> list[Handle[R]]:
        task = partial(_call_with_serial_blas, function)
        key = f"minrisk-{funcname(function).strip('_')}"
        return list(self.client.map(task, *map(list, arguments), key=key, pure=False, workers=workers))

    def gather[T](self, handles: Sequence[Handle[T]], pinned_workers: Collection[str] = ()) -> list[T]:
        """Fetch `handles`. Raise `StateLostError` if one of `pinned_workers` leaves the cluster first."""
        if pinned_workers:
            return self.client.sync(self._gather_while_alive, handles, set(pinned_workers))
        return self.client.gather(handles)

    def make_blocks(self, handles: Sequence[Handle[Block]], design: DesignMatrix, row_count: int) -> Blocks:
        return ClusterBlocks([], design, row_count, None, executor=self, handles=handles)

    async def _gather_while_alive[T](self, handles: Sequence[Handle[T]], workers: set[str]) -> list[T]:
        # `Client.gather` alone would wait indefinitely for a task that is pinned to a dead worker.
        task = asyncio.ensure_future(self.client.gather(handles, asynchronous=True))
        try:
            while not task.done():
                await asyncio.wait([task], timeout=POLL_INTERVAL_SECONDS)
                if not task.done() and (lost := workers - set(await self.client.nthreads(asynchronous=True))):
                    raise StateLostError(f"The worker {min(lost)} has left the cluster.")
            return task.result()
        except BaseException:
            task.cancel()
            await self.client.cancel(handles, asynchronous=True)
            raise


@dataclass(eq=False)
class DerivedState:
    """The client's record of the items that one call of `derive` stored on the workers."""

    job: bytes
    token: str = ""
    worker_addresses: list[str] = field(default_factory=list)  # of each item
    completed_rounds: int = 0


@dataclass(frozen=True, eq=False, kw_only=True)
class ClusterBlocks[Item = Block](Blocks[Item]):
    """`items` holds only what `with_item` added. Each `derive` releases the items of the previous one."""

    executor: ClusterExecutor
    handles: Sequence[Handle[Block]]
    state: DerivedState | None = None
    stored_tokens: list[str] = field(default_factory=list)  # shared by all copies of these blocks

    def map[**P, R](
        self, function: Callable[Concatenate[Item, P], R], /, *args: P.args, **kwargs: P.kwargs
    ) -> Iterable[R]:
        results = self.run_round(worker_state.serialize_job(function, *args, **kwargs), sum_on_workers=False)
        return [*cast(list[R], results), *super().map(function, *args, **kwargs)]

    def sum[**P, R](
        self, function: Callable[Concatenate[Item, P], R], /, *args: P.args, **kwargs: P.kwargs
    ) -> R:
        results = self.run_round(worker_state.serialize_job(function, *args, **kwargs), sum_on_workers=True)
        return sum_terms([*cast(list[R], results), *super().map(function, *args, **kwargs)])

    def derive[**P, R](
        self, function: Callable[Concatenate[Item, P], R], /, *args: P.args, **kwargs: P.kwargs
    ) -> Blocks[R]:
        assert self.state is None
        state = DerivedState(worker_state.serialize_job(function, *args, **kwargs))
        self._store_items(state)
        return cast(Blocks[R], replace(self, state=state))

    def release(self) -> None:
        if self.stored_tokens and self.executor.client.status == "running":
            self.executor.client.run(worker_state.release_items, self.stored_tokens.pop(), on_error="ignore")

    def run_round(self, job: bytes, *, sum_on_workers: bool) -> list[object]:
        """Run `job` on every item. Return the results in order, or partial sums of them."""
        if self.state is None:
            results = self.executor.map(partial(worker_state.run_job, job), self.handles)
            return self.executor.gather(self._reduce(results) if sum_on_workers else results)
        try:
            return self._run_pinned_round(job, self.state, sum_on_workers)
        except StateLostError:
            if self.state.completed_rounds:
                raise
        self._store_items(self.state)  # No round has modified the items, so new ones are equivalent.
        return self._run_pinned_round(job, self.state, sum_on_workers)

    def _store_items(self, state: DerivedState) -> None:
        self.release()
        state.token = uuid.uuid4().hex
        self.stored_tokens.append(state.token)
        task = partial(worker_state.store_item, state.job, state.token)
        state.worker_addresses = self.executor.gather(self.executor.map(task, self.handles))

    def _run_pinned_round(self, job: bytes, state: DerivedState, sum_on_workers: bool) -> list[object]:
        task = partial(worker_state.run_job_on_stored_item, job, state.token, state.completed_rounds)
        addresses = state.worker_addresses
        results_by_worker = {}
        for worker in set(addresses):
            handles = [self.handles[index] for index, address in enumerate(addresses) if address == worker]
            results_by_worker[worker] = iter(self.executor.map(task, handles, workers=[worker]))
        results = [next(results_by_worker[address]) for address in addresses]
        values = self.executor.gather(self._reduce(results) if sum_on_workers else results, addresses)
        state.completed_rounds += 1
        return values

    def _reduce(self, results: list[Handle[object]]) -> list[Handle[object]]:
        """Return at most FAN_IN partial sums, in an order that is independent of the scheduling."""
        while len(results) > FAN_IN:
            results = self.executor.map(sum_terms, map(list, batched(results, FAN_IN, strict=False)))
        return results


def _call_with_serial_blas[R](function: Callable[..., R], *arguments: object) -> R:
    with serial_blas:  # The worker's other threads run other tasks.
        return function(*arguments)
