"""The decision policy of every probabilistic model."""

from dataclasses import dataclass

import numpy as np

from minrisk.decision.bayes import (
    TIE_TOLERANCE,
    compute_posterior,
    compute_relative_posterior,
    find_first_true,
    has_single_crossing,
    minimize_expected_cost,
)
from minrisk.runtime.arrays import Array
from minrisk.targets.cost_table import CostTable

# A floor under a constrained event's probability, so that a large multiplier reaches every row.
MIN_EVENT_PROBABILITY = 1e-9


@dataclass(frozen=True, eq=False)
class ConstraintPenalty:
    """The Lagrangian term of a limit on how often some actions are taken for some true classes."""

    classes: Array  # a boolean for each class
    actions: Array  # a boolean for each action
    multiplier: float = 0.0

    def compute_event_probabilities(self, probabilities: Array) -> Array:
        """Return the probability that each row's class is one of `classes`."""
        if self.classes.all():
            return np.ones(len(probabilities))
        return np.maximum(probabilities @ self.classes, MIN_EVENT_PROBABILITY)


@dataclass(frozen=True, eq=False)
class DecisionPolicy:
    """Maps a model's log probabilities to the actions of minimum expected cost. Classes are in rank order.

    `cost_values` holds each row's values of `costs.columns`, if the cost depends on the row.
    """

    costs: CostTable
    training_priors: Array | None = None  # the class proportions that the model's probabilities reflect
    priors: Array | None = None  # the class proportions in deployment, if the user gave them
    penalties: tuple[ConstraintPenalty, ...] = ()

    def compute_probabilities(self, log_probabilities: Array) -> Array:
        """Return the class probabilities under `priors`, from unnormalized logarithms."""
        return compute_posterior(log_probabilities, self.training_priors, self.priors)

    def compute_expected_costs(self, log_probabilities: Array, cost_values: Array | None = None) -> Array:
        """Return the expected cost of each action: (n_samples, n_actions)."""
        return self.costs.compute_expected_costs(self.compute_probabilities(log_probabilities), cost_values)

    def compute_penalized_costs(self, log_probabilities: Array, cost_values: Array | None = None) -> Array:
        """Return the expected costs plus the constraints' penalties, whose minimum is the action."""
        probabilities = self.compute_probabilities(log_probabilities)
        costs = self.costs.compute_expected_costs(probabilities, cost_values)
        for penalty in self.penalties:
            costs[:, penalty.actions] += (
                penalty.multiplier * penalty.compute_event_probabilities(probabilities)[:, None]
            )
        return costs

    def select_actions(self, log_probabilities: Array, cost_values: Array | None = None) -> Array:
        """Return the index of each sample's action. Ties resolve to the lowest index."""
        if not (self.penalties or self.costs.columns):
            posterior = compute_relative_posterior(log_probabilities, self.training_priors, self.priors)
            return minimize_expected_cost(posterior, self.costs.constant)
        return select_minimum(self.compute_penalized_costs(log_probabilities, cost_values))

    def __call__(self, log_probabilities: Array, cost_values: Array | None = None) -> Array:
        """Return the label of each sample's action."""
        return self.costs.actions.take(self.select_actions(log_probabilities, cost_values))

    def is_monotone(self) -> bool:
        """Return whether the action never decreases as the likelihood ratios of higher classes increase."""
        excludes_class = self.priors is not None and not self.priors.all()
        return not (self.penalties or self.costs.columns or excludes_class) and has_single_crossing(
            self.costs.constant
        )


def select_minimum(costs: Array) -> Array:
    """Return the index of each row's minimum. Ties, to within rounding, resolve to the lowest index."""
    minimum = costs.min(axis=1)
    return find_first_true(np.less_equal(costs.T, minimum + TIE_TOLERANCE * np.abs(minimum)))
