"""The softmax likelihood on any basis, and the steps that all smooth formulations share."""

from dataclasses import dataclass

import numpy as np

from minrisk import bases
from minrisk.estimators.base import get_prior_attributes
from minrisk.estimators.formulations.base import (
    Formulation,
    FormulationResult,
    Penalty,
    compute_basis_variance,
    export_scores,
)
from minrisk.estimators.training import TrainingData
from minrisk.losses.smooth import SmoothLoss
from minrisk.losses.softmax import Softmax
from minrisk.runtime.arrays import Array, FittedAttributes, MatrixLike, Priors
from minrisk.solvers.problem import Problem, Solution
from minrisk.solvers.settings import SolverSettings
from minrisk.solvers.smooth import solve_smooth
from minrisk.targets.target import Target

# Under a hinge's automatic penalty for wide data, the probabilities would stay near the class proportions.
SMOOTH_DIMENSION_WEIGHT = 1 / 16


@dataclass(frozen=True, eq=False)
class SoftmaxLikelihood(Formulation):
    """The class probabilities are the softmax of `basis @ W @ x + b`."""

    basis: str | bases.Piecewise | MatrixLike

    @property
    def is_probabilistic(self) -> bool:
        return True

    @property
    def requires_order(self) -> bool:
        return bases.is_ordered(self.basis)

    def solve(
        self, training: TrainingData, settings: SolverSettings, warm_start: Solution | None
    ) -> FormulationResult:
        if training.sample_cost is not None:
            raise ValueError('sample_cost needs loss="hinge". A likelihood is fitted without the costs.')
        attributes = export_priors(training.target, self.labels.priors)
        basis = bases.build_basis_matrix(self.basis, training.target.levels)
        problem, rotation = build_softmax_problem(training, self.penalty, basis)
        solution = solve_smooth(problem, settings, warm_start)
        weights, intercepts = solution.point
        attributes |= export_softmax_scores(training, rotation @ weights, basis, intercepts)
        return FormulationResult(solution, attributes | export_likelihood(training, problem, solution))


def build_smooth_problem(
    training: TrainingData, penalty: Penalty, loss: SmoothLoss, intercept_basis: Array, scale: float = 1.0
) -> Problem:
    """Return the problem of a smooth `loss`. `scale` multiplies the automatic alpha."""
    alpha = penalty.resolve_alpha(training, scale, SMOOTH_DIMENSION_WEIGHT)
    return Problem(
        training.blocks, loss, loss.basis, intercept_basis, alpha, penalty.get_intercept_alpha(alpha)
    )


def build_softmax_problem(training: TrainingData, penalty: Penalty, basis: Array) -> tuple[Problem, Array]:
    """Return the problem on the fewest projections, and the matrix that maps its weights to those of `basis`.

    Softmax is invariant to a shift of all the scores, so the optimum has no weight in that direction.
    """
    basis = basis[training.target.present]
    left, singular_values, right = np.linalg.svd(basis - basis.mean(axis=0), full_matrices=False)
    rank = max(int((singular_values > 1e-12 * np.abs(basis).max()).sum()), 1)
    reduced = left[:, :rank] * singular_values[:rank]
    # Projections that are uncorrelated under the class proportions suit a diagonal preconditioner.
    proportions = np.bincount(training.target.codes, training.target.weights)
    centered = reduced - proportions @ reduced
    eigenvectors = np.linalg.eigh(centered.T * proportions @ centered)[1]
    loss = Softmax(reduced @ eigenvectors)
    intercept_basis = bases.sum_to_zero(len(basis))
    problem = build_smooth_problem(training, penalty, loss, intercept_basis, compute_basis_variance(basis))
    return problem, right[:rank].T @ eigenvectors


def export_priors(target: Target, priors: Priors | None) -> FittedAttributes:
    """Return `class_shares_` and `priors_`."""
    level_weights = np.bincount(target.ranks, target.weights, len(target.levels))
    return get_prior_attributes(target.levels, level_weights, priors)


def export_softmax_scores(
    training: TrainingData, weights: Array, basis: Array, intercepts: Array
) -> FittedAttributes:
    """As `export_scores`, without `thresholds_`, which would ignore the costs."""
    weights = np.asarray(weights, order=training.blocks.design.weight_layout)
    attributes = export_scores(training, weights, basis, intercepts)
    attributes.pop("thresholds_", None)
    return attributes


def export_likelihood(training: TrainingData, problem: Problem, solution: Solution) -> FittedAttributes:
    """Return `alpha_` and `log_likelihood_`."""
    mean_loss = solution.result.objective - problem.evaluate_penalty(solution.point)
    return {"alpha_": problem.alpha, "log_likelihood_": -mean_loss * training.target.observation_count}
