import numpy as np
import pytest
from scipy.special import expit


@pytest.fixture
def order():
    """No sample has the level "none"."""
    return ["low", "none", "mid", "high"]


@pytest.fixture
def make_step_data(order):
    """Return a function that gives X, y and the true probabilities in the order of `classes_`."""

    def make(sample_count=400, seed=0):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(sample_count, 3))
        score = 3.0 * (X[:, 0] > 0) - 2.0 * (X[:, 1] > 0.5)
        cumulative = expit(np.array([-np.inf, -0.5, -0.5, 2, np.inf]) - score[:, None])
        ranks = (rng.random(sample_count)[:, None] > cumulative[:, 1:]).sum(axis=1)
        return X, np.array(order)[ranks], np.diff(cumulative)[:, np.argsort(order)]

    return make
