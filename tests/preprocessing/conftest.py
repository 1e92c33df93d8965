import numpy as np
import pandas as pd
import pytest

from minrisk.preprocessing.parsing import NotationHints
from minrisk.preprocessing.raw_table import RawTable
from minrisk.preprocessing.table_encoder import TableEncoder


class FittedColumn:
    """An encoder that was fitted on one column, named "x"."""

    def __init__(self, cells, kind=None, **hints):
        table = RawTable({"x": cells}, NotationHints(**hints))
        self.encoder = TableEncoder(kinds={"x": kind} if kind else None)
        self.values = self.encoder.fit_parse(table).values[0]
        self.schema = self.encoder.columns_[0].schema

    def parse(self, cells, **hints):
        return self.encoder.parse(RawTable({"x": cells}, NotationHints(**hints))).values[0]


@pytest.fixture
def fit_column():
    return FittedColumn


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "income": np.where(rng.random(60) < 0.2, np.nan, rng.normal(5e8, 1e7, 60)),
            "city": rng.choice(np.array(["Oslo", "Lima", "NA", None]), 60),
            "member": rng.random(60) < 0.5,
            "joined": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 900, 60), unit="D"),
            "size": pd.Categorical(rng.choice(["S", "M", "L"], 60), ["S", "M", "L", "XL"], ordered=True),
        }
    )
