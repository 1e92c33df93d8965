"""Reduced flows make the gradient of unpenalized intercepts zero."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import null_space

from minrisk.solvers.hinge.flows import compute_flow_factors

OUTPUT_COUNT = 5
INTERCEPT_BASES = {
    "untied": np.eye(OUTPUT_COUNT),
    "one direction": np.arange(OUTPUT_COUNT)[:, None] / np.sqrt(30),
    "sum to zero": null_space(np.ones((1, OUTPUT_COUNT))),
}


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("kind", INTERCEPT_BASES)
def test_reduced_flows_are_balanced(kind, seed):
    flows = np.random.default_rng(seed).uniform(1, 2, (OUTPUT_COUNT + 1, OUTPUT_COUNT + 1))
    np.fill_diagonal(flows, 0)
    if kind == "sum to zero":  # All flows of that loss start at the dummy output.
        flows[:-1] = 0
    factors = compute_flow_factors(flows, INTERCEPT_BASES[kind])
    reduced = factors * flows
    net_inflows = reduced.sum(axis=0) - reduced.sum(axis=1)
    assert_allclose(net_inflows[:-1] @ INTERCEPT_BASES[kind], 0, atol=1e-12)
    assert factors.min() >= 0
    assert factors.max() <= 1
    assert reduced.sum() > flows.sum() / 2
