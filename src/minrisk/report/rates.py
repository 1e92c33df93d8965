"""Recall, under-grading and over-grading by class, and the checks of a model's constraints."""

from typing import Literal, NamedTuple

import numpy as np

from minrisk.decision.constraints import ConstraintSettings, build_constraints
from minrisk.estimators.base import CostClassifier
from minrisk.report.sampling import Estimate, Sample, split_indices
from minrisk.runtime.arrays import Array, IndexArray, Label, MatrixLike
from minrisk.targets.evaluation import EvaluationSet


class ClassRates(NamedTuple):
    """The outcomes of the rows of one true class.

    Parameters
    ----------
    label : label
        The class.
    row_count : int
        The number of its rows.
    recall : Estimate or None
        The proportion of them that are predicted as the class. It is None if no action names the class.
    under_grading, over_grading : float or None
        The proportions that are predicted as a lower and as a higher level, if the labels are ordered.

    Examples
    --------
    >>> from minrisk import MORD
    >>> from minrisk.report import assess
    >>> X, y = [[0], [1], [4], [5], [8], [9]], [1, 1, 2, 2, 3, 3]
    >>> model = MORD().fit(X, y)
    >>> rates = assess(model, y, predicted=[1, 1, 2, 2, 2, 3]).class_rates[-1]
    >>> rates.label, rates.recall.value, rates.under_grading
    (3, 0.5, 0.5)
    """

    label: Label
    row_count: int
    recall: Estimate | None
    under_grading: float | None
    over_grading: float | None


class ConstraintCheck(NamedTuple):
    """A constraint of the model, or its `coverage`, as measured on the evaluated rows.

    Parameters
    ----------
    constraint : {"max_rate", "min_recall", "coverage"}
        The model's parameter.
    label : label or None
        The action or class that it limits.
    limit : float
        The requested level.
    achieved : Estimate or None
        The measured level. It is None if no row has the class.
    status : {"held", "within_error", "violated"} or None
        Whether the interval of `achieved` satisfies the limit, contains it, or violates it. It is None
        without `achieved`, and on training rows.

    Examples
    --------
    >>> from minrisk import MinimumCost, MultinomialLogistic
    >>> from minrisk.report import assess
    >>> X, y = [[value] for value in range(40)], [0] * 20 + [1] * 20
    >>> model = MinimumCost(MultinomialLogistic(), max_rate={1: 0.25}).fit(X, y)
    >>> assess(model, y, predicted=y).constraints[0].status
    'violated'
    """

    constraint: str
    label: Label
    limit: float
    achieved: Estimate | None
    status: Literal["held", "within_error", "violated"] | None


def find_grading_errors(evaluation_set: EvaluationSet, actions: IndexArray) -> tuple[Array, Array] | None:
    """Return masks of the rows predicted as a lower and as a higher level, if the actions include levels."""
    action_ranks = evaluation_set.cost_table.action_ranks
    if not evaluation_set.ordered or action_ranks.max() < 0:
        return None
    ranks = action_ranks[actions]
    return (ranks >= 0) & (ranks < evaluation_set.ranks), ranks > evaluation_set.ranks


def compute_class_rates(
    evaluation_set: EvaluationSet, actions: IndexArray, sample: Sample
) -> list[ClassRates]:
    """Return the rates of each class that has rows, lowest level first."""
    action_ranks = evaluation_set.cost_table.action_ranks
    is_correct = action_ranks[actions] == evaluation_set.ranks
    grading_errors = find_grading_errors(evaluation_set, actions)
    labels = evaluation_set.levels.order.tolist()
    row_counts = np.bincount(evaluation_set.ranks[evaluation_set.weights > 0])
    class_rates = []
    for rank, indices in enumerate(split_indices(sample.ranks, len(labels))):
        if not len(indices):
            continue
        subset = sample.select(indices)
        recall = subset.estimate_proportion(is_correct) if rank in action_ranks else None
        under, over = (
            (None, None)
            if grading_errors is None
            else (float(subset.weights @ errors[subset.rows]) for errors in grading_errors)
        )
        class_rates.append(ClassRates(labels[rank], int(row_counts[rank]), recall, under, over))
    return class_rates


def check_constraints(
    settings: ConstraintSettings, evaluation_set: EvaluationSet, actions: IndexArray, sample: Sample
) -> list[ConstraintCheck]:
    """Return the check of each `max_rate` and `min_recall`."""
    checks = []
    for constraint in build_constraints(
        settings, evaluation_set.cost_table, evaluation_set.levels, evaluation_set.ordered
    ):
        is_event = constraint.event.actions[actions]
        achieved = None
        if constraint.kind == "max_rate":
            achieved = sample.estimate_proportion(is_event)
        elif len(indices := np.flatnonzero(constraint.event.classes[sample.ranks])):
            achieved = sample.select(indices).estimate_proportion(~is_event)
        checks.append(_build_check(constraint.kind, constraint.label, constraint.limit, achieved))
    return checks


def check_coverage(
    model: CostClassifier, X: MatrixLike, coverage: float, evaluation_set: EvaluationSet, sample: Sample
) -> ConstraintCheck:
    """Return the check of how often the prediction sets hold the true class."""
    sets = model.predict_set(X)
    columns = np.full(len(evaluation_set.levels), -1)  # No set holds a level that training lacked.
    columns[evaluation_set.levels.get_ranks(model.classes_.tolist(), "classes_")] = range(sets.shape[1])
    true_columns = columns[evaluation_set.ranks]
    is_covered = sets[np.arange(len(sets)), true_columns] & (true_columns >= 0)
    return _build_check("coverage", None, float(coverage), sample.estimate_proportion(is_covered))


def _build_check(constraint: str, label: Label, limit: float, achieved: Estimate | None) -> ConstraintCheck:
    check = ConstraintCheck(constraint, label, limit, achieved, None)
    if achieved is None:
        return check
    if achieved.low < limit < achieved.high:
        return check._replace(status="within_error")
    is_satisfied = achieved.value <= limit if constraint == "max_rate" else achieved.value >= limit
    return check._replace(status="held" if is_satisfied else "violated")
