"""The confusion matrix, weighted by cost."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from matplotlib.axes import Axes
from sklearn.base import BaseEstimator

from minrisk.estimators.costed_rows import read_costed_rows
from minrisk.plot.display import Display, document_display
from minrisk.plot.labels import set_level_ticks
from minrisk.runtime.arrays import CostLike, FloatArray, Label, LabelOrder, MatrixLike, Priors, VectorLike
from minrisk.targets.evaluation import EvaluationSet
from minrisk.targets.predictions import read_predictions

MAX_ANNOTATED_LEVELS = 10


@document_display
@dataclass(eq=False, repr=False)
class ConfusionCostDisplay(Display):
    """The contribution of each pair of a true level and a prediction to the mean cost.

    Parameters
    ----------
    joint_distribution : ndarray of shape (n_levels, n_actions)
        The proportion of rows in each cell `[true, predicted]`.
    cost : ndarray of shape (n_levels, n_actions)
        The mean cost of the rows in each cell.
    $labels
    actions : list of labels, default=None
        The labels of the columns. None uses `labels`.

    Attributes
    ----------
    image_ : AxesImage
        The contributions, whose sum is the mean cost.
    $figure_attributes

    Examples
    --------
    >>> from minrisk import plot
    >>> display = plot.ConfusionCostDisplay.from_predictions([1, 2, 3, 3], [1, 2, 3, 1], cost="squared")
    >>> display.ax_.get_title()
    'Mean cost 1'
    """

    joint_distribution: FloatArray
    cost: FloatArray
    labels: Sequence[Label]
    actions: Sequence[Label] | None = None

    @classmethod
    @document_display
    def from_estimator(
        cls,
        estimator: BaseEstimator,
        X: MatrixLike,
        y: VectorLike,
        *,
        sample_weight: VectorLike | None = None,
        sample_cost: MatrixLike | None = None,
        ax: Axes | None = None,
    ) -> Self:
        """Plot a model's confusion matrix, under its order, cost and priors.

        Parameters
        ----------
        $estimator
        $X
        $y
        $sample_weight
        $sample_cost
        $ax

        $returns
        """
        evaluation_set = read_costed_rows(estimator, y, sample_weight, X=X, sample_cost=sample_cost)
        return cls._from_evaluation_set(evaluation_set, estimator.predict(X)).plot(ax)

    @classmethod
    @document_display
    def from_predictions(
        cls,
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
        ax: Axes | None = None,
    ) -> Self:
        """Plot the confusion matrix of given predictions. The cells sum to `metrics.mean_cost`.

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
        $ax

        $returns
        """
        evaluation_set = read_predictions(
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
        return cls._from_evaluation_set(evaluation_set, y_pred).plot(ax)

    @document_display
    def plot(self, ax: Axes | None = None) -> Self:
        """Draw the stored values.

        Parameters
        ----------
        $ax

        $returns
        """
        ax = self._prepare_axes(ax)
        contributions = self.joint_distribution * self.cost
        color_limit = float(np.abs(contributions).max()) or 1.0
        if contributions.min() < 0:
            self.image_ = ax.imshow(contributions, cmap="PuOr_r", vmin=-color_limit, vmax=color_limit)
        else:
            self.image_ = ax.imshow(contributions, cmap="Oranges", vmin=0, vmax=color_limit)
        self.figure_.colorbar(self.image_, ax=ax, label="Added to the mean cost")
        if max(self.cost.shape) <= MAX_ANNOTATED_LEVELS:
            self._annotate_cells(contributions, color_limit)
        set_level_ticks(ax.xaxis, self.labels if self.actions is None else self.actions)
        set_level_ticks(ax.yaxis, self.labels)
        ax.set(xlabel="Predicted", ylabel="True", title=f"Mean cost {contributions.sum():.4g}")
        return self

    @classmethod
    def _from_evaluation_set(cls, evaluation_set: EvaluationSet, predicted: VectorLike) -> Self:
        joint_distribution = evaluation_set.table(predicted)
        cost = evaluation_set.cost
        if evaluation_set.row_costs is not None:  # The rows of a cell need not be typical of their class.
            weighted_costs = evaluation_set.weights * evaluation_set.get_costs(
                evaluation_set.ranks_of(predicted)
            )
            contributions = evaluation_set._replace(weights=weighted_costs).table(predicted)
            np.divide(contributions, joint_distribution, out=cost, where=joint_distribution > 0)
        labels = evaluation_set.levels.order.tolist()
        return cls(joint_distribution, cost, labels, evaluation_set.cost_table.actions.tolist())

    def _annotate_cells(self, contributions: FloatArray, color_limit: float) -> None:
        font_size = min(10, 60 / max(self.cost.shape))
        for row, column in np.argwhere(self.joint_distribution):
            contribution = contributions[row, column]
            text = f"{self.joint_distribution[row, column]:.1%}"
            if contribution:
                text += f"\n{contribution:+,.0f}" if abs(contribution) >= 10 else f"\n{contribution:+.2g}"
            color = "white" if abs(contribution) > 0.6 * color_limit else "black"
            self.ax_.text(column, row, text, ha="center", va="center", color=color, fontsize=font_size)
