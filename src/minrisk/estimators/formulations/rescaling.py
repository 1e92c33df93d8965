"""The ways in which a cost enters the structured hinge loss, and the choice among them."""

from typing import NamedTuple

import numpy as np

from minrisk.estimators.formulations.hinge import average_error_entries, compute_class_regret
from minrisk.estimators.training import TrainingData
from minrisk.losses.hinge import (
    Hinge,
    Regret,
    make_distance_rescaled_hinge,
    make_margin_rescaled_hinge,
    make_slack_rescaled_hinge,
)
from minrisk.runtime.arrays import Array
from minrisk.targets.target import Target

RESCALINGS = ("auto", "margin", "slack", "distance", "thresholds")
# A cost is sublinear if its ratio to the distance falls below this multiple of the ratio at a nearer level.
SUBLINEAR_RATIO = 0.8
MIN_ROWS_PER_FEATURE = 10
# Where one error costs more than this many of the reverse error, alpha grows faster with the features.
MILD_COST_RATIO = 3
MAX_DIMENSION_WEIGHT = 3


class RescaledLoss(NamedTuple):
    hinge: Hinge
    # The score difference that the loss requires between a typical class and its nearest competitor.
    margin: float
    # The factor of the automatic alpha that makes the fit independent of the unit of the cost.
    alpha_scale: float
    # The factor of the term in the automatic alpha that grows with the number of features.
    dimension_weight: float = 1.0


def select_rescaling(regret: Regret, training: TrainingData, positions: Array | None) -> str:
    """Return the rescaling that "auto" means. `positions` is None unless the model has thresholds."""
    class_regret = compute_class_regret(regret, training.target)
    is_symmetric = np.abs(class_regret - class_regret.T).max() <= 1e-9 * class_regret.max()
    if positions is not None and len(positions) > 2:
        if is_symmetric and is_sublinear(class_regret, positions):
            return "thresholds"
        if not is_symmetric and has_few_features(training):
            return "thresholds"
    return "margin" if is_symmetric and not regret.per_row else "distance"


def has_few_features(training: TrainingData) -> bool:
    """Return whether the projections of the training rows are distributed about as those of new rows.

    Otherwise they look too accurate, and thresholds fitted to them ignore an asymmetry of the cost.
    """
    feature_count = training.blocks.design.n_columns
    return training.is_linear and MIN_ROWS_PER_FEATURE * feature_count <= training.target.observation_count


def build_rescaled_loss(
    rescale: str, regret: Regret, target: Target, distances: Array | None = None
) -> RescaledLoss:
    """Return the loss for "margin", "slack" or "distance". Only the last uses `distances`."""
    class_regret = compute_class_regret(regret, target)
    mean_regret = average_error_entries(class_regret)
    if rescale == "margin":
        hinge = make_margin_rescaled_hinge(regret)
        return RescaledLoss(hinge, _compute_nearest_distance(class_regret), 1 / mean_regret)
    if rescale == "slack":
        return RescaledLoss(make_slack_rescaled_hinge(regret), 1.0, mean_regret)
    if distances is None:
        distances = compute_cost_distances(class_regret)
    slopes = np.divide(class_regret, distances, out=np.zeros(distances.shape), where=distances > 0)
    alpha_scale = average_error_entries(slopes) ** 2 / mean_regret
    hinge = make_distance_rescaled_hinge(regret, distances)
    margin = _compute_nearest_distance(distances)
    return RescaledLoss(hinge, margin, alpha_scale, _compute_dimension_weight(class_regret))


def compute_cost_distances(class_regret: Array, margin: float = 1.0) -> Array:
    """Return the symmetrized regret, scaled so that the median class is `margin` from its nearest class."""
    distances = class_regret + class_regret.T
    return distances * (margin / _compute_nearest_distance(distances))


def build_threshold_loss(
    regret: Regret, target: Target, positions: Array, margin: float = 1.0
) -> RescaledLoss:
    """Return the loss that fits the weight vector of a model whose thresholds are refitted afterwards.

    Under a sublinear cost the optimum of the hinge is often w = 0, so a quadratic majorant replaces it.
    """
    if is_sublinear(compute_class_regret(regret, target), positions):
        regret = make_quadratic_majorant(regret, positions)
    distances = compute_cost_distances(compute_class_regret(regret, target), margin)
    return build_rescaled_loss("distance", regret, target, distances)


def is_sublinear(class_regret: Array, positions: Array) -> bool:
    """Return whether some class's regret grows less than linearly with the distance, as zero-one does."""
    offsets = positions - positions[:, None]
    ratios = class_regret / np.where(offsets != 0, np.abs(offsets), 1)
    return bool((ratios < SUBLINEAR_RATIO * _accumulate_maximum_outward(ratios, offsets)).any())


def make_quadratic_majorant(regret: Regret, positions: Array) -> Regret:
    """Return the smallest upper bound on `regret` whose ratio to the squared distance never decreases."""
    offsets = positions - positions[regret.truth, None]
    squares = offsets**2
    ratios = regret.table / np.where(offsets != 0, squares, 1)
    return regret._replace(table=squares * _accumulate_maximum_outward(ratios, offsets))


def _compute_dimension_weight(class_regret: Array) -> float:
    """Return a weight above 1 for a very asymmetric cost, under which overfitting costs the most."""
    larger = np.maximum(class_regret, class_regret.T).sum()
    smaller = np.minimum(class_regret, class_regret.T).sum()
    weight = larger / (MILD_COST_RATIO * smaller) if smaller else np.inf
    return float(np.clip(weight, 1, MAX_DIMENSION_WEIGHT))


def _accumulate_maximum_outward(values: Array, offsets: Array) -> Array:
    """Return each row's running maximum in both directions from the entry whose offset is 0."""
    above = np.maximum.accumulate(np.where(offsets > 0, values, 0), axis=1)
    below = np.maximum.accumulate(np.where(offsets < 0, values, 0)[:, ::-1], axis=1)[:, ::-1]
    return above + below


def _compute_nearest_distance(distances: Array) -> float:
    """Return the lower median over the rows of the smallest positive entry."""
    minima = np.where(distances > 0, distances, np.inf).min(axis=1)
    finite = np.sort(minima[minima < np.inf])
    return float(finite[(len(finite) - 1) // 2])
