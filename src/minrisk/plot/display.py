"""The base class of the displays, and the documentation that they share."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure

from minrisk.metrics import PARAMETER_DOCS
from minrisk.runtime.arrays import IndexArray
from minrisk.runtime.docstrings import substitute_docstring

MAX_SCATTER_POINTS = 5000

document_display = substitute_docstring(
    **PARAMETER_DOCS,
    estimator="""
estimator : estimator
    A fitted minrisk model, or a pipeline or refitted search that ends in one.
""",
    X="""
X : {array-like, sparse matrix, DataFrame} of shape (n_samples, n_features)
    The rows to predict.
""",
    y="""
y : array-like of shape (n_samples,)
    The true labels.
""",
    labels="""
labels : list of labels
    The levels, lowest first.
""",
    name="""
name : str, default=None
    The curve's entry in the legend, to tell apart several displays on one `ax`.
""",
    ax="""
ax : Axes, default=None
    The Matplotlib axes on which to draw. None creates a figure.
""",
    figure_attributes="""
ax_ : Axes
    The axes of the plot.
figure_ : Figure
    The figure that contains `ax_`.
""",
    returns="""
Returns
-------
Display
    The drawn display.
""",
)


class Display:
    """The values of a plot, and the axes on which they were last drawn."""

    ax_: Axes
    figure_: Figure | SubFigure

    def _prepare_axes(self, ax: Axes | None) -> Axes:
        if ax is None:
            import matplotlib.pyplot as plt  # An application that supplies its own axes never loads pyplot.

            _, ax = plt.subplots(layout="constrained")
        self.ax_ = ax
        self.figure_ = ax.figure
        return ax


def sample_scatter_rows(row_count: int) -> IndexArray:
    """Return at most `MAX_SCATTER_POINTS` row indices, shuffled so that no level is drawn over the others."""
    return np.random.default_rng(0).choice(row_count, min(row_count, MAX_SCATTER_POINTS), replace=False)
