"""Prediction sets and intervals, in simulation."""

import numpy as np
import pytest
from sklearn.frozen import FrozenEstimator
from sklearn.neighbors import KNeighborsClassifier

from minrisk import MinimumCost, MultinomialLogistic


@pytest.mark.parametrize("cost", ["zero_one", "absolute"])
@pytest.mark.parametrize("coverage", [0.8, 0.95])
def test_mean_coverage_equals_the_request_on_small_calibration_sets(cost, coverage, draw_levels):
    frozen = FrozenEstimator(MultinomialLogistic().fit(*draw_levels(40, 1000, level_count=5)))
    X, y = draw_levels(3000, 1001, level_count=5)
    model = MinimumCost(frozen, cost, coverage=coverage)
    coverages = [
        model.fit(*draw_levels(59, seed, 5)).predict_set(X)[np.arange(len(y)), y].mean()
        for seed in range(100)
    ]
    standard_error = np.sqrt(np.var(coverages) / 100 + coverage * (1 - coverage) / len(y))
    assert np.mean(coverages) == pytest.approx(coverage, abs=3 * standard_error)


def test_intervals_are_contiguous_for_multimodal_probabilities(draw_levels):
    order = np.array(["e", "d", "a", "c", "b", "f"])
    X, y = draw_levels(2000, 0, level_count=6)
    model = MinimumCost(KNeighborsClassifier(25), order=order, coverage=0.9).fit(X, order[y])
    X, y = draw_levels(3000, 1, level_count=6)
    lower, upper = (
        np.array([order.tolist().index(label) for label in ends]) for ends in model.predict_interval(X)
    )
    ranks = model.class_ranks_
    np.testing.assert_array_equal(model.predict_set(X), (lower[:, None] <= ranks) & (ranks <= upper[:, None]))
    assert 0.88 < np.mean((lower <= y) & (y <= upper)) < 0.94  # Tied probabilities make it conservative.


def test_sets_need_coverage_and_intervals_need_an_order(draw_levels):
    X, y = draw_levels(200, 0)
    assert not hasattr(MinimumCost(MultinomialLogistic()).fit(X, y), "predict_set")
    with pytest.raises(ValueError, match="needs ordered labels"):
        MinimumCost(MultinomialLogistic(), coverage=0.9).fit(X, y).predict_interval(X)
