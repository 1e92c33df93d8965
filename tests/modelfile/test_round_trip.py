"""Saving and loading preserve a model."""

import functools
import json
import pickle
import subprocess
import sys
import zipfile

import numpy as np
import pandas as pd
import polars as pl
import pytest
from modelfile import model_fixtures
from sklearn.base import BaseEstimator, clone
from sklearn.decomposition import PCA
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import KFold
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import minrisk
from minrisk import MORD, CrammerSinger, PathSearchCV
from minrisk.learners.lightgbm import BoostedTrees
from minrisk.modelfile import ModelFileError, kinds

X, X_TEST = (
    model_fixtures.make_features(model_fixtures.TRAIN),
    model_fixtures.make_features(model_fixtures.TEST),
)


@pytest.fixture
def reload(tmp_path):
    def save_and_load(model):
        minrisk.save(model, tmp_path / "model")
        return minrisk.load(tmp_path / "model")

    return save_and_load


def assert_same_outputs(model, loaded, input_name):
    expected, actual = (
        model_fixtures.compute_outputs(model, input_name),
        model_fixtures.compute_outputs(loaded, input_name),
    )
    assert expected
    assert actual.keys() == expected.keys()
    for method in expected:
        np.testing.assert_array_equal(actual[method], expected[method], strict=True)


def test_every_public_estimator_has_a_fixture():
    public = [getattr(module, name) for module in (minrisk, minrisk.features) for name in module.__all__]
    estimators = {each for each in public if isinstance(each, type) and issubclass(each, BaseEstimator)}
    assert MORD in estimators
    assert estimators <= {type(estimator) for estimator, _, _ in model_fixtures.list_recipes().values()}


def test_every_kind_names_its_own_class():
    for kind in kinds.KINDS.values():
        stored_name = kinds.find_kind_name(object.__new__(kind.load_class()))
        assert kinds.KINDS[stored_name].load_class() is kind.load_class()


@pytest.mark.parametrize("name", model_fixtures.list_recipes())
def test_a_loaded_model_gives_identical_outputs_and_saves_to_the_same_bytes(name, reload, tmp_path):
    model, input_name = model_fixtures.fit_model(name)
    loaded = reload(model)
    assert type(loaded) is type(model)
    assert_same_outputs(model, loaded, input_name)
    minrisk.save(loaded, tmp_path / "again")
    assert (tmp_path / "again").read_bytes() == (tmp_path / "model").read_bytes()


@pytest.mark.parametrize("name", model_fixtures.list_recipes())
def test_estimators_pickle(name):
    model, input_name = model_fixtures.fit_model(name)
    assert_same_outputs(model, pickle.loads(pickle.dumps(model)), input_name)


def test_the_file_is_plain_json_and_arrays_with_no_module_paths(tmp_path):
    model, _ = model_fixtures.fit_model("mord")
    minrisk.save(model, tmp_path / "model")
    text = zipfile.ZipFile(tmp_path / "model").read("minrisk.json")
    assert b"minrisk." not in text
    member = json.loads(text)["model"]["fitted"]["coef_"]["member"]
    with np.load(tmp_path / "model") as arrays:
        np.testing.assert_array_equal(arrays[member], model.coef_)


COST = np.array([[0, 1, 2, 9], [4, 0, 1, 2], [5, 3, 0, 1], [9, 7, 2, 0]])
INTERVAL_LABELS = pd.cut(pd.Series(model_fixtures.RANKS), 4)


@pytest.mark.parametrize(
    ("parameters", "y"),
    [
        ({}, model_fixtures.RANKS > 1),
        ({}, model_fixtures.RANKS.astype(np.uint64) + 2**63),
        ({}, INTERVAL_LABELS),
        ({}, np.array(["naïve", "漢", '"\\\n', "\udc80"])[model_fixtures.RANKS]),
        ({"order": np.arange(4) / 2, "alpha": np.float32(0.1)}, model_fixtures.RANKS / 2),
        ({"order": range(3, -1, -1), "cost": COST.tolist()}, model_fixtures.RANKS),
        (
            {"order": pd.Index(model_fixtures.ORDER), "priors": pd.Series(model_fixtures.PRIORS)},
            model_fixtures.LABELS,
        ),
        ({"order": pd.array(model_fixtures.ORDER), "cost": COST}, model_fixtures.LABELS),
        (
            {
                "order": pl.Series(model_fixtures.ORDER),
                "cost": lambda true, predicted: abs(true - 2 * predicted + true),
            },
            model_fixtures.LABELS,
        ),
        (
            {"cost": pd.DataFrame(COST, index=model_fixtures.ORDER, columns=model_fixtures.ORDER)},
            model_fixtures.LABELS,
        ),
        (
            {
                "cost": pl.DataFrame(
                    {"true": model_fixtures.ORDER} | dict(zip(model_fixtures.ORDER, COST.T, strict=True))
                )
            },
            model_fixtures.LABELS,
        ),
        ({"cost": minrisk.costs.squared, "priors": {0: 1, 1: 2, 2: 3, 3: 4}}, model_fixtures.RANKS),
        ({"kernel": "laplacian", "kernel_memory": 1}, model_fixtures.RANKS),
    ],
)
def test_labels_order_costs_and_priors_are_preserved_for_a_refit(parameters, y, reload):
    model = CrammerSinger(**parameters).fit(X, y)
    loaded = reload(model)
    assert_same_outputs(model, loaded, "dense")
    assert loaded.result_ == model.result_
    assert loaded.score(X, y) == model.score(X, y)
    np.testing.assert_array_equal(clone(loaded).fit(X, y).cost_, model.cost_)


def test_a_search_keeps_its_results_and_its_cost_functions_as_matrices(reload):
    cost = functools.partial(
        model_fixtures.steep_cost
    )  # Cloning copies this, so the search and its best model differ.
    pipeline = make_pipeline(minrisk.features.TableEncoder(), MORD(order=model_fixtures.ORDER, cost=cost))
    search = PathSearchCV(pipeline, {"mord__alpha": [0.1, 1]}, cv=KFold(2)).fit(X, model_fixtures.LABELS)
    loaded = reload(search)
    pd.testing.assert_frame_equal(pd.DataFrame(loaded.cv_results_), pd.DataFrame(search.cv_results_))
    assert loaded.estimator[-1].cost.loc["low", "top"] == 3**1.5
    assert loaded.score(X, model_fixtures.LABELS) == search.score(X, model_fixtures.LABELS)
    with pytest.raises(ValueError, match="KFold, which the model file did not store"):
        loaded.fit(X, model_fixtures.LABELS)
    assert loaded.set_params(cv=KFold(2)).fit(X, model_fixtures.LABELS).best_score_ == search.best_score_


@pytest.mark.parametrize("frozen", [False, True])
def test_minimum_cost_around_a_prefitted_model_is_preserved(frozen, reload):
    inner = model_fixtures.fit_model("multinomial-logistic")[0]
    rule = minrisk.MinimumCost(
        FrozenEstimator(inner) if frozen else inner, model_fixtures.steep_cost, order=model_fixtures.ORDER
    )
    assert_same_outputs(rule, reload(rule.fit(X, model_fixtures.LABELS) if frozen else rule), "dense")


def test_inference_and_the_leaderboard_are_preserved(reload):
    ordinal, auto = (model_fixtures.fit_model(name)[0] for name in ("ordinal-logistic", "auto-classifier"))
    assert str(reload(ordinal).summary()) == str(ordinal.summary())
    pd.testing.assert_frame_equal(reload(auto).leaderboard_, auto.leaderboard_)


@pytest.mark.parametrize("loss", ["softmax", "cumulative"])
@pytest.mark.parametrize(
    ("rows", "y"),
    [
        (X, model_fixtures.RANKS // 2),
        (np.ones_like(X), model_fixtures.RANKS),
        (X * 1e30, model_fixtures.RANKS % 3),
    ],
)
def test_boosted_trees_of_any_shape_are_preserved(loss, rows, y, reload):
    model = BoostedTrees(loss=loss, n_rounds=4, order=range(4)).fit(rows, y)
    np.testing.assert_array_equal(reload(model).predict_proba(rows), model.predict_proba(rows))


class Subclass(MORD):
    pass


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (MORD(kernel=rbf_kernel), r"MORD\.kernel: it is the function rbf_kernel"),
        (make_pipeline(PCA(), MORD()), "PCA is not one of minrisk's"),
        (minrisk.MinimumCost(GaussianNB()), r"MinimumCost\.estimator: GaussianNB is not one of"),
        (StandardScaler(), "Cannot save a StandardScaler"),
        (Subclass(), "Cannot save a Subclass"),
    ],
)
def test_code_and_external_estimators_are_refused_by_name(model, message, tmp_path):
    with pytest.raises(ModelFileError, match=message):
        minrisk.save(model.fit(X, model_fixtures.RANKS), tmp_path / "model")
    assert not list(tmp_path.iterdir())


def test_an_unfitted_model_is_refused(tmp_path):
    with pytest.raises(NotFittedError, match="Call fit before save"):
        minrisk.save(MORD(), tmp_path / "model")


def test_loading_a_linear_model_imports_nothing_that_it_does_not_need(tmp_path):
    minrisk.save(model_fixtures.fit_model("mord")[0], tmp_path / "model")
    code = "import sys, minrisk; minrisk.load(sys.argv[1]); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code, tmp_path / "model"], text=True).split()
    assert "minrisk.estimators.mord" in loaded
    assert not {"lightgbm", "matplotlib", "minrisk.tuning", "minrisk.auto", "minrisk.tables"} & set(loaded)
