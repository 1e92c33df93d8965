"""Consecutive rows of a table file, with their row numbers."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from minrisk.preprocessing.errors import format_values
from minrisk.preprocessing.parsing import Column, convert_to_text, is_text, split_mixed_column
from minrisk.runtime.arrays import Array, IndexArray
from minrisk.tables.category_order import concatenate_ordered, is_ordered


@dataclass(frozen=True)
class RowBatch:
    """Rows whose cells are as the file stores them. `row_numbers` are those that a spreadsheet shows."""

    columns: list[Column]
    row_numbers: IndexArray

    @classmethod
    def from_columns(cls, columns: list[Column], first_row_number: int) -> RowBatch:
        """Return rows that are numbered consecutively."""
        return cls(columns, first_row_number + np.arange(len(columns[0])))

    def __len__(self) -> int:
        return len(self.row_numbers)

    def __getitem__(self, rows: slice) -> RowBatch:
        return RowBatch([column[rows] for column in self.columns], self.row_numbers[rows])

    def filter(self, mask: Array) -> RowBatch:
        """Return the rows where `mask` is true."""
        if mask.all():
            return self
        return RowBatch([column.filter(mask) for column in self.columns], self.row_numbers[mask])

    def take(self, indices: Sequence[int]) -> RowBatch:
        """Return the rows at `indices`, which must not be empty."""
        return RowBatch([column.take(indices) for column in self.columns], self.row_numbers[list(indices)])

    def drop_empty_rows(self) -> RowBatch:
        """Return the rows that have a cell other than whitespace."""
        is_filled = np.zeros(len(self), dtype=bool)
        for column in self.columns:
            for part in split_mixed_column(column):
                cells = convert_to_text(part) if is_text(part) else part
                is_filled |= cells.is_valid().to_numpy(zero_copy_only=False)
            if is_filled.all():
                break
        return self.filter(is_filled)

    def get_row_text(self, index: int) -> list[str]:
        """Return the trimmed text of each cell of one row, with "" for an empty cell."""
        cells = (column[index : index + 1] for column in self.columns)
        return [
            ((cell if is_text(cell) else convert_to_text(cell))[0].as_py() or "").strip() for cell in cells
        ]


def concatenate_batches(batches: Sequence[RowBatch]) -> RowBatch:
    """Return one batch of all the rows of `batches`, which must not be empty."""
    columns = [
        concatenate_ordered(chunks) if is_ordered(chunks[0].type) else pa.concat_arrays(chunks)
        for chunks in zip(*(batch.columns for batch in batches), strict=True)
    ]
    return RowBatch(columns, np.concatenate([batch.row_numbers for batch in batches]))


def format_row_count(row_count: int) -> str:
    """Return "1 row" or "1,000 rows"."""
    return "1 row" if row_count == 1 else f"{row_count:,} rows"


def format_row_numbers(row_numbers: Iterable[int]) -> str:
    """Return "row 2" or "rows 2, 3, 5 and 10 more"."""
    numbers = list(map(int, row_numbers))
    return f"{'row' if len(numbers) == 1 else 'rows'} {format_values(numbers, 3)}"
