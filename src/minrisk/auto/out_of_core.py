"""`AutoClassifier` on more rows than memory holds: select a model on a sample, and refit it to all."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple, Protocol

import numpy as np
import scipy.sparse as sp

from minrisk.auto.explanation import compute_baseline
from minrisk.auto.final_model import build_classifier, warn_unless_converged
from minrisk.auto.fitting import describe_model, fit_best_model, store_fitted_attributes
from minrisk.auto.parameters import AutoParameters
from minrisk.auto.portfolio import PORTFOLIO, read_family_names
from minrisk.learners.base import Dataset
from minrisk.preprocessing.raw_table import TableLike
from minrisk.preprocessing.table_encoder import TableEncoder
from minrisk.runtime.arrays import Array, FittedAttributes, FloatArray, Matrix, VectorLike
from minrisk.runtime.spill_file import SpillFile
from minrisk.solvers.blocks import stack_rows
from minrisk.targets.labels import read_labels
from minrisk.targets.levels import Levels
from minrisk.targets.training_sketch import sketch_matrix
from minrisk.targets.weights import validate_weight_values
from minrisk.tuning.learner_search import TrialResult

if TYPE_CHECKING:
    from dask.array import Array as DaskArray


class Batch[Features](NamedTuple):
    """Labeled rows."""

    X: Features
    y: VectorLike
    sample_weight: VectorLike | None = None


class PartitionReader(Protocol):
    """Reads one partition of a table, in batches whose raw features it passes through `convert`.

    It is called more than once, and on a cluster it is pickled. A Dask `Delayed` of a reader also serves.
    """

    def __call__[Features](
        self, convert: Callable[[TableLike], Features], /
    ) -> Iterable[Batch[Features]]: ...


class InMemoryFamilyError(ValueError):
    """`models` names a family that cannot be trained out of core."""

    def __init__(self, family: str) -> None:
        super().__init__(family)
        self.family = family

    def __str__(self) -> str:
        return (
            f"The model {self.family!r} needs all the rows in this process's memory. "
            "Choose a linear or kernel model, or load the table first."
        )


class _PartitionSummary(NamedTuple):
    row_count: int
    unseen_categories: list[dict[str, list[str]]]


def fit_out_of_core(
    model: AutoParameters,
    sample: Batch[TableLike],
    partitions: Sequence[PartitionReader],
    *,
    on_cluster: bool = False,
) -> int:
    """Fit the `AutoClassifier` `model` in place, and return the number of rows in the partitions.

    `sample` is a subset of those rows that has every label. The encoded rows are kept in temporary files or,
    with `on_cluster`, on the workers of the current Dask client.
    """
    attributes, row_count = select_and_refit(model, sample, None, partitions, uses_dask=on_cluster)
    store_fitted_attributes(model, attributes)
    return row_count


def validate_out_of_core_families(parameters: AutoParameters) -> None:
    """Raise `InMemoryFamilyError` for a requested family that needs all the rows in memory."""
    for family in read_family_names(parameters.models):
        if not PORTFOLIO[family].capabilities.supports_out_of_core:
            raise InMemoryFamilyError(family)


def select_and_refit(
    parameters: AutoParameters,
    sample: Batch[TableLike],
    sample_groups: VectorLike | None,
    partitions: Sequence[PartitionReader],
    *,
    uses_dask: bool,
) -> tuple[FittedAttributes, int]:
    """Return the fitted attributes of an `AutoClassifier`, and the number of rows in the partitions."""
    validate_out_of_core_families(parameters)
    outcome = fit_best_model(parameters, *sample, sample_groups, is_sample=True)
    problem = outcome.problem
    encode = _encode_with_dask if uses_dask else _encode_to_disk
    encoder, data, row_count = encode(partitions, problem.encoder, problem.target.levels)

    sample_count = len(np.asarray(sample.y))
    assert isinstance(outcome.trial, TrialResult)
    tuned = {name: value for name, value in outcome.trial.hyperparameters.items() if isinstance(value, float)}
    learner = outcome.trial.learner
    tuned_fraction = learner.compute_sampling_fraction(sample_count) * sample_count / row_count
    learner = learner.with_hyperparameters(learner.rescale_hyperparameters(tuned, tuned_fraction))
    learner = replace(learner, max_rows=None)
    context = replace(learner.make_context(), n_jobs=parameters.n_jobs)
    fit = learner.fit(data, context)
    warn_unless_converged(fit)
    model = build_classifier(learner, fit, parameters, problem.target)

    note = (
        f"Compared {', '.join(problem.families)} on {sample_count:,} rows, which also determined the "
        f"schema and the scaling. The selected model was then fitted to all {row_count:,}."
    )
    notes = [*outcome.notes, note]
    # The added categories have changed the codes, so the sample is parsed again.
    parsed = encoder.parse(sample.X)
    ranks = problem.target.levels.encode(read_labels(sample.y))
    weights = None if sample.sample_weight is None else np.asarray(sample.sample_weight, np.float64)
    sketch = replace(sketch_matrix(parsed.values.T, ranks, weights), row_count=row_count)
    attributes = describe_model(encoder, model) | {"notes_": notes, "training_sketch_": sketch}
    attributes["baseline_"] = compute_baseline(
        encoder, parsed, np.ones(len(ranks)) if weights is None else weights
    )
    return outcome.attributes | attributes, row_count


def _summarize_partition(read_partition: PartitionReader, encoder: TableEncoder) -> _PartitionSummary:
    row_count = 0
    unseen_categories = []
    for unseen, y, _ in read_partition(encoder.find_unseen_categories):
        row_count += len(np.asarray(y))
        unseen_categories.append(unseen)
    return _PartitionSummary(row_count, unseen_categories)


def _add_unseen_categories(encoder: TableEncoder, summaries: Iterable[_PartitionSummary]) -> TableEncoder:
    return encoder.with_categories(unseen for summary in summaries for unseen in summary.unseen_categories)


def _encode_batches(
    read_partition: PartitionReader, encoder: TableEncoder, levels: Levels
) -> Iterable[tuple[Matrix, Array, FloatArray]]:
    """Yield the features, ranks and weights of each batch."""
    for X, y, sample_weight in read_partition(lambda table: encoder.encode(encoder.parse(table))):
        ranks = levels.encode(read_labels(y)).astype(np.int16)
        weights = np.ones(len(ranks)) if sample_weight is None else np.asarray(sample_weight, np.float64)
        validate_weight_values(weights)
        yield X, ranks, weights


def _encode_to_disk(
    partitions: Sequence[PartitionReader], encoder: TableEncoder, levels: Levels
) -> tuple[TableEncoder, Dataset, int]:
    """Write the features to temporary files, and map them back as one matrix."""
    if "category" in encoder.kinds_.values():
        encoder = _add_unseen_categories(
            encoder, [_summarize_partition(each, encoder) for each in partitions]
        )
    ranks = []
    weights = []
    row_lengths = []
    with SpillFile() as value_file, SpillFile() as index_file:
        for read_partition in partitions:
            for X, batch_ranks, batch_weights in _encode_batches(read_partition, encoder, levels):
                ranks.append(batch_ranks)
                weights.append(batch_weights)
                if isinstance(X, np.ndarray):
                    value_file.add(X)
                else:
                    value_file.add(X.data)
                    index_file.add(X.indices.astype(np.int64))
                    row_lengths.append(np.diff(X.indptr))
        shape = (sum(map(len, ranks)), len(encoder.sources_))
        values = value_file.contents.view(np.float64)
        if row_lengths:
            indptr = np.concatenate([[0], *row_lengths]).cumsum(dtype=np.int64)
            matrix = sp.csr_array((values, index_file.contents.view(np.int64), indptr), shape)
        else:
            matrix = values.reshape(shape)
    return encoder, Dataset(matrix, levels.order[np.concatenate(ranks)], np.concatenate(weights)), shape[0]


def _encode_with_dask(
    partitions: Sequence[PartitionReader], encoder: TableEncoder, levels: Levels
) -> tuple[TableEncoder, Dataset, int]:
    """Return lazy arrays, in which each partition is read and encoded where Dask runs it."""
    import dask
    import dask.array as da

    readers = [dask.delayed(reader, traverse=False) for reader in partitions]
    shared_encoder = dask.delayed(encoder, traverse=False)
    summaries = dask.compute(*(dask.delayed(_summarize_partition)(each, shared_encoder) for each in readers))
    encoder = _add_unseen_categories(encoder, summaries)
    arguments = dask.delayed(encoder, traverse=False), dask.delayed(levels, traverse=False)
    parts = [
        (dask.delayed(_encode_partition)(reader, *arguments), summary.row_count)
        for reader, summary in zip(readers, summaries, strict=True)
        if summary.row_count
    ]

    def concatenate_field(index: int, dtype: np.dtype, *trailing_shape: int) -> DaskArray:
        return da.concatenate(
            [da.from_delayed(part[index], (size, *trailing_shape), dtype) for part, size in parts]
        )

    rows = Dataset(
        concatenate_field(0, np.dtype(np.float64), len(encoder.sources_)),
        concatenate_field(1, levels.order.dtype),
        concatenate_field(2, np.dtype(np.float64)),
    )
    return encoder, rows, sum(summary.row_count for summary in summaries)


def _encode_partition(
    read_partition: PartitionReader, encoder: TableEncoder, levels: Levels
) -> Batch[Matrix]:
    matrices, ranks, weights = zip(*_encode_batches(read_partition, encoder, levels), strict=True)
    return Batch(stack_rows(matrices), levels.order[np.concatenate(ranks)], np.concatenate(weights))
