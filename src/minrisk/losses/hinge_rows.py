"""Compiled operations on one row of a hinge loss, which `minrisk.losses.hinge` defines.

A unit of the dual q[k] adds slope[k] to the gradient of output k, and subtracts it from the gradient of the
row's reference output. In a simplex that is the true class. In a box it is a dummy output with index K, whose
score is always 0. A row's scores and margins are padded with `simd.pad_length`.
"""

from typing import NamedTuple

import numpy as np

from minrisk.runtime import simd
from minrisk.runtime.arrays import Array
from minrisk.runtime.jit import jit_inline, signed

# A dual of at least this value is at its upper bound of 1, up to rounding.
DUAL_UPPER_BOUND = 1 - 1e-14


class HingeRows(NamedTuple):
    """A hinge loss on a block of rows. Slopes are at most 1 in magnitude: `weights` hold each row's scale."""

    simplex: bool
    unit_slopes: bool  # whether the loss is a simplex whose slopes are all 1
    margin: Array
    slope: Array
    table_rows: Array  # the index of each row in `margin` and `slope`
    reference_outputs: Array
    weights: Array


@jit_inline
def fill_margins(loss: HingeRows, row: int, scores: Array, constant_factor: float, out: Array) -> None:
    """Set `out` to the margins at the K + 1 `scores`, or with `constant_factor=0` to their linear part."""
    output_count = loss.margin.shape[1]
    reference_score = scores[loss.reference_outputs[row]]
    offset = signed(loss.table_rows[row]) * output_count
    for k in range(0, output_count, simd.WIDTH):
        differences = simd.add_product(simd.load(scores, k), -1.0, reference_score)
        constants = simd.load_masked(loss.margin, offset + k, output_count - k, 0.0)
        constants = simd.add_product(0.0, constant_factor, constants)
        slopes = simd.load_masked(loss.slope, offset + k, output_count - k, 0.0)
        simd.store(out, k, simd.add_product(constants, slopes, differences))


@jit_inline
def project_duals(simplex: bool, values: Array, count: int) -> None:
    """Project `values[:count]` onto the unit simplex or the unit box, in place."""
    threshold = 0.0
    if simplex:
        maximum = values[0]
        for k in range(count):
            maximum = max(maximum, values[k])
        # A separate loop prevents LLVM from folding `maximum` into `threshold`, which would lose precision.
        for k in range(count):
            values[k] -= maximum
        # Michelot's algorithm raises the threshold until the excess above it sums to 1.
        threshold = -1.0
        support_size = 0
        while True:
            previous_size = support_size
            support_size = 0
            total = 0.0
            for k in range(count):
                in_support = values[k] > threshold
                total += values[k] if in_support else 0.0
                support_size += in_support
            if support_size == previous_size or support_size <= 1:
                break
            threshold = max(threshold, (total - 1) / support_size)
    for k in range(count):
        values[k] = min(max(values[k] - threshold, 0.0), 1.0)


@jit_inline
def find_violating_pair(simplex: bool, margins: Array, duals: Array, row: int) -> tuple[int, int, float]:
    """Return the row's maximal violating pair: the dual to increase, that to decrease, and the violation.

    In a box, one of the two is the dummy output. A negative violation means that the duals are at a vertex,
    and its magnitude is the distance of the margins from a kink.
    """
    count = duals.shape[1]
    if count == 1 and not simplex:
        up_violation = margins[0] if duals[row, 0] < 1 else -np.inf
        down_violation = -margins[0] if duals[row, 0] > 0 else -np.inf
        return (0, 1, up_violation) if up_violation > down_violation else (1, 0, down_violation)
    # Both searches are minimizations, so the margins of the duals that can increase are negated.
    up_minima = down_minima = simd.broadcast(np.inf)
    up_indices = down_indices = simd.broadcast(count)
    for k in range(0, count, simd.WIDTH):
        values = simd.load(margins, k)
        indices = simd.make_range(k)
        row_duals = simd.load_masked(duals, row * count + k, count - k, np.nan)  # NaN fails both comparisons.
        down_values = simd.select_less(0.0, row_duals, values, np.inf)
        up_values = simd.select_less(row_duals, DUAL_UPPER_BOUND, simd.add_product(0.0, -1.0, values), np.inf)
        down_indices = simd.select_less(down_values, down_minima, indices, down_indices)
        down_minima = simd.select_less(down_values, down_minima, down_values, down_minima)
        up_indices = simd.select_less(up_values, up_minima, indices, up_indices)
        up_minima = simd.select_less(up_values, up_minima, up_values, up_minima)
    down_margin = simd.reduce_min(down_minima)
    up_margin = -simd.reduce_min(up_minima)
    down = signed(simd.reduce_min(simd.select_less(down_margin, down_minima, count, down_indices)))
    up = signed(simd.reduce_min(simd.select_less(-up_margin, up_minima, count, up_indices)))
    if simplex:
        return up, down, up_margin - down_margin
    return (up, count, up_margin) if up_margin > -down_margin else (count, down, -down_margin)
