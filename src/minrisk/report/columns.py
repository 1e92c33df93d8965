"""The columns that an evaluation reads besides the features: groups, a baseline and segments."""

from itertools import pairwise
from typing import Literal, NamedTuple

import narwhals as nw
import numpy as np
from sklearn.base import BaseEstimator

from minrisk.auto.classifier import AutoClassifier
from minrisk.decision.validation_set import encode_groups
from minrisk.estimators.base import CostClassifier
from minrisk.preprocessing.categorical import CategorySchema
from minrisk.preprocessing.datetime import DateSchema, read_date_notation
from minrisk.preprocessing.kind_inference import infer_kind
from minrisk.preprocessing.parsing import Column, factorize_text, find_name, is_text
from minrisk.preprocessing.raw_table import RawTable, TableLike, format_label
from minrisk.preprocessing.schema import read_numbers
from minrisk.runtime.arrays import Array, FloatArray, IndexArray, VectorLike
from minrisk.runtime.messages import format_values
from minrisk.tables.labels import NO_MATCH, match_labels
from minrisk.targets.cost_table import CostTable
from minrisk.targets.errors import RowError
from minrisk.targets.labels import read_labels

MAX_CATEGORY_SEGMENTS = 20
MAX_MONTH_SEGMENTS = 60
QUANTILE_SEGMENT_COUNT = 5

# The name of a column of X, or a value for each row. A table of one column carries a file's notation.
type ColumnLike = str | VectorLike | RawTable
type GroupsLike = ColumnLike | Literal[False] | None


class Segmentation(NamedTuple):
    """A partition of the rows by one column."""

    labels: list[str]
    codes: IndexArray  # each row's index in `labels`


def get_column_name(column: object) -> str | None:
    """Return the name of a column that is given by name, as a series or as a table, if it has one."""
    if column is None or isinstance(column, str):
        return column
    if isinstance(column, RawTable):
        return column.names[0]
    series = nw.from_native(column, allow_series=True, pass_through=True)
    return str(series.name) if isinstance(series, nw.Series) and series.name else None


def resolve_groups(model: CostClassifier, groups: GroupsLike) -> ColumnLike | None:
    """Return `groups`, by default the model's `group_column`, or None for independent rows."""
    if groups is None and isinstance(model, AutoClassifier) and model.group_column is not None:
        return format_label(model.group_column)
    return None if groups is False else groups


def read_groups(groups: ColumnLike, X: TableLike | None, row_count: int) -> IndexArray:
    """Return the index of each row's group."""
    if not isinstance(groups, str | RawTable):
        return encode_groups(groups, row_count)
    fix = " If the rows are independent, pass groups=False."
    indices = factorize_text(_read_column(groups, X, row_count, "groups", fix).get_column(0))[1]
    _validate_complete(indices, f"The group column {get_column_name(groups)!r}")
    return indices


def read_baseline(baseline: ColumnLike, X: TableLike | None, table: CostTable, row_count: int) -> IndexArray:
    """Return the index among the model's actions of each row's decision in `baseline`."""
    if isinstance(baseline, str | RawTable):
        text, indices = factorize_text(_read_column(baseline, X, row_count, "baseline").get_column(0))
        _validate_complete(indices, f"The baseline column {get_column_name(baseline)!r}")
        decisions = text.to_pylist()
    else:
        labels = read_labels(baseline, "baseline", allow_mixed=True)
        _validate_length(len(labels.index), row_count, "baseline")
        decisions, indices = labels.distinct.tolist(), labels.index
    actions = table.actions.tolist()
    # A file spells the decisions as text, in any case.
    matches = match_labels(list(map(str, decisions)), actions)
    action_indices = [
        table.find_action(decision, "baseline") if match == NO_MATCH else match
        for decision, match in zip(decisions, matches, strict=True)
    ]
    return np.array(action_indices).take(indices)


def read_segmentation(
    by: ColumnLike, X: TableLike | None, model: BaseEstimator, row_count: int
) -> Segmentation:
    """Partition the rows by month for dates, by quantile for many distinct numbers, or else by value."""
    if isinstance(by, str) and X is not None and is_date_feature(model, by):
        return _split_by_period(model.encoder_.parse_numbers(X, by))  # in the notation of training
    table = _read_column(by, X, row_count, "by")
    name, column = table.names[0], table.get_column(0)
    kind = infer_kind(column, table.hints)
    if kind == "date":
        day_first = (
            read_date_notation(factorize_text(column)[0]).infer_day_first() if is_text(column) else None
        )
        return _split_by_period(DateSchema(name, day_first).parse(column, table.hints))
    if kind == "number":
        return _split_by_number(read_numbers(name, column, table.hints))
    return _split_by_category(name, column)


def is_date_feature(model: BaseEstimator, name: str) -> bool:
    """Return whether the model's schema parses the column `name` as dates."""
    return isinstance(model, AutoClassifier) and model.encoder_.kinds_.get(name) == "date"


def _read_column(
    column: ColumnLike, X: TableLike | None, row_count: int, name: str, fix: str = ""
) -> RawTable:
    """Return the argument of the parameter `name` as a table of one column."""
    if isinstance(column, str):
        if X is None:
            raise ValueError(f"{name} is the column {column!r}, so X is needed.{fix}")
        table = RawTable(X)
        if (index := find_name(column, table.names)) is None:
            names = format_values(table.names)
            raise ValueError(f"{name} is the column {column!r}, but the columns of X are {names}.{fix}")
        column = RawTable({column: table.get_column(index)}, table.hints)
    elif not isinstance(column, RawTable):
        column = RawTable({get_column_name(column) or name: column})
    _validate_length(len(column), row_count, name)
    return column


def _validate_length(length: int, row_count: int, name: str) -> None:
    if length != row_count:
        raise ValueError(f"{name} has {length} entries, but y has {row_count} labels.")


def _validate_complete(indices: IndexArray, description: str) -> None:
    if len(missing := np.flatnonzero(indices < 0)):
        prefix = f"{description} is empty in {len(missing):,} rows, first in row "
        raise RowError(prefix, int(missing[0]), ". Fill those cells or drop the rows.")


def _add_missing_segment(labels: list[str], codes: IndexArray, is_missing: Array) -> Segmentation:
    return Segmentation([*labels, "(missing)"], np.where(is_missing, len(labels), codes))


def _split_by_period(days: FloatArray) -> Segmentation:
    dates = np.floor(days).astype("datetime64[D]")
    is_missing = np.isnat(dates)
    periods = dates.astype("datetime64[M]")
    if len(np.unique(periods[~is_missing])) > MAX_MONTH_SEGMENTS:
        periods = dates.astype("datetime64[Y]")
    distinct = np.unique(periods[~is_missing])
    return _add_missing_segment(distinct.astype(str).tolist(), distinct.searchsorted(periods), is_missing)


def _split_by_number(values: FloatArray) -> Segmentation:
    is_missing = np.isnan(values)
    present = values[~is_missing]
    distinct = np.unique(present)
    if len(distinct) <= MAX_CATEGORY_SEGMENTS:
        return _add_missing_segment(
            [f"{value:.15g}" for value in distinct], distinct.searchsorted(values), is_missing
        )
    quantiles = np.quantile(present, np.linspace(0, 1, QUANTILE_SEGMENT_COUNT + 1)[1:], method="lower")
    upper_bounds = np.unique(quantiles)
    edges = [0, *distinct.searchsorted(upper_bounds, side="right")]
    labels = [f"{distinct[start]:.7g} to {distinct[stop - 1]:.7g}" for start, stop in pairwise(edges)]
    return _add_missing_segment(labels, upper_bounds.searchsorted(values), is_missing)


def _split_by_category(name: str, column: Column) -> Segmentation:
    """Return a segment for each category, with the least frequent ones merged if there are too many."""
    schema = CategorySchema.infer(name, column, np.ones(len(column)))
    values = schema.parse(column)
    is_missing = ~(values >= 0)
    labels = schema.categories
    codes = np.where(is_missing, 0, values).astype(np.intp)
    if len(labels) > MAX_CATEGORY_SEGMENTS:
        counts = np.bincount(codes[~is_missing], minlength=len(labels))
        kept = np.argsort(-counts, kind="stable")[: MAX_CATEGORY_SEGMENTS - 1]
        new_codes = np.full(len(labels), len(kept))
        new_codes[kept] = range(len(kept))
        codes = new_codes[codes]
        labels = [*(labels[index] for index in kept), f"({len(labels) - len(kept):,} others)"]
    return _add_missing_segment(labels, codes, is_missing)
