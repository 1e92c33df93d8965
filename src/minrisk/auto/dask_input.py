"""`AutoClassifier.fit` on a Dask collection."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import cast

import dask
import numpy as np
import pandas as pd

from minrisk.auto.fitting import fit_best_model
from minrisk.auto.out_of_core import Batch, select_and_refit, validate_out_of_core_families
from minrisk.auto.parameters import AutoParameters
from minrisk.distributed.collection import is_dask_frame
from minrisk.distributed.partitions import compute_together
from minrisk.linalg.validation import is_dask_collection
from minrisk.preprocessing.raw_table import TableLike
from minrisk.runtime.arrays import Array, FittedAttributes, VectorLike

# A frame within both limits is loaded into memory. Of a larger one, a sample of that size is.
MAX_SAMPLE_ROWS = 200_000
MAX_SAMPLE_CELLS = 2**23
MIN_SAMPLE_ROWS = 1000
# The sample includes this many rows of each label from each partition, so that it lacks no label.
MIN_ROWS_PER_LABEL = 5

# The other arguments of `fit` become columns of X, so that one graph computes them all in the same row order.
_LABEL = "__minrisk_label__"
_WEIGHT = "__minrisk_weight__"
_GROUP = "__minrisk_group__"


@dataclass(frozen=True, eq=False)
class _FrameReader:
    """The `PartitionReader` of one partition."""

    frame: pd.DataFrame

    def __call__[Features](self, convert: Callable[[TableLike], Features], /) -> Iterator[Batch[Features]]:
        if len(self.frame):
            X, y, sample_weight = _split_frame(self.frame)
            yield Batch(convert(X), y, sample_weight)


def fit_dask_collection(
    parameters: AutoParameters,
    X: TableLike,
    y: VectorLike,
    sample_weight: VectorLike | None,
    groups: VectorLike | None,
) -> FittedAttributes:
    """Return the fitted attributes. Only a large DataFrame with Dask Series is trained on out of core."""
    arguments = {_LABEL: y, _WEIGHT: sample_weight, _GROUP: groups}
    columns = {name: column for name, column in arguments.items() if column is not None}
    if not (is_dask_frame(X) and is_dask_frame(y) and all(map(is_dask_frame, columns.values()))):
        if is_dask_collection(groups):
            raise ValueError(
                "groups can be a Dask Series only if X is a Dask DataFrame and y is a Dask Series."
            )
        return fit_best_model(
            parameters, *compute_together(cast(Array, X), y, sample_weight), groups
        ).attributes

    frame = X.assign(**columns)
    sample_size = min(MAX_SAMPLE_ROWS, max(MAX_SAMPLE_CELLS // len(frame.columns), MIN_SAMPLE_ROWS))
    row_count = len(frame)
    if row_count <= sample_size:
        table = frame.compute()
        return fit_best_model(parameters, *_split_frame(table, y.name), table.get(_GROUP)).attributes

    validate_out_of_core_families(parameters)
    parts = frame.to_delayed()
    draw_sample = dask.delayed(_draw_sample)
    fraction = sample_size / row_count
    sample = pd.concat(dask.compute(*(draw_sample(part, fraction, seed) for seed, part in enumerate(parts))))
    readers = [dask.delayed(_FrameReader)(part) for part in parts]
    batch = _split_frame(sample, y.name)
    return select_and_refit(parameters, batch, sample.get(_GROUP), readers, uses_dask=True)[0]


def _split_frame(frame: pd.DataFrame, target_name: object = None) -> Batch[TableLike]:
    X = frame.drop(columns=[_LABEL, _WEIGHT, _GROUP], errors="ignore")
    return Batch(X, frame[_LABEL].rename(target_name), frame.get(_WEIGHT))


def _draw_sample(frame: pd.DataFrame, fraction: float, seed: int) -> pd.DataFrame:
    is_drawn = np.random.default_rng(seed).random(len(frame)) < fraction
    is_first = frame.groupby(_LABEL, dropna=False).cumcount().to_numpy() < MIN_ROWS_PER_LABEL
    return frame[is_drawn | is_first]
