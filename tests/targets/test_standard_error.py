import numpy as np
import pytest
from scipy.stats import sem

from minrisk.targets.standard_error import compute_standard_error

COSTS = np.random.default_rng(0).exponential(size=60)


@pytest.mark.parametrize("scale", [1e-9, 1, 1e6])
def test_equal_weights_give_the_standard_error_of_the_mean(scale):
    assert compute_standard_error(COSTS, np.full(60, scale)) == pytest.approx(sem(COSTS))


def test_zero_weight_samples_are_ignored():
    weights = np.repeat([1.0, 0.0], 30)
    actual = compute_standard_error(COSTS, weights, strata=weights, groups=np.arange(60))
    assert actual == pytest.approx(sem(COSTS[:30]))


def test_strata_follow_the_stratified_sampling_formula():
    strata = np.repeat([7, 3], [20, 40])
    weights = np.repeat([0.9 / 20, 0.1 / 40], [20, 40])
    expected = np.hypot(0.9 * sem(COSTS[:20]), 0.1 * sem(COSTS[20:]))
    assert compute_standard_error(COSTS, weights, strata=strata) == pytest.approx(expected)


def test_equal_clusters_give_the_standard_error_of_their_means():
    actual = compute_standard_error(COSTS, np.ones(60), groups=np.repeat(list("abcdefghijkl"), 5))
    assert actual == pytest.approx(sem(COSTS.reshape(12, 5).mean(axis=1)))


def test_aggregated_entries_equal_their_samples():
    rng = np.random.default_rng(1)
    cells = rng.integers(0, 6, 60)
    weights = rng.uniform(0.1, 3, 60)
    totals = np.bincount(cells, weights)
    counts = totals**2 / np.bincount(cells, weights**2)
    actual = compute_standard_error(COSTS[:6], totals, strata=np.arange(6) // 3, counts=counts)
    assert actual == pytest.approx(compute_standard_error(COSTS[cells], weights, strata=cells // 3))


def test_clustered_error_matches_the_simulated_standard_deviation():
    rng = np.random.default_rng(2)
    groups = rng.integers(0, 40, 200)
    strata = rng.integers(0, 2, 200)
    weights = rng.uniform(0.5, 2, 200)
    samples = 5 * strata + rng.normal(size=(500, 40))[:, groups] + rng.normal(size=(500, 200))
    errors = [compute_standard_error(costs, weights, strata=strata, groups=groups) for costs in samples]
    expected = np.average(samples, axis=1, weights=weights).std()
    assert np.mean(errors) == pytest.approx(expected, rel=0.08)


def test_one_independent_observation_has_no_standard_error():
    assert np.isnan(compute_standard_error(COSTS[:1], np.ones(1)))
    assert np.isnan(compute_standard_error(COSTS, np.ones(60), groups=np.zeros(60)))
