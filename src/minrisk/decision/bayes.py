"""The Bayes rule on arrays of shape (n_samples, n_classes), with the classes in rank order.

The functions are fastest on column-major arrays, whose reductions over classes vectorize along the samples.
"""

import numpy as np

from minrisk.runtime.arrays import Array

# Expected costs within this relative distance differ by rounding alone.
TIE_TOLERANCE = 1e-14
# Up to this many scores, one call of argmax is faster than the operations that vectorize.
MAX_ARGMAX_ENTRIES = 2048


def compute_posterior(
    log_probabilities: Array, training_priors: Array | None = None, priors: Array | None = None
) -> Array:
    """Return probabilities from unnormalized logarithms, shifted from `training_priors` to `priors`."""
    posterior = compute_relative_posterior(log_probabilities, training_priors, priors)
    posterior /= posterior.sum(axis=1, keepdims=True)
    return posterior


def compute_relative_posterior(
    log_probabilities: Array, training_priors: Array | None, priors: Array | None
) -> Array:
    """As `compute_posterior`, but scaled so that the maximum of each row is 1."""
    logs = np.ascontiguousarray(log_probabilities.T, dtype=np.float64)
    if training_priors is not None and priors is not None:
        with np.errstate(divide="ignore"):
            logs = logs + np.log(priors / np.where(training_priors > 0, training_priors, np.inf))[:, None]
            # If the model is certain of a class whose prior is 0, only the priors remain.
            logs[:, logs.max(axis=0) == -np.inf] = np.log(priors)[:, None]
    posterior = logs - logs.max(axis=0)
    return np.exp(posterior, out=posterior).T


def minimize_expected_cost(probabilities: Array, cost: Array) -> Array:
    """Return the index of the action with the minimum expected cost for each sample.

    `cost` has shape (n_classes, n_actions). The scale of each row of `probabilities` is irrelevant.
    Ties resolve to the lowest index.
    """
    regret = cost - cost.min(axis=1, keepdims=True)  # Nonnegative terms sum without cancellation.
    expected_regret = regret.T @ probabilities.T
    return find_first_true(expected_regret <= expected_regret.min(axis=0) * (1 + TIE_TOLERANCE))


def has_single_crossing(cost: Array) -> bool:
    """Return whether the classes that favor the lower of any two actions lie below those that do not.

    The Bayes rule is then monotone in any score under which the likelihood ratios are (Karlin and Rubin).
    No two actions may be optimal for one class, since they would tie where the other probabilities underflow.
    """
    if np.count_nonzero(cost == cost.min(axis=1, keepdims=True)) > len(cost):
        return False
    for action in range(cost.shape[1] - 1):
        savings = cost[:, action, None] - cost[:, action + 1 :]
        if (np.logical_or.accumulate(savings > 0) & (savings < 0)).any():
            return False
    return True


def maximize_score(scores: Array) -> Array:
    """Return the index of the maximum score of each sample. Ties resolve to the lowest index."""
    if scores.size <= MAX_ARGMAX_ENTRIES:
        indices: Array = scores.argmax(axis=1)
        return indices
    return find_first_true(scores.max(axis=1) == scores.T)


def find_first_true(mask: Array) -> Array:
    """Return `mask.argmax(axis=0)`, by operations that vectorize along the last axis."""
    count = len(mask)
    distances_from_end = np.arange(count, 0, -1, dtype=np.min_scalar_type(count))
    return (count - (mask * distances_from_end[:, None]).max(axis=0, initial=1)).astype(np.intp)
