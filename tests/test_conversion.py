"""Theorem 1 of the MORD paper: thresholds and intercepts define the same classifier."""

import numpy as np
import pytest
from hinge_reference import make_ordinal_data
from numpy.testing import assert_array_equal

from minrisk import MORD, SVOR, RoundedRegression
from minrisk.conversion import degenerate_classes, intercepts_to_thresholds, thresholds_to_intercepts

# Eighths are exact in binary, so the grid includes exact ties.
Z = np.arange(-400, 401) / 8


def predict_by_thresholds(z, thresholds):
    return (z[:, None] > thresholds).sum(axis=1)


@pytest.mark.parametrize("seed", range(50))
def test_both_forms_give_the_same_predictions(seed):
    rng = np.random.default_rng(seed)
    level_count = rng.integers(2, 9)
    positions = np.cumsum(rng.integers(1, 3, level_count)) - 3
    thresholds = np.sort(rng.integers(-4, 5, level_count - 1))
    intercepts = thresholds_to_intercepts(thresholds, positions)
    assert_array_equal(
        (Z[:, None] * positions + intercepts).argmax(axis=1), predict_by_thresholds(Z, thresholds)
    )

    intercepts = rng.integers(-6, 7, level_count)
    predicted = (Z[:, None] * positions + intercepts).argmax(axis=1)
    assert_array_equal(predicted, predict_by_thresholds(Z, intercepts_to_thresholds(intercepts, positions)))
    fine_grid_ranks = (np.linspace(-13, 13, 20_001)[:, None] * positions + intercepts).argmax(axis=1)
    assert_array_equal(
        degenerate_classes(intercepts, positions), np.setdiff1d(np.arange(level_count), fine_grid_ranks)
    )


@pytest.mark.parametrize("model_class", [MORD, RoundedRegression, SVOR])
@pytest.mark.parametrize("row_count", [300, 30_000])
def test_a_models_thresholds_give_its_predictions(model_class, row_count):
    X, y = make_ordinal_data(row_count, 3, 5)
    model = model_class(order=range(-1, 6)).fit(X[:300] + 3, y[:300])
    assert_array_equal(
        model.order_[predict_by_thresholds((X + 3) @ model.coef_[0], model.thresholds_)], model.predict(X + 3)
    )


@pytest.mark.parametrize(
    ("thresholds", "positions", "message"),
    [
        ([1, 0], None, "thresholds must not decrease"),
        ([0, np.nan], None, "thresholds must be a list of finite numbers"),
        ([0, 1], [1, 2], "positions must be 3 increasing numbers"),
        ([0, 1], [1, 2, 2], "positions must be 3 increasing numbers"),
    ],
)
def test_invalid_input_raises(thresholds, positions, message):
    with pytest.raises(ValueError, match=message):
        thresholds_to_intercepts(thresholds, positions)
