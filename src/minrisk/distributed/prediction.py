"""Predictions that are lazy Dask collections."""

import copy
import warnings
from operator import methodcaller
from typing import Protocol

import dask
import numpy as np
import pandas as pd
from sklearn.utils import get_tags

from minrisk.distributed.collection import PartitionValue, is_dask_frame, validate_dask_matrix
from minrisk.runtime.arrays import Array


class FittedClassifier(Protocol):
    classes_: Array
    actions_: Array


def predict_by_partition(model: FittedClassifier, method_name: str, X: object) -> Array:
    """Return the lazy result of the model's method: a Dask array, or a Dask frame with the index of `X`."""
    collection = validate_dask_matrix(X)
    # The graph holds one copy of the model, which a later fit does not change.
    delayed_model = dask.delayed(copy.copy(model), traverse=False)
    # An example row validates the model and the columns immediately, and gives the output's shape and dtype.
    if is_dask_frame(collection):
        from dask.dataframe.utils import make_meta

        example = _make_example_row(make_meta(collection), model)
        with warnings.catch_warnings(action="ignore"):  # Its values may be missing or unseen in training.
            empty = methodcaller(method_name, example)(model)[:0]
        meta = _convert_to_pandas(empty, make_meta(collection.index), model, method_name)
        return collection.map_partitions(
            _predict_frame, delayed_model, method_name, [empty], meta=meta, enforce_metadata=False
        )
    empty = methodcaller(method_name, np.ones((1, collection.shape[1])))(model)[:0]
    layout = {"drop_axis": 1} if empty.ndim == 1 else {"chunks": (collection.chunks[0], empty.shape[1:])}
    return collection.map_blocks(
        _predict_array, delayed_model, method_name, [empty], meta=empty, dtype=empty.dtype, **layout
    )


def _make_example_row(meta: pd.DataFrame, model: FittedClassifier) -> pd.DataFrame:
    """Return a row of ones. For a model of raw tables, its non-numeric columns are missing values."""
    row = np.ones((1, meta.shape[1]))
    if get_tags(model).input_tags.allow_nan:
        row[0, [not pd.api.types.is_numeric_dtype(dtype) for dtype in meta.dtypes]] = np.nan
    return pd.DataFrame(row, columns=meta.columns)


def _predict_array(X: PartitionValue, model: FittedClassifier, method_name: str, empty: list[Array]) -> Array:
    """Predict one partition. `empty` is wrapped in a list, so that Dask does not treat it as a collection."""
    return methodcaller(method_name, X)(model) if X.shape[0] else empty[0]


def _predict_frame(
    X: pd.DataFrame, model: FittedClassifier, method_name: str, empty: list[Array]
) -> pd.Series | pd.DataFrame:
    return _convert_to_pandas(_predict_array(X, model, method_name, empty), X.index, model, method_name)


def _convert_to_pandas(
    values: Array, index: pd.Index, model: FittedClassifier, method_name: str
) -> pd.Series | pd.DataFrame:
    if values.ndim == 1:
        return pd.Series(values, index, dtype=values.dtype)
    return pd.DataFrame(values, index, model.classes_ if method_name == "predict_proba" else model.actions_)
