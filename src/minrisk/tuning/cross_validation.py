"""Out-of-fold evaluation of trials, pooled over the folds."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from minrisk.decision.policy import DecisionPolicy
from minrisk.runtime.arrays import FloatArray, IndexArray
from minrisk.targets.standard_error import compute_standard_error
from minrisk.targets.target import Target
from minrisk.targets.weights import compute_row_weights
from minrisk.tuning.folds import Fold
from minrisk.tuning.proper_score import ProperScore


@dataclass(frozen=True, eq=False)
class Evaluation:
    """The quality of out-of-fold predictions. The arrays follow `CrossValidator.sample_indices`."""

    sample_costs: FloatArray
    cost: float
    loss: float  # what tuning minimizes: the proper score if there are probabilities, otherwise the cost
    probabilities: FloatArray | None = None  # in rank order, under the training priors


class CrossValidator:
    """Evaluates predictions for the concatenated validation samples of `folds`, which may repeat samples.

    `cost_values` holds every sample's values of the columns that a cost expression names.
    """

    def __init__(
        self,
        target: Target,
        is_ordered: bool,
        folds: Sequence[Fold],
        groups: IndexArray | None = None,
        cost_values: FloatArray | None = None,
    ) -> None:
        self.target = target
        self.folds = folds
        self.sample_indices = np.concatenate([fold.test for fold in folds])
        self.ranks = target.ranks[self.sample_indices]
        self.weights = compute_row_weights(
            self.ranks, target.sample_weight[self.sample_indices], target.priors
        )
        # The repeats of a sample are dependent, as the samples of a group are.
        self.groups = self.sample_indices if groups is None else groups[self.sample_indices]
        level_weights = np.bincount(target.ranks, target.sample_weight, len(target.levels))
        self.training_priors = level_weights / level_weights.sum()
        self.policy = DecisionPolicy(target.cost_table, self.training_priors, target.priors)
        self._cost_values = None if cost_values is None else cost_values[self.sample_indices]
        self.proper_score = ProperScore(target, is_ordered, self.ranks, self.weights)

    def evaluate_actions(self, actions: IndexArray) -> Evaluation:
        """Return the evaluation of each sample's action, which is an index into the cost table."""
        if self.target.row_costs is None:
            sample_costs = self.target.cost[self.ranks, actions]
        else:
            sample_costs = self.target.row_costs[self.sample_indices, actions]
        cost = float(self.weights @ sample_costs)
        return Evaluation(sample_costs, cost, cost)

    def evaluate_probabilities(self, probabilities: FloatArray) -> Evaluation:
        """Return the evaluation of probabilities that reflect `training_priors`, under the Bayes rule."""
        with np.errstate(divide="ignore"):
            log_probabilities = np.log(probabilities)
        by_cost = self.evaluate_actions(self.policy.select_actions(log_probabilities, self._cost_values))
        loss = self.proper_score.compute_loss(log_probabilities, self.training_priors)
        return Evaluation(by_cost.sample_costs, by_cost.cost, loss, probabilities)

    def compute_standard_error(self, sample_costs: FloatArray) -> float:
        """Return the standard error of the weighted mean of `sample_costs`."""
        strata = None if self.target.priors is None else self.ranks
        return compute_standard_error(sample_costs, self.weights, strata=strata, groups=self.groups)
