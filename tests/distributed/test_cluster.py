"""Fits on a real cluster of two worker processes give the model that the same rows give in memory."""

import gc
import logging
import os
import pickle
import signal
import time

import dask
import dask.array as da
import dask.dataframe as dd
import joblib
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from distributed import Client, LocalCluster
from scale_data import (
    GRADES,
    MODELS,
    REORDERINGS,
    assert_aligned_or_rejected,
    assert_same_optimum,
    make_aligned_frame,
    make_ordinal_matrix,
    partition_rows,
)
from sklearn.base import clone

import minrisk
from minrisk.distributed import worker_state
from minrisk.distributed.cluster import ClusterBlocks

X, y = make_ordinal_matrix(3000)
UNEVEN_SIZES = (0, 700, 1, 0, 2000, 299)


@pytest.fixture(scope="module", autouse=True)
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "memory_limit": 0}
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster, Client(cluster) as client:
        yield client


@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_every_model_reaches_the_optimum_on_uneven_empty_and_sorted_partitions(model):
    labels = np.sort(y > 2 if isinstance(model, minrisk.MarginClassifier) else y)
    rows = X[np.argsort(y, kind="stable")]
    fitted = clone(model).fit(partition_rows(rows, UNEVEN_SIZES), da.from_array(labels, 1100))
    assert_same_optimum(fitted, clone(model).fit(rows, labels), rows)


def test_many_partitions_are_summed_on_the_workers():
    fitted = minrisk.MORD().fit(da.from_array(X, (150, 3)), y)
    assert_same_optimum(fitted, minrisk.MORD().fit(X, y), X)


def test_sparse_partitions():
    rows = sp.csr_array(np.where(abs(X) > 1, X, 0))
    parts = da.from_array(rows.toarray(), (1000, -1)).map_blocks(sp.csr_array)
    for model in minrisk.SVOR(), minrisk.MultinomialLogistic(standardize=True):
        fitted = clone(model).fit(parts, y)
        assert_same_optimum(fitted, model.fit(rows, y), rows)
        np.testing.assert_array_equal(fitted.predict(parts).compute(), fitted.predict(rows))


def test_a_frame_keeps_its_names_order_weights_and_priors():
    grades = np.array(GRADES)
    frame = pd.DataFrame(X).add_prefix("x")
    columns = list(frame.columns)
    frame["grade"] = pd.Categorical(grades[y], grades, ordered=True)
    frame["weight"] = np.random.default_rng(0).random(len(y)) * (np.arange(len(y)) >= 1000)
    parts = dd.from_pandas(frame, 3)
    model = minrisk.MORD(priors=dict(zip(grades, [5, 1, 1, 1, 2], strict=True)))
    fitted = clone(model).fit(parts[columns], parts["grade"], parts["weight"])
    assert_same_optimum(fitted, model.fit(frame[columns], frame["grade"], frame["weight"]), frame[columns])
    assert list(fitted.order_) == list(grades)
    assert list(fitted.feature_names_in_) == columns


@pytest.mark.parametrize("kernel", ["rbf", "poly", "laplacian"])
def test_a_low_rank_kernel_has_the_objective_that_it_reports(kernel):
    model = minrisk.MultinomialLogistic(kernel=kernel, rank=60, alpha=1e-3)
    fitted = clone(model).fit(partition_rows(X, UNEVEN_SIZES), y)
    model.fit(X, y)
    assert fitted.result_.status == "optimal"
    assert fitted.gamma_ == pytest.approx(model.gamma_)
    assert fitted.kernel_error_ == pytest.approx(model.kernel_error_, rel=0.3)
    np.testing.assert_allclose(fitted.column_factor_, model.column_factor_)
    np.testing.assert_array_equal(fitted.support_vectors_, X[fitted.support_])
    log_probabilities = np.log(fitted.predict_proba(X)[np.arange(len(y)), y])
    assert log_probabilities.sum() == pytest.approx(fitted.log_likelihood_)
    assert fitted.result_.objective == pytest.approx(model.result_.objective, rel=0.1)


def test_a_kernel_that_its_landmarks_span_gives_the_same_optimum():
    model = minrisk.MSVM(kernel="poly", degree=2, coef0=1, rank=40, alpha=1e-2)
    fitted = clone(model).fit(partition_rows(X, UNEVEN_SIZES), y)
    assert fitted.kernel_error_ == 0
    assert_same_optimum(fitted, model.fit(X, y), X)


def inject_fault(monkeypatch, fault, *, after_rounds, on_derived_items):
    """Call `fault(blocks)` once, after that many rounds. Return the list of the rounds that were counted."""
    run_round = ClusterBlocks.run_round
    rounds = []

    def run_round_with_fault(blocks, job, **options):
        if (blocks.state is not None) == on_derived_items:
            rounds.append(job)
            if len(rounds) == after_rounds + 1:
                fault(blocks)
        return run_round(blocks, job, **options)

    monkeypatch.setattr(ClusterBlocks, "run_round", run_round_with_fault)
    return rounds


def get_restart_messages(caplog):
    """Return minrisk's log messages. Dask logs warnings too, for example when its event loop is slow."""
    return [record.getMessage() for record in caplog.records if record.name.startswith("minrisk")]


@pytest.mark.parametrize(
    ("model", "after_rounds", "on_derived_items", "restarts"),
    [
        (minrisk.MORD(tol=1e-5), 11, True, True),
        (minrisk.SVOR(), 0, True, False),
        (minrisk.OrdinalLogistic(), 3, False, False),
    ],
    ids=["duals lost", "before the duals change", "no state"],
)
def test_a_fit_survives_a_killed_worker(
    client, monkeypatch, caplog, model, after_rounds, on_derived_items, restarts
):
    killed_addresses = []

    def kill_worker(blocks):
        if blocks.state:
            address = blocks.state.worker_addresses[0]
        else:
            address = client.who_has(blocks.handles[:1]).popitem()[1][0]
        killed_addresses.append(address)
        os.kill(client.run(os.getpid, workers=[address])[address], signal.SIGKILL)

    inject_fault(monkeypatch, kill_worker, after_rounds=after_rounds, on_derived_items=on_derived_items)
    fitted = clone(model).fit(da.from_array(X, (500, -1)), da.from_array(y, 500))
    assert bool(get_restart_messages(caplog)) == restarts
    assert_same_optimum(fitted, clone(model).fit(X, y), X)
    client.wait_for_workers(2, timeout=60)
    assert len(killed_addresses) == 1
    assert killed_addresses[0] not in client.nthreads()


def test_a_worker_that_lost_its_duals_but_lives_is_noticed(client, monkeypatch, caplog):
    def delete_duals(blocks):
        client.run(worker_state.release_items, blocks.state.token, workers=blocks.state.worker_addresses[:1])

    logging.getLogger("asyncio").warning("A record of another library must not affect this test.")
    inject_fault(monkeypatch, delete_duals, after_rounds=9, on_derived_items=True)
    fitted = minrisk.MORD().fit(partition_rows(X, UNEVEN_SIZES), y)
    [message] = get_restart_messages(caplog)
    assert "has restarted" in message
    assert_same_optimum(fitted, minrisk.MORD().fit(X, y), X)


def test_only_small_results_are_transferred_and_all_state_is_released(client, monkeypatch):
    rows, labels = make_ordinal_matrix(100_000)
    gc.collect()  # The tracebacks of earlier tests hold futures.
    run_round = ClusterBlocks.run_round
    max_bytes_by_function = {}

    def measure_round(blocks, job, **options):
        results = run_round(blocks, job, **options)
        name = pickle.loads(job)[0].__name__
        size = len(job) + len(pickle.dumps(results))
        max_bytes_by_function[name] = max(size, max_bytes_by_function.get(name, 0))
        return results

    monkeypatch.setattr(ClusterBlocks, "run_round", measure_round)
    minrisk.MORD().fit(da.from_array(rows, (50_000, -1)), da.from_array(labels, 50_000))
    assert max_bytes_by_function.pop("sample_block") < rows.nbytes / 4
    assert max(max_bytes_by_function.values()) < 5000
    assert list(client.run(worker_state.list_tokens).values()) == [[], []]
    deadline = time.monotonic() + 20
    while any(client.has_what().values()) and time.monotonic() < deadline:
        time.sleep(0.05)
    assert not any(client.has_what().values())


def test_nan_in_one_partition_gives_the_ordinary_error():
    frame = pd.DataFrame(X).add_prefix("x")
    frame.loc[2345, "x3"] = np.nan
    with pytest.raises(ValueError, match="NaN in column 'x3', row 2345") as in_memory:
        minrisk.MORD().fit(frame, y)
    with pytest.raises(ValueError, match="NaN") as partitioned:
        minrisk.MORD().fit(dd.from_pandas(frame, 4), y)
    assert str(partitioned.value) == str(in_memory.value)


@pytest.mark.parametrize("reordering", REORDERINGS)
def test_inputs_from_one_reordered_frame_are_aligned_or_rejected(reordering):
    assert_aligned_or_rejected(REORDERINGS[reordering](make_aligned_frame()))


def test_predict_runs_on_the_workers():
    model = minrisk.OrdinalLogistic().fit(X, y)
    labels, probabilities = dask.compute(
        model.predict(partition_rows(X, UNEVEN_SIZES)), model.predict_proba(partition_rows(X, UNEVEN_SIZES))
    )
    np.testing.assert_array_equal(labels, model.predict(X))
    np.testing.assert_allclose(probabilities, model.predict_proba(X))


def test_path_search_on_joblibs_dask_backend(client):
    client_pid = os.getpid()

    def score_is_remote(model, X, y):
        return float(os.getpid() != client_pid)

    scoring = {"accuracy": "accuracy", "is_remote": score_is_remote}
    search = minrisk.PathSearchCV(
        minrisk.MORD(), {"alpha": [1, 1e-2, 1e-4]}, 3, scoring=scoring, refit="accuracy", n_jobs=-1
    )
    local_results = clone(search).fit(X, y).cv_results_
    with joblib.parallel_config(backend="dask"):
        remote_results = search.fit(X, y).cv_results_
    np.testing.assert_allclose(remote_results["mean_test_accuracy"], local_results["mean_test_accuracy"])
    assert (remote_results["mean_test_is_remote"] == 1).all()
    assert (local_results["mean_test_is_remote"] == 0).all()
