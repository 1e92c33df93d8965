"""The state of dual coordinate ascent, its outer iteration, and the control of its proximal weight.

Costs are in multiply-adds of a compiled loop.
"""

from collections.abc import Callable

import numpy as np

from minrisk.linalg.design import RESIDENT_ENTRIES
from minrisk.linalg.stores import RowStore
from minrisk.runtime.arrays import Array
from minrisk.solvers.blocks import Block, Blocks
from minrisk.solvers.hinge.block import HingeBlock, LossAndGap, make_hinge_blocks
from minrisk.solvers.hinge.coordinate.active_set import (
    SCALARS_DTYPE,
    SHRINKING_FACTOR,
    CoordinateState,
    begin_epoch,
    begin_outer_iteration,
    end_epoch,
)
from minrisk.solvers.hinge.coordinate.epoch import update_rows
from minrisk.solvers.hinge.coordinate.pair_update import make_block_arrays, pad_matrix
from minrisk.solvers.hinge.problem import HingeProblem, Iterate
from minrisk.solvers.problem import Parameters

# The initial proximal weight is the mean squared row norm, times the lesser of these over the row count and
# the column count.
PROXIMAL_ROW_FACTOR = 10.0
PROXIMAL_COLUMN_FACTOR = 0.3
# For a Gram matrix, the second factor is over its number of rows.
PROXIMAL_GRAM_FACTOR = 0.1
# It is at least this multiple of alpha, which stabilizes the weights of a wide problem.
MIN_PROXIMAL_ALPHA_RATIO = 0.7
# If every row can be fitted, a larger multiple would make the weights overshoot and then shrink slowly.
MAX_INTERPOLATING_ALPHA_RATIO = 10
# Residual balancing multiplies it by this power of the ratio of the gap's two terms, up to a limit.
BALANCING_EXPONENT = 0.3
MAX_PROXIMAL_FACTOR = 3.0
# Later adjustments decay, because they would keep the weights and the duals oscillating.
UNDAMPED_BALANCING_COUNT = 6

# The intercept acts as a feature with this proportion of the mean squared row norm.
INTERCEPT_NORM_PROPORTION = 0.1
# Its curvature is at most this over the row count, so that it can still move under a strong penalty.
MAX_INTERCEPT_CURVATURE = 50.0

# An outer iteration ends when it has reduced the violations by this factor, or cost this many full passes.
SUFFICIENT_REDUCTION = 0.2
MAX_PASSES_PER_ITERATION = 4.0
# Wide sparse rows are nearly orthogonal, and with one projection an evaluation costs half a pass.
WIDE_SPARSE_REDUCTION = 0.03
# Epochs aim for this proportion of the gap that would end the fit.
SAFETY_FACTOR = 0.9
# Each epoch is charged this proportion of a pass: many short ones would move inactive rows past their kinks.
MIN_EPOCH_PASSES = 0.05
# An outer iteration is one compiled call only up to this cost per pass, for a prompt KeyboardInterrupt.
MAX_SINGLE_CALL_PASS_COST = 2**28
# The interpreter's overhead for an epoch that Python drives.
PYTHON_EPOCH_COST = 60_000

# Takes the number of passes, the estimated gap and a function that counts the duals inside their bounds.
type SwitchPredicate = Callable[[float, float, Callable[[], int]], bool]


def estimate_update_cost(problem: HingeProblem) -> float:
    """Return the cost of the coordinate update of one row."""
    design = problem.blocks.design
    output_count, projection_count = problem.basis.shape
    return design.n_entries / design.n_rows * projection_count + 25 * (output_count + 4)


def supports_single_call(problem: HingeProblem) -> bool:
    """Return whether one compiled call can run all the epochs of an outer iteration."""
    design = problem.blocks.design
    return (
        design.store is not None
        and not problem.decreasing_intercepts
        and design.n_entries <= RESIDENT_ENTRIES
        and design.n_rows * estimate_update_cost(problem) <= MAX_SINGLE_CALL_PASS_COST
    )


class DualCoordinateSolver:
    """Coordinate ascent that updates one row at a time. `point` is a view of its state.

    It maintains the stationarity condition of the proximal subproblem, and its analog for the intercepts:

        (alpha + proximal_weight) * weights + loss_gradient = proximal_weight * proximal_center
    """

    def __init__(self, problem: HingeProblem, start: Iterate | None, seed: int) -> None:
        rows = problem.blocks.merged
        assert rows is not None
        output_count, projection_count = problem.basis.shape
        self._problem = problem
        duals = (
            _make_zero_gradient_duals(problem, rows) if start is None or start.duals is None else start.duals
        )
        self.blocks = make_hinge_blocks(problem, Blocks.from_block(rows), duals)
        self._block, *self._constraint_blocks = self.blocks.items
        self._block.kkt_slack[rows.weights == 0] = np.inf
        self._block_arrays = {block: make_block_arrays(block) for block in self.blocks.items}

        self._pass_cost = len(duals) * estimate_update_cost(problem) + PYTHON_EPOCH_COST
        self._is_single_call = supports_single_call(problem)
        self._scalars = self._make_scalars(seed)
        squared_norm = float(rows.weights.dot(rows.row_squares) * np.vdot(problem.basis, problem.basis))
        self._mean_squared_norm = squared_norm / output_count or 1.0
        self._initialize_proximal_weight(rows)
        self._balancing_count = 0

        self._stored_weights = self._allocate_weights()
        stored_center = self._allocate_weights()
        self._proximal_center = stored_center[:projection_count]
        projector = pad_matrix(problem.intercept_projector)
        self._state = CoordinateState(
            scalars=self._scalars,
            active_rows=np.empty(len(duals), np.int64),
            weights=self._stored_weights.ravel("K"),
            proximal_center=stored_center.ravel("K"),
            intercepts=np.zeros(len(projector)),
            intercept_gradient=np.zeros(len(projector)),
            intercept_projector=projector,
        )
        self._intercept_gradient = self._state.intercept_gradient[:output_count]
        self.point = Parameters(
            self._stored_weights[:projection_count], self._state.intercepts[:output_count]
        )
        if start is not None:
            self._load_warm_start(start)

    @property
    def mean_violation(self) -> float:
        """The mass-weighted mean KKT violation in the last epoch."""
        return float(self._scalars["mean_violation"])

    @property
    def last_pass_count(self) -> float:
        """The cost of the last outer iteration's epochs, in passes over all rows."""
        return float(self._scalars["cost"]) / self._pass_cost

    def run_outer_iteration(self, final_reduction: float, max_passes: float) -> LossAndGap:
        """Run epochs, and evaluate all rows. Reducing the violations by `final_reduction` ends the fit."""
        self._scalars["max_cost"] = min(MAX_PASSES_PER_ITERATION, max_passes) * self._pass_cost
        self._scalars["final_reduction"] = SAFETY_FACTOR * final_reduction
        return self._run_epochs_and_evaluate()

    def update_projections(self) -> None:
        """Make `blocks` hold the projections of `point`. After an outer iteration they already do."""

    def count_free_duals(self) -> int:
        """Return the number of duals of the active rows that are strictly inside their bounds."""
        duals = self._block.duals.take(self._get_active_rows(), axis=0)
        return int(np.count_nonzero(duals) - np.count_nonzero(duals >= 1))

    def should_switch(self, predicate: SwitchPredicate, passes: float, gap: float) -> bool:
        """Return whether another solver should continue, after `passes` have left this `gap`."""
        return predicate(passes, gap, self.count_free_duals)

    def make_iterate(self) -> Iterate:
        loss_gradient = None
        if not self._constraint_blocks:
            weights = (
                self._proximal_weight * self._proximal_center
                - self._scalars["curvature"] * self.point.weights
            )
            loss_gradient = Parameters(weights, self._intercept_gradient)
        return Iterate(self.point, self._block.duals, self.mean_violation, loss_gradient)

    def compute_gradient(self) -> Parameters:
        """Return the gradient of the penalty plus the duals' minorant, which is zero at the optimum."""
        weights = self._proximal_center - self.point.weights
        weights *= self._proximal_weight
        intercepts = self._problem.intercept_alpha * self.point.intercepts + self._intercept_gradient
        return Parameters(weights, self._problem.project_intercepts(intercepts))

    def balance_residuals(self, loss_gap: float, gradient: Parameters) -> None:
        """Adjust the proximal weight. A larger one reduces `loss_gap`, and a smaller one `gradient`."""
        curvature = self._problem.alpha or self._reference_proximal_weight / 1000
        stationarity_gap = self._problem.inner(gradient, gradient) / (2 * curvature)
        if stationarity_gap > 0:
            self._balancing_count += 1
            factor = (max(loss_gap, 0.0) / stationarity_gap) ** BALANCING_EXPONENT
            factor = min(max(factor, 1 / MAX_PROXIMAL_FACTOR), MAX_PROXIMAL_FACTOR)
            decay = min(UNDAMPED_BALANCING_COUNT / self._balancing_count, 1) ** 2
            self.scale_proximal_weight(factor**decay)

    def scale_proximal_weight(self, factor: float) -> None:
        """Multiply the proximal weight by `factor`, within limits. Only the center moves with it."""
        minimum = min(self._problem.alpha or np.inf, self._reference_proximal_weight) / 1000
        maximum = MAX_PROXIMAL_FACTOR * self._reference_proximal_weight
        proximal_weight = min(max(self._proximal_weight * factor, minimum), maximum)
        if proximal_weight != self._proximal_weight:
            center = self._state.proximal_center
            center -= self._state.weights
            center *= self._proximal_weight / proximal_weight
            center += self._state.weights
            self._set_proximal_weight(proximal_weight)

    def _allocate_weights(self) -> Array:
        """Return zeros in the format that the epochs update. Any rows after the projections are padding."""
        return self._problem.blocks.design.zeros(self._problem.basis.shape[1])

    def _make_scalars(self, seed: int) -> np.void:
        problem = self._problem
        design = problem.blocks.design
        output_count, projection_count = problem.basis.shape
        is_wide_sparse = design.weight_layout == "F" and problem.can_interpolate and projection_count == 1
        scalars = np.zeros(1, SCALARS_DTYPE)[0]
        scalars["intercept_alpha"] = problem.intercept_alpha
        scalars["mean_violation"] = np.inf
        scalars["random_state"] = seed
        scalars["intercepts_are_untied"] = problem.intercepts_are_untied
        scalars["sufficient_reduction"] = WIDE_SPARSE_REDUCTION if is_wide_sparse else SUFFICIENT_REDUCTION
        scalars["update_cost"] = estimate_update_cost(problem)
        scalars["epoch_overhead"] = (
            MIN_EPOCH_PASSES * self._pass_cost if self._is_single_call else PYTHON_EPOCH_COST
        )
        # The more a row's projections cost, the more accurately its subproblem is solved.
        projection_cost = design.n_entries / design.n_rows * projection_count
        scalars["max_pair_updates"] = int(min(max(projection_cost / (8 * output_count), 1), 2 * output_count))
        return scalars

    def _initialize_proximal_weight(self, rows: Block) -> None:
        alpha = self._problem.alpha
        row_factor = PROXIMAL_ROW_FACTOR * float(rows.weights.dot(rows.weights))
        if rows.design.explicit:
            column_factor = PROXIMAL_COLUMN_FACTOR / rows.design.n_columns
        else:
            column_factor = PROXIMAL_GRAM_FACTOR / rows.design.n_rows
        weight = max(
            self._mean_squared_norm * min(row_factor, column_factor), MIN_PROXIMAL_ALPHA_RATIO * alpha
        )
        self._reference_proximal_weight = weight
        if alpha and self._problem.can_interpolate:
            weight = min(weight, MAX_INTERPOLATING_ALPHA_RATIO * alpha)
        self._set_proximal_weight(weight)

    def _set_proximal_weight(self, proximal_weight: float) -> None:
        problem = self._problem
        curvature = problem.alpha + proximal_weight
        intercept_curvature = min(
            curvature / (INTERCEPT_NORM_PROPORTION * self._mean_squared_norm),
            MAX_INTERCEPT_CURVATURE / problem.blocks.n_rows,
        )
        self._proximal_weight = proximal_weight
        self._scalars["proximal_weight"] = proximal_weight
        self._scalars["curvature"] = curvature
        self._scalars["intercept_inverse_curvature"] = 1 / max(problem.intercept_alpha, intercept_curvature)

    def _load_warm_start(self, start: Iterate) -> None:
        """Center the proximal terms at `start.point`, and restore the stationarity condition."""
        if start.duals is None:
            loss_gradient = self._problem.make_zero_parameters()
        else:
            loss_gradient = start.loss_gradient or self.blocks.sum(HingeBlock.compute_minorant).gradient
        gradient = self._problem.compute_gradient(start.point, loss_gradient)
        intercept_step = self._scalars["intercept_inverse_curvature"] * gradient.intercepts
        self._intercept_gradient[:] = loss_gradient.intercepts
        self._proximal_center[:] = start.point.weights
        self.point.weights[:] = start.point.weights - gradient.weights / self._scalars["curvature"]
        self.point.intercepts[:] = start.point.intercepts - intercept_step

    def _get_active_rows(self) -> Array:
        return self._state.active_rows[: self._scalars["active_count"]]

    def _run_epochs_and_evaluate(self) -> LossAndGap:
        block = self._block
        if self._is_single_call:
            assert block.design.store is not None
            rows = self._state.active_rows
            self._update_stored_rows(block, block.design.store, rows, rows, is_outer_iteration=True)
        else:
            begin_outer_iteration(self._state, block.kkt_slack)
            self._run_chunked_epochs()
        return self._evaluate_rows()

    def _evaluate_rows(self) -> LossAndGap:
        return self.blocks.sum(HingeBlock.evaluate_at_point, self.point)

    def _run_chunked_epochs(self) -> None:
        """Run the epochs of an outer iteration from Python, with one compiled call per chunk of rows."""
        threshold = SHRINKING_FACTOR * self.mean_violation
        constraint_rows = {
            block: np.flatnonzero(block.kkt_slack < threshold) for block in self._constraint_blocks
        }
        is_complete = False
        while not is_complete:
            begin_epoch(self._state, self._block.scratch[1])
            self._update_training_rows(self._get_active_rows())
            for block, rows in constraint_rows.items():
                self._update_block_rows(block, rows)
            is_complete = end_epoch(self._state, self._block.kkt_slack)

    def _update_training_rows(self, rows: Array) -> None:
        self._update_block_rows(self._block, rows)

    def _update_block_rows(self, block: HingeBlock, rows: Array) -> None:
        for store, store_indices, part in block.design.iterate_rows(rows):
            self._update_stored_rows(block, store, store_indices, rows[part], is_outer_iteration=False)

    def _update_stored_rows(
        self,
        block: HingeBlock,
        store: RowStore,
        store_indices: Array,
        rows: Array,
        *,
        is_outer_iteration: bool,
    ) -> None:
        is_scalar = block.basis.size == 1
        update_rows(
            store,
            store_indices,
            rows,
            self._block_arrays[block],
            None if is_scalar else block.packed_basis,
            block.basis.item() if is_scalar else None,
            self._state,
            self._stored_weights,
            is_outer_iteration,
        )


def _make_zero_gradient_duals(problem: HingeProblem, rows: Block) -> Array:
    duals = np.zeros((rows.design.n_rows, len(problem.basis)))
    if problem.loss.simplex:
        duals[np.arange(len(duals)), rows.codes] = 1
    return duals
