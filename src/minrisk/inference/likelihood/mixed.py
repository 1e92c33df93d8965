"""The marginal likelihood of a cumulative link model with random intercepts, and its exact gradient.

With standardized intercepts u and standard deviations S, the joint objective is

    f(u) = sum_i loss_i(location_i + (Z S u)_i) + |u|^2 / 2.

The Laplace approximation is f at its minimum, the conditional modes, plus half the log determinant of its
Hessian there. Adaptive Gauss-Hermite quadrature replaces f by a log-sum over nodes around each mode, and
one node gives the Laplace approximation. The gradient follows the modes by one adjoint solve.

The parameters are those of the fixed effects, and then the deviations. The objective is even in each
deviation, so their signs are free, and a variance of zero is an ordinary stationary point.
"""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy import special

from minrisk.inference.likelihood.cumulative import CumulativeLikelihood
from minrisk.inference.likelihood.group_hessian import GroupHessian, GroupStructure
from minrisk.inference.likelihood.newton import (
    Evaluation,
    InfeasibleStartError,
    Minimum,
    Restriction,
    factor_restricted_inverse,
    minimize_bfgs,
)
from minrisk.inference.likelihood.row_loss import LOCATION, RowLoss
from minrisk.runtime.arrays import Array
from minrisk.solvers.problem import SolverStatus

MODE_TOLERANCE = 1e-10
MAX_MODE_STEPS = 200
MAX_STEP_HALVINGS = 30
# A factorization of crossed groups is reused while each step is this much shorter than the last.
REUSE_CONTRACTION = 0.2
# The step of the Hessian's finite differences, in standard errors.
DIFFERENCE_STEP = 1e-4
# A standard deviation within this many standard errors of zero is zero.
ZERO_DEVIATION = 1e-3
# BFGS restarts from the computed Hessian if that predicts a larger decrement than this.
MAX_FINAL_DECREMENT = 1e-5
MAX_RESTARTS = 3
_DIVERGENT_MODES = (
    "The conditional modes of the random intercepts did not converge. If the groups and the fixed terms "
    "together predict the levels perfectly, the variances have no finite estimate. Simplify the model."
)


class _Modes(NamedTuple):
    values: Array
    loss: RowLoss
    hessian: GroupHessian


class _Quadrature(NamedTuple):
    """The log-sum over the nodes, and its partial derivatives."""

    value: float
    by_predictors: Array
    by_deviations: Array
    by_modes: Array | float
    determinant_weights: Array | float  # for each row, the factor on the log determinant's derivative


class MixedLikelihood:
    """Each evaluation starts its search for the modes from those of the previous one."""

    def __init__(self, conditional: CumulativeLikelihood, groups: list[Array], node_count: int) -> None:
        self._conditional = conditional
        self._structure = GroupStructure(groups)
        self._nodes, node_weights = special.roots_hermitenorm(node_count)
        self._log_node_weights = np.log(node_weights / node_weights.sum()) + self._nodes**2 / 2
        self._modes = np.zeros(self._structure.size)
        self._hessian: GroupHessian | None = None

    def evaluate(self, parameters: Array) -> Evaluation | None:
        """Return the negative log-likelihood and its gradient."""
        structure = self._structure
        predictors, deviations = self._split_parameters(parameters)
        with np.errstate(all="ignore"):  # A trial step may be infeasible, which its value shows.
            modes = self._find_modes(predictors, deviations)
            if modes is None:
                return None
            loss = modes.loss
            quadrature = self._integrate(predictors, deviations, modes)
            # The log determinant depends on the curvatures, and also directly on the deviations.
            inverse_products = modes.hessian.compute_selected_inverse()[1] * quadrature.determinant_weights
            through_curvatures = deviations @ inverse_products / 2 * loss.compute_curvature_gradients()
            by_modes = quadrature.by_modes + self._scale_group_sums(through_curvatures[LOCATION], deviations)
            adjoint = modes.hessian.solve(by_modes)[structure.indices]
            indirect = through_curvatures - deviations @ adjoint * loss.compute_slope_gradients()

            by_fixed = self._conditional.matrix.sum_gradients(quadrature.by_predictors + indirect)
            by_deviations = quadrature.by_deviations + modes.values[structure.indices] @ indirect[LOCATION]
            by_deviations += inverse_products @ loss.curvatures - adjoint @ loss.slopes
        gradient = np.append(by_fixed @ self._conditional.expansion, by_deviations)
        value = quadrature.value + modes.hessian.log_determinant / 2
        return Evaluation(parameters, value, gradient) if np.isfinite([value, *gradient]).all() else None

    def minimize(self, start: Array, restriction: Restriction, max_iter: int) -> Minimum:
        """Return the minimum, with nonnegative deviations and a Hessian from differences of the gradient."""
        hessian = self._approximate_hessian(start)
        iteration_count = 0
        for _ in range(MAX_RESTARTS):
            minimum = minimize_bfgs(
                self.evaluate, start, restriction, hessian, max(max_iter - iteration_count, 1)
            )
            iteration_count += minimum.iteration_count
            current = self._evaluate_feasible(self._reflect_deviations(minimum.parameters))
            hessian = self._differentiate_gradient(current, restriction)
            root = factor_restricted_inverse(hessian, restriction)
            step = -root @ (current.gradient @ root)
            decrement = float(-current.gradient @ step)
            start = current.parameters
            if decrement <= MAX_FINAL_DECREMENT:
                parameters = self._reflect_deviations(start + step)
                is_zero = np.abs(parameters) <= ZERO_DEVIATION * np.linalg.norm(root, axis=1).clip(max=1)
                is_zero[: -len(self._structure.indices)] = False
                final = self._evaluate_feasible(np.where(is_zero, 0, parameters))
                return Minimum(
                    final.parameters, final.value, hessian, SolverStatus.OPTIMAL, iteration_count, decrement
                )
            if minimum.status == SolverStatus.MAX_ITER:
                break
        status = SolverStatus.MAX_ITER if minimum.status == SolverStatus.MAX_ITER else SolverStatus.STALLED
        return Minimum(start, current.value, hessian, status, iteration_count, decrement)

    def minimize_value(self, start: Array, restriction: Restriction, max_iter: int) -> Minimum:
        """As `minimize`, where only the objective is needed. The Hessian is an approximation."""
        hessian = self._approximate_hessian(start)
        return minimize_bfgs(self.evaluate, start, restriction, hessian, max_iter)

    def compute_random_effects(self, parameters: Array) -> tuple[list[Array], list[Array]]:
        """Return each grouping's conditional modes and conditional variances, on the latent scale."""
        predictors, deviations = self._split_parameters(parameters)
        modes = self._find_feasible_modes(predictors, deviations)
        scales = deviations.repeat(self._structure.group_counts)
        variances = modes.hessian.compute_selected_inverse()[0]
        ends = self._structure.group_counts.cumsum()[:-1]
        return np.split(scales * modes.values, ends), np.split(scales**2 * variances, ends)

    def _split_parameters(self, parameters: Array) -> tuple[Array, Array]:
        fixed, deviations = np.split(parameters, [-len(self._structure.indices)])
        return self._conditional.compute_predictors(fixed), deviations

    def _reflect_deviations(self, parameters: Array) -> Array:
        fixed, deviations = np.split(parameters, [-len(self._structure.indices)])
        return np.append(fixed, np.abs(deviations))

    def _scale_group_sums(self, values: Array, deviations: Array) -> Array:
        """Return S Z' values."""
        return deviations.repeat(self._structure.group_counts) * self._structure.sum_by_group(values)

    def _compute_shifts(self, deviations: Array, intercepts: Array) -> Array:
        return self._conditional.offset + deviations @ intercepts[self._structure.indices]

    def _evaluate_joint(
        self, predictors: Array, deviations: Array, intercepts: Array
    ) -> tuple[RowLoss, float]:
        loss = self._conditional.evaluate_rows(predictors, self._compute_shifts(deviations, intercepts))
        return loss, float(loss.values.sum() + intercepts @ intercepts / 2)

    def _find_modes(self, predictors: Array, deviations: Array) -> _Modes | None:
        """Minimize the joint objective by Newton's method. Return None if that fails."""
        structure = self._structure
        modes = self._modes
        loss, value = self._evaluate_joint(predictors, deviations, modes)
        if not np.isfinite(value):
            return None
        hessian = self._hessian
        is_reusable = True
        previous_size = np.inf
        try:
            for _ in range(MAX_MODE_STEPS):
                if hessian is None or not (is_reusable and structure.batches):
                    hessian = self._factorize_for_descent(deviations, loss.curvatures)
                step = -hessian.solve(modes + self._scale_group_sums(loss.slopes, deviations))
                size = np.abs(step).max()
                if size <= MODE_TOLERANCE:
                    self._hessian = GroupHessian(structure, deviations, loss.curvatures)
                    self._modes = modes
                    return _Modes(modes, loss, self._hessian)
                is_reusable = size <= REUSE_CONTRACTION * previous_size
                previous_size = size
                for _ in range(MAX_STEP_HALVINGS):
                    loss, trial_value = self._evaluate_joint(predictors, deviations, modes + step)
                    if trial_value <= value * (1 + 1e-13):
                        break
                    step /= 2
                    is_reusable = False
                else:
                    return None
                modes = modes + step
                value = trial_value
        except np.linalg.LinAlgError:
            pass
        return None

    def _factorize_for_descent(self, deviations: Array, curvatures: Array) -> GroupHessian:
        try:
            return GroupHessian(self._structure, deviations, curvatures)
        except np.linalg.LinAlgError:  # The Cauchy distribution is not log-concave.
            return GroupHessian(self._structure, deviations, curvatures.clip(0))

    def _integrate(self, predictors: Array, deviations: Array, modes: _Modes) -> _Quadrature:
        indices = self._structure.indices
        if len(self._nodes) == 1:
            value = float(modes.loss.values.sum() + modes.values @ modes.values / 2)
            by_deviations = modes.values[indices] @ modes.loss.slopes
            return _Quadrature(value, modes.loss.compute_gradients(), by_deviations, 0.0, 1.0)

        # Accumulate posterior means over the nodes, relative to each group's density at its mode.
        (codes,) = indices
        sum_by_group = self._structure.sum_by_group
        at_modes = sum_by_group(modes.loss.values) + modes.values**2 / 2
        totals, by_deviation, by_modes, by_log_spread = np.zeros((4, len(at_modes)))
        by_predictors = np.zeros(predictors.shape)
        for node, log_weight in zip(self._nodes, self._log_node_weights, strict=True):
            displacements = node / np.sqrt(modes.hessian.diagonal)
            intercepts = modes.values + displacements
            loss = self._evaluate_joint(predictors, deviations, intercepts)[0]
            masses = np.exp(log_weight + at_modes - sum_by_group(loss.values) - intercepts**2 / 2)
            slopes = sum_by_group(loss.slopes)
            joint_slopes = deviations * slopes + intercepts
            totals += masses
            by_predictors += masses[codes] * loss.compute_gradients()
            by_deviation += masses * slopes * intercepts
            by_modes += masses * joint_slopes
            by_log_spread += masses * joint_slopes * displacements
        return _Quadrature(
            float((at_modes - np.log(totals)).sum()),
            by_predictors / totals[codes],
            (by_deviation / totals).sum(keepdims=True),
            by_modes / totals,
            (1 - by_log_spread / totals)[codes],
        )

    def _evaluate_feasible(self, parameters: Array) -> Evaluation:
        evaluation = self.evaluate(parameters)
        if evaluation is None:
            raise InfeasibleStartError(_DIVERGENT_MODES)
        return evaluation

    def _find_feasible_modes(self, predictors: Array, deviations: Array) -> _Modes:
        modes = self._find_modes(predictors, deviations)
        if modes is None:
            raise InfeasibleStartError(_DIVERGENT_MODES)
        return modes

    def _approximate_hessian(self, parameters: Array) -> Array:
        """Return the joint Hessian with the modes eliminated, and the deviations' expected information."""
        structure = self._structure
        conditional = self._conditional
        predictors, deviations = self._split_parameters(parameters)
        modes = self._find_feasible_modes(predictors, deviations)
        fixed = conditional.evaluate(
            parameters[: -len(deviations)], self._compute_shifts(deviations, modes.values)
        )
        assert fixed is not None
        assert fixed.hessian is not None
        rows = np.indices(structure.indices.shape)[1]
        scaled_indicators = sp.csr_array(
            (deviations.repeat(rows.shape[1]), (structure.indices.ravel(), rows.ravel()))
        )
        slope_gradients = conditional.matrix.compute_row_gradients(modes.loss.compute_slope_gradients())
        coupling = (scaled_indicators @ slope_gradients @ conditional.expansion).toarray()

        shrinkage = 1 - modes.hessian.compute_selected_inverse()[0]
        groupings = np.arange(len(deviations)).repeat(structure.group_counts)
        information = (1 + 2 * np.bincount(groupings, shrinkage**2)) / np.maximum(deviations**2, 0.01)
        hessian = np.diag(np.append(np.zeros(coupling.shape[1]), information))
        hessian[: -len(deviations), : -len(deviations)] = fixed.hessian - coupling.T @ modes.hessian.solve(
            coupling
        )
        return hessian

    def _differentiate_gradient(self, current: Evaluation, restriction: Restriction) -> Array:
        """Return the Hessian by forward differences, along directions in which it is nearly the identity."""
        is_free = restriction.is_free
        directions = factor_restricted_inverse(self._approximate_hessian(current.parameters), restriction)
        gradients = [
            self._evaluate_feasible(current.parameters + DIFFERENCE_STEP * move).gradient
            for move in directions.T
        ]
        whitened = (np.array(gradients) - current.gradient) @ directions / DIFFERENCE_STEP
        unwhiten = np.linalg.inv(directions[is_free])
        hessian = np.zeros((len(is_free), len(is_free)))
        hessian[np.ix_(is_free, is_free)] = unwhiten.T @ (whitened + whitened.T) @ unwhiten / 2
        return hessian
