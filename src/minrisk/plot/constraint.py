"""The mean cost against the level of a constraint."""

from dataclasses import dataclass
from typing import Self

from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter
from sklearn.base import BaseEstimator

from minrisk.estimators.constraint_curve import compute_constraint_curve, list_constraints
from minrisk.estimators.costed_rows import read_costed_rows
from minrisk.estimators.inspection import unwrap_estimator
from minrisk.plot.display import Display, document_display
from minrisk.plot.labels import LITERAL_TEXT, format_label
from minrisk.runtime.arrays import FloatArray, Label, MatrixLike, VectorLike


@document_display
@dataclass(eq=False, repr=False)
class ConstraintCostDisplay(Display):
    """The mean cost that a model would have at other limits of one `max_rate` or `min_recall`.

    Parameters
    ----------
    constraint : {"max_rate", "min_recall"}
        The model's parameter.
    label : label
        The action or class that it limits.
    fitted_limit : float
        The model's limit, which is marked.
    limits : ndarray of shape (n_limits,)
        The limits, in increasing order.
    costs : ndarray of shape (n_limits,)
        The mean cost at each limit.

    Attributes
    ----------
    line_ : Line2D
        The curve.
    $figure_attributes

    Examples
    --------
    >>> from minrisk import MinimumCost, MultinomialLogistic, plot
    >>> X, y = [[value] for value in range(40)], [0] * 20 + [1] * 20
    >>> model = MinimumCost(MultinomialLogistic(), max_rate={1: 0.25}).fit(X, y)
    >>> display = plot.ConstraintCostDisplay.from_estimator(model, X, y)
    >>> bool(display.costs[0] > display.costs[-1])
    True
    """

    constraint: str
    label: Label
    fitted_limit: float
    limits: FloatArray
    costs: FloatArray

    @classmethod
    @document_display
    def from_estimator(
        cls,
        estimator: BaseEstimator,
        X: MatrixLike,
        y: VectorLike,
        *,
        index: int = 0,
        sample_weight: VectorLike | None = None,
        sample_cost: MatrixLike | None = None,
        ax: Axes | None = None,
    ) -> Self:
        """Refit a model's multipliers at other limits, and plot the mean cost of the given rows at each.

        The other constraints keep their limits, and a limit that cannot be met is omitted.

        Parameters
        ----------
        $estimator
        $X
        $y
        index : int, default=0
            The row of the model's `constraints_` whose limit varies.
        $sample_weight
        $sample_cost
        $ax

        $returns
        """
        model, features = unwrap_estimator(estimator, X)
        constraints = list_constraints(model)
        if not constraints:
            raise ValueError(f"This {type(model).__name__} has no max_rate or min_recall.")
        if index not in range(len(constraints)):
            raise ValueError(
                f"index must be a row of constraints_, from 0 to {len(constraints) - 1}, not {index!r}."
            )
        evaluation_set = read_costed_rows(model, y, sample_weight, X=features, sample_cost=sample_cost)
        return cls(*compute_constraint_curve(model, features, evaluation_set, index)).plot(ax)

    @document_display
    def plot(self, ax: Axes | None = None) -> Self:
        """Draw the stored values.

        Parameters
        ----------
        $ax

        $returns
        """
        ax = self._prepare_axes(ax)
        (self.line_,) = ax.plot(self.limits, self.costs, marker="o", markersize=4)
        ax.axvline(self.fitted_limit, color="grey", linestyle=":")
        quantity = "Maximum rate" if self.constraint == "max_rate" else "Minimum recall"
        ax.set_xlabel(f"{quantity} of {format_label(self.label)}", **LITERAL_TEXT)
        ax.set_ylabel("Mean cost")
        ax.xaxis.set_major_formatter(PercentFormatter(1))
        ax.grid(alpha=0.3)
        return self
