"""The converters of the transformers in a pipeline."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.compose import ColumnTransformer
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    MaxAbsScaler,
    MinMaxScaler,
    OneHotEncoder,
    OrdinalEncoder,
    RobustScaler,
    StandardScaler,
)

from minrisk.export.columns import (
    Column,
    IndicatorColumn,
    RawColumn,
    Table,
    TensorColumn,
    list_input_names,
    look_up_categories,
    resolve_columns,
    split_tensor,
    stack_columns,
)
from minrisk.export.program import Tracer, UnsupportedModelError
from minrisk.export.table_encoder import convert_table_encoder
from minrisk.export.tensor import (
    Tensor,
    TextLookup,
    clip,
    convert_to_indicator,
    is_equal,
    is_missing,
    select_rows,
    where,
)
from minrisk.preprocessing.table_encoder import TableEncoder
from minrisk.runtime.arrays import Array

type Step = BaseEstimator | str | None


def convert_steps(tracer: Tracer, steps: Sequence[tuple[str, Step]], table: Table) -> Table:
    """Return the output of a pipeline's transformers."""
    for _, step in steps:
        table = _convert_step(tracer, step, table)
    return table


def _convert_step(tracer: Tracer, step: Step, table: Table) -> Table:
    """Types are matched exactly, because a subclass may transform differently."""
    if step is None or isinstance(step, str) or (type(step) is FunctionTransformer and step.func is None):
        return table
    if type(step) is FrozenEstimator:
        return _convert_step(tracer, step.estimator, table)
    if type(step) is Pipeline:
        return convert_steps(tracer, step.steps, table)
    if type(step) is TableEncoder:
        return convert_table_encoder(tracer, step, table)
    columns = resolve_columns(table, list_input_names(step))
    if type(step) in (StandardScaler, MinMaxScaler, RobustScaler, MaxAbsScaler):
        return split_tensor(_convert_scaler(step, stack_columns(tracer, columns)))
    if type(step) is SimpleImputer:
        return _convert_imputer(tracer, step, columns)
    if type(step) is OneHotEncoder:
        return _convert_onehot_encoder(tracer, step, columns)
    if type(step) is OrdinalEncoder:
        return _convert_ordinal_encoder(tracer, step, columns)
    if type(step) is ColumnTransformer:
        return _convert_column_transformer(tracer, step, columns)
    raise UnsupportedModelError(f"the step {type(step).__name__}")


def _convert_scaler(scaler: BaseEstimator, values: Tensor) -> Tensor:
    match scaler:
        case StandardScaler():
            centered = values - scaler.mean_ if scaler.with_mean else values
            return centered / scaler.scale_ if scaler.with_std else centered
        case RobustScaler():
            centered = values - scaler.center_ if scaler.with_centering else values
            return centered / scaler.scale_ if scaler.with_scaling else centered
        case MinMaxScaler():
            scaled = values * scaler.scale_ + scaler.min_
            return clip(scaled, *scaler.feature_range) if scaler.clip else scaled
    scaled = values / scaler.scale_
    return clip(scaled, -1.0, 1.0) if scaler.clip else scaled


def _convert_imputer(tracer: Tracer, imputer: SimpleImputer, columns: Sequence[Column]) -> list[Column]:
    statistics = imputer.statistics_
    is_text = np.array([isinstance(value, str) for value in statistics])
    imputed = dict(enumerate(columns))
    indicators: dict[int, Column] = {}
    if numeric_indices := np.flatnonzero(~is_text).tolist():
        if isinstance(imputer.missing_values, str):
            name = _name_columns(imputer, columns)[numeric_indices[0]]
            raise UnsupportedModelError(f"the column {name!r}", "it mixes numbers and text")
        values = stack_columns(tracer, [columns[index] for index in numeric_indices])
        marker = imputer.missing_values
        is_imputed = is_missing(values) if pd.isna(marker) else is_equal(values, marker)
        filled = where(is_imputed, statistics[numeric_indices].astype(np.float64), values)
        imputed.update(zip(numeric_indices, split_tensor(filled), strict=True))
        indicators.update(zip(numeric_indices, split_tensor(convert_to_indicator(is_imputed)), strict=True))
    for index in np.flatnonzero(is_text).tolist():
        column = columns[index]
        marker = "" if pd.isna(imputer.missing_values) else imputer.missing_values
        if not (isinstance(column, RawColumn) and isinstance(marker, str)) or column.replacements:
            name = _name_columns(imputer, columns)[index]
            raise UnsupportedModelError(f"the column {name!r}", "it is imputed with text after another step")
        imputed[index] = replace(column, replacements={marker: statistics[index]})
        text = tracer.get_input(column.name, "category")
        indicators[index] = TensorColumn(TextLookup("TextLookup", (text,), 1, {marker: 1}, 0))
    kept_indices = np.flatnonzero(pd.notna(statistics) | imputer.keep_empty_features).tolist()
    indicator_indices = imputer.indicator_.features_ if imputer.add_indicator else []
    return [imputed[index] for index in kept_indices] + [indicators[index] for index in indicator_indices]


def _convert_onehot_encoder(
    tracer: Tracer, encoder: OneHotEncoder, columns: Sequence[Column]
) -> list[Column]:
    features: list[Column] = []
    for index, name in enumerate(_name_columns(encoder, columns)):
        categories = encoder.categories_[index]
        is_infrequent = _find_infrequent(encoder, index)
        frequent_count = np.count_nonzero(~is_infrequent)
        groups = np.where(is_infrequent, frequent_count, np.cumsum(~is_infrequent) - 1)
        group_count = int(groups.max()) + 1
        is_unknown_infrequent = is_infrequent.any() and encoder.handle_unknown not in ("error", "ignore")
        unknown_code = group_count - 1 if is_unknown_infrequent else group_count
        codes = look_up_categories(
            tracer, columns[index], name, categories.tolist(), groups.tolist(), unknown_code
        )
        _reject_unknown(tracer, encoder, name, is_equal(codes, unknown_code))
        drop_index = None if encoder.drop_idx_ is None else encoder.drop_idx_[index]
        kept_groups = [
            group for group in range(group_count) if drop_index is None or group != groups[drop_index]
        ]
        features += [IndicatorColumn(codes, group_count + 1, group) for group in kept_groups]
    return features


def _convert_ordinal_encoder(
    tracer: Tracer, encoder: OrdinalEncoder, columns: Sequence[Column]
) -> list[Column]:
    features: list[Column] = []
    for index, name in enumerate(_name_columns(encoder, columns)):
        categories = encoder.categories_[index].tolist()
        is_infrequent = _find_infrequent(encoder, index)
        is_nan = np.array([isinstance(category, float) and np.isnan(category) for category in categories])
        values = np.where(
            is_infrequent, np.count_nonzero(~is_infrequent & ~is_nan), np.cumsum(~is_infrequent) - 1
        )
        values = np.where(is_nan, encoder.encoded_missing_value, values)
        unknown_code = len(categories)
        codes = look_up_categories(
            tracer, columns[index], name, categories, range(unknown_code), unknown_code
        )
        _reject_unknown(tracer, encoder, name, is_equal(codes, unknown_code))
        table = np.append(values, encoder.unknown_value or 0)
        features.append(TensorColumn(select_rows(codes, table[:, None])))
    return features


def _convert_column_transformer(
    tracer: Tracer, transformer: ColumnTransformer, columns: Sequence[Column]
) -> list[Column]:
    indices = pd.Series(range(len(columns)), list_input_names(transformer))
    features: list[Column] = []
    for name, step, key in transformer.transformers_:
        output_slice = transformer.output_indices_[name]
        if output_slice.start == output_slice.stop:  # It is dropped, or selects no column.
            continue
        selection = key if isinstance(key, slice) else np.atleast_1d(key).tolist()
        parts = [key.start, key.stop] if isinstance(selection, slice) else selection
        is_by_name = any(isinstance(part, str) for part in parts)
        selected = indices.loc[selection] if is_by_name else indices.iloc[selection]
        output = _convert_step(tracer, step, [columns[index] for index in selected])
        assert output is not None
        weight = (transformer.transformer_weights or {}).get(name)
        features += output if weight is None else split_tensor(stack_columns(tracer, output) * weight)
    return features


def _name_columns(step: BaseEstimator, columns: Sequence[Column]) -> list[str]:
    """Return the name of each of a step's columns for messages: the raw one, if it is known."""
    pairs = zip(columns, list_input_names(step), strict=True)
    return [column.name if isinstance(column, RawColumn) else name for column, name in pairs]


def _find_infrequent(encoder: OneHotEncoder | OrdinalEncoder, index: int) -> Array:
    """Return a mask of the categories of one column that share the code of the infrequent ones."""
    groups_categories = encoder.min_frequency is not None or encoder.max_categories is not None
    infrequent = encoder.infrequent_categories_[index] if groups_categories else None
    return pd.Index(encoder.categories_[index], object).isin([] if infrequent is None else infrequent)


def _reject_unknown(
    tracer: Tracer, encoder: OneHotEncoder | OrdinalEncoder, name: str, is_unknown: Tensor
) -> None:
    if encoder.handle_unknown == "error":
        tracer.reject_rows(is_unknown, f"The column {name!r} holds a category that training lacked")
