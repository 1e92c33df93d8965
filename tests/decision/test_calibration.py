"""Calibration in `MinimumCost`."""

import numpy as np
import pytest
from sklearn.calibration import CalibratedClassifierCV
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC

import minrisk
from minrisk import MORD, MinimumCost, OrdinalLogistic

ORDER = np.array(["low", "mid", "high"])
each_method = pytest.mark.parametrize("method", ["sigmoid", "isotonic", "temperature"])


@each_method
def test_two_class_calibration_equals_scikit_learn(method, draw_levels):
    frozen = FrozenEstimator(LinearSVC().fit(*draw_levels(200, 0, level_count=2)))
    X, y = draw_levels(500, 1, level_count=2)
    expected = CalibratedClassifierCV(frozen, method=method).fit(X, y).predict_proba(X)
    np.testing.assert_allclose(
        MinimumCost(frozen, calibration=method).fit(X, y).predict_proba(X), expected, atol=1e-3
    )


@each_method
def test_calibration_is_independent_of_how_the_levels_are_coded(method, draw_levels):
    X, y = draw_levels(900, 0)
    X_new, y_new = draw_levels(3000, 1)
    reference_score = OrdinalLogistic().fit(X, y).score(X_new, y_new)
    for labels, inner, order in [
        (np.arange(3), MORD(), None),
        (np.arange(3) + 2020, MORD(), None),
        (ORDER, MORD(order=ORDER), None),
        (ORDER, MORD(), ORDER),
        (ORDER, make_pipeline(StandardScaler(), MORD(order=ORDER)), None),
    ]:
        model = MinimumCost(inner, "absolute", order=order, calibration=method).fit(X, labels[y])
        assert model.score(X_new, labels[y_new]) == pytest.approx(reference_score, abs=0.02)


@each_method
@pytest.mark.parametrize("inner", [MORD(), LogisticRegression()], ids=repr)
def test_class_with_one_row_or_none_is_calibrated(method, inner, draw_levels):
    X, y = draw_levels(600, 0)
    y[0] = 3
    model = MinimumCost(inner, "absolute", order=range(5), calibration=method).fit(X, y)
    np.testing.assert_allclose(
        model.predict_proba(X).mean(axis=0), np.bincount(y, minlength=5) / 600, atol=0.08
    )


def test_fold_that_lacks_a_common_class_raises(draw_levels):
    X, y = draw_levels(300, 0)
    with pytest.raises(ValueError, match="training fold of cv lacks the classes"):
        MinimumCost(LogisticRegression(), calibration="sigmoid", cv=KFold(2)).fit(X[y.argsort()], np.sort(y))


@each_method
def test_calibrated_model_is_saved(method, draw_levels, tmp_path):
    X, y = draw_levels(300, 0)
    model = MinimumCost(MORD(order=ORDER), "absolute", calibration=method).fit(X, ORDER[y])
    minrisk.save(model, tmp_path / "model")
    np.testing.assert_array_equal(minrisk.load(tmp_path / "model").predict_proba(X), model.predict_proba(X))
