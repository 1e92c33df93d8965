"""`SpreadsheetFile`: the base of the formats in which rows that are not data surround the table."""

from collections.abc import Iterator
from functools import cache

import numpy as np

from minrisk.runtime.arrays import Array
from minrisk.tables.metadata_rows import count_metadata_rows, find_repeated_headers
from minrisk.tables.row_batch import RowBatch, concatenate_batches, format_row_numbers
from minrisk.tables.summary_rows import FOOTER_ROW_COUNT, SummaryRows, find_candidates, find_summary_rows
from minrisk.tables.table_file import TableFile


class SpreadsheetFile(TableFile):
    """A table that may have metadata rows below its header, repeated headers, and totals."""

    def iter_unfiltered_batches(self) -> Iterator[RowBatch]:
        """Yield every row that is not empty."""
        return super()._iter_data_batches()

    def _iter_data_batches(self) -> Iterator[RowBatch]:
        # Checking sums takes a second pass, which runs only if some row resembles a total.
        @cache
        def verify_candidates() -> SummaryRows:
            stored_batches = (batch.drop_empty_rows() for batch in self._iter_stored_batches())
            return find_summary_rows(self._iter_body(stored_batches, []), self.expected_schemas, self.hints)

        metadata_row_numbers: list[int] = []
        summary = SummaryRows()
        for batch, is_last in self._iter_body(self.iter_unfiltered_batches(), metadata_row_numbers):
            if find_candidates(batch, is_last, self.expected_schemas, self.hints):
                summary = verify_candidates()
            yield batch.filter(~np.isin(batch.row_numbers, summary.confirmed))

        if metadata_row_numbers:
            self.notes.append(
                f"Skipped {format_row_numbers(metadata_row_numbers)}: column metadata, not data."
            )
        if summary.confirmed:
            self.notes.append(f"Skipped {format_row_numbers(summary.confirmed)}: totals of other rows.")
        if summary.unconfirmed:
            self.notes.append(
                f"Read {format_row_numbers(summary.unconfirmed)} as data: it is labeled as a total, "
                "but its numbers are not the sums of their columns."
            )

    def _iter_body(
        self, batches: Iterator[RowBatch], skipped_row_numbers: list[int]
    ) -> Iterator[tuple[RowBatch, bool]]:
        """Yield each batch without metadata rows, and whether it is the last, with the whole footer."""

        def skip_rows(batch: RowBatch, is_skipped: Array) -> RowBatch:
            skipped_row_numbers.extend(batch.row_numbers[is_skipped].tolist())
            return batch.filter(~is_skipped)

        pending = None
        for batch in filter(len, batches):
            batch = skip_rows(batch, find_repeated_headers(batch, self.header))
            if pending is None:
                metadata_row_count = count_metadata_rows(batch, self.expected_schemas, self.hints)
                pending = skip_rows(batch, np.arange(len(batch)) < metadata_row_count)
            elif len(batch) <= FOOTER_ROW_COUNT:
                pending = concatenate_batches([pending, batch])
            else:
                yield pending, False
                pending = batch
        if pending is not None:
            yield pending, True
