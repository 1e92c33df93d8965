import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from sklearn.base import clone

import minrisk
from minrisk.auto.out_of_core import Batch, fit_out_of_core


def make_reviews(row_count, seed):
    rng = np.random.default_rng(seed)
    is_positive = rng.random(row_count) < 0.5
    adjectives = np.where(
        is_positive, rng.choice(["great", "superb"], row_count), rng.choice(["awful", "dull"], row_count)
    )
    fillers = rng.choice(list("bcfhjkmn"), (row_count, 4))
    reviews = [
        f"{adjective} {' '.join(filler)}" for adjective, filler in zip(adjectives, fillers, strict=True)
    ]
    return pd.DataFrame({"review": reviews, "price": rng.normal(size=row_count)}), is_positive


@pytest.mark.parametrize("family", ["lightgbm", "forest"])
def test_trees_combine_the_text_with_another_column(family, make_classifier, tmp_path):
    X, is_positive = make_reviews(500, seed=0)
    y = is_positive & (X["price"].abs() < 0.8)
    model = make_classifier(models=[family], cv=2).fit(X[:200], y[:200])
    assert -model.score(X[200:], y[200:]) < 0.08
    minrisk.save(model, tmp_path / "model")
    np.testing.assert_array_equal(minrisk.load(tmp_path / "model").predict_proba(X), model.predict_proba(X))
    features = model.encoder_.transform(X)
    refitted = clone(model.model_).fit(features[:200], y[:200])
    assert (refitted.predict(features) == model.predict(X)).mean() > 0.95


def test_text_alone_is_enough_and_kernels_on_ngrams_are_not_defaults(make_classifier, tmp_path):
    X, y = make_reviews(300, seed=1)
    model = make_classifier(cv=2).fit(X[["review"]][:80], y[:80])
    assert set(model.leaderboard_["model"]) - {"blend"} == {
        "multinomial-logistic",
        "gaussian-process",
        "interaction-lightgbm",
        "lightgbm",
        "forest",
        "margin",
        "constant",
    }
    minrisk.save(model, tmp_path / "model")
    assert minrisk.load(tmp_path / "model").score(X[80:], y[80:]) == 0


def test_scores_of_noise_do_not_mislead_the_trees(make_classifier):
    rng = np.random.default_rng(0)
    words = rng.integers(0, 400, (900, 8))
    X = pd.DataFrame(
        {"review": [" ".join(f"w{word}" for word in row) for row in words], "price": rng.normal(size=900)}
    )
    y = X["price"] + 0.5 * rng.normal(size=900) > 0
    model = make_classifier(models=["lightgbm"], cv=2).fit(X[:300], y[:300])
    assert -model.score(X[300:], y[300:]) < ((X["price"] > 0) != y)[300:].mean() + 0.04


def test_wide_sparse_matrix(make_classifier):
    rng = np.random.default_rng(0)
    y = rng.random(400) < 0.5
    X = sp.hstack(
        [sp.random_array((400, 2000), density=0.002, rng=rng), sp.csr_array(y[:, None] * 7.0)]
    ).tocsr()
    model = make_classifier(models=["multinomial-logistic", "lightgbm"], cv=2).fit(X[:200], y[:200])
    assert model.n_features_in_ == 2001
    assert model.score(X[200:], y[200:]) == 0


def test_text_is_trained_on_out_of_core(make_classifier):
    X, y = make_reviews(300, seed=2)
    model = make_classifier(models=["multinomial-logistic"], cv=2)
    partitions = [
        lambda convert, rows=rows: [Batch(convert(X[rows]), y[rows])]
        for rows in (slice(100), slice(100, 200))
    ]
    assert fit_out_of_core(model, Batch(X[:60], y[:60]), partitions) == 200
    assert model.score(X[200:], y[200:]) == 0
    assert model.explain(X[200:], top_k=1)["column"].mode()[0] == "review"
