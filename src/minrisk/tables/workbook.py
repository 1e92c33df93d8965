"""The reader of Excel and OpenDocument workbooks, through calamine."""

import datetime
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import pyarrow as pa
import python_calamine as calamine

from minrisk.preprocessing.errors import format_values
from minrisk.preprocessing.parsing import Column, find_name, is_mixed, split_mixed_column
from minrisk.tables.errors import AmbiguousSheetError
from minrisk.tables.header import HEADER_SEARCH_ROWS, HeaderLocator, HeaderMatch
from minrisk.tables.options import FileOptions
from minrisk.tables.python_cells import CellConverter, format_cell
from minrisk.tables.row_batch import RowBatch
from minrisk.tables.source import Source
from minrisk.tables.spreadsheet import SpreadsheetFile

type _Grid = list[list[object]]

# In a time format such as h:mm, a value of a day or more is read as a date just after Excel's epoch.
_EXCEL_EPOCH = datetime.datetime(1899, 12, 31)
_MAX_CLOCK_DATE = datetime.date(1900, 2, 28)


@dataclass(frozen=True)
class _Sheet:
    """A loaded sheet and its best header. Indices are relative to its first filled row and column."""

    content: calamine.CalamineSheet
    merged_ranges: list[tuple[range, range]]
    header_match: HeaderMatch
    is_visible: bool

    @property
    def relevance(self) -> tuple[int, bool]:
        return self.header_match.matched_name_count, self.is_visible


class Workbook(SpreadsheetFile):
    """The sheet that `options` names, or else the one on which `locate_header` finds the best header."""

    def __init__(self, source: Source, locate_header: HeaderLocator, options: FileOptions) -> None:
        try:
            with calamine.load_workbook(source.path) as book:
                sheet = _select_sheet(book, source, locate_header, options.sheet)
        except (calamine.CalamineError, OSError) as error:
            raise ValueError(f"Cannot read {source} as a workbook: {error}") from None
        header_index = sheet.header_match.row_index
        grid = _read_grid(sheet.content, sheet.merged_ranges)
        # A name that is merged over two rows belongs to the lower, which names the other columns.
        for row_indices, _ in sorted(sheet.merged_ranges, key=lambda merged: merged[0].start):
            if header_index in row_indices:
                header_index = min(row_indices[-1], len(grid) - 1)
        super().__init__(source, list(map(format_cell, grid[header_index])) if grid else [], options)
        _fill_merged_columns(grid, sheet.merged_ranges)
        self._body = grid[header_index + 1 :]
        self._first_row_number = (sheet.content.start or (0, 0))[0] + header_index + 2

    @cached_property
    def _rows(self) -> RowBatch:
        columns = [_convert_column(cells) for cells in zip(*self._body, strict=True)]
        return RowBatch.from_columns(columns, self._first_row_number)

    def _iter_stored_batches(self) -> Iterator[RowBatch]:
        if self._body:
            yield self._rows

    def _iter_data_batches(self) -> Iterator[RowBatch]:
        for batch in super()._iter_data_batches():
            yield RowBatch(list(map(_drop_unused_text, batch.columns)), batch.row_numbers)


def _select_sheet(
    book: calamine.CalamineWorkbook, source: Source, locate_header: HeaderLocator, sheet_name: str | None
) -> _Sheet:
    entries = book.sheets_metadata
    if sheet_name is not None:
        if (index := find_name(sheet_name, book.sheet_names)) is None:
            raise ValueError(
                f"{source} has no sheet {sheet_name!r}. Its sheets are {format_values(book.sheet_names)}."
            )
        entries = [entries[index]]
    has_merged_ranges = source.path.suffix.lower() != ".ods"  # calamine does not read them from ODS.
    relevances = {}
    best = None
    for entry in entries:
        sheet = _load_sheet(book, entry, locate_header, has_merged_ranges)
        relevances[entry.name] = sheet.relevance
        if best is None or (sheet.relevance, sheet.header_match) > (best.relevance, best.header_match):
            best = sheet
    if best is None:
        raise ValueError(f"{source} is empty.")
    tied_names = [name for name, relevance in relevances.items() if relevance == best.relevance]
    if len(tied_names) > 1 and best.header_match.matched_name_count > 0:
        raise AmbiguousSheetError(source, tied_names)
    return best


def _load_sheet(
    book: calamine.CalamineWorkbook,
    entry: calamine.SheetMetadata,
    locate_header: HeaderLocator,
    has_merged_ranges: bool,
) -> _Sheet:
    content = book.get_sheet_by_name(entry.name, load_merged_cells=has_merged_ranges)
    first_row, first_column = content.start or (0, 0)
    merged_ranges = [
        (range(top - first_row, bottom - first_row + 1), range(left - first_column, right - first_column + 1))
        for (top, left), (bottom, right) in (content.merged_cell_ranges if has_merged_ranges else [])
        if top >= first_row and left >= first_column
    ]
    head = [list(map(format_cell, row)) for row in _read_grid(content, merged_ranges, HEADER_SEARCH_ROWS)]
    is_visible = entry.visible == calamine.SheetVisibleEnum.Visible
    return _Sheet(content, merged_ranges, locate_header(head), is_visible)


def _read_grid(
    content: calamine.CalamineSheet, merged_ranges: list[tuple[range, range]], row_count: int | None = None
) -> _Grid:
    """Return the cells by row, with the value of each merged range repeated down its first column."""
    rows = content.to_python(nrows=row_count, preserve_errors=True, empty_as_none=True)
    grid: _Grid = [[cell.value if type(cell) is calamine.CellError else cell for cell in row] for row in rows]
    for row_indices, column_indices in merged_ranges:
        if column_indices.start < content.width:
            for row in grid[row_indices.start + 1 : row_indices.stop]:
                row[column_indices.start] = grid[row_indices.start][column_indices.start]
    return grid


def _fill_merged_columns(grid: _Grid, merged_ranges: list[tuple[range, range]]) -> None:
    """Repeat each merged value across its columns, unless it is alone in its row, as a heading is."""
    for row_indices, column_indices in merged_ranges:
        for row in grid[row_indices.start : row_indices.stop]:
            if len(row) - row.count(None) > 1:
                for index in range(column_indices.start + 1, min(column_indices.stop, len(row))):
                    row[index] = row[column_indices.start]


def _convert_column(cells: Sequence[object]) -> Column:
    type_counts = Counter(map(type, cells))
    clock_count = type_counts[datetime.time] + type_counts[datetime.timedelta]
    date_count = type_counts[datetime.date] + type_counts[datetime.datetime]
    if type_counts[datetime.time] and type_counts[datetime.time] < clock_count + date_count:
        durations = list(map(_convert_to_duration, cells))
        duration_counts = Counter(map(type, durations))
        if duration_counts[datetime.timedelta] == clock_count + date_count:
            cells = durations
            type_counts = duration_counts
    column = CellConverter.from_type_counts(type_counts).convert(cells)
    if pa.types.is_floating(column.type):
        return _cast_if_integral(column)
    return column


def _convert_to_duration(cell: object) -> object:
    """Return a time of day, or a date that stands for an overflowing time, as a duration."""
    if isinstance(cell, datetime.time):
        cell = datetime.datetime.combine(_EXCEL_EPOCH, cell)
    elif type(cell) is datetime.date:
        cell = datetime.datetime.combine(cell, datetime.time())
    if isinstance(cell, datetime.datetime) and cell.date() <= _MAX_CLOCK_DATE:
        return cell - _EXCEL_EPOCH
    return cell


def _cast_if_integral(column: Column) -> Column:
    """Return floats as integers if they all are. A workbook stores even an id as a float."""
    with suppress(pa.ArrowInvalid):
        return column.cast(pa.int64())
    return column


def _drop_unused_text(column: Column) -> Column:
    """Return the typed part of a mixed column whose text was all in skipped rows."""
    if not is_mixed(column):
        return column
    typed, text = split_mixed_column(column)
    if text.null_count < len(text):
        return column
    return _cast_if_integral(typed) if pa.types.is_floating(typed.type) else typed
