"""Probabilities from regression scores: a multinomial logistic model on linear splines of the scores.

Scores of training samples are too accurate, so a search fits this link to out-of-fold scores.
"""

from collections.abc import Sequence

import numpy as np
import scipy.linalg as sl
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

from minrisk.predictors.additive import AdditiveMap
from minrisk.runtime.arrays import FloatArray, IndexArray

# The Newton system has six unknowns for each level.
MAX_LINK_LEVELS = 120
LEVEL_KNOT_QUANTILES = np.linspace(0, 1, 6)
# Most of a sample's class scores are near 0, so the knots of their shared spline favor the high ones.
CLASS_KNOT_QUANTILES = (0, 0.3, 0.6, 0.8, 0.9, 1)
# One score is rounded to this many quantiles. Of several scores, about this many values are used.
SCORE_BIN_COUNT = 128
MAX_SCORE_COUNT = 20_000
# In samples, the penalties on changes in slope along the score and along the levels, and on every parameter.
SCORE_CURVATURE_PENALTY = 1.0
LEVEL_CURVATURE_PENALTY = 0.05
LEVEL_RIDGE_PENALTY = 1e-3
CLASS_RIDGE_PENALTY = 0.1
MAX_NEWTON_ITERATIONS = 30
NEWTON_TOLERANCE = 1e-3


def fit_score_link(
    scores: FloatArray, ranks: IndexArray, weights: FloatArray, level_count: int
) -> AdditiveMap:
    """Return the map to the levels' log probabilities, from one score or from a score for each level."""
    if level_count > MAX_LINK_LEVELS:
        raise ValueError(f"A regression's link takes at most {MAX_LINK_LEVELS} levels, not {level_count}.")
    weights = weights / weights.mean()
    if scores.shape[1] == 1:
        return _fit_level_link(scores[:, 0], ranks, weights, level_count)
    rows = np.argsort(ranks, kind="stable")[:: -(-scores.size // MAX_SCORE_COUNT)]
    return _fit_class_link(scores[rows], ranks[rows], weights[rows])


def _find_knots(scores: FloatArray, quantiles: Sequence[float] | FloatArray) -> FloatArray:
    """Return at least two distinct knots. Scores that differ only by rounding count as one."""
    knots = np.unique(np.quantile(scores, quantiles).round(9))
    return knots if len(knots) > 1 else np.append(knots, knots[0] + 1)


def _fit_level_link(
    scores: FloatArray, ranks: IndexArray, weights: FloatArray, level_count: int
) -> AdditiveMap:
    """Fit a spline for each level. The penalty vanishes if the logits are bilinear in score and level."""
    knots = _find_knots(scores, LEVEL_KNOT_QUANTILES)
    lower, upper = knots[:-1], knots[1:]
    ramp_count = len(lower)
    bins = np.searchsorted(np.quantile(scores, np.arange(1, SCORE_BIN_COUNT) / SCORE_BIN_COUNT), scores)
    cells = bins * level_count + ranks
    counts = np.bincount(cells, weights, SCORE_BIN_COUNT * level_count).reshape(-1, level_count)
    bin_weights = counts.sum(axis=1)
    is_filled = bin_weights > 0
    bin_scores = np.bincount(bins, weights * scores, SCORE_BIN_COUNT)[is_filled] / bin_weights[is_filled]
    origins = np.clip(scores.mean(), lower, upper)
    scale = max(float(scores.std()), 1e-6)
    ramps = (np.clip(bin_scores[:, None], lower, upper) - origins) / scale
    design = np.column_stack([np.ones(len(ramps)), ramps])

    slopes = np.eye(ramp_count + 1)[1:]
    level_identity = np.eye(level_count)
    along_score = np.kron(np.diff(slopes, axis=0), np.diff(level_identity, axis=0))
    along_levels = np.kron(slopes, np.diff(level_identity, 2, axis=0))
    penalty = SCORE_CURVATURE_PENALTY * level_count * along_score.T @ along_score
    penalty += LEVEL_CURVATURE_PENALTY * level_count**2 / ramp_count * along_levels.T @ along_levels
    penalty += LEVEL_RIDGE_PENALTY * np.eye(len(penalty))
    parameters = _minimize_log_loss(design, counts[is_filled], penalty)
    coef = parameters[1:] / scale
    return AdditiveMap(np.zeros(ramp_count, np.intp), lower, upper, coef, parameters[0] - origins @ coef)


def _minimize_log_loss(design: FloatArray, counts: FloatArray, penalty: FloatArray) -> FloatArray:
    """Return the penalized multinomial logistic coefficients (n_terms, n_levels), by Newton's method."""
    level_count = counts.shape[1]
    totals = counts.sum(axis=1, keepdims=True)

    def evaluate_objective(parameters: FloatArray) -> float:
        log_likelihood = np.vdot(counts, log_softmax(design @ parameters, axis=1))
        return float(parameters.ravel() @ penalty @ parameters.ravel() / 2 - log_likelihood)

    parameters = np.zeros((design.shape[1], level_count))
    objective = evaluate_objective(parameters)
    for _ in range(MAX_NEWTON_ITERATIONS):
        probabilities = softmax(design @ parameters, axis=1)
        gradient = (design.T @ (totals * probabilities - counts)).ravel() + penalty @ parameters.ravel()
        products = (design[:, :, None] * probabilities[:, None]).reshape(len(design), -1)
        hessian = penalty - products.T @ (totals * products)
        diagonal_blocks = (totals * design).T @ products
        for level in range(level_count):
            hessian[level::level_count, level::level_count] += diagonal_blocks[:, level::level_count]
        step = sl.cho_solve(sl.cho_factor(hessian), gradient)
        if step @ gradient < NEWTON_TOLERANCE:
            break
        step = step.reshape(parameters.shape)
        while (next_objective := evaluate_objective(parameters - step)) > objective:
            step /= 2
        parameters -= step
        objective = next_objective
    return parameters


def _fit_class_link(scores: FloatArray, ranks: IndexArray, weights: FloatArray) -> AdditiveMap:
    """Fit one spline that maps each class's score to its logit, and an intercept for each class."""
    class_count = scores.shape[1]
    knots = _find_knots(scores, CLASS_KNOT_QUANTILES)
    lower, upper = knots[:-1], knots[1:]
    ramp_count = len(lower)
    scale = max(float(scores.std()), 1e-6)
    ramps = (np.clip(scores[..., None], lower, upper) - lower) / scale
    counts = weights[:, None] * (ranks[:, None] == np.arange(class_count))
    curvature = np.diff(np.eye(ramp_count + class_count)[:ramp_count], axis=0)
    penalty = SCORE_CURVATURE_PENALTY * curvature.T @ curvature
    penalty += CLASS_RIDGE_PENALTY * np.eye(len(penalty))

    def evaluate_objective(parameters: FloatArray) -> tuple[float, FloatArray]:
        log_probabilities = log_softmax(ramps @ parameters[:ramp_count] + parameters[ramp_count:], axis=1)
        residuals = weights[:, None] * np.exp(log_probabilities) - counts
        gradient = np.append(np.tensordot(residuals, ramps, 2), residuals.sum(axis=0))
        value = parameters @ penalty @ parameters / 2 - np.vdot(counts, log_probabilities)
        return float(value), gradient + penalty @ parameters

    initial = np.append(np.ones(ramp_count), np.zeros(class_count))
    parameters = minimize(evaluate_objective, initial, jac=True, method="L-BFGS-B", tol=1e-5).x
    return AdditiveMap(
        np.arange(class_count).repeat(ramp_count),
        np.tile(lower, class_count),
        np.tile(upper, class_count),
        np.kron(np.eye(class_count), parameters[:ramp_count, None] / scale),
        parameters[ramp_count:],
    )
