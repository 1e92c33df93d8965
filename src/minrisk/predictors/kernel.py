"""The predictor of a kernel model."""

from dataclasses import dataclass

from minrisk.kernels.expansion import KernelExpansion
from minrisk.predictors.base import OutputLayer
from minrisk.runtime.arrays import Array, Matrix
from minrisk.runtime.threads import thread_map


@dataclass(frozen=True, eq=False)
class KernelPredictor:
    """raw = k(X, support vectors) @ dual_coef.T"""

    expansion: KernelExpansion
    output: OutputLayer
    n_jobs: int | None = None

    def predict_raw(self, X: Matrix) -> Array:
        with thread_map(self.n_jobs) as mapper:
            return self.expansion.compute_projections(X, mapper)
