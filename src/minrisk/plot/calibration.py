"""Calibration curves: observed frequency against predicted probability."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from matplotlib.axes import Axes
from sklearn.base import BaseEstimator
from sklearn.utils import check_array

from minrisk.estimators.inspection import read_evaluation_set
from minrisk.plot.display import Display, document_display
from minrisk.plot.labels import draw_legend, format_label, set_legend_name
from minrisk.predictors.external import has_probabilities
from minrisk.runtime.arrays import Array, FloatArray, IndexArray, LabelOrder, MatrixLike, Priors, VectorLike
from minrisk.runtime.messages import format_values
from minrisk.targets.labels import read_labels
from minrisk.targets.levels import Levels, find_levels
from minrisk.targets.weights import compute_evaluation_weights

MAX_CURVES = 6


class CalibrationCurve(NamedTuple):
    """An event's mean predicted probability and observed frequency, in bins of equal weight."""

    predicted: FloatArray
    observed: FloatArray


@document_display
@dataclass(eq=False, repr=False)
class CalibrationDisplay(Display):
    """Calibration curves of up to six events.

    With ordered levels, an event is that the label is above a given level. Otherwise it is one class.

    Parameters
    ----------
    curves : dict of {str: (ndarray, ndarray)}
        For each event's name, the mean predicted probability and the observed frequency in each bin.

    Attributes
    ----------
    lines_ : list of Line2D
        A line for each curve.
    $figure_attributes

    Examples
    --------
    >>> from minrisk import plot
    >>> y_prob = [[0.75, 0.25], [0.75, 0.25], [0.25, 0.75], [0.25, 0.75]]
    >>> display = plot.CalibrationDisplay.from_predictions(["no", "yes", "yes", "yes"], y_prob, n_bins=2)
    >>> display.curves["yes"].observed.tolist()
    [0.5, 1.0]
    """

    curves: dict[str, CalibrationCurve]

    @classmethod
    @document_display
    def from_estimator(
        cls,
        estimator: BaseEstimator,
        X: MatrixLike,
        y: VectorLike,
        *,
        n_bins: int = 10,
        sample_weight: VectorLike | None = None,
        ax: Axes | None = None,
    ) -> Self:
        """Plot the calibration of a model's `predict_proba`, under its order and priors.

        Parameters
        ----------
        $estimator
        $X
        $y
        n_bins : int, default=10
            The number of bins, which have equal weight.
        $sample_weight
        $ax

        $returns
        """
        evaluation_set = read_evaluation_set(estimator, y, sample_weight, X=X)
        if not has_probabilities(estimator):
            raise ValueError(
                f"This {type(estimator).__name__} has no predict_proba. "
                "Use a probabilistic model, such as OrdinalLogistic or MultinomialLogistic."
            )
        levels = evaluation_set.levels
        class_probabilities = estimator.predict_proba(X)
        probabilities = np.zeros((len(class_probabilities), len(levels)))
        probabilities[:, levels.get_ranks(estimator.classes_.tolist(), "classes_")] = class_probabilities
        curves = _compute_curves(
            levels,
            evaluation_set.ordered,
            evaluation_set.ranks,
            evaluation_set.weights,
            probabilities,
            n_bins,
        )
        return cls(curves).plot(ax)

    @classmethod
    @document_display
    def from_predictions(
        cls,
        y_true: VectorLike,
        y_prob: MatrixLike,
        *,
        order: LabelOrder | None = None,
        priors: Priors | None = None,
        n_bins: int = 10,
        sample_weight: VectorLike | None = None,
        ax: Axes | None = None,
    ) -> Self:
        """Plot the calibration of predicted probabilities.

        Parameters
        ----------
        $y_true
        y_prob : array-like of shape (n_samples, n_levels)
            The probabilities. The columns follow the sorted levels, as those of `predict_proba` do.
        order : list of labels, default=None
            All the levels, lowest first. Without it, the labels are unordered unless their dtype is ordered.
        $priors
        n_bins : int, default=10
            The number of bins, which have equal weight.
        $sample_weight
        $ax

        $returns
        """
        labels = read_labels(y_true, "y_true")
        class_probabilities = check_array(y_prob, input_name="y_prob")
        levels = find_levels([labels], order)
        if class_probabilities.shape[1] != len(levels):
            raise ValueError(
                f"y_prob has {class_probabilities.shape[1]} columns, but the levels are "
                f"{format_values(levels.order)}. "
                "If a level has no rows in y_true, list all the levels in order=."
            )
        ranks = levels.encode(labels, "y_true")
        weights = compute_evaluation_weights(levels, ranks, sample_weight, priors)
        probabilities = class_probabilities[:, levels.class_ranks.argsort()]
        return cls(_compute_curves(levels, levels.declared, ranks, weights, probabilities, n_bins)).plot(ax)

    @document_display
    def plot(self, ax: Axes | None = None) -> Self:
        """Draw the stored values.

        Parameters
        ----------
        $ax

        $returns
        """
        ax = self._prepare_axes(ax)
        ax.plot([0, 1], [0, 1], color="grey", linestyle=":")
        self.lines_ = []
        for name, (predicted, observed) in self.curves.items():
            (line,) = ax.plot(predicted, observed, marker="o", markersize=4)
            set_legend_name(line, name)
            self.lines_.append(line)
        ax.set(xlabel="Predicted probability", ylabel="Observed frequency", aspect="equal")
        draw_legend(ax)
        return self


def _compute_curves(
    levels: Levels,
    is_ordered: bool,
    true_ranks: IndexArray,
    weights: FloatArray,
    probabilities: FloatArray,
    n_bins: int,
) -> dict[str, CalibrationCurve]:
    """Return the curve of each selected event. The columns of `probabilities` are in rank order."""
    if len(probabilities) != len(true_ranks):
        raise ValueError(
            f"There are {len(true_ranks)} true labels and {len(probabilities)} rows of probabilities."
        )
    if n_bins < 1:
        raise ValueError(f"n_bins must be at least 1, not {n_bins!r}.")
    names = [format_label(label) for label in levels.order.tolist()]
    level_weights = np.bincount(true_ranks, weights, len(levels))
    if is_ordered and len(levels) > 2:
        return {
            f"above {names[rank]}": _compute_curve(
                probabilities[:, rank + 1 :].sum(axis=1), true_ranks > rank, weights, n_bins
            )
            for rank in _select_cut_ranks(level_weights)
        }
    return {
        names[rank]: _compute_curve(probabilities[:, rank], true_ranks == rank, weights, n_bins)
        for rank in _select_class_ranks(level_weights)
    }


def _select_cut_ranks(level_weights: FloatArray) -> list[int]:
    """Return every rank but the highest, or at most `MAX_CURVES` at evenly spaced quantiles."""
    cut_count = len(level_weights) - 1
    if cut_count <= MAX_CURVES:
        return list(range(cut_count))
    quantiles = np.linspace(0, 1, MAX_CURVES + 2)[1:-1]
    return np.unique(np.searchsorted(level_weights.cumsum(), quantiles).clip(max=cut_count - 1)).tolist()


def _select_class_ranks(level_weights: FloatArray) -> list[int]:
    """Return the second of two classes, or the `MAX_CURVES` most frequent classes."""
    if len(level_weights) == 2:
        return [1]
    return sorted(np.argsort(-level_weights, kind="stable")[:MAX_CURVES].tolist())


def _compute_curve(
    probabilities: FloatArray, outcomes: Array, weights: FloatArray, n_bins: int
) -> CalibrationCurve:
    quantiles = np.linspace(0, 1, n_bins + 1)[1:-1]
    edges = np.quantile(probabilities, quantiles, weights=weights, method="inverted_cdf")
    bins = np.searchsorted(edges, probabilities)
    bin_weights = np.bincount(bins, weights)
    is_occupied = bin_weights > 0
    return CalibrationCurve(
        predicted=np.bincount(bins, weights * probabilities)[is_occupied] / bin_weights[is_occupied],
        observed=np.bincount(bins, weights * outcomes)[is_occupied] / bin_weights[is_occupied],
    )
