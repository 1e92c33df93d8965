"""The preconditioner for an exact kernel."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy.linalg import solve_triangular

from minrisk.linalg.design import DenseDesignMatrix
from minrisk.losses.smooth import LossTerms, SmoothLoss
from minrisk.losses.softmax import Softmax
from minrisk.runtime.arrays import Array
from minrisk.solvers.blocks import Block, Blocks
from minrisk.solvers.problem import Parameters, Problem
from minrisk.solvers.smooth.evaluation import split_tiles
from minrisk.solvers.smooth.hessian import ClassHessianAccumulator, HessianAccumulator
from minrisk.solvers.smooth.initialization import factorize_row_products
from minrisk.solvers.smooth.preconditioners import (
    BlockDiagonalPreconditioner,
    ExactPreconditioner,
    Preconditioner,
    supports_block_diagonal,
)

MAX_LANDMARKS = 200
MAX_SUBSPACE_WEIGHTS = 2000
# The assumed effective rank of the Hessian outside the subspace, relative to the number of landmarks.
RESIDUAL_RANK_RATIO = 0.25


class LandmarkPreconditioner:
    """The inverse Hessian in the span of a few landmark rows, and a multiple of the identity outside it.

    Landmarks are drawn in proportion to their curvature, so their span approximates the top eigenvectors.
    """

    def __init__(self, problem: Problem[SmoothLoss], point: Parameters, seed: int) -> None:
        block = problem.blocks.merged
        assert block is not None
        self._design = block.design
        projections = block.design.matmat(point.weights).T
        landmark_count = max(min(MAX_LANDMARKS, MAX_SUBSPACE_WEIGHTS // len(projections)), 1)
        class_curvatures = None
        if isinstance(problem.loss, Softmax) and supports_block_diagonal(problem):
            diagonal = problem.loss.compute_hessian_diagonal(projections, point.intercepts)
            class_curvatures = diagonal * block.weights
            curvatures = class_curvatures.sum(axis=0)
        else:
            tiles = _evaluate_tiles(problem.loss, block, projections, point.intercepts)
            traces = [np.trace(terms.compute_curvature().projections) for _, terms in tiles]
            curvatures = np.concatenate(traces).clip(0)

        features = self._select_landmarks(curvatures, landmark_count, seed)
        reduced = replace(
            problem, blocks=Blocks.split(DenseDesignMatrix(features), block.codes, block.weights)
        )
        self._subspace_preconditioner: Preconditioner
        if class_curvatures is None:
            tiles = _evaluate_tiles(problem.loss, block, projections, point.intercepts)
            self._subspace_preconditioner = _make_exact_preconditioner(reduced, tiles)
        else:
            accumulator = ClassHessianAccumulator(len(class_curvatures), features.shape[1])
            accumulator.add(features, class_curvatures)
            class_hessians = accumulator.assemble_matrices()
            self._subspace_preconditioner = BlockDiagonalPreconditioner(reduced, class_hessians)

        residual_trace = float(curvatures @ (block.row_squares - np.square(features).sum(axis=1)).clip(0))
        residual_rank = len(projections) * landmark_count * RESIDUAL_RANK_RATIO
        self._residual_curvature = problem.alpha + residual_trace / residual_rank

    def solve(self, gradient: Parameters) -> Parameters:
        coordinates = (self._whitening @ self._design.matmat(gradient.weights, self._landmarks)).T
        step = self._subspace_preconditioner.solve(Parameters(coordinates, gradient.intercepts))
        coefficients = (step.weights - coordinates / self._residual_curvature) @ self._whitening
        correction = self._design.rmatmat(coefficients.T, self._landmarks)
        return Parameters(gradient.weights / self._residual_curvature + correction, step.intercepts)

    def _select_landmarks(self, curvatures: Array, max_count: int, seed: int) -> Array:
        """Draw the landmarks, and return each row's coordinates in an orthonormal basis of their span."""
        keys = np.random.default_rng(seed).exponential(size=len(curvatures)) / (curvatures + 1e-300)
        rows, factor = factorize_row_products(self._design, np.argsort(keys)[:max_count], tolerance=1e-6)
        rank = factor.shape[1]
        self._landmarks = rows[:rank]
        self._whitening = solve_triangular(factor[:rank], np.eye(rank), lower=True)
        return self._design.matmat(self._design.rmatmat(np.eye(rank), self._landmarks)) @ self._whitening.T


def _evaluate_tiles(
    loss: SmoothLoss, block: Block, projections: Array, intercepts: Array
) -> Iterator[tuple[slice, LossTerms]]:
    for tile in split_tiles(loss.outputs_per_row, len(block.codes)):
        yield tile, loss.evaluate(projections[:, tile], intercepts, block.codes[tile], block.weights[tile])


def _make_exact_preconditioner(
    problem: Problem[SmoothLoss], tiles: Iterator[tuple[slice, LossTerms]]
) -> ExactPreconditioner:
    accumulator = HessianAccumulator(problem.basis, problem.blocks.design)
    intercept_hessian = np.zeros((len(problem.basis),) * 2)
    for tile, terms in tiles:
        accumulator.add(problem.blocks.design, tile, terms.compute_curvature(), terms.output_indices)
        intercept_hessian += terms.compute_intercept_hessian()
    return ExactPreconditioner(problem, accumulator.assemble_matrix(), intercept_hessian)
