"""A summary of each training column, against which drift is measured."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from minrisk.runtime.arrays import Array, FloatArray, IndexArray
from minrisk.targets.row_sample import sample_indices

# A change of unit shows first in the tails.
QUANTILE_LEVELS = np.array([0.005, 0.02, 0.05, *np.arange(1, 10) / 10, 0.95, 0.98, 0.995])
MAX_PROFILE_ROWS = 8192
MAX_STORED_CATEGORIES = 50
_MIN_PROFILE_ROWS = 128
_MAX_PROFILE_CELLS = 2**19


@dataclass(frozen=True, eq=False)
class CategoryProfile:
    """The frequencies of a column's categories in all the training rows."""

    counts: dict[str, int]  # of the most frequent categories
    category_count: int
    present_count: int
    rare_count: int  # the rows whose category occurs once or twice, which bounds the rate of new categories


@dataclass(frozen=True, eq=False)
class ColumnProfile:
    """Order statistics of a random sample of the training rows. The arrays have a row for each column."""

    row_count: int
    present_counts: IndexArray
    quantiles: FloatArray  # at QUANTILE_LEVELS, and NaN if no cell is present
    below_counts: IndexArray  # the number of values below each quantile
    at_most_counts: IndexArray  # the number of values up to and including it
    categories: dict[int, CategoryProfile]  # by column index


@dataclass(frozen=True, eq=False)
class PredictionProfile:
    """How often each of `actions_` was predicted for a sample of the training rows.

    `is_representative` is False if the model is flexible enough to treat new rows differently.
    """

    action_counts: IndexArray
    is_representative: bool


def sample_rows(
    sample_weight: Array, max_count: int, column_count: int, max_cells: int = _MAX_PROFILE_CELLS
) -> IndexArray:
    """Return a seeded sample of the rows with a positive weight. A wide table gets fewer rows."""
    row_count = np.count_nonzero(sample_weight)
    count = min(max_count, MAX_PROFILE_ROWS, max(max_cells // max(column_count, 1), _MIN_PROFILE_ROWS))
    if row_count <= count:
        return sample_weight.nonzero()[0]
    sample = sample_indices(row_count, count)
    return sample if row_count == len(sample_weight) else sample_weight.nonzero()[0][sample]


def sort_columns(values: Array) -> FloatArray:
    """Sort each row of `values`, which is a column of the table. NaN is last.

    Single precision sorts faster, and hides the rounding errors of parsing and scaling.
    """
    with np.errstate(over="ignore"):
        ordered = values.astype(np.float32, order="C")
    ordered.sort()
    return ordered


def profile_numbers(values: Array, categories: dict[int, CategoryProfile] | None = None) -> ColumnProfile:
    """Return the profile of a sample of shape (n_columns, n_rows), in which NaN is a missing cell."""
    ordered = sort_columns(values)
    column_count, row_count = ordered.shape
    present_counts = np.full(column_count, row_count)
    if np.isnan(ordered[:, -1]).any():
        present_counts -= np.count_nonzero(np.isnan(ordered), axis=1)
    ranks = (np.maximum(present_counts - 1, 0)[:, None] * QUANTILE_LEVELS + 0.5).astype(np.intp)
    cells = ordered.ravel()
    indices = np.arange(0, len(cells), row_count)[:, None] + ranks
    quantiles = cells[indices]
    below_counts = ranks.astype(np.int16)
    at_most_counts = below_counts + 1
    is_tied = (cells[indices - 1] == quantiles) | (cells.take(indices + 1, mode="wrap") == quantiles)
    for column in is_tied.any(axis=1).nonzero()[0].tolist():
        below_counts[column] = ordered[column].searchsorted(quantiles[column])
        at_most_counts[column] = ordered[column].searchsorted(quantiles[column], "right")
    return ColumnProfile(
        row_count, present_counts.astype(np.int16), quantiles, below_counts, at_most_counts, categories or {}
    )


def profile_table(
    values: Array,
    categories: Mapping[int, Sequence[str]],
    is_numeric: Array,
    weights: Array,
    sample: IndexArray,
) -> ColumnProfile:
    """Return the profile of a parsed table of shape (n_columns, n_rows), with the quantiles of `sample`.

    The values of a column whose index is in `categories` are indices into its list. Of any other
    column that is not numeric, the profile has only the number of missing cells.
    """
    is_used = weights > 0
    profiles = {}
    for index, labels in categories.items():
        codes = values[index, (values[index] >= 0) & is_used]
        counts = np.bincount(codes.astype(np.intp))
        frequent = np.argsort(-counts, kind="stable")[:MAX_STORED_CATEGORIES].tolist()
        profiles[index] = CategoryProfile(
            {labels[code]: int(counts[code]) for code in frequent},
            len(labels),
            len(codes),
            int(counts[counts <= 2].sum()),
        )
    sampled = values.take(sample, axis=1)
    sampled[~is_numeric] *= 0  # Only NaN remains.
    return profile_numbers(sampled, profiles)
