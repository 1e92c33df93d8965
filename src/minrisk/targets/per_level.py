"""Alignment of a user's table that has a row or a column for each level."""

from collections.abc import Sequence

import narwhals as nw
import numpy as np
from narwhals.typing import IntoDataFrame

from minrisk.runtime.arrays import Array, Label, MatrixLike
from minrisk.runtime.messages import format_values
from minrisk.targets.levels import Levels

# Headings that mark a numeric first column as the labels of the rows.
LABEL_HEADINGS = ("", "actual", "class", "label", "level", "true", "truth", "unnamed: 0")


def align_to_levels(
    table: MatrixLike, levels: Levels, name: str, *, rows: bool = False, columns: bool = False
) -> Array:
    """Return `table` as finite floats, with the selected axes in rank order.

    A data frame is matched by label. An unlabeled array must already be in rank order.
    """
    frame = None
    if not isinstance(table, np.ndarray):
        frame = nw.from_native(table, eager_only=True, pass_through=True)
    if isinstance(frame, nw.DataFrame):
        values = _align_frame(frame, levels, name, rows, columns)
    else:
        levels.require_order(f"A bare array as {name} is ambiguous. Pass a labelled DataFrame, or give")
        values = _convert_to_floats(table, name)
    level_count = len(levels)
    if (
        values.ndim != 2
        or (rows and len(values) != level_count)
        or (columns and values.shape[1] != level_count)
    ):
        axes = " and ".join(axis for axis, selected in [("a row", rows), ("a column", columns)] if selected)
        raise ValueError(
            f"{name} has shape {values.shape}, but needs {axes} for each of the {level_count} levels "
            f"{format_values(levels.order)}. If a level has no rows in y, list all the levels in order=."
        )
    if not np.isfinite(values).all():
        row, column = np.argwhere(~np.isfinite(values))[0]
        raise ValueError(f"{name} holds NaN or infinity, in row {row}, column {column}.")
    return values


def split_row_labels(
    frame: nw.DataFrame[IntoDataFrame], levels: Levels
) -> tuple[list[Label] | None, nw.DataFrame[IntoDataFrame]]:
    """Return the labels of the rows, from the index or the first column, and the table without them."""
    index = nw.maybe_get_index(frame)
    index_labels = None if index is None else list(index)
    if _has_label_column(frame, index_labels, levels):
        return frame[:, 0].to_list(), frame[:, 1:]
    return index_labels, frame


def _has_label_column(
    frame: nw.DataFrame[IntoDataFrame], index_labels: list[Label] | None, levels: Levels
) -> bool:
    """Return whether the first column holds the labels of the rows, and not numbers or cost expressions."""
    heading, *other_headings = frame.columns
    first_column = frame[:, 0]
    if _count_levels([heading], levels):
        return False
    names_all_levels = _count_levels(first_column.to_list(), levels) == len(levels)
    if names_all_levels and not levels.numeric:
        return True
    if index_labels not in (None, list(range(len(frame)))):
        return False
    if _count_levels(index_labels or [], levels) < len(levels):
        # Text that lacks a level is still taken for labels, so that the error names the missing ones.
        return names_all_levels or not first_column.dtype.is_numeric()
    # The default index also names the levels, so the headings must show that the numbers are labels.
    has_label_heading = str(heading).casefold() in LABEL_HEADINGS
    return names_all_levels and (has_label_heading or _count_levels(other_headings, levels) == len(levels))


def _count_levels(labels: Sequence[Label], levels: Levels) -> int:
    """Return how many of the levels `labels` names."""
    present = set(labels)
    return sum(not present.isdisjoint(list_spellings(label)) for label in levels.order.tolist())


def _align_frame(
    frame: nw.DataFrame[IntoDataFrame], levels: Levels, name: str, rows: bool, columns: bool
) -> Array:
    row_labels = None
    if rows:
        row_labels, frame = split_row_labels(frame, levels)
    if row_labels is None and rows and columns:
        row_labels = list(frame.columns)  # The rows of a square table with no index follow its columns.
    values = _convert_to_floats(frame.to_numpy(), name)
    if columns:
        values = values[:, locate_levels(frame.columns, levels, f"The columns of {name}")]
    if row_labels is not None:
        values = values[locate_levels(row_labels, levels, f"The rows of {name}")]
    elif rows:
        levels.require_order(f"{name} has no column of labels, so it needs")
    return values


def locate_levels(headings: Sequence[Label], levels: Levels, description: str) -> list[int]:
    """Return the index of each level among `headings`."""
    index_by_heading = {heading: index for index, heading in enumerate(headings)}
    if len(index_by_heading) < len(headings):
        raise ValueError(f"{description} repeat a label: {format_values(headings)}.")
    index_by_label = {
        label: next((index_by_heading[key] for key in list_spellings(label) if key in index_by_heading), -1)
        for label in levels.order.tolist()
    }
    if missing := [label for label, index in index_by_label.items() if index < 0]:
        raise ValueError(
            f"{description} are {format_values(headings)}, and lack the labels {format_values(missing)}."
        )
    return list(index_by_label.values())


def list_spellings(label: Label) -> list[Label]:
    """Return the forms of a label in a header. One that was read from a file spells the level 3.0 as "3"."""
    return [label, str(label), f"{label:.15g}"] if isinstance(label, float) else [label, str(label)]


def _convert_to_floats(table: MatrixLike, name: str) -> Array:
    try:
        return np.asarray(table, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be a table of numbers: {error}") from None
