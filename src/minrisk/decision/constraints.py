"""Limits on the rates of actions and on recall, enforced by a Lagrange multiplier for each.

Every constraint bounds the weight of the rows that have one of some true classes and get one of some actions.
With the other multipliers fixed, each row leaves those actions at one value of the multiplier, so the
smallest sufficient value is a weighted quantile. The multipliers are updated in turn until none changes.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from numbers import Real
from typing import NamedTuple

import numpy as np
from scipy.special import bdtr

from minrisk.decision.policy import ConstraintPenalty, DecisionPolicy, select_minimum
from minrisk.decision.validation_set import ValidationSet
from minrisk.runtime.arrays import Array, Label
from minrisk.runtime.messages import format_values
from minrisk.targets.cost_table import CostTable
from minrisk.targets.levels import Levels
from minrisk.targets.weights import compute_row_weights

# Passes that set each multiplier to its smallest sufficient value, and passes that only increase them.
MAX_EXACT_PASSES = 50
MAX_REPAIR_PASSES = 100
# The relative increments of the first and the last repair pass.
MIN_OVERSHOOT = 1e-5
MAX_OVERSHOOT = 0.1
# Sums of weights within this distance of a limit differ from it by rounding alone.
WEIGHT_TOLERANCE = 1e-10


class InfeasibleConstraintsError(ValueError):
    """No policy satisfies all the `constraints`: on this model's probabilities, or else on any."""

    def __init__(self, constraints: list[Constraint], depends_on_model: bool = True) -> None:
        super().__init__(constraints, depends_on_model)
        self.constraints = constraints
        self.depends_on_model = depends_on_model

    def describe(self, format_setting: Callable[[Constraint], str]) -> str:
        """Return the message, with the constraints in the caller's syntax."""
        names = " and ".join(map(format_setting, self.constraints))
        scope = (
            "on the held-out rows with this model"
            if self.depends_on_model
            else "at these class proportions, even for a model that makes no mistakes"
        )
        return f"The constraints {names} cannot all hold {scope}. Relax one."

    def __str__(self) -> str:
        return self.describe(str)


class TooFewRowsError(ValueError):
    """The held-out rows or groups are too few for `guarantee`: a recall with a confidence, or a coverage.

    `required_count` is None if no number suffices. `held_out_counts` holds the numbers of held-out rows and
    of all rows, if they differ.
    """

    def __init__(
        self, guarantee: Constraint | float, required_count: int | None, unit_count: int, unit_name: str
    ) -> None:
        super().__init__(guarantee, required_count, unit_count, unit_name)
        self.guarantee = guarantee
        self.required_count = required_count
        self.unit_count = unit_count
        self.unit_name = unit_name
        self.held_out_counts: tuple[int, int] | None = None

    def describe(self, setting: str, confidence_name: str, holdout_names: str) -> str:
        """Return the message, with `guarantee` and the related parameters in the caller's syntax."""
        units = self.unit_name
        if self.required_count is None:
            return f"No number of {units} can guarantee {setting}. Lower it, or remove {confidence_name}."
        requirement = f"needs at least {self.required_count:,} held-out {units}"
        shortfall = f"but there are effectively {self.unit_count:,}."
        if isinstance(self.guarantee, Constraint):
            message = (
                f"{setting} at this {confidence_name} {requirement} of that class, of equal weight, "
                f"{shortfall} Add {units}, or lower the recall or the confidence."
            )
        else:
            message = f"{setting} {requirement}, {shortfall}"
        if self.held_out_counts is not None:
            held_out_count, row_count = self.held_out_counts
            message += f" Only {held_out_count:,} of the {row_count:,} rows are held out."
            message += f" That depends on {holdout_names}."
        return message

    def __str__(self) -> str:
        setting = (
            str(self.guarantee) if isinstance(self.guarantee, Constraint) else f"coverage={self.guarantee:g}"
        )
        return self.describe(setting, "confidence", "time_limit, time_column and cv")


class ConstraintSettings(NamedTuple):
    """An estimator's parameters for constraints and prediction sets."""

    max_rate: Mapping[Label, float] | None = None
    min_recall: Mapping[Label, float] | None = None
    confidence: float | None = None
    coverage: float | None = None

    @property
    def needs_validation_set(self) -> bool:
        return bool(self.max_rate or self.min_recall) or self.coverage is not None

    def validate(self) -> None:
        for name, limits in [("max_rate", self.max_rate), ("min_recall", self.min_recall)]:
            if limits is not None and not isinstance(limits, Mapping):
                raise ValueError(f"{name} must be a dict of {{label: proportion}}, not {limits!r}.")
            for label, limit in (limits or {}).items():
                if not (isinstance(limit, Real) and 0 <= float(limit) <= 1):
                    raise ValueError(f"{name} must be proportions from 0 to 1, but {label!r} has {limit!r}.")
        for name, level in [("confidence", self.confidence), ("coverage", self.coverage)]:
            if level is not None and not (isinstance(level, Real) and 0 < float(level) < 1):
                raise ValueError(f"{name} must be between 0 and 1, such as 0.9, not {level!r}.")
        if self.confidence is not None and not self.min_recall:
            raise ValueError("confidence applies to min_recall, which is not set.")


@dataclass(frozen=True, eq=False)
class Constraint:
    """A limit as the user stated it, and the event whose rate it bounds."""

    kind: str  # "max_rate" or "min_recall"
    label: Label
    limit: float
    event: ConstraintPenalty

    def __str__(self) -> str:
        return f"{self.kind}[{self.label!r}]={self.limit:g}"

    def measure(self, ranks: Array, actions: Array, weights: Array) -> float:
        """Return the rate or the recall of some decisions, which is NaN if no row has the class."""
        class_weights = weights * self.event.classes[ranks]
        if not class_weights.any():
            return math.nan
        event_rate = float(class_weights @ self.event.actions[actions] / class_weights.sum())
        return event_rate if self.kind == "max_rate" else 1 - event_rate


class FittedConstraint(NamedTuple):
    """One row of an estimator's `constraints_`."""

    constraint: str
    label: Label
    limit: float
    achieved: float  # on the validation rows
    multiplier: float
    added_cost: float  # the increase in the mean expected cost over the policy without this constraint


def build_constraints(
    settings: ConstraintSettings, costs: CostTable, levels: Levels, is_ordered: bool
) -> list[Constraint]:
    """Return the constraints in `settings`. A label that is not an action or a class raises."""
    constraints = []
    ranks = np.arange(len(levels))
    for label, limit in (settings.max_rate or {}).items():
        is_limited = np.arange(len(costs.actions)) == costs.find_action(label, "max_rate")
        constraints.append(
            Constraint("max_rate", label, float(limit), ConstraintPenalty(ranks >= 0, is_limited))
        )
    for label, limit in (settings.min_recall or {}).items():
        [rank] = levels.get_ranks([label], "min_recall")
        classes = ranks >= rank if is_ordered else ranks == rank
        is_miss = ~np.isin(costs.action_ranks, ranks[classes])
        if is_miss.all():
            raise ValueError(
                f"min_recall needs an action that predicts {label!r}, but the actions are "
                f"{format_values(costs.actions)}. Name that action's column after the class."
            )
        constraints.append(Constraint("min_recall", label, float(limit), ConstraintPenalty(classes, is_miss)))
    return constraints


def fit_constraints(
    policy: DecisionPolicy, constraints: list[Constraint], validation: ValidationSet, confidence: float | None
) -> tuple[tuple[ConstraintPenalty, ...], list[FittedConstraint]]:
    """Return the penalties under which `constraints` hold on `validation`, and a report on each."""
    probabilities = policy.compute_probabilities(validation.log_probabilities)
    costs = policy.costs.compute_expected_costs(
        probabilities, validation.get_cost_values(policy.costs.columns)
    )
    weights = compute_row_weights(validation.ranks, validation.sample_weight, policy.priors)
    recall_count = sum(constraint.kind == "min_recall" for constraint in constraints)
    # By Bonferroni's inequality, all the recalls then hold together with the stated confidence.
    failure_probability = None if confidence is None else (1 - confidence) / recall_count
    bounds = [
        _build_bound(each, probabilities, weights, validation, failure_probability) for each in constraints
    ]
    multipliers, actions = _solve_multipliers(costs, bounds)

    def compute_mean_cost(actions: Array) -> float:
        return float(weights @ costs[np.arange(len(costs)), actions])

    reports = []
    for index, (constraint, multiplier) in enumerate(zip(constraints, multipliers, strict=True)):
        relaxed = (
            _solve_multipliers(costs, bounds[:index] + bounds[index + 1 :])[1] if multiplier else actions
        )
        achieved = constraint.measure(validation.ranks, actions, weights)
        added_cost = compute_mean_cost(actions) - compute_mean_cost(relaxed)
        reports.append(
            FittedConstraint(
                constraint.kind, constraint.label, constraint.limit, achieved, multiplier, added_cost
            )
        )
    penalties = (
        replace(each.event, multiplier=value) for each, value in zip(constraints, multipliers, strict=True)
    )
    return tuple(penalties), reports


class _Bound(NamedTuple):
    """sum(row_weights[rows that get one of the constraint's actions]) <= max_weight"""

    constraint: Constraint
    event_probabilities: Array
    row_weights: Array
    max_weight: float

    def is_satisfied(self, actions: Array) -> bool:
        return self.row_weights @ self.constraint.event.actions[actions] <= self.max_weight + WEIGHT_TOLERANCE


def _build_bound(
    constraint: Constraint,
    probabilities: Array,
    weights: Array,
    validation: ValidationSet,
    failure_probability: float | None,
) -> _Bound:
    row_weights = weights * constraint.event.classes[validation.ranks]
    if not row_weights.any():
        raise ValueError(f"{constraint} cannot be fitted, because no held-out row has that class.")
    if constraint.kind == "max_rate":
        max_weight = constraint.limit
    elif failure_probability is None or not constraint.limit:
        max_weight = 1 - constraint.limit
    else:
        unit_count = validation.count_effective_units(row_weights)
        max_weight = (
            _count_allowed_misses(constraint, unit_count, validation.unit_name, failure_probability)
            / unit_count
        )
    event_probabilities = constraint.event.compute_event_probabilities(probabilities)
    return _Bound(constraint, event_probabilities, row_weights / row_weights.sum(), max_weight)


def _count_allowed_misses(
    constraint: Constraint, unit_count: int, unit_name: str, failure_probability: float
) -> int:
    """Return the most misses at which an exact binomial test rejects a recall below the limit."""
    if constraint.limit == 1:
        raise TooFewRowsError(constraint, None, unit_count, unit_name)
    tail_probabilities = bdtr(np.arange(unit_count), unit_count, 1 - constraint.limit)
    miss_count = int(np.searchsorted(tail_probabilities, failure_probability, side="right")) - 1
    if miss_count < 0:
        required = math.ceil(math.log(failure_probability) / math.log(constraint.limit))
        raise TooFewRowsError(constraint, required, unit_count, unit_name)
    return miss_count


def _solve_multipliers(costs: Array, bounds: list[_Bound]) -> tuple[list[float], Array]:
    """Return the multipliers, and the action of each row under them."""
    multipliers = [0.0] * len(bounds)

    def penalize(excluded_index: int | None = None) -> Array:
        penalized = costs.copy(order="F")
        for index, bound in enumerate(bounds):
            if index != excluded_index and multipliers[index]:
                penalized[:, bound.constraint.event.actions] += (
                    multipliers[index] * bound.event_probabilities[:, None]
                )
        return penalized

    for _ in range(MAX_EXACT_PASSES):
        previous = multipliers.copy()
        for index, bound in enumerate(bounds):
            multipliers[index] = _find_smallest_multiplier(penalize(index), bound)
        if len(bounds) < 2 or np.allclose(multipliers, previous, rtol=MIN_OVERSHOOT, atol=0):
            break
    # Two constraints can pass one row back and forth. As in an auction, growing increments end that cycle.
    for overshoot in np.geomspace(MIN_OVERSHOOT, MAX_OVERSHOOT, MAX_REPAIR_PASSES):
        actions = select_minimum(penalize())
        violated = [index for index, bound in enumerate(bounds) if not bound.is_satisfied(actions)]
        if not violated:
            return multipliers, actions
        for index in violated:
            smallest = _find_smallest_multiplier(penalize(index), bounds[index])
            multipliers[index] = max(smallest, multipliers[index]) * (1 + float(overshoot))
    binding = [bound.constraint for bound, multiplier in zip(bounds, multipliers, strict=True) if multiplier]
    raise InfeasibleConstraintsError(binding)


def _find_smallest_multiplier(costs: Array, bound: _Bound) -> float:
    """Return a multiplier that moves the fewest rows out of the constraint's actions and satisfies it."""
    is_limited = bound.constraint.event.actions
    if not is_limited.any() or bound.max_weight >= 1:
        return 0.0
    if is_limited.all():
        raise InfeasibleConstraintsError([bound.constraint])
    advantages = costs[:, ~is_limited].min(axis=1) - costs[:, is_limited].min(axis=1)
    rounding_error = 1e-12 * np.abs(costs).max(axis=1)
    rows = np.flatnonzero((advantages >= -rounding_error) & (bound.row_weights > 0))
    breakpoints = (advantages[rows] + rounding_error[rows]) / bound.event_probabilities[rows]
    order = np.argsort(-breakpoints)
    kept_count = np.searchsorted(bound.row_weights[rows[order]].cumsum(), bound.max_weight + WEIGHT_TOLERANCE)
    if kept_count == len(rows):
        return 0.0
    return float(breakpoints[order[kept_count]]) * (1 + 1e-9) or float(np.finfo(float).tiny)
