from typing import NamedTuple

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.text import Text
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from minrisk import MORD, costs


class Dataset(NamedTuple):
    X: pd.DataFrame
    y: np.ndarray
    ranks: np.ndarray
    order: list[str]


@pytest.fixture(autouse=True)
def close_figures():
    plt.switch_backend("Agg")
    yield
    plt.close("all")


@pytest.fixture(scope="session")
def dataset():
    """Labels and column names that Matplotlib would parse as formulas, or omit from a legend."""
    order = [r"$\nosuch$", "_under", "$5 to $10", "<b>"]
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(300, 2)), columns=[r"$\left$", "b"])
    ranks = np.digitize(X.to_numpy() @ [1, 0.5] + 0.4 * rng.normal(size=300), [-1, 0, 1])
    return Dataset(X, np.array(order)[ranks], ranks, order)


@pytest.fixture(scope="session")
def pipeline(dataset):
    priors = dict(zip(dataset.order, [4, 3, 2, 1], strict=True))
    model = MORD(order=dataset.order, cost=costs.asymmetric(3, 1), priors=priors)
    return make_pipeline(StandardScaler(), model).fit(dataset.X, dataset.y)


@pytest.fixture
def render_literal_texts():
    """Return a function that renders a display, and returns the texts that were not parsed as formulas."""

    def render(display):
        display.figure_.canvas.draw()
        return {text.get_text() for text in display.figure_.findobj(Text) if not text.get_parse_math()}

    return render
