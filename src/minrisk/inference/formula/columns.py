"""Reads the columns that a formula model uses from a data frame."""

from collections.abc import Iterable, Mapping
from difflib import get_close_matches

import narwhals as nw
import numpy as np
import pandas as pd
from narwhals.typing import IntoFrame

from minrisk.runtime.arrays import Array, Label, MatrixLike, VectorLike
from minrisk.runtime.messages import format_values

type TableLike = IntoFrame | Mapping[str, VectorLike]


class UnknownColumnError(ValueError):
    """A formula or an argument names a column that the data lack."""


def read_frame(data: TableLike | MatrixLike) -> pd.DataFrame:
    """Return `data` as a pandas DataFrame."""
    if isinstance(data, pd.DataFrame):
        return data
    if isinstance(data, Mapping):
        return pd.DataFrame(data)
    frame = nw.from_native(data, eager_only=True, pass_through=True)
    if not isinstance(frame, nw.DataFrame):
        raise ValueError(
            f"A formula model needs a data frame with named columns, not {type(data).__name__}. "
            "OrdinalLogistic and MultinomialLogistic take arrays."
        )
    return frame.to_pandas()


def get_column(frame: pd.DataFrame, name: str, source: str) -> pd.Series:
    """Return the column `name`. `source` is the term or parameter that names it."""
    if name not in frame.columns:
        similar = get_close_matches(name, map(str, frame.columns), n=1)
        hint = f"Did you mean {similar[0]!r}?" if similar else f"They have {format_values(frame.columns)}."
        raise UnknownColumnError(f"{source} names the column {name!r}, which the data lack. {hint}")
    column = frame[name]
    if isinstance(column, pd.DataFrame):
        raise ValueError(f"{source} names the column {name!r}, but {column.shape[1]} columns have that name.")
    return column


def read_row_values(frame: pd.DataFrame, values: str | VectorLike, parameter: str) -> pd.Series:
    """Return the column that `values` names, or `values` itself as a column, matched by position."""
    if isinstance(values, str):
        return get_column(frame, values, parameter)
    if np.asarray(values).shape != (len(frame),):
        raise ValueError(f"{parameter} must be a column name, or one value for each of {len(frame):,} rows.")
    series = nw.from_native(values, series_only=True, pass_through=True)
    column = series.to_pandas() if isinstance(series, nw.Series) else pd.Series(values)
    return column.set_axis(frame.index)


def find_complete_rows(columns: Iterable[pd.Series], row_count: int) -> Array:
    """Return a mask of the rows that have a value in every column."""
    is_complete = np.ones(row_count, dtype=bool)
    for column in columns:
        is_complete &= column.notna().to_numpy()
    return is_complete


def factorize_column(column: pd.Series) -> tuple[Array, list[Label]]:
    """Return each row's level index, and the levels that occur: in categorical order, or else sorted."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        codes = column.array.codes
        is_used = np.bincount(codes + 1, minlength=len(column.dtype.categories) + 1)[1:] > 0
        if is_used.all():
            return codes, column.dtype.categories.tolist()
    codes, levels = pd.factorize(column, sort=True)
    return codes, levels.tolist()


def encode_levels(column: pd.Series, levels: list[Label]) -> Array:
    """Return each row's index in `levels`, or -1 for a missing value or any other level."""
    codes, distinct = factorize_column(column)
    index_by_level = {level: index for index, level in enumerate(levels)}
    return np.array([*(index_by_level.get(level, -1) for level in distinct), -1], dtype=np.int32)[codes]
