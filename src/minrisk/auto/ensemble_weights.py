"""Fits the weights of a log-linear ensemble to its members' out-of-fold probabilities."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize

from minrisk.auto.problem import Problem
from minrisk.decision.bayes import compute_posterior
from minrisk.learners.search_space import Hyperparameters
from minrisk.predictors.ensemble import LIKELIHOOD_RATIO_OFFSET, compute_log_likelihood_ratios
from minrisk.runtime.arrays import FloatArray
from minrisk.tuning.cross_validation import CrossValidator, Evaluation
from minrisk.tuning.learner_search import TrialResult
from minrisk.tuning.proper_score import ProperScore

ENSEMBLE_FAMILY = "blend"
# A member with a smaller proportion of the total weight is dropped.
MIN_WEIGHT_PROPORTION = 0.04
# The ridge penalty, in samples. It divides the weight among members that the data cannot distinguish.
RIDGE_STRENGTH = 3.0
# The weights are fitted to a subsample with about this many probabilities for each member.
MAX_PROBABILITY_COUNT = 30_000
MIN_SAMPLES_PER_LEVEL = 20
CROSS_FITTING_FOLD_COUNT = 5


@dataclass(frozen=True, eq=False)
class EnsembleTrial:
    """A weighted pool of trials, heaviest first. It has the name of their family if they share one."""

    family: str
    members: Sequence[TrialResult]
    weights: Sequence[float]
    evaluation: Evaluation

    @property
    def hyperparameters(self) -> Hyperparameters:
        """The total weight of each family, or the hyperparameters of the heaviest trial of one family."""
        if self.family != ENSEMBLE_FAMILY:
            return {**self.members[0].hyperparameters, "pooled_trials": len(self.members)}
        totals: defaultdict[str, float] = defaultdict(float)
        for trial, weight in zip(self.members, self.weights, strict=True):
            totals[trial.family] += weight
        return {
            family: round(total, 2) for family, total in sorted(totals.items(), key=lambda pair: -pair[1])
        }


type Trial = TrialResult | EnsembleTrial


@dataclass(frozen=True, eq=False)
class WeightObjective:
    """score / loss_scale + ridge |weights|^2"""

    score: ProperScore
    loss_scale: float
    ridge: float

    def fit_weights(
        self, log_ratios: FloatArray, sample_weight: FloatArray, initial: FloatArray
    ) -> FloatArray:
        """Return the nonnegative minimizer. `log_ratios` has shape (n_members, n_samples, n_classes)."""
        samples = np.flatnonzero(sample_weight)
        if not len(samples):
            return initial
        score = self.score
        log_ratios = log_ratios[:, samples]
        scale = score.weights.sum() / sample_weight.sum() / self.loss_scale
        scaled_weights = scale * sample_weight[samples, None]
        true_contrasts = score.contrasts[score.ranks[samples]]

        def evaluate_objective(weights: FloatArray) -> tuple[float, FloatArray]:
            probabilities = pool_probabilities(weights, log_ratios, score.priors)
            errors = probabilities @ score.contrasts - true_contrasts
            weighted_errors = scaled_weights * errors
            logit_gradient = probabilities * (2 * weighted_errors @ score.contrasts.T)
            logit_gradient -= probabilities * logit_gradient.sum(axis=1, keepdims=True)
            value = np.vdot(weighted_errors, errors) + self.ridge * weights @ weights
            return float(value), np.tensordot(log_ratios, logit_gradient, 2) + 2 * self.ridge * weights

        bounds = [(0, None)] * len(initial)
        options = {"ftol": 1e-7, "maxfun": 60}
        return minimize(
            evaluate_objective, initial, jac=True, method="L-BFGS-B", bounds=bounds, options=options
        ).x


def pool_probabilities(weights: FloatArray, log_ratios: FloatArray, priors: FloatArray) -> FloatArray:
    """Return the ensemble's probabilities under `priors`."""
    with np.errstate(divide="ignore"):
        return compute_posterior(np.tensordot(weights, log_ratios, 1) + np.log(priors))


def get_ratio_offset(problem: Problem) -> float:
    """Return the offset of the members' likelihood ratios. Only 0 preserves their monotonicity."""
    return 0.0 if problem.monotone.signs else LIKELIHOOD_RATIO_OFFSET


def build_ensemble_trial(
    validator: CrossValidator, trials: Sequence[TrialResult], ratio_offset: float
) -> EnsembleTrial | None:
    """Return the best ensemble of `trials`, if it has two or more members."""
    candidates = [trial for trial in trials if trial.evaluation.probabilities is not None]
    if len(candidates) < 2:
        return None
    probabilities = np.array([trial.evaluation.probabilities for trial in candidates])
    log_ratios = compute_log_likelihood_ratios(probabilities, validator.training_priors, ratio_offset)
    sample_weight = _subsample_weights(validator.proper_score)
    objective = WeightObjective(
        validator.proper_score,
        loss_scale=min(trial.evaluation.loss for trial in candidates) or 1.0,
        ridge=RIDGE_STRENGTH / len(np.unique(validator.sample_indices)),
    )

    selected = np.arange(len(candidates))
    weights = np.full(len(candidates), 1 / len(candidates))
    while True:
        weights = objective.fit_weights(log_ratios[selected], sample_weight, weights)
        is_kept = weights > MIN_WEIGHT_PROPORTION * weights.sum()
        if is_kept.all():
            break
        if np.count_nonzero(weights) == len(weights) or not is_kept.any():
            is_kept = np.arange(len(weights)) != weights.argmin()
        else:
            is_kept = weights > 0
        if is_kept.sum() < 2:
            return None
        selected = selected[is_kept]
        weights = weights[is_kept]

    pooled = _cross_fit_probabilities(validator, objective, log_ratios[selected], sample_weight, weights)
    by_weight = np.argsort(-weights, kind="stable")
    members = [candidates[index] for index in selected[by_weight]]
    families = {trial.family for trial in members}
    family = families.pop() if len(families) == 1 else ENSEMBLE_FAMILY
    return EnsembleTrial(
        family, members, weights[by_weight].tolist(), validator.evaluate_probabilities(pooled)
    )


def _cross_fit_probabilities(
    validator: CrossValidator,
    objective: WeightObjective,
    log_ratios: FloatArray,
    sample_weight: FloatArray,
    initial: FloatArray,
) -> FloatArray:
    """Return the probabilities of each sample under weights that were fitted without its group."""
    probabilities = np.empty(log_ratios.shape[1:])
    for fold in range(CROSS_FITTING_FOLD_COUNT):
        is_held_out = validator.groups % CROSS_FITTING_FOLD_COUNT == fold
        weights = objective.fit_weights(log_ratios, sample_weight * ~is_held_out, initial)
        probabilities[is_held_out] = pool_probabilities(
            weights, log_ratios[:, is_held_out], validator.training_priors
        )
    return probabilities


def _subsample_weights(score: ProperScore) -> FloatArray:
    """Return the sample weights, with each large level's total moved to a systematic sample of it."""
    max_count = max(MAX_PROBABILITY_COUNT // len(score.priors) ** 2, MIN_SAMPLES_PER_LEVEL)
    weights = np.zeros(len(score.ranks))
    for rank in np.unique(score.ranks[score.weights > 0]):
        members = np.flatnonzero(score.ranks == rank)
        sampled = members[:: -(-len(members) // max_count)]
        weights[sampled] = score.weights[sampled] * (
            score.weights[members].sum() / score.weights[sampled].sum()
        )
    return weights
