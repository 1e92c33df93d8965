import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.pipeline import make_pipeline

import minrisk
from minrisk import MORD, MSVM, AutoClassifier, MinimumCost, MultinomialLogistic, OrdinalLogistic, export
from minrisk.features import TableEncoder
from minrisk.learners.ensemble import LogLinearEnsemble
from minrisk.learners.feature_layout import FeatureLayout
from minrisk.learners.feature_stack import FeatureStack
from minrisk.learners.forest import Forest
from minrisk.learners.gaussian_process import GaussianProcess
from minrisk.learners.lightgbm import BoostedTrees

LINEAR_MODELS = ["MORD", "PiecewiseMORD", "SVOR", "CrammerSinger", "RoundedRegression", "MultinomialLogistic"]


@pytest.mark.parametrize("name", LINEAR_MODELS)
def test_linear_model(backend, numeric_loans, order, name):
    X, y, new_rows = numeric_loans
    backend.assert_equivalent(getattr(minrisk, name)(order=order).fit(X, y), new_rows)


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog"])
def test_cumulative_link_into_the_tails(backend, numeric_loans, order, link):
    X, y, new_rows = numeric_loans
    new_rows["score"] *= np.geomspace(1e-3, 1e3, len(new_rows))
    backend.assert_equivalent(OrdinalLogistic(order=order, link=link).fit(X, y), new_rows)


@pytest.mark.parametrize("model_class", [OrdinalLogistic, MultinomialLogistic, MORD])
def test_level_without_training_rows(backend, numeric_loans, model_class):
    X, y, new_rows = numeric_loans
    backend.assert_equivalent(model_class(order=["none", "low", "rare", "mid", "high"]).fit(X, y), new_rows)


@pytest.mark.parametrize("labels", [(-1, 7), (False, True), (1.0, 2.0)])
def test_array_model_keeps_the_type_of_its_labels(backend, numeric_loans, labels):
    X, y, new_rows = numeric_loans
    model = MultinomialLogistic().fit(X.to_numpy(), np.where(y == "high", *labels))
    backend.assert_equivalent(model, new_rows.to_numpy())


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_bare_model_rejects_a_missing_or_infinite_number(backend, numeric_loans, order, value):
    X, y, new_rows = numeric_loans
    backend.assert_rejects(MORD(order=order).fit(X, y), new_rows[:1].assign(score=value), "A number is")


@pytest.mark.parametrize("kernel", ["rbf", "poly", "laplacian"])
@pytest.mark.parametrize("model_class", [MSVM, OrdinalLogistic])
def test_kernel_model(onnx_backend, numeric_loans, order, model_class, kernel):
    X, y, new_rows = numeric_loans
    model = model_class(order=order, kernel=kernel, degree=2, coef0=1.0).fit(X[:80], y[:80])
    onnx_backend.assert_equivalent(model, new_rows)


def test_low_rank_kernel_fitted_on_a_sparse_matrix(onnx_backend, numeric_loans):
    X, y, new_rows = numeric_loans
    model = MultinomialLogistic(kernel="rbf", rank=20).fit(sp.csr_array(X.to_numpy()), y)
    onnx_backend.assert_equivalent(model, new_rows.to_numpy())


@pytest.mark.parametrize(
    "learner",
    [
        Forest(n_trees=20),
        Forest(n_trees=5, min_split=30, ordered=True),
        BoostedTrees(n_rounds=10),
        BoostedTrees(n_rounds=10, loss="cumulative"),
        LogLinearEnsemble(
            members=[Forest(n_trees=3), BoostedTrees(n_rounds=5), OrdinalLogistic()], weights=[0.3, 0.5, 0.4]
        ),
        LogLinearEnsemble(
            members=[BoostedTrees(n_rounds=5), OrdinalLogistic()], weights=[0.7, 0.4], ratio_offset=0
        ),
    ],
    ids=["forest", "pruned", "softmax", "cumulative", "ensemble", "monotone-ensemble"],
)
def test_trees_and_ensemble(onnx_backend, make_loans, learner):
    order = ["low", "rare", "mid", "high"]
    for model in [learner, *vars(learner).get("members", [])]:
        model.set_params(order=order)
    model = make_pipeline(TableEncoder(), MinimumCost(learner, "absolute", order=order)).fit(*make_loans())
    new_rows = make_loans(seed=1)[0]
    new_rows.loc[::7, "score"] = np.nan
    new_rows.loc[::5, "city"] = "Lima"
    onnx_backend.assert_equivalent(model, new_rows)


@pytest.mark.parametrize("learner", [Forest(n_trees=3), BoostedTrees(n_rounds=3)], ids=["forest", "boosted"])
def test_trees_at_their_thresholds(onnx_backend, numeric_loans, learner):
    X, y, _ = numeric_loans
    model = MinimumCost(learner).fit(X[["score"]].to_numpy(), y)
    trees = model.estimator_.trees_
    thresholds = np.concatenate([tree.thresholds for tree in (trees if isinstance(trees, list) else [trees])])
    rounded = thresholds.astype(np.float32)
    midpoints = [
        (np.nextafter(rounded, np.float32(limit)) + rounded.astype(float)) / 2 for limit in (-99, 99)
    ]
    centers = np.concatenate([thresholds, *midpoints])
    values = np.concatenate([centers, np.nextafter(centers, -99), np.nextafter(centers, 99)])
    onnx_backend.assert_equivalent(model, values[:, None])


@pytest.mark.parametrize("learner", [Forest(n_trees=2), BoostedTrees(n_rounds=2)], ids=["forest", "boosted"])
def test_trees_without_splits(onnx_backend, learner):
    X = np.ones((6, 2))
    assert onnx_backend.predict(MinimumCost(learner).fit(X, [0, 1, 1, 1, 1, 0]), X) == [1] * 6


@pytest.mark.parametrize("family", ["lightgbm", "mord", "kernel-ordinal-logistic"])
def test_auto_classifier_after_saving(onnx_backend, make_loans, order, family, tmp_path):
    model = AutoClassifier(order, models=[family], cv=2, n_jobs=1).fit(*make_loans(90))
    minrisk.save(model, tmp_path / "model")
    onnx_backend.assert_equivalent(minrisk.load(tmp_path / "model"), make_loans(seed=1)[0])


@pytest.mark.parametrize("is_ordered", [True, False])
def test_derived_features_and_gaussian_process(onnx_backend, make_loans, is_ordered):
    X, y = make_loans()
    new_rows = make_loans(seed=1)[0]
    is_odd = (y == "high") ^ (X["score"] > X["score"].median())
    X["branch"] = [f"branch{code}" for code in 2 * (np.arange(len(X)) % 6) + is_odd]
    new_rows["branch"] = [f"branch{index % 14}" for index in range(len(new_rows))]
    new_rows.loc[::7, "score"] = np.nan
    new_rows.loc[::9, "score"] = 1e12
    order = ["low", "rare", "mid", "high"]
    common = {
        "order": order,
        "ordered": is_ordered,
        "layout": FeatureLayout.from_encoder(TableEncoder().fit(X)),
    }
    trees = BoostedTrees(order=order, n_rounds=10, loss="cumulative" if is_ordered else "softmax")
    members = [
        FeatureStack(
            model=trees, features="residual" if is_ordered else "categories", subset_splits=True, **common
        ),
        FeatureStack(model=trees, features="interactions", **common),
        GaussianProcess(rank=30, **common),
    ]
    ensemble = LogLinearEnsemble(order=order, members=members, weights=[0.3, 0.5, 0.4])
    model = make_pipeline(TableEncoder(), MinimumCost(ensemble, "absolute", order=order)).fit(X, y)
    assert model[-1].estimator_.members_[0].model_.trees_.subsets.any()
    onnx_backend.assert_equivalent(model, new_rows)


def test_callable_kernel_is_refused(numeric_loans):
    X, y, _ = numeric_loans
    model = MultinomialLogistic(kernel=lambda first, second: first @ second.T).fit(X[["score"]][:30], y[:30])
    with pytest.raises(ValueError, match="Cannot export a precomputed or callable kernel"):
        export.to_onnx(model)


def test_sql_refuses_a_model_that_is_not_linear(numeric_loans):
    X, y, _ = numeric_loans
    with pytest.raises(ValueError, match=r"ForestPredictor .* only linear models"):
        export.to_sql(MinimumCost(Forest(n_trees=1)).fit(X, y), table="rows")
