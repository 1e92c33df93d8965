"""The schema of a table: which columns are used, and how their cells are parsed.

A schema is inferred once, by `schema_inference`. Parsing a cell then depends on nothing but that cell, the
schema and the hints.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import cast

import numpy as np
import pyarrow as pa

from minrisk.preprocessing.errors import MissingColumnsError
from minrisk.preprocessing.kind_inference import find_common_decimal, infer_decimal, infer_number_schema
from minrisk.preprocessing.number_notation import PERCENT
from minrisk.preprocessing.numeric import NumberSchema, get_text_cells
from minrisk.preprocessing.parsed_table import CellSchema, ColumnSchema, ParsedTable
from minrisk.preprocessing.parsing import (
    NO_HINTS,
    Column,
    NotationHints,
    contains_any,
    find_name,
    normalize_text,
)
from minrisk.preprocessing.raw_table import RawTable
from minrisk.preprocessing.sparse import SparseSchema
from minrisk.preprocessing.text import TextSchema
from minrisk.runtime.arrays import FloatArray, IndexArray

# The index of a column whose key no record has.
ABSENT = -1


@dataclass(frozen=True)
class Schema:
    """The columns of a training table.

    Attributes
    ----------
    columns : list
        The schema of each column in use.
    input_names : list of str
        The names of all the training columns, in order.
    has_names : bool
        False if those names only stand for positions.
    """

    columns: list[ColumnSchema]
    input_names: list[str]
    has_names: bool

    def describe(self) -> list[tuple[str, str, str]]:
        """Return the name, the kind and the notation of each column in use."""
        return [(column.name, column.kind, column.describe()) for column in self.columns]

    def select(self, columns: list[ColumnSchema]) -> Schema:
        """Return the schema that reads only `columns`."""
        return replace(self, columns=columns)

    def locate_names(self, names: Sequence[str], allow_absent: bool = False) -> list[int]:
        """Return the index of each of `columns` among `names`. Raise MissingColumnsError for absent ones."""
        exact_indices = {name: index for index, name in enumerate(names)}
        indices = [exact_indices.get(column.name, ABSENT) for column in self.columns]
        if len(exact_indices) == len(names) and ABSENT not in indices:
            return indices
        indices_by_key = defaultdict(list)
        for index, name in enumerate(names):
            indices_by_key[normalize_text(name)].append(index)
        training_names = set(self.input_names)
        indices = []
        for column in self.columns:
            # If training had the columns "a" and "A", neither may stand in for the other.
            candidates = [
                index
                for index in indices_by_key[normalize_text(column.name)]
                if names[index] == column.name or names[index] not in training_names
            ]
            match = find_name(column.name, [names[index] for index in candidates])
            indices.append(ABSENT if match is None else candidates[match])
        missing = [
            column.name for column, index in zip(self.columns, indices, strict=True) if index == ABSENT
        ]
        if missing and (
            not allow_absent or (len(missing) == len(indices) and training_names.isdisjoint(names))
        ):
            raise MissingColumnsError(missing, list(names))
        return indices

    def locate_columns(self, table: RawTable) -> IndexArray:
        """Return the index in `table` of each of `columns`, by name if both tables have names."""
        if self._matches_by_name(table):
            return np.array(self.locate_names(table.names, allow_absent=table.is_records), np.intp)
        self._validate_width(table)
        return np.array(self.locate_names(self.input_names), np.intp)

    def parse(self, table: RawTable) -> ParsedTable:
        """Parse the columns in use. Raise CellError for an invalid or ambiguous cell."""
        if self.columns and isinstance(first := self.columns[0], SparseSchema):
            self._validate_width(table)
            matrix = table.read_sparse_matrix()
            return ParsedTable(
                self.columns, first.compute_hashes(matrix)[None], {0: first.compute_features(matrix)}
            )
        indices = self.locate_columns(table)
        values = np.empty((len(self.columns), len(table)))
        values[indices == ABSENT] = np.nan
        is_pending = indices != ABSENT

        is_plain = [isinstance(column, NumberSchema) and column.unit != PERCENT for column in self.columns]
        candidates = np.flatnonzero(is_pending & is_plain)
        is_native, numbers = table.read_native_numbers(indices[candidates])
        if not np.isinf(numbers).any():  # Otherwise the column's own parser reports the cell.
            values[candidates[is_native]] = numbers
            is_pending[candidates[is_native]] = False

        cells = {index: table.get_column(indices[index]) for index in np.flatnonzero(is_pending).tolist()}
        number_schemas = self._get_number_schemas(cells, table.hints)
        contradicted_decimals = set()
        for index, column in cells.items():
            if (schema := number_schemas.get(index)) is None:
                values[index] = cast(CellSchema, self.columns[index]).parse(column, table.hints)
            elif (plain_values := schema.parse_plain_text(column, table.hints)) is not None:
                values[index] = plain_values
            else:
                values[index] = schema.parse(column, table.hints)
                if not table.hints.decimal and schema.contradicts_decimal(column):
                    contradicted_decimals.add(schema.decimal or ".")
        # A cell such as 12,5 has one reading. But it suggests another locale, in which 1,234 differs too.
        for index, schema in number_schemas.items():
            if (schema.decimal or ".") in contradicted_decimals:
                schema.validate_unambiguous(cells[index])
        blocks = {
            index: column.compute_features(cells.get(index, pa.nulls(len(table), pa.large_string())))
            for index, column in enumerate(self.columns)
            if isinstance(column, TextSchema)
        }
        return ParsedTable(self.columns, values, blocks)

    def _validate_width(self, table: RawTable) -> None:
        if len(table.names) != len(self.input_names):
            raise ValueError(
                f"X has {len(table.names)} features, but TableEncoder is expecting "
                f"{len(self.input_names)} features as input."
            )

    def _matches_by_name(self, table: RawTable) -> bool:
        if table.is_records or (self.has_names and table.has_names):
            return True
        if not table.has_labels:
            return False
        if self.input_names[0] == "0" and all(name.isdigit() for name in table.names):
            return True
        return set(table.names).issuperset(column.name for column in self.columns)

    def _get_number_schemas(self, cells: dict[int, Column], hints: NotationHints) -> dict[int, NumberSchema]:
        """Return the number schemas among `cells`. Those of version 1 get the decimal mark of the cells."""
        schemas = {index: each for index in cells if isinstance(each := self.columns[index], NumberSchema)}
        unstored = [index for index, schema in schemas.items() if not schema.is_notation_stored]
        texts = [text for index in unstored if (text := get_text_cells(cells[index])) is not None]
        if not (hints.is_point_ambiguous or any(contains_any(text, ",") for text in texts)):
            return schemas  # No cell has two readings.
        decimals = [infer_decimal(cells[index]) for index in unstored]
        default = find_common_decimal(decimals) or (None if hints.delimiter else ".")
        for index, decimal in zip(unstored, decimals, strict=True):
            schemas[index] = replace(schemas[index], decimal=decimal or default)
        return schemas


def read_numbers(name: str, column: Column, hints: NotationHints = NO_HINTS) -> FloatArray:
    """Return one column as float64, with NaN where missing, in the notation that it shows."""
    schema = infer_number_schema(name, column, hints)
    return schema.parse(column, replace(hints, decimal=schema.decimal))
