"""Selects among the best trials of the families and their ensemble, and reports the comparison."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from minrisk.auto.ensemble_weights import Trial
from minrisk.bases import Piecewise
from minrisk.decision.policy import select_minimum
from minrisk.runtime.arrays import Label
from minrisk.tuning.cross_validation import CrossValidator, Evaluation

# Another trial replaces the default choice only if its cost is lower by this many paired standard errors.
# It is the cheapest of many candidates, so two would often be chance.
MIN_STANDARD_ERRORS = 3.0


class ConstantBaseline(NamedTuple):
    """The single prediction of minimum cost."""

    label: Label
    evaluation: Evaluation


def select_best_trial(
    validator: CrossValidator, trials: Sequence[Trial], ensemble: Trial | None
) -> tuple[Trial, str]:
    """Return the ensemble, or else the trial with the best proper score, unless another is clearly cheaper.

    The minimum of many noisy costs is biased, so the cost alone does not decide. The reason is also returned.
    """
    cheapest = min(trials, key=lambda trial: trial.evaluation.cost)
    probabilistic = [trial for trial in trials if trial.evaluation.probabilities is not None]
    default = ensemble or min(probabilistic, key=lambda trial: trial.evaluation.loss, default=cheapest)
    if _is_cheaper(validator, cheapest.evaluation, default.evaluation, MIN_STANDARD_ERRORS):
        return cheapest, f"lower cost than {default.family} by over {MIN_STANDARD_ERRORS:g} standard errors"
    if default.evaluation.cost <= cheapest.evaluation.cost:
        return default, "lowest cost of the models"
    advantage = "pools the probabilities" if ensemble else "best proper score"
    return default, f"{advantage}; the lower cost of {cheapest.family} is within sampling error"


def evaluate_constant(validator: CrossValidator) -> ConstantBaseline:
    """Return the action with the minimum total cost over all the samples."""
    target = validator.target
    # For an expression, `target.cost` holds each class's mean.
    mean_costs = np.bincount(target.ranks, target.weights, len(target.levels)) @ target.cost
    action = int(select_minimum(mean_costs[None])[0])
    evaluation = validator.evaluate_actions(np.full(len(validator.ranks), action))
    return ConstantBaseline(target.cost_table.actions.tolist()[action], evaluation)


def build_leaderboard(
    validator: CrossValidator,
    trials: Sequence[Trial],
    constant: ConstantBaseline,
    selected: Trial,
    reason: str,
    seconds_by_family: Mapping[str, float],
) -> pd.DataFrame:
    """Return a row for each trial and for the constant, in order of increasing cost."""

    def build_row(family: str, evaluation: Evaluation, settings: str) -> dict[str, object]:
        error = validator.compute_standard_error(evaluation.sample_costs)
        return {
            "model": family,
            "cost": evaluation.cost,
            "standard_error": error if np.ptp(evaluation.sample_costs) else 0.0,
            "settings": settings,
            "seconds": seconds_by_family.get(family, 0.0),
            "chosen": evaluation is selected.evaluation,
            "proper_score": np.nan if evaluation.probabilities is None else evaluation.loss,
            "reason": reason if evaluation is selected.evaluation else "",
        }

    rows = [build_row(trial.family, trial.evaluation, _format_hyperparameters(trial)) for trial in trials]
    rows.append(build_row("constant", constant.evaluation, f"answer={constant.label}"))
    return pd.DataFrame(sorted(rows, key=lambda row: (row["cost"], not row["chosen"])))


def describe_selection(
    validator: CrossValidator,
    trials: Sequence[Trial],
    constant: ConstantBaseline,
    selected: Trial,
) -> list[str]:
    """Return notes on a selection that is not the cheapest, or that may not beat the constant."""
    notes = []
    cheapest = min(trials, key=lambda trial: trial.evaluation.cost)
    if cheapest.evaluation.cost < selected.evaluation.cost:
        notes.append(
            f"Chose {selected.family}, whose probabilities scored best: the lower cost of {cheapest.family} "
            "is within sampling error."
        )
    if not _is_cheaper(validator, selected.evaluation, constant.evaluation, 1.0):
        notes.append(f"No model clearly beats always predicting {constant.label!r}.")
    return notes


def _is_cheaper(validator: CrossValidator, first: Evaluation, second: Evaluation, error_count: float) -> bool:
    """Return whether `first` costs less than `second` by over `error_count` paired standard errors."""
    error = validator.compute_standard_error(second.sample_costs - first.sample_costs)
    return second.cost - first.cost > error_count * error


def _format_hyperparameters(trial: Trial) -> str:
    return ", ".join(_format_hyperparameter(name, value) for name, value in trial.hyperparameters.items())


def _format_hyperparameter(name: str, value: object) -> str:
    if isinstance(value, Piecewise):
        return f"cuts={value.cuts}"
    return f"{name}={value:.3g}" if isinstance(value, float) else f"{name}={value}"
