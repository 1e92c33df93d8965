"""The test cost under costs that depend on the row, against empulse's models, on two-class tables.

    python -m benchmarks.row_costs --data DIRECTORY

Each table's costs are two columns of regret, which every model also gets as features.
"""

import argparse
import statistics
import warnings
from collections.abc import Callable, Iterator
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pandas as pd
from empulse import datasets, models
from lightgbm import LGBMClassifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold, StratifiedShuffleSplit

from benchmarks.comparison import print_markdown_row
from benchmarks.datasets import load_table, standardize_table
from minrisk import AutoClassifier
from minrisk.runtime.arrays import Array

COST = pd.DataFrame([[0, "fp_cost"], ["fn_cost", 0]])
MAX_ROW_COUNT = 10_000
# The parameters of the cost matrices in empulse's descriptions of these tables.
LOSS_GIVEN_DEFAULT = 0.75
CONTACT_COST = 1.0
PROFIT_PER_BALANCE = 0.25 * 0.02463333

PEERS: dict[str, Callable[[], object]] = {
    "CSLogit": models.CSLogitClassifier,
    "CSBoost": lambda: models.CSBoostClassifier(LGBMClassifier(verbose=-1)),
    "CSTree": lambda: models.CSTreeClassifier(random_state=0),
    "CSForest": lambda: models.CSForestClassifier(random_state=0, n_jobs=-1),
    "CSThreshold, logistic": lambda: make_threshold_classifier(LogisticRegression(max_iter=1000)),
    "CSThreshold, LightGBM": lambda: make_threshold_classifier(LGBMClassifier(verbose=-1)),
}


def make_threshold_classifier(estimator: object) -> object:
    """Apply empulse's default calibration outside it, because its own fails with scikit-learn 1.10."""
    folds = StratifiedKFold(3, shuffle=True, random_state=0)
    return models.CSThresholdClassifier(CalibratedClassifierCV(estimator, cv=folds, ensemble=False))


def iterate_tables(data_directory: Path) -> Iterator[tuple[str, pd.DataFrame, Array]]:
    """Yield each table's name, its features with `fp_cost` and `fn_cost`, and its labels 0 and 1."""
    table, labels, _ = load_table(data_directory, "msvm/german_credit")
    amounts = table["credit_amount"]
    yield (
        "German credit",
        table.assign(fp_cost=0.1 * amounts, fn_cost=0.6 * amounts + 50),
        (labels == "bad") * 1,
    )
    for load in (datasets.load_credit_scoring_pakdd, datasets.load_vub_credit_scoring):
        dataset = load(backend=pd)
        costs = dataset.instance_costs
        table = dataset.data.assign(fp_cost=costs["fp_cost"], fn_cost=LOSS_GIVEN_DEFAULT * costs["cl"])
        yield dataset.name, table, dataset.target
    dataset = datasets.load_churn_tv_subscriptions(backend=pd)
    costs = dataset.instance_costs
    regrets = {"fp_cost": costs["fp_cost"] - costs["tn_cost"], "fn_cost": costs["fn_cost"] - costs["tp_cost"]}
    yield dataset.name, dataset.data.assign(**regrets), dataset.target
    dataset = datasets.load_upsell_bank_telemarketing(backend=pd)
    missed_profit = np.maximum(PROFIT_PER_BALANCE * dataset.instance_costs["balance"] - CONTACT_COST, 0)
    yield dataset.name, dataset.data.assign(fp_cost=CONTACT_COST, fn_cost=missed_profit), dataset.target


def measure_costs(
    table: pd.DataFrame, y: Array, train: Array, test: Array, time_limit: float
) -> dict[str, float]:
    """Return the mean test cost of each model."""
    X = standardize_table(table)
    train_costs, test_costs = (
        {name: table[name].to_numpy()[rows] for name in ("fp_cost", "fn_cost")} for rows in (train, test)
    )
    model = AutoClassifier(cost=COST, time_limit=time_limit, verbose=False).fit(table.iloc[train], y[train])
    predictions = {"minrisk": model.predict(table.iloc[test])}
    for name, make_peer in PEERS.items():
        if name.startswith("CSThreshold"):
            predictions[name] = make_peer().fit(X[train], y[train]).predict(X[test], **test_costs)
        else:
            predictions[name] = make_peer().fit(X[train], y[train], **train_costs).predict(X[test])
    error_costs = np.where(y[test], test_costs["fn_cost"], test_costs["fp_cost"])
    return {
        name: float(np.mean(error_costs * (predicted != y[test]))) for name, predicted in predictions.items()
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the directory of data sets")
    parser.add_argument("--splits", type=int, default=3, help="the number of random splits")
    parser.add_argument("--time-limit", type=float, default=10, help="AutoClassifier's time limit in seconds")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    print(f"empulse {version('empulse')}. Each peer's cost is a multiple of minrisk's.\n")
    print_markdown_row("table", "minrisk", *PEERS)
    print_markdown_row("---", *["--:"] * (len(PEERS) + 1))
    ratios = []
    for name, table, labels in iterate_tables(options.data):
        y = np.asarray(labels, dtype=int)
        train_count = min(MAX_ROW_COUNT, 2 * len(y) // 3)
        splitter = StratifiedShuffleSplit(options.splits, test_size=len(y) - train_count, random_state=0)
        costs = pd.DataFrame(
            measure_costs(table, y, *rows, options.time_limit) for rows in splitter.split(y, y)
        ).mean()
        ratios.append(costs[list(PEERS)] / costs["minrisk"])
        print_markdown_row(name, f"{costs['minrisk']:.4g}", *(f"{ratio:.3f}" for ratio in ratios[-1]))
    means = pd.DataFrame(ratios).apply(statistics.geometric_mean)
    print_markdown_row("geometric mean", "", *(f"{mean:.3f}" for mean in means))


if __name__ == "__main__":
    main()
