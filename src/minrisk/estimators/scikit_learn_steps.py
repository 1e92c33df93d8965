"""The inputs behind each output of scikit-learn's fitted scalers, imputers and encoders."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.preprocessing import (
    FunctionTransformer,
    MaxAbsScaler,
    MinMaxScaler,
    OneHotEncoder,
    OrdinalEncoder,
    RobustScaler,
    StandardScaler,
)

from minrisk.estimators.feature import Feature
from minrisk.estimators.steps import list_steps
from minrisk.runtime.arrays import Array, IndexArray

type StepTracer = Callable[[Sequence[BaseEstimator], list[Feature]], list[Feature] | None]


def iterate_branches(step: ColumnTransformer) -> Iterator[tuple[str, list[BaseEstimator], IndexArray]]:
    """Yield the name, the steps and the input indices of each branch that has any output."""
    positions = pd.Series(range(step.n_features_in_), vars(step).get("feature_names_in_"))
    for name, transformer, selection in step.transformers_:
        if step.output_indices_[name].start < step.output_indices_[name].stop:
            keys = [selection.start, selection.stop] if isinstance(selection, slice) else np.ravel(selection)
            is_by_name = any(isinstance(key, str) for key in keys)
            indices = positions.loc[selection] if is_by_name else positions.iloc[selection]
            yield name, list_steps(transformer), np.ravel(indices)


def find_imputer_outputs(step: SimpleImputer) -> tuple[IndexArray, IndexArray]:
    """Return the indices of the input columns that the imputer keeps, and of those that it flags."""
    kept = np.flatnonzero(~pd.isna(step.statistics_) | step.keep_empty_features)
    return kept, kept[:0] if step.indicator_ is None else step.indicator_.features_


def trace_transformer(
    step: BaseEstimator, features: list[Feature], trace_steps: StepTracer
) -> list[Feature] | None:
    """Return the output of `step`, or None if it is not known. `trace_steps` traces a branch."""
    if isinstance(step, FunctionTransformer) and step.func is None:
        return features
    if isinstance(step, StandardScaler | RobustScaler | MinMaxScaler | MaxAbsScaler):
        centers, scales = (np.broadcast_to(values, len(features)) for values in _get_scaling(step))
        return list(map(Feature.rescale, features, centers.tolist(), scales.tolist(), strict=True))
    if isinstance(step, SimpleImputer):
        kept, flagged = find_imputer_outputs(step)
        return [*(features[i] for i in kept), *(Feature(features[i].name, "is missing") for i in flagged)]
    if isinstance(step, OrdinalEncoder):
        return [Feature(feature.name, "(category index)") for feature in features]
    if isinstance(step, OneHotEncoder):
        return _trace_one_hot_encoder(step, features)
    if isinstance(step, ColumnTransformer):
        outputs = []
        for name, steps, indices in iterate_branches(step):
            if (branch := trace_steps(steps, [features[index] for index in indices])) is None:
                return None
            weight = (step.transformer_weights or {}).get(name, 1)
            outputs += [feature.rescale(0, 1 / weight if weight else np.inf) for feature in branch]
        return outputs
    return None


def _trace_one_hot_encoder(step: OneHotEncoder, features: list[Feature]) -> list[Feature]:
    outputs = []
    for index, feature in enumerate(features):
        categories = step.categories_[index].tolist()
        has_infrequent = step.min_frequency is not None or step.max_categories is not None
        infrequent = step.infrequent_categories_[index] if has_infrequent else None
        is_infrequent = pd.Index(categories).isin([] if infrequent is None else infrequent)
        terms = ["is missing" if pd.isna(category) else f"= {category}" for category in categories]
        terms = np.where(is_infrequent, "is infrequent", terms).tolist()
        dropped = None if step.drop_idx_ is None else step.drop_idx_[index]
        ordered = sorted(dict.fromkeys(terms), key=lambda term: term == "is infrequent")
        outputs += [
            Feature(feature.name, term) for term in ordered if dropped is None or term != terms[dropped]
        ]
    return outputs


def _get_scaling(step: BaseEstimator) -> tuple[Array | float, Array | float]:
    """Return the centers and the scales of a scaler."""
    if isinstance(step, MinMaxScaler):
        return -step.min_ / step.scale_, 1 / step.scale_
    centers = step.mean_ if isinstance(step, StandardScaler) and step.with_mean else vars(step).get("center_")
    return 0.0 if centers is None else centers, 1.0 if step.scale_ is None else step.scale_
