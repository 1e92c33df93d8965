"""Validation of sample weights and priors, and the row weights that they define."""

from collections.abc import Iterable
from typing import Protocol, runtime_checkable

import numpy as np

from minrisk.runtime.arrays import Array, Label, Priors, VectorLike
from minrisk.runtime.messages import format_values
from minrisk.targets.levels import Levels

# A weight is an integer to within rounding, float32's included, if its error is under both tolerances.
INTEGER_RELATIVE_TOLERANCE = 1e-6
INTEGER_ABSOLUTE_TOLERANCE = 1e-3


@runtime_checkable
class LabelMapping(Protocol):
    """A dict or a pandas Series of numbers by label."""

    def items(self) -> Iterable[tuple[Label, float]]: ...


def validate_sample_weight(sample_weight: VectorLike | None, n_rows: int) -> Array:
    """Return a float64 weight for each row. The result may be the caller's array."""
    if sample_weight is None:
        return np.ones(n_rows)
    weights = np.asarray(sample_weight, dtype=np.float64)
    if weights.ndim == 0:
        weights = np.full(n_rows, weights)
    if weights.shape != (n_rows,):
        raise ValueError(f"sample_weight has shape {weights.shape}, but there are {n_rows} rows.")
    validate_weight_values(weights)
    if not weights.any():
        raise ValueError("sample_weight is zero in every row: at least one weight must be positive.")
    return weights


def validate_weight_values(weights: Array, first_row: int = 0) -> None:
    """Raise at the first weight that is negative or not finite."""
    invalid = ~(np.isfinite(weights) & (weights >= 0))
    if invalid.any():
        row = invalid.argmax()
        raise ValueError(
            f"sample_weight must be finite and not negative, but is {weights[row]} in row {first_row + row}."
        )


def are_integers(weights: Array) -> bool:
    """Return whether every weight is an integer to within rounding."""
    rounded = np.rint(weights)
    tolerance = np.minimum(INTEGER_RELATIVE_TOLERANCE * rounded, INTEGER_ABSOLUTE_TOLERANCE)
    return bool((np.abs(weights - rounded) <= tolerance).all())


def count_observations(weights: Array, weight_type: str | None = None) -> float:
    """Return the number of observations that the weighted rows represent.

    Frequency weights are repeats, and so are integer weights of no stated type. Other weights have no
    meaningful scale, so each row of positive weight counts once.
    """
    if weight_type == "frequency" or (weight_type is None and are_integers(weights)):
        return float(weights.sum())
    return float(np.count_nonzero(weights))


def align_priors(priors: Priors, levels: Levels, level_weight: Array, name: str = "priors") -> Array:
    """Return `{label: proportion}` as an array by rank that sums to 1.

    Only a level with zero `level_weight` may be omitted.
    """
    if not isinstance(priors, LabelMapping):
        raise ValueError(f"{name} must be a dict of {{label: proportion}}, not {priors!r}.")
    by_label = dict(priors.items())
    by_rank = np.full(len(levels), np.nan)
    for rank, (label, prior) in zip(levels.get_ranks(by_label, name), by_label.items(), strict=True):
        if not (isinstance(prior, int | float | np.number) and 0 <= prior < np.inf):
            raise ValueError(f"{name} must be finite numbers and not negative, but {label!r} has {prior!r}.")
        by_rank[rank] = prior
    missing = np.isnan(by_rank) & (level_weight > 0)
    if missing.any():
        raise ValueError(f"{name} gives no proportion for {format_values(levels.order[missing])}.")
    by_rank = np.nan_to_num(by_rank)
    if not by_rank[level_weight > 0].any():
        raise ValueError(f"{name} is zero for every label that has rows.")
    return by_rank / by_rank.sum()


def align_training_priors(priors: Priors, levels: Levels, level_weight: Array) -> Array:
    """As `align_priors`, but a positive prior for a level with no training weight raises."""
    by_rank = align_priors(priors, levels, level_weight)
    unseen = (by_rank > 0) & (level_weight == 0)
    if unseen.any():
        raise ValueError(
            f"priors gives a positive proportion to {format_values(levels.order[unseen])}, "
            "with no rows to learn from."
        )
    return by_rank


def compute_row_weights(ranks: Array, sample_weight: Array, priors: Array | None) -> Array:
    """Return `sample_weight * prior / sample proportion`, normalized to sum to 1."""
    if priors is not None:
        level_weight = np.bincount(ranks, sample_weight, len(priors))
        sample_weight = sample_weight * (priors / np.where(level_weight > 0, level_weight, 1))[ranks]
    return sample_weight / sample_weight.sum()


def compute_evaluation_weights(
    levels: Levels, ranks: Array, sample_weight: VectorLike | None, priors: Priors | None
) -> Array:
    """As `compute_row_weights`, for `sample_weight` and `priors` as the user gave them."""
    weights = validate_sample_weight(sample_weight, len(ranks))
    if priors is None:
        return compute_row_weights(ranks, weights, None)
    level_weight = np.bincount(ranks, weights, len(levels))
    return compute_row_weights(ranks, weights, align_priors(priors, levels, level_weight))
