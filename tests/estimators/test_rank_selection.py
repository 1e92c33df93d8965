"""An approximation that the user did not request grows its rank, and every approximation is reported."""

import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from hinge_reference import make_ordinal_data
from sklearn.base import clone
from sklearn.metrics import log_loss

import minrisk
from minrisk import (
    MORD,
    MSVM,
    SVOR,
    MarginClassifier,
    MultinomialLogistic,
    OrdinalLogistic,
    PathSearchCV,
    RoundedRegression,
)
from minrisk.modelfile.summary import describe_fit_status

X, y = make_ordinal_data(200, 4, 3)
# On 2,500 rows this allows the ranks 216, 432 and 864.
KERNEL_MEMORY = 0.0352


def make_checkerboard(row_count):
    rows = np.random.default_rng(0).random((row_count, 2))
    return rows, (12 * rows).astype(int).sum(axis=1) % 2


def test_the_rank_stops_growing_where_the_held_out_cost_does():
    rows, labels = make_ordinal_data(2500, 6, 3)
    model = OrdinalLogistic(kernel="rbf", gamma=0.05, kernel_memory=KERNEL_MEMORY).fit(rows, labels)
    assert model.rank_ == 432
    assert (model.result_.status, model.result_.features) == ("approximate", "approximate")
    # The held-out rows are part of the final fit.
    expected = clone(model).set_params(rank=432).fit(rows, labels)
    assert model.result_.objective == pytest.approx(expected.result_.objective, rel=1e-4)


@pytest.mark.parametrize("loss", ["logistic", "squared_hinge"])
def test_the_rank_grows_while_the_held_out_cost_falls(loss):
    rows, labels = make_checkerboard(4500)
    rows = np.pad(rows, [(0, 0), (0, 30)])  # The added columns make the exact kernel slower than any rank.
    model = MarginClassifier(loss, kernel="rbf", gamma=50, kernel_memory=KERNEL_MEMORY)
    grown = clone(model).fit(rows[:2500], labels[:2500])
    fixed = model.set_params(rank=216).fit(rows[:2500], labels[:2500])
    assert (grown.rank_, fixed.rank_) == (864, 216)
    assert (grown.predict(rows) != labels)[2500:].mean() < 0.8 * (fixed.predict(rows) != labels)[2500:].mean()


@pytest.mark.parametrize("model_class", [OrdinalLogistic, MultinomialLogistic])
def test_the_exact_kernel_replaces_a_rank_that_would_be_slower(model_class):
    rows, labels = make_checkerboard(2500)
    model = model_class(kernel="rbf", gamma=50)
    expected = model.fit(rows, labels).result_
    tracemalloc.start()
    try:
        model.set_params(kernel_memory=KERNEL_MEMORY).fit(rows, labels)
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert (model.result_.status, model.result_.features, model.rank_) == ("optimal", "exact", None)
    assert model.result_.objective == pytest.approx(expected.objective, rel=2e-8)
    assert peak_bytes < 1e9 * KERNEL_MEMORY


def test_rank_growth_takes_weights_ranges_and_a_rare_level():
    rows, labels = make_ordinal_data(1200, 6, 3)
    labels[0] = 3
    inputs = {"sample_weight": 1 + np.arange(1200) % 2, "y_upper": labels + (labels == 0) * (rows[:, 1] > 1)}
    model = OrdinalLogistic(kernel="rbf", kernel_memory=0.01)
    actual = clone(model).fit(rows, labels, **inputs)
    expected = model.set_params(kernel_memory=None).fit(rows, labels, **inputs)
    assert (actual.rank_, expected.rank_) == (475, None)
    losses = [log_loss(labels, fitted.predict_proba(rows)) for fitted in (actual, expected)]
    assert losses[0] == pytest.approx(losses[1], rel=0.01)


@pytest.mark.parametrize("penalize_intercept", [False, True])
@pytest.mark.parametrize(
    "model",
    [
        MSVM(),
        MORD(),
        SVOR(),
        RoundedRegression(rescale="margin"),
        OrdinalLogistic(),
        MultinomialLogistic(),
        MarginClassifier("squared_hinge"),
    ],
    ids=lambda model: type(model).__name__,
)
def test_the_exact_gap_bounds_the_optimum_on_the_exact_kernel(model, penalize_intercept):
    labels = y > 0 if isinstance(model, MarginClassifier) else y
    model = clone(model).set_params(kernel="rbf", penalize_intercept=penalize_intercept)
    exact = model.fit(X, labels).result_
    assert (exact.features, exact.exact_gap) == ("exact", None)
    gaps = []
    for rank in 20, 120:
        result = model.set_params(rank=rank).fit(X, labels).result_
        assert (result.status, result.features, model.rank_) == ("optimal", "approximate", rank)
        assert result.objective * (1 - result.exact_gap) <= exact.objective
        gaps.append(result.exact_gap)
        suboptimality = 1 - exact.objective / result.objective
        assert result.exact_gap < 3 * suboptimality + 1e-3
    assert gaps[1] < gaps[0] / 10


def test_an_exact_gap_within_tol_makes_the_status_optimal():
    model = OrdinalLogistic(kernel="rbf", gamma=0.05, kernel_memory=2.5e-4)
    assert model.fit(X, y).result_.status == "approximate"
    result = model.set_params(tol=1e-2).fit(X, y).result_
    assert (result.status, result.features) == ("optimal", "approximate")
    assert result.gap <= result.exact_gap <= 1e-2


def test_an_expensive_pass_is_skipped():
    model = OrdinalLogistic(kernel="rbf", rank=10).fit(*make_ordinal_data(20_000))
    assert (model.result_.features, model.result_.exact_gap) == ("approximate", None)
    assert describe_fit_status(model).endswith("Its gap on the exact kernel was not computed.")


def test_a_search_does_not_count_an_approximation_as_a_failure():
    model = OrdinalLogistic(kernel="rbf", kernel_memory=1.5e-4, gamma=0.1)
    search = PathSearchCV(model, {"alpha": [0.1, 0.01]}, cv=4).fit(X, y)
    assert search.best_estimator_.result_.status == "approximate"


def test_a_saved_model_reports_its_approximation(tmp_path):
    model = OrdinalLogistic(kernel="rbf", kernel_memory=2.5e-4).fit(X, y)
    minrisk.save(model, tmp_path / "model.minrisk")
    loaded = minrisk.load(tmp_path / "model.minrisk")
    assert repr(loaded.result_) == repr(model.result_)
    assert "features='approximate'" in repr(loaded.result_)
    text = describe_fit_status(loaded)
    assert text.startswith(f"The features are approximate: the kernel has rank {model.rank_}.")
    assert text.endswith(f"exact kernel is at most {model.result_.exact_gap:.1e}.")


def test_a_version_1_file_reports_its_approximation():
    model = minrisk.load(Path(__file__).parents[1] / "modelfile/version-1/mord-poly.minrisk")
    assert (model.rank_, model.result_.features, model.result_.exact_gap) == (5, "approximate", None)
