"""Finds what would make cross-validation optimistic: copies of rows, entity ids and leaked labels."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd

from minrisk.preprocessing import identifiers
from minrisk.preprocessing.parsed_table import ColumnSchema, ParsedTable
from minrisk.runtime.arrays import Array, FloatArray, IndexArray

# Repeats are copies only if they exceed those of independent columns by this proportion of the rows.
MIN_EXCESS_PROPORTION = 0.01
# Independent columns that repeat this proportion of the rows explain any repeats. From the lower
# proportion, they explain repeats whose labels vary.
SATURATED_REPEAT_PROPORTION = 0.5
DISCRETE_REPEAT_PROPORTION = 0.01
MIN_DISTINCT_ROWS = 20
# Labels agree almost perfectly if their distance is below this fraction of that between random rows.
MAX_DISTANCE_RATIO = 0.05

MIN_PAIR_COUNT = 20
MIN_ENTITY_COUNT = 20
MAX_ROWS_PER_UNNAMED_ENTITY = 30
MIN_ENTITY_STANDARD_ERRORS = 4.0
# Columns are inspected on a sample of about this many cells.
MAX_INSPECTED_CELLS = 2_000_000
MIN_INSPECTED_ROWS = 500
MAX_REPORTED_COLUMNS = 3
_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


class _AdjacentPairs(NamedTuple):
    """The pairs of rows that are adjacent, or a given lag apart, when a column is sorted."""

    distances: FloatArray  # between their labels
    is_tied: Array  # whether the column has the same value in both


def find_copy_groups(table: ParsedTable, ranks: IndexArray) -> IndexArray | None:
    """Return an index for each distinct row if equal rows are copies, or None if they arise by chance.

    The reference is the table with each column shuffled independently. Dependent discrete columns repeat
    more often than that, but their labels then vary, unlike those of copies.
    """
    row_count = len(table)
    groups = _factorize_rows(table.values, row_count)
    distinct_count = groups.max() + 1
    repeat_proportion = 1 - distinct_count / row_count
    if repeat_proportion < MIN_EXCESS_PROPORTION or distinct_count < MIN_DISTINCT_ROWS:
        return None
    if any(_is_mostly_filled(table.values[index]) for index in table.blocks):
        return groups  # Texts, and the rows of a wide matrix, do not coincide by chance.
    generator = np.random.default_rng(0)
    shuffled = _factorize_rows(map(generator.permutation, table.values), row_count)
    chance_proportion = 1 - (shuffled.max() + 1) / row_count
    sampling_error = np.sqrt(2 * chance_proportion / row_count)
    if repeat_proportion - chance_proportion < MIN_EXCESS_PROPORTION + 2 * sampling_error:
        return None
    if chance_proportion < DISCRETE_REPEAT_PROPORTION:
        return groups
    if chance_proportion >= SATURATED_REPEAT_PROPORTION:
        return None
    pairs = _pair_adjacent_rows(groups, ranks, is_ordered=False)
    chance_distance = 1 - np.square(np.bincount(ranks) / row_count).sum()
    return groups if pairs.distances[pairs.is_tied].mean() < MAX_DISTANCE_RATIO * chance_distance else None


def describe_suspect_columns(
    table: ParsedTable,
    ranks: IndexArray,
    copy_groups: IndexArray | None,
    *,
    is_ordered: bool,
    reports_entities: bool,
) -> list[str]:
    """Return notes on the columns that look like a repeated entity's id, or that alone predict the label."""
    rows = np.arange(len(table)) if copy_groups is None else np.unique(copy_groups, return_index=True)[1]
    sample_size = max(MAX_INSPECTED_CELLS // len(table.columns), MIN_INSPECTED_ROWS)
    rows = np.random.default_rng(0).permutation(rows)[:sample_size]
    ranks = ranks[rows]
    chance_distances = _compute_distances(ranks, is_ordered)
    entity_names = []
    leak_names = []
    for column, values in zip(table.columns, table.values, strict=True):
        if column.kind in ("text", "sparse"):
            continue
        values = values[rows]
        pairs = _pair_adjacent_rows(values, ranks, is_ordered)
        if _identifies_entities(column, values, ranks, pairs, is_ordered):
            entity_names.append(column.name)
        elif _predicts_label(column, pairs, chance_distances):
            leak_names.append(column.name)
    entity_names.sort(key=lambda name: not identifiers.is_named_like_id(name))
    entity_notes = [
        f"{name!r} may identify an entity that has several rows. If new rows will come from other entities, "
        "the estimated cost is too low: make that column the group."
        for name in entity_names[: MAX_REPORTED_COLUMNS if reports_entities else 0]
    ]
    leak_notes = [
        f"{name!r} alone predicts the label almost perfectly. If it is unknown when a prediction is needed, "
        "set it to be ignored."
        for name in leak_names[:MAX_REPORTED_COLUMNS]
    ]
    return entity_notes + leak_notes


def _is_mostly_filled(values: FloatArray) -> bool:
    return bool(np.isnan(values).mean() < MIN_EXCESS_PROPORTION)


def _factorize_rows(columns: Iterable[FloatArray], row_count: int) -> IndexArray:
    """Return the same index for equal rows, from a 64-bit hash of each."""
    hashes = np.zeros(row_count, np.uint64)
    for column in columns:
        canonical = np.where(np.isnan(column), np.inf, column + 0.0)  # NaN and 0 have several bit patterns.
        hashes = hashes * _HASH_MULTIPLIER + pd.util.hash_array(canonical)
    return pd.factorize(hashes)[0]


def _compute_distances(ranks: IndexArray, is_ordered: bool, lag: int = 1) -> FloatArray:
    differences = np.abs(np.subtract(ranks[lag:], ranks[:-lag], dtype=np.float64))
    return differences if is_ordered else np.sign(differences)


def _pair_adjacent_rows(values: Array, ranks: IndexArray, is_ordered: bool, lag: int = 1) -> _AdjacentPairs:
    order = np.argsort(values, kind="stable")
    sorted_values = values[order]
    return _AdjacentPairs(
        _compute_distances(ranks[order], is_ordered, lag), sorted_values[lag:] == sorted_values[:-lag]
    )


def _identifies_entities(
    column: ColumnSchema, values: FloatArray, ranks: IndexArray, pairs: _AdjacentPairs, is_ordered: bool
) -> bool:
    """Return whether many values repeat, and the name or the labels show that they are not measurements."""
    present = values[~np.isnan(values)]
    tie_count = int(pairs.is_tied.sum())
    entity_count = len(present) - tie_count
    if tie_count < MIN_PAIR_COUNT or entity_count < MIN_ENTITY_COUNT:
        return False
    if identifiers.is_named_like_id(column.name):
        return True
    is_code = column.kind == "category" or (column.kind == "number" and identifiers.holds_integers(present))
    if not is_code or len(present) > MAX_ROWS_PER_UNNAMED_ENTITY * entity_count:
        return False
    # For a measurement, the labels at adjacent values are as similar as those at one value.
    within = pairs.distances[pairs.is_tied]
    lagged = _pair_adjacent_rows(values, ranks, is_ordered, lag=-(-len(present) // entity_count))
    between = lagged.distances[~lagged.is_tied]
    error = pairs.distances.std() * np.sqrt(1 / len(within) + 1 / len(between))
    return bool(between.mean() - within.mean() > MIN_ENTITY_STANDARD_ERRORS * error)


def _predicts_label(column: ColumnSchema, pairs: _AdjacentPairs, chance_distances: FloatArray) -> bool:
    """Return whether the nearest neighbor in this column nearly always has the same label."""
    if np.count_nonzero(chance_distances) < MIN_PAIR_COUNT:
        return False
    is_mostly_tied = 2 * pairs.is_tied.sum() > len(pairs.is_tied)
    distances = (
        pairs.distances[pairs.is_tied] if column.kind == "category" and is_mostly_tied else pairs.distances
    )
    return bool(distances.mean() < MAX_DISTANCE_RATIO * chance_distances.mean())
