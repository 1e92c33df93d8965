"""Parsing of the cells of a cost file, whose numbers and expressions use the notation of any other table."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import compress

import numpy as np
import pyarrow as pa

from minrisk.preprocessing.errors import format_values
from minrisk.preprocessing.kind_inference import infer_number_schema
from minrisk.preprocessing.number_notation import PERCENT, count_decimal_evidence, read_number_notation
from minrisk.preprocessing.parsing import (
    Column,
    NotationHints,
    convert_to_floats,
    convert_to_text,
    find_name,
    is_number,
    is_placeholder,
    match_pattern,
    normalize_column,
    split_mixed_column,
)
from minrisk.runtime.arrays import Array
from minrisk.tables.row_batch import RowBatch
from minrisk.tables.table_file import TableFile
from minrisk.targets.cost_expression import LinearForm, parse_cost_expression

# A typed number, the operands and operators of a text, or None for an empty cell.
type _Cell = float | list[str] | None

_OPERATOR_SPELLINGS = str.maketrans(
    "\N{MULTIPLICATION SIGN}\N{MIDDLE DOT}\N{DIVISION SIGN}\N{MINUS SIGN}\N{EN DASH}", "**/--"
)
# A quoted name, or the text between two operators. The sign of an exponent is not an operator.
_OPERAND = re.compile(r"(`[^`]*`|(?:(?<=\d[eE])[-+](?=\d)|[^-+*/()`])+)")
# A bound such as <5 or 90+ is not a cost.
_BOUND_PATTERN = r"[<>≤≥]|\+$"


def parse_cost_cells(
    file: TableFile, rows: RowBatch, indices: Sequence[int], column_names: Sequence[str]
) -> list[list[LinearForm | None]]:
    """Return the cells of each of the columns at `indices`, with None for an empty cell.

    A name in an expression takes the spelling of its match among `column_names`, if it has one.
    """
    columns = [_split_cells(rows.columns[index]) for index in indices]
    numbers = [_find_numbers(cells) for cells in columns]
    hints = replace(file.hints, decimal=file.hints.decimal or _infer_decimal(columns, numbers, file.hints))
    forms = []
    for index, cells, row_by_token in zip(indices, columns, numbers, strict=True):
        name = file.names[index]
        digits = _convert_to_column([token.replace(PERCENT, "") for token in row_by_token])
        with file.locate_cell_errors(RowBatch([], rows.row_numbers[list(row_by_token.values())])):
            values = infer_number_schema(name, digits, hints).parse(digits, file.hints).tolist()
        value_by_token = {
            token: value / 100 if PERCENT in token else value
            for token, value in zip(row_by_token, values, strict=True)
        }
        column_forms = []
        for row_number, cell in zip(rows.row_numbers, cells, strict=True):
            try:
                column_forms.append(_parse_cell(cell, value_by_token, column_names))
            except ValueError as error:
                text = format_values(["".join(cell) if isinstance(cell, list) else cell])
                location = f"{file.source}: in column {name!r}, row {row_number}"
                raise ValueError(f"{location} has {text}, but {error}.") from None
        forms.append(column_forms)
    return forms


def _split_cells(column: Column) -> list[_Cell]:
    cells: list[_Cell] = [None] * len(column)
    for part in split_mixed_column(normalize_column(column)):
        if is_number(part):
            values = convert_to_floats(part)
            for index in np.flatnonzero(~np.isnan(values)):
                cells[index] = float(values[index])
            continue
        texts = convert_to_text(part)
        is_single_number = _is_unitless_number(texts)
        strings = texts.to_pylist()
        for index in np.flatnonzero(texts.is_valid().to_numpy(zero_copy_only=False) & ~is_placeholder(texts)):
            text = strings[index]
            if is_single_number[index]:
                cells[index] = [text]
            else:
                cells[index] = _OPERAND.split(text.removeprefix("=").translate(_OPERATOR_SPELLINGS))
    return cells


def _find_numbers(cells: Sequence[_Cell]) -> dict[str, int]:
    """Return the tokens that are numbers, each with the index of the first cell that has it."""
    index_by_token: dict[str, int] = {}
    for index, cell in enumerate(cells):
        for token in cell if isinstance(cell, list) else ():
            index_by_token.setdefault(token, index)
    mask = _is_unitless_number(_convert_to_column(list(index_by_token)))
    return dict(compress(index_by_token.items(), mask))


def _infer_decimal(
    columns: Sequence[Sequence[_Cell]], numbers: Sequence[Mapping[str, int]], hints: NotationHints
) -> str | None:
    """Return the decimal mark that resolves a number such as 1,234, if the other numbers show only one."""
    tokens = [
        token
        for cells, row_by_token in zip(columns, numbers, strict=True)
        for token, index in row_by_token.items()
        # An expression may be typed with points where a spreadsheet's locale has decimal commas.
        if cells[index] == [token] or "," in token or not hints.is_point_ambiguous
    ]
    text = _convert_to_column(tokens)
    marks = [mark for mark in ".," if count_decimal_evidence(text, mark)]
    return marks[0] if len(marks) == 1 else None


def _parse_cell(
    cell: _Cell, value_by_token: Mapping[str, float], column_names: Sequence[str]
) -> LinearForm | None:
    if not isinstance(cell, list):
        return None if cell is None else {None: cell}
    if len(cell) == 1 and cell[0] in value_by_token:
        return {None: value_by_token[cell[0]]}

    def rewrite_token(token: str) -> str:
        if token in value_by_token:
            return f" {value_by_token[token]!r} "
        match = find_name(token.strip("`"), column_names) if token.strip() else None
        return token if match is None else f"`{column_names[match]}`"

    return parse_cost_expression("".join(map(rewrite_token, cell)))


def _is_unitless_number(text: Column) -> Array:
    """Return a mask of the numbers, amounts of money and percentages. "0.6 Amount" is none of them."""
    readings = read_number_notation(text)
    return readings.is_number & np.isin(readings.units, ["", PERCENT]) & ~match_pattern(text, _BOUND_PATTERN)


def _convert_to_column(tokens: Sequence[str]) -> Column:
    return pa.array([token.strip() for token in tokens], pa.large_string())
