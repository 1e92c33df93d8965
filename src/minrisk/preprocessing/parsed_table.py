"""A table whose cells have been parsed, and the counts of its unseen and missing cells."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from minrisk.preprocessing.categorical import UNSEEN, CategorySchema
from minrisk.preprocessing.clock import DurationSchema
from minrisk.preprocessing.datetime import DateSchema
from minrisk.preprocessing.numeric import NumberSchema
from minrisk.preprocessing.sparse import SparseSchema
from minrisk.preprocessing.text import TextSchema
from minrisk.runtime.arrays import FloatArray, IndexArray, SparseMatrix

type CellSchema = NumberSchema | CategorySchema | DateSchema | DurationSchema | TextSchema
type ColumnSchema = CellSchema | SparseSchema


def _make_zero_counts() -> IndexArray:
    return np.zeros(1, np.int64)  # This broadcasts to any number of columns.


@dataclass(frozen=True)
class RowCounts:
    """The number of rows, and of those with an unseen category or a missing cell. Counts can be added."""

    rows: int = 0
    unseen: int = 0
    missing: int = 0
    unseen_by_column: IndexArray = field(default_factory=_make_zero_counts, compare=False)
    missing_by_column: IndexArray = field(default_factory=_make_zero_counts, compare=False)

    def __add__(self, other: RowCounts) -> RowCounts:
        return RowCounts(
            self.rows + other.rows,
            self.unseen + other.unseen,
            self.missing + other.missing,
            self.unseen_by_column + other.unseen_by_column,
            self.missing_by_column + other.missing_by_column,
        )


@dataclass(frozen=True, eq=False)
class ParsedTable:
    """The cells of a table as numbers.

    `values` has shape (n_columns, n_rows) and follows `columns`. A date is a number of days, a time or
    duration is a number of seconds, a category is its index or `UNSEEN`, and a missing cell is NaN.
    Free text or a sparse matrix has only a hash in `values`. `blocks` maps its index to its features.
    """

    columns: list[ColumnSchema]
    values: FloatArray
    blocks: dict[int, SparseMatrix] = field(default_factory=dict)

    def __len__(self) -> int:
        return self.values.shape[1]

    def take(self, row_indices: IndexArray) -> Self:
        """Return the table of the rows at `row_indices`."""
        blocks = {index: block[row_indices] for index, block in self.blocks.items()}
        return replace(self, values=self.values.take(row_indices, axis=1), blocks=blocks)

    def with_values(self, values: FloatArray) -> Self:
        """Return the table of `values`, each column of which rearranges cells of the same column here."""
        blocks = {}
        for index, block in self.blocks.items():
            order = np.argsort(self.values[index])
            blocks[index] = block[order[np.searchsorted(self.values[index], values[index], sorter=order)]]
        return replace(self, values=values, blocks=blocks)

    def get_numbers(self, name: str) -> FloatArray:
        """Return the values of the column `name`, which a cost expression reads."""
        for column, values in zip(self.columns, self.values, strict=True):
            if column.name == name and isinstance(column, NumberSchema | DateSchema | DurationSchema):
                return values
        raise ValueError(f"{name!r} is not among the numeric columns of the table.")

    def count_rows(self) -> RowCounts:
        """Count the unseen categories and the missing cells."""
        is_category = np.array([column.kind == "category" for column in self.columns])
        is_unseen = (self.values == UNSEEN) & is_category[:, None]
        is_missing = np.isnan(self.values)
        return RowCounts(
            len(self),
            int(is_unseen.any(axis=0).sum()),
            int(is_missing.any(axis=0).sum()),
            is_unseen.sum(axis=1),
            is_missing.sum(axis=1),
        )
