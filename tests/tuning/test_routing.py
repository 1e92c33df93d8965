"""Weights, groups and scikit-learn's configuration reach the same consumers as in GridSearchCV."""

import numpy as np
import pandas as pd
import pytest
from sklearn import config_context
from sklearn.exceptions import UnsetMetadataPassedError
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from minrisk import OrdinalLogistic, PathSearchCV

GRID = {"ordinallogistic__alpha": [1.0, 0.1]}
OPTIONS = {"scoring": "neg_log_loss", "cv": KFold(3)}


@pytest.fixture
def weights(X):
    return np.exp(1.5 * X[:, 0])  # They change the scaler's statistics.


def make_requesting_pipeline(scaler=True, fit=True, score=True):
    model = (
        OrdinalLogistic(standardize=False)
        .set_fit_request(sample_weight=fit)
        .set_score_request(sample_weight=score)
    )
    return make_pipeline(StandardScaler().set_fit_request(sample_weight=scaler), model)


@pytest.mark.parametrize(
    "requests",
    [
        (True, True, True),
        (False, True, True),
        (True, False, True),
        (True, True, False),
        ("other", True, "other"),
    ],
)
def test_follows_requests_as_grid_search_does(requests, X, y, weights, get_split_scores):
    metadata = {"sample_weight": weights, "groups": np.arange(150) % 7}
    if "other" in requests:
        metadata["other"] = 1 / weights
    with config_context(enable_metadata_routing=True):
        pipeline = make_requesting_pipeline(*requests)
        actual = PathSearchCV(pipeline, GRID, GroupKFold(3), n_jobs=2).fit(X, y, **metadata)
        expected = GridSearchCV(pipeline, GRID, cv=GroupKFold(3)).fit(X, y, **metadata)
    np.testing.assert_allclose(get_split_scores(actual), get_split_scores(expected))
    np.testing.assert_allclose(actual.predict_proba(X), expected.predict_proba(X), atol=1e-6)


def test_unrequested_metadata_raises(X, y, weights):
    with config_context(enable_metadata_routing=True), pytest.raises(UnsetMetadataPassedError):
        PathSearchCV(make_requesting_pipeline(scaler=None), GRID).fit(X, y, weights)


def test_is_a_router_inside_cross_validate(X, y, weights):
    with config_context(enable_metadata_routing=True):
        actual, expected = (
            cross_validate(
                search(make_requesting_pipeline(), GRID, cv=KFold(2)),
                X,
                y,
                cv=2,
                params={"sample_weight": weights},
            )
            for search in (PathSearchCV, GridSearchCV)
        )
        assert (
            PathSearchCV(OrdinalLogistic(), {"alpha": [1]}).fit(X, y, groups=np.arange(150) % 3).n_splits_
            == 3
        )
    np.testing.assert_allclose(actual["test_score"], expected["test_score"])


def test_without_routing_weights_reach_every_step(X, y, weights, get_split_scores):
    pipeline = make_pipeline(
        FunctionTransformer(), "passthrough", StandardScaler(), OrdinalLogistic(standardize=False)
    )
    actual = PathSearchCV(pipeline, GRID, KFold(3)).fit(X, y, weights)
    with config_context(enable_metadata_routing=True):
        expected = GridSearchCV(make_requesting_pipeline(), GRID, cv=KFold(3)).fit(
            X, y, sample_weight=weights
        )
    np.testing.assert_allclose(get_split_scores(actual), get_split_scores(expected))
    np.testing.assert_allclose(actual.predict_proba(X), expected.predict_proba(X), atol=1e-6)


def test_without_routing_a_prefix_selects_one_step(X, y, weights, get_split_scores):
    pipeline = make_pipeline(StandardScaler(), OrdinalLogistic(standardize=False))
    actual, expected = (
        search(pipeline, GRID, **OPTIONS).fit(X, y, standardscaler__sample_weight=weights)
        for search in (PathSearchCV, GridSearchCV)
    )
    np.testing.assert_allclose(get_split_scores(actual), get_split_scores(expected), rtol=1e-4)


def test_threads_inherit_the_configuration(X, y, get_split_scores):
    pipeline = make_pipeline(
        StandardScaler(), FunctionTransformer(lambda frame: frame[["a", "b"]]), OrdinalLogistic()
    )
    table = pd.DataFrame(X, columns=list("abc"))
    with config_context(transform_output="pandas"):
        actual = PathSearchCV(pipeline, GRID, n_jobs=2, **OPTIONS).fit(table, y)
        expected = GridSearchCV(pipeline, GRID, **OPTIONS).fit(table, y)
    np.testing.assert_allclose(get_split_scores(actual), get_split_scores(expected), rtol=1e-4)
