"""AutoClassifier's own estimate of its cost, against its cost on rows that it never saw.

    python -m benchmarks.auto_estimate --data DIR [--time-limit SECONDS] [--seeds SEED ...] [TABLE ...]

The estimate should be within two standard errors of the test cost on nine fits in ten, with a mean bias
under 2%. The standard error is that of the difference, since the test cost is an estimate too.

Each table is divided in halves, and each half tests the fit to the other. Every row then counts once in an
estimate and once in a test cost, so the sampling of easy and hard rows cancels from the table's bias.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from benchmarks.auto_cost import MAX_TRAINING_ROWS, TABLES, Task, load_task
from minrisk import AutoClassifier

ADDITIONAL_TABLES = ["ordinal/era", "ordinal/esl", "ordinal/swd", "msvm/statlog_heart"]
# In these tables equal rows are copies, so a test row that training also has is not new.
TABLES_WITH_COPIES = {"ordinal/wine_quality"}


def split_halves(data_directory: Path, table: str, seed: int) -> Iterator[Task]:
    """Yield a task for each half of a sample of the table, whose test rows are the other half."""
    task = load_task(data_directory, table, seed)
    X = pd.concat([task.train, task.test], ignore_index=True)
    y = np.concatenate([task.y_train, task.y_test])
    rng = np.random.default_rng(seed)
    rows = rng.permutation(len(y))[: 2 * MAX_TRAINING_ROWS]
    if table in TABLES_WITH_COPIES:
        groups = X.groupby(list(X.columns), dropna=False).ngroup().to_numpy()
        halves = rng.integers(0, 2, len(y))[groups[rows]]
    else:
        rows = rows[np.argsort(y[rows], kind="stable")]
        halves = np.arange(len(rows)) % 2
    for half in range(2):
        train = rng.permutation(rows[halves == half])
        test = rows[halves != half]
        yield task._replace(train=X.iloc[train], test=X.iloc[test], y_train=y[train], y_test=y[test])


@threadpool_limits.wrap(limits=1)
def measure_estimate(task: Task, time_limit: float) -> dict[str, object]:
    """Return the estimate of the selected model and its test cost, with their standard errors."""
    order = list(range(len(task.cost))) if task.ordered else None
    model = AutoClassifier(order, task.cost, time_limit=time_limit, n_jobs=1, verbose=False)
    model.fit(task.train, task.y_train)
    test_costs = task.cost[task.y_test, model.predict(task.test)]
    chosen = model.leaderboard_.set_index("model").loc[model.family_]
    return {
        "model": model.family_,
        "estimate": chosen["cost"],
        "estimate_error": chosen["standard_error"],
        "test_cost": test_costs.mean(),
        "test_error": test_costs.std(ddof=1) / np.sqrt(len(test_costs)),
    }


def print_summary(results: pd.DataFrame) -> None:
    """Print the results, the coverage of two standard errors, and the relative bias."""
    differences = results["estimate"] - results["test_cost"]
    errors = np.hypot(results["estimate_error"], results["test_error"])
    print(results.assign(z=differences / errors).round(3).to_string(index=False))
    for description, error in ("the difference", errors), ("the estimate alone", results["estimate_error"]):
        count = (differences.abs() <= 2 * error).sum()
        print(f"Within two standard errors of {description}: {count} of {len(results)}")
    totals = results.groupby("table")[["estimate", "test_cost"]].sum()
    # The symmetric form stays bounded on a table whose test cost is a handful of mistakes.
    biases = 2 * (totals["estimate"] - totals["test_cost"]) / totals.sum(axis=1)
    print(biases.map("{:+.1%}".format).to_string())
    print(f"Relative bias: mean {biases.mean():+.1%} ± {biases.sem():.1%}, median {biases.median():+.1%}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("tables", nargs="*", default=TABLES + ADDITIONAL_TABLES)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--time-limit", type=float, default=5)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    options = parser.parse_args()
    results = [
        {"table": table} | measure_estimate(task, options.time_limit)
        for table in options.tables
        for seed in options.seeds
        for task in split_halves(options.data, table, seed)
    ]
    print_summary(pd.DataFrame(results))


if __name__ == "__main__":
    main()
