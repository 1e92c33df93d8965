"""The output layers of the predictors. Scores are column-major, as the Bayes rule prefers."""

from dataclasses import dataclass

import numpy as np

from minrisk.losses.cumulative import compute_level_log_probabilities
from minrisk.losses.links import LINKS
from minrisk.predictors.base import OutputLayer
from minrisk.predictors.external import ClassSubsetOutput
from minrisk.runtime.arrays import Array

# The intercept of a level with no training weight: finite, and below any real score.
ABSENT_INTERCEPT = -1e30
LOG_CONCAVE_LINKS = ("logit", "probit", "cloglog", "loglog")


@dataclass(frozen=True, eq=False)
class BasisOutput:
    """scores = basis @ raw + intercept"""

    basis: Array  # (n_classes, n_outputs)
    intercept: Array

    @property
    def class_count(self) -> int:
        return len(self.basis)

    def compute_scores(self, raw: Array) -> Array:
        scores = np.dot(self.basis, raw.T)
        scores += self.intercept[:, None]
        return scores.T


@dataclass(frozen=True, eq=False)
class CumulativeOutput:
    """P(level <= k) = F(thresholds[k] - raw), where F is the distribution function of `link`."""

    link: str
    thresholds: Array

    @property
    def class_count(self) -> int:
        return len(self.thresholds) + 1

    @property
    def has_monotone_likelihood_ratio(self) -> bool:
        """Whether each level's likelihood over a lower one increases with the raw output."""
        return self.link in LOG_CONCAVE_LINKS

    def compute_scores(self, raw: Array) -> Array:
        return compute_level_log_probabilities(LINKS[self.link], raw[:, 0], self.thresholds)


@dataclass(frozen=True, eq=False)
class SubsetLinkOutput:
    """Applies the link function, and gives the levels that had no training weight a probability of 0."""

    link: OutputLayer
    subset: ClassSubsetOutput

    @property
    def class_count(self) -> int:
        return self.subset.class_count

    def compute_scores(self, raw: Array) -> Array:
        return self.subset.compute_scores(self.link.compute_scores(raw))
