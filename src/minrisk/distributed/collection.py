"""Dask arrays and data frames as lists of row partitions.

This package never imports `dask.dataframe`, whose import changes a global option of pandas.
"""

from typing import TYPE_CHECKING, TypeIs, cast

import dask.array as da
import numpy as np
import pandas as pd
from dask.delayed import Delayed

from minrisk.linalg.validation import is_dask_collection
from minrisk.runtime.arrays import Matrix

if TYPE_CHECKING:
    import dask.dataframe as dd

type PartitionValue = Matrix | pd.DataFrame | pd.Series


def is_dask_frame(value: object) -> TypeIs[dd.DataFrame | dd.Series]:
    """Return whether `value` is a Dask DataFrame or Series."""
    return type(value).__module__.startswith("dask.dataframe")


def validate_dask_matrix(X: object) -> da.Array | dd.DataFrame:
    """Return `X` with all the columns of each row in one partition."""
    if is_dask_frame(X) and X.ndim == 2:
        return cast("dd.DataFrame", X)
    if not isinstance(X, da.Array) or X.ndim != 2:
        raise ValueError("X must be a Dask array with two dimensions, or a Dask DataFrame.")
    if np.isnan(X.shape[1]):
        raise ValueError("The number of columns of X is unknown. Call X.compute_chunk_sizes() first.")
    return X.rechunk({1: -1})


def split_collection(collection: object) -> list[Delayed]:
    """Return the row partitions of a Dask collection, or an empty list for a value in memory."""
    # If they were optimized separately, X and y of one frame would each repeat its shuffles.
    if is_dask_frame(collection):
        return list(collection.to_delayed(optimize_graph=False))
    if isinstance(collection, da.Array):
        array = collection.rechunk({1: -1}) if collection.ndim == 2 else collection
        return list(array.to_delayed(optimize_graph=False).ravel())
    if is_dask_collection(collection):
        raise ValueError(f"Expected a Dask array, DataFrame or Series, not {type(collection).__name__}.")
    return []
