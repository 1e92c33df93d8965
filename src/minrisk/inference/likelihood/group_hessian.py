"""The Hessian of the joint log density by the standardized random intercepts: I + S Z' W Z S.

Z holds the rows' group indicators, W their curvatures and S the standard deviations. The block of the
grouping with the most groups, the primary one, is diagonal and is eliminated first. The Schur complement on
the other groups is block diagonal, with one dense block for each connected component of the groups. Nested
groupings therefore cost linear time, and crossed ones the cube of the number of their secondary groups.
"""

from functools import reduce
from typing import NamedTuple

import numpy as np
import scipy.linalg
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components

from minrisk.runtime.arrays import Array
from minrisk.runtime.jit import jit_without_refcount, unsigned

# The Schur complement may have as many entries as one block of this size: 288 MB, held a few times.
MAX_CROSSED_GROUPS = 6000


class _BlockBatch(NamedTuple):
    """The components of one size."""

    members: Array  # (n_components, size) secondary indices
    entries: slice  # of the flat Schur complement

    def view(self, flat: Array) -> Array:
        return flat[self.entries].reshape(*self.members.shape, -1)


class GroupStructure:
    """The sparsity pattern. All groups share one index, in which the groupings follow each other."""

    def __init__(self, groups: list[Array]) -> None:
        self.group_counts = np.array([codes.max() + 1 for codes in groups])
        starts = self.group_counts.cumsum() - self.group_counts
        self.indices = np.array(groups) + starts[:, None]  # (n_groupings, n_samples)
        self.size = int(self.group_counts.sum())
        self.primary = int(self.group_counts.argmax())
        self.secondary = np.delete(np.arange(len(groups)), self.primary)
        self.is_primary = np.arange(len(groups)).repeat(self.group_counts) == self.primary
        self.primary_codes = groups[self.primary]
        secondary_codes = ((~self.is_primary).cumsum() - 1)[self.indices[self.secondary]]
        primary_count = int(self.group_counts[self.primary])
        secondary_count = self.size - primary_count

        # An edge joins a primary and a secondary group that share a row.
        keys = self.primary_codes.astype(np.int64) * secondary_count + secondary_codes
        edge_keys, edge_indices = np.unique(keys, return_inverse=True)
        self.row_edges = edge_indices.reshape(keys.shape)
        endpoints = np.divmod(edge_keys, max(secondary_count, 1))
        self.edges = sp.csr_array(
            (np.ones(len(edge_keys)), endpoints), shape=(primary_count, secondary_count)
        )
        self._lay_out_blocks()
        self.row_entries = self.row_starts[secondary_codes][:, None] + self.block_columns[secondary_codes]

    def sum_by_group(self, values: Array) -> Array:
        """Return Z' values."""
        return reduce(np.add, (np.bincount(indices, values, self.size) for indices in self.indices))

    def _lay_out_blocks(self) -> None:
        """Place the Schur complement's entry (j, k) at `row_starts[j] + block_columns[k]` of a flat array."""
        primary_count, secondary_count = self.edges.shape
        self.row_starts, self.block_columns = np.zeros((2, secondary_count), dtype=np.int64)
        self.batches: list[_BlockBatch] = []
        self.entry_count = 0
        if not secondary_count:
            return
        graph = sp.block_array([[None, self.edges], [self.edges.T, None]])
        components = connected_components(graph, directed=False)[1][primary_count:]
        sizes = np.bincount(components)[components]
        if sizes.sum() > MAX_CROSSED_GROUPS**2:
            raise ValueError(
                f"The random intercepts cross {sizes.max():,} groups outside the largest grouping, and the "
                f"limit is {MAX_CROSSED_GROUPS:,}."
            )
        order = np.argsort(components, kind="stable")
        for size in np.unique(sizes).tolist():
            members = order[sizes[order] == size].reshape(-1, size)
            self.row_starts[members.ravel()] = self.entry_count + size * np.arange(members.size)
            self.block_columns[members] = np.arange(size)
            self.batches.append(
                _BlockBatch(members, slice(self.entry_count, self.entry_count + members.size * size))
            )
            self.entry_count += members.size * size


class GroupHessian:
    """The factorized Hessian. The constructor raises `LinAlgError` if it is not positive definite."""

    def __init__(self, structure: GroupStructure, deviations: Array, curvatures: Array) -> None:
        self._structure = structure
        self._deviations = deviations
        primary = deviations[structure.primary]
        secondary = deviations[structure.secondary, None]
        self.diagonal = 1 + primary**2 * np.bincount(structure.primary_codes, curvatures)
        if not self.diagonal.min() > 0:
            raise np.linalg.LinAlgError("A group's curvature is not positive.")
        self.log_determinant = float(np.log(self.diagonal).sum())
        if not structure.batches:
            return

        edges = structure.edges
        coupling = np.bincount(structure.row_edges.ravel(), (primary * secondary * curvatures).ravel())
        multipliers = coupling / self.diagonal.repeat(np.diff(edges.indptr))
        self._multipliers = sp.csr_array((multipliers, edges.indices, edges.indptr), shape=edges.shape)
        products = (secondary * secondary.T)[:, :, None] * curvatures
        schur = np.bincount(structure.row_entries.ravel(), products.ravel(), structure.entry_count)
        schur[structure.row_starts + structure.block_columns] += 1
        _subtract_outer_products(*self._get_pattern(), multipliers, coupling, schur)
        for batch in structure.batches:
            blocks = batch.view(schur)
            self.log_determinant += 2 * float(np.log(np.linalg.cholesky(blocks).diagonal(0, 1, 2)).sum())
            blocks[:] = scipy.linalg.inv(blocks, assume_a="pos", check_finite=False)
        self._schur_inverse = schur

    def solve(self, right_side: Array) -> Array:
        """Return the inverse Hessian times a vector or a matrix."""
        structure = self._structure
        columns = right_side.reshape(structure.size, -1)
        if not structure.batches:
            return (columns / self.diagonal[:, None]).reshape(right_side.shape)
        primary = columns[structure.is_primary]
        secondary = columns[~structure.is_primary] - self._multipliers.T @ primary
        for batch in structure.batches:
            secondary[batch.members] = batch.view(self._schur_inverse) @ secondary[batch.members]
        solution = np.empty(columns.shape)
        solution[structure.is_primary] = primary / self.diagonal[:, None] - self._multipliers @ secondary
        solution[~structure.is_primary] = secondary
        return solution.reshape(right_side.shape)

    def compute_selected_inverse(self) -> tuple[Array, Array]:
        """Return the inverse's diagonal, and (inverse @ S Z') at each row's groups: (n_groupings, n_samples).

        Both need the inverse only where the Hessian itself has an entry.
        """
        structure = self._structure
        primary = self._deviations[structure.primary]
        primary_variances = 1 / self.diagonal
        if not structure.batches:
            return primary_variances, primary * primary_variances[structure.primary_codes][None]
        edge_entries = np.empty(structure.edges.nnz)
        _invert_edges(*self._get_pattern(), self._multipliers.data, self._schur_inverse, edge_entries)
        primary_variances -= np.add.reduceat(
            self._multipliers.data * edge_entries, structure.edges.indptr[:-1]
        )
        variances = np.empty(structure.size)
        variances[structure.is_primary] = primary_variances
        variances[~structure.is_primary] = self._schur_inverse[structure.row_starts + structure.block_columns]

        secondary = self._deviations[structure.secondary]
        row_edges = edge_entries[structure.row_edges]
        products = np.empty(structure.indices.shape)
        products[structure.primary] = (
            primary * primary_variances[structure.primary_codes] + secondary @ row_edges
        )
        products[structure.secondary] = (
            primary * row_edges + secondary @ self._schur_inverse[structure.row_entries]
        )
        return variances, products

    def _get_pattern(self) -> tuple[Array, Array, Array]:
        edges = self._structure.edges
        starts, columns = self._structure.row_starts, self._structure.block_columns
        return edges.indptr.astype(np.int64), starts[edges.indices], columns[edges.indices]


@jit_without_refcount
def _subtract_outer_products(
    pointers: Array, starts: Array, columns: Array, left: Array, right: Array, schur: Array
) -> None:
    for group in range(len(pointers) - 1):
        for edge in range(pointers[group], pointers[group + 1]):
            for other in range(unsigned(pointers[group]), unsigned(pointers[group + 1])):
                schur[unsigned(starts[edge] + columns[other])] -= left[edge] * right[other]


@jit_without_refcount
def _invert_edges(
    pointers: Array, starts: Array, columns: Array, multipliers: Array, schur_inverse: Array, out: Array
) -> None:
    """Write -(multipliers @ schur_inverse) at the edges, which is the inverse Hessian there."""
    for group in range(len(pointers) - 1):
        for edge in range(pointers[group], pointers[group + 1]):
            total = 0.0
            for other in range(unsigned(pointers[group]), unsigned(pointers[group + 1])):
                total += multipliers[other] * schur_inverse[unsigned(starts[edge] + columns[other])]
            out[edge] = -total
