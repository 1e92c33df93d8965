"""The losses' derivatives against finite differences, and their tails against exact values."""

import numpy as np
import pytest
import scipy.sparse as sp
from scipy import stats

from minrisk.linalg.design import make_design_matrix
from minrisk.losses.cumulative import CumulativeLink, compute_level_log_probabilities
from minrisk.losses.links import ALL_LINKS, LINKS, OPEN_END
from minrisk.losses.margins import Margin
from minrisk.losses.softmax import Softmax
from minrisk.solvers.blocks import Block
from minrisk.solvers.problem import Parameters
from minrisk.solvers.smooth.evaluation import Derivatives, evaluate_block
from minrisk.solvers.smooth.preconditioners import assemble_lower_hessian

DISTRIBUTIONS = {
    "logit": stats.logistic,
    "probit": stats.norm,
    "cloglog": stats.gumbel_l,
    "loglog": stats.gumbel_r,
    "cauchit": stats.cauchy,
}
RANGES = np.array([0, 1, 2, 3, 0, 1, 2, 0]), np.array([0, 1, 2, 3, 1, 2, 3, 3])
LOSSES = {
    "softmax": Softmax(np.random.default_rng(0).normal(size=(4, 2))),
    **{name: Margin(name, np.array([0.5, 2.0]), 3.5) for name in Margin.NAMES},
    **{name: CumulativeLink(link, 4, RANGES) for name, link in ALL_LINKS.items()},
}


@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("name", LOSSES)
def test_gradient_and_hessian(name, container):
    rng, loss = np.random.default_rng(1), LOSSES[name]
    X = rng.normal(size=(300, 5)) * (rng.random((300, 5)) < 0.6)
    codes = rng.integers(loss.code_count, size=300, dtype=np.int32)
    block = Block(make_design_matrix(container(X)), codes, rng.random(300) / 150, slice(0, 300))
    output_count, weight_count = len(loss.basis), 5 * loss.basis.shape[1]

    def evaluate_vector(vector):
        sums = evaluate_block(
            block,
            loss,
            Parameters(vector[:weight_count].reshape(-1, 5), vector[weight_count:]),
            Derivatives.HESSIAN,
        )
        return np.concatenate([[sums.value], sums.gradient.weights.ravel(), sums.gradient.intercepts]), sums

    vector = np.append(rng.normal(size=weight_count) / 2, np.linspace(0.9, -1, output_count))
    values, sums = evaluate_vector(vector)
    differences = (
        np.array(
            [
                evaluate_vector(vector + step)[0] - evaluate_vector(vector - step)[0]
                for step in 1e-5 * np.eye(len(vector))
            ]
        )
        / 2e-5
    )
    hessian = assemble_lower_hessian(sums.weight_hessian, sums.intercept_hessian, np.eye(output_count))
    np.testing.assert_allclose(values[1:], differences[:, 0], atol=1e-7)
    np.testing.assert_allclose(np.tril(hessian), np.tril(differences[:, 1:]), atol=1e-6)


@pytest.mark.parametrize("name", ALL_LINKS)
def test_probabilities_are_differences_of_the_distribution(name):
    scores, thresholds = np.linspace(-3, 3, 13), np.array([-1, 0.2, 0.2, 1.5])
    expected = np.diff(DISTRIBUTIONS[name].cdf(thresholds - scores[:, None]), prepend=0, append=1)
    actual = np.exp(compute_level_log_probabilities(ALL_LINKS[name], scores, thresholds))
    np.testing.assert_allclose(actual, expected, atol=1e-14)
    assert not actual[:, 2].any()


@pytest.mark.parametrize(
    ("name", "score", "loss"),
    [
        ("logit", 1e4, 1e4 - 1 - np.log(1 - np.exp(-1))),
        ("logit", -1e4, 1e4 - np.log(1 - np.exp(-1))),
        ("probit", 200, -stats.norm.logcdf(-199)),
        ("probit", -200, -stats.norm.logcdf(-200)),
        ("cloglog", 1e4, 1e4 - np.log(np.e - 1)),
        ("cloglog", -20, np.exp(20)),
    ],
)
def test_no_probability_is_clipped(name, score, loss):
    """A row of the level between 0 and 1, whose probability is far below the smallest float."""
    row = CumulativeLink(LINKS[name], 3).evaluate_rows(
        np.array([score], float), np.array([0.0, 1.0]), np.array([1])
    )
    assert row.loss[0] == pytest.approx(loss, rel=1e-12)
    assert np.isfinite(row).all()
    assert np.sign(score) * (row.upper_ratio - row.lower_ratio)[0] > 0.999


@pytest.mark.parametrize("name", LINKS)
def test_each_link_has_the_minorants_that_the_certificate_uses(name):
    scores = np.linspace(-30, 30, 2001)
    log_probabilities = compute_level_log_probabilities(LINKS[name], scores, np.zeros(1))
    assert (-log_probabilities[:, 0] >= scores - 1e-12).all()
    assert (-log_probabilities[:, 1] >= -scores - 1e-12).all()


@pytest.mark.parametrize("name", ALL_LINKS)
def test_distribution_functions_agree_with_scipy(name):
    link = ALL_LINKS[name]
    distribution = DISTRIBUTIONS[name]
    values = np.linspace(-2.5, 2.5, 11)
    below, at, above = (distribution.logpdf(values + step) for step in (-1e-4, 0, 1e-4))
    first, second = link.differentiate_log_density(values)
    np.testing.assert_allclose(first, (above - below) / 2e-4, atol=1e-6)
    np.testing.assert_allclose(second, (above - 2 * at + below) / 1e-8, atol=1e-5)
    np.testing.assert_allclose(link.compute_density(values), [np.exp(at), np.exp(at) * first])
    np.testing.assert_allclose(link.cdf(values), distribution.cdf(values))
    np.testing.assert_allclose(link.quantile(distribution.cdf(values)), values, atol=1e-9)
    assert np.isfinite(link.differentiate_log_density(np.array([-OPEN_END, OPEN_END]))).all()
