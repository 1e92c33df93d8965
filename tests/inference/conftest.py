import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

REFERENCE_DIRECTORY = Path(__file__).parent / "reference"


@pytest.fixture(scope="session")
def r_results():
    """R's results by name. reference/results.json holds each beside its command."""
    entries = json.loads((REFERENCE_DIRECTORY / "results.json").read_text())
    return {name: entry["value"] for name, entry in entries.items() if name != "versions"}


@pytest.fixture(scope="session")
def ratings():
    """Simulated ratings of classes within schools, by crossed raters."""
    return pd.read_csv(REFERENCE_DIRECTORY / "ratings.csv")


@pytest.fixture(scope="session")
def schools():
    """The survey package's cluster sample and stratified sample of Californian schools, by name."""
    return dict(list(pd.read_csv(REFERENCE_DIRECTORY / "schools.csv").groupby("sample")))


@pytest.fixture(scope="session")
def patients():
    """Simulated rows with a quadratic effect of age, a factor, a 0/1 column and a positive column."""
    rng = np.random.default_rng(0)
    data = pd.DataFrame(
        {
            "age": rng.uniform(20, 80, 600),
            "region": rng.choice(["east", "north", "west"], 600),
            "treated": rng.integers(2, size=600),
            "income": rng.lognormal(size=600),
            "clinic": rng.integers(20, size=600),
        }
    )
    latent = (
        (data["age"] - 45) ** 2 / 500
        + (data["region"] == "west")
        - data["treated"]
        + np.log(data["income"]) / 2
    )
    latent += rng.normal(size=20)[data["clinic"]] + rng.logistic(size=600)
    return data.assign(grade=np.digitize(latent, [-1, 0.5, 2]))
