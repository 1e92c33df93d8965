"""The rows of a file that have a label, and their weights."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from minrisk.preprocessing.errors import MAX_SHOWN_CELLS, CellError, format_values
from minrisk.runtime.arrays import FloatArray, Label
from minrisk.tables.labels import NO_MATCH, parse_labels
from minrisk.tables.row_batch import RowBatch, format_row_count, format_row_numbers
from minrisk.tables.table_file import TableFile


@dataclass(frozen=True)
class LabeledRows:
    """The rows that have a label, with those labels. `notes` reports the other rows."""

    rows: RowBatch
    labels: pd.Series
    levels: list[Label]
    notes: list[str]


def select_labeled_rows(
    file: TableFile,
    rows: RowBatch,
    target_index: int,
    levels: Sequence[Label] | None,
    mentioned_labels: Sequence[str] = (),
    alternative_fix: str = "",
) -> LabeledRows:
    """Parse the column at `target_index` as `parse_labels` does, and drop the rows without a label."""
    name = file.names[target_index]
    with file.locate_cell_errors(rows, alternative_fix):
        column = parse_labels(name, rows.columns[target_index], levels, mentioned_labels)
    is_labeled = column.level_indices != NO_MATCH
    notes = []
    if not is_labeled.all():
        row_numbers = rows.row_numbers[~is_labeled]
        note = (
            f"Left out {format_row_count(len(row_numbers))} with no label in {name!r} "
            f"({format_row_numbers(row_numbers)})."
        )
        if column.missing_tokens:
            note += f" {format_values(column.missing_tokens)} counted as no label."
        notes.append(note)
    labels = pd.Series(column.levels, name=name).take(column.level_indices[is_labeled])
    return LabeledRows(rows.filter(is_labeled), labels.reset_index(drop=True), column.levels, notes)


def validate_has_labels(file: TableFile, labeled: LabeledRows) -> None:
    """Raise ValueError unless some row has a label."""
    if len(labeled.rows) == 0:
        raise ValueError(f"No row of {file.source} has a label in column {labeled.labels.name!r}.")


def parse_weights(file: TableFile, rows: RowBatch, index: int, allow_all_zero: bool = False) -> FloatArray:
    """Return the column at `index` as non-negative numbers."""
    (weights,) = file.parse_numbers(rows, [index])
    invalid_indices = np.flatnonzero(~(weights >= 0))
    if len(invalid_indices):
        shown_indices = invalid_indices[:MAX_SHOWN_CELLS]
        cells = ["" if np.isnan(weight) else f"{weight:g}" for weight in weights[shown_indices]]
        error = CellError(file.names[index], "weights of 0 or more", invalid_indices.tolist(), cells)
        raise ValueError(f"{file.source}: {error.describe(rows.row_numbers[shown_indices])}")
    if not (allow_all_zero or weights.any()):
        raise ValueError(f"{file.source}: every weight in column {file.names[index]!r} is 0.")
    return weights
