import numpy as np
import pytest


@pytest.fixture
def make_ordinal_data():
    """Return a function that gives three features, and levels from 1 of equal frequency."""

    def make(sample_count=150, level_count=4, noise=0.5):
        rng = np.random.default_rng(0)
        X = rng.normal(size=(sample_count, 3))
        latent = X @ [1.0, -0.7, 0.2] + noise * rng.normal(size=sample_count)
        return X, np.searchsorted(np.quantile(latent, np.arange(1, level_count) / level_count), latent) + 1

    return make


@pytest.fixture
def X(make_ordinal_data):
    return make_ordinal_data()[0]


@pytest.fixture
def y(make_ordinal_data):
    return make_ordinal_data()[1]


@pytest.fixture
def get_split_scores():
    """Return a function that gives a search's scores with shape (n_splits, n_candidates)."""
    return lambda search, name="test_score": np.array(
        [search.cv_results_[f"split{fold}_{name}"] for fold in range(search.n_splits_)]
    )
