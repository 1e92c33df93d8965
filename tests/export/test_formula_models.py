import numpy as np
import pytest

from minrisk import CumulativeLinkModel, MultinomialModel, export

EXPRESSIONS = [
    "log(amount) + np.sqrt(amount) + I(score**2 / 3 - 1) + exp(-abs(score))",
    "I(score > 0.5) + I((city == 'Oslo') & ~(amount <= 300)) + maximum(score, 0)",
    "floor(amount / 400) + C(score < -1)",
    "log1p(amount) + arcsinh(score) + cbrt(score) + clip(score, -1, 1) + sin(2 * np.pi * amount / 700)",
    "where(city != 'Bern', score, 0) + sign(score) + tanh(score) + ceil(score) + log10(amount)",
    "poly(score, 3) + scale(amount) + center(score):C(city, contr.sum)",
    "poly(score, 2, raw=True) + standardize(amount) * C(city, contr.poly)",
    "cr(score, df=4) + bs(amount, df=5)",
    "cr(score, df=3, constraints='center') + bs(amount, df=3, degree=1, extrapolation='clip')",
    "score + cc(amount, df=4)",
]


@pytest.fixture
def loans(make_loans):
    """Return the training rows, and new ones that extend past their range."""
    rows, labels = make_loans(300)
    new_rows = make_loans(seed=1)[0]
    new_rows[["score", "amount"]] *= 1.5
    for frame in (rows, new_rows):
        frame["branch"] = frame.index % 4
    return rows.assign(risk=labels), new_rows


@pytest.mark.parametrize("terms", EXPRESSIONS)
def test_expressions(backend, loans, order, terms):
    rows, new_rows = loans
    backend.assert_equivalent(CumulativeLinkModel(f"risk ~ {terms}", order=order).fit(rows), new_rows)


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog", "loglog", "cauchit"])
def test_nominal_scale_and_offset(backend, loans, order, link):
    rows, new_rows = loans
    model = CumulativeLinkModel("risk ~ city", nominal="score", scale="log(amount)", link=link, order=order)
    model.fit(rows.assign(shift=rows["amount"] / 900), offset="shift")
    new_rows["score"] *= np.geomspace(0.1, 300, len(new_rows))  # The thresholds cross.
    backend.assert_equivalent(model, new_rows.assign(shift=0.3))


def test_multinomial_model_with_cost_expressions(backend, loans, action_costs):
    rows, new_rows = loans
    model = MultinomialModel("risk ~ score * C(branch) + city", cost=action_costs).fit(rows)
    backend.assert_equivalent(model, new_rows)
    backend.assert_rejects(model, new_rows[:1].assign(city="Lima"), "The term 'city' has no coefficient")


@pytest.mark.parametrize("terms", ["(1 | city)", "(1 | city:branch)"])
def test_random_intercepts_of_known_and_new_groups(onnx_backend, loans, order, terms):
    rows, new_rows = loans
    model = CumulativeLinkModel(f"risk ~ score + {terms}", order=order).fit(rows)
    assert model.variance_components_.min() > 0.1
    new_rows.loc[::3, "city"] = "Lima"
    new_rows.loc[::7, "city"] = None
    onnx_backend.assert_equivalent(model, new_rows)


def test_invalid_rows_are_rejected(backend, loans, order):
    rows, new_rows = loans
    model = CumulativeLinkModel("risk ~ log(amount) + I(score > 0)", order=order).fit(rows)
    backend.assert_rejects(model, new_rows[:1].assign(amount=-1.0), "The term 'log(amount)' is not finite")
    backend.assert_rejects(model, new_rows[:1].assign(score=np.nan), "The column 'score' has no value")


def test_python_code_is_refused_by_term(loans, order):
    model = CumulativeLinkModel("risk ~ I(amount % 7)", order=order).fit(loans[0])
    with pytest.raises(ValueError, match=r"Cannot export the term 'I\(amount % 7\)': it is Python code"):
        export.to_onnx(model)
