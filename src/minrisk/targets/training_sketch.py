"""Hashes of a sample of the training rows, by which an evaluation recognizes those rows.

Model files store the hashes, so the hash function must never change.
"""

import hashlib
import math
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Real

import narwhals as nw
import numpy as np
import scipy.sparse as sp
from narwhals.typing import IntoDataFrame

from minrisk.runtime.arrays import Array, IndexArray, Matrix
from minrisk.targets.row_sample import sample_indices

MAX_SKETCH_ROWS = 4096
MAX_DENSE_COLUMNS = 256
# The coefficients of a multiply-shift hash. The columns of a wider matrix reuse them cyclically.
_MULTIPLIERS = np.frombuffer(hashlib.shake_128(b"minrisk").digest(8 * 1021), "<u8")
_MISSING_VALUE = np.finfo(np.float32).max
_BATCH_CELLS = 2**16


@dataclass(frozen=True, eq=False)
class TrainingSketch:
    """The 32-bit hash and the class of at most `MAX_SKETCH_ROWS` of the training rows, sampled at random."""

    hashes: Array
    ranks: Array
    row_count: int  # of all the training rows with a positive weight
    column_step: int = 1  # Only the columns whose index is a multiple of this are hashed.
    column_names: tuple[str, ...] = ()  # of a data frame that the model does not convert itself


def sketch_matrix(matrix: Matrix, ranks: IndexArray, sample_weight: Array | None = None) -> TrainingSketch:
    """Return the sketch of the rows of `matrix` that have a positive weight."""
    rows, row_count = _sample_rows(len(ranks), sample_weight)
    if rows is None:
        return _build_sketch(matrix, ranks, row_count)
    return _build_sketch(matrix[rows], ranks[rows], row_count)


def sketch_table(X: object, ranks: IndexArray, sample_weight: Array | None = None) -> TrainingSketch | None:
    """As `sketch_matrix`, for any input that `convert_table` supports. Other input gives None."""
    rows, row_count = _sample_rows(len(ranks), sample_weight)
    matrix = convert_table(X, rows=rows)
    if matrix is None:
        return None
    sketch = _build_sketch(matrix, ranks if rows is None else ranks[rows], row_count)
    if isinstance(frame := nw.from_native(X, pass_through=True), nw.DataFrame):
        return replace(sketch, column_names=tuple(map(str, frame.columns)))
    return sketch


def convert_table(
    X: object, column_names: Sequence[str] = (), rows: IndexArray | None = None
) -> Matrix | None:
    """Return the `rows` of a data frame, matrix or list, with a checksum in place of each non-numeric cell.

    `column_names` selects and orders a data frame's columns. The result is None if one of them is absent, if
    there are no columns, or if `X` is another container.
    """
    if isinstance(frame := nw.from_native(X, pass_through=True), nw.DataFrame):
        return _convert_frame(frame if rows is None else frame[rows], column_names)
    if isinstance(X, sp.sparray | sp.spmatrix):
        return X.tocsr() if rows is None else X.tocsr()[rows]
    if isinstance(X, list | tuple):
        cells = np.array(X if rows is None else [X[row] for row in rows], dtype=object)
    elif isinstance(X, np.ndarray) or isinstance(
        nw.from_native(X, allow_series=True, pass_through=True), nw.Series
    ):
        cells = np.asarray(X) if rows is None else np.asarray(X)[rows]
    else:
        return None
    return _convert_cells(cells.reshape(len(cells), -1))


def hash_rows(matrix: Matrix, column_step: int = 1) -> Array:
    """Return a 32-bit hash of each row, which is the same for a dense and a sparse matrix.

    Values are rounded to single precision, so that rounding errors in parsing or scaling have no effect.
    """
    if column_step > 1:
        matrix = matrix[:, ::column_step]
    column_count = matrix.shape[1]
    multipliers = _MULTIPLIERS[None].repeat(column_count // len(_MULTIPLIERS) + 1, 0).ravel()[:column_count]
    if isinstance(matrix, np.ndarray):
        sums = np.empty(len(matrix), np.uint64)
        batch_size = _BATCH_CELLS // column_count + 1
        for start in range(0, len(matrix), batch_size):
            batch = slice(start, start + batch_size)
            np.einsum("ij,j->i", _round_to_bits(matrix[batch]), multipliers, out=sums[batch])
    else:
        bits = _round_to_bits(matrix.data).astype(np.uint64)
        sums = sp.csr_array((bits, matrix.indices, matrix.indptr), matrix.shape) @ multipliers
    return (sums >> 32).astype(np.uint32)


def _build_sketch(matrix: Matrix, ranks: IndexArray, row_count: int) -> TrainingSketch:
    column_step = math.ceil(matrix.shape[1] / MAX_DENSE_COLUMNS) if isinstance(matrix, np.ndarray) else 1
    return TrainingSketch(hash_rows(matrix, column_step), ranks.astype(np.int16), row_count, column_step)


def _sample_rows(total_count: int, sample_weight: Array | None) -> tuple[IndexArray | None, int]:
    """Return the indices of the rows to hash, or None for all, and the number of rows that have weight."""
    rows = None if sample_weight is None or sample_weight.all() else sample_weight.nonzero()[0]
    row_count = total_count if rows is None else len(rows)
    if row_count > MAX_SKETCH_ROWS:
        # Evenly spaced rows of a sorted table would repeat less often than new rows do.
        sample = sample_indices(row_count, MAX_SKETCH_ROWS)
        rows = sample if rows is None else rows[sample]
    return rows, row_count


def _round_to_bits(values: Array) -> Array:
    with np.errstate(over="ignore"):
        rounded = values.astype(np.float32)
    return np.fmin(rounded, _MISSING_VALUE, out=rounded).view(np.uint32)  # NaN has many bit patterns.


def _convert_frame(frame: nw.DataFrame[IntoDataFrame], column_names: Sequence[str]) -> Array | None:
    index_by_name = {str(name): index for index, name in enumerate(frame.columns)}
    if not index_by_name or not index_by_name.keys() >= set(column_names):
        return None
    indices = [index_by_name[name] for name in column_names or index_by_name]
    if all(dtype.is_numeric() for dtype in frame.schema.values()):
        return _convert_cells(frame.to_numpy()[:, indices])
    return np.column_stack([_convert_cells(frame[:, index].to_numpy()) for index in indices])


def _convert_cells(cells: Array) -> Array:
    if cells.dtype.kind in "biuf":
        return cells
    if cells.dtype.kind in "mM":  # The resolution of a timestamp depends on the library that read it.
        cells = cells.astype(f"{cells.dtype.kind}8[s]")
    return np.fromiter(map(_convert_cell, cells.ravel().tolist()), np.float64).reshape(cells.shape)


def _convert_cell(cell: object) -> float:
    if isinstance(cell, Real):
        return float(cell)
    return math.nan if cell is None else zlib.crc32(str(cell).encode(errors="surrogatepass"))
