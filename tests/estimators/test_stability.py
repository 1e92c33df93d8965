"""Default predictions do not depend on the seed, the row order, or weights in place of repeated rows."""

import numpy as np
import pytest
from sklearn.base import clone

from minrisk import MORD, MSVM, SVOR, CrammerSinger, PiecewiseMORD, RoundedRegression, costs

MODELS = [MORD(), PiecewiseMORD(), CrammerSinger(), RoundedRegression(), SVOR(), MSVM()]
LEVEL_COUNT = 6


def measure_agreement(model, X, y, X_test, rng):
    """Return the proportion of predictions that each change leaves as they were."""
    weights = rng.integers(1, 3, len(y))
    shuffle = rng.permutation(len(y))
    expected = clone(model).fit(X, y, weights).predict(X_test)
    variants = [
        clone(model).set_params(random_state=1).fit(X, y, weights),
        clone(model).fit(X[shuffle], y[shuffle], weights[shuffle]),
        clone(model).fit(X.repeat(weights, axis=0), y.repeat(weights)),
    ]
    return [np.mean(variant.predict(X_test) == expected) for variant in variants]


def make_labels(latent):
    return latent.argsort().argsort() * LEVEL_COUNT // len(latent)


@pytest.mark.parametrize("model", MODELS, ids=repr)
@pytest.mark.parametrize("cost", ["absolute", "zero_one", costs.asymmetric(over=1, under=3)], ids=str)
def test_mean_agreement_on_noisy_data(model, cost):
    model = clone(model).set_params(cost=cost)
    row_count = 100 if isinstance(model, MSVM) else 800
    agreements = []
    for seed in range(3):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(row_count, 4))
        y = make_labels(X.sum(axis=1) + 2 * rng.normal(size=row_count))
        agreements.append(measure_agreement(model, X, y, rng.normal(size=(2000, 4)), rng))
    assert np.mean(agreements, axis=0).min() >= 0.995


@pytest.mark.parametrize(
    "model", [MORD(), PiecewiseMORD(), RoundedRegression(), SVOR(), SVOR("explicit")], ids=repr
)
def test_mean_agreement_on_integer_features(model):
    agreements = []
    for seed in range(6):
        rng = np.random.default_rng(seed)
        X = rng.integers(0, 4, (200, 3)).astype(float)
        y = make_labels(X.sum(axis=1) + rng.normal(size=len(X)))
        agreements.append(measure_agreement(model, X, y, X, rng))
    assert np.mean(agreements, axis=0).min() >= 0.995
