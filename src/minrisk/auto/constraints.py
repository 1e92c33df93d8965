"""The out-of-fold predictions on which `AutoClassifier` fits its constraints and prediction sets."""

from contextlib import suppress

import numpy as np

from minrisk.auto.problem import Problem
from minrisk.decision.conformal import fit_set_threshold
from minrisk.decision.constraints import (
    ConstraintSettings,
    InfeasibleConstraintsError,
    TooFewRowsError,
    build_constraints,
    fit_constraints,
)
from minrisk.decision.feasibility import validate_feasibility
from minrisk.decision.validation_set import ValidationSet
from minrisk.runtime.arrays import FloatArray
from minrisk.tuning.cross_validation import CrossValidator


def build_validation_set(
    problem: Problem, validator: CrossValidator, probabilities: FloatArray
) -> ValidationSet:
    """Return the validation samples with their `probabilities`, which reflect the training priors."""
    groups = problem.holdout.groups
    units = np.arange(len(problem.target.ranks)) if groups is None else groups
    with np.errstate(divide="ignore"):
        log_probabilities = np.log(probabilities)
    return ValidationSet.select(
        log_probabilities,
        validator.sample_indices,
        problem.target,
        units,
        groups is not None,
        problem.cost_values,
    )


def validate_constraints(settings: ConstraintSettings, problem: Problem, validator: CrossValidator) -> None:
    """Raise before the search for an unknown label, conflicting constraints, or too few held-out samples."""
    target = problem.target
    constraints = build_constraints(settings, target.cost_table, target.levels, problem.is_ordered)
    validate_feasibility(constraints, target)
    perfect = build_validation_set(problem, validator, np.eye(len(target.levels))[validator.ranks])
    try:
        with suppress(InfeasibleConstraintsError):  # Feasibility depends on the actual probabilities.
            fit_constraints(validator.policy, constraints, perfect, settings.confidence)
        if settings.coverage is not None:
            fit_set_threshold(validator.policy, perfect, settings.coverage, problem.is_ordered)
    except TooFewRowsError as error:
        held_out_count = len(np.unique(validator.sample_indices))
        if held_out_count < len(target.ranks):
            error.held_out_counts = (held_out_count, len(target.ranks))
        raise
