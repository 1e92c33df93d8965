"""Restricts an exact kernel model to its support vectors."""

import numpy as np

from minrisk.kernels.gram import GramDesignMatrix
from minrisk.runtime.arrays import Array
from minrisk.solvers.convergence import ConvergenceMonitor
from minrisk.solvers.hinge.block import HingeBlock, evaluate_objective, make_hinge_blocks
from minrisk.solvers.hinge.problem import HingeProblem
from minrisk.solvers.problem import Parameters

# The proportions of the candidate rows to try to prune, in order.
PRUNED_PROPORTIONS = (1.0, 0.8, 0.5)


def compute_support_mask(block: HingeBlock) -> Array:
    """Return whether each row's duals contribute to the gradient."""
    if block.loss.simplex:
        return block.duals[np.arange(len(block.duals)), block.loss.reference_outputs] < 1
    return np.count_nonzero(block.duals, axis=1) > 0


def prune_support(problem: HingeProblem, monitor: ConvergenceMonitor, duals: Array) -> None:
    """Zero the residual coefficients of rows that are not support vectors, smallest first, within `tol`."""
    design = problem.blocks.design
    point = monitor.point
    assert isinstance(design, GramDesignMatrix)
    assert point is not None
    blocks = make_hinge_blocks(problem, problem.blocks, duals)
    rows, coefficients = design.find_support(point.weights)
    candidates = np.flatnonzero(~compute_support_mask(blocks.items[0])[rows])
    if not len(candidates):
        return
    candidates = candidates[np.abs(coefficients[:, candidates]).max(axis=0).argsort()]
    for proportion in PRUNED_PROPORTIONS:
        pruned = candidates[: int(proportion * len(candidates))]
        weights = point.weights - design.rmatmat(coefficients[:, pruned].T, rows[pruned])
        pruned_point = Parameters(weights, point.intercepts)
        objective = evaluate_objective(problem, blocks, pruned_point)
        if objective * (1 - monitor.settings.tol) < monitor.lower_bound:
            monitor.point = pruned_point
            monitor.objective = objective
            return
