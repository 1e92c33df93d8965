"""The MORD family: a hinge on the scores of all the levels, which a basis ties together."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from minrisk import bases
from minrisk.estimators.hinge import HingeModel, basis_spread, mean_regret, training_regret
from minrisk.estimators.model import Training, score_attributes, validate_choice
from minrisk.losses.hinge import (
    Hinge,
    Regret,
    add_fixed_scores,
    make_margin_rescaled_hinge,
    make_slack_rescaled_hinge,
)
from minrisk.runtime.arrays import Array
from minrisk.solvers.hinge import solve_hinge
from minrisk.solvers.hinge.units import round_in_place
from minrisk.solvers.problem import Problem, Solution


@dataclass(kw_only=True, eq=False, repr=False)
class RescaledModel(HingeModel):
    rescale: str = "auto"

    def _basis(self) -> Any:
        raise NotImplementedError

    @property
    def _needs_order(self) -> bool:  # type: ignore[override]
        return bases.is_ordered(self._basis())

    def _solve(self, training: Training, start: Solution | None) -> tuple[Solution, dict[str, Any]]:
        full_basis = bases.build_basis_matrix(self._basis(), training.target.levels)
        basis = full_basis[training.target.present]
        loss, attributes = self._loss(training, training_regret(training), basis)
        alpha = attributes["alpha_"]
        problem = Problem(
            training.blocks, loss, basis, np.eye(len(basis)), alpha, alpha * self.penalize_intercept
        )
        solution = solve_hinge(problem, self._options(), start)
        weights, intercepts = solution.point
        return solution, attributes | score_attributes(training, weights, full_basis, intercepts)

    def _loss(self, training: Training, regret: Regret, basis: Array) -> tuple[Hinge, dict[str, Any]]:
        validate_choice("rescale", self.rescale, ["auto", "margin", "slack"])
        rescale, cost = self.rescale, mean_regret(regret, training)
        if rescale == "auto":  # Margin rescaling can ignore costs that are not symmetric.
            symmetric = not regret.per_row and np.abs(regret.table - regret.table.T).max() <= 1e-9 * cost
            rescale = "margin" if symmetric else "slack"
        alpha = self._alpha(training, basis_spread(basis) * (1 / cost if rescale == "margin" else cost))
        loss = (
            make_margin_rescaled_hinge(regret) if rescale == "margin" else make_slack_rescaled_hinge(regret)
        )
        return loss, {"alpha_": alpha, "rescale_": rescale}


@dataclass(kw_only=True, eq=False, repr=False)
class MORD(RescaledModel):
    """Ordinal regression with one weight vector: level k scores `position[k] * w.x + b[k]`.

    That is a threshold rule (`thresholds_`), trained on any cost matrix.
    The manual's API page describes the parameters that all models share.
    """

    cost: Any = "absolute"

    def _basis(self) -> Any:
        return "ordinal"


@dataclass(kw_only=True, eq=False, repr=False)
class PiecewiseMORD(RescaledModel):
    """Ordinal regression with a weight vector at each cut, interpolated for the levels between.

    `cuts` is a list of levels that includes both ends, or a count, spread evenly by rank.
    The manual's API page describes the parameters that all models share.
    """

    cuts: Any = field(default=4, kw_only=False)
    cost: Any = "absolute"

    def _basis(self) -> Any:
        return bases.piecewise(self.cuts)

    def _solve(self, training: Training, start: Solution | None) -> tuple[Solution, dict[str, Any]]:
        solution, attributes = super()._solve(training, start)
        levels = training.target.levels
        return solution, attributes | {"cuts_": levels.order[self._basis().get_cut_ranks(levels)]}


@dataclass(kw_only=True, eq=False, repr=False)
class CrammerSinger(RescaledModel):
    """The multi-class SVM, with a weight vector for each class and any cost matrix.

    The manual's API page describes the parameters that all models share.
    """

    def _basis(self) -> Any:
        return "identity"


@dataclass(kw_only=True, eq=False, repr=False)
class RoundedRegression(RescaledModel):
    """Predicts the level nearest to `w.x + b`: level k scores `2 k (w.x + b) - k^2`, with k its position.

    The manual's API page describes the parameters that all models share.
    """

    cost: Any = "absolute"

    def _basis(self) -> Any:
        return "ordinal"

    def _solve(self, training: Training, start: Solution | None) -> tuple[Solution, dict[str, Any]]:
        target = training.target
        all_positions = target.levels.positions
        positions = all_positions[target.present]
        if np.abs(positions).max() > 1e6 * np.diff(all_positions).min():
            raise ValueError("The levels are too large beside their gaps. Subtract a constant from them.")
        # The scale of the scores is fixed, so the costs are brought to it.
        distance = np.abs(all_positions - all_positions[:, None]).sum() / (
            len(all_positions) * (len(all_positions) - 1)
        )
        regret = training_regret(training)
        if regret.per_row:
            cost = mean_regret(regret, training)
        else:
            cost = (
                (target.cost.mean() - target.cost.diagonal().mean())
                * len(target.cost)
                / (len(target.cost) - 1)
            )
        table = np.multiply(regret.table, np.diff(all_positions).mean() * distance / cost, order="C")
        round_in_place(table)
        regret = regret._replace(table=table)
        loss, attributes = self._loss(training, regret, 2 * positions[:, None])
        # Scores are stated about the middle level, which loses no digits where the levels are years.
        middle = 0.0 if self.penalize_intercept else positions.mean()
        loss = add_fixed_scores(loss, regret, -((positions - middle) ** 2))
        column = 2 * (positions - positions.mean())[:, None]
        length, alpha = float(np.linalg.norm(column)), attributes["alpha_"]
        intercept_alpha = alpha * self.penalize_intercept / length**2
        problem = Problem(training.blocks, loss, column, column / length, alpha, intercept_alpha)
        solution = solve_hinge(problem, self._options(), start)
        weights, intercepts = solution.point
        intercept = middle + float(intercepts @ column[:, 0]) / length**2
        intercepts = positions * (2 * intercept - positions)
        return solution, attributes | score_attributes(
            training, weights, 2 * all_positions[:, None], intercepts
        )
