"""Reading of the columns that a cost expression names."""

from collections.abc import Sequence
from difflib import get_close_matches
from typing import Protocol, runtime_checkable

import narwhals as nw
import numpy as np

from minrisk.runtime.arrays import Array, Label, MatrixLike
from minrisk.runtime.messages import format_values
from minrisk.targets.errors import RowError


@runtime_checkable
class ParsedColumns(Protocol):
    """A table that a schema has parsed."""

    def get_numbers(self, name: str) -> Array: ...


def read_cost_columns(X: MatrixLike, names: Sequence[str]) -> Array:
    """Return the numeric columns `names` of a data frame: (n_samples, n_columns)."""
    if isinstance(X, ParsedColumns):
        return validate_cost_values(np.column_stack([X.get_numbers(name) for name in names]), names)
    frame = nw.from_native(X, eager_only=True, pass_through=True)
    if not isinstance(frame, nw.DataFrame):
        raise ValueError(
            f"The cost depends on the columns {format_values(names)}, so X must be a data frame. "
            "To use a pipeline that transforms them, put the pipeline inside MinimumCost."
        )
    validate_cost_column_names(names, frame.columns)
    columns = []
    for name in names:
        if not (frame[name].dtype.is_numeric() or frame[name].dtype == nw.Boolean):
            raise ValueError(f"The cost depends on the column {name!r}, which does not hold numbers.")
        columns.append(frame[name].cast(nw.Float64).to_numpy())
    return validate_cost_values(np.array(columns, dtype=np.float64).T, names)


def validate_cost_column_names(names: Sequence[str], available: Sequence[Label]) -> None:
    """Raise unless all of `names` are among the `available` columns."""
    for name in names:
        if name not in available:
            matches = get_close_matches(name, list(map(str, available)), 1)
            hint = (
                f"Did you mean {matches[0]!r}?" if matches else f"The columns are {format_values(available)}."
            )
            raise ValueError(f"The cost names the column {name!r}, which the table lacks. {hint}")


def validate_cost_values(values: Array, names: Sequence[str]) -> Array:
    """Return `values`, or raise at the first that is missing or infinite. A cost is never imputed."""
    if not np.isfinite(values).all():
        row, column = np.argwhere(~np.isfinite(values))[0].tolist()
        prefix = f"The cost depends on the column {names[column]!r}, which is missing or infinite in row "
        raise RowError(prefix, row, ". Fill that cell or drop the row.")
    return values
