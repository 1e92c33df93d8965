import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

from minrisk import MORD, MinimumCost, OrdinalLogistic, metrics, plot

ACTION = r"$\refer$"
COST = pd.DataFrame(np.abs(np.subtract.outer(range(4), range(4)))).assign(**{ACTION: "0.25 + 0.05*b"})


@pytest.fixture(scope="module")
def model(dataset):
    estimator = MinimumCost(
        OrdinalLogistic(), COST, order=range(4), max_rate={ACTION: 0.2}, min_recall={3: 0.7}
    )
    return estimator.fit(dataset.X, dataset.ranks)


def test_each_cell_holds_the_costs_of_its_own_rows(dataset, model, render_literal_texts):
    X, y = dataset.X, dataset.ranks
    predicted = model.predict(X)
    expected = np.bincount(y, (predicted == ACTION) * (0.25 + 0.05 * X["b"])) / len(y)
    for display in (
        plot.ConfusionCostDisplay.from_estimator(model, X, y),
        plot.ConfusionCostDisplay.from_predictions(y, predicted, COST, X=X),
    ):
        np.testing.assert_allclose(display.image_.get_array()[:, 4], expected)
        assert display.image_.get_array().sum() == pytest.approx(-model.score(X, y))
        assert ACTION in render_literal_texts(display)
    assert metrics.mean_cost(y, predicted, COST, X=X) == pytest.approx(-model.score(X, y))


def test_a_model_fitted_with_sample_cost_requires_it(dataset):
    sample_cost = 7 * np.abs(dataset.ranks[:, None] - np.arange(4))
    model = MORD().fit(dataset.X, dataset.ranks, sample_cost=sample_cost)
    with pytest.raises(ValueError, match="fitted with sample_cost"):
        plot.ConfusionCostDisplay.from_estimator(model, dataset.X, dataset.ranks)


@pytest.mark.parametrize(("index", "parameter", "label"), [(0, "max_rate", ACTION), (1, "min_recall", 3)])
def test_the_cost_at_a_limit_is_that_of_a_model_fitted_with_it(dataset, model, index, parameter, label):
    X, y = dataset.X, dataset.ranks
    display = plot.ConstraintCostDisplay.from_estimator(model, X, y, index=index)
    display.figure_.canvas.draw()
    assert display.costs[display.limits == display.fitted_limit] == pytest.approx([-model.score(X, y)])
    refitted = clone(model).set_params(**{parameter: {label: display.limits[-2]}}).fit(X, y)
    assert display.costs[-2] == pytest.approx(-refitted.score(X, y))


def test_the_other_displays_take_actions(dataset, model, render_literal_texts):
    X, y = dataset.X, dataset.ranks
    referral_rate = np.mean(model.predict(X) == ACTION)
    assert plot.ErrorLevelsDisplay.from_estimator(model, X, y).proportions[-1] == pytest.approx(
        1 - referral_rate
    )
    regions = plot.DecisionRegionsDisplay.from_estimator(model, X, y, grid_resolution=30)
    assert set(regions.regions.ravel()) == set(range(5))
    assert ACTION in render_literal_texts(regions)
    assert len(plot.CalibrationDisplay.from_estimator(model, X, y).curves) == 3
