"""An approximation of a Gram matrix G whose linear systems take time linear in the number of rows.

    surrogate = F' F + blockdiag(G - F' F) + U' W U

F is a Nystroem factor, and the blocks are clusters of similar rows. The last term is a block BFGS update of
the residual, which makes the surrogate equal to G on the vectors that were last multiplied by G.
"""

import math
from bisect import bisect_right
from collections.abc import Iterator

import numpy as np
from numpy.typing import DTypeLike
from scipy.linalg import block_diag, get_blas_funcs, get_lapack_funcs

from minrisk.kernels.gram import Gram
from minrisk.kernels.low_rank import Landmarks, count_candidates, select_landmarks
from minrisk.runtime.arrays import Array
from minrisk.runtime.threads import Mapper, thread_map
from minrisk.solvers.hinge.panels import (
    PANEL_ROWS,
    combine_rows,
    compute_row_products,
    multiply_block_diagonal,
)
from minrisk.solvers.hinge.triangular import factorize_lower, solve_cholesky

BLOCK_SIZE = 256
# Landmarks are added while a row's residual is above this multiple of its squared norm.
LANDMARK_TOLERANCE = 1e-5
DENSITY_SAMPLE_ROWS = 256
# The rows are clustered on this many features, by bisection along principal directions.
CLUSTER_FEATURE_COUNT = 48
POWER_ITERATIONS = 4
# The BFGS update keeps this many pairs of a vector and its product.
MAX_SECANT_COUNT = 32
# The update is that of the residual plus this multiple of the smallest ridge, which masks rounding errors.
SECANT_SHIFT = 0.01
SECANT_RTOL = 1e-5


def estimate_surrogate_bytes(row_count: int, rank: int, dtype: DTypeLike) -> int:
    entry_count = row_count * (rank + 2 * BLOCK_SIZE + 5 * MAX_SECANT_COUNT)
    return entry_count * np.dtype(dtype).itemsize + 16 * rank**2


def find_max_surrogate_rank(row_count: int, memory_bytes: float, dtype: DTypeLike) -> int:
    """Return the largest rank whose surrogate fits in `memory_bytes`, but no less than PANEL_ROWS."""
    ranks = range(1, row_count)
    rank = bisect_right(
        ranks, memory_bytes, key=lambda rank: estimate_surrogate_bytes(row_count, rank, dtype)
    )
    return max(rank, PANEL_ROWS)


class GramSurrogate:
    """A `GramSystem` that approximates `G[rows][:, rows]`. Its `rows` are in the order of the blocks.

    Arrays of vectors have shape (n_vectors, len(rows)). Stored arrays are zero-padded to whole blocks.
    """

    def __init__(self, gram: Gram, rows: Array, max_rank: int, dtype: DTypeLike) -> None:
        self._dtype = np.dtype(dtype)
        block_count = math.ceil(len(rows) / BLOCK_SIZE)
        self._size = block_count * BLOCK_SIZE
        with thread_map(gram.n_jobs) as mapper:
            landmarks = _select_landmarks(gram, rows, max_rank, mapper)
            self.landmark_rows = landmarks.rows
            self._whitening = landmarks.whitening
            self.rows = _order_by_cluster(gram, rows, landmarks, mapper)
            rank = PANEL_ROWS * math.ceil(len(landmarks.rows) / PANEL_ROWS)
            self._factor = np.zeros((rank, self._size), dtype)
            self._blocks = np.zeros((block_count, BLOCK_SIZE, BLOCK_SIZE), dtype)
            landmarks = landmarks._replace(whitening=np.asfortranarray(landmarks.whitening, dtype))
            list(mapper(lambda index: self._fill_block(gram, landmarks, index), range(block_count)))
        self._inverse_blocks = np.empty_like(self._blocks)
        self._secant_vectors = np.zeros((MAX_SECANT_COUNT, self._size), dtype)
        # U holds the products of the secant vectors with the residual, and then those with its blocks.
        self._update_vectors = np.zeros((2 * MAX_SECANT_COUNT, self._size), dtype)
        self._update_weights = np.zeros((2 * MAX_SECANT_COUNT, 2 * MAX_SECANT_COUNT))
        self._solved_update = np.zeros_like(self._update_vectors)
        self._secant_count = 0

    def factorize(self, ridges: Array) -> None:
        """Implement `GramSystem.factorize`."""
        self._secant_shift = SECANT_SHIFT * float(ridges.min())
        padded_ridges = np.pad(ridges, (0, self._size - len(ridges)), "edge")
        syrk, trmm = get_blas_funcs(["syrk", "trmm"], dtype=self._dtype)
        trtri = get_lapack_funcs("trtri", dtype=self._dtype)
        capacitance = np.eye(len(self._factor), dtype=self._dtype, order="F")
        for index, block in enumerate(self._blocks):
            part = _get_block_slice(index)
            shifted = block.copy()
            np.fill_diagonal(shifted, block.diagonal() + padded_ridges[part])
            factor = np.tril(factorize_lower(shifted.T))
            inverse_factor = trtri(factor, lower=True, overwrite_c=True)[0]
            self._inverse_blocks[index] = inverse_factor.T @ inverse_factor
            whitened = trmm(1.0, inverse_factor, self._factor[:, part].T, lower=True)
            capacitance = syrk(1.0, whitened, 1.0, capacitance, trans=True, lower=True, overwrite_c=True)
        self._capacitance_factor = factorize_lower(capacitance).T
        self._factorize_update(np.flatnonzero(self._update_vectors.any(axis=1)))

    def solve(self, right_hand_sides: Array) -> Array:
        """Implement `GramSystem.solve`, by the Woodbury identity for F and then for U."""
        vectors = self._pad(right_hand_sides)
        weights = compute_row_products(self._solved_update, vectors) @ self._update_capacitance_inverse
        return self._unpad(self._solve_without_update(vectors) - combine_rows(self._solved_update, weights))

    def add_secants(self, vectors: Array, products: Array) -> None:
        """Update the surrogate and its factorization, given that `products = vectors @ G[rows][:, rows]`."""
        norms = np.linalg.norm(vectors, axis=1, keepdims=True)
        kept = np.flatnonzero(norms)[:MAX_SECANT_COUNT]
        slots = (self._secant_count + np.arange(len(kept))) % MAX_SECANT_COUNT
        block_slots = MAX_SECANT_COUNT + slots
        self._secant_count += len(kept)
        unit_vectors = self._pad(vectors[kept] / norms[kept])
        shifts = self._secant_shift * unit_vectors
        factor_products = combine_rows(self._factor, compute_row_products(self._factor, unit_vectors))
        self._secant_vectors[slots] = unit_vectors
        self._update_vectors[slots] = self._pad(products[kept] / norms[kept]) - factor_products + shifts
        self._update_vectors[block_slots] = multiply_block_diagonal(self._blocks, unit_vectors) + shifts
        exact, approximate = np.split(self._update_vectors @ self._secant_vectors.T, 2)
        self._update_weights = block_diag(_invert_curvatures(exact), -_invert_curvatures(approximate))
        self._factorize_update(np.append(slots, block_slots))

    def project_onto_landmarks(self, vectors: Array) -> tuple[Array, Array]:
        """Return the coefficients on `landmark_rows` of the projected functions, and `vectors @ F' F`."""
        coordinates = compute_row_products(self._factor, self._pad(vectors))
        coefficients = coordinates[:, : len(self._whitening)] @ self._whitening
        return coefficients, self._unpad(combine_rows(self._factor, coordinates))

    def multiply_residual(self, vectors: Array) -> Array:
        """Return `vectors @ (surrogate - F' F)`."""
        vectors = self._pad(vectors)
        weights = compute_row_products(self._update_vectors, vectors) @ self._update_weights
        products = multiply_block_diagonal(self._blocks, vectors) + combine_rows(
            self._update_vectors, weights
        )
        return self._unpad(products)

    def _fill_block(self, gram: Gram, landmarks: Landmarks, index: int) -> None:
        X = gram.X[self.rows[_get_block_slice(index)]]
        size = X.shape[0]
        values = gram.kernel.compute_matrix(X, landmarks.reference).astype(self._dtype)
        trmm = get_blas_funcs("trmm", dtype=self._dtype)
        features = trmm(1.0, landmarks.whitening, values.T, lower=True, overwrite_b=True)
        self._factor[: len(features), index * BLOCK_SIZE :][:, :size] = features
        block = gram.kernel.compute_matrix(X, gram.kernel.prepare_reference(X))
        self._blocks[index, :size, :size] = block - features.T @ features

    def _factorize_update(self, changed: Array) -> None:
        self._solved_update[changed] = self._solve_without_update(self._update_vectors[changed])
        weights = self._update_weights
        capacitance = np.eye(len(weights)) + weights @ (self._update_vectors @ self._solved_update.T)
        self._update_capacitance_inverse = np.linalg.solve(capacitance, weights)

    def _solve_without_update(self, vectors: Array) -> Array:
        weights = compute_row_products(self._factor, multiply_block_diagonal(self._inverse_blocks, vectors))
        weights = solve_cholesky([self._capacitance_factor], weights)
        return multiply_block_diagonal(self._inverse_blocks, vectors - combine_rows(self._factor, weights))

    def _pad(self, vectors: Array) -> Array:
        padded = np.zeros((len(vectors), self._size), self._dtype)
        padded[:, : len(self.rows)] = vectors
        return padded

    def _unpad(self, vectors: Array) -> Array:
        return vectors[:, : len(self.rows)].astype(np.float64)


def _get_block_slice(index: int) -> slice:
    return slice(index * BLOCK_SIZE, (index + 1) * BLOCK_SIZE)


def _select_landmarks(gram: Gram, rows: Array, max_rank: int, mapper: Mapper) -> Landmarks:
    """Prefer rows in dense regions. An isolated row adds no large eigenvalue, and its block represents it."""
    # The seed is fixed because the surrogate changes the path to the optimum, and not the optimum.
    rng = np.random.default_rng(0)
    candidates = rng.permutation(rows[gram.diagonal[rows] > 0])[: count_candidates(max_rank)]
    X = gram.X[candidates]
    sample = gram.kernel.prepare_reference(X[:DENSITY_SAMPLE_ROWS])
    values = gram.kernel.compute_matrix(X, sample, mapper) / gram.diagonal[candidates, None]
    densities = np.einsum("ij,ij->i", values, values) + 1e-6
    landmarks = select_landmarks(gram.kernel, X, densities, max_rank, LANDMARK_TOLERANCE, rng, mapper)
    return landmarks._replace(rows=candidates[landmarks.rows])


def _order_by_cluster(gram: Gram, rows: Array, landmarks: Landmarks, mapper: Mapper) -> Array:
    """Return `rows` in an order in which each block is a cluster in the space of the leading features."""
    reference = gram.kernel.prepare_reference(gram.X[landmarks.rows[:CLUSTER_FEATURE_COUNT]])
    whitening = landmarks.whitening[:CLUSTER_FEATURE_COUNT, :CLUSTER_FEATURE_COUNT].copy()
    features = gram.kernel.compute_expansion(gram.X[rows], reference, whitening, mapper)
    return rows[np.concatenate(list(_bisect_rows(features, np.arange(len(rows)))))]


def _bisect_rows(features: Array, indices: Array) -> Iterator[Array]:
    """Yield a partition of `indices` into clusters. All but the last have BLOCK_SIZE rows."""
    block_count = math.ceil(len(indices) / BLOCK_SIZE)
    if block_count == 1:
        yield indices
        return
    order = _project_on_principal_direction(features[indices]).argsort()
    for half in np.split(indices[order], [block_count // 2 * BLOCK_SIZE]):
        yield from _bisect_rows(features, half)


def _project_on_principal_direction(features: Array) -> Array:
    centered = features - features.mean(axis=0)
    projections = centered @ centered[0]
    for _ in range(POWER_ITERATIONS):
        projections /= np.abs(projections).max() or 1
        projections = centered @ (projections @ centered)
    return projections


def _invert_curvatures(curvatures: Array) -> Array:
    """Return the pseudoinverse of a nearly symmetric matrix, on its significantly positive eigenvalues."""
    eigenvalues, eigenvectors = np.linalg.eigh((curvatures + curvatures.T).astype(np.float64) / 2)
    is_kept = eigenvalues > SECANT_RTOL * abs(eigenvalues[-1])
    return eigenvectors[:, is_kept] / eigenvalues[is_kept] @ eigenvectors[:, is_kept].T
