"""A primal-dual interior-point method for many thresholds whose order constraints are active.

Where most thresholds are pooled, semismooth Newton steps change only a few active constraints each. The
number of interior-point iterations barely depends on the number of constraints.

Each hinge and each order constraint is a term `weight * max(margin, 0)`, with an affine margin. At the
optimum, `margin = surplus[0] - surplus[1]`, and each surplus is complementary to the distance of the term's
dual from one bound of [0, weight].
"""

from collections.abc import Callable

import numpy as np
import scipy.sparse as sp
from scipy.linalg import LinAlgError

from minrisk.runtime.arrays import Array
from minrisk.solvers.blocks import Blocks
from minrisk.solvers.convergence import ConvergenceMonitor
from minrisk.solvers.hinge.block import HingeBlock, evaluate_objective, make_hinge_blocks
from minrisk.solvers.hinge.certificate import certify_lower_bound
from minrisk.solvers.hinge.newton.linear_systems import solve_bordered_tridiagonal
from minrisk.solvers.hinge.problem import HingeProblem, Iterate
from minrisk.solvers.problem import Parameters

# With fewer thresholds, semismooth Newton steps from the unconstrained optimum are as fast.
MIN_THRESHOLDS = 48
# The method holds a dense copy of the features for each hinge, and factorizes a matrix over the columns.
MAX_TERM_ENTRIES = 2**24
MAX_COLUMNS = 1000
MAX_ITERATIONS = 100
# The proportion of the distance to the boundary that a step covers.
STEP_PROPORTION = 0.99
# The change of the distances from the upper and the lower bound, per unit of a dual.
_SIGNS = np.array([[-1.0], [1.0]])


def supports_interior_point(problem: HingeProblem) -> bool:
    """Return whether the thresholds of `problem` are many, and each row in memory has at most two hinges."""
    design = problem.blocks.design
    return bool(
        problem.alpha
        and len(problem.basis) >= MIN_THRESHOLDS
        and problem.blocks.merged is not None
        and design.explicit
        and design.n_columns <= min(MAX_COLUMNS, MAX_TERM_ENTRIES / (2 * problem.blocks.n_rows))
        and np.count_nonzero(problem.loss.slope, axis=1).max() <= 2
    )


def solve_interior_point(problem: HingeProblem, monitor: ConvergenceMonitor) -> Iterate:
    """Run Mehrotra's predictor-corrector method on threshold hinges with `decreasing_intercepts`.

    If rounding error stops it early, `monitor.status` is None and another solver can continue.
    """
    assert problem.blocks.merged is not None
    duals = np.zeros((problem.blocks.n_rows, len(problem.basis)))
    blocks = make_hinge_blocks(problem, Blocks.from_block(problem.blocks.merged), duals)
    state = _CentralPath(problem, *blocks.items)
    for _ in range(MAX_ITERATIONS):
        try:
            state.take_step()
        except LinAlgError:
            break
        estimated_gap = state.complementarity / monitor.objective
        monitor.record_iteration("newton", estimated_gap)
        if estimated_gap <= monitor.settings.tol / 2 or monitor.status:
            state.store_duals()
            monitor.update_primal(evaluate_objective(problem, blocks, state.point), state.point)
            certify_lower_bound(problem, blocks, monitor)
        if monitor.status or not estimated_gap > np.finfo(float).eps:
            break
    assert monitor.point is not None
    return Iterate(monitor.point, duals)


class _CentralPath:
    """The terms and the iterate. The order constraints are the last terms, and have no features."""

    def __init__(self, problem: HingeProblem, block: HingeBlock, order_block: HingeBlock) -> None:
        self._blocks = block, order_block
        loss = block.loss
        rows, outputs = np.nonzero((loss.slope != 0)[loss.table_rows] & (loss.weights > 0)[:, None])
        self._hinges = rows, outputs
        slopes = loss.slope[loss.table_rows[rows], outputs]
        output_count = len(problem.basis)
        features = block.design.take(rows)
        self._features = features if isinstance(features, np.ndarray) else features.toarray()
        self._features *= slopes[:, None] * problem.basis[outputs]
        hinge_matrix = sp.csr_array((slopes, outputs, np.arange(len(rows) + 1)), (len(rows), output_count))
        differences = sp.diags_array([-1.0, 1.0], offsets=[0, 1], shape=(output_count - 1, output_count))
        self._intercept_matrix = sp.vstack([hinge_matrix, differences], format="csr")
        self._transposed = self._intercept_matrix.T.tocsr()
        self._constants = np.pad(loss.margin[loss.table_rows[rows], outputs], (0, output_count - 1))
        self._weights = np.concatenate([loss.weights[rows], order_block.loss.weights])
        self._column_count = block.design.n_columns
        self._ridge = np.repeat([problem.alpha, problem.intercept_alpha], [self._column_count, output_count])

        self._parameters = np.zeros(len(self._ridge))
        mean_dual = loss.weights[rows].mean() / 2
        duals = np.concatenate([loss.weights[rows] / 2, np.full(output_count - 1, mean_dual)])
        self._distances = np.array([self._weights - duals, duals])
        self._surpluses = mean_dual / self._distances

    @property
    def point(self) -> Parameters:
        return Parameters(
            self._parameters[None, : self._column_count], self._parameters[self._column_count :]
        )

    @property
    def complementarity(self) -> float:
        """The duality gap, once the iterate is feasible."""
        return float(np.vdot(self._distances, self._surpluses))

    def store_duals(self) -> None:
        """Write the duals to the blocks, as proportions of their weights."""
        block, order_block = self._blocks
        proportions = np.clip(self._distances[1] / self._weights, 0, 1)
        block.duals[self._hinges] = proportions[: len(self._features)]
        np.fill_diagonal(order_block.duals, 1 - proportions[len(self._features) :])
        np.fill_diagonal(order_block.duals[:, 1:], proportions[len(self._features) :])

    def take_step(self) -> None:
        """Predict the progress of a step to the optimum, and aim at the central path accordingly."""
        compute_direction = self._linearize()
        _, distance_change, surplus_change = compute_direction(np.zeros(self._distances.shape))
        step = self._find_max_step(distance_change, surplus_change)
        predicted = np.vdot(self._distances + step * distance_change, self._surpluses + step * surplus_change)
        target = (predicted / self.complementarity) ** 3 * self.complementarity / self._distances.size
        change, distance_change, surplus_change = compute_direction(target - distance_change * surplus_change)
        step = STEP_PROPORTION * self._find_max_step(distance_change, surplus_change)
        self._parameters += step * change
        self._distances += step * distance_change
        self._surpluses += step * surplus_change

    def _linearize(self) -> Callable[[Array], tuple[Array, Array, Array]]:
        """Return Newton's direction as a function of the target products of the distances and surpluses."""
        ratios = self._surpluses / self._distances
        curvatures = 1 / ratios.sum(axis=0)
        hessian = self._assemble_hessian(curvatures)
        margins = self._constants + self._multiply(self._parameters)
        gradient = self._ridge * self._parameters + self._multiply_transposed(self._distances[1])

        def compute_direction(products: Array) -> tuple[Array, Array, Array]:
            target_surpluses = products / self._distances
            residuals = margins - target_surpluses[0] + target_surpluses[1]
            right_hand_side = -gradient - self._multiply_transposed(curvatures * residuals)
            change = solve_bordered_tridiagonal(hessian, self._column_count, right_hand_side)
            distance_change = _SIGNS * (curvatures * (residuals + self._multiply(change)))
            return change, distance_change, target_surpluses - self._surpluses - ratios * distance_change

        return compute_direction

    def _assemble_hessian(self, curvatures: Array) -> Array:
        """Return the lower triangle of the Hessian."""
        hinge_count, column_count = self._features.shape
        weighted_features = curvatures[:hinge_count, None] * self._features
        hessian = np.diag(self._ridge)
        hessian[:column_count, :column_count] += self._features.T @ weighted_features
        hessian[column_count:, :column_count] = self._transposed[:, :hinge_count] @ weighted_features
        tridiagonal = (self._transposed.multiply(curvatures) @ self._intercept_matrix).tocoo()
        hessian[column_count:, column_count:][tridiagonal.coords] += tridiagonal.data
        return hessian

    def _multiply(self, parameters: Array) -> Array:
        """Return the linear part of each term's margin."""
        margins: Array = self._intercept_matrix @ parameters[self._column_count :]
        margins[: len(self._features)] += self._features @ parameters[: self._column_count]
        return margins

    def _multiply_transposed(self, duals: Array) -> Array:
        return np.concatenate([duals[: len(self._features)] @ self._features, self._transposed @ duals])

    def _find_max_step(self, distance_change: Array, surplus_change: Array) -> float:
        """Return the longest step of at most 1 that keeps the distances and the surpluses nonnegative."""
        rates = (distance_change / self._distances).min(), (surplus_change / self._surpluses).min()
        return float(-1 / min(*rates, -1))
