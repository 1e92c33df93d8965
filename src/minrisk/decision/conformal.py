"""Prediction sets with a marginal coverage guarantee, by split conformal prediction.

A set holds the classes whose conformity reaches a threshold. Thresholding the probabilities gives the
smallest sets on average (Sadinle, Lei and Wasserman, 2019). For ordered labels the conformity is their
smallest unimodal upper bound, so that every set is an interval and the threshold accounts for filling it.
"""

import math

import numpy as np

from minrisk.decision.bayes import find_first_true
from minrisk.decision.constraints import WEIGHT_TOLERANCE, TooFewRowsError
from minrisk.decision.policy import DecisionPolicy
from minrisk.decision.validation_set import ValidationSet
from minrisk.runtime.arrays import Array
from minrisk.targets.weights import compute_row_weights


def compute_conformity(probabilities: Array, is_ordered: bool) -> Array:
    """Return the conformity of each class. That of the most probable class is 1, so no set is empty."""
    by_class = probabilities.T
    conformity = np.where(by_class == by_class.max(axis=0), 1.0, by_class)
    if is_ordered:
        from_above = conformity.copy()
        for rank in range(1, len(conformity)):  # `np.maximum.accumulate` does not vectorize along the rows.
            np.maximum(conformity[rank - 1], conformity[rank], out=conformity[rank])
            np.maximum(from_above[-rank], from_above[-rank - 1], out=from_above[-rank - 1])
        np.minimum(conformity, from_above, out=conformity)
    return conformity.T


def find_interval_ends(sets: Array) -> Array:
    """Return the lowest and the highest rank in each set: (n_samples, 2)."""
    return np.column_stack([find_first_true(sets.T), sets.shape[1] - 1 - find_first_true(sets.T[::-1])])


def fit_set_threshold(
    policy: DecisionPolicy, validation: ValidationSet, coverage: float, is_ordered: bool
) -> float:
    """Return the largest threshold at which a new row's set holds its class with probability `coverage`."""
    probabilities = policy.compute_probabilities(validation.log_probabilities)
    conformity = compute_conformity(probabilities, is_ordered)[
        np.arange(len(probabilities)), validation.ranks
    ]
    weights = compute_row_weights(validation.ranks, validation.sample_weight, policy.priors)
    unit_count = validation.count_effective_units(weights)
    required_weight = (
        coverage * (unit_count + 1) / unit_count - WEIGHT_TOLERANCE
    )  # The new row is one more unit.
    if required_weight > 1:
        required_count = math.ceil(coverage / (1 - coverage) - 1e-9)
        raise TooFewRowsError(coverage, required_count, unit_count, validation.unit_name)
    order = np.argsort(-conformity)
    return float(conformity[order[np.searchsorted(weights[order].cumsum(), required_weight)]])
