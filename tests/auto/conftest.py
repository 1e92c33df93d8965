import numpy as np
import pandas as pd
import pytest

from minrisk import AutoClassifier
from minrisk.auto import fold_plan


@pytest.fixture(scope="session")
def grades():
    return ["poor", "fair", "good", "best"]


@pytest.fixture(scope="session")
def make_ordinal_table(grades):
    """Return a function that gives a raw table, with an id and missing cells, and its ordinal labels."""

    def make(row_count=200, seed=0, noise=0.5):
        rng = np.random.default_rng(seed)
        size = rng.normal(size=row_count)
        soil = rng.choice(["clay", "sand", "loam"], row_count)
        latent = size + (soil == "loam") + noise * rng.normal(size=row_count)
        table = pd.DataFrame(
            {
                "tree_id": np.arange(row_count),
                "size": np.where(rng.random(row_count) < 0.05, np.nan, size),
                "soil": soil,
                "planted": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 200, row_count), "D"),
            }
        )
        return table, pd.Series(np.array(grades)[np.digitize(latent, [-0.5, 0.3, 1.1])], name="grade")

    return make


@pytest.fixture(scope="session")
def make_classifier():
    """Return a constructor without a time limit, so that no result depends on the speed of the machine."""
    return lambda *arguments, **parameters: AutoClassifier(
        *arguments, **{"time_limit": None, "n_jobs": 1} | parameters
    )


@pytest.fixture(scope="module", autouse=True)
def limit_fold_count():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(fold_plan, "MAX_FOLD_COUNT", 5)
        yield
