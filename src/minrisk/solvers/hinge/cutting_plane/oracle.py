"""The first-order oracle of the cutting-plane methods."""

from collections.abc import Iterable

import numpy as np

from minrisk.runtime.arrays import Array
from minrisk.solvers.blocks import Blocks
from minrisk.solvers.convergence import ConvergenceMonitor
from minrisk.solvers.hinge.block import HingeBlock, evaluate_objective, make_hinge_blocks
from minrisk.solvers.hinge.certificate import certify_lower_bound
from minrisk.solvers.hinge.problem import HingeProblem, Iterate
from minrisk.solvers.problem import Parameters

# A projected gradient step of this size moves the duals to the maximizing vertex.
VERTEX_DUAL_STEP = 1e100


class Oracle:
    """Points are flat vectors: the weights, and then the intercepts' coordinates in the intercept basis."""

    def __init__(self, problem: HingeProblem, monitor: ConvergenceMonitor, max_parameters: int) -> None:
        solver = monitor.settings.solver
        blocks = problem.blocks
        if blocks.merged is None or not blocks.design.explicit:
            raise ValueError(
                f'solver="{solver}" needs linear or low-rank features in memory. Use solver="auto".'
            )
        self.weight_count = problem.basis.shape[1] * blocks.design.n_columns
        self.parameter_count = self.weight_count + problem.intercept_basis.shape[1]
        if self.parameter_count > max_parameters:
            raise ValueError(
                f'solver="{solver}" takes at most {max_parameters:,} parameters, and this model has '
                f'{self.parameter_count:,}. Use solver="auto".'
            )
        self._problem = problem
        self._monitor = monitor
        self._blocks = make_hinge_blocks(problem, Blocks.from_block(blocks.merged), None)

    def compute_cut(self, vector: Array) -> tuple[float, Array]:
        """Return the constant and the subgradient of the cut at `vector`, and update the monitor."""
        point = self._unflatten(vector)
        self._monitor.update_primal(self._maximize_duals(point), point)
        constant, gradient = self._blocks.sum(HingeBlock.compute_minorant)
        intercept_gradient = gradient.intercepts @ self._problem.intercept_basis
        return constant, np.concatenate([gradient.weights.ravel(), intercept_gradient])

    def certify_combination(self, vectors: Iterable[Array], multipliers: Array) -> None:
        """Update the monitor with the bound of a convex combination of the cuts at `vectors`.

        The same combination of the cuts' duals is feasible, and proves the bound.
        """
        blocks = self._blocks.items
        combinations = [np.zeros_like(block.duals) for block in blocks]
        for vector, multiplier in zip(vectors, multipliers / multipliers.sum(), strict=True):
            if multiplier > 0:
                self._maximize_duals(self._unflatten(vector))
                for combination, block in zip(combinations, blocks, strict=True):
                    combination += multiplier * block.duals
        for combination, block in zip(combinations, blocks, strict=True):
            block.duals[:] = combination
        certify_lower_bound(self._problem, self._blocks, self._monitor)

    def make_iterate(self) -> Iterate:
        assert self._monitor.point is not None
        return Iterate(self._monitor.point, self._blocks.items[0].duals)

    def _unflatten(self, vector: Array) -> Parameters:
        weights = vector[: self.weight_count].reshape(self._problem.basis.shape[1], -1)
        return Parameters(weights, self._problem.intercept_basis @ vector[self.weight_count :])

    def _maximize_duals(self, point: Parameters) -> float:
        """Set the duals to their maximizers at `point`, and return its objective."""
        for block in self._blocks.items:  # A fixed starting vertex resolves ties reproducibly.
            block.duals[:] = 0
            if block.loss.simplex:
                block.duals[:, 0] = 1
        return evaluate_objective(self._problem, self._blocks, point, VERTEX_DUAL_STEP)
