import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import GroupKFold, TimeSeriesSplit

import minrisk
from minrisk import MORD
from minrisk.auto.fold_plan import plan_folds
from minrisk.auto.holdout import Holdout
from minrisk.auto.leakage import find_copy_groups
from minrisk.features import TableEncoder

LINEAR = ["multinomial-logistic"]


def get_chosen_row(model):
    return model.leaderboard_.set_index("model").loc[model.family_]


def test_estimate_holds_with_copies_of_rows(make_classifier):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2100, 4))
    y = X[:, 0] + rng.normal(size=2100) > 0
    model = make_classifier(models=["forest"]).fit(np.tile(X[:100], (3, 1)), np.tile(y[:100], 3))
    row = get_chosen_row(model)
    assert abs(row["cost"] + model.score(X[100:], y[100:])) < 2 * row["standard_error"]
    assert any("200 rows are copies" in note for note in model.notes_)


@pytest.mark.parametrize(
    ("value_count", "profile_count", "copies_labels", "expected"),
    [
        (3, None, False, False),
        (8, None, False, False),
        (10, 60, False, False),
        (10, 200, True, True),
        (10**6, 60, False, True),
    ],
)
def test_repeats_are_copies_unless_discrete_columns_explain_them(
    value_count, profile_count, copies_labels, expected
):
    rng = np.random.default_rng(0)
    profiles = np.arange(600) % (profile_count or 600)
    X = rng.integers(0, value_count, (600, 4))[profiles]
    ranks = rng.integers(0, 3, 600)
    groups = find_copy_groups(TableEncoder().fit_parse(X), ranks[profiles] if copies_labels else ranks)
    assert (groups is not None) == expected
    if expected:
        assert len(np.unique(np.column_stack([X, groups]), axis=0)) == groups.max() + 1


def test_many_groups_give_whole_and_balanced_folds():
    rng = np.random.default_rng(0)
    groups = rng.integers(0, 2000, 5000)
    ranks = rng.choice(3, 2000, p=[0.8, 0.18, 0.02])[groups]
    folds = plan_folds(MORD().formulation.read_target(ranks, None), Holdout(groups), np.inf, 0).folds
    np.testing.assert_array_equal(np.sort(np.concatenate([fold.test for fold in folds])), np.arange(5000))
    for train, test in folds:
        assert not np.isin(groups[test], groups[train]).any()
        np.testing.assert_allclose(np.bincount(ranks[test]), np.bincount(ranks) / 5, atol=8)


@pytest.mark.parametrize("time_count", [2, 7, 1000])
@pytest.mark.parametrize("has_groups", [False, True])
@pytest.mark.parametrize("time_limit", [0.1, 60])
def test_forward_folds_validate_on_later_rows(time_count, has_groups, time_limit):
    rng = np.random.default_rng(0)
    times = rng.integers(0, time_count, 12_000).astype(float)
    groups = rng.integers(0, 9000, 12_000) if has_groups else None
    target = MORD().formulation.read_target(np.arange(12_000) % 3, None)
    folds = plan_folds(target, Holdout(groups, times), time_limit, 0).folds
    assert folds
    for train, test in folds:
        assert times[train].max() < times[test].min()
        assert groups is None or not np.isin(groups[test], groups[train]).any()


def test_time_column_exposes_a_drifting_label(make_classifier):
    rng = np.random.default_rng(0)
    days = rng.permutation(400)
    y = (rng.permutation(40) % 2)[days // 10]
    dates = pd.Timestamp("2024-01-01") + pd.to_timedelta(days, "D")
    X = pd.DataFrame({"applied": dates.strftime("%d/%m/%Y"), "level": days + rng.random(400)})
    shuffled = make_classifier(models=["forest"]).fit(X, y)
    forward = make_classifier(models=["forest"], time_column="applied", kinds={"applied": "ignore"}).fit(X, y)
    assert get_chosen_row(shuffled)["cost"] < 0.2
    assert get_chosen_row(forward)["cost"] > 0.3
    assert forward.encoder_.sources_ == ["level"]


def test_cv_indices_refer_to_the_rows_as_given(make_classifier, tmp_path):
    X = np.random.default_rng(0).normal(size=(100, 2))
    y = np.r_[np.arange(80) % 4 == 0, np.ones(5, bool), np.zeros(15, bool)]
    weights = np.r_[np.zeros(20), np.ones(80)]
    model = make_classifier(models=LINEAR, cv=[(np.arange(80), np.arange(80, 90))]).fit(X, y, weights)
    assert model.leaderboard_.set_index("model").loc["constant", "cost"] == pytest.approx(0.5)
    for cv, groups in (TimeSeriesSplit(3), None), (GroupKFold(3), np.arange(100) % 7), (3, None):
        model = make_classifier(models=LINEAR, cv=cv).fit(X, y, groups=groups)
        minrisk.save(model, tmp_path / "model")
        np.testing.assert_array_equal(minrisk.load(tmp_path / "model").predict(X), model.predict(X))


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"time_column": "sown"}, "time_column is 'sown', but the columns"),
        ({"time_column": "soil"}, "must hold dates or numbers"),
        ({"time_column": "size"}, "time column 'size' is empty in"),
        ({"time_column": "year"}, "no split into earlier rows"),
        ({"time_column": "planted", "cv": TimeSeriesSplit()}, "cv must be a number of folds"),
        ({"cv": 1}, "at least 2"),
        ({"cv": []}, "cv gives no fold"),
        ({"cv": [(np.arange(50), np.arange(40, 60))]}, "rows that it was trained on"),
    ],
)
def test_invalid_holdout(parameters, message, make_classifier, make_ordinal_table):
    X, y = make_ordinal_table(60)
    with pytest.raises(ValueError, match=message):
        make_classifier(**parameters).fit(X.assign(year=2024), y)


@pytest.mark.parametrize("format_id", [int, "P{:03}".format])
def test_notes_name_an_entity_id_and_a_leak_but_no_measurement(format_id, make_classifier):
    rng = np.random.default_rng(0)
    patients = np.repeat(np.arange(100), 5)
    age = rng.integers(20, 80, 500)
    y = 2 * rng.normal(size=100)[patients] + (age - 50) / 20 + 0.3 * rng.normal(size=500) > 0
    X = pd.DataFrame({"patient": map(format_id, patients), "years": age, "billed": y + rng.random(500)})
    notes = make_classifier(models=LINEAR, cv=2).fit(X, y).notes_
    assert any(note.startswith("'patient' may identify an entity") for note in notes)
    assert any(note.startswith("'billed' alone predicts") for note in notes)
    assert not any("years" in note for note in notes)
    grouped = make_classifier(models=LINEAR, cv=2, group_column="patient").fit(X, y)
    assert not any("entity" in note for note in grouped.notes_)
