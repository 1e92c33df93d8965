"""Recognition of training rows among the rows of an evaluation.

New rows also match training rows where a table's rows repeat. So the number of matches is compared with its
distribution when the rows of each class are divided at random between the sketch and the evaluation.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.frozen import FrozenEstimator

from minrisk.auto.classifier import AutoClassifier
from minrisk.estimators.base import CostClassifier
from minrisk.estimators.convex import ConvexClassifier
from minrisk.estimators.inspection import unwrap_estimator
from minrisk.estimators.minimum_cost import MinimumCost
from minrisk.runtime.arrays import Array, IndexArray, Matrix, MatrixLike
from minrisk.targets.evaluation import EvaluationSet
from minrisk.targets.training_sketch import TrainingSketch, convert_table, hash_rows

# The rows must match more often than in all these permutations, which bounds the rate of false positives.
PERMUTATION_COUNT = 20_000
PERMUTATION_BATCH_SIZE = 50
# The test ends early if the matches exceed the permutations' mean by this many standard deviations.
DECISIVE_Z_SCORE = 10
MAX_PROPORTION_ERROR = 0.1


class TrainingOverlap(NamedTuple):
    """The result of the test for training rows.

    Parameters
    ----------
    is_detected : bool
        Whether more of the rows match training rows than new rows would.
    proportion : float or None
        The estimated proportion of the rows that are training rows. It is None if none were detected, or if
        natural repeats make the estimate imprecise.

    Examples
    --------
    >>> from minrisk import MORD
    >>> from minrisk.report import assess
    >>> X, y = [[0], [1], [4], [5], [8], [9]], [1, 1, 2, 2, 3, 3]
    >>> model = MORD().fit(X, y)
    >>> assess(model, y, model.predict(X), X=X).training_overlap
    TrainingOverlap(is_detected=True, proportion=1.0)
    """

    is_detected: bool
    proportion: float | None = None


def detect_training_rows(
    estimator: BaseEstimator, X: MatrixLike, evaluation_set: EvaluationSet
) -> TrainingOverlap | None:
    """Test whether `X` holds training rows. Return None if the model has no sketch that applies to `X`."""
    overlap = None
    rows = evaluation_set.weights > 0
    for model, features in _iterate_classifiers(estimator, X):
        sketch = vars(model).get("training_sketch_")
        if sketch is None or (matrix := _convert_rows(model, features, sketch)) is None:
            continue
        # The evaluation may have levels that training lacked.
        rank_by_label = model.levels.rank_by_label
        ranks = np.array([rank_by_label.get(label, -1) for label in evaluation_set.levels.order.tolist()])
        hashes = hash_rows(matrix, sketch.column_step)
        if len(hashes) != len(rows):
            raise ValueError(f"X has {len(hashes)} rows, but y has {len(rows)} labels.")
        overlap = measure_overlap(sketch, hashes[rows], ranks[evaluation_set.ranks[rows]])
        if overlap.is_detected:
            break
    return overlap


def measure_overlap(sketch: TrainingSketch, hashes: Array, ranks: IndexArray) -> TrainingOverlap:
    """Test whether rows with these hashes and classes include rows of the sketch's training table."""
    pooled_keys = np.concatenate([sketch.ranks, ranks]).astype(np.int64) << 32
    pooled_keys += np.concatenate([sketch.hashes, hashes])
    keys, totals = np.unique(pooled_keys, return_counts=True)
    training_counts = np.bincount(keys.searchsorted(pooled_keys[: len(sketch.hashes)]), minlength=len(keys))
    evaluation_counts = totals - training_counts
    if np.array_equal(training_counts, evaluation_counts):
        return TrainingOverlap(True, 1.0)
    if not _exceeds_chance(keys >> 32, training_counts, totals):
        return TrainingOverlap(False)
    return TrainingOverlap(True, _estimate_proportion(training_counts, evaluation_counts, sketch.row_count))


def _iterate_classifiers(
    estimator: BaseEstimator, X: MatrixLike
) -> Iterator[tuple[CostClassifier, MatrixLike]]:
    """Yield the classifier and any that it wraps, each with its input. Each may have had other rows."""
    model, features = unwrap_estimator(estimator, X)
    assert features is not None
    yield model, features
    if isinstance(model, MinimumCost):
        inner = model.estimator_
        inner = inner.estimator if isinstance(inner, FrozenEstimator) else inner
        try:
            unwrap_estimator(inner)
        except TypeError:  # It is a classifier of another library.
            return
        yield from _iterate_classifiers(inner, features)


def _convert_rows(model: CostClassifier, X: MatrixLike, sketch: TrainingSketch) -> Matrix | None:
    """Return `X` in the form that the model's `fit` hashed."""
    if isinstance(model, AutoClassifier):
        return model.encoder_.parse(X).values.T
    if isinstance(model, ConvexClassifier):
        return model.validate_features(X)[0]
    return convert_table(X, sketch.column_names)


def _count_matches(counts: IndexArray, totals: IndexArray) -> IndexArray:
    """Return the most pairs of equal rows, one from each sample, given the `counts` of either sample."""
    return np.minimum(counts, totals - counts).sum(axis=-1)


def _exceeds_chance(key_ranks: IndexArray, training_counts: IndexArray, totals: IndexArray) -> bool:
    """Return whether no permutation within the classes gives as many matches. `key_ranks` is sorted."""
    match_count = _count_matches(training_counts, totals)
    if not match_count:
        return False
    strata = []
    boundaries = np.flatnonzero(np.diff(key_ranks)) + 1
    for counts, key_totals in zip(
        np.split(training_counts, boundaries), np.split(totals, boundaries), strict=True
    ):
        if key_totals.max() > 1:  # A unique row never matches, so all of those form one last category.
            strata.append((np.append(key_totals[key_totals > 1], np.sum(key_totals == 1)), int(counts.sum())))
    generator = np.random.default_rng(0)
    permuted_counts = np.zeros(PERMUTATION_COUNT)
    for stop in range(PERMUTATION_BATCH_SIZE, PERMUTATION_COUNT + 1, PERMUTATION_BATCH_SIZE):
        completed = permuted_counts[:stop]
        for sizes, sample_size in strata:
            samples = generator.multivariate_hypergeometric(
                sizes, sample_size, PERMUTATION_BATCH_SIZE, "count"
            )
            completed[-PERMUTATION_BATCH_SIZE:] += _count_matches(samples[:, :-1], sizes[:-1])
        if completed.max() >= match_count:
            return False
        if match_count > completed.mean() + DECISIVE_Z_SCORE * max(completed.std(), 1):
            break
    return True


def _estimate_proportion(
    training_counts: IndexArray, evaluation_counts: IndexArray, training_row_count: int
) -> float | None:
    """Return the proportion of training rows that explains how many rows are absent from the sketch."""
    sketch_size = training_counts.sum()
    row_count = evaluation_counts.sum()
    # By the Good-Turing estimate, a new row is absent as often as a row of the sketch is unique.
    expected_rate = np.count_nonzero(training_counts == 1) / sketch_size
    actual_rate = evaluation_counts[training_counts == 0].sum() / row_count
    rate_reduction = expected_rate * sketch_size / training_row_count  # if all the rows are training rows
    variance = actual_rate * (1 - actual_rate) / row_count + expected_rate * (1 - expected_rate) / sketch_size
    if actual_rate >= expected_rate or math.sqrt(variance) > MAX_PROPORTION_ERROR * rate_reduction:
        return None
    return min(float((expected_rate - actual_rate) / rate_reduction), 1.0)
