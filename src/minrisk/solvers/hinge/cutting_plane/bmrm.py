"""The bundle method for regularized risk minimization, of Teo, Vishwanathan, Smola and Le."""

import numpy as np

from minrisk.losses.hinge_rows import find_violating_pair
from minrisk.runtime.arrays import Array
from minrisk.runtime.jit import jit_without_refcount
from minrisk.solvers.convergence import ConvergenceMonitor
from minrisk.solvers.hinge.cutting_plane.oracle import Oracle
from minrisk.solvers.hinge.problem import HingeProblem, Iterate

MAX_PARAMETERS = 100_000
# A cut can be dropped after this many iterations with a multiplier of zero.
MAX_INACTIVE_ITERATIONS = 50
MAX_PAIR_UPDATES = 100_000
MAX_INTERCEPT_PROXIMAL_WEIGHT = 1e-2


def solve_bmrm(problem: HingeProblem, monitor: ConvergenceMonitor, _: Iterate | None) -> Iterate:
    """Solve `problem` by adding a cut at each minimizer of the master problem

        minimize  penalty(v) + max_j (constant_j + subgradient_j . v).

    That needs a penalty on every parameter, so unpenalized intercepts get a proximal term. Its center moves
    whenever the proximal subproblem is solved accurately enough.
    """
    if not problem.alpha:
        raise ValueError('solver="bmrm" needs alpha > 0. For alpha = 0, use solver="accpm" or "auto".')
    oracle = Oracle(problem, monitor, MAX_PARAMETERS)
    size = oracle.parameter_count
    proximal = slice(size if problem.intercept_alpha else oracle.weight_count, size)
    ridge = np.full(size, problem.alpha)
    ridge[oracle.weight_count :] = problem.intercept_alpha or min(
        problem.alpha, MAX_INTERCEPT_PROXIMAL_WEIGHT
    )
    bundle = _Bundle(ridge)
    vector = np.zeros(size)
    center = np.zeros(size)
    # The bounds on the optimum of the proximal subproblem.
    lower_bound, upper_bound = 0.0, np.inf
    tolerance_factor = 1.0
    while not monitor.status:
        constant, subgradient = oracle.compute_cut(vector)
        upper_bound = min(upper_bound, constant + subgradient @ vector + ridge @ (vector - center) ** 2 / 2)
        bundle.add_cut(vector, constant, subgradient)

        aggregate, lower_bound = bundle.solve_master_problem(center, (upper_bound - lower_bound) / 10)
        vector = center - aggregate / ridge

        proximal_error = float(np.abs(aggregate[proximal]).sum() * (1 + np.abs(vector[proximal]).sum()))
        gap = (upper_bound - lower_bound + proximal_error) / monitor.objective
        monitor.record_iteration("bmrm", gap)
        if gap <= tolerance_factor * monitor.settings.tol or monitor.status:
            oracle.certify_combination(bundle.vectors, bundle.multipliers)
            tolerance_factor /= 2

        if upper_bound - lower_bound < proximal_error / 10:
            center[proximal] = vector[proximal]
            lower_bound, upper_bound = 0.0, np.inf
        bundle.drop_inactive_cuts()
    return oracle.make_iterate()


class _Bundle:
    """The cuts, with the points at which they were computed and their multipliers in the master problem."""

    def __init__(self, ridge: Array) -> None:
        self.vectors = np.empty((0, len(ridge)))
        self.multipliers = np.empty(0)
        self._ridge = ridge
        self._constants = np.empty(0)
        self._subgradients = np.empty((0, len(ridge)))
        self._gram = np.empty((0, 0))  # of the subgradients, in the metric 1 / ridge
        self._inactive_counts = np.empty(0)

    def add_cut(self, vector: Array, constant: float, subgradient: Array) -> None:
        self.vectors = np.vstack([self.vectors, vector])
        self.multipliers = np.append(self.multipliers, 0.0 if len(self.multipliers) else 1.0)
        self._constants = np.append(self._constants, constant)
        self._subgradients = np.vstack([self._subgradients, subgradient])
        self._inactive_counts = np.append(self._inactive_counts, 0)
        self._gram = np.pad(self._gram, (0, 1))
        self._gram[-1] = self._gram[:, -1] = self._subgradients @ (subgradient / self._ridge)

    def solve_master_problem(self, center: Array, tolerance: float) -> tuple[Array, float]:
        """Update the multipliers. Return the aggregate subgradient and the dual objective."""
        center_values = self._constants + self._subgradients @ center
        cut_values = center_values - self._gram @ self.multipliers
        _solve_simplex_qp(self._gram, cut_values, self.multipliers[None], tolerance)
        aggregate = self.multipliers @ self._subgradients
        return aggregate, self.multipliers @ center_values - aggregate @ (aggregate / self._ridge) / 2

    def drop_inactive_cuts(self) -> None:
        """Count an iteration. Cuts are dropped in batches, because each removal copies the bundle."""
        self._inactive_counts = np.where(self.multipliers > 0, 0, self._inactive_counts + 1)
        if self._inactive_counts.max() > 2 * MAX_INACTIVE_ITERATIONS:
            kept = self._inactive_counts < MAX_INACTIVE_ITERATIONS
            self.vectors = self.vectors[kept]
            self.multipliers = self.multipliers[kept]
            self._constants = self._constants[kept]
            self._subgradients = self._subgradients[kept]
            self._inactive_counts = self._inactive_counts[kept]
            self._gram = self._gram[np.ix_(kept, kept)]


@jit_without_refcount
def _solve_simplex_qp(gram: Array, cut_values: Array, multipliers: Array, tolerance: float) -> None:
    """Apply pair updates to `multipliers[0]` until the KKT violation is at most `tolerance`."""
    for _ in range(MAX_PAIR_UPDATES):
        up, down, violation = find_violating_pair(True, cut_values, multipliers, 0)
        if violation <= tolerance:
            break
        curvature = gram[up, up] + gram[down, down] - 2 * gram[up, down]
        max_step = multipliers[0, down]
        step = max_step if violation >= max_step * curvature else violation / curvature
        multipliers[0, up] += step
        multipliers[0, down] -= step
        for cut in range(len(cut_values)):
            cut_values[cut] -= step * (gram[up, cut] - gram[down, cut])
