"""The cost of a hinge model's predictions on its training rows, and that of the best constant."""

import math
from typing import NamedTuple

import numpy as np

from minrisk.estimators.formulations.hinge import get_prediction_labels
from minrisk.estimators.training import TrainingData
from minrisk.losses.argmax import find_top_scores
from minrisk.losses.hinge import Regret
from minrisk.runtime.arrays import Array, IndexArray
from minrisk.solvers.blocks import Block, Blocks
from minrisk.solvers.problem import Parameters
from minrisk.targets.target import Target

# The number of scores in memory at a time.
SCORE_ENTRIES = 2**18
# Mean regrets that differ by less than this proportion are equal but for rounding.
REGRET_RTOL = 1e-9
SHIFT_EXPONENTS = range(-2, 30)


class ConstantBaselineWarning(UserWarning):
    """Issued by `fit` when a hinge model's training cost is no lower than that of the best constant.

    Examples
    --------
    >>> import warnings
    >>> from minrisk import ConstantBaselineWarning
    >>> with warnings.catch_warnings():
    ...     warnings.simplefilter("error", ConstantBaselineWarning)
    """


class PredictionSummary(NamedTuple):
    """Weighted means over the training rows."""

    regret: float
    # For each gap limit, the proportion of rows whose two highest scores differ by less than it.
    tied_proportions: Array


def summarize_predictions(
    blocks: Blocks, regret: Regret, basis: Array, parameters: Parameters, gap_limits: tuple[float, ...] = ()
) -> PredictionSummary:
    """Evaluate the argmax of the scores `basis @ weights @ x + intercepts` in one pass."""
    summary: PredictionSummary = blocks.sum(_summarize_block, regret, basis, parameters, gap_limits)
    return summary


def compute_constant_regrets(regret: Regret, target: Target) -> Array:
    """Return the mean training regret of each constant prediction."""
    weights = target.weights if regret.per_row else np.bincount(target.codes, target.weights)
    return weights @ regret.table


def check_training_cost(
    training: TrainingData, regret: Regret, basis: Array, parameters: Parameters, upper_bound: float = np.inf
) -> tuple[Warning, ...]:
    """Return a warning unless the argmax of the scores beats the best constant on the training rows.

    `upper_bound` is a known bound on the mean regret, which can make the pass over the rows unnecessary.
    """
    if upper_bound < np.inf and not compare_with_constant(upper_bound, regret, training.target):
        return ()
    summary = summarize_predictions(training.blocks, regret, basis, parameters)
    return compare_with_constant(summary.regret, regret, training.target)


def compare_with_constant(training_regret: float, regret: Regret, target: Target) -> tuple[Warning, ...]:
    """Return a warning unless `training_regret` is 0 or below that of the best constant."""
    constant_regrets = compute_constant_regrets(regret, target)
    best = constant_regrets.argmin()
    if not training_regret or training_regret < (1 - REGRET_RTOL) * constant_regrets[best]:
        return ()
    label = get_prediction_labels(target).tolist()[best]
    message = (
        f"The model does not beat a constant on its training rows: its errors cost {training_regret:.4g} per "
        f"row, and those of always predicting {label!r} cost {constant_regrets[best]:.4g}. Lower alpha, use "
        "a kernel, or fit a likelihood model such as MultinomialLogistic or OrdinalLogistic."
    )
    return (ConstantBaselineWarning(message),)


def exceeds_constant(training_regret: float, regret: Regret, target: Target) -> bool:
    """Return whether `training_regret` is higher than that of the best constant."""
    return bool(training_regret > (1 + REGRET_RTOL) * compute_constant_regrets(regret, target).min())


def shift_toward_constant(
    training: TrainingData, regret: Regret, basis: Array, parameters: Parameters, margin: float
) -> tuple[Parameters, float]:
    """Raise the best constant's intercept by the amount with the least training regret, and return both.

    The candidates are multiples of `margin` that double until the model costs the same as that constant.
    """
    constant_regrets = compute_constant_regrets(regret, training.target)
    constant = constant_regrets.argmin()
    candidates = []
    for exponent in SHIFT_EXPONENTS:
        intercepts = parameters.intercepts.copy()
        intercepts[constant] += margin * 2.0**exponent
        shifted = Parameters(parameters.weights, intercepts)
        shifted_regret = summarize_predictions(training.blocks, regret, basis, shifted).regret
        candidates.append((shifted, shifted_regret))
        if math.isclose(shifted_regret, constant_regrets[constant], rel_tol=REGRET_RTOL):
            break
    return min(candidates, key=lambda candidate: candidate[1])


def get_regret_rows(block: Block, regret: Regret) -> IndexArray:
    """Return the index into `regret.table` of each row of `block`."""
    return np.arange(len(regret.table))[block.row_indices] if regret.per_row else block.codes


def _summarize_block(
    block: Block, regret: Regret, basis: Array, parameters: Parameters, gap_limits: tuple[float, ...]
) -> PredictionSummary:
    projections = block.design.matmat(parameters.weights)
    predictions = np.empty(len(projections), np.int64)
    gaps = np.empty(len(projections))
    batch_size = max(SCORE_ENTRIES // len(basis), 1)
    for start in range(0, len(projections), batch_size):
        batch = slice(start, start + batch_size)
        find_top_scores(
            projections[batch].dot(basis.T), parameters.intercepts, predictions[batch], gaps[batch]
        )
    regrets = regret.table[get_regret_rows(block, regret), predictions]
    tied_proportions = np.array([block.weights @ (gaps < limit) for limit in gap_limits])
    return PredictionSummary(float(block.weights @ regrets), tied_proportions)
