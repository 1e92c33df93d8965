"""Validation that the rows of several inputs can be matched by position.

Data frames and series that derive from one Dask frame share its tasks, so their rows always match. An array
from `.values` or `.to_dask_array()` holds a separately optimized copy of those tasks. If they shuffle the
rows, each copy yields another order, and the array has no index from which to restore it.
"""

import re
from collections.abc import Mapping, Sequence

import dask
from dask.delayed import Delayed
from dask.tokenize import tokenize
from dask.typing import DaskCollection

from minrisk.distributed.collection import PartitionValue, is_dask_frame, split_collection
from minrisk.linalg.validation import is_dask_collection

# Dask's names for the first tasks of disk, peer-to-peer and task shuffles, and of joins.
_SHUFFLE_TASK = re.compile(r"(shuffle-partition|shuffle-transfer|hash-join-transfer|split-.*(shuffle|join))-")
# Dask's name for the task that converts a partition of a frame to an array, possibly fused with others.
_CONVERSION_TASK = re.compile(r"(.*-)?values-")


def validate_row_alignment(inputs: Mapping[str, object]) -> None:
    """Raise `ValueError` if the row order of one of the named `inputs` may differ from that of the others."""
    origins = {name: _get_frame_origins(value) for name, value in inputs.items() if value is not None}
    if len(set(origins.values())) == 1:
        return
    for name in (name for name, origin in origins.items() if origin):
        parts = split_collection(inputs[name])
        if any(map(_SHUFFLE_TASK.match, _get_task_names(parts[0]))):
            cause = "is shuffled, sorted or merged"
        elif not _is_reproducible(parts):
            cause = "changes each time that it is computed"
        else:
            continue
        raise ValueError(
            f"{name} comes from a Dask DataFrame that {cause}, so its rows may not be aligned with those of "
            f"{' and '.join(other for other in origins if other != name)}. Pass them all as columns of the "
            "DataFrame, without .values or .to_dask_array(), or call df = df.persist() before taking them."
        )


def _get_frame_origins(value: object) -> frozenset[str]:
    """Return identifiers of the data frame computations that `value` depends on."""
    if is_dask_frame(value):
        return frozenset(["frame"])
    if not is_dask_collection(value):
        return frozenset()
    return frozenset(filter(_CONVERSION_TASK.match, _get_task_names(value)))


def _get_task_names(collection: DaskCollection) -> set[str]:
    return {str(key[0] if isinstance(key, tuple) else key) for key in collection.__dask_graph__()}


def _is_reproducible(parts: Sequence[Delayed]) -> bool:
    """Return whether the first partition with several rows has the same content in two computations."""
    hash_partition = dask.delayed(_hash_partition, pure=False)
    for part in parts:
        if digest := hash_partition(part).compute():
            return bool(digest == hash_partition(part).compute())
    return True


def _hash_partition(partition: PartitionValue) -> str | None:
    return tokenize(partition) if partition.shape[0] > 1 else None
