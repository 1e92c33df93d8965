"""The interface that turns training data into a solver's problem, and its solution into fitted attributes.

scores = basis @ W @ features(x) + b        objective = alpha/2 |W|^2 + sum_i w_i loss(scores_i, y_i)
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from numbers import Real
from typing import NamedTuple

import numpy as np

from minrisk.conversion import intercepts_to_thresholds
from minrisk.estimators.training import TrainingData
from minrisk.predictors.outputs import ABSENT_INTERCEPT
from minrisk.runtime.arrays import Array, CostLike, FittedAttributes, LabelOrder, Priors, VectorLike
from minrisk.runtime.messages import format_values, validate_choice
from minrisk.solvers.blocks import Block
from minrisk.solvers.problem import Solution
from minrisk.solvers.settings import SolverSettings
from minrisk.targets.cost_matrix import resolve_cost
from minrisk.targets.target import Target, read_target

SMOOTH_TOL = 1e-8


class LabelSettings(NamedTuple):
    """An estimator's parameters that describe the labels."""

    order: LabelOrder | None
    positions: str
    cost: CostLike | None
    priors: Priors | None
    model_name: str  # for messages
    weight_type: str | None = None


class Penalty(NamedTuple):
    """An estimator's `alpha` and `penalize_intercept`."""

    alpha: float | str
    penalize_intercept: bool

    def validate(self) -> None:
        if not (isinstance(self.alpha, float | Real) and 0 <= self.alpha < np.inf):
            validate_choice("alpha", self.alpha, ["auto"], "a finite number that is not negative, or ")
        validate_choice("penalize_intercept", self.penalize_intercept, [True, False])

    def resolve_alpha(self, training: TrainingData, scale: float, dimension_weight: float = 1.0) -> float:
        """Return alpha. "auto" is `scale` per observation, increased where features are numerous."""
        if not isinstance(self.alpha, str):
            return float(self.alpha)
        observation_count = training.target.observation_count
        dimension_term = 0.0
        if training.is_linear:
            mean_squares, means = training.blocks.sum(Block.compute_column_moments)
            variances = mean_squares - means**2
            varies = variances > 1e-12 * mean_squares
            # The cap keeps one column in large units from over-penalizing all the others.
            total_variance = float(np.minimum(variances[varies], 1).sum())
            dimension_term = total_variance * min(np.count_nonzero(varies) / observation_count, 1)
        return scale * (1 + dimension_weight * dimension_term) / observation_count

    def get_intercept_alpha(self, alpha: float) -> float:
        return alpha if self.penalize_intercept else 0.0


class FormulationResult(NamedTuple):
    """A solution, and the fitted attributes that it gives, including `alpha_`."""

    solution: Solution
    attributes: FittedAttributes
    convergence_detail: str = ""  # appended to a convergence warning
    warnings: tuple[Warning, ...] = ()  # issued by `fit`, but not by the fits of a search


@dataclass(frozen=True, eq=False)
class Formulation(ABC):
    """A basis, a loss and the scale of alpha."""

    labels: LabelSettings
    penalty: Penalty

    @property
    def is_probabilistic(self) -> bool:
        """Whether the loss is a likelihood. Costs and priors then enter only the decision policy."""
        return False

    @property
    def requires_order(self) -> bool:
        return False

    @property
    def supports_actions(self) -> bool:
        """Whether the cost may have columns that are not classes."""
        return self.is_probabilistic

    @property
    def default_tol(self) -> float:
        return SMOOTH_TOL

    def supports_row_cache(self, target: Target) -> bool:
        """Return whether the solver keeps a kernel exact at any row count, without its whole Gram matrix."""
        return False

    def factorizes_gram_matrix(self, target: Target) -> bool:
        """Return whether the row cache shares `kernel_memory` with a factor, which needs a larger default."""
        return False

    def validate(self) -> None:
        """Raise if a parameter is invalid."""
        self.penalty.validate()

    def read_target(
        self, y: VectorLike, sample_weight: VectorLike | None, y_upper: VectorLike | None = None
    ) -> Target:
        """Validate the labels. Only a formulation for interval-censored labels reads `y_upper`."""
        labels = self.labels
        target = read_target(
            y,
            sample_weight,
            order=labels.order,
            positions=labels.positions,
            cost=resolve_cost(labels.cost, self.requires_order),
            priors=None if self.is_probabilistic else labels.priors,
            ordered_model=labels.model_name if self.requires_order else "",
            weight_type=labels.weight_type,
        )
        if not (target.cost_table.predicts_classes or self.supports_actions):
            raise ValueError(
                f"{labels.model_name} predicts only classes, but the columns of cost are the actions "
                f"{format_values(target.cost_table.actions)}. MSVM, OrdinalLogistic, MultinomialLogistic, "
                'AutoClassifier, MinimumCost and any model with loss="logistic" take other actions.'
            )
        return target

    @abstractmethod
    def solve(
        self, training: TrainingData, settings: SolverSettings, warm_start: Solution | None
    ) -> FormulationResult:
        """Minimize the objective. `warm_start` is a solution for the same `training` under another alpha."""


def export_scores(
    training: TrainingData, weights: Array, basis: Array, intercepts: Array
) -> FittedAttributes:
    """Return the attributes that give the scores, in the units of X and the order of `classes_`.

    `basis` has a row for every level, and `intercepts` an entry for each level that is present.
    """
    attributes, shift = training.features.export(weights)
    present = training.target.present
    intercept = np.full(len(basis), ABSENT_INTERCEPT)
    intercept[present] = intercepts + basis.dot(shift)[present]
    if basis.shape[1] == 1 and not np.count_nonzero(basis[1:] <= basis[:-1]):
        attributes["thresholds_"] = intercepts_to_thresholds(intercept, basis[:, 0])
    class_ranks = training.target.levels.class_ranks
    return attributes | {"basis_": basis[class_ranks], "intercept_": intercept[class_ranks]}


def compute_basis_variance(basis: Array) -> float:
    """Return half the mean squared distance between two rows of `basis`, which is 1 for the identity."""
    centered = basis - basis.sum(axis=0) / len(basis)
    return float(np.vdot(centered, centered)) / (len(basis) - 1) or 1.0
