"""The mean cost of a model's predictions on labeled rows, with confidence intervals."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator

from minrisk.decision.constraints import ConstraintSettings
from minrisk.estimators.costed_rows import read_costed_rows
from minrisk.estimators.inspection import unwrap_estimator
from minrisk.report.columns import (
    ColumnLike,
    GroupsLike,
    Segmentation,
    read_baseline,
    read_groups,
    read_segmentation,
    resolve_groups,
)
from minrisk.report.rates import (
    ClassRates,
    ConstraintCheck,
    check_constraints,
    check_coverage,
    compute_class_rates,
    find_grading_errors,
)
from minrisk.report.sampling import Estimate, PseudoRows, Sample, split_indices
from minrisk.report.training_overlap import TrainingOverlap, detect_training_rows
from minrisk.runtime.arrays import FloatArray, IndexArray, Label, MatrixLike, VectorLike
from minrisk.runtime.docstrings import substitute_docstring
from minrisk.targets.evaluation import EvaluationSet

# The Agresti-Coull adjustment adds this many correct predictions, and as many wrong ones.
PSEUDO_COUNT = 2

type Verdict = Literal["better", "worse", "inconclusive"]

document_evaluation = substitute_docstring(
    model="""
model : estimator
    A fitted minrisk model, or a pipeline or refitted search that ends in one. It supplies the order,
    the cost, the priors and the constraints.
""",
    sample_weight="""
sample_weight : array-like of shape (n_samples,), default=None
    Non-negative row weights. Each row is one observation, so the scale of the weights has no effect.
""",
    options="""
sample_cost : array-like or DataFrame of shape (n_samples, n_actions), default=None
    Each row's cost of each action, in place of the model's `cost`. A model that was fitted with
    `sample_cost` requires it.
groups : str, array-like of shape (n_samples,) or False, default=None
    Rows with the same value, such as one patient's, are dependent, and the intervals allow for that.
    Like the next two parameters, it is the name of a column of `X` or a value for each row. None uses
    the model's `group_column`, if it has one. False treats the rows as independent.
baseline : str or array-like of shape (n_samples,), default=None
    The decision that each row gets without the model, with which the model is compared.
by : str or array-like of shape (n_samples,), default=None
    The segments by which the cost is broken down. Dates give months, and many distinct numbers quintiles.
""",
)


class Segment(NamedTuple):
    """The cost of the rows that share a value, a range or a month.

    Parameters
    ----------
    label : str
        The value, range or month.
    row_count : int
        The number of rows.
    cost : Estimate
        The model's mean cost on them.
    reference_cost : float
        The mean cost of the baseline on them or, without one, of the best constant over all the rows.
    saving : Estimate
        `reference_cost` minus the model's cost, paired by row.

    Examples
    --------
    >>> from minrisk import MORD
    >>> from minrisk.report import assess
    >>> X, y = [[0], [1], [4], [5], [8], [9]], [1, 1, 2, 2, 3, 3]
    >>> model = MORD().fit(X, y)
    >>> segments = assess(model, y, predicted=[1, 1, 2, 2, 2, 3], by=["a", "b"] * 3).segments
    >>> [(segment.label, round(segment.cost.value, 2)) for segment in segments]
    [('a', 0.33), ('b', 0.0)]
    """

    label: str
    row_count: int
    cost: Estimate
    reference_cost: float
    saving: Estimate


@dataclass(frozen=True, eq=False)
class Assessment:
    """A model's mean cost per row, under its priors, compared with the best constant and with a baseline.

    Parameters
    ----------
    evaluation_set : EvaluationSet
        The true labels and row weights, with the model's levels and costs.
    action_indices : ndarray of shape (n_samples,)
        The index in `actions` of each prediction.
    groups : ndarray of shape (n_samples,) or None
        The index of each row's group.
    joint_distribution : ndarray of shape (n_levels, n_actions)
        The weighted proportion of rows in each cell `[true, predicted]`, lowest level first.
    cost : Estimate
        The model's mean cost. `cost.value` is the negative of its `score`.
    constant : label
        The constant prediction with the minimum mean cost on these rows, among those that `max_rate` allows.
    constant_cost : Estimate
        The mean cost of `constant`.
    saving : Estimate
        The cost of `constant` minus the model's, paired by row.
    baseline_cost : Estimate or None
        The mean cost of the decisions in `baseline`.
    baseline_saving : Estimate or None
        That cost minus the model's, paired by row.
    class_rates : list of ClassRates
        The recall, under-grading rate and over-grading rate of each class that has rows.
    constraints : list of ConstraintCheck
        Whether each `max_rate`, `min_recall` and `coverage` held.
    segments : list of Segment
        The cost in each segment of `by`.
    training_overlap : TrainingOverlap or None
        Whether the rows include training rows. It is None if that could not be tested.

    Examples
    --------
    >>> from minrisk import MORD
    >>> from minrisk.report import assess
    >>> X, y = [[0], [1], [4], [5], [8], [9]], [1, 1, 2, 2, 3, 3]
    >>> model = MORD().fit(X, y)
    >>> assessment = assess(model, y, predicted=[1, 1, 2, 2, 2, 3])
    >>> assessment.constant, assessment.verdict
    (2, 'inconclusive')
    """

    evaluation_set: EvaluationSet
    action_indices: IndexArray
    groups: IndexArray | None
    joint_distribution: FloatArray
    cost: Estimate
    constant: Label
    constant_cost: Estimate
    saving: Estimate
    baseline_cost: Estimate | None
    baseline_saving: Estimate | None
    class_rates: list[ClassRates]
    constraints: list[ConstraintCheck]
    segments: list[Segment]
    training_overlap: TrainingOverlap | None

    @property
    def row_count(self) -> int:
        """The number of rows with a positive weight."""
        return int(np.count_nonzero(self.evaluation_set.weights))

    @property
    def group_count(self) -> int | None:
        """The number of groups with a positive weight, or None if the rows are independent."""
        if self.groups is None:
            return None
        return int(np.count_nonzero(np.bincount(self.groups, self.evaluation_set.weights)))

    @property
    def actions(self) -> list[Label]:
        """The possible predictions, which label the columns of `joint_distribution`."""
        return self.evaluation_set.cost_table.actions.tolist()

    @property
    def action_rates(self) -> dict[Label, float]:
        """The weighted proportion of rows that get each action."""
        return dict(zip(self.actions, self.joint_distribution.sum(axis=0).tolist(), strict=True))

    @property
    def accuracy(self) -> float | None:
        """The weighted proportion of rows predicted as their class, or None if no action is a class."""
        ranks = self.evaluation_set.cost_table.action_ranks
        columns = np.flatnonzero(ranks >= 0)
        return float(self.joint_distribution[ranks[columns], columns].sum()) if len(columns) else None

    @property
    def under_grading(self) -> float | None:
        """The weighted proportion of rows predicted as a lower level, or None without ordered predictions."""
        errors = find_grading_errors(self.evaluation_set, self.action_indices)
        return None if errors is None else float(self.evaluation_set.weights @ errors[0])

    @property
    def over_grading(self) -> float | None:
        """The weighted proportion of rows predicted as a higher level, or None as for `under_grading`."""
        errors = find_grading_errors(self.evaluation_set, self.action_indices)
        return None if errors is None else float(self.evaluation_set.weights @ errors[1])

    @property
    def has_training_rows(self) -> bool:
        """Whether training rows were detected, in which case the figures are optimistic."""
        return self.training_overlap is not None and self.training_overlap.is_detected

    @property
    def verdict(self) -> Verdict | None:
        """The model against `constant`: "better", "worse", "inconclusive", or None on training rows."""
        return self.get_verdict(self.saving)

    @property
    def baseline_verdict(self) -> Verdict | None:
        """The model against the baseline, as in `verdict`. It is None without a baseline."""
        return self.get_verdict(self.baseline_saving)

    def get_verdict(self, saving: Estimate | None) -> Verdict | None:
        """Return the side of zero on which the interval of `saving` lies, or None on training rows.

        :meta private:
        """
        if saving is None or self.has_training_rows:
            return None
        if saving.low > 0:
            return "better"
        return "worse" if saving.high < 0 else "inconclusive"


class _RowValues(NamedTuple):
    """A quantity whose mean is estimated: the arguments of `Sample.estimate_mean`."""

    values: FloatArray
    pseudo_rows: PseudoRows


@document_evaluation
def assess(
    model: BaseEstimator,
    y: VectorLike,
    predicted: VectorLike,
    sample_weight: VectorLike | None = None,
    *,
    X: MatrixLike | None = None,
    sample_cost: MatrixLike | None = None,
    groups: GroupsLike = None,
    baseline: ColumnLike | None = None,
    by: ColumnLike | None = None,
) -> Assessment:
    """Estimate the mean cost of a model's predictions, its savings, and its rates of error.

    Parameters
    ----------
    $model
    y : array-like of shape (n_samples,)
        The true labels of rows on which the model was not trained.
    predicted : array-like of shape (n_samples,)
        The predicted labels or actions.
    $sample_weight
    X : {array-like, sparse matrix, DataFrame} of shape (n_samples, n_features), default=None
        The rows. A cost expression requires them. Without them, training rows are not recognized and
        `coverage` is not checked.
    $options

    Returns
    -------
    Assessment
        The estimates, with standard errors and confidence intervals.

    See Also
    --------
    write_report : The same estimates as an HTML page.

    Examples
    --------
    >>> from minrisk import MORD
    >>> from minrisk.report import assess
    >>> model = MORD().fit([[0], [1], [4], [5], [8], [9]], [1, 1, 2, 2, 3, 3])
    >>> assessment = assess(model, y=[1, 2, 2, 3], predicted=[1, 2, 2, 2])
    >>> assessment.cost.value, assessment.constant, assessment.saving.value
    (0.25, 2, 0.25)
    """
    evaluation_set = read_costed_rows(model, y, sample_weight, X=X, sample_cost=sample_cost)
    actions = evaluation_set.ranks_of(predicted)
    row_count = len(actions)
    classifier, features = unwrap_estimator(model, X)
    overlap = None if X is None else detect_training_rows(classifier, features, evaluation_set)
    groups = resolve_groups(classifier, groups)
    group_indices = None if groups is None else read_groups(groups, X, row_count)
    sample = _build_sample(evaluation_set, group_indices)
    cell_sample = sample.aggregate(evaluation_set.ranks * len(evaluation_set.cost_table.actions) + actions)
    cost_sample = cell_sample if evaluation_set.row_costs is None else sample

    settings = classifier.constraint_settings
    joint_distribution = evaluation_set.table(predicted)
    class_costs = evaluation_set.cost
    pseudo_counts = _count_pseudo_rows(class_costs)
    constant_index = _select_constant(joint_distribution.sum(axis=1) @ class_costs, evaluation_set, settings)
    costs = _RowValues(evaluation_set.get_costs(actions), PseudoRows(class_costs, pseudo_counts))
    constant_costs = _RowValues(
        evaluation_set.get_costs(np.full(row_count, constant_index)),
        PseudoRows(np.broadcast_to(class_costs[:, [constant_index]], class_costs.shape), pseudo_counts),
    )
    savings = _RowValues(
        constant_costs.values - costs.values,
        PseudoRows(constant_costs.pseudo_rows.values - class_costs, pseudo_counts),
    )
    baseline_costs = baseline_savings = None
    if baseline is not None:
        baseline_actions = read_baseline(baseline, X, evaluation_set.cost_table, row_count)
        baseline_costs = costs._replace(values=evaluation_set.get_costs(baseline_actions))
        baseline_savings = _compute_paired_savings(baseline_costs, costs)
    segments = []
    if by is not None:
        segmentation = read_segmentation(by, X, model, row_count)
        segments = _assess_segments(segmentation, sample, costs, baseline_savings or savings)

    checks = check_constraints(settings, evaluation_set, actions, cell_sample)
    if settings.coverage is not None and features is not None:
        checks.append(check_coverage(classifier, features, settings.coverage, evaluation_set, sample))
    if overlap is not None and overlap.is_detected:
        checks = [check._replace(status=None) for check in checks]
    return Assessment(
        evaluation_set,
        actions,
        group_indices,
        joint_distribution,
        cost=cost_sample.estimate_mean(*costs),
        constant=evaluation_set.cost_table.actions.tolist()[constant_index],
        constant_cost=cost_sample.estimate_mean(*constant_costs),
        saving=cost_sample.estimate_mean(*savings),
        baseline_cost=baseline_costs and sample.estimate_mean(*baseline_costs),
        baseline_saving=baseline_savings and sample.estimate_mean(*baseline_savings),
        class_rates=compute_class_rates(evaluation_set, actions, cell_sample),
        constraints=checks,
        segments=segments,
        training_overlap=overlap,
    )


def _build_sample(evaluation_set: EvaluationSet, groups: IndexArray | None) -> Sample:
    rows = np.flatnonzero(evaluation_set.weights)
    return Sample(
        rows,
        evaluation_set.weights[rows],
        np.ones(len(rows)),
        evaluation_set.ranks[rows],
        None if groups is None else groups[rows],
        evaluation_set.under_priors,
    )


def _select_constant(
    mean_costs: FloatArray, evaluation_set: EvaluationSet, settings: ConstraintSettings
) -> int:
    """Return the index of the action of least cost that every row may get, or of least cost if none may."""
    max_rates = dict(settings.max_rate or {})
    is_capped = [max_rates.get(action, 1) < 1 for action in evaluation_set.cost_table.actions.tolist()]
    return int(np.lexsort([mean_costs, np.array(is_capped)])[0])


def _count_pseudo_rows(class_costs: FloatArray) -> FloatArray:
    """Return the pseudo-rows `[true, action]`: half get the action of least cost, and half the others."""
    counts = np.full(class_costs.shape, PSEUDO_COUNT / max(class_costs.shape[1] - 1, 1))
    counts[np.arange(len(counts)), class_costs.argmin(axis=1)] = PSEUDO_COUNT
    return counts


def _compute_paired_savings(baseline_costs: _RowValues, costs: _RowValues) -> _RowValues:
    """Return the differences. A pseudo-row's error is the model's or the baseline's, equally often."""
    class_costs, counts = costs.pseudo_rows
    regrets = class_costs - class_costs.min(axis=1, keepdims=True)
    pseudo_rows = PseudoRows(np.hstack([regrets, -regrets]), np.hstack([counts, counts]) / 2)
    return _RowValues(baseline_costs.values - costs.values, pseudo_rows)


def _assess_segments(
    segmentation: Segmentation, sample: Sample, costs: _RowValues, savings: _RowValues
) -> list[Segment]:
    segments = []
    indices_by_code = split_indices(segmentation.codes[sample.rows], len(segmentation.labels))
    for label, indices in zip(segmentation.labels, indices_by_code, strict=True):
        if len(indices):
            subset = sample.select(indices)
            cost = subset.estimate_mean(*costs)
            saving = subset.estimate_mean(*savings)
            segments.append(Segment(label, len(indices), cost, cost.value + saving.value, saving))
    return segments
