"""The writer of xlsx workbooks, through XlsxWriter. Text is always stored as text, never as a formula."""

import datetime
import math
from collections.abc import Iterable, Sequence
from tempfile import TemporaryDirectory
from typing import BinaryIO

import pyarrow as pa
import xlsxwriter

from minrisk.preprocessing.parsing import (
    Column,
    decode_dictionary,
    is_mixed,
    normalize_column,
    split_mixed_column,
)
from minrisk.tables.delimited_writer import format_column

MAX_ROWS = 1_048_576
MAX_COLUMNS = 16_384
MAX_CELL_CHARACTERS = 32_767
# Excel keeps 15 significant digits, and its calendar is wrong before March 1900.
_MAX_EXACT_INTEGER = 10**15 - 1
_MIN_DATE = datetime.date(1900, 3, 1)
_NUMBER_FORMATS = {
    datetime.datetime: "yyyy-mm-dd hh:mm:ss",
    datetime.date: "yyyy-mm-dd",
    datetime.time: "hh:mm:ss",
    datetime.timedelta: "[h]:mm:ss",
}
_FIX = "Write .csv or .parquet instead."


def write_workbook(stream: BinaryIO, header: Sequence[str], batches: Iterable[list[Column]]) -> None:
    """Write one sheet, in constant memory. Raise ValueError for a table that exceeds a limit of xlsx."""
    if len(header) > MAX_COLUMNS:
        raise ValueError(f"A sheet holds {MAX_COLUMNS:,} columns, but the output has {len(header):,}. {_FIX}")
    with TemporaryDirectory(ignore_cleanup_errors=True) as directory:
        book = xlsxwriter.Workbook(stream, {"constant_memory": True, "tmpdir": directory, "use_zip64": True})
        writer = _SheetWriter(book)
        writer.write_rows([header])
        for columns in batches:
            if writer.row_count + len(columns[0]) > MAX_ROWS:
                raise ValueError(f"A sheet holds {MAX_ROWS:,} rows, but the output has more. {_FIX}")
            writer.write_rows(zip(*map(_convert_to_cells, columns), strict=True))
        try:
            book.close()
        except xlsxwriter.exceptions.FileCreateError as error:
            raise error.args[0] from None  # the OSError that it wraps


class _SheetWriter:
    """Appends rows to a sheet. It avoids `Worksheet.write`, which converts text to formulas and links."""

    def __init__(self, book: xlsxwriter.Workbook) -> None:
        self._sheet = book.add_worksheet()
        self._sheet.freeze_panes(1, 0)
        self._formats = {
            kind: book.add_format({"num_format": code}) for kind, code in _NUMBER_FORMATS.items()
        }
        self.row_count = 0

    def write_rows(self, rows: Iterable[Sequence[object]]) -> None:
        for row in rows:
            for column_index, cell in enumerate(row):
                if cell is not None:
                    self._write_cell(column_index, cell)
            self.row_count += 1

    def _write_cell(self, column_index: int, cell: object) -> None:
        if isinstance(cell, str):
            if len(cell) > MAX_CELL_CHARACTERS:
                raise ValueError(
                    f"A cell holds {MAX_CELL_CHARACTERS:,} characters, but row {self.row_count + 1} of the "
                    f"output has one of {len(cell):,}. {_FIX}"
                )
            self._sheet.write_string(self.row_count, column_index, cell)
        elif isinstance(cell, bool):
            self._sheet.write_boolean(self.row_count, column_index, cell)
        elif isinstance(cell, int | float):
            self._sheet.write_number(self.row_count, column_index, cell)
        else:
            self._sheet.write_datetime(self.row_count, column_index, cell, self._formats[type(cell)])


def _convert_to_cells(column: Column) -> list[object]:
    """Return each cell as a Python value if a workbook stores that exactly, and otherwise as text."""
    if is_mixed(column):
        typed, text = map(_convert_to_cells, split_mixed_column(column))
        return [second if first is None else first for first, second in zip(typed, text, strict=True)]
    column = decode_dictionary(normalize_column(column))
    texts = format_column(column)
    dtype = column.type
    if pa.types.is_float32(dtype) or pa.types.is_decimal(dtype):
        column = texts.cast(pa.float64())  # A direct cast would add spurious digits.
    elif pa.types.is_timestamp(dtype) and dtype.tz is None:
        column = column.cast(pa.timestamp("us"), safe=False)
    elif pa.types.is_duration(dtype):
        column = column.cast(pa.duration("us"), safe=False)
    elif pa.types.is_timestamp(dtype) or not pa.types.is_primitive(dtype):
        return texts.to_pylist()
    cells = zip(column.to_pylist(), texts.to_pylist(), strict=True)
    return [value if _is_storable(value) else text for value, text in cells]


def _is_storable(value: object) -> bool:
    match value:
        case int():
            return abs(value) <= _MAX_EXACT_INTEGER
        case float():
            return math.isfinite(value) and not (value.is_integer() and abs(value) > _MAX_EXACT_INTEGER)
        case datetime.date():
            return value.toordinal() >= _MIN_DATE.toordinal()
        case datetime.timedelta():
            return value >= datetime.timedelta(0)
    return isinstance(value, datetime.time)
