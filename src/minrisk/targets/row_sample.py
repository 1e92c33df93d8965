"""The seeded sample of rows from which a fit's sketch and profiles are computed."""

from functools import lru_cache

import numpy as np

from minrisk.runtime.arrays import IndexArray


@lru_cache(maxsize=16)
def sample_indices(row_count: int, sample_size: int) -> IndexArray:
    """Return sorted distinct indices. The array is read-only, because the fits of a search share it."""
    indices = np.sort(np.random.default_rng(0).choice(row_count, sample_size, replace=False, shuffle=False))
    indices.flags.writeable = False
    return indices
