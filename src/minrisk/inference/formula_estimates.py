"""The stored results of a formula model's fit."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.sparse as sp

from minrisk.inference.families import Family, Parameter
from minrisk.inference.probabilities import CumulativeProbabilities, MultinomialProbabilities
from minrisk.runtime.arrays import Array


@dataclass(frozen=True, eq=False)
class FormulaEstimates:
    """The estimates, in the units of the design. An aliased parameter is 0, and has no variance."""

    family: Family
    parameters: list[Parameter]
    values: Array
    covariance: Array  # of `values` followed by `deviations`
    aliased: Array  # a mask of the parameters
    separated: Array
    deviations: Array  # the standard deviations of the random intercepts
    modes: list[Array]  # their conditional modes
    mode_variances: list[Array]
    log_likelihood: float
    effective_parameter_count: float  # under a survey design, the sum of the design effects
    label_weights: Array
    cluster_count: int  # 0 without a survey design
    stratum_count: int
    uses_jackknife: bool
    crossing_count: int  # of the training rows whose thresholds are out of order

    @property
    def names(self) -> list[str]:
        return [parameter.name for parameter in self.parameters]

    @property
    def is_estimable(self) -> Array:
        return ~self.aliased & ~self.separated

    @property
    def parameter_count(self) -> int:
        return int(np.count_nonzero(~self.aliased)) + len(self.deviations)

    @property
    def observation_count(self) -> int:
        return round(self.label_weights.sum())

    @property
    def is_survey(self) -> bool:
        return self.cluster_count > 0

    @property
    def design_df(self) -> float:
        """The degrees of freedom of t and F tests: infinite without a survey design."""
        return self.cluster_count - self.stratum_count if self.is_survey else math.inf

    @property
    def aic(self) -> float:
        return 2 * self.effective_parameter_count - 2 * self.log_likelihood

    @property
    def bic(self) -> float:
        return math.log(self.observation_count) * self.parameter_count - 2 * self.log_likelihood

    @property
    def reported_values(self) -> Array:
        """`values`, with NaN where there is no estimate."""
        return np.where(self.is_estimable, self.values, np.nan)

    @property
    def standard_errors(self) -> Array:
        variances = self.covariance.diagonal()[: len(self.values)]
        return np.where(self.is_estimable, np.sqrt(variances.clip(0)), np.nan)

    @cached_property
    def probability_model(self) -> CumulativeProbabilities | MultinomialProbabilities:
        return self.family.build_probabilities(self.parameters, self.values, self.deviations, self.modes)

    def compute_expanded_covariance(self) -> Array:
        """Return the covariance of the parameters of `probability_model`."""
        blocks = [self.family.build_expansion(self.parameters), sp.eye_array(len(self.deviations))]
        expansion = sp.csr_array(sp.block_diag(blocks))
        return expansion @ self.covariance @ expansion.T

    def select_terms(self, labels: list[str]) -> Array:
        """Return a mask of the parameters of the terms with these labels that are not aliased."""
        return np.array([parameter.term_label in labels for parameter in self.parameters]) & ~self.aliased
