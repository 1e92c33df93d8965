"""The training features of a kernel model: an exact Gram matrix, or a low-rank approximation."""

from copy import copy

import numpy as np
import scipy.sparse as sp
from scipy.linalg.lapack import dpstrf

from minrisk.kernels.expansion import KernelExpansion
from minrisk.kernels.functions import PrecomputedKernel
from minrisk.kernels.gram import Gram, GramDesignMatrix
from minrisk.kernels.low_rank import (
    RESIDUAL_TOLERANCE,
    Landmarks,
    count_candidates,
    find_max_rank,
    select_landmarks,
    select_rank,
    supports_exact_kernel,
)
from minrisk.kernels.psd_check import (
    LOW_PRECISION_TOLERANCE,
    make_psd_error,
    validate_psd,
    validate_symmetric,
)
from minrisk.kernels.settings import NAMED_KERNELS, KernelSettings
from minrisk.kernels.working_set import validate_cache_memory
from minrisk.linalg.design import DenseDesignMatrix, DesignMatrix
from minrisk.linalg.statistics import ColumnStatistics, compute_column_statistics
from minrisk.runtime.arrays import Array, FittedAttributes, Matrix
from minrisk.runtime.threads import thread_map

# Sample sizes: to estimate the rank of a Gram matrix, and to validate a user's kernel in a low-rank fit.
RANK_SAMPLE_ROWS = 256
PSD_SAMPLE_ROWS = 1024


class KernelFeatures:
    """Low-rank features if `rank` is set, or a solver without a row cache would exceed `kernel_memory`.

    If `X` is a sample, `statistics` are those of all the training rows.
    """

    design: DesignMatrix
    error: float  # the proportion of the Gram matrix's weighted trace that the features omit

    def __init__(
        self,
        X: Matrix,
        sample_weight: Array,
        settings: KernelSettings,
        standardize: bool | str,
        seed: int,
        n_jobs: int | None,
        statistics: ColumnStatistics | None = None,
    ) -> None:
        self._settings = settings
        self._weights = sample_weight
        self._rng = np.random.default_rng(seed)
        self._n_jobs = n_jobs
        self._landmarks: Landmarks | None = None
        self._max_rank = 0
        self._is_precise = False
        self._parameters = None
        if settings.kernel in NAMED_KERNELS:
            statistics = statistics or compute_column_statistics(X, sample_weight)
            self._parameters = settings.fit_parameters(statistics, standardize)
        self._kernel, self._X = settings.make_kernel(X, self._parameters, is_sparse=sp.issparse(X))
        if isinstance(self._kernel, PrecomputedKernel):
            validate_symmetric(self._kernel.values, self._kernel.description)
        if settings.cache_memory is not None and (settings.rank is None or settings.rank >= X.shape[0]):
            self._build_with_row_cache(settings.cache_memory)
        elif (rank := select_rank(X.shape[0], settings.rank, settings.kernel_memory)) is None:
            self._build_exact()
        else:
            self.set_rank(rank)

    def set_rank(self, rank: int) -> None:
        """Replace `design` by low-rank features of at most this `rank`."""
        if rank == self._max_rank:
            return
        select_rank(self._X.shape[0], rank, self._settings.kernel_memory)  # Raises if it exceeds memory.
        self._max_rank = rank
        vars(self).pop("design", None)  # Frees the old features before the new ones are allocated.
        self._is_precise = self._kernel.is_known_psd or validate_psd(
            self._compute_sample_gram(PSD_SAMPLE_ROWS), self._kernel.description
        )
        tolerance = RESIDUAL_TOLERANCE if self._is_precise else LOW_PRECISION_TOLERANCE
        self._build_from_landmarks(self._sample_rows(count_candidates(rank)), rank, tolerance)

    def make_exact_design(self) -> GramDesignMatrix | None:
        """Return the uncached kernel that `set_rank` approximated, or None unless it is a Gram matrix."""
        return GramDesignMatrix(Gram(self._kernel, self._X, self._n_jobs, 0)) if self._is_precise else None

    def set_exact_design(self, design: GramDesignMatrix) -> None:
        """Replace the low-rank features by the result of `make_exact_design`."""
        self.design = design
        self.error = 0.0
        self._max_rank = 0

    def approximate_oversized_matrix(self) -> DesignMatrix | None:
        """Return low-rank features if `design` is an exact kernel whose matrix exceeds `kernel_memory`."""
        if self.design.explicit:
            return None
        rank = select_rank(self._X.shape[0], None, self._settings.kernel_memory)
        if rank is None:
            return None
        approximation = copy(self)
        approximation.set_rank(rank)
        return approximation.design

    def make_expansion(self, weights: Array) -> KernelExpansion:
        """Return the function that the solver's `weights` define."""
        if isinstance(self.design, GramDesignMatrix):
            rows, coefficients = self.design.find_support(weights)
        else:
            assert self._landmarks is not None
            rows = self._landmarks.rows
            coefficients = weights @ self._landmarks.whitening
        order = rows.argsort()
        vectors = None if isinstance(self._kernel, PrecomputedKernel) else self._X[rows[order]]
        dual_coef = coefficients.take(order, axis=1)
        return KernelExpansion(self._settings, self._parameters, rows[order], vectors, dual_coef)

    def export(self, weights: Array) -> tuple[FittedAttributes, Array]:
        """Implement `Features.export`."""
        return export_expansion(self.make_expansion(weights), self.design.n_columns, self.error)

    def compute_cross_kernel(self, X: Matrix) -> Array | None:
        """Return k(X, training rows), or None if that would take over half of `kernel_memory`."""
        if 16e-9 * X.shape[0] * self._X.shape[0] > self._settings.kernel_memory:
            return None
        kernel, X = self._settings.make_kernel(X, self._parameters, is_sparse=sp.issparse(self._X))
        with thread_map(self._n_jobs) as mapper:
            return kernel.compute_matrix(X, kernel.prepare_reference(self._X), mapper)

    def _build_with_row_cache(self, gigabytes: float) -> None:
        """Set `design` to the exact kernel, at any row count."""
        row_count = self._X.shape[0]
        kernel_memory = self._settings.kernel_memory
        validate_cache_memory(row_count, gigabytes)
        if self._kernel.is_known_psd:
            self._build_exact(1e9 * gigabytes)
        elif supports_exact_kernel(row_count, None, kernel_memory):  # The check needs the whole matrix.
            self._build_exact(1e9 * kernel_memory + 8 * row_count)
        elif validate_psd(self._compute_sample_gram(PSD_SAMPLE_ROWS), self._kernel.description):
            self.design = GramDesignMatrix(Gram(self._kernel, self._X, self._n_jobs, 1e9 * gigabytes))
            self.error = 0.0
        else:
            raise ValueError(
                f"{self._kernel.description} is positive semi-definite only to low precision, and its "
                f"{row_count:,} rows need more than kernel_memory={kernel_memory:g} to correct that. Compute "
                "it in float64, raise kernel_memory, or set rank."
            )

    def _build_exact(self, memory_bytes: float = np.inf) -> None:
        """Set `design`, and `error`, which is 0 unless the user's kernel has low precision."""
        kernel = self._kernel
        gram = Gram(kernel, self._X, self._n_jobs, memory_bytes)
        all_rows = np.arange(gram.size)
        if not (kernel.is_known_psd or validate_psd(gram.load_rows(all_rows).matrix, kernel.description)):
            del gram  # Its memory is needed for the factor.
            rank = find_max_rank(len(all_rows), len(all_rows), self._settings.kernel_memory)
            self._build_from_landmarks(all_rows, rank, LOW_PRECISION_TOLERANCE)
            return
        # A Gram matrix of low rank is ill-conditioned for the solvers, and its exact factor is small.
        sample = self._compute_sample_gram(RANK_SAMPLE_ROWS)
        has_memory = 8 * gram.size * len(sample) <= memory_bytes
        if has_memory and dpstrf(sample)[2] <= len(sample) / 2:
            self._build_from_landmarks(all_rows, min(RANK_SAMPLE_ROWS, gram.size), RESIDUAL_TOLERANCE)
            if not self.error:
                return
        self.design = GramDesignMatrix(gram)
        self.error = 0.0

    def _build_from_landmarks(self, candidates: Array, rank: int, tolerance: float) -> None:
        """Set `design` and `error` from at most `rank` landmarks among the rows `candidates`."""
        kernel, X, weights = self._kernel, self._X, self._weights
        with thread_map(self._n_jobs) as mapper:
            landmarks = select_landmarks(
                kernel, X[candidates], weights[candidates], rank, tolerance, self._rng, mapper
            )
            features = kernel.compute_expansion(X, landmarks.reference, landmarks.whitening, mapper)
        self.design = DenseDesignMatrix(features)
        self._landmarks = landmarks._replace(rows=candidates[landmarks.rows])
        diagonal = kernel.compute_diagonal(X)
        residual = diagonal - np.einsum("ij,ij->i", features, features)
        if not kernel.is_known_psd and residual.min() < -0.01 * diagonal.max():
            raise make_psd_error(kernel.description)
        is_exact = (np.abs(residual) <= 10 * RESIDUAL_TOLERANCE * diagonal)[weights > 0].all()
        self.error = 0.0 if is_exact else float(weights @ np.abs(residual) / (weights @ diagonal))

    def _sample_rows(self, count: int) -> Array:
        """Return the sorted indices of at most `count` rows of positive weight."""
        rows = np.flatnonzero(self._weights)
        return rows if len(rows) <= count else np.sort(self._rng.choice(rows, count, replace=False))

    def _compute_sample_gram(self, row_count: int) -> Array:
        rows = self._X[self._sample_rows(row_count)]
        return self._kernel.compute_matrix(rows, self._kernel.prepare_reference(rows))


def export_expansion(expansion: KernelExpansion, rank: int, error: float) -> tuple[FittedAttributes, Array]:
    """Return the result of `Features.export` for features of this `rank` and approximation `error`."""
    attributes = expansion.to_attributes() | {"rank_": rank if error else None, "kernel_error_": error}
    return attributes, np.zeros(len(expansion.dual_coef))
