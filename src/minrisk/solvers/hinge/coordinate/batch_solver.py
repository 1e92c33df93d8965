"""Coordinate ascent on short dense rows, vectorized across batches of eight rows.

Each row of a batch plans one pair update from the same point, as in a Jacobi iteration. If the combined
update would overshoot, the later rows are deferred to the next batch.
"""

from typing import NamedTuple

import numpy as np

from minrisk.runtime import row_batch, simd
from minrisk.runtime.arrays import Array
from minrisk.runtime.jit import jit_compact, jit_inline, signed, unsigned
from minrisk.runtime.row_batch import SIZE, RowBatch, broadcast, load
from minrisk.solvers.hinge.block import LossAndGap
from minrisk.solvers.hinge.coordinate.active_set import (
    CoordinateState,
    begin_epoch,
    begin_outer_iteration,
    end_epoch,
)
from minrisk.solvers.hinge.coordinate.pair_update import (
    VIOLATION_TOLERANCE,
    BlockArrays,
    add_update_gradient,
    multiply_update,
    plan_pair_update,
    update_duals,
)
from minrisk.solvers.hinge.coordinate.solver import DualCoordinateSolver, supports_single_call
from minrisk.solvers.hinge.kkt import PROJECTIONS, evaluate_batch_loss_and_gap, evaluate_kkt
from minrisk.solvers.hinge.packed_basis import PackedBasis
from minrisk.solvers.hinge.problem import HingeProblem, Iterate

# The limit on a combined update, relative to the exact line search. Longer ones make the centers oscillate.
MAX_RELAXATION = 1.2
# With more rows, memory latency dominates the arithmetic that batches save.
MAX_ROWS = 25_000
# Several pair updates per row are faster if rows are long, or so few that most are at a kink.
MAX_COLUMNS = 200
MIN_ROWS_PER_COLUMN = 12

# The matrices of `BatchWorkspace.buffers`.
FEATURES, PROJECTION_GRADIENTS, WEIGHT_GRADIENT, PAIRS = range(4)
# The rows of PAIRS, which has a column for each row of the batch.
VIOLATION, UP, DOWN, STEP = range(4)


def supports_row_batches(problem: HingeProblem) -> bool:
    """Return whether the rows are dense, few and short, and there are several independent intercepts."""
    design = problem.blocks.design
    return (
        isinstance(design.store, np.ndarray)
        and supports_single_call(problem)
        and problem.intercepts_are_untied
        and len(problem.basis) > 1
        and design.n_rows <= MAX_ROWS
        and design.n_columns <= min(MAX_COLUMNS, design.n_rows / MIN_ROWS_PER_COLUMN)
    )


class BatchWorkspace(NamedTuple):
    kkt: Array  # the workspace of `evaluate_kkt`
    buffers: Array
    violating_positions: Array  # the positions in the batch of the rows that violate the KKT conditions
    projection_count: int


class RowBatchSolver(DualCoordinateSolver):
    """One compiled call runs the epochs of an outer iteration and the evaluation after them."""

    def __init__(self, problem: HingeProblem, start: Iterate | None, seed: int) -> None:
        super().__init__(problem, start, seed)
        projection_count = problem.basis.shape[1]
        padded_count = simd.pad_length(projection_count)
        column_count = problem.blocks.design.n_columns
        vectors_per_row = -(-column_count // SIZE)
        buffer_length = max(padded_count * vectors_per_row, simd.pad_length(column_count), 2 * padded_count)
        self._workspace = BatchWorkspace(
            self._block.kkt_workspace,
            simd.allocate_aligned((PAIRS + 1, buffer_length, SIZE)),
            np.zeros(SIZE, np.uint64),
            projection_count,
        )

    def update_projections(self) -> None:
        self._block.projections = self._block.design.matmat(self.point.weights)

    def _run_epochs_and_evaluate(self) -> LossAndGap:
        block = self._block
        X = block.design.store
        assert isinstance(X, np.ndarray)
        loss, loss_gap = _run_outer_iteration(
            X, self._block_arrays[block], block.packed_basis, self._state, self.point.weights, self._workspace
        )
        return LossAndGap(loss, loss_gap)


@jit_compact
def _run_outer_iteration(
    X: Array,
    block: BlockArrays,
    basis: PackedBasis,
    state: CoordinateState,
    weights: Array,
    workspace: BatchWorkspace,
) -> tuple[float, float]:
    """Run the epochs, and return the loss and the loss gap of all rows."""
    begin_outer_iteration(state, block.kkt_slack)
    is_complete = False
    while not is_complete:
        begin_epoch(state, block.scratch[1])
        _run_epoch(X, block, basis, state, weights, workspace)
        is_complete = end_epoch(state, block.kkt_slack)
    loss_sums = gap_sums = broadcast(0.0)
    for start in range(0, len(X), SIZE):
        _project_batch(X, row_batch.make_range(start, len(X)), weights, workspace)
        losses, gaps = evaluate_batch_loss_and_gap(
            block.loss, basis, state.intercepts, block.duals, start, block.kkt_slack, workspace.kkt
        )
        loss_sums = loss_sums + losses
        gap_sums = gap_sums + gaps
    return simd.reduce_sum(loss_sums), simd.reduce_sum(gap_sums)


@jit_inline
def _run_epoch(
    X: Array,
    block: BlockArrays,
    basis: PackedBasis,
    state: CoordinateState,
    weights: Array,
    workspace: BatchWorkspace,
) -> None:
    intercepts = state.intercepts
    intercept_gradient = block.scratch[0]
    pairs = workspace.buffers[PAIRS]
    positions = workspace.violating_positions
    inverse_curvature = 1 / state.scalars["curvature"]
    intercept_rate = state.scalars["intercept_inverse_curvature"]
    active_count = state.scalars["active_count"]
    violation_sum = mass_sum = 0.0
    start = 0
    while start < active_count:
        # Find each row's maximal violating pair.
        rows = state.active_rows[start:active_count]
        batch = row_batch.gather_indices(state.active_rows, row_batch.make_range(start, active_count))
        _project_batch(X, batch, weights, workspace)
        kkt = evaluate_kkt(block.loss, basis, intercepts, block.duals, batch, workspace.kkt)
        simd.store(pairs, SIZE * VIOLATION, kkt.violation)
        simd.store(pairs, SIZE * UP, kkt.up)
        simd.store(pairs, SIZE * DOWN, kkt.down)
        update_count = 0
        for position in range(min(SIZE, len(rows))):
            block.kkt_slack[unsigned(rows[position])] = -pairs[VIOLATION, position]
            positions[unsigned(update_count)] = position
            update_count += pairs[VIOLATION, position] > VIOLATION_TOLERANCE

        # Halve the number of updates until their sum does not overshoot.
        completed_count = SIZE
        while True:
            slope, batch_violation, batch_mass = _plan_updates(
                rows, update_count, block, state, inverse_curvature, workspace
            )
            squares = simd.broadcast(0.0)
            for k in range(0, len(intercepts), simd.WIDTH):
                change = simd.load(intercept_gradient, k)
                squares = simd.add_product(squares, change, change)
            curvature = inverse_curvature * _fill_weight_gradient(X, rows, update_count, workspace)
            if (
                update_count <= 1
                or curvature + intercept_rate * simd.reduce_sum(squares) <= MAX_RELAXATION * slope
            ):
                break
            update_count //= 2
            completed_count = signed(positions[update_count])

        # Apply the updates to the duals, the weights and the intercepts.
        for index in range(update_count):
            position = positions[index]
            up = _to_output_index(pairs[UP, position])
            down = _to_output_index(pairs[DOWN, position])
            update_duals(block.duals, unsigned(rows[position]), up, down, pairs[STEP, position])
        _add_to_weights(-inverse_curvature, workspace.buffers[WEIGHT_GRADIENT], weights)
        for k in range(0, len(intercepts), simd.WIDTH):
            change = simd.load(intercept_gradient, k)
            simd.store(intercepts, k, simd.add_product(simd.load(intercepts, k), -intercept_rate, change))
            total = simd.add_product(simd.load(state.intercept_gradient, k), 1.0, change)
            simd.store(state.intercept_gradient, k, total)
        violation_sum += batch_violation
        mass_sum += batch_mass
        start += completed_count
    state.scalars["violation_sum"] = violation_sum
    state.scalars["mass_sum"] = mass_sum


@jit_inline
def _plan_updates(
    rows: Array,
    update_count: int,
    block: BlockArrays,
    state: CoordinateState,
    inverse_curvature: float,
    workspace: BatchWorkspace,
) -> tuple[float, float, float]:
    """Fill the steps, PROJECTION_GRADIENTS, and `block.scratch[0]` with the intercept gradient's change.

    Return the dual objective's slope along the combined update, the violation sum and the mass sum.
    """
    intercept_gradient = block.scratch[0]
    pairs = workspace.buffers[PAIRS]
    slope = violation_sum = mass_sum = 0.0
    for k in range(0, len(state.intercepts), simd.WIDTH):
        simd.store(intercept_gradient, k, simd.broadcast(0.0))
    for index in range(update_count):
        position = workspace.violating_positions[index]
        row = unsigned(rows[position])
        up = _to_output_index(pairs[UP, position])
        down = _to_output_index(pairs[DOWN, position])
        violation = pairs[VIOLATION, position]
        row_weight = block.loss.weights[row]
        update = plan_pair_update(block, state, row, up, down, violation, inverse_curvature)
        pairs[STEP, position] = update.step
        weighted_step = row_weight * update.step
        mass = row_weight * update.max_step
        slope += weighted_step * violation
        violation_sum += mass * violation
        mass_sum += mass
        add_update_gradient(update, weighted_step, intercept_gradient)
        for z in range(0, workspace.projection_count, 4):
            gradient = simd.add_product(0.0, weighted_step, multiply_update(update, block.basis, z))
            simd.store(workspace.buffers[PROJECTION_GRADIENTS], SIZE * (z // 4 * SIZE + index), gradient)
    intercept_gradient[block.duals.shape[1]] = 0.0  # The dummy output has no intercept.
    return slope, violation_sum, mass_sum


@jit_inline
def _to_output_index(value: float) -> int:
    return unsigned(np.int32(value))


@jit_inline
def _project_batch(X: Array, rows: RowBatch, weights: Array, workspace: BatchWorkspace) -> None:
    """Set `workspace.kkt[PROJECTIONS] = weights @ X[rows].T`."""
    column_count = X.shape[1]
    features = workspace.buffers[FEATURES]
    projections = workspace.kkt[PROJECTIONS]
    row_batch.transpose_rows(X, rows, features)
    for z in range(len(weights)):
        even = odd = broadcast(0.0)
        for column in range(0, column_count - 1, 2):
            even = even + weights[z, unsigned(column)] * load(features, SIZE * column)
            odd = odd + weights[z, unsigned(column + 1)] * load(features, SIZE * column + SIZE)
        if column_count % 2:
            even = even + weights[z, unsigned(column_count - 1)] * load(features, SIZE * column_count - SIZE)
        simd.store(projections, SIZE * z, even + odd)


@jit_inline
def _fill_weight_gradient(X: Array, rows: Array, update_count: int, workspace: BatchWorkspace) -> float:
    """Fill WEIGHT_GRADIENT, whose rows are padded to a multiple of SIZE, and return its squared norm."""
    column_count = X.shape[1]
    projection_gradients = workspace.buffers[PROJECTION_GRADIENTS]
    weight_gradient = workspace.buffers[WEIGHT_GRADIENT]
    stride = (column_count + SIZE - 1) & -SIZE
    squares = broadcast(0.0)
    for z in range(0, workspace.projection_count, 4):
        for column in range(0, column_count, SIZE):
            sum0 = sum1 = sum2 = sum3 = broadcast(0.0)
            for index in range(update_count):
                row = rows[workspace.violating_positions[index]]
                x = simd.load_masked(X, row * column_count + column, column_count - column, broadcast(0.0))
                factors = projection_gradients[unsigned(z // 4 * SIZE + index)]
                sum0 = sum0 + factors[0] * x
                sum1 = sum1 + factors[1] * x
                sum2 = sum2 + factors[2] * x
                sum3 = sum3 + factors[3] * x
            squares = squares + (sum0 * sum0 + sum1 * sum1) + (sum2 * sum2 + sum3 * sum3)
            offset = z * stride + column
            simd.store(weight_gradient, offset, sum0)
            simd.store(weight_gradient, offset + stride, sum1)
            simd.store(weight_gradient, offset + 2 * stride, sum2)
            simd.store(weight_gradient, offset + 3 * stride, sum3)
    return simd.reduce_sum(squares)


@jit_inline
def _add_to_weights(factor: float, padded_change: Array, weights: Array) -> None:
    column_count = weights.shape[1]
    source = 0
    for z in range(len(weights)):
        offset = z * column_count
        for column in range(0, column_count, SIZE):
            remaining = column_count - column
            current = simd.load_masked(weights, offset + column, remaining, broadcast(0.0))
            simd.store_masked(
                weights, offset + column, remaining, current + factor * load(padded_change, source)
            )
            source += SIZE
