"""The basis in the formats that compiled code reads, and its products with one row or a batch of rows."""

from typing import NamedTuple

import numpy as np

from minrisk.runtime import row_batch, simd
from minrisk.runtime.arrays import Array
from minrisk.runtime.jit import jit_compact, jit_inline, signed, unsigned


class PackedBasis(NamedTuple):
    """A basis of shape (n_outputs, n_projections), in ELLPACK format and as a banded transpose.

    Output k is the sum over j of `values[j, k] * projections[columns[j, k]]`. j has one value for the ordinal
    and identity bases, and two for a piecewise linear one.
    """

    columns: Array
    values: Array
    transposed: Array  # padded with `simd.pad_length`
    bands: Array  # the start and the stop of the nonzero rows of `transposed`, for each vector of outputs


def pack_basis(basis: Array) -> PackedBasis:
    output_count, projection_count = basis.shape
    padded_count = simd.pad_length(output_count)
    transposed = np.zeros((projection_count, padded_count))
    transposed[:, :output_count] = basis.T
    columns = np.zeros((projection_count, output_count), np.uint32)
    values = np.zeros((projection_count, output_count))
    bands = np.zeros((2, padded_count // simd.WIDTH), np.uint64)
    max_nonzeros = _fill_nonzeros(transposed, columns, values, bands)
    return PackedBasis(columns[:max_nonzeros], values[:max_nonzeros], transposed, bands)


@jit_compact
def _fill_nonzeros(transposed: Array, columns: Array, values: Array, bands: Array) -> int:
    """Fill `columns`, `values` and `bands`, and return the maximum number of nonzeros of an output."""
    max_nonzeros = 1
    for k in range(values.shape[1]):
        nonzero_count = 0
        band = k // simd.WIDTH
        for z in range(len(transposed)):
            if transposed[z, k]:
                columns[nonzero_count, k] = z
                values[nonzero_count, k] = transposed[z, k]
                nonzero_count += 1
                if z < bands[0, band] or not bands[1, band]:
                    bands[0, band] = z
                if z >= bands[1, band]:
                    bands[1, band] = z + 1
        max_nonzeros = max(max_nonzeros, nonzero_count)
    return max_nonzeros


@jit_inline
def fill_scores(basis: PackedBasis, projections: Array, row: int, intercepts: Array, out: Array) -> None:
    """Set `out[:n_outputs] = basis @ projections[row] + intercepts`."""
    output_count = basis.values.shape[1]
    stride = basis.transposed.shape[1]
    for k in range(0, output_count, simd.WIDTH):
        scores = simd.load_masked(intercepts, k, output_count - k, 0.0)
        band = unsigned(k) // unsigned(simd.WIDTH)
        for z in range(basis.bands[0, band], basis.bands[1, band]):
            scores = simd.add_product(
                scores, projections[row, z], simd.load(basis.transposed, signed(z) * stride + k)
            )
        simd.store(out, k, scores)


@jit_inline
def fill_batch_scores(
    basis: PackedBasis, projections: Array, intercepts: Array, accumulate: bool, out: Array
) -> None:
    """Set `out` to the scores of a row batch, or with `accumulate` add them. Each row is a column."""
    for k in range(basis.values.shape[1]):
        index = row_batch.SIZE * k
        initial = row_batch.load(out, index) if accumulate else row_batch.broadcast(0.0)
        simd.store(out, index, initial + intercepts[k] + _compute_batch_term(basis, 0, k, projections))
    for j in range(1, len(basis.values)):
        for k in range(basis.values.shape[1]):
            index = row_batch.SIZE * k
            simd.store(out, index, row_batch.load(out, index) + _compute_batch_term(basis, j, k, projections))


@jit_inline
def _compute_batch_term(basis: PackedBasis, j: int, k: int, projections: Array) -> simd.Vector:
    return basis.values[j, k] * row_batch.load(projections, row_batch.SIZE * signed(basis.columns[j, k]))


@jit_inline
def add_output_gradient(
    basis: PackedBasis,
    k: int,
    gradient: float,
    projection_gradient: Array,
    row: int,
    intercept_gradient: Array,
) -> None:
    """Propagate the `gradient` of output k to `projection_gradient[row]` and `intercept_gradient`.

    The dummy output has no effect.
    """
    if k < basis.values.shape[1]:
        intercept_gradient[k] += gradient
        add_basis_row(basis, k, gradient, projection_gradient, row)


@jit_inline
def add_basis_row(basis: PackedBasis, k: int, factor: float, out: Array, row: int) -> None:
    """Add `factor * basis[k]` to `out[row]`."""
    for j in range(len(basis.values)):
        out[row, basis.columns[j, k]] += factor * basis.values[j, k]
