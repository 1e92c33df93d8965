"""The MORD family: one hinge on the scores of all the levels, which a basis ties together."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from minrisk import bases
from minrisk.conversion import thresholds_to_intercepts
from minrisk.estimators.formulations.base import (
    Formulation,
    FormulationResult,
    compute_basis_variance,
    export_scores,
)
from minrisk.estimators.formulations.hinge import (
    HINGE_TOL,
    ORDINAL_HINGE_TOL,
    build_training_regret,
    compute_class_regret,
)
from minrisk.estimators.formulations.rescaling import (
    RESCALINGS,
    RescaledLoss,
    build_rescaled_loss,
    build_threshold_loss,
    is_sublinear,
    select_rescaling,
)
from minrisk.estimators.formulations.thresholds import compute_regret_profile
from minrisk.estimators.formulations.tie_breaking import StructuredTieBreaker, refine_solution
from minrisk.estimators.formulations.tie_direction import fit_likelihood_direction
from minrisk.estimators.formulations.training_cost import (
    compare_with_constant,
    compute_constant_regrets,
    exceeds_constant,
    shift_toward_constant,
    summarize_predictions,
)
from minrisk.estimators.training import TrainingData
from minrisk.losses.hinge import Hinge, Regret
from minrisk.runtime.arrays import Array, MatrixLike
from minrisk.runtime.messages import validate_choice
from minrisk.solvers.problem import Parameters, Problem, Solution, SolverStatus
from minrisk.solvers.settings import SolverSettings
from minrisk.targets.target import Target

# Scores whose mean absolute deviation is below this multiple of the margin vary only by the solver's error.
MIN_SCORE_DEVIATION = 1e-2


@dataclass(frozen=True, eq=False)
class RescaledHinge(Formulation):
    """The structured hinge loss on any basis, with a free intercept for each level."""

    basis: str | bases.Piecewise | MatrixLike
    rescale: str

    @property
    def requires_order(self) -> bool:
        return bases.is_ordered(self.basis)

    @property
    def has_thresholds(self) -> bool:
        """Whether the model is a threshold rule on one projection."""
        return isinstance(self.basis, str) and self.basis == "ordinal"

    @property
    def default_tol(self) -> float:
        return ORDINAL_HINGE_TOL if self.requires_order else HINGE_TOL

    def validate(self) -> None:
        super().validate()
        validate_choice("rescale", self.rescale, RESCALINGS)
        if self.rescale == "thresholds" and not self.has_thresholds:
            raise ValueError(
                'rescale="thresholds" needs one weight vector: use MORD, RoundedRegression or '
                'BasisClassifier(basis="ordinal").'
            )

    def supports_row_cache(self, target: Target) -> bool:
        return True

    def solve(
        self, training: TrainingData, settings: SolverSettings, warm_start: Solution[object] | None
    ) -> FormulationResult:
        from minrisk.solvers.hinge import solve_hinge

        target = training.target
        full_basis = bases.build_basis_matrix(self.basis, target.levels)
        basis = full_basis[target.present]
        regret = build_training_regret(training)
        rescale = self.rescale
        if rescale == "auto":
            rescale = select_rescaling(regret, training, basis[:, 0] if self.has_thresholds else None)
        if rescale == "thresholds":
            loss = build_threshold_loss(regret, target, basis[:, 0])
        else:
            loss = build_rescaled_loss(rescale, regret, target)
        problem = self._build_problem(training, loss, basis)
        solution: Solution[object] = solve_hinge(problem, settings, warm_start)
        is_optimal = solution.result.status == SolverStatus.OPTIMAL

        if rescale == "thresholds":
            if is_optimal and is_sublinear(compute_class_regret(regret, target), basis[:, 0]):
                # The cost has nearly equal minima that omit different levels. Solver error must not choose.
                solution = refine_solution(problem, settings, solution)
            parameters = _refit_intercepts(training, regret, basis[:, 0], solution.point.weights, loss.margin)
            training_regret = summarize_predictions(training.blocks, regret, basis, parameters).regret
        else:
            tie_breaker = StructuredTieBreaker(
                problem, regret, settings, loss.margin, target.observation_count
            )
            fit_direction = partial(fit_likelihood_direction, training, self.penalty, regret, full_basis)
            solution, training_regret = tie_breaker.resolve_ties(solution, fit_direction)
            parameters = solution.point
        if self.rescale == "auto" and is_optimal and exceeds_constant(training_regret, regret, target):
            parameters, training_regret = shift_toward_constant(
                training, regret, basis, parameters, loss.margin
            )
        if parameters is not solution.point:
            solution = replace(solution, result=replace(solution.result, scope="weights"))

        warnings = compare_with_constant(training_regret, regret, target)
        scores = export_scores(training, parameters.weights, full_basis, parameters.intercepts)
        attributes = {"alpha_": problem.alpha, "rescale_": rescale} | scores
        return FormulationResult(solution, attributes, warnings=warnings)

    def _build_problem(self, training: TrainingData, loss: RescaledLoss, basis: Array) -> Problem[Hinge]:
        alpha_scale = compute_basis_variance(basis) * loss.alpha_scale
        alpha = self.penalty.resolve_alpha(training, alpha_scale, loss.dimension_weight)
        intercept_alpha = self.penalty.get_intercept_alpha(alpha)
        return Problem(training.blocks, loss.hinge, basis, np.eye(len(basis)), alpha, intercept_alpha)


@dataclass(frozen=True, eq=False)
class PiecewiseHinge(RescaledHinge):
    """The structured hinge loss on a piecewise basis, which also reports its cuts."""

    basis: bases.Piecewise

    def solve(
        self, training: TrainingData, settings: SolverSettings, warm_start: Solution[object] | None
    ) -> FormulationResult:
        result = super().solve(training, settings, warm_start)
        levels = training.target.levels
        result.attributes["cuts_"] = levels.order[self.basis.get_cut_ranks(levels)]
        return result


def _refit_intercepts(
    training: TrainingData, regret: Regret, positions: Array, weights: Array, margin: float
) -> Parameters:
    """Return `weights` with the intercepts whose thresholds minimize the training cost."""
    min_deviation = MIN_SCORE_DEVIATION * margin / np.diff(positions).mean()
    profile = compute_regret_profile(training, regret, weights, min_deviation)
    if profile is not None:
        return Parameters(weights, thresholds_to_intercepts(profile.find_thresholds(), positions))
    # The weights are 0 to within the solver's error, so the model predicts the best constant.
    intercepts = np.zeros(len(positions))
    intercepts[compute_constant_regrets(regret, training.target).argmin()] = margin * len(positions)
    return Parameters(weights, intercepts)
