"""A proper scoring rule that is derived from the cost matrix, and has far lower variance than the cost.

It is the squared error of the expected cost differences between actions: the Brier score under the zero-one
cost, and the ranked probability score under the absolute cost. Asymmetry in the cost matrix is first moved
into the class priors. That changes no decision, and centers the score on the decision boundary: at a
probability of 1/6 if a false negative costs as much as five false positives. A cost that depends on the
row enters through its mean in each class.
"""

import numpy as np

from minrisk.decision.bayes import compute_posterior
from minrisk.runtime.arrays import FloatArray, IndexArray
from minrisk.targets.target import Target

# Keeps the asymmetry finite if some errors cost nothing. It is relative to the maximum regret.
REGRET_OFFSET = 1e-6


class ProperScore:
    """The score on samples with the true `ranks`, whose `weights` already reflect any priors."""

    def __init__(self, target: Target, is_ordered: bool, ranks: IndexArray, weights: FloatArray) -> None:
        regret = target.cost - target.cost.min(axis=1, keepdims=True)
        asymmetry = np.ones(len(regret))
        if predicts_classes := target.cost_table.predicts_classes:
            offset = REGRET_OFFSET * regret.max()
            asymmetry = np.sqrt((regret.sum(axis=1) + offset) / (regret.sum(axis=0) + offset))
        regret = regret / asymmetry[:, None]
        has_ordered_actions = is_ordered and predicts_classes
        self.contrasts = (
            np.diff(regret) if has_ordered_actions else regret - regret.mean(axis=1, keepdims=True)
        )
        self.ranks = ranks
        self.weights = weights * asymmetry[ranks]
        self.priors = np.bincount(target.ranks, target.weights, len(asymmetry)) * asymmetry

    def compute_loss(self, log_probabilities: FloatArray, training_priors: FloatArray) -> float:
        """Return the score, lower being better, of probabilities that reflect `training_priors`."""
        posterior = compute_posterior(log_probabilities, training_priors, self.priors)
        errors = posterior @ self.contrasts - self.contrasts[self.ranks]
        return float(self.weights @ np.square(errors).sum(axis=1))
