"""The inverse of the observed information, and the parameters that it leaves without an estimate."""

import numpy as np

from minrisk.runtime.arrays import Array

# Two covariance matrices of this size take 64 MB.
MAX_PARAMETERS = 2000
# Under separation, a variance this many times that of the columns alone has no finite limit.
DIVERGENT_INFLATION = 1e6


def factor_singular_inverse(information: Array, reference: Array, transform: Array) -> tuple[Array, Array]:
    """Return a root of the inverse of an `information` that is singular in the limit, and what diverges.

    The root R satisfies R @ R.T = inv(information). `reference` is the information that the columns would
    give if every row were equally informative. The mask covers the parameters `transform @ parameters`.
    """
    root = _factor_inverse(information, reference.diagonal())
    reference_root = _factor_inverse(reference, reference.diagonal())
    variances = np.square(transform @ root).sum(axis=1)
    reference_variances = np.square(transform @ reference_root).sum(axis=1)
    inflation = variances / np.where(reference_variances > 0, reference_variances, 1)
    return root, inflation >= min(DIVERGENT_INFLATION, inflation.max() / 10)


def compute_sandwich(root: Array, score_covariance: Array, transform: Array) -> tuple[Array, float]:
    """Return the sandwich covariance of `transform @ parameters`, and the effective parameter count.

    `root @ root.T` is the inverse information. The count is the sum of the design effects, which replaces
    the number of parameters in the design-based AIC (Lumley and Scott, 2015).
    """
    design_effects = root.T @ score_covariance @ root
    transformed_root = transform @ root
    return transformed_root @ design_effects @ transformed_root.T, float(np.trace(design_effects))


def _factor_inverse(matrix: Array, diagonal_scales: Array) -> Array:
    scale = 1 / np.sqrt(diagonal_scales)
    eigenvalues, eigenvectors = np.linalg.eigh(matrix * scale * scale[:, None])
    floor = max(1e-16 * eigenvalues[-1], 1e-100)
    return scale[:, None] * eigenvectors / np.sqrt(eigenvalues.clip(floor))
