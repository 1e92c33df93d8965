"""Evaluation of a linear or kernel predictor on a feature matrix that may hold non-finite values."""

import math
from contextlib import nullcontext

import numpy as np

from minrisk.linalg.validation import validate_finite
from minrisk.predictors.base import DecisionRule, OutputLayer, ScoreFunction, map_scores
from minrisk.predictors.kernel import KernelPredictor
from minrisk.predictors.linear import LinearPredictor
from minrisk.predictors.outputs import CumulativeOutput
from minrisk.predictors.tabulation import MIN_TABULATED_ROWS, evaluate_monotone
from minrisk.runtime.arrays import Array, Matrix
from minrisk.runtime.threads import TASK_ENTRIES, count_threads, thread_map

# Raw outputs of a dense matrix that are computed at a time.
BATCH_OUTPUTS = 2**20


def evaluate_predictor(
    predictor: LinearPredictor | KernelPredictor,
    X: Matrix,
    feature_names: Array | None,
    function: ScoreFunction,
    n_jobs: int | None,
) -> Array:
    """Return `function` of the scores of X. NaN or infinity in X raises, and names the cell."""
    if isinstance(predictor, KernelPredictor):
        validate_finite(X, feature_names)  # A kernel can map infinity to a finite value.
        return _evaluate_batch(predictor, X, feature_names, function, 0)
    row_count = X.shape[0]
    thread_count = max(min(count_threads(n_jobs), X.size // TASK_ENTRIES), 1)
    batch_size = math.ceil(row_count / thread_count)
    if isinstance(X, np.ndarray):
        batch_size = min(batch_size, max(BATCH_OUTPUTS // len(predictor.coef), 1))
    if batch_size >= row_count:
        return _evaluate_batch(predictor, X, feature_names, function, 0)
    first_row = _evaluate_batch(predictor, X[:1], feature_names, function, 0)
    results = np.empty((row_count, *first_row.shape[1:]), first_row.dtype)

    def fill_batch(start: int) -> None:
        rows = slice(start, start + batch_size)
        results[rows] = _evaluate_batch(predictor, X[rows], feature_names, function, start)

    # One thread leaves BLAS its own threads.
    with thread_map(thread_count) if thread_count > 1 else nullcontext(map) as mapper:
        list(mapper(fill_batch, range(0, row_count, batch_size)))
    return results


def _evaluate_batch(
    predictor: LinearPredictor | KernelPredictor,
    X: Matrix,
    feature_names: Array | None,
    function: ScoreFunction,
    first_row: int,
) -> Array:
    with np.errstate(invalid="ignore", over="ignore"):
        raw = predictor.predict_raw(X)
        # NaN and infinity propagate to the product, which is far smaller than X. BLAS sums it fastest.
        entries = raw.ravel("K")
        is_finite = np.isfinite(entries.dot(entries)) or np.isfinite(entries.sum())
    if not is_finite:
        validate_finite(X, feature_names, first_row)
        raise ValueError("X holds values too large to score.")
    output = predictor.output
    if len(raw) >= MIN_TABULATED_ROWS and _is_monotone(output, function):
        return evaluate_monotone(lambda points: map_scores(output, points, function), raw)
    return map_scores(output, raw, function)


def _is_monotone(output: OutputLayer, function: ScoreFunction) -> bool:
    is_cumulative = isinstance(output, CumulativeOutput) and output.has_monotone_likelihood_ratio
    return is_cumulative and isinstance(function, DecisionRule) and function.is_monotone()
