"""The input and the output of a solver.

    outputs = basis @ weights @ x + intercepts
    objective = alpha/2 |weights|^2 + intercept_alpha/2 |intercepts|^2 + sum_i w_i loss(outputs_i, y_i)

`basis` has shape (n_outputs, n_projections) and `weights` (n_projections, n_columns). The intercepts lie in
the span of the orthonormal columns of `intercept_basis`.
"""

from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from minrisk.runtime.arrays import Array
from minrisk.solvers.blocks import Blocks

# 800 MB, of which a solver holds several copies.
MAX_WEIGHTS = 100_000_000


class Parameters(NamedTuple):
    """A point, a direction or a gradient in the space of the weights and intercepts."""

    weights: Array
    intercepts: Array

    def add_scaled(self, step: float, direction: Parameters) -> Parameters:
        """Return `self + step * direction`."""
        return Parameters(
            self.weights + step * direction.weights, self.intercepts + step * direction.intercepts
        )

    def subtract(self, other: Parameters) -> Parameters:
        """Return `self - other`."""
        return Parameters(self.weights - other.weights, self.intercepts - other.intercepts)

    def scale(self, factor: float) -> Parameters:
        """Return `factor * self`, in new arrays."""
        return Parameters(factor * self.weights, factor * self.intercepts)


@dataclass(frozen=True, eq=False)
class Problem[Loss]:
    """The objective that the module's docstring defines."""

    blocks: Blocks
    loss: Loss
    basis: Array
    intercept_basis: Array
    alpha: float
    intercept_alpha: float  # 0 for unpenalized intercepts

    def __post_init__(self) -> None:
        projection_count = self.basis.shape[1]
        column_count = self.blocks.design.n_columns
        if projection_count * column_count > MAX_WEIGHTS:
            raise ValueError(
                f"The model would have {projection_count:,} weight vectors of {column_count:,} columns, and "
                f"the limit is {MAX_WEIGHTS:,} weights in all. Use fewer columns, or a smaller basis, such "
                "as MORD's."
            )

    @cached_property
    def max_basis_row_norm(self) -> float:
        return float(np.linalg.norm(self.basis, axis=1).max())

    @property
    def intercepts_are_untied(self) -> bool:
        """Whether `intercept_basis` spans the whole space."""
        return self.intercept_basis.shape[1] == len(self.basis)

    def make_zero_parameters(self) -> Parameters:
        return Parameters(self.blocks.design.zeros(self.basis.shape[1]), np.zeros(len(self.basis)))

    def inner(self, left: Parameters, right: Parameters) -> float:
        """Return the inner product of two parameter vectors."""
        weight_product = self.blocks.design.inner(left.weights, right.weights)
        return weight_product + float(left.intercepts.dot(right.intercepts))

    def evaluate_penalty(self, point: Parameters) -> float:
        weight_squares = self.blocks.design.inner(point.weights, point.weights)
        intercept_squares = float(point.intercepts.dot(point.intercepts))
        return (self.alpha * weight_squares + self.intercept_alpha * intercept_squares) / 2

    def project_intercepts(self, intercepts: Array) -> Array:
        """Return the projection onto the span of `intercept_basis`, which may be `intercepts` itself."""
        if self.intercepts_are_untied:
            return intercepts
        return self.intercept_basis.dot(intercepts.dot(self.intercept_basis))

    def compute_gradient(self, point: Parameters, loss_gradient: Parameters) -> Parameters:
        """Return the projected gradient of the objective at `point`, given the gradient of the loss."""
        weights = self.alpha * point.weights + loss_gradient.weights
        intercepts = self.intercept_alpha * point.intercepts + loss_gradient.intercepts
        return Parameters(weights, self.project_intercepts(intercepts))


class SolverStatus(StrEnum):
    """The reason for which a solver terminated."""

    OPTIMAL = "optimal"
    APPROXIMATE = "approximate"
    MAX_ITER = "max_iter"
    STALLED = "stalled"
    TIME_LIMIT = "time_limit"
    SEPARABLE = "separable"


@dataclass(frozen=True)
class Result:
    """The termination status and the certificate of a fit, which a fitted model holds as `result_`.

    Attributes
    ----------
    status : {"optimal", "approximate", "max_iter", "stalled", "time_limit", "separable"}
        "optimal" if the problem that the parameters state is solved to within `tol`. "approximate" if that
        is proven only for a low-rank kernel approximation that `rank` did not request. Any other value is
        the reason for which the solver terminated with a `gap` above `tol`.
    objective : float
        The objective of the fitted model.
    gap : float
        The relative duality gap: the optimal objective on `features` is at least `objective * (1 - gap)`.
    certified : bool
        Whether that lower bound is proven. With `alpha=0` it can be an estimate.
    n_iter : int
        The number of Newton iterations, plus other work counted in passes over the rows.
    solver : str
        The solver that finished the fit.
    history : tuple of (float, float)
        The elapsed seconds and the estimated gap after each iteration.
    scope : {"model", "weights"}
        What `objective` and `gap` describe. "model" is the fitted coefficients and intercepts. "weights" is
        the fitted coefficients with the solver's intercepts, which were then replaced by the thresholds
        that minimize the training cost.
    features : {"exact", "approximate"}
        "approximate" if the fit used a low-rank approximation of its kernel.
    exact_gap : float or None
        For approximate features, the proven relative gap on the exact kernel, whose optimal objective is at
        least `objective * (1 - exact_gap)`. None if it was not computed, and for exact features.

    Examples
    --------
    >>> from minrisk import OrdinalLogistic
    >>> result = OrdinalLogistic().fit([[0], [1], [2], [3]], [0, 1, 0, 1]).result_
    >>> result.status, result.certified
    ('optimal', True)
    """

    status: str
    objective: float
    gap: float
    certified: bool
    n_iter: int
    solver: str
    history: tuple[tuple[float, float], ...] = ()
    scope: Literal["model", "weights"] = "model"
    features: Literal["exact", "approximate"] = "exact"
    exact_gap: float | None = None

    def __post_init__(self) -> None:
        # A plain string equals its `SolverStatus`, and is what users print and model files store.
        object.__setattr__(self, "status", SolverStatus(self.status).value)

    def __repr__(self) -> str:
        hidden = ["history"]
        if self.scope == "model":
            hidden.append("scope")
        if self.features == "exact":
            hidden += ["features", "exact_gap"]
        fields = ", ".join(f"{name}={value!r}" for name, value in vars(self).items() if name not in hidden)
        return f"Result({fields})"


@dataclass(frozen=True, eq=False)
class Solution[WarmStart]:
    """The output of a solver. It can initialize a problem that differs only in alpha."""

    point: Parameters
    result: Result
    duals: Array | None = None  # shape (n_rows, n_outputs), if the solver holds them in memory
    warm_start: WarmStart | None = None  # any further state of the solver
    problem: Problem | None = None  # the problem that `result` describes
