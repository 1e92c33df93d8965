"""The displays of a fit's convergence and of a search's results."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV

from minrisk import MORD, SVOR, PathSearchCV, plot


@pytest.mark.parametrize("search_class", [PathSearchCV, GridSearchCV])
def test_the_tuning_path_has_a_line_for_each_other_setting(dataset, render_literal_texts, search_class):
    grid = {"alpha": [1, 0.01, 10], "rescale": ["margin", "slack"]}
    search = search_class(MORD(order=dataset.order), grid, cv=3).fit(dataset.X, dataset.y)
    display = plot.TuningPathDisplay.from_estimator(search)
    results = pd.DataFrame(search.cv_results_).sort_values("param_alpha")
    assert len(display.lines_) == 2
    for line in display.lines_:
        rows = results[results.param_rescale == line.get_label().removeprefix("rescale=")]
        assert_allclose(line.get_data(), [rows.param_alpha, -rows.mean_test_score])
    assert display.ax_.lines[-1].get_ydata() == pytest.approx([-search.best_score_])
    assert display.ax_.get_xscale() == "log"
    assert {"margin", "slack"} <= render_literal_texts(
        plot.TuningPathDisplay.from_estimator(search, "rescale")
    )
    with pytest.raises(ValueError, match="not 'gamma'"):
        plot.TuningPathDisplay.from_estimator(search, "gamma")


def test_the_best_marker_skips_failed_candidates_and_those_without_the_parameter():
    cv_results = {
        "params": [{"alpha": 1}, {"gamma": 5}, {"alpha": 2}, {"alpha": 3}],
        "mean_test_score": np.array([np.nan, 0.9, 0.2, 0.4]),
        "std_test_score": np.zeros(4),
    }
    marker = plot.TuningPathDisplay(cv_results).plot().ax_.lines[-1]
    assert marker.get_xydata().tolist() == [[3, 0.4]]


def test_the_last_gap_is_the_certified_gap(pipeline):
    result = pipeline[-1].result_
    display = plot.GapDisplay.from_estimator(pipeline)
    assert display.gaps[-1] == result.gap <= display.tol
    assert display.plot().line_.get_xdata()[-1] == result.history[-1][0]


def test_an_unfitted_model_raises():
    with pytest.raises(NotFittedError):
        plot.GapDisplay.from_estimator(SVOR())
