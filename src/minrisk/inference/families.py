"""The two families of formula models: how each lays out its parameters, and builds its likelihood."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from minrisk.inference.design import Column, Design
from minrisk.inference.likelihood.cumulative import CumulativeLikelihood
from minrisk.inference.likelihood.multinomial import MultinomialLikelihood
from minrisk.inference.likelihood.thresholds import build_threshold_structure
from minrisk.inference.probabilities import CumulativeProbabilities, MultinomialProbabilities
from minrisk.losses.links import ALL_LINKS
from minrisk.runtime.arrays import Array, Label, SparseMatrix

# The column index of a threshold or an intercept.
INTERCEPT = -1


@dataclass(frozen=True)
class Parameter:
    """A reported parameter."""

    name: str
    part: str  # as for `Column`, or "intercept"
    term: str
    column: int  # among the location, nominal and scale columns, in that order
    equation: int  # which threshold parameter or level it belongs to

    @property
    def term_label(self) -> str:
        """The term as tests name it: `temp`, `nominal:temp` or `scale:temp`."""
        return self.term if self.part in ("location", "intercept") else f"{self.part}:{self.term}"


@dataclass(frozen=True, eq=False)
class CumulativeFamily:
    """The order of the parameters is location, thresholds, nominal and scale."""

    labels: list[Label]  # of the levels that have rows, in order
    link: str
    threshold: str
    node_count: int

    @property
    def description(self) -> str:
        return f"CumulativeLinkModel, {self.link} link"

    def list_parameters(self, columns: list[Column]) -> list[Parameter]:
        thresholds = build_threshold_structure(self.threshold, self.labels).names
        by_part: dict[str, list[Parameter]] = {"location": [], "intercept": [], "nominal": [], "scale": []}
        by_part["intercept"] = [
            Parameter(name, "intercept", "", INTERCEPT, k) for k, name in enumerate(thresholds)
        ]
        prefixes = {"location": [""], "nominal": [f"{name}:" for name in thresholds], "scale": ["scale:"]}
        for index, (part, term, name) in enumerate(columns):
            by_part[part] += [
                Parameter(prefix + name, part, term, index, k) for k, prefix in enumerate(prefixes[part])
            ]
        return [parameter for parameters in by_part.values() for parameter in parameters]

    def build_expansion(self, parameters: list[Parameter]) -> SparseMatrix:
        """Return the map from the parameters to those of `CumulativeProbabilities`."""
        basis = build_threshold_structure(self.threshold, self.labels).basis
        location_count, nominal_count, scale_count = _count_columns(parameters)
        blocks = [
            sp.eye_array(location_count),
            *[sp.csr_array(basis)] * (1 + nominal_count),
            sp.eye_array(scale_count),
        ]
        return sp.csr_array(sp.block_diag(blocks))

    def get_intercept_shift(self, parameter: Parameter) -> Array:
        """Return the change of the intercepts that offsets subtracting 1 from a parameter's column."""
        shift = build_threshold_structure(self.threshold, self.labels).shift
        return shift if parameter.part == "location" else -1.0 * (np.arange(len(shift)) == parameter.equation)

    def compute_null_intercepts(self, level_weights: Array, mean_offset: float) -> Array:
        thresholds = (
            ALL_LINKS[self.link].quantile(level_weights.cumsum()[:-1] / level_weights.sum()) + mean_offset
        )
        return np.linalg.lstsq(build_threshold_structure(self.threshold, self.labels).basis, thresholds)[0]

    def build_likelihood(
        self, design: Design, codes: Array, weights: Array, expansion: SparseMatrix
    ) -> CumulativeLikelihood:
        return CumulativeLikelihood(ALL_LINKS[self.link], design, codes, weights, len(self.labels), expansion)

    def build_probabilities(
        self, parameters: list[Parameter], values: Array, deviations: Array, modes: list[Array]
    ) -> CumulativeProbabilities:
        location_count, nominal_count, scale_count = _count_columns(parameters)
        expanded = self.build_expansion(parameters) @ values
        location, thresholds, scale = np.split(expanded, [location_count, len(expanded) - scale_count])
        thresholds = thresholds.reshape(1 + nominal_count, -1)
        return CumulativeProbabilities(ALL_LINKS[self.link], location, thresholds, scale, deviations, modes)


@dataclass(frozen=True, eq=False)
class MultinomialFamily:
    """The parameters are the intercept and the coefficients of each level but the first."""

    labels: list[Label]

    @property
    def description(self) -> str:
        return "MultinomialModel"

    def list_parameters(self, columns: list[Column]) -> list[Parameter]:
        return [
            Parameter(f"{label}:{name}", part, term, index, equation)
            for equation, label in enumerate(self.labels[1:])
            for index, (part, term, name) in enumerate(
                [Column("intercept", "", "Intercept"), *columns], INTERCEPT
            )
        ]

    def build_expansion(self, parameters: list[Parameter]) -> SparseMatrix:
        """Return the permutation from the parameters to those of `MultinomialProbabilities`."""
        order = np.argsort([parameter.column == INTERCEPT for parameter in parameters], kind="stable")
        return sp.eye_array(len(order), format="csr")[order]

    def get_intercept_shift(self, parameter: Parameter) -> Array:
        return -1.0 * (np.arange(len(self.labels) - 1) == parameter.equation)

    def compute_null_intercepts(self, level_weights: Array, mean_offset: float) -> Array:
        return np.log(level_weights[1:] / level_weights[0])

    def build_likelihood(
        self, design: Design, codes: Array, weights: Array, expansion: SparseMatrix
    ) -> MultinomialLikelihood:
        return MultinomialLikelihood(design.location, codes, weights, len(self.labels), expansion)

    def build_probabilities(
        self, parameters: list[Parameter], values: Array, deviations: Array, modes: list[Array]
    ) -> MultinomialProbabilities:
        by_level = values.reshape(len(self.labels) - 1, -1)
        return MultinomialProbabilities(by_level[:, 1:], by_level[:, 0])


type Family = CumulativeFamily | MultinomialFamily


def _count_columns(parameters: list[Parameter]) -> tuple[int, int, int]:
    """Return the numbers of location, nominal and scale columns."""
    parts = [parameter.part for parameter in parameters if parameter.equation == 0]
    return parts.count("location"), parts.count("nominal"), parts.count("scale")
