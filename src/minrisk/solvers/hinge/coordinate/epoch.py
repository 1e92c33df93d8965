"""Compiled epochs of coordinate ascent that update one row at a time."""

from minrisk.linalg.rows import add_outer, add_row, dot_row, prefetch_row, project_row
from minrisk.linalg.stores import RowStore
from minrisk.losses.hinge_rows import fill_margins, find_violating_pair
from minrisk.runtime import simd
from minrisk.runtime.arrays import Array
from minrisk.runtime.jit import jit_inline, jit_without_refcount, unsigned
from minrisk.solvers.hinge.coordinate.active_set import (
    CoordinateState,
    begin_epoch,
    begin_outer_iteration,
    end_epoch,
)
from minrisk.solvers.hinge.coordinate.pair_update import (
    MIN_CURVATURE,
    VIOLATION_TOLERANCE,
    BlockArrays,
    PairUpdate,
    add_update_gradient,
    multiply_update,
    plan_pair_update,
    update_duals,
)
from minrisk.solvers.hinge.packed_basis import PackedBasis, fill_scores

# A row's data is prefetched this many updates ahead, and its index pointer earlier still.
ROW_PREFETCH_DISTANCE = 3
POINTER_PREFETCH_DISTANCE = 8
# A coordinate update ends once it has reduced the row's violation by this factor.
ROW_VIOLATION_REDUCTION = 0.05
# The rows of `BlockArrays.scratch`.
SCORES, MARGINS, PROJECTIONS = range(3)


@jit_without_refcount
def update_rows(
    store: RowStore,
    store_indices: Array,
    rows: Array,
    block: BlockArrays,
    basis: PackedBasis | None,
    scalar_basis: float | None,
    state: CoordinateState,
    weights: Array,
    is_outer_iteration: bool,
) -> None:
    """Apply a coordinate update to each of `rows`, whose features are the rows `store_indices` of `store`.

    Exactly one of `basis` and `scalar_basis` is None, and Numba compiles no code for that one. With
    `is_outer_iteration`, both index arrays must be `state.active_rows`, and all epochs of an outer iteration
    are run. One function serves both uses, so that the updates are compiled once.
    """
    if is_outer_iteration:
        begin_outer_iteration(state, block.kkt_slack)
    while True:
        count = len(rows)
        if is_outer_iteration:
            begin_epoch(state, block.scratch[MARGINS])
            count = state.scalars["active_count"]
        violation_sum = mass_sum = 0.0
        for position in range(count):
            row_ahead = unsigned(min(position + ROW_PREFETCH_DISTANCE, count - 1))
            pointer_ahead = unsigned(min(position + POINTER_PREFETCH_DISTANCE, count - 1))
            prefetch_row(store, unsigned(store_indices[row_ahead]), store_indices[pointer_ahead])
            _prefetch_row_state(block, rows[row_ahead])
            row = unsigned(rows[position])
            store_index = unsigned(store_indices[position])
            if scalar_basis is not None:
                mass, violation = _update_scalar_row(
                    store, store_index, row, block, scalar_basis, state, weights
                )
            if basis is not None:
                mass, violation = _update_row(store, store_index, row, block, basis, state, weights)
            block.kkt_slack[row] = -violation
            violation_sum += mass * violation
            mass_sum += mass
        state.scalars["violation_sum"] += violation_sum
        state.scalars["mass_sum"] += mass_sum
        if not is_outer_iteration or end_epoch(state, block.kkt_slack):
            return


@jit_inline
def _prefetch_row_state(block: BlockArrays, row: int) -> None:
    output_count = block.duals.shape[1]
    simd.prefetch(block.duals, row * output_count)
    for k in range(output_count - 1, 0, -8):
        simd.prefetch(block.duals, row * output_count + k)
    simd.prefetch(block.row_squares, row)
    simd.prefetch(block.kkt_slack, row)
    simd.prefetch(block.loss.weights, row)
    simd.prefetch(block.loss.table_rows, row)


@jit_inline
def _update_scalar_row(
    store: RowStore,
    store_index: int,
    row: int,
    block: BlockArrays,
    basis: float,
    state: CoordinateState,
    weights: Array,
) -> tuple[float, float]:
    """Specialize `_update_row` to a single output, whose optimal dual has a closed form."""
    loss = block.loss
    scalars = state.scalars
    dual = block.duals[row, 0]
    row_weight = loss.weights[row]
    slope = loss.slope[loss.table_rows[row], 0]
    weight_rate = basis / scalars["curvature"]
    intercept_rate = scalars["intercept_inverse_curvature"]
    dual_curvature = (
        row_weight * slope * slope * (block.row_squares[row] * basis * weight_rate + intercept_rate)
    )
    step_size = 1 / max(dual_curvature, MIN_CURVATURE)
    score = basis * dot_row(store, store_index, weights) + state.intercepts[0]
    margin = loss.margin[loss.table_rows[row], 0] + slope * score
    violation = max(margin if dual < 1 else -margin, -margin if dual > 0 else margin)
    if violation <= VIOLATION_TOLERANCE:
        return 0.0, violation
    if violation >= scalars["min_violation"]:
        updated_dual = min(max(dual + margin * step_size, 0.0), 1.0)
        block.duals[row, 0] = updated_dual
        gradient_change = row_weight * slope * (updated_dual - dual)
        state.intercept_gradient[0] += gradient_change
        state.intercepts[0] -= intercept_rate * gradient_change
        add_row(store, store_index, -weight_rate * gradient_change, weights, 0, 0)
    return row_weight * (1 - dual if margin > 0 else dual), violation


@jit_inline
def _update_row(
    store: RowStore,
    store_index: int,
    row: int,
    block: BlockArrays,
    basis: PackedBasis,
    state: CoordinateState,
    weights: Array,
) -> tuple[float, float]:
    """Improve one row's duals by pair updates. Return its mass and its KKT violation before them."""
    loss = block.loss
    scalars = state.scalars
    intercepts = state.intercepts
    output_count = block.duals.shape[1]
    projection_count = len(basis.transposed)
    row_weight = loss.weights[row]
    inverse_curvature = 1 / scalars["curvature"]
    intercept_rate = scalars["intercept_inverse_curvature"]
    score_rate = block.row_squares[row] * inverse_curvature
    scores = block.scratch[SCORES]
    margins = block.scratch[MARGINS]
    # This buffer holds the projections, and later the coefficients of the row in the change of the weights.
    coefficients = block.scratch[PROJECTIONS]
    project_row(store, store_index, weights, coefficients[:projection_count])
    fill_scores(basis, block.scratch, PROJECTIONS, intercepts, scores)

    initial_mass = initial_violation = 0.0
    tolerance = VIOLATION_TOLERANCE
    remaining_updates = scalars["max_pair_updates"]
    is_updated = False
    while True:
        fill_margins(loss, row, scores, 1.0, margins)
        up, down, violation = find_violating_pair(loss.simplex, margins, block.duals, row)
        if not is_updated:
            initial_violation = violation
        if violation <= tolerance:
            break
        update = plan_pair_update(
            block, state, row, unsigned(up), unsigned(down), violation, inverse_curvature
        )
        if not is_updated:
            initial_mass = row_weight * update.max_step
            tolerance = ROW_VIOLATION_REDUCTION * violation
            if violation < scalars["min_violation"]:
                break
        update_duals(block.duals, row, unsigned(up), unsigned(down), update.step)
        # A box has many duals that each reach a bound in one update, so those updates count less.
        remaining_updates -= 1.0 if loss.simplex or update.step < update.max_step else 1 / output_count
        mass = row_weight * update.step
        for z in range(0, projection_count, simd.WIDTH):
            previous = simd.load(coefficients, z) if is_updated else simd.broadcast(0.0)
            direction = multiply_update(update, block.basis, z)
            simd.store(coefficients, z, simd.add_product(previous, -inverse_curvature * mass, direction))
        is_updated = True
        add_update_gradient(update, mass, state.intercept_gradient)
        _move_intercepts(update, -intercept_rate * mass, state, output_count, intercepts)
        if remaining_updates <= 0:
            break
        for k in range(0, output_count, simd.WIDTH):
            direction = multiply_update(update, block.basis_gram, k)
            simd.store(scores, k, simd.add_product(simd.load(scores, k), -score_rate * mass, direction))
        _move_intercepts(update, -intercept_rate * mass, state, output_count, scores)
    if is_updated:
        add_outer(store, store_index, coefficients[:projection_count], weights)
    return initial_mass, initial_violation


@jit_inline
def _move_intercepts(
    update: PairUpdate, factor: float, state: CoordinateState, output_count: int, out: Array
) -> None:
    """Add `factor * v @ intercept_projector` to `out`."""
    if state.scalars["intercepts_are_untied"]:  # The projector is the identity.
        add_update_gradient(update, factor, out)
        out[output_count] = 0.0  # The dummy output has no intercept.
    else:
        for k in range(0, output_count, simd.WIDTH):
            direction = multiply_update(update, state.intercept_projector, k)
            simd.store(out, k, simd.add_product(simd.load(out, k), factor, direction))
