"""The loss and the KKT conditions of a batch of eight rows, vectorized across the rows."""

from typing import NamedTuple

import numpy as np

from minrisk.losses.hinge_rows import DUAL_UPPER_BOUND, HingeRows
from minrisk.runtime import row_batch, simd
from minrisk.runtime.arrays import Array
from minrisk.runtime.jit import jit_inline
from minrisk.runtime.row_batch import SIZE, RowBatch, broadcast, load, transpose_rows
from minrisk.runtime.simd import Vector, select_equal, select_less
from minrisk.solvers.hinge.packed_basis import PackedBasis, fill_batch_scores

# The matrices of a workspace. Each has a row per projection or output, and a column per row of the batch.
PROJECTIONS, SCORES, DUALS, MARGINS, SLOPES = range(5)


class KKTEvaluation(NamedTuple):
    """Each field has an element per row. The last three are as in `find_violating_pair`."""

    loss: Vector
    dual_value: Vector  # duals @ margins, which is at most the loss
    up: Vector
    down: Vector
    violation: Vector


def allocate_kkt_workspace(basis: Array) -> Array:
    return simd.allocate_aligned((SLOPES + 1, simd.pad_length(max(basis.shape)), SIZE))


@jit_inline
def evaluate_kkt(
    loss: HingeRows, basis: PackedBasis, intercepts: Array, duals: Array, rows: RowBatch, workspace: Array
) -> KKTEvaluation:
    """Evaluate `rows` from `workspace[PROJECTIONS]`, and leave their margins in `workspace[MARGINS]`."""
    output_count = duals.shape[1]
    margins = workspace[MARGINS]
    batch_duals = workspace[DUALS]
    transpose_rows(duals, rows, batch_duals)
    _fill_batch_margins(loss, basis, intercepts, rows, workspace)
    positive_sum = dual_value = output = broadcast(0.0)
    up = down = broadcast(output_count)
    max_margin = up_margin = broadcast(-np.inf)
    down_margin = broadcast(np.inf)
    for index in range(0, SIZE * output_count, SIZE):
        margin = load(margins, index)
        dual = load(batch_duals, index)
        max_margin = select_less(max_margin, margin, margin, max_margin)
        positive_sum = positive_sum + select_less(0.0, margin, margin, 0.0)
        up_candidate = select_less(dual, DUAL_UPPER_BOUND, margin, -np.inf)
        up = select_less(up_margin, up_candidate, output, up)
        up_margin = select_less(up_margin, up_candidate, up_candidate, up_margin)
        down_candidate = select_less(0.0, dual, margin, np.inf)
        down = select_less(down_candidate, down_margin, output, down)
        down_margin = select_less(down_candidate, down_margin, down_candidate, down_margin)
        dual_value = dual_value + dual * margin
        output = output + 1.0
    if loss.simplex:
        shift = _select_reference_entries(loss, rows, margins)
        return KKTEvaluation(max_margin - shift, dual_value - shift, up, down, up_margin - down_margin)
    down_violation = 0.0 - down_margin
    up = select_less(down_violation, up_margin, up, output_count)
    down = select_less(down_violation, up_margin, output_count, down)
    violation = select_less(down_violation, up_margin, up_margin, down_violation)
    return KKTEvaluation(positive_sum, dual_value, up, down, violation)


@jit_inline
def evaluate_batch_loss_and_gap(
    loss: HingeRows,
    basis: PackedBasis,
    intercepts: Array,
    duals: Array,
    start: int,
    kkt_slack: Array,
    workspace: Array,
) -> tuple[Vector, Vector]:
    """Return the weighted loss and loss gap of the batch that begins at `start`, and set its `kkt_slack`."""
    row_count = len(kkt_slack)
    kkt = evaluate_kkt(loss, basis, intercepts, duals, row_batch.make_range(start, row_count), workspace)
    weights = simd.load_masked(loss.weights, start, row_count - start, broadcast(0.0))
    slack = select_less(0.0, weights, 0.0 - kkt.violation, np.inf)
    simd.store_masked(kkt_slack, start, row_count - start, slack)
    gap = weights * (kkt.loss - kkt.dual_value)
    return select_less(0.0, weights, weights * kkt.loss, 0.0), select_less(0.0, weights, gap, 0.0)


@jit_inline
def _fill_batch_margins(
    loss: HingeRows, basis: PackedBasis, intercepts: Array, rows: RowBatch, workspace: Array
) -> None:
    """With `unit_slopes`, the reference score is not subtracted: it shifts all margins of a row equally."""
    table_rows = row_batch.gather_indices(loss.table_rows, rows)
    margins = workspace[MARGINS]
    scores = workspace[MARGINS if loss.unit_slopes else SCORES]
    transpose_rows(loss.margin, table_rows, margins)
    fill_batch_scores(basis, workspace[PROJECTIONS], intercepts, loss.unit_slopes, scores)
    if not loss.unit_slopes:
        slopes = workspace[SLOPES]
        transpose_rows(loss.slope, table_rows, slopes)
        reference = _select_reference_entries(loss, rows, scores) if loss.simplex else broadcast(0.0)
        for index in range(0, SIZE * loss.margin.shape[1], SIZE):
            differences = load(scores, index) - reference
            simd.store(margins, index, load(margins, index) + load(slopes, index) * differences)


@jit_inline
def _select_reference_entries(loss: HingeRows, rows: RowBatch, table: Array) -> Vector:
    """Return each row's entry of `table` at its reference output."""
    reference_outputs = row_batch.gather_unsigned(loss.reference_outputs, rows)
    output = entries = broadcast(0.0)
    for index in range(0, SIZE * loss.margin.shape[1], SIZE):
        entries = select_equal(reference_outputs, output, load(table, index), entries)
        output = output + 1.0
    return entries
