"""Actions, cost expressions, constraints and prediction sets."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from scipy.stats import binom

import minrisk

LOAN_COST = pd.DataFrame(
    {"approve": [0, "0.6*amount"], "refer": [30, 30], "decline": ["0.1*amount", 0]}, index=["good", "bad"]
)
LINEAR = ["multinomial-logistic"]


def make_loans(row_count, seed=0):
    """Return the table, the labels and the true probability of "bad"."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"risk": rng.normal(size=row_count), "amount": rng.integers(50, 2000, row_count)})
    probabilities = expit(2 * X["risk"].to_numpy() - 1)
    return X, np.where(rng.random(row_count) < probabilities, "bad", "good"), probabilities


def test_cost_expression_with_a_referral_approaches_the_bayes_risk(make_classifier, tmp_path):
    X, y, _ = make_loans(400)
    model = make_classifier(cost=LOAN_COST, models=[*LINEAR, "margin", "msvm"])
    model.fit(X.assign(amount=[f"${amount:,}.00" for amount in X["amount"]]), y)
    X_test, y_test, risk = make_loans(5000, seed=1)
    amount = X_test["amount"].to_numpy()
    bayes_risk = np.minimum(np.minimum(0.6 * amount * risk, 0.1 * amount * (1 - risk)), 30).mean()
    assert -model.score(X_test, y_test) < 1.12 * bayes_risk
    leaderboard = model.leaderboard_.set_index("model")
    assert leaderboard.loc["constant", ["cost", "settings"]].tolist() == [pytest.approx(30), "answer=refer"]
    for family in (*LINEAR, "msvm"):
        assert leaderboard.loc[family, "cost"] == pytest.approx(bayes_risk, rel=0.3)
    assert any(note.startswith("Left out margin: it predicts only classes") for note in model.notes_)
    minrisk.save(model, tmp_path / "model")
    np.testing.assert_array_equal(minrisk.load(tmp_path / "model").predict(X_test), model.predict(X_test))
    with pytest.raises(ValueError, match="'amount', which is missing or infinite in row 3"):
        model.predict(X_test.assign(amount=X_test["amount"].mask(X_test.index == 3)))


def test_hinge_family_trains_on_the_costs_of_each_row(make_classifier):
    X, y, _ = make_loans(300)
    cost = pd.DataFrame({"good": [0, "amount"], "bad": [300, 0]}, index=["good", "bad"])
    model = make_classifier(cost=cost, models=["margin"]).fit(X, y)
    small, large = (model.predict(X.assign(amount=amount)) == "bad" for amount in (50, 2000))
    assert large.mean() > small.mean() + 0.15


def test_max_rate_and_coverage_hold_on_new_rows(make_classifier, tmp_path):
    X, y, _ = make_loans(1500)
    model = make_classifier(cost=LOAN_COST, models=LINEAR, max_rate={"refer": 0.1}, coverage=0.9).fit(X, y)
    X_test, y_test, _ = make_loans(5000, seed=1)
    assert model.constraints_["multiplier"][0] > 0
    assert (model.predict(X_test) == "refer").mean() == pytest.approx(0.1, abs=0.025)
    assert model.predict_set(X_test)[model.classes_ == y_test[:, None]].mean() == pytest.approx(
        0.9, abs=0.025
    )
    minrisk.save(model, tmp_path / "model")
    np.testing.assert_array_equal(minrisk.load(tmp_path / "model").predict(X_test), model.predict(X_test))


def test_min_recall_holds_at_the_stated_confidence(make_classifier):
    X_test, _, risk = make_loans(20_000, seed=1000)
    recalls = []
    for seed in range(40):
        X, y, _ = make_loans(200, seed)
        model = make_classifier(models=LINEAR, min_recall={"bad": 0.9}, confidence=0.9, random_state=seed)
        recalls.append(np.average(model.fit(X, y).predict(X_test) == "bad", weights=risk))
    assert np.count_nonzero(np.less(recalls, 0.9)) <= binom.ppf(0.95, 40, 0.1)
    assert np.mean(recalls) < 0.97


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"min_recall": {"bad": 0.99}, "confidence": 0.9}, "needs at least 230 held-out rows"),
        ({"min_recall": {"bad": 0.8}, "confidence": 0.9, "group_column": "branch"}, "held-out groups"),
        ({"coverage": 0.999}, "needs at least 999 held-out rows"),
        ({"max_rate": {"refer": 0.1}}, "not among the actions"),
        ({"max_rate": {"bad": 0.1}, "models": ["margin"]}, "margin: it has no probabilities"),
        ({"cost": LOAN_COST.replace("0.6*amount", "0.6*amont")}, "Did you mean 'amount'"),
    ],
)
def test_invalid_decision_parameters_raise_before_the_search(parameters, message, make_classifier, capsys):
    X, y, _ = make_loans(100)
    with pytest.raises(ValueError, match=message):
        make_classifier(verbose=True, **parameters).fit(X.assign(branch=np.arange(100) % 6), y)
    assert "encoding" in capsys.readouterr().err  # The progress bar never reached a family.
