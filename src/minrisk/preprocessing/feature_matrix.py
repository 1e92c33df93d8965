"""Assembly of the feature matrix from parsed values, for all the columns at once."""

from typing import Literal

import numpy as np
import scipy.sparse as sp

from minrisk.preprocessing.categorical import UNSEEN
from minrisk.preprocessing.column_encoders import CategoryEncoder, ColumnEncoder, NumberEncoder, stack_bounds
from minrisk.runtime.arrays import FloatArray, IndexArray, Matrix

# Up to this many features, or from this proportion of nonzero cells, dense products are faster.
MAX_DENSE_WIDTH = 200
MIN_DENSE_PROPORTION = 0.25
# Rows are encoded in blocks of about this many cells, so that the transposition stays in the cache.
_BLOCK_SIZE = 1 << 16
_MIN_BLOCK_ROWS = 64


def build_codes_matrix(encoders: list[ColumnEncoder], values: FloatArray) -> FloatArray:
    """Return the unscaled features of `values`, shape (n_columns, n_rows). Missing and unseen are NaN."""
    features = []
    for encoder, column in zip(encoders, values, strict=True):
        if isinstance(encoder, CategoryEncoder):
            features.append(np.where(column == UNSEEN, np.nan, column))
            continue
        features.append(column)
        for period in encoder.periods if isinstance(encoder, NumberEncoder) else ():
            angles = _compute_angles(column, period)
            features += [np.sin(angles), np.cos(angles)]
    return np.ascontiguousarray(np.array(features).T)


def build_onehot_matrix(
    encoders: list[ColumnEncoder], values: FloatArray, sparse: bool | Literal["auto"]
) -> Matrix:
    """Return the one-hot features of `values`, shape (n_columns, n_rows), as the encoders describe them."""
    layout = _OneHotLayout(encoders)
    row_count = values.shape[1]
    entry_count = len(layout.numeric_features) + len(layout.category_indices)
    if sparse == "auto":
        sparse = layout.width > MAX_DENSE_WIDTH and entry_count < MIN_DENSE_PROPORTION * layout.width
    block_rows = max(_BLOCK_SIZE // entry_count, _MIN_BLOCK_ROWS)
    blocks = [slice(start, start + block_rows) for start in range(0, row_count, block_rows)]

    if not sparse:
        matrix = np.zeros((row_count, layout.width))
        for rows in blocks:
            block = matrix[rows]
            block[:, layout.numeric_features] = layout.encode_numbers(values[:, rows]).T
            features, indicators = layout.encode_categories(values[:, rows])
            block[np.arange(len(block)), features] = indicators
        return matrix

    # Each row has the same entries: one for each numeric feature, and one for each category column.
    numeric_count = len(layout.numeric_features)
    data = np.empty((row_count, entry_count))
    indices = np.empty((row_count, entry_count), np.intp)
    indices[:, :numeric_count] = layout.numeric_features
    for rows in blocks:
        data[rows, :numeric_count] = layout.encode_numbers(values[:, rows]).T
        features, indicators = layout.encode_categories(values[:, rows])
        indices[rows, numeric_count:] = features.T
        data[rows, numeric_count:] = indicators.T
    offsets = np.arange(row_count + 1) * entry_count
    compressed = sp.csr_matrix((data.ravel(), indices.ravel(), offsets), shape=(row_count, layout.width))
    compressed.eliminate_zeros()
    compressed.sort_indices()
    return compressed


class _OneHotLayout:
    """The parameters of a table's encoders as arrays, and the index of each feature."""

    def __init__(self, encoders: list[ColumnEncoder]) -> None:
        widths = np.array([encoder.width for encoder in encoders])
        ends = np.cumsum(widths)
        starts = ends - widths
        self.width = int(ends[-1])
        is_category = np.array([isinstance(encoder, CategoryEncoder) for encoder in encoders])
        had_missing = np.array([encoder.had_missing for encoder in encoders])

        self.category_indices = np.flatnonzero(is_category)
        self.category_starts = starts[is_category, None]
        self.missing_codes = np.where(had_missing, widths - 1, UNSEEN)[is_category, None]

        numbers = [encoder for encoder in encoders if isinstance(encoder, NumberEncoder)]
        self.number_indices = np.flatnonzero(~is_category)
        self.means = np.array([encoder.mean for encoder in numbers])[:, None]
        self.scales = np.array([encoder.scale for encoder in numbers])[:, None]
        lower, upper = stack_bounds(numbers)
        self.is_clipped = np.isfinite(lower[:, 0]) | np.isfinite(upper[:, 0])
        self.lower = lower[self.is_clipped]
        self.upper = upper[self.is_clipped]
        self.had_missing = had_missing[~is_category]

        starts = starts[~is_category]
        cycle_indices: list[int] = []
        periods: list[float] = []
        sine_features: list[int] = []
        for index, encoder in enumerate(numbers):
            if encoder.cycles:
                first = starts[index] + 1 + encoder.had_missing
                cycle_indices += [index] * len(encoder.cycles)
                periods += encoder.periods
                sine_features += range(first, first + 2 * len(encoder.cycles), 2)
        self.cycle_indices = np.array(cycle_indices, np.intp)
        self.periods = np.array(periods)[:, None]
        sines = np.array(sine_features, np.intp)
        extremes = ends[~is_category][self.is_clipped] - 1
        self.numeric_features = np.concatenate(
            [starts, starts[self.had_missing] + 1, sines, sines + 1, extremes]
        )

    def encode_numbers(self, values: FloatArray) -> FloatArray:
        """Return the values of `numeric_features`, shape (n_numeric_features, n_rows)."""
        numbers = values[self.number_indices]
        is_missing = np.isnan(numbers)
        angles = _compute_angles(numbers[self.cycle_indices], self.periods)
        waves = np.nan_to_num(np.concatenate([np.sin(angles), np.cos(angles)]))
        unclipped = numbers[self.is_clipped]
        is_extreme = (unclipped < self.lower) | (unclipped > self.upper)
        numbers[self.is_clipped] = np.clip(unclipped, self.lower, self.upper)
        numbers -= self.means
        numbers /= self.scales
        numbers[is_missing] = 0.0
        return np.concatenate([numbers, is_missing[self.had_missing], waves, is_extreme])

    def encode_categories(self, values: FloatArray) -> tuple[IndexArray, FloatArray]:
        """Return one feature index and its indicator for each category column and row."""
        codes = values[self.category_indices]
        codes = np.where(np.isnan(codes), self.missing_codes, codes).astype(np.intp)
        return self.category_starts + np.maximum(codes, 0), (codes >= 0).astype(np.float64)


def _compute_angles(values: FloatArray, period: float | FloatArray) -> FloatArray:
    return 2 * np.pi * (values / period % 1)
