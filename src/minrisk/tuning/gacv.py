"""Generalized approximate cross-validation (Lee, Lin and Wahba, 2004): the leave-one-out loss from one fit.

With scores s_j = b_j + sum_i c_ij k(x_i, .), costs L and class codes y_i, it is the weighted mean of

    loss_i + (K - 1) span_i sum_j L_ij [s_ij >= -1/(K-1)] c_ij (y_ij - mu_j(s_i))

where mu sets the n scores below -1/(K-1) to -1/(K-1), and the others to n / ((K - n)(K - 1)).

The published form has k(x_i, x_i) for span_i, which assumes that no other sample compensates for the one that
is left out. That holds under a strong penalty, but overestimates the loss without bound as alpha decreases.
The span is the part of k(x_i, x_i) that the other samples cannot compensate for, with each hinge replaced by
a quadratic.
"""

from dataclasses import replace

import numpy as np
from scipy.linalg import cholesky
from scipy.linalg.lapack import dtrtri
from sklearn.utils import gen_batches

from minrisk import bases
from minrisk.estimators.formulations.hinge import build_training_regret
from minrisk.estimators.training import TrainingData
from minrisk.kernels.features import KernelFeatures
from minrisk.linalg.design import DesignMatrix
from minrisk.runtime.arrays import FloatArray
from minrisk.solvers.blocks import Block
from minrisk.solvers.problem import Solution

# The quadratic's curvature per unit of a sample's summed costs, calibrated against exact leave-one-out.
CURVATURE = 0.15
# The order of the largest matrix that is inverted for explicit features: 2 GB.
MAX_MATRIX_ORDER = 15_000
BATCH_ROWS = 2048


def compute_gacv(training: TrainingData, solution: Solution, alpha: float) -> float:
    """Return an estimate of the mean leave-one-out loss of an `MSVM` solution."""
    block = training.blocks.merged
    duals = solution.duals
    if block is None or duals is None or not alpha:
        raise ValueError('cv="gacv" needs alpha > 0, rows in memory, and a solver with duals ("auto").')
    if not training.target.cost_table.predicts_classes:
        raise ValueError('cv="gacv" needs a cost whose actions are the classes. Use folds, as in cv=5.')
    weights, intercepts = solution.point
    class_count = len(intercepts)
    scores = block.design.matmat(weights) @ bases.sum_to_zero(class_count).T + intercepts
    regret = build_training_regret(training)
    costs = regret.table if regret.per_row else regret.table[block.codes]
    # A weight is a number of repeats of a sample, and one of them is left out.
    left_out_fractions = 1 / np.maximum(training.target.frequency_weights, 1)

    kink = -1 / (class_count - 1)
    # Most scores are at the kink to within the solver's tolerance, so their duals determine the side.
    is_below = np.where(costs > 0, duals == 0, scores < kink)
    below_counts = is_below.sum(axis=1)
    mu = -kink * below_counts / np.maximum(class_count - below_counts, 1)
    scaled_duals = costs * duals * (block.weights * left_out_fractions / alpha)[:, None]
    coefficients = scaled_duals.mean(axis=1, keepdims=True) - scaled_duals

    curvatures = CURVATURE * costs.sum(axis=1) * block.weights / alpha
    features = training.features
    if isinstance(features, KernelFeatures) and (factor := features.approximate_oversized_matrix()):
        variances = _approximate_posterior_variances(block, factor, curvatures)
    else:
        variances = _compute_posterior_variances(block, curvatures)
    spans = variances / np.maximum(1 - left_out_fractions * curvatures * variances, 1e-15)
    optimism = (class_count - 1) * spans * (kink - mu) * (costs * ~is_below * coefficients).sum(axis=1)
    losses = (costs * np.maximum(scores - kink, 0)).sum(axis=1)
    return float(block.weights @ (losses + optimism))


def _approximate_posterior_variances(
    block: Block, factor: DesignMatrix, curvatures: FloatArray
) -> FloatArray:
    """As `_compute_posterior_variances`, for the Gram matrix of `factor` with the diagonal of `block`."""
    residuals = np.maximum(block.row_squares - factor.compute_row_squares(), 0)
    shrinkage = 1 / (1 + curvatures * residuals)
    factor_variances = _compute_posterior_variances(replace(block, design=factor), shrinkage * curvatures)
    return shrinkage * (residuals + shrinkage * factor_variances)


def _compute_posterior_variances(block: Block, curvatures: FloatArray) -> FloatArray:
    """Return x_i' inv(I + sum_j curvatures[j] x_j x_j') x_i, or 0 for a sample without curvature."""
    from minrisk.solvers.hinge.ridge import compute_second_moments

    design = block.design
    active = np.flatnonzero(curvatures)
    if design.explicit and min(len(active), design.n_columns) > MAX_MATRIX_ORDER:
        raise ValueError(
            f'cv="gacv" takes at most {MAX_MATRIX_ORDER:,} rows or columns. Use folds, as in cv=5.'
        )
    variances = np.zeros(design.n_rows)
    if design.n_columns < len(active):
        inverse_factor = _invert_cholesky_factor(compute_second_moments(block, curvatures)[:-1, :-1].copy())
        for batch in gen_batches(len(active), BATCH_ROWS):
            variances[active[batch]] = np.square(design.take(active[batch]) @ inverse_factor.T).sum(axis=1)
        return variances
    matrix = design.compute_row_products(active)
    scales = np.sqrt(curvatures[active])
    matrix *= scales
    matrix *= scales[:, None]
    inverse_factor = _invert_cholesky_factor(matrix)
    variances[active] = (1 - np.einsum("ji,ji->i", inverse_factor, inverse_factor)) / curvatures[active]
    return variances


def _invert_cholesky_factor(matrix: FloatArray) -> FloatArray:
    """Return inv(L), where L L' = I + matrix. It overwrites `matrix`."""
    np.fill_diagonal(matrix, matrix.diagonal() + 1)
    factor = cholesky(matrix.T, lower=True, overwrite_a=True, check_finite=False)
    return dtrtri(factor, lower=True, overwrite_c=True)[0]
