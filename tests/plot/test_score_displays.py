"""The displays that are computed from scores or probabilities."""

import matplotlib.pyplot as plt
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.calibration import calibration_curve

from minrisk import MORD, AutoClassifier, CrammerSinger, plot


def test_thresholds_partition_the_scores_into_the_predictions(dataset, pipeline, render_literal_texts):
    X, y, _, order = dataset
    display = plot.ThresholdsDisplay.from_estimator(pipeline, X, y)
    assert_array_equal(
        np.array(order)[np.searchsorted(display.thresholds, display.scores)], pipeline.predict(X)
    )
    assert set(order) <= render_literal_texts(display)


@pytest.mark.parametrize("order", [None, [0, 1, 2, 3]])
@pytest.mark.parametrize("absent_rank", [0, 1, 3])
def test_a_level_absent_from_training_gets_an_empty_interval(dataset, order, absent_rank):
    X, _, ranks, _ = dataset
    is_train = ranks != absent_rank
    model = MORD(order=order).fit(X[is_train], ranks[is_train])
    display = plot.ThresholdsDisplay.from_estimator(model, X, ranks)
    assert_array_equal(np.searchsorted(display.thresholds, display.scores), model.predict(X))
    assert np.ptp(display.ax_.get_xlim()) < 2 * np.ptp(display.scores)


def test_binary_calibration_matches_scikit_learn():
    probabilities = np.random.default_rng(1).uniform(size=1001)
    y = np.random.default_rng(2).uniform(size=1001) < probabilities**2
    display = plot.CalibrationDisplay.from_predictions(y, np.c_[1 - probabilities, probabilities], n_bins=7)
    observed, predicted = calibration_curve(y, probabilities, n_bins=7, strategy="quantile")
    assert_allclose(display.lines_[0].get_data(), [predicted, observed], atol=0.01)


@pytest.mark.parametrize("is_ordered", [False, True])
def test_true_probabilities_are_calibrated_in_any_label_order(dataset, render_literal_texts, is_ordered):
    order = dataset.order
    rng = np.random.default_rng(3)
    probabilities = rng.dirichlet([1, 2, 0.5, 1], 20_000)
    y = np.array(order)[rng.multinomial(1, probabilities).argmax(axis=1)]
    y_prob = probabilities[:, np.argsort(order)]
    display = plot.CalibrationDisplay.from_predictions(y, y_prob, order=order if is_ordered else None)
    for predicted, observed in display.curves.values():
        assert_allclose(observed, predicted, atol=0.04)
    expected_names = {f"above {label}" for label in order[:3]} if is_ordered else set(order)
    assert expected_names <= render_literal_texts(display)


def test_an_auto_classifier_is_plotted_through_its_encoder(dataset):
    _, y, ranks, order = dataset
    X = dataset.X.assign(category=np.where(ranks % 2, "odd", "even"))
    priors = dict(zip(order, [4, 3, 2, 1], strict=True))
    auto = AutoClassifier(order=order, priors=priors, models=["ordinal-logistic"], n_jobs=1).fit(X, y)
    display = plot.ThresholdsDisplay.from_estimator(auto, X, y)
    assert_allclose(display.scores, auto.encoder_.transform(X) @ auto.model_.coef_[0])
    assert plot.GapDisplay.from_estimator(auto).gaps[-1] == auto.model_.result_.gap
    actual = plot.CalibrationDisplay.from_estimator(auto, X, y)
    expected = plot.CalibrationDisplay.from_predictions(y, auto.predict_proba(X), order=order, priors=priors)
    assert_allclose(actual.curves[f"above {order[1]}"], expected.curves[f"above {order[1]}"])


def test_invalid_input_raises_before_a_figure_is_created(dataset):
    X, y, ranks, _ = dataset
    unordered_model = CrammerSinger().fit(X, y)
    with pytest.raises(ValueError, match="has no thresholds"):
        plot.ThresholdsDisplay.from_estimator(unordered_model, X, y)
    with pytest.raises(ValueError, match="has no predict_proba"):
        plot.CalibrationDisplay.from_estimator(unordered_model, X, y)
    with pytest.raises(ValueError, match="NaN"):
        plot.ThresholdsDisplay.from_estimator(MORD().fit(X, ranks), X.assign(b=np.nan), ranks)
    with pytest.raises(ValueError, match=r"shapes \(3,\) and \(2,\), but have \(3,\) and \(1,\)"):
        plot.ThresholdsDisplay.from_predictions([1, 2, 3], [0.1, 0.2, 0.3], [0.15])
    assert not plt.get_fignums()
