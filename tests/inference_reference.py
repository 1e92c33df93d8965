"""Data sets and independent computations for the tests of inference.

`HOUSING` is Madsen's (1976) survey of housing conditions in Copenhagen, `housing` in R's MASS. `WINE` is
Randall's (1989) ratings of the bitterness of wine by nine judges, `wine` in R's ordinal.
"""

from itertools import product

import numpy as np
import pandas as pd
from scipy import stats

from minrisk import OrdinalLogistic

LINK_DISTRIBUTIONS = {
    "logit": stats.logistic,
    "probit": stats.norm,
    "cloglog": stats.gumbel_l,
    "loglog": stats.gumbel_r,
    "cauchit": stats.cauchy,
}

HOUSING_ORDER = ["Low", "Medium", "High"]
_HOUSING_FACTORS = {
    "Cont": ["Low", "High"],
    "Type": ["Tower", "Apartment", "Atrium", "Terrace"],
    "Infl": HOUSING_ORDER,
    "Sat": HOUSING_ORDER,
}
_HOUSING_FREQUENCIES = """21 21 28 34 22 36 10 11 36 61 23 17 43 35 40 26 18 54 13 9 10 8 8 12 6 7 9 18 6 7
15 13 13 7 5 11 14 19 37 17 23 40 3 5 23 78 46 43 48 45 86 15 25 62 20 23 20 10 22 24 7 10 21 57 23 13
31 21 13 5 6 13"""
HOUSING = (
    pd.DataFrame(product(*_HOUSING_FACTORS.values()), columns=list(_HOUSING_FACTORS))
    .astype({name: pd.CategoricalDtype(levels) for name, levels in _HOUSING_FACTORS.items()})
    .assign(Freq=np.array(_HOUSING_FREQUENCIES.split(), dtype=int))
)
HOUSING_COLUMNS = ["InflMedium", "InflHigh", "TypeApartment", "TypeAtrium", "TypeTerrace", "ContHigh"]
HOUSING_X = pd.get_dummies(HOUSING, prefix_sep="")[HOUSING_COLUMNS]
HOUSING_COUNTS = HOUSING["Freq"].to_numpy()

_WINE_RATINGS = "233444551213235423325544323232532343333332322454112223232223333412323244"
WINE = pd.DataFrame(
    product(range(1, 10), ["cold", "warm"], ["no", "yes"], [1, 2]),
    columns=["judge", "temp", "contact", "replicate"],
).assign(rating=list(map(int, _WINE_RATINGS)))


def fit_housing(estimator=OrdinalLogistic, X=HOUSING_X, weights=HOUSING_COUNTS, **parameters):
    parameters = {"order": HOUSING_ORDER, "alpha": 0, "weight_type": "frequency"} | parameters
    return estimator(**parameters).fit(X, HOUSING["Sat"], weights)


def differentiate(function, point, step=1e-4):
    """Return the central differences of `function`, with the axis of `point` first."""
    moves = step * np.eye(len(point))
    return np.array([function(point + move) - function(point - move) for move in moves]) / (2 * step)
