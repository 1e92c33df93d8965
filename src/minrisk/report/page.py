"""Rendering of the HTML report. All markup and wording are in the templates."""

from functools import cache, partial

import jinja2
import numpy as np
from jinja2.runtime import Context
from sklearn.base import BaseEstimator
from sklearn.utils import get_tags

import minrisk
from minrisk.auto.classifier import AutoClassifier
from minrisk.estimators.constraint_curve import ConstraintCurve, compute_constraint_curve, list_constraints
from minrisk.estimators.inspection import unwrap_estimator
from minrisk.preprocessing.parsed_table import ParsedTable
from minrisk.report.assessment import Assessment, assess, document_evaluation
from minrisk.report.breakdown import compute_cost_breakdown
from minrisk.report.columns import ColumnLike, GroupsLike, get_column_name, resolve_groups
from minrisk.report.formatting import format_cost, format_limit, format_number, format_percent
from minrisk.report.importance import PermutationImportances, compute_permutation_importances, is_table
from minrisk.report.line_chart import ChartAxis
from minrisk.runtime.arrays import MatrixLike, VectorLike
from minrisk.runtime.files import PathLike, atomic_write, validate_output_path
from minrisk.runtime.plain_text import truncate_label

MAX_LABEL_LENGTH = 80
MAX_UNIT_LENGTH = 20


@document_evaluation
def write_report(
    model: BaseEstimator,
    X: MatrixLike | ParsedTable,
    y: VectorLike,
    path: PathLike,
    sample_weight: VectorLike | None = None,
    *,
    sample_cost: MatrixLike | None = None,
    groups: GroupsLike = None,
    baseline: ColumnLike | None = None,
    by: ColumnLike | None = None,
    title: str | None = None,
    unit: str | None = None,
) -> Assessment:
    """Write a self-contained HTML page on the cost of a model's predictions.

    The page compares the model with the best constant prediction and any baseline, checks its constraints,
    attributes the cost to kinds of error, and ranks the columns by permutation importance. It has no scripts
    and loads no other resource.

    Parameters
    ----------
    $model
    X : {array-like, sparse matrix, DataFrame} of shape (n_samples, n_features)
        Rows on which the model was not trained.
    y : array-like of shape (n_samples,)
        The true labels.
    path : str or path-like
        The output file. An existing file is replaced only once the page is complete.
    $sample_weight
    $options
    title : str, default=None
        The heading of the page.
    unit : str, default=None
        The unit of the costs, such as "€" or "minutes".

    Returns
    -------
    Assessment
        The main estimates on the page.

    See Also
    --------
    assess : The same estimates without the page.

    Examples
    --------
    >>> import tempfile
    >>> from minrisk import MORD
    >>> from minrisk.report import write_report
    >>> model = MORD().fit([[0], [1], [4], [5], [8], [9]], [1, 1, 2, 2, 3, 3])
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     assessment = write_report(model, [[0], [4], [5], [9]], [1, 2, 3, 3], f"{directory}/report.html")
    >>> assessment.cost.value
    0.25
    """
    validate_output_path(path)
    assessment = assess(
        model,
        y,
        model.predict(X),
        sample_weight,
        X=X,
        sample_cost=sample_cost,
        groups=groups,
        baseline=baseline,
        by=by,
    )
    evaluation_set = assessment.evaluation_set
    classifier = unwrap_estimator(model)[0]
    all_costs = evaluation_set.cost if evaluation_set.row_costs is None else evaluation_set.row_costs
    page = _load_template().render(
        assessment=assessment,
        breakdown=compute_cost_breakdown(assessment),
        curves=_compute_curves(model, X, assessment),
        importances=_compute_importances(model, X, assessment),
        title=title,
        unit=unit and truncate_label(unit, MAX_UNIT_LENGTH),
        model_name=_format_model_name(classifier),
        target_name=_find_target_name(classifier, y),
        group_name=get_column_name(resolve_groups(classifier, groups)),
        baseline_name=get_column_name(baseline),
        segment_name=get_column_name(by),
        has_negative_costs=all_costs.min() < 0,
        is_weighted=np.ptp(evaluation_set.weights[evaluation_set.weights > 0]) > 0,
        absent_labels=evaluation_set.levels.order[~assessment.joint_distribution.any(axis=1)].tolist(),
        version=minrisk.__version__,
    )
    with atomic_write(path) as stream:
        stream.write(page.encode())
    return assessment


def _compute_curves(
    model: BaseEstimator, X: MatrixLike | ParsedTable, assessment: Assessment
) -> list[ConstraintCurve]:
    indices = range(len(list_constraints(unwrap_estimator(model)[0])))
    if not indices:
        return []
    classifier, features = unwrap_estimator(model, X)
    curves = (
        compute_constraint_curve(classifier, features, assessment.evaluation_set, index) for index in indices
    )
    return [curve for curve in curves if len(curve.limits) > 1]


def _compute_importances(
    model: BaseEstimator, X: MatrixLike | ParsedTable, assessment: Assessment
) -> PermutationImportances | None:
    if isinstance(model, AutoClassifier):  # The columns that it does not read need no test.
        X = model.encoder_.parse(X)
    if not is_table(X) or get_tags(model).input_tags.pairwise:
        return None
    return compute_permutation_importances(model, X, assessment.evaluation_set, assessment.groups)


@jinja2.pass_context
def _format_cost(context: Context, value: float, reference: float | None = None) -> str:
    return format_cost(value, reference, unit=context["unit"])


@cache
def _load_template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("minrisk.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        format_cost=_format_cost,
        format_limit=format_limit,
        format_number=format_number,
        format_percent=format_percent,
        truncate_label=partial(truncate_label, max_length=MAX_LABEL_LENGTH),
    )
    return environment.get_template("report.html.jinja", globals={"build_axis": ChartAxis.from_values})


def _format_model_name(classifier: BaseEstimator) -> str:
    class_name = type(classifier).__name__
    return f"{class_name} ({classifier.family_})" if isinstance(classifier, AutoClassifier) else class_name


def _find_target_name(classifier: BaseEstimator, y: VectorLike) -> object:
    """Return the name of the series `y`, else the one that the model stored, else None."""
    if name := get_column_name(y):
        return name
    return classifier.target_name_ if isinstance(classifier, AutoClassifier) else None
