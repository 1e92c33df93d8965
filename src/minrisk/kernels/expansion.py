"""The fitted state of a kernel model, and its conversion to and from estimator attributes."""

from collections.abc import Mapping
from typing import NamedTuple, NotRequired, TypedDict, cast

import numpy as np
import scipy.sparse as sp

from minrisk.kernels.settings import NAMED_KERNELS, KernelParameters, KernelSettings
from minrisk.linalg.scaling import Scaling
from minrisk.runtime.arrays import Array, FittedAttributes, Matrix
from minrisk.runtime.threads import Mapper


class _KernelAttributes(TypedDict):
    support_: Array
    dual_coef_: Array
    support_vectors_: NotRequired[Matrix]
    gamma_: NotRequired[float]
    column_centre_: NotRequired[Array]
    column_factor_: NotRequired[Array]


class KernelExpansion(NamedTuple):
    """The function `k(X, support_vectors) @ dual_coef.T`."""

    settings: KernelSettings
    parameters: KernelParameters | None  # None for a callable or precomputed kernel
    support: Array  # the indices of the support vectors among the training rows
    support_vectors: Matrix | None  # None for a precomputed kernel
    dual_coef: Array  # shape (n_projections, n_support_vectors)

    @classmethod
    def from_attributes(cls, settings: KernelSettings, attributes: Mapping[str, object]) -> KernelExpansion:
        """Return the expansion of a fitted estimator's `attributes`."""
        fitted = cast(_KernelAttributes, attributes)
        parameters = None
        if settings.kernel in NAMED_KERNELS:
            scaling = Scaling(fitted["column_centre_"], fitted["column_factor_"])
            parameters = KernelParameters(fitted["gamma_"], scaling)
        support_vectors = None if settings.kernel == "precomputed" else fitted["support_vectors_"]
        return cls(settings, parameters, fitted["support_"], support_vectors, fitted["dual_coef_"])

    def to_attributes(self) -> FittedAttributes:
        """Return the attributes from which `from_attributes` restores this expansion."""
        attributes: FittedAttributes = {"support_": self.support, "dual_coef_": self.dual_coef}
        if self.support_vectors is not None:
            attributes["support_vectors_"] = self.support_vectors
        if self.parameters is not None:
            gamma, scaling = self.parameters
            attributes |= {
                "gamma_": gamma,
                "column_centre_": scaling.center,
                "column_factor_": scaling.factor,
            }
        return attributes

    def compute_projections(self, X: Matrix, mapper: Mapper = map) -> Array:
        """Return the function's values, of shape (n_samples, n_projections)."""
        rows = self.support[:, None] if self.support_vectors is None else self.support_vectors
        kernel, X = self.settings.make_kernel(X, self.parameters, is_sparse=sp.issparse(rows))
        if not len(self.support):
            return np.zeros((X.shape[0], len(self.dual_coef)))
        return kernel.compute_expansion(X, kernel.prepare_reference(rows), self.dual_coef, mapper)
