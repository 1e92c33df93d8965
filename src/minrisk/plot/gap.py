"""The convergence of a fit."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from matplotlib.axes import Axes
from sklearn.base import BaseEstimator

from minrisk.estimators.convex import ConvexClassifier
from minrisk.estimators.inspection import get_solved_model
from minrisk.plot.display import Display, document_display
from minrisk.plot.labels import draw_legend, set_legend_name
from minrisk.runtime.arrays import FloatArray

# A gap of zero cannot be drawn on a logarithmic axis.
MIN_PLOTTED_GAP = 1e-16


@document_display
@dataclass(eq=False, repr=False)
class GapDisplay(Display):
    """The relative duality gap of a fit against time.

    Parameters
    ----------
    seconds : ndarray of shape (n_points,)
        The time since the solver started.
    gaps : ndarray of shape (n_points,)
        The relative gap at each time.
    tol : float, default=None
        The stopping tolerance, drawn as a dotted line.
    $name

    Attributes
    ----------
    line_ : Line2D
        The curve.
    $figure_attributes

    Examples
    --------
    >>> from minrisk import MORD, plot
    >>> X, y = [[0], [1], [4], [5], [8], [9]], [1, 1, 2, 2, 3, 3]
    >>> display = plot.GapDisplay.from_estimator(MORD(tol=1e-4).fit(X, y))
    >>> bool(display.gaps[-1] <= 1e-4)
    True
    """

    seconds: FloatArray
    gaps: FloatArray
    tol: float | None = None
    name: str | None = None

    @classmethod
    @document_display
    def from_estimator(
        cls, estimator: BaseEstimator, *, name: str | None = None, ax: Axes | None = None
    ) -> Self:
        """Plot a model's `result_.history`. The last gap is `result_.gap`, and earlier ones may be estimates.

        Parameters
        ----------
        $estimator
        $name
        $ax

        $returns
        """
        model = get_solved_model(estimator)[0]
        if not isinstance(model, ConvexClassifier) or not model.result_.history:
            raise ValueError(f"This {type(model).__name__} has no result_ with a history of gaps.")
        seconds, gaps = np.array(model.result_.history).T
        return cls(seconds, gaps, float(model.effective_tol), name).plot(ax)

    @document_display
    def plot(self, ax: Axes | None = None) -> Self:
        """Draw the stored values.

        Parameters
        ----------
        $ax

        $returns
        """
        ax = self._prepare_axes(ax)
        (self.line_,) = ax.semilogy(self.seconds, np.maximum(self.gaps, MIN_PLOTTED_GAP), marker=".")
        set_legend_name(self.line_, self.name)
        if self.tol is not None:
            ax.axhline(self.tol, color="grey", linestyle=":")
        ax.set(xlabel="Seconds", ylabel="Relative gap")
        ax.grid(alpha=0.3)
        draw_legend(ax)
        return self
