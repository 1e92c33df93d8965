"""The symbolic columns that pass between the steps of a model, and their assembly into tensors."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from minrisk.export.program import Tracer, UnsupportedModelError
from minrisk.export.tensor import (
    NumberLookup,
    Tensor,
    TextLookup,
    add_all,
    concatenate,
    convert_to_indicator,
    is_equal,
    is_missing,
    select_rows,
    where,
)
from minrisk.runtime.arrays import Array, Label


@dataclass(frozen=True)
class RawColumn:
    """An input column, whose type is decided by the step that reads it."""

    name: str
    replacements: Mapping[str, str] = field(default_factory=dict)  # what imputers replace, with "" as missing


@dataclass(frozen=True)
class TensorColumn:
    tensor: Tensor
    index: int = 0


@dataclass(frozen=True)
class IndicatorColumn:
    """Whether `codes` equals `code`. The codes are the integers below `code_count`."""

    codes: Tensor
    code_count: int
    code: int


type Column = RawColumn | TensorColumn | IndicatorColumn
# The input of a step. None is the raw table, which has every column that the step names.
type Table = Sequence[Column] | None


def split_tensor(tensor: Tensor) -> list[Column]:
    return [TensorColumn(tensor, index) for index in range(tensor.width)]


def list_input_names(estimator: BaseEstimator) -> list[str]:
    """Return the names of the columns that `estimator` was fitted on, or x0, x1, ... for an array."""
    fitted = vars(estimator)
    if "feature_names_in_" in fitted:
        return list(fitted["feature_names_in_"])
    return [f"x{index}" for index in range(fitted.get("n_features_in_", 0))]


def resolve_columns(table: Table, names: Sequence[str]) -> Sequence[Column]:
    """Return the columns of a step's input, which had `names` in training."""
    return list(map(RawColumn, names)) if table is None else table


def read_number(tracer: Tracer, column: Column, kind: str = "number") -> TensorColumn | IndicatorColumn:
    """Return `column` as numbers. A raw column becomes an input of `kind`."""
    if not isinstance(column, RawColumn):
        return column
    if column.replacements:
        raise UnsupportedModelError(
            f"the column {column.name!r}", "it is imputed as text but read as numbers"
        )
    return TensorColumn(tracer.get_input(column.name, kind))


def stack_columns(tracer: Tracer, columns: Sequence[Column]) -> Tensor:
    """Return the tensor of numeric `columns`, with one operation for all those of the same source."""
    indices: dict[tuple[Tensor, bool], dict[int, int]] = defaultdict(dict)
    for position, column in enumerate(columns):
        match read_number(tracer, column):
            case TensorColumn(tensor, index):
                indices[tensor, False][position] = index
            case IndicatorColumn(codes, _, code):
                indices[codes, True][position] = code
    blocks = []
    for (source, is_indicator), group in indices.items():
        selected = np.array(list(group.values()))
        blocks.append(
            convert_to_indicator(is_equal(source, selected)) if is_indicator else source.take(selected)
        )
    return concatenate(blocks).take(
        np.argsort([position for group in indices.values() for position in group])
    )


def multiply_columns(tracer: Tracer, columns: Sequence[Column], weights: Array) -> Tensor:
    """Return `stack_columns(columns) @ weights`. The indicators of a category become one table lookup."""
    tables: dict[Tensor, Array] = {}
    dense_indices = []
    for index, column in enumerate(columns):
        if isinstance(column, IndicatorColumn):
            if column.codes not in tables:
                tables[column.codes] = np.zeros((column.code_count, weights.shape[1]))
            tables[column.codes][column.code] += weights[index]
        else:
            dense_indices.append(index)
    terms = [select_rows(codes, table) for codes, table in tables.items()]
    if dense_indices:
        terms.append(
            stack_columns(tracer, [columns[index] for index in dense_indices]) @ weights[dense_indices]
        )
    return add_all(terms)


def look_up_categories(
    tracer: Tracer, column: Column, name: str, categories: Sequence[Label], codes: Sequence[int], default: int
) -> Tensor:
    """Return the code of the category that equals each cell, or `default`. A category may be NaN or None."""
    missing_codes = {code for category, code in zip(categories, codes, strict=True) if pd.isna(category)}
    known = {category: code for category, code in zip(categories, codes, strict=True) if pd.notna(category)}
    subject = f"the column {name!r}"
    if len(missing_codes) > 1:
        raise UnsupportedModelError(subject, "None and NaN are different categories in it")
    missing_code = missing_codes.pop() if missing_codes else default
    numbers = {float(key): code for key, code in known.items() if isinstance(key, int | float)}
    if len(numbers) == len(known) and all(key in numbers for key in known):
        values = stack_columns(tracer, [column])
        lookup = NumberLookup("NumberLookup", (values,), 1, numbers, default)
        return lookup if missing_code == default else where(is_missing(values), missing_code, lookup)
    texts = {key: code for key, code in known.items() if isinstance(key, str)}
    if len(texts) < len(known) or not isinstance(column, RawColumn):
        raise UnsupportedModelError(subject, "its categories are neither all text nor all exact doubles")
    if "" in texts and column.replacements.get("") != "":
        raise UnsupportedModelError(subject, "it has the category '', which stands for a missing cell")
    texts.setdefault("", missing_code)
    texts |= {original: texts.get(imputed, default) for original, imputed in column.replacements.items()}
    return TextLookup("TextLookup", (tracer.get_input(column.name, "category"),), 1, texts, default)
