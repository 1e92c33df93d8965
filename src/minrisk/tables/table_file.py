"""`TableFile`: the interface that the readers of all formats share."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

import pyarrow as pa

from minrisk.preprocessing.categorical import CategorySchema
from minrisk.preprocessing.errors import MAX_SHOWN_CELLS, AmbiguousCellError, CellError, format_values
from minrisk.preprocessing.kind_inference import find_common_decimal, infer_decimal
from minrisk.preprocessing.parsed_table import ColumnSchema
from minrisk.preprocessing.parsing import NotationHints, find_name, find_names, normalize_column
from minrisk.preprocessing.raw_table import RawTable
from minrisk.preprocessing.schema import read_numbers
from minrisk.runtime.arrays import FloatArray
from minrisk.tables.category_order import is_ordered
from minrisk.tables.options import FileOptions
from minrisk.tables.row_batch import RowBatch, concatenate_batches
from minrisk.tables.source import Source
from minrisk.targets.errors import RowError

# Bounds the feature matrix of a batch, since a short row can encode to many features.
MAX_BATCH_ROWS = 32_768

_AMBIGUITY_FIXES = {
    "decimal": "Give the file's decimal mark, with --decimal . or --decimal ,",
    "day_first": "Add --day-first or --month-first, or write dates as 2024-01-31.",
    "category": "Give the column to --category, or add --decimal , if it holds numbers.",
}


class TableFile(ABC):
    """An open table: a header, and the data rows below it in batches.

    Attributes
    ----------
    header : list of str
        The column names as the file spells them.
    names : list of str
        The trimmed names. A blank one becomes "column N".
    expected_schemas : dict
        By column index, what a fitted model or an option says that a column holds. Set before reading.
    empty_row_count : int
        The number of empty rows that the last pass skipped.
    notes : list of str
        Sentences on the other rows that the last pass skipped.
    """

    def __init__(self, source: Source, header: Sequence[str], options: FileOptions) -> None:
        if not any(name.strip() for name in header):
            raise ValueError(f"{source} is empty.")
        self.source = source
        self.header = list(header)
        self.names = [name.strip() or f"column {number}" for number, name in enumerate(header, start=1)]
        self.hints = NotationHints(options.decimal, options.day_first)
        self.expected_schemas: dict[int, ColumnSchema] = {}
        self.empty_row_count = 0
        self.notes: list[str] = []

    def find_column(self, name: str) -> int:
        """Return the index of the only column called `name`, ignoring case and extra whitespace."""
        index = find_name(name, self.names)
        if index is None:
            raise self._make_missing_column_error(name)
        return index

    def find_columns(self, name: str) -> list[int]:
        """Return the indices of all the columns called `name`. Raise ValueError if there is none."""
        if not (indices := find_names(name, self.names)):
            raise self._make_missing_column_error(name)
        return indices

    def expect_labels(self, index: int, labels: Iterable[object]) -> None:
        """Record that the column at `index` holds `labels`."""
        self.expected_schemas[index] = CategorySchema(self.names[index], list(map(str, labels)))

    def iter_batches(self) -> Iterator[RowBatch]:
        """Yield the data rows in file order."""
        self.notes = []
        for batch in self._iter_data_batches():
            for start in range(0, len(batch), MAX_BATCH_ROWS):
                yield batch[start : start + MAX_BATCH_ROWS]

    def read_all(self) -> RowBatch:
        """Return all the data rows. Raise ValueError if there is none."""
        return self.concatenate(list(self.iter_batches()))

    def concatenate(self, batches: Sequence[RowBatch]) -> RowBatch:
        """Return some of this file's batches as one. Raise ValueError if there is none."""
        if not batches:
            raise ValueError(f"{self.source} has no rows below its header.")
        return concatenate_batches(batches)

    def select_columns(self, rows: RowBatch, indices: Sequence[int]) -> RawTable:
        """Return the columns at `indices` as a table that an encoder takes."""
        columns = [rows.columns[index] for index in indices]
        return RawTable(pa.table(columns, names=[self.names[index] for index in indices]), self.hints)

    def parse_numbers(self, rows: RowBatch, indices: Sequence[int]) -> list[FloatArray]:
        """Return the columns at `indices` as numbers with one decimal mark, and NaN where missing."""
        columns = {index: normalize_column(rows.columns[index]) for index in indices}
        decimal = self.hints.decimal or find_common_decimal(map(infer_decimal, columns.values()))
        hints = replace(self.hints, decimal=decimal)
        with self.locate_cell_errors(rows):
            return [read_numbers(self.names[index], columns[index], hints) for index in indices]

    @contextmanager
    def locate_cell_errors(self, rows: RowBatch, alternative_fix: str = "") -> Iterator[None]:
        """Restate a `CellError` or `RowError` about `rows` with the file's row numbers and the options."""
        try:
            yield
        except CellError as error:
            description = error.describe(rows.row_numbers[list(error.row_indices[:MAX_SHOWN_CELLS])])
            if isinstance(error, AmbiguousCellError) and error.option is not None:
                fix = _AMBIGUITY_FIXES[error.option]
            elif error.option == "decimal":
                fix = "Correct those cells, or change --decimal."
            elif error.option == "day_first":
                fix = "Correct those cells, or give the file's date order with --day-first or --month-first."
            elif alternative_fix:
                fix = f"Correct or empty those cells, or {alternative_fix}."
            else:
                fix = "Correct or empty those cells."
            raise ValueError(f"{self.source}: {description}\n{fix}") from None
        except RowError as error:
            raise ValueError(f"{self.source}: {error.with_row(int(rows.row_numbers[error.row]))}") from None

    def is_feature_candidate(self, rows: RowBatch, index: int) -> bool:
        """Return False for an artifact of the format, such as the blank column after a final delimiter."""
        return bool(self.header[index].strip()) or rows.columns[index].null_count < len(rows)

    def has_unknown_order(self, rows: RowBatch, index: int) -> bool:
        """Return whether the file declares the column ordered, but does not determine the order."""
        return False

    def get_declared_order(self, rows: RowBatch, index: int) -> list[str] | None:
        """Return the levels of an ordered categorical column, lowest first, or None for other columns."""
        column = rows.columns[index]
        return list(map(str, column.dictionary.to_pylist())) if is_ordered(column.type) else None

    def get_code_order(self, index: int) -> list[str] | None:
        """Return the value labels of a column in the order of their numeric codes, if it has any."""
        return None

    def _iter_data_batches(self) -> Iterator[RowBatch]:
        self.empty_row_count = 0
        for batch in self._iter_stored_batches():
            filled_rows = batch.drop_empty_rows()
            self.empty_row_count += len(batch) - len(filled_rows)
            yield filled_rows

    @abstractmethod
    def _iter_stored_batches(self) -> Iterator[RowBatch]:
        """Yield every row below the header."""

    def _make_missing_column_error(self, name: str) -> ValueError:
        return ValueError(
            f"{self.source} has no column {name!r}. Its columns are {format_values(self.names, 12)}."
        )
