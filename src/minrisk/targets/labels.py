"""Factorization of a label column from any supported container."""

from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Real

import narwhals as nw
import numpy as np
from narwhals.dependencies import get_pandas, get_pyarrow
from sklearn.utils.validation import column_or_1d

from minrisk.runtime.arrays import Array, Label, VectorLike
from minrisk.runtime.messages import format_values


@dataclass(frozen=True, eq=False)
class Labels:
    """A label column as its distinct values and each row's index among them."""

    distinct: Array
    index: Array
    declared_order: list[Label] | None  # from an ordered Categorical, Enum or Arrow dictionary


def read_labels(y: VectorLike | None, name: str = "y", *, allow_mixed: bool = False) -> Labels:
    """Factorize `y`, keeping the order that its type declares. A missing label raises.

    With `allow_mixed`, numbers and text may occur together, as among the actions 1, 2 and "refer".
    """
    if y is None:
        raise ValueError(f"This requires {name} to be passed, but the target {name} is None.")
    y = _convert_arrow_dictionary(y)
    values = np.asarray(y)
    if values.dtype.kind == "U" and not isinstance(y, np.ndarray):
        values = np.asarray(y, dtype=object)  # NumPy would convert a NaN among strings to "nan".
    if values.ndim != 1:
        values = column_or_1d(values, warn=True)
    distinct, index = _factorize(values)
    _validate_complete(distinct, index, name)
    if allow_mixed and isinstance(distinct, list):
        return Labels(np.fromiter(distinct, object, len(distinct)), index, None)
    return Labels(make_label_array(distinct, name), index, _get_declared_order(y))


def make_label_array(labels: Iterable[Label], name: str) -> Array:
    """Return the labels as an array of numbers or of strings, never a mixture."""
    if isinstance(labels, np.ndarray) and labels.dtype.kind in "biuf":
        return labels
    items = list(labels)
    if all(isinstance(label, str) for label in items):
        return np.array([str.__str__(label) for label in items], dtype=object)
    if all(isinstance(label, Real | np.bool_) for label in items):
        return np.array(items)
    if len({type(label) for label in items}) == 1 and not isinstance(items[0], complex | list | tuple):
        return np.array(items, dtype=object)  # such as the intervals of pandas.cut
    raise ValueError(
        f"Unknown label type: {name} must hold only numbers or only text, not {format_values(items)}."
    )


def _factorize(values: Array) -> tuple[Array | list[Label], Array]:
    """Return the distinct values, and each value's index among them."""
    if values.dtype.kind in "OUT":
        items = values.tolist()
        index_by_label = {label: index for index, label in enumerate(dict.fromkeys(items))}
        return list(index_by_label), np.fromiter(map(index_by_label.__getitem__, items), np.int32, len(items))
    if _supports_counting_sort(values):
        distinct = np.bincount(values).nonzero()[0]
        index_by_value = np.empty(distinct[-1] + 1, np.int32)
        index_by_value[distinct] = np.arange(len(distinct))
        return distinct.astype(values.dtype), index_by_value.take(values)
    distinct = np.unique(values)
    return distinct, np.searchsorted(distinct, values).astype(np.int32)


def _supports_counting_sort(values: Array) -> bool:
    """Return whether all values are integers from 0 to `len(values)`."""
    if not len(values) or not np.can_cast(values.dtype, np.intp):
        return False
    unsigned = values.astype(np.intp, copy=False).view(np.uintp)  # A negative value becomes a large one.
    return bool(unsigned.max() < len(values))


def _validate_complete(distinct: Array | list[Label], index: Array, name: str) -> None:
    if isinstance(distinct, list):
        missing = [position for position, label in enumerate(distinct) if _is_missing(label)]
    else:
        missing = np.flatnonzero(~np.isfinite(distinct)).tolist() if distinct.dtype.kind == "f" else []
    if missing:
        rows = np.flatnonzero(np.isin(index, missing))
        raise ValueError(
            f"{name} has a missing label (NaN, None or infinity) in {len(rows)} of its rows, "
            f"first in row {rows[0]}. Drop those rows or label them."
        )


def _is_missing(label: Label) -> bool:
    # NaN and NaT are not equal to themselves, and pandas.NA compares to NA.
    equals_itself = label == label
    return label is None or not (isinstance(equals_itself, bool | np.bool_) and equals_itself)


def _convert_arrow_dictionary(y: VectorLike) -> VectorLike:
    """Return an Arrow dictionary column as a pandas Categorical, which keeps its order and its nulls."""
    pa, pd = get_pyarrow(), get_pandas()
    if pa is None or isinstance(y, np.ndarray | list):
        return y
    column = y
    if pd is not None and isinstance(column, pd.Series) and isinstance(column.dtype, pd.ArrowDtype):
        column = pa.array(column)
    if isinstance(column, pa.Array | pa.ChunkedArray) and pa.types.is_dictionary(column.type):
        return column.to_pandas()
    return y


def _get_declared_order(y: VectorLike) -> list[Label] | None:
    if isinstance(y, np.ndarray | list):
        return None
    pd = get_pandas()
    if pd is not None and isinstance(y, pd.Series | pd.Index | pd.Categorical):
        is_ordered = isinstance(y.dtype, pd.CategoricalDtype) and y.dtype.ordered
        return list(y.dtype.categories) if is_ordered else None
    column = nw.from_native(y, allow_series=True, pass_through=True)
    if isinstance(column, nw.DataFrame):
        column = column[:, 0]
    if isinstance(column, nw.Series) and isinstance(column.dtype, nw.Enum):
        return list(column.dtype.categories)
    return None
