"""Cross-validation folds, and the parameters that keep every level at its rank within a fold."""

import warnings
from collections.abc import Iterable, Mapping
from itertools import pairwise
from numbers import Integral
from typing import NamedTuple

import numpy as np
from sklearn.model_selection import (
    BaseCrossValidator,
    KFold,
    PredefinedSplit,
    StratifiedGroupKFold,
    StratifiedKFold,
    check_cv,
)

from minrisk.runtime.arrays import FloatArray, IndexArray, MatrixLike, VectorLike
from minrisk.targets.labels import read_labels
from minrisk.targets.target import Target
from minrisk.targets.weights import LabelMapping

DEFAULT_FOLD_COUNT = 5
# `StratifiedGroupKFold` loops over the groups in Python. Beyond this many, a round-robin is as balanced.
MAX_GREEDY_GROUPS = 500
# Forward folds validate on this proportion of the rows, the latest, so that each trains on many.
FORWARD_VALIDATION_PROPORTION = 0.5

type Splitter = BaseCrossValidator | Iterable[tuple[IndexArray, IndexArray]]


class Fold(NamedTuple):
    """The indices of the training and the validation samples."""

    train: IndexArray
    test: IndexArray


def make_stratified_folds(
    fold_count: int | Integral, target: Target, groups: VectorLike | None, seed: int
) -> list[Fold]:
    """Return the usable ones of `fold_count` shuffled, stratified folds, which keep each group whole."""
    count = int(fold_count)
    if count < 2:
        raise ValueError(f"cv must be at least 2, not {count}.")
    ranks = target.ranks
    if groups is not None:
        groups = read_labels(groups, "groups").index
        if (group_count := len(np.unique(groups))) < 2:
            raise ValueError("groups holds a single group, so no rows can be held out.")
        if group_count > max(MAX_GREEDY_GROUPS, count):
            splitter = PredefinedSplit(_assign_groups(count, ranks, groups, seed))
            return _select_usable_folds(splitter.split(), target)
        splitter = StratifiedGroupKFold(min(count, group_count), shuffle=True, random_state=seed)
    elif np.bincount(ranks).max() < count:
        splitter = KFold(min(count, len(ranks)), shuffle=True, random_state=seed)
    else:
        splitter = StratifiedKFold(count, shuffle=True, random_state=seed)
    return _select_usable_folds(splitter.split(ranks, ranks, groups), target)


def make_forward_folds(
    fold_count: int, target: Target, times: FloatArray, groups: IndexArray | None
) -> list[Fold]:
    """Return up to `fold_count` folds, latest first, that each train on all the rows before their period.

    Rows with the same time are never separated. A fold does not validate on a group that it trained on.
    """
    quantiles = np.linspace(1 - FORWARD_VALIDATION_PROPORTION, 1, fold_count, endpoint=False)
    starts = np.quantile(times, quantiles, method="higher")
    first_later_time = times.min(where=times > times.min(), initial=np.inf)
    bounds = np.unique(np.append(np.maximum(starts, first_later_time), np.inf))
    splits = []
    for start, end in pairwise(bounds):
        is_training = times < start
        is_validation = ~is_training & (times < end)
        if groups is not None:
            is_validation &= ~np.isin(groups, groups[is_training])
        splits.append((np.flatnonzero(is_training), np.flatnonzero(is_validation)))
    if folds := _select_usable_folds(reversed(splits), target):
        return folds
    validation = "later rows" if groups is None else "later rows of other groups"
    raise ValueError(f"The time column has no split into earlier rows of two classes and {validation}.")


def make_custom_folds(
    splitter: Splitter, X: MatrixLike, target: Target, split_params: Mapping[str, object]
) -> list[Fold]:
    """Return the usable folds of a user's splitter."""
    labels = target.levels.order[target.ranks]
    return _select_usable_folds(check_cv(splitter).split(X, labels, **split_params), target)


def get_level_parameters(
    parameters: Mapping[str, object], target: Target, train: IndexArray
) -> dict[str, object]:
    """Return the overrides of an estimator's `parameters` for a fit to the samples `train`.

    A level that is absent from them keeps its rank, and gets a prior of 0.
    """
    levels = target.levels
    overrides: dict[str, object] = {"order": levels.order} if parameters["order"] is None else {}
    if isinstance(priors := parameters.get("priors"), LabelMapping):
        level_weights = np.bincount(target.ranks[train], target.sample_weight[train], len(levels))
        absent = set(levels.order[level_weights == 0].tolist())
        overrides["priors"] = {label: 0.0 if label in absent else prior for label, prior in priors.items()}
    return overrides


def _assign_groups(fold_count: int, ranks: IndexArray, groups: IndexArray, seed: int) -> IndexArray:
    """Return each sample's fold, from a round-robin over the groups in order of one label and of size."""
    _, first_samples, indices, sizes = np.unique(groups, True, True, True)
    tie_breakers = np.random.default_rng(seed).random(len(sizes))
    order = np.lexsort((tie_breakers, sizes, ranks[first_samples]))
    return (order.argsort() % fold_count)[indices]


def _select_usable_folds(splits: Iterable[tuple[IndexArray, IndexArray]], target: Target) -> list[Fold]:
    """Return the folds with weight on two classes in training, and on one sample in validation."""
    indices = np.arange(len(target.ranks))
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The least populated class")
        folds = [Fold(indices[train], indices[test]) for train, test in splits]
    has_weight = target.weights > 0
    return [
        fold
        for fold in folds
        if has_weight[fold.test].any()
        and len(np.unique(target.ranks[fold.train][has_weight[fold.train]])) > 1
    ]
