"""The decision regions of a model with two features."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import narwhals as nw
import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import ListedColormap, Normalize
from sklearn.base import BaseEstimator
from sklearn.utils import check_array

from minrisk.estimators.inspection import read_evaluation_set, unwrap_estimator
from minrisk.plot.display import Display, document_display, sample_scatter_rows
from minrisk.plot.labels import LITERAL_TEXT, format_label, set_level_ticks
from minrisk.runtime.arrays import Array, FloatArray, IndexArray, Label, MatrixLike, VectorLike
from minrisk.targets.labels import read_labels

MAX_OUTLINED_LEVELS = 20

type Extent = tuple[float, float, float, float]


@document_display
@dataclass(eq=False, repr=False)
class DecisionRegionsDisplay(Display):
    """The prediction of a model with two features at each point of a grid.

    Parameters
    ----------
    regions : ndarray of shape (n_grid_rows, n_grid_columns)
        The index in `labels` of each prediction. Row 0 is at the bottom.
    extent : tuple of (left, right, bottom, top)
        The limits of the grid.
    labels : list of labels
        The levels, lowest first, followed by any other actions.
    ordered : bool, default=True
        Whether the colors are sequential, as opposed to qualitative.
    feature_names : sequence of two str, default=("", "")
        The labels of the axes.
    points : ndarray of shape (n_samples, 2), default=None
        The rows to draw over the regions.
    ranks : ndarray of shape (n_samples,), default=None
        The index in `labels` of each row's true label. Without it, no rows are drawn.

    Attributes
    ----------
    image_ : AxesImage
        The regions.
    scatter_ : PathCollection
        At most 5,000 of the rows, if `ranks` is given.
    $figure_attributes

    Examples
    --------
    >>> from minrisk import MORD, plot
    >>> X, y = [[0, 1], [1, 0], [4, 5], [5, 4], [8, 9], [9, 8]], [1, 1, 2, 2, 3, 3]
    >>> display = plot.DecisionRegionsDisplay.from_estimator(MORD().fit(X, y), X, y, grid_resolution=3)
    >>> display.regions.diagonal().tolist()
    [0, 1, 2]
    """

    regions: IndexArray
    extent: Extent
    labels: Sequence[Label]
    ordered: bool = True
    feature_names: Sequence[str] = ("", "")
    points: FloatArray | None = None
    ranks: IndexArray | None = None

    @classmethod
    @document_display
    def from_estimator(
        cls,
        estimator: BaseEstimator,
        X: MatrixLike,
        y: VectorLike | None = None,
        *,
        grid_resolution: int = 400,
        colorbar: bool = True,
        ax: Axes | None = None,
    ) -> Self:
        """Plot a model's predictions on a grid that covers the rows of `X`.

        Parameters
        ----------
        $estimator
        X : {array-like, DataFrame} of shape (n_samples, 2)
            The rows that set the limits of the grid.
        y : array-like of shape (n_samples,), default=None
            The true labels. If given, the rows are drawn in their colors.
        grid_resolution : int, default=400
            The number of grid points along each axis.
        colorbar : bool, default=True
            Whether to draw a key to the levels' colors.
        $ax

        $returns
        """
        model = unwrap_estimator(estimator)[0]
        points = check_array(X, dtype=np.float64, ensure_all_finite="allow-nan", input_name="X")
        if points.shape[1] != 2:
            raise ValueError(f"Decision regions need a model of two columns, but X has {points.shape[1]}.")
        levels = model.levels
        true_ranks = None
        if y is not None:
            evaluation_set = read_evaluation_set(estimator, y, X=X)
            levels = evaluation_set.levels
            true_ranks = evaluation_set.ranks
            if len(true_ranks) != len(points):
                raise ValueError(f"X has {len(points)} rows, but y has {len(true_ranks)} labels.")

        grid, extent = _build_grid(points, grid_resolution)
        frame = nw.from_native(X, eager_only=True, pass_through=True)
        if isinstance(frame, nw.DataFrame):
            feature_names = frame.columns
            columns = dict(zip(feature_names, grid.T, strict=True))
            predictions = estimator.predict(nw.from_dict(columns, backend=frame.implementation).to_native())
        else:
            feature_names = ["Column 1", "Column 2"]
            predictions = estimator.predict(grid)
        labels = list(dict.fromkeys([*levels.order.tolist(), *model.actions_.tolist()]))
        predicted = read_labels(predictions, allow_mixed=True)
        label_indices = np.array([labels.index(label) for label in predicted.distinct.tolist()])
        regions = label_indices[predicted.index].reshape(grid_resolution, -1)
        display = cls(
            regions,
            extent,
            labels,
            model.has_ordered_levels and len(labels) == len(levels),
            feature_names,
            points,
            true_ranks,
        )
        return display.plot(ax, colorbar=colorbar)

    @document_display
    def plot(self, ax: Axes | None = None, *, colorbar: bool = True) -> Self:
        """Draw the stored values.

        Parameters
        ----------
        $ax
        colorbar : bool, default=True
            Whether to draw a key to the levels' colors.

        $returns
        """
        ax = self._prepare_axes(ax)
        level_count = len(self.labels)
        colors = _choose_level_colors(level_count, self.ordered)
        pixels = colors[self.regions]
        if (
            level_count <= MAX_OUTLINED_LEVELS
        ):  # Adjacent levels have similar colors, so boundaries are black.
            pixels[:-1][np.diff(self.regions, axis=0) != 0, :3] = 0
            pixels[:, :-1][np.diff(self.regions, axis=1) != 0, :3] = 0
        self.image_ = ax.imshow(pixels, origin="lower", extent=self.extent, aspect="auto", alpha=0.45)
        if self.points is not None and self.ranks is not None:
            rows = sample_scatter_rows(len(self.points))
            x, y = self.points[rows].T
            self.scatter_ = ax.scatter(
                x, y, s=14, c=colors[self.ranks[rows]], edgecolors="black", linewidths=0.4
            )
        if colorbar:
            mappable = ScalarMappable(Normalize(-0.5, level_count - 0.5), ListedColormap(colors))
            set_level_ticks(self.figure_.colorbar(mappable, ax=ax).ax.yaxis, self.labels)
        ax.set_xlabel(format_label(self.feature_names[0]), **LITERAL_TEXT)
        ax.set_ylabel(format_label(self.feature_names[1]), **LITERAL_TEXT)
        return self


def _build_grid(points: FloatArray, resolution: int) -> tuple[FloatArray, Extent]:
    """Return the pixel centers, of shape (resolution**2, 2), and the extent of a grid around `points`."""
    lower = np.nanmin(points, axis=0)
    upper = np.nanmax(points, axis=0)
    margin = np.where(upper > lower, 0.05 * (upper - lower), 0.5)
    left, bottom = lower - margin
    right, top = upper + margin
    centers = np.linspace((left, bottom), (right, top), 2 * resolution + 1)[1::2]
    return np.stack(np.meshgrid(*centers.T), axis=-1).reshape(-1, 2), (left, right, bottom, top)


def _choose_level_colors(level_count: int, is_ordered: bool) -> Array:
    """Return an RGBA color for each level."""
    if is_ordered:
        return colormaps["viridis"](np.linspace(0, 1, level_count))
    if level_count > 20:
        return colormaps["turbo"](np.linspace(0, 1, level_count))
    return colormaps["tab10" if level_count <= 10 else "tab20"](np.arange(level_count))
