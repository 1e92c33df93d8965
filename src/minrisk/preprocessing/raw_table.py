"""One interface to every container that a raw table may come in."""

import copy
import datetime
from collections.abc import Hashable, Mapping, Sequence
from contextlib import suppress
from decimal import Decimal
from numbers import Integral
from typing import Self

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
import pyarrow as pa
import scipy.sparse as sp
from sklearn.utils import check_array

from minrisk.preprocessing.parsing import (
    NO_HINTS,
    Column,
    NotationHints,
    convert_to_text,
    is_mixed,
    make_mixed_column,
    normalize_column,
)
from minrisk.runtime.arrays import Array, FloatArray, IndexArray, MatrixLike, SparseMatrix

type Record = Mapping[Hashable, object]
type TableLike = RawTable | MatrixLike | Record | Sequence[Record]

# Above this magnitude, distinct integers can round to the same float64.
MAX_EXACT_INTEGER = 2**53
# Up to this many rows, inspecting each Python object is faster than converting each column to Arrow.
_MAX_INSPECTED_ROWS = 16
_NATIVE_TYPE_IDS = {dtype.id for dtype in (pa.float64(), pa.float32(), pa.int64(), pa.int32(), pa.int8())}
_TYPES_WITHOUT_ARROW = (nw.Object, nw.Int128, nw.UInt128)
# Arrow converts a column that holds only one of these types without loss.
_ARROW_CELL_TYPES = (
    str,
    bytes,
    bool,
    int,
    float,
    Decimal,
    datetime.date,
    datetime.timedelta,
    list,
    dict,
    np.ndarray,
)


class RawTable:
    """A data frame of any library, a dense or sparse array, a dict or a list of dicts, read as Arrow columns.

    Attributes
    ----------
    names : list of str
        The column labels as text, or x0, x1, ... for an array.
    has_labels : bool
        Whether the container labels its columns.
    has_names : bool
        Whether those labels are more than pandas' default of 0, 1, ...
    is_records : bool
        Whether the rows are dicts, in which an absent key is a missing cell.
    hints : NotationHints
    """

    names: list[str]
    has_labels: bool
    has_names: bool
    is_records: bool
    hints: NotationHints
    _data: Array | SparseMatrix | pd.DataFrame | pa.Table

    def __init__(self, X: TableLike, hints: NotationHints | None = None) -> None:
        if isinstance(X, RawTable):
            vars(self).update(vars(X))
            self.hints = hints or X.hints
            return
        self.hints = hints or NO_HINTS
        records = _find_records(X)
        self.is_records = records is not None
        labels: Sequence[Hashable] | None = None
        if records is not None:
            labels = list(dict.fromkeys(key for record in records for key in record))
            cells = (record.get(label) for record in records for label in labels)
            self._data = np.fromiter(cells, object).reshape(len(records), len(labels))
        else:
            self._data = _convert_container(X)
        if isinstance(self._data, pd.DataFrame):
            labels = self._data.columns.tolist()
        elif isinstance(self._data, pa.Table):
            labels = self._data.column_names
        self.has_labels = labels is not None
        self.has_names = labels is not None and any(label != index for index, label in enumerate(labels))
        if labels is None:
            self.names = [f"x{index}" for index in range(self._data.shape[1])]
        else:
            self.names = [format_label(label) for label in labels]

    def __len__(self) -> int:
        return self._data.shape[0]

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of rows and columns."""
        return len(self), len(self.names)

    @property
    def is_sparse(self) -> bool:
        """Whether the container is a sparse matrix."""
        return isinstance(self._data, sp.csr_matrix)

    def read_sparse_matrix(self) -> SparseMatrix:
        """Return all the cells, which must be finite numbers, as a CSR matrix."""
        return sp.csr_matrix(check_array(self._data, accept_sparse="csr", dtype=np.float64, input_name="X"))

    def take(self, row_indices: IndexArray) -> Self:
        """Return the table of the rows at `row_indices`."""
        subset = copy.copy(self)
        if isinstance(self._data, pa.Table):  # Arrow cannot take rows of a string_view column.
            columns = [normalize_column(column).take(row_indices) for column in self._data.columns]
            subset._data = pa.table(columns, names=self.names, metadata=self._data.schema.metadata)
        elif isinstance(self._data, sp.csr_matrix):
            subset._data = self._data[row_indices]
        else:
            subset._data = self._data.take(row_indices, axis=0)
        return subset

    def get_column(self, index: int) -> Column:
        """Return the column at `index`, as `normalize_column` does."""
        if isinstance(self._data, pa.Table):
            return normalize_column(self._data.column(int(index)))
        if isinstance(self._data, pd.DataFrame):
            return _convert_series(self._data.iloc[:, index])
        if isinstance(self._data, sp.csr_matrix):
            return _convert_series(pd.Series(self._data[:, [index]].toarray().ravel()))
        if self._data.dtype == object:
            return _convert_objects(self._data[:, index])
        return _convert_series(pd.Series(self._data[:, index], copy=False))

    def find_stored_index(self) -> list[int]:
        """Return the indices of the columns in which Arrow has stored an unnamed pandas index."""
        if not isinstance(self._data, pa.Table):
            return []
        stored = (self._data.schema.pandas_metadata or {}).get("index_columns", [])
        return [
            index for index, name in enumerate(self.names) if name.startswith("__index_") and name in stored
        ]

    def read_native_numbers(self, indices: IndexArray) -> tuple[Array, FloatArray]:
        """Read those columns at `indices` that hold machine numbers, in one operation.

        Return a mask over `indices`, and the values of the masked columns, shape (n_masked, n_rows).
        """
        data = self._data
        if isinstance(data, pd.DataFrame):
            dtypes = data.dtypes.to_numpy()[indices]
            is_native = np.array([dtype.kind in "fiu" for dtype in dtypes], bool)
            subset = data.take(indices[is_native], axis=1)
            return is_native, subset.to_numpy(np.float64, na_value=np.nan).T
        if isinstance(data, pa.Table):
            dtypes = data.schema.types
            is_native = np.array([dtypes[index].id in _NATIVE_TYPE_IDS for index in indices], bool)
            columns = [data.column(index).to_numpy() for index in indices[is_native].tolist()]
            return is_native, np.array(columns, np.float64).reshape(len(columns), len(self))
        if isinstance(data, sp.csr_matrix):
            return np.ones(len(indices), bool), data[:, indices].toarray().T
        is_native = np.full(len(indices), data.dtype.kind in "fiu")
        if data.dtype == object and len(self) <= _MAX_INSPECTED_ROWS:
            is_native[:] = [all(map(_is_exact_number, cells)) for cells in data.T[indices].tolist()]
        return is_native, data.T[indices[is_native]].astype(np.float64, copy=False)


def format_label(label: Hashable) -> str:
    """Return the name of a column whose label may be a number or a tuple."""
    if isinstance(label, tuple):
        return str(tuple(part.item() if isinstance(part, np.generic) else part for part in label))
    return str(label)


def _find_records(X: object) -> Sequence[Record] | None:
    """Return the rows of a list of dicts, or of one dict of scalars. Return None for other containers."""
    if isinstance(X, Mapping) and not sp.issparse(X):  # The DOK format is a dict.
        return None if any(map(pd.api.types.is_list_like, X.values())) else [X]
    if isinstance(X, list | tuple) and X and all(isinstance(row, Mapping) for row in X):
        return X
    return None


def _convert_container(X: object) -> Array | SparseMatrix | pd.DataFrame | pa.Table:
    if sp.issparse(X):
        matrix = sp.csr_matrix(check_array(X, "csr", dtype=np.float64, ensure_all_finite=False, copy=True))
        matrix.sum_duplicates()
        return matrix
    if isinstance(X, pd.DataFrame):
        return X
    if isinstance(X, pa.RecordBatch):
        X = pa.table(X)
    if isinstance(X, pa.Table):
        return X
    if isinstance(X, Mapping):
        return pd.DataFrame({label: _prepare_dict_column(cells) for label, cells in X.items()}, copy=False)
    frame = nw.from_native(X, pass_through=True)
    if isinstance(frame, nw.DataFrame):
        return _convert_frame(frame)
    if isinstance(frame, nw.LazyFrame):
        raise TypeError(f"X is a lazy {type(X).__name__}. Collect or compute it first.")
    # Without dtype=object, NumPy would convert the numbers in rows that also hold text.
    array = np.array(X, dtype=object) if isinstance(X, list | tuple) else X
    return check_array(array, dtype=None, ensure_all_finite=False)


def _convert_frame(frame: nw.DataFrame) -> pa.Table:
    """Return a data frame of another library as an Arrow table."""
    unsupported = {name for name, dtype in frame.schema.items() if type(dtype) in _TYPES_WITHOUT_ARROW}
    if not unsupported:
        return frame.to_arrow()
    columns = {
        name: _convert_objects(np.fromiter(frame[name], object))
        if name in unsupported
        else frame[name].to_arrow()
        for name in frame.columns
    }
    return pa.table(columns)


def _prepare_dict_column(cells: object) -> object:
    """Return a dict's value in a form whose cells pandas does not convert."""
    if isinstance(cells, list | tuple):
        return pd.arrays.NumpyExtensionArray(np.fromiter(cells, object))
    series = nw.from_native(cells, series_only=True, pass_through=True)
    if isinstance(series, nw.Series) and not isinstance(cells, pd.Series):
        cells = series.to_arrow()
    if isinstance(cells, pa.Array | pa.ChunkedArray):
        return pd.arrays.ArrowExtensionArray(normalize_column(cells))
    return cells


def _convert_series(series: pd.Series) -> Column:
    dtype = series.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        codes = series.array.codes
        dictionary = _convert_series(pd.Series(dtype.categories))
        if is_mixed(dictionary) or pa.types.is_dictionary(dictionary.type):
            dictionary = convert_to_text(dictionary)
        indices = pa.array(codes, mask=codes < 0)
        return pa.DictionaryArray.from_arrays(indices, dictionary, ordered=bool(dtype.ordered))
    if isinstance(dtype, pd.SparseDtype):
        return _convert_series(series.sparse.to_dense())
    if not pd.api.types.is_object_dtype(dtype):
        with suppress(pa.ArrowException):  # Arrow lacks a few types, such as longdouble.
            return normalize_column(pa.array(series, from_pandas=True))
    return _convert_objects(series.to_numpy(object))


def _convert_objects(cells: Array) -> Column:
    """Convert Python objects so that a cell's value does not depend on the types of the other cells."""
    is_missing = pd.isna(cells)
    present = cells[~is_missing]
    cell_types = set(map(type, present))
    if len(cell_types) <= 1 and cell_types.issubset(_ARROW_CELL_TYPES):
        with suppress(pa.ArrowException, OverflowError):
            return normalize_column(pa.array(cells, mask=is_missing))
    is_typed = np.zeros(len(cells), bool)
    is_typed[~is_missing] = [_is_exact_number(cell) for cell in present]
    numbers = pa.array(np.where(is_typed, cells, 0).astype(np.float64), mask=~is_typed)
    is_other = ~is_missing & ~is_typed
    if not is_other.any():
        return numbers
    # The text of a datetime, time, UUID or long integer loses nothing.
    strings = np.full(len(cells), None, object)
    strings[is_other] = [_format_cell(cell) for cell in cells[is_other]]
    text = pa.array(strings, pa.large_string())
    return make_mixed_column(numbers, text) if is_typed.any() else text


def _format_cell(cell: object) -> str:
    # The standard library spells a short duration like a time of day.
    return str(pd.Timedelta(cell) if isinstance(cell, datetime.timedelta | np.timedelta64) else cell)


def _is_exact_number(cell: object) -> bool:
    """Return whether `cell` is a number that float64 represents."""
    if isinstance(cell, float | np.floating | Decimal):
        return True
    if isinstance(cell, bool | np.timedelta64) or not isinstance(cell, Integral):
        return False
    return abs(int(cell)) < MAX_EXACT_INTEGER
