"""Linear regression that is rounded to the nearest level, as a structured hinge with fixed intercepts."""

from dataclasses import dataclass, replace

import numpy as np

from minrisk.estimators.formulations.base import FormulationResult, compute_basis_variance, export_scores
from minrisk.estimators.formulations.hinge import (
    average_error_entries,
    build_training_regret,
    compute_mean_regret,
)
from minrisk.estimators.formulations.rescaled import RescaledHinge
from minrisk.estimators.formulations.rescaling import (
    RescaledLoss,
    build_rescaled_loss,
    build_threshold_loss,
    has_few_features,
    select_rescaling,
)
from minrisk.estimators.formulations.thresholds import compute_regret_profile
from minrisk.estimators.formulations.tie_breaking import TieBreaker
from minrisk.estimators.formulations.training_cost import check_training_cost, compute_constant_regrets
from minrisk.estimators.training import TrainingData
from minrisk.losses.hinge import Regret, add_fixed_scores
from minrisk.runtime.arrays import Array
from minrisk.solvers.problem import Parameters, Problem, Solution
from minrisk.solvers.settings import SolverSettings
from minrisk.targets.cost_matrix import compute_regret
from minrisk.targets.target import Target

# The largest ratio of a position to the smallest gap, beyond which squared positions lose the gaps.
MAX_POSITION_RATIO = 1e6
# A regression that deviates by less than this multiple of the mean gap varies only by the solver's error.
MIN_REGRESSION_DEVIATION = 5e-3
# A tie-break lowers the regression by at most this multiple of the mean gap.
MAX_TIE_SHIFT = 0.01


@dataclass(frozen=True, eq=False)
class RoundingHinge(RescaledHinge):
    """The structured hinge loss on the scores `2 k (w.x + b) - k^2`, where k is a level's position."""

    def solve(
        self, training: TrainingData, settings: SolverSettings, warm_start: Solution[object] | None
    ) -> FormulationResult:
        from minrisk.solvers.hinge import solve_hinge

        target = training.target
        all_positions = target.levels.positions
        positions = all_positions[target.present]
        if np.abs(positions).max() > MAX_POSITION_RATIO * np.diff(all_positions).min():
            raise ValueError("The levels are too large beside their gaps. Subtract a constant from them.")
        regret = build_training_regret(training)
        rescale = _select_rescaling(regret, training, positions) if self.rescale == "auto" else self.rescale
        loss = _build_loss(rescale, _scale_regret_to_positions(regret, target), target)
        alpha_scale = compute_basis_variance(2 * positions[:, None]) * loss.alpha_scale
        alpha = self.penalty.resolve_alpha(training, alpha_scale, loss.dimension_weight)

        # Centering the positions avoids cancellation where the levels are large, such as years.
        center = 0.0 if self.penalty.penalize_intercept else positions.mean()
        fixed_scores = -((positions - center) ** 2)
        hinge = add_fixed_scores(loss.hinge, regret, fixed_scores)
        basis = 2 * (positions - positions.mean())[:, None]
        norm = float(np.linalg.norm(basis))
        intercept_alpha = self.penalty.get_intercept_alpha(alpha) / norm**2
        problem = Problem(training.blocks, hinge, basis, basis / norm, alpha, intercept_alpha)
        solution: Solution[object] = solve_hinge(problem, settings, warm_start)

        if rescale == "thresholds":
            weights, intercept = _refit_scale_and_intercept(
                training, regret, positions, solution.point.weights
            )
            solution = replace(solution, result=replace(solution.result, scope="weights"))
        else:
            tie_breaker = RoundingTieBreaker(
                problem, regret, settings, loss.margin, target.observation_count, fixed_scores=fixed_scores
            )
            solution, _ = tie_breaker.resolve_ties(solution, tie_breaker.get_direction)
            weights = solution.point.weights
            intercept = center + float(solution.point.intercepts @ basis[:, 0]) / norm**2
        intercepts = positions * (2 * intercept - positions)
        parameters = Parameters(weights, intercepts)
        warnings = check_training_cost(training, regret, 2 * positions[:, None], parameters)
        scores = export_scores(training, weights, 2 * all_positions[:, None], intercepts)
        return FormulationResult(solution, {"alpha_": alpha, "rescale_": rescale} | scores, warnings=warnings)


@dataclass(frozen=True, eq=False, kw_only=True)
class RoundingTieBreaker(TieBreaker):
    """The tie-break for rows whose regression lies midway between two levels, which get the lower level."""

    fixed_scores: Array

    def get_score_form(self, parameters: Parameters) -> tuple[Array, Parameters]:
        return self.problem.basis, Parameters(parameters.weights, parameters.intercepts + self.fixed_scores)

    def get_direction(self, settings: SolverSettings) -> Parameters:
        """Return the direction that lowers the regression's intercept."""
        weights = self.problem.make_zero_parameters().weights
        return Parameters(weights, -MAX_TIE_SHIFT / self.margin**0.5 * self.problem.basis[:, 0])


def _select_rescaling(regret: Regret, training: TrainingData, positions: Array) -> str:
    """Return the rescaling that "auto" means. Margin rescaling would estimate a mean under any cost."""
    rescale = select_rescaling(regret, training, positions)
    if rescale != "margin" or len(positions) == 2:
        return rescale
    if has_few_features(training):
        return "thresholds"
    distances = np.abs(positions - positions[:, None])
    is_absolute = np.allclose(regret.table / regret.table.max(), distances / distances.max())
    return "distance" if is_absolute else "margin"


def _build_loss(rescale: str, regret: Regret, target: Target) -> RescaledLoss:
    positions = target.levels.positions[target.present]
    if rescale == "thresholds":
        # A regression that equals a level's position leads the adjacent levels by the squared gap.
        margin = float(np.diff(target.levels.positions).mean()) ** 2
        return build_threshold_loss(regret, target, positions, margin)
    # At the true position the regression leads each level by the squared distance. With these divisors a
    # linear cost gives the pinball loss, which estimates the optimal quantile rather than an expectile.
    return build_rescaled_loss(rescale, regret, target, (positions - positions[:, None]) ** 2)


def _scale_regret_to_positions(regret: Regret, target: Target) -> Regret:
    """Return the regret in the units of the scores, whose scale the positions fix."""
    from minrisk.solvers.hinge import round_in_place

    positions = target.levels.positions
    mean_distance = average_error_entries(np.abs(positions - positions[:, None]))
    if regret.per_row:
        mean_regret = compute_mean_regret(regret, target)
    else:
        mean_regret = average_error_entries(compute_regret(target.cost))
    table = np.multiply(regret.table, np.diff(positions).mean() * mean_distance / mean_regret, order="C")
    round_in_place(table)
    return regret._replace(table=table)


def _refit_scale_and_intercept(
    training: TrainingData, regret: Regret, positions: Array, weights: Array
) -> tuple[Array, float]:
    """Return the multiple of `weights`, and the intercept, that minimize the training cost."""
    min_deviation = MIN_REGRESSION_DEVIATION * np.diff(positions).mean()
    profile = compute_regret_profile(training, regret, weights, min_deviation)
    if profile is None:
        return weights, float(positions[compute_constant_regrets(regret, training.target).argmin()])
    scale, intercept = profile.find_affine_map(positions)
    return scale * weights, intercept
