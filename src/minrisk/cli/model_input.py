"""A table file as the input of a saved model. The cells are always parsed by a `Schema`."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn.base import BaseEstimator

from minrisk.cli.frame_columns import FrameColumn, find_frame_columns
from minrisk.cli.value_sample import ValueSample
from minrisk.estimators.inspection import unwrap_estimator
from minrisk.estimators.steps import apply_transformers, list_steps
from minrisk.preprocessing.categorical import UNSEEN
from minrisk.preprocessing.errors import MissingColumnsError
from minrisk.preprocessing.numeric import NumberSchema
from minrisk.preprocessing.parsed_table import ParsedTable, RowCounts
from minrisk.preprocessing.parsing import validate_cells
from minrisk.preprocessing.schema import Schema
from minrisk.preprocessing.table_encoder import NUMERIC_KINDS, TableEncoder
from minrisk.report.profiled_columns import read_profiled_columns
from minrisk.runtime.arrays import Array
from minrisk.tables.formats import open_table
from minrisk.tables.options import FileOptions
from minrisk.tables.row_batch import RowBatch, format_row_count
from minrisk.tables.table_file import TableFile

# What a saved estimator's `predict` takes.
type Features = ParsedTable | pd.DataFrame

MAX_SHIFTED_COLUMNS = 5


@dataclass(frozen=True)
class ModelInput(ABC):
    """A table file, and the index in it of each column of a model's schema."""

    file: TableFile
    schema: Schema
    feature_indices: list[int]
    sample: ValueSample = field(default_factory=ValueSample, kw_only=True)

    def parse_features(self, rows: RowBatch) -> ParsedTable:
        """Apply the schema to `rows`."""
        if not self.feature_indices:
            return ParsedTable([], np.empty((0, len(rows))))
        with self.file.locate_cell_errors(rows):
            return self.schema.parse(
                self.file.select_columns(rows, list(dict.fromkeys(self.feature_indices)))
            )

    def count_rows(self, features: ParsedTable) -> RowCounts:
        """Count the rows with unseen categories and missing cells, and sample them for `describe_rows`."""
        self.sample.add_rows(features.values)
        return features.count_rows()

    @abstractmethod
    def select_usable_rows(self, features: ParsedTable, rows: RowBatch) -> tuple[Features, Array | None]:
        """Return the estimator's input, and the mask of the rows in it, or None if it has every row."""

    def describe_rows(self, counts: RowCounts) -> list[str]:
        """Return sentences on the skipped rows, the unseen categories and the missing cells."""
        summary = (
            f"Read {format_row_count(counts.rows)}: {counts.unseen:,} with a category unseen in training, "
            f"{counts.missing:,} with a missing cell."
        )
        if self.file.empty_row_count:
            summary += f" Skipped {format_row_count(self.file.empty_row_count)} with no cells."
        return [
            *self.file.notes,
            *(f"Warning: {each}" for each in self._describe_mismatches(counts)),
            summary,
        ]

    def _describe_mismatches(self, counts: RowCounts) -> list[str]:
        return []


@dataclass(frozen=True)
class EncoderInput(ModelInput):
    """The input of a model that starts with a `TableEncoder`, which stores the schema."""

    encoder: TableEncoder

    @classmethod
    def open(
        cls,
        estimator: BaseEstimator,
        encoder: TableEncoder,
        path: Path,
        options: FileOptions,
        other_names: Sequence[str],
    ) -> Self:
        # The cost of a `MinimumCost` around the encoder may read a column that is not a numeric feature.
        numeric_names = {column.name for column in encoder.schema_.columns if column.kind in NUMERIC_KINDS}
        cost_columns = unwrap_estimator(estimator)[0].policy.costs.columns
        encoder.auxiliary_columns_ += [
            NumberSchema(name) for name in cost_columns if name not in numeric_names
        ]
        file, indices = open_with_schema(encoder.schema_, path, options, other_names)
        return cls(file, encoder.schema_, indices, encoder)

    def select_usable_rows(self, features: ParsedTable, rows: RowBatch) -> tuple[ParsedTable, None]:
        return features, None

    def _describe_mismatches(self, counts: RowCounts) -> list[str]:
        sample = ParsedTable(self.schema.columns, self.sample.get_values())
        return self.encoder.describe_mismatches(counts) + describe_gross_shifts(self.encoder, sample)


@dataclass(frozen=True)
class FrameInput(ModelInput):
    """The input of a model that takes a data frame of numbers, or encodes one with scikit-learn."""

    columns: list[FrameColumn]
    estimator: BaseEstimator

    @classmethod
    def open(
        cls, estimator: BaseEstimator, path: Path, options: FileOptions, other_names: Sequence[str]
    ) -> Self:
        steps = list_steps(estimator)
        names = steps[0].feature_names_in_.tolist()
        cost_columns = unwrap_estimator(estimator)[0].policy.costs.columns
        columns = find_frame_columns(steps[:-1], names, cost_columns)
        schema = Schema([column.schema for column in columns], names, has_names=True)
        file, indices = open_with_schema(schema, path, options, other_names)
        return cls(file, schema, indices, columns, estimator)

    def select_usable_rows(self, features: ParsedTable, rows: RowBatch) -> tuple[pd.DataFrame, None]:
        with self.file.locate_cell_errors(rows):
            for column, index, values in zip(
                self.columns, self.feature_indices, features.values, strict=True
            ):
                if not column.accepts_unseen:
                    expected = "categories that were seen in training"
                    validate_cells(column.schema.name, rows.columns[index], values == UNSEEN, expected)
        if np.isnan(features.values).any():
            self._validate_missing_cells(features, rows)
        return self._build_frame(features), None

    def _describe_mismatches(self, counts: RowCounts) -> list[str]:
        sample = ParsedTable(self.schema.columns, self.sample.get_values())
        return describe_gross_shifts(self.estimator, self._build_frame(sample)) if len(sample) else []

    def _build_frame(self, features: ParsedTable) -> pd.DataFrame:
        cells = {
            column.schema.name: column.restore_cells(values)
            for column, values in zip(self.columns, features.values, strict=True)
        }
        unused = np.full(len(features), np.nan)
        columns = {name: cells.get(name, unused) for name in self.schema.input_names}
        return pd.DataFrame({name: pd.Series(each, dtype=each.dtype) for name, each in columns.items()})

    def _validate_missing_cells(self, features: ParsedTable, rows: RowBatch) -> None:
        """Raise at the first missing cell that no transformer imputes or encodes."""
        is_missing = np.isnan(features.values)
        for index in np.flatnonzero(is_missing.any(axis=1)):
            probe = np.zeros((len(self.columns), 1))
            probe[index] = np.nan
            if not self._can_transform(ParsedTable(features.columns, probe)):
                raise ValueError(
                    f"{self.file.source}: Column {self.columns[index].schema.name!r} is missing in row "
                    f"{rows.row_numbers[is_missing[index].argmax()]}, and the model does not impute it.\n"
                    "Fill those cells, or fit the model with an imputer or a TableEncoder."
                )

    def _can_transform(self, features: ParsedTable) -> bool:
        try:
            matrix = apply_transformers(list_steps(self.estimator)[:-1], self._build_frame(features))
        except ValueError:  # An encoder treats the missing value as an unknown category.
            return False
        return not pd.isna(
            np.asarray(matrix.data if isinstance(matrix, sp.sparray | sp.spmatrix) else matrix)
        ).any()


def describe_gross_shifts(estimator: BaseEstimator, sample: Features) -> list[str]:
    """Return sentences on the columns of `sample` that are far from their training values."""
    columns = read_profiled_columns(estimator, sample) if len(sample) else None
    sentences = [] if columns is None else columns.describe_gross_shifts()
    if len(sentences) > MAX_SHIFTED_COLUMNS:
        sentences[MAX_SHIFTED_COLUMNS:] = [
            f"{len(sentences) - MAX_SHIFTED_COLUMNS:,} more columns have shifted."
        ]
    return sentences


def open_with_schema(
    schema: Schema, path: Path, options: FileOptions, other_names: Sequence[str]
) -> tuple[TableFile, list[int]]:
    """Open a table, and return it with the index of each of the schema's columns."""
    file = open_table(path, [*other_names, *(column.name for column in schema.columns)], options)
    try:
        indices = schema.locate_names(file.names)
    except MissingColumnsError as error:
        raise ValueError(f"{file.source}: {error}") from None
    file.expected_schemas.update(zip(indices, schema.columns, strict=True))
    return file, indices
