import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

distributed = pytest.importorskip("distributed")


def test_trials_run_on_the_cluster_and_give_the_same_model(make_classifier, make_ordinal_table, grades):
    X, y = make_ordinal_table(120)
    X["remark"] = [f"a {grade} tree in row {index}" for index, grade in enumerate(y[::-1])]
    families = ["ordinal-logistic", "ordinal-lightgbm", "gaussian-process", "mord"]
    expected = make_classifier(grades, models=families, cv=2, kinds={"remark": "text"}).fit(X, y)
    options = {"processes": False, "dashboard_address": None, "n_workers": 2, "threads_per_worker": 1}
    with distributed.LocalCluster(**options) as cluster, distributed.Client(cluster) as client:
        actual = clone(expected).fit(X, y)
        assert [worker.state.executed_count for worker in cluster.workers.values()] == [1, 1]
        # Tasks that waited for other tasks could occupy every thread.
        linear = make_classifier(grades, models=families[:1])
        nested = client.gather(client.map(lambda _: clone(linear).fit(X[["size"]], y).family_, range(2)))
    assert nested == families[:1] * 2
    np.testing.assert_array_equal(actual.predict_proba(X), expected.predict_proba(X))
    pd.testing.assert_frame_equal(*(each.leaderboard_.drop(columns="seconds") for each in (actual, expected)))
