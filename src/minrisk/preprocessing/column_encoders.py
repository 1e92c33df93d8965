"""How the parsed values of one column become features.

An encoder is a declarative record of JSON values. `feature_matrix` applies all of a table's at once.
"""

from dataclasses import dataclass, field, replace

import numpy as np

from minrisk.preprocessing.categorical import CategorySchema
from minrisk.preprocessing.clock import SECONDS_PER_DAY, DurationSchema
from minrisk.preprocessing.datetime import DateSchema
from minrisk.preprocessing.numeric import NumberSchema
from minrisk.preprocessing.parsed_table import ColumnSchema
from minrisk.preprocessing.sparse import SparseSchema
from minrisk.preprocessing.text import TextSchema
from minrisk.runtime.arrays import FloatArray

# The period of each cycle, by kind, in the unit of the parsed values.
CYCLE_PERIODS = {
    "date": {"year": 365.2425, "week": 7.0, "day": 1.0},
    "time": {"day": float(SECONDS_PER_DAY)},
}
# A value is extreme beyond a gap of this many times the range of the values before the gap.
_EXTREME_GAP_RATIO = 30
# With fewer distinct values than this, that range says little, so the gap must be wider.
_MIN_DISTINCT_COUNT = 6
_FEW_VALUES_GAP_RATIO = 1000
# Moments are computed for about this many values at a time, which bounds the temporary arrays.
_BLOCK_SIZE = 1 << 18


@dataclass(frozen=True)
class _ColumnEncoder[SchemaType: ColumnSchema]:
    """`missing_rate` is the weighted proportion of the training rows in which the column was missing."""

    schema: SchemaType
    missing_rate: float

    @property
    def name(self) -> str:
        """The name of the input column."""
        return self.schema.name

    @property
    def kind(self) -> str:
        """The kind of the input column."""
        return self.schema.kind

    @property
    def had_missing(self) -> bool:
        """Whether the one-hot output has an indicator of missing cells."""
        return self.missing_rate > 0


@dataclass(frozen=True)
class NumberEncoder(_ColumnEncoder[NumberSchema | DateSchema | DurationSchema]):
    """Encodes a number, date, time or duration x. The one-hot features are, in order:

    - (clip(x, lower, upper) - mean) / scale, or 0 if x is missing;
    - whether x is missing, if `had_missing`;
    - the sine and cosine of 2 pi x / period for each of `cycles`, or 0 if x is missing;
    - whether x was clipped, if there is a bound.
    """

    mean: float = 0.0
    scale: float = 1.0
    lower: float | None = None
    upper: float | None = None
    cycles: list[str] = field(default_factory=list)

    @property
    def is_clipped(self) -> bool:
        """Whether training had extreme values."""
        return self.lower is not None or self.upper is not None

    @property
    def periods(self) -> list[float]:
        """The period of each of `cycles`."""
        return [CYCLE_PERIODS[self.kind][cycle] for cycle in self.cycles]

    @property
    def width(self) -> int:
        """The number of one-hot features."""
        return 1 + self.had_missing + 2 * len(self.cycles) + self.is_clipped

    def get_feature_names(self, output: str) -> list[str]:
        """Return the names of the features for `output`, which is "onehot" or "codes"."""
        names = [self.name]
        if output == "onehot" and self.had_missing:
            names.append(f"{self.name} is missing")
        names += [f"{self.name} ({cycle} {wave})" for cycle in self.cycles for wave in ("sin", "cos")]
        if output == "onehot" and self.is_clipped:
            names.append(f"{self.name} is extreme")
        return names


@dataclass(frozen=True)
class CategoryEncoder(_ColumnEncoder[CategorySchema]):
    """Encodes a category as one indicator for each of `categories`, then one for missing if `had_missing`."""

    @property
    def categories(self) -> list[str]:
        """The values in training."""
        return self.schema.categories

    @property
    def ordered(self) -> bool:
        """Whether `categories` are in a declared order."""
        return self.schema.ordered

    @property
    def width(self) -> int:
        """The number of one-hot features."""
        return len(self.categories) + self.had_missing

    def get_feature_names(self, output: str) -> list[str]:
        """Return the names of the features for `output`, which is "onehot" or "codes"."""
        if output == "codes":
            return [self.name]
        names = [f"{self.name}={category}" for category in self.categories]
        return [*names, f"{self.name} is missing"] if self.had_missing else names


@dataclass(frozen=True)
class BlockEncoder(_ColumnEncoder[TextSchema | SparseSchema]):
    """Passes on the sparse features that the schema computes. The "codes" output has none of them."""

    @property
    def width(self) -> int:
        """The number of one-hot features."""
        return self.schema.width

    def get_feature_names(self, output: str) -> list[str]:
        """Return the names of the features for `output`, which is "onehot" or "codes"."""
        return [] if output == "codes" else self.schema.get_feature_names()


type ColumnEncoder = NumberEncoder | CategoryEncoder | BlockEncoder


def create_encoder(schema: ColumnSchema, values: FloatArray, weights: FloatArray) -> ColumnEncoder:
    """Return a column's encoder with its set of features. `fit_scaling` then sets the mean and scale."""
    is_missing = np.isnan(values)
    missing_rate = float(weights[is_missing].sum() / weights.sum())
    if isinstance(schema, CategorySchema):
        return CategoryEncoder(schema, missing_rate)
    if isinstance(schema, TextSchema | SparseSchema):
        return BlockEncoder(schema, missing_rate)
    distinct = np.unique(values[(weights > 0) & ~is_missing])
    upper = _find_upper_bound(distinct)
    negated_lower = _find_upper_bound(-distinct[::-1])
    lower = None if negated_lower is None else -negated_lower
    cycles = [
        cycle
        for cycle, period in CYCLE_PERIODS.get(schema.kind, {}).items()
        if np.ptp(distinct) >= 0.9 * period and np.ptp(distinct % period) > 1e-6
    ]
    return NumberEncoder(schema, missing_rate, lower=lower, upper=upper, cycles=cycles)


def fit_scaling(
    encoders: list[ColumnEncoder], values: FloatArray, weights: FloatArray
) -> list[ColumnEncoder]:
    """Return `encoders` with the weighted means and standard deviations of `values`.

    `values` has shape (n_columns, n_rows). A column without any value keeps its mean and scale.
    """
    fitted = list(encoders)
    numeric = [(index, each) for index, each in enumerate(encoders) if isinstance(each, NumberEncoder)]
    block_length = max(_BLOCK_SIZE // len(weights), 1)
    for start in range(0, len(numeric), block_length):
        indices, block_encoders = zip(*numeric[start : start + block_length], strict=True)
        block = np.clip(values[list(indices)], *stack_bounds(list(block_encoders)))
        means, scales = _compute_moments(block, weights)
        for index, encoder, mean, scale in zip(indices, block_encoders, means, scales, strict=True):
            if not np.isnan(mean):
                fitted[index] = replace(encoder, mean=float(mean), scale=float(scale))
    return fitted


def get_categories_by_index(encoders: list[ColumnEncoder]) -> dict[int, list[str]]:
    """Return the categories of each category column, by its index in `encoders`."""
    return {
        index: each.categories for index, each in enumerate(encoders) if isinstance(each, CategoryEncoder)
    }


def stack_bounds(encoders: list[NumberEncoder]) -> tuple[FloatArray, FloatArray]:
    """Return the lower and upper bounds, each of shape (n_encoders, 1) and infinite where there is none."""
    lower = np.array([-np.inf if encoder.lower is None else encoder.lower for encoder in encoders])
    upper = np.array([np.inf if encoder.upper is None else encoder.upper for encoder in encoders])
    return lower[:, None], upper[:, None]


def _find_upper_bound(distinct: FloatArray) -> float | None:
    """Return the bound at which to clip the extreme ones among the sorted `distinct` values, or None.

    A sentinel such as 999999999 would otherwise set the scale, and make the other values indistinguishable.
    The bound lies above those, so that trees can still separate it.
    """
    count = len(distinct)
    first = count // 4
    start = max(first + 1, (count - 1) // 2)
    with np.errstate(over="ignore"):
        ranges = distinct[start:-1] - distinct[first]
        ratio = _EXTREME_GAP_RATIO if count >= _MIN_DISTINCT_COUNT else _FEW_VALUES_GAP_RATIO
        is_gap = np.diff(distinct[start:]) / ratio > ranges
    if not is_gap.any():
        return None
    index = int(is_gap.argmax())
    return float(distinct[start + index] + ranges[index] / 2)


def _compute_moments(values: FloatArray, weights: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the weighted mean and standard deviation of each row of `values`, ignoring NaN."""
    if not weights.all():
        values = values[:, weights > 0]
        weights = weights[weights > 0]
    is_missing = np.isnan(values)
    smallest, largest = np.fmin.reduce(values, axis=1), np.fmax.reduce(values, axis=1)
    # Working in units of the range avoids overflow and underflow.
    half_range = largest / 2 - smallest / 2
    is_constant = half_range <= 0.5e-15 * np.maximum(np.abs(smallest), np.abs(largest))
    midpoint = smallest + half_range
    total_weights = np.einsum("ij,j->i", ~is_missing, weights) if is_missing.any() else weights.sum()
    with np.errstate(invalid="ignore", divide="ignore"):
        units = values - midpoint[:, None]
        units /= half_range[:, None]
        units[is_missing] = 0.0
        unit_means = np.einsum("ij,j->i", units, weights) / total_weights
        units -= unit_means[:, None]
        units[is_missing] = 0.0
        unit_deviations = np.sqrt(np.einsum("ij,ij,j->i", units, units, weights) / total_weights)
    means = np.where(is_constant, smallest, midpoint + half_range * unit_means)
    return means, np.where(is_constant, np.maximum(np.abs(smallest), 1.0), half_range * unit_deviations)
