"""Coordinate ascent on an exact kernel, by decomposition into working sets.

Costs are in multiply-adds of a compiled loop.
"""

import numpy as np

from minrisk.kernels.gram import GramDesignMatrix
from minrisk.kernels.working_set import WorkingSet
from minrisk.runtime.arrays import Array
from minrisk.solvers.hinge.block import HingeBlock
from minrisk.solvers.hinge.coordinate.solver import (
    PYTHON_EPOCH_COST,
    SUFFICIENT_REDUCTION,
    DualCoordinateSolver,
    SwitchPredicate,
)
from minrisk.solvers.hinge.problem import HingeProblem, Iterate

# A working set has the rows with free duals, and other rows in proportion to them.
ADDED_ROWS_PER_FREE_ROW = 2
MIN_ADDED_ROWS = 1024
# Rows that are neither free nor violating fill only this proportion of the largest working set, so that later
# violating rows can be appended without recomputing the matrix.
MAX_FILL_PROPORTION = 0.8
# Free rows are no longer all selected once they would take this proportion of the largest working set.
MAX_FREE_PROPORTION = 0.75
# A working set has stalled if the duals of less than this proportion of its violating rows have changed,
# and more than this proportion of the number of violating rows remains.
MIN_CHANGED_PROPORTION = 0.25
MAX_REMAINING_PROPORTION = 0.5
# Violations above this multiple of the mean have the same priority. The largest are outliers, and a working
# set of outliers gives a model that later ones must undo.
MAX_PRIORITY_RATIO = 0.1
# A row is updated only if its violation is at least this multiple of the mean, or half the maximum. With a
# larger one, the proximal center moves after too few updates, and oscillates if most duals are free.
MIN_VIOLATION_RATIO = 1.25
# The epochs on a working set end when they have reduced its violations by this factor, or cost as much as
# the update of the other rows and MIN_PASSES over its matrix.
WORKING_SET_REDUCTION = 0.02
MIN_PASSES = 2
# The interpreter's overhead for an outer iteration.
OUTER_ITERATION_COST = 2e6
# Shrunk rows return once the epochs have cost this many visits of the whole working set.
REACTIVATION_INTERVAL = 8
# Newton's method holds about four float64 matrices whose order is the number of free duals.
NEWTON_BYTES_PER_ENTRY = 32


class GramSolver(DualCoordinateSolver):
    """Runs the epochs of an outer iteration on the Gram matrix of a working set of rows.

    The other rows' values are then updated by one product with the change of the coefficients. A kernel value
    between two rows that never enter a working set is never computed.
    """

    def __init__(self, problem: HingeProblem, start: Iterate | None, seed: int) -> None:
        super().__init__(problem, start, seed)
        assert isinstance(self._block.design, GramDesignMatrix)
        self._gram = self._block.design.gram
        self._working_set = WorkingSet(self._gram)
        self._rng = np.random.default_rng(seed)
        output_count, projection_count = problem.basis.shape
        self._visit_cost = 25 * (output_count + 4)
        # A pair update changes at most two projections of the usual bases.
        self._entry_update_cost = min(projection_count, 2)
        self._reactivation_cost = 0.0
        self._nominal_cost = 0.0  # of the epochs so far, had they updated every row that they visited
        self._has_all_violations = False
        self._has_few_changes = False
        self._violating_count = 0
        self._block.evaluate_at_point(self.point)

    def make_iterate(self) -> Iterate:
        self._working_set.release()
        return super().make_iterate()

    def should_switch(self, predicate: SwitchPredicate, passes: float, gap: float) -> bool:
        """Count the passes by the rows visited, updated or not, as the estimate of Newton's cost does."""
        # While violating rows wait for a working set, the gap does not show the rate of convergence.
        if not self._has_all_violations:
            return False
        if NEWTON_BYTES_PER_ENTRY * self.count_free_duals() ** 2 > self._gram.memory_bytes:
            return False
        return super().should_switch(predicate, self._nominal_cost / self._pass_cost, gap)

    def _run_chunked_epochs(self) -> None:
        working_set = self._working_set
        if not working_set.is_complete:
            self._load_working_set()
        self._has_all_violations = not (self._block.kkt_slack[working_set.other_rows] < 0).any()
        self._set_epoch_limits()
        if working_set.is_complete:
            super()._run_chunked_epochs()
            return
        violating_rows = working_set.rows[self._block.kkt_slack[working_set.rows] < 0]
        initial_duals = self._block.duals[violating_rows]
        weights, state = self._stored_weights, self._state
        restricted = _RestrictedWeights(working_set, weights, self._proximal_center)
        self._stored_weights = restricted.weights
        self._state = state._replace(weights=restricted.flat[0], proximal_center=restricted.flat[1])
        super()._run_chunked_epochs()
        self._stored_weights, self._state = weights, state
        is_changed = (self._block.duals[violating_rows] != initial_duals).any(axis=1)
        self._has_few_changes = is_changed.sum() < MIN_CHANGED_PROPORTION * len(violating_rows)
        changed_count = restricted.write_back()
        self._scalars["cost"] += changed_count * len(working_set.other_rows)
        self._nominal_cost += changed_count * len(working_set.other_rows)

    def _load_working_set(self) -> None:
        """Select the rows with free duals, then violating rows at random, then those nearest to a kink.

        Rows that all move the intercepts in one direction cannot change, and the intercepts then overshoot
        until only rows of the opposite direction violate. So a stalled working set is kept in the next one.
        """
        slack = self._block.kkt_slack
        duals = self._block.duals
        free_rows = np.flatnonzero(((duals > 0) & (duals < 1)).any(axis=1))
        violating_rows = np.flatnonzero(slack < 0)
        has_progressed = len(violating_rows) <= MAX_REMAINING_PROPORTION * self._violating_count
        is_stalled = self._has_few_changes and not has_progressed
        self._violating_count = len(violating_rows)
        kept_rows = self._working_set.rows if is_stalled else free_rows
        max_size = self._working_set.max_size
        size = min(len(kept_rows) + max(ADDED_ROWS_PER_FREE_ROW * len(free_rows), MIN_ADDED_ROWS), max_size)
        keys = slack.copy()
        if len(violating_rows):
            violations = -slack[violating_rows]
            priorities = np.minimum(violations, MAX_PRIORITY_RATIO * violations.mean())
            keys[violating_rows] = -priorities * self._rng.random(len(violating_rows))
        if is_stalled:
            keys[self._rng.permutation(kept_rows)[: size - min(size // 2, MIN_ADDED_ROWS)]] = -np.inf
        if len(free_rows) < MAX_FREE_PROPORTION * size:
            keys[free_rows] = -np.inf
        size = min(size, max(int(np.count_nonzero(keys < 0)), int(MAX_FILL_PROPORTION * max_size), 1))
        rows = np.argpartition(keys, size - 1)[:size]
        self._working_set.load(np.sort(rows[keys[rows] <= abs(slack.min())]))
        active_rows = self._working_set.rows
        self._state.active_rows[: len(active_rows)] = active_rows
        self._scalars["active_count"] = len(active_rows)

    def _set_epoch_limits(self) -> None:
        scalars = self._scalars
        size = len(self._working_set.rows)
        other_count = len(self._working_set.other_rows)
        product_cost = size * other_count * (self._gram.entry_cost + self._problem.basis.shape[1])
        pass_cost = size * (size * self._entry_update_cost + self._visit_cost)
        max_cost = max(product_cost, MIN_PASSES * pass_cost) + OUTER_ITERATION_COST
        scalars["max_cost"] = min(scalars["max_cost"], max_cost)
        scalars["sufficient_reduction"] = WORKING_SET_REDUCTION if other_count else SUFFICIENT_REDUCTION
        self._reactivation_cost = REACTIVATION_INTERVAL * size * self._visit_cost

    def _update_training_rows(self, rows: Array) -> None:
        scalars = self._scalars
        slack = self._block.kkt_slack
        size = len(self._working_set.rows)
        # The moves of the proximal center can take a shrunk row far past its kink.
        if scalars["cost"] >= self._reactivation_cost:
            self._reactivation_cost = scalars["cost"] + REACTIVATION_INTERVAL * size * self._visit_cost
            scalars["active_count"] = size
            rows = self._get_active_rows()
            rows[:] = self._rng.permutation(self._working_set.rows)
        row_cost = size * self._problem.basis.shape[1] + self._visit_cost
        self._nominal_cost += len(rows) * row_cost + PYTHON_EPOCH_COST
        if not len(rows):
            return
        min_violation = 0.0
        if self.mean_violation < np.inf:
            min_violation = min(MIN_VIOLATION_RATIO * self.mean_violation, -slack[rows].min() / 2)
        scalars["min_violation"] = min_violation
        self._update_block_rows(self._block, rows)
        scalars["min_violation"] = 0.0
        updated_proportion = np.count_nonzero(slack[rows] < -min_violation) / len(rows)
        scalars["update_cost"] = self._visit_cost + updated_proportion * size * self._entry_update_cost

    def _update_block_rows(self, block: HingeBlock, rows: Array) -> None:
        # The basis of a constraint block is zero, so any row of the matrix serves it.
        positions = self._working_set.positions[rows] if block is self._block else np.zeros_like(rows)
        self._update_stored_rows(block, self._working_set.store, positions, rows, is_outer_iteration=False)


class _RestrictedWeights:
    """The weights and the proximal center, as the epochs on a working set read and modify them.

    Each has the values at the working set's rows, and the changes that updates make to their coefficients.
    A move of the center also adds a multiple of the initial `weights - center` to both. A last element, in
    which that difference is 1, records the multiples.
    """

    def __init__(self, working_set: WorkingSet, weights: Array, center: Array) -> None:
        self._working_set = working_set
        self._originals = weights, center
        size = len(working_set.rows)
        self.flat = np.zeros((2, 2 * size * len(weights) + 1))
        self.flat[1, -1] = -1
        self._matrices = self.flat[:, :-1].reshape((2, len(weights), 2 * size), copy=False)
        self.weights: Array = self._matrices[0]
        for matrix, original in zip(self._matrices, self._originals, strict=True):
            matrix[:, size:] = original[:, working_set.gram.size + working_set.rows]

    def write_back(self) -> int:
        """Update the original arrays, and return the number of rows whose coefficients were updated."""
        gram, rows, other_rows = self._working_set.gram, self._working_set.rows, self._working_set.other_rows
        changes, values = np.split(self._matrices, 2, axis=2)
        is_changed = changes.any(axis=(0, 1))
        products = gram.multiply(rows[is_changed], np.concatenate(changes[:, :, is_changed]), other_rows)
        weights, center = self._originals
        difference = weights - center
        center[:] = weights
        for index, original in enumerate(self._originals):
            original += self.flat[index, -1] * difference
            original[:, rows] += changes[index]
            original[:, gram.size + rows] = values[index]
            original[:, gram.size + other_rows] += products[index * len(weights) :][: len(weights)]
        return int(np.count_nonzero(is_changed))
