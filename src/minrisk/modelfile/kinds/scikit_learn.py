"""The stored classes of scikit-learn's scalers, imputers and encoders.

Some of their fitted state is in private attributes, which each kind lists. A test checks that the installed
scikit-learn has no others.
"""

from collections.abc import Iterable
from functools import partial

import numpy as np

from minrisk.modelfile.kinds.base import EstimatorKind, Kind, State
from minrisk.modelfile.validation import get_array, validate_present

_INFREQUENT_ATTRIBUTES = ("_infrequent_enabled", "_infrequent_indices", "_default_to_infrequent_mappings")


def _validate_input(fitted: State) -> int:
    """Return the number of input columns."""
    validate_present(fitted, ["n_features_in_"])
    if not (isinstance(count := fitted["n_features_in_"], int) and count > 0):
        raise ValueError("n_features_in_ is not a positive integer")
    if "feature_names_in_" in fitted and get_array(fitted, "feature_names_in_").shape != (count,):
        raise ValueError("feature_names_in_ does not match n_features_in_")
    return count


def _validate_indices(name: str, indices: object, count: int) -> None:
    array = np.asarray(indices)
    if array.size and not (array.dtype.kind in "iu" and array.min() >= 0 and array.max() < count):
        raise ValueError(f"{name} holds an index that is out of range")


def _validate_scaler(parameters: State, fitted: State, *, names: Iterable[str]) -> State:
    count = _validate_input(fitted)
    validate_present(fitted, names)
    for name in names:
        if fitted[name] is not None:  # The parameters can turn centering and scaling off.
            array = get_array(fitted, name)
            if array.shape != (count,) or array.dtype.kind != "f" or not np.isfinite(array).all():
                raise ValueError(f"{name} does not hold a number for each column")
    if fitted["scale_"] is not None and (get_array(fitted, "scale_") <= 0).any():
        raise ValueError("scale_ is not positive")
    return fitted


def _validate_imputer(parameters: State, fitted: State) -> State:
    validate_present(fitted, ["indicator_", "_fit_dtype", "_fill_dtype"])
    if get_array(fitted, "statistics_").shape != (_validate_input(fitted),):
        raise ValueError("statistics_ does not match n_features_in_")
    if bool(parameters["add_indicator"]) != (fitted["indicator_"] is not None):
        raise ValueError("indicator_ does not match add_indicator")
    return fitted


def _validate_indicator(parameters: State, fitted: State) -> State:
    validate_present(fitted, ["_n_features", "_precomputed"])
    _validate_indices("features_", get_array(fitted, "features_"), _validate_input(fitted))
    return fitted


def _validate_encoder(parameters: State, fitted: State, *, names: Iterable[str]) -> State:
    validate_present(fitted, ["categories_", "_infrequent_enabled", *names])
    categories = fitted["categories_"]
    if not (isinstance(categories, list) and len(categories) == _validate_input(fitted)):
        raise ValueError("categories_ does not match n_features_in_")
    if not all(isinstance(each, np.ndarray) and each.ndim == 1 and len(each) for each in categories):
        raise ValueError("categories_ does not hold an array for each column")
    if fitted["_infrequent_enabled"]:
        for name in _INFREQUENT_ATTRIBUTES[1:]:
            if not isinstance(lists := fitted[name], list) or len(lists) != len(categories):
                raise ValueError(f"{name} does not match categories_")
            for indices, column in zip(lists, categories, strict=True):
                _validate_indices(name, [] if indices is None else indices, len(column))
    if "_n_features_outs" in fitted:
        widths = np.asarray(fitted["_n_features_outs"])
        if widths.shape != (len(categories),) or (widths > list(map(len, categories))).any():
            raise ValueError("_n_features_outs does not match categories_")
    return fitted


def _validate_passthrough(parameters: State, fitted: State) -> State:
    if parameters["func"] is not None:
        raise ValueError("func is not None")
    _validate_input(fitted)
    return fitted


def _validate_column_transformer(parameters: State, fitted: State) -> State:
    from sklearn.base import BaseEstimator

    validate_present(fitted, ["transformers_", "output_indices_", "sparse_output_", "_columns", "_remainder"])
    count = _validate_input(fitted)
    branches, indices_by_name = fitted["transformers_"], fitted["_transformer_to_input_indices"]
    if not (isinstance(branches, list) and isinstance(indices_by_name, dict)):
        raise ValueError("transformers_ is not a list of branches")
    for name, transformer, _ in branches:
        if not (isinstance(transformer, BaseEstimator) or transformer in ("drop", "passthrough")):
            raise ValueError(f"the branch {name!r} is not a transformer")
        _validate_indices(f"the branch {name!r}", indices_by_name[name], count)
    return fitted


def _define_scaler(class_name: str, *names: str) -> EstimatorKind:
    return EstimatorKind(f"sklearn.preprocessing.{class_name}", partial(_validate_scaler, names=names))


KINDS: dict[str, Kind] = {
    "standard-scaler": _define_scaler("StandardScaler", "mean_", "scale_"),
    "min-max-scaler": _define_scaler("MinMaxScaler", "min_", "scale_"),
    "robust-scaler": _define_scaler("RobustScaler", "center_", "scale_"),
    "max-abs-scaler": _define_scaler("MaxAbsScaler", "scale_"),
    "simple-imputer": EstimatorKind(
        "sklearn.impute.SimpleImputer", _validate_imputer, private_attributes=("_fit_dtype", "_fill_dtype")
    ),
    "missing-indicator": EstimatorKind(
        "sklearn.impute.MissingIndicator",
        _validate_indicator,
        private_attributes=("_n_features", "_precomputed"),
    ),
    "one-hot-encoder": EstimatorKind(
        "sklearn.preprocessing.OneHotEncoder",
        partial(_validate_encoder, names=("drop_idx_", "_drop_idx_after_grouping", "_n_features_outs")),
        private_attributes=(*_INFREQUENT_ATTRIBUTES, "_drop_idx_after_grouping", "_n_features_outs"),
    ),
    "ordinal-encoder": EstimatorKind(
        "sklearn.preprocessing.OrdinalEncoder",
        partial(_validate_encoder, names=("_missing_indices",)),
        private_attributes=(*_INFREQUENT_ATTRIBUTES, "_missing_indices"),
    ),
    # A fitted ColumnTransformer holds one, with no function, for each branch that is "passthrough".
    "passthrough": EstimatorKind("sklearn.preprocessing.FunctionTransformer", _validate_passthrough),
    "column-transformer": EstimatorKind(
        "sklearn.compose.ColumnTransformer",
        _validate_column_transformer,
        private_attributes=("_columns", "_remainder", "_transformer_to_input_indices"),
    ),
}
