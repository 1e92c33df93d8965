"""A hinge model warns when it does not beat the best constant on its training rows."""

import warnings

import numpy as np
import pytest

from minrisk import MORD, MSVM, SVOR, CrammerSinger, MarginClassifier, PiecewiseMORD, RoundedRegression
from minrisk.estimators.fitting import fit_prepared, prepare_training_data
from minrisk.estimators.formulations.training_cost import ConstantBaselineWarning

ESTIMATOR_CLASSES = [MORD, PiecewiseMORD, RoundedRegression, CrammerSinger, SVOR, MSVM, MarginClassifier]


def make_data(seed, signal=0.0, class_count=2):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(200, 2))
    latent = signal * X[:, 0] + rng.normal(size=200)
    return X, np.digitize(latent, np.quantile(latent, [0.75, 0.9][: class_count - 1]))


@pytest.mark.parametrize("estimator_class", ESTIMATOR_CLASSES)
@pytest.mark.parametrize("seed", range(8))
def test_warns_if_and_only_if_constant_is_not_beaten(estimator_class, seed):
    class_count = 2 if estimator_class is MarginClassifier else 3
    X, y = make_data(seed, signal=[0, 3][seed % 2], class_count=class_count)
    rng = np.random.default_rng(seed)
    levels = np.arange(class_count)
    cost = np.abs(levels - levels[:, None]) * rng.uniform(1, 1.5, (class_count, 1))
    weights = rng.integers(1, 3, len(y))
    row_costs = cost[y] * (rng.uniform(0.5, 2, (len(y), 1)) if seed >= 4 else 1)
    model = estimator_class(cost=cost, alpha=[1e-3, 100][seed % 4 // 2])
    with warnings.catch_warnings(record=True, action="always", category=ConstantBaselineWarning) as caught:
        model.fit(X, y, weights, sample_cost=row_costs if seed >= 4 else None)
    training_cost = weights @ row_costs[np.arange(len(y)), model.predict(X)]
    is_beaten = training_cost < (weights @ row_costs).min() - 1e-9
    assert len(caught) == (0 if is_beaten else 1)
    assert is_beaten or seed % 4 != 1


def test_message_names_constant_and_costs():
    X, y = make_data(0)
    with pytest.warns(
        ConstantBaselineWarning, match="cost 0.25 per row.*predicting 'no' cost 0.25"
    ) as caught:
        CrammerSinger().fit(X, np.array(["no", "yes"])[y])
    assert caught[0].filename == __file__


def test_prepared_fit_does_not_warn():
    model = CrammerSinger()
    with warnings.catch_warnings(action="error"):
        fit_prepared(model, prepare_training_data(model, *make_data(0)))
    assert set(model.predict(make_data(1)[0])) == {0}
