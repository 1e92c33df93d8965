"""The equilibrated problem that all hinge solvers take, and the iterate that they exchange."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from minrisk.losses.hinge import Hinge
from minrisk.runtime.arrays import Array
from minrisk.solvers.blocks import Block
from minrisk.solvers.hinge.packed_basis import PackedBasis
from minrisk.solvers.problem import Parameters, Problem

# The margin of a term that is excluded from the loss: far enough from 0 never to be near a kink.
EXCLUDED_MARGIN = -1e6
# The Gram matrix of explicit features is cached up to this many rows, and this many rows per column.
MAX_CACHED_GRAM_ROWS = 2000
MAX_CACHED_GRAM_ROWS_PER_COLUMN = 4


class Iterate(NamedTuple):
    """The initial or final state of a solver. If `duals` is None, the solver derives them from `point`."""

    point: Parameters
    duals: Array | None
    margin_error: float = 1.0  # the approximate distance of the margins from their values at the optimum
    loss_gradient: Parameters | None = None  # the gradient that the duals define, if it is known


class LossDefinition(NamedTuple):
    """The parts of a problem that a block needs to evaluate its loss. They contain no features."""

    loss: Hinge
    row_scales: Array
    basis: Array
    packed_basis: PackedBasis


@dataclass(frozen=True, eq=False)
class HingeProblem(Problem[Hinge]):
    """A problem whose margins and basis are of order 1, with a maximum slope of 1 in each table row."""

    row_scales: Array  # for each row of the loss's tables, a factor on the weight of the rows that use it
    packed_basis: PackedBasis
    decreasing_intercepts: bool  # whether the intercepts are constrained to be nonincreasing

    @property
    def loss_definition(self) -> LossDefinition:
        return LossDefinition(self.loss, self.row_scales, self.basis, self.packed_basis)

    @property
    def parameter_count(self) -> int:
        return self.basis.shape[1] * self.blocks.design.n_columns + len(self.basis)

    @property
    def intercept_projector(self) -> Array:
        """The orthogonal projector onto the span of `intercept_basis`."""
        if self.intercepts_are_untied:
            return np.eye(len(self.basis))
        return self.intercept_basis.dot(self.intercept_basis.T)

    @cached_property
    def column_squares(self) -> Array:
        """The mean square of each column, or 1 for a column of zeros."""
        squares = self.blocks.sum(Block.get_column_squares)
        return np.where(squares > 0, squares, 1)

    @property
    def can_interpolate(self) -> bool:
        """Whether there are enough columns to separate the rows under most labelings."""
        return 2 * self.blocks.design.n_columns >= self.blocks.n_rows

    @property
    def caches_gram_matrix(self) -> bool:
        """Whether the rows are so few and so long that their inner products are computed only once."""
        design = self.blocks.design
        max_rows = min(MAX_CACHED_GRAM_ROWS, MAX_CACHED_GRAM_ROWS_PER_COLUMN * design.n_columns)
        return design.explicit and design.n_rows <= max_rows

    def compute_row_products(self, rows: Array) -> Array:
        """Return a new matrix of the inner products of `rows`, which may contain duplicates."""
        if self.caches_gram_matrix:
            return self._gram_matrix[rows].take(rows, axis=1)
        distinct, inverse = np.unique(rows, return_inverse=True)
        return self.blocks.design.compute_row_products(distinct)[inverse].take(inverse, axis=1)

    @cached_property
    def _gram_matrix(self) -> Array:
        return self.blocks.design.compute_row_products(np.arange(self.blocks.n_rows))
