"""Draw the plots of docs/plots.md, from simulated loan grades.

python examples/plots.py [OUTPUT_DIRECTORY]
"""

import sys
from collections.abc import Iterator
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from minrisk import MORD, MinimumCost, OrdinalLogistic, PathSearchCV, PiecewiseMORD, costs, plot
from minrisk.plot.display import Display

GRADES = ["poor", "fair", "good", "prime"]
COST = costs.asymmetric(over=3, under=1)


def make_loan_dataset(row_count: int, seed: int) -> tuple[pd.DataFrame, np.ndarray]:
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"income": rng.gamma(9, 6, row_count), "debt": rng.gamma(5, 5, row_count)})
    latent = 3.5 * np.log(X.income / 50) - (X.debt / 30) ** 2 + rng.logistic(scale=0.3, size=row_count)
    return X, np.array(GRADES)[np.digitize(latent, [-1.8, -0.6, 0.6])]


def draw_displays() -> Iterator[tuple[str, Display]]:
    X, y = make_loan_dataset(600, seed=0)
    X_test, y_test = make_loan_dataset(2000, seed=1)

    linear_model = MORD(order=GRADES, cost=COST).fit(X, y)
    yield "confusion", plot.ConfusionCostDisplay.from_estimator(linear_model, X_test, y_test)
    yield "thresholds", plot.ThresholdsDisplay.from_estimator(linear_model, X_test, y_test)

    kernel_model = MORD(order=GRADES, cost=COST, kernel="rbf").fit(X, y)
    yield "regions", plot.DecisionRegionsDisplay.from_estimator(kernel_model, X, y)

    grid = {"alpha": np.logspace(-4, 0, 9), "cuts": [2, 4]}
    search = PathSearchCV(PiecewiseMORD(order=GRADES, cost=COST), grid).fit(X, y)
    yield "tuning", plot.TuningPathDisplay.from_estimator(search)

    precise_model = MORD(order=GRADES, cost=COST, tol=1e-8)
    precise_model.fit(X_test, y_test)  # The first fit spends most of its time loading compiled code.
    yield "gap", plot.GapDisplay.from_estimator(precise_model.fit(X_test, y_test))

    logistic_model = OrdinalLogistic(order=GRADES).fit(X, y)
    yield "calibration", plot.CalibrationDisplay.from_estimator(logistic_model, X_test, y_test)
    display = plot.ErrorLevelsDisplay.from_estimator(logistic_model, X_test, y_test, name="OrdinalLogistic")
    constant = np.full(len(y_test), "good")
    plot.ErrorLevelsDisplay.from_predictions(
        y_test, constant, order=GRADES, name="always good", ax=display.ax_
    )
    yield "errors", display

    ranks = np.arange(len(GRADES))
    referral_cost = pd.DataFrame(COST(ranks[:, None], ranks), GRADES, GRADES).assign(refer=0.4)
    capped_model = MinimumCost(OrdinalLogistic(), referral_cost, order=GRADES, max_rate={"refer": 0.1})
    yield "constraint", plot.ConstraintCostDisplay.from_estimator(capped_model.fit(X, y), X_test, y_test)


def main(output_directory: Path) -> None:
    with plt.rc_context({"figure.figsize": (5.6, 4)}):
        for name, display in draw_displays():
            display.figure_.savefig(output_directory / f"plot-{name}.png", dpi=100)
            plt.close(display.figure_)


if __name__ == "__main__":
    main(Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parents[1] / "docs" / "images")
