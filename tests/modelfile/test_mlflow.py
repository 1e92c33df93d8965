"""Models in skops files, and in a local MLflow store."""

import pickle

import numpy as np
import pandas as pd
import pytest
import skops.io
from modelfile import model_fixtures

import minrisk
from minrisk.modelfile import get_trusted_types

# The user's own cost function is not among the package's types.
TRUSTED_TYPES = [*get_trusted_types(), f"{model_fixtures.__name__}.steep_cost"]


@pytest.mark.parametrize("name", model_fixtures.list_recipes())
def test_skops_restores_a_model_that_has_predicted(name):
    model, input_name = model_fixtures.fit_model(name)
    expected = model_fixtures.compute_outputs(model, input_name)
    loaded = skops.io.loads(skops.io.dumps(model), trusted=TRUSTED_TYPES)
    np.testing.assert_equal(model_fixtures.compute_outputs(loaded, input_name), expected)


def test_pickle_keeps_pandas_objects_exactly():
    cost = pd.DataFrame([[0, 1], [3, 0]], pd.CategoricalIndex([1, 2], name="true"), [1, 2], dtype="Int8")
    pd.testing.assert_frame_equal(pickle.loads(pickle.dumps(minrisk.MSVM(cost=cost))).cost, cost)


def test_mlflow_logs_and_loads_in_its_default_format(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.setenv("MLFLOW_ALLOW_FILE_STORE", "true")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", (tmp_path / "store").as_uri())
    import mlflow.sklearn  # It reads the telemetry setting on import.

    table = model_fixtures.make_table(model_fixtures.TRAIN)
    model = minrisk.AutoClassifier(
        model_fixtures.ORDER, model_fixtures.REFERRAL_COST, models=["ordinal-logistic"], n_jobs=1
    ).fit(table, model_fixtures.LABELS)
    with mlflow.start_run():
        # Stated requirements spare the subprocess that would infer them.
        info = mlflow.sklearn.log_model(
            model, name="grades", skops_trusted_types=get_trusted_types(), pip_requirements=["minrisk"]
        )
    loaded = mlflow.sklearn.load_model(info.model_uri)

    assert info.flavors["sklearn"]["serialization_format"] == "skops"
    np.testing.assert_array_equal(loaded.predict_cost(table), model.predict_cost(table))
    pd.testing.assert_frame_equal(loaded.leaderboard_, model.leaderboard_)
