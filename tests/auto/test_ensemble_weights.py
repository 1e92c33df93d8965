import numpy as np
from scipy.special import softmax

from minrisk.auto.ensemble_weights import WeightObjective
from minrisk.predictors.ensemble import compute_log_likelihood_ratios
from minrisk.targets.target import read_target
from minrisk.tuning.proper_score import ProperScore


def test_recovers_the_weights_that_generated_the_labels():
    rng = np.random.default_rng(0)
    logits = rng.normal(size=(3, 20_000, 3))
    expected = [1.0, 0.5, 0.0]
    probabilities = softmax(np.tensordot(expected, logits, 1), axis=1)
    ranks = (rng.random((20_000, 1)) > probabilities.cumsum(axis=1)).sum(axis=1)
    target = read_target(ranks, None, order=None, positions="auto", cost="zero_one", priors=None)
    objective = WeightObjective(ProperScore(target, False, ranks, target.weights), loss_scale=0.5, ridge=0.0)
    log_ratios = compute_log_likelihood_ratios(softmax(logits, axis=2), np.full(3, 1 / 3))
    np.testing.assert_allclose(
        objective.fit_weights(log_ratios, target.weights, np.ones(3)), expected, atol=0.05
    )
