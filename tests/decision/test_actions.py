"""Actions that are not classes, and costs that depend on the row."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import minrisk
from minrisk import (
    MORD,
    SVOR,
    CrammerSinger,
    MarginClassifier,
    MinimumCost,
    MultinomialLogistic,
    OrdinalLogistic,
)

MODELS = [
    MultinomialLogistic(),
    OrdinalLogistic(order=["good", "bad"]),
    MarginClassifier("logistic", kernel="rbf"),
    MinimumCost(make_pipeline(StandardScaler(), LogisticRegression())),
]


def compute_loan_costs(amounts, bad_probability):
    good_probability = 1 - bad_probability
    approve = bad_probability * (0.6 * amounts + 50)
    return pd.DataFrame({"approve": approve, "refer": 30.0, "decline": good_probability * 0.1 * amounts})


@pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)
def test_expressions_give_the_expected_cost_of_each_action(model, loans, loan_costs):
    X, y = loans
    model = clone(model).set_params(cost=loan_costs).fit(X, y)
    expected = compute_loan_costs(X["Amount"], model.predict_proba(X)[:, 0])
    predicted = model.predict(X)
    assert model.actions_.tolist() == ["approve", "refer", "decline"]
    assert set(predicted) == set(model.actions_)
    np.testing.assert_allclose(model.predict_cost(X), expected)
    np.testing.assert_array_equal(predicted, expected.idxmin(axis=1))
    realized = compute_loan_costs(X["Amount"], (y == "bad") * 1.0)
    mean_cost = np.mean([realized.at[row, action] for row, action in enumerate(predicted)])
    assert model.score(X, y) == pytest.approx(-mean_cost)
    assert model.score(X, y, sample_cost=2 * realized.iloc[:, ::-1]) == pytest.approx(-2 * mean_cost)


def test_with_cost_switches_between_kinds_of_table(loans, loan_costs):
    X, y = loans
    plain = MultinomialLogistic().fit(X, y)
    with_actions = MultinomialLogistic(cost=loan_costs).fit(X, y)
    np.testing.assert_array_equal(plain.with_cost(loan_costs).predict(X), with_actions.predict(X))
    np.testing.assert_array_equal(with_actions.with_cost("zero_one").predict_cost(X), plain.predict_cost(X))
    np.testing.assert_array_equal(plain.actions_, plain.classes_)


def test_saved_model_and_folds_read_the_column(loans, loan_costs, tmp_path):
    X, y = loans
    model = MultinomialLogistic(cost=loan_costs).fit(X, y)
    minrisk.save(model, tmp_path / "model")
    np.testing.assert_array_equal(minrisk.load(tmp_path / "model").predict_cost(X), model.predict_cost(X))
    assert cross_val_score(model, X, y).mean() == pytest.approx(model.score(X, y), rel=0.05)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_numeric_classes_keep_their_type_beside_a_text_action(frame, draw_levels):
    X, y = draw_levels(300, 0)
    cost = frame({"true": [2, 1, 0], "refer": [0.3] * 3, "0": [2, 1, 0], "1": [1, 0, 1], "2": [0, 1, 2]})
    model = OrdinalLogistic(cost=cost).fit(X, y)
    assert model.actions_.tolist() == ["refer", 0, 1, 2]
    class_costs = OrdinalLogistic().fit(X, y).predict_cost(X)
    expected = [int(costs.argmin()) if costs.min() < 0.3 else "refer" for costs in class_costs]
    assert model.predict(X).tolist() == expected
    costs = [
        0.3 if action == "refer" else abs(action - true) for action, true in zip(expected, y, strict=True)
    ]
    assert model.score(X, y) == pytest.approx(-np.mean(costs))


@pytest.mark.parametrize("model", [CrammerSinger(), MarginClassifier(), minrisk.MSVM()], ids=repr)
def test_hinge_models_derive_sample_cost_from_expressions(model, loans):
    X, y = loans
    cost = pd.DataFrame({"good": [0, "0.6*Amount"], "bad": ["Amount / 10", 0]}, index=["good", "bad"])
    sample_cost = pd.DataFrame(
        {"good": (y == "bad") * 0.6 * X["Amount"], "bad": (y == "good") * 0.1 * X["Amount"]}
    )
    actual = clone(model).set_params(cost=cost).fit(X, y)
    expected = clone(model).fit(X, y, sample_cost=sample_cost)
    np.testing.assert_allclose(actual.decision_function(X), expected.decision_function(X), atol=1e-6)
    assert actual.score(X, y) == pytest.approx(expected.score(X, y, sample_cost=sample_cost))


@pytest.mark.parametrize("model_class", [MORD, SVOR, CrammerSinger, MarginClassifier])
def test_other_hinge_models_refuse_actions(model_class, loans, loan_costs):
    with pytest.raises(ValueError, match=r"predicts only classes.*'refer'.*MSVM, OrdinalLogistic"):
        model_class(order=["good", "bad"], cost=loan_costs).fit(*loans)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            lambda X: X.rename(columns={"Amount": "amounts"}),
            r"column 'Amount'.*lacks.*Did you mean 'amounts'",
        ),
        (lambda X: X.to_numpy(), r"\['Amount'\], so X must be a data frame"),
        (
            lambda X: X.assign(Amount=X["Amount"].mask(X.index == 7)),
            r"'Amount'.*missing or infinite in row 7",
        ),
    ],
)
def test_unusable_cost_column_is_named(change, message, loans, loan_costs):
    X, y = loans
    with pytest.raises(ValueError, match=message):
        MinimumCost(LogisticRegression(), loan_costs).fit(change(X), y)
