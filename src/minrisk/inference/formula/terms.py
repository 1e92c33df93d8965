"""The declarative specification of a formula's terms, and the sparse design matrices that it builds."""

import ast
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse as sp
from formulaic.materializers.types import FactorValues
from formulaic.utils.cast import as_columns

from minrisk.inference.formula.columns import encode_levels
from minrisk.inference.formula.expressions import (
    TransformState,
    evaluate_expression,
    find_columns,
    parse_expression,
)
from minrisk.runtime.arrays import Array, Label, SparseMatrix
from minrisk.runtime.jit import jit_without_refcount
from minrisk.runtime.messages import format_values


@dataclass(frozen=True, eq=False)
class Factor:
    """One operand of a term: a column, or an expression of columns."""

    name: str  # as the formula writes it
    expression: str
    state: TransformState
    levels: list[Label] | None  # None for a numeric factor

    @cached_property
    def tree(self) -> ast.expr:
        return parse_expression(self.expression)

    @cached_property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(find_columns(self.tree)))

    def evaluate(self, columns: Mapping[str, pd.Series]) -> object:
        """Return the value of the expression."""
        try:
            return evaluate_expression(self.tree, {name: columns[name] for name in self.columns}, self.state)
        except (ArithmeticError, AttributeError, LookupError, NameError, TypeError, ValueError) as error:
            raise ValueError(f"Cannot evaluate the term {self.name!r}: {error}") from error

    def encode(self, value: object, row_labels: pd.Index) -> Array:
        """Return `value` as level indices (n_samples,), or as finite numbers (n_columns, n_samples)."""
        if self.levels is not None:
            column = convert_to_series(value)
            codes = encode_levels(column, self.levels)
            if (codes < 0).any():
                raise ValueError(
                    f"The term {self.name!r} has no coefficient for "
                    f"{format_values(column[codes < 0].unique())}. "
                    f"Its levels are {format_values(self.levels)}."
                )
            return codes
        numbers = np.array(list(split_columns(value).values()), dtype=np.float64)
        if numbers.shape[1:] != (len(row_labels),):
            raise ValueError(f"The term {self.name!r} does not give one value for each row.")
        is_finite = np.isfinite(numbers).all(axis=0)
        if not is_finite.all():
            raise ValueError(
                f"The term {self.name!r} is not finite in the rows "
                f"{format_values(row_labels[~is_finite], 5)}."
            )
        return numbers


@dataclass(frozen=True, eq=False)
class Coding:
    """The linear map from a factor's level indicators, or its numeric columns, to its coded columns."""

    factor: str
    matrix: SparseMatrix


@dataclass(frozen=True, eq=False)
class Term:
    """A term's columns are the row-wise Kronecker products of its codings, the first varying fastest."""

    name: str
    factors: list[str]
    columns: list[str]
    products: list[list[Coding]]


class _PaddedRows(NamedTuple):
    """A sparse matrix with equally many entries in each row, some of which may be zero."""

    indices: Array  # (n_entries, n_samples), or (n_entries, 1) if all rows have the same
    values: Array  # (n_entries, n_samples)
    column_count: int


def convert_to_series(value: object) -> pd.Series:
    return pd.Series(value.__wrapped__ if isinstance(value, FactorValues) else value)


def split_columns(value: object) -> dict[Label, Array]:
    """Return a numeric factor's columns by formulaic's field names. A single column has the name None."""
    columns = as_columns(value)
    return dict(columns) if isinstance(columns, dict) else {None: np.asarray(columns)}


def build_matrix(terms: Sequence[Term], encoded_factors: Mapping[str, Array], row_count: int) -> SparseMatrix:
    """Return the columns of `terms`, from the results of `Factor.encode` by factor name."""
    blocks = [_multiply_codings(product, encoded_factors) for term in terms for product in term.products]
    # The count of each row's nonzero entries becomes its write position, and then the row pointers.
    pointers = np.zeros(row_count + 2, dtype=np.int64)
    for block in blocks:
        pointers[2:] += np.count_nonzero(block.values, axis=0)
    np.cumsum(pointers, out=pointers)
    indices = np.empty(pointers[-1], dtype=np.int32)
    values = np.empty(pointers[-1])
    first_column = 0
    for block in blocks:
        for entry_indices, entry_values in zip(block.indices, block.values, strict=True):
            columns = np.broadcast_to(entry_indices, row_count) + np.int32(first_column)
            _append_entries(columns, np.ascontiguousarray(entry_values), pointers[1:], indices, values)
        first_column += block.column_count
    index_type = sp.get_index_dtype(maxval=len(values))
    return sp.csr_array((values, indices, pointers[:-1].astype(index_type)), shape=(row_count, first_column))


def _multiply_codings(product: list[Coding], encoded_factors: Mapping[str, Array]) -> _PaddedRows:
    result, *others = (_apply_coding(coding.matrix, encoded_factors[coding.factor]) for coding in product)
    for other in others:
        indices = other.indices[:, None] * np.int32(result.column_count) + result.indices
        values = other.values[:, None] * result.values
        entry_count = len(other.values) * len(result.values)
        result = _PaddedRows(
            indices.reshape(entry_count, -1),
            values.reshape(entry_count, -1),
            other.column_count * result.column_count,
        )
    return result


def _apply_coding(matrix: SparseMatrix, encoded: Array) -> _PaddedRows:
    column_count = matrix.shape[1]
    if encoded.ndim == 2:
        return _PaddedRows(np.arange(column_count, dtype=np.int32)[:, None], matrix.T @ encoded, column_count)
    entry_counts = np.diff(matrix.indptr)
    is_entry = np.arange(entry_counts.max()) < entry_counts[:, None]
    indices = np.zeros(is_entry.shape, dtype=np.int32)
    values = np.zeros(is_entry.shape)
    indices[is_entry] = matrix.indices
    values[is_entry] = matrix.data
    return _PaddedRows(indices.T.take(encoded, axis=1), values.T.take(encoded, axis=1), column_count)


@jit_without_refcount
def _append_entries(columns: Array, entries: Array, positions: Array, indices: Array, values: Array) -> None:
    for row in range(len(entries)):
        if entries[row] != 0:
            indices[positions[row]] = columns[row]
            values[positions[row]] = entries[row]
            positions[row] += 1
