"""The reader of a cost table, which has a row for each true label and a column for each action."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import pandas as pd

from minrisk.preprocessing.errors import format_values
from minrisk.preprocessing.parsing import convert_to_text, normalize_text
from minrisk.runtime.arrays import Label
from minrisk.tables.cost_cells import parse_cost_cells
from minrisk.tables.cost_header import find_cost_header, resembles_cost
from minrisk.tables.errors import AmbiguousSheetError
from minrisk.tables.formats import open_table
from minrisk.tables.header import get_spelling_key
from minrisk.tables.labels import NO_MATCH, match_labels
from minrisk.tables.options import FileOptions
from minrisk.tables.row_batch import RowBatch
from minrisk.tables.spreadsheet import SpreadsheetFile
from minrisk.tables.table_file import TableFile
from minrisk.targets.cost_text import format_linear_form

_LAYOUT = "A cost file has the predictions or actions in its header, and the true labels in its first column."
_PREDICTION_HEADING = re.compile(r"pred|decision|forecast")
# The headings of columns that are not actions: annotations, and the index that pandas saves.
_ANNOTATION_HEADING = re.compile(r"(?:note|comment|remark|description)s?|unnamed: \d+")


@dataclass(frozen=True)
class CostFileContent:
    """The `cost` parameter of an estimator, and the names of the columns that its expressions read."""

    table: pd.DataFrame
    column_names: list[str]


@dataclass(frozen=True)
class CostFile:
    """An open cost file. `true_labels` holds the cells of the column at `label_index`."""

    file: TableFile
    rows: RowBatch
    label_index: int
    true_labels: list[str]

    @classmethod
    def open(cls, path: Path, labels: Sequence[str], options: FileOptions) -> Self:
        """Find the header and the column of true labels, which has some of the spellings `labels`."""
        try:
            file = open_table(path, labels, replace(options, sheet=None), find_cost_header)
        except AmbiguousSheetError as error:
            raise ValueError(
                f"The costs in {path} could be on {format_values(error.sheet_names)}. "
                "Save the sheet to use as a separate file."
            ) from None
        if sum(bool(name.strip()) for name in file.header) < 2:
            raise _make_missing_header_error(file)
        # A label such as "Total" or "Average" does not mark a summary row here.
        batches = file.iter_unfiltered_batches() if isinstance(file, SpreadsheetFile) else file.iter_batches()
        rows = file.concatenate([batch for batch in batches if len(batch)])
        cells = [[cell or "" for cell in convert_to_text(column).to_pylist()] for column in rows.columns]
        label_index = _find_label_column(file, cells, labels)
        return cls(file, rows, label_index, cells[label_index])

    def read_costs(self, levels: Sequence[Label], column_names: Sequence[str] = ()) -> CostFileContent:
        """Return `cost[true, action]` for `levels`. The file may list them in any order, among others.

        A name in an expression takes the spelling of its match among `column_names`, if it has one.
        """
        rows = self.rows.take(self._locate_levels(self.true_labels, levels, "row"))
        index_by_action = self._locate_actions(rows, levels)
        columns = parse_cost_cells(self.file, rows, list(index_by_action.values()), column_names)
        cells: dict[Label, list[float | str]] = {action: [] for action in index_by_action}
        names: dict[str, None] = {}
        for action, forms in zip(index_by_action, columns, strict=True):
            for level, row_number, form in zip(levels, rows.row_numbers, forms, strict=True):
                if form is None and level != action:
                    choice = f"predicting {action!r}" if action in levels else f"the action {action!r}"
                    raise ValueError(
                        f"Row {row_number} of {self.file.source} gives no cost for {choice} where the true "
                        f"label is {level!r}."
                    )
                form = form or {}
                term_names = [name for name, coefficient in form.items() if name is not None and coefficient]
                names |= dict.fromkeys(term_names)
                cells[action].append(format_linear_form(form) if term_names else form.get(None, 0.0))
        return CostFileContent(pd.DataFrame(cells, index=list(levels)), list(names))

    def _locate_actions(self, rows: RowBatch, levels: Sequence[Label]) -> dict[Label, int]:
        """Return the index of each action's column. If the actions are the levels, they are in that order."""
        file = self.file
        level_indices = match_labels(file.header, levels)
        row_keys = set(map(get_spelling_key, self.true_labels))
        names_every_level = len(set(level_indices) - {NO_MATCH}) == len(levels)
        actions: list[tuple[Label, int]] = []
        for index, heading in enumerate(map(str.strip, file.header)):
            if level_indices[index] != NO_MATCH:
                actions.append((levels[level_indices[index]], index))
            elif not heading:
                cells = convert_to_text(rows.columns[index]).drop_null().to_pylist()
                if index > self.label_index and any(map(resembles_cost, cells)):
                    raise ValueError(f"Column {index + 1} of {file.source} has costs, but no heading.")
            elif not (
                index == self.label_index
                or get_spelling_key(heading) in row_keys  # a class that the data lack
                or _ANNOTATION_HEADING.fullmatch(normalize_text(heading))
                or (names_every_level and normalize_text(heading) == "total")
            ):
                actions.append((heading, index))
        if all(level_indices[index] != NO_MATCH for _, index in actions):
            return dict(zip(levels, self._locate_levels(file.header, levels, "column"), strict=True))
        keys = [get_spelling_key(str(action)) for action, _ in actions]
        if repeated := [
            action for (action, _), key in zip(actions, keys, strict=True) if keys.count(key) > 1
        ]:
            raise ValueError(f"{file.source} has more than one column for {repeated[0]!r}.")
        return dict(actions)

    def _locate_levels(self, headings: Sequence[str], levels: Sequence[Label], axis: str) -> list[int]:
        """Return the index in `headings` of each level. `axis` is "row" or "column"."""
        source = self.file.source
        level_indices = match_labels(headings, levels)
        if missing_levels := [level for index, level in enumerate(levels) if index not in level_indices]:
            raise ValueError(
                f"{source} has no {axis} for {format_values(missing_levels)}: its {axis}s are "
                f"{format_values(headings)}.\n{_LAYOUT}"
            )
        if repeated := [level for index, level in enumerate(levels) if level_indices.count(index) > 1]:
            raise ValueError(f"{source} has more than one {axis} for {format_values(repeated)}.")
        return [level_indices.index(index) for index in range(len(levels))]


def _find_label_column(file: TableFile, cells: Sequence[Sequence[str]], labels: Sequence[str]) -> int:
    """Return the index of the column that has the most `labels`, among those whose heading is not one."""
    label_keys = set(map(get_spelling_key, labels))
    heading_keys = list(map(get_spelling_key, file.header))
    label_counts = {
        index: len(label_keys.intersection(map(get_spelling_key, column)))
        for index, column in enumerate(cells)
        if heading_keys[index] not in label_keys and not resembles_cost(file.header[index])
    }
    label_index = max(label_counts, key=label_counts.__getitem__, default=None)
    if label_index is None or not label_counts[label_index]:
        if resembles_cost(file.header[-1]) or (
            heading_keys[0] in label_keys and heading_keys[1] not in label_keys
        ):
            raise _make_missing_header_error(file)
        raise ValueError(
            f"{file.source} has no column of true labels, which are {format_values(labels)}.\n{_LAYOUT}"
        )
    if _PREDICTION_HEADING.match(normalize_text(file.header[label_index])):
        raise ValueError(
            f"In {file.source}, the column of true labels is named {file.names[label_index]!r}. If the rows "
            "are predictions, transpose the table. If they are true labels, name that column 'true'."
        )
    return label_index


def _make_missing_header_error(file: TableFile) -> ValueError:
    return ValueError(f"{file.source} has no header above its costs.\n{_LAYOUT}")
