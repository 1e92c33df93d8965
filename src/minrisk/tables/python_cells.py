"""Conversion to Arrow of cells that each have their own type, as in workbooks and JSON."""

import datetime
import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from types import NoneType

import pyarrow as pa

from minrisk.preprocessing.parsing import Column, convert_to_text, make_mixed_column

# The Python types that share a column, and their Arrow types. If both of a pair occur, the first applies.
_TYPE_GROUPS: list[dict[type, pa.DataType]] = [
    {float: pa.float64(), int: pa.int64()},
    {datetime.datetime: pa.timestamp("us"), datetime.date: pa.date32()},
    {datetime.timedelta: pa.duration("us")},
    {datetime.time: pa.time64("us")},
    {bool: pa.bool_()},
]


@dataclass(frozen=True)
class CellConverter:
    """The Arrow layout of one column. Cells of `python_types` keep their values, and others become text."""

    python_types: frozenset[type]
    arrow_type: pa.DataType
    has_text: bool

    @classmethod
    def from_type_counts(cls, type_counts: Counter[type]) -> CellConverter:
        """Return the converter that keeps the most frequent group of types other than text."""
        group = max(_TYPE_GROUPS, key=lambda group: sum(type_counts[each] for each in group))
        python_types = [each for each in group if type_counts[each]]
        if not python_types:
            return cls(frozenset({str}), pa.large_string(), has_text=True)
        has_text = not set(type_counts) <= {NoneType, *python_types}
        return cls(frozenset(python_types), group[python_types[0]], has_text)

    def convert(self, cells: Sequence[object]) -> Column:
        """Return a typed column, a text column, or a mixed column of both."""
        if str in self.python_types:
            return _convert_text_cells(cells)
        if not self.has_text:
            return self._convert_typed_cells(cells)
        typed_cells = [cell if type(cell) in self.python_types else None for cell in cells]
        other_cells = [None if type(cell) in self.python_types else cell for cell in cells]
        return make_mixed_column(self._convert_typed_cells(typed_cells), _convert_text_cells(other_cells))

    def _convert_typed_cells(self, cells: Sequence[object]) -> Column:
        if len(self.python_types) > 1:
            cells = list(map(_widen_cell, cells))
        return pa.array(cells, self.arrow_type)


def format_cell(cell: object) -> str:
    """Return a cell as text, with "" for an empty one."""
    match cell:
        case None:
            return ""
        case str():
            return cell
        case list() | dict():
            return json.dumps(cell, ensure_ascii=False)
        case float() | datetime.timedelta():
            return convert_to_text(pa.array([cell]))[0].as_py() or ""
    return str(cell)


def _convert_text_cells(cells: Sequence[object]) -> Column:
    texts = [cell if cell is None or type(cell) is str else format_cell(cell) for cell in cells]
    return pa.array(texts, pa.large_string())


def _widen_cell(cell: object) -> object:
    """Return an integer as a float, and a date as its midnight."""
    if isinstance(cell, int):
        return float(cell)
    if type(cell) is datetime.date:
        return datetime.datetime.combine(cell, datetime.time())
    return cell
