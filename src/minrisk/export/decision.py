"""The converter of `DecisionPolicy`. Classes are in rank order."""

from collections.abc import Sequence

import numpy as np

from minrisk.decision.bayes import TIE_TOLERANCE
from minrisk.decision.policy import MIN_EVENT_PROBABILITY, DecisionPolicy
from minrisk.export.functions import compute_softmax
from minrisk.export.tensor import Tensor, is_equal, maximum, where


def convert_posterior(policy: DecisionPolicy, log_probabilities: Tensor) -> Tensor:
    """Return the class probabilities under the policy's priors."""
    training_priors = policy.training_priors
    if training_priors is None or policy.priors is None:
        return compute_softmax(log_probabilities)
    with np.errstate(divide="ignore"):
        log_ratios = np.log(policy.priors / np.where(training_priors > 0, training_priors, np.inf))
        log_priors = np.log(policy.priors)
    shifted = log_probabilities + log_ratios
    if np.isfinite(log_ratios).all():
        return compute_softmax(shifted)
    # If the model is certain of a class whose prior is 0, only the priors remain.
    return compute_softmax(where(is_equal(shifted.max(), -np.inf), log_priors, shifted))


def find_optimal_actions(
    policy: DecisionPolicy, probabilities: Tensor, cost_values: Sequence[Tensor]
) -> Tensor:
    """Return a mask of the actions whose penalized expected cost is minimal, to within rounding."""
    table = policy.costs
    if policy.penalties or table.columns:
        costs = probabilities @ table.constant
    else:  # As in `minimize_expected_cost`, regrets sum without cancellation.
        costs = probabilities @ (table.constant - table.constant.min(axis=1, keepdims=True))
    if table.coefficients is not None:
        for values, coefficients in zip(cost_values, table.coefficients, strict=True):
            costs += values * (probabilities @ coefficients)
    for penalty in policy.penalties:
        multipliers = penalty.multiplier * penalty.actions
        if penalty.classes.all():
            costs += multipliers
        else:
            costs += multipliers * maximum(probabilities @ penalty.classes[:, None], MIN_EVENT_PROBABILITY)
    lowest = costs.min()
    return costs <= lowest + TIE_TOLERANCE * abs(lowest)
