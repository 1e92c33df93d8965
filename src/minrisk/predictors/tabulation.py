"""Exact evaluation of a monotone step function of one raw output, from its values on a grid."""

from collections.abc import Callable

import numpy as np

from minrisk.runtime.arrays import Array

GRID_SIZE = 2048
# Fewer rows than this are faster to evaluate directly.
MIN_TABULATED_ROWS = 4 * GRID_SIZE
_BATCH_ROWS = 2**15


def evaluate_monotone(function: Callable[[Array], Array], raw: Array) -> Array:
    """Return `function(raw)`, where `raw` has one column and `function` is a monotone step function.

    It is constant between two grid points at which it is equal, so only the rows near a step are evaluated.
    """
    values = raw[:, 0]
    # Quantiles keep an outlier from stretching the grid.
    low, high = np.quantile(values[:: len(values) // GRID_SIZE], [0.001, 0.999])
    spacing = (high - low) / (GRID_SIZE - 5)
    if spacing <= 1e-12 * max(abs(low), abs(high), 1):
        return function(raw)
    origin = low - 2 * spacing
    table = function(origin + spacing * np.arange(GRID_SIZE)[:, None])
    # Rounding can put a row in a neighboring cell, and the end cells also take the rows beyond the grid.
    is_uncertain = np.ones(GRID_SIZE, dtype=bool)
    is_uncertain[1:-2] = table[:-3] != table[3:]
    results = np.empty(len(values), table.dtype)
    uncertain_rows = []
    for start in range(0, len(values), _BATCH_ROWS):
        rows = slice(start, start + _BATCH_ROWS)
        cells = ((values[rows] - origin) * (1 / spacing)).clip(0, GRID_SIZE - 1).astype(np.intp)
        table.take(cells, out=results[rows], mode="clip")  # The default mode would buffer the output.
        uncertain_rows.append(start + np.flatnonzero(is_uncertain.take(cells)))
    remaining = np.concatenate(uncertain_rows)
    results[remaining] = function(raw[remaining])
    return results
