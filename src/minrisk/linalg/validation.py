"""Conversion and validation of X. Error messages name the offending column."""

from typing import TYPE_CHECKING, TypeGuard

import narwhals as nw
import numpy as np
import scipy.sparse as sp
from sklearn.utils import check_array

from minrisk.linalg.design import RESIDENT_ENTRIES
from minrisk.runtime.arrays import Array, Label, Matrix, MatrixLike, SparseMatrix
from minrisk.runtime.jit import as_read_only, jit_without_refcount, should_use_compiled
from minrisk.runtime.messages import format_values
from minrisk.runtime.threads import TASK_ENTRIES, Mapper, split_rows

if TYPE_CHECKING:
    from dask.typing import DaskCollection
    from narwhals.typing import IntoDataFrame

MAX_COLUMNS = 20_000_000
_FLOAT_DTYPES = (np.dtype(np.float64), np.dtype(np.float32))
# Entries that `validate_finite` tests at a time.
_VALIDATION_ENTRIES = 2**18
_SORT_SECONDS_PER_ENTRY = 4e-8


def is_dask_collection(X: object) -> TypeGuard[DaskCollection]:
    """Return whether `X` is a Dask collection, without importing Dask."""
    return type(X).__module__.startswith("dask.")


def read_matrix(
    X: MatrixLike, *, keep_integers: bool = False, keep_default_names: bool = False
) -> tuple[Matrix, Array | None]:
    """Return `X` as a float array or a CSR matrix, and its column names as strings, if it has any.

    `X` is copied only if necessary, and its values are not checked to be finite. With `keep_integers`, a
    large integer or boolean array is not converted. The default column labels of pandas (0, 1, 2, ...) count
    as names only with `keep_default_names`, which lets `validate_columns` compare them with fitted names.
    """
    if isinstance(X, np.ndarray) and type(X) in (np.ndarray, np.memmap) and X.ndim == 2 and X.size:
        is_large_integer = X.size > RESIDENT_ENTRIES and X.dtype.kind in "biu" and X.dtype.isnative
        if X.dtype in _FLOAT_DTYPES or (keep_integers and is_large_integer):
            return np.asarray(X), None
    X, labels = _read_labeled(X)
    names = None
    if labels is not None and (keep_default_names or labels != list(range(len(labels)))):
        names = np.array([str(label) for label in labels], dtype=object)
    matrix: Matrix
    if _is_float_csr(X):
        matrix = X
    else:
        dtypes = list(_FLOAT_DTYPES)
        matrix = check_array(X, accept_sparse="csr", dtype=dtypes, ensure_all_finite=False, input_name="X")
    if matrix.shape[1] > MAX_COLUMNS:
        raise ValueError(f"X has {matrix.shape[1]:,} columns, and the limit is {MAX_COLUMNS:,}.")
    return (matrix if isinstance(matrix, np.ndarray) else _sum_duplicates(matrix)), names


def validate_finite(X: Matrix, names: Array | None, first_row: int = 0) -> None:
    """Raise `ValueError` at the first NaN or infinity. `first_row` is the index of the first row of `X`."""
    values = X if isinstance(X, np.ndarray) else X.data
    chunk_size = max(_VALIDATION_ENTRIES * len(values) // max(values.size, 1), 1)
    for start in range(0, len(values), chunk_size):
        is_finite = np.isfinite(values[start : start + chunk_size])
        if np.count_nonzero(is_finite) == is_finite.size:
            continue
        index = np.argwhere(~is_finite)[0]
        index[0] += start
        description = "NaN" if np.isnan(values[tuple(index)]) else "infinity"
        if isinstance(X, np.ndarray):
            row, column = index
        else:
            row = np.searchsorted(X.indptr, index[0], side="right") - 1
            column = X.indices[index[0]]
        column_name = int(column) if names is None else names[column]
        raise ValueError(
            f"X holds {description} in column {column_name!r}, row {first_row + row}. "
            "Impute or drop such values, or use AutoClassifier, which accepts missing values."
        )


def validate_finite_in_threads(X: Matrix, names: Array | None, mapper: Mapper) -> None:
    """Run `validate_finite` on ranges of rows with `mapper`."""
    if isinstance(X, np.ndarray) and X.size > TASK_ENTRIES:
        list(mapper(lambda part: validate_finite(X[part], names, part.start), split_rows(len(X), X.size)))
    else:
        validate_finite(X, names)


def validate_columns(
    X: Matrix, names: Array | None, feature_count: int, fitted_names: Array | None, model_name: str
) -> None:
    """Raise `ValueError` unless `X` has the columns that the model was fitted on, in the same order."""
    if names is not None and (mismatch := _describe_name_mismatch(names, fitted_names)):
        raise ValueError(f"The feature names should match those that were passed during fit: {mismatch}.")
    if X.shape[1] != feature_count:
        raise ValueError(
            f"X has {X.shape[1]} features, but {model_name} is expecting {feature_count} features as input."
        )


def _describe_name_mismatch(names: Array, fitted_names: Array | None) -> str | None:
    """Return how `names` differ from `fitted_names`, or None if the columns may be matched by position."""
    if fitted_names is not None and np.array_equal(names, fitted_names):
        return None
    default_names = [str(index) for index in range(len(names))]
    actual = names.tolist()
    expected = default_names if fitted_names is None else fitted_names.tolist()
    actual_set, expected_set = set(actual), set(expected)
    if actual_set == expected_set:
        for name, expected_name in zip(actual, expected, strict=False):
            if name != expected_name:
                return f"they are in another order, with {name!r} in place of {expected_name!r}"
        return None
    if fitted_names is None or actual == default_names:
        return None
    differences = []
    if missing := [name for name in expected if name not in actual_set]:
        differences.append(f"{format_values(missing)} are missing")
    if unseen := [name for name in actual if name not in expected_set]:
        differences.append(f"{format_values(unseen)} were not seen in fit")
    return ", and ".join(differences)


def _read_labeled(X: MatrixLike) -> tuple[MatrixLike, list[Label] | None]:
    """Return the values and the column labels of a data frame. Any other `X` is unchanged, and has none."""
    if nw.dependencies.is_pandas_dataframe(X) and X.size and X.columns.is_unique:
        # Narwhals and `check_array` inspect each column, which takes far longer than predicting one row.
        dtypes = set(X.dtypes.to_numpy().tolist())
        if all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in dtypes):
            dtype = np.result_type(*dtypes)
            return X.to_numpy(dtype if dtype in _FLOAT_DTYPES else np.float64), X.columns.tolist()
    frame = None if sp.issparse(X) else nw.from_native(X, eager_only=True, pass_through=True)
    return (_read_frame(frame), list(frame.columns)) if isinstance(frame, nw.DataFrame) else (X, None)


def _read_frame(frame: nw.DataFrame[IntoDataFrame]) -> MatrixLike:
    """Return the values of `frame` in a container that `check_array` converts."""
    # Sparse and object columns can contain numbers, so their conversion decides.
    non_numeric = [
        name
        for name, dtype in frame.schema.items()
        if not dtype.is_numeric() and dtype not in (nw.Boolean, nw.Unknown, nw.Object)
    ]
    if non_numeric:
        raise ValueError(
            f"The columns {format_values(non_numeric)} of X do not hold numbers. "
            "Encode them with minrisk.features.TableEncoder, or use AutoClassifier, which takes a raw table."
        )
    if frame.implementation.is_pandas():
        return frame.to_native()
    return frame.select(nw.all().cast(nw.Float64)).to_numpy()


def _is_float_csr(X: object) -> TypeGuard[SparseMatrix]:
    if not isinstance(X, sp.csr_array | sp.csr_matrix):
        return False
    return X.dtype in _FLOAT_DTYPES and X.ndim == 2 and all(X.shape)


def _sum_duplicates(X: SparseMatrix) -> SparseMatrix:
    """Return `X` without duplicate entries. If its indices are only unsorted, that is `X` itself."""
    if X.has_canonical_format:
        return X
    if should_use_compiled(X.nnz * _SORT_SECONDS_PER_ENTRY):
        indices, indptr = (as_read_only(np.ascontiguousarray(array)) for array in (X.indices, X.indptr))
        if not _has_duplicate_entries(indices, indptr, np.full(X.shape[1], -1)):
            return X
    canonical = X.copy()
    canonical.sum_duplicates()
    return canonical if canonical.nnz < X.nnz else X


@jit_without_refcount
def _has_duplicate_entries(indices: Array, indptr: Array, last_row_by_column: Array) -> bool:
    for row in range(len(indptr) - 1):
        for entry in range(indptr[row], indptr[row + 1]):
            if last_row_by_column[indices[entry]] == row:
                return True
            last_row_by_column[indices[entry]] = row
    return False
