"""Average marginal effects on the level probabilities, with variances by the delta method."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from minrisk.inference.design import Design
from minrisk.inference.probabilities import (
    CumulativeProbabilities,
    MultinomialProbabilities,
    ProbabilityModel,
    iterate_tiles,
)
from minrisk.inference.table import Table
from minrisk.inference.wald import compute_wald_columns
from minrisk.runtime.arrays import Array, Label, Matrix
from minrisk.solvers.blocks import sum_terms


class Effects(NamedTuple):
    """Arrays of shape (n_effects, n_levels), or (n_levels,) for one effect."""

    values: Array
    variances: Array


class ProbabilitySum(NamedTuple):
    """A weighted sum of the rows' probabilities, and its Jacobian of shape (n_levels, n_parameters)."""

    values: Array
    jacobian: Array


def sum_probabilities(model: ProbabilityModel, design: Design, weights: Array) -> ProbabilitySum:
    tiles = iterate_tiles(len(weights), model.row_entries)
    values, jacobian = sum_terms(model.linearize(design[tile], weights[tile]) for tile in tiles)
    return ProbabilitySum(values[0], jacobian[0])


def compute_difference(before: ProbabilitySum, after: ProbabilitySum, covariance: Array) -> Effects:
    jacobian = after.jacobian - before.jacobian
    return Effects(after.values - before.values, (jacobian @ covariance * jacobian).sum(axis=1))


def compute_column_effects(
    model: CumulativeProbabilities | MultinomialProbabilities,
    X: Matrix,
    weights: Array,
    covariance: Array,
    is_binary: Array,
) -> Effects:
    """Return each column's mean slope, or its mean change from 0 to 1 if `is_binary`. `weights` sum to 1."""
    if isinstance(model, CumulativeProbabilities):
        effects = _compute_cumulative_slopes(model, X, weights, covariance)
    else:
        effects = _compute_multinomial_slopes(model, X, weights, covariance)
    for column in np.flatnonzero(is_binary).tolist():
        before, after = (_sum_with_column(model, X, weights, column, value) for value in (0, 1))
        difference = compute_difference(before, after, covariance)
        effects.values[column] = difference.values
        effects.variances[column] = difference.variances
    return effects


def find_binary_columns(X: Matrix) -> Array:
    """Return a mask of the columns that hold only 0 and 1."""
    if isinstance(X, np.ndarray):
        return ((X == 0) | (X == 1)).all(axis=0)
    return np.bincount(X.indices[(X.data != 0) & (X.data != 1)], minlength=X.shape[1]) == 0


def tabulate_effects(
    terms: Sequence[str],
    levels: Sequence[Label],
    effects: Effects,
    confidence: float,
    df: float,
    notes: list[str],
) -> Table:
    keys: dict[str, Sequence[Label]] = {
        "term": [term for term in terms for _ in levels],
        "level": [*levels] * len(terms),
    }
    errors = np.where(np.isnan(effects.values), np.nan, np.sqrt(effects.variances.clip(0)))
    numbers = compute_wald_columns(effects.values.ravel(), errors.ravel(), confidence, df)
    return Table("Average marginal effects on each level's probability", keys, numbers, notes)


def _sum_with_column(
    model: ProbabilityModel, X: Matrix, weights: Array, column: int, value: float
) -> ProbabilitySum:
    return sum_terms(
        sum_probabilities(model, Design.from_matrix(_replace_column(rows, column, value)), row_weights)
        for rows, row_weights in _iterate_rows(X, weights, model.row_entries)
    )


def _replace_column(X: Matrix, column: int, value: float) -> Matrix:
    if isinstance(X, np.ndarray):
        replaced = X.copy()
        replaced[:, column] = value
        return replaced
    rows = np.arange(X.shape[0])
    changes = value - X[:, [column]].toarray().ravel()
    return sp.csr_array(X) + sp.csr_array((changes, (rows, np.full(len(rows), column))), shape=X.shape)


def _compute_cumulative_slopes(
    model: CumulativeProbabilities, X: Matrix, weights: Array, covariance: Array
) -> Effects:
    """A level's slope by a column is the coefficient times the mean of F'(lower bound) - F'(upper bound)."""
    coefficients = model.location
    (thresholds,) = model.thresholds
    column_count = len(coefficients)
    mean_densities = np.zeros(len(thresholds))
    density_jacobian = np.zeros((len(thresholds), len(covariance)))
    for rows, row_weights in _iterate_rows(X, weights, len(thresholds)):
        densities, density_slopes = model.link.compute_density(thresholds - (rows @ coefficients)[:, None])
        mean_densities += row_weights @ densities
        density_jacobian[:, :column_count] -= (rows.T @ (density_slopes * row_weights[:, None])).T
        density_jacobian[:, column_count:] += np.diag(row_weights @ density_slopes)
    rates = -np.diff(mean_densities, prepend=0, append=0)[:, None]
    rate_jacobian = -np.diff(density_jacobian, axis=0, prepend=0, append=0)
    rate_covariances = rate_jacobian @ covariance
    variances = rates**2 * covariance.diagonal()[:column_count]
    variances += 2 * rates * coefficients * rate_covariances[:, :column_count]
    variances += coefficients**2 * (rate_covariances * rate_jacobian).sum(axis=1, keepdims=True)
    return Effects((rates * coefficients).T, variances.T)


def _compute_multinomial_slopes(
    model: MultinomialProbabilities, X: Matrix, weights: Array, covariance: Array
) -> Effects:
    """The slopes are `rates @ coefficients`, where `rates` is the mean of diag(p) - p p'."""
    coefficients = model.coefficients
    equation_count, column_count = coefficients.shape
    indicators = np.eye(model.level_count)[:, 1:]
    effects = Effects(*np.empty((2, column_count, model.level_count)))
    for level in range(model.level_count):
        rates = np.zeros(equation_count)
        by_coefficient = np.zeros((column_count, equation_count**2))
        by_intercept = np.zeros((equation_count, equation_count))
        for rows, row_weights in _iterate_rows(X, weights, equation_count**2):
            probabilities = np.exp(model.compute_log_probabilities(Design.from_matrix(rows)))
            masses = row_weights * probabilities[:, level]
            others = probabilities[:, 1:]
            residuals = indicators[level] - others
            hessians = residuals[:, :, None] * residuals[:, None]
            hessians -= others[:, :, None] * (indicators[1:] - others[:, None])
            hessians *= masses[:, None, None]
            rates += masses @ residuals
            by_coefficient += rows.T @ hessians.reshape(len(masses), -1)
            by_intercept += hessians.sum(axis=0)
        jacobian = coefficients.T @ np.hstack([by_coefficient.T.reshape(equation_count, -1), by_intercept])
        jacobian[:, : coefficients.size] += np.kron(rates, np.eye(column_count))
        effects.values[:, level] = rates @ coefficients
        effects.variances[:, level] = (jacobian @ covariance * jacobian).sum(axis=1)
    return effects


def _iterate_rows(X: Matrix, weights: Array, row_entries: int) -> Iterator[tuple[Matrix, Array]]:
    return (
        (X[tile], weights[tile])
        for tile in iterate_tiles(len(weights), max(row_entries, X.size // X.shape[0]))
    )
