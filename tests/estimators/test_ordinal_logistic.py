import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from hinge_reference import make_ordinal_data
from smooth_reference import DISTRIBUTIONS

from minrisk import OrdinalLogistic


@pytest.mark.parametrize("link", DISTRIBUTIONS)
def test_outliers_give_an_optimal_fit_and_valid_probabilities(link):
    X, y = make_ordinal_data(2000, 3, 4, noise=1)
    X[:3, 0] = 300, -300, 80
    model = OrdinalLogistic(link, alpha=0).fit(X, y)
    assert model.result_.status == "optimal"
    probabilities = model.predict_proba(np.vstack([X, 1e6 * X, 1e200 * X]))
    assert probabilities.min() >= 0
    np.testing.assert_allclose(probabilities.sum(axis=1), 1, rtol=1e-14)


def test_hundreds_of_levels_recover_the_true_parameters():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(6000, 2))
    latent = X @ [1, -2] + rng.logistic(size=6000)
    model = OrdinalLogistic(alpha=0).fit(X, latent.argsort().argsort() // 15)
    assert len(model.thresholds_) == 399
    assert (np.diff(model.thresholds_) > 0).all()
    assert (np.abs(model.coef_ - [1, -2]) < 3 * model.standard_errors_).all()
    assert np.abs(model.thresholds_ - np.sort(latent)[14:-1:15])[20:-20].max() < 0.2


@pytest.mark.parametrize("link", DISTRIBUTIONS)
def test_absent_levels_keep_their_columns(link):
    X, y = make_ordinal_data(n_levels=3)
    labels = np.array([1, 2, 4])[y]
    full, plain = OrdinalLogistic(link, order=range(6)).fit(X, labels), OrdinalLogistic(link).fit(X, labels)
    probabilities = full.predict_proba(X)
    assert not probabilities[:, [0, 3, 5]].any()
    np.testing.assert_allclose(probabilities[:, [1, 2, 4]], plain.predict_proba(X))
    np.testing.assert_array_equal(full.predict(X), plain.predict(X))
    assert np.isfinite(full.decision_function(X)).all()


def test_a_very_rare_level_in_the_middle_is_certified():
    X, y = make_ordinal_data(2000)
    model = OrdinalLogistic().fit(X, y, np.where(y == 2, 1e-5, 1))
    assert model.result_.status == "optimal"


def test_text_labels_need_an_order_and_follow_it():
    X, y = make_ordinal_data(n_levels=3)
    order = ["low", "mid", "high"]
    labels = np.array(order)[y]
    with pytest.raises(ValueError, match="order="):
        OrdinalLogistic().fit(X, labels)
    model, coded = (
        OrdinalLogistic().fit(X, pd.Categorical(labels, order, ordered=True)),
        OrdinalLogistic().fit(X, y),
    )
    np.testing.assert_allclose(model.predict_proba(X), coded.predict_proba(X)[:, [2, 0, 1]])
    # Under the absolute cost the logit predicts the level whose interval holds z, which the scores give too.
    z = X @ model.coef_.T
    np.testing.assert_array_equal(model.predict(X), model.order_[(z > model.thresholds_).sum(axis=1)])
    np.testing.assert_array_equal(
        model.predict(X), model.classes_[(z @ model.basis_.T + model.intercept_).argmax(1)]
    )


def test_ranges_of_one_level_are_plain_labels():
    X, y = make_ordinal_data()
    plain, ranged = (OrdinalLogistic(alpha=0).fit(X, y, y_upper=upper) for upper in (None, y))
    np.testing.assert_allclose(ranged.standard_errors_, plain.standard_errors_)
    np.testing.assert_allclose(ranged.predict_proba(X), plain.predict_proba(X))


def test_levels_that_no_label_splits_share_their_probability():
    X, y = make_ordinal_data(n_levels=3)
    model = OrdinalLogistic(order=range(20, 50), alpha=0).fit(X, 20 + 10 * y, y_upper=29 + 10 * y)
    decades = OrdinalLogistic(alpha=0).fit(X, y)
    np.testing.assert_allclose(
        model.predict_proba(X).reshape(-1, 3, 10).sum(axis=2), decades.predict_proba(X), atol=1e-12
    )
    center = model.predict_proba(X.mean(axis=0, keepdims=True)).reshape(3, 10)
    np.testing.assert_allclose(center, center.mean(axis=1, keepdims=True) * np.ones(10))
    assert list(model.summary().to_frame().index[-2:]) == ["29|30", "39|40"]


def test_a_level_may_occur_only_as_an_upper_end():
    X, y = make_ordinal_data(n_levels=3)
    model = OrdinalLogistic().fit(X, y, y_upper=np.where(y == 2, 3, y))
    assert model.classes_.tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize("seed", range(12))
def test_ranges_that_leave_levels_empty_agree_with_cvxpy(seed):
    rng = np.random.default_rng(seed)
    X, y = make_ordinal_data(50, 2, 8, seed, noise=2)
    low, high = np.maximum(y - rng.integers(0, 3, 50), 0), np.minimum(y + rng.integers(1, 3, 50), 7)
    low[0], high[0], low[1], high[1] = 0, 0, 7, 7
    model = OrdinalLogistic(order=range(8), alpha=0.01, standardize=False).fit(X, low, y_upper=high)
    w, thresholds = cp.Variable(2), cp.Variable(7)
    z, closed = X @ w, (low > 0) & (high < 7)
    loss = cp.sum(cp.logistic(thresholds[low[low > 0] - 1] - z[low > 0]))
    loss += cp.sum(cp.logistic(z[high < 7] - thresholds[high[high < 7]]))
    loss -= cp.sum(cp.log(1 - cp.exp(thresholds[low[closed] - 1] - thresholds[high[closed]])))
    objective = loss / 50 + 0.005 * cp.sum_squares(w)
    optimum = cp.Problem(cp.Minimize(objective), [cp.diff(thresholds) >= 0]).solve(cp.CLARABEL)
    assert model.result_.objective == pytest.approx(optimum, rel=2e-6)
    assert (np.diff(model.thresholds_) >= 0).all()
    inside = (np.arange(8) >= low[:, None]) & (np.arange(8) <= high[:, None])
    assert np.log((model.predict_proba(X) * inside).sum(axis=1)).sum() == pytest.approx(model.log_likelihood_)


@pytest.mark.parametrize(
    ("upper", "message"),
    [
        (lambda y: y[::-1], "must not be below y"),
        (lambda y: y[1:], "y_upper has 199 labels"),
        (lambda y: np.full(len(y), 4), "nothing to learn"),
        (lambda y: np.where(y > 2, np.nan, y), "y_upper has a missing label"),
    ],
)
def test_invalid_ranges_are_refused(upper, message):
    X, y = make_ordinal_data()
    with pytest.raises(ValueError, match=message):
        OrdinalLogistic().fit(X, y, y_upper=upper(y))
