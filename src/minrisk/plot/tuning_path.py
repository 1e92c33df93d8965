"""The cross-validated score of a search along one parameter."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Self, cast

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from minrisk.plot.display import Display, document_display
from minrisk.plot.labels import LITERAL_TEXT, draw_legend, format_label, set_legend_name, set_level_ticks
from minrisk.runtime.arrays import FloatArray

MAX_PATHS = 10
# The x axis is logarithmic if its largest value is at least this multiple of its smallest.
MIN_LOG_SCALE_RATIO = 30

type Candidate = Mapping[str, object]


@document_display
@dataclass(eq=False, repr=False)
class TuningPathDisplay(Display):
    """A search's score along one parameter, with a line for each of the ten best settings of the others.

    A band is one standard error over the folds, and a star marks the best candidate.

    Parameters
    ----------
    cv_results : dict
        The results of a search, in the format of `GridSearchCV.cv_results_`.
    param : str, default=None
        The parameter on the x axis. None is alpha, or else the parameter with the most values.
    metric : str, default="score"
        The name of the metric in `cv_results`.
    negate : bool, default=False
        Whether to negate the scores, which shows them as costs.

    Attributes
    ----------
    lines_ : list of Line2D
        A line for each setting of the other parameters, best first.
    $figure_attributes

    Examples
    --------
    >>> from minrisk import MORD, PathSearchCV, plot
    >>> X, y = [[0], [1], [4], [5], [8], [9]], [1, 1, 2, 2, 3, 3]
    >>> search = PathSearchCV(MORD(), {"alpha": [0.01, 1]}, cv=2).fit(X, y)
    >>> plot.TuningPathDisplay.from_estimator(search).ax_.get_xlabel()
    'alpha'
    """

    cv_results: Mapping[str, object]
    param: str | None = None
    metric: str = "score"
    negate: bool = False

    @classmethod
    @document_display
    def from_estimator(
        cls,
        search: BaseEstimator,
        param: str | None = None,
        *,
        metric: str | None = None,
        ax: Axes | None = None,
    ) -> Self:
        """Plot the results of a fitted search. A model's default score is shown as a cost.

        Parameters
        ----------
        search : estimator
            A fitted `PathSearchCV`, or a scikit-learn search such as `GridSearchCV`.
        param : str, default=None
            The parameter on the x axis. None is alpha, or else the parameter with the most values.
        metric : str, default=None
            The metric of a search that has several. None is the one that it refitted by.
        $ax

        $returns
        """
        check_is_fitted(search)
        if not hasattr(search, "cv_results_"):  # scikit-learn's searches have no public base class.
            raise ValueError(f"This {type(search).__name__} has no cv_results_. Pass a fitted PathSearchCV.")
        if metric is None:
            metric = search.refit if search.multimetric_ and isinstance(search.refit, str) else "score"
        mean_scores = search.cv_results_.get(f"mean_test_{metric}", [0])
        negate = search.scoring is None and bool(np.nanmax(mean_scores) <= 0)
        return cls(search.cv_results_, param, metric, negate).plot(ax)

    @document_display
    def plot(self, ax: Axes | None = None) -> Self:
        """Draw the stored values.

        Parameters
        ----------
        $ax

        $returns
        """
        scores, standard_errors = self._read_scores()
        candidates = cast(list[Candidate], self.cv_results["params"])
        parameter = _select_parameter(candidates, self.param)
        coordinates, categories = _compute_coordinates(candidates, parameter)
        paths = _group_candidates(candidates, parameter, scores)
        heights = -scores if self.negate else scores

        ax = self._prepare_axes(ax)
        self.lines_: list[Line2D] = []
        for name, indices in list(paths.items())[:MAX_PATHS]:
            path = sorted(indices, key=lambda index: coordinates[index])
            (line,) = ax.plot(coordinates[path], heights[path], marker=".")
            lower = heights[path] - standard_errors[path]
            upper = heights[path] + standard_errors[path]
            ax.fill_between(coordinates[path], lower, upper, color=line.get_color(), alpha=0.12, linewidth=0)
            set_legend_name(line, name or None)
            self.lines_.append(line)
        best_index = next(iter(paths.values()))[0]
        ax.plot(coordinates[best_index], heights[best_index], marker="*", markersize=13, color="black")
        if categories:
            set_level_ticks(ax.xaxis, categories)
        elif 0 < MIN_LOG_SCALE_RATIO * np.nanmin(coordinates) <= np.nanmax(coordinates):
            ax.set_xscale("log")
        score_name = "cost" if self.negate else format_label(self.metric)
        ax.set_xlabel(format_label(parameter), **LITERAL_TEXT)
        ax.set_ylabel(f"Cross-validated {score_name}", **LITERAL_TEXT)
        draw_legend(ax)
        return self

    def _read_scores(self) -> tuple[FloatArray, FloatArray]:
        """Return each candidate's mean score, and its standard error over the folds."""
        results = self.cv_results
        suffix = f"test_{self.metric}"
        if f"mean_{suffix}" not in results:
            metrics = [key.removeprefix("mean_test_") for key in results if key.startswith("mean_test_")]
            raise ValueError(f"metric must be one of {metrics}, not {self.metric!r}.")
        fold_count = sum(f"split{fold}_{suffix}" in results for fold in range(len(results)))
        standard_errors = np.asarray(results[f"std_{suffix}"]) / np.sqrt(max(fold_count - 1, 1))
        return np.asarray(results[f"mean_{suffix}"]), standard_errors


def _select_parameter(candidates: list[Candidate], requested_name: str | None) -> str:
    """Return the full name of the parameter to plot. `requested_name` may omit a pipeline's prefix."""
    distinct_values: defaultdict[str, set[str]] = defaultdict(set)
    for candidate in candidates:
        for name, value in candidate.items():
            distinct_values[name].add(str(value))
    preferred_name = requested_name or "alpha"
    matches = [name for name in distinct_values if preferred_name in (name, _strip_prefix(name))]
    if not matches and (requested_name or not distinct_values):
        raise ValueError(f"The search varied {list(distinct_values)}, not {preferred_name!r}.")
    return max(matches or distinct_values, key=lambda name: len(distinct_values[name]))


def _compute_coordinates(candidates: list[Candidate], parameter: str) -> tuple[FloatArray, list[str]]:
    """Return each candidate's x coordinate (NaN without `parameter`), and any non-numeric values."""
    values = {
        index: candidate[parameter] for index, candidate in enumerate(candidates) if parameter in candidate
    }
    coordinates = np.full(len(candidates), np.nan)
    if all(isinstance(value, Real) for value in values.values()):
        coordinates[list(values)] = np.array(list(values.values()), dtype=np.float64)
        return coordinates, []
    categories = list(dict.fromkeys(map(str, values.values())))
    coordinates[list(values)] = [categories.index(str(value)) for value in values.values()]
    return coordinates, categories


def _group_candidates(
    candidates: list[Candidate], parameter: str, scores: FloatArray
) -> dict[str, list[int]]:
    """Return the candidates' indices by the setting of the other parameters, best first."""
    paths: defaultdict[str, list[int]] = defaultdict(list)
    for index in np.argsort(-scores, kind="stable").tolist():  # NaN sorts last.
        candidate = candidates[index]
        if parameter in candidate:
            settings = [
                _format_setting(name, value) for name, value in candidate.items() if name != parameter
            ]
            paths[", ".join(settings)].append(index)
    return paths


def _format_setting(name: str, value: object) -> str:
    text = f"{value:.4g}" if isinstance(value, float) else format_label(value)
    return f"{_strip_prefix(name)}={text}"


def _strip_prefix(name: str) -> str:
    return name.rpartition("__")[2]
