"""Detection of stray quotes in delimited text, which make one cell of many rows.

Arrow accepts a quote that is never closed, and text after a closing quote. So when a cell spans lines and
holds a row's worth of delimiters, the file is scanned again with the strict parser of the standard library.
"""

import csv
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import pyarrow.compute as pc

from minrisk.preprocessing.parsing import Column, contains_any, match_pattern
from minrisk.tables.source import Source

MAX_ROW_BYTES = 1 << 20
# Text with this many lines, each of which would complete a row, is not taken for a coincidence.
_MIN_MERGED_LINES = 4
_LINE_END = re.compile(r"\r\n|\r|\n")
_FIX = 'Delete the quote, write it as "" inside a quoted cell, or add --literal-quotes.'


class _RowTooLongError(Exception):
    """A record exceeds `MAX_ROW_BYTES`."""


class _RecordLines:
    """An iterator over lines that counts the lines and characters of the current record."""

    def __init__(self, lines: Iterable[str]) -> None:
        self._lines = iter(lines)
        self.start_record()

    def start_record(self) -> None:
        self.line_count = 0
        self.character_count = 0

    def __iter__(self) -> _RecordLines:
        return self

    def __next__(self) -> str:
        line = next(self._lines)
        self.line_count += 1
        self.character_count += len(line)
        if self.character_count > MAX_ROW_BYTES:
            raise _RowTooLongError
        return line


@contextmanager
def allow_long_fields() -> Iterator[None]:
    """Raise the `csv` module's global limit on the length of a field for the duration of the block."""
    previous_limit = csv.field_size_limit(MAX_ROW_BYTES + 1)
    try:
        yield
    finally:
        csv.field_size_limit(previous_limit)


def may_hold_merged_rows(columns: list[Column], delimiter: str) -> bool:
    """Return whether a cell has a line break and as many delimiters as a row. This is fast if none has."""
    for column in columns:
        if contains_any(column, "\r\n"):
            multiline_cells = column.filter(match_pattern(column, r"[\r\n]"))
            if pc.max(pc.count_substring(multiline_cells, delimiter)).as_py() >= len(columns) - 1:
                return True
    return False


def validate_quotes(
    source: Source, lines: Iterable[str], delimiter: str, first_row_number: int, column_count: int
) -> None:
    """Raise ValueError for the first row of `lines` that is too long, or that a stray quote extends."""
    record_lines = _RecordLines(lines)
    reader = csv.reader(record_lines, delimiter=delimiter, strict=True)
    row_number = first_row_number
    with allow_long_fields():
        while True:
            record_lines.start_record()
            try:
                cells = next(reader)
            except StopIteration:
                return
            except _RowTooLongError:
                raise ValueError(
                    f"Row {row_number} of {source} is longer than {MAX_ROW_BYTES >> 20} MB, "
                    "or opens a quote and never closes it."
                ) from None
            except csv.Error:
                # Within one line, as in `"Big" Joe`, a stray quote loses no row.
                if record_lines.line_count > 1:
                    raise ValueError(
                        f"Row {row_number} of {source} opens a quote and never closes it.\n{_FIX}"
                    ) from None
            else:
                if record_lines.line_count > 1 and _holds_merged_rows(cells, delimiter, column_count):
                    raise ValueError(
                        f"Row {row_number} of {source} opens a quote, such as a ditto mark, that merges "
                        f"it with the next {record_lines.line_count - 1:,} lines.\n{_FIX}"
                    )
            row_number += 1


def _holds_merged_rows(cells: list[str], delimiter: str, column_count: int) -> bool:
    """Return whether a multiline cell would be complete rows if its quotes were ordinary characters."""
    for index, cell in enumerate(cells):
        first_line, *other_lines = _LINE_END.split(cell)
        if not other_lines:
            continue
        *inner_lines, last_line = other_lines
        inner_widths = [line.count(delimiter) + 1 for line in inner_lines if line.strip()]
        first_width = index + first_line.count(delimiter) + 1
        last_width = last_line.count(delimiter) + len(cells) - index
        if not first_width == last_width == column_count:
            continue
        if 2 * inner_widths.count(column_count) < len(inner_widths):
            continue
        opens_alone = not first_line.partition(delimiter)[0].strip()
        closes_alone = not last_line.rpartition(delimiter)[2].strip()
        if column_count == 1:  # Without delimiters, any text has the shape of rows.
            return opens_alone and closes_alone
        if opens_alone or closes_alone or len(inner_widths) + 2 >= _MIN_MERGED_LINES:
            return True
    return False
