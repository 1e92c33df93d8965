"""The state that epochs share, and the steps between them: shrinking, shuffling and moving the centers."""

from typing import NamedTuple

import numpy as np

from minrisk.runtime.arrays import Array
from minrisk.runtime.jit import jit_inline, jit_without_refcount, unsigned

# A row stays active while its KKT slack is below this multiple of the mean violation.
SHRINKING_FACTOR = 2.0
# The center of the weights moves once the epochs have cost this many multiply-adds per weight.
CENTER_UPDATE_INTERVAL = 10

# Compiled code cannot assign to a named tuple, so the scalars are a record. Costs are in multiply-adds.
# A row's mass is its weight times the maximum step of its maximal violating pair.
SCALARS_DTYPE = np.dtype(
    [
        ("curvature", float),  # alpha + proximal_weight
        ("proximal_weight", float),
        ("intercept_alpha", float),
        ("intercept_inverse_curvature", float),
        ("max_pair_updates", float),  # per coordinate update
        ("min_violation", float),  # below which a row is not updated
        ("violation_sum", float),  # of mass * violation in this epoch, before each update
        ("mass_sum", float),
        ("mean_violation", float),  # violation_sum / mass_sum of the last epoch
        ("sufficient_reduction", float),  # the factor on violation_sum that ends an outer iteration
        ("final_reduction", float),  # the factor on violation_sum that would end the fit
        ("first_violation_sum", float),  # of the outer iteration's first epoch, or negative during it
        ("previous_violation_sum", float),
        ("update_cost", float),
        ("epoch_overhead", float),
        ("cost", float),  # of the outer iteration so far
        ("max_cost", float),
        ("cost_since_center_update", float),
        ("active_count", np.int64),
        ("random_state", np.uint64),
        ("intercepts_are_untied", np.int64),
    ]
)


class CoordinateState(NamedTuple):
    """The state that epochs modify. Arrays over the outputs are padded with zeros."""

    scalars: np.void  # a record of SCALARS_DTYPE
    active_rows: Array  # valid up to `active_count`
    weights: Array  # flattened
    proximal_center: Array  # flattened
    intercepts: Array
    intercept_gradient: Array  # of the loss, as the duals define it
    intercept_projector: Array  # onto the span of the intercept basis


@jit_without_refcount
def begin_outer_iteration(state: CoordinateState, kkt_slack: Array) -> None:
    """Rebuild the active set from all rows."""
    scalars = state.scalars
    for row in range(len(kkt_slack)):
        state.active_rows[row] = row
    scalars["active_count"] = len(kkt_slack)
    scalars["first_violation_sum"] = -1.0
    scalars["cost"] = 0.0
    _shrink_active_set(state, kkt_slack)


@jit_without_refcount
def begin_epoch(state: CoordinateState, scratch: Array) -> None:
    """Move the proximal centers to the current point, and shuffle the active rows."""
    scalars = state.scalars
    if scalars["cost_since_center_update"]:
        _move_intercept_center(state, scratch)
    if scalars["cost_since_center_update"] > CENTER_UPDATE_INTERVAL * len(state.weights):
        _move_weight_center(state)
        scalars["cost_since_center_update"] = 0.0
    scalars["random_state"] = shuffle_rows(
        state.active_rows, scalars["active_count"], scalars["random_state"]
    )
    scalars["violation_sum"] = 0.0
    scalars["mass_sum"] = 0.0


@jit_without_refcount
def end_epoch(state: CoordinateState, kkt_slack: Array) -> bool:
    """Shrink the active set, and return whether the outer iteration is complete."""
    scalars = state.scalars
    cost = scalars["active_count"] * scalars["update_cost"] + scalars["epoch_overhead"]
    scalars["cost"] += cost
    scalars["cost_since_center_update"] += cost
    current = scalars["violation_sum"]
    first = scalars["first_violation_sum"]
    previous = scalars["previous_violation_sum"]
    scalars["mean_violation"] = current / scalars["mass_sum"] if scalars["mass_sum"] else 1e-9
    scalars["first_violation_sum"] = current if first < 0 else first
    scalars["previous_violation_sum"] = current
    _shrink_active_set(state, kkt_slack)
    # Violations are measured before each update, so this epoch's effect is predicted from the previous one's.
    predicted = current * min(current / previous, 1.0)
    is_reduced = (
        predicted <= scalars["final_reduction"] * first or current <= scalars["sufficient_reduction"] * first
    )
    return (is_reduced and first >= 0) or scalars["cost"] >= scalars["max_cost"]


@jit_without_refcount
def shuffle_rows(rows: Array, count: int, random_state: np.uint64) -> np.uint64:
    """Apply a Fisher-Yates shuffle to `rows[:count]`. Return the linear congruential generator's state."""
    half_bits = np.uint64(32)
    for index in range(count):
        random_state = random_state * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
        other = ((random_state >> half_bits) * np.uint64(index + 1)) >> half_bits
        rows[index], rows[other] = rows[other], rows[index]
    return random_state


@jit_inline
def _move_intercept_center(state: CoordinateState, scratch: Array) -> None:
    """The center is implicit: moving it is a projected gradient step on the intercepts."""
    scalars = state.scalars
    intercepts = state.intercepts
    for k in range(len(intercepts)):
        gradient = scalars["intercept_alpha"] * intercepts[k] + state.intercept_gradient[k]
        scratch[k] = scalars["intercept_inverse_curvature"] * gradient
    for k in range(len(intercepts)):
        for j in range(len(intercepts)):
            intercepts[k] -= state.intercept_projector[k, j] * scratch[j]


@jit_inline
def _move_weight_center(state: CoordinateState) -> None:
    weights = state.weights
    center = state.proximal_center
    momentum = state.scalars["proximal_weight"] / state.scalars["curvature"]
    for index in range(len(weights)):
        updated = weights[index] + momentum * (weights[index] - center[index])
        center[index] = weights[index]
        weights[index] = updated


@jit_inline
def _shrink_active_set(state: CoordinateState, kkt_slack: Array) -> None:
    active_rows = state.active_rows
    threshold = SHRINKING_FACTOR * state.scalars["mean_violation"]
    count = unsigned(0)
    for index in range(state.scalars["active_count"]):
        row = active_rows[index]
        active_rows[count] = row
        count += unsigned(kkt_slack[unsigned(row)] < threshold)  # A branch would be unpredictable.
    state.scalars["active_count"] = count
