"""The tasks that run on a worker, and the mutable items that they keep in its process.

A job is a function and its arguments, pickled once per round by `serialize_job`.
"""

import copy
from collections.abc import Callable
from dataclasses import dataclass, replace

import cloudpickle
from distributed import get_worker

from minrisk.linalg.design import DesignMatrix
from minrisk.solvers.blocks import Block, StateLostError


@dataclass(eq=False)
class _StoredItem:
    item: object
    # The design that `item` references. It is empty between tasks, so that Dask can spill the rows.
    design: DesignMatrix
    completed_rounds: int = 0


# By the token of a `Blocks.derive` call, and then by the first row of the block.
_stored_items: dict[str, dict[int, _StoredItem]] = {}


def serialize_job(function: Callable[..., object], /, *args: object, **kwargs: object) -> bytes:
    return bytes(cloudpickle.dumps((function, args, kwargs)))


def run_job(job: bytes, item: object) -> object:
    """Return `function(item, *args, **kwargs)`."""
    function, args, kwargs = cloudpickle.loads(job)
    return function(item, *args, **kwargs)


def store_item(job: bytes, token: str, block: Block) -> str:
    """Store the result of `job` on `block` under `token`, and return the address of this worker."""
    design = copy.copy(block.design)
    item = run_job(job, replace(block, design=design))
    vars(design).clear()
    _stored_items.setdefault(token, {})[block.first_row] = _StoredItem(item, design)
    return str(get_worker().address)


def run_job_on_stored_item(job: bytes, token: str, completed_rounds: int, block: Block) -> object:
    """Run `job` on the item of `block`. Raise `StateLostError` unless it has run `completed_rounds` jobs."""
    stored = _stored_items.get(token, {}).get(block.first_row)
    if stored is None or stored.completed_rounds != completed_rounds:
        raise StateLostError(f"The worker {get_worker().address} has restarted, or repeated a task.")
    stored.completed_rounds += 1
    vars(stored.design).update(vars(block.design))
    try:
        return run_job(job, stored.item)
    finally:
        vars(stored.design).clear()


def release_items(token: str) -> None:
    """Delete the items that this process stores under `token`."""
    _stored_items.pop(token, None)


def list_tokens() -> list[str]:
    """Return the tokens under which this process stores items."""
    return list(_stored_items)
