import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest, norm, sem
from sklearn.metrics import recall_score

from minrisk import MORD, AutoClassifier, MinimumCost, OrdinalLogistic, costs
from minrisk.report import assess

PRIORS = {0: 0.1, 1: 0.2, 2: 0.7}


def test_standard_errors_match_scipy(dataset, model):
    X, y = dataset
    predicted = model.predict(X)
    assessment = assess(model, y, predicted)
    row_costs = model.cost_[y, predicted]
    constant_costs = model.cost_[y].mean(axis=0)
    assert assessment.constant == constant_costs.argmin()
    assert assessment.constant_cost.value == pytest.approx(constant_costs.min())
    assert assessment.cost[:2] == pytest.approx((row_costs.mean(), sem(row_costs)))
    assert assessment.saving.error == pytest.approx(sem(model.cost_[y, assessment.constant] - row_costs))
    assert assessment.accuracy == pytest.approx(np.mean(predicted == y))


def test_priors_reweight_the_cost_and_stratify_its_standard_error(dataset):
    X, y = dataset
    model = MORD(priors=PRIORS).fit(X, y)
    predicted = model.predict(X)
    assessment = assess(model, y, predicted)
    row_costs = np.abs(y - predicted)
    level_errors = [prior * sem(row_costs[y == level]) for level, prior in PRIORS.items()]
    assert (assessment.constant, assessment.constant_cost.value) == pytest.approx((2, 0.4))
    assert assessment.cost.value == pytest.approx(-model.score(X, y))
    assert assessment.cost.error == pytest.approx(np.linalg.norm(level_errors))


def test_estimates_are_invariant_to_the_scale_of_the_weights(dataset, model):
    X, y = dataset
    weights = np.random.default_rng(1).integers(0, 4, len(y))
    small, large = (assess(model, y, model.predict(X), weights * scale) for scale in (1e-3, 1e6))
    assert small.cost == pytest.approx(large.cost)
    assert small.cost.value == pytest.approx(-model.score(X, y, weights))
    assert small.row_count == np.count_nonzero(weights)


def test_the_interval_of_an_error_rate_is_agresti_coull_with_bessels_correction():
    model = MORD().fit([[0], [1]], [0, 1])
    y = np.arange(50) % 2
    predicted = np.where(np.arange(50) < 5, 1 - y, y)
    center = (5 + 2) / (50 + 4)
    margin = 1.96 * np.sqrt(center * (1 - center) / (50 + 4 - 1))
    assert assess(model, y, predicted).cost[2:] == pytest.approx((center - margin, center + margin))


@pytest.mark.parametrize(("priors", "row_count"), [(None, 30), (None, 300), (PRIORS, 100)])
def test_the_interval_covers_the_true_cost_when_errors_are_rare(dataset, priors, row_count):
    model = MORD(cost=costs.asymmetric(3, 1), priors=priors).fit(*dataset)
    sample_priors = np.array([0.6, 0.3, 0.1])
    confusion_rates = np.array([[96, 3, 1], [4, 93, 3], [2, 6, 92]]) / 100
    level_costs = (confusion_rates * model.cost_).sum(axis=1)
    true_cost = np.dot(list(priors.values()) if priors else sample_priors, level_costs)
    cell_probabilities = (sample_priors[:, None] * confusion_rates).ravel()
    rng = np.random.default_rng(0)
    is_covered = []
    for _ in range(300):
        y, predicted = divmod(rng.choice(9, row_count, p=cell_probabilities), 3)
        cost = assess(model, y, predicted).cost
        is_covered.append(cost.low <= true_cost <= cost.high)
    assert 0.92 <= np.mean(is_covered) < 1


@pytest.mark.parametrize("estimator", [MORD(), AutoClassifier(cost="absolute", models=["mord"], n_jobs=1)])
def test_a_level_absent_from_training_is_costed_by_its_distance(dataset, estimator):
    X, y = dataset
    predicted = estimator.fit(X[y < 2], y[y < 2]).predict(X)
    assert assess(estimator, y, predicted).cost.value == pytest.approx(np.abs(y - predicted).mean())


def select_costs(row_costs, actions):
    return row_costs.to_numpy()[np.arange(len(row_costs)), row_costs.columns.get_indexer(actions)]


def test_row_costs_apply_to_the_model_the_constant_and_the_baseline(lending_model, loans):
    X, y, row_costs = loans
    predicted = lending_model.predict(X)
    baseline = np.where(X["Score"] > 1, "decline", "approve")
    assessment = assess(lending_model, y, predicted, X=X, baseline=baseline)
    model_costs = select_costs(row_costs, predicted)
    savings = select_costs(row_costs, baseline) - model_costs
    assert assessment.cost[:2] == pytest.approx((model_costs.mean(), sem(model_costs)))
    assert row_costs.mean().idxmin() == "refer"  # But max_rate rules out referring every row.
    assert assessment.constant == "decline"
    assert assessment.constant_cost.value == pytest.approx(row_costs["decline"].mean())
    assert assessment.baseline_saving[:2] == pytest.approx((savings.mean(), sem(savings)))
    assert assessment.baseline_verdict == "better"
    assert assessment.action_rates == pytest.approx(
        pd.Series(predicted).value_counts(normalize=True).to_dict()
    )
    assert assessment.accuracy is assessment.under_grading is assessment.class_rates[0].recall is None


def test_a_baseline_equal_to_the_model_has_a_symmetric_interval(held_out, model):
    X, y = held_out
    predicted = model.predict(X)
    assessment = assess(model, y, predicted, baseline=predicted)
    assert assessment.baseline_saving.high == pytest.approx(-assessment.baseline_saving.low)
    assert assessment.baseline_verdict == "inconclusive"


def test_a_model_fitted_with_sample_cost_is_judged_by_no_other_cost(dataset, held_out):
    def build_costs(X, y):
        return 100 * np.abs(X[:, [1]]) * np.abs(y[:, None] - np.arange(3))

    model = MORD().fit(*dataset, sample_cost=build_costs(*dataset))
    X, y = held_out
    predicted = model.predict(X)
    with pytest.raises(ValueError, match="fitted with sample_cost"):
        assess(model, y, predicted, X=X)
    sample_cost = build_costs(X, y)
    assessment = assess(model, y, predicted, sample_cost=sample_cost)
    assert assessment.cost.value == pytest.approx(sample_cost[np.arange(600), predicted].mean())
    assert assessment.constant_cost.value == pytest.approx(sample_cost.mean(axis=0).min())


@pytest.mark.parametrize(("group_count", "correlation"), [(15, 0.6), (60, 0.6), (60, 0.0)])
def test_clustered_intervals_cover(model, group_count, correlation):
    """Groups of 2 to 14 rows share an error rate, whose mean is 0.2. Each error costs 1."""
    rng = np.random.default_rng(0)
    is_covered = []
    for _ in range(200):
        groups = np.arange(group_count).repeat(rng.integers(2, 15, group_count))
        latent = np.sqrt([correlation, 1 - correlation]) @ [
            rng.normal(size=group_count)[groups],
            rng.normal(size=len(groups)),
        ]
        y = np.ones(len(groups), int)
        predicted = y - (latent < norm.ppf(0.2))
        clustered = assess(model, y, predicted, groups=groups)
        estimates = clustered.cost, clustered.class_rates[0].recall, assess(model, y, predicted).cost
        is_covered.append(
            [e.low <= true <= e.high for e, true in zip(estimates, [0.2, 0.8, 0.2], strict=True)]
        )
    cost_coverage, recall_coverage, unclustered_coverage = np.mean(is_covered, axis=0)
    assert 0.92 <= cost_coverage < 1
    assert 0.92 <= recall_coverage < 1
    assert (unclustered_coverage < 0.8) == (correlation > 0)


def test_a_single_group_supports_no_verdict(held_out, model):
    X, y = held_out
    assessment = assess(model, y, model.predict(X), groups=np.zeros(600))
    assert assessment.verdict == "inconclusive"
    assert assessment.class_rates[0].recall[2:] == (0, 1)


def test_the_models_group_column_is_the_default(dataset, held_out):
    def build_frame(X):
        return pd.DataFrame({"x": X[:, 0], "patient": np.arange(600) // 3})

    model = AutoClassifier(models=["ordinal-logistic"], group_column="patient", n_jobs=1, time_limit=5)
    model.fit(build_frame(dataset[0]), dataset[1])
    frame, y = build_frame(held_out[0]), held_out[1]
    predicted = model.predict(frame)
    assessment = assess(model, y, predicted, X=frame)
    assert assessment.group_count == 200
    assert assessment.cost.error == pytest.approx(sem(np.abs(y - predicted).reshape(200, 3).mean(axis=1)))
    with pytest.raises(ValueError, match=r"column 'patient'.*groups=False"):
        assess(model, y, predicted, X=frame[["x"]])
    assert assess(model, y, predicted, X=frame[["x"]], groups=False).group_count is None


def test_class_rates_match_scikit_learn_and_scipy(held_out, model):
    X, y = held_out
    predicted = model.predict(X)
    assessment = assess(model, y, predicted)
    assert assessment.under_grading == pytest.approx(np.mean(predicted < y))
    assert assessment.over_grading == pytest.approx(np.mean(predicted > y))
    for rates, recall in zip(assessment.class_rates, recall_score(y, predicted, average=None), strict=True):
        level_predictions = predicted[y == rates.label]
        interval = binomtest(np.sum(level_predictions == rates.label), rates.row_count).proportion_ci()
        assert (rates.recall.value, *rates.recall[2:]) == pytest.approx((recall, *interval))
        assert rates.under_grading == pytest.approx(np.mean(level_predictions < rates.label))


@pytest.mark.parametrize(
    ("referral_count", "status"), [(40, "held"), (88, "within_error"), (120, "violated")]
)
def test_a_constraint_is_checked_with_its_sampling_error(lending_model, loans, referral_count, status):
    X, y, _ = loans
    predicted = np.where(np.arange(800) < referral_count, "refer", "approve")
    rate, coverage = assess(lending_model, y, predicted, X=X).constraints
    assert (rate.achieved.value, rate.status) == (pytest.approx(referral_count / 800), status)
    is_covered = lending_model.predict_set(X)[y[:, None] == lending_model.classes_]
    assert coverage.achieved.value == pytest.approx(is_covered.mean())


def test_an_ordinal_recall_counts_higher_levels(dataset, held_out):
    model = MinimumCost(OrdinalLogistic(), "absolute", min_recall={1: 0.97}).fit(*dataset)
    X, y = held_out
    predicted = model.predict(X)
    [check] = assess(model, y, predicted).constraints
    assert check.achieved.value == pytest.approx(np.mean(predicted[y >= 1] >= 1))
    assert assess(model, y[y == 0], predicted[y == 0]).constraints[0][3:] == (None, None)


MONTHS = {"2026-01": 300, "2026-02": 300}


@pytest.mark.parametrize(
    ("values", "expected_counts"),
    [
        (["north", "South ", "south", None], {"north": 150, "south": 300, "(missing)": 150}),
        ([2, 10.5], {"2": 300, "10.5": 300}),
        (["25/01/2026", "01/02/2026"], MONTHS),
        (pd.to_datetime(["2026-01-31 23:00", "2026-02-01 00:00"]), MONTHS),
        (range(100), {f"{low} to {low + 19}": 120 for low in range(0, 100, 20)}),
    ],
)
def test_segments_partition_the_rows_and_the_cost(held_out, model, values, expected_counts):
    X, y = held_out
    predicted = model.predict(X)
    assessment = assess(model, y, predicted, by=pd.Series(list(values) * (600 // len(values))))
    counts = {segment.label.lower(): segment.row_count for segment in assessment.segments}
    assert counts == expected_counts
    total = sum(segment.row_count * segment.cost.value for segment in assessment.segments)
    assert total == pytest.approx(model.cost_[y, predicted].sum())


def test_rare_segments_are_merged(held_out, model):
    X, y = held_out
    predicted = model.predict(X)
    by = ["large"] * 300 + [f"small {chr(0x430 + index % 30)}" for index in range(300)]
    first, *_, last = assess(model, y, predicted, by=by).segments
    assert first.cost.value == pytest.approx(model.cost_[y, predicted][:300].mean())
    assert (last.label, last.row_count) == ("(12 others)", 120)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"baseline": ["maybe"] * 800}, "baseline holds 'maybe', which is not among the actions"),
        ({"baseline": ["refer"]}, "baseline has 1 entries"),
        ({"by": "Region"}, "by is the column 'Region', but the columns of X are"),
        ({"X": None}, "depends on the columns .*Amount.*needs X"),
    ],
)
def test_invalid_columns_are_named(lending_model, loans, options, message):
    X, y, _ = loans
    with pytest.raises(ValueError, match=message):
        assess(lending_model, y, lending_model.predict(X), **{"X": X} | options)
