"""A lower bound on the optimal objective, from any feasible duals.

The duals define the minorant `constant + gradient . point` of the loss. With the penalty, its minimum is

    constant - |gradient.weights|^2 / (2 alpha) - |gradient.intercepts|^2 / (2 intercept_alpha).

For unpenalized intercepts the bound is finite only if their gradient is zero, which `compute_flow_factors`
ensures.
"""

import numpy as np

from minrisk.runtime.arrays import Array
from minrisk.solvers.blocks import Blocks
from minrisk.solvers.convergence import ConvergenceMonitor
from minrisk.solvers.hinge.block import HingeBlock
from minrisk.solvers.hinge.flows import compute_flow_factors
from minrisk.solvers.hinge.problem import HingeProblem
from minrisk.solvers.problem import Parameters

# With alpha = 0, the duals give an estimated bound once their relative infeasibility is at most this.
MAX_DUAL_INFEASIBILITY = 1e-6


def certify_lower_bound[B: HingeBlock](
    problem: HingeProblem, blocks: Blocks[B], monitor: ConvergenceMonitor
) -> None:
    """Update `monitor` with the lower bound that the duals of `blocks` prove."""
    flow_factors = None
    if not problem.intercept_alpha:
        flow_factors = compute_flow_factors(blocks.sum(HingeBlock.compute_flows), problem.intercept_basis)
    if not problem.alpha:
        constant, gradient = blocks.sum(HingeBlock.compute_minorant, flow_factors)
        assert monitor.point is not None
        infeasibility = _estimate_dual_infeasibility(problem, monitor.point, gradient)
        if infeasibility <= MAX_DUAL_INFEASIBILITY * constant:
            monitor.update_lower_bound(constant - infeasibility, certified=False)
        return
    if problem.blocks.design.explicit:
        constant, gradient = blocks.sum(HingeBlock.compute_minorant, flow_factors)
        conjugate = evaluate_penalty_conjugate(problem, gradient)
    else:  # Only one block has a nonzero basis, so the squared norms of the blocks add up.
        constant, weight_squares, intercepts = blocks.sum(HingeBlock.compute_kernel_minorant, flow_factors)
        conjugate = _evaluate_conjugate(problem, weight_squares, intercepts)
    # The duals stay feasible under a common factor in [0, 1]. This one maximizes the bound.
    factor = min(max(constant, 0.0) / (2 * conjugate), 1.0) if conjugate > 0 else 1.0
    monitor.update_lower_bound(factor * constant - factor**2 * conjugate)


def try_scaled_point[B: HingeBlock](
    problem: HingeProblem, blocks: Blocks[B], monitor: ConvergenceMonitor, point: Parameters
) -> None:
    """Update `monitor` with the multiple of `point` that has zero loss if `point` separates the rows.

    `blocks` must have been evaluated at `point`. Under a tiny alpha, the residual margin violations that
    every solver leaves outweigh the penalty.
    """
    margins = problem.loss.margin
    min_margin = margins[margins > 0].min(initial=np.inf)
    # This overestimates the margin violation if some rows have duals that should be zero.
    max_violation = max(blocks.map(HingeBlock.get_max_violation))
    is_separating = 0 < max_violation < min_margin
    if problem.alpha and not is_separating:
        return
    factor = min_margin / (min_margin - max_violation) if is_separating else 1.0
    if not problem.alpha:
        factor *= 2
    scaled = point.scale(factor)
    loss = blocks.sum(HingeBlock.evaluate_scaled_loss, factor, scaled.intercepts)
    monitor.update_primal(loss + problem.evaluate_penalty(scaled), scaled)


def estimate_stationarity_gap(
    problem: HingeProblem, point: Parameters, gradient: Parameters, tol: float
) -> float:
    """Estimate the term of the duality gap that is due to the Lagrangian's nonzero `gradient`."""
    imbalance = 0.0 if problem.intercept_alpha else float(np.abs(gradient.intercepts).sum())
    if problem.alpha:
        return evaluate_penalty_conjugate(problem, gradient) + imbalance * (1 + imbalance / problem.alpha) / 2
    infeasibility = _estimate_dual_infeasibility(problem, point, gradient) + imbalance
    return infeasibility * max(tol / MAX_DUAL_INFEASIBILITY, 1)


def evaluate_penalty_conjugate(problem: HingeProblem, gradient: Parameters) -> float:
    """Return the convex conjugate of the penalty at `gradient`, ignoring unpenalized intercepts."""
    weight_squares = problem.blocks.design.inner(gradient.weights, gradient.weights)
    return _evaluate_conjugate(problem, weight_squares, gradient.intercepts)


def _evaluate_conjugate(problem: HingeProblem, weight_squares: float, intercept_gradient: Array) -> float:
    conjugate = weight_squares / (2 * problem.alpha)
    if problem.intercept_alpha:
        squared_norm = float(intercept_gradient.dot(problem.project_intercepts(intercept_gradient)))
        conjugate += squared_norm / (2 * problem.intercept_alpha)
    return conjugate


def _estimate_dual_infeasibility(problem: HingeProblem, point: Parameters, gradient: Parameters) -> float:
    """Return the maximum decrease of the minorant within a distance of about the norm of `point`."""
    design = problem.blocks.design
    column_scales = np.sqrt(problem.column_squares)
    scaled_gradient = gradient.weights / column_scales
    scaled_weights = point.weights * column_scales
    gradient_norm = design.inner(scaled_gradient, scaled_gradient) ** 0.5
    weight_norm = design.inner(scaled_weights, scaled_weights) ** 0.5
    return float(gradient_norm * (weight_norm + 1))
