"""Brant's test of parallel slopes (Biometrics 46, 1990).

A binary logistic regression is fitted at each threshold, and a Wald test compares their slopes.
"""

import numpy as np
from scipy import special
from scipy.linalg import block_diag

from minrisk.inference.aliasing import find_aliases
from minrisk.inference.covariance import MAX_PARAMETERS
from minrisk.inference.table import Table
from minrisk.inference.wald import compute_test_columns, compute_wald_statistic
from minrisk.inference.weights import AmbiguousWeightsError, describe_observations
from minrisk.losses.cumulative import CumulativeLink
from minrisk.losses.links import LINKS
from minrisk.losses.smooth import Curvature
from minrisk.runtime.arrays import Array, Label
from minrisk.solvers.blocks import Block, Blocks
from minrisk.solvers.problem import Parameters, Problem, SolverStatus
from minrisk.solvers.settings import SolverSettings
from minrisk.solvers.smooth import solve_smooth
from minrisk.solvers.smooth.evaluation import iterate_block_chunks, split_tiles
from minrisk.solvers.smooth.hessian import HessianAccumulator, symmetrize
from minrisk.solvers.smooth.preconditioners import assemble_lower_hessian
from minrisk.targets.target import Target


def run_brant_test(blocks: Blocks, target: Target, columns: list[str], weight_type: str | None) -> Table:
    """Return the test over all the columns, and for each one."""
    observations = describe_observations(blocks, float(target.sample_weight.sum()), weight_type)
    if observations.weight_type == "ambiguous":
        raise AmbiguousWeightsError
    if observations.weight_type == "sampling":
        raise ValueError(
            "The Brant test needs frequency weights. "
            "Under sampling weights, use CumulativeLinkModel.nominal_test."
        )
    labels = target.levels.order[target.present].tolist()
    threshold_count = len(labels) - 1
    _validate_size(threshold_count, len(columns))
    aliases = find_aliases(blocks)
    is_independent = aliases.is_independent
    if not is_independent.any():
        raise ValueError("The Brant test needs a column that varies.")
    weights, intercepts = zip(
        *(_fit_binary(blocks, labels, index) for index in range(threshold_count)), strict=True
    )
    fits = Parameters(np.concatenate(weights), np.concatenate(intercepts))
    differences = np.diff((fits.weights @ aliases.combinations.T)[:, is_independent], axis=0)
    covariance = _compute_difference_covariance(blocks, fits, is_independent) / observations.total

    column_count = differences.shape[1]
    statistics = [compute_wald_statistic(differences.ravel(), covariance)]
    for column in range(column_count):
        column_covariance = covariance[column::column_count, column::column_count]
        statistics.append(compute_wald_statistic(differences[:, column], column_covariance))
    if np.isnan(statistics).any():
        raise ValueError(
            "The slopes differ: the thresholds' fits cross so far that the Brant test has no variance."
        )
    return Table(
        "Brant test of parallel slopes",
        {"term": ["(all)", *np.array(columns, dtype=object)[is_independent]]},
        compute_test_columns(statistics, [differences.size] + [threshold_count - 1] * column_count),
        [
            "A small p-value says that the slopes differ.",
            "CumulativeLinkModel's nominal effects let them.",
        ],
    )


def _validate_size(threshold_count: int, column_count: int) -> None:
    if threshold_count < 2:
        raise ValueError("The Brant test needs at least three levels: two have only one threshold.")
    parameter_count = threshold_count * (column_count + 1)
    if parameter_count > MAX_PARAMETERS:
        raise ValueError(
            f"The Brant test is limited to {MAX_PARAMETERS:,} parameters, but a slope for each column "
            f"at each threshold makes {parameter_count:,}. Merge some levels."
        )


def _fit_binary(blocks: Blocks, labels: list[Label], threshold: int) -> Parameters:
    """Return the logistic regression of whether the level is above `threshold`."""
    is_above = (np.arange(len(labels)) > threshold).astype(np.intp)
    loss = CumulativeLink(LINKS["logit"], 2, (is_above, is_above))
    solution = solve_smooth(Problem(blocks, loss, loss.basis, np.eye(1), 0.0, 0.0), SolverSettings(tol=1e-10))
    if solution.result.status != SolverStatus.OPTIMAL:
        raise ValueError(
            f"The Brant test fits each threshold separately, and the fit between {labels[threshold]!r} and "
            f"{labels[threshold + 1]!r} ended as '{solution.result.status}'. Merge rare levels or categories."
        )
    return solution.point


def _compute_difference_covariance(blocks: Blocks, fits: Parameters, is_independent: Array) -> Array:
    """Return the covariance of the differences between consecutive fits' slopes, for one observation."""
    fit_count, column_count = fits.weights.shape
    lower = assemble_lower_hessian(*blocks.sum(_sum_score_covariance, fits), np.eye(fit_count))
    slope_indices = np.arange(fits.weights.size).reshape(fit_count, column_count)[:, is_independent]
    fit_indices = np.column_stack([slope_indices, fits.weights.size + np.arange(fit_count)])
    score_covariance = symmetrize(lower)
    to_slopes = block_diag(*(np.linalg.inv(score_covariance[np.ix_(own, own)])[:-1] for own in fit_indices))
    to_differences = np.diff(to_slopes.reshape(*slope_indices.shape, -1), axis=0).reshape(
        -1, fit_indices.size
    )
    return (
        to_differences @ score_covariance[np.ix_(fit_indices.ravel(), fit_indices.ravel())] @ to_differences.T
    )


def _sum_score_covariance(block: Block, fits: Parameters) -> tuple[Array, Array]:
    """Return the covariance of the fits' scores. For j <= k, a row has P(above k) (1 - P(above j))."""
    indices = np.arange(len(fits.intercepts))
    lower = np.minimum.outer(indices, indices)
    upper = np.maximum.outer(indices, indices)
    accumulator = HessianAccumulator(np.eye(len(indices)), block.design)
    intercept_covariance = np.zeros(lower.shape)
    for design, _, weights in iterate_block_chunks(block):
        scores = design.matmat(fits.weights) + fits.intercepts
        for tile in split_tiles(len(indices), len(weights)):
            probabilities = special.expit(scores[tile].T)
            covariances = probabilities[upper] * (1 - probabilities[lower]) * weights[tile]
            accumulator.add(design, tile, Curvature(covariances, covariances), None)
            intercept_covariance += covariances.sum(axis=2)
    return accumulator.assemble_matrix(), intercept_covariance
