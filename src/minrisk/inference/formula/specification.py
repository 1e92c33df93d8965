"""What a fitted formula model knows of its columns, and the design that it builds from new rows."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from minrisk.inference.design import Column, Design
from minrisk.inference.formula.columns import encode_levels, get_column
from minrisk.inference.formula.terms import Factor, Term, build_matrix
from minrisk.runtime.arrays import Array, Label
from minrisk.runtime.messages import format_values


@dataclass(frozen=True, eq=False)
class Variable:
    """A column that the terms or offsets read."""

    name: str
    is_numeric: bool
    levels: list[Label] | None  # of a categorical or 0/1 column, with the reference level first
    spread: float  # the standard deviation of a numeric column in training


@dataclass(frozen=True, eq=False)
class Grouping:
    """The groups of one random intercept."""

    columns: list[str]
    levels: list[list[Label]]  # of each column
    groups: Array  # (n_columns, n_groups) indices into `levels`

    @property
    def name(self) -> str:
        return ":".join(self.columns)

    def get_labels(self) -> pd.Index:
        index = pd.MultiIndex(self.levels, self.groups, names=self.columns)
        return index if len(self.columns) > 1 else index.get_level_values(0)

    def encode(self, columns: Mapping[str, pd.Series]) -> Array:
        """Return each row's group index, or -1 for a new or missing group."""
        codes = []
        for name, levels in zip(self.columns, self.levels, strict=True):
            present = columns[name].dropna()
            if len(present) and isinstance(present.iloc[0], str) != isinstance(levels[0], str):
                raise ValueError(
                    f"The column {name!r} holds {format_values(present, 1)}, but its groups in training had "
                    f"another type: {format_values(levels, 3)}."
                )
            codes.append(encode_levels(columns[name], levels))
        return pd.MultiIndex.from_arrays(self.groups).get_indexer(pd.MultiIndex.from_arrays(codes))


@dataclass(frozen=True, eq=False)
class Specification:
    """The terms of a model as data: it holds no code unless an expression is not declarative."""

    response: str
    variables: list[Variable]
    factors: list[Factor]
    offsets: list[Factor]
    location: list[Term]
    nominal: list[Term]
    scale: list[Term]
    groupings: list[Grouping]

    @property
    def columns(self) -> list[str]:
        """The columns that a prediction reads."""
        names = [variable.name for variable in self.variables]
        names += [name for grouping in self.groupings for name in grouping.columns]
        return list(dict.fromkeys(names))

    def list_design_columns(self) -> list[Column]:
        parts = {"location": self.location, "nominal": self.nominal, "scale": self.scale}
        return [
            Column(part, term.name, name)
            for part, terms in parts.items()
            for term in terms
            for name in term.columns
        ]

    def select_columns(self, frame: pd.DataFrame) -> dict[str, pd.Series]:
        return {name: get_column(frame, name, "The model") for name in self.columns}

    def select_variables(self, frame: pd.DataFrame) -> dict[str, pd.Series]:
        """As `select_columns`, without those that only identify groups."""
        return {variable.name: get_column(frame, variable.name, "The model") for variable in self.variables}

    def encode_variables(self, columns: Mapping[str, pd.Series]) -> tuple[Array, dict[int, list[str]]]:
        """Return the variables as numbers, (n_variables, n_rows), and the levels of each categorical one."""
        row_count = max(map(len, columns.values()), default=0)
        values = np.empty((len(self.variables), row_count))
        levels = {}
        for index, variable in enumerate(self.variables):
            if variable.is_numeric:
                values[index] = columns[variable.name].to_numpy(np.float64, na_value=np.nan)
            else:
                values[index] = encode_levels(columns[variable.name], variable.levels or [])
                levels[index] = list(map(str, variable.levels or []))
        return values, levels

    def validate_columns(self, columns: Mapping[str, pd.Series]) -> dict[str, pd.Series]:
        """Return `columns` with numeric types where the model needs them. A missing value raises."""
        validated = dict(columns)
        for variable in self.variables:
            column = columns[variable.name]
            if column.hasnans:
                raise ValueError(
                    f"The column {variable.name!r} has no value in the rows "
                    f"{format_values(column.index[column.isna()], 5)}. Drop or fill those rows."
                )
            if variable.is_numeric and not pd.api.types.is_numeric_dtype(column):
                numbers = pd.to_numeric(column.astype(object), errors="coerce")
                if numbers.hasnans:
                    raise ValueError(
                        f"The column {variable.name!r} was numeric in training, but holds "
                        f"{format_values(column[numbers.isna()].unique(), 5)}."
                    )
                validated[variable.name] = numbers
        return validated

    def build_design(self, columns: Mapping[str, pd.Series], row_labels: pd.Index) -> Design:
        """Return the design of validated columns."""
        encoded_factors = {
            factor.name: factor.encode(factor.evaluate(columns), row_labels) for factor in self.factors
        }
        groups = [grouping.encode(columns) for grouping in self.groupings]
        return self.assemble_design(encoded_factors, groups, columns, row_labels)

    def assemble_design(
        self,
        encoded_factors: Mapping[str, Array],
        groups: list[Array],
        columns: Mapping[str, pd.Series],
        row_labels: pd.Index,
    ) -> Design:
        """Return the design of rows whose factors and groups are encoded already."""
        offset = np.zeros(len(row_labels))
        for factor in self.offsets:
            offset += factor.encode(factor.evaluate(columns), row_labels).sum(axis=0)
        location, nominal, scale = (
            build_matrix(terms, encoded_factors, len(row_labels))
            for terms in (self.location, self.nominal, self.scale)
        )
        return Design(location, nominal, scale, offset, groups)
