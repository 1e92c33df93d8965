"""The folds that a time limit allows, and the stages of successive halving over their training rows."""

from dataclasses import dataclass

import numpy as np

from minrisk.auto.holdout import Holdout
from minrisk.learners.sampling import subsample_strata
from minrisk.targets.target import Target
from minrisk.tuning.folds import DEFAULT_FOLD_COUNT, Fold, make_forward_folds, make_stratified_folds

# The folds together have about this many training samples for each second of the time limit.
SAMPLES_PER_SECOND = 2000
MIN_SAMPLE_BUDGET = 5000
# A sample with more stored features than this counts as proportionally many samples.
FEATURES_PER_SAMPLE = 100
# More folds train on more of the samples, which improves their bag and lowers the bias of their estimate.
# They are added up to this proportion of the budget, with each one's overhead counted as that many samples.
MAX_FOLD_COUNT = 10
ADDED_FOLDS_PROPORTION = 0.3
FOLD_OVERHEAD_SAMPLES = 300
# Each stage has this many times the samples of the one before.
STAGE_GROWTH = 2
# The first stage has at most this proportion of the budget, and no fewer than the minimum.
FIRST_STAGE_PROPORTION = 0.25
MIN_STAGE_SAMPLES = 1000
# A single fold is validated on at most this proportion of the budget, or on the minimum.
VALIDATION_PROPORTION = 0.25
MIN_VALIDATION_SAMPLES = 2500
# A model that was trained on a smaller proportion of the samples is worse than a refit, even in a bag.
MIN_BAGGED_PROPORTION = 0.7
# Ten models lower the loss by about 0.1% more than five do, and take twice as long to predict.
MAX_BAG_SIZE = 5


@dataclass(frozen=True, eq=False)
class FoldPlan:
    """`stage_fractions` are the increasing fractions of each fold's training samples, and end with 1."""

    folds: list[Fold]
    stage_fractions: list[float]
    bagged_folds: list[int]  # whose models can replace a refit. It is empty if they cannot.


def plan_folds(
    target: Target, holdout: Holdout, time_limit: float, seed: int, features_per_sample: float = 1.0
) -> FoldPlan:
    """Return many folds for a small table. A large one gets fewer, and then one with stages.

    The folds that `cv` states are used as they are.
    """
    budget = max(time_limit * SAMPLES_PER_SECOND, MIN_SAMPLE_BUDGET)
    budget /= max(features_per_sample / FEATURES_PER_SAMPLE, 1)
    folds = holdout.folds or _make_folds(target, holdout, budget, seed)
    training_count = max(len(fold.train) for fold in folds)
    if not (holdout.folds or holdout.fold_count):
        folds = folds[: int(np.clip(budget / training_count, 1, len(folds)))]
        if len(folds) == 1:
            folds = [_limit_validation(folds[0], target, budget, seed)]
    fractions = [1.0]
    if training_count * max(len(folds), 2) > budget:
        first_count = max(FIRST_STAGE_PROPORTION * budget / len(folds), STAGE_GROWTH * MIN_STAGE_SAMPLES)
        while fractions[0] * training_count > first_count:
            fractions.insert(0, fractions[0] / STAGE_GROWTH)
    return FoldPlan(folds, fractions, _select_bagged_folds(folds, target))


def _make_folds(target: Target, holdout: Holdout, budget: float, seed: int) -> list[Fold]:
    sample_count = len(target.ranks)
    if holdout.times is not None:
        return make_forward_folds(
            holdout.fold_count or DEFAULT_FOLD_COUNT, target, holdout.times, holdout.groups
        )
    affordable_count = ADDED_FOLDS_PROPORTION * budget / (sample_count + FOLD_OVERHEAD_SAMPLES)
    fold_count = holdout.fold_count or int(np.clip(affordable_count, DEFAULT_FOLD_COUNT, MAX_FOLD_COUNT))
    folds = make_stratified_folds(fold_count, target, holdout.groups, seed)
    if not folds:
        raise ValueError(
            f"With {sample_count} rows, none can be held out to compare models on. More are needed."
        )
    return folds


def _limit_validation(fold: Fold, target: Target, budget: float, seed: int) -> Fold:
    fraction = max(VALIDATION_PROPORTION * budget, MIN_VALIDATION_SAMPLES) / len(fold.test)
    if fraction >= 1:
        return fold
    sampled = subsample_strata(target.ranks[fold.test], fraction, np.random.default_rng(seed))
    return Fold(fold.train, fold.test[sampled])


def _select_bagged_folds(folds: list[Fold], target: Target) -> list[int]:
    """Return some folds that train on most samples and every class, if together they cover all samples."""
    sample_count = len(target.ranks)
    class_count = len(np.unique(target.ranks))
    indices = [
        index
        for index, (train, _) in enumerate(folds)
        if len(train) >= MIN_BAGGED_PROPORTION * sample_count
        and np.count_nonzero(np.bincount(target.ranks[train])) == class_count
    ][:MAX_BAG_SIZE]
    is_covered = np.zeros(sample_count, bool)
    for index in indices:
        is_covered[folds[index].train] = True
    return indices if is_covered.all() else []
