"""The test cost of the default hinge models, against the best constant and against likelihood models.

    python -m benchmarks.default_cost --data DIR [--seeds 0 1 2] [--models NAME ...] [TABLE ...]

Every table with three or more classes is used. Unordered tables take their classes in the listed order,
and the ordinal models skip them.
"""

import argparse
import json
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, clone
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.preprocessing import OneHotEncoder

from benchmarks.datasets import load_ranked_table, standardize_table
from minrisk import (
    MORD,
    MSVM,
    SVOR,
    BasisClassifier,
    CrammerSinger,
    MultinomialLogistic,
    OrdinalLogistic,
    PiecewiseMORD,
    RoundedRegression,
    bases,
    costs,
)
from minrisk.runtime.arrays import Array, IndexArray, Matrix

COSTS = {
    "absolute": costs.absolute,
    "zero-one": costs.zero_one,
    "squared": costs.squared,
    "3:1": costs.asymmetric(over=1, under=3),
    "1:10": costs.asymmetric(over=10, under=1),
}
TRAIN_PROPORTION = 0.7
MAX_TRAIN_ROWS = 4000
MAX_KERNEL_TRAIN_ROWS = 1000
MAX_TEST_ROWS = 5000


class ModelPair(NamedTuple):
    """A hinge model and the likelihood model with the same basis."""

    hinge: BaseEstimator
    likelihood: BaseEstimator
    requires_order: bool
    max_train_rows: int = MAX_TRAIN_ROWS


MODEL_PAIRS = {
    "MORD": ModelPair(MORD(), OrdinalLogistic(), True),
    "SVOR": ModelPair(SVOR(), OrdinalLogistic(), True),
    "RoundedRegression": ModelPair(RoundedRegression(), OrdinalLogistic(), True),
    "PiecewiseMORD": ModelPair(PiecewiseMORD(), BasisClassifier(bases.piecewise(4), "logistic"), True),
    "CrammerSinger": ModelPair(CrammerSinger(), MultinomialLogistic(), False),
    "MSVM": ModelPair(MSVM(), MultinomialLogistic(kernel="rbf"), False, MAX_KERNEL_TRAIN_ROWS),
}


class Split(NamedTuple):
    table: str
    seed: int
    is_ordered: bool
    class_count: int
    X_train: Matrix
    y_train: IndexArray
    X_test: Matrix
    y_test: IndexArray


def encode_features(name: str, table: pd.DataFrame) -> Matrix:
    """Return a sparse matrix for the text and identifier tables, and a standardised array for the others."""
    if name.endswith("sst5"):
        return TfidfVectorizer().fit_transform(table["text"])
    if name.endswith("insteval"):
        return OneHotEncoder().fit_transform(table)
    return standardize_table(table)


def generate_splits(data_directory: Path, names: list[str], seeds: list[int]) -> Iterator[Split]:
    """Yield a random split for each seed of each multi-class table in `names`, or of all if it is empty."""
    for path, metadata in json.loads((data_directory / "labels.json").read_text()).items():
        name = path.partition(".")[0]
        class_count = len(metadata["classes"])
        if class_count < 3 or (names and Path(name).name not in names):
            continue
        table, ranks = load_ranked_table(data_directory, name)
        train_count = min(int(TRAIN_PROPORTION * len(ranks)), MAX_TRAIN_ROWS)
        for seed in seeds:
            rows = np.random.default_rng(seed).permutation(len(ranks))[: train_count + MAX_TEST_ROWS]
            X = encode_features(name, table.iloc[rows])
            y = ranks[rows]
            train, test = slice(train_count), slice(train_count, None)
            yield Split(
                Path(name).name, seed, metadata["ordered"], class_count, X[train], y[train], X[test], y[test]
            )


def evaluate_pair(pair: ModelPair, split: Split) -> Iterator[dict[str, object]]:
    """Yield, for each cost, the mean test costs of both models and of the best training constant."""
    X, y = split.X_train[: pair.max_train_rows], split.y_train[: pair.max_train_rows]
    levels = np.arange(split.class_count)
    likelihood = clone(pair.likelihood).set_params(order=levels).fit(X, y)
    probabilities = likelihood.predict_proba(split.X_test)
    for cost_name, cost_function in COSTS.items():
        cost_matrix = cost_function(levels[:, None], levels).astype(float)
        hinge = clone(pair.hinge).set_params(order=levels, cost=cost_matrix)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            hinge.fit(X, y)
        hinge_costs = cost_matrix[split.y_test, hinge.predict(split.X_test)]
        likelihood_costs = cost_matrix[split.y_test, (probabilities @ cost_matrix).argmin(axis=1)]
        constant_costs = cost_matrix[split.y_test, cost_matrix[y].sum(axis=0).argmin()]
        yield {
            "cost": cost_name,
            "hinge": hinge_costs.mean(),
            "likelihood": likelihood_costs.mean(),
            "constant": constant_costs.mean(),
            "standard_error": compute_standard_error(hinge_costs - constant_costs),
            # One minimal error is added to both sides of a ratio, since a test cost can be 0.
            "offset": 1 / len(split.y_test),
            "is_optimal": hinge.result_.status == "optimal",
            "has_warned": bool(caught),
        }


def compute_standard_error(values: Array) -> float:
    return float(values.std(ddof=1) / np.sqrt(len(values)))


def print_report(results: pd.DataFrame) -> None:
    """Print the geometric-mean cost ratios, and every table on which a model loses to the constant."""
    means = results.drop(columns="seed").groupby(["model", "cost", "table"], sort=False).mean()
    log_ratios = np.log((means.hinge + means.offset) / (means.likelihood + means.offset))
    ratios = np.exp(log_ratios.groupby(["model", "cost"], sort=False).mean()).unstack(sort=False)
    print("Geometric mean over tables of the hinge model's test cost / the likelihood model's\n")
    print(ratios.round(3).to_string())
    losses = means[means.hinge > means.constant + means.standard_error]
    print(f"\nWorse than the constant by more than a standard error: {len(losses)} of {len(means)}")
    if len(losses):
        print(losses[["hinge", "likelihood", "constant", "standard_error"]].round(3).to_string())
    optimal_count = results.is_optimal.sum()
    print(f"\nOf {len(results)} fits, {optimal_count} are optimal and {results.has_warned.sum()} warn.")


def make_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("tables", nargs="*", metavar="TABLE", help="such as wine_quality; all by default")
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--models", nargs="+", choices=list(MODEL_PAIRS), default=list(MODEL_PAIRS))
    return parser


def main() -> None:
    parser = make_parser(__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2], help="one split for each")
    parser.add_argument("--output", type=Path, help="a CSV file for the result of every fit")
    options = parser.parse_args()
    results = pd.DataFrame(
        {"model": name, "table": split.table, "seed": split.seed} | record
        for split in generate_splits(options.data, options.tables, options.seeds)
        for name in options.models
        if split.is_ordered or not MODEL_PAIRS[name].requires_order
        for record in evaluate_pair(MODEL_PAIRS[name], split)
    )
    if options.output:
        results.to_csv(options.output, index=False)
    print_report(results)


if __name__ == "__main__":
    main()
