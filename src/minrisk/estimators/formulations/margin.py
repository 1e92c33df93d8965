"""Two-class formulations, whose loss is a function of the margin."""

from dataclasses import dataclass
from numbers import Real

import numpy as np

from minrisk.estimators.formulations.base import (
    SMOOTH_TOL,
    Formulation,
    FormulationResult,
    export_scores,
)
from minrisk.estimators.formulations.hinge import HINGE_TOL, build_training_regret, compute_mean_regret
from minrisk.estimators.formulations.likelihood import (
    build_smooth_problem,
    export_likelihood,
    export_priors,
    export_softmax_scores,
)
from minrisk.estimators.formulations.training_cost import check_training_cost
from minrisk.estimators.training import TrainingData
from minrisk.losses.hinge import Hinge, Regret, make_threshold_hinges
from minrisk.losses.margins import Margin
from minrisk.losses.smooth import SmoothLoss
from minrisk.runtime.arrays import VectorLike
from minrisk.runtime.messages import format_values, validate_choice
from minrisk.solvers.problem import Parameters, Problem, Solution
from minrisk.solvers.settings import SolverSettings
from minrisk.solvers.smooth import solve_smooth
from minrisk.targets.target import Target

# The difference of the two scores is w.x + b.
BINARY_BASIS = np.array([[-0.5], [0.5]])


@dataclass(frozen=True, eq=False)
class MarginLoss(Formulation):
    """A loss of `w.x + b` for the higher class, and of its negative for the lower."""

    loss: str
    exponent: float

    @property
    def is_probabilistic(self) -> bool:
        return self.loss == "logistic"

    @property
    def is_piecewise_linear(self) -> bool:
        return self.loss == "hinge" or (self.loss in ("squared_hinge", "squared") and self.exponent == 1)

    @property
    def default_tol(self) -> float:
        return HINGE_TOL if self.is_piecewise_linear else SMOOTH_TOL

    def supports_row_cache(self, target: Target) -> bool:
        return self.is_piecewise_linear

    def validate(self) -> None:
        validate_choice("loss", self.loss, ["hinge", *Margin.NAMES])
        if not (isinstance(self.exponent, Real) and 1 <= self.exponent < np.inf):
            raise ValueError(f"p must be a finite number of at least 1, not {self.exponent!r}.")
        super().validate()

    def read_target(
        self, y: VectorLike, sample_weight: VectorLike | None, y_upper: VectorLike | None = None
    ) -> Target:
        target = super().read_target(y, sample_weight)
        if len(target.levels) != 2:
            raise ValueError(
                "Only binary classification is supported, but the levels are "
                f"{format_values(target.levels.order)}. MSVM, CrammerSinger and MultinomialLogistic take any "
                "number."
            )
        return target

    def solve(
        self, training: TrainingData, settings: SolverSettings, warm_start: Solution[object] | None
    ) -> FormulationResult:
        from minrisk.solvers.hinge import solve_hinge

        if training.sample_cost is not None and not self.is_piecewise_linear:
            raise ValueError(f'sample_cost needs loss="hinge", not {self.loss!r}.')
        if self.is_probabilistic:
            return self._solve_logistic(training, settings, warm_start)
        if training.target.row_costs is not None and not self.is_piecewise_linear:
            raise ValueError(f'A cost that depends on X needs loss="hinge" or "logistic", not {self.loss!r}.')
        regret = build_training_regret(training)
        solution: Solution[object]
        if self.is_piecewise_linear:
            hinge_problem = self._build_hinge_problem(training, regret)
            alpha = hinge_problem.alpha
            solution = solve_hinge(hinge_problem, settings, warm_start)
        else:
            smooth_problem = self._build_cost_weighted_problem(training, regret)
            alpha = smooth_problem.alpha
            solution = solve_smooth(smooth_problem, settings, warm_start)
        parameters = Parameters(solution.point.weights, BINARY_BASIS[:, 0] * solution.point.intercepts[0])
        # Each of these losses is at least 1 on a misclassified row.
        warnings = check_training_cost(training, regret, BINARY_BASIS, parameters, solution.result.objective)
        scores = export_scores(training, parameters.weights, BINARY_BASIS, parameters.intercepts)
        return FormulationResult(solution, {"alpha_": alpha} | scores, warnings=warnings)

    def _solve_logistic(
        self, training: TrainingData, settings: SolverSettings, warm_start: Solution[object] | None
    ) -> FormulationResult:
        attributes = export_priors(training.target, self.labels.priors)
        problem = build_smooth_problem(training, self.penalty, Margin(self.loss, np.ones(2)), np.eye(1))
        solution = solve_smooth(problem, settings, warm_start)
        weights, intercepts = solution.point
        attributes |= export_softmax_scores(training, weights, BINARY_BASIS, BINARY_BASIS @ intercepts)
        return FormulationResult(solution, attributes | export_likelihood(training, problem, solution))

    def _build_cost_weighted_problem(self, training: TrainingData, regret: Regret) -> Problem[SmoothLoss]:
        class_costs = regret.table.sum(axis=1)
        if not class_costs.all():
            free_label = training.target.levels.order[class_costs == 0].tolist()[0]
            raise ValueError(f"Mistaking {free_label!r} is free, so the other prediction is always best.")
        loss = Margin(self.loss, class_costs, float(self.exponent))
        return build_smooth_problem(
            training, self.penalty, loss, np.eye(1), compute_mean_regret(regret, training.target)
        )

    def _build_hinge_problem(self, training: TrainingData, regret: Regret) -> Problem[Hinge]:
        loss = make_threshold_hinges(regret, adjacent_only=False)
        if self.loss == "squared":  # |1 - t| is a hinge on each side, on two outputs that share an intercept.
            loss = Hinge(False, loss.margin * [1, -1], loss.slope * [1, -1], loss.per_row)
        output_count = loss.margin.shape[1]
        alpha = self.penalty.resolve_alpha(training, compute_mean_regret(regret, training.target))
        basis = np.ones((output_count, 1))
        intercept_alpha = self.penalty.get_intercept_alpha(alpha) / output_count
        return Problem(training.blocks, loss, basis, basis / output_count**0.5, alpha, intercept_alpha)
