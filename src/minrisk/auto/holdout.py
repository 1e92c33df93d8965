"""Which rows may validate a model that was trained on which others: groups, time order and `cv`."""

from collections.abc import Collection, Hashable, Mapping
from dataclasses import dataclass, replace
from numbers import Integral

import numpy as np
import pyarrow as pa

from minrisk.auto.parameters import AutoParameters
from minrisk.decision.validation_set import encode_groups
from minrisk.preprocessing.kind_inference import infer_kind
from minrisk.preprocessing.parsing import factorize_text, find_name
from minrisk.preprocessing.raw_table import RawTable, TableLike, format_label
from minrisk.preprocessing.table_encoder import NUMERIC_KINDS, TableEncoder
from minrisk.runtime.arrays import Array, FloatArray, IndexArray, VectorLike
from minrisk.runtime.messages import format_values
from minrisk.targets.errors import RowError
from minrisk.targets.target import Target
from minrisk.tuning.folds import Fold, make_custom_folds


@dataclass(frozen=True, eq=False)
class Holdout:
    """The restrictions on the folds. The arrays have an entry for each row."""

    groups: IndexArray | None = None
    times: FloatArray | None = None
    fold_count: int | None = None  # from an integer `cv`
    folds: list[Fold] | None = None  # from any other `cv`

    def select_rows(self, rows: IndexArray) -> Holdout:
        """Return the restrictions on the table that consists of the sorted `rows`."""

        def renumber_indices(indices: IndexArray) -> IndexArray:
            return np.searchsorted(rows, indices[np.isin(indices, rows)])

        return replace(
            self,
            groups=None if self.groups is None else self.groups[rows],
            times=None if self.times is None else self.times[rows],
            folds=self.folds and [Fold(*map(renumber_indices, fold)) for fold in self.folds],
        )


def read_holdout(
    parameters: AutoParameters, X: TableLike, table: RawTable, target: Target, groups: VectorLike | None
) -> Holdout:
    """Validate `groups` and the parameters `group_column`, `time_column` and `cv`. `table` wraps X."""
    holdout = Holdout(_read_groups(table, parameters.group_column, groups), _read_times(table, parameters))
    cv = parameters.cv
    if cv is None:
        return holdout
    if isinstance(cv, Integral):
        if int(cv) < 2:
            raise ValueError(f"cv must be at least 2, not {cv}.")
        return replace(holdout, fold_count=int(cv))
    if holdout.times is not None:
        raise ValueError(
            "With time_column, cv must be a number of folds, since a splitter sets its own order."
        )
    samples = np.arange(len(table))[:, None] if isinstance(X, RawTable | Mapping) else X
    folds = make_custom_folds(
        cv, samples, target, {} if holdout.groups is None else {"groups": holdout.groups}
    )
    if not folds:
        raise ValueError("cv gives no fold with two classes in training and a row in validation.")
    if any(np.isin(fold.test, fold.train).any() for fold in folds):
        raise ValueError("cv gives a fold that is validated on rows that it was trained on.")
    return replace(holdout, folds=folds)


def validate_sampled_cv(parameters: AutoParameters) -> None:
    """Raise if `cv` lists row indices, which do not apply to a sample of the table."""
    if isinstance(parameters.cv, Collection):
        raise ValueError("The model is selected on a sample of this table, so cv cannot list row indices.")


def describe_holdout(parameters: AutoParameters) -> list[str]:
    """Return notes on the group column and the time column."""
    notes = []
    if parameters.group_column is not None and (parameters.cv is None or isinstance(parameters.cv, Integral)):
        notes.append(f"Held out the rows with the same {parameters.group_column!r} together.")
    if parameters.time_column is not None:
        notes.append(
            f"Validated each fold on rows with a later {parameters.time_column!r} than it trained on."
        )
    return notes


def _read_groups(
    table: RawTable, group_column: Hashable | None, groups: VectorLike | None
) -> IndexArray | None:
    if group_column is None:
        return None if groups is None else encode_groups(groups, len(table))
    if groups is not None:
        raise ValueError(f"Pass either groups or group_column={group_column!r}, not both.")
    indices = factorize_text(table.get_column(_locate_column(table, "group_column", group_column)))[1]
    _validate_filled(f"group column {group_column!r}", indices < 0)
    return indices


def _read_times(table: RawTable, parameters: AutoParameters) -> FloatArray | None:
    """Parse the time column by itself, since it need not be a feature."""
    if parameters.time_column is None:
        return None
    index = _locate_column(table, "time_column", parameters.time_column)
    name = table.names[index]
    column = table.get_column(index)
    stated_kinds = [
        kind
        for label, kind in (parameters.kinds or {}).items()
        if kind in NUMERIC_KINDS and find_name(format_label(label), [name]) is not None
    ]
    kind = stated_kinds[0] if stated_kinds else infer_kind(column, table.hints)
    if kind not in NUMERIC_KINDS:
        raise ValueError(
            f"The time column {name!r} must hold dates or numbers, but it has the kind {kind!r}."
        )
    encoder = TableEncoder(kinds={name: kind}, decimal=parameters.decimal, day_first=parameters.day_first)
    times = encoder.fit_parse(RawTable(pa.table([column], names=[name]), table.hints)).values[0]
    _validate_filled(f"time column {name!r}", np.isnan(times))
    return times


def _locate_column(table: RawTable, parameter_name: str, label: Hashable) -> int:
    index = find_name(format_label(label), table.names)
    if index is None:
        raise ValueError(f"{parameter_name} is {label!r}, but the columns are {format_values(table.names)}.")
    return index


def _validate_filled(description: str, is_missing: Array) -> None:
    if len(missing := np.flatnonzero(is_missing)):
        prefix = f"The {description} is empty in {len(missing):,} rows, first in row "
        raise RowError(prefix, int(missing[0]), ". Fill those cells or drop the rows.")
