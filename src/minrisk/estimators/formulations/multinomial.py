"""The formulation of multinomial logistic regression."""

from dataclasses import dataclass

import numpy as np

from minrisk import bases
from minrisk.estimators.formulations.base import FormulationResult
from minrisk.estimators.formulations.estimates import (
    describe_separation,
    estimate_parameters,
    export_estimates,
    validate_weight_type,
)
from minrisk.estimators.formulations.likelihood import (
    SoftmaxLikelihood,
    build_softmax_problem,
    export_likelihood,
    export_priors,
    export_softmax_scores,
)
from minrisk.estimators.training import TrainingData
from minrisk.inference.estimates import ParameterLayout
from minrisk.runtime.arrays import Array, Label, VectorLike
from minrisk.solvers.problem import Solution
from minrisk.solvers.settings import SolverSettings
from minrisk.solvers.smooth import solve_smooth
from minrisk.targets.target import Target


@dataclass(frozen=True, eq=False)
class MultinomialLikelihood(SoftmaxLikelihood):
    """The softmax likelihood on the identity basis. With alpha = 0, the first level is the reference."""

    def read_target(
        self, y: VectorLike, sample_weight: VectorLike | None, y_upper: VectorLike | None = None
    ) -> Target:
        return validate_weight_type(self.labels, super().read_target(y, sample_weight))

    def solve(
        self, training: TrainingData, settings: SolverSettings, warm_start: Solution | None
    ) -> FormulationResult:
        target = training.target
        attributes = export_priors(target, self.labels.priors)
        basis = bases.build_basis_matrix("identity", target.levels)
        problem, rotation = build_softmax_problem(training, self.penalty, basis)
        solution = solve_smooth(problem, settings, warm_start)
        weights, intercepts = solution.point
        estimates = None
        if not problem.alpha:
            contrasts = problem.basis - problem.basis[0]
            layout = _build_layout(
                target.levels.order[target.present].tolist(), contrasts, problem.intercept_basis
            )
            point, estimates = estimate_parameters(
                training, problem, solution, layout, self.labels.weight_type
            )
            weights = point.weights
            intercepts = point.intercepts - point.intercepts[0]
            rotation = basis[target.present].T @ contrasts
        attributes |= export_likelihood(training, problem, solution) | export_estimates(estimates)
        attributes |= export_softmax_scores(training, rotation @ weights, basis, intercepts)
        return FormulationResult(solution, attributes, describe_separation(estimates))


def _build_layout(labels: list[Label], contrasts: Array, intercept_basis: Array) -> ParameterLayout:
    return ParameterLayout(
        contrasts=contrasts[1:],
        constants=intercept_basis[1:] - intercept_basis[0],
        centering=-np.eye(len(labels) - 1),
        equations=labels[1:],
        constant_names=labels[1:],
        outcomes=labels,
    )
