"""The ridge solvers, the triangular solve and the acceleration that ADMM uses, against NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import cholesky

from minrisk.kernels.functions import CallableKernel
from minrisk.kernels.gram import Gram, GramDesignMatrix
from minrisk.linalg.design import make_design_matrix
from minrisk.solvers.blocks import Blocks
from minrisk.solvers.hinge.anderson import AndersonAccelerator
from minrisk.solvers.hinge.ridge import CholeskySystem, DualRidge, PrimalRidge
from minrisk.solvers.hinge.triangular import factorize_strip, solve_cholesky


@pytest.mark.parametrize("intercept_alpha", [0, 0.2])
@pytest.mark.parametrize("form", ["primal", "dual"])
def test_ridge_solves_the_normal_equations(form, intercept_alpha):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(19, 6))
    targets = rng.normal(size=(19, 2))
    row_weights = rng.uniform(0.5, 2, 19)
    augmented = np.column_stack([X, np.ones(19)])
    weighted = augmented.T * row_weights
    expected = np.linalg.solve(
        weighted @ augmented + np.diag([0.3] * 6 + [intercept_alpha]), weighted @ targets
    )

    design = make_design_matrix(X)
    if form == "primal":
        ridge = PrimalRidge(Blocks.split(design, np.zeros(19, np.int32), row_weights))
    else:
        ridge = DualRidge(design, CholeskySystem(design, np.arange(19)), 2)
    ridge.factorize(row_weights, 0.3, intercept_alpha)
    for _ in range(3):  # The dual form refines the solution of its float32 factor.
        predictions = ridge.fit_predict(targets)
        weights, intercepts = ridge.compute_coefficients()
    assert_allclose(np.vstack([weights.T, intercepts]), expected, atol=1e-10)
    assert_allclose(predictions, augmented @ expected, atol=1e-10)


@pytest.mark.parametrize("strip_rows", [16, 1000])
@pytest.mark.parametrize("size", [1, 7, 8, 9, 17, 275])
def test_a_factor_in_strips_solves_its_system(size, strip_rows):
    rng = np.random.default_rng(size)
    factor = rng.normal(size=(size, size))
    matrix = factor @ factor.T / size + np.eye(size)
    expected = cholesky(matrix)
    strips = []
    for start in range(0, size, strip_rows):
        part = np.s_[start : start + strip_rows, start:]
        strip = matrix[part].copy()
        factorize_strip(strip, strips)
        assert_allclose(np.triu(strip), expected[part], atol=1e-11)
        strips.append(strip)
    right_hand_sides = rng.normal(size=(3, size))
    assert_allclose(solve_cholesky(strips, right_hand_sides) @ matrix, right_hand_sides, atol=1e-11)


def test_a_kernel_system_is_solved_in_strips(monkeypatch):
    monkeypatch.setattr("minrisk.solvers.hinge.ridge.MIN_STRIPED_ROWS", 1100)
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1200, 3))
    rows = np.arange(5, len(X))
    ridges = rng.uniform(0.5, 2, len(rows))
    expected = rng.normal(size=(2, len(rows)))
    kernel = CallableKernel(lambda left, right: left @ right.T / 100)
    system = CholeskySystem(GramDesignMatrix(Gram(kernel, X, None, 0)), rows)
    system.factorize(ridges)
    assert_allclose(
        system.solve(expected @ X[rows] @ X[rows].T / 100 + ridges * expected), expected, atol=1e-3
    )


def test_anderson_acceleration_solves_a_slow_linear_iteration():
    rates = np.array([0.5, 0.9, 0.95, 0.99])
    accelerator = AndersonAccelerator(4, np.ones(4))
    state = np.zeros(4)
    for _ in range(30):  # Without acceleration, the last entry would reach 26% of its limit.
        state = accelerator.extrapolate(state, rates * state + 1)
    assert_allclose(state, 1 / (1 - rates), rtol=1e-4)
