import numpy as np
import pandas as pd
import pytest
from sklearn.dummy import DummyClassifier
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from minrisk import (
    MSVM,
    AutoClassifier,
    CrammerSinger,
    MinimumCost,
    MultinomialLogistic,
    OrdinalLogistic,
    PathSearchCV,
    export,
)
from minrisk.features import TableEncoder


@pytest.mark.parametrize("low_prior", [0.8, 0.0])
def test_priors(backend, numeric_loans, order, low_prior):
    X, y, new_rows = numeric_loans
    priors = {"low": low_prior, "mid": 0.15, "high": 0.85 - low_prior}
    new_rows.loc[:9, "score"] *= 50
    backend.assert_equivalent(OrdinalLogistic(order=order, priors=priors).fit(X, y), new_rows)


def test_priors_alone_decide_where_the_model_is_certain_of_an_excluded_class(onnx_backend, numeric_loans):
    X, y, new_rows = numeric_loans
    model = MinimumCost(MultinomialLogistic(), priors={"low": 0, "mid": 0.3, "high": 0.7}).fit(X, y)
    assert onnx_backend.predict(model, new_rows[:1].assign(score=-1e6)) == ["high"]


def test_cost_expressions_and_constraints(backend, make_loans, order, action_costs):
    action_costs = action_costs.rename(columns={"decline": "high"})
    pipeline = make_pipeline(TableEncoder(), OrdinalLogistic(order=order))
    model = MinimumCost(
        pipeline, action_costs, max_rate={"refer": 0.2, "approve": 0.1}, min_recall={"high": 0.95}, cv=2
    )
    model.fit(*make_loans())
    assert sum(penalty.multiplier > 0 for penalty in model.penalties_) >= 2
    new_rows = make_loans(seed=1)[0]
    backend.assert_equivalent(model, new_rows)
    backend.assert_rejects(
        model, new_rows[:1].assign(amount=np.nan), "The cost depends on the column 'amount'"
    )


def test_auto_classifier_reads_a_cost_column_that_is_not_a_feature(backend, make_loans, order, action_costs):
    model = AutoClassifier(
        order, action_costs, models=["ordinal-logistic"], kinds={"amount": "ignore"}, n_jobs=1
    )
    backend.assert_equivalent(model.fit(*make_loans(90)), make_loans(seed=1)[0])


def test_last_step_reads_the_transformed_cost_column(backend, numeric_loans, action_costs):
    X, y, new_rows = numeric_loans
    scaler = StandardScaler(with_mean=False).set_output(transform="pandas")
    model = make_pipeline(scaler, MultinomialLogistic(cost=action_costs)).fit(X, y)
    backend.assert_equivalent(model, new_rows)


def test_actions_of_a_hinge_model(backend, numeric_loans, order):
    X, y, new_rows = numeric_loans
    costs = pd.DataFrame({"approve": [0, 2, 5], "refer": [3, 0, 3], "decline": [5, 2, 0]}, index=order)
    backend.assert_equivalent(MSVM(cost=costs, kernel="linear").fit(X, y), new_rows)


def test_tie_resolves_to_the_first_action(backend, numeric_loans, order):
    X, y, new_rows = numeric_loans
    costs = pd.DataFrame({"wait": [1, 1, 1], "refer": [1, 1, 1], "approve": [0, 2, 5]}, index=order)
    assert set(backend.predict(MultinomialLogistic(cost=costs).fit(X, y), new_rows)) == {"wait", "approve"}


def test_labels_of_mixed_types_become_text(backend, numeric_loans):
    X, y, new_rows = numeric_loans
    costs = pd.DataFrame({0: [0, 1], 1: [1, 0], "refer": [0.2, 0.2]})
    model = MultinomialLogistic(cost=costs).fit(X, (y == "high").astype(int))
    assert backend.predict(model, new_rows) == list(map(str, model.predict(new_rows)))


@pytest.mark.parametrize("calibration", ["sigmoid", "isotonic", "temperature"])
@pytest.mark.parametrize(
    "estimator", [CrammerSinger(), MultinomialLogistic()], ids=["scores", "probabilities"]
)
def test_calibration(backend, numeric_loans, order, estimator, calibration):
    X, y, new_rows = numeric_loans
    frozen = FrozenEstimator(estimator.fit(X[:100], y[:100]))
    costs = [[0, 1.01, 2.3], [1.3, 0, 0.97], [2.9, 1.1, 0]]
    model = MinimumCost(frozen, costs, order=order, calibration=calibration).fit(X[100:], y[100:])
    backend.assert_equivalent(model, new_rows)


@pytest.mark.parametrize("is_binary", [True, False])
def test_prefitted_logistic_regression(backend, numeric_loans, is_binary):
    X, y, new_rows = numeric_loans
    pipeline = make_pipeline(StandardScaler(), LogisticRegression()).fit(X, y == "high" if is_binary else y)
    backend.assert_equivalent(MinimumCost(pipeline), new_rows)


def test_searches(backend, numeric_loans, order):
    X, y, new_rows = numeric_loans
    path_search = PathSearchCV(OrdinalLogistic(order=order), {"alpha": [0.1, 0.01]}, cv=2)
    search = GridSearchCV(
        make_pipeline(StandardScaler(), path_search), {"standardscaler__with_mean": [True]}, cv=2
    )
    backend.assert_equivalent(search.fit(X, y), new_rows)


def test_classifier_without_a_converter_is_refused_by_name(numeric_loans):
    X, y, _ = numeric_loans
    with pytest.raises(ValueError, match="Cannot export the estimator DummyClassifier"):
        export.to_onnx(MinimumCost(DummyClassifier()).fit(X, y))


def test_unfitted_model_is_refused():
    with pytest.raises(NotFittedError):
        export.to_onnx(OrdinalLogistic())
