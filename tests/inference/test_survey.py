"""Survey designs: their arguments, and the coverage of their intervals and tests by simulation."""

import numpy as np
import pandas as pd
import pytest
from inference_reference import WINE
from numpy.testing import assert_allclose
from scipy import stats

from minrisk import CumulativeLinkModel
from minrisk.inference import likelihood_ratio

SIMULATION_COUNT = 200


def simulate_clusters(seed, cluster_count=50, cluster_size=12, log_scale_slope=0):
    """Return rows with a cluster-level column `z`, a row-level column `x`, and a normal cluster effect."""
    rng = np.random.default_rng(seed)
    cluster = np.arange(cluster_count).repeat(cluster_size)
    z = rng.normal(size=cluster_count)[cluster]
    x = rng.normal(size=len(cluster))
    noise = 0.8 * rng.normal(size=cluster_count)[cluster] + 0.6 * rng.normal(size=len(cluster))
    y = np.digitize(0.5 * z + 0.5 * x + np.exp(log_scale_slope * x) * noise, [-0.7, 0, 0.7])
    return pd.DataFrame(
        {"y": y, "x": x, "z": z, "cluster": cluster, "weight": rng.uniform(1, 2, len(cluster))}
    )


def measure_coverage(fit, true_value, simulation_count=SIMULATION_COUNT):
    intervals = np.array(
        [fit(simulate_clusters(seed)).conf_int().loc["z"] for seed in range(simulation_count)]
    )
    return ((intervals[:, 0] < true_value) & (true_value < intervals[:, 1])).mean()


def test_clustered_intervals_cover_95_percent_where_independent_ones_do_not():
    model = CumulativeLinkModel("y ~ z", link="probit")
    marginal_slope = 0.5 / np.sqrt(1.25)  # The omitted x adds to the latent variance of 1.
    assert (
        0.91
        <= measure_coverage(
            lambda data: model.fit(data, sampling_weights="weight", cluster="cluster"), marginal_slope
        )
        <= 0.985
    )
    assert measure_coverage(model.fit, marginal_slope, 40) < 0.75


def test_random_intercept_intervals_cover_95_percent():
    model = CumulativeLinkModel("y ~ z + x + (1 | cluster)", link="probit")
    assert measure_coverage(model.fit, 0.5 / 0.6, 40) >= 0.875


@pytest.mark.parametrize("method", ["nominal_test", "scale_test"])
def test_design_based_tests_have_uniform_null_p_values_and_power(method):
    def compute_p_values(data):
        model = CumulativeLinkModel("y ~ z + x", link="probit").fit(data, cluster="cluster")
        return getattr(model, method)().to_frame()["p_value"]

    p_values = np.array([compute_p_values(simulate_clusters(seed)) for seed in range(15)])
    assert stats.kstest(p_values.ravel(), "uniform").pvalue > 0.01
    assert compute_p_values(simulate_clusters(0, log_scale_slope=0.4))["x"] < 0.001


def test_intervals_and_p_values_use_the_design_degrees_of_freedom(schools):
    model = CumulativeLinkModel("band ~ ell + meals").fit(schools["cluster"], cluster="dnum")
    assert model.design_df_ == 14
    assert_allclose(model.conf_int()["high"], model.params_ + stats.t.ppf(0.975, 14) * model.standard_errors_)
    p_values = 2 * stats.t.sf(abs(model.params_ / model.standard_errors_), 14)
    assert_allclose(model.summary().to_frame()["p_value"], p_values)
    assert_allclose(model.anova().to_frame()["p_value"], p_values[:2])


def test_the_scale_of_sampling_weights_is_irrelevant(schools):
    data = schools["strata"]
    first, second = (
        CumulativeLinkModel("band ~ meals").fit(data, sampling_weights=scale * data["pw"].round())
        for scale in (1, 1e-6)
    )
    assert_allclose(first.covariance_, second.covariance_)
    assert_allclose([first.aic_, first.log_likelihood_], [second.aic_, second.log_likelihood_])
    assert not hasattr(first, "bic_")


def test_clustered_frequency_weights_equal_repeated_rows():
    counts = np.arange(72) % 3
    weighted = CumulativeLinkModel("rating ~ temp").fit(WINE, frequency_weights=counts, cluster="judge")
    repeated = CumulativeLinkModel("rating ~ temp").fit(WINE.loc[WINE.index.repeat(counts)], cluster="judge")
    assert_allclose(weighted.covariance_, repeated.covariance_)


def test_a_term_with_more_coefficients_than_the_design_supports_has_no_test(patients):
    table = CumulativeLinkModel("grade ~ bs(age, df=6) + treated").fit(patients, cluster="region").anova()
    assert table.to_frame()["p_value"].isna().tolist() == [True, False]
    assert "too few clusters" in str(table)


@pytest.mark.parametrize(
    "call",
    [
        lambda model: model.anova("likelihood_ratio"),
        lambda model: model.conf_int("profile"),
        lambda model: likelihood_ratio(model, CumulativeLinkModel("rating ~ 1").fit(WINE)),
    ],
)
def test_likelihood_ratios_are_refused(call):
    with pytest.raises(ValueError, match="needs independent observations"):
        call(CumulativeLinkModel("rating ~ temp").fit(WINE, cluster="judge"))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"cluster": "judge", "strata": "panel"}, r"strata \['b'\] of 'panel' have only one cluster"),
        ({"cluster": np.zeros(72)}, "only one cluster"),
        ({"cluster": "psu"}, "cluster names the column 'psu'"),
        ({"variance": "jackknife"}, "needs a survey design"),
        ({"cluster": "temp", "variance": "jackknife"}, r"without one of the clusters.*temp\[T.warm\]"),
        ({"cluster": [1, 2]}, "one value for each of 72 rows"),
        ({"sampling_weights": "temp"}, "sampling_weights must be finite numbers"),
        ({"sampling_weights": -np.ones(72)}, "not negative"),
        ({"frequency_weights": np.full(72, 0.5)}, "pass sampling_weights"),
        ({"frequency_weights": "judge", "sampling_weights": "judge"}, "not both"),
        ({"cluster": "judge", "population_size": "judge"}, "the same throughout a stratum"),
    ],
)
def test_an_invalid_design_names_the_cause(arguments, message):
    data = WINE.assign(panel=np.where(WINE["judge"] < 9, "a", "b"))
    with pytest.raises(ValueError, match=message):
        CumulativeLinkModel("rating ~ temp").fit(data, **arguments)
