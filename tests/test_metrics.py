import numpy as np
import pandas as pd
import pytest
from hinge_reference import make_ordinal_data
from sklearn import metrics as reference
from sklearn.model_selection import cross_val_score

from minrisk import MORD, metrics

TRUE, PREDICTED = np.random.default_rng(0).integers(0, 5, (2, 200))
WEIGHTS = np.random.default_rng(1).random(200)


def test_absent_levels_keep_their_distance():
    assert metrics.mean_absolute_error([0, 0, 4], [4, 4, 0]) == 4
    assert metrics.macro_mean_absolute_error([0, 0, 4], [4, 0, 0]) == 3
    assert metrics.accuracy_within([0, 0, 4], [4, 4, 0], 1) == 0
    assert metrics.mean_absolute_error(list("aae"), list("eea"), order=list("abcde")) == 4


def test_weighted_metrics_match_scikit_learn():
    weighted = {"sample_weight": WEIGHTS}
    assert metrics.mean_absolute_error(TRUE, PREDICTED, **weighted) == pytest.approx(
        reference.mean_absolute_error(TRUE, PREDICTED, **weighted)
    )
    assert metrics.accuracy_within(TRUE, PREDICTED, 0, **weighted) == pytest.approx(
        reference.accuracy_score(TRUE, PREDICTED, **weighted)
    )
    uneven_levels = np.array([0, 1, 1, 6, 9])
    assert metrics.quadratic_kappa(
        uneven_levels[TRUE], uneven_levels[PREDICTED], **weighted
    ) == pytest.approx(
        reference.cohen_kappa_score(
            uneven_levels[TRUE], uneven_levels[PREDICTED], labels=range(10), weights="quadratic", **weighted
        )
    )


def test_priors_are_renormalized_over_the_levels_present():
    cost = [[0, 1, 5], [2, 0, 1], [7, 3, 0]]
    actual = metrics.mean_cost([0, 0, 2], [0, 1, 0], cost, order=[0, 1, 2], priors={0: 0.1, 1: 0.6, 2: 0.3})
    assert actual == pytest.approx(0.25 * 0.5 + 0.75 * 7)


def test_the_confusion_table_is_in_rank_order():
    table = metrics.confusion_table(
        ["low", "high", "high"], ["high", "high", "high"], order=["low", "mid", "high"]
    )
    assert list(table.index) == list(table.columns) == ["low", "mid", "high"]
    assert table.to_numpy().tolist() == [[0, 0, 1], [0, 0, 0], [0, 0, 2]]


def test_text_without_an_order_has_no_distances():
    with pytest.raises(ValueError, match="order="):
        metrics.mean_absolute_error(["low", "high"], ["high", "high"])


def test_scorers_match_scikit_learn_in_value_and_sign():
    X, y = make_ordinal_data()
    errors = cross_val_score(MORD(), X, y, scoring=metrics.scorer(metrics.mean_absolute_error))
    assert errors == pytest.approx(cross_val_score(MORD(), X, y, scoring="neg_mean_absolute_error"))
    assert errors == pytest.approx(cross_val_score(MORD(), X, y))
    model = MORD().fit(X, y)
    expected_kappa = reference.cohen_kappa_score(y, model.predict(X), weights="quadratic")
    assert metrics.scorer(metrics.quadratic_kappa)(model, X, y) == pytest.approx(expected_kappa)


@pytest.mark.parametrize("name", sorted(set(metrics.__all__) - {"scorer"}))
def test_every_metric_applies_order_positions_and_priors(name):
    metric = vars(metrics)[name]
    order = [0, 1, 3, 6, 9]
    y_true, y_pred = np.take(order, [TRUE, PREDICTED])
    priors = dict(zip(order, [0.4, 0.1, 0.1, 0.1, 0.3], strict=True))
    weights = len(TRUE) * (np.array(list(priors.values())) / np.bincount(TRUE))[TRUE]
    actual = metric(y_true, y_pred, order=order, positions="rank", priors=priors)
    np.testing.assert_allclose(actual, metric(TRUE, PREDICTED, sample_weight=weights))
    with pytest.raises(ValueError, match="not in order"):
        metric(y_true, y_pred, order=order[1:])
    with pytest.raises(TypeError, match=f"{name}.. got an unexpected keyword argument 'prior'"):
        metric(y_true, y_pred, prior=priors)


def test_mean_cost_takes_actions_expressions_and_sample_cost():
    y_true, y_pred = ["good", "bad", "bad"], ["decline", "approve", "refer"]
    cost = pd.DataFrame({"approve": [0, "2*Amount"], "refer": 3, "decline": ["Amount", 0]}, ["good", "bad"])
    X = pd.DataFrame({"Amount": [10, 100, 1000]})
    assert metrics.mean_cost(y_true, y_pred, cost, X=X) == pytest.approx((10 + 200 + 3) / 3)
    with pytest.raises(ValueError, match="needs X"):
        metrics.mean_cost(y_true, y_pred, cost)
    sample_cost = pd.DataFrame({"refer": [1, 2, 3], "approve": [4, 5, 6], "decline": [7, 8, 9]})
    assert metrics.mean_cost(y_true, y_pred, sample_cost=sample_cost) == pytest.approx((7 + 5 + 3) / 3)
    assert metrics.mean_cost([0, 1], [1, 1], sample_cost=[[0, 8], [2, 0]]) == 4
