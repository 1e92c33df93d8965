"""A formula model's marginal effects and probability intervals against differences of its predictions."""

import copy
from dataclasses import replace

import numpy as np
import pytest
from inference_reference import differentiate
from numpy.testing import assert_allclose
from scipy import special, stats
from sklearn.base import clone

from minrisk import CumulativeLinkModel, MultinomialModel

MODELS = {
    "location": CumulativeLinkModel("grade ~ age + I(age**2) + region * treated"),
    "all_parts": CumulativeLinkModel(
        "grade ~ cr(age, df=3) + region", nominal="treated", scale="age", link="cloglog"
    ),
    "equidistant": CumulativeLinkModel("grade ~ age * treated", nominal="region", threshold="equidistant"),
    "mixed": CumulativeLinkModel("grade ~ age + region + treated + (1 | clinic)", scale="treated"),
    "multinomial": MultinomialModel("grade ~ poly(age, 2) + region + treated"),
}


def propagate_errors(model, function):
    """Return `function(model)` and its standard errors, from a Jacobian by finite differences."""
    estimates = model.estimates_

    def evaluate(point):
        values, deviations = np.split(point, [len(estimates.values)])
        moved = copy.copy(model)
        moved.estimates_ = replace(estimates, values=values, deviations=deviations)
        return function(moved).ravel()

    point = np.append(estimates.values, estimates.deviations)
    root = np.linalg.cholesky(estimates.covariance)
    jacobian = differentiate(lambda step: evaluate(point + root @ step), np.zeros(len(point)), 1e-3)
    return evaluate(point), np.linalg.norm(jacobian, axis=0)


@pytest.mark.parametrize("name", MODELS)
def test_marginal_effects_pass_through_the_formula(name, patients):
    model = clone(MODELS[name]).fit(patients)
    rows = patients[:25].assign(clinic=-1)
    weights = np.arange(25.0)
    contrasts = {
        "age": ({"age": rows["age"] - 1e-3}, {"age": rows["age"] + 1e-3}, 2e-3),
        "region[T.west]": ({"region": "east"}, {"region": "west"}, 1),
        "treated": ({"treated": 0}, {"treated": 1}, 1),
    }
    changed = [
        (rows.assign(**before), rows.assign(**after), width) for before, after, width in contrasts.values()
    ]

    def compute_effects(moved):
        differences = [
            (moved.predict_proba(after) - moved.predict_proba(before)) / width
            for before, after, width in changed
        ]
        return np.average(differences, axis=1, weights=weights)

    effects, errors = propagate_errors(model, compute_effects)
    table = model.marginal_effects(patients[:25], weights).to_frame().loc[list(contrasts)]
    assert_allclose(table["estimate"], effects, atol=1e-8)
    assert_allclose(table["std_error"], errors, rtol=1e-4)


@pytest.mark.parametrize("name", MODELS)
def test_probability_intervals_follow_the_delta_method(name, patients):
    model = clone(MODELS[name]).fit(patients)
    rows = patients[:3].assign(clinic=-1)
    logits, errors = propagate_errors(model, lambda moved: special.logit(moved.predict_proba(rows)))
    intervals = model.predict_proba_interval(rows, confidence=0.9)
    assert_allclose(intervals["probability"], model.predict_proba(rows))
    assert_allclose(
        special.logit(intervals["low"].to_numpy().ravel()), logits - stats.norm.ppf(0.95) * errors, atol=1e-5
    )


def test_the_interval_of_a_known_group_includes_the_uncertainty_of_its_mode(patients):
    model = CumulativeLinkModel("grade ~ treated + (1 | clinic)").fit(patients)
    row = {"treated": [0], "clinic": [4]}
    variance = model.covariance_.loc["0|1", "0|1"] + model.estimates_.mode_variances[0][4]
    expected = (
        model.params_["0|1"] - model.random_effects_["clinic"][4] + stats.norm.ppf(0.975) * variance**0.5
    )
    assert special.logit(model.predict_proba_interval(row).loc[0, ("high", 0)]) == pytest.approx(expected)


def test_effects_use_the_reference_level_and_the_weights_of_the_fit(patients):
    model = CumulativeLinkModel("grade ~ C(region, contr.treatment('west')) + age")
    model.fit(patients, sampling_weights="income")
    table = model.marginal_effects(patients).to_frame()
    assert list(table.index.unique("term")) == ["region[T.east]", "region[T.north]", "age"]
    assert_allclose(table, model.marginal_effects(patients, patients["income"].to_numpy()).to_frame())


def test_a_step_function_has_no_slope_and_a_logarithm_has_one_near_zero(patients):
    model = CumulativeLinkModel("grade ~ I(age > 50) + log(income)").fit(patients)
    row = {"age": [50], "income": [1e-7]}
    table = model.marginal_effects(row).to_frame()["estimate"]
    assert table["age"].isna().all()
    lowest = model.predict_proba(row)[0, 0]
    assert table["income", 0] == pytest.approx(
        -lowest * (1 - lowest) * model.params_["log(income)"] / 1e-7, rel=1e-5
    )
