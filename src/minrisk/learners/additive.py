"""Ridge regression on linear splines of the numbers and on the indicators of the categories."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy.linalg as sl
import scipy.sparse as sp

from minrisk.learners.feature_layout import FeatureLayout, count_nonzeros
from minrisk.learners.regression import CrossFitting, RegressionData, find_distinct_values
from minrisk.predictors.additive import AdditiveMap, clip_features, take_features
from minrisk.runtime.arrays import FloatArray, IndexArray, Matrix

# These bound the duration of a fit.
MAX_ROWS = 10_000
MAX_NUMBERS = 64
MAX_LEVELS = 256
MIN_LEVEL_ROWS = 2
# The knots of a number. Values beyond the outer ones, such as extreme cells, are clipped.
KNOT_QUANTILES = np.linspace(0.005, 0.995, 9)
# The prior deviations of a spline's overall rise, and of the changes in its slope, relative to a level's.
TREND_DEVIATION = 3.0
CURVATURE_DEVIATION = 2.0
INITIAL_PENALTY = 10.0
PENALTY_BOUNDS = (1e-3, 1e6)
# The updates of one penalty for all the columns, and then of one for each.
SHARED_PENALTY_UPDATES = 2
COLUMN_PENALTY_UPDATES = 3
# The weight of the shared penalty in that of a column, in degrees of freedom.
SHARED_PENALTY_WEIGHT = 0.5


class Ramps(NamedTuple):
    """The terms of an `AdditiveMap`. Those of one feature are adjacent, in increasing order."""

    features: IndexArray
    lower: FloatArray
    upper: FloatArray

    def evaluate(self, X: Matrix) -> FloatArray:
        return clip_features(X, *self)


@dataclass(frozen=True, eq=False)
class AdditiveFit:
    """The score, and the variance that each column of the layout contributes to it."""

    score: AdditiveMap
    fold_scores: list[AdditiveMap]  # each fitted to the sources of one fold
    importances: FloatArray

    def predict_out_of_fold(self, X: Matrix, folds: IndexArray) -> FloatArray:
        """Return the score of each training sample under the fit that excluded its fold."""
        scores = np.empty((len(folds), self.score.output_count))
        for fold in np.unique(folds):
            rows = np.flatnonzero(folds == fold)
            scores[rows] = self.fold_scores[fold].transform(X[rows])
        return scores


def select_numbers(data: RegressionData, layout: FeatureLayout, max_count: int) -> IndexArray:
    """Return the features that are not levels, or the `max_count` that correlate most with the label."""
    numbers = np.flatnonzero(~layout.is_level)
    if len(numbers) <= max_count:
        return numbers
    X = data.X
    covariances = X.T @ (data.weights[:, None] * data.responses)
    if isinstance(X, np.ndarray):
        squares = np.einsum("ij,ij,i->j", X, X, data.weights)
    else:
        squares = X.multiply(X).T @ data.weights
    strengths = np.square(covariances).sum(axis=1) / np.maximum(squares, 1e-12)
    return np.sort(numbers[np.argsort(-strengths[numbers], kind="stable")[:max_count]])


def build_ramps(data: RegressionData, layout: FeatureLayout, max_level_count: int = MAX_LEVELS) -> Ramps:
    """Return the ramps of the most frequent levels, and of the strongest numbers."""
    rows = data.sample_rows(MAX_ROWS)
    X = data.X[rows]
    counts = count_nonzeros(X)
    levels = np.flatnonzero(layout.is_level & (counts >= MIN_LEVEL_ROWS) & (counts < len(rows)))
    levels = np.sort(levels[np.argsort(-counts[levels], kind="stable")[:max_level_count]])
    numbers = select_numbers(data, layout, MAX_NUMBERS)
    knots = list(map(_find_knots, take_features(X, numbers).T))
    return Ramps(
        np.append(numbers.repeat([len(each) - 1 for each in knots]), levels),
        np.concatenate([*(each[:-1] for each in knots), np.zeros(len(levels))]),
        np.concatenate([*(each[1:] for each in knots), np.ones(len(levels))]),
    )


def fit_additive_model(
    data: RegressionData, layout: FeatureLayout, cross_fitting: CrossFitting
) -> AdditiveFit:
    """Fit the centered responses, with a penalty for each column that maximizes the marginal likelihood."""
    ramps = build_ramps(data, layout)
    rows = data.sample_rows(MAX_ROWS)
    weights = data.weights[rows] / data.weights[rows].mean()
    values = ramps.evaluate(data.X[rows])
    means = np.average(values, axis=0, weights=weights)
    basis = _build_smoothing_basis(ramps)
    roots = np.sqrt(weights)[:, None]
    design = (values - means) @ basis * roots
    responses = data.responses[rows] * roots
    is_in_fold = cross_fitting.folds[rows] == np.arange(len(cross_fitting.is_source))[:, None]
    grams = np.array([(block := design[mask]).T @ block for mask in is_in_fold])
    moments = np.array([design[mask].T @ responses[mask] for mask in is_in_fold])
    gram = grams.sum(axis=0)
    columns = layout.columns[ramps.features]
    penalties = _estimate_penalties(gram, moments.sum(axis=0), responses, columns)

    def solve_ridge(gram: FloatArray, moment: FloatArray) -> FloatArray:
        return sl.cho_solve(sl.cho_factor(gram + np.diag(penalties)), moment)

    def build_score(parameters: FloatArray) -> AdditiveMap:
        coef = basis @ parameters
        return AdditiveMap(*ramps, coef, -means @ coef)

    parameters = solve_ridge(gram, moments.sum(axis=0))
    source_totals = zip(cross_fitting.sum_sources(grams), cross_fitting.sum_sources(moments), strict=True)
    fold_scores = [build_score(solve_ridge(*totals)) for totals in source_totals]
    variances = (parameters * ((gram * (columns[:, None] == columns)) @ parameters)).sum(axis=1) / len(rows)
    importances = np.bincount(columns, variances, layout.columns.max() + 1)
    return AdditiveFit(build_score(parameters), fold_scores, importances)


def _find_knots(values: FloatArray) -> FloatArray:
    """Return distinct quantiles. A column that is nearly constant gets its extremes."""
    knots = find_distinct_values(np.quantile(values, KNOT_QUANTILES, method="nearest"))
    return knots if len(knots) > 1 else find_distinct_values(np.quantile(values, [0, 1]))


def _build_smoothing_basis(ramps: Ramps) -> sp.csr_array:
    """Return the map from independent parameters to the ramps' coefficients, which makes splines smooth."""
    _, starts, counts = np.unique(ramps.features, return_index=True, return_counts=True)
    blocks = []
    for count in counts[np.argsort(starts)]:
        steps = np.tri(count)
        block = CURVATURE_DEVIATION / count * (steps - steps.mean(axis=0))
        block[:, 0] = TREND_DEVIATION / count if count > 1 else 1.0
        blocks.append(sp.csr_array(block))
    if not blocks:
        return sp.csr_array((0, 0))
    return sp.csr_array(sp.diags_array(1 / (ramps.upper - ramps.lower)) @ sp.block_diag(blocks))


def _estimate_penalties(
    gram: FloatArray, moment: FloatArray, responses: FloatArray, columns: IndexArray
) -> FloatArray:
    """Return the penalty of each parameter, by MacKay's fixed-point iteration."""
    penalties = np.full(len(gram), INITIAL_PENALTY)
    total_squares = np.square(responses).sum()
    for update in range(SHARED_PENALTY_UPDATES + COLUMN_PENALTY_UPDATES if moment.any() else 0):
        inverse_factor = sl.lapack.dtrtri(sl.cholesky(gram + np.diag(penalties), lower=True), lower=1)[0]
        parameters = inverse_factor.T @ (inverse_factor @ moment)
        freedoms = 1 - penalties * np.square(inverse_factor).sum(axis=0)
        squares = np.square(parameters).sum(axis=1)
        residual_squares = total_squares - np.vdot(parameters, moment) - penalties @ squares
        noise = max(residual_squares, 1e-6 * total_squares) / max(len(responses) - freedoms.sum(), 1)
        shared = np.clip(noise * freedoms.sum() / squares.sum(), *PENALTY_BOUNDS)
        penalties = np.full(len(gram), shared)
        if update >= SHARED_PENALTY_UPDATES:
            column_freedoms = np.bincount(columns, freedoms) + SHARED_PENALTY_WEIGHT
            column_squares = np.bincount(columns, squares) + SHARED_PENALTY_WEIGHT * noise / shared
            penalties = np.clip(noise * column_freedoms / column_squares, *PENALTY_BOUNDS)[columns]
    return penalties
