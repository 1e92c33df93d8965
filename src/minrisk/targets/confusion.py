"""The confusion matrix of true and predicted labels."""

import numpy as np

from minrisk.runtime.arrays import Array, LabelOrder, Priors, VectorLike
from minrisk.targets.labels import read_labels
from minrisk.targets.levels import Levels, find_levels
from minrisk.targets.weights import LabelMapping, compute_evaluation_weights, validate_sample_weight


def compute_confusion(
    y_true: VectorLike,
    y_pred: VectorLike,
    sample_weight: VectorLike | None = None,
    *,
    order: LabelOrder | None = None,
    positions: str = "auto",
    priors: Priors | None = None,
) -> tuple[Levels, Array]:
    """Return the levels, and the weight in each cell `[true, predicted]`. Priors preserve the total weight.

    Without an order, the levels are the labels that occur in either column or in `priors`.
    """
    true = read_labels(y_true, "y_true")
    predicted = read_labels(y_pred, "y_pred")
    row_count = len(true.index)
    if row_count != len(predicted.index) or not row_count:
        raise ValueError(f"There are {row_count} true labels and {len(predicted.index)} predictions.")
    columns = [true, predicted]
    if isinstance(priors, LabelMapping):
        columns.append(read_labels([label for label, _ in priors.items()]))
    levels = find_levels(columns, order, positions)
    true_ranks = levels.encode(true, "y_true")
    weights = None if sample_weight is None else validate_sample_weight(sample_weight, row_count)
    if priors is not None:
        total_weight = row_count if weights is None else weights.sum()
        weights = total_weight * compute_evaluation_weights(levels, true_ranks, weights, priors)
    cells = true_ranks * len(levels) + levels.encode(predicted, "y_pred")
    return levels, np.bincount(cells, weights, len(levels) ** 2).reshape(len(levels), len(levels))


def compute_joint_distribution(
    y_true: VectorLike,
    y_pred: VectorLike,
    sample_weight: VectorLike | None = None,
    *,
    order: LabelOrder | None = None,
    positions: str = "auto",
    priors: Priors | None = None,
) -> tuple[Levels, Array]:
    """As `compute_confusion`, with cells that sum to 1."""
    levels, table = compute_confusion(
        y_true, y_pred, sample_weight, order=order, positions=positions, priors=priors
    )
    return levels, table / table.sum()
