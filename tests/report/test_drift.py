import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from scipy.stats import fisher_exact
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import minrisk
from minrisk.features import TableEncoder
from minrisk.report import measure_drift
from minrisk.report.shift_tests import find_increase
from minrisk.targets.training_profile import profile_numbers


def draw_table(random, row_count):
    """Return discrete, heavy-tailed, zero-inflated, missing and many-valued columns, and labels."""
    table = pd.DataFrame(
        {
            "normal": random.normal(size=row_count),
            "cauchy": random.standard_cauchy(row_count),
            "count": random.poisson(3, row_count),
            "flag": random.random(row_count) < 0.15,
            "claim": random.lognormal(5, 2, row_count) * (random.random(row_count) < 0.3),
            "sparse": np.where(random.random(row_count) < 0.4, np.nan, random.random(row_count)),
            "shop": np.char.add("s", np.minimum(random.zipf(1.5, row_count), 300).astype(str)),
        }
    )
    return table, np.digitize(table["normal"] + random.logistic(size=row_count), [-1, 1])


def fit_pipeline(table, y):
    return make_pipeline(TableEncoder(kinds={"shop": "category"}), minrisk.OrdinalLogistic()).fit(table, y)


@pytest.fixture(scope="module")
def model():
    return fit_pipeline(*draw_table(np.random.default_rng(0), 3000))


@pytest.mark.filterwarnings("ignore::minrisk.preprocessing.errors.ColumnMismatchWarning")
def test_false_alarm_rate_is_at_most_5_percent():
    random = np.random.default_rng(1)
    alarms = []
    for training_count in [60, 300, 1500] * 8:
        model = fit_pipeline(*draw_table(random, training_count))
        alarms += [measure_drift(model, draw_table(random, count)[0]).has_drifted for count in (3, 80, 3000)]
    assert np.mean(alarms) <= 0.05


@pytest.mark.parametrize(
    ("name", "change", "event"),
    [
        ("normal", lambda column: column + 0.3, "above"),
        ("cauchy", lambda column: 2 * column, ""),
        ("count", lambda column: column.where(column.index % 5 > 0, 0), "below"),
        ("flag", lambda column: column | (column.index % 8 == 0), ""),
        ("claim", lambda column: 100 * column, "above"),
        ("sparse", lambda column: column.where(column.index % 4 > 0), "missing"),
        ("shop", lambda column: column.where(column.index % 8 > 0, "s3"), "equal to 's3'"),
        ("shop", lambda column: column.where(column.index % 5 > 0, "new"), "unseen"),
    ],
)
def test_only_the_changed_column_is_reported(model, name, change, event):
    table, _ = draw_table(np.random.default_rng(2), 1000)
    table[name] = change(table[name])
    columns = measure_drift(model, table).columns
    assert columns.index[columns["has_drifted"]].tolist() == [name]
    assert columns.loc[name, "event"].startswith(event)


def test_prediction_rates_and_priors_follow_a_prior_shift():
    random = np.random.default_rng(3)

    def draw_rows(priors):
        y = random.choice(3, 4000, p=priors)
        return random.normal(size=(4000, 2)) + 1.5 * y[:, None], y

    model = minrisk.MultinomialLogistic().fit(*draw_rows([0.6, 0.3, 0.1]))
    X, _ = draw_rows([0.2, 0.3, 0.5])
    report = measure_drift(model, X)
    np.testing.assert_allclose(report.priors, [[0.6, 0.2], [0.3, 0.3], [0.1, 0.5]], atol=0.03)
    np.testing.assert_allclose(report.predictions["rate"], np.bincount(model.predict(X)) / len(X))
    assert report.predictions["has_drifted"][[0, 2]].all()
    # The stored rates describe the costs of training.
    assert measure_drift(model.with_cost("squared"), X).predictions["training_rate"].isna().all()


def test_a_change_of_correlation_shows_in_the_predictions_alone():
    X = np.random.default_rng(4).normal(size=(2000, 2))
    model = minrisk.OrdinalLogistic().fit(X, np.digitize(X.sum(axis=1), [-1, 1]))
    report = measure_drift(model, X[:, [0, 0]] * [1, -1])
    assert not report.columns["has_drifted"].any()
    assert report.has_drifted


def test_an_overfitted_model_raises_no_alarm_by_its_predictions():
    random = np.random.default_rng(5)
    X = random.normal(size=(4000, 3))
    model = minrisk.MultinomialLogistic(kernel="rbf", gamma=300, alpha=1e-6)
    report = measure_drift(model.fit(X[:500], random.choice(2, 500, p=[0.6, 0.4])), X[500:])
    assert report.predictions["p_value"].min() < 1e-3
    assert not report.has_drifted


@pytest.mark.parametrize("family", ["ordinal-logistic", "forest"])
def test_the_profile_of_an_auto_classifier_survives_saving(family, tmp_path):
    random = np.random.default_rng(6)
    model = minrisk.AutoClassifier(models=[family], n_jobs=1, time_limit=0.5).fit(*draw_table(random, 300))
    minrisk.save(model, tmp_path / "model")
    table = draw_table(random, 200)[0].assign(normal=5.0)
    actual = measure_drift(minrisk.load(tmp_path / "model"), table)
    pd.testing.assert_frame_equal(actual.columns, measure_drift(model, table).columns)
    assert actual.columns["has_drifted"].to_dict() == {name: name == "normal" for name in table}
    assert actual.predictions["has_drifted"][2]


def test_a_sparse_matrix_has_the_report_of_a_dense_one():
    X = np.random.default_rng(7).poisson(0.5, (400, 3)).astype(float)
    reports = [
        measure_drift(minrisk.MORD().fit(convert(X), X[:, 0].clip(0, 2)), convert(X * [1, 1, 9]))
        for convert in (np.asarray, sp.csr_array)
    ]
    pd.testing.assert_frame_equal(reports[0].columns, reports[1].columns)
    assert reports[0].columns["has_drifted"].to_dict() == {"x2": True, "x0": False, "x1": False}


def test_reference_rows_replace_a_missing_profile():
    X = np.random.default_rng(8).normal(size=(600, 2))
    model = minrisk.MinimumCost(LogisticRegression()).fit(X[:200], X[:200, 0] > 0)
    projected = make_pipeline(PCA(), minrisk.OrdinalLogistic()).fit(X[:200], X[:200, 0] > 0)
    for unprofiled in (model, projected):
        with pytest.raises(ValueError, match="reference="):
            measure_drift(unprofiled, X)
    assert not measure_drift(model, X[400:], reference=X[200:400]).has_drifted
    report = measure_drift(model, X[400:] + np.array([2, 0]), reference=X[200:400])
    assert report.columns["has_drifted"].to_dict() == {"x0": True, "x1": False}
    assert report.predictions["has_drifted"].all()


def test_profile_counts_equal_direct_counts():
    values = np.random.default_rng(9).poisson([[0.2], [3], [1e6]], (3, 200)).astype(float)
    values[1, ::3] = np.nan
    profile = profile_numbers(values)
    assert profile.present_counts.tolist() == [200, 133, 200]
    np.testing.assert_array_equal(
        profile.below_counts, (values[:, None] < profile.quantiles[..., None]).sum(2)
    )
    np.testing.assert_array_equal(
        profile.at_most_counts, (values[:, None] <= profile.quantiles[..., None]).sum(2)
    )


def test_p_value_is_that_of_fishers_exact_test():
    index, p_value = find_increase(np.array([40, 7]), 90, np.array([11, 9]), 25)
    assert (index, p_value) == (1, pytest.approx(fisher_exact([[9, 16], [7, 83]], "greater").pvalue))
