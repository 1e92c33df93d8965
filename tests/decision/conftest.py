"""Simulated problems with known class probabilities."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax


@pytest.fixture
def loan_costs():
    cells = {"approve": [0, "0.6*Amount + 50"], "refer": [30, 30], "decline": ["0.1*Amount", 0]}
    return pd.DataFrame(cells, index=["good", "bad"])


@pytest.fixture
def loans():
    random = np.random.default_rng(0)
    X = pd.DataFrame({"score": random.normal(size=600), "Amount": random.uniform(50, 1000, 600).round()})
    return X, np.where(2 * X["score"] + random.logistic(size=600) > 1.5, "bad", "good")


@pytest.fixture
def draw_levels():
    """Return a function that draws rows whose levels 0 to K - 1 follow an ordinal softmax model."""

    def draw(row_count, seed, level_count=3):
        random = np.random.default_rng(seed)
        X = random.normal(size=(row_count, 2))
        positions = np.linspace(-1.5, 1.5, level_count)
        probabilities = softmax(np.outer(X @ [1.5, 0.5], positions) - positions**2 / 2, axis=1)
        return X, (probabilities.cumsum(axis=1) < random.random((row_count, 1))).sum(axis=1)

    return draw
