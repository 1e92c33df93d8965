"""The direction in which a tie-break moves a hinge model: an estimate of the log class probabilities."""

import numpy as np

from minrisk.estimators.formulations.base import Penalty
from minrisk.estimators.formulations.hinge import compute_class_regret
from minrisk.estimators.formulations.likelihood import build_softmax_problem
from minrisk.estimators.formulations.rescaling import MIN_ROWS_PER_FEATURE
from minrisk.estimators.training import TrainingData
from minrisk.losses.hinge import Regret
from minrisk.runtime.arrays import Array
from minrisk.solvers.blocks import Block
from minrisk.solvers.problem import Parameters
from minrisk.solvers.settings import SolverSettings
from minrisk.solvers.smooth import solve_smooth
from minrisk.solvers.smooth.evaluation import sum_column_products
from minrisk.solvers.smooth.preconditioners import DampedCholesky

# Up to this many features, their covariance matrix costs less than a softmax fit.
MAX_DISCRIMINANT_FEATURES = 256
# The duality gap overstates the error of a weakly penalized fit: its objective is then within about 1e-4.
SOFTMAX_TOL = 1e-2


def fit_likelihood_direction(
    training: TrainingData, penalty: Penalty, regret: Regret, basis: Array, settings: SolverSettings
) -> Parameters:
    """Return a likelihood fit on `basis`, which has a row for every level, shifted by the costs.

    The shifts of the intercepts are the least-squares fit to the log cost ratios. Where the cost of an error
    depends only on the true class, the argmax is then the Bayes rule.
    """
    design = training.blocks.design
    max_features = min(training.target.observation_count / MIN_ROWS_PER_FEATURE, MAX_DISCRIMINANT_FEATURES)
    # On a piecewise basis the softmax Hessian is small, and the discriminant predicts 1% worse.
    is_piecewise = 1 < basis.shape[1] < len(basis)
    if design.explicit and design.n_columns <= max_features and not is_piecewise:
        weights, intercepts = _fit_linear_discriminant(training, basis[training.target.present])
    else:
        weights, intercepts = _fit_softmax(training, penalty, basis, settings)
    class_regret = compute_class_regret(regret, training.target)
    is_comparable = (class_regret > 0) & (class_regret.T > 0)
    log_regret = np.log(np.where(is_comparable, class_regret, 1))
    shifts = (log_regret - log_regret.T).mean(axis=1)
    return Parameters(
        np.asarray(weights, order=design.weight_layout), intercepts - intercepts.mean() + shifts
    )


def _fit_linear_discriminant(training: TrainingData, basis: Array) -> Parameters:
    """Return the log posterior of Gaussian classes with one covariance, and means that are linear in `basis`.

    The estimate has a closed form. On the identity basis it is linear discriminant analysis.
    """
    target = training.target
    proportions = np.bincount(target.codes, target.weights)
    class_sums, products = training.blocks.sum(_sum_class_moments, len(basis))
    mean = class_sums.sum(axis=0)
    centered_basis = basis - proportions @ basis
    basis_covariance = centered_basis.T * proportions @ centered_basis
    slopes = np.linalg.lstsq(basis_covariance, centered_basis.T @ class_sums, rcond=1e-12)[0]
    offsets = centered_basis @ slopes
    covariance = products - np.outer(mean, mean) - offsets.T * proportions @ offsets
    # The ridge equals the automatic alpha of a softmax fit, divided by its curvature at equal probabilities.
    root = DampedCholesky(covariance, len(basis) / target.observation_count).compute_inverse_root()
    weights = slopes @ root @ root.T
    intercepts = np.log(proportions) - np.vecdot(centered_basis @ weights, mean + offsets / 2)
    return Parameters(weights, intercepts)


def _sum_class_moments(block: Block, class_count: int) -> tuple[Array, Array]:
    """Return the weighted sum of the rows of each class, and the weighted products of the columns."""
    class_weights = np.zeros((len(block.codes), class_count))
    class_weights[np.arange(len(block.codes)), block.codes] = block.weights
    return block.design.rmatmat(class_weights), sum_column_products(block)


def _fit_softmax(
    training: TrainingData, penalty: Penalty, basis: Array, settings: SolverSettings
) -> Parameters:
    problem, rotation = build_softmax_problem(training, penalty._replace(alpha="auto"), basis)
    smooth_settings = SolverSettings(tol=SOFTMAX_TOL, context=settings.without_progress().context)
    weights, intercepts = solve_smooth(problem, smooth_settings).point
    return Parameters(rotation @ weights, intercepts)
