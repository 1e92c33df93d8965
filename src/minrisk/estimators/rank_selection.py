"""Selects the rank of a kernel approximation that the user did not request, by the cost on held-out rows."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from minrisk.estimators.convex import ConvexClassifier
from minrisk.kernels.features import KernelFeatures
from minrisk.kernels.gram import GramDesignMatrix
from minrisk.predictors.evaluation import evaluate_predictor
from minrisk.runtime.arrays import Array, Matrix
from minrisk.solvers.problem import Solution
from minrisk.targets.intervals import IntervalTarget
from minrisk.targets.target import Target

HELD_OUT_PROPORTION = 0.2
MAX_HELD_OUT_ROWS = 20_000
# A decrease counts if it exceeds both its standard error and this proportion of the held-out mean.
MIN_RELATIVE_DECREASE = 2e-3
MIN_PROBABILITY = 1e-12
# A fit that streams the exact kernel, in about 60 passes, takes as long as the fits at a rank whose square is
# this multiple of the cost of one kernel row.
EXACT_FIT_COST_RATIO = 60

# Fits a copy of the estimator to the current features and a target, and returns it with its solution.
type TrialFit = Callable[[Target], tuple[ConvexClassifier, Solution[object]]]


class RankSelection(NamedTuple):
    warm_start: Solution[object] | None  # the fit at the selected rank to the rows that were not held out
    has_converged: bool  # False if the memory limit ended the growth


def grow_rank(
    features: KernelFeatures, ranks: Sequence[int], X: Matrix, target: Target, fit_trial: TrialFit, seed: int
) -> RankSelection:
    """Rebuild `features`, which have `ranks[0]`, at each further rank until no held-out loss decreases.

    The losses are the cost and, for a probabilistic model, the log loss, which has less sampling noise. If
    the next rank would take longer than the exact kernel without a cache, `features` become that kernel.
    """
    held_out = _select_held_out_rows(target, seed)
    if len(ranks) == 1 or not features.error or not len(held_out):
        features.set_rank(ranks[-1])
        return RankSelection(None, has_converged=False)
    sample_weight = target.sample_weight.copy()
    sample_weight[held_out] = 0
    observation_count = target.observation_count * sample_weight.sum() / target.sample_weight.sum()
    trial_target = replace(target, sample_weight=sample_weight, observation_count=observation_count)

    def evaluate_rank() -> tuple[Array, Solution[object]]:
        model, solution = fit_trial(trial_target)
        scores = evaluate_predictor(model.predictor, X[held_out], None, lambda scores: scores, model.n_jobs)
        losses = _compute_losses(target, held_out, scores, model.is_probabilistic)
        # The rest of the solution depends on the row weights, and refers to the features.
        return losses, Solution(solution.point, solution.result)

    previous_losses, warm_start = evaluate_rank()
    exact_design = features.make_exact_design()
    for rank in ranks[1:]:
        # The first doubling is always tried, because nothing yet shows that the losses are falling.
        if rank > ranks[1] and exact_design is not None and _is_exact_kernel_faster(exact_design, rank):
            features.set_exact_design(exact_design)
            return RankSelection(None, has_converged=True)
        features.set_rank(rank)
        losses, warm_start = evaluate_rank()
        if not features.error or not _has_decreased(previous_losses, losses, target.weights[held_out]):
            return RankSelection(warm_start, has_converged=True)
        previous_losses = losses
    return RankSelection(warm_start, has_converged=False)


def _is_exact_kernel_faster(design: GramDesignMatrix, rank: int) -> bool:
    return EXACT_FIT_COST_RATIO * design.n_rows * design.gram.entry_cost < rank**2


def _select_held_out_rows(target: Target, seed: int) -> Array:
    """Return a stratified sample of the rows that have weight. Every label keeps some of its rows."""
    rows = np.random.default_rng(seed).permutation(np.flatnonzero(target.weights))
    proportion = min(HELD_OUT_PROPORTION, MAX_HELD_OUT_ROWS / len(rows))
    codes = target.codes[rows]
    by_code = np.split(rows[codes.argsort(kind="stable")], np.bincount(codes).cumsum()[:-1])
    return np.sort(np.concatenate([group[: math.floor(proportion * len(group))] for group in by_code]))


def _compute_losses(target: Target, rows: Array, scores: Array, is_probabilistic: bool) -> Array:
    """Return the regret at each of `rows`, and for a probabilistic model the log loss: (n_losses, n_rows)."""
    ranks = target.ranks[rows]
    costs = target.cost[ranks] if target.row_costs is None else target.row_costs[rows]
    regrets = costs - costs.min(axis=1, keepdims=True)
    indices = np.arange(len(rows))
    if not is_probabilistic:
        return regrets[None, indices, scores.argmax(axis=1)]
    probabilities = softmax(scores, axis=1)
    actions = (probabilities @ target.cost).argmin(axis=1)
    upper_ranks = target.upper_ranks[rows] if isinstance(target, IntervalTarget) else ranks
    levels = np.arange(len(target.levels))
    likelihoods = probabilities.sum(
        axis=1, where=(ranks[:, None] <= levels) & (levels <= upper_ranks[:, None])
    )
    # The regret of a row whose label is a range is unknown.
    known_regrets = regrets[indices, actions] * (ranks == upper_ranks)
    return np.array([known_regrets, -np.log(np.maximum(likelihoods, MIN_PROBABILITY))])


def _has_decreased(previous_losses: Array, losses: Array, weights: Array) -> bool:
    """Return whether the weighted mean of any loss decreased significantly, by paired differences."""
    weights = weights / weights.sum()
    differences = previous_losses - losses
    decreases = differences @ weights
    standard_errors = np.sqrt((differences - decreases[:, None]) ** 2 @ weights**2)
    return bool((decreases > np.maximum(standard_errors, MIN_RELATIVE_DECREASE * (losses @ weights))).any())
