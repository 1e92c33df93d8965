"""Classification metrics that remain correct when a level is absent from the labels."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from minrisk.runtime.arrays import CostLike, LabelOrder, MatrixLike, Priors, VectorLike
from minrisk.runtime.docstrings import substitute_docstring
from minrisk.targets.confusion import compute_confusion, compute_joint_distribution
from minrisk.targets.cost_matrix import build_cost_matrix
from minrisk.targets.predictions import read_predictions

if TYPE_CHECKING:
    import pandas as pd

__all__ = [
    "accuracy_within",
    "confusion_table",
    "macro_mean_absolute_error",
    "mean_absolute_error",
    "mean_cost",
    "quadratic_kappa",
    "scorer",
]

# Allows for rounding in a distance: 0.4 - 0.3 exceeds 0.1.
DISTANCE_RELATIVE_TOLERANCE = 1e-9

# The numpydoc entries that the metrics and the displays share.
PARAMETER_DOCS = {
    "y_true": """
y_true : array-like of shape (n_samples,)
    The true labels.
""",
    "y_pred": """
y_pred : array-like of shape (n_samples,)
    The predicted labels.
""",
    "cost": """
cost : {"absolute", "squared", "zero_one"}, callable, array-like or DataFrame, default="absolute"
    The cost of each prediction, `cost[true, predicted]`, in any form that the models accept.
""",
    "cost_rows": """
X : DataFrame, default=None
    The rows, if `cost` is an expression in their columns.
""",
    "sample_cost": """
sample_cost : array-like or DataFrame of shape (n_samples, n_actions), default=None
    Each row's cost of each action, in place of `cost`. A model that was fitted with it requires it.
""",
    "sample_weight": """
sample_weight : array-like of shape (n_samples,), default=None
    Non-negative row weights. None gives all rows the same weight.
""",
    "order": """
order : list of labels, default=None
    All the levels, lowest first. Numbers and ordered categoricals need none.
""",
    "positions": """
positions : {"auto", "value", "rank"}, default="auto"
    The scale on which distances are measured. "auto" uses the values of numeric labels, and otherwise ranks.
""",
    "priors": """
priors : dict of {label: float}, default=None
    The class proportions in deployment. The rows are reweighted to them, after they are renormalized over
    the levels that occur in `y_true`.
""",
}
_document_parameters = substitute_docstring(**PARAMETER_DOCS)


@_document_parameters
def mean_cost(
    y_true: VectorLike,
    y_pred: VectorLike,
    cost: CostLike = "absolute",
    *,
    X: MatrixLike | None = None,
    sample_cost: MatrixLike | None = None,
    sample_weight: VectorLike | None = None,
    order: LabelOrder | None = None,
    positions: str = "auto",
    priors: Priors | None = None,
) -> float:
    """Return the mean cost of the predictions.

    Parameters
    ----------
    $y_true
    $y_pred
    $cost
    $cost_rows
    $sample_cost
    $sample_weight
    $order
    $positions
    $priors

    Returns
    -------
    float
        The weighted mean of `cost[true, predicted]`.

    Examples
    --------
    >>> from minrisk import metrics
    >>> metrics.mean_cost(["low", "high"], ["low", "low"], [[0, 1], [5, 0]], order=["low", "high"])
    2.5
    """
    rows = read_predictions(
        y_true,
        y_pred,
        cost,
        X=X,
        sample_cost=sample_cost,
        sample_weight=sample_weight,
        order=order,
        positions=positions,
        priors=priors,
    )
    return float(rows.weights @ rows.get_costs(rows.cost_table.encode_actions(y_pred, "y_pred")))


@_document_parameters
def mean_absolute_error(
    y_true: VectorLike,
    y_pred: VectorLike,
    *,
    sample_weight: VectorLike | None = None,
    order: LabelOrder | None = None,
    positions: str = "auto",
    priors: Priors | None = None,
) -> float:
    """Return the mean distance between the true and the predicted level.

    Parameters
    ----------
    $y_true
    $y_pred
    $sample_weight
    $order
    $positions
    $priors

    Returns
    -------
    float
        The weighted mean distance, in the units of `positions`.

    Examples
    --------
    >>> from minrisk import metrics
    >>> metrics.mean_absolute_error(["low", "low"], ["low", "high"], order=["low", "mid", "high"])
    1.0
    """
    return mean_cost(
        y_true,
        y_pred,
        "absolute",
        sample_weight=sample_weight,
        order=order,
        positions=positions,
        priors=priors,
    )


@_document_parameters
def macro_mean_absolute_error(
    y_true: VectorLike,
    y_pred: VectorLike,
    *,
    sample_weight: VectorLike | None = None,
    order: LabelOrder | None = None,
    positions: str = "auto",
    priors: Priors | None = None,
) -> float:
    """Return the mean absolute error of each true level, averaged over the levels that occur.

    Parameters
    ----------
    $y_true
    $y_pred
    $sample_weight
    $order
    $positions
    $priors

    Returns
    -------
    float
        The unweighted mean over levels, in the units of `positions`.

    Examples
    --------
    >>> from minrisk import metrics
    >>> metrics.macro_mean_absolute_error([0, 0, 4], [4, 0, 0])
    3.0
    """
    levels, joint_distribution = compute_joint_distribution(
        y_true, y_pred, sample_weight, order=order, positions=positions, priors=priors
    )
    level_weights = joint_distribution.sum(axis=1)
    level_errors = (joint_distribution * build_cost_matrix("absolute", levels)).sum(axis=1)
    is_present = level_weights > 0
    return float(np.mean(level_errors[is_present] / level_weights[is_present]))


@_document_parameters
def accuracy_within(
    y_true: VectorLike,
    y_pred: VectorLike,
    n: float = 1,
    *,
    sample_weight: VectorLike | None = None,
    order: LabelOrder | None = None,
    positions: str = "auto",
    priors: Priors | None = None,
) -> float:
    """Return the proportion of predictions that are within a given distance of the true level.

    Parameters
    ----------
    $y_true
    $y_pred
    n : float, default=1
        The largest distance that counts as correct, in the units of `positions`.
    $sample_weight
    $order
    $positions
    $priors

    Returns
    -------
    float
        The weighted proportion, from 0 to 1.

    Examples
    --------
    >>> from minrisk import metrics
    >>> metrics.accuracy_within([1, 2, 3, 4], [1, 3, 2, 1], n=1)
    0.75
    """
    if not n >= 0:
        raise ValueError(f"n must not be negative, but is {n}.")
    levels, joint_distribution = compute_joint_distribution(
        y_true, y_pred, sample_weight, order=order, positions=positions, priors=priors
    )
    is_within = build_cost_matrix("absolute", levels) <= n * (1 + DISTANCE_RELATIVE_TOLERANCE)
    return float(joint_distribution[is_within].sum())


@_document_parameters
def quadratic_kappa(
    y_true: VectorLike,
    y_pred: VectorLike,
    *,
    sample_weight: VectorLike | None = None,
    order: LabelOrder | None = None,
    positions: str = "auto",
    priors: Priors | None = None,
) -> float:
    """Return Cohen's kappa with squared distances as the weights of disagreement.

    Parameters
    ----------
    $y_true
    $y_pred
    $sample_weight
    $order
    $positions
    $priors

    Returns
    -------
    float
        1 for perfect agreement, and 0 for the agreement of independent predictions.

    Examples
    --------
    >>> from minrisk import metrics
    >>> round(metrics.quadratic_kappa([1, 2, 3, 4], [1, 2, 3, 3]), 3)
    0.875
    """
    levels, joint_distribution = compute_joint_distribution(
        y_true, y_pred, sample_weight, order=order, positions=positions, priors=priors
    )
    squared_distances = build_cost_matrix("squared", levels)
    observed_disagreement = np.vdot(joint_distribution, squared_distances)
    chance_disagreement = joint_distribution.sum(axis=1) @ squared_distances @ joint_distribution.sum(axis=0)
    return float(1 - observed_disagreement / chance_disagreement) if chance_disagreement > 0 else 1.0


@_document_parameters
def confusion_table(
    y_true: VectorLike,
    y_pred: VectorLike,
    *,
    sample_weight: VectorLike | None = None,
    order: LabelOrder | None = None,
    positions: str = "auto",
    priors: Priors | None = None,
) -> pd.DataFrame:
    """Return the confusion matrix as a labeled table.

    Parameters
    ----------
    $y_true
    $y_pred
    $sample_weight
    $order
    $positions
    $priors

    Returns
    -------
    DataFrame of shape (n_levels, n_levels)
        The count or weight of each true level (rows) and predicted level (columns), lowest first.

    Examples
    --------
    >>> from minrisk import metrics
    >>> table = metrics.confusion_table(["low", "high"], ["high", "high"], order=["low", "high"])
    >>> int(table.loc["low", "high"])
    1
    """
    import pandas as pd

    levels, confusion = compute_confusion(
        y_true, y_pred, sample_weight, order=order, positions=positions, priors=priors
    )
    return pd.DataFrame(
        confusion, index=pd.Index(levels.order, name="true"), columns=pd.Index(levels.order, name="predicted")
    )


def scorer(metric: Callable[..., float], **options: object) -> Callable[..., float]:
    """Return a metric of this module as a scikit-learn scorer, negated if lower values are better.

    Parameters
    ----------
    metric : callable
        The metric, such as `mean_cost`.
    **options : dict
        Keyword arguments of `metric`.

    Returns
    -------
    callable
        A function of `(estimator, X, y)`, to pass as `scoring`.

    Examples
    --------
    >>> from minrisk import MORD, metrics
    >>> model = MORD().fit([[0], [1], [4], [5], [8], [9]], [1, 1, 2, 2, 3, 3])
    >>> scoring = metrics.scorer(metrics.mean_cost, cost="squared")
    >>> scoring(model, [[0], [9]], [1, 1])
    -2.0
    """
    from sklearn.metrics import make_scorer

    return make_scorer(metric, greater_is_better=metric in (accuracy_within, quadratic_kappa), **options)
