"""A sample of bounded size from a stream of parsed rows."""

import numpy as np

from minrisk.runtime.arrays import Array

MAX_SAMPLE_ROWS = 1000


class ValueSample:
    """A uniform sample of the rows of successive batches: those with the smallest random keys."""

    def __init__(self) -> None:
        self._random = np.random.default_rng(0)
        self._keys = np.empty(0)
        self._values: Array | None = None

    def add_rows(self, values: Array) -> None:
        """Sample from a batch of shape (n_columns, n_rows)."""
        keys: Array = self._random.random((values.shape[1],))
        rows = np.argpartition(keys, min(MAX_SAMPLE_ROWS, len(keys) - 1))[:MAX_SAMPLE_ROWS]
        keys = np.concatenate([self._keys, keys[rows]])
        values = values[:, rows] if self._values is None else np.hstack([self._values, values[:, rows]])
        kept = keys.argsort()[:MAX_SAMPLE_ROWS]
        self._keys = keys[kept]
        self._values = values[:, kept]

    def get_values(self) -> Array:
        """Return the sample: (n_columns, n_rows)."""
        return np.empty((0, 0)) if self._values is None else self._values
