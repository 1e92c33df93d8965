"""Bases: matrices of shape (n_levels, n_projections) that map a row's projections to its scores."""

from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Integral

import numpy as np

from minrisk.runtime.arrays import FloatArray, IndexArray, Label, MatrixLike
from minrisk.runtime.messages import format_values
from minrisk.targets.levels import Levels
from minrisk.targets.per_level import align_to_levels

__all__ = ["Piecewise", "piecewise", "sum_to_zero"]

type BasisLike = str | Piecewise | MatrixLike


@dataclass(frozen=True)
class Piecewise:
    """The basis that `piecewise` returns. Its matrix is built when the levels are known.

    Parameters
    ----------
    cuts : int or list of labels
        The number of cuts, or the levels at which they lie.

    Examples
    --------
    >>> from minrisk import bases
    >>> bases.piecewise(3)
    Piecewise(cuts=3)
    """

    cuts: int | Iterable[Label]

    def get_cut_ranks(self, levels: Levels) -> IndexArray:
        """Return the ranks of the cuts in increasing order.

        :meta private:
        """
        max_rank = len(levels) - 1
        if isinstance(self.cuts, Integral) and int(self.cuts) >= 2:
            segment_count = min(int(self.cuts) - 1, max_rank)
            # max_rank * index / segment_count, with halves rounded down, in exact integer arithmetic.
            numerators = 2 * max_rank * np.arange(segment_count + 1) + segment_count - 1
            return numerators // (2 * segment_count)
        if isinstance(self.cuts, str) or not isinstance(self.cuts, Iterable):
            raise ValueError(f"cuts must be a count of at least 2 or a list of levels, not {self.cuts!r}.")
        ranks = np.unique(levels.get_ranks(self.cuts, "cuts"))
        if len(ranks) < 2 or ranks[0] != 0 or ranks[-1] != max_rank:
            raise ValueError(
                "cuts must include the lowest and the highest level, "
                f"{format_values(levels.order[[0, max_rank]])}, but is {format_values(self.cuts)}."
            )
        return ranks

    def build_matrix(self, levels: Levels) -> FloatArray:
        """Return the linear interpolation weights, of shape (n_levels, n_cuts).

        :meta private:
        """
        cut_positions = levels.positions[self.get_cut_ranks(levels)]
        cut_indices = np.arange(len(cut_positions), dtype=np.float64)
        fractional_indices = np.interp(levels.positions, cut_positions, cut_indices)
        return np.maximum(1 - np.abs(fractional_indices[:, None] - cut_indices), 0)


def piecewise(cuts: int | Iterable[Label] = 4) -> Piecewise:
    """Return a basis with a weight vector at each cut, interpolated linearly by position between cuts.

    Parameters
    ----------
    cuts : int or list of labels, default=4
        The levels at which the cuts lie, including the lowest and the highest, or a number of cuts. A number
        is limited to the number of levels, and is spread evenly by rank with halves rounded down: 3 cuts in
        the levels 1 to 10 are 1, 5 and 10.

    Returns
    -------
    Piecewise
        The `basis` of a `BasisClassifier`.

    Examples
    --------
    >>> from minrisk import BasisClassifier, bases
    >>> model = BasisClassifier(bases.piecewise(2)).fit([[0], [1], [2]], [1, 2, 3])
    >>> model.basis_.tolist()
    [[1.0, 0.0], [0.5, 0.5], [0.0, 1.0]]
    """
    return Piecewise(cuts)


def sum_to_zero(n_levels: int) -> FloatArray:
    """Return an orthonormal basis of the score vectors that sum to zero: normalized Helmert contrasts.

    Parameters
    ----------
    n_levels : int
        The length of a score vector.

    Returns
    -------
    ndarray of shape (n_levels, n_levels - 1)
        A basis vector in each column.

    Examples
    --------
    >>> from minrisk import bases
    >>> bases.sum_to_zero(3).round(2).tolist()
    [[0.71, 0.41], [-0.71, 0.41], [0.0, -0.82]]
    """
    ranks = np.arange(1, n_levels)
    contrasts = np.triu(np.ones((n_levels, n_levels - 1)))
    contrasts[ranks, ranks - 1] = -ranks
    return contrasts / np.sqrt(ranks * (ranks + 1))


def is_ordered(basis: BasisLike) -> bool:
    """Return whether `basis` depends on the order of the levels."""
    return isinstance(basis, Piecewise) or (isinstance(basis, str) and basis == "ordinal")


def build_basis_matrix(basis: BasisLike, levels: Levels) -> FloatArray:
    """Return any form of `basis` as a matrix with a row for each level, in rank order."""
    if isinstance(basis, Piecewise):
        return basis.build_matrix(levels)
    if not isinstance(basis, str):
        return align_to_levels(basis, levels, "basis", rows=True)
    if basis == "ordinal":
        return levels.positions[:, None]
    if basis == "identity":
        return np.eye(len(levels))[:, levels.class_ranks]  # The weight vectors then follow `classes_`.
    raise ValueError(
        f'Unknown basis {basis!r}: use "ordinal", "identity", bases.piecewise(cuts) or a matrix.'
    )
