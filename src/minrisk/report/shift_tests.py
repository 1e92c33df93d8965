"""Tests of whether a column of new rows has the distribution that a profile records.

Each compares two counts by Fisher's exact test, with a Bonferroni correction for the counts that it could
have compared. The count of new values beyond an order statistic of the training sample has the same
hypergeometric tail, so the tests assume nothing about the distribution and hold for any number of rows.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from minrisk.preprocessing.categorical import UNSEEN
from minrisk.runtime.arrays import Array, FloatArray, IndexArray
from minrisk.targets.training_profile import CategoryProfile, ColumnProfile, sort_columns

# Only the counts with the largest normal scores get an exact p-value, which is slow to compute.
_MAX_EXACT_TESTS = 3


class Shift(NamedTuple):
    """The change of one proportion. `event` says which rows it counts."""

    event: str
    training_rate: float
    rate: float
    p_value: float


NO_SHIFT = Shift("", np.nan, np.nan, 1.0)


def find_increase(
    training_counts: IndexArray, training_total: int, counts: IndexArray, total: int
) -> tuple[int, float]:
    """Return the index of the count whose proportion rose most significantly, and its uncorrected p-value."""
    from scipy.stats import hypergeom  # It is slow to import, and `predict` rarely needs it.

    pooled = training_counts.astype(np.int64) + counts
    pooled_total = training_total + total
    scores = (counts / total - training_counts / training_total) / np.sqrt(
        (pooled + 0.5) * (pooled_total - pooled + 0.5)
    )
    indices = np.argsort(-scores, kind="stable")[:_MAX_EXACT_TESTS]
    p_values = hypergeom.sf(counts[indices] - 1, pooled_total, total, pooled[indices])
    # Among p-values that underflow, the largest score is first.
    return int(indices[p_values.argmin()]), float(p_values.min())


def compare_counts(
    events: Sequence[str], training_counts: IndexArray, training_total: int, counts: IndexArray, total: int
) -> Shift:
    """Return the most significant rise or fall among `events`, corrected for their number."""
    index, p_value = find_increase(
        np.concatenate([training_counts, training_total - training_counts]),
        training_total,
        np.concatenate([counts, total - counts]),
        total,
    )
    index %= len(events)
    rates = training_counts[index] / training_total, counts[index] / total
    return Shift(events[index], *rates, min(2 * len(events) * p_value, 1.0))


def compare_missing_rates(profile: ColumnProfile, index: int, values: FloatArray) -> Shift:
    """Test the proportion of missing cells in the column at `index`."""
    training_counts = np.array([profile.row_count - int(profile.present_counts[index])])
    counts = np.array([np.count_nonzero(np.isnan(values))])
    if not (training_counts.any() or counts.any()):
        return NO_SHIFT
    return compare_counts(["missing"], training_counts, profile.row_count, counts, len(values))


def count_tails(profile: ColumnProfile, index: int, values: FloatArray) -> tuple[Array, int, Array, int]:
    """Count the values below each quantile and then those above each, in training and in `values`.

    Return the arguments of `find_increase`.
    """
    ordered = sort_columns(values[~np.isnan(values)])
    quantiles = profile.quantiles[index]
    training_total = int(profile.present_counts[index])
    training_counts = [profile.below_counts[index], training_total - profile.at_most_counts[index]]
    counts = [ordered.searchsorted(quantiles), len(ordered) - ordered.searchsorted(quantiles, "right")]
    return np.concatenate(training_counts), training_total, np.concatenate(counts), len(ordered)


def compare_numbers(
    profile: ColumnProfile, index: int, values: FloatArray, format_value: Callable[[float], str]
) -> Shift:
    """Test whether more of the present values lie below or above a quantile of the column at `index`."""
    training_counts, training_total, counts, total = count_tails(profile, index, values)
    if not (training_total and total):
        return NO_SHIFT
    tail, p_value = find_increase(training_counts, training_total, counts, total)
    is_above, level = divmod(tail, profile.quantiles.shape[1])
    event = f"{'above' if is_above else 'below'} {format_value(float(profile.quantiles[index, level]))}"
    rates = training_counts[tail] / training_total, counts[tail] / total
    return Shift(event, *rates, min(len(counts) * p_value, 1.0))


def compare_categories(profile: CategoryProfile, labels: Sequence[str], codes: FloatArray) -> list[Shift]:
    """Test the proportions of the frequent categories, and that of the categories unseen in training."""
    codes = codes[~np.isnan(codes)]
    if not (len(codes) and profile.present_count):
        return []
    count_by_label = dict(
        zip(labels, np.bincount(codes[codes >= 0].astype(np.intp), minlength=len(labels)), strict=True)
    )
    frequent = compare_counts(
        [f"equal to {label!r}" for label in profile.counts],
        np.array(list(profile.counts.values())),
        profile.present_count,
        np.array([count_by_label.get(label, 0) for label in profile.counts]),
        len(codes),
    )
    # The stored categories were selected by their counts, so the correction covers the others too.
    p_value = min(frequent.p_value * profile.category_count / len(profile.counts), 1.0)
    # By the Good-Turing estimate, a new row is unseen no more often than a training row is rare.
    unseen_count = np.count_nonzero(codes == UNSEEN)
    _, unseen_p_value = find_increase(
        np.array([profile.rare_count]), profile.present_count, np.array([unseen_count]), len(codes)
    )
    unseen = Shift("unseen in training", 0.0, unseen_count / len(codes), unseen_p_value)
    return [frequent._replace(p_value=p_value), unseen]


def combine_shifts(shifts: Sequence[Shift]) -> Shift:
    """Return the most significant of one column's `shifts`, corrected for their number."""
    shift = min(shifts, key=lambda shift: (shift.p_value, not shift.event))
    return shift._replace(p_value=min(len(shifts) * shift.p_value, 1.0))
