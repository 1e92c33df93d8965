"""Lee, Lin and Wahba's formulation: a hinge on each score, with scores that sum to zero."""

from dataclasses import dataclass

import numpy as np

from minrisk import bases
from minrisk.estimators.formulations.base import Formulation, FormulationResult, export_scores
from minrisk.estimators.formulations.hinge import (
    HINGE_TOL,
    average_error_entries,
    build_training_regret,
    compute_class_regret,
    get_prediction_labels,
)
from minrisk.estimators.formulations.training_cost import check_training_cost
from minrisk.estimators.training import TrainingData
from minrisk.losses.hinge import Regret, make_lee_lin_wahba_hinge
from minrisk.runtime.arrays import Array, FittedAttributes
from minrisk.solvers.problem import Parameters, Problem, Solution
from minrisk.solvers.settings import SolverSettings
from minrisk.targets.target import Target

# The increase of the automatic alpha's cost term where there are as many features as observations.
WIDE_DATA_WEIGHT = 4


@dataclass(frozen=True, eq=False)
class SumToZeroHinge(Formulation):
    """The loss sum_a regret[y, a] max(score[a] + 1 / (A - 1), 0), with a score for each of the A actions."""

    @property
    def default_tol(self) -> float:
        return HINGE_TOL

    @property
    def supports_actions(self) -> bool:
        return True

    def supports_row_cache(self, target: Target) -> bool:
        return True

    def factorizes_gram_matrix(self, target: Target) -> bool:
        return len(get_prediction_labels(target)) > 2

    def solve(
        self, training: TrainingData, settings: SolverSettings, warm_start: Solution[object] | None
    ) -> FormulationResult:
        from minrisk.solvers.hinge import solve_hinge

        regret = build_training_regret(training)
        score_count = regret.table.shape[1]
        alpha = self.penalty.resolve_alpha(training, _compute_alpha_scale(training, regret))
        basis = bases.sum_to_zero(score_count)
        loss = make_lee_lin_wahba_hinge(regret)
        problem = Problem(training.blocks, loss, basis, basis, alpha, self.penalty.get_intercept_alpha(alpha))
        solution = solve_hinge(problem, settings, warm_start)
        # The highest score is at least 0, so a row's loss is at least its regret over score_count - 1.
        regret_bound = (score_count - 1) * solution.result.objective
        warnings = check_training_cost(training, regret, basis, solution.point, regret_bound)
        scores = _export_action_scores(training, basis, solution.point)
        return FormulationResult(solution, {"alpha_": alpha} | scores, warnings=warnings)


def _export_action_scores(training: TrainingData, basis: Array, parameters: Parameters) -> FittedAttributes:
    """Return the attributes that give the scores, in the order of `actions_`."""
    target = training.target
    if target.cost_table.predicts_classes:
        full_basis = np.zeros((len(target.levels), basis.shape[1]))
        full_basis[target.present] = basis
        return export_scores(training, parameters.weights, full_basis, parameters.intercepts)
    attributes, shift = training.features.export(parameters.weights)
    return attributes | {"basis_": basis, "intercept_": parameters.intercepts + basis @ shift}


def _compute_alpha_scale(training: TrainingData, regret: Regret) -> float:
    """Return the factor of the automatic alpha, which with two classes gives SVC's default, C = 1.

    A fit that interpolates its rows predicts their neighbors' labels whatever those errors cost. Unequal
    costs therefore get a larger penalty, and a kernel on many features a larger one still.
    """
    class_regret = compute_class_regret(regret, training.target)
    score_count = class_regret.shape[1]
    mean_regret = average_error_entries(class_regret)
    inequality = min(class_regret.max() / mean_regret - 1, 1)
    # The automatic alpha of a linear model already grows with the number of features.
    feature_ratio = (
        0 if training.is_linear else min(training.feature_count / training.target.observation_count, 1)
    )
    factor = 1 + inequality * (score_count / 2 - 1) * (1 + WIDE_DATA_WEIGHT * feature_ratio)
    return float(factor * mean_regret / score_count)
