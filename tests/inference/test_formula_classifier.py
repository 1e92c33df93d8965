"""The formula models as classifiers: costs, priors, scikit-learn and model files."""

import json
import pickle
import zipfile

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV

import minrisk
from minrisk import CumulativeLinkModel, MultinomialLogistic, MultinomialModel, OrdinalLogistic
from minrisk.modelfile import ModelFileError

ORDER = ["none", "mild", "unseen", "moderate", "severe"]
STORED_MODELS = {
    "splines": (
        CumulativeLinkModel(
            "grade ~ cr(age, df=4) + bs(income, df=4) + cc(clinic, df=3, constraints='center')"
        ),
        {},
    ),
    "transforms": (
        CumulativeLinkModel("grade ~ poly(age, 2) * C(region, Sum) + offset(scale(log(income)))"),
        {},
    ),
    "mixed": (
        CumulativeLinkModel(
            "grade ~ age + (1 | clinic / region)", nominal="treated", scale="region", threshold="symmetric"
        ),
        {},
    ),
    "survey": (MultinomialModel("grade ~ age + region"), {"sampling_weights": "income", "cluster": "clinic"}),
}


@pytest.mark.parametrize(
    ("estimator", "array_estimator"),
    [(CumulativeLinkModel, OrdinalLogistic), (MultinomialModel, MultinomialLogistic)],
)
def test_decisions_equal_those_of_the_array_model(estimator, array_estimator, patients):
    data = patients.assign(grade=np.array(ORDER)[[0, 1, 3, 4]][patients["grade"]])
    parameters = {
        "order": ORDER,
        "cost": minrisk.costs.asymmetric(over=1, under=3),
        "priors": {"none": 5, "mild": 3, "moderate": 1, "severe": 1},
    }
    X = data[["age", "treated"]]
    model = estimator("grade ~ age + treated", **parameters).fit(data)
    expected = array_estimator(alpha=0, **parameters).fit(X, data["grade"])
    assert_array_equal(model.classes_, expected.classes_)
    assert_allclose(model.predict_proba(X), expected.predict_proba(X), atol=1e-7)
    assert_array_equal(model.predict(X), expected.predict(X))
    assert_array_equal(model.with_cost("zero_one").predict(X), expected.with_cost("zero_one").predict(X))
    assert model.score(data) == pytest.approx(expected.score(X, data["grade"]))
    intervals = model.predict_proba_interval(X)["probability"]
    assert list(intervals.columns) == ORDER
    assert_allclose(intervals[model.classes_], model.with_priors(None).predict_proba(X))


def test_actions_and_costs_that_depend_on_the_row(patients):
    data = patients.assign(grade=np.where(patients["grade"] > 1, "high", "low"))
    cost = pd.DataFrame({"low": [0, "2*income"], "refer": [0.3, 0.3], "high": [1, 0]}, index=["low", "high"])
    model = CumulativeLinkModel("grade ~ age + treated", order=["low", "high"], cost=cost).fit(data)
    high = model.predict_proba(data)[:, 0]
    expected = np.array(["low", "refer", "high"])[
        np.argmin([2 * data["income"] * high, np.full(600, 0.3), 1 - high], axis=0)
    ]
    assert set(expected) == {"low", "refer", "high"}
    assert_array_equal(model.predict(data.to_dict("list")), expected)
    with pytest.raises(ValueError, match="income"):
        model.fit(data.drop(columns="income"))


def test_a_grid_search_chooses_between_formulas(patients):
    formulas = ["grade ~ 1", "grade ~ poly(age, 2) + region + treated + (1 | clinic)"]
    search = GridSearchCV(CumulativeLinkModel(formulas[0]), {"formula": formulas}, cv=3)
    assert (
        search.fit(patients.drop(columns="grade"), patients["grade"]).best_params_["formula"] == formulas[1]
    )


def test_an_unfitted_model_says_so(patients):
    model = CumulativeLinkModel("grade ~ age")
    assert not hasattr(model, "params_")
    for call in (model.summary, model.anova, lambda: model.predict(patients)):
        with pytest.raises(NotFittedError):
            call()


@pytest.mark.parametrize("name", STORED_MODELS)
def test_a_model_file_keeps_the_predictions_and_the_statistics(name, patients, tmp_path):
    estimator, arguments = STORED_MODELS[name]
    model = clone(estimator).fit(patients, **arguments)
    minrisk.save(model, tmp_path / "model")
    loaded = minrisk.load(tmp_path / "model")
    rows = patients[:9]
    assert_array_equal(loaded.predict_proba(rows), model.predict_proba(rows))
    assert str(loaded.summary()) == str(model.summary())
    assert str(loaded.anova("wald")) == str(model.anova("wald"))
    assert str(loaded.marginal_effects(rows)) == str(model.marginal_effects(rows))
    pd.testing.assert_frame_equal(loaded.predict_proba_interval(rows), model.predict_proba_interval(rows))


def test_methods_that_refit_work_after_pickle_and_not_after_a_model_file(patients, tmp_path):
    model = CumulativeLinkModel("grade ~ age").fit(patients)
    assert str(pickle.loads(pickle.dumps(model)).nominal_test()) == str(model.nominal_test())
    minrisk.save(model, tmp_path / "model")
    with pytest.raises(ValueError, match="does not hold the training rows"):
        minrisk.load(tmp_path / "model").nominal_test()


@pytest.mark.parametrize("term", ["np.sinc(age)", "age.clip(30, 60)", "offset(age.rank() / 600)"])
def test_a_term_that_needs_code_is_not_saved(term, patients, tmp_path):
    model = CumulativeLinkModel(f"grade ~ {term}").fit(patients)
    with pytest.raises(ModelFileError, match="need Python code"):
        minrisk.save(model, tmp_path / "model")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"expression": "scale(age)"', '"expression": "age.to_numpy()"', "need Python code"),
        (
            '"formula": "grade ~ scale(age) + region"',
            '"formula": "grade ~ age.to_numpy()"',
            "need Python code",
        ),
        ('[["scale(age)", {', '[["other", {', "lacks its fitted state"),
        ('"levels": ["east", "north", "west"]', '"levels": ["east", "north"]', "does not match"),
        ('"threshold": "flexible", "node_count"', '"threshold": "equidistant", "node_count"', "do not match"),
    ],
)
def test_an_edited_file_is_refused(old, new, message, patients, tmp_path):
    minrisk.save(CumulativeLinkModel("grade ~ scale(age) + region").fit(patients), tmp_path / "model")
    with zipfile.ZipFile(tmp_path / "model") as source, zipfile.ZipFile(tmp_path / "edited", "w") as target:
        for name in source.namelist():
            content = source.read(name)
            if name.endswith(".json"):
                description = json.dumps(json.loads(content))
                assert old in description
                content = description.replace(old, new)
            target.writestr(name, content)
    with pytest.raises(ModelFileError, match=message):
        minrisk.load(tmp_path / "edited")
