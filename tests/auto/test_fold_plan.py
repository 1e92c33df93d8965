import numpy as np
import pytest

from minrisk import MORD
from minrisk.auto import fold_plan
from minrisk.auto.fold_plan import MAX_FOLD_COUNT, plan_folds
from minrisk.auto.holdout import Holdout
from minrisk.learners.base import Dataset
from minrisk.tuning.fold_data import FoldData


def make_target(ranks):
    return MORD().formulation.read_target(ranks, None)


@pytest.mark.parametrize(
    ("time_limit", "feature_count", "fold_count", "stage_sizes"),
    [
        (60, 10, 5, [16_000]),
        (20, 10, 2, [16_000]),
        (10, 10, 1, [4000, 8000, 16_000]),
        (4, 10, 1, [2000, 4000, 8000, 16_000]),
        (60, 1500, 1, [2000, 4000, 8000, 16_000]),
    ],
)
def test_folds_shrink_with_the_time_limit_and_the_width(time_limit, feature_count, fold_count, stage_sizes):
    plan = plan_folds(make_target(np.arange(20_000) % 4), Holdout(), time_limit, 0, feature_count)
    assert [len(fold.train) for fold in plan.folds] == [16_000] * fold_count
    assert [16_000 * fraction for fraction in plan.stage_fractions] == stage_sizes
    assert len(plan.bagged_folds) == (fold_count if fold_count > 1 else 0)
    assert not any(np.isin(fold.test, fold.train).any() for fold in plan.folds)


@pytest.mark.parametrize(("time_limit", "fold_count"), [(5, 5), (20, 9), (np.inf, 10)])
def test_a_small_table_gets_more_folds_with_more_time(time_limit, fold_count, monkeypatch):
    monkeypatch.setattr(fold_plan, "MAX_FOLD_COUNT", MAX_FOLD_COUNT)
    plan = plan_folds(make_target(np.arange(1000) % 4), Holdout(), time_limit, 0)
    assert len(plan.folds) == fold_count
    assert plan.bagged_folds == [0, 1, 2, 3, 4]
    np.testing.assert_array_equal(
        np.sort(np.concatenate([fold.test for fold in plan.folds])), np.arange(1000)
    )


def test_a_bag_needs_every_class_and_every_row():
    ranks = np.arange(100) % 2
    assert not plan_folds(make_target(ranks), Holdout(times=np.arange(100.0)), 60, 0).bagged_folds
    assert not plan_folds(make_target(ranks), Holdout(fold_count=2), 60, 0).bagged_folds
    ranks[0] = 2
    plan = plan_folds(make_target(ranks), Holdout(), 60, 0)
    assert plan.bagged_folds == [index for index, fold in enumerate(plan.folds) if 0 in fold.train]
    assert len(plan.bagged_folds) == len(plan.folds) - 1


def test_stages_are_nested_and_keep_rare_classes_and_the_validation_rows():
    rows = np.arange(20_000)
    ranks = np.where(rows < 10, 2, rows % 2)
    plan = plan_folds(make_target(ranks), Holdout(), 1, 0)
    data = Dataset(rows[:, None] * 1.0, ranks, groups=rows // 2, times=-1.0 * rows)
    fold_data = FoldData(data, ranks, plan.folds, plan.stage_fractions, seed=0)
    previous = rows[:0]
    for stage in range(len(plan.stage_fractions)):
        [(train, stage_data)] = fold_data.load_stage(stage)
        assert set(previous) < set(train) <= set(plan.folds[0].train)
        assert set(stage_data.y) == {0, 1, 2}
        np.testing.assert_array_equal(stage_data.X[:, 0], train)
        np.testing.assert_array_equal([stage_data.groups, stage_data.times], [train // 2, -train])
        np.testing.assert_array_equal(stage_data.X_validation[:, 0], plan.folds[0].test)
        previous = train
