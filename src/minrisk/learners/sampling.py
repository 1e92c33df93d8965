"""Stratified subsamples of the training rows."""

import numpy as np

from minrisk.runtime.arrays import IndexArray


def subsample_strata(strata: IndexArray, fraction: float, generator: np.random.Generator) -> IndexArray:
    """Return the sorted indices of a random `fraction` of each stratum, rounded up so that none is lost."""
    members = (generator.permutation(np.flatnonzero(strata == stratum)) for stratum in np.unique(strata))
    return np.sort(np.concatenate([each[: int(np.ceil(fraction * len(each)))] for each in members]))
