"""The predictor of a log-linear ensemble: log p = log priors + sum_m weights[m] log(p_m / priors) + constant.

Unlike a mean of probabilities, it can be more confident than any member where the members agree.
"""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.special import softmax

from minrisk.predictors.base import Predictor, map_scores
from minrisk.predictors.external import ClassSubsetOutput
from minrisk.runtime.arrays import FloatArray, Matrix

# Added to each likelihood ratio, so that no member can give a class a probability of 0.
LIKELIHOOD_RATIO_OFFSET = 1e-4


def compute_log_likelihood_ratios(
    probabilities: FloatArray, training_priors: FloatArray, offset: float = LIKELIHOOD_RATIO_OFFSET
) -> FloatArray:
    """Return log(probabilities / training_priors + offset). The classes are along the last axis."""
    divisors = np.where(training_priors > 0, training_priors, 1)
    return np.log(probabilities / divisors + max(offset, sys.float_info.min))


@dataclass(frozen=True, eq=False)
class EnsemblePredictor:
    """The raw outputs are the unnormalized log probabilities of the classes `output.ranks`."""

    members: Sequence[Predictor[Matrix]]  # probabilistic, with the same levels
    weights: Sequence[float]
    training_priors: FloatArray
    output: ClassSubsetOutput
    ratio_offset: float = LIKELIHOOD_RATIO_OFFSET  # 0 preserves the members' monotone likelihood ratios

    def predict_raw(self, X: Matrix) -> FloatArray:
        raw = np.tile(np.log(self.training_priors), (X.shape[0], 1))
        for member, weight in zip(self.members, self.weights, strict=True):
            raw += weight * self._compute_log_ratios(member, X)
        return raw

    def _compute_log_ratios(self, member: Predictor[Matrix], X: Matrix) -> FloatArray:
        member_raw = member.predict_raw(X)
        if not self.ratio_offset:  # Logarithms do not underflow, and a constant in each row has no effect.
            scores = member.output.compute_scores(member_raw)
            return scores[:, self.output.ranks] - np.log(self.training_priors)
        probabilities = map_scores(member.output, member_raw, partial(softmax, axis=1))
        return compute_log_likelihood_ratios(
            probabilities[:, self.output.ranks], self.training_priors, self.ratio_offset
        )
