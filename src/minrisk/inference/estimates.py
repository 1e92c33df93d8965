"""The maximum-likelihood estimates of `OrdinalLogistic` and `MultinomialLogistic`, in the units of X."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag
from scipy.linalg.lapack import dpotrf

from minrisk.inference.aliasing import find_aliases
from minrisk.inference.covariance import compute_sandwich, factor_singular_inverse
from minrisk.inference.information import sum_information
from minrisk.inference.weights import AmbiguousWeightsError, Observations, WeightType
from minrisk.linalg.scaling import Scaling
from minrisk.losses.smooth import SmoothLoss
from minrisk.runtime.arrays import Array, Label
from minrisk.solvers.blocks import Block, Blocks
from minrisk.solvers.problem import Parameters, Problem, Solution, SolverStatus
from minrisk.solvers.smooth.hessian import symmetrize
from minrisk.solvers.smooth.preconditioners import DampedCholesky, assemble_lower_hessian


class ParameterLayout(NamedTuple):
    """How a model's parameters follow from the solver's, before the standardization is undone."""

    contrasts: Array  # coefficients = contrasts @ weights
    constants: Array  # constants = this @ the intercepts' coordinates + centering @ coefficients @ center
    centering: Array
    equations: list[Label]  # the level of each row of coefficients, or empty if all levels share one row
    constant_names: list[Label]
    outcomes: list[Label]  # the levels of positive probability


@dataclass(frozen=True, eq=False)
class Estimates:
    """The parameters are the coefficients, row by row, and then the intercepts or thresholds."""

    columns: list[str]
    equations: list[Label]
    constant_names: list[Label]
    outcomes: list[Label]
    values: Array
    inverse_information: Array
    sandwich: Array  # with no small-sample factor
    aliased: Array  # a mask of the columns
    separated: Array  # a mask of the parameters
    has_binary_moments: (
        Array  # a mask of the columns whose mean square equals their mean, as 0/1 columns' does
    )
    log_likelihood: float
    effective_parameter_count: float
    observation_count: float
    label_weights: Array
    weight_type: WeightType

    @property
    def covariance(self) -> Array:
        """The inverse of the observed information."""
        self.validate_weight_type()
        return self.inverse_information

    @property
    def robust_covariance(self) -> Array:
        """The sandwich estimate."""
        self.validate_weight_type()
        return self.sandwich

    @property
    def parameter_count(self) -> int:
        return int((~self.aliased).sum()) * len(self.coefficients) + len(self.constant_names)

    @property
    def aic(self) -> float:
        return 2 * self.effective_parameter_count - 2 * self.log_likelihood

    @property
    def bic(self) -> float:
        return math.log(self.observation_count) * self.effective_parameter_count - 2 * self.log_likelihood

    @property
    def coefficients(self) -> Array:
        return self.select_coefficients(self.values)

    @property
    def constants(self) -> Array:
        return self.values[-len(self.constant_names) :]

    @property
    def is_estimable(self) -> Array:
        aliased = np.tile(self.aliased, len(self.coefficients))
        return ~np.pad(aliased, (0, len(self.constant_names))) & ~self.separated

    def validate_weight_type(self) -> None:
        if self.weight_type == "ambiguous":
            raise AmbiguousWeightsError

    def select_coefficients(self, by_parameter: Array) -> Array:
        """Return the entries that belong to coefficients: (n_equations, n_columns)."""
        return by_parameter[: -len(self.constant_names)].reshape(-1, len(self.columns))

    def select_covariance(self, robust: bool) -> Array:
        """Return the sandwich if `robust` or under sampling weights, else the inverse information."""
        return self.robust_covariance if robust or self.weight_type == "sampling" else self.covariance

    def compute_standard_errors(self, robust: bool = False) -> Array:
        """Return each parameter's standard error, or NaN if it has no estimate."""
        variances = self.select_covariance(robust).diagonal()
        return np.where(self.is_estimable, np.sqrt(variances.clip(0)), np.nan)

    def select_columns(self, mask: Array) -> list[str]:
        return [name for name, is_selected in zip(self.columns, mask, strict=True) if is_selected]

    def get_separated_columns(self) -> list[str]:
        return self.select_columns(self.select_coefficients(self.separated).any(axis=0))


def compute_estimates(
    problem: Problem[SmoothLoss],
    solution: Solution,
    layout: ParameterLayout,
    scaling: Scaling,
    observations: Observations,
    columns: list[str],
) -> tuple[Parameters, Estimates]:
    """Return the solution's point with zero weight on aliased columns, and its estimates."""
    point = solution.point
    intercept_basis = problem.intercept_basis
    count = observations.total
    are_frequencies = observations.weight_type != "sampling"
    is_separable = solution.result.status == SolverStatus.SEPARABLE
    sums = problem.blocks.sum(sum_information, problem.loss, point, are_frequencies)
    hessian = symmetrize(assemble_lower_hessian(sums.weight_hessian, sums.intercept_hessian, intercept_basis))
    score_products = symmetrize(
        assemble_lower_hessian(sums.weight_score_products, sums.intercept_score_products, intercept_basis)
    )

    is_independent = np.ones(len(columns), dtype=bool)
    if is_separable or _is_nearly_singular(hessian):
        aliases = find_aliases(problem.blocks)
        is_independent = aliases.is_independent
        intercepts = point.intercepts + problem.basis @ (point.weights @ aliases.constants)
        point = Parameters(point.weights @ aliases.combinations.T, intercepts)
    is_free = np.append(
        np.tile(is_independent, len(point.weights)), np.ones(intercept_basis.shape[1], dtype=bool)
    )
    free_block = np.ix_(is_free, is_free)
    transform = _build_unit_transform(layout, scaling)[:, is_free]

    if is_separable:
        column_covariance = aliases.covariance[np.ix_(is_independent, is_independent)]
        reference = block_diag(*[column_covariance] * len(point.weights), np.eye(intercept_basis.shape[1]))
        root, separated = factor_singular_inverse(hessian[free_block], reference, transform)
    else:
        root = DampedCholesky(hessian[free_block], 0.0, damping=1e-17).compute_inverse_root()
        separated = np.zeros(len(transform), dtype=bool)
    root /= math.sqrt(count)  # The solver's weights sum to 1.
    score_covariance = score_products[free_block] * (count if are_frequencies else count**2)
    sandwich, design_effect_sum = compute_sandwich(root, score_covariance, transform)
    transformed_root = transform @ root
    return point, Estimates(
        columns=columns,
        equations=layout.equations,
        constant_names=layout.constant_names,
        outcomes=layout.outcomes,
        values=transform @ np.append(point.weights.ravel(), point.intercepts @ intercept_basis)[is_free],
        inverse_information=transformed_root @ transformed_root.T,
        sandwich=sandwich,
        aliased=~is_independent,
        separated=separated,
        has_binary_moments=_find_binary_moments(problem.blocks, scaling),
        log_likelihood=-solution.result.objective * count,
        effective_parameter_count=float(is_free.sum()) if are_frequencies else design_effect_sum,
        observation_count=count,
        label_weights=sums.label_weights * count,
        weight_type=observations.weight_type,
    )


def _is_nearly_singular(hessian: Array) -> bool:
    factor, failed = dpotrf(hessian)
    return bool(failed or (factor.diagonal() ** 2 <= 1e-8 * hessian.diagonal()).any())


def _find_binary_moments(blocks: Blocks, scaling: Scaling) -> Array:
    mean_squares, means = blocks.sum(Block.compute_column_moments)
    lower, upper = (np.array([[0], [1]]) - scaling.center) * scaling.factor  # 0 and 1, standardized
    return np.isclose(mean_squares, (lower + upper) * means - lower * upper, rtol=1e-5, atol=0)


def _build_unit_transform(layout: ParameterLayout, scaling: Scaling) -> Array:
    """Return the map from the solver's parameters to the model's, in the units of X."""
    coefficients = np.kron(layout.contrasts, np.diag(scaling.factor))
    centering = np.kron(layout.centering @ layout.contrasts, scaling.factor * scaling.center)
    zeros = np.zeros((len(coefficients), layout.constants.shape[1]))
    return np.block([[coefficients, zeros], [centering, layout.constants]])
