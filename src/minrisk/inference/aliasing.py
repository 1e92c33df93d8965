"""Detection of columns that are linear combinations of a constant and earlier columns."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular

from minrisk.runtime.arrays import Array
from minrisk.solvers.blocks import Blocks
from minrisk.solvers.smooth.evaluation import sum_column_products, sum_columns

# A column is aliased if the earlier ones leave less than this proportion of its variance unexplained.
ALIASING_TOLERANCE = 1e-11
# The rounding error of a variance, relative to the column's mean square.
VARIANCE_ROUNDING_ERROR = 1e-14


class Aliases(NamedTuple):
    """Column j equals `constants[j] + X @ combinations[:, j]`, which involves only independent columns."""

    is_independent: Array
    combinations: Array
    constants: Array
    covariance: Array  # of the columns


def find_aliases(blocks: Blocks) -> Aliases:
    """Scan the columns from left to right, as R does. The weights of `blocks` sum to 1."""
    means = blocks.sum(sum_columns)[0]
    products = blocks.sum(sum_column_products)
    covariance = products - np.outer(means, means)
    tolerances = ALIASING_TOLERANCE * covariance.diagonal() + VARIANCE_ROUNDING_ERROR * products.diagonal()
    cholesky = np.zeros(covariance.shape)
    is_independent = np.zeros(len(means), dtype=bool)
    for column, tolerance in enumerate(tolerances):
        residual = covariance[column:, column] - cholesky[column:, :column] @ cholesky[column, :column]
        if residual[0] > tolerance:
            is_independent[column] = True
            cholesky[column:, column] = residual / np.sqrt(residual[0])
    combinations = np.diag(is_independent.astype(np.float64))
    if is_independent.any():
        independent_rows = cholesky[np.ix_(is_independent, is_independent)]
        aliased_rows = cholesky[np.ix_(~is_independent, is_independent)]
        combinations[np.ix_(is_independent, ~is_independent)] = solve_triangular(
            independent_rows.T, aliased_rows.T
        )
    return Aliases(is_independent, combinations, means - means @ combinations, covariance)
