"""The target, features and blocks of a model whose training rows stay in Dask."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import scipy.sparse as sp

from minrisk.distributed.partitions import Partition, Partitions
from minrisk.distributed.summary import (
    LabelEncoding,
    PartitionSummary,
    concatenate_labels,
    summarize_partitions,
)
from minrisk.kernels.expansion import KernelExpansion
from minrisk.kernels.features import KernelFeatures, export_expansion
from minrisk.kernels.low_rank import (
    DEFAULT_RANK,
    RESIDUAL_TOLERANCE,
    count_candidates,
    select_rank,
    warn_if_inaccurate,
)
from minrisk.kernels.settings import KernelSettings
from minrisk.linalg.design import DenseDesignMatrix, DesignMatrix, make_design_matrix
from minrisk.linalg.features import Features, LinearFeatures
from minrisk.linalg.scaling import select_scaling
from minrisk.linalg.statistics import merge_column_statistics
from minrisk.runtime.arrays import Array, FittedAttributes, Matrix, VectorLike
from minrisk.runtime.context import FitContext
from minrisk.runtime.threads import serial_blas
from minrisk.solvers.blocks import Block, Blocks
from minrisk.targets.errors import RowError
from minrisk.targets.target import Target

MIN_EXAMPLE_ROWS = 32

# A function of `y`, `sample_weight` and `y_upper`.
type TargetReader = Callable[[VectorLike, VectorLike | None, VectorLike | None], Target]


class PartitionedData:
    """Validated partitions. `target` has one row per label and partition, with the total weight."""

    def __init__(
        self, partitions: Partitions, read_target: TargetReader, *, has_order: bool, weight_type: str | None
    ) -> None:
        summaries = summarize_partitions(partitions)
        target = _read_summary_target(summaries, read_target, has_order)
        self.target = replace(target, observation_count=_count_observations(summaries, weight_type))
        self._statistics = merge_column_statistics([part.statistics for part in summaries if part.statistics])
        self._encoding = LabelEncoding.from_target(self.target)
        self._partitions = partitions

    @property
    def feature_count(self) -> int:
        return len(self._statistics.mean)

    def build_linear_features(self, standardize: bool | str, *, free_shift: bool) -> tuple[Features, Blocks]:
        scaling = select_scaling(self._statistics, standardize, free_shift=free_shift)
        blocks = self._make_blocks(scaling.apply)
        return LinearFeatures(scaling, blocks.design), blocks

    def build_kernel_features(
        self, settings: KernelSettings, standardize: bool | str, context: FitContext
    ) -> tuple[Features, Blocks]:
        """Select landmarks from a sample, and compute the low-rank features where each partition is."""
        if settings.kernel == "precomputed":
            raise ValueError('With Dask, kernel="precomputed" must fit in kernel_memory, and takes no rank.')
        row_count = self._partitions.row_count
        rows_per_worker = math.ceil(row_count / self._partitions.executor.worker_count)
        rank = select_rank(rows_per_worker, settings.rank, settings.kernel_memory)
        rank = rank or settings.rank or DEFAULT_RANK
        raw_blocks = self._make_blocks(make_design_matrix)
        with serial_blas:
            feature_map = self._fit_feature_map(
                raw_blocks, settings._replace(rank=rank), standardize, context
            )
        blocks = self._make_blocks(partial(_compute_kernel_design, feature_map))
        captured_trace = blocks.sum(Block.get_column_squares).sum()
        error = float(1 - captured_trace / raw_blocks.sum(_compute_kernel_trace, feature_map))
        if settings.rank is None:
            warn_if_inaccurate(row_count, rank, error)
        error = error if error > 10 * RESIDUAL_TOLERANCE else 0.0
        return _LowRankFeatures(feature_map, blocks.design, error), blocks

    def _fit_feature_map(
        self, raw_blocks: Blocks, settings: KernelSettings, standardize: bool | str, context: FitContext
    ) -> KernelExpansion:
        """Return the expansion whose projections are the features of rank `settings.rank`."""
        assert settings.rank is not None
        sample = raw_blocks.sample(count_candidates(settings.rank), context.seed).merged
        assert sample is not None
        # Repeating the rows of a sample that is no larger than the rank prevents an exact kernel.
        rows = np.arange(max(sample.design.n_rows, settings.rank + 1)) % sample.design.n_rows
        features = KernelFeatures(
            sample.design.take(rows),
            sample.weights[rows],
            settings._replace(kernel_memory=math.inf),
            standardize,
            context.seed,
            context.n_jobs,
            self._statistics,
        )
        expansion = features.make_expansion(np.eye(features.design.n_columns))
        return expansion._replace(support=np.asarray(sample.row_indices)[rows[expansion.support]])

    def _make_blocks(self, make_design: Callable[[Matrix], DesignMatrix]) -> Blocks:
        executor = self._partitions.executor
        handles = self._partitions.map(_make_block, self._encoding, make_design)
        example_count = max(len(self.target.levels), MIN_EXAMPLE_ROWS)
        examples: list[Matrix] = executor.gather(
            executor.map(_take_example_rows, handles[:1], [example_count])
        )
        return executor.make_blocks(handles, make_design_matrix(examples[0]), self._partitions.row_count)


@dataclass(frozen=True, eq=False)
class _LowRankFeatures:
    feature_map: KernelExpansion
    design: DesignMatrix
    error: float

    def export(self, weights: Array) -> tuple[FittedAttributes, Array]:
        expansion = self.feature_map._replace(dual_coef=weights @ self.feature_map.dual_coef)
        return export_expansion(expansion, self.design.n_columns, self.error)


def _read_summary_target(
    summaries: Sequence[PartitionSummary], read_target: TargetReader, has_order: bool
) -> Target:
    y, y_upper = concatenate_labels(summaries, has_order)
    try:
        return read_target(y, np.concatenate([part.label_weights for part in summaries]), y_upper)
    except RowError as error:
        first_rows = np.concatenate([part.first_rows for part in summaries])
        raise error.with_row(int(first_rows[error.row])) from None


def _count_observations(summaries: Sequence[PartitionSummary], weight_type: str | None) -> float:
    """Return `count_observations` of all the rows, which the label totals alone do not determine."""
    has_integer_weights = all(part.has_integer_weights for part in summaries)
    if weight_type == "frequency" or (weight_type is None and has_integer_weights):
        return float(sum(part.label_weights.sum() for part in summaries))
    return float(sum(part.positive_weight_count for part in summaries))


def _make_block(
    partition: Partition, encoding: LabelEncoding, make_design: Callable[[Matrix], DesignMatrix]
) -> Block:
    rows = slice(partition.first_row, partition.first_row + partition.X.shape[0])
    return Block(make_design(partition.X), *encoding.encode(partition), rows)


def _take_example_rows(block: Block, row_count: int) -> Matrix:
    return block.design.take(np.arange(row_count) % block.design.n_rows)


def _compute_kernel_design(feature_map: KernelExpansion, X: Matrix) -> DesignMatrix:
    return DenseDesignMatrix(feature_map.compute_projections(X.astype(np.float64, copy=False)))


def _compute_kernel_trace(block: Block, feature_map: KernelExpansion) -> float:
    X = block.design.take(np.arange(block.design.n_rows))
    kernel, X = feature_map.settings.make_kernel(X, feature_map.parameters, is_sparse=sp.issparse(X))
    return float(block.weights @ kernel.compute_diagonal(X))
