"""The converters of the features that a model derives from its input."""

from collections.abc import Sequence

import numpy as np

from minrisk.export.columns import Column, multiply_columns, split_tensor, stack_columns
from minrisk.export.program import Tracer
from minrisk.export.tensor import Tensor, add_all, clip, concatenate, convert_to_indicator, select_rows
from minrisk.predictors.additive import AdditiveMap
from minrisk.predictors.derived import DerivedPredictor, FeatureMap, PairArithmetic, TargetEncoding
from minrisk.runtime.arrays import IndexArray


def convert_derived_features(
    tracer: Tracer, predictor: DerivedPredictor, columns: Sequence[Column]
) -> list[Column]:
    """Return the input of `predictor.final`."""
    derived = [split_tensor(convert_feature_map(tracer, each, columns)) for each in predictor.maps]
    return [columns[index] for index in predictor.kept_features] + [each for part in derived for each in part]


def convert_feature_map(tracer: Tracer, feature_map: FeatureMap, columns: Sequence[Column]) -> Tensor:
    """Return `feature_map.transform` of `columns`."""
    if isinstance(feature_map, TargetEncoding):
        return _convert_target_encoding(tracer, feature_map, columns)
    values = _take_features(tracer, columns, feature_map.features)
    match feature_map:
        case AdditiveMap():
            return convert_ramps(feature_map, values)
        case PairArithmetic():
            values = clip(values, feature_map.lower, feature_map.upper)
            first, second = map((values + feature_map.shifts).take, feature_map.pairs)
            weighted = second * feature_map.pair_weights
            return concatenate([first - weighted, first + weighted, first * second, first / second])


def convert_ramps(additive_map: AdditiveMap, values: Tensor) -> Tensor:
    """Return the outputs of `additive_map`, where `values` has the input of each ramp."""
    return clip(values, additive_map.lower, additive_map.upper) @ additive_map.coef + additive_map.intercept


def _convert_target_encoding(tracer: Tracer, encoding: TargetEncoding, columns: Sequence[Column]) -> Tensor:
    terms = []
    if len(levels := np.unique(encoding.level_codes.nonzero()[0])):
        level_columns = [columns[index] for index in levels]
        terms.append(multiply_columns(tracer, level_columns, encoding.level_codes[levels].toarray()))
    if len(encoding.bin_features):
        is_above = _take_features(tracer, columns, encoding.bin_features) > encoding.bin_edges
        terms.append(convert_to_indicator(is_above) @ encoding.bin_codes)
    cells = clip(add_all(terms), 0.0, encoding.cell_counts - 1)
    tables = np.split(encoding.means, encoding.cell_counts.cumsum()[:-1])
    return concatenate([select_rows(cells.take([index]), table) for index, table in enumerate(tables)])


def _take_features(tracer: Tracer, columns: Sequence[Column], features: IndexArray) -> Tensor:
    return stack_columns(tracer, [columns[index] for index in features])
