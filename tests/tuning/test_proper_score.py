import numpy as np
import pandas as pd
import pytest
from scipy.special import log_softmax

from minrisk.targets.target import read_target
from minrisk.tuning.proper_score import ProperScore


@pytest.mark.parametrize("is_ordered", [False, True])
@pytest.mark.parametrize("has_other_actions", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_true_probabilities_score_best_under_any_cost_and_priors(is_ordered, has_other_actions, seed):
    rng = np.random.default_rng(seed)
    ranks = np.repeat([0, 1, 2], [60, 30, 10])
    proportions = np.array([0.6, 0.3, 0.1])
    cost = pd.DataFrame(rng.uniform(0, 9, (3, 3)) * (1 - np.eye(3)))
    if has_other_actions:
        cost["refer"] = 1.0
    target = read_target(
        ranks, None, order=None, positions="auto", cost=cost, priors=dict(enumerate(rng.random(3)))
    )
    score = ProperScore(target, is_ordered, ranks, target.weights)
    forecasts = [
        np.log(proportions),
        *log_softmax(np.log(proportions) + 0.05 * rng.normal(size=(20, 3)), axis=1),
    ]
    assert np.argmin([score.compute_loss(np.tile(each, (100, 1)), proportions) for each in forecasts]) == 0
