"""Random intercepts against dense and brute-force computations of the same likelihood."""

import numpy as np
import pandas as pd
import pytest
from inference_reference import LINK_DISTRIBUTIONS, WINE, differentiate
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

from minrisk import CumulativeLinkModel
from minrisk.inference import likelihood_ratio
from minrisk.inference.design import Design
from minrisk.inference.likelihood.cumulative import CumulativeLikelihood
from minrisk.inference.likelihood.group_hessian import GroupHessian, GroupStructure
from minrisk.inference.likelihood.mixed import MixedLikelihood
from minrisk.losses.links import ALL_LINKS


def make_groups(layout, rng, row_count=120):
    classes = rng.integers(24, size=row_count)
    groups = {
        "one": [classes // 3],
        "nested": [classes // 11, classes, classes // 4 + classes // 11 * 10],
        "crossed": [rng.integers(5, size=row_count), classes, rng.integers(3, size=row_count)],
    }[layout]
    return [np.unique(codes, return_inverse=True)[1] for codes in groups]


@pytest.mark.parametrize("layout", ["one", "nested", "crossed"])
def test_the_sparse_factorization_equals_the_dense_one(layout):
    rng = np.random.default_rng(0)
    groups = make_groups(layout, rng)
    deviations = rng.uniform(0.5, 2, len(groups))
    curvatures = rng.random(120)
    scaled = np.hstack(
        [
            deviation * np.eye(codes.max() + 1)[codes]
            for deviation, codes in zip(deviations, groups, strict=True)
        ]
    )
    inverse = np.linalg.inv(np.eye(scaled.shape[1]) + scaled.T * curvatures @ scaled)
    structure = GroupStructure(groups)
    hessian = GroupHessian(structure, deviations, curvatures)
    variances, products = hessian.compute_selected_inverse()
    assert hessian.log_determinant == pytest.approx(-np.linalg.slogdet(inverse)[1])
    assert_allclose(hessian.solve(np.eye(len(inverse))), inverse, atol=1e-12)
    assert_allclose(variances, inverse.diagonal())
    assert_allclose(products, (inverse @ scaled.T)[structure.indices, np.arange(120)], atol=1e-12)


@pytest.mark.parametrize(("layout", "node_count"), [("one", 1), ("one", 4), ("nested", 1), ("crossed", 1)])
@pytest.mark.parametrize("link", ALL_LINKS)
def test_derivatives_match_finite_differences(link, layout, node_count):
    rng = np.random.default_rng(1)
    groups = make_groups(layout, rng)
    design = Design(
        rng.normal(size=(120, 2)), rng.random((120, 1)), rng.normal(size=(120, 1)), rng.random(120), groups
    )
    conditional = CumulativeLikelihood(
        ALL_LINKS[link], design, rng.integers(3, size=120), rng.integers(1, 3, 120) * 1.0, 3, np.eye(7)
    )
    fixed = np.array([0.3, -0.2, -0.5, 1, 0.2, -0.1, 0.15])
    evaluation = conditional.evaluate(fixed)
    assert_allclose(
        evaluation.gradient,
        differentiate(lambda point: conditional.evaluate(point).value, fixed, 1e-5),
        atol=1e-5,
    )
    assert_allclose(
        evaluation.hessian,
        differentiate(lambda point: conditional.evaluate(point).gradient, fixed, 1e-5),
        atol=1e-5,
    )
    marginal = MixedLikelihood(conditional, groups, node_count)
    parameters = np.append(fixed, rng.uniform(0.3, 0.6, len(groups)))
    expected = differentiate(lambda point: marginal.evaluate(point).value, parameters)
    assert_allclose(marginal.evaluate(parameters).gradient, expected, atol=1e-4)


def compute_wine_probabilities(model, rows, intercepts):
    """Return (n_intercepts, n_rows, n_levels) for `rating ~ temp`, with nominal contact and scale temp."""
    values = model.params_.to_numpy()
    is_warm, has_contact = (
        (rows[[name]] == level).to_numpy() for name, level in [("temp", "warm"), ("contact", "yes")]
    )
    margins = (
        values[1:5] + has_contact * values[5:9] - is_warm * values[0] - np.reshape(intercepts, (-1, 1, 1))
    )
    return np.diff(
        LINK_DISTRIBUTIONS[model.link].cdf(margins / np.exp(is_warm * values[9])), prepend=0, append=1
    )


@pytest.mark.parametrize("link", ["logit", "probit", "loglog"])
def test_quadrature_modes_and_predictions_match_brute_force(link):
    model = CumulativeLinkModel(
        "rating ~ temp + (1 | judge)", nominal="contact", scale="temp", link=link, n_agq=30
    ).fit(WINE)
    prior = stats.norm(scale=model.variance_components_["judge"] ** 0.5)
    grid = np.linspace(-8, 8, 801) * prior.std()
    weights = special.softmax(prior.logpdf(grid))

    def compute_likelihoods(rows, intercepts):
        return compute_wine_probabilities(model, rows, intercepts)[:, np.arange(8), rows["rating"] - 1].prod(
            axis=1
        )

    expected = sum(np.log(weights @ compute_likelihoods(rows, grid)) for _, rows in WINE.groupby("judge"))
    assert model.log_likelihood_ == pytest.approx(expected, abs=1e-6)

    rows = WINE[WINE["judge"] == 3]
    mode = optimize.minimize_scalar(
        lambda value: -np.log(compute_likelihoods(rows, value)[0]) - prior.logpdf(value), bounds=(-2, 3)
    ).x
    assert model.random_effects_["judge"][3] == pytest.approx(mode, abs=1e-4)
    assert_allclose(model.predict_proba(rows), compute_wine_probabilities(model, rows, mode)[0], atol=1e-4)
    averaged = np.tensordot(weights, compute_wine_probabilities(model, rows, grid), 1)
    for new_judge in (99, np.nan):
        assert_allclose(model.predict_proba(rows.assign(judge=new_judge)), averaged, atol=1e-7)


def test_a_row_may_have_one_known_and_one_new_group(ratings):
    model = CumulativeLinkModel("y ~ x + (1 | school / class)", link="probit").fit(ratings)
    assert model.random_effects_["school:class"].index.names == ["school", "class"]
    margins = model.thresholds_ - model.random_effects_["school"][2]
    expected = stats.norm.cdf(margins / np.sqrt(1 + model.variance_components_["school:class"]))
    actual = model.predict_proba({"x": [0, 0], "school": [2, 2], "class": [7, 1]}).cumsum(axis=1)[:, :-1]
    assert_allclose(actual[0], expected, atol=1e-8)
    assert_allclose(
        actual[1], stats.norm.cdf(margins - model.random_effects_["school:class"][2, 1]), atol=1e-8
    )


def test_a_variance_of_zero_is_named_and_changes_nothing():
    data = pd.concat([WINE.assign(batch=batch) for batch in range(4)])
    with pytest.warns(UserWarning, match=r"variance of \(1 \| batch\) is estimated as zero"):
        model = CumulativeLinkModel("rating ~ temp + (1 | judge) + (1 | batch)").fit(data)
    expected = CumulativeLinkModel("rating ~ temp + (1 | judge)").fit(data)
    assert model.variance_components_["batch"] == 0
    assert_allclose(model.params_, expected.params_, atol=1e-5)
    assert_allclose(model.standard_errors_, expected.standard_errors_, atol=1e-4)


def test_frequency_weights_equal_repeated_rows():
    counts = np.arange(72) % 3
    weighted = CumulativeLinkModel("rating ~ temp + (1 | judge)").fit(WINE, frequency_weights=counts)
    repeated = CumulativeLinkModel("rating ~ temp + (1 | judge)").fit(WINE.loc[WINE.index.repeat(counts)])
    assert_allclose(weighted.covariance_, repeated.covariance_, atol=1e-6)
    assert weighted.bic_ == pytest.approx(repeated.bic_)


def test_tests_and_profiles_equal_refits():
    def fit(right_side, data=WINE, **parameters):
        return CumulativeLinkModel(f"rating ~ {right_side} + (1 | judge)", **parameters).fit(data)

    model = fit("temp + contact")
    for table, other in [
        (model.anova(), fit("temp")),
        (model.nominal_test(), fit("temp", nominal="contact")),
        (model.scale_test(), fit("temp + contact", scale="contact")),
    ]:
        actual = table.to_frame().loc["contact", ["chi_squared", "df", "p_value"]]
        assert_allclose(actual, likelihood_ratio(other, model), atol=1e-5)
    for bound in model.conf_int("profile", terms="contact").iloc[0]:
        restricted = fit("temp + offset(known)", WINE.assign(known=bound * (WINE["contact"] == "yes")))
        assert 2 * (model.log_likelihood_ - restricted.log_likelihood_) == pytest.approx(
            stats.chi2.ppf(0.95, 1), abs=1e-4
        )


def test_random_intercepts_refuse_a_survey_design():
    with pytest.raises(ValueError, match=r"\(1 \| judge\).*cannot be combined"):
        CumulativeLinkModel("rating ~ temp + (1 | judge)").fit(WINE, cluster="judge")


def test_too_many_crossed_groups_are_refused():
    rows = np.arange(21_000)
    with pytest.raises(ValueError, match="cross 7,000 groups"):
        GroupStructure([rows // 3, (rows + 1) // 3 % 7000])
