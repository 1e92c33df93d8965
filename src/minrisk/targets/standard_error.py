"""The standard error of a weighted mean cost, with optional strata and clusters."""

import math

import numpy as np

from minrisk.runtime.arrays import Array, FloatArray

# A stratum whose (n - 1) / n is below this has a single independent observation.
MIN_DEGREES_OF_FREEDOM_RATIO = 1e-9


def compute_standard_error(
    costs: FloatArray,
    weights: FloatArray,
    *,
    strata: Array | None = None,
    groups: Array | None = None,
    counts: FloatArray | None = None,
) -> float:
    """Return the standard error of `np.average(costs, weights=weights)`, by Taylor linearization.

    All arrays have shape (n_samples,). `weights` are sampling weights, so their scale has no effect. With
    equal weights and no other argument, the result is `costs.std(ddof=1) / sqrt(n_samples)`. It is NaN if
    there is only one independent observation.

    `strata` labels subsets whose total weight is fixed, as class priors fix that of each class. Only the
    variance within a stratum then contributes. `groups` labels clusters of dependent samples, which may
    span strata. `counts` is for aggregated data: entry i then stands for `counts[i]` independent samples
    that share `weights[i]` equally. For unequal weights w, the effective count is `sum(w)**2 / sum(w**2)`.
    """
    if groups is not None and counts is not None:
        raise ValueError("groups and counts cannot be combined: an aggregated entry has no single group.")
    is_weighted = weights > 0
    costs = costs[is_weighted]
    weights = weights[is_weighted] / weights.sum()
    stratum_indices = np.zeros(len(costs), np.intp) if strata is None else _factorize(strata[is_weighted])
    stratum_weights = np.bincount(stratum_indices, weights)
    stratum_count = len(stratum_weights)

    if groups is None:
        group_indices = np.arange(len(costs))
        group_counts = np.ones(len(costs)) if counts is None else counts[is_weighted]
        squared_weights = np.bincount(stratum_indices, weights**2 / group_counts)
    else:
        group_indices = _factorize(groups[is_weighted])
        group_counts = np.ones(group_indices.max() + 1)
        cells, cell_indices = np.unique(group_indices * stratum_count + stratum_indices, return_inverse=True)
        squared_weights = np.bincount(cells % stratum_count, np.bincount(cell_indices, weights) ** 2)
    if group_counts.sum() < 1 + MIN_DEGREES_OF_FREEDOM_RATIO:
        return math.nan

    # Bessel's correction, (n - 1) / n, for the effective number of groups in each stratum.
    corrections = 1 - squared_weights / stratum_weights**2
    centers = np.bincount(stratum_indices, weights * costs) / stratum_weights
    # A single observation has no variance within its stratum, so it is centered on the overall mean.
    is_singleton = corrections < MIN_DEGREES_OF_FREEDOM_RATIO
    corrections[is_singleton] = 1
    centers[is_singleton] = weights @ costs

    residuals = weights * (costs - centers[stratum_indices]) / np.sqrt(corrections)[stratum_indices]
    return math.sqrt(np.sum(np.bincount(group_indices, residuals) ** 2 / group_counts))


def _factorize(labels: Array) -> Array:
    return np.unique(labels, return_inverse=True)[1]
