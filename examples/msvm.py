"""The multicategory SVM on satellite and tumour data, as in Wahba's talk.

    python examples/msvm.py DATA_DIRECTORY [OUTPUT_DIRECTORY]

DATA_DIRECTORY holds msvm/landsat.csv and msvm/khan_srbct.csv.gz, each with the columns `label` and `split`.
Prints the test errors of models tuned on the training rows, and plots the effect of costs on the boundaries.
"""

import sys
from pathlib import Path
from typing import NamedTuple

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from minrisk import MSVM, PathSearchCV, plot

# The center pixel's green and near infra-red bands.
BAND_NAMES = {"p5_b1": "green", "p5_b4": "near infra-red"}
HIGH_COST_CLASS = "damp grey soil"
HIGH_COST = 4


class Split(NamedTuple):
    X_train: pd.DataFrame
    y_train: pd.Series
    X_test: pd.DataFrame
    y_test: pd.Series


def load_split(path: Path) -> Split:
    table = pd.read_csv(path)
    is_train = table.pop("split") == "train"
    y = table.pop("label")
    return Split(table[is_train], y[is_train], table[~is_train], y[~is_train])


def print_tuned_errors(name: str, split: Split) -> None:
    search = PathSearchCV(MSVM()).fit(split.X_train, split.y_train)
    is_error = search.predict(split.X_test) != split.y_test
    print(
        f"{name}: {is_error.sum()} of {len(is_error)} wrong ({is_error.mean():.2%}), "
        f"with {search.best_params_}"
    )


def plot_boundaries(split: Split, output_directory: Path) -> None:
    X_train = split.X_train[list(BAND_NAMES)].rename(columns=BAND_NAMES)
    X_test = split.X_test[list(BAND_NAMES)].rename(columns=BAND_NAMES)
    classes = sorted(split.y_train.unique())
    equal_cost = pd.DataFrame(1 - np.eye(len(classes)), classes, classes)
    unequal_cost = equal_cost.copy()
    unequal_cost.loc[HIGH_COST_CLASS] *= HIGH_COST
    costs_by_title = {
        "Equal costs": equal_cost,
        f"Missing {HIGH_COST_CLASS} costs {HIGH_COST} times more": unequal_cost,
    }
    is_high_cost = split.y_test == HIGH_COST_CLASS
    figure, axes = plt.subplots(1, 2, figsize=(11, 4.6), layout="constrained", sharey=True)
    for ax, (title, cost) in zip(axes, costs_by_title.items(), strict=True):
        model = MSVM(cost=cost, gamma=2).fit(X_train, split.y_train)
        plot.DecisionRegionsDisplay.from_estimator(model, X_test, split.y_test, ax=ax, colorbar=ax is axes[1])
        ax.set_title(title)
        is_error = model.predict(X_test) != split.y_test
        mean_cost = (is_error * np.where(is_high_cost, HIGH_COST, 1)).mean()
        print(
            f"{title}: misses {is_error[is_high_cost].mean():.1%} of {HIGH_COST_CLASS} and "
            f"{is_error[~is_high_cost].mean():.1%} of the rest; "
            f"mean cost under the unequal costs {mean_cost:.3f}"
        )
    figure.savefig(output_directory / "msvm-costs.png", dpi=110)
    plt.close(figure)


def main(
    data_directory: Path, output_directory: Path = Path(__file__).parents[1] / "docs" / "images"
) -> None:
    landsat = load_split(data_directory / "msvm" / "landsat.csv")
    plot_boundaries(landsat, output_directory)
    print_tuned_errors("Khan", load_split(data_directory / "msvm" / "khan_srbct.csv.gz"))
    print_tuned_errors("Landsat", landsat)


if __name__ == "__main__":
    if len(sys.argv) not in (2, 3):
        sys.exit(__doc__)
    main(*map(Path, sys.argv[1:]))
