import numpy as np
import pytest

from minrisk import MORD, CrammerSinger
from minrisk.report import assess
from minrisk.report.breakdown import compute_cost_breakdown


def make_breakdown(model_class, level_count):
    rng = np.random.default_rng(level_count)
    levels = np.arange(level_count)
    model = model_class(alpha=1).fit(levels[:, None], levels)
    y, predicted = rng.integers(level_count, size=(2, 400))
    return compute_cost_breakdown(assess(model, y, predicted)), y, model.cost_[y, predicted], predicted


@pytest.mark.parametrize("model_class", [MORD, CrammerSinger])
@pytest.mark.parametrize("level_count", [2, 12, 13, 30])
def test_level_groups_partition_the_rows_and_the_regret(model_class, level_count):
    breakdown, y, row_costs, _ = make_breakdown(model_class, level_count)
    groups = breakdown.group_by_true_level()
    assert len(groups) <= 12
    assert sorted(label for group in groups for label in group.labels) == list(range(level_count))
    for group in groups:
        rows = np.isin(y, group.labels)
        assert group.frequency == pytest.approx(rows.mean())
        assert group.regret_proportion == pytest.approx(row_costs[rows].sum() / row_costs.sum())


def test_distance_bands_partition_the_errors():
    breakdown, y, row_costs, predicted = make_breakdown(MORD, 30)
    bands = breakdown.group_by_distance()
    assert [band.direction for band in bands] == ["low"] * 3 + ["high"] * 3
    assert sum(band.regret_proportion for band in bands) == pytest.approx(1)
    for band in bands:
        distances = predicted - y if band.direction == "high" else y - predicted
        rows = (distances >= band.min_distance) & (distances <= (band.max_distance or np.inf))
        assert band.frequency == pytest.approx(rows.mean())
        assert band.regret_proportion == pytest.approx(row_costs[rows].sum() / row_costs.sum())


def test_cells_are_ranked_by_their_contribution(model):
    breakdown = compute_cost_breakdown(assess(model, [0, 2, 2, 1], [1, 1, 1, 1]))
    assert breakdown.find_costliest_cells() == [(0, 1, 0.25, 3, 0.6), (2, 1, 0.5, 1, 0.4)]


def test_correct_predictions_have_no_breakdown(model):
    assert compute_cost_breakdown(assess(model, [0, 1], [0, 1])) is None


def test_the_regret_of_row_costs_is_that_of_each_row(lending_model, loans):
    X, y, row_costs = loans
    predicted = lending_model.predict(X)
    breakdown = compute_cost_breakdown(assess(lending_model, y, predicted, X=X))
    for cell in breakdown.find_costliest_cells():
        rows = (y == cell.true_label) & (predicted == cell.predicted_label)
        assert cell.regret == pytest.approx(row_costs[cell.predicted_label][rows].mean())
