"""The smoothed loss of a block, whose maximizing duals are the projection of `duals + sigma * margins`.

A Newton step involves only the *active entries*: the pairs (row, output) whose maximizing dual can change
along it. The line search, the update of the gradient and the Hessian read those entries alone.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from minrisk.losses.hinge_rows import HingeRows, fill_margins, project_duals
from minrisk.runtime.arrays import Array
from minrisk.runtime.jit import jit_compact, jit_inline, jit_without_refcount, signed
from minrisk.solvers.blocks import Block
from minrisk.solvers.hinge.block import HingeBlock
from minrisk.solvers.hinge.packed_basis import PackedBasis, add_basis_row, add_output_gradient, fill_scores
from minrisk.solvers.hinge.problem import LossDefinition
from minrisk.solvers.problem import Parameters

# The approximate number of array entries in one batch of Hessian terms.
HESSIAN_BATCH_ENTRIES = 2**19


class ActiveEntries(NamedTuple):
    """In CSR format: active row j is `rows[j]`, and has the entries from `indptr[j]` to `indptr[j + 1]`."""

    rows: Array
    indptr: Array
    outputs: Array
    values: Array  # dual + sigma * margin, before the step
    rates: Array  # the change of `values` in a unit step


class _Path(NamedTuple):
    """The path `duals + (sigma + step * sigma_rate) * margins + step * direction_rate * margin_changes`.

    `margin_changes` are those of the direction (`projections`, `intercepts`). Only one rate is nonzero.
    """

    sigma: float
    sigma_rate: float
    direction_rate: float
    projections: Array
    intercepts: Array


class HessianTerms(NamedTuple):
    """Sparse vectors over the outputs, in CSR format. A vector may have several entries for one output.

    A row's Hessian with respect to its outputs is sigma times the sum of its vectors' outer products.
    """

    rows: Array  # of the block, for each vector
    indptr: Array
    outputs: Array
    values: Array
    projection_vectors: Array  # the dense product of the vectors and the basis

    def matvec(self, intercepts: Array) -> Array:
        """Return the inner product of each vector with `intercepts`."""
        return np.add.reduceat(self.values * intercepts[self.outputs], self.indptr[:-1])

    def rmatvec(self, coefficients: Array, output_count: int) -> Array:
        """Return the linear combination of the vectors with `coefficients`."""
        return np.bincount(
            self.outputs, self.values * coefficients.repeat(np.diff(self.indptr)), output_count
        )

    def to_dense(self, output_count: int) -> Array:
        """Return the vectors as an array of shape (n_terms, n_outputs)."""
        size = len(self.rows) * output_count
        indices = np.arange(0, size, output_count).repeat(np.diff(self.indptr)) + self.outputs
        return np.bincount(indices, self.values, size).reshape(-1, output_count)


class StepResult(NamedTuple):
    gradient_change: Parameters
    loss_gap: float
    hessian_term_count: int


class SmoothedBlock(HingeBlock):
    """A block whose `duals` are the center of the smoothing."""

    def __init__(self, block: Block, definition: LossDefinition, duals: Array | None) -> None:
        super().__init__(block, definition, duals)
        row_count = len(self.duals)
        capacity = self.duals.size + len(self.basis)
        # Every entry can be active, but only the pages that are written occupy memory.
        self._entries = ActiveEntries(
            rows=np.empty(row_count, np.int64),
            indptr=np.zeros(row_count + 1, np.uint64),
            outputs=np.empty(capacity, np.uint16),
            values=np.empty(capacity),
            rates=np.empty(capacity),
        )
        self._active_row_count = 0
        self._hessian_term_count = 0
        self._direction_projections = self.projections
        # The maximum change of a margin per unit of each projection.
        self._projection_bounds = (
            np.ptp(self.basis, axis=0) if self.loss.simplex else np.abs(self.basis).max(axis=0)
        )

    def begin_inner_problem(self, intercepts: Array, sigma: float) -> StepResult:
        """After an evaluation, move from the gradient of `duals` to that of the smoothed loss."""
        self._find_active_entries(intercepts, _Path(0.0, sigma, 0.0, self.projections, intercepts))
        return self._move_along_path(1.0, sigma)

    def set_direction(self, intercepts: Array, direction: Parameters, sigma: float) -> tuple[float, float]:
        """Find the entries that a unit step can change. Return `compute_active_derivative` at 0 and 1."""
        self._direction_projections = self.design.matmat(direction.weights)
        path = _Path(sigma, 0.0, sigma, self._direction_projections, direction.intercepts)
        self._find_active_entries(intercepts, path)
        return self.compute_active_derivative(0.0), self.compute_active_derivative(1.0)

    def compute_active_derivative(self, step: float) -> float:
        """Return sigma times the active entries' term of the directional derivative at `step`."""
        return _compute_active_derivative(
            self.loss, self._entries, self._active_row_count, step, self.scratch
        )

    def take_step(self, step: float, sigma: float) -> StepResult:
        self._direction_projections *= step
        self.projections += self._direction_projections
        self._direction_projections = self.projections  # Frees the array before the next one is allocated.
        return self._move_along_path(step, sigma)

    def iterate_hessian_terms(self) -> Iterator[HessianTerms]:
        """Yield the terms of the Hessian in batches."""
        output_count, projection_count = self.basis.shape
        # This bounds the mean over a row's terms, as `_fill_hessian_terms` defines them.
        entries_per_term = output_count.bit_length() + 3 if self.loss.simplex else 1
        max_batch_size = HESSIAN_BATCH_ENTRIES // (projection_count + 2 * entries_per_term) + output_count
        batch_size = min(self._hessian_term_count, max_batch_size)
        position = 0
        while batch_size and position < self._active_row_count:
            terms = HessianTerms(
                rows=np.empty(batch_size, np.int64),
                indptr=np.zeros(batch_size + 1, np.int64),
                outputs=np.empty(batch_size * entries_per_term, np.int64),
                values=np.empty(batch_size * entries_per_term),
                projection_vectors=np.zeros((batch_size, projection_count)),
            )
            position, term_count = _fill_hessian_terms(
                self.loss, self.packed_basis, self._entries, position, self._active_row_count, terms
            )
            entry_count = terms.indptr[term_count]
            yield HessianTerms(
                terms.rows[:term_count],
                terms.indptr[: term_count + 1],
                terms.outputs[:entry_count],
                terms.values[:entry_count],
                terms.projection_vectors[:term_count],
            )

    def _find_active_entries(self, intercepts: Array, path: _Path) -> None:
        intercept_bound = np.ptp(path.intercepts) if self.loss.simplex else np.abs(path.intercepts).max()
        self._active_row_count = _find_active_entries(
            self.loss, self.packed_basis, self.duals, self.kkt_slack, self.projections, intercepts, *path,
            self._projection_bounds, intercept_bound, self._entries, self.scratch,
        )  # fmt: skip

    def _move_along_path(self, step: float, sigma: float) -> StepResult:
        rows = self._entries.rows[: self._active_row_count].copy()
        projection_gradient = np.zeros((len(rows), self.basis.shape[1]))
        intercept_gradient = np.zeros(len(self.basis))
        scaled_gap, self._active_row_count, self._hessian_term_count = _move_along_path(
            self.loss,
            self.packed_basis,
            self.duals,
            self._entries,
            step,
            projection_gradient,
            intercept_gradient,
            self.scratch,
        )
        gradient_change = Parameters(self.design.rmatmat(projection_gradient, rows), intercept_gradient)
        return StepResult(gradient_change, scaled_gap / sigma, self._hessian_term_count)


@jit_without_refcount
def _find_active_entries(
    loss: HingeRows,
    basis: PackedBasis,
    duals: Array,
    kkt_slack: Array,
    projections: Array,
    intercepts: Array,
    sigma: float,
    sigma_rate: float,
    direction_rate: float,
    direction_projections: Array,
    direction_intercepts: Array,
    projection_bounds: Array,
    intercept_bound: float,
    entries: ActiveEntries,
    scratch: Array,
) -> int:
    """Fill `entries` for a unit step along a `_Path`, and return the number of active rows.

    `kkt_slack` stays a lower bound on each row's distance from a kink, and screens out most rows.
    """
    scores, values, rates = scratch[0], scratch[1], scratch[2]
    output_count = duals.shape[1]
    # A simplex row with a single entry has constant duals.
    min_entry_count = 2 if loss.simplex else 1
    row_count = 0
    entry_count = 0
    for row in range(len(duals)):
        max_margin_change = 0.0
        if direction_rate:
            max_margin_change = intercept_bound
            for z in range(len(projection_bounds)):
                max_margin_change += projection_bounds[z] * abs(direction_projections[row, z])
        if kkt_slack[row] > max_margin_change:
            kkt_slack[row] -= max_margin_change
            continue
        fill_scores(basis, direction_projections, row, direction_intercepts, scores)
        fill_margins(loss, row, scores, 0.0, rates)
        fill_scores(basis, projections, row, intercepts, scores)
        fill_margins(loss, row, scores, 1.0, values)
        argmax = 0
        max_value = -np.inf
        for k in range(output_count):
            rates[k] = direction_rate * rates[k] + sigma_rate * values[k]
            values[k] = duals[row, k] + sigma * values[k]
            if values[k] > max_value:
                argmax = k
                max_value = values[k]
        # A dual is constant while its value is at least 1 below the simplex's maximum, or outside the box.
        row_start = entry_count
        min_distance = np.inf
        for k in range(output_count):
            if loss.simplex:
                distance = max_value - 1 - values[k] + min(rates[argmax] - rates[k], 0.0)
            else:
                distance = max(-values[k] - max(rates[k], 0.0), values[k] - 1 + min(rates[k], 0.0))
            if distance < 0:
                entries.outputs[entry_count] = k
                entries.values[entry_count] = values[k]
                entries.rates[entry_count] = rates[k]
                entry_count += 1
            else:
                min_distance = min(min_distance, distance)
        if entry_count - row_start >= min_entry_count:
            kkt_slack[row] = 0.0
            entries.rows[row_count] = row
            row_count += 1
            entries.indptr[row_count] = entry_count
        else:
            kkt_slack[row] = min_distance / (sigma + sigma_rate) if direction_rate else 0.0
            entry_count = row_start
    return row_count


@jit_compact
def _compute_active_derivative(
    loss: HingeRows, entries: ActiveEntries, row_count: int, step: float, scratch: Array
) -> float:
    duals = scratch[2]
    total = 0.0
    for position in range(row_count):
        start = signed(entries.indptr[position])
        count = signed(entries.indptr[position + 1]) - start
        values = entries.values[start:]
        rates = entries.rates[start:]
        if loss.simplex and count == 2:  # The most common case has a closed form.
            difference = values[0] - values[1] + step * (rates[0] - rates[1])
            derivative = rates[1] + min(max((1 + difference) / 2, 0.0), 1.0) * (rates[0] - rates[1])
        else:
            for j in range(count):
                duals[j] = values[j] + step * rates[j]
            project_duals(loss.simplex, duals, count)
            derivative = 0.0
            for j in range(count):
                derivative += duals[j] * rates[j]
        total += loss.weights[entries.rows[position]] * derivative
    return total


@jit_compact
def _move_along_path(
    loss: HingeRows,
    basis: PackedBasis,
    duals: Array,
    entries: ActiveEntries,
    step: float,
    projection_gradient: Array,
    intercept_gradient: Array,
    scratch: Array,
) -> tuple[float, int, int]:
    """Accumulate the change of the gradient, and reduce `entries` to those with nonzero curvature.

    Return sigma times the loss gap, the number of remaining rows and the number of Hessian terms.
    """
    old_duals, new_duals = scratch[2], scratch[3]
    constraint_count = signed(loss.simplex)  # Each equality constraint reduces the rank of a row's Hessian.
    scaled_gap = 0.0
    kept_row_count = 0
    kept_entry_count = 0
    start = 0
    for position in range(len(projection_gradient)):
        row = entries.rows[position]
        stop = signed(entries.indptr[position + 1])
        count = stop - start
        row_weight = loss.weights[row]
        for j in range(count):
            old_duals[j] = entries.values[start + j]
            new_duals[j] = old_duals[j] + step * entries.rates[start + j]
        project_duals(loss.simplex, old_duals, count)
        project_duals(loss.simplex, new_duals, count)
        kept_start = kept_entry_count
        change_sum = dual_value = 0.0
        row_loss = -np.inf if loss.simplex else 0.0
        for j in range(count):
            k = entries.outputs[start + j]
            scaled_margin = entries.values[start + j] + step * entries.rates[start + j] - duals[row, k]
            row_loss = max(row_loss, scaled_margin) if loss.simplex else row_loss + max(scaled_margin, 0.0)
            dual_value += new_duals[j] * scaled_margin
            change = row_weight * (new_duals[j] - old_duals[j]) * loss.slope[loss.table_rows[row], k]
            add_output_gradient(basis, signed(k), change, projection_gradient, position, intercept_gradient)
            change_sum += change
            if 0 < new_duals[j] < 1:
                entries.outputs[kept_entry_count] = k
                kept_entry_count += 1
        if abs(change_sum) > 1e-15 * row_weight:
            reference = signed(loss.reference_outputs[row])
            add_output_gradient(
                basis, reference, -change_sum, projection_gradient, position, intercept_gradient
            )
        scaled_gap += row_weight * (row_loss - dual_value)
        start = stop
        if kept_entry_count - kept_start > constraint_count:
            entries.rows[kept_row_count] = row
            kept_row_count += 1
            entries.indptr[kept_row_count] = kept_entry_count
        else:
            kept_entry_count = kept_start
    return scaled_gap, kept_row_count, kept_entry_count - kept_row_count * constraint_count


@jit_compact
def _fill_hessian_terms(
    loss: HingeRows,
    basis: PackedBasis,
    entries: ActiveEntries,
    position: int,
    row_count: int,
    terms: HessianTerms,
) -> tuple[int, int]:
    """Fill one batch from the active row `position` on. Return the next position and the number of terms.

    A box has a term for each entry, and a simplex one for each contrast of its entries.
    """
    constraint_count = signed(loss.simplex)
    term_count = 0
    while position < row_count:
        row = entries.rows[position]
        outputs = entries.outputs[entries.indptr[position] : entries.indptr[position + 1]]
        if term_count + len(outputs) - constraint_count > len(terms.rows):
            break
        slopes = loss.slope[loss.table_rows[row]]
        root_weight = np.sqrt(loss.weights[row])
        for j in range(constraint_count, len(outputs)):
            terms.rows[term_count] = row
            terms.indptr[term_count + 1] = terms.indptr[term_count]
            if loss.simplex:
                reference = signed(loss.reference_outputs[row])
                _append_contrast(basis, outputs, j, slopes, reference, root_weight, terms, term_count)
            else:
                _append_entry(basis, signed(outputs[j]), root_weight * slopes[outputs[j]], terms, term_count)
            term_count += 1
        position += 1
    return position, term_count


@jit_inline
def _append_contrast(
    basis: PackedBasis,
    outputs: Array,
    split: int,
    slopes: Array,
    reference: int,
    root_weight: float,
    terms: HessianTerms,
    term: int,
) -> None:
    """Append the Haar contrast between the `outputs` just before the index `split` and those from it on.

    The contrasts of m outputs are orthonormal, and have about m log2(m) entries in all.
    """
    left_count = split & -split
    right_count = min(left_count, len(outputs) - split)
    scale = root_weight / np.sqrt(left_count * right_count * (left_count + right_count))
    slope_sum = 0.0
    for index in range(split - left_count, split + right_count):
        slope = slopes[outputs[index]] * (right_count if index < split else -left_count)
        _append_entry(basis, signed(outputs[index]), scale * slope, terms, term)
        slope_sum += slope
    if slope_sum:
        _append_entry(basis, reference, -scale * slope_sum, terms, term)


@jit_inline
def _append_entry(basis: PackedBasis, output: int, value: float, terms: HessianTerms, term: int) -> None:
    entry = terms.indptr[term + 1]
    terms.outputs[entry] = output
    terms.values[entry] = value
    terms.indptr[term + 1] = entry + 1
    add_basis_row(basis, output, value, terms.projection_vectors, term)
