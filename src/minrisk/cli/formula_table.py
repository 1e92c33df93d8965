"""Conversion of a table file's cells to the data frame that a formula model reads."""

from collections.abc import Container, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from minrisk.cli.model_input import ModelInput, describe_gross_shifts, open_with_schema
from minrisk.estimators.formula_inference import FormulaModel
from minrisk.preprocessing.categorical import UNSEEN, CategorySchema
from minrisk.preprocessing.errors import format_values
from minrisk.preprocessing.kind_inference import infer_kind
from minrisk.preprocessing.numeric import NumberSchema
from minrisk.preprocessing.parsed_table import ColumnSchema, ParsedTable, RowCounts
from minrisk.preprocessing.raw_table import MAX_EXACT_INTEGER
from minrisk.preprocessing.schema import Schema
from minrisk.preprocessing.schema_inference import infer_columns
from minrisk.runtime.arrays import Array, FloatArray, Label
from minrisk.tables.labels import convert_to_levels
from minrisk.tables.options import FileOptions
from minrisk.tables.row_batch import RowBatch, format_row_count
from minrisk.tables.table_file import TableFile


class TrainingFrame(NamedTuple):
    """Parsed columns, indexed by the file's row numbers."""

    frame: pd.DataFrame
    number_schemas: list[NumberSchema]
    notes: list[str]


def read_training_frame(
    file: TableFile, rows: RowBatch, names: Sequence[str], category_indices: Container[int]
) -> TrainingFrame:
    """Parse the columns `names`. Their kinds are stated, so that none is left out for looking like an id."""
    index_by_name = {name: file.find_column(name) for name in names}
    indices = list(dict.fromkeys(index_by_name.values()))
    kinds: dict[Label, str] = {
        file.names[index]: "category"
        if index in category_indices
        else infer_kind(rows.columns[index], file.hints)
        for index in indices
    }
    with file.locate_cell_errors(rows, "give the column to --category"):
        inferred = (
            infer_columns(file.select_columns(rows, indices), kinds, np.ones(len(rows))) if names else []
        )
    result = TrainingFrame(
        pd.DataFrame(index=rows.row_numbers), [], [note for column in inferred for note in column.notes]
    )
    for name, index in index_by_name.items():
        column = inferred[indices.index(index)]
        if isinstance(column.schema, NumberSchema):
            result.frame[name] = _convert_numbers(column.values)
            result.number_schemas.append(replace(column.schema, name=name))
        elif isinstance(column.schema, CategorySchema):
            result.frame[name] = _convert_training_categories(column.schema, column.values)
        else:
            reason = column.exclusion_reason or "it holds dates or times, not numbers or categories"
            raise ValueError(f"The formula cannot use the column {name!r}: {reason}.")
    return result


@dataclass(frozen=True)
class FormulaInput(ModelInput):
    """A table file, and the columns that a fitted formula model reads from it."""

    levels: dict[str, list[Label]]  # of the categorical columns
    is_required: Array  # False for a column that only identifies groups, which may be new
    model: FormulaModel

    @classmethod
    def open(
        cls,
        model: FormulaModel,
        cost_columns: Sequence[str],
        path: Path,
        options: FileOptions,
        other_names: Sequence[str],
    ) -> Self:
        specification = model.specification_
        required = [*(variable.name for variable in specification.variables), *cost_columns]
        levels = {
            name: column_levels
            for grouping in specification.groupings
            for name, column_levels in zip(grouping.columns, grouping.levels, strict=True)
            if name not in required
        }
        levels |= {
            variable.name: variable.levels or []
            for variable in specification.variables
            if not variable.is_numeric or (variable.levels and isinstance(variable.levels[0], bool))
        }
        number_schemas = {schema.name: schema for schema in vars(model).get("number_schemas_", [])}
        names = list(dict.fromkeys([*specification.columns, *cost_columns]))
        columns: list[ColumnSchema] = [
            CategorySchema(name, list(map(str, levels[name])))
            if name in levels
            else number_schemas.get(name, NumberSchema(name))
            for name in names
        ]
        schema = Schema(columns, names, has_names=True)
        file, indices = open_with_schema(schema, path, options, other_names)
        return cls(file, schema, indices, levels, np.isin(names, required), model)

    def count_rows(self, features: ParsedTable) -> RowCounts:
        """Count, as `missing`, the rows that get no prediction, and as `unseen` those with a new group."""
        self.sample.add_rows(features.values)
        is_unknown = self._find_unknown_cells(features)
        is_usable = ~is_unknown[self.is_required].any(axis=0)
        has_new_group = is_unknown.any(axis=0) & is_usable
        unusable_count = int(np.count_nonzero(~is_usable))
        by_column = is_unknown.sum(axis=1) * self.is_required
        return RowCounts(len(features), int(has_new_group.sum()), unusable_count, missing_by_column=by_column)

    def select_usable_rows(self, features: ParsedTable, rows: RowBatch) -> tuple[pd.DataFrame, Array]:
        """Return the rows that have a known value in every required column, and their mask."""
        return self._build_frame(features, rows.row_numbers)

    def _build_frame(self, features: ParsedTable, row_numbers: Array) -> tuple[pd.DataFrame, Array]:
        is_usable = ~self._find_unknown_cells(features)[self.is_required].any(axis=0)
        columns = {
            name: _convert_codes(values, self.levels[name]) if name in self.levels else values
            for name, values in zip(self.schema.input_names, features.values[:, is_usable], strict=True)
        }
        return pd.DataFrame(columns, row_numbers[is_usable]), is_usable

    def describe_rows(self, counts: RowCounts) -> list[str]:
        notes = [*self.file.notes, f"Read {format_row_count(counts.rows)}."]
        if counts.unseen:
            notes.append(
                f"For {format_row_count(counts.unseen)} of a new or missing group, groups are averaged."
            )
        if counts.missing:
            names = [self.schema.input_names[index] for index in np.flatnonzero(counts.missing_by_column)]
            notes.append(
                f"Warning: there is no prediction for {format_row_count(counts.missing)} with a missing "
                f"cell or a category unseen in training, in {format_values(names)}."
            )
        if len(sample := ParsedTable(self.schema.columns, self.sample.get_values())):
            frame, _ = self._build_frame(sample, np.arange(len(sample)))
            notes += [f"Warning: {sentence}" for sentence in describe_gross_shifts(self.model, frame)]
        return notes

    def _find_unknown_cells(self, features: ParsedTable) -> Array:
        is_category = np.isin(self.schema.input_names, list(self.levels))
        return np.isnan(features.values) | ((features.values == UNSEEN) & is_category[:, None])


def _convert_numbers(values: FloatArray) -> FloatArray | pd.arrays.IntegerArray:
    """Return integers as integers, so that `C(code)` names its levels as the file does."""
    present = values[~np.isnan(values)]
    are_integers = (present % 1 == 0).all() and np.abs(present).max() < MAX_EXACT_INTEGER
    return pd.array(values, dtype="Int64") if are_integers else values


def _convert_codes(codes: FloatArray, levels: Sequence[Label]) -> pd.Categorical:
    """Return the categories of `CategorySchema.parse`, with an unseen one as missing."""
    return pd.Categorical.from_codes(np.nan_to_num(codes, nan=UNSEEN).astype(np.intp), levels)


def _convert_training_categories(schema: CategorySchema, codes: FloatArray) -> pd.Categorical:
    """Return codes that are plain numbers as numbers, so that the lowest is the reference level."""
    numbers = convert_to_levels(schema.categories)
    if schema.ordered or isinstance(numbers[0], str) or list(map(str, numbers)) != schema.categories:
        return _convert_codes(codes, schema.categories)
    column = _convert_codes(codes, numbers)
    return column.reorder_categories(column.categories.sort_values())
