"""Validation of the partitions, and their reduction to column statistics and label totals."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from minrisk.distributed.partitions import Partition, Partitions
from minrisk.linalg.statistics import ColumnStatistics, compute_column_statistics
from minrisk.linalg.validation import validate_finite
from minrisk.runtime.arrays import Array, Label, VectorLike
from minrisk.runtime.messages import format_values
from minrisk.targets.intervals import IntervalTarget
from minrisk.targets.labels import Labels, make_label_array, read_labels
from minrisk.targets.levels import MAX_LEVELS, Levels, find_levels
from minrisk.targets.target import Target
from minrisk.targets.weights import are_integers, validate_sample_weight


class PartitionSummary(NamedTuple):
    """The first four arrays have one element for each distinct label, or range of labels."""

    y: Array
    y_upper: Array | None
    label_weights: Array
    first_rows: Array  # the index of the first row with each label
    declared_order: tuple[Label, ...]  # by the dtype of y, or empty
    positive_weight_count: int
    has_integer_weights: bool
    statistics: ColumnStatistics | None  # None if all the weights are 0


def summarize_partitions(partitions: Partitions) -> list[PartitionSummary]:
    """Validate every row, and return the summary of each partition. Raise the error of the first bad one."""
    summaries = []
    results: list[PartitionSummary | ValueError]
    results = partitions.executor.gather(partitions.map(_try_summarize, partitions.feature_names))
    for result in results:
        if isinstance(result, ValueError):
            raise result
        summaries.append(result)
    return summaries


def concatenate_labels(
    summaries: Sequence[PartitionSummary], has_order: bool
) -> tuple[VectorLike, VectorLike | None]:
    """Return `y` and `y_upper` of all `summaries`. Without `has_order`, their declared orders must agree."""
    y = make_label_array([label for summary in summaries for label in summary.y], "y")
    upper_labels = [
        label for summary in summaries if summary.y_upper is not None for label in summary.y_upper
    ]
    y_upper = make_label_array(upper_labels, "y_upper") if upper_labels else None
    orders = sorted({summary.declared_order for summary in summaries}, key=repr)
    if len(orders) > 1 and not has_order:
        raise ValueError(
            f"The partitions of y declare different orders, {format_values(orders[0])} and "
            f"{format_values(orders[1])}. List the levels in order=."
        )
    if len(orders) == 1 and orders[0]:
        return pd.Categorical(y, orders[0], ordered=True), y_upper
    return y, y_upper


@dataclass(frozen=True)
class LabelEncoding:
    """The mapping from a partition's labels and sample weights to the codes and weights of a `Block`."""

    levels: Levels
    range_keys: Array  # sorted identifiers of the distinct ranges of ranks
    codes: Array
    weight_factors: Array

    @classmethod
    def from_target(cls, target: Target) -> LabelEncoding:
        """Return the encoding of `target`, whose rows are the label totals of the summaries."""
        upper_ranks = target.upper_ranks if isinstance(target, IntervalTarget) else target.ranks
        keys = target.ranks * len(target.levels) + upper_ranks
        keys, rows, groups = np.unique(keys, return_index=True, return_inverse=True)
        totals = np.bincount(groups, target.sample_weight)
        factors = np.bincount(groups, target.weights) / np.where(totals > 0, totals, 1)
        return cls(target.levels, keys, target.codes[rows], factors)

    def encode(self, partition: Partition) -> tuple[Array, Array]:
        """Return the code and the weight of each row."""
        lower, upper, weights = _read_columns(partition)
        keys = self.levels.encode(lower) * len(self.levels) + self.levels.encode(upper)
        indices = np.searchsorted(self.range_keys, keys)
        return self.codes[indices], weights * self.weight_factors[indices]


def _try_summarize(partition: Partition, feature_names: Array | None) -> PartitionSummary | ValueError:
    """Return an error instead of raising it, so that the workers log no failure."""
    try:
        validate_finite(partition.X, feature_names, partition.first_row)
    except ValueError as error:
        return error
    try:
        return _summarize(partition)
    except ValueError as error:
        if not partition.first_row:
            return error
        return ValueError(f"{error} That is in the partition that starts at row {partition.first_row}.")


def _summarize(partition: Partition) -> PartitionSummary:
    lower, upper, weights = _read_columns(partition)
    if max(len(lower.distinct), len(upper.distinct)) > MAX_LEVELS:
        find_levels([lower, upper])  # This raises the error for too many levels.
    keys = lower.index.astype(np.int64) * len(upper.distinct) + upper.index
    _, rows, groups = np.unique(keys, return_index=True, return_inverse=True)
    return PartitionSummary(
        y=lower.distinct[lower.index[rows]],
        y_upper=None if partition.y_upper is None else upper.distinct[upper.index[rows]],
        label_weights=np.bincount(groups, weights),
        first_rows=partition.first_row + rows,
        declared_order=tuple(lower.declared_order or ()),
        positive_weight_count=int(np.count_nonzero(weights)),
        has_integer_weights=are_integers(weights),
        statistics=compute_column_statistics(partition.X, weights) if weights.any() else None,
    )


def _read_columns(partition: Partition) -> tuple[Labels, Labels, Array]:
    """Return the lower and upper labels, which are the same without `y_upper`, and the sample weights."""
    lower = read_labels(partition.y)
    upper = lower if partition.y_upper is None else read_labels(partition.y_upper, "y_upper")
    if partition.sample_weight is None:
        return lower, upper, np.ones(len(lower.index))
    weights = np.asarray(partition.sample_weight, dtype=np.float64)
    if weights.any():  # All the weights of one partition may be 0.
        validate_sample_weight(weights, len(lower.index))
    return lower, upper, weights
