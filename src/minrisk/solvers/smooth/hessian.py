"""Accumulation of the rows' second derivatives into a Hessian."""

import numpy as np

from minrisk.linalg.design import DesignMatrix, RowStore
from minrisk.losses.smooth import Curvature
from minrisk.runtime.arrays import Array
from minrisk.runtime.jit import as_read_only, jit_inline, jit_without_refcount

# Dense rows are transposed into a buffer this many at a time.
_PANEL_ROWS = 256


def symmetrize(lower: Array) -> Array:
    """Return the symmetric matrices with the lower triangles `lower`, of shape (..., n, n)."""
    return np.where(np.tri(lower.shape[-1], dtype=bool), lower, lower.swapaxes(-1, -2))


class GramAccumulator:
    """Accumulates `X.T @ diag(factors[p]) @ X` for each p in `range(matrix_count)`."""

    def __init__(self, matrix_count: int, column_count: int) -> None:
        self._column_count = column_count
        padded_count = -(-column_count // 4) * 4
        self._lower = np.zeros((matrix_count, padded_count, padded_count))
        self._panel = np.zeros((padded_count, _PANEL_ROWS + 8))  # The padding prevents cache aliasing.

    def add(self, store: RowStore, factors: Array) -> None:
        from minrisk.solvers.smooth.hessian_rows import add_sparse_grams

        factors = np.require(factors, np.float64, ["C", "W"])
        if isinstance(store, np.ndarray):
            _add_dense_grams(store, factors, self._panel, self._lower)
        else:
            add_sparse_grams(store, factors, self._lower)

    def assemble_matrices(self) -> Array:
        return symmetrize(self._lower[:, : self._column_count, : self._column_count])


class HessianAccumulator:
    """Accumulates the second derivatives by two weights, and by an intercept and a weight."""

    def __init__(self, basis: Array, design: DesignMatrix) -> None:
        output_count, self._projection_count = basis.shape
        self._column_count = design.n_columns
        self._pairs = np.nonzero(np.tri(self._projection_count))
        self._grams = GramAccumulator(len(self._pairs[0]), self._column_count)
        self._mixed = np.zeros((output_count, self._projection_count * self._column_count))

    def add(
        self, design: DesignMatrix, rows: slice, curvature: Curvature, output_indices: Array | None
    ) -> None:
        """Add the `rows` of `design`. The other arguments come from the `LossTerms` of those rows."""
        from minrisk.solvers.smooth.hessian_rows import add_mixed_terms

        factors = curvature.projections[self._pairs]
        for store, part in design.slice(rows.start, rows.stop).iterate_chunks():
            self._grams.add(store, factors[:, part])
            mixed = np.ascontiguousarray(curvature.mixed[:, :, part])
            if output_indices is None and isinstance(store, np.ndarray):
                products = np.dot(mixed.reshape(-1, len(store)), store)
                products = products.reshape(self._projection_count, len(self._mixed), -1)
                self._mixed += products.swapaxes(0, 1).reshape(self._mixed.shape)
            else:
                outputs = (
                    np.indices(mixed.shape[1:])[0] if output_indices is None else output_indices[:, part]
                )
                add_mixed_terms(store, mixed, np.ascontiguousarray(outputs), self._mixed)

    def assemble_matrix(self) -> Array:
        """Return an array of shape (n_weights + n_outputs, n_weights), with the weights in row-major order.

        It holds the lower triangle of the Hessian by the weights, followed by one row per intercept.
        """
        size = self._mixed.shape[1]
        matrix = np.zeros((size + len(self._mixed), size))
        blocks = matrix[:size].reshape((self._projection_count, self._column_count) * 2)
        blocks[self._pairs[0], :, self._pairs[1], :] = self._grams.assemble_matrices()
        matrix[size:] = self._mixed
        return matrix


class ClassHessianAccumulator:
    """Accumulates, for each class, the lower triangle of the Hessian by its weights and its intercept."""

    def __init__(self, class_count: int, column_count: int) -> None:
        self._grams = GramAccumulator(class_count, column_count)
        self._matrices = np.zeros((class_count, column_count + 1, column_count + 1))

    def add(self, rows: Array, curvatures: Array) -> None:
        """Add dense `rows`, with `curvatures` of shape (n_classes, n_rows)."""
        self._grams.add(as_read_only(rows), curvatures)
        self._matrices[:, -1, :-1] += curvatures @ rows
        self._matrices[:, -1, -1] += curvatures.sum(axis=1)

    def assemble_matrices(self) -> Array:
        self._matrices[:, :-1, :-1] = self._grams.assemble_matrices()
        return self._matrices


@jit_without_refcount
def _add_dense_grams(store: Array, factors: Array, panel: Array, lower: Array) -> None:
    """Add lower triangles. Fusing the weighting makes this several times faster than BLAS on few columns."""
    for start in range(0, len(store), _PANEL_ROWS):
        row_count = min(_PANEL_ROWS, len(store) - start)
        for row in range(row_count):
            for column in range(store.shape[1]):
                panel[column, row] = store[start + row, column]
        for pair in range(len(factors)):
            for top in range(0, len(panel), 4):
                for left in range(0, top + 4, 4):
                    _add_register_block(
                        panel, factors[pair, start : start + row_count], top, left, lower[pair]
                    )


@jit_inline
def _add_register_block(panel: Array, factors: Array, top: int, left: int, out: Array) -> None:
    """Add one 4 x 4 block, whose 16 sums stay in registers."""
    a0 = a1 = a2 = a3 = b0 = b1 = b2 = b3 = c0 = c1 = c2 = c3 = d0 = d1 = d2 = d3 = 0.0
    for row in range(len(factors)):
        x0, x1, x2, x3 = panel[left, row], panel[left + 1, row], panel[left + 2, row], panel[left + 3, row]
        a, b = factors[row] * panel[top, row], factors[row] * panel[top + 1, row]
        c, d = factors[row] * panel[top + 2, row], factors[row] * panel[top + 3, row]
        a0, a1, a2, a3 = a0 + a * x0, a1 + a * x1, a2 + a * x2, a3 + a * x3
        b0, b1, b2, b3 = b0 + b * x0, b1 + b * x1, b2 + b * x2, b3 + b * x3
        c0, c1, c2, c3 = c0 + c * x0, c1 + c * x1, c2 + c * x2, c3 + c * x3
        d0, d1, d2, d3 = d0 + d * x0, d1 + d * x1, d2 + d * x2, d3 + d * x3
    for i, sums in enumerate(((a0, a1, a2, a3), (b0, b1, b2, b3), (c0, c1, c2, c3), (d0, d1, d2, d3))):
        for j in range(4):
            out[top + i, left + j] += sums[j]
