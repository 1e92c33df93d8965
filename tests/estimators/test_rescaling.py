"""Distance rescaling, and the choice that rescale="auto" makes."""

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose

from minrisk import MORD, CrammerSinger, PiecewiseMORD, RoundedRegression, costs
from minrisk.estimators.formulations.rescaling import make_quadratic_majorant
from minrisk.losses.hinge import Regret

LEVELS = np.arange(5)
DISTANCES = np.abs(LEVELS - LEVELS[:, None])
UNDER_3 = costs.asymmetric(over=1, under=3)(LEVELS[:, None], LEVELS)


def make_data(row_count=120, feature_count=3, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(row_count, feature_count))
    latent = X[:, 0] + 0.7 * rng.normal(size=row_count)
    return X, latent.argsort().argsort() * len(LEVELS) // row_count


def assert_optimal(model, X, y, margins, slopes):
    """Check `result_` against the CVXPY objective with the loss max_k margins + slopes * (s[k] - s[y])."""
    weights = cp.Variable(model.coef_.shape, value=model.coef_)
    intercepts = cp.Variable((1, len(LEVELS)), value=model.intercept_[None])
    scores = X @ weights.T @ model.basis_.T + np.ones((len(y), 1)) @ intercepts
    differences = scores - scores[np.arange(len(y)), y][:, None]
    loss = cp.sum(cp.max(margins + cp.multiply(slopes, differences), axis=1)) / len(y)
    objective = loss + model.alpha_ / 2 * cp.sum_squares(weights)
    result = model.result_
    assert result.objective == pytest.approx(objective.value, rel=1e-9)
    optimum = cp.Problem(cp.Minimize(objective)).solve(cp.CLARABEL)
    assert result.objective * (1 - result.gap) <= optimum * (1 + 1e-7)
    assert result.gap <= model.tol


@pytest.mark.parametrize("estimator_class", [MORD, PiecewiseMORD, CrammerSinger])
def test_linear_cost_is_divided_by_level_distance(estimator_class):
    X, y = make_data()
    model = estimator_class(cost=UNDER_3, rescale="distance", standardize=False).fit(X, y)
    assert_optimal(model, X, y, UNDER_3[y], (UNDER_3 / np.maximum(DISTANCES, 1))[y])


@pytest.mark.parametrize("seed", range(4))
def test_sample_cost_is_divided_by_symmetrized_class_cost(seed):
    X, y = make_data(seed=seed)
    rng = np.random.default_rng(seed)
    cost = rng.uniform(0.5, 3, (5, 5)) * (DISTANCES > 0)
    cost[0, 1:3] = cost[1, 0] = 0
    sample_cost = cost[y] * rng.uniform(0.2, 2, (len(y), 5))
    model = CrammerSinger(standardize=False).fit(X, y, sample_cost=sample_cost)
    class_costs = np.array([sample_cost[y == level].mean(axis=0) for level in LEVELS])
    distances = class_costs + class_costs.T
    distances[distances == 0] = np.inf
    distances /= np.median(distances.min(axis=1))
    assert model.rescale_ == "distance"
    assert_optimal(model, X, y, sample_cost, sample_cost / distances[y])


@pytest.mark.filterwarnings("ignore:The model does not beat a constant")
@pytest.mark.parametrize(("over", "under"), [(1, 1), (1, 3), (10, 1)])
def test_rounded_regression_without_signal_predicts_best_constant(over, under):
    # The mean and the expectiles of these labels round to other levels than their quantiles do.
    y = LEVELS.repeat([11, 44, 4, 4, 37])
    cost = costs.asymmetric(over, under)(LEVELS[:, None], LEVELS)
    X = np.random.default_rng(0).normal(size=(len(y), 30))
    model = RoundedRegression(cost=cost, alpha=1e3).fit(X, y)
    assert set(model.predict(X)) == {cost[y].sum(axis=0).argmin()}


def test_rounded_regression_has_pinball_loss_under_linear_cost():
    X, y = make_data()
    model = RoundedRegression(cost=UNDER_3, rescale="distance", standardize=False).fit(X, y)
    weights = cp.Variable(X.shape[1])
    residuals = X @ weights + cp.Variable() - y
    # The cost is scaled to the mean of the absolute cost, and the extreme levels have a one-sided loss.
    losses = cp.multiply(y < 4, cp.pos(residuals)) + 3 * cp.multiply(y > 0, cp.neg(residuals))
    optimum = cp.Problem(cp.Minimize(cp.mean(losses) + model.alpha_ / 2 * cp.sum_squares(weights))).solve()
    assert model.result_.objective == pytest.approx(optimum, rel=model.tol)


@pytest.mark.parametrize("cost", ["absolute", "squared", 7 * DISTANCES])
def test_distance_equals_margin_rescaling_for_symmetric_cost(cost):
    X, y = make_data()
    margin, distance = (MORD(cost=cost, rescale=name, tol=1e-8).fit(X, y) for name in ("margin", "distance"))
    assert distance.result_.objective == pytest.approx(margin.result_.objective, rel=1e-7)


def test_distance_equals_slack_rescaling_for_two_classes():
    X, y = make_data()
    model = CrammerSinger(cost=[[0, 1], [3, 0]], tol=1e-9)
    slack_coef = model.set_params(rescale="slack").fit(X, y > 2).coef_
    assert_allclose(model.set_params(rescale="distance").fit(X, y > 2).coef_, slack_coef, atol=1e-6)


@pytest.mark.parametrize(
    ("estimator_class", "over", "under"),
    [(MORD, 1, 3), (MORD, 10, 1), (CrammerSinger, 1, 3), (CrammerSinger, 10, 1), (PiecewiseMORD, 1, 3)],
)
def test_default_approaches_bayes_risk_under_asymmetric_cost(estimator_class, over, under):
    cost = costs.asymmetric(over, under)(LEVELS[:, None], LEVELS)
    probabilities = np.array([np.exp(-0.3 * (LEVELS - center) ** 2) for center in np.linspace(-1, 5, 40)])
    probabilities /= probabilities.sum(axis=1, keepdims=True)
    grid = np.linspace(-1, 1, 40)[:, None]
    risks = probabilities @ cost

    def compute_risk_ratio(rescale):
        model = estimator_class(cost=cost, rescale=rescale)
        model.fit(grid.repeat(5, axis=0), np.tile(LEVELS, 40), (1000 * probabilities).round().ravel())
        return risks[np.arange(40), model.predict(grid)].mean() / risks.min(axis=1).mean()

    assert compute_risk_ratio("auto") < 1.02
    assert compute_risk_ratio("margin") > 1.04


@pytest.mark.parametrize(
    ("model", "feature_count", "expected"),
    [
        (MORD(), 3, "margin"),
        (MORD(cost="squared"), 3, "margin"),
        (MORD(cost="zero_one"), 3, "thresholds"),
        (MORD(cost="zero_one"), 30, "thresholds"),
        (MORD(cost=UNDER_3), 3, "thresholds"),
        (MORD(cost=UNDER_3), 30, "distance"),
        (MORD(cost=UNDER_3, kernel="rbf"), 3, "distance"),
        (RoundedRegression(), 3, "thresholds"),
        (RoundedRegression(), 30, "distance"),
        (RoundedRegression(cost="squared"), 3, "thresholds"),
        (PiecewiseMORD(cost="zero_one"), 3, "margin"),
        (PiecewiseMORD(cost=UNDER_3), 3, "distance"),
        (CrammerSinger(), 3, "margin"),
    ],
)
def test_automatic_rescaling(model, feature_count, expected):
    model.fit(*make_data(feature_count=feature_count))
    assert model.rescale_ == expected
    assert model.result_.scope == ("weights" if expected == "thresholds" else "model")


@pytest.mark.filterwarnings("ignore:The model does not beat a constant")
@pytest.mark.parametrize("estimator_class", [MORD, PiecewiseMORD, CrammerSinger])
def test_default_never_costs_more_than_constant_in_training(estimator_class):
    # Under the squared cost the middle class is best, but margin rescaling follows the majority.
    X = np.repeat([0.0, 1.0], 100)[:, None]
    y = np.repeat([0, 1, 2, 0, 1, 2], [58, 10, 32, 32, 10, 58])
    margin_model = estimator_class(cost="squared", rescale="margin").fit(X, y)
    assert margin_model.score(X, y) < -1.3
    assert margin_model.result_.scope == "model"
    model = estimator_class(cost="squared").fit(X, y)
    assert model.score(X, y) == pytest.approx(-0.9)
    assert model.result_.scope == "weights"
    assert_allclose(model.coef_, margin_model.coef_)


def test_threshold_rescaling_requires_one_weight_vector():
    with pytest.raises(ValueError, match='rescale="thresholds" needs one weight vector'):
        PiecewiseMORD(rescale="thresholds").fit(*make_data())


@pytest.mark.parametrize("seed", range(3))
def test_quadratic_majorant_matches_definition(seed):
    rng = np.random.default_rng(seed)
    positions = np.cumsum(rng.uniform(0.5, 2, 5))
    table = rng.random((5, 5)) * (DISTANCES > 0)
    expected = np.zeros((5, 5))
    for true, predicted in np.argwhere(DISTANCES):
        between = [k for k in LEVELS if k != true and min(true, predicted) <= k <= max(true, predicted)]
        squares = (positions - positions[true]) ** 2
        expected[true, predicted] = squares[predicted] * max(table[true, k] / squares[k] for k in between)
    assert_allclose(make_quadratic_majorant(Regret(table, LEVELS), positions).table, expected)
