"""Detection of the rows that hold totals, subtotals or means of other rows.

A label such as "Total" only makes a row a candidate, since it can also be a company or a grade. The
candidate's numbers are then compared with the sums of their columns.
"""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

import numpy as np

from minrisk.preprocessing.categorical import CategorySchema
from minrisk.preprocessing.kind_inference import infer_decimal
from minrisk.preprocessing.numeric import parse_numbers
from minrisk.preprocessing.parsed_table import ColumnSchema
from minrisk.preprocessing.parsing import (
    Column,
    NotationHints,
    broadcast_to_rows,
    convert_to_floats,
    factorize_text,
    get_text_bytes,
    is_number,
    is_text,
    match_pattern,
    normalize_text,
    split_mixed_column,
)
from minrisk.runtime.arrays import Array, FloatArray
from minrisk.tables.row_batch import RowBatch

FOOTER_ROW_COUNT = 5
# Above the footer, a label is sought in this many leading columns.
_LABEL_COLUMN_COUNT = 3
_MIN_SUMMED_ROWS = 2
# A saved total is often rounded.
_RELATIVE_TOLERANCE = 1e-3

_SUM_LABEL = re.compile(
    r"((grand|sub)[- ]?)?totals?|sum|(gesamt|zwischen)?summe|gesamt(ergebnis)?|insgesamt|total g[eé]n[eé]ral"
    r"|total geral|totale|(eind)?totaal|somme|suma|soma|summa|razem|celkem|toplam|yhteensä|i alt|итого|всего"
    r"|合计|总计|合計|総計|總計|합계|총계"
)
_OTHER_LABEL = re.compile(r".*\b(sub)?totals?\b.*|average|avg|mean|overall|all|count|mittelwert|moyenne")
_WORDS = re.compile(r"\D*[^\W\d]\D*")


@dataclass(frozen=True)
class SummaryRows:
    """The numbers of the rows to skip, and of the footer rows that are labeled as totals but are data."""

    confirmed: list[int] = field(default_factory=list)
    unconfirmed: list[int] = field(default_factory=list)


@dataclass(frozen=True)
class Candidate:
    """A row that resembles a summary. `label` is normalized, and empty if the row has only numbers."""

    index: int
    label: str
    label_column: int
    is_footer: bool
    has_empty_cell: bool

    @property
    def is_final_total(self) -> bool:
        return self.is_footer and _SUM_LABEL.fullmatch(self.label) is not None


@dataclass
class _ColumnSums:
    """The sum and the count of the numbers in each column of some rows."""

    sums: FloatArray
    counts: FloatArray
    row_count: int = 0

    @classmethod
    def create_empty(cls, column_count: int) -> _ColumnSums:
        return cls(np.zeros(column_count), np.zeros(column_count))

    def add_rows(self, values: FloatArray) -> None:
        self.sums += np.nansum(values, axis=0)
        self.counts += np.isfinite(values).sum(axis=0)
        self.row_count += len(values)

    def match_sums(self, row: FloatArray) -> Array:
        return self._match(row, self.sums)

    def match_statistics(self, row: FloatArray) -> Array:
        means = self.sums / np.maximum(self.counts, 1)
        return self.match_sums(row) | self._match(row, means) | (row == self.row_count)

    def _match(self, row: FloatArray, expected: FloatArray) -> Array:
        is_close = np.isclose(row, expected, rtol=_RELATIVE_TOLERANCE, atol=0)
        return is_close & (row != 0) & (self.row_count >= _MIN_SUMMED_ROWS)


def find_candidates(
    rows: RowBatch, is_last: bool, schemas: Mapping[int, ColumnSchema], hints: NotationHints
) -> list[Candidate]:
    """Return the rows of one batch that resemble summaries. This is fast if there is none."""
    footer_start = max(len(rows) - FOOTER_ROW_COUNT, 0) if is_last else len(rows)
    candidates = []
    for index in sorted({*_find_total_labels(rows), *range(footer_start, len(rows))}):
        cells = rows.get_row_text(index)
        label_column = next((column for column, cell in enumerate(cells) if cell), 0)
        label = normalize_text(cells[label_column]).strip(":.*() ")
        if any(_WORDS.fullmatch(cell) and cell != cells[label_column] for cell in cells):
            continue
        if _SUM_LABEL.fullmatch(label) or _OTHER_LABEL.fullmatch(label):
            if not _is_known_category(cells[label_column], schemas.get(label_column)):
                candidates.append(Candidate(index, label, label_column, index >= footer_start, "" in cells))
        elif is_last and index == len(rows) - 1 and _may_hold_sums(rows, cells, hints):
            candidates.append(Candidate(index, "", label_column, True, "" in cells))
    return candidates


def find_summary_rows(
    batches: Iterable[tuple[RowBatch, bool]], schemas: Mapping[int, ColumnSchema], hints: NotationHints
) -> SummaryRows:
    """Verify the candidates of a whole table. `batches` holds each batch and whether it is the last."""
    candidates: dict[int, Candidate] = {}
    is_summary: dict[int, bool] = {}
    leading_rows: dict[int, FloatArray] = {}
    table = group = None
    for rows, is_last in batches:
        values = np.column_stack([_parse_leniently(column, hints) for column in rows.columns])
        table = table or _ColumnSums.create_empty(len(rows.columns))
        group = group or _ColumnSums.create_empty(len(rows.columns))
        start = 0
        for candidate in find_candidates(rows, is_last, schemas, hints):
            table.add_rows(values[start : candidate.index])
            group.add_rows(values[start : candidate.index])
            start = candidate.index + 1
            row_number = int(rows.row_numbers[candidate.index])
            candidates[row_number] = candidate
            is_summary[row_number] = _verify_candidate(candidate, values[candidate.index], table, group)
            if table.row_count == 0:
                leading_rows[row_number] = values[candidate.index]
            group = _ColumnSums.create_empty(len(rows.columns))
        table.add_rows(values[start:])
        group.add_rows(values[start:])
    for row_number, row in leading_rows.items():  # Some exports put the total above the rows.
        is_summary[row_number] = table is not None and _is_majority(table.match_sums(row), row)

    # If one row with a label is data, the label is a category, and its other rows matched by chance.
    categories = {candidate.label for number, candidate in candidates.items() if not is_summary[number]}
    return SummaryRows(
        [number for number, candidate in candidates.items() if candidate.label not in categories],
        [number for number, each in candidates.items() if each.label in categories and each.is_final_total],
    )


def _verify_candidate(candidate: Candidate, row: FloatArray, table: _ColumnSums, group: _ColumnSums) -> bool:
    """Compare `row` with all the data rows above it (`table`), and those since the last candidate."""
    if not candidate.label:
        is_sum = table.match_sums(row)
        min_sum_count = 1 if candidate.has_empty_cell else 2
        return bool(min_sum_count <= is_sum.sum() == np.count_nonzero(np.nan_to_num(row)))
    is_match = table.match_statistics(row) if candidate.is_footer else table.match_sums(row)
    is_match |= group.match_sums(row)
    if group.row_count == 1:  # The subtotal of one row repeats it.
        is_match |= (row == group.sums) & ("total" in candidate.label) & candidate.has_empty_cell
    if candidate.is_final_total and table.row_count >= _MIN_SUMMED_ROWS:
        is_among_numbers = 2 * table.counts[candidate.label_column] > table.row_count
        return bool(is_match.any() or candidate.has_empty_cell or is_among_numbers)
    return _is_majority(is_match, row)


def _is_majority(is_match: Array, row: FloatArray) -> bool:
    return bool(is_match.any() and 2 * is_match.sum() >= np.count_nonzero(np.nan_to_num(row)))


def _is_known_category(cell: str, schema: ColumnSchema | None) -> bool:
    return isinstance(schema, CategorySchema) and normalize_text(cell) in map(
        normalize_text, schema.categories
    )


def _find_total_labels(rows: RowBatch) -> list[int]:
    """Return the indices of the rows with the word "total" in a leading column, and no word after it."""
    has_label = np.zeros(len(rows), dtype=bool)
    for index, column in enumerate(rows.columns):
        text = split_mixed_column(column)[-1]
        if index >= _LABEL_COLUMN_COUNT and not has_label.any():
            break
        if is_text(text) and has_label.any():
            has_label &= ~match_pattern(text, r"^\D*\pL\D*$")
        if is_text(text) and index < _LABEL_COLUMN_COUNT:
            content = bytes(get_text_bytes(text))
            if b"otal" in content or b"OTAL" in content:
                has_label |= match_pattern(text, r"(?i)\b(sub)?totals?\b")
    return np.flatnonzero(has_label).tolist()


def _may_hold_sums(rows: RowBatch, cells: list[str], hints: NotationHints) -> bool:
    """Return whether a leading number of the last row, whose text is `cells`, is as large as a sum."""
    if len(rows) <= FOOTER_ROW_COUNT or any(map(_WORDS.fullmatch, cells)):
        return False
    filled_columns = [column for column, cell in zip(rows.columns, cells, strict=True) if cell]
    for column in filled_columns[:_LABEL_COLUMN_COUNT]:
        values = _parse_leniently(column, hints)
        above = np.nan_to_num(values[:-1])
        if values[-1] > above.max() and values[-1] >= above.sum() * (1 - _RELATIVE_TOLERANCE):
            return True
    return False


def _parse_leniently(column: Column, hints: NotationHints) -> FloatArray:
    """Return the cells as numbers, with NaN for any that is not a finite number."""
    values = np.full(len(column), np.nan)
    for part in split_mixed_column(column):
        if is_number(part):
            values = np.fmax(values, convert_to_floats(part))
        elif is_text(part):
            text, text_indices = factorize_text(part)
            numbers = parse_numbers(text, hints.decimal or infer_decimal(text) or ".")
            values = np.fmax(values, broadcast_to_rows(numbers, text_indices))
    return np.where(np.isfinite(values), values, np.nan)
