"""Figures 1 and 2 of the MORD paper, drawn from fitted models.

    python examples/mord_figures.py [OUTPUT_DIRECTORY]

The paper does not give its synthetic data, so Figure 2 uses ten simulated levels along an arc.
"""

import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.figure import Figure

from minrisk import MORD, PiecewiseMORD, plot


def plot_equivalent_forms() -> Figure:
    """Plot one classifier as thresholds on x, and as the argmax over y of x * y + b[y]."""
    rng = np.random.default_rng(0)
    y = np.repeat([1, 2, 3], 60)
    X = (2.0 * y - 4 + rng.normal(scale=0.7, size=len(y)))[:, None]
    model = MORD().fit(X, y)
    # Dividing by the weight makes each slope its label. A constant shift of all scores has no effect.
    weight = model.coef_[0, 0]
    thresholds = model.thresholds_ / weight
    intercepts = (model.intercept_ - model.intercept_[1]) / weight
    x = np.linspace(-3, 3, 601)
    scores = x[:, None] * model.classes_ + intercepts
    predictions = model.predict(x[:, None])

    figure, (score_ax, prediction_ax) = plt.subplots(
        2, sharex=True, height_ratios=[3, 1], layout="constrained"
    )
    for level, level_scores in zip(model.classes_, scores.T, strict=True):
        color = f"C{level - 1}"
        is_predicted = predictions == level
        score_ax.plot(x, level_scores, color=color, linewidth=1, label=f"$x \\cdot {level} + b_{level}$")
        score_ax.plot(x[is_predicted], level_scores[is_predicted], color=color, linewidth=4)
        prediction_ax.plot(x[is_predicted], predictions[is_predicted], color=color, linewidth=4)
    for ax in (score_ax, prediction_ax):
        for threshold in thresholds:
            ax.axvline(threshold, color="grey", linestyle=":")
    score_ax.legend()
    score_ax.set(title="The highest line, and the thresholds, give the same prediction", ylabel="$f(x, y)$")
    tick_labels = [f"$\\theta_{index}$ = {value:.2f}" for index, value in enumerate(thresholds, start=1)]
    prediction_ax.set_xticks(thresholds, tick_labels)
    prediction_ax.set(xlabel="$x$", ylabel="$h(x)$", yticks=[1, 2, 3], ylim=(0.5, 3.5), xlim=(-3, 3))
    return figure


def make_arc_dataset(rng: np.random.Generator, rows_per_level: int) -> tuple[np.ndarray, np.ndarray]:
    y = np.repeat(np.arange(1, 11), rows_per_level)
    angle = np.pi * (1.1 - 1.2 * (y - 1) / 9) + rng.normal(scale=0.09, size=len(y))
    radius = rng.normal(1, 0.13, len(y))
    return radius[:, None] * np.column_stack([np.cos(angle), np.sin(angle)]), y


def plot_piecewise_regions() -> Figure:
    """Plot the parallel boundaries of MORD beside those of PiecewiseMORD, which follow the arc."""
    rng = np.random.default_rng(0)
    X, y = make_arc_dataset(rng, 40)
    X_test, y_test = make_arc_dataset(rng, 1000)
    models = {"MORD": MORD(), "PiecewiseMORD, cuts 1, 4, 7, 10": PiecewiseMORD(cuts=[1, 4, 7, 10])}
    figure, axes = plt.subplots(1, 2, figsize=(11, 4.2), sharey=True, layout="constrained")
    for ax, (name, model) in zip(axes, models.items(), strict=True):
        model.fit(X, y)
        plot.DecisionRegionsDisplay.from_estimator(model, X, y, colorbar=ax is axes[1], ax=ax)
        ax.set(title=f"{name}: test MAE {-model.score(X_test, y_test):.2f}", xlabel="", ylabel="")
    return figure


def main(output_directory: Path) -> None:
    for number, plot_figure in enumerate([plot_equivalent_forms, plot_piecewise_regions], start=1):
        figure = plot_figure()
        figure.savefig(output_directory / f"mord-figure-{number}.png", dpi=110)
        plt.close(figure)


if __name__ == "__main__":
    main(Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parents[1] / "docs" / "images")
