"""The writer of CSV and TSV text. Unlike Arrow's, it quotes only the cells that need it."""

from collections.abc import Buffer, Iterable, Sequence
from typing import Protocol

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from minrisk.preprocessing.number_notation import convert_plain_numbers
from minrisk.preprocessing.parsing import (
    Column,
    contains_any,
    convert_to_floats,
    convert_to_text,
    decode_dictionary,
    get_text_bytes,
    get_text_offsets,
    is_mixed,
    is_number,
    is_text,
    match_pattern,
    normalize_column,
    split_mixed_column,
)

_TEXT = pa.large_string()
# Arrow writes an integral float of this magnitude with an exponent, which would change a code's spelling.
_MIN_EXPONENT_MAGNITUDE = 1e10
_MAY_START_FORMULA = np.isin(np.arange(256), list(b"=+-@ \t\r\n"))
_FORMULA_PATTERN = r"^\s*[-=+@]"
# Dashes, signed numbers and negative durations start like formulas, but compute nothing.
_CONSTANT_PATTERN = (
    r"^\s*([-+]+|[-+][$€£¥₹]?[\d.,'\pZ]+([eE][-+]?\d+)?[%$€£¥₹]?|[-+](?i:inf|infinity)"
    r"|-\d+:\d\d:\d\d(\.\d+)?)\s*$"
)


class ByteSink(Protocol):
    """A binary stream that is only written."""

    def write(self, data: Buffer, /) -> int: ...


def write_delimited(
    sink: ByteSink,
    header: Sequence[str],
    batches: Iterable[list[Column]],
    delimiter: str = ",",
    escape_formulas: bool = True,
) -> int:
    """Write UTF-8 lines, and return the number of escaped cells. The header waits for the first batch.

    With `escape_formulas`, text that a spreadsheet would evaluate gets a leading apostrophe.
    """
    escaped_count = 0

    def format_fields(column: Column) -> Column:
        nonlocal escaped_count
        text = format_column(column)
        if is_number(column):
            return text
        if escape_formulas:
            text, count = _escape_formulas(text)
            escaped_count += count
        return _quote_fields(text, delimiter)

    pending_header = (delimiter.join(format_fields(pa.array(header, _TEXT)).to_pylist()) + "\n").encode()
    for columns in batches:
        fields = list(map(format_fields, columns))
        fields[-1] = join_cells([fields[-1], "\n"])
        sink.write(pending_header)
        sink.write(get_text_bytes(join_cells(fields, delimiter)))
        pending_header = b""
    sink.write(pending_header)
    return escaped_count


def format_column(column: Column) -> Column:
    """Return `large_string` cells that parse back to the same values. Text is not changed."""
    if is_mixed(column):
        return pc.coalesce(*map(format_column, split_mixed_column(column)))
    column = decode_dictionary(normalize_column(column))
    if is_text(column):
        return column
    if pa.types.is_floating(column.type):
        is_plain = np.abs(convert_to_floats(column)) < _MIN_EXPONENT_MAGNITUDE
        if np.count_nonzero(is_plain) == len(column) - column.null_count:
            return column.cast(_TEXT)
    try:
        text = convert_to_text(column)
    except pa.ArrowNotImplementedError, pa.ArrowInvalid:  # Bytes that are not UTF-8.
        return pa.array([None if cell is None else str(cell) for cell in column.to_pylist()], _TEXT)
    if pa.types.is_timestamp(column.type):
        return pc.replace_substring_regex(text, " 00:00:00$", "")
    return text


def _escape_formulas(text: Column) -> tuple[Column, int]:
    """Return `text` with an apostrophe before each formula, and the number of formulas."""
    content = np.frombuffer(get_text_bytes(text), np.uint8)
    if len(content) == 0:
        return text, 0
    offsets = get_text_offsets(text)
    is_formula = _MAY_START_FORMULA[content.take(offsets[:-1] - offsets[0], mode="clip")]
    if not is_formula.any():
        return text, 0
    candidates = text.filter(is_formula)
    if convert_plain_numbers(candidates) is not None:
        return text, 0
    is_constant = match_pattern(candidates, _CONSTANT_PATTERN)
    is_formula[is_formula] = match_pattern(candidates, _FORMULA_PATTERN) & ~is_constant
    return pc.if_else(is_formula, join_cells(["'", text]), text), int(is_formula.sum())


def _quote_fields(text: Column, delimiter: str) -> Column:
    # A semicolon or a tab is quoted too, since a spreadsheet may be set to split at it.
    special_characters = delimiter + '";\t\r\n'
    if not contains_any(text, special_characters):
        return text
    quoted = join_cells(['"', pc.replace_substring(text, '"', '""'), '"'])
    return pc.if_else(match_pattern(text, f"[{special_characters}]"), quoted, text)


def join_cells(parts: Sequence[Column | str], separator: str = "") -> Column:
    """Join `parts` row by row. A missing cell is empty."""
    arguments = [pa.scalar(part, _TEXT) if isinstance(part, str) else part for part in (*parts, separator)]
    return pc.binary_join_element_wise(*arguments, null_handling="replace")
