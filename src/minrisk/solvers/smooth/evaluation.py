"""Stateless passes over one block of rows. Each returns sums of the size of the model."""

from collections.abc import Iterator
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from minrisk.linalg.design import DenseDesignMatrix, DesignMatrix
from minrisk.losses.smooth import SmoothLoss
from minrisk.losses.softmax import Softmax
from minrisk.runtime.arrays import Array
from minrisk.solvers.blocks import Block
from minrisk.solvers.problem import Parameters
from minrisk.solvers.smooth.hessian import ClassHessianAccumulator, GramAccumulator, HessianAccumulator

# Entries in one temporary array of the loss: few enough for all of them to stay in the CPU cache.
TILE_ENTRIES = 2**15
MIN_TILE_ROWS = 256


class Derivatives(IntEnum):
    """The derivatives that a pass evaluates. Each member includes the previous ones."""

    GRADIENT = 0
    INTERCEPT_HESSIAN = 1
    HESSIAN = 2


class LossSums(NamedTuple):
    """The weighted loss and its derivatives. A Hessian that was not requested is an empty array."""

    value: float
    gradient: Parameters
    projection_squares: float  # an upper bound on the weighted sum of the squared projections
    intercept_hessian: Array
    weight_hessian: Array  # see `HessianAccumulator.assemble_matrix`


def sum_weights_by_code(block: Block, code_count: int) -> Array:
    return np.bincount(block.codes, block.weights, code_count)


def sum_columns(block: Block) -> Array:
    """Return `weights @ X`, with shape (1, n_columns)."""
    return block.design.rmatmat(block.weights[:, None])


def sum_column_products(block: Block) -> Array:
    """Return `X.T @ diag(weights) @ X`."""
    accumulator = GramAccumulator(1, block.design.n_columns)
    for store, part in block.design.iterate_chunks():
        accumulator.add(store, block.weights[None, part])
    return accumulator.assemble_matrices()[0]


def evaluate_block(block: Block, loss: SmoothLoss, point: Parameters, derivatives: Derivatives) -> LossSums:
    """Return the loss and its `derivatives` at `point`, reading each row once."""
    output_count = len(point.intercepts)
    has_intercept_hessian = derivatives >= Derivatives.INTERCEPT_HESSIAN
    value = projection_squares = 0.0
    weight_gradient: Array | None = None
    intercept_gradient = np.zeros(output_count)
    intercept_hessian = np.zeros((output_count, output_count) if has_intercept_hessian else 0)
    hessian = HessianAccumulator(loss.basis, block.design) if derivatives == Derivatives.HESSIAN else None
    # A trial step can overflow. The line search then rejects its non-finite loss.
    with np.errstate(over="ignore", invalid="ignore"):
        for design, codes, weights in iterate_block_chunks(block):
            projections = design.matmat(point.weights)
            projection_squares += float(weights.max() * np.vdot(projections, projections))
            projection_gradient = np.empty(projections.shape)
            for tile in split_tiles(loss.outputs_per_row, len(codes)):
                terms = loss.evaluate(projections[tile].T, point.intercepts, codes[tile], weights[tile])
                value += terms.value
                projection_gradient[tile] = terms.projection_gradient.T
                intercept_gradient += terms.intercept_gradient
                if has_intercept_hessian:
                    intercept_hessian += terms.compute_intercept_hessian()
                if hessian:
                    hessian.add(design, tile, terms.compute_curvature(), terms.output_indices)
            chunk_gradient = design.rmatmat(projection_gradient)
            weight_gradient = chunk_gradient if weight_gradient is None else weight_gradient + chunk_gradient
    if weight_gradient is None:
        weight_gradient = np.zeros_like(point.weights)
    gradient = Parameters(weight_gradient, intercept_gradient)
    weight_hessian = hessian.assemble_matrix() if hessian else np.zeros(0)
    return LossSums(value, gradient, projection_squares, intercept_hessian, weight_hessian)


def compute_class_hessians(block: Block, loss: Softmax, point: Parameters) -> Array:
    """Return the diagonal blocks of the Hessian, one per class. The design must be dense."""
    assert isinstance(block.design, DenseDesignMatrix)
    accumulator = ClassHessianAccumulator(len(loss.basis), block.design.n_columns)
    for store, part in block.design.iterate_chunks():
        for tile in split_tiles(len(loss.basis), len(store)):
            curvatures = loss.compute_hessian_diagonal(point.weights @ store[tile].T, point.intercepts)
            accumulator.add(store[tile], curvatures * block.weights[part][tile])
    return accumulator.assemble_matrices()


def compute_max_output_change(block: Block, loss: SmoothLoss, step: Parameters) -> float:
    """Return the largest absolute change that `step` makes to an output of a row with positive weight."""
    max_change = 0.0
    for design, codes, weights in iterate_block_chunks(block):
        projections = design.matmat(step.weights)
        for tile in split_tiles(loss.outputs_per_row, len(codes)):
            changes = np.abs(loss.compute_outputs(projections[tile].T, step.intercepts, codes[tile]))
            max_change = max(max_change, float((changes * (weights[tile] > 0)).max()))
    return max_change


def iterate_block_chunks(block: Block) -> Iterator[tuple[DesignMatrix, Array, Array]]:
    """Yield `(design, codes, weights)`. Dense rows are standardized once, in chunks that fit the cache."""
    if isinstance(block.design, DenseDesignMatrix):
        for store, part in block.design.iterate_chunks():
            yield DenseDesignMatrix(store), block.codes[part], block.weights[part]
    elif block.design.n_rows:
        yield block.design, block.codes, block.weights


def split_tiles(entries_per_row: int, row_count: int) -> Iterator[slice]:
    """Return slices that cover `range(row_count)`, each of about TILE_ENTRIES entries."""
    size = max(TILE_ENTRIES // entries_per_row, MIN_TILE_ROWS)
    return (slice(start, min(start + size, row_count)) for start in range(0, row_count, size))
