"""Random hinge problems, and their CVXPY solutions, written from the objectives in the manual."""

import contextlib
import os
from dataclasses import dataclass

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp

import minrisk

MODEL_NAMES = ["MORD", "PiecewiseMORD", "CrammerSinger", "RoundedRegression", "BasisClassifier", "SVOR"]
RANDOM_PROBLEM_COUNT = int(os.environ.get("RANDOM_PROBLEMS", 180))
# Random problems include badly scaled ones, and ones whose optimum is a constant prediction.
IGNORE_EXPECTED_WARNINGS = pytest.mark.filterwarnings(
    "ignore:Solution may be inaccurate", "ignore:The model does not beat a constant"
)


@dataclass
class Case:
    """An unfitted model and its training data."""

    model: object
    X: object
    y: np.ndarray  # positions[ranks]
    inputs: dict  # further arguments of `fit`
    ranks: np.ndarray
    positions: np.ndarray


def make_ordinal_data(n_rows=200, n_columns=4, n_levels=5, seed=0, noise=0.5):
    """Return X and levels from 0 to `n_levels - 1`, which are the quantile bins of a noisy linear score."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, n_columns))
    score = X @ rng.normal(size=n_columns) + noise * rng.normal(size=n_rows)
    return X, score.argsort().argsort() * n_levels // n_rows


def make_random_case(seed, model_name=None, **overrides):
    """Return a `Case` with random data and parameters, except for those in `overrides`."""
    rng = np.random.default_rng(seed)
    model_name = model_name or MODEL_NAMES[seed % len(MODEL_NAMES)]
    class_count = rng.integers(2, 7)
    row_count = rng.integers(12, 60)
    column_count = rng.choice([1, 3, 6, 40])
    X, ranks = make_ordinal_data(row_count, column_count, class_count, seed, noise=rng.choice([0, 0.5, 5]))
    X = X * rng.choice([1, 0.1, 5], column_count) + rng.choice([0, 2])
    if rng.random() < 0.3:
        X = sp.csr_array(X * (rng.random(X.shape) < 0.5))
    positions = np.cumsum(rng.integers(1, 3, class_count)) - rng.choice([0, 4])
    parameters = _draw_parameters(rng, model_name, positions)
    inputs = {}
    if rng.random() < 0.4:
        inputs["sample_weight"] = rng.integers(0, 4, row_count).astype(float)
        inputs["sample_weight"][np.unique(ranks, return_index=True)[1]] = 1.5
    if rng.random() < 0.2 and model_name != "RoundedRegression":
        inputs["sample_cost"] = _draw_costs(rng, model_name, ranks, class_count)
    model = getattr(minrisk, model_name)(**parameters | overrides)
    return Case(model, X, positions[ranks], inputs, ranks, positions)


def compute_reference_objectives(case):
    """Return CVXPY's optimal objective, and its value of the objective at the fitted model's attributes."""
    model = case.model
    X = case.X.toarray() if sp.issparse(case.X) else case.X
    row_weights = case.inputs.get("sample_weight", np.ones(len(X)))
    center, scale = _compute_standardization(case, X, row_weights)
    if model.priors:
        class_factors = np.array(list(model.priors.values())) / np.bincount(case.ranks, row_weights)
        row_weights = row_weights * class_factors[case.ranks]
    regret = case.inputs.get("sample_cost", model.cost[case.ranks])
    regret = regret - regret[np.arange(len(X)), case.ranks, None]
    if isinstance(model, minrisk.RoundedRegression):
        regret = regret * _compute_rounded_regression_scale(case)

    weights = cp.Variable(model.coef_.shape, value=model.coef_ * scale)
    projections = ((X - center) / scale) @ weights.T
    is_svor = isinstance(model, minrisk.SVOR)
    define_losses = _define_threshold_losses if is_svor else _define_rescaled_losses
    losses, intercepts = define_losses(case, projections, model.coef_ @ center, regret)
    penalty = cp.sum_squares(weights) + model.penalize_intercept * cp.sum_squares(intercepts)
    objective = model.alpha / 2 * penalty + (row_weights / row_weights.sum()) @ losses

    achieved = float(objective.value)
    if achieved <= 1e-11 * regret.max():  # Every loss is nonnegative.
        return 0.0, achieved
    return _minimize(objective, intercepts if is_svor else None, achieved, regret.max()), achieved


def assert_bounds_overlap(actual, expected):
    """Assert that two results are optimal, and that each one's lower bound is below the other's objective."""
    assert actual.status == expected.status == "optimal"
    assert (actual.certified, actual.features) == (True, "exact")
    assert actual.objective * (1 - actual.gap) <= expected.objective * (1 + 1e-10)
    assert expected.objective * (1 - expected.gap) <= actual.objective * (1 + 1e-10)


def assert_certified(case):
    """Fit the model. Assert that its objective is as reported, and that its bound is below CVXPY's value."""
    result = case.model.fit(case.X, case.y, **case.inputs).result_
    optimum, achieved = compute_reference_objectives(case)
    tolerance = 1e-10 * np.max(case.inputs.get("sample_cost", case.model.cost)) + 1e-10
    if isinstance(case.model, minrisk.RoundedRegression):  # Its scores scale with the squared positions.
        tolerance += 1e-10 * np.ptp(case.positions) ** 2
    assert result.status == "optimal"
    assert result.gap <= case.model.tol
    assert result.certified or not case.model.alpha
    assert abs(result.objective - achieved) <= 1e-8 * achieved + tolerance
    assert result.objective * (1 - result.gap) <= optimum * (1 + 1e-10) + tolerance
    assert optimum <= result.objective * (1 + 1e-4) + 1e4 * tolerance, "CVXPY did not converge."


def _draw_parameters(rng, model_name, positions):
    class_count = len(positions)
    distance = positions - positions[:, None]
    cost_tables = [
        abs(distance),
        distance**2,
        1 - np.eye(class_count),
        np.maximum(3 * distance, -distance),
        _draw_costs(rng, model_name, np.arange(class_count), class_count),
    ]
    parameters = {
        "cost": cost_tables[rng.integers(5)] * rng.choice([1, 0.01, 30]),
        "alpha": rng.choice([1, 1e-2, 1e-4, 0]),
        "penalize_intercept": rng.random() < 0.4,
        "standardize": rng.random() < 0.5,
    }
    if rng.random() < 0.3:
        parameters["priors"] = dict(zip(positions, rng.random(class_count) + 0.1, strict=True))
    parameters["tol"] = rng.choice([1e-2, 1e-4, 1e-7])
    if model_name == "SVOR":
        parameters["constraints"] = rng.choice(["implicit", "explicit"])
    else:
        parameters["rescale"] = rng.choice(["margin", "slack"])
    if model_name == "PiecewiseMORD":
        parameters["cuts"] = positions[np.unique([0, rng.integers(class_count), class_count - 1])].tolist()
    if model_name == "BasisClassifier":
        parameters["basis"] = rng.normal(size=(class_count, rng.integers(1, 4)))
    return parameters


def _draw_costs(rng, model_name, true_ranks, class_count):
    """Return a row of costs for each of `true_ranks`. For SVOR they increase away from the true rank."""
    rows = np.arange(len(true_ranks))
    shape = len(true_ranks), class_count
    if model_name == "SVOR":
        cumulative = np.cumsum(rng.random(shape) ** 3, axis=1)
        return np.abs(cumulative - cumulative[rows, true_ranks, None])
    table = rng.random(shape) * (rng.random(shape) < 0.9)
    table[rows, (true_ranks + 1) % class_count] += 0.1
    table[rows, true_ranks] = 0
    return table + rng.choice([0, 0.5])


def _compute_standardization(case, X, row_weights):
    if not case.model.standardize:
        return np.zeros(X.shape[1]), np.ones(X.shape[1])
    mean = np.average(X, axis=0, weights=row_weights)
    scale = np.sqrt(np.average((X - mean) ** 2, axis=0, weights=row_weights))
    scale[scale == 0] = 1
    return np.zeros(X.shape[1]) if sp.issparse(case.X) else mean, scale


def _compute_rounded_regression_scale(case):
    positions = case.positions.astype(float)
    regret = case.model.cost - np.diag(case.model.cost)[:, None]
    return np.diff(positions).mean() * abs(positions - positions[:, None]).mean() / regret.mean()


def _define_threshold_losses(case, projections, shift, regret):
    """Return SVOR's loss of each row, and the variable of its thresholds."""
    ranks = case.ranks[:, None]
    indices = np.arange(len(case.positions) - 1)
    thresholds = cp.Variable((1, len(indices)), value=case.model.thresholds_[None] - shift)
    signs = np.where(indices < ranks, -1, 1)
    increments = np.abs(np.diff(regret))
    if case.model.constraints == "explicit":
        increments *= (indices == ranks) | (indices == ranks - 1)
    outputs = projections @ np.ones((1, len(indices))) - np.ones((len(ranks), 1)) @ thresholds
    return cp.sum(cp.multiply(increments, cp.pos(1 + cp.multiply(signs, outputs))), axis=1), thresholds


def _define_rescaled_losses(case, projections, shift, regret):
    """Return the margin-rescaled or slack-rescaled loss of each row, and the variable of the intercepts."""
    model = case.model
    positions = case.positions.astype(float)
    row_count, class_count = regret.shape
    if isinstance(model, minrisk.RoundedRegression):
        bias = np.linalg.lstsq(2 * positions[:, None], model.intercept_ + positions**2)[0]
        intercepts = cp.Variable((1, 1), value=(shift + bias)[None])
        scores = (projections + intercepts) @ (2 * positions[None]) - np.tile(positions**2, (row_count, 1))
    else:
        basis = _make_basis(model, positions)
        intercepts = cp.Variable((1, class_count), value=model.intercept_[None] + basis @ shift)
        scores = projections @ basis.T + np.ones((row_count, 1)) @ intercepts
    true_scores = cp.reshape(scores[np.arange(row_count), case.ranks], (-1, 1), order="C")
    differences = scores - true_scores @ np.ones((1, class_count))
    terms = regret + differences if model.rescale == "margin" else cp.multiply(regret, 1 + differences)
    return cp.max(terms, axis=1), intercepts


def _make_basis(model, positions):
    model_name = type(model).__name__
    if model_name == "PiecewiseMORD":
        return np.column_stack([np.interp(positions, model.cuts, unit) for unit in np.eye(len(model.cuts))])
    if model_name == "BasisClassifier":
        return model.basis
    return positions[:, None] if model_name == "MORD" else np.eye(len(positions))


def _minimize(objective, ordered_thresholds, achieved, max_regret):
    """Return the lowest feasible objective that Clarabel reaches. It fails on about 1 problem in 1,000."""
    constraints = []
    if ordered_thresholds is not None:
        pair_count = ordered_thresholds.size - 1
        constraints = [ordered_thresholds[0, k] <= ordered_thresholds[0, k + 1] for k in range(pair_count)]
    scaled = cp.Problem(cp.Minimize(objective / max(achieved, 1e-6 * max_regret)), constraints)
    unscaled = cp.Problem(cp.Minimize(objective), constraints)
    tight_tolerances = {"tol_gap_abs": 1e-10, "tol_gap_rel": 1e-10, "tol_feas": 1e-10}
    optimum = np.inf
    for problem, options in [(scaled, tight_tolerances), (unscaled, tight_tolerances), (unscaled, {})]:
        with contextlib.suppress(cp.SolverError):
            problem.solve(cp.CLARABEL, **options)
            if constraints:
                ordered_thresholds.value = np.sort(ordered_thresholds.value)
            optimum = min(optimum, float(objective.value))
        if optimum <= achieved * (1 + 1e-4):
            break
    return optimum
