"""The scores of a model with one weight vector, and the thresholds between its levels."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from minrisk.estimators.convex import ConvexClassifier
from minrisk.estimators.inspection import get_solved_model, read_evaluation_set
from minrisk.linalg.validation import validate_finite
from minrisk.plot.display import Display, document_display, sample_scatter_rows
from minrisk.plot.labels import set_level_ticks
from minrisk.runtime.arrays import FloatArray, IndexArray, Label, LabelOrder, MatrixLike, VectorLike
from minrisk.targets.labels import read_labels
from minrisk.targets.levels import find_levels


@document_display
@dataclass(eq=False, repr=False)
class ThresholdsDisplay(Display):
    """Each row's true level against its score `w.x`, with each level's interval of scores shaded.

    Parameters
    ----------
    scores : ndarray of shape (n_samples,)
        The score of each row.
    ranks : ndarray of shape (n_samples,)
        The index in `labels` of each row's true label.
    thresholds : ndarray of shape (n_levels - 1,)
        The non-decreasing thresholds between adjacent levels.
    $labels

    Attributes
    ----------
    scatter_ : PathCollection
        At most 5,000 of the rows.
    lines_ : LineCollection
        The thresholds that are in view.
    $figure_attributes

    Examples
    --------
    >>> from minrisk import MORD, plot
    >>> X, y = [[0], [1], [4], [5], [8], [9]], [1, 1, 2, 2, 3, 3]
    >>> display = plot.ThresholdsDisplay.from_estimator(MORD().fit(X, y), X, y)
    >>> display.thresholds.searchsorted(display.scores).tolist()
    [0, 0, 1, 1, 2, 2]
    """

    scores: FloatArray
    ranks: IndexArray
    thresholds: FloatArray
    labels: Sequence[Label]

    @classmethod
    @document_display
    def from_estimator(
        cls, estimator: BaseEstimator, X: MatrixLike, y: VectorLike, *, ax: Axes | None = None
    ) -> Self:
        """Plot the scores of a model that has `thresholds_`.

        Parameters
        ----------
        $estimator
        $X
        $y
        $ax

        $returns
        """
        evaluation_set = read_evaluation_set(estimator, y, X=X)
        levels = evaluation_set.levels
        model, features = get_solved_model(estimator, X)
        if not isinstance(model, ConvexClassifier) or "thresholds_" not in vars(model):
            raise ValueError(
                f"This {type(model).__name__} has no thresholds. MORD, SVOR, RoundedRegression and "
                "OrdinalLogistic have them."
            )
        # A level that is absent from the model gets an empty interval.
        model_ranks = levels.get_ranks(model.order_.tolist(), "order_")
        padded_thresholds = np.concatenate([[-np.inf], model.thresholds_, [np.inf]])
        thresholds = padded_thresholds[np.searchsorted(model_ranks, range(1, len(levels)))]
        matrix, feature_names = model.validate_features(features)
        validate_finite(matrix, feature_names)
        scores = model.predictor.predict_raw(matrix)[:, 0]
        return cls(scores, evaluation_set.ranks, thresholds, levels.order.tolist()).plot(ax)

    @classmethod
    @document_display
    def from_predictions(
        cls,
        y_true: VectorLike,
        scores: ArrayLike,
        thresholds: ArrayLike,
        *,
        order: LabelOrder | None = None,
        ax: Axes | None = None,
    ) -> Self:
        """Plot given scores and thresholds.

        Parameters
        ----------
        $y_true
        scores : array-like of shape (n_samples,)
            The score of each row.
        thresholds : array-like of shape (n_levels - 1,)
            The non-decreasing thresholds between adjacent levels.
        $order
        $ax

        $returns
        """
        labels = read_labels(y_true, "y_true")
        levels = find_levels([labels], order)
        levels.require_order("Thresholds need")
        display = cls(
            np.asarray(scores, dtype=float),
            levels.encode(labels, "y_true"),
            np.asarray(thresholds, dtype=float),
            levels.order.tolist(),
        )
        return display.plot(ax)

    @document_display
    def plot(self, ax: Axes | None = None) -> Self:
        """Draw the stored values.

        Parameters
        ----------
        $ax

        $returns
        """
        level_count = len(self.labels)
        if self.scores.shape != self.ranks.shape or self.thresholds.shape != (level_count - 1,):
            raise ValueError(
                f"scores and thresholds must have shapes {self.ranks.shape} and {(level_count - 1,)}, "
                f"but have {self.scores.shape} and {self.thresholds.shape}."
            )
        ax = self._prepare_axes(ax)
        rows = sample_scatter_rows(len(self.scores))
        jitter = np.random.default_rng(0).uniform(-0.3, 0.3, len(rows))
        self.scatter_ = ax.scatter(self.scores[rows], self.ranks[rows] + jitter, s=8, alpha=0.5, linewidths=0)
        # The thresholds of an absent level can be infinite, so only the scores set the limits.
        left, right = ax.get_xlim()
        edges = np.concatenate([[left], self.thresholds.clip(left, right), [right]])
        ax.barh(range(level_count), np.diff(edges), 1, edges[:-1], color="tab:green", alpha=0.2, zorder=0)
        visible_thresholds = self.thresholds[(left < self.thresholds) & (self.thresholds < right)]
        line_width = min(1, 10 / level_count)
        self.lines_ = ax.vlines(
            visible_thresholds, -0.5, level_count - 0.5, color="grey", linewidth=line_width
        )
        set_level_ticks(ax.yaxis, self.labels)
        ax.set(xlabel="Score", ylabel="True level", xlim=(left, right), ylim=(-0.5, level_count - 0.5))
        return self
