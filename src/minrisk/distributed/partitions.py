"""The partitions of X, computed once, with the labels and weights aligned to them by position."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise
from typing import Concatenate, NamedTuple, cast

import dask
import numpy as np
import pandas as pd

from minrisk.distributed.alignment import validate_row_alignment
from minrisk.distributed.cluster import Handle
from minrisk.distributed.collection import (
    PartitionValue,
    is_dask_frame,
    split_collection,
    validate_dask_matrix,
)
from minrisk.distributed.executor import get_current_executor
from minrisk.linalg.validation import is_dask_collection, read_matrix
from minrisk.runtime.arrays import Array, Matrix, VectorLike
from minrisk.solvers.blocks import stack_rows
from minrisk.targets.labels import read_labels
from minrisk.targets.weights import validate_sample_weight

type Column = Array | pd.Series


class Partition(NamedTuple):
    """Consecutive training rows, in memory."""

    X: Matrix
    first_row: int
    y: Column
    sample_weight: Column | None = None
    y_upper: Column | None = None


class Partitions:
    """The nonempty partitions of the Dask collection `X`. The other inputs may be in memory or in Dask."""

    def __init__(
        self, X: object, y: VectorLike, sample_weight: VectorLike | None, y_upper: VectorLike | None
    ) -> None:
        collection = validate_dask_matrix(X)
        optional = {"sample_weight": sample_weight, "y_upper": y_upper}
        columns = {"y": y} | {name: column for name, column in optional.items() if column is not None}
        validate_row_alignment({"X": collection, **columns})
        self.executor = get_current_executor()
        self.feature_names: Array | None = None
        if is_dask_frame(collection):
            example = pd.DataFrame(np.zeros((1, len(collection.columns))), columns=collection.columns)
            self.feature_names = read_matrix(example)[1]

        delayed_matrices = [dask.delayed(_read_partition)(part) for part in split_collection(collection)]
        matrices, *column_parts = self.executor.compute_partitions(
            [delayed_matrices, *map(split_collection, columns.values())]
        )
        boundaries = self._find_boundaries(matrices)
        self.row_count = int(boundaries[-1])
        if not self.row_count:
            raise ValueError("X has no rows.")
        self._matrices = cast(
            list[Handle[Matrix]], [matrices[i] for i in np.flatnonzero(np.diff(boundaries))]
        )
        self._boundaries: list[int] = np.unique(boundaries).tolist()
        self._columns = {
            name: self._realign_parts(name, parts) if parts else self._split_column(name, column)
            for (name, column), parts in zip(columns.items(), column_parts, strict=True)
        }

    def map[**P, R](
        self, function: Callable[Concatenate[Partition, P], R], /, *args: P.args, **kwargs: P.kwargs
    ) -> list[Handle[R]]:
        """Return a handle for `function(partition, *args, **kwargs)` of each partition."""
        task = partial(_apply_to_partition, function, args, kwargs, list(self._columns))
        return self.executor.map(task, self._matrices, self._boundaries[:-1], *self._columns.values())

    def fetch(self) -> Partition:
        """Return all the rows, in this process."""
        columns = {name: _concatenate(self.executor.gather(parts)) for name, parts in self._columns.items()}
        return Partition(stack_rows(self.executor.gather(self._matrices)), 0, **columns)

    def _find_boundaries(self, parts: Sequence[object]) -> Array:
        """Return the first row of each part, followed by the total number of rows."""
        return np.cumsum([0, *self.executor.gather(self.executor.map(_count_rows, parts))])

    def _realign_parts(self, name: str, parts: Sequence[object]) -> list[Handle[Column]]:
        """Repartition the `parts` of a Dask column at the boundaries of X."""
        boundaries = self._find_boundaries(parts)
        self._validate_length(name, boundaries[-1])
        overlapping_parts = []
        slices = []
        for start, stop in pairwise(self._boundaries):
            first_index = int(np.searchsorted(boundaries, start, side="right")) - 1
            overlapping_parts.append(parts[first_index : int(np.searchsorted(boundaries, stop))])
            slices.append(slice(start - boundaries[first_index], stop - boundaries[first_index]))
        return self.executor.map(_slice_parts, overlapping_parts, slices)

    def _split_column(self, name: str, column: VectorLike) -> list[Handle[Column]]:
        """Split a column that is in memory at the boundaries of X."""
        values: Column
        if name == "sample_weight":
            values = validate_sample_weight(column, self.row_count)
        else:
            labels = read_labels(column, name)
            values = labels.distinct[labels.index]
            if labels.declared_order:
                values = pd.Series(pd.Categorical(values, labels.declared_order, ordered=True))
        self._validate_length(name, len(values))
        return [_slice_parts([values], slice(start, stop)) for start, stop in pairwise(self._boundaries)]

    def _validate_length(self, name: str, length: int) -> None:
        if length != self.row_count:
            unit = "weights" if name == "sample_weight" else "labels"
            raise ValueError(f"X has {self.row_count} rows, but {name} has {length} {unit}.")


def compute_together(
    predictions: Array, y: VectorLike, sample_weight: VectorLike | None
) -> tuple[Array, VectorLike, VectorLike | None]:
    """Return the arguments in memory. One graph computes those that are in Dask, so their rows align."""
    inputs = {"X": predictions, "y": y, "sample_weight": sample_weight}
    validate_row_alignment(inputs)
    lazy_parts = {
        name: split_collection(value) for name, value in inputs.items() if is_dask_collection(value)
    }
    computed = {name: _concatenate(parts) for name, parts in dask.compute(lazy_parts)[0].items()}
    return computed.get("X", predictions), computed.get("y", y), computed.get("sample_weight", sample_weight)


def _read_partition(X: PartitionValue) -> Matrix:
    if not X.shape[0]:
        return np.empty((0, 0))
    matrix = read_matrix(X, keep_integers=True)[0]
    return np.ascontiguousarray(matrix) if isinstance(matrix, np.ndarray) else matrix


def _count_rows(part: PartitionValue) -> int:
    return int(part.shape[0])


def _concatenate(parts: Sequence[Column]) -> Column:
    parts = [part for part in parts if len(part)] or parts  # The dtype of an empty part can differ.
    if len(parts) == 1:
        return parts[0]
    return pd.concat(parts) if isinstance(parts[0], pd.Series | pd.DataFrame) else np.concatenate(parts)


def _slice_parts(parts: Sequence[Column], rows: slice) -> Column:
    column = _concatenate(parts)
    return column.iloc[rows] if isinstance(column, pd.Series | pd.DataFrame) else column[rows]


def _apply_to_partition[R](
    function: Callable[..., R],
    args: tuple[object, ...],
    kwargs: dict[str, object],
    column_names: list[str],
    X: Matrix,
    first_row: int,
    *columns: Column,
) -> R:
    return function(Partition(X, first_row, **dict(zip(column_names, columns, strict=True))), *args, **kwargs)
