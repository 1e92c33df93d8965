"""`n_jobs` never changes a result, and a memory-mapped X is never copied whole."""

import multiprocessing
import re
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from scale_data import make_ordinal_matrix
from sklearn.base import clone
from threadpoolctl import threadpool_info, threadpool_limits

import minrisk
from minrisk.linalg.design import DenseDesignMatrix
from minrisk.predictors.linear import LinearPredictor
from minrisk.runtime.threads import serial_blas, thread_map

X, y = make_ordinal_matrix(44_000, 100)
EACH_SOLVER = pytest.mark.parametrize(
    "model", [minrisk.MORD(solver="newton", alpha=0.1, tol=1e-2), minrisk.OrdinalLogistic()], ids=repr
)


def get_blas_limits():
    """Return the thread limits, except for the copies of BLAS in OpenCV and SCS, which no fit calls."""
    pools = [pool for pool in threadpool_info() if not re.search("opencv|scs", pool["filepath"])]
    return {pool["num_threads"] for pool in pools if pool["user_api"] == "blas"}


def fit_coefficients(n_jobs):
    return minrisk.OrdinalLogistic(n_jobs=n_jobs).fit(X[:12_000], y[:12_000]).coef_


def record_threads(monkeypatch, owner, method_name):
    """Return a set that receives each thread, other than the main one, that calls the method."""
    method = getattr(owner, method_name)
    threads = set()

    def call_and_record(*args):
        if threading.current_thread() is not threading.main_thread():
            threads.add(threading.current_thread().name)
        return method(*args)

    monkeypatch.setattr(owner, method_name, call_and_record)
    return threads


@EACH_SOLVER
def test_a_threaded_fit_is_bitwise_identical(model, monkeypatch):
    expected = clone(model).fit(X, y)
    threads = record_threads(monkeypatch, DenseDesignMatrix, "matmat")
    actual = clone(model).set_params(n_jobs=2).fit(X, y)
    assert len(threads) >= 2
    np.testing.assert_array_equal(actual.coef_, expected.coef_)
    assert actual.result_.objective == expected.result_.objective


@EACH_SOLVER
@pytest.mark.parametrize("container", [np.asarray, pd.DataFrame, sp.csr_array])
def test_threaded_predictions_are_equal(model, container, monkeypatch):
    model = clone(model).fit(X[:2000], y[:2000])
    rows = container(X)
    labels = model.predict(rows)
    scores = model.decision_function(rows)
    threads = record_threads(monkeypatch, LinearPredictor, "predict_raw")
    model.set_params(n_jobs=2)
    np.testing.assert_array_equal(model.predict(rows), labels)
    np.testing.assert_allclose(model.decision_function(rows), scores, atol=1e-10)
    assert threads


def test_an_error_in_a_thread_names_the_first_invalid_row():
    model, rows = minrisk.MORD(n_jobs=2).fit(X[:500], y[:500]), X.copy()
    rows[[30_000, 43_000], 7] = np.nan
    for call in lambda: model.predict(rows), lambda: model.fit(rows, y):
        with pytest.raises(ValueError, match="NaN in column 7, row 30000"):
            call()
    with pytest.raises(ValueError, match="n_jobs must be"):
        minrisk.MORD(n_jobs=0).fit(X[:500], y[:500])


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="requires fork")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_fit_succeeds_after_a_fork():
    expected, context = fit_coefficients(2), multiprocessing.get_context("fork")
    results = context.Queue()
    with thread_map(2) as mapper:  # The parent's pool is alive, and its threads are not inherited.
        list(mapper(abs, range(4)))
        child = context.Process(target=lambda: results.put(fit_coefficients(2)), daemon=True)
        child.start()
    np.testing.assert_array_equal(results.get(timeout=60), expected)
    child.join()


@pytest.mark.parametrize("backend", ["loky", "threading"])
def test_a_fit_succeeds_inside_joblib(backend):
    jobs = [joblib.delayed(minrisk.OrdinalLogistic(n_jobs=2).fit)(X[:12_000], y[:12_000]) for _ in range(2)]
    for fitted in joblib.Parallel(2, backend=backend)(jobs):
        np.testing.assert_allclose(fitted.coef_, fit_coefficients(None), rtol=1e-9)


def test_several_python_threads_restore_blas_and_leak_no_thread():
    expected, before = fit_coefficients(None), set(threading.enumerate())
    with threadpool_limits(2, "blas"):
        limits = get_blas_limits()
        with ThreadPoolExecutor(4) as pool:
            for actual in pool.map(fit_coefficients, [2, None, 3, -1] * 2):
                np.testing.assert_array_equal(actual, expected)
        with thread_map(2) as mapper:
            assert list(mapper(lambda _: get_blas_limits(), [0])) == [{1}]
        assert get_blas_limits() == limits
    assert set(threading.enumerate()) <= before


def test_blas_limits_are_restored_in_any_order_of_entry_and_exit():
    with threadpool_limits(2, "blas"), ThreadPoolExecutor(1) as other_thread:
        limits = get_blas_limits()
        with serial_blas:
            other_thread.submit(serial_blas.__enter__).result()
        assert other_thread.submit(get_blas_limits).result() == {1}
        other_thread.submit(serial_blas.__exit__).result()
        assert get_blas_limits() == limits
        other_thread.submit(serial_blas.__enter__).result()
        assert other_thread.submit(get_blas_limits).result() == {1}
        other_thread.submit(serial_blas.__exit__).result()
        assert get_blas_limits() == limits


@pytest.mark.parametrize(
    ("model", "dtype", "layout"),
    [
        (minrisk.MORD(solver="newton", alpha=0.1, tol=1e-2), "float32", "C"),
        (minrisk.MORD(solver="newton", alpha=0.1, tol=1e-2), "int16", "C"),
        (minrisk.OrdinalLogistic(), "float64", "F"),
        (minrisk.OrdinalLogistic(), "uint8", "C"),
        (minrisk.OrdinalLogistic(kernel="rbf", rank=5), "uint8", "C"),
    ],
    ids=str,
)
def test_a_mapped_file_is_not_copied(model, dtype, layout, tmp_path):
    np.save(tmp_path / "X.npy", np.asarray((X * 5 + 120).clip(0, 255), dtype, order=layout))
    mapped = np.load(tmp_path / "X.npy", mmap_mode="r")
    expected = clone(model).fit(np.array(mapped, np.float64), y)
    clone(model).fit(mapped, y).predict(mapped)  # Compiling takes memory too.
    tracemalloc.start()
    fitted = clone(model).fit(mapped, y)
    predicted = fitted.predict(mapped)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes / 2
    assert fitted.result_.objective == pytest.approx(expected.result_.objective, rel=1e-9)
    assert np.mean(predicted == expected.predict(np.array(mapped, np.float64))) > 0.999
