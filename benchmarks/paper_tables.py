"""Tables 1 and 2 of the MORD paper (Antoniuk, Franc and Hlavac), by its protocol, beside its figures.

python -m benchmarks.paper_tables --data DIR [--splits 20] [--kernel-splits 5] [DATASET ...]
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import KFold

from benchmarks.datasets import PAPER_DATASETS, TrainTestSplit, load_paper_split
from minrisk import MORD, SVOR, CrammerSinger, PathSearchCV, PiecewiseMORD, RoundedRegression
from minrisk.runtime.arrays import Array, IndexArray

PROTOCOL = {
    "order": list(range(1, 11)),
    "cost": "absolute",
    "penalize_intercept": True,
    "tol": 1e-2,
    "standardize": False,
}
ALPHA_GRID = {"alpha": [1, 0.1, 0.01, 0.001, 0]}
TABLE_1_MODELS = {
    "MORD": MORD(alpha=0, rescale="margin", **PROTOCOL),
    "SVOR-IMC": SVOR(alpha=0, **PROTOCOL),
    "SVOR-EXC": SVOR("explicit", alpha=0, **PROTOCOL),
}
TABLE_2_SEARCHES = {
    "LinCls": (CrammerSinger(rescale="margin", **PROTOCOL), ALPHA_GRID),
    "LinReg": (RoundedRegression(rescale="margin", **PROTOCOL), ALPHA_GRID),
    "PW-MORD": (PiecewiseMORD(rescale="margin", **PROTOCOL), ALPHA_GRID | {"cuts": [2, 3, 4]}),
    "SVOR-IMC": (SVOR(**PROTOCOL), ALPHA_GRID),
    "SVOR-EXC": (SVOR("explicit", **PROTOCOL), ALPHA_GRID),
}
KERNEL_MODEL = SVOR(kernel="rbf", order=PROTOCOL["order"], tol=1e-2)
# Data sets with more training rows than this use --kernel-splits splits for KERNEL_MODEL.
MAX_SMALL_DATASET_ROWS = 500
# An MAE is marked if it exceeds the published one by more than this and by more than its standard deviation.
MAE_TOLERANCE = 0.03

# For each method in turn: the MAE, its standard deviation, and the zero-one error.
PUBLISHED_TABLE_1 = {
    "pyrimidines": [0.433, 0.093, 0.343, 0.482, 0.104, 0.391, 0.491, 0.125, 0.329],
    "machinecpu": [0.914, 0.052, 0.602, 0.920, 0.046, 0.611, 0.972, 0.068, 0.594],
    "boston": [0.812, 0.043, 0.558, 0.823, 0.047, 0.573, 0.869, 0.050, 0.551],
    "abalone": [1.412, 0.038, 0.734, 1.422, 0.041, 0.748, 1.632, 0.063, 0.715],
    "bank": [1.421, 0.021, 0.700, 1.429, 0.021, 0.716, 1.913, 0.051, 0.690],
    "computer": [0.632, 0.010, 0.477, 0.632, 0.010, 0.480, 0.653, 0.012, 0.477],
    "california": [1.178, 0.013, 0.692, 1.182, 0.014, 0.697, 1.233, 0.014, 0.681],
}
PUBLISHED_TABLE_2 = {
    "pyrimidines": [1.59, 0.25, 0.76, 1.37, 0.27, 0.76, 1.50, 0.38, 0.74, 1.52, 0.29, 0.79, 1.63, 0.28, 0.80],
    "machinecpu": [1.00, 0.15, 0.65, 1.03, 0.10, 0.70, 0.95, 0.12, 0.62, 0.95, 0.11, 0.63, 1.01, 0.13, 0.65],
    "boston": [0.94, 0.07, 0.62, 0.95, 0.06, 0.64, 0.86, 0.05, 0.58, 0.91, 0.06, 0.61, 0.97, 0.08, 0.62],
    "abalone": [1.42, 0.02, 0.73, 1.51, 0.01, 0.79, 1.41, 0.02, 0.73, 1.47, 0.01, 0.76, 1.68, 0.04, 0.73],
    "bank": [1.45, 0.01, 0.70, 1.51, 0.01, 0.77, 1.45, 0.01, 0.70, 1.45, 0.01, 0.72, 1.94, 0.05, 0.69],
    "computer": [0.62, 0.01, 0.47, 0.72, 0.01, 0.56, 0.61, 0.01, 0.47, 0.63, 0.01, 0.48, 0.65, 0.01, 0.48],
    "california": [1.12, 0.00, 0.67, 1.21, 0.01, 0.71, 1.14, 0.00, 0.68, 1.18, 0.01, 0.70, 1.23, 0.01, 0.68],
}


def compute_errors(model: BaseEstimator, X: Array, y: IndexArray) -> tuple[float, float]:
    """Return the mean absolute error and the zero-one error."""
    distances = np.abs(model.predict(X) - y)
    return distances.mean(), (distances > 0).mean()


def compute_training_errors(model: BaseEstimator, splits: list[TrainTestSplit]) -> Array:
    """Return both training errors, averaged over `splits`."""
    errors = [compute_errors(model.fit(X, y), X, y) for X, y, _, _ in splits]
    return np.mean(errors, axis=0)


def compute_test_errors(model: BaseEstimator, grid: dict | None, splits: list[TrainTestSplit]) -> Array:
    """Return both test errors of `model` tuned on `grid`, averaged over `splits`."""
    search = PathSearchCV(model, grid, cv=KFold(5, shuffle=True, random_state=0))
    errors = [compute_errors(search.fit(X, y), X_test, y_test) for X, y, X_test, y_test in splits]
    return np.mean(errors, axis=0)


def print_rows(name: str, errors: list[Array], published: list[float]) -> None:
    """Print each method's errors, with the published ones in brackets where they exist."""
    mae_cells = [f"{mae:.3f}" for mae, _ in errors]
    zero_one_cells = [f"{zero_one_error:.3f}" for _, zero_one_error in errors]
    for index, (mae, deviation, zero_one_error) in enumerate(np.reshape(published, (-1, 3))):
        mae_cells[index] += f" ({mae:g})"
        zero_one_cells[index] += f" ({zero_one_error:g})"
        if errors[index][0] > mae + max(deviation, MAE_TOLERANCE):
            mae_cells[index] += " *"
    print(f"| {name} | MAE | {' | '.join(mae_cells)} |")
    print(f"|  | 0/1 | {' | '.join(zero_one_cells)} |", flush=True)


def print_header(title: str, methods: list[str]) -> None:
    print(f"\n{title}\n\n| data set | | {' | '.join(methods)} |\n|---|---|{'---|' * len(methods)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("datasets", nargs="*", default=PAPER_DATASETS, metavar="DATASET")
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--splits", type=int, default=20)
    parser.add_argument(
        "--kernel-splits", type=int, default=5, help="on over 500 training rows; 0 omits the kernel column"
    )
    options = parser.parse_args()
    warnings.simplefilter("always", ConvergenceWarning)
    splits_by_dataset = {
        name: [load_paper_split(options.data, name, index) for index in range(options.splits)]
        for name in options.datasets
    }
    print_header("Table 1: training error at alpha = 0", list(TABLE_1_MODELS))
    for name, splits in splits_by_dataset.items():
        errors = [compute_training_errors(model, splits) for model in TABLE_1_MODELS.values()]
        print_rows(name, errors, PUBLISHED_TABLE_1[name])
    kernel_columns = ["kernel SVOR"] if options.kernel_splits else []
    print_header("Table 2: test error", [*TABLE_2_SEARCHES, *kernel_columns])
    for name, splits in splits_by_dataset.items():
        errors = [compute_test_errors(model, grid, splits) for model, grid in TABLE_2_SEARCHES.values()]
        if kernel_columns:
            is_small = len(splits[0].y_train) <= MAX_SMALL_DATASET_ROWS
            kernel_splits = splits if is_small else splits[: options.kernel_splits]
            errors.append(compute_test_errors(KERNEL_MODEL, None, kernel_splits))
        print_rows(name, errors, PUBLISHED_TABLE_2[name])


if __name__ == "__main__":
    main()
