"""The iteration of ADMM: a proximal step on each hinge, and a ridge regression."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from minrisk.runtime.arrays import Array
from minrisk.solvers.blocks import Blocks
from minrisk.solvers.convergence import ConvergenceMonitor
from minrisk.solvers.hinge.anderson import AndersonAccelerator
from minrisk.solvers.hinge.block import make_hinge_blocks
from minrisk.solvers.hinge.problem import HingeProblem
from minrisk.solvers.hinge.ridge import RidgeSolver
from minrisk.solvers.problem import Parameters

RELAXATION = 1.9
# A row's penalty parameter rho is this multiple of its typical dual, divided by K - 1.
RHO_PER_DUAL = 5.0
# The typical dual mixes the row's mean dual, with this weight, and that of all rows.
ROW_DUAL_WEIGHT = 0.7
INITIAL_TYPICAL_DUAL = 0.14
# The gap decreases approximately as this power of the iteration count.
CONVERGENCE_EXPONENT = 3.3
# The fit ends after this many iterations without a smaller gap.
MAX_STALLED_ITERATIONS = 1000


def estimate_remaining_iterations(gap: float, tol: float, iteration_count: int) -> float:
    """Return how many more iterations reach `tol`, if `iteration_count` reached `gap`."""
    return iteration_count * (max(gap / tol, 1) ** (1 / CONVERGENCE_EXPONENT) - 1)


class Splitting:
    """ADMM as a Douglas-Rachford iteration on the state `outputs + slope * duals / rho`.

    The state has shape (n_rows, n_outputs). `duals` is modified in place. Iterations run inside `use_ridge`.
    """

    _state: Array
    _unrelaxed_state: Array  # the result of the last iteration without relaxation or acceleration
    _ridge: RidgeSolver

    def __init__(self, problem: HingeProblem, outputs: Array, duals: Array) -> None:
        assert problem.blocks.merged is not None
        loss = make_hinge_blocks(problem, Blocks.from_block(problem.blocks.merged), duals).items[0].loss
        self._problem = problem
        self.duals = duals
        self._row_weights = loss.weights
        self._margin = loss.margin[loss.table_rows]
        self._slope = loss.slope[loss.table_rows]
        self._inverse_slope_squares = np.divide(
            1, self._slope**2, out=np.ones(duals.shape), where=self._slope > 0
        )
        # The basis is this multiple of the orthonormal intercept basis.
        self._basis_scale = float(np.linalg.norm(problem.basis[:, 0]))
        self.ridge_alpha = problem.alpha / self._basis_scale**2
        self._outputs = outputs
        self.rows = np.flatnonzero(loss.weights)

    @contextmanager
    def use_ridge(self, ridge: RidgeSolver) -> Iterator[None]:
        """Continue from the stored duals with this solver of the ridge regression, and then release it."""
        self._ridge = ridge
        try:
            self.update_rho()
            yield
        finally:
            del self._ridge

    def run_iterations(self, monitor: ConvergenceMonitor, max_count: int, estimated_gap: float) -> int:
        """Return the number of iterations, which is below `max_count` only if the fit has terminated."""
        for count in range(1, max_count + 1):
            self.run_iteration()
            monitor.record_iteration("admm", estimated_gap)
            if monitor.status:
                return count
        return max_count

    def run_iteration(self) -> None:
        intercept_basis = self._problem.intercept_basis
        scaled_duals = self._compute_proximal_duals(self._state) * self._slope / self._rho
        targets = (self._state - 2 * scaled_duals) @ intercept_basis
        self._outputs = self._ridge.fit_predict(targets) @ intercept_basis.T
        change = self._outputs - self._state + scaled_duals
        self._unrelaxed_state = self._state + change
        self._state = self._accelerator.extrapolate(self._state, self._state + RELAXATION * change)

    def store_duals(self) -> None:
        """Write the duals of the last iteration to `duals`, before the ridge solver is refined."""
        self.duals[:] = self._compute_proximal_duals(self._unrelaxed_state)
        if not self._problem.intercept_alpha:
            self._balance_duals()
        # A refinement changes the fixed-point map slightly.
        self._accelerator.discard_last_iterate()

    def extract_solution(self) -> Parameters:
        """Return the point of the last iteration, and write its duals to `duals`."""
        self.store_duals()
        return self.make_point(*self._ridge.compute_coefficients())

    def make_point(self, weights: Array, intercepts: Array) -> Parameters:
        """Return the point with these coefficients of the ridge regression."""
        return Parameters(weights / self._basis_scale, self._problem.intercept_basis @ intercepts)

    def compute_minorant_terms(self) -> tuple[float, Array]:
        """Return the constant of the minorant that `duals` define, and its gradient in the outputs."""
        weighted_duals = self._row_weights[:, None] * self.duals
        return float(np.vdot(weighted_duals, self._margin)), weighted_duals * self._slope

    def compute_ridges(self) -> Array:
        """Return what the ridge regression adds to the Gram matrix's diagonal at `rows`, given `duals`."""
        return self.ridge_alpha / (self._row_weights * self._choose_rho())[self.rows]

    def update_rho(self) -> None:
        """Choose each row's rho from its duals, refactorize, and restart the acceleration."""
        rho = self._choose_rho()
        ridge_weights = self._row_weights * rho
        self._rho = rho[:, None]
        self._accelerator = AndersonAccelerator(self.duals.size, np.sqrt(ridge_weights)[:, None])
        self._state = self._outputs + self.duals * self._slope / self._rho
        self._ridge.factorize(ridge_weights, self.ridge_alpha, self._problem.intercept_alpha)

    def _choose_rho(self) -> Array:
        gradients = self.duals * self._slope
        mean_dual = (self._row_weights @ gradients).sum() / (self._row_weights @ self._slope).sum()
        row_duals = gradients.sum(axis=1) / np.maximum(self._slope.sum(axis=1), 1)
        typical_duals = ROW_DUAL_WEIGHT * row_duals + (
            (1 - ROW_DUAL_WEIGHT) * mean_dual or INITIAL_TYPICAL_DUAL
        )
        return RHO_PER_DUAL * typical_duals / self._problem.basis.shape[1]

    def _balance_duals(self) -> None:
        """Equalize the gradient of all outputs, as unpenalized intercepts require.

        Only the duals inside their bounds change: their margins are zero, so the lower bound changes least.
        """
        flexibility = self.duals * (1 - self.duals)
        gradient = self._row_weights @ (self.duals * self._slope)
        capacity = self._row_weights @ (flexibility * self._slope)
        if capacity.min() > 1e-100:
            target = np.average(gradient, weights=1 / capacity)
            self.duals += flexibility * np.clip((target - gradient) / capacity, -1, 1)

    def _compute_proximal_duals(self, state: Array) -> Array:
        return np.clip(self._rho * self._inverse_slope_squares * (self._margin + self._slope * state), 0, 1)
