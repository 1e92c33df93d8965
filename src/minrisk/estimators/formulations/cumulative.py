"""The formulation of the cumulative link model, for exact or interval-censored labels.

A cell is a run of levels that no label splits. The likelihood has a threshold between each pair of cells.
"""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from minrisk.conversion import thresholds_to_intercepts
from minrisk.estimators.base import get_prior_attributes
from minrisk.estimators.formulations.base import Formulation, FormulationResult
from minrisk.estimators.formulations.estimates import (
    describe_separation,
    estimate_parameters,
    export_estimates,
    validate_weight_type,
)
from minrisk.estimators.formulations.likelihood import build_smooth_problem, export_likelihood
from minrisk.estimators.training import TrainingData
from minrisk.inference.estimates import ParameterLayout
from minrisk.losses.cumulative import CumulativeLink
from minrisk.losses.links import LINKS, OPEN_END, Link
from minrisk.predictors.outputs import ABSENT_INTERCEPT
from minrisk.runtime.arrays import Array, FittedAttributes, Label, VectorLike
from minrisk.runtime.messages import validate_choice
from minrisk.solvers.problem import Solution
from minrisk.solvers.settings import SolverSettings
from minrisk.solvers.smooth.ordered import solve_ordered
from minrisk.targets.intervals import IntervalTarget, get_cells_and_ranges
from minrisk.targets.labels import read_labels
from minrisk.targets.levels import Levels, find_levels
from minrisk.targets.target import Target


@dataclass(frozen=True, eq=False)
class CumulativeLikelihood(Formulation):
    """P(level <= k) = F(thresholds[k] - w.x)"""

    link: str

    @property
    def is_probabilistic(self) -> bool:
        return True

    @property
    def requires_order(self) -> bool:
        return True

    def validate(self) -> None:
        validate_choice("link", self.link, LINKS)
        super().validate()

    def read_target(
        self, y: VectorLike, sample_weight: VectorLike | None, y_upper: VectorLike | None = None
    ) -> Target:
        if y_upper is None:
            return validate_weight_type(self.labels, super().read_target(y, sample_weight))
        upper = read_labels(y_upper, "y_upper")
        levels = find_levels([read_labels(y), upper], self.labels.order, self.labels.positions)
        levels.require_order("OrdinalLogistic needs")
        is_discrete = levels.declared or (levels.order % 1 == 0).all()  # Measurements are refused below.
        labels = self.labels._replace(order=levels.order if is_discrete else None)
        target = replace(self, labels=labels).read_target(y, sample_weight)
        return IntervalTarget(
            target.levels,
            target.ranks,
            target.sample_weight,
            None,
            target.cost_table,
            target.observation_count,
            target.levels.encode(upper, "y_upper"),
        )

    def solve(
        self, training: TrainingData, settings: SolverSettings, warm_start: Solution | None
    ) -> FormulationResult:
        target = training.target
        link = LINKS[self.link]
        cells, ranges = get_cells_and_ranges(target)
        loss = CumulativeLink(link, cells.shape[1], ranges)
        problem = build_smooth_problem(training, self.penalty, loss, np.eye(loss.n_levels - 1))
        solution, problem = solve_ordered(problem, settings, warm_start)
        point = solution.point
        estimates = None
        if not problem.alpha:
            layout = _build_layout(target.levels.order.tolist(), cells, problem.intercept_basis)
            point, estimates = estimate_parameters(
                training, problem, solution, layout, self.labels.weight_type
            )

        attributes, shift = training.features.export(point.weights)
        thresholds = _expand_thresholds(link, cells, -point.intercepts, len(target.levels)) - shift
        level_weights = _estimate_level_weights(target, loss, cells) * _find_nonempty_levels(thresholds)
        attributes |= export_likelihood(training, problem, solution) | export_estimates(estimates)
        attributes |= _export_thresholds(target.levels, thresholds)
        attributes |= get_prior_attributes(target.levels, level_weights, self.labels.priors)
        return FormulationResult(solution, attributes, describe_separation(estimates))


def _build_layout(labels: list[Label], cells: Array, intercept_basis: Array) -> ParameterLayout:
    distinct = (intercept_basis > 0).argmax(axis=0)  # Tied thresholds are one parameter around an empty cell.
    nonempty_cells = cells.T[np.append(distinct, len(intercept_basis))]
    names: list[Label] = [
        f"{labels[lower[1]]}|{labels[upper[0]]}" for lower, upper in pairwise(nonempty_cells)
    ]
    outcomes = [
        labels[first] if first == last else f"{labels[first]} to {labels[last]}"
        for first, last in nonempty_cells
    ]
    return ParameterLayout(
        np.eye(1), -intercept_basis[distinct], np.ones((len(names), 1)), [], names, outcomes
    )


def _expand_thresholds(link: Link, cells: Array, cell_thresholds: Array, level_count: int) -> Array:
    """Return the thresholds between all the levels. At a score of 0, a cell's levels are equally likely."""
    bounds = np.concatenate([[-OPEN_END], cell_thresholds, [OPEN_END]])
    thresholds = bounds[np.searchsorted(cells[1], np.arange(level_count - 1), side="right")]
    for (first, last), cell_bounds in zip(cells.T, pairwise(bounds), strict=True):
        if last > first:
            lower, upper = link.cdf(np.array(cell_bounds))
            cumulative = np.linspace(lower, upper, last - first + 2)[1:-1]
            thresholds[first:last] = link.quantile(cumulative.clip(1e-300, 1 - 1e-16)).clip(*cell_bounds)
    return thresholds


def _estimate_level_weights(target: Target, loss: CumulativeLink, cells: Array) -> Array:
    """Return each level's proportion of the training weight."""
    cell_priors = loss.estimate_level_priors(np.bincount(target.codes, target.weights, loss.code_count))
    level_weights = np.zeros(len(target.levels))
    for (first, last), prior in zip(cells.T, cell_priors, strict=True):
        level_weights[first : last + 1] = max(prior, 1e-300) / (last + 1 - first)
    return level_weights


def _find_nonempty_levels(thresholds: Array) -> Array:
    """Return a mask of the levels that lie between two different thresholds."""
    bounds = np.concatenate([[-OPEN_END], thresholds, [OPEN_END]])
    return bounds[1:] > bounds[:-1]


def _export_thresholds(levels: Levels, thresholds: Array) -> FittedAttributes:
    """Return the thresholds, and scores whose maximum is the level whose interval holds the projection."""
    nonempty = np.flatnonzero(_find_nonempty_levels(thresholds))
    intercept = np.full(len(levels), ABSENT_INTERCEPT)
    intercept[nonempty] = thresholds_to_intercepts(thresholds[nonempty[:-1]], levels.positions[nonempty])
    ranks = levels.class_ranks
    return {
        "thresholds_": thresholds,
        "basis_": levels.positions[ranks, None],
        "intercept_": intercept[ranks],
    }
