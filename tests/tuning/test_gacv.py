import numpy as np
import pytest
from hinge_reference import make_ordinal_data as make_reference_data
from sklearn.base import clone

from minrisk import MSVM, PathSearchCV


def estimate_loss(model, X, y, sample_weight=None):
    search = PathSearchCV(model, {"alpha": [model.alpha]}, cv="gacv", refit=False)
    return -search.fit(X, y, sample_weight).best_score_


@pytest.mark.parametrize("alpha", [3e-2, 1e-3])
@pytest.mark.parametrize(("class_count", "kernel"), [(2, "rbf"), (3, "rbf"), (5, "rbf"), (3, "linear")])
def test_approximates_the_leave_one_out_loss(class_count, kernel, alpha):
    X, y = make_reference_data(60, 8, class_count, noise=1)
    cost = 1 - np.eye(class_count) + np.eye(class_count, k=1) / 2
    model = MSVM(kernel=kernel, gamma=0.1, alpha=alpha, cost=cost, standardize=False, tol=1e-3)

    def compute_loss(fitted, rows):
        scores = fitted.map_scores(X[rows], lambda scores: scores)
        return (cost[y[rows]] * (scores + 1 / (class_count - 1)).clip(0)).sum(axis=1).mean()

    training_loss = compute_loss(clone(model).fit(X, y), slice(None))
    reduced = clone(model).set_params(alpha=alpha * 60 / 59)
    expected = np.mean(
        [compute_loss(reduced.fit(np.delete(X, row, 0), np.delete(y, row)), [row]) for row in range(60)]
    )
    actual = estimate_loss(model, X, y)
    assert actual == pytest.approx(expected, rel=0.2)
    assert abs(actual - expected) < expected - training_loss


def test_integer_weights_are_repeats_and_other_weights_have_no_scale(make_ordinal_data):
    X, y = make_ordinal_data(50, 3)
    model = MSVM(alpha=0.03, tol=1e-9)
    repeats = np.arange(50) % 3
    expected = estimate_loss(model, X.repeat(repeats, axis=0), y.repeat(repeats))
    assert estimate_loss(model, X, y, repeats) == pytest.approx(expected, rel=1e-2)
    assert estimate_loss(model, X, y, np.full(50, 123.4)) == pytest.approx(
        estimate_loss(model, X, y), rel=1e-2
    )


@pytest.mark.filterwarnings("ignore:The model does not beat a constant")
def test_selects_nearly_the_best_candidate_on_the_three_class_problem():
    def compute_probabilities(X):
        first = 0.97 * np.exp(-3 * X)
        third = np.exp(-2.5 * (X - 1.2) ** 2)
        return np.hstack([first, 1 - first - third, third])

    points = np.linspace(0, 1, 501)[:, None]

    def compute_risk(model):
        return 1 - compute_probabilities(points)[np.arange(len(points)), model.predict(points)].mean()

    ratios = []
    for seed in range(100, 112):
        rng = np.random.default_rng(seed)
        X = rng.random((200, 1))
        y = (rng.random(X.shape) > compute_probabilities(X).cumsum(axis=1)[:, :2]).sum(axis=1)
        grid = {"alpha": np.logspace(-1, -4, 4), "gamma": [0.1, 1, 10]}
        search = PathSearchCV(MSVM(tol=1e-3), grid, cv="gacv").fit(X, y)
        risks = [
            compute_risk(MSVM(tol=1e-3, **candidate).fit(X, y)) for candidate in search.cv_results_["params"]
        ]
        ratios.append(compute_risk(search) / min(risks))
    assert np.mean(ratios) <= 1.05


@pytest.mark.parametrize("class_count", [2, 3])
def test_a_matrix_beyond_kernel_memory_is_approximated(class_count):
    X, y = make_reference_data(400, 8, class_count, noise=1)
    model = MSVM(alpha=1e-3, tol=1e-3)
    expected = estimate_loss(model, X, y)
    actual = estimate_loss(model.set_params(kernel_memory=8e-4), X, y)
    assert actual != expected
    assert actual == pytest.approx(expected, rel=0.1)  # The factor has rank 126.
