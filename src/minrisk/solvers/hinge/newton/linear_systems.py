"""Three methods for the Newton system `(ridge + sigma * R.T @ R) @ direction = -gradient`.

R has a row for each Hessian term. For features x and an output vector v, that row is the concatenation of
`kron(basis.T @ v, x)` and v. Costs are in multiply-adds of a compiled loop.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.linalg import LinAlgError
from scipy.linalg.lapack import dposv, dptsv

from minrisk.linalg.rows import add_gram, add_row
from minrisk.linalg.stores import RowStore
from minrisk.runtime.arrays import Array
from minrisk.runtime.jit import jit
from minrisk.solvers.blocks import Blocks
from minrisk.solvers.hinge.newton.smoothed_block import HessianTerms, SmoothedBlock
from minrisk.solvers.hinge.problem import HingeProblem
from minrisk.solvers.problem import Parameters

# The order of the largest matrix to factorize: 100 MB, and well under a second.
MAX_MATRIX_SIZE = 3500
# The number of conjugate gradient iterations that the cost estimate assumes, and the limit.
TYPICAL_CG_ITERATIONS = 100
MAX_CG_ITERATIONS = 500
# Conjugate gradients stop once the squared preconditioned residual has decreased by this factor.
CG_TOLERANCE = 1e-3
# The speed of BLAS relative to a compiled loop.
BLAS_SPEEDUP = 8
# With fewer intercepts, one factorization of the whole Hessian is faster than their elimination.
MIN_ELIMINATED_INTERCEPTS = 64


class NewtonSystem(NamedTuple):
    gradient: Parameters
    sigma: float
    damping: float  # Levenberg-Marquardt damping, per unit of a column's mean square
    term_count: int  # the number of rows of R


type SystemSolver = Callable[[HingeProblem, Blocks[SmoothedBlock], NewtonSystem], Parameters]


def solve_newton_system(
    problem: HingeProblem, blocks: Blocks[SmoothedBlock], system: NewtonSystem
) -> Parameters:
    """Return the Newton direction by the cheapest method. Raise LinAlgError if it needs more damping."""
    costs = estimate_method_costs(problem, system.term_count)
    method = min(costs, key=costs.__getitem__)
    return method(problem, blocks, system)


def estimate_method_costs(problem: HingeProblem, term_count: int) -> dict[SystemSolver, float]:
    """Return the cost of each method that applies to `problem` and fits in memory."""
    design = problem.blocks.design
    output_count, projection_count = problem.basis.shape
    parameter_count = problem.parameter_count
    row_size = design.n_entries / design.n_rows
    projections_per_term = min(2 * len(problem.packed_basis.values), projection_count)
    term_cost = row_size * (projection_count + projections_per_term) + 10 * min(output_count, 10)
    product_cost = term_count * term_cost + 20 * parameter_count + 1e5
    costs: dict[SystemSolver, float] = {solve_conjugate_gradients: TYPICAL_CG_ITERATIONS * product_cost}
    if parameter_count <= MAX_MATRIX_SIZE and design.explicit:
        speedup = BLAS_SPEEDUP if design.weight_layout == "C" else 0.5
        outer_product_count = term_count * projections_per_term * (projections_per_term + 1) / 2
        assembly_cost = outer_product_count * row_size**2 / speedup + 4 * parameter_count**2
        factorized_count = parameter_count - output_count * _eliminates_intercepts(problem)
        costs[solve_cholesky] = assembly_cost + parameter_count * factorized_count**2 / (6 * BLAS_SPEEDUP)
    if term_count <= MAX_MATRIX_SIZE and problem.blocks.merged is not None:
        entry_cost = 0 if problem.caches_gram_matrix else design.product_cost
        assembly_cost = term_count**2 * entry_cost + 8 * term_count**2 + product_cost
        costs[solve_woodbury] = assembly_cost + (term_count + output_count) ** 3 / (6 * BLAS_SPEEDUP)
    return costs


def solve_cholesky(problem: HingeProblem, blocks: Blocks[SmoothedBlock], system: NewtonSystem) -> Parameters:
    """Factorize the Hessian, whose order is the number of parameters."""
    gradient = system.gradient
    weight_count = gradient.weights.size
    matrix = blocks.sum(_assemble_hessian)
    if not problem.intercepts_are_untied:
        matrix = _restrict_intercepts(matrix, problem.intercept_basis)
    weight_ridge = problem.alpha + system.damping * problem.column_squares
    intercept_ridge = problem.intercept_alpha + system.damping
    diagonal = _get_diagonal_view(matrix)
    diagonal[:weight_count].reshape(gradient.weights.shape)[:] += weight_ridge / system.sigma
    diagonal[weight_count:] += intercept_ridge / system.sigma
    flat_gradient = np.concatenate([gradient.weights.ravel(), _to_coordinates(problem, gradient.intercepts)])
    if _eliminates_intercepts(problem):
        direction = solve_bordered_tridiagonal(matrix, weight_count, flat_gradient) / -system.sigma
    else:
        direction = _solve_positive_definite(matrix, flat_gradient) / -system.sigma
    weights = direction[:weight_count].reshape(gradient.weights.shape)
    return Parameters(
        np.asarray(weights, order=blocks.design.weight_layout),
        _from_coordinates(problem, direction[weight_count:]),
    )


def solve_woodbury(problem: HingeProblem, blocks: Blocks[SmoothedBlock], system: NewtonSystem) -> Parameters:
    """Factorize a matrix whose order is the number of Hessian terms.

    The Woodbury identity gives the weights, and a Schur complement the intercepts. The damping is the same
    for all columns.
    """
    design = blocks.design
    gradient = system.gradient
    ridge = problem.alpha + system.damping * problem.column_squares.mean()
    intercept_ridge = problem.intercept_alpha + system.damping
    if not system.term_count:
        return Parameters(gradient.weights / -ridge, gradient.intercepts / -intercept_ridge)
    batches = [batch for block_batches in blocks.map(_list_hessian_terms) for batch in block_batches]
    rows, projection_vectors, output_vectors = map(np.concatenate, zip(*batches, strict=True))
    intercept_vectors = _to_coordinates(problem, output_vectors)

    capacitance = problem.compute_row_products(rows)
    capacitance *= projection_vectors @ projection_vectors.T
    _get_diagonal_view(capacitance)[:] += ridge / system.sigma
    gradient_products = (design.matmat(gradient.weights, rows) * projection_vectors).sum(axis=1)
    solutions = _solve_positive_definite(capacitance, np.column_stack([gradient_products, intercept_vectors]))
    gradient_solution, intercept_solutions = solutions[:, 0], solutions[:, 1:]

    schur_complement = ridge * intercept_vectors.T @ intercept_solutions
    schur_complement += intercept_ridge * np.eye(len(schur_complement))
    reduced_gradient = intercept_vectors.T @ gradient_solution - _to_coordinates(problem, gradient.intercepts)
    intercepts = _solve_positive_definite(schur_complement, reduced_gradient)
    coefficients = ridge * intercept_solutions @ intercepts - gradient_solution
    weights = (gradient.weights + design.rmatmat(coefficients[:, None] * projection_vectors, rows)) / -ridge
    return Parameters(weights, _from_coordinates(problem, intercepts))


def solve_conjugate_gradients(
    problem: HingeProblem, blocks: Blocks[SmoothedBlock], system: NewtonSystem
) -> Parameters:
    """Solve the system approximately, with a diagonal preconditioner and no matrix."""
    weight_ridge = problem.alpha + system.damping * problem.column_squares
    intercept_ridge = problem.intercept_alpha + system.damping
    # The preconditioner assumes that the active rows have the same column norms as all rows.
    mean_curvature = system.sigma * system.term_count / blocks.n_rows / len(problem.basis)
    mean_basis_square = np.square(problem.basis).sum() / problem.basis.shape[1]
    weight_diagonal = weight_ridge + mean_curvature * mean_basis_square * problem.column_squares
    intercept_diagonal = intercept_ridge + mean_curvature

    residual = system.gradient.scale(-1.0)
    solution = search_direction = residual.scale(0.0)
    previous_norm = np.inf
    for iteration in range(MAX_CG_ITERATIONS):
        preconditioned = Parameters(
            residual.weights / weight_diagonal, residual.intercepts / intercept_diagonal
        )
        squared_norm = problem.inner(residual, preconditioned)
        if iteration == 0:
            tolerance = CG_TOLERANCE * squared_norm
        if squared_norm <= tolerance:
            break
        search_direction = preconditioned.add_scaled(squared_norm / previous_norm, search_direction)
        loss_product = blocks.sum(_multiply_hessian, search_direction)
        product = Parameters(
            weight_ridge * search_direction.weights + system.sigma * loss_product.weights,
            intercept_ridge * search_direction.intercepts
            + system.sigma * problem.project_intercepts(loss_product.intercepts),
        )
        step = squared_norm / problem.inner(search_direction, product)
        solution = solution.add_scaled(step, search_direction)
        residual = residual.add_scaled(-step, product)
        previous_norm = squared_norm
    return solution


def _eliminates_intercepts(problem: HingeProblem) -> bool:
    """Return whether the intercepts are many, and their Hessian is tridiagonal.

    That of a box loss is diagonal, and the order constraint couples only adjacent intercepts.
    """
    is_tridiagonal = not problem.loss.simplex and problem.intercepts_are_untied
    return is_tridiagonal and len(problem.basis) >= MIN_ELIMINATED_INTERCEPTS


def _to_coordinates(problem: HingeProblem, vectors: Array) -> Array:
    """Return `vectors` in the coordinates of the intercept basis, or unchanged if that spans all outputs."""
    return vectors if problem.intercepts_are_untied else vectors @ problem.intercept_basis


def _from_coordinates(problem: HingeProblem, coordinates: Array) -> Array:
    """Invert `_to_coordinates` for one vector."""
    return coordinates if problem.intercepts_are_untied else problem.intercept_basis @ coordinates


def _restrict_intercepts(hessian: Array, intercept_basis: Array) -> Array:
    """Return the lower triangle of `hessian` with its intercepts in the coordinates of `intercept_basis`."""
    weight_count = len(hessian) - len(intercept_basis)
    size = weight_count + intercept_basis.shape[1]
    intercept_rows = intercept_basis.T @ hessian[weight_count:]
    restricted = hessian[:size, :size].copy()
    restricted[weight_count:, :weight_count] = intercept_rows[:, :weight_count]
    restricted[weight_count:, weight_count:] = intercept_rows[:, weight_count:] @ intercept_basis
    return restricted


def _get_diagonal_view(matrix: Array) -> Array:
    return matrix.reshape(-1)[:: len(matrix) + 1]


def _solve_positive_definite(matrix: Array, right_hand_side: Array) -> Array:
    """Read only the lower triangle of `matrix`, and overwrite it."""
    _, solution, info = dposv(matrix.T, right_hand_side, lower=False, overwrite_a=True)
    if info:
        raise LinAlgError("The Newton system is not positive definite.")
    return solution


def solve_bordered_tridiagonal(matrix: Array, border_size: int, right_hand_side: Array) -> Array:
    """As `_solve_positive_definite`, where `matrix[border_size:, border_size:]` is tridiagonal."""
    tridiagonal = matrix[border_size:, border_size:]
    border = matrix[border_size:, :border_size]
    columns = np.column_stack([border, right_hand_side[border_size:]])
    *_, solutions, info = dptsv(tridiagonal.diagonal(), tridiagonal.diagonal(-1), columns)
    if info:
        raise LinAlgError("The Newton system is not positive definite.")
    products = border.T @ solutions
    schur_complement = matrix[:border_size, :border_size] - products[:, :-1]
    leading = _solve_positive_definite(schur_complement, right_hand_side[:border_size] - products[:, -1])
    return np.concatenate([leading, solutions[:, -1] - solutions[:, :-1] @ leading])


def _list_hessian_terms(block: SmoothedBlock) -> list[tuple[Array, Array, Array]]:
    """Return batches of global row indices, projection vectors and output vectors."""
    return [
        (terms.rows + block.source.first_row, terms.projection_vectors, terms.to_dense(len(block.basis)))
        for terms in block.iterate_hessian_terms()
    ]


def _multiply_hessian(block: SmoothedBlock, direction: Parameters) -> Parameters:
    """Return the block's term of `R.T @ R @ direction`."""
    product = direction.scale(0.0)
    for terms in block.iterate_hessian_terms():
        projections = block.design.matmat(direction.weights, terms.rows)
        coefficients = np.einsum("tz,tz->t", projections, terms.projection_vectors)
        coefficients += terms.matvec(direction.intercepts)
        product.weights[:] += block.design.rmatmat(
            coefficients[:, None] * terms.projection_vectors, terms.rows
        )
        product.intercepts[:] += terms.rmatvec(coefficients, len(block.basis))
    return product


def _assemble_hessian(block: SmoothedBlock) -> Array:
    """Return the block's term of `R.T @ R`. Above the diagonal, only the intercepts' block is valid."""
    output_count, projection_count = block.basis.shape
    column_count = block.design.n_columns
    size = projection_count * column_count + output_count
    hessian = np.zeros((size, size))
    for terms in block.iterate_hessian_terms():
        for store, indices, part in block.design.iterate_rows(terms.rows):
            _add_hessian_terms(store, indices, terms, part.start, column_count, hessian)
    return hessian


@jit
def _add_hessian_terms(
    store: RowStore,
    store_indices: Array,
    terms: HessianTerms,
    first_term: int,
    column_count: int,
    hessian: Array,
) -> None:
    """Add the terms from `first_term` on, whose features are the rows `store_indices` of `store`.

    Each pair of projections gets a weighted Gram matrix over the terms that involve both.
    """
    projection_vectors = terms.projection_vectors[first_term:]
    indptr = terms.indptr[first_term:]
    weight_count = projection_vectors.shape[1] * column_count
    for term in range(len(store_indices)):
        for entry in range(indptr[term], indptr[term + 1]):
            hessian_row = hessian[weight_count + terms.outputs[entry]]
            for other in range(indptr[term], indptr[term + 1]):
                hessian_row[weight_count + terms.outputs[other]] += terms.values[entry] * terms.values[other]
    nonzero_terms = np.empty(len(store_indices), np.int64)
    rows = np.empty(len(store_indices), np.int64)
    factors = np.empty(len(store_indices))
    for left in range(projection_vectors.shape[1]):
        nonzero_count = 0
        for term in range(len(store_indices)):
            if projection_vectors[term, left] != 0:
                nonzero_terms[nonzero_count] = term
                nonzero_count += 1
                for entry in range(indptr[term], indptr[term + 1]):
                    factor = projection_vectors[term, left] * terms.values[entry]
                    target = weight_count + terms.outputs[entry]
                    add_row(store, store_indices[term], factor, hessian, target, left * column_count)
        for right in range(left + 1):
            row_count = 0
            for index in range(nonzero_count):
                term = nonzero_terms[index]
                if projection_vectors[term, right] != 0:
                    # The terms of a row are consecutive, and share one outer product.
                    if row_count == 0 or rows[row_count - 1] != store_indices[term]:
                        rows[row_count] = store_indices[term]
                        factors[row_count] = 0.0
                        row_count += 1
                    factors[row_count - 1] += projection_vectors[term, left] * projection_vectors[term, right]
            if row_count:
                add_gram(
                    store,
                    rows[:row_count],
                    factors[:row_count],
                    hessian,
                    left * column_count,
                    right * column_count,
                )
