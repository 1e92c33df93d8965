"""A block of rows with its dual variables, and the sums over it that the solvers need.

A row's duals q define the affine minorant `q @ margins` of its loss. The *loss gap* is the weighted sum of
`loss - q @ margins`, which is the complementarity term of the duality gap.
"""

from typing import NamedTuple

import numpy as np

from minrisk.kernels.gram import GramDesignMatrix
from minrisk.losses.hinge import Hinge
from minrisk.losses.hinge_rows import HingeRows, project_duals
from minrisk.runtime import row_batch, simd
from minrisk.runtime.arrays import Array
from minrisk.runtime.jit import jit_compact, signed, unsigned
from minrisk.solvers.blocks import Block, Blocks
from minrisk.solvers.hinge.kkt import (
    MARGINS,
    PROJECTIONS,
    allocate_kkt_workspace,
    evaluate_batch_loss_and_gap,
)
from minrisk.solvers.hinge.packed_basis import PackedBasis, add_output_gradient, pack_basis
from minrisk.solvers.hinge.problem import EXCLUDED_MARGIN, HingeProblem, LossDefinition
from minrisk.solvers.problem import Parameters


class LossAndGap(NamedTuple):
    loss: float
    loss_gap: float


class Minorant(NamedTuple):
    """The affine lower bound `constant + gradient . point` on the loss."""

    constant: float
    gradient: Parameters


class _DualSums(NamedTuple):
    constant: float
    flows: Array
    projection_gradient: Array
    intercept_gradient: Array


class HingeBlock:
    """`duals` covers all training rows, and is modified in place. If None, they are allocated."""

    def __init__(self, block: Block, definition: LossDefinition, duals: Array | None) -> None:
        row_count = block.design.n_rows
        output_count, projection_count = definition.basis.shape
        self.source = block
        self.design = block.design
        self.loss = _make_hinge_rows(block, definition)
        self.basis = definition.basis
        self.packed_basis = definition.packed_basis
        if duals is None:
            self.duals = np.full((row_count, output_count), get_central_dual(definition.loss))
        else:
            self.duals = get_block_duals(block, duals)
        # How far each row's margins can change while its duals stay optimal. Negative for a KKT violation.
        self.kkt_slack = np.zeros(row_count)
        self.projections = np.zeros((row_count, projection_count))
        self.scratch = np.zeros((4, simd.pad_length(output_count)))
        self.kkt_workspace = allocate_kkt_workspace(definition.basis)

    def evaluate_loss_and_gap(self, intercepts: Array, dual_step: float = 0.0) -> LossAndGap:
        """Evaluate the stored projections and update `kkt_slack`.

        The duals take a projected gradient step of size `dual_step`, and the loss gap is that after it.
        """
        return self._evaluate(self.projections, intercepts, dual_step, self.kkt_slack)

    def evaluate_at_point(self, point: Parameters, dual_step: float = 0.0) -> LossAndGap:
        """Store the projections of `point`, and call `evaluate_loss_and_gap`."""
        self.projections = self.design.matmat(point.weights)
        return self.evaluate_loss_and_gap(point.intercepts, dual_step)

    def evaluate_scaled_loss(self, factor: float, intercepts: Array) -> float:
        """Return the loss with the projections multiplied by `factor`, without modifying the block."""
        return self._evaluate(factor * self.projections, intercepts, 0.0, np.empty_like(self.kkt_slack)).loss

    def get_max_violation(self) -> float:
        return -float(self.kkt_slack.min(initial=0.0))

    def compute_flows(self) -> Array:
        """Return the matrix whose entry (j, k) is the gradient that the duals move from output j to k."""
        return self._sum_duals(None).flows

    def compute_minorant(self, flow_factors: Array | None = None) -> Minorant:
        """Return the minorant that the duals define, after each flow is multiplied by its factor."""
        sums = self._sum_duals(flow_factors)
        weight_gradient = self.design.rmatmat(sums.projection_gradient)
        return Minorant(sums.constant, Parameters(weight_gradient, sums.intercept_gradient))

    def compute_kernel_minorant(self, flow_factors: Array | None) -> tuple[float, float, Array]:
        """Return the minorant's constant, its weight gradient's squared norm and its intercept gradient.

        On an exact kernel, the norm needs only the kernel values between support vectors.
        """
        assert isinstance(self.design, GramDesignMatrix)
        sums = self._sum_duals(flow_factors)
        return (
            sums.constant,
            self.design.compute_squared_norm(sums.projection_gradient),
            sums.intercept_gradient,
        )

    def _evaluate(
        self, projections: Array, intercepts: Array, dual_step: float, kkt_slack: Array
    ) -> LossAndGap:
        loss, loss_gap = _evaluate_loss_and_gap(
            self.loss,
            self.packed_basis,
            projections,
            intercepts,
            dual_step,
            self.duals,
            kkt_slack,
            self.kkt_workspace,
            self.scratch,
        )
        return LossAndGap(loss, loss_gap)

    def _sum_duals(self, flow_factors: Array | None) -> _DualSums:
        output_count = len(self.basis)
        flows = np.zeros((output_count + 1, output_count + 1))
        if flow_factors is None:
            flow_factors = np.ones(flows.shape)
        projection_gradient = np.zeros(self.projections.shape)
        intercept_gradient = np.zeros(output_count)
        constant = _accumulate_duals(
            self.loss,
            self.packed_basis,
            self.duals,
            flow_factors,
            flows,
            projection_gradient,
            intercept_gradient,
        )
        return _DualSums(constant, flows, projection_gradient, intercept_gradient)


def get_central_dual(loss: Hinge) -> float:
    """Return the value of each dual at the center of the simplex or the box."""
    return 1 / loss.margin.shape[1] if loss.simplex else 0.5


def get_block_duals(block: Block, duals: Array) -> Array:
    """Return the view of `duals` for `block`. A sample is a single block, and has all of them."""
    return duals[block.row_indices] if isinstance(block.row_indices, slice) else duals


def make_hinge_blocks(problem: HingeProblem, blocks: Blocks, duals: Array | None) -> Blocks[HingeBlock]:
    return derive_blocks(HingeBlock, problem, blocks, duals)


def derive_blocks[B: HingeBlock](
    block_class: type[B], problem: HingeProblem, blocks: Blocks, duals: Array | None
) -> Blocks[B]:
    """Return a `block_class` for each of `blocks`, and one for the order constraint if `problem` has it."""
    derived = blocks.derive(block_class, problem.loss_definition, duals)
    if problem.decreasing_intercepts:
        return derived.with_item(_make_order_block(block_class, problem))
    return derived


def evaluate_objective[B: HingeBlock](
    problem: HingeProblem, blocks: Blocks[B], point: Parameters, dual_step: float = 0.0
) -> float:
    """Call `evaluate_at_point` on each block, and return the loss plus the penalty."""
    return blocks.sum(HingeBlock.evaluate_at_point, point, dual_step).loss + problem.evaluate_penalty(point)


def _make_hinge_rows(block: Block, definition: LossDefinition) -> HingeRows:
    loss = definition.loss
    codes = block.codes.view(np.uint32)
    table_rows = np.arange(len(loss.margin), dtype=np.uint32)[block.row_indices] if loss.per_row else codes
    has_row_scales = loss.per_row or np.count_nonzero(definition.row_scales != 1)
    return HingeRows(
        simplex=loss.simplex,
        unit_slopes=loss.simplex and not loss.per_row and not np.count_nonzero(loss.slope != 1),
        margin=loss.margin,
        slope=loss.slope,
        table_rows=table_rows,
        reference_outputs=codes if loss.simplex else np.full(len(codes), len(definition.basis), np.uint32),
        weights=block.weights * definition.row_scales[table_rows] if has_row_scales else block.weights,
    )


def _make_order_block[B: HingeBlock](block_class: type[B], problem: HingeProblem) -> B:
    """Return a block whose row k has the loss `max(intercepts[k + 1] - intercepts[k], 0)`.

    Its weights exceed any gradient of the training loss, so it is an exact penalty. Its basis is zero, so
    its features have no effect.
    """
    output_count = len(problem.basis)
    pair_count = output_count - 1
    slope = np.eye(pair_count, output_count) + np.eye(pair_count, output_count, 1)
    loss = Hinge(simplex=True, margin=EXCLUDED_MARGIN * (1 - slope), slope=slope)
    weight = 2.0 * problem.row_scales.max() * np.abs(problem.loss.slope).sum(axis=1).max()
    pairs = np.arange(pair_count)
    design = problem.blocks.design.slice(0, pair_count)
    block = Block(design, pairs.astype(np.int32), np.full(pair_count, weight), pairs)
    zero_basis = np.zeros(problem.basis.shape)
    definition = LossDefinition(loss, np.ones(pair_count), zero_basis, pack_basis(zero_basis))
    return block_class(block, definition, np.eye(pair_count, output_count))


@jit_compact
def _evaluate_loss_and_gap(
    loss: HingeRows,
    basis: PackedBasis,
    projections: Array,
    intercepts: Array,
    dual_step: float,
    duals: Array,
    kkt_slack: Array,
    workspace: Array,
    scratch: Array,
) -> tuple[float, float]:
    row_count, output_count = duals.shape
    loss_sums = gap_sums = row_batch.broadcast(0.0)
    gap_decrease = 0.0
    for start in range(0, row_count, row_batch.SIZE):
        row_batch.transpose_rows(projections, row_batch.make_range(start, row_count), workspace[PROJECTIONS])
        losses, gaps = evaluate_batch_loss_and_gap(
            loss, basis, intercepts, duals, start, kkt_slack, workspace
        )
        loss_sums = loss_sums + losses
        gap_sums = gap_sums + gaps
        if dual_step <= 0:
            continue
        for row in range(start, min(start + row_batch.SIZE, row_count)):
            if kkt_slack[unsigned(row)] < 0:
                margins = workspace[MARGINS, :, row - start]
                row_duals = duals[row]
                updated = scratch[0]
                for k in range(output_count):
                    updated[k] = row_duals[k] + dual_step * margins[k]
                project_duals(loss.simplex, updated, output_count)
                for k in range(output_count):
                    gap_decrease += loss.weights[row] * (updated[k] - row_duals[k]) * margins[k]
                    row_duals[k] = updated[k]
    return simd.reduce_sum(loss_sums), simd.reduce_sum(gap_sums) - gap_decrease


@jit_compact
def _accumulate_duals(
    loss: HingeRows,
    basis: PackedBasis,
    duals: Array,
    flow_factors: Array,
    flows: Array,
    projection_gradient: Array,
    intercept_gradient: Array,
) -> float:
    """Add to the last three arguments, and return the constant of the minorant."""
    constant = 0.0
    for row in range(len(duals)):
        table_row = loss.table_rows[row]
        reference = signed(loss.reference_outputs[row])
        for k in range(duals.shape[1]):
            if duals[row, k] == 0 or k == reference:
                continue
            slope = loss.slope[table_row, k]
            source, target = (reference, k) if slope > 0 else (k, reference)
            mass = loss.weights[row] * duals[row, k] * flow_factors[source, target]
            constant += mass * loss.margin[table_row, k]
            flows[source, target] += mass * abs(slope)
            add_output_gradient(basis, k, mass * slope, projection_gradient, row, intercept_gradient)
            add_output_gradient(basis, reference, -mass * slope, projection_gradient, row, intercept_gradient)
    return constant
