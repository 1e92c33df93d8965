"""The displays that are computed from predicted labels."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import confusion_matrix

from minrisk import CrammerSinger, metrics, plot


def test_confusion_cells_sum_to_the_negated_score(dataset, pipeline, render_literal_texts):
    X, y, _, order = dataset
    weights = np.random.default_rng(1).integers(1, 4, len(y))
    display = plot.ConfusionCostDisplay.from_estimator(pipeline, X, y, sample_weight=weights)
    assert display.image_.get_array().sum() == pytest.approx(-pipeline.score(X, y, sample_weight=weights))
    assert set(order) <= render_literal_texts(display)


def test_confusion_rows_are_true_levels_in_rank_order(dataset, pipeline):
    X, y, _, order = dataset
    predicted = pipeline.predict(X)
    cost = np.arange(16).reshape(4, 4) * (1 - np.eye(4))
    display = plot.ConfusionCostDisplay.from_predictions(y, predicted, cost, order=order)
    expected = confusion_matrix(y, predicted, labels=order, normalize="all") * cost
    assert_allclose(display.image_.get_array(), expected)
    assert [label.get_text() for label in display.ax_.get_yticklabels()] == order


def test_from_predictions_applies_positions_and_priors():
    options = {"positions": "rank", "priors": {1: 0.25, 4: 0.75}}
    confusion = plot.ConfusionCostDisplay.from_predictions([1, 1, 4], [1, 1, 1], **options)
    assert confusion.image_.get_array().tolist() == [[0, 0], [0.75, 0]]
    errors = plot.ErrorLevelsDisplay.from_predictions([1, 1, 4], [1, 1, 1], **options)
    assert_allclose(errors.line_.get_data(), [[0, 1], [0.25, 1]])


def test_negative_costs_get_signed_annotations_and_a_symmetric_color_scale():
    display = plot.ConfusionCostDisplay.from_predictions([0, 1], [0, 0], [[-4, 0], [1, 0]])
    assert [text.get_text() for text in display.ax_.texts] == ["50.0%\n-2", "50.0%\n+0.5"]
    assert display.image_.get_clim() == (-2, 2)


def test_many_levels_get_a_subset_of_ticks():
    ages = np.arange(5, 106)
    ax = plot.ConfusionCostDisplay.from_predictions(ages, ages[::-1]).ax_
    assert 3 <= len(ax.get_xticks()) <= 20
    assert [int(label.get_text()) for label in ax.get_xticklabels()] == list(ax.get_xticks() + 5)


def test_error_levels_match_accuracy_within_and_share_a_legend(dataset, pipeline, render_literal_texts):
    X, y, _, order = dataset
    predicted = pipeline.predict(X)
    first = plot.ErrorLevelsDisplay.from_estimator(pipeline, X, y, name=order[0])
    second = plot.ErrorLevelsDisplay.from_predictions(y, predicted, order=order, name=order[1], ax=first.ax_)
    for display, priors in [(first, pipeline[-1].priors), (second, None)]:
        errors, proportions = display.line_.get_data()
        expected = [metrics.accuracy_within(y, predicted, n, order=order, priors=priors) for n in errors]
        assert_allclose(proportions, expected)
        assert errors[0] == 0
        assert proportions[-1] == pytest.approx(1)
    assert set(order[:2]) <= render_literal_texts(second)


@pytest.mark.parametrize("convert_frame", [pd.DataFrame, pl.from_pandas])
def test_regions_equal_the_prediction_at_each_pixel(dataset, pipeline, render_literal_texts, convert_frame):
    X, y, _, order = dataset
    display = plot.DecisionRegionsDisplay.from_estimator(pipeline, convert_frame(X), y, grid_resolution=20)
    left, right, bottom, top = display.image_.get_extent()
    row, column = np.indices((20, 20)).reshape(2, -1)
    centers = np.c_[left + (right - left) * (column + 0.5) / 20, bottom + (top - bottom) * (row + 0.5) / 20]
    expected = pipeline.predict(pd.DataFrame(centers, columns=X.columns))
    assert_array_equal(np.array(order)[display.regions[row, column]], expected)
    assert {*order, *X.columns} <= render_literal_texts(display)


def test_invalid_input_raises_before_a_figure_is_created(dataset):
    X, y, _, _ = dataset
    unordered_model = CrammerSinger().fit(X, y)
    with pytest.raises(ValueError, match="order of the labels"):
        plot.ErrorLevelsDisplay.from_estimator(unordered_model, X, y)
    with pytest.raises(ValueError, match="two columns, but X has 4"):
        plot.DecisionRegionsDisplay.from_estimator(unordered_model, np.c_[X, X])
    assert not plt.get_fignums()
