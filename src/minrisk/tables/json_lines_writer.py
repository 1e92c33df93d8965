"""The writer of JSON Lines. Arrow has none, and pandas' rounds floats to 15 digits."""

import json
from collections.abc import Iterable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from minrisk.preprocessing.parsing import (
    Column,
    convert_to_floats,
    get_text_bytes,
    is_mixed,
    match_pattern,
    split_mixed_column,
)
from minrisk.tables.delimited_writer import ByteSink, format_column, join_cells

_ENCODER = json.JSONEncoder(ensure_ascii=False)
_ESCAPED_PATTERN = r'["\\\x00-\x1f]'


def write_json_lines(sink: ByteSink, header: Sequence[str], batches: Iterable[list[Column]]) -> None:
    """Write an object for each row. Cells other than finite numbers and booleans are text."""
    if len(set(header)) < len(header):
        raise ValueError("JSON Lines cannot hold two columns of one name. Rename them, or write CSV.")
    prefixes = [f"{', ' if index else '{'}{_ENCODER.encode(name)}: " for index, name in enumerate(header)]
    for columns in batches:
        parts: list[Column | str] = []
        for prefix, column in zip(prefixes, columns, strict=True):
            parts += [prefix, _encode_column(column).fill_null("null")]
        sink.write(get_text_bytes(join_cells([*parts, "}\n"])))


def _encode_column(column: Column) -> Column:
    """Return the JSON text of each cell. A missing cell stays null."""
    if is_mixed(column):
        return pc.coalesce(*map(_encode_column, split_mixed_column(column)))
    if pa.types.is_integer(column.type) or pa.types.is_boolean(column.type):
        return column.cast(pa.large_string())
    text = format_column(column)
    if pa.types.is_floating(column.type):
        # Without a fraction, a reader would take an integral float for an integer.
        numbers = pc.if_else(pc.ascii_is_decimal(pc.ascii_ltrim(text, "-")), join_cells([text, ".0"]), text)
        return pc.if_else(np.isinf(convert_to_floats(column)), _quote_cells(text), numbers)
    needs_escaping = match_pattern(text, _ESCAPED_PATTERN)
    escaped = pa.array(map(_ENCODER.encode, text.filter(needs_escaping).to_pylist()), pa.large_string())
    return pc.replace_with_mask(_quote_cells(text), pa.array(needs_escaping), escaped)


def _quote_cells(text: Column) -> Column:
    return pc.if_else(text.is_null(), text, join_cells(['"', text, '"']))
