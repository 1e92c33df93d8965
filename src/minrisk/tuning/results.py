"""The results of a grid search, in the layout of `GridSearchCV.cv_results_`."""

from collections import Counter
from collections.abc import Sequence
from numbers import Real

import numpy as np
from scipy.stats import rankdata
from sklearn.exceptions import ConvergenceWarning, FitFailedWarning

from minrisk.estimators.fitting import CONVERGENCE_ADVICE
from minrisk.learners.search_space import Hyperparameters
from minrisk.runtime.arrays import Array, FloatArray
from minrisk.runtime.messages import warn_user
from minrisk.tuning.grid_evaluation import FoldResult

# A row for each candidate, with an entry for each fold.
type ResultTable = Sequence[Sequence[FoldResult]]


def build_result_columns(
    candidates: Sequence[Hyperparameters], results: ResultTable, error_score: float | str
) -> dict[str, Array]:
    """Return the entries of `cv_results_`, except for "params"."""
    successful = next((result for row in results for result in row if not result.error), None)
    if successful is None:
        raise ValueError(f"Every fit failed, the first with {results[0][0].error}")
    columns = _summarize_folds("fit_time", np.array([[each.fit_time for each in row] for row in results]))
    columns |= _summarize_folds(
        "score_time", np.array([[each.score_time for each in row] for row in results])
    )
    for name in dict.fromkeys(name for candidate in candidates for name in candidate):
        columns[f"param_{name}"] = _build_parameter_column([candidate.get(name) for candidate in candidates])
    for part, metrics in successful.scores.items():
        for metric in metrics:
            name = f"{part}_{metric}"
            rows = [
                [error_score if each.error else each.scores[part][metric] for each in row] for row in results
            ]
            scores = np.array(rows, dtype=np.float64)
            columns |= {f"split{fold}_{name}": column.copy() for fold, column in enumerate(scores.T)}
            columns |= _summarize_folds(name, scores)
            if part == "test":
                losses = np.nan_to_num(-scores.mean(axis=1), nan=np.inf, posinf=np.inf)
                columns[f"rank_{name}"] = rankdata(losses, method="min").astype(np.int32)
    return columns


def warn_about_failed_fits(results: ResultTable) -> None:
    """Issue one warning for the fits that raised, and one for each status other than "optimal"."""
    fits = [result for row in results for result in row]
    if errors := [fit.error for fit in fits if fit.error]:
        warn_user(f"{len(errors)} of {len(fits)} fits failed, the first with {errors[0]}", FitFailedWarning)
    for status, count in Counter(fit.status for fit in fits if fit.status != "optimal").items():
        summary = f"{count} of {len(fits)} fits stopped with status '{status}'."
        warn_user(f"{summary} {CONVERGENCE_ADVICE[status]}", ConvergenceWarning)


def _summarize_folds(name: str, values: FloatArray) -> dict[str, Array]:
    with np.errstate(invalid="ignore"):
        return {f"mean_{name}": values.mean(axis=1), f"std_{name}": values.std(axis=1)}


def _build_parameter_column(values: list[object]) -> Array:
    if all(isinstance(value, Real) for value in values):
        return np.array(values)
    return np.fromiter(values, dtype=object, count=len(values))
