"""The sample of a large Parquet table on which a model is selected."""

from collections import Counter

import numpy as np

from minrisk.preprocessing.parsing import factorize_text
from minrisk.tables.parquet import ParquetTable
from minrisk.tables.row_batch import RowBatch
from minrisk.targets.levels import MAX_LEVELS

MAX_SAMPLE_ROWS = 200_000
MAX_SAMPLE_CELLS = 1 << 23
MIN_SAMPLE_ROWS = 1000
MIN_ROWS_PER_LABEL = 5
# A target with more distinct values than this is refused later, so they need not be sampled.
_MAX_TRACKED_LABELS = 4 * MAX_LEVELS


def get_sample_size(table: ParquetTable) -> int:
    """Return the expected number of rows in a sample, which may exceed the number in the table."""
    return min(MAX_SAMPLE_ROWS, max(MAX_SAMPLE_CELLS // len(table.header), MIN_SAMPLE_ROWS))


def draw_sample(table: ParquetTable, target_index: int) -> RowBatch:
    """Return a seeded uniform sample of the rows, together with the first few rows of each label."""
    random = np.random.default_rng(0)
    probability = get_sample_size(table) / max(table.row_count, 1)
    label_counts: Counter[str] = Counter()
    batches = []
    for batch in table.iter_batches():
        is_sampled = random.random(len(batch)) < probability
        labels, label_indices = factorize_text(batch.columns[target_index])
        for index, label in enumerate(labels.to_pylist()):
            if label_counts[label] < MIN_ROWS_PER_LABEL and len(label_counts) <= _MAX_TRACKED_LABELS:
                row_indices = np.flatnonzero(label_indices == index)[
                    : MIN_ROWS_PER_LABEL - label_counts[label]
                ]
                is_sampled[row_indices] = True
                label_counts[label] += len(row_indices)
        batches.append(batch.filter(is_sampled))
    return table.concatenate(batches)
