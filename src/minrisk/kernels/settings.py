"""The kernel parameters of a model, and the kernel that they select."""

import math
from numbers import Integral, Real
from typing import NamedTuple

import numpy as np

from minrisk.kernels.functions import (
    CallableKernel,
    GaussianKernel,
    Kernel,
    KernelFunction,
    LaplacianKernel,
    PolynomialKernel,
    PrecomputedKernel,
    SparseGaussianKernel,
    make_index_column,
)
from minrisk.linalg.scaling import Scaling, select_scaling
from minrisk.linalg.statistics import ColumnStatistics
from minrisk.runtime.arrays import Matrix

NAMED_KERNELS = ("rbf", "poly", "laplacian")
KERNEL_CHOICES = ("linear", *NAMED_KERNELS, "precomputed")
# The gigabytes for `kernel_memory=None`. The second is for the row cache of a single fit, and equals SVC's.
DEFAULT_MATRIX_MEMORY = 2.0
DEFAULT_CACHE_MEMORY = 0.2


class KernelParameters(NamedTuple):
    """The values that a named kernel learns from the training rows."""

    gamma: float
    scaling: Scaling


class KernelSettings(NamedTuple):
    """The estimator parameters of the same names."""

    kernel: str | KernelFunction
    gamma: float | str
    degree: int
    coef0: float
    rank: int | None
    kernel_memory: float
    # Gigabytes for a row cache. None for a solver that needs the whole Gram matrix or a factor of it.
    cache_memory: float | None = None

    def validate(self) -> None:
        """Raise `ValueError` for the first invalid parameter."""
        kernel, gamma, degree, coef0, rank, kernel_memory, _ = self
        if not (callable(kernel) or (isinstance(kernel, str) and kernel in KERNEL_CHOICES)):
            raise ValueError(f"kernel must be a function or one of {KERNEL_CHOICES}, not {kernel!r}.")
        if not (gamma in ("scale", "auto") if isinstance(gamma, str) else _is_finite_above(gamma, 0)):
            raise ValueError(f"gamma must be a positive number, 'scale' or 'auto', not {gamma!r}.")
        if not _is_positive_integer(degree):
            raise ValueError(f"degree must be an integer of at least 1, not {degree!r}.")
        if not _is_finite_above(coef0, -math.inf):
            raise ValueError(f"coef0 must be a finite number, not {coef0!r}.")
        if not (rank is None or _is_positive_integer(rank)):
            raise ValueError(f"rank must be None or an integer of at least 1, not {rank!r}.")
        if not _is_finite_above(kernel_memory, 0):
            raise ValueError(f"kernel_memory must be a positive number of gigabytes, not {kernel_memory!r}.")

    def fit_parameters(self, statistics: ColumnStatistics, standardize: bool | str) -> KernelParameters:
        """Return the parameters of a named kernel for training rows with these `statistics`."""
        # Distances are invariant to a shift, and centering reduces their rounding error.
        is_shift_invariant = self.kernel != "poly"
        scaling = select_scaling(statistics, standardize, free_shift=is_shift_invariant)
        if not isinstance(self.gamma, str):
            return KernelParameters(float(self.gamma), scaling)
        entry_variance = 1.0
        if self.gamma == "scale":
            mean = (statistics.mean - (scaling.center if standardize else 0)) * scaling.factor
            if is_shift_invariant:  # A scaled sparse column counts as centered, as a dense one is.
                mean[scaling.factor != 1] = 0
            entry_variance = float(np.mean(statistics.variance * scaling.factor**2) + mean.var())
        gamma = 1 / (len(statistics.mean) * entry_variance) if entry_variance else 1.0
        return KernelParameters(gamma, scaling)

    def make_kernel(
        self, X: Matrix, parameters: KernelParameters | None, *, is_sparse: bool
    ) -> tuple[Kernel, Matrix]:
        """Return the kernel, and `X` as its argument. `is_sparse` is the format of the training rows."""
        if callable(self.kernel):
            return CallableKernel(self.kernel), X
        if self.kernel == "precomputed":
            if not isinstance(X, np.ndarray):
                raise ValueError("A precomputed kernel must be a dense array. Pass X.toarray().")
            return PrecomputedKernel(X), make_index_column(len(X))
        assert parameters is not None
        if self.kernel == "poly":
            return PolynomialKernel(*parameters, is_sparse, int(self.degree), float(self.coef0)), X
        if self.kernel == "laplacian":
            return LaplacianKernel(*parameters, is_sparse), X
        kernel_class = SparseGaussianKernel if is_sparse else GaussianKernel
        return kernel_class(*parameters, is_sparse), X


def _is_finite_above(value: object, lower_bound: float) -> bool:
    # Built-in types come first, because a test against an abstract type is slow.
    if isinstance(value, bool) or not isinstance(value, (int, float, Real)):
        return False
    return lower_bound < float(value) < math.inf


def _is_positive_integer(value: object) -> bool:
    return isinstance(value, (int, Integral)) and not isinstance(value, bool) and int(value) > 0
