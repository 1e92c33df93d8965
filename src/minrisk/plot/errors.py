"""The cumulative distribution of the absolute error."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter
from sklearn.base import BaseEstimator

from minrisk.estimators.inspection import read_evaluation_set
from minrisk.plot.display import Display, document_display
from minrisk.plot.labels import draw_legend, set_legend_name
from minrisk.runtime.arrays import FloatArray, LabelOrder, MatrixLike, Priors, VectorLike
from minrisk.runtime.messages import format_values
from minrisk.targets.confusion import compute_joint_distribution
from minrisk.targets.cost_matrix import build_cost_matrix
from minrisk.targets.levels import Levels

MAX_MARKERS = 15


@document_display
@dataclass(eq=False, repr=False)
class ErrorLevelsDisplay(Display):
    """The proportion of predictions within each distance of the true level, as in `metrics.accuracy_within`.

    Parameters
    ----------
    errors : ndarray of shape (n_errors,)
        The distinct absolute errors, in increasing order.
    proportions : ndarray of shape (n_errors,)
        The proportion of rows whose error is at most each of `errors`.
    $name

    Attributes
    ----------
    line_ : Line2D
        The step curve.
    $figure_attributes

    Examples
    --------
    >>> from minrisk import plot
    >>> display = plot.ErrorLevelsDisplay.from_predictions([1, 2, 3, 4], [1, 3, 2, 1])
    >>> display.errors.tolist(), display.proportions.tolist()
    ([0.0, 1.0, 3.0], [0.25, 0.75, 1.0])
    """

    errors: FloatArray
    proportions: FloatArray
    name: str | None = None

    @classmethod
    @document_display
    def from_estimator(
        cls,
        estimator: BaseEstimator,
        X: MatrixLike,
        y: VectorLike,
        *,
        sample_weight: VectorLike | None = None,
        name: str | None = None,
        ax: Axes | None = None,
    ) -> Self:
        """Plot the distribution of a model's errors, under its order and priors.

        A row whose action is not a level is within no distance, so the curve then ends below 1.

        Parameters
        ----------
        $estimator
        $X
        $y
        $sample_weight
        $name
        $ax

        $returns
        """
        evaluation_set = read_evaluation_set(estimator, y, sample_weight, X=X)
        action_ranks = evaluation_set.cost_table.action_ranks
        if action_ranks.max() < 0:
            actions = format_values(evaluation_set.cost_table.actions)
            raise ValueError(f"Errors need predicted levels, but the model's actions are {actions}.")
        is_level = action_ranks[:, None] == np.arange(len(evaluation_set.levels))
        joint_distribution = evaluation_set.table(estimator.predict(X)) @ is_level
        errors, proportions = _compute_error_distribution(evaluation_set.levels, joint_distribution)
        return cls(errors, proportions, name).plot(ax)

    @classmethod
    @document_display
    def from_predictions(
        cls,
        y_true: VectorLike,
        y_pred: VectorLike,
        *,
        sample_weight: VectorLike | None = None,
        order: LabelOrder | None = None,
        positions: str = "auto",
        priors: Priors | None = None,
        name: str | None = None,
        ax: Axes | None = None,
    ) -> Self:
        """Plot the distribution of the errors of given predictions.

        Parameters
        ----------
        $y_true
        $y_pred
        $sample_weight
        $order
        $positions
        $priors
        $name
        $ax

        $returns
        """
        levels, joint_distribution = compute_joint_distribution(
            y_true, y_pred, sample_weight, order=order, positions=positions, priors=priors
        )
        errors, proportions = _compute_error_distribution(levels, joint_distribution)
        return cls(errors, proportions, name).plot(ax)

    @document_display
    def plot(self, ax: Axes | None = None) -> Self:
        """Draw the stored values.

        Parameters
        ----------
        $ax

        $returns
        """
        ax = self._prepare_axes(ax)
        marker = "o" if len(self.errors) <= MAX_MARKERS else ""
        (self.line_,) = ax.plot(self.errors, self.proportions, drawstyle="steps-post", marker=marker)
        set_legend_name(self.line_, self.name)
        ax.set(xlabel="Error of at most", ylabel="Proportion of rows", ylim=(0, 1.03))
        ax.xaxis.set_major_locator(MaxNLocator(integer=bool((self.errors % 1 == 0).all())))
        ax.yaxis.set_major_formatter(PercentFormatter(1))
        ax.grid(alpha=0.3)
        draw_legend(ax)
        return self


def _compute_error_distribution(
    levels: Levels, joint_distribution: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Return 0 and the absolute errors that occur, with their cumulative proportions."""
    distances = build_cost_matrix("absolute", levels)
    cells = (joint_distribution > 0) | (distances == 0)
    errors, error_indices = np.unique(distances[cells], return_inverse=True)
    return errors, np.bincount(error_indices, joint_distribution[cells]).cumsum()
