"""The Nystroem approximation: each row's projection onto the span of a few landmark rows."""

import os
from bisect import bisect_right
from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular
from scipy.linalg.lapack import dpstrf

from minrisk.kernels.functions import Kernel, ReferenceRows
from minrisk.runtime.arrays import Array, Matrix
from minrisk.runtime.messages import warn_user
from minrisk.runtime.threads import Mapper

# A row is in the span of the landmarks if its residual is at most this multiple of its squared norm.
RESIDUAL_TOLERANCE = 1e-13
# The landmarks are selected from a sample of this many rows.
CANDIDATES_PER_LANDMARK = 4
MIN_CANDIDATES = 4096
# Pivots are proposed in batches. One is accepted if its residual is at least this ratio of the largest.
MAX_PIVOT_BATCH = 64
MIN_PIVOT_RATIO = 0.1
# The rank that replaces a Gram matrix too large for `kernel_memory` in a search or with Dask, and the limit
# of its reduction.
DEFAULT_RANK = 2000
MIN_RANK = 50
# A single fit doubles its rank from at least this value, if that fits.
MIN_INITIAL_RANK = 200
# An approximation that the user did not request warns above this error.
MAX_SILENT_ERROR = 0.25
_GIGABYTES_PER_ENTRY = 8e-9


class Landmarks(NamedTuple):
    """The feature map `whitening @ k(landmarks, x)`."""

    rows: Array
    reference: ReferenceRows
    whitening: Array


def supports_exact_kernel(row_count: int, rank: int | None, kernel_memory: float) -> bool:
    """Return whether the parameters `rank` and `kernel_memory` allow the full Gram matrix."""
    return (rank is None or rank >= row_count) and _GIGABYTES_PER_ENTRY * row_count**2 <= kernel_memory


def select_rank(row_count: int, rank: int | None, kernel_memory: float) -> int | None:
    """Return the rank of the approximation, or None for the exact kernel. Raise if it exceeds memory."""
    if supports_exact_kernel(row_count, rank, kernel_memory):
        rank = None
        gigabytes = _GIGABYTES_PER_ENTRY * row_count**2
        subject = "The exact kernel"
    else:
        rank = min(rank or find_max_rank(row_count, DEFAULT_RANK, kernel_memory), row_count)
        gigabytes = _estimate_gigabytes(row_count, rank)
        subject = f"A kernel of rank {rank}"
    requirement = f"{subject} on {row_count:,} rows needs {gigabytes:.3g} GB"
    if gigabytes > kernel_memory:
        raise MemoryError(
            f"{requirement}, but kernel_memory is {kernel_memory:g}. "
            "Raise kernel_memory, lower rank, or use fewer rows."
        )
    validate_physical_memory(gigabytes, requirement)
    return rank


def validate_physical_memory(gigabytes: float, requirement: str) -> None:
    """Raise `MemoryError`, whose message starts with `requirement`, if the machine has fewer `gigabytes`."""
    if os.name == "posix" and gigabytes > 1e-9 * os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"):
        raise MemoryError(f"{requirement}, more than this machine has. Lower kernel_memory.")


def find_max_rank(row_count: int, max_rank: int, kernel_memory: float) -> int:
    """Return the largest rank up to `max_rank` that fits `kernel_memory`, but no less than MIN_RANK."""
    ranks = range(1, max_rank + 1)
    rank = bisect_right(ranks, kernel_memory, key=lambda rank: _estimate_gigabytes(row_count, rank))
    return max(rank, min(MIN_RANK, max_rank))


def list_growing_ranks(row_count: int, kernel_memory: float) -> list[int]:
    """Return the ranks for a single fit. Each doubles the one before, and the last fills the memory."""
    ranks = [find_max_rank(row_count, row_count, kernel_memory)]
    while ranks[0] >= 2 * MIN_INITIAL_RANK:
        ranks.insert(0, ranks[0] // 2)
    return ranks


def count_candidates(rank: int) -> int:
    """Return the size of the sample from which `rank` landmarks are selected."""
    return max(CANDIDATES_PER_LANDMARK * rank, MIN_CANDIDATES)


def warn_if_inaccurate(row_count: int, rank: int, error: float) -> None:
    """Warn about an approximation that the user did not request, if its `error` is large."""
    if error > MAX_SILENT_ERROR:
        warn_user(
            f"The Gram matrix of {row_count:,} rows exceeds kernel_memory, and an approximation of rank "
            f"{rank} omits {error:.0%} of its trace. Lower gamma, or raise kernel_memory and rank."
        )


def select_landmarks(
    kernel: Kernel,
    X: Matrix,
    weights: Array,
    rank: int,
    tolerance: float,
    rng: np.random.Generator,
    mapper: Mapper,
) -> Landmarks:
    """Select `rank` rows by randomly pivoted Cholesky, or fewer if they span `X` to within `tolerance`."""
    diagonal = kernel.compute_diagonal(X)
    residual = diagonal.copy()
    reference = kernel.prepare_reference(X)
    factor = np.empty((rank, len(weights)))
    pivots = np.empty(0, np.intp)
    while len(pivots) < rank:
        eligible = np.flatnonzero((residual > tolerance * np.abs(diagonal)) & (weights > 0))
        if not len(eligible):
            break
        batch_size = min(MAX_PIVOT_BATCH, max(len(pivots), 8), rank - len(pivots), len(eligible))
        # The smallest exponential variates are a sample without replacement, in proportion to their rates.
        keys = rng.exponential(size=len(eligible)) / (weights * residual)[eligible]
        batch = eligible[np.argpartition(keys, batch_size - 1)[:batch_size]]
        previous = factor[: len(pivots)]
        columns = kernel.compute_matrix(X[batch], reference, mapper) - previous[:, batch].T @ previous
        residual[batch] = columns[np.arange(batch_size), batch]
        if not (residual[batch] > tolerance * diagonal[batch]).all():
            continue
        min_pivot = MIN_PIVOT_RATIO * residual[batch].max()
        batch_factor, order, accepted_count, _ = dpstrf(columns[:, batch], tol=min_pivot, lower=True)
        accepted = order[:accepted_count] - 1
        added = factor[len(pivots) : len(pivots) + accepted_count]
        np.matmul(_invert_lower(batch_factor[:accepted_count, :accepted_count]), columns[accepted], out=added)
        residual -= np.einsum("ji,ji->i", added, added)
        residual[batch[accepted]] = 0
        pivots = np.append(pivots, batch[accepted])
    if not len(pivots):
        raise ValueError("The kernel is zero on every training row, so there is nothing to learn.")
    whitening = _invert_lower(factor[: len(pivots), pivots].T)
    return Landmarks(pivots, kernel.prepare_reference(X[pivots]), whitening)


def _estimate_gigabytes(row_count: int, rank: int) -> float:
    """Return the memory of the features and of the three square matrices that produce them."""
    return _GIGABYTES_PER_ENTRY * rank * (row_count + 3 * rank)


def _invert_lower(lower: Array) -> Array:
    return solve_triangular(lower, np.eye(len(lower)), lower=True, check_finite=False)
