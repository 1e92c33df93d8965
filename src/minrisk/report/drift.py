"""`measure_drift`: how new rows differ from a model's training rows, without their labels."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from minrisk.estimators.base import CostClassifier
from minrisk.estimators.inspection import unwrap_estimator
from minrisk.estimators.profiling import count_actions
from minrisk.estimators.steps import list_steps
from minrisk.preprocessing.table_encoder import TableEncoder
from minrisk.report.profiled_columns import ProfiledColumns, read_encoder_columns, read_profiled_columns
from minrisk.report.shift_tests import Shift, compare_counts
from minrisk.runtime.arrays import Array, MatrixLike
from minrisk.targets.training_profile import PredictionProfile

# The probability of any false alarm is at most the sum of these.
COLUMN_SIGNIFICANCE = 0.04
PREDICTION_SIGNIFICANCE = 0.01


class MissingProfileError(ValueError):
    """The model stores nothing to compare new rows with."""

    def __str__(self) -> str:
        return (
            "The model has no profile that new rows can be compared with. It is from an earlier release, "
            "was fitted on Dask or on very many columns, or has a step from another package. "
            "Pass rows to compare with as reference=."
        )


@dataclass(frozen=True, eq=False)
class DriftReport:
    """The differences between new rows and the training rows.

    Parameters
    ----------
    row_count : int
        The number of new rows.
    columns : DataFrame
        A row for each column, by name, with the most significant first. `event` is the condition whose
        proportion changed most significantly, such as "above 120" or "missing". `training_rate` and `rate`
        are its proportions, and `shift` is their difference. `p_value` is corrected for the number of
        columns, and `has_drifted` is whether the shift exceeds chance.
    predictions : DataFrame
        A row for each action, with the same columns except `event`. `training_rate` is NaN if it is unknown.
    priors : DataFrame or None
        The `training` and the `estimated` proportion of each class. The estimate assumes that only these
        proportions have changed. It is None for a model without probabilities or training priors.
    notes : list of str
        Sentences on what could not be tested.

    Examples
    --------
    >>> from minrisk import OrdinalLogistic
    >>> from minrisk.report import measure_drift
    >>> X = [[value] for value in range(90)]
    >>> report = measure_drift(OrdinalLogistic().fit(X, sorted([0, 1, 2] * 30)), X[60:])
    >>> report.has_drifted, report.predictions["rate"].tolist()
    (True, [0.0, 0.0, 1.0])
    """

    row_count: int
    columns: pd.DataFrame
    predictions: pd.DataFrame
    priors: pd.DataFrame | None
    notes: list[str]

    @property
    def has_drifted(self) -> bool:
        """Whether any column or prediction rate has moved by more than chance."""
        return bool(self.columns["has_drifted"].any() or self.predictions["has_drifted"].any())


def measure_drift(model: BaseEstimator, X: MatrixLike, *, reference: MatrixLike | None = None) -> DriftReport:
    """Report the columns and prediction rates that have moved since training, and estimate the class priors.

    On independent rows from the training distribution, the whole report raises a false alarm with a
    probability of at most 5%.

    Parameters
    ----------
    model : estimator
        A fitted classifier of this package, or a pipeline or search that ends in one.
    X : data frame or array-like of shape (n_samples, n_features)
        The new rows, as `predict` takes them.
    reference : data frame or array-like, default=None
        Rows to compare with, in place of the profile that `fit` stored. They should be new to the model.

    Returns
    -------
    DriftReport
        The shift of each column and prediction rate, and whether it exceeds chance.

    Examples
    --------
    >>> import pandas as pd
    >>> from minrisk import OrdinalLogistic
    >>> from minrisk.report import measure_drift
    >>> table = pd.DataFrame({"dose": range(100), "age": [30, 50, 70, 40] * 25})
    >>> model = OrdinalLogistic().fit(table, table["dose"] // 34)
    >>> report = measure_drift(model, table.assign(dose=1000 * table["dose"]))
    >>> report.columns["has_drifted"].to_dict()
    {'dose': True, 'age': False}
    """
    classifier, features = unwrap_estimator(model, X)
    assert features is not None
    predictions = classifier.predict(features)
    if not len(predictions):
        raise ValueError("X has no rows.")
    columns: ProfiledColumns | None
    if reference is None:
        columns = read_profiled_columns(model, X)
        profile = vars(classifier).get("prediction_profile_")
        # Without the columns, the prediction rates serve only if they hold for new rows.
        if columns is None and not (profile and profile.is_representative and len(list_steps(model)) == 1):
            raise MissingProfileError
    else:
        columns = read_encoder_columns(TableEncoder().fit(reference), X)
        profile = PredictionProfile(count_actions(classifier, model.predict(reference)), True)
    notes = []
    if columns is None:
        notes.append("The model has no profile of its columns, so they were not tested.")
    if profile is None:
        notes.append("The model has no training prediction rates under its current costs and priors.")
    column_table = _compare_columns(columns)
    action_counts = count_actions(classifier, predictions)
    prediction_table = _compare_predictions(classifier.actions_, profile, action_counts)
    if profile is not None and not profile.is_representative and not column_table["has_drifted"].any():
        prediction_table["has_drifted"] = False
        notes.append(
            "The model may treat new rows differently from its training rows, so a prediction rate counts as "
            "drift only together with a column."
        )
    priors = _estimate_priors(classifier, features)
    return DriftReport(len(predictions), column_table, prediction_table, priors, notes)


def _compare_columns(columns: ProfiledColumns | None) -> pd.DataFrame:
    names = [] if columns is None else columns.names
    shifts = [] if columns is None else list(map(columns.compare_column, range(len(names))))
    table = pd.DataFrame(shifts, pd.Index(names, name="column"), Shift._fields)
    table = table.sort_values("p_value", kind="stable")
    # Holm's step-down correction.
    p_values = np.maximum.accumulate(table.pop("p_value").to_numpy(float) * np.arange(len(table), 0, -1))
    return _append_results(table, p_values, COLUMN_SIGNIFICANCE)


def _compare_predictions(actions: Array, profile: PredictionProfile | None, counts: Array) -> pd.DataFrame:
    table = pd.DataFrame(
        {"training_rate": np.nan, "rate": counts / counts.sum()}, pd.Index(actions, name="action")
    )
    p_values = np.full(len(actions), np.nan)
    if profile is not None:
        training_counts = profile.action_counts
        table["training_rate"] = training_counts / training_counts.sum()
        for index in range(len(actions)):
            shift = compare_counts(
                [""], training_counts[[index]], int(training_counts.sum()), counts[[index]], int(counts.sum())
            )
            p_values[index] = len(actions) * shift.p_value
    return _append_results(table, p_values, PREDICTION_SIGNIFICANCE)


def _append_results(table: pd.DataFrame, p_values: Array, significance: float) -> pd.DataFrame:
    shifts = table["rate"] - table["training_rate"]
    return table.assign(shift=shifts, p_value=np.minimum(p_values, 1), has_drifted=p_values < significance)


def _estimate_priors(classifier: CostClassifier, X: MatrixLike) -> pd.DataFrame | None:
    if not classifier.is_probabilistic or classifier.policy.training_priors is None:
        return None
    estimated = list(classifier.estimate_priors(X).values())
    table = pd.DataFrame(
        {"training": classifier.class_shares_, "estimated": estimated},
        pd.Index(classifier.classes_, name="class"),
    )
    return table.iloc[classifier.class_ranks_.argsort()]
