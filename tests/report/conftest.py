import numpy as np
import pandas as pd
import pytest

from minrisk import MORD, MinimumCost, MultinomialLogistic, costs


def make_dataset(seed):
    """Return three ordered levels that depend on columns 0 and 2 of four."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(600, 4))
    return X, np.digitize(X @ [1, 0, 0.5, 0] + 0.3 * rng.normal(size=600), [-0.5, 1])


def make_loans(seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"Score": rng.normal(size=800), "Amount": rng.uniform(100, 1000, 800)})
    return X, np.where(2 * X["Score"] + rng.logistic(size=800) > 1.5, "bad", "good")


@pytest.fixture(scope="session")
def dataset():
    return make_dataset(0)


@pytest.fixture(scope="session")
def held_out():
    return make_dataset(1)


@pytest.fixture(scope="session")
def model(dataset):
    return MORD(cost=costs.asymmetric(3, 1)).fit(*dataset)


@pytest.fixture(scope="session")
def lending_model():
    """A model whose actions are not classes, and whose costs depend on the column Amount."""
    cost = {"approve": [0, "0.6*Amount + 50"], "refer": [30, 30], "decline": ["0.1*Amount", 0]}
    estimator = MinimumCost(
        MultinomialLogistic(), pd.DataFrame(cost, ["good", "bad"]), max_rate={"refer": 0.1}, coverage=0.9
    )
    return estimator.fit(*make_loans(0))


@pytest.fixture(scope="session")
def loans():
    """New rows for `lending_model`, their labels, and each row's cost of each action."""
    X, y = make_loans(1)
    is_bad = y == "bad"
    row_costs = {
        "approve": is_bad * (0.6 * X.Amount + 50),
        "refer": 30.0,
        "decline": ~is_bad * 0.1 * X.Amount,
    }
    return X, y, pd.DataFrame(row_costs)
