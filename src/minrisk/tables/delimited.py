"""The reader of CSV and TSV files, plain or gzipped, which streams them through Arrow."""

import csv
import io
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.csv

from minrisk.runtime.arrays import IndexArray
from minrisk.tables.header import HEADER_SEARCH_ROWS, HeaderLocator
from minrisk.tables.options import FileOptions
from minrisk.tables.quoting import MAX_ROW_BYTES, allow_long_fields, may_hold_merged_rows, validate_quotes
from minrisk.tables.row_batch import RowBatch
from minrisk.tables.source import Source
from minrisk.tables.spreadsheet import SpreadsheetFile
from minrisk.tables.text_stream import open_text, resolve_encoding

DELIMITERS = ",;\t|"
BLOCK_BYTES = MAX_ROW_BYTES
# Part of a batch's cost is per column, so the short blocks of a wide file are concatenated.
MIN_BATCH_ROWS = 2048
MAX_BATCH_BYTES = 64 << 20


class _Record(NamedTuple):
    cells: list[str]
    end_line_number: int


class DelimitedFile(SpreadsheetFile):
    """A table of text cells. Its delimiter is the one under which `locate_header` finds the best header."""

    def __init__(self, source: Source, locate_header: HeaderLocator, options: FileOptions) -> None:
        self._encoding = resolve_encoding(options.encoding)
        self._has_quotes = not options.literal_quotes
        with open_text(source, self._encoding) as stream:
            head = stream.read(MAX_ROW_BYTES)
        lines = list(islice(io.StringIO(head, newline=""), HEADER_SEARCH_ROWS))
        records = {delimiter: self._split_records(lines, delimiter) for delimiter in DELIMITERS}
        matches = {
            delimiter: locate_header([record.cells for record in records[delimiter]])
            for delimiter in DELIMITERS
        }
        self.delimiter = max(matches, key=matches.__getitem__)
        header_index = matches[self.delimiter].row_index
        header, *body = records[self.delimiter][header_index:] or [_Record([], 0)]
        super().__init__(source, _align_header(header.cells, [record.cells for record in body]), options)
        self.hints = replace(self.hints, delimiter=self.delimiter)
        self._first_row_number = header_index + 2
        # Arrow skips lines, not records, and a column name may hold a line break.
        self._header_line_count = header.end_line_number
        self._has_rows = len(lines) > header.end_line_number
        if self._has_quotes and f'{self.delimiter} "' in "".join(lines):
            self._validate_opening_quotes([header, *body])

    def _split_records(self, lines: list[str], delimiter: str) -> list[_Record]:
        reader = csv.reader(lines, delimiter=delimiter, quotechar='"' if self._has_quotes else None)
        with allow_long_fields():
            return [_Record(cells, reader.line_num) for cells in reader]

    def _validate_opening_quotes(self, records: list[_Record]) -> None:
        for row_number, record in enumerate(records, start=self._first_row_number - 1):
            if any(cell.startswith(' "') for cell in record.cells):
                raise ValueError(
                    f"Row {row_number} of {self.source} has a space before an opening quote, so the quote "
                    "would count as text. Remove the spaces after the delimiters."
                )

    def _iter_stored_batches(self) -> Iterator[RowBatch]:
        if not self._has_rows:
            return
        handler = _InvalidRowHandler(self.delimiter, self._first_row_number - self._header_line_count - 1)
        next_row_number = self._first_row_number
        are_quotes_valid = not self._has_quotes
        try:
            for block in _concatenate_short_blocks(self._open_reader(handler)):
                if not are_quotes_valid and may_hold_merged_rows(block.columns, self.delimiter):
                    self._validate_text()
                    are_quotes_valid = True
                yield RowBatch(block.columns, handler.number_rows(next_row_number, len(block)))
                next_row_number += len(block)
        except (pa.ArrowInvalid, OSError, UnicodeError) as error:
            self._validate_text()  # A stray quote or a wrong encoding is the more useful diagnosis.
            if handler.ragged_row is None:
                raise ValueError(f"Cannot read {self.source}: {error}") from None
            row_number, cell_count = handler.ragged_row
            raise ValueError(
                f"The header of {self.source} has {len(self.header)} cells, but row {row_number} has "
                f"{cell_count}.\nComplete or delete the row, check its quotes, and quote any cell that "
                f"holds {self.delimiter!r}."
            ) from None

    def _open_reader(self, handler: _InvalidRowHandler) -> Iterable[pa.RecordBatch]:
        column_keys = [str(index) for index in range(len(self.header))]
        return pyarrow.csv.open_csv(
            self.source.open_stream(),
            pyarrow.csv.ReadOptions(
                use_threads=False,  # With threads, Arrow does not number an invalid row.
                block_size=BLOCK_BYTES,
                skip_rows=self._header_line_count,
                column_names=column_keys,
                encoding="utf8" if self._encoding == "utf-8" else self._encoding,
            ),
            pyarrow.csv.ParseOptions(
                delimiter=self.delimiter,
                quote_char='"' if self._has_quotes else False,
                newlines_in_values=self._has_quotes,
                ignore_empty_lines=False,
                invalid_row_handler=handler,
            ),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(column_keys, pa.large_string()),
                null_values=[""],
                strings_can_be_null=True,
            ),
        )

    def _validate_text(self) -> None:
        """Decode the whole file, and raise ValueError for a wrong encoding or a stray quote."""
        with open_text(self.source, self._encoding) as stream:
            lines = islice(stream, self._header_line_count, None)
            if self._has_quotes:
                validate_quotes(self.source, lines, self.delimiter, self._first_row_number, len(self.header))
            else:
                deque(lines, maxlen=0)


class _InvalidRowHandler:
    """Arrow's callback for a row of the wrong width. It skips a blank row, and records any other."""

    def __init__(self, delimiter: str, row_number_offset: int) -> None:
        self._delimiter = delimiter
        self._row_number_offset = row_number_offset
        self._skipped_row_numbers: list[int] = []
        self.ragged_row: tuple[int, int] | None = None  # its row number and cell count

    def __call__(self, row: pyarrow.csv.InvalidRow) -> str:
        row_number = row.number + self._row_number_offset
        if row.text.replace(self._delimiter, "").strip():
            self.ragged_row = self.ragged_row or (row_number, row.actual_columns)
            return "error"
        self._skipped_row_numbers.append(row_number)
        return "skip"

    def number_rows(self, first_row_number: int, row_count: int) -> IndexArray:
        """Return the numbers of rows that would start at `first_row_number` if none had been skipped."""
        row_numbers = np.arange(first_row_number, first_row_number + row_count)
        skipped = np.array(self._skipped_row_numbers, dtype=np.int64)
        return row_numbers + np.searchsorted(skipped - np.arange(len(skipped)), row_numbers, side="right")


def _concatenate_short_blocks(blocks: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    pending: list[pa.RecordBatch] = []
    for block in blocks:
        pending.append(block)
        if sum(map(len, pending)) >= MIN_BATCH_ROWS or len(pending) * BLOCK_BYTES >= MAX_BATCH_BYTES:
            yield pending[0] if len(pending) == 1 else pa.concat_batches(pending)
            pending = []
    if pending:
        yield pa.concat_batches(pending)


def _align_header(header: list[str], rows: list[list[str]]) -> list[str]:
    """Return `header` with the width of `rows`, if they differ only by delimiters at the ends of lines."""
    width_counts = Counter(len(row) for row in rows if any(map(str.strip, row)))
    width = width_counts.most_common(1)[0][0] if width_counts else len(header)
    surplus_cells = header[width:] + [cell for row in rows for cell in row[len(header) :]]
    if any(map(str.strip, surplus_cells)):
        return header
    return (header + [""] * width)[:width]
