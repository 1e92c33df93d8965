"""Chu and Keerthi's formulation of ordinal regression: a hinge at each threshold."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.optimize import isotonic_regression

from minrisk.conversion import thresholds_to_intercepts
from minrisk.estimators.formulations.base import Formulation, FormulationResult, Penalty, export_scores
from minrisk.estimators.formulations.hinge import ORDINAL_HINGE_TOL, build_training_regret
from minrisk.estimators.formulations.tie_breaking import TieBreaker
from minrisk.estimators.formulations.tie_direction import fit_likelihood_direction
from minrisk.estimators.formulations.training_cost import compare_with_constant
from minrisk.estimators.training import TrainingData
from minrisk.losses.hinge import Hinge, Regret, compute_threshold_steps, make_threshold_hinges
from minrisk.runtime.arrays import Array
from minrisk.runtime.messages import validate_choice
from minrisk.solvers.problem import Parameters, Problem, Solution
from minrisk.solvers.settings import SolverSettings
from minrisk.targets.target import Target


@dataclass(frozen=True, eq=False)
class ThresholdHinges(Formulation):
    """One weight vector and K - 1 ordered thresholds."""

    constraints: str

    @property
    def requires_order(self) -> bool:
        return True

    @property
    def default_tol(self) -> float:
        return ORDINAL_HINGE_TOL

    def supports_row_cache(self, target: Target) -> bool:
        return True

    def validate(self) -> None:
        super().validate()
        validate_choice("constraints", self.constraints, ["implicit", "explicit"])

    def solve(
        self, training: TrainingData, settings: SolverSettings, warm_start: Solution[object] | None
    ) -> FormulationResult:
        from minrisk.solvers.hinge import solve_hinge

        target = training.target
        regret = build_training_regret(training)
        if self.constraints == "implicit":
            _validate_v_shape(regret, target)
        loss = make_threshold_hinges(regret, adjacent_only=self.constraints == "explicit")
        alpha = self.penalty.resolve_alpha(training, self._compute_mean_hinge_weight(loss, target))
        threshold_count = loss.margin.shape[1]
        basis = np.ones((threshold_count, 1))
        intercept_alpha = self.penalty.get_intercept_alpha(alpha)
        problem = Problem(training.blocks, loss, basis, np.eye(threshold_count), alpha, intercept_alpha)
        solution: Solution[object] = solve_hinge(problem, settings, warm_start, decreasing_intercepts=True)
        tie_breaker = ThresholdTieBreaker(
            problem, regret, settings, 1.0, target.observation_count, decreasing_intercepts=True
        )
        fit_direction = partial(_fit_threshold_direction, training, self.penalty, regret)
        solution, training_regret = tie_breaker.resolve_ties(solution, fit_direction)
        positions = target.levels.positions
        intercepts = thresholds_to_intercepts(-solution.point.intercepts, positions[target.present])
        scores = export_scores(training, solution.point.weights, positions[:, None], intercepts)
        warnings = compare_with_constant(training_regret, regret, target)
        return FormulationResult(solution, {"alpha_": alpha} | scores, warnings=warnings)

    def _compute_mean_hinge_weight(self, loss: Hinge, target: Target) -> float:
        row_weights = target.weights if loss.per_row else np.bincount(target.codes, target.weights)
        threshold_count = loss.margin.shape[1]
        is_implicit = self.constraints == "implicit"
        hinges_per_row = threshold_count if is_implicit else 2 * threshold_count / (threshold_count + 1)
        mean_weight = float(row_weights @ loss.margin.sum(axis=1)) / hinges_per_row
        if not mean_weight:
            raise ValueError(
                'Every mistake by one level is free, so constraints="explicit" has nothing to learn.'
            )
        return mean_weight


class ThresholdTieBreaker(TieBreaker):
    """The tie-break of threshold hinges, whose outputs are the differences between adjacent scores."""

    def get_score_form(self, parameters: Parameters) -> tuple[Array, Parameters]:
        intercepts = np.concatenate([[0], parameters.intercepts.cumsum()])
        return np.arange(float(len(intercepts)))[:, None], Parameters(parameters.weights, intercepts)


def _fit_threshold_direction(
    training: TrainingData, penalty: Penalty, regret: Regret, settings: SolverSettings
) -> Parameters:
    """Return the log odds of adjacent levels under a likelihood fit, with ordered thresholds."""
    basis = np.zeros((len(training.target.levels), 1))
    basis[training.target.present, 0] = np.arange(len(training.target.present))
    weights, intercepts = fit_likelihood_direction(training, penalty, regret, basis, settings)
    return Parameters(weights, isotonic_regression(np.diff(intercepts), increasing=False).x)


def _validate_v_shape(regret: Regret, target: Target) -> None:
    """Raise unless the cost never decreases with the distance from the true level."""
    decreases = compute_threshold_steps(regret) < -1e-12 * regret.table.max()
    if decreases.any():
        row, threshold = np.argwhere(decreases)[0]
        labels = target.levels.order[target.present].tolist()
        true = regret.truth[row]
        near, far = (threshold, threshold + 1) if threshold >= true else (threshold + 1, threshold)
        raise ValueError(
            f"SVOR needs a V-shaped cost, but mistaking {labels[true]!r} for {labels[far]!r} "
            f"costs less than for the nearer {labels[near]!r}. MORD takes any cost."
        )
