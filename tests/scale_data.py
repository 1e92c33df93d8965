"""Data and assertions that the tests of threads, memory-mapped files and Dask share."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

import minrisk

GRADES = ["poor", "fair", "good", "fine", "best"]
MODELS = [
    minrisk.MORD(),
    minrisk.MORD(cost=minrisk.costs.asymmetric(3, 1), penalize_intercept=True),
    minrisk.PiecewiseMORD(3),
    minrisk.RoundedRegression(),
    minrisk.CrammerSinger(),
    minrisk.BasisClassifier("ordinal", "logistic"),
    minrisk.SVOR(),
    minrisk.SVOR("explicit", standardize=False),
    minrisk.MSVM(kernel="linear"),
    minrisk.MarginClassifier(),
    minrisk.MarginClassifier("logistic"),
    minrisk.MultinomialLogistic(),
    minrisk.OrdinalLogistic(),
]


def make_ordinal_matrix(row_count, column_count=6, seed=0):
    """Return columns in different units, and five levels that depend on them with noise."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((row_count, column_count))
    latent = X @ np.linspace(-1, 1, column_count) + 0.3 * rng.logistic(size=row_count)
    y = np.searchsorted(np.quantile(latent, [0.1, 0.3, 0.6, 0.8]), latent)
    return X * np.linspace(1, 4, column_count) + 1, y


def partition_rows(X, sizes):
    import dask.array as da

    return da.from_array(X, (sizes, X.shape[1]))


def assert_same_optimum(actual, expected, X):
    """Check that each model's lower bound is below the other's objective, and that most predictions agree."""
    actual_result, expected_result = actual.result_, expected.result_
    assert actual_result.status == "optimal"
    assert actual_result.certified
    assert actual.alpha_ == pytest.approx(expected.alpha_)
    assert actual_result.objective * (1 - actual_result.gap) <= expected_result.objective * (1 + 1e-10)
    assert expected_result.objective * (1 - expected_result.gap) <= actual_result.objective * (1 + 1e-10)
    assert actual_result.objective == pytest.approx(
        expected_result.objective, rel=1.01 * actual.effective_tol
    )
    assert np.mean(actual.predict(X) == expected.predict(X)) > 0.9


# Operations after which two evaluations of a Dask frame can differ in row order.
REORDERINGS = {
    "shuffle": lambda frame: frame.shuffle("key"),
    "sort": lambda frame: frame.sort_values("key"),
    "merge": lambda frame: frame.merge(frame[["id"]].assign(z=1).repartition(npartitions=2), on="id"),
    "random function": lambda frame: frame.map_partitions(lambda part: part.sample(frac=1)),
}


def make_aligned_frame():
    """Return a Dask frame whose label `y` is the sign of `x`."""
    import dask.dataframe as dd

    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.normal(size=300), "key": rng.integers(0, 20, 300), "id": range(300)})
    return dd.from_pandas(frame.assign(y=(frame.x > 0).astype(int), weight=1 + frame.key % 2), 3)


def assert_aligned_or_rejected(frame):
    """Check that columns of a reordered `frame` stay aligned, and that its arrays need `persist`."""
    X, y, weight = frame[["x"]], frame.y, frame.weight
    model = minrisk.OrdinalLogistic().fit(X, y, weight)
    assert model.score(X, y, weight) > -0.02
    for arguments in (X.values, y.values), (X, y, weight.values), (X, y.compute()):
        for method in clone(model).fit, model.score:
            with pytest.raises(ValueError, match="may not be aligned"):
                method(*arguments)
    frame = frame.persist()
    X, y = frame[["x"]].values, frame.y.values
    assert clone(model).fit(X, y).score(X, y) > -0.02
