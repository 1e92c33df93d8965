"""Smaller problems whose solutions initialize a large one."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.linalg import solve_triangular
from scipy.linalg.lapack import dpstrf

from minrisk.linalg.design import DenseDesignMatrix, DesignMatrix
from minrisk.losses.smooth import SmoothLoss
from minrisk.runtime.arrays import Array
from minrisk.solvers.blocks import Blocks
from minrisk.solvers.problem import Parameters, Problem, Solution
from minrisk.solvers.settings import SolverSettings
from minrisk.solvers.smooth.evaluation import sum_weights_by_code

SAMPLE_ROWS_PER_PARAMETER = 40
MIN_SAMPLE_ROWS = 4000
# Up to this many rows, their Gram matrix costs less than the iterations that it saves.
MAX_ROW_SPACE_ROWS = 500

type Solver = Callable[[Problem[SmoothLoss], SolverSettings], Solution[object]]


def solve_on_sample(
    problem: Problem[SmoothLoss], settings: SolverSettings, solve: Solver
) -> Parameters | None:
    """Return an approximate solution from a sample of the rows, or None if there are too few to sample."""
    blocks = problem.blocks
    output_count, projection_count = problem.basis.shape
    parameter_count = projection_count * blocks.design.n_columns + output_count
    sample_size = max(SAMPLE_ROWS_PER_PARAMETER * parameter_count, MIN_SAMPLE_ROWS, blocks.n_rows // 200)
    # With one projection the iterations are cheap, so sampling is worthwhile only for more rows.
    min_row_count = (10 if projection_count > 1 else 25) * sample_size
    if blocks.n_rows < min_row_count or not blocks.design.explicit:
        return None
    sample = blocks.sample(sample_size, settings.context.seed)
    if not sample.sum(sum_weights_by_code, problem.loss.code_count).all():
        return None  # A sample that lacks a label may have no minimum.
    reduced = replace(problem, blocks=sample, alpha=max(problem.alpha, 1 / sample_size))
    return solve(reduced, settings.without_progress()._replace(tol=1e-2, max_iter=50)).point


def solve_in_row_space(
    problem: Problem[SmoothLoss], settings: SolverSettings, solve: Solver
) -> Solution[None] | None:
    """Solve in the span of the rows, which contains the optimum. Return None unless X is short and wide."""
    block = problem.blocks.merged
    row_count = problem.blocks.n_rows
    if block is None or not (problem.alpha and block.design.explicit):
        return None
    if row_count > MAX_ROW_SPACE_ROWS or block.design.n_entries < 4 * row_count**2:
        return None
    rows, factor = factorize_row_products(block.design, np.arange(row_count))
    rank = factor.shape[1]
    if not rank:
        return None
    blocks = Blocks.split(DenseDesignMatrix(factor[rows.argsort()]), block.codes, block.weights)
    reduced = solve(
        replace(problem, blocks=blocks), settings.without_progress()._replace(tol=settings.tol / 2)
    )
    coefficients = np.zeros((row_count, len(reduced.point.weights)))
    coefficients[rows[:rank]] = solve_triangular(factor[:rank].T, reduced.point.weights.T)
    return Solution(reduced.point._replace(weights=block.design.rmatmat(coefficients)), reduced.result)


def factorize_row_products(design: DesignMatrix, rows: Array, tolerance: float = 0.0) -> tuple[Array, Array]:
    """Return `rows` in pivot order, and the pivoted Cholesky factor of their Gram matrix.

    The factor has shape (len(rows), rank). Pivots below `tolerance` times the largest one are dropped.
    """
    products = design.compute_row_products(rows)
    min_pivot = tolerance * products.diagonal().max() or -1  # A negative value selects LAPACK's default.
    factor, pivots, rank, _ = dpstrf(products, tol=min_pivot, lower=True)
    return rows[pivots - 1], np.tril(factor)[:, :rank]
