"""Tests for columns whose values identify rows or entities instead of measuring them."""

import re

import numpy as np

from minrisk.preprocessing.parsing import Column, factorize_text, match_pattern
from minrisk.runtime.arrays import FloatArray

# A column is nearly unique if it has this many distinct values for each cell.
MIN_UNIQUE_PROPORTION = 0.9
_MIN_ROW_COUNT = 10
_MIN_EXPECTED_TIES = 10
_MIN_SERIAL_DIGITS = 8
_MIN_CODE_DIGITS = 11

_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|uid|uuid)$|^id[\W_])|[a-z](Id|ID)$")
_ROW_NUMBER_NAME = re.compile(r"(?i)unnamed: \d+|__index_level_\d+__|index|row|rownames|key|n[or]\.?|#|")
_QUANTITY_NAME = re.compile(
    r"(?i)(?:^|[\W_]|(?-i:(?<=[a-z])(?=[A-Z])))"
    r"(?:rank(?:ing)?|position|place|placing|finish|standing|seed|percentile|priority|seniority|score|age"
    r"|year|month|week|day)s?(?![a-z])|rank"
)


def is_named_like_id(name: str) -> bool:
    """Return whether the name is one such as `id`, `store_id` or `CustomerID`."""
    return _ID_NAME.search(name.strip()) is not None


def is_named_like_quantity(name: str) -> bool:
    """Return whether the name is one such as `class_rank` or `year`, whose values resemble row numbers."""
    return _QUANTITY_NAME.search(name) is not None and not is_named_like_id(name)


def is_named_like_row_number(name: str) -> bool:
    """Return whether the name is one that a saved index gets, such as `Unnamed: 0`."""
    return _ROW_NUMBER_NAME.fullmatch(name.strip()) is not None


def holds_integers(values: FloatArray) -> bool:
    """Return whether all `values` are integral."""
    return bool(np.all(values == np.round(values)))


def holds_row_ids(values: FloatArray) -> bool:
    """Return whether `values`, which are in row order and not NaN, only tell the rows apart."""
    row_count = len(values)
    if row_count < _MIN_ROW_COUNT or not (holds_integers(values[:_MIN_ROW_COUNT]) and holds_integers(values)):
        return False
    if np.all(values[:-1] + 1 == values[1:]) and np.abs(values).max() < 1e15:
        return True
    tie_count = row_count - len(np.unique(values))
    if tie_count > (1 - MIN_UNIQUE_PROPORTION) * row_count:
        return False
    # Independent measurements in the same range would tie at least this often.
    expected_ties = row_count**2 / (2 * (float(values.max()) - float(values.min()) + 1))
    if expected_ties >= _MIN_EXPECTED_TIES:
        return tie_count <= expected_ties / 20
    return tie_count == 0 and _has_fixed_width(values, _MIN_SERIAL_DIGITS)


def holds_long_codes(column: Column, values: FloatArray) -> bool:
    """Return whether a column of integers or text, whose numbers are `values`, holds long codes."""
    present = values[~np.isnan(values)]
    is_long = np.abs(present) >= 1e15
    if not (is_long.any() or _has_fixed_width(present, _MIN_CODE_DIGITS)):
        return False
    text, _ = factorize_text(column.filter(~np.isnan(values)))
    if not match_pattern(text, r"^-?\d+$").all():
        return False
    if not is_long.any():
        return True
    if _holds_unix_times(present):
        return len(text) <= len(present) / 2
    return bool(is_long.mean() > 0.5 or len(np.unique(present)) < len(text))


def _has_fixed_width(values: FloatArray, min_digit_count: int) -> bool:
    """Return whether all `values` have the same number of digits, and are not rounded amounts or times."""
    smallest, largest = float(values.min()), float(values.max())
    if not 10 ** (min_digit_count - 1) <= smallest <= largest < np.inf or _holds_unix_times(values):
        return False
    return len(f"{smallest:.0f}") == len(f"{largest:.0f}") and bool(np.mean(values % 100 == 0) < 0.5)


def _holds_unix_times(values: FloatArray) -> bool:
    """Return whether `values` are seconds, or thousandths of them and so on, between 1995 and 2039."""
    return any(8e8 * unit <= values.min() and values.max() <= 2.2e9 * unit for unit in (1, 1e3, 1e6, 1e9))
