"""`minrisk fit` on a large Parquet directory or on a Dask cluster, through `auto.out_of_core`."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from minrisk.auto.classifier import AutoClassifier
from minrisk.auto.out_of_core import Batch, InMemoryFamilyError, fit_out_of_core
from minrisk.cli.training_table import FEATURE_FIX, LABEL_FIX, ColumnRoles, TrainingTable
from minrisk.preprocessing.raw_table import RawTable, TableLike
from minrisk.runtime.arrays import Label
from minrisk.tables.labeled_rows import parse_weights, select_labeled_rows
from minrisk.tables.parquet import ParquetTable
from minrisk.tables.row_batch import format_row_count

WORKER_TIMEOUT_SECONDS = 30


@dataclass(frozen=True)
class ParquetPartitionReader:
    """Reads the labeled rows of one partition, with errors that name the file's rows."""

    partition: ParquetTable
    roles: ColumnRoles
    levels: list[Label]

    def __call__[Converted](self, convert: Callable[[RawTable], Converted]) -> Iterator[Batch[Converted]]:
        file = self.partition
        for batch in file.iter_batches():
            labeled = select_labeled_rows(file, batch, self.roles.target, self.levels, (), LABEL_FIX)
            rows = labeled.rows
            if len(rows) == 0:
                continue
            weights = None
            if self.roles.weight is not None:
                weights = parse_weights(file, rows, self.roles.weight, allow_all_zero=True)
            with file.locate_cell_errors(rows, FEATURE_FIX):
                features = convert(file.select_columns(rows, self.roles.inputs))
            yield Batch(features, labeled.labels.to_numpy(), weights)


def fit_partitions(model: AutoClassifier, table: TrainingTable, on_cluster: bool) -> int:
    """Select `model` on the sample in `table`, fit it to all the labeled rows, and return their number."""
    file = table.file
    assert isinstance(file, ParquetTable)
    labels = table.labeled.labels
    readers = [
        ParquetPartitionReader(each, table.roles, table.labeled.levels) for each in file.split_partitions()
    ]
    sample = Batch[TableLike](table.features, labels, table.sample_weight)
    try:
        row_count = fit_out_of_core(model, sample, readers, on_cluster=on_cluster)
    except InMemoryFamilyError as error:
        raise ValueError(
            f"--model {error.family} needs all the rows in this process's memory.\n"
            "Choose a linear or kernel model, or give the rows as one file, with no --scheduler."
        ) from None
    if unlabeled_count := file.row_count - row_count:
        model.notes_.append(f"Left out {format_row_count(unlabeled_count)} with no label in {labels.name!r}.")
    return row_count


@contextmanager
def connect_to_cluster(address: str) -> Iterator[None]:
    """Compute Dask collections on the cluster at `address` for the duration of the block."""
    import minrisk.distributed  # noqa: F401, I001  Its ImportError says how to install Dask.
    from distributed import Client
    from distributed.exceptions import WorkerStartTimeoutError

    try:
        client = Client(address)
    except (OSError, ValueError) as error:
        raise ConnectionError(f"Cannot reach a Dask scheduler at {address!r}: {error}") from None
    with client:
        try:
            client.wait_for_workers(1, timeout=WORKER_TIMEOUT_SECONDS)
        except WorkerStartTimeoutError:
            raise ConnectionError(
                f"The scheduler at {address} has had no worker for {WORKER_TIMEOUT_SECONDS} s."
            ) from None
        yield
