"""The interface of a fitted model, and its evaluation in batches of rows."""

from collections.abc import Callable
from typing import Protocol, runtime_checkable

import numpy as np

from minrisk.runtime.arrays import Array

# Scores that are computed at a time, few enough to stay in cache.
BATCH_SCORES = 2**16
MIN_BATCH_ROWS = 64

# Maps scores of shape (n_samples, n_classes) to an array with a row or an entry for each sample.
type ScoreFunction = Callable[[Array], Array]


@runtime_checkable
class DecisionRule(Protocol):
    """A `ScoreFunction` whose results are actions."""

    def is_monotone(self) -> bool:
        """Return whether the action never decreases as the likelihood ratios of higher classes increase."""


class OutputLayer(Protocol):
    """The last step of a predictor, from its raw outputs to a score for each class."""

    @property
    def class_count(self) -> int: ...

    def compute_scores(self, raw: Array) -> Array:
        """Return the scores in rank order: (n_samples, n_classes).

        Those of a probabilistic model are log probabilities, up to a constant in each row.
        """


class Predictor[Input](Protocol):
    """The fitted state of a model, without its decision policy."""

    @property
    def output(self) -> OutputLayer: ...

    def predict_raw(self, X: Input) -> Array:
        """Return the raw outputs for validated rows: (n_samples, n_outputs)."""


def map_scores(output: OutputLayer, raw: Array, function: ScoreFunction) -> Array:
    """Return `function(output.compute_scores(raw))`, with only one batch of scores in memory."""
    batch_size = max(BATCH_SCORES // output.class_count, MIN_BATCH_ROWS)
    first_batch = function(output.compute_scores(raw[:batch_size]))
    if len(raw) <= batch_size:
        return np.ascontiguousarray(first_batch)
    results = np.empty((len(raw), *first_batch.shape[1:]), first_batch.dtype)
    results[:batch_size] = first_batch
    for start in range(batch_size, len(raw), batch_size):
        rows = slice(start, start + batch_size)
        results[rows] = function(output.compute_scores(raw[rows]))
    return results
